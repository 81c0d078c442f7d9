#include "backward.cuh"
#include "general.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads {

void launch_backward_general(const BackwardCall& call) {
  float* const d_bias = call.backward.d_bias;
  BothTypes::select(call, [&]<class T>() {
    General<T> variant(call.problem);
    variant.bias.place_in(call.workspace, true, d_bias != nullptr);
    launch_packing<false>(call, variant.bias, d_bias);
    launch_backward_as<T, kGeneralBackward>(call, variant);
    launch_packing<true>(call, variant.bias, d_bias);
  });
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads
