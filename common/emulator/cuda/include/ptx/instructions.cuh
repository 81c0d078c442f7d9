// The twin of common/ptx/instructions.cuh, which says what each function does.
#pragma once

#include "../cuda_fp16.h"
#include "ptx/print.cuh"

constexpr bool kIsSm75 = __CUDA_ARCH__ == 750;

using CUtensorMap = flashladder::cuda::TensorMapBytes;

using flashladder::cuda::bar_arrive;
using flashladder::cuda::bar_sync;
using flashladder::cuda::cp_async;
using flashladder::cuda::cp_async_commit;
using flashladder::cuda::fast_exp2;
using flashladder::cuda::fence_proxy_async;
using flashladder::cuda::ldmatrix;
using flashladder::cuda::ldmatrix_trans;
using flashladder::cuda::mbarrier_arrive;
using flashladder::cuda::mbarrier_arrive_expect_tx;
using flashladder::cuda::mbarrier_init;
using flashladder::cuda::mbarrier_wait;
using flashladder::cuda::mma_m16n8k16;
using flashladder::cuda::mma_m16n8k8_tf32;
using flashladder::cuda::pack_bytes;
using flashladder::cuda::pack_e4m3;
using flashladder::cuda::shared_address;
using flashladder::cuda::tma_load;
using flashladder::cuda::wgmma_commit;
using flashladder::cuda::wgmma_fence;
using flashladder::cuda::wgmma_ss;
using flashladder::cuda::wgmma_ss_e4m3;

inline float fast_reciprocal(float x) { return 1 / x; }

template <class T>
CUtensorMap make_tensor_map(const T* data, int matrices, int rows, int cols, int box_rows) {
  static_assert(sizeof(T) <= 2);
  return flashladder::cuda::tensor_map_of(data, sizeof(T), matrices, rows, cols, box_rows);
}

template <int kPending>
FLASHLADDER_INLINE void cp_async_wait() {
  flashladder::cuda::cp_async_wait_group(kPending);
}

template <int kPending>
FLASHLADDER_INLINE void wgmma_wait() {
  flashladder::cuda::wgmma_wait_group(kPending);
}

/// The host's compiler knows that a wait can change these registers, because their addresses have escaped.
template <class Register, int kFragments>
void pin_registers(Register (&)[kFragments][4]) {}

template <int kRegisters>
FLASHLADDER_INLINE void setmaxnreg_dec() {
  flashladder::cuda::setmaxnreg(kRegisters, false);
}

template <int kRegisters>
FLASHLADDER_INLINE void setmaxnreg_inc() {
  flashladder::cuda::setmaxnreg(kRegisters, true);
}

template <int kFragments>
FLASHLADDER_INLINE void wgmma_rs(float (&d)[kFragments][4], const uint32_t (&a)[4], uint64_t b) {
  constexpr int N = 8 * kFragments;
  static_assert(N == 64 || N == 72 || N == 128 || N == 136);
  flashladder::cuda::wgmma_rs_of_width(N, d[0], a, b);
}

template <int kFragments>
FLASHLADDER_INLINE void wgmma_rs_e4m3(float (&d)[kFragments][4], const uint32_t (&a)[4], uint64_t b, bool accumulate) {
  constexpr int N = 8 * kFragments;
  static_assert(N == 8 || N == 64 || N == 72 || N == 128 || N == 136);
  flashladder::cuda::wgmma_rs_e4m3_of_width(N, d[0], a, b, accumulate);
}
