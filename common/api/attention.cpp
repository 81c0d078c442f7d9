// The public functions are the GPU backend's.
#include <map>
#include <mutex>
#include <vector>

#include <cuda_runtime_api.h>
#include <flashladder/attention.h>

#include "api/backend.h"
#include "api/overlap.h"
#include "api/validate.h"

namespace flashladder {

std::size_t workspace_bytes(const Problem& problem, std::string_view kernel) {
  return gpu_backend().workspace_bytes(problem, kernel);
}

void attention(const Problem& problem, const Launch& launch) {
  refuse_ambiguous_mask(problem);
  refuse_overlap(validated(problem), launch);
  gpu_backend().attention(problem, launch);
}

std::size_t backward_workspace_bytes(const BackwardProblem& problem, std::string_view kernel) {
  return gpu_backend().backward_workspace_bytes(problem, kernel);
}

void attention_backward(const BackwardProblem& problem, const Launch& launch) {
  refuse_ambiguous_mask(problem.forward);
  refuse_overlap(validated_backward(problem), launch);
  gpu_backend().attention_backward(problem, launch);
}

std::span<const KernelInfo> kernels() {
  static std::mutex mutex;
  static std::map<int, std::vector<KernelInfo>> by_device;

  int ordinal = 0;
  if (cudaGetDevice(&ordinal) != cudaSuccess) ordinal = -1;  // no GPU: every kernel is listed as unavailable
  const std::scoped_lock lock(mutex);
  if (!by_device.contains(ordinal)) by_device[ordinal] = gpu_backend().list();
  return by_device[ordinal];
}

}  // namespace flashladder
