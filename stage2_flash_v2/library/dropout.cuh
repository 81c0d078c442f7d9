// Dropout. Whether a weight is dropped depends only on the seed and on its head, row and key. So the backward pass can
// make the same mask again, and no mask is stored.
#pragma once

#include <algorithm>

#include <flashladder/attention.h>

#include "ptx/memory.cuh"
#include "tile/accumulator.cuh"
#include "tile/numbers.cuh"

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
  uint32_t threshold;  // a weight is dropped if its random number is below this
  float gain;          // 1 / (1 − p), for the weights that stay

  explicit DropoutRate(const Dropout& dropout)
      : seed(dropout.seed),
        threshold(static_cast<uint32_t>(std::min(dropout.p * 0x1p32, 0x1p32 - 1))),
        gain(dropout.p < 1 ? 1 / (1 - dropout.p) : 0) {}
};

/// The mask of one head.
///
/// One call of the generator serves 4 × 4 weights of a 32 × 32 block, whose rows and whose keys are 8 apart. A lane
/// holds just such sets, in P and in Pᵀ alike. Each row gets one word, and each key rotates that word by another byte.
/// So every weight has a leading byte of its own, which decides 255 cases of 256.
class DropoutMask {
 public:
  static constexpr bool kDrops = true;
  static constexpr int kKeyStep = 32;  // a tile of keys must start at a multiple of this

  __device__ DropoutMask(const DropoutRate& rate, int head)
      : seed_(load(rate.seed)), threshold_(rate.threshold), head_(head) {}

  /// Sets the dropped weights of P to 0. Its corner is (first_row, first_key).
  template <class T, int kRows, int kKeys>
  [[nodiscard]] __device__ Operand<T, kRows, kKeys> drop(Operand<T, kRows, kKeys> p, int first_row,
                                                         int first_key) const {
    for_each_weight<kRows, kKeys, false>(first_row, first_key, [&](int r, int c, bool dropped) {
      if (dropped) p.fragment[r / 2][c / 4][r % 2 + c / 2 % 2 * 2].bits &= c % 2 == 0 ? 0xFFFF'0000 : 0x0000'FFFF;
    });
    return p;
  }

  /// Multiplies dP by the mask and by the gain.
  template <int kRows, int kKeys>
  __device__ void drop_gradients(Accumulator<kRows, kKeys>& dp, int first_row, int first_key, float gain) const {
    for_each_weight<kRows, kKeys, false>(first_row, first_key,
                                         [&](int r, int c, bool dropped) { dp(r, c) *= dropped ? 0 : gain; });
  }

  /// Negates the dropped weights of Pᵀ. No weight is negative, so the sign is free to carry the mask.
  template <int kKeys, int kRows>
  __device__ void mark_transposed(Accumulator<kKeys, kRows>& p, int first_key, int first_row) const {
    for_each_weight<kRows, kKeys, true>(first_row, first_key, [&](int r, int c, bool dropped) {
      if (dropped) p(r, c) = -p(r, c);
    });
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
  /// Calls visit(r, c, dropped) for each weight that this lane holds of P, or of Pᵀ.
  template <int kRows, int kKeys, bool kTransposed>
  __device__ void for_each_weight(uint32_t first_row, uint32_t first_key, auto visit) const {
    constexpr int kBlocksDown = ceil_div(kRows, 32), kWords = kRows < 32 ? 2 : 4;
#pragma unroll
    for (int n = 0; n < 2 * kBlocksDown * (kKeys / 32); ++n) {
      const int odd = n % 2, down = n / 2 % kBlocksDown, across = n / 2 / kBlocksDown;
      const int in_rows = quad_index(), in_cols = 2 * lane_in_quad() + odd;  // the set's place in its 8 × 8
      const auto words = philox({(first_key / 32 + across) * 8 + (kTransposed ? in_rows : in_cols),
                                 (first_row / 32 + down) * 8 + (kTransposed ? in_cols : in_rows), head_, 0},
                                seed_);
#pragma unroll
      for (int i = 0; i < 4 * kWords; ++i) {
        const int row = 4 * down + i / 4, key = 4 * across + i % 4, bits = 8 * (i % 4);  // in steps of 8
        const uint32_t word = kWords == 2 && first_row % 32 != 0 ? words[2 + i / 4 % 2] : words[i / 4];
        const bool dropped = (word << bits | word >> (32 - bits) % 32) < threshold_;
        kTransposed ? visit(key, 2 * row + odd, dropped) : visit(row, 2 * key + odd, dropped);
      }
    }
  }

  uint64_t seed_;
  uint32_t threshold_, head_;
};

/// Takes DropoutMask's place in the kernels without dropout, and compiles to nothing.
struct NoDropout {
  static constexpr bool kDrops = false;
  static constexpr int kKeyStep = 1;

  __device__ NoDropout(const DropoutRate& /*rate*/, int /*head*/) {}
  template <class P>
  [[nodiscard]] __device__ P drop(P p, int /*first_row*/, int /*first_key*/) const {
    return p;
  }
  __device__ void drop_gradients(auto& /*dp*/, int /*first_row*/, int /*first_key*/, float /*gain*/) const {}
  __device__ void mark_transposed(auto& /*p*/, int /*first_key*/, int /*first_row*/) const {}
  template <class P>
  [[nodiscard]] __device__ static P without_marked(P p) {
    return p;
  }
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
