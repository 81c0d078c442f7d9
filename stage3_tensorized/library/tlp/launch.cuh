#pragma once

#include "fp8/transpose_first.cuh"
#include "kernel.cuh"
#include "ptx/launch.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

/// Up to `cols` columns of a tensor, from `first_col` on.
template <class Data>
View<Data> columns_of(View<Data> tensor, int first_col, int cols) {
  using Byte = std::conditional_t<std::is_const_v<Data>, const char, char>;
  if (tensor.data != nullptr) tensor.data = static_cast<Byte*>(tensor.data) + first_col * bytes_of(tensor.dtype);
  tensor.shape.dim = std::min<int64_t>(tensor.shape.dim - first_col, cols);
  return tensor;
}

/// The same columns of V, which are rows of Vᵀ.
inline View<const void> rows_of(View<const void> v_transposed, int first_row, int rows) {
  v_transposed.data = static_cast<const E4M3*>(v_transposed.data) + first_row * v_transposed.strides.value().seq;
  v_transposed.shape.seq = std::min<int64_t>(v_transposed.shape.seq - first_row, rows);
  return v_transposed;
}

template <class T, class Tiles, class Softmax>
void launch_with(const Call& call) {
  const Prepared* const prepared = call.prepared;
  if constexpr (kIsFp8<T>) {
    if (prepared == nullptr && call.workspace != nullptr && transposed_bytes(call.problem) > 0) {
      const Prepared transposed = transpose_first(call);
      return launch_with<T, Tiles, Softmax>(
          {call.problem, call.device, call.stream, nullptr, call.dry_run, &transposed});
    }
  }
  for (int col = 0; col < call.problem.v.shape.dim; col += Tiles::kValueDim) {  // once, but for wide FP8 heads
    Problem problem = call.problem;
    problem.v = columns_of(problem.v, col, Tiles::kValueDim);
    problem.o = columns_of(problem.o, col, Tiles::kValueDim);

    const Arguments<T> args(problem);
    const Schedule schedule(args.all_heads, ceil_div(args.q.rows, Tiles::kRows), problem.mask != Mask::none,
                            call.device.multiprocessors, call.workspace);
    schedule.reset(call);
    const Parameters<T> in{
        .q_map = make_tensor_map(problem.q, Tiles::kRows),
        .k_map = make_tensor_map(problem.k, Tiles::kKeys),
        .v_map = prepared == nullptr || problem.v.shape.seq == 0
                     ? make_tensor_map(problem.v, Tiles::kKeys)
                     : make_tensor_map(rows_of(prepared->v_transposed, col, Tiles::kValueDim), Tiles::kValueDim),
        .args = args,
        .schedule = schedule,
        .descales = problem.descales,
        .v_is_transposed = prepared != nullptr,
        .o_is_fp16 = problem.o.dtype == DType::fp16,
        .lse_offsets = prepared == nullptr ? nullptr : prepared->lse_offsets};
    launch(call, attention_kernel<T, Tiles, Softmax>, {schedule.blocks(), Tiles::kThreads, Tiles::kSharedBytes}, in);
  }
}

/// Whether tiles of `rows` rows cover a head, or give the card at most one tile for each multiprocessor.
inline bool is_small(const Call& call, int rows) {
  const Shape& q = call.problem.q.shape;
  return q.seq <= rows || q.batch * q.heads * ceil_div(static_cast<int>(q.seq), rows) <= call.device.multiprocessors;
}

template <template <class, class> class Maximum, template <class, int> class Sum,
          class Types = ElementTypes<Half, BFloat16, E4M3>>
void launch_attention(const Call& call) {
  Types::select(call, [&]<class T>() {
    using Sizes = TileSizes<T>;
    const auto with = [&]<class Tiles>(Tiles) {
      launch_with<T, Tiles, Softmax<Maximum<T, Tiles>, Sum<T, Tiles::kValueDim>>>(call);
    };
    const int64_t dim = call.problem.q.shape.dim;
    if (dim <= Sizes::Narrow::kHeadDim) {
      is_small(call, Sizes::NarrowSmall::kRows) ? with(typename Sizes::NarrowSmall{}) : with(typename Sizes::Narrow{});
    } else if (dim <= Sizes::Between::kHeadDim && (kIsFp8<T> || !is_small(call, 2 * Sizes::Medium::kRows))) {
      with(typename Sizes::Between{});
    } else if (dim <= Sizes::Medium::kHeadDim) {
      call.problem.k.shape.seq <= 512 ? with(typename Sizes::MediumShort{}) : with(typename Sizes::Medium{});
    } else {
      with(typename Sizes::Wide{});
    }
  });
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
