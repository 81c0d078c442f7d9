// What the check compiles: stage3/ilp for the row sum and stage3/ilp-paper for the scaling, in fp16.
#include "paper_method.cuh"
#include "softmax_lazy.cu"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp {

using LabSizes = TileTable<WarpTiles<64, 32, 64>>;  // width, a warp's rows, keys

extern "C" void lab_launch(const Call& call) { launch_attention<LazySoftmax, LabSizes, ElementTypes<Half>>(call); }

extern "C" void lab_launch_scaling(const Call& call) {
  launch_attention<WithSplit<ByColumns<2>>::Softmax, LabSizes, ElementTypes<Half>>(call);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::ilp
