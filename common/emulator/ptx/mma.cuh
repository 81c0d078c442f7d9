// ldmatrix, stmatrix and mma.sync. Lane = 4g + t throughout.
#pragma once

#include <cstring>
#include <type_traits>

#include "emulator/block.h"
#include "emulator/tensor_core.h"
#include "ptx/math.cuh"
#include "ptx/types.cuh"

namespace flashladder::emulation {

/// The first 8 · `count` lanes give addresses.
template <bool kTransposed, class T>
Vector<Packed<T>, 4> load_matrices(Shared<T> row, Where where, int count = 4) {
  struct {
    uint32_t address;
    Vector<Packed<T>, 4> result;
  } mine{row.address};
  if (this_thread().lane() < 8 * count) this_block().count_read(this_thread(), row.address, kChunkBytes, where);

  warp_wide({"ldmatrix", where}, mine, [&](auto lanes) {
    Matrix<uint16_t, kLanes, 8> rows;  // matrix i is rows 8i to 8i + 7
    SharedMemory& shared = this_block().shared;
    for (int lane = 0; lane < 8 * count; ++lane) {
      Accessor reader = this_thread().accessor(where);
      reader.actor = this_warp().index * kLanes + lane;  // a finding names the lane that gave the address
      std::memcpy(&rows(lane, 0), shared.read(reader, lanes[lane].address, kChunkBytes), kChunkBytes);
    }
    for (int lane = 0; lane < kLanes; ++lane) {
      const int g = lane / 4;
      const int t = lane % 4;
      for (int i = 0; i < count; ++i) {
        const uint32_t first = kTransposed ? rows(8 * i + 2 * t, g) : rows(8 * i + g, 2 * t);
        const uint32_t second = kTransposed ? rows(8 * i + 2 * t + 1, g) : rows(8 * i + g, 2 * t + 1);
        lanes[lane].result[i] = {first | second << 16};
      }
    }
  });
  return mine.result;
}

template <class A, class B>
struct MmaOperands {
  const A& a;
  const B& b;
  FragmentC& c;
};

/// C += A·B on the accumulators that the lanes brought.
template <int kDepth, class Operands>
void accumulate(Lanes<Operands> lanes, const Matrix<float, kRows, kDepth>& a, const Matrix<float, kDepth, 8>& b,
                int instructions) {
  std::array<float, std::size_t{kRows} * 8> c;
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int i = 0; i < 4; ++i) c[accumulator_index(lane, i, 8)] = lanes[lane].c[i];
  }
  multiply_accumulate(a.elements.data(), b.elements.data(), c.data(), kDepth, 8);
  for (int lane = 0; lane < kLanes; ++lane) {
    for (int i = 0; i < 4; ++i) lanes[lane].c[i] = c[accumulator_index(lane, i, 8)];
  }
  this_block().counts.mmas += instructions;
  this_block().counts.mma_flops += int64_t{2} * kRows * 8 * kDepth;
}

template <class T>
Vector<Packed<T>, 4> ldmatrix(Shared<T> row, Where where = Where::current()) {
  return load_matrices<false>(row, where);
}

template <class T>
Vector<Packed<T>, 4> ldmatrix_trans(Shared<T> row, Where where = Where::current()) {
  return load_matrices<true>(row, where);
}

/// A row counts as written by the lane that gave its address.
template <class T>
void store_matrices(Shared<T> row, const Vector<Packed<T>, 4>& m, Where where, int count, bool transposed) {
  struct {
    const Thread& thread;
    uint32_t address;
    Vector<Packed<T>, 4> m;
  } mine{this_thread(), row.address, m};
  if (this_thread().lane() < 8 * count) this_block().count_shared(this_thread(), row.address, kChunkBytes, where);

  warp_wide({"stmatrix", where}, mine, [&](auto lanes) {
    require_sm(90, {"stmatrix", where});
    for (int lane = 0; lane < 8 * count; ++lane) {
      std::array<uint16_t, 8> chunk;
      for (int col = 0; col < 8; ++col) {
        const int g = transposed ? col : lane % 8, along = transposed ? lane % 8 : col;
        chunk[col] = lanes[4 * g + along / 2].m[lane / 8].bits >> along % 2 * 16;
      }
      const Accessor writer = lanes[lane].thread.accessor(where);
      std::memcpy(this_block().shared.write(writer, lanes[lane].address, kChunkBytes), &chunk, kChunkBytes);
    }
  });
}

template <class T>
void stmatrix(Shared<T> row, const Vector<Packed<T>, 4>& m, Where where = Where::current()) {
  store_matrices(row, m, where, 4, false);
}

template <class T>
void mma_m16n8k16(FragmentC& c, const FragmentA<T>& a, const FragmentB<T>& b, Where where = Where::current()) {
  MmaOperands<FragmentA<T>, FragmentB<T>> mine{a, b, c};
  warp_wide({"mma", where}, mine, [&](auto lanes) {
    if constexpr (std::is_same_v<T, BFloat16>) require_sm(80, {"mma in bf16", where});
    Matrix<T, kRows, 16> whole_a;
    Matrix<T, 16, 8> whole_b;
    for (int lane = 0; lane < kLanes; ++lane) {
      place_a(whole_a, lane, lanes[lane].a);
      const auto column = std::bit_cast<std::array<T, 4>>(lanes[lane].b);  // rows 2t, 2t + 1, 2t + 8 and 2t + 9
      for (int i = 0; i < 4; ++i) whole_b(lane % 4 * 2 + i % 2 + i / 2 * 8, lane / 4) = column[i];
    }
    accumulate(lanes, widen(whole_a), widen(whole_b), this_block().sm < 80 ? 2 : 1);  // sm_75's are half as deep
  });
}

inline FragmentC mma_m16n8k8_tf32(const Vector<float, 4>& a, const Vector<float, 2>& b, const FragmentC& c,
                                  Where where = Where::current()) {
  FragmentC d = c;
  MmaOperands<Vector<float, 4>, Vector<float, 2>> mine{a, b, d};
  warp_wide({"mma_m16n8k8_tf32", where}, mine, [&](auto lanes) {
    require_sm(80, {"mma_m16n8k8_tf32", where});
    Matrix<float, kRows, 8> whole_a;
    Matrix<float, 8, 8> whole_b;
    for (int lane = 0; lane < kLanes; ++lane) {
      const int g = lane / 4;
      const int t = lane % 4;
      for (int i = 0; i < 4; ++i) whole_a(g + i % 2 * 8, t + i / 2 * 4) = truncate_to_tf32(lanes[lane].a[i]);
      for (int i = 0; i < 2; ++i) whole_b(t + i * 4, g) = truncate_to_tf32(lanes[lane].b[i]);
    }
    accumulate(lanes, whole_a, whole_b, 1);
  });
  return d;
}

}  // namespace flashladder::emulation

namespace flashladder::inline FLASHLADDER_BACKEND {
using emulation::ldmatrix, emulation::ldmatrix_trans, emulation::mma_m16n8k16, emulation::mma_m16n8k8_tf32,
    emulation::stmatrix;
}  // namespace flashladder::inline FLASHLADDER_BACKEND
