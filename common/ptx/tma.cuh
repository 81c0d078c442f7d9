// The Tensor Memory Accelerator (sm_90): one thread asks for a box of a tensor, and the hardware copies it.
#pragma once

#include <flashladder/attention.h>

#include "base/cuda_check.h"
#include "base/dtypes.h"
#include "ptx/mbarrier.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// Describes a tensor and a box to TMA. It must reach the kernel in a __grid_constant__ parameter.
using TensorMap = CUtensorMap;

/// A map whose box is `box_rows` rows of 128 bytes from one head. The box lands with the 128-byte swizzle, and with
/// zeros where it reaches past seq or dim. A tensor without data or rows gives a map that must not be used.
inline TensorMap make_tensor_map(const View<const void>& tensor, int box_rows) {
  TensorMap map{};
  if (tensor.data == nullptr || tensor.shape.seq == 0) return map;

  static const auto encode = tensor_map_encoder();
  if (encode == nullptr) refuse("the driver does not support TMA");
  const auto u64 = [](int64_t n) { return static_cast<cuuint64_t>(n); };
  const int bytes = bytes_of(tensor.dtype);
  const Shape& shape = tensor.shape;
  const Strides strides = tensor.strides.value();
  const cuuint64_t extents[] = {u64(shape.dim), u64(shape.seq), u64(shape.heads), u64(shape.batch)};
  const cuuint64_t byte_strides[] = {u64(strides.seq * bytes), u64(strides.heads * bytes), u64(strides.batch * bytes)};
  const cuuint32_t box[] = {static_cast<cuuint32_t>(128 / bytes), static_cast<cuuint32_t>(box_rows), 1, 1};
  const cuuint32_t steps[] = {1, 1, 1, 1};
  const auto element = bytes == 1 ? CU_TENSOR_MAP_DATA_TYPE_UINT8 : CU_TENSOR_MAP_DATA_TYPE_UINT16;
  // Longer fetches are faster, except on rows of an odd width such as 72, where they cost up to a third.
  const auto fetch =
      shape.dim * bytes % 128 == 0 ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B : CU_TENSOR_MAP_L2_PROMOTION_L2_128B;
  const auto try_encode = [&] {
    return encode(&map, element, 4, const_cast<void*>(tensor.data), extents, byte_strides, box, steps,
                  CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B, fetch, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  };
  CUresult result = try_encode();
  if (result == CUDA_ERROR_INVALID_CONTEXT) {  // this host thread has not used the GPU yet
    int device = 0;
    cuda_check(cudaGetDevice(&device), "no usable GPU");
    cuda_check(cudaSetDevice(device), "no usable GPU");
    result = try_encode();
  }
  if (result != CUDA_SUCCESS) refuse("the driver refused a TMA descriptor, with error ", static_cast<int>(result));
  return map;
}

/// Starts copying the box at [batch, head, row, col] to `to`, a multiple of 1,024. All of the box's bytes, zeros
/// included, count towards `barrier` as they land.
template <class T>
__device__ void tma_load(Shared<T> to, const TensorMap& map, int batch, int head, int row, int col, MBarrier barrier) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4, %5}], [%6];"
      :
      : "r"(to.address), "l"(&map), "r"(col), "r"(row), "r"(head), "r"(batch), "r"(barrier.address)
      : "memory");
}

/// Starts copying `bytes` of floats from shared to global memory. Both addresses and the size are multiples of 16. The
/// stores that wrote the floats need fence_proxy_async().
__device__ inline void tma_store(float* to, Shared<float> from, int bytes) {
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], %2; cp.async.bulk.commit_group;"
               :
               : "l"(to), "r"(from.address), "r"(bytes)
               : "memory");
}

/// The same, but it adds to what is there, atomically for each float.
__device__ inline void tma_reduce_add(float* to, Shared<float> from, int bytes) {
  asm volatile("cp.reduce.async.bulk.global.shared::cta.bulk_group.add.f32 [%0], [%1], %2; cp.async.bulk.commit_group;"
               :
               : "l"(to), "r"(from.address), "r"(bytes)
               : "memory");
}

/// Waits until this thread's stores and reductions have read shared memory. It must come before the thread ends.
__device__ inline void tma_wait_for_reads() { asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory"); }

/// Waits until they have also changed global memory.
__device__ inline void tma_wait_for_writes() { asm volatile("cp.async.bulk.wait_group 0;" ::: "memory"); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND
