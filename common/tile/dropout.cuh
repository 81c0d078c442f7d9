// Dropout. Whether a weight is dropped depends only on the seed and on its head, row and key. So the backward pass can
// make the same mask again, and no mask is stored.
#pragma once

#include <algorithm>

#include "ptx/memory.cuh"
#include "tile/accumulator.cuh"
#include "tile/numbers.cuh"
#include "tile/variant.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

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

// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): a kernel takes its variant as a template parameter
/// One call of the generator serves 4 × 4 weights of a 32 × 32 block, whose rows and whose keys are 8 apart. A lane
/// holds just such sets, in P and in Pᵀ alike. Each row gets one word, and each key rotates that word by another byte.
/// So every weight has a leading byte of its own, which decides 255 cases of 256.
class DropoutVariant : public Variant {
 public:
  static constexpr int kKeyStep = 32;

  explicit DropoutVariant(const Problem& problem)
      : Variant(problem),
        seed_address_(problem.dropout.seed),
        threshold_(static_cast<uint32_t>(std::min(problem.dropout.p * 0x1p32, 0x1p32 - 1))),
        gain_(problem.dropout.p < 1 ? 1 / (1 - problem.dropout.p) : 0) {}

  /// The generator makes 14 constants from the seed. With uniform(), a warp holds them once and not in every lane.
  __device__ void start() {
    const auto halves = load_as<Vector<int, 2>>(seed_address_);
    seed_ = uint64_t{static_cast<uint32_t>(uniform(halves[1]))} << 32 | static_cast<uint32_t>(uniform(halves[0]));
  }

  /// Sets the dropped weights to 0. The gain of the others is applied once, to O.
  template <class T, int kRows, int kKeys>
  [[nodiscard]] __device__ Operand<T, kRows, kKeys> weights(Operand<T, kRows, kKeys> p, Corner at) const {
    for_each_weight<kRows, kKeys, false>(at, [&](int r, int c, bool dropped) {
      if (dropped) p.fragment[r / 2][c / 4][r % 2 + c / 2 % 2 * 2].bits &= c % 2 == 0 ? 0xFFFF'0000 : 0x0000'FFFF;
    });
    return p;
  }

  template <int kRows, int kKeys>
  [[nodiscard]] __device__ Accumulator<kRows, kKeys> weights(Accumulator<kRows, kKeys> p, Corner at) const {
    for_each_weight<kRows, kKeys, false>(at, [&](int r, int c, bool dropped) { p(r, c) = dropped ? 0 : p(r, c); });
    return p;
  }

  __device__ void totals(auto& totals, int /*head*/) const { totals.gain *= gain_; }

  template <int kRows, int kKeys>
  __device__ void weight_gradient(Accumulator<kRows, kKeys>& dp, Corner at) const {
    for_each_weight<kRows, kKeys, false>(at, [&](int r, int c, bool dropped) { dp(r, c) *= dropped ? 0 : gain_; });
  }

  template <int kKeys, int kRows>
  __device__ void mark_transposed(Accumulator<kKeys, kRows>& p, Corner at) const {
    for_each_weight<kRows, kKeys, true>(at, [&](int r, int c, bool dropped) {
      if (dropped) p(r, c) = -p(r, c);
    });
  }

  __device__ static bool is_marked(float weight) { return weight < 0; }
  __device__ static float unmarked(float weight) { return fabsf(weight); }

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

  [[nodiscard]] __host__ __device__ float gain() const { return gain_; }

 private:
  /// Calls visit(r, c, dropped) for each weight that this lane holds of P, or of Pᵀ.
  template <int kRows, int kKeys, bool kTransposed>
  __device__ void for_each_weight(Corner at, auto visit) const {
    const uint32_t head = at.head, first_row = at.row, first_key = at.key;
    constexpr int kBlocksDown = ceil_div(kRows, 32), kWords = kRows < 32 ? 2 : 4, kBytes = kKeys < 32 ? 2 : 4;
#pragma unroll
    for (int n = 0; n < 2 * kBlocksDown * ceil_div(kKeys, 32); ++n) {
      const int odd = n % 2, down = n / 2 % kBlocksDown, across = n / 2 / kBlocksDown;
      const int in_rows = quad_index(), in_cols = 2 * lane_in_quad() + odd;  // the set's place in its 8 × 8
      const auto words = philox({(first_key / 32 + across) * 8 + (kTransposed ? in_rows : in_cols),
                                 (first_row / 32 + down) * 8 + (kTransposed ? in_cols : in_rows), head, 0},
                                seed_);
#pragma unroll
      for (int i = 0; i < kBytes * kWords; ++i) {  // a tile of 16 rows or keys has only one half of the set
        const int row = 4 * down + i / kBytes, key = 4 * across + i % kBytes;  // in steps of 8
        const int bits = 8 * (i % kBytes) + (kBytes == 2 ? static_cast<int>(first_key % 32) : 0);
        const uint32_t word = kWords == 2 && first_row % 32 != 0 ? words[2 + i / kBytes % 2] : words[i / kBytes];
        const bool dropped = (word << bits | word >> (32 - bits) % 32) < threshold_;
        kTransposed ? visit(key, 2 * row + odd, dropped) : visit(row, 2 * key + odd, dropped);
      }
    }
  }

  const uint64_t* seed_address_;
  uint64_t seed_ = 0;
  uint32_t threshold_;  // a weight is dropped if its random number is below this
  float gain_;          // 1 / (1 − p)
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

}  // namespace flashladder::inline FLASHLADDER_BACKEND
