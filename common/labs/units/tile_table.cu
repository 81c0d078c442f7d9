// What the check compiles: stage 2 with the sizes of launch.cu, for fp16.
#include "launch.cu"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

extern "C" void lab_launch(const Call& call) {
  TileSizes::select(call, [&]<class T, class Tiles>() {
    using Plain = WarpTiles<Tiles::kWidth, Tiles::kWarpRows, Tiles::kKeys>;
    static_assert(std::is_same_v<Tiles, Plain> || std::is_same_v<Tiles, ForSm75<Plain>>);
    static_assert(Tiles::kWarpRows % 16 == 0 && Tiles::kKeys % 16 == 0, "rows and keys come in multiples of 16");
    const Arguments<T> args(call.problem);
    const Grid grid{args.row_tiles(Tiles::kRows), Tiles::kThreads, Tiles::kSharedBytes};
    launch(call, attention_kernel<T, Tiles>, grid, args);
  });
}

extern "C" void lab_tiles(const Call& call, int* sizes) {
  TileSizes::select(call, [&]<class T, class Tiles>() {
    sizes[0] = Tiles::kWarpRows;
    sizes[1] = Tiles::kKeys;
  });
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
