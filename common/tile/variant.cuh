// The one seam for whatever changes a score or a weight. A kernel calls its variant at fixed places, and does not know
// what the variant does. Each variant is compiled in a file of its own, so a program that never uses it need not have
// it.
#pragma once

#include "base/call.h"
#include "ptx/language.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// Where a warp's tile of scores lies in the problem.
struct Corner {
  int head;  // counted across the batch
  int row, key;
};

/// A mask such as −1e9 can make all of a row's scores so low that its LSE has few digits left for their sum.
constexpr float kLowLse = -0x1p14F;

/// The factor that the softmax must still apply to what the variant's scores() leaves.
inline float scale_left(const Problem& problem) {
  return problem.bias ? 1 : problem.softcap != 0 ? problem.softcap : problem.scale.value_or(1);
}

/// Plain attention, which compiles to nothing. Another variant derives from this one, and replaces some members.
struct Variant {
  static constexpr int kKeyStep = 1;  // a tile of keys must start at a multiple of this
  static constexpr bool kChangesScores = false;

  Variant() = default;
  explicit Variant(const Problem& /*problem*/) {}

  /// Whether the kernel must end at once, and write nothing.
  [[nodiscard]] __device__ bool is_cancelled() const { return false; }

  /// Reads what the variant needs from global memory, once in each block.
  __device__ void start() {}

  // ---- The forward pass, in this order ----

  /// A kernel may call this before it multiplies, and pass the result on in the corner's place.
  template <class Tile, bool kTransposed = false>
  [[nodiscard]] __device__ Corner fetch(Corner at) const {
    return at;
  }

  /// Changes S = Q Kᵀ, before the mask.
  __device__ void scores(auto& /*s*/, Corner /*at*/) const {}

  /// The P that multiplies V, before or after it is rounded. The row sums were taken before.
  template <class P>
  [[nodiscard]] __device__ P weights(P p, Corner /*at*/) const {
    return p;
  }

  /// Changes the RowTotals, before O is divided by them.
  __device__ void totals(auto& /*totals*/, int /*head*/) const {}

  // ---- The backward pass ----

  /// scores(), for S or Sᵀ, such that RowStatistics::probability() then gives P. score() is the same for one element.
  template <bool kTransposed>
  __device__ void scores_again(auto& /*s*/, Corner /*at*/) const {}
  [[nodiscard]] __device__ float score(float s, Corner /*at*/) const { return s; }
  [[nodiscard]] __device__ bool has_bias() const { return false; }

  /// Turns the gradient of the changed scores into that of the scaled scores. `s` is Q Kᵀ, before any change.
  /// It multiplies each element by a factor that is not negative, so it can be applied to P instead.
  __device__ void score_gradient(auto& /*ds*/, const auto& /*s*/, Corner /*at*/) const {}

  // The gradient of a bias. The launcher calls the first and the last, around its main kernel.
  void launch_before(const BackwardCall& /*call*/, float* /*room*/) {}
  __device__ void add_to_d_bias(const auto& /*ds_transposed*/, Corner /*at*/) const {}
  void launch_after(const BackwardCall& /*call*/) const {}

  /// Turns the gradient of weights() into dP.
  __device__ void weight_gradient(auto& /*dp*/, Corner /*at*/) const {}

  // A kernel that holds Pᵀ needs it for both dV and dS, and asks only once which weights stay. No weight is negative,
  // so the sign is free to mark those that do not. The others are multiplied by gain().
  __device__ void mark_transposed(auto& /*p*/, Corner /*at*/) const {}
  __device__ static bool is_marked(float /*weight*/) { return false; }
  __device__ static float unmarked(float weight) { return weight; }
  template <class P>
  [[nodiscard]] __device__ static P without_marked(P p) {
    return p;
  }
  [[nodiscard]] __host__ __device__ float gain() const { return 1; }
};

/// What a launcher hands to a kernel that has a variant.
template <class Parameters, class Variant>
struct WithVariant : Parameters {
  Variant variant;
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND
