// stage3/tlp with a bias, soft-capping, sinks or a V of another width. TMA fills the rest of a narrow tensor's tile
// with zeros, so the widths need no code. Only DeepSeek's 192 and 128 have tiles of their own.
#include "bias.cuh"
#include "launch.cuh"
#include "maximum_deferred.cuh"
#include "maximum_online.cuh"
#include "sum_tensor.cuh"
#include "sum_vector.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class T, class Tiles>
bool launch_if_it_fits(const Call& call) {
  const Problem& problem = call.problem;
  if (problem.q.shape.dim > Tiles::kHeadDim || problem.v.shape.dim > Tiles::kValueDim) return false;
  if (problem.bias.has_value() != Tiles::kHasBias) return false;
  using Sum = std::conditional_t<Tiles::kRoomForOnes, TensorSum<T, Tiles::kValueDim>, VectorSum<T, Tiles::kValueDim>>;
  if constexpr (Tiles::kHasBias) {
    // The deferred maximum is a tenth faster for T5, but it must redo a tile whenever the bias has hidden the first.
    launch_with<T, Tiles, Softmax<OnlineMaximum<T, Tiles>, Sum>, BiasByTma<Tiles>>(call);
  } else {
    launch_with<T, Tiles, Softmax<DeferredMaximum<T, Tiles>, Sum>, WithSinks<WithSoftcap<Variant>>>(call);
  }
  return true;
}

template <class T, class Sizes = TileSizes<T>>
void launch_general_as(const Call& call) {
  const bool launched =
      launch_if_it_fits<T, typename Sizes::NarrowBias>(call) ||
      launch_if_it_fits<T, typename Sizes::MediumBias>(call) || launch_if_it_fits<T, typename Sizes::Narrow>(call) ||
      launch_if_it_fits<T, typename Sizes::Medium>(call) || launch_if_it_fits<T, typename Sizes::Uneven>(call) ||
      launch_if_it_fits<T, typename Sizes::Wide>(call);
  if (!launched) refuse("stage3/tlp has no tiles for head dimension ", widest_dim(call.problem));
}

void launch_general(const Call& call) {
  BothTypes::select(call, [&]<class T>() { launch_general_as<T>(call); });
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
