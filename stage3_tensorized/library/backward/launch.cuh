#pragma once

#include <algorithm>

#include "kernel.cuh"
#include "tile/select.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward {

/// How a problem is cut up, and the parts of its workspace.
struct Plan {
  int parts = 1;
  std::size_t dq_bytes, dk_bytes = 0, turns_bytes = 0;

  Plan(const BackwardProblem& backward, const Device& device) {
    const Problem& problem = backward.forward;
    const Shape &q = problem.q.shape, &k = problem.k.shape;
    const std::size_t row_bytes = (q.dim <= 64 ? 64 : 128) * sizeof(float);
    dq_bytes = bytes_for_padded_rows(q, row_bytes);
    if (dq_bytes / row_bytes / kWarpRows > kMaxLength)
      refuse("the problem has too many rows for one launch; split the batch");
    if (backward.deterministic) turns_bytes = dq_bytes / row_bytes / kWarpRows * sizeof(int);
    if (is_empty(k)) return;

    // With few tiles of keys, multiprocessors would stand idle. Then several blocks share each tile's query rows.
    // The time is counted in rows, and starting and ending a job costs about as much as kOverhead rows.
    constexpr int64_t kOverhead = 256;
    const int64_t tiles = k.batch * k.heads * ceil_div(static_cast<int>(k.seq), kKeys),
                  rows = q.heads / k.heads * q.seq;
    const int64_t at_once = device.multiprocessors * (problem.mask == Mask::none ? 1 : 2);  // see Schedule
    const auto time = [&](int64_t n) { return ((tiles * n - 1) / at_once + 1) * (rows / n + kOverhead); };
    for (int n = 2; n * tiles <= 4 * int64_t{device.multiprocessors} && n * kOverhead <= rows; ++n) {
      if (time(n) < time(parts)) parts = n;
    }
    if (parts > 1) dk_bytes = parts * bytes_for_padded_rows(k, row_bytes);
  }
};

template <class T, class Tiles, class Variant>
void launch_with(const BackwardCall& call) {
  constexpr int kHeadDim = Tiles::kHeadDim;
  const Problem& problem = call.problem;
  const BackwardArguments<T> args(call, kKeys);
  const Plan plan(call.backward, call.device);
  const Variant variant(problem);
  float* const counter = static_cast<float*>(call.workspace) + shared_workspace_bytes(problem) / sizeof(float);
  const Sums<kHeadDim> dq{counter + kCounterBytes / sizeof(float)};
  const Sums<kHeadDim> dk{dq.data + plan.dq_bytes / sizeof(float)}, dv{dk.data + plan.dk_bytes / sizeof(float)};
  int* const tickets = reinterpret_cast<int*>(counter);
  int* const turns = Tiles::kInOrder ? reinterpret_cast<int*>(dv.data + plan.dk_bytes / sizeof(float)) : nullptr;

  if (Tiles::kInOrder) launch(call, clear_kernel<int>, {1, 1}, tickets);
  const int64_t row_strips = args.row_tiles(kWarpRows);
  launch_unless_empty(call, prepare_kernel<T, kHeadDim>, {row_strips, kStatisticsThreads}, {args, dq, turns});
  launch_row_search(call, args.search);

  // In order, the schedule only counts the jobs and the blocks.
  const bool uneven = args.mask.has_row_ranges() || problem.window != Window{};
  const Schedule schedule(args.all_kv_heads * plan.parts, ceil_div(args.dk.rows, kKeys),
                          !Tiles::kInOrder && problem.mask != Mask::none, call.device.multiprocessors,
                          !Tiles::kInOrder && uneven ? counter : nullptr);
  schedule.reset(call);
  const auto map = [&](const View<const void>& tensor, int rows) {
    return is_empty(tensor.shape) ? TensorMap{} : make_tensor_map(tensor, rows);
  };
  launch_unless_empty(call, backward_kernel<T, Tiles, Variant>,
                      {schedule.blocks(), kThreads, Tiles::kSharedBytes, Start::early},
                      {{map(problem.q, Tiles::kRows), map(call.backward.d_o, Tiles::kRows), map(problem.k, kKeys),
                        map(problem.v, kKeys), args, schedule, plan.parts, dq, dk, dv, tickets, turns},
                       variant});

  launch_rounding<T, kHeadDim>(call, {dq, args.dq, args.factor, args.heads, 1, row_strips});
  if (plan.parts == 1) return;
  const int64_t key_strips = int64_t{args.all_kv_heads} * ceil_div(args.dk.rows, kWarpRows);
  launch_rounding<T, kHeadDim>(call, {dk, args.dk, args.factor, args.kv_heads, plan.parts, key_strips});
  launch_rounding<T, kHeadDim>(call, {dv, args.dv, variant.gain() / kLiftOf<T>, args.kv_heads, plan.parts, key_strips});
}

template <class Variant>
void launch_pass(const BackwardCall& call) {
  BothTypes::select(call, [&]<class T>() {
    const auto at_dim = [&]<int kHeadDim>() {
      call.backward.deterministic ? launch_with<T, BackwardTiles<T, kHeadDim, true>, Variant>(call)
                                  : launch_with<T, BackwardTiles<T, kHeadDim, false>, Variant>(call);
    };
    call.problem.q.shape.dim <= 64 ? at_dim.template operator()<64>() : at_dim.template operator()<128>();
  });
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
