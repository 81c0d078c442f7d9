// O over many keys in FP8.
//
// An FP8 wgmma keeps about 14 bits of its accumulator and truncates. If V has a non-zero mean, O grows with the keys
// and each new term loses more, until half of O is missing at 64k keys. So the accumulator is emptied into ordinary
// floats every few hundred keys. The row sums, whose terms are all positive, are emptied after every tile.
#pragma once

#include "../products.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class Tiles, class Output>
class LongSum {
  static constexpr int kTilesAtOnce = 512 / Tiles::kKeys;
  static constexpr int kFragments = Tiles::kValueDim / 8;
  static constexpr bool kHasRowSums = Output::kLaneCols > 2 * kFragments;
  static constexpr int kSum = Output::kLaneCols - 1;

 public:
  /// `room` is for the fragments that the registers cannot hold. `thread` counts the threads of all consumers.
  __device__ LongSum(Shared<FragmentC> room, int thread) : mine_(room + thread) {
    for (int n = 0; n < Tiles::kSharedFragments; ++n) store(shared(n), FragmentC{});
  }

  /// Whether to empty O before this tile's P V, which must then overwrite O. All warps of a warpgroup must agree on
  /// that: the hardware does not take the choice from each warp.
  __device__ static bool is_due(int tile) { return tile % kTilesAtOnce == 0; }

  /// Comes before each P V, while Q Kᵀ runs and the warp has time.
  __device__ void collect(Output& o, bool due) {
    if (due) {
#pragma unroll
      for (int n = 0; n < kFragments; ++n) {
        n < Tiles::kSharedFragments ? store(shared(n), plus(o, n)) : void(total_[n] = plus(o, n));
      }
      for (int r = 0; r < kLaneRows; ++r) factor_[r] = moved_ ? next_factor_[r] : 1;
    } else if (moved_) {
#pragma unroll
      for (int r = 0; r < kLaneRows; ++r) {
        for (int c = 0; c < 2 * kFragments; ++c) o(r, c) *= next_factor_[r];
        factor_[r] *= next_factor_[r];
      }
    }
    moved_ = false;
  }

  /// Comes after each P V.
  __device__ void collect_row_sums(Output& o) {
    if constexpr (kHasRowSums) {
      for (int r = 0; r < kLaneRows; ++r) row_sum_[r] += o(r, kSum), o(r, kSum) = 0;
      pin_registers(
          o.fragment[0][kFragments]);  // or the zeros would be written during the next Q Kᵀ, which ptxas refuses
    }
  }

  /// Scales a row. O waits for collect(). The total waits for its next addition, which applies the factor for free.
  __device__ void scale_row(int r, float factor) {
    row_sum_[r] *= factor;
    next_factor_[r] = factor;
    moved_ = true;
  }

  /// Adds everything that was collected back into O.
  __device__ void give_back(Output& o) const {
#pragma unroll
    for (int n = 0; n < kFragments; ++n) o.fragment[0][n] = plus(o, n);
    for (int r = 0; r < kLaneRows && kHasRowSums; ++r) o(r, kSum) += row_sum_[r];
  }

 private:
  [[nodiscard]] __device__ Shared<FragmentC> shared(int n) const {
    return mine_ + n * Tiles::kConsumers * kWarpgroupThreads;
  }

  /// Fragment n of the total, with O added.
  [[nodiscard]] __device__ FragmentC plus(const Output& o, int n) const {
    FragmentC x = n < Tiles::kSharedFragments ? load(shared(n)) : total_[n];
    for (int i = 0; i < 4; ++i) x[i] = fmaf(x[i], factor_[i / 2], o.fragment[0][n][i]);
    return x;
  }

  Shared<FragmentC> mine_;
  FragmentC total_[kFragments] = {};
  float row_sum_[kLaneRows] = {};
  float factor_[kLaneRows] = {1, 1}, next_factor_[kLaneRows] = {};
  bool moved_ = false;
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
