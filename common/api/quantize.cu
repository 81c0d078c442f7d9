// The quantiser. A block reads one head twice: for its largest magnitude, and then to divide and round it.
// Blocks share nothing, so there is no workspace. Few long heads leave multiprocessors idle, but it is there that
// attention, whose work is quadratic, takes far longer.
#include <cfloat>

#include "api/quantize.h"
#include "api/validate.h"
#include "ptx/barrier.cuh"
#include "ptx/launch.cuh"
#include "tile/floats.cuh"
#include "tile/lanes.cuh"
#include "tile/views.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {
namespace quantizer {

constexpr int kWarps = 32, kThreads = kWarps * kWarpSize;
constexpr float kLargestE4M3 = 448;

template <class T>
struct Parameters {
  Tensor<const T> from;
  int64_t heads;
  E4M3* to;
  float* descales;
};

/// The threads share out the chunks of a matrix, and call visit(the index of its first element, its values) for each.
template <class T, class Visit>
__device__ void for_each_chunk(const Matrix<const T>& x, Visit visit) {
  const int chunks_across = x.cols / kChunkElements, rows_at_once = kThreads / chunks_across;
  const int first_row = thread_index() / chunks_across, col = thread_index() % chunks_across * kChunkElements;
  if (first_row >= rows_at_once) return;
#pragma unroll 4
  for (int row = first_row; row < x.rows; row += rows_at_once) {
    visit(int64_t{row} * x.cols + col, load_floats<kChunkElements>(x(row, col)));
  }
}

__device__ inline float max_across_block(float x) {
  const Shared<float> of_warp{shared_memory()};
  x = max_across<kWarpSize>(x);
  if (lane_index() == 0) store(of_warp + thread_index() / kWarpSize, x);
  sync_block();
  return max_across<kWarps>(load(of_warp + lane_index()));
}

template <class T>
__global__ void __launch_bounds__(kThreads) kernel(const Parameters<T> in) {
  const int64_t block = blockIdx.x;
  const Matrix<const T> head = in.from(static_cast<int>(block / in.heads), static_cast<int>(block % in.heads));

  float largest = 0;
  for_each_chunk(head, [&](int64_t /*index*/, const Floats<kChunkElements>& x) {
    for (int i = 0; i < kChunkElements; ++i) largest = fmaxf(largest, fabsf(x[i]));
  });
  largest = max_across_block(largest);

  const float descale = largest == 0 ? 1 : fmaxf(largest / kLargestE4M3, FLT_MIN);  // so that 1 / descale is finite
  if (thread_index() == 0) store(in.descales + block, descale);

  const float scale = 1 / descale;
  E4M3* const to = in.to + block * head.rows * head.cols;
  for_each_chunk(head, [&](int64_t index, Floats<kChunkElements> x) {
    for (float& value : x.value) value *= scale;
    store(to + index, Vector<Packed<E4M3>, 2>{pack_fp8(x[0], x[1], x[2], x[3]), pack_fp8(x[4], x[5], x[6], x[7])});
  });
}

template <class T>
void launch_for(const Quantization& job, const Device& device) {
  const Shape& shape = job.from.shape;
  launch(Call{{}, device, job.stream}, kernel<T>, {shape.batch * shape.heads, kThreads, 4 * kWarps},
         Parameters<T>{Tensor<const T>(job.from), shape.heads, static_cast<E4M3*>(job.to), job.descales});
}

}  // namespace quantizer

void launch_quantizer(const Quantization& job, const Device& device) {
  (job.from.dtype == DType::fp16 ? quantizer::launch_for<Half> : quantizer::launch_for<BFloat16>)(job, device);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
