// Dropout. Whether a weight is dropped depends only on the seed and on its head, row and key. So the backward pass can
// make the same mask again, and no mask is stored.
#pragma once

#include <cmath>

#include <flashladder/attention.h>

#include "ptx/memory.cuh"
#include "tile/accumulator.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

/// 128 random bits for each value of a counter: Philox 4x32 with 7 rounds, from Salmon et al., "Parallel random
/// numbers: as easy as 1, 2, 3" (SC 2011).
__device__ inline Vector<uint32_t, 4> philox(Vector<uint32_t, 4> x, uint64_t seed) {
  const auto low = [](uint64_t bits) { return static_cast<uint32_t>(bits); };
#pragma unroll
  for (uint32_t round = 0; round < 7; ++round) {
    const uint64_t a = uint64_t{0xD251'1F53} * x[0], b = uint64_t{0xCD9E'8D57} * x[2];
    x = {low(b >> 32) ^ x[1] ^ (low(seed) + round * 0x9E37'79B9), low(b),
         low(a >> 32) ^ x[3] ^ (low(seed >> 32) + round * 0xBB67'AE85), low(a)};
  }
  return x;
}

/// What the kernels need to know about a call's dropout.
struct DropoutRate {
  const uint64_t* seed;
  uint32_t threshold;  // a weight is dropped if its 16 random bits are below this
  float gain;          // 1 / (1 − p), for the weights that stay

  explicit DropoutRate(const Dropout& dropout)
      : seed(dropout.seed),
        threshold(static_cast<uint32_t>(std::min(std::round(dropout.p * 65'536.0), 65'535.0))),
        gain(dropout.p < 1 ? 1 / (1 - dropout.p) : 0) {}
};

/// The mask of one head. Each lane draws 16 bits for each of the eight weights that it holds of a 16 × 16 fragment.
class DropoutMask {
 public:
  static constexpr bool kDrops = true;
  static constexpr int kKeyStep = 16;  // a tile of keys must start at a multiple of this

  __device__ DropoutMask(const DropoutRate& rate, int head)
      : seed_(load(rate.seed)), limit_(rate.threshold << 16), head_(head) {}

  /// Sets the dropped weights of P to 0. Its corner is (first_row, first_key), both multiples of 16.
  template <class T, int kRows, int kKeys>
  [[nodiscard]] __device__ Operand<T, kRows, kKeys> drop(Operand<T, kRows, kKeys> p, int first_row,
                                                         int first_key) const {
#pragma unroll
    for (int n = 0; n < kRows / 16 * (kKeys / 16); ++n) {
      const int strip = n % (kRows / 16), step = n / (kRows / 16);
      const auto draws = draw(first_row / 16 + strip, first_key / 16 + step);
      for (int i = 0; i < 8; ++i) {
        if (is_dropped(draws, i)) p.fragment[strip][step][i / 2].bits &= i % 2 == 0 ? 0xFFFF'0000 : 0x0000'FFFF;
      }
    }
    return p;
  }

  /// Multiplies dP by the mask and by the gain.
  template <int kRows, int kKeys>
  __device__ void drop_gradients(Accumulator<kRows, kKeys>& dp, int first_row, int first_key, float gain) const {
#pragma unroll
    for (int n = 0; n < kRows / 16 * (kKeys / 16); ++n) {
      const int strip = n % (kRows / 16), step = n / (kRows / 16);
      const auto draws = draw(first_row / 16 + strip, first_key / 16 + step);
      for (int i = 0; i < 8; ++i) dp.fragment[strip][2 * step + i / 4][i % 4] *= is_dropped(draws, i) ? 0 : gain;
    }
  }

  /// Negates the dropped weights of Pᵀ. No weight is negative, so the sign is free to carry the mask.
  template <int kKeys, int kRows>
  __device__ void mark_transposed(Accumulator<kKeys, kRows>& p, int first_key, int first_row) const {
#pragma unroll
    for (int n = 0; n < kKeys / 16 * (kRows / 16); ++n) {
      const int strip = n % (kKeys / 16), step = n / (kKeys / 16);
      const auto draws = draw(first_row / 16 + step, first_key / 16 + strip);
      uint32_t dropped = 0;
      for (int i = 0; i < 8; ++i) dropped |= is_dropped(draws, i) ? 1U << i : 0;

      // Lane 4g + t has key g of rows 2t and 2t + 1. In P, those rows are in quads 2t and 2t + 1.
      for (int odd = 0; odd < 2; ++odd) {
        const uint32_t theirs =
            shuffle(dropped, kQuad * (2 * lane_in_quad() + odd) + quad_index() / 2) >> quad_index() % 2;
        for (int block = 0; block < 4; ++block) {  // the fragment's four 8 × 8 blocks, as P has them
          float& weight = p(2 * strip + block / 2, 4 * step + block % 2 * 2 + odd);
          if ((theirs >> 2 * block & 1) != 0) weight = -weight;
        }
      }
    }
  }

  /// Sets the marked weights to 0.
  template <class T, int kKeys, int kRows>
  [[nodiscard]] __device__ static Operand<T, kKeys, kRows> without_marked(Operand<T, kKeys, kRows> p) {
#pragma unroll
    for (auto& strip : p.fragment) {
      for (FragmentA<T>& fragment : strip) {
        for (Packed<T>& pair : fragment.reg) pair.bits &= ~((pair.bits >> 15 & 0x0001'0001) * 0xFFFF);
      }
    }
    return p;
  }

 private:
  [[nodiscard]] __device__ Vector<uint32_t, 4> draw(uint32_t row_step, uint32_t key_step) const {
    return philox({key_step, row_step, static_cast<uint32_t>(lane_index()), head_}, seed_);
  }

  [[nodiscard]] __device__ bool is_dropped(const Vector<uint32_t, 4>& draws, int i) const {
    return (i % 2 == 0 ? draws[i / 2] << 16 : draws[i / 2]) < limit_;
  }

  uint64_t seed_;
  uint32_t limit_, head_;
};

/// Takes DropoutMask's place in the kernels without dropout, and compiles to nothing.
struct NoDropout {
  static constexpr bool kDrops = false;
  static constexpr int kKeyStep = 1;

  __device__ NoDropout(const DropoutRate& /*rate*/, int /*head*/) {}
  [[nodiscard]] __device__ auto drop(auto p, int /*first_row*/, int /*first_key*/) const { return p; }
  __device__ void drop_gradients(auto& /*dp*/, int /*first_row*/, int /*first_key*/, float /*gain*/) const {}
  __device__ void mark_transposed(auto& /*p*/, int /*first_key*/, int /*first_row*/) const {}
  [[nodiscard]] __device__ static auto without_marked(auto p) { return p; }
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
