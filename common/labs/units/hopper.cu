// What the check compiles: stage3/tlp-vector, for fp16 and heads of 64.
#include "launch.cuh"
#include "maximum_online.cuh"
#include "sum_vector.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

extern "C" void lab_launch(const Call& call) {
  using Tiles = WarpgroupTiles<Half, 64, 2, 64, 2, 2>;  // width, consumers, keys, Q slots, K and V slots
  launch_with<Half, Tiles, Softmax<OnlineMaximum<Half, Tiles::kKeys>, VectorSum<Half, Tiles::kWidth>>>(call);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
