// The gradient of a bias is dS, summed along each axis on which the bias repeats. A block owns one tile of it, and
// makes dS again for each head and tile that belongs there. So dS is never stored, and every sum has one order.
//
// A small bias has too few tiles to fill the card. Several blocks then sum a part each, and a last kernel adds those.
#pragma once

#include <climits>

#include "dq_kernel.cuh"
#include "tile/bias_gradient.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage2 {

/// Otherwise the main kernel adds to the gradient as it goes. With the widest heads it runs twice, so it cannot.
inline bool needs_bias_kernel(const BackwardProblem& problem) {
  return problem.d_bias != nullptr && (!adds_to_d_bias(problem) || widest_dim(problem.forward) > kMaxDim);
}

/// The scores as a grid of tiles with four axes: batch, heads, rows and keys.
struct BiasPlan {
  static constexpr int kRows = 64, kWarps = 4, kEnoughBlocks = 1024;

  Shape shape;  // of the bias
  int tiles[4];
  bool summed[4];
  int64_t owned = 1;  // tiles of the gradient
  int terms = 1;      // tiles of dS in each of them
  int parts;          // blocks that share those

  explicit BiasPlan(const Problem& problem)
      : shape(problem.bias.value_or(Bias{}).shape),
        tiles{static_cast<int>(problem.q.shape.batch), static_cast<int>(problem.q.shape.heads),
              ceil_div(static_cast<int>(problem.q.shape.seq), kRows),
              ceil_div(static_cast<int>(problem.k.shape.seq), keys_in_dq_tile(widest_dim(problem)))},
        summed{shape.batch == 1, shape.heads == 1, shape.seq == 1, shape.dim == 1} {
    double all_terms = 1, all_owned = 1;
    for (int axis = 0; axis < 4; ++axis) (summed[axis] ? all_terms : all_owned) *= tiles[axis];
    if (std::max(all_terms, all_owned) > INT_MAX / 2) refuse("there are too many scores for d_bias; split the batch");
    owned = static_cast<int64_t>(all_owned);
    terms = static_cast<int>(all_terms);
    parts = std::max(1, std::min(terms, static_cast<int>(kEnoughBlocks / std::max<int64_t>(owned, 1))));
  }

  /// Where the rows are summed, each warp leaves a part of its own.
  [[nodiscard]] int all_parts() const { return parts * (summed[2] ? kWarps : 1); }

  [[nodiscard]] std::size_t workspace_bytes() const {
    return all_parts() == 1 ? 0 : all_parts() * elements_of(shape) * sizeof(float);
  }

  /// The place in the grid of one term of one tile of the gradient.
  [[nodiscard]] __device__ Vector<int, 4> place_of(int tile, int term) const {
    Vector<int, 4> place{};
#pragma unroll
    for (int axis = 3; axis >= 0; --axis) {
      const int index = summed[axis] ? term : tile, size = max(tiles[axis], 1), rest = index / size;
      place[axis] = index - rest * size;
      term = summed[axis] ? rest : term;
      tile = summed[axis] ? tile : rest;
    }
    return place;
  }
};

template <class T, class Variant>
struct BiasParameters {
  BackwardArguments<T> args;
  Variant variant;
  BiasPlan plan;
  float* parts;  // [plan.all_parts(), the bias's elements]
};

/// Writes a warp's sums, after adding up its rows or its keys if the bias repeats along them.
template <int kKeys>
__device__ void store_bias_part(float* parts, const BiasPlan& plan, int tile, int part, Accumulator<16, kKeys>& sum) {
  if (plan.summed[3]) {
    for (int r = 0; r < 2; ++r) sum(r, 0) = sum_across<kQuad>(sum.lane_sum(r));
  }
  if (plan.summed[2]) {
#pragma unroll
    for (int c = 0; c < sum.kLaneCols; ++c) {
      sum(0, c) += sum(1, c);
      for (int distance = kQuad; distance < kWarpSize; distance *= 2) sum(0, c) += shuffle_xor(sum(0, c), distance);
    }
  }
  const Shape& shape = plan.shape;
  const Vector<int, 4> place = plan.place_of(tile, 0);
  const int warp = warp_index(), first_row = plan.summed[2] ? 0 : place[2] * plan.kRows + 16 * warp;
  const int64_t head =
      ((plan.summed[2] ? part * plan.kWarps + warp : part) * shape.batch + place[0]) * shape.heads + place[1];
  const Matrix<float> to{parts + head * shape.seq * shape.dim, shape.dim, static_cast<int>(shape.seq),
                         static_cast<int>(shape.dim)};
  for_each_element(sum, [&](int r, int c) {
    const int row = first_row + sum.row(r), key = place[3] * kKeys + sum.col(c);
    if (to.contains(row, key)) store(to(row, key), sum(r, c));
  });
}

template <class T, class Tiles, class Variant>
__global__ void __launch_bounds__(Tiles::kThreads, 2) bias_kernel(const BiasParameters<T, Variant> in) {
  if (in.variant.is_cancelled()) return;
  const BackwardArguments<T>& args = in.args;
  const int tile = static_cast<int>(blockIdx.x % in.plan.owned), part = static_cast<int>(blockIdx.x / in.plan.owned);
  const auto [q_tile, do_tile, k_tile, v_tile] = typename Tiles::template InSharedMemory<T>{};
  const int warp_row = warp_index() * Tiles::kWarpRows;
  Variant variant = in.variant;
  variant.start();

  Accumulator<16, Tiles::kKeys> sum{};
  for (int term = part; term < in.plan.terms; term += in.plan.parts) {
    const Vector<int, 4> place = in.plan.place_of(tile, term);
    const int first_row = place[2] * Tiles::kRows;
    const Corner at{place[0] * args.heads + place[1], first_row + warp_row, place[3] * Tiles::kKeys};
    const BackwardHead<T> head = args.backward_head(at.head);
    if ((head.mask.keys_of(first_row, Tiles::kRows).some & Range{at.key, at.key + Tiles::kKeys}).empty()) continue;

    prefetch<Tiles::kThreads>(q_tile, head.q, first_row);
    prefetch<Tiles::kThreads>(k_tile, head.k, at.key);
    prefetch<Tiles::kThreads>(do_tile, head.d_o, first_row);
    prefetch<Tiles::kThreads>(v_tile, head.v, at.key);
    const RowStatistics rows[] = {statistics_of(head, at.row + sum.row(0)), statistics_of(head, at.row + sum.row(1))};
    WarpMask<16> mask;
    mask.set(head.mask, at.row, 0);
    wait_for_prefetches();

    auto dp = q_times_kt<16>(do_tile, warp_row, v_tile);
    const auto s = q_times_kt<16>(q_tile, warp_row, k_tile);
    sync_block();  // every warp is done with the tiles
    variant.weight_gradient(dp, at);
    auto ds = score_gradients_of(s, dp, rows, args.c, variant, at);
    if (mask.hides_any(at.key, Tiles::kKeys)) mask.apply(ds, at.key, 0);
    clear_empty_rows(ds, rows);
    for_each_element(sum, [&](int r, int c) { sum(r, c) += ds(r, c); });
  }
  store_bias_part(in.parts, in.plan, tile, part, sum);
}

/// After the rows' statistics have been written. `room` has the plan's workspace_bytes().
template <int kHeadDim, class T, class Variant>
void launch_bias_gradient(const BackwardCall& call, const BackwardArguments<T>& args, const Variant& variant,
                          float* room) {
  using Tiles = DqTiles<kHeadDim, 16>;
  float* const d_bias = call.backward.d_bias;
  const BiasPlan plan(call.problem);
  const bool in_parts = plan.all_parts() != 1;
  launch_unless_empty(call, bias_kernel<T, Tiles, Variant>,
                      {plan.owned * plan.parts, Tiles::kThreads, Tiles::kSharedBytes},
                      {args, variant, plan, in_parts ? room : d_bias});
  if (in_parts) launch_sum_of_parts(call, room, plan.all_parts(), d_bias, elements_of(plan.shape));
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage2
