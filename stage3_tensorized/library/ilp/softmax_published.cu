// stage3/ilp-published: the paper's Ampere method, as its artifact builds it for Figure 8.
#include "published_method.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp {

void launch_published(const Call& call) { launch_as_published<0>(call); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp
