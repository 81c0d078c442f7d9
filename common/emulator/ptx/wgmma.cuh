// wgmma. Each warp computes its own 16 rows, so the warps of a warpgroup need not keep step until a wait.
#pragma once

#include <array>
#include <bit>
#include <cstring>

#include "emulator/block.h"
#include "emulator/tensor_core.h"
#include "ptx/descriptor.cuh"
#include "ptx/types.cuh"

namespace flashladder::emulation {

inline int this_warpgroup() { return this_warp().index / kWarpsPerGroup; }

/// An instruction that only a whole warpgroup of an sm_90 may execute.
inline void require_warpgroup(Site site) {
  const Block& block = this_block();
  if (block.sm != 90) fail(site.where, "unsupported/card", site.instruction, " needs sm_90, and this is sm_", block.sm);
  if (this_warpgroup() >= static_cast<int>(block.warps().size()) / kWarpsPerGroup) {
    fail(site.where, "partial collective/warpgroup", site.instruction, " needs a warpgroup of four warps");
  }
}

/// Copies the matrix that a descriptor names. A row runs on from one panel into the next.
inline void read_rows(void* to, uint64_t descriptor, int rows, uint32_t row_bytes, Where where) {
  const auto field = [&](int first_bit) { return static_cast<uint32_t>(descriptor >> first_bit & 0x3FFF) * 16; };
  const uint32_t start = field(0);
  const uint32_t panel_stride = field(16);
  const uint32_t group_stride = field(32);
  if (descriptor >> 62 != 1) fail(where, "unsupported/descriptor", "a wgmma descriptor without the 128-byte swizzle");
  if (start % 1024 + min(row_bytes, 128U) > 128) {
    fail(where, "misaligned/wgmma", "a wgmma operand at shared byte ", start - kSharedBase,
         " runs past its row, or starts inside a group of 8 rows");
  }

  SharedMemory& shared = this_block().shared;
  const Accessor tensor_cores{this_warp().clock, kFirstTensorCores + this_warpgroup(), this_warp().wgmmas.issued(),
                              where};
  for (int r = 0; r < rows; ++r) {
    const uint32_t row = start + r / 8 * group_stride + r % 8 * 128;
    for (uint32_t byte = 0; byte < row_bytes; byte += kChunkBytes) {
      const uint32_t address = swizzle_128(row + byte / 128 * panel_stride + byte % 128);
      std::memcpy(static_cast<std::byte*>(to) + r * row_bytes + byte, shared.read(tensor_cores, address, kChunkBytes),
                  kChunkBytes);
    }
  }
}

template <class T, int kHeight, int kWidth>
Matrix<T, kHeight, kWidth> read_matrix(uint64_t descriptor, Where where) {
  Matrix<T, kHeight, kWidth> matrix;
  read_rows(&matrix, descriptor, kHeight, kWidth * sizeof(T), where);
  return matrix;
}

struct WgmmaOperands {
  void* d;
  const void* a_registers;
  uint64_t a, b;
  bool accumulate;
};

/// Issues and counts a wgmma of `columns` columns, and returns the values of D.
inline float* issue_wgmma(Lanes<WgmmaOperands> lanes, int columns, int depth, Where where) {
  require_warpgroup({"wgmma", where});
  PerLane<float*> registers;
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lanes[lane].a != lanes[0].a || lanes[lane].b != lanes[0].b || lanes[lane].accumulate != lanes[0].accumulate) {
      fail(where, "bad operand/descriptors", "lanes 0 and ", lane, " give this wgmma different descriptors or flags");
    }
    registers[lane] = static_cast<float*>(lanes[lane].d);
  }
  Block& block = this_block();
  if (this_warp().index % kWarpsPerGroup == 0) ++block.counts.mmas;
  block.counts.mma_flops += int64_t{2} * kRows * columns * depth;
  return this_warp().wgmmas.issue(registers, columns, lanes[0].accumulate, where);
}

/// A as the lanes hold it. Their registers are watched from now on.
template <class T>
Matrix<T, kRows, kDepth<T>> gather_a(Lanes<WgmmaOperands> lanes, Where where) {
  Matrix<T, kRows, kDepth<T>> a;
  PerLane<const void*> registers;
  for (int lane = 0; lane < kLanes; ++lane) {
    registers[lane] = lanes[lane].a_registers;
    FragmentA<T> fragment;
    std::memcpy(&fragment, registers[lane], sizeof(fragment));
    place_a(a, lane, fragment);
  }
  this_warp().wgmmas.watch(registers, where);
  return a;
}

template <class T, int N>
void add_product(float* d, const Matrix<T, kRows, kDepth<T>>& a, const Matrix<T, kDepth<T>, N>& b) {
  static_assert(N % 8 == 0 && N <= 256);
  if constexpr (kIsFp8<T>) {
    multiply_accumulate_fp8(widen(a).elements.data(), widen(b).elements.data(), d, N);
  } else {
    multiply_accumulate(widen(a).elements.data(), widen(b).elements.data(), d, kDepth<T>, N);
  }
}

/// Moves this warp's registers to or from the block's pool.
inline void set_registers(Site site, int registers, bool more) {
  warp_wide(site, [&] {
    require_warpgroup(site);
    Block& block = this_block();
    const int wanted = registers - this_warp().registers;
    if (registers < 24 || registers > 256 || registers % 8 != 0 || (more ? wanted < 0 : wanted > 0)) {
      fail(site.where, "bad operand/registers", site.instruction, " from ", this_warp().registers, " to ", registers);
    }
    while (block.free_registers < wanted) block.sleep(site, block.waiting_for_registers);
    block.free_registers -= wanted;
    this_warp().registers = registers;
    if (!more) block.wake(block.waiting_for_registers);
  });
}

inline void wgmma_fence(Where where = Where::current()) {
  warp_wide({"wgmma_fence", where}, [] { this_warp().wgmmas.fence(); });
}

inline void wgmma_commit(Where where = Where::current()) {
  warp_wide({"wgmma_commit", where}, [] {
    this_warp().wgmmas.commit();
    this_block().wake(this_block().waiting_for_warpgroup);
  });
}

/// A wgmma has ended only when all four warps have done their part. So after the wait, one thread can release its
/// operands in shared memory for the whole warpgroup.
inline void wait_for_wgmmas(int pending, Where where) {
  const Site site{"wgmma_wait", where};
  warp_wide(site, [&] {
    require_warpgroup(site);
    Block& block = this_block();
    const Time landed = this_warp().wgmmas.wait(pending, where);
    for (const Warp& warp : block.warps().subspan(this_warpgroup() * std::size_t{kWarpsPerGroup}, kWarpsPerGroup)) {
      while (warp.wgmmas.issued() < landed) block.sleep(site, block.waiting_for_warpgroup);
    }
    Time& seen = this_warp().clock.seen(kFirstTensorCores + this_warpgroup());
    seen = max(seen, landed);
  });
}

template <int kPending>
void wgmma_wait(Where where = Where::current()) {
  wait_for_wgmmas(kPending, where);
}

// The host's compiler knows that a wait can change these registers, because their addresses have escaped.
inline void pin_registers(FragmentC& /*c*/) {}

template <class T>
void pin_registers(FragmentA<T>& /*a*/) {}

template <int kRegisters>
void setmaxnreg_dec(Where where = Where::current()) {
  set_registers({"setmaxnreg_dec", where}, kRegisters, false);
}

template <int kRegisters>
void setmaxnreg_inc(Where where = Where::current()) {
  set_registers({"setmaxnreg_inc", where}, kRegisters, true);
}

template <int N, class T>
void wgmma_from_shared(WgmmaOperands mine, Site site) {
  const Where where = site.where;
  warp_wide(site, mine, [&](auto lanes) {
    float* const values = issue_wgmma(lanes, N, kDepth<T>, where);
    // PTX does not say which warp reads which rows of A, so each must be able to see all 64.
    using Quarters = std::array<Matrix<T, kRows, kDepth<T>>, kWarpsPerGroup>;
    const auto quarters = std::bit_cast<Quarters>(read_matrix<T, kWarpsPerGroup * kRows, kDepth<T>>(mine.a, where));
    const auto& whole_a = quarters[this_warp().index % kWarpsPerGroup];
    add_product(values, whole_a, transposed(read_matrix<T, N, kDepth<T>>(mine.b, where)));
  });
}

template <int N, class T>
void wgmma_a_bt(FragmentC* d, Descriptor<T> a, Descriptor<T> b, bool accumulate, Where where = Where::current()) {
  wgmma_from_shared<N, T>({d, nullptr, a.bits(), b.bits(), accumulate}, {"wgmma_a_bt", where});
}

template <int N, class T>
void wgmma_at_b(FragmentC* d, Descriptor<T> a, Descriptor<T> b, bool accumulate, Where where = Where::current()) {
  WgmmaOperands mine{d, nullptr, a.bits(), b.bits(), accumulate};
  warp_wide({"wgmma_at_b", where}, mine, [&](auto lanes) {
    float* const values = issue_wgmma(lanes, N, kDepth<T>, where);
    const auto whole_a = transposed(read_matrix<T, kDepth<T>, kWarpsPerGroup * kRows>(mine.a, where));
    const auto quarters = std::bit_cast<std::array<Matrix<T, kRows, kDepth<T>>, kWarpsPerGroup>>(whole_a);
    add_product(values, quarters[this_warp().index % kWarpsPerGroup], read_matrix<T, kDepth<T>, N>(mine.b, where));
  });
}

/// Here and below, `a` must outlive the wait, as its registers must on a GPU.
template <int N, class T>
void wgmma_a_bt(FragmentC* d, const FragmentA<T>& a, Descriptor<T> b, bool accumulate, Where where = Where::current()) {
  WgmmaOperands mine{d, &a, 0, b.bits(), accumulate};
  warp_wide({"wgmma_a_bt", where}, mine, [&](auto lanes) {
    float* const values = issue_wgmma(lanes, N, kDepth<T>, where);
    add_product(values, gather_a<T>(lanes, where), transposed(read_matrix<T, N, kDepth<T>>(mine.b, where)));
  });
}

template <int N, class T>
void wgmma_from_registers(WgmmaOperands mine, Site site) {
  static_assert(!kIsFp8<T>);
  warp_wide(site, mine, [&](auto lanes) {
    float* const values = issue_wgmma(lanes, N, kDepth<T>, site.where);
    add_product(values, gather_a<T>(lanes, site.where), read_matrix<T, kDepth<T>, N>(mine.b, site.where));
  });
}

template <int N, class T>
void wgmma_a_b(FragmentC* d, const FragmentA<T>& a, Descriptor<T> b, bool accumulate, Where where = Where::current()) {
  wgmma_from_registers<N, T>({d, &a, 0, b.bits(), accumulate}, {"wgmma_a_b", where});
}

}  // namespace flashladder::emulation

namespace flashladder::inline FLASHLADDER_BACKEND {
using emulation::setmaxnreg_dec, emulation::pin_registers, emulation::setmaxnreg_inc, emulation::wgmma_a_b,
    emulation::wgmma_a_bt, emulation::wgmma_at_b, emulation::wgmma_commit, emulation::wgmma_fence,
    emulation::wgmma_wait;
}  // namespace flashladder::inline FLASHLADDER_BACKEND
