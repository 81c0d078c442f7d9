// stage3/ilp-paper: the paper's Ampere method, with a fallback of ours.
#include "paper_method.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp {

void launch_paper(const Call& call) { WithSplit<Leading<4>>::launch(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp
