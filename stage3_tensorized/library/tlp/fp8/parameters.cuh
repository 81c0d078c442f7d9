// FP8's parameters. ../parameters.cuh says what the functions are for.
#pragma once

#include "../parameters.cuh"
#include "transpose_first.cuh"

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

template <>
struct Parameters<E4M3> : CommonParameters<E4M3> {
  Descales descales;  // a tensor stands for its values times a descale, which differs from head to head

  // See Prepared.
  bool v_is_transposed;
  bool o_is_fp16;
  const float* lse_offsets;

  // A head's rows may not fill all of its tiles, and then some consumers of one tile are idle. Under a causal mask we
  // choose the first tile for that, because it sees the fewest keys. This is the number of rows that it lacks.
  int missing_from_first_tile;

  /// Wide heads take two launches, each for some columns of V and O.
  template <class Tiles>
  static void for_each_launch(const Call& call, auto launch) {
    const Prepared* const prepared = call.prepared;
    if (prepared == nullptr && call.workspace != nullptr && transposed_bytes(call.problem) > 0) {
      const Prepared transposed = transpose_first(call);
      char* const last = static_cast<char*>(call.workspace) + transposed_bytes(call.problem) - kCounterBytes;
      return for_each_launch<Tiles>({call.problem, call.device, call.stream, last, call.dry_run, &transposed}, launch);
    }
    const int rows = static_cast<int>(call.problem.q.shape.seq);
    const int idle_consumers = ceil_div(rows, Tiles::kRows) * Tiles::kConsumers - ceil_div(rows, kWarpgroupRows);
    for (int col = 0; col < call.problem.v.shape.dim; col += Tiles::kValueDim) {
      Problem problem = call.problem;
      problem.v = columns_of(problem.v, col, Tiles::kValueDim);
      problem.o = columns_of(problem.o, col, Tiles::kValueDim);
      if (prepared != nullptr) problem.v.data = nullptr;
      Parameters in{{call, problem, Tiles{}},
                    problem.descales,
                    prepared != nullptr,
                    problem.o.dtype == DType::fp16,
                    prepared == nullptr ? nullptr : prepared->lse_offsets,
                    problem.mask == Mask::none ? 0 : idle_consumers * kWarpgroupRows};
      if (prepared != nullptr && problem.v.shape.seq > 0) {
        in.v_map = make_tensor_map(rows_of(prepared->v_transposed, col, Tiles::kValueDim), Tiles::kValueDim);
      }
      launch(call, in);
    }
  }

  /// The first row of the consumer at `place`. An idle consumer gets a row past the end of Q.
  [[nodiscard]] __device__ int first_row(int tile, int tile_rows, int place) const {
    const int start = tile * tile_rows - missing_from_first_tile, row = max(start, 0) + place * kWarpgroupRows;
    return row < start + tile_rows ? row : args.q.rows;
  }

  /// Vᵀ has its keys in groups of 16.
  [[nodiscard]] __device__ int first_loadable(int key) const { return v_is_transposed ? key & ~15 : key; }

  /// Q's and K's descales join the softmax's scale, and V's is applied to O at the end.
  [[nodiscard]] __device__ HeadScales scales_of(int head) const {
    const auto descale = [](const float* table, int i) { return table == nullptr ? 1 : load(table + i); };
    const int kv_head = head / args.group;
    const float q = descale(descales.q, head), k = descale(descales.k, kv_head);
    Scale scale = args.scale;
    scale.multiply(q, k);
    return {scale, descale(descales.v, kv_head) + 0 * q + 0 * k};  // NaN unless both are finite
  }

  /// A call that has quantised its own inputs wants O in their type, and LSE for K as it was.
  __device__ void store(const Job& job, int first_row, const auto& o, RowTotals<kWarpRows> totals) const {
    const Head<E4M3> head = args.head(job.head, job.at);
    for (int r = 0; r < kLaneRows; ++r) {
      if (isnan(totals.offset[r])) totals.sum[r] = kNotANumber;
    }
    for (int r = 0; r < kLaneRows && lse_offsets != nullptr; ++r) {
      totals.offset[r] +=
          load(lse_offsets + int64_t{job.head} * head.o.rows + min(first_row + o.row(r), head.o.rows - 1));
    }
    // The shuffle changes no value. It stops the compiler from testing the lane's bits before the main loop, which has
    // no registers to keep them in.
    const int lane = shuffle(lane_index(), lane_index());
    if (o_is_fp16) {
      const Matrix<Half> to{reinterpret_cast<Half*>(head.o.data), head.o.row_stride, head.o.rows, head.o.cols};
      store_output(Head<Half>{{}, {}, {}, to, head.lse, head.mask}, first_row, o, totals, lane);
    } else {
      store_output(head, first_row, o, totals, lane);
    }
  }
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
