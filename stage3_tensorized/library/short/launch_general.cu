#include "general.cuh"
#include "kernel.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads {

void launch_general(const Call& call) {
  BothTypes::select(call, [&]<class T>() {
    General<T> variant(call.problem);
    variant.bias.place_in(call.workspace, false, false);
    launch_packing<false>(call, variant.bias);
    launch_as<T, kGeneralForward>(call, variant);
  });
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads
