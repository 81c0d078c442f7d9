// Stage 3's backward pass with a bias. It is compiled only up to dim 64, where the consumers have registers to spare.
#include "launch.cuh"
#include "tile/bias_gradient.cuh"
#include "tile/general_variant.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3 {

void launch_backward(const BackwardCall& call);

void launch_backward_general(const BackwardCall& call) {
  // A V of another width needs no variant: TMA pads the narrower tensors with zeros.
  if (!call.problem.bias) return launch_backward(call);
  BothTypes::select(call, [&]<class T>() {
    backward::launch_with<T, backward::BackwardTiles<T, 64>, WithBiasGradient<WithBias<Variant>, true>>(call);
  });
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3
