// What the check compiles: stage3/ilp-paper in fp16. It uses no TF32 here, so any error is the surrogate's.
#include "inputs.cuh"
#include "paper_method.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp {

using LabSizes = TileTable<WarpTiles<64, 32, 64>>;  // width, a warp's rows, keys

struct NoFallback : VectorOnly {
  static constexpr bool kNoFallback = true;
};

extern "C" void lab_launch(const Call& call) {
  launch_attention<WithSplit<VectorOnly>::Softmax, LabSizes, ElementTypes<Half>>(call);
}

extern "C" void lab_launch_without_fallback(const Call& call) {
  launch_attention<WithSplit<NoFallback>::Softmax, LabSizes, ElementTypes<Half>>(call);
}

extern "C" float lab_input(char tensor, int row, int col) { return tensor == 'q' ? my_q(row, col) : my_k(row, col); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp
