// The program of ./run paper, which alone has the apparatus.
#include "api/kernel.h"
#include "cli/program.h"
#include "experiment.h"

// The library's launchers, compiled again with the headers of instrumented/.
namespace flashladder::instrumented {
namespace stage2 {
Launcher launch_attention;
}
namespace stage3::ilp {
Launcher launch_none, launch_vector, launch_max16, launch_all_tensor, launch_published, launch_paper, launch_sum,
    launch_lazy;
}
namespace stage3::tlp {
Launcher launch_none, launch_vector, launch_paper, launch_deferred, launch_tensorized, launch_cast;
}
}  // namespace flashladder::instrumented

namespace flashladder::paper {

static Apparatus apparatus() {
  Apparatus all;
#if FLASHLADDER_HAS_GPU
  namespace ilp = instrumented::stage3::ilp;
  namespace tlp = instrumented::stage3::tlp;
  constexpr bool kHopper = FLASHLADDER_HAS_HOPPER;
  static constexpr Variant kStamped[] = {{"stage2:stamped", instrumented::stage2::launch_attention},
                                         {"stage3/ilp:none:stamped", ilp::launch_none},
                                         {"stage3/ilp-vector:stamped", ilp::launch_vector},
                                         {"stage3/ilp-max16:stamped", ilp::launch_max16},
                                         {"stage3/ilp-all-tensor:stamped", ilp::launch_all_tensor},
                                         {"stage3/ilp-published:stamped", ilp::launch_published},
                                         {"stage3/ilp-paper:stamped", ilp::launch_paper},
                                         {"stage3/ilp-sum:stamped", ilp::launch_sum},
                                         {"stage3/ilp:stamped", ilp::launch_lazy},
                                         {"stage3/tlp:none:stamped", kHopper ? tlp::launch_none : nullptr},
                                         {"stage3/tlp-vector:stamped", kHopper ? tlp::launch_vector : nullptr},
                                         {"stage3/tlp-paper:stamped", kHopper ? tlp::launch_paper : nullptr},
                                         {"stage3/tlp-deferred:stamped", kHopper ? tlp::launch_deferred : nullptr},
                                         {"stage3/tlp:stamped", kHopper ? tlp::launch_tensorized : nullptr},
                                         {"stage3/tlp-cast:stamped", kHopper ? tlp::launch_cast : nullptr}};
  all.variants = published_variants();
  all.variants.insert(all.variants.end(), std::begin(kStamped), std::end(kStamped));
  add_warp_loads(all.loads);
  if constexpr (kHopper) add_warpgroup_loads(all.loads);
#endif
  return all;
}

}  // namespace flashladder::paper

int main(int argc, char** argv) {
  using namespace flashladder;
  const auto run_paper = [](const cli::Options& options) { return paper::run(options, paper::apparatus()); };
  return cli::run_program(argc, argv, {.paper = run_paper});
}
