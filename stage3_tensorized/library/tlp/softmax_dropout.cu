// stage3/tlp with dropout. Columns of ones beside V would sum only the weights that stay, so the vector unit sums the
// rows, before any weight is dropped.
#include "launch.cuh"
#include "maximum_deferred.cuh"
#include "sum_vector.cuh"
#include "tile/dropout.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class Tiles>
struct WithDropout : Tiles {
  static constexpr int kKeyStep = DropoutVariant::kKeyStep;
};

/// One size for each width.
template <class T>
struct DropoutSizes {
  using Narrow = WithDropout<typename TileSizes<T>::Narrow>;
  using Medium = WithDropout<typename TileSizes<T>::Medium>;
  using Wide = WithDropout<typename TileSizes<T>::Wide>;
  using NarrowSmall = Narrow;
  using Between = Medium;
  using MediumShort = Medium;
};

void launch_with_dropout(const Call& call) {
  launch_attention<DeferredMaximum, VectorSum, BothTypes, DropoutSizes, DropoutVariant>(call);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
