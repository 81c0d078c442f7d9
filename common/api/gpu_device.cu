// Describes the current GPU, once per device.
#include <algorithm>
#include <map>
#include <mutex>

#include "base/cuda_check.h"
#include "base/device.h"

namespace flashladder::inline gpu {

// Compiled like every other kernel, so the runtime can tell us which of the build's architectures the card will run.
__global__ void witness_kernel() {}

static Device describe(int ordinal) {
  cudaDeviceProp card{};
  cuda_check(cudaGetDeviceProperties(&card, ordinal), "no usable GPU");
  const int card_sm = 10 * card.major + card.minor;
  if (card_sm < kOldestSm) refuse(card.name, " is sm_", card_sm, ", and the kernels need sm_", kOldestSm);

  cudaFuncAttributes witness{};
  cuda_check(cudaFuncGetAttributes(&witness, witness_kernel),
             sentence("this build cannot run on ", card.name, " (sm_", card_sm, ")"));

  // Code for an older architecture also gets that architecture's shared memory, and with it its tile sizes.
  // That is how one new card tests the paths of the older ones.
  const int sm = witness.ptxVersion;
  const int shared_bytes = std::min(static_cast<int>(card.sharedMemPerBlockOptin), shared_bytes_of(sm));
  return {card.name, sm, card.multiProcessorCount, shared_bytes};
}

const Device& current_device() {
  static std::mutex mutex;
  static std::map<int, Device> by_ordinal;

  int ordinal = 0;
  cuda_check(cudaGetDevice(&ordinal), "no usable GPU");
  const std::scoped_lock lock(mutex);
  if (!by_ordinal.contains(ordinal)) by_ordinal.emplace(ordinal, describe(ordinal));
  return by_ordinal.at(ordinal);
}

}  // namespace flashladder::inline gpu
