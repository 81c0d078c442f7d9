#pragma once

#include <algorithm>

#include "../pipeline/schedule.cuh"
#include "choice.h"
#include "kernel.cuh"
#include "tile/select.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward {

/// Calls visit.operator()<tile_dim(problem)>().
decltype(auto) at_head_dim(const Problem& problem, auto visit) {
  const int dim = tile_dim(problem);
  return dim == 64    ? visit.template operator()<64>()
         : dim == 128 ? visit.template operator()<128>()
         : dim == 192 ? visit.template operator()<192>()
                      : visit.template operator()<256>();
}

constexpr int kFewKeys = 2048;  // see Order::first_stores

/// How a problem is cut up, and the parts of its workspace.
template <class Tiles>
struct Plan {
  int parts = 1, together = 1, blocks = 0;  // see Parameters
  std::size_t dq_bytes, dk_bytes = 0, turns_bytes;

  Plan(const Problem& problem, const Device& device) {
    const Shape &q = problem.q.shape, &k = problem.k.shape;
    constexpr std::size_t kRowBytes = Tiles::kHeadDim * sizeof(float);
    dq_bytes = bytes_for_padded_rows(q, kRowBytes);
    const std::size_t strips = dq_bytes / kRowBytes / kWarpRows;
    const int per_head = ceil_div(static_cast<int>(k.seq), Tiles::kKeys);
    const int64_t tiles = k.batch * k.heads * per_head;
    if (strips > kMaxLength || tiles > kMaxLength)
      refuse("the problem has too many rows for one launch; split the batch");
    turns_bytes = strips * kConsumers * sizeof(int);
    if (is_empty(k)) return;

    // With few tiles of keys, multiprocessors would stand idle. Then several blocks share each tile's query rows.
    // The time is counted in rows, and starting and ending a job costs about as much as kOverhead rows.
    constexpr int64_t kOverhead = 256;
    const int64_t rows = q.heads / k.heads * q.seq;
    const int64_t at_once =
        device.multiprocessors * (problem.mask == Mask::none ? 1 : 2);  // causal jobs are half as long
    const auto time = [&](int64_t n) { return ((tiles * n - 1) / at_once + 1) * (rows / n + kOverhead); };
    for (int n = 2; n * tiles <= 4 * int64_t{device.multiprocessors} && n * kOverhead <= rows; ++n) {
      if (time(n) < time(parts)) parts = n;
    }
    if (parts > 1) dk_bytes = parts * bytes_for_padded_rows(k, kRowBytes);
    blocks = static_cast<int>(std::min<int64_t>(tiles * parts, device.multiprocessors));
    together = ceil_div(blocks, per_head * parts) * parts;
  }
};

template <class T, class Tiles, class Variant>
void launch_with(const BackwardCall& call) {
  constexpr int kHeadDim = Tiles::kHeadDim;
  const Problem& problem = call.problem;
  const BackwardArguments<T> args(call, Tiles::kKeys);
  const Plan<Tiles> plan(problem, call.device);
  Variant variant(problem);
  float* const counter = static_cast<float*>(call.workspace) + shared_workspace_bytes(problem) / sizeof(float);
  const Sums<kHeadDim> dq{counter + kCounterBytes / sizeof(float)};
  const Sums<kHeadDim> dk{dq.data + plan.dq_bytes / sizeof(float)}, dv{dk.data + plan.dk_bytes / sizeof(float)};
  int* const tickets = reinterpret_cast<int*>(counter);
  int* const turns = reinterpret_cast<int*>(dv.data + plan.dk_bytes / sizeof(float));
  variant.launch_before(call, reinterpret_cast<float*>(turns + plan.turns_bytes / sizeof(int)));

  const bool few_keys = !Tiles::kWide && args.dk.rows <= kFewKeys;
  const Order order = call.backward.deterministic ? Order::fixed : few_keys ? Order::first_stores : Order::any;

  const int64_t row_strips = args.row_tiles(kWarpRows);
  if (row_strips == 0) launch(call, clear_kernel<int>, {1, 1}, tickets);
  launch_unless_empty(call, prepare_kernel<T, kHeadDim, Variant>, {args.row_tiles(kStatisticsRows), kStatisticsThreads},
                      {{args, dq, tickets, turns, order == Order::any}, variant});
  launch_row_search(call, args.search);

  const auto map = [&](const View<const void>& tensor, int rows) {
    return is_empty(tensor.shape) ? TensorMap{} : make_tensor_map(tensor, rows);
  };
  launch_unless_empty(
      call, backward_kernel<T, Tiles, Variant>, {plan.blocks, kThreads, Tiles::kSharedBytes, Start::early},
      {{map(problem.q, Tiles::kRows), map(call.backward.d_o, Tiles::kRows), map(problem.k, Tiles::kKeys),
        map(problem.v, Tiles::kKeys), args, plan.parts, plan.together, dq, dk, dv, tickets, turns, order},
       variant});

  launch_rounding<T, kHeadDim>(call, variant, {dq, args.dq, args.factor, args.heads, 1, row_strips});
  variant.launch_after(call);
  if (plan.parts == 1) return;
  const int64_t key_strips = int64_t{args.all_kv_heads} * ceil_div(args.dk.rows, kWarpRows);
  launch_rounding<T, kHeadDim>(call, variant, {dk, args.dk, args.factor, args.kv_heads, plan.parts, key_strips});
  launch_rounding<T, kHeadDim>(call, variant,
                               {dv, args.dv, variant.gain() / kLiftOf<T>, args.kv_heads, plan.parts, key_strips});
}

template <class Variant>
void launch_pass(const BackwardCall& call) {
  BothTypes::select(call, [&]<class T>() {
    at_head_dim(call.problem, [&]<int kHeadDim>() {
      // Wide heads have no variants: see choice.h.
      if constexpr (kHeadDim <= 128 || std::is_same_v<Variant, FLASHLADDER_BACKEND::Variant>)
        launch_with<T, BackwardTiles<T, kHeadDim>, Variant>(call);
    });
  });
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
