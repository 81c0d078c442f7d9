// O over many keys in FP8.
//
// An FP8 wgmma keeps about 14 bits of its accumulator and truncates. If V has a non-zero mean, O grows with the keys
// and each new term loses more, until half of O is missing at 64k keys. So the accumulator is emptied into ordinary
// floats every few hundred keys. The row sums, whose terms are all positive, are emptied after every tile.
#pragma once

#include "../running_output.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class Tiles, class Output>
class RunningOutput<E4M3, Tiles, Output> {
  static constexpr int kTilesAtOnce = 512 / Tiles::kKeys;
  static constexpr int kFragments = Tiles::kValueDim / 8;
  static constexpr bool kHasRowSums = Output::kLaneCols > 2 * kFragments;
  static constexpr int kSum = Output::kLaneCols - 1;

 public:
  __device__ explicit RunningOutput(Output& o) : o_(o) {
    for (int n = 0; n < Tiles::kSharedFragments; ++n) store(shared(n), FragmentC{});
  }

  /// Q Kᵀ is running, so the warp has time. All warps of a warpgroup must agree on the result: the hardware does not
  /// take that choice from each warp.
  __device__ bool before_product(int tile) {
    const bool due = tile % kTilesAtOnce == 0;
    collect(due);
    return due;
  }

  __device__ void after_product() {
    if constexpr (kHasRowSums) {
      for (int r = 0; r < kLaneRows; ++r) row_sum_[r] += o_(r, kSum), o_(r, kSum) = 0;
      pin_registers(
          o_.fragment[0][kFragments]);  // or the zeros would be written during the next Q Kᵀ, which ptxas refuses
    }
  }

  /// Scales a row. O waits for collect(). The total waits for its next addition, which applies the factor for free.
  __device__ void scale_row(int r, float factor) {
    row_sum_[r] *= factor;
    next_factor_[r] = factor;
    moved_ = true;
  }

  __device__ void before_last_product() { collect(/*due=*/false); }

  /// Adds everything that was collected back into O.
  __device__ void after_last_product() const {
#pragma unroll
    for (int n = 0; n < kFragments; ++n) o_.fragment[0][n] = plus(n);
    for (int r = 0; r < kLaneRows && kHasRowSums; ++r) o_(r, kSum) += row_sum_[r];
  }

 private:
  /// Empties O into the total if that is due, or else brings O to the new shift.
  __device__ void collect(bool due) {
    if (due) {
#pragma unroll
      for (int n = 0; n < kFragments; ++n) {
        n < Tiles::kSharedFragments ? store(shared(n), plus(n)) : void(total_[n] = plus(n));
      }
      for (int r = 0; r < kLaneRows; ++r) factor_[r] = moved_ ? next_factor_[r] : 1;
    } else if (moved_) {
#pragma unroll
      for (int r = 0; r < kLaneRows; ++r) {
        for (int c = 0; c < 2 * kFragments; ++c) o_(r, c) *= next_factor_[r];
        factor_[r] *= next_factor_[r];
      }
    }
    moved_ = false;
  }

  [[nodiscard]] __device__ Shared<FragmentC> shared(int n) const {
    return mine_ + n * Tiles::kConsumers * kWarpgroupThreads;
  }

  /// Fragment n of the total, with O added.
  [[nodiscard]] __device__ FragmentC plus(int n) const {
    FragmentC x = n < Tiles::kSharedFragments ? load(shared(n)) : total_[n];
    for (int i = 0; i < 4; ++i) x[i] = fmaf(x[i], factor_[i / 2], o_.fragment[0][n][i]);
    return x;
  }

  Output& o_;
  Shared<FragmentC> mine_ = typename Tiles::Rings{}.running_output + (thread_index() - kWarpgroupThreads);
  FragmentC total_[kFragments] = {};
  float row_sum_[kLaneRows] = {};
  float factor_[kLaneRows] = {1, 1}, next_factor_[kLaneRows] = {};
  bool moved_ = false;
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
