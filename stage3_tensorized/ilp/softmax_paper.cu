// stage3/ilp-paper: the paper's Ampere method, with half of each tile's columns on the tensor cores.
// `./run paper ablation` times the other splits.
#include "paper_method.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp {

void launch_paper(const Call& call) { WithSplit<ByColumns<2>>::launch(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp
