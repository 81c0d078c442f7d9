// stage3/ilp with other tile sizes, for ./run tune. This is linked in place of the file that it includes.
#include "softmax_lazy.cu"
#include "tile/tuning.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp {

#ifdef FLASHLADDER_KEPT_TILES
void launch_tuned(const Call& call) {
  if (!launch_kept<Tunable, FLASHLADDER_KEPT_TILES>(call)) launch_lazy(call);
}
#else
std::vector<Candidate> candidates() { return candidates_of<Tunable>("stage3/ilp", "WarpTiles", WarpTilesToTry{}); }
#endif

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp
