// Stage 3's rows in the table of kernels, and how the name stage3 chooses among them.
#include <algorithm>
#include <cstdint>

#include "api/table.h"
#include "backward/choice.h"
#include "short/choice.h"
#include "tlp/choice.h"

namespace flashladder::inline FLASHLADDER_BACKEND {
namespace stage3 {

namespace ilp {
Launcher launch_vector, launch_max16, launch_all_tensor, launch_published, launch_paper, launch_sum;
Launcher launch_lazy, launch_tuned;
Candidates candidates;
}  // namespace ilp

namespace tlp {
Launcher launch_vector, launch_paper, launch_deferred, launch_tensorized, launch_cast, launch_with_dropout;
Launcher launch_general;
}  // namespace tlp

namespace short_heads {
Launcher launch_attention, launch_attention_with_dropout, launch_general;
BackwardLauncher launch_backward, launch_backward_with_dropout, launch_backward_general;
}  // namespace short_heads

namespace decode {
Launcher launch_attention, launch_general;
WorkspaceSize workspace_bytes;
}  // namespace decode

BackwardLauncher launch_backward, launch_backward_with_dropout, launch_backward_general;
BackwardWorkspaceSize backward_workspace_bytes;

// Only dropout gets as far as stage2, and only before Hopper.
constexpr std::string_view kBestKernel[] = {"stage3/decode", "stage3/short", "stage3/tlp-cast",
                                            "stage3/tlp",    "stage3/ilp",   "stage2"};
constexpr std::string_view kBestBackward[] = {"stage3/short", "stage3", "stage2"};
constexpr std::string_view kShortBackward[] = {"stage3/short", "stage2"};
constexpr std::string_view kHopperBackward[] = {"stage3", "stage2"};
constexpr std::string_view kStage2Backward[] = {"stage2"};

/// Whether to split the keys between blocks: for a few queries, or for too few tiles of 128 rows to fill the card.
static bool splitting_pays(const Problem& problem, const Device& device) {
  const Shape& q = problem.q.shape;
  const std::int64_t keys = problem.k.shape.seq, row_tiles = q.batch * q.heads * ((q.seq + 127) / 128);
  // With a variant, each 16 rows read K and V again.
  if ((is_general(problem) || problem.sinks != nullptr) && q.heads * q.seq > 128 * problem.k.shape.heads) return false;
  return (q.seq <= 16 && keys > 256) ||
         (4 * row_tiles <= device.multiprocessors && keys >= std::max<std::int64_t>(4096, 8 * q.seq));
}

/// An ablation of stage3/ilp is compiled only for the sizes in the paper.
consteval Kernel ablation(Kernel row) {
  row.dtypes = kOnlyFp16;
  row.max_dim = 128;
  row.backward = kStage2Backward;
  return row;
}

/// An ablation with a piece of the paper's method that costs accuracy.
consteval Kernel inexact(double tolerance, Kernel row) {
  row.exact = false;
  row.tolerance = tolerance;
  row.min_sm = 80;
  return ablation(row);
}

consteval Kernel for_hopper(Kernel row) {
  row.hopper_only = true;
  row.takes_counter = true;
  row.backward = kHopperBackward;
  return row;
}

constexpr auto kKernels = linked_kernels({
    ablation({.name = "stage3/ilp-vector", .rung = false, .launch = ilp::launch_vector}),
    inexact(3e-3, {.name = "stage3/ilp-max16", .rung = false, .launch = ilp::launch_max16}),
    // Its O passes through TF32.
    inexact(3e-2, {.name = "stage3/ilp-all-tensor", .rung = false, .launch = ilp::launch_all_tensor}),
    inexact(3e-3, {.name = "stage3/ilp-published", .launch = ilp::launch_published}),
    inexact(3e-3, {.name = "stage3/ilp-paper", .rung = false, .launch = ilp::launch_paper}),
    ablation({.name = "stage3/ilp-sum", .rung = false, .launch = ilp::launch_sum}),
    {.name = "stage3/ilp",
     .backward = kStage2Backward,
     .launch = ilp::launch_lazy,
     .launch_tuned = ilp::launch_tuned,
     .candidates = ilp::candidates},

    for_hopper({.name = "stage3/tlp-vector", .dtypes = kEveryType, .launch = tlp::launch_vector}),
    for_hopper({.name = "stage3/tlp-paper", .dtypes = kOnlyFp8, .launch = tlp::launch_paper}),
    for_hopper({.name = "stage3/tlp-deferred", .dtypes = kEveryType, .launch = tlp::launch_deferred}),
    for_hopper({.name = "stage3/tlp",
                .dtypes = kEveryType,
                .takes_dropout = true,
                .takes_general = true,
                .refuses = tlp::refuses,
                .launch = tlp::launch_tensorized,
                .launch_with_dropout = tlp::launch_with_dropout,
                .launch_general = tlp::launch_general,
                .launch_with_sinks = tlp::launch_general}),
    for_hopper({.name = "stage3/tlp-cast", .dtypes = kOnlyFp8, .launch = tlp::launch_cast}),

    {.name = "stage3/decode",
     .rung = false,
     .takes_general = true,
     .pays = splitting_pays,
     .backward = kStage2Backward,
     .launch = decode::launch_attention,
     .workspace = decode::workspace_bytes,
     .launch_general = decode::launch_general,
     .launch_with_sinks = decode::launch_general},

    {.name = "stage3/short",
     .rung = false,
     .max_dim = short_heads::kWidest,
     .takes_dropout = true,
     .takes_general = true,
     .refuses = short_heads::refuses,
     .pays = short_heads::forward_pays,
     .backward = kShortBackward,
     .launch = short_heads::launch_attention,
     .workspace = short_heads::packed_bytes,
     .launch_with_dropout = short_heads::launch_attention_with_dropout,
     .launch_general = short_heads::launch_general},

    {.name = "stage3", .rung = false, .dtypes = kEveryType, .first_of = kBestKernel, .backward = kBestBackward},
});

constexpr auto kBackwardPasses = linked_passes({
    {.name = "stage3",
     .hopper_only = true,
     .takes_dropout = true,
     .takes_general = true,
     .can_run = backward::takes,
     .launch = launch_backward,
     .workspace = backward_workspace_bytes,
     .launch_with_dropout = launch_backward_with_dropout,
     .launch_general = launch_backward_general},
    {.name = "stage3/short",
     .max_dim = short_heads::kWidest,
     .takes_dropout = true,
     .takes_general = true,
     .can_run = short_heads::backward_fits,
     .pays = short_heads::backward_pays,
     .launch = short_heads::launch_backward,
     .workspace = short_heads::backward_packed_bytes,
     .launch_with_dropout = short_heads::launch_backward_with_dropout,
     .launch_general = short_heads::launch_backward_general},
});

}  // namespace stage3

const Stage kStage3{stage3::kKernels, stage3::kBackwardPasses};

}  // namespace flashladder::inline FLASHLADDER_BACKEND
