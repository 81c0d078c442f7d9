// O over many keys in FP8.
//
// An FP8 wgmma keeps about 14 bits of its accumulator and truncates. If V has a non-zero mean, O grows with the keys
// and each new term loses more, until half of O is missing at 64k keys. So the accumulator is emptied into ordinary
// floats every few hundred keys.
#pragma once

#include "../tiles.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class Tiles, class Output>
class LongSum {
  static constexpr int kTilesAtOnce = 512 / Tiles::kKeys;

 public:
  /// Every kTilesAtOnce tiles, takes over what O holds and returns true. The next product must then overwrite O.
  __device__ bool collect(const Output& o, int tile) {
    if (tile % kTilesAtOnce != 0) return false;
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) {
      for (int c = 0; c < total_.kLaneCols; ++c) total_(r, c) = fmaf(total_(r, c), factor_[r], o(r, c));
      factor_[r] = 1;
    }
    return true;
  }

  /// The factor waits for the next addition, which applies it for free.
  __device__ void scale_row(int r, float factor) { factor_[r] *= factor; }

  /// Adds everything that was collected back into O.
  __device__ void give_back(Output& o) {
#pragma unroll
    for (int r = 0; r < kLaneRows; ++r) {
      for (int c = 0; c < total_.kLaneCols; ++c) o(r, c) = fmaf(total_(r, c), factor_[r], o(r, c));
    }
  }

 private:
  Accumulator<kWarpRows, Tiles::kValueDim> total_{};
  float factor_[kLaneRows] = {1, 1};
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
