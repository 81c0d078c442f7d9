// A CUDA stream that does not wait for the default stream, so that work sent to the wrong one is a race.
#pragma once

#include <memory>

#include <cuda_runtime_api.h>

#include "base/cuda_check.h"

namespace flashladder::test {

class Stream {
 public:
  Stream() {
    cudaStream_t stream = nullptr;
    cuda_check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "could not create a stream");
    stream_.reset(stream);
  }

  [[nodiscard]] cudaStream_t get() const { return stream_.get(); }
  void wait() const { cuda_check(cudaStreamSynchronize(get()), "a kernel failed"); }

 private:
  std::unique_ptr<CUstream_st, decltype(&cudaStreamDestroy)> stream_{nullptr, cudaStreamDestroy};
};

}  // namespace flashladder::test
