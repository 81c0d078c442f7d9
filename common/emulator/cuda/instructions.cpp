// The functions of common/ptx/instructions.cuh on plain pointers. Each goes to the twin that the library's kernels use.
#include <bit>
#include <cstring>
#include <optional>

#include "emulator/cuda/program.h"
#include "emulator/observer.h"
#include "ptx/barrier.cuh"
#include "ptx/cp_async.cuh"
#include "ptx/mma.cuh"
#include "ptx/tma.cuh"
#include "ptx/wgmma.cuh"

namespace flashladder::cuda {
namespace {

using emulation::Action, emulation::Event, emulation::observe, emulation::Site;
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

void observe_exponential(float x, Site site) {
  if (emulation::running_thread != nullptr)
    observe({.action = Action::exp, .site = site, .bytes = sizeof(x), .value = &x});
}

void count_exponential() {
  if (emulation::running_thread == nullptr) return;
  ++this_block().counts.exp2s;
  if (this_warp().wgmmas.in_flight()) ++this_block().counts.overlapped_exp2s;
}

template <bool kTransposed>
void load_matrices(std::uint32_t (&m)[4], const void* row, Site site) {
  const Shared<Half> address = in_shared<Half>(row, site.where);
  observe({.action = Action::ldmatrix, .site = site, .shared = address.address, .bytes = emulation::kChunkBytes});
  const auto loaded = emulation::load_matrices<kTransposed>(address, site.where);
  std::memcpy(m, &loaded, sizeof(m));
}

void reach_barrier(Action action, Site site, int id, int threads) {
  const int round = this_block().barriers[id & 15].round;
  observe({.action = action, .site = site, .barrier = id, .phase = round, .count = threads});
  emulation::reach_named_barrier(site, id, threads, action == Action::barrier_sync);
}

/// Fills in the event's barrier and its phase. A wait has a parity: it may be for the phase before.
emulation::MBarrier observe_on(std::uint64_t* pointer, Event event, std::optional<int> parity = {}) {
  const emulation::MBarrier barrier = in_shared<std::uint64_t>(pointer, event.site.where);
  if (this_block().observer == nullptr) return barrier;
  event.barrier = static_cast<int>(barrier.address);
  event.phase = emulation::find_mbarrier(barrier.address, event.site.where).phase;
  if (parity && event.phase % 2 != *parity) --event.phase;
  observe(event);
  return barrier;
}

template <int N>
void multiply_fp8_registers(emulation::WgmmaOperands mine, Site site) {
  emulation::warp_wide(site, mine, [&](auto lanes) {
    float* const values = emulation::issue_wgmma(lanes, N, kDepth<E4M3>, site.where);
    add_product(values, emulation::gather_a<E4M3>(lanes, site.where),
                transposed(emulation::read_matrix<E4M3, N, kDepth<E4M3>>(mine.b, site.where)));
  });
}

}  // namespace

// rewrite.cpp renames expf and exp2f to these.
extern "C" float flashladder_expf(float x) {
  observe_exponential(x, {"expf", CALLER});
  count_exponential();
  return std::exp(x);
}

extern "C" float flashladder_exp2f(float x) {
  observe_exponential(x, {"exp2f", CALLER});
  count_exponential();
  return std::exp2(x);
}

float half_to_float(std::uint16_t bits) { return emulation::kHalfValues[bits]; }
std::uint16_t float_to_half(float x) { return emulation::narrow<Half>(x); }

float fast_exp2(float x) {
  observe_exponential(x, {"fast_exp2", CALLER});
  return emulation::fast_exp2(x);
}

std::uint32_t pack_e4m3(float a, float b, float c, float d) {
  const auto rounded = emulation::narrow<E4M3>;
  return rounded(a) | rounded(b) << 8 | rounded(c) << 16 | rounded(d) << 24;
}

std::uint32_t pack_bytes(float a, float b, float c, float d) {
  const auto rounded = [](float x) { return static_cast<std::uint32_t>(x > 0 ? std::lrint(std::min(x, 255.0F)) : 0); };
  return rounded(a) | rounded(b) << 8 | rounded(c) << 16 | rounded(d) << 24;
}

void ldmatrix(std::uint32_t (&m)[4], const void* row) { load_matrices<false>(m, row, {"ldmatrix", CALLER}); }
void ldmatrix_trans(std::uint32_t (&m)[4], const void* row) { load_matrices<true>(m, row, {"ldmatrix_trans", CALLER}); }

void mma_m16n8k16(float (&d)[4], const std::uint32_t (&a)[4], std::uint32_t b0, std::uint32_t b1) {
  observe({.action = Action::mma, .site = {"mma_m16n8k16", CALLER}});
  auto sums = same_bits<FragmentC>(d);
  emulation::mma_m16n8k16(sums, same_bits<FragmentA<Half>>(a), same_bits<FragmentB<Half>>(std::array{b0, b1}), CALLER);
  std::memcpy(d, &sums, sizeof(d));
}

void mma_m16n8k8_tf32(float (&d)[4], const float (&a)[4], float b0, float b1) {
  observe({.action = Action::mma, .site = {"mma_m16n8k8_tf32", CALLER}});
  const FragmentC sums =
      emulation::mma_m16n8k8_tf32(same_bits<Vector<float, 4>>(a), {b0, b1}, same_bits<FragmentC>(d), CALLER);
  std::memcpy(d, &sums, sizeof(d));
}

/// Two mma_m16n8k16 side by side, made as one product so that an observer sees the whole of it.
void wmma_m16n16k16(float (&d)[8], const std::uint32_t (&a)[4], const std::uint32_t (&b)[4]) {
  const Site site{"wmma::mma_sync", CALLER};
  observe({.action = Action::mma, .site = site});
  struct {
    FragmentA<Half> a;
    std::array<Half, 8> b;
    float* d;
  } mine{same_bits<FragmentA<Half>>(a), same_bits<std::array<Half, 8>>(b), d};

  emulation::warp_wide(site, mine, [](auto lanes) {
    emulation::Matrix<Half, 16, 16> whole_a, whole_b;
    std::array<float, 256> sums;
    const auto index = [](int lane, int i) { return emulation::accumulator_index(lane, i % 4, 16) + i / 4 * 8; };
    for (int lane = 0; lane < emulation::kLanes; ++lane) {
      place_a(whole_a, lane, lanes[lane].a);
      for (int i = 0; i < 8; ++i) {
        whole_b(lane % 4 * 2 + i % 2 + i / 2 % 2 * 8, lane / 4 + i / 4 * 8) = lanes[lane].b[i];
        sums[index(lane, i)] = lanes[lane].d[i];
      }
    }
    emulation::multiply_accumulate(widen(whole_a).elements.data(), widen(whole_b).elements.data(), sums.data(), 16, 16);
    for (int lane = 0; lane < emulation::kLanes; ++lane) {
      for (int i = 0; i < 8; ++i) lanes[lane].d[i] = sums[index(lane, i)];
    }
    this_block().counts.mmas += this_block().sm < 80 ? 4 : 2;
    this_block().counts.mma_flops += std::int64_t{2} * 16 * 16 * 16;
  });
}

void cp_async(void* to, const void* from, bool in_bounds) {
  const Shared<Half> address = in_shared<Half>(to, CALLER);
  observe({.action = this_block().sm < 80 ? Action::write : Action::cp_async,
           .site = {"cp_async", CALLER},
           .shared = address.address,
           .global = in_bounds ? from : nullptr,
           .bytes = emulation::kChunkBytes});
  if (in_bounds) check_global_read(from, emulation::kChunkBytes, CALLER);
  count_sectors(false, in_bounds ? from : nullptr, emulation::kChunkBytes, CALLER);
  emulation::cp_async(address, static_cast<const Half*>(from), in_bounds, CALLER);
}

void cp_async_commit() {
  observe({.action = Action::cp_async_commit, .site = {"cp_async_commit", CALLER}});
  ++this_thread().copy_groups;
}

void cp_async_wait_group(int pending) {
  observe({.action = Action::cp_async_wait, .site = {"cp_async_wait", CALLER}, .count = pending});
  emulation::cp_async_wait(pending);
}

void bar_sync(int id, int threads) { reach_barrier(Action::barrier_sync, {"bar_sync", CALLER}, id, threads); }
void bar_arrive(int id, int threads) { reach_barrier(Action::barrier_arrive, {"bar_arrive", CALLER}, id, threads); }

void mbarrier_init(std::uint64_t* barrier, int arrivals) {
  const emulation::MBarrier place = in_shared<std::uint64_t>(barrier, CALLER);
  observe({.action = Action::mbarrier_init,
           .site = {"mbarrier_init", CALLER},
           .shared = place.address,
           .bytes = sizeof(*barrier),
           .barrier = static_cast<int>(place.address),
           .count = arrivals});
  emulation::mbarrier_init(place, arrivals, CALLER);
}

void mbarrier_arrive(std::uint64_t* barrier) {
  const Event event{.action = Action::mbarrier_arrive, .site = {"mbarrier_arrive", CALLER}};
  emulation::mbarrier_arrive(observe_on(barrier, event), true, CALLER);
}

void mbarrier_arrive_expect_tx(std::uint64_t* barrier, int bytes) {
  const Event event{.action = Action::mbarrier_arrive, .site = {"mbarrier_arrive_expect_tx", CALLER}, .count = bytes};
  emulation::mbarrier_arrive_expect_tx(observe_on(barrier, event), bytes, CALLER);
}

void mbarrier_wait(std::uint64_t* barrier, int parity) {
  const Event event{.action = Action::mbarrier_wait, .site = {"mbarrier_wait", CALLER}};
  emulation::mbarrier_wait(observe_on(barrier, event, parity), parity, CALLER);
}

void fence_proxy_async() {
  observe({.site = {"fence_proxy_async", CALLER}});
  emulation::fence_proxy_async(CALLER);
}

TensorMapBytes tensor_map_of(const void* data, int element_bytes, int matrices, int rows, int cols, int box_rows) {
  const std::int64_t elements = std::int64_t{rows} * cols;
  const DType dtype = element_bytes == 1 ? DType::fp8 : DType::fp16;
  const emulation::TensorMap map = emulation::make_tensor_map(
      {data, dtype, {1, matrices, rows, cols}, Strides{matrices * elements, elements, cols}}, box_rows);
  TensorMapBytes bytes{};
  std::memcpy(&bytes, &map, sizeof(map));
  return bytes;
}

void tma_load(void* to, const TensorMapBytes* map, int matrix, int row, int col, std::uint64_t* barrier) {
  const auto tensor = same_bits<emulation::TensorMap>(*map);
  const emulation::Box box{tensor, 0, matrix, row, col};
  const Event event{.action = Action::tma,
                    .site = {"tma_load", CALLER},
                    .shared = shared_address(to, CALLER),
                    .global = box.chunk(0),
                    .bytes = box.bytes()};
  const emulation::MBarrier full = observe_on(barrier, event);
  check_global_read(tensor.data, tensor.strides.batch * tensor.element_bytes, CALLER);
  const std::int64_t before = this_block().counts.global_bytes_read;
  emulation::load_box(event.shared, box, full.address, CALLER);
  this_block().counts.sectors_read += (this_block().counts.global_bytes_read - before) / emulation::kSectorBytes;
}

void wgmma_fence() {
  observe({.site = {"wgmma_fence", CALLER}});
  emulation::wgmma_fence(CALLER);
}

void wgmma_commit() {
  observe({.action = Action::wgmma_commit, .site = {"wgmma_commit", CALLER}});
  emulation::wgmma_commit(CALLER);
}

void wgmma_wait_group(int pending) {
  observe({.action = Action::wgmma_wait, .site = {"wgmma_wait", CALLER}, .count = pending});
  emulation::wait_for_wgmmas(pending, CALLER);
}

void setmaxnreg(int registers, bool more) {
  const Site site{"setmaxnreg", CALLER};
  observe({.site = site});
  emulation::set_registers(site, registers, more);
}

void wgmma_ss(float (&d)[16][4], std::uint64_t a, std::uint64_t b, bool accumulate) {
  const Site site{"wgmma_ss", CALLER};
  observe({.action = Action::wgmma, .site = site, .a = a, .b = b});
  emulation::wgmma_from_shared<128, Half>({d, nullptr, a, b, accumulate}, site);
}

void wgmma_rs_of_width(int columns, float* d, const std::uint32_t (&a)[4], std::uint64_t b) {
  const emulation::WgmmaOperands operands{d, a, 0, b, true};
  const Site site{"wgmma_rs", CALLER};
  observe({.action = Action::wgmma, .site = site, .b = b});
  if (columns == 64) emulation::wgmma_from_registers<64, Half>(operands, site);
  if (columns == 72) emulation::wgmma_from_registers<72, Half>(operands, site);
  if (columns == 128) emulation::wgmma_from_registers<128, Half>(operands, site);
  if (columns == 136) emulation::wgmma_from_registers<136, Half>(operands, site);
}

void wgmma_ss_e4m3(float (&d)[16][4], std::uint64_t a, std::uint64_t b, bool accumulate) {
  const Site site{"wgmma_ss_e4m3", CALLER};
  observe({.action = Action::wgmma, .site = site, .a = a, .b = b});
  emulation::wgmma_from_shared<128, E4M3>({d, nullptr, a, b, accumulate}, site);
}

void wgmma_rs_e4m3_of_width(int columns, float* d, const std::uint32_t (&a)[4], std::uint64_t b, bool accumulate) {
  const emulation::WgmmaOperands operands{d, a, 0, b, accumulate};
  const Site site{"wgmma_rs_e4m3", CALLER};
  observe({.action = Action::wgmma, .site = site, .b = b});
  if (columns == 8) multiply_fp8_registers<8>(operands, site);
  if (columns == 64) multiply_fp8_registers<64>(operands, site);
  if (columns == 72) multiply_fp8_registers<72>(operands, site);
  if (columns == 128) multiply_fp8_registers<128>(operands, site);
  if (columns == 136) multiply_fp8_registers<136>(operands, site);
}

}  // namespace flashladder::cuda
