// Comes after the user's file, and gives its function a name that the harness can look up. compile.cpp defines the type
// FlashladderFunction, and the macro that says which function it is.
#pragma once

/// Returns null, or CUDA's error.
extern "C" __attribute__((visibility("default"))) const char* flashladder_entry(  //
    const __half* q, const __half* k, const __half* v, __half* o, const float* lse, const __half* d_o, __half* dq,
    __half* dk, __half* dv, int batch, int heads, int seq, int dim, bool causal) {
#if defined(FLASHLADDER_CALLS_attention_backward)
  static_cast<FlashladderFunction*>(::attention_backward)(q, k, v, o, lse, d_o, dq, dk, dv, batch, heads, seq, dim,
                                                          causal);
#elif defined(FLASHLADDER_CALLS_decode)
  static_cast<FlashladderFunction*>(::decode)(q, k, v, o, batch, heads, seq, dim);
#else
  static_cast<FlashladderFunction*>(::attention)(q, k, v, o, batch, heads, seq, dim, causal);
#endif
  const cudaError_t error = cudaGetLastError();
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}
