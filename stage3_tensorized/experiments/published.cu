// The paper's Ampere method with one thing changed: which scores the tensor cores scale, or the surrogate's offset.
#include "../library/ilp/published_method.cuh"
#include "apparatus.h"

namespace flashladder::paper {

using namespace stage3::ilp;

template <class Split>
static void launch_split(const Call& call) {
  Published<Split, Split>::launch(call);
}

std::vector<Variant> published_variants() {
  return {{"stage3/ilp-published:none", launch_split<VectorOnly>},
          {"stage3/ilp-published:columns-2/4", launch_split<ByColumns<2>>},
          {"stage3/ilp-published:rows-2/4", launch_split<ByRows<2>>},
          {"stage3/ilp-published:all", launch_split<ByColumns<4>>},
          {"stage3/ilp-published:offset", launch_as_published<-75>}};
}

}  // namespace flashladder::paper
