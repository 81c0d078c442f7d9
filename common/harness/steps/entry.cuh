// Comes after the user's file, and gives its attention() a name that the harness can look up.
#pragma once

#include <cuda_fp16.h>

/// Returns null, or CUDA's error.
extern "C" __attribute__((visibility("default"))) const char* flashladder_entry(  //
    const __half* q, const __half* k, const __half* v, __half* o, int batch, int heads, int seq, int dim, bool causal) {
  void (*const users)(const __half*, const __half*, const __half*, __half*, int, int, int, int, bool) = ::attention;
  users(q, k, v, o, batch, heads, seq, dim, causal);
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}
