#include "launch.cuh"
#include "tile/general_variant.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::decode {

void launch_general(const Call& call) {
  launch_with<kWarpRows, WithBias<WithSinks<WithSoftcap<Variant>>>>(call, Plan(call.problem, call.device));
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::decode
