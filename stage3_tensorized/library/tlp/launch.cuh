#pragma once

#include "fp8/maximum.cuh"
#include "kernel.cuh"
#include "ptx/launch.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class T, class Tiles, class Softmax, class Variant>
void launch_with(const Call& call) {
  static_assert(Tiles::kKeyStep % Variant::kKeyStep == 0);
  Parameters<T>::template for_each_launch<Tiles>(call, [](const Call& one, const Parameters<T>& in) {
    in.schedule.reset(one);
    launch(one, attention_kernel<T, Tiles, Softmax, Variant>,
           {in.schedule.blocks(), Tiles::kThreads, Tiles::kSharedBytes, Start::early}, {in, Variant(one.problem)});
  });
}

/// Whether tiles of `rows` rows cover a head, or give the card at most one tile for each multiprocessor.
inline bool is_small(const Call& call, int rows) {
  const Shape& q = call.problem.q.shape;
  return q.seq <= rows || q.batch * q.heads * ceil_div(static_cast<int>(q.seq), rows) <= call.device.multiprocessors;
}

template <template <class, class> class Maximum, template <class, int> class Sum,
          class Types = ElementTypes<Half, BFloat16, E4M3>, template <class> class SizesOf = TileSizes,
          class Variant = Variant>
void launch_attention(const Call& call) {
  Types::select(call, [&]<class T>() {
    using Sizes = SizesOf<T>;
    const auto with = [&]<class Tiles>(Tiles) {
      launch_with<T, Tiles, Softmax<Maximum<T, Tiles>, Sum<T, Tiles::kValueDim>>, Variant>(call);
    };
    const int64_t dim = call.problem.q.shape.dim;
    constexpr int kShortRows = Sizes::MediumShort::kRows;
    const auto too_tall = [&](int rows) { return rows > kShortRows && is_small(call, 2 * kShortRows); };
    if (dim <= Sizes::Narrow::kHeadDim) {
      is_small(call, Sizes::NarrowSmall::kRows) ? with(typename Sizes::NarrowSmall{}) : with(typename Sizes::Narrow{});
    } else if (dim <= Sizes::Between::kHeadDim && !too_tall(Sizes::Between::kRows)) {
      with(typename Sizes::Between{});
    } else if (dim <= Sizes::Medium::kHeadDim) {
      const bool is_short = (!kIsFp8<T> && call.problem.k.shape.seq <= 512) || too_tall(Sizes::Medium::kRows);
      is_short ? with(typename Sizes::MediumShort{}) : with(typename Sizes::Medium{});
    } else {
      with(typename Sizes::Wide{});
    }
  });
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
