// stage2 with other tile sizes, for ./run tune. This is linked in place of the file that it includes.
#include "launch.cu"
#include "tile/tuning.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

#ifdef FLASHLADDER_KEPT_TILES
void launch_tuned(const Call& call) {
  if (!launch_kept<Tunable, FLASHLADDER_KEPT_TILES>(call)) launch_attention(call);
}
#else
std::vector<Candidate> candidates() { return candidates_of<Tunable>("stage2", "WarpTiles", WarpTilesToTry{}); }
#endif

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
