// The general variant of the short kernels: a packed bias, soft-capping and sinks.
#pragma once

#include "packed_bias.cuh"
#include "tile/general_variant.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads {

// NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): a kernel takes its variant as a template parameter
template <class T>
struct General : WithBias<WithSinks<WithSoftcap<Variant>>, PackedBias<T>> {
  using General::WithBias::WithBias;

  template <class Tile, bool kTransposed = false>
  __device__ auto fetch(StripCorner at) const {
    return this->bias.template fetch<kQuad * Tile::kLaneCols, kTransposed>(at);
  }

  template <int kKeys>
  __device__ void scores(Accumulator<16, kKeys>& s, const Operand<T, 16, kKeys>& values) const {
    General::WithBias::scores(s, typename PackedBias<T>::template Fetched<kKeys>{{}, 0, values});
  }

  /// The kernel subtracts a low LSE itself, because it has that in shared memory. And it has set the rows of Q that may
  /// hold NaN to zero, so a hidden score needs no care.
  template <bool kTransposed>
  __device__ void scores_again(Scores& s, const auto& at) const {
    WithSoftcap<Variant>::scores(s, at);
    const float times = this->has_bias() ? this->factor : 1;
    for_each_element(s, [&](int r, int c) { s(r, c) = fmaf(s(r, c), times, at.values(r, c)); });
  }
};
// NOLINTEND(bugprone-derived-method-shadowing-base-method)

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads
