// Stage 2 with a bias, soft-capping, sinks and dropout in any combination, and with heads of any width.
#include "tile/general_variant.cuh"
#include "tile/online_softmax.cuh"
#include "tile/warp_attention.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

/// Q and K are twice as wide as the widest O that fits a warp's registers.
template <int kWarpsOfBlock, int kKeysPerTile>
struct WideTiles {
  static constexpr int kHeadDim = kWidestDim;
  static constexpr int kWarpRows = 16;
  static constexpr int kKeys = kKeysPerTile;
  static constexpr int kThreads = kWarpsOfBlock * kWarpSize;
  static constexpr int kRows = kWarpsOfBlock * kWarpRows;
  static constexpr int kSharedBytes = ((kRows + kKeys) * kHeadDim + kKeys * kMaxDim) * sizeof(Half);

  using Scores = Accumulator<kWarpRows, kKeys>;
  using Output = Accumulator<kWarpRows, kMaxDim>;

  template <class T>
  struct InSharedMemory {
    SwizzledTile<T, kRows, kHeadDim> q{shared_memory()};
    SwizzledTile<T, kKeys, kHeadDim> k{q.address + q.kBytes};
    SwizzledTile<T, kKeys, kMaxDim> v{k.address + k.kBytes};
  };
};

// The variant needs registers, so the tiles have fewer keys than plain attention's. The last two take 88 and 56 KiB.
using GeneralTileSizes = TileTable<WarpTiles<64, 32, 64>, WarpTiles<128, 32, 32>, WarpTiles<256, 16, 32>,
                                   WideTiles<4, 16>, ForSm75<WideTiles<2, 16>>>;

/// A V of more than 256 columns takes two launches, and each makes P again.
void launch_general(const Call& call) {
  for (int64_t first_col = 0; first_col < call.problem.v.shape.dim; first_col += kMaxDim) {
    Call part = call;
    part.problem.v = columns_from(call.problem.v, first_col);
    part.problem.o = columns_from(call.problem.o, first_col);
    launch_on_warps<OnlineSoftmax, GeneralTileSizes, BothTypes, GeneralVariant>(part);
  }
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
