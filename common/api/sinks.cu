// Sinks for any kernel. A sink only enlarges a row's sum, so it can be applied afterwards:
//
//     O ← O · sigmoid(LSE − sink)        LSE ← ln(e^LSE + e^sink)
//
// With that O and LSE, the five formulas of the backward pass hold as they are. The sink is a key whose V is 0, so its
// dP is 0, and its gradient is −Σ e^(sink − LSE) · D over all rows of its head.
#include "api/sinks.h"
#include "ptx/barrier.cuh"
#include "tile/general_variant.cuh"
#include "tile/row_statistics.cuh"
#include "tile/select.cuh"
#include "tile/sum_parts.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {
namespace sinks_pass {

constexpr int kLanes = 8, kRows = 32, kThreads = kRows * kLanes;  // kLanes share a row

template <class T>
struct Parameters {
  Tensor<T> o;
  float* lse;
  WithSinks<Variant> variant;
  int heads;
};

template <class T>
__global__ void apply_kernel(const Parameters<T> in) {
  const int block = static_cast<int>(blockIdx.x), per_head = ceil_div(in.o.rows, kRows), head = block / per_head;
  const int row = block % per_head * kRows + thread_index() / kLanes;
  const Matrix<T> o = in.o(head / in.heads, head % in.heads);
  float* const lse = in.lse + int64_t{head} * o.rows + row;

  const float before = row < o.rows ? load(lse) : 0;
  RowTotals<8> totals{{before}, {before == -kInfinity ? 0.0F : 1.0F}};
  in.variant.totals(totals, head);
  for (int col = lane_index() % kLanes * kChunkElements; o.contains(row, col); col += kLanes * kChunkElements) {
    Floats<kChunkElements> scaled{};
    add_scaled(scaled, 1 / totals.sum[0], load_floats<kChunkElements>(o(row, col)));
    store_floats(o(row, col), scaled);
  }
  sync_warp();  // all lanes of the row have read its LSE
  if (row < o.rows && lane_index() % kLanes == 0) store(lse, totals.offset[0] + logf(totals.sum[0]));
}

template <class T>
struct GradientParameters {
  BackwardArguments<T> args;
  float* parts;  // [sinks::kParts, heads]
};

/// A block sums every kParts-th tile of one head's rows, across the batch.
template <class T>
__global__ void gradient_kernel(const GradientParameters<T> in) {
  const BackwardArguments<T>& args = in.args;
  const int block = static_cast<int>(blockIdx.x), per_head = ceil_div(args.q.rows, kRows);
  const int64_t tiles = int64_t{args.all_heads / args.heads} * per_head;
  const float sink = load(args.sinks + block % args.heads);
  float sum = 0;
  for (int64_t tile = block / args.heads; tile < tiles && sink != -kInfinity; tile += sinks::kParts) {
    const BackwardHead<T> head =
        args.backward_head(static_cast<int>(tile / per_head) * args.heads + block % args.heads);
    const int row = static_cast<int>(tile % per_head) * kRows + thread_index() / kLanes;
    const float delta = row_delta<kLanes, true>(head, row);
    if (row < args.q.rows && lane_index() % kLanes == 0) sum -= expf(sink - load(head.lse + row)) * delta;
  }
  sum = sum_across<kWarpSize>(sum);

  const Shared<float> of_warps{shared_memory()};
  const int warp = warp_index();
  if (lane_index() == 0) store(of_warps + warp, sum);
  sync_block();  // every warp's sum is there
  if (thread_index() != 0) return;
  for (int other = 1; other < kThreads / kWarpSize; ++other) sum += load(of_warps + other);
  store(in.parts + block, sum);
}

}  // namespace sinks_pass

void launch_sinks(const Call& call) {
  const Problem& problem = call.problem;
  const Shape& o = problem.o.shape;
  const auto run = [&]<class T>() {
    launch(call, sinks_pass::apply_kernel<T>,
           {o.batch * o.heads * ceil_div(static_cast<int>(o.seq), sinks_pass::kRows), sinks_pass::kThreads},
           {Tensor<T>(problem.o), problem.lse, WithSinks<Variant>(problem), static_cast<int>(o.heads)});
  };
  problem.o.dtype == DType::fp16 ? run.template operator()<Half>() : run.template operator()<BFloat16>();
}

void launch_sink_gradient(const BackwardCall& call) {
  const int64_t heads = call.problem.q.shape.heads;
  if (heads == 0) return;
  auto* const parts = static_cast<float*>(call.workspace);
  BackwardCall without_workspace = call;
  without_workspace.workspace = nullptr;
  BothTypes::select(call, [&]<class T>() {
    launch(call, sinks_pass::gradient_kernel<T>,
           {sinks::kParts * heads, sinks_pass::kThreads, sinks_pass::kThreads / kWarpSize * sizeof(float)},
           {BackwardArguments<T>(without_workspace, RowSearch::kSmallestTile), parts});
  });
  launch_sum_of_parts(call, parts, sinks::kParts, call.backward.d_sinks, heads);
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
