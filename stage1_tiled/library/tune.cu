// stage1 with other tile sizes, for ./run tune. This is linked in place of the file that it includes.
#include "launch.cu"
#include "tile/tuning.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage1 {

#ifdef FLASHLADDER_KEPT_TILES
void launch_tuned(const Call& call) {
  if (!launch_kept<Tunable, FLASHLADDER_KEPT_TILES>(call)) launch_attention(call);
}
#else
using ThreadTilesToTry =
    TileTable<ThreadTiles<64, 16>, ThreadTiles<64, 32>, ThreadTiles<64, 64>, ThreadTiles<64, 128>, ThreadTiles<128, 16>,
              ThreadTiles<128, 32>, ThreadTiles<128, 64>, ThreadTiles<128, 128>, ThreadTiles<256, 16>,
              ThreadTiles<256, 32>, ThreadTiles<256, 64>, ThreadTiles<256, 128> >;

std::vector<Candidate> candidates() { return candidates_of<Tunable>("stage1", "ThreadTiles", ThreadTilesToTry{}); }
#endif

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage1
