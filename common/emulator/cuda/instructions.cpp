// The functions of common/ptx/instructions.cuh on plain pointers. Each goes to the twin that the library's kernels use.
#include <bit>
#include <cstring>

#include "emulator/cuda/program.h"
#include "ptx/barrier.cuh"
#include "ptx/cp_async.cuh"
#include "ptx/mma.cuh"
#include "ptx/tma.cuh"
#include "ptx/wgmma.cuh"

namespace flashladder::cuda {
namespace {

using emulation::this_block, emulation::this_thread, emulation::this_warp;

template <class T>
Shared<T> in_shared(const void* pointer, Where where) {
  return {shared_address(pointer, where)};
}

template <class To, class From>
To same_bits(const From& from) {
  To to;
  std::memcpy(static_cast<void*>(&to), &from, sizeof(To));
  return to;
}

void count_exponential() {
  if (emulation::running_thread == nullptr) return;
  ++this_block().counts.exp2s;
  if (this_warp().wgmmas.in_flight()) ++this_block().counts.overlapped_exp2s;
}

}  // namespace

// rewrite.cpp renames expf and exp2f to these.
extern "C" float flashladder_expf(float x) {
  count_exponential();
  return std::exp(x);
}

extern "C" float flashladder_exp2f(float x) {
  count_exponential();
  return std::exp2(x);
}

float half_to_float(std::uint16_t bits) { return emulation::kHalfValues[bits]; }
std::uint16_t float_to_half(float x) { return emulation::narrow<Half>(x); }
float fast_exp2(float x) { return emulation::fast_exp2(x); }

void ldmatrix(std::uint32_t (&m)[4], const void* row) {
  const auto loaded = emulation::ldmatrix(in_shared<Half>(row, CALLER), CALLER);
  std::memcpy(m, &loaded, sizeof(m));
}

void ldmatrix_trans(std::uint32_t (&m)[4], const void* row) {
  const auto loaded = emulation::ldmatrix_transposed(in_shared<Half>(row, CALLER), CALLER);
  std::memcpy(m, &loaded, sizeof(m));
}

void mma_m16n8k16(float (&d)[4], const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1) {
  auto sums = same_bits<FragmentC>(d);
  emulation::mma(sums, same_bits<FragmentA<Half>>(a), same_bits<FragmentB<Half>>(std::array{b0, b1}), CALLER);
  std::memcpy(d, &sums, sizeof(d));
}

void mma_m16n8k8_tf32(float (&d)[4], const float (&a)[4], float b0, float b1) {
  const FragmentC sums = emulation::mma_tf32(same_bits<Vector<float, 4>>(a), {b0, b1}, same_bits<FragmentC>(d), CALLER);
  std::memcpy(d, &sums, sizeof(d));
}

void cp_async(void* to, const void* from, bool in_bounds) {
  if (in_bounds) check_global_read(from, emulation::kChunkBytes, CALLER);
  emulation::cp_async(in_shared<Half>(to, CALLER), static_cast<const Half*>(from), in_bounds, CALLER);
}

void cp_async_commit() { ++this_thread().copy_groups; }

void cp_async_wait_group(int pending) {
  std::erase_if(this_thread().copies, [&](const emulation::AsyncCopy& copy) {
    if (copy.group >= this_thread().copy_groups - pending) return false;
    this_block().shared.land_copy(copy.to, copy.from, this_warp().now);
    return true;
  });
}

void bar_sync(int id, int threads) { emulation::reach_named_barrier({"bar_sync", CALLER}, id, threads, true); }
void bar_arrive(int id, int threads) { emulation::reach_named_barrier({"bar_arrive", CALLER}, id, threads, false); }

void mbarrier_init(std::uint64_t* barrier, int arrivals) {
  emulation::mbarrier_init(in_shared<std::uint64_t>(barrier, CALLER), arrivals, CALLER);
}

void mbarrier_arrive(std::uint64_t* barrier) {
  emulation::mbarrier_arrive_if(in_shared<std::uint64_t>(barrier, CALLER), true, CALLER);
}

void mbarrier_arrive_expect_tx(std::uint64_t* barrier, int bytes) {
  emulation::mbarrier_arrive_expecting(in_shared<std::uint64_t>(barrier, CALLER), bytes, CALLER);
}

void mbarrier_wait(std::uint64_t* barrier, int parity) {
  emulation::mbarrier_wait(in_shared<std::uint64_t>(barrier, CALLER), parity, CALLER);
}

void fence_proxy_async() { emulation::fence_async_proxy(CALLER); }

TensorMapBytes make_tensor_map(const void* data, int matrices, int rows, int cols, int box_rows) {
  const std::int64_t elements = std::int64_t{rows} * cols;
  const emulation::TensorMap map = emulation::make_tensor_map(
      {data, DType::fp16, {1, matrices, rows, cols}, Strides{matrices * elements, elements, cols}}, box_rows);
  TensorMapBytes bytes{};
  std::memcpy(&bytes, &map, sizeof(map));
  return bytes;
}

void tma_load(void* to, const TensorMapBytes* map, int matrix, int row, int col, std::uint64_t* barrier) {
  const auto tensor = same_bits<emulation::TensorMap>(*map);
  check_global_read(tensor.data, tensor.strides.batch * tensor.element_bytes, CALLER);
  emulation::load_box(shared_address(to, CALLER), {tensor, 0, matrix, row, col}, shared_address(barrier, CALLER),
                      CALLER);
}

void wgmma_fence() { emulation::wgmma_fence(CALLER); }
void wgmma_commit() { emulation::wgmma_commit(CALLER); }
void wgmma_wait_group(int pending) { emulation::wait_for_wgmmas(pending, CALLER); }
void setmaxnreg(int registers, bool more) { emulation::set_registers({"setmaxnreg", CALLER}, registers, more); }

void wgmma_ss(float (&d)[16][4], std::uint64_t a, std::uint64_t b, bool accumulate) {
  emulation::wgmma_from_shared<128, Half>({d, nullptr, a, b, accumulate}, {"wgmma_ss", CALLER});
}

void wgmma_rs_of_width(int columns, float* d, const std::uint32_t (&a)[4], std::uint64_t b) {
  const emulation::WgmmaOperands operands{d, a, 0, b, true};
  const emulation::Site site{"wgmma_rs", CALLER};
  if (columns == 64) emulation::wgmma_from_registers<64, Half>(operands, site);
  if (columns == 72) emulation::wgmma_from_registers<72, Half>(operands, site);
  if (columns == 128) emulation::wgmma_from_registers<128, Half>(operands, site);
  if (columns == 136) emulation::wgmma_from_registers<136, Half>(operands, site);
}

}  // namespace flashladder::cuda
