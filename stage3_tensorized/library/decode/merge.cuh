// The second kernel of decoding, which merges the pieces of each row. The order is fixed, so the bits repeat.
#pragma once

#include "parameters.cuh"
#include "ptx/launch.cuh"
#include "tile/epilogue.cuh"
#include "tile/floats.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::decode {

/// The softmax of a row over some of its keys, with 8 columns of O.
struct Partial {
  RowState row{kNoMaximum, 0};
  Floats<kChunkElements> o{};

  /// One step of the online softmax, with a whole piece in the place of a tile: bring both to one maximum, and add.
  __device__ void merge(const Partial& other, float c) {
    const float maximum = fmaxf(row.maximum, other.row.maximum);
    const float mine = fast_exp2(c * (row.maximum - maximum)), theirs = fast_exp2(c * (other.row.maximum - maximum));
    row = {maximum, mine * row.sum + theirs * other.row.sum};
    for (int i = 0; i < kChunkElements; ++i) o[i] = mine * o[i] + theirs * other.o[i];
  }

  [[nodiscard]] __device__ Partial of_lane_at(int distance) const {
    Partial other{{shuffle_xor(row.maximum, distance), shuffle_xor(row.sum, distance)}};
    for (int i = 0; i < kChunkElements; ++i) other.o[i] = shuffle_xor(o[i], distance);
    return other;
  }
};

constexpr int kMergeThreads = 128;

/// `in.lanes` neighbouring lanes make 8 columns of one row of O. Each merges some of the pieces, and then they meet.
template <class T, int kKeys, class Variant>
__global__ void merge_kernel(const WithVariant<Parameters<T>, Variant> in) {
  const Arguments<T>& args = in.args;
  const int dim = args.o.cols, chunks = dim / kChunkElements, lane = thread_index() % in.lanes;
  const int64_t chunk = int64_t{blockIdx.x} * (kMergeThreads / in.lanes) + thread_index() / in.lanes;
  const int64_t output_row = chunk / chunks;  // counted across the heads and the batch
  const int kv_head = static_cast<int>(output_row / in.rows), row = static_cast<int>(output_row % in.rows);
  const int col = static_cast<int>(chunk % chunks) * kChunkElements;
  const bool exists = kv_head < in.line.batch * in.line.kv_heads;
  const Head<T> head = args.head(exists ? kv_head * args.group + row / args.q.rows : 0);
  const int query = row % args.q.rows;
  Range slots = exists && !args.mask.has_key_ranges() ? slots_of<kKeys>(kv_head, in.line) : Range{};
  griddepcontrol_launch_dependents();
  griddepcontrol_wait();
  if (in.variant.is_cancelled()) return;

  Partial total;
  if (exists && args.mask.has_key_ranges()) slots = load(in.workspace.slots + kv_head);
#pragma unroll 4
  for (int slot = slots.start + lane; slot < slots.end; slot += in.lanes) {
    const int64_t at = int64_t{slot} * in.rows + row;
    const auto low = load_as<Vector<float, 4>>(in.workspace.o + at * dim + col);
    const auto high = load_as<Vector<float, 4>>(in.workspace.o + at * dim + col + 4);
    total.merge({load(in.workspace.states + at), {low[0], low[1], low[2], low[3], high[0], high[1], high[2], high[3]}},
                args.scale.c);
  }
  for (int distance = 1; distance < in.lanes; distance *= 2) total.merge(total.of_lane_at(distance), args.scale.c);
  if (!exists || lane != 0) return;

  auto totals = totals_of(args.scale.c, {total.row.maximum}, {total.row.sum});
  in.variant.totals(totals, kv_head * args.group + row / args.q.rows);
  const float sum = head.mask.checked_sum(query, totals.sum[0]);
  for (float& x : total.o.value) x = nan_if_infinite(x) * normaliser(sum);
  store_floats(head.o(query, col), total.o);
  if (head.lse != nullptr && col == 0) store(head.lse + query, totals.offset[0] + logf(sum));
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::decode
