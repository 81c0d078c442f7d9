// The quantiser. Two launches serve Q, K and V together, and in both a block has one part of one head:
//
//   1. summarise   finds the part's largest magnitude, and the sum of each column
//   2. round       adds up the summaries of its head, always in the same order, and writes the part in e4m3
//
// DRAM limits both. So for attention's Q and V the first launch guesses the head's scale from a few rows, and writes
// the part at once. The second reads such a head again only if one of its values did not fit.
//
// K is centred: each key loses the head's mean key. That lowers all scores of a row by scale · q·mean, so no weight
// changes, but a channel with a large offset no longer drowns the scores in its rounding error.
//
// Keys that no query sees, and queries that see no key, are never read. They are written as zeros.
#include <cfloat>

#include "api/quantize.h"
#include "api/seen_keys.cuh"
#include "tile/floats.cuh"
#include "tile/select.cuh"
#include "tile/views.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {
namespace quantizing {

using namespace quantizer;

constexpr float kLargestE4M3 = 448;

// How far a value may exceed the magnitude that sets its scale. Since e4m3 has an exponent, unused room costs no
// digits.
constexpr float kRoomToGuess = 8, kRoomToCentre = 2;

__device__ inline void raise_to_magnitude(float& largest, float x) {
  largest = fmaxf(largest, fabsf(nan_if_infinite(x)));
}

/// Of a thread's columns in some rows.
struct alignas(16) Summary {
  Floats<kThreadCols> sum;
  float largest;  // finite magnitude
  float rows;
  bool is_written;  // by the first launch, with a guessed scale that fits

  __device__ void add(const Summary& other) {
    add_scaled(sum, 1, other.sum);
    largest = fmaxf(largest, other.largest);
    rows += other.rows;
  }

  [[nodiscard]] __device__ Floats<kThreadCols> mean_times(float factor) const {
    Floats<kThreadCols> mean{};
    add_scaled(mean, factor * normaliser(rows), sum);
    return mean;
  }
};
static_assert(sizeof(Summary) == kSummaryBytes);

template <class T>
struct Operand {
  Tensor<const T> from;
  Tensor<E4M3> to;
  float* descales;
  Summary* summaries;  // [batch × heads, parts, row_lanes]
  bool guesses;
  Split split;
  int heads;  // per batch entry
  int64_t blocks;

  Operand(const View<const void>& source, const Target& target)
      : from(source),
        to(target.fp8),
        descales(target.descales),
        summaries(static_cast<Summary*>(target.summaries)),
        guesses(target.guesses),
        split(source.shape),
        heads(static_cast<int>(target.fp8.shape.heads)),
        blocks(source.shape.batch * heads * split.parts) {}

  // The threads of a block form groups. A group has kThreadRows whole rows at a time.
  [[nodiscard]] __device__ int groups() const { return static_cast<int>(blockDim.x) / split.row_lanes; }
  [[nodiscard]] __device__ int group() const { return thread_index() / split.row_lanes; }
  [[nodiscard]] __device__ int lane_in_row() const { return thread_index() & (split.row_lanes - 1); }
  [[nodiscard]] __device__ int col() const { return lane_in_row() * kThreadCols; }

  [[nodiscard]] __device__ Summary* summary(int head, int part) const {
    return summaries + (int64_t{head} * split.parts + part) * split.row_lanes + lane_in_row();
  }
};

enum Role : uint8_t { kQ, kV, kK };

template <class T>
struct Parameters {
  Operand<T> operands[3];
  SeenKeys seen_keys;
  float* lse_offsets;
  float scale;
};

/// A thread's columns of kThreadRows neighbouring rows.
template <class T>
struct Rows {
  int first;
  uint32_t used;  // bit i is for row `first` + i. A row that is not used holds zeros.
  Chunk<T> chunks[kThreadRows];

  [[nodiscard]] __device__ bool uses(int i) const { return (used >> i & 1) != 0; }

  __device__ void add_to(Summary& summary) const {
#pragma unroll
    for (int i = 0; i < kThreadRows; ++i) {
      Summary row{widen(chunks[i]), 0, uses(i) ? 1.F : 0.F, false};
      for (const float value : row.sum.value) raise_to_magnitude(row.largest, value);
      summary.add(row);
    }
  }
};

/// What a block works on.
struct Part {
  Role role;
  int head;  // counted across the batch
  int index;
};

template <class T>
__device__ Part part_of(const Parameters<T>& in, int block) {
  Role role = kQ;
  for (; block >= in.operands[role].blocks; role = static_cast<Role>(role + 1)) {
    block -= static_cast<int>(in.operands[role].blocks);
  }
  const int parts = in.operands[role].split.parts;
  return {role, block / parts, block % parts};
}

/// Bit i says whether query `first_row` + i exists and sees a key.
__device__ inline uint32_t seeing_queries(const KeyMask& mask, int first_row, int seq_q) {
  uint32_t seeing = 0;
#pragma unroll 4
  for (int i = 0; i < kThreadRows; ++i) seeing |= mask.keys_of(first_row + i).empty() ? 0 : 1U << i;
  return seeing & bits_in({0, seq_q}, first_row);
}

/// Bit i of `wanted` asks for row `first` + i.
template <class T>
__device__ Rows<T> load_rows(const Parameters<T>& in, Part part, int first, uint32_t wanted = ~0U) {
  const Operand<T>& x = in.operands[part.role];
  const int batch = part.head / x.heads;
  const Matrix<const T> head = x.from(batch, part.head % x.heads);
  const uint32_t used = part.role == kQ ? seeing_queries(in.seen_keys.mask.of_batch(batch), first, head.rows)
                                        : in.seen_keys(batch, first);
  Rows<T> rows{first, x.col() < head.cols ? used & wanted : 0, {}};
  const T* from = head(first, x.col());
#pragma unroll
  for (int i = 0; i < kThreadRows; ++i, from += head.row_stride) {
    if (rows.uses(i)) rows.chunks[i] = load_as<Chunk<T>>(from);
  }
  return rows;
}

/// Calls visit(rows) until the block has been through its part. All threads make the same number of calls.
template <class T, class Visit>
__device__ void for_each_rows(const Parameters<T>& in, Part part, Visit visit) {
  const Operand<T>& x = in.operands[part.role];
  const int start = part.index * x.split.part_rows, end = min(start + x.split.part_rows, x.from.rows);
  for (int row = start; row < end; row += x.groups() * kThreadRows) {
    visit(load_rows(in, part, row + x.group() * kThreadRows));
  }
}

/// Adds up the summaries of the threads that have the same columns. The largest magnitude is that of all columns.
__device__ inline Summary sum_across_block(Summary mine, int row_lanes) {
  for (int distance = row_lanes; distance < kWarpSize; distance *= 2) {
    for (float& sum : mine.sum.value) sum += shuffle_xor(sum, distance);
    mine.rows += shuffle_xor(mine.rows, distance);
  }
  mine.largest = max_across<kWarpSize>(mine.largest);

  const Shared<Summary> of_threads{shared_memory()};
  if (lane_index() < row_lanes) store(of_threads + thread_index(), mine);
  sync_block();  // every warp's result is there
  Summary all{};
#pragma unroll 1
  for (int thread = thread_index() & (row_lanes - 1); thread < static_cast<int>(blockDim.x); thread += kWarpSize) {
    all.add(load(of_threads + thread));
  }
  sync_block();  // the next call may write
  return all;
}

template <class T>
__device__ Summary summary_of_head(const Operand<T>& x, int head) {
  Summary mine{};
  for (int part = x.group(); part < x.split.parts; part += x.groups()) mine.add(load(x.summary(head, part)));
  return sum_across_block(mine, x.split.row_lanes);
}

/// The conversion would turn an infinity into 448, which looks like a number.
__device__ inline Packed<E4M3> rounded(float a, float b, float c, float d) {
  return pack_e4m3(nan_if_infinite(a), nan_if_infinite(b), nan_if_infinite(c), nan_if_infinite(d));
}

/// Writes scale · x − centre.
template <class T>
__device__ void store_rows(const Matrix<E4M3>& to, int col, const Rows<T>& rows, float scale,
                           const Floats<kThreadCols>& centre, float& largest) {
  if (col >= to.cols) return;
  E4M3* at = to(rows.first, col);
#pragma unroll
  for (int i = 0; i < kThreadRows; ++i, at += to.row_stride) {
    Floats<kThreadCols> x = widen(rows.chunks[i]);
    for (int c = 0; c < kThreadCols; ++c) {
      raise_to_magnitude(largest, x[c]);
      x[c] = fmaf(scale, x[c], -centre[c]);
    }
    using Bytes = Vector<Packed<E4M3>, 2>;
    const Bytes bytes{rounded(x[0], x[1], x[2], x[3]), rounded(x[4], x[5], x[6], x[7])};
    if (rows.first + i < to.rows) store(at, rows.uses(i) ? bytes : Bytes{});
  }
}

/// Writes scale · xᵀ in the order of Prepared::v_transposed. A thread holds all 16 keys, so no data changes lanes.
template <class T>
__device__ void store_transposed(const Matrix<E4M3>& to, int col, const Rows<T>& rows, float scale, float& largest) {
  if (!to.contains(col, rows.first)) return;
#pragma unroll
  for (int c = 0; c < kThreadCols; ++c) {
    const auto x = [&](int key) {
      const float value = unpack(rows.chunks[key][c / 2])[c % 2];
      raise_to_magnitude(largest, value);
      return scale * value;
    };
    Chunk<E4M3> keys;
    for (int t = 0; t < kQuad; ++t) keys[t] = rounded(x(2 * t), x(2 * t + 1), x(2 * t + 8), x(2 * t + 9));
    store(to(col + c, rows.first), keys);
  }
}

/// Writes q · `key` for each row of a head of Q.
template <class T>
__device__ void store_scores(float* to, const Operand<T>& q, const Rows<T>& rows, const Floats<kThreadCols>& key) {
  Floats<kThreadRows> scores{};
#pragma unroll
  for (int i = 0; i < kThreadRows; ++i) add_dot(scores[i], widen(rows.chunks[i]), key);
  for (int distance = 1; distance < q.split.row_lanes; distance *= 2) {
    for (float& score : scores.value) score += shuffle_xor(score, distance);
  }
  if (q.col() != 0) return;
#pragma unroll
  for (int i = 0; i < kThreadRows; ++i) {
    if (rows.first + i < q.from.rows) store(to + rows.first + i, rows.uses(i) ? scores[i] : 0);
  }
}

/// Sets the head's descale so that `room` times `largest` just fits, and returns the scale.
template <class T>
__device__ float set_scale(const Operand<T>& x, Part part, float largest, float room) {
  const float descale = largest == 0 ? 1 : fmaxf(largest / (kLargestE4M3 / room), FLT_MIN);
  if (part.index == 0 && thread_index() == 0) store(x.descales + part.head, descale);
  return 1 / descale;  // which is finite
}

/// Returns the largest finite magnitude that it has met.
template <class T>
__device__ float store_rounded(const Operand<T>& x, Part part, const Rows<T>& rows, float scale,
                               const Floats<kThreadCols>& centre = {}) {
  const Matrix<E4M3> to = x.to(part.head / x.heads, part.head % x.heads);
  float largest = 0;
  if (part.role == kV) {
    store_transposed(to, x.col(), rows, scale, largest);
  } else {
    store_rows(to, x.col(), rows, scale, centre, largest);
  }
  return largest;
}

/// The largest magnitude in a few rows of the head. Every warp reads the same ones.
template <class T>
__device__ float largest_of_sample(const Parameters<T>& in, Part part) {
  const Operand<T>& x = in.operands[part.role];
  const int first = x.from.rows / kWarpSize * (lane_index() - x.lane_in_row() + x.split.row_lanes / 2);
  Summary sample{};
  load_rows(in, part, first / kThreadRows * kThreadRows, 0x1111).add_to(sample);
  return max_across<kWarpSize>(sample.largest);
}

template <class T>
__global__ void __launch_bounds__(kMaxThreads, 2) summarise_kernel(const __grid_constant__ Parameters<T> in) {
  griddepcontrol_launch_dependents();
  const Part part = part_of(in, static_cast<int>(blockIdx.x));
  const Operand<T>& x = in.operands[part.role];
  Summary mine{};
  float guess = 0;
  if (x.guesses) {
    guess = largest_of_sample(in, part);
    const float scale = set_scale(x, part, guess, kRoomToGuess);
    for_each_rows(in, part, [&](const Rows<T>& rows) {
      mine.largest = fmaxf(mine.largest, store_rounded(x, part, rows, scale));
    });
  } else {
    for_each_rows(in, part, [&](const Rows<T>& rows) { rows.add_to(mine); });
  }
  mine = sum_across_block(mine, x.split.row_lanes);
  mine.is_written = x.guesses && mine.largest <= kRoomToGuess * guess;
  if (x.group() == 0) store(x.summary(part.head, part.index), mine);
}

template <class T>
__global__ void __launch_bounds__(kMaxThreads, 2) round_kernel(const __grid_constant__ Parameters<T> in) {
  const Part part = part_of(in, static_cast<int>(gridDim.x - 1 - blockIdx.x));  // the last parts are still in L2
  const Operand<T>&x = in.operands[part.role], &k = in.operands[kK];
  griddepcontrol_wait();
  if (part.role == kQ && in.lse_offsets != nullptr) {
    const Floats<kThreadCols> mean_key = summary_of_head(k, part.head / (x.heads / k.heads)).mean_times(in.scale);
    float* const offsets = in.lse_offsets + int64_t{part.head} * x.from.rows;
    for_each_rows(in, part, [&](const Rows<T>& rows) { store_scores(offsets, x, rows, mean_key); });
  }
  static_assert(kMaxParts <= kWarpSize);
  if (!any_lane(lane_index() < x.split.parts && !load(x.summary(part.head, lane_index())).is_written)) return;

  const Summary all = summary_of_head(x, part.head);
  const float scale = set_scale(x, part, all.largest, part.role == kK ? kRoomToCentre : 1);
  const Floats<kThreadCols> centre = part.role == kK ? all.mean_times(scale) : Floats<kThreadCols>{};
  for_each_rows(in, part, [&](const Rows<T>& rows) { store_rounded(x, part, rows, scale, centre); });
}

template <class T>
void launch_for(const Call& call, const Targets& to) {
  const Problem& problem = call.problem;
  const Parameters<T> in{{{problem.q, to.q}, {problem.v, to.v}, {problem.k, to.k}},
                         {problem, to.seen_keys},
                         to.lse_offsets,
                         problem.scale.value_or(1)};
  launch_key_search(call, in.seen_keys);

  // Short heads get small blocks, so that more of them fit on a multiprocessor.
  const int groups = ceil_div(std::max({in.operands[kQ].from.rows, in.operands[kK].from.rows, 1}), kThreadRows);
  const int64_t wanted = round_up(int64_t{groups} * in.operands[kQ].split.row_lanes, kWarpSize);
  const int threads = static_cast<int>(std::min<int64_t>(wanted, kMaxThreads));
  Grid grid{0, threads, threads * kSummaryBytes};
  for (const Operand<T>& x : in.operands) grid.blocks += x.blocks;
  launch(call, summarise_kernel<T>, grid, in);
  grid.start = Start::early;
  launch(call, round_kernel<T>, grid, in);
}

}  // namespace quantizing

void launch_quantizer(const Call& call, const quantizer::Targets& to) {
  BothTypes::select(call, [&]<class T>() { quantizing::launch_for<T>(call, to); });
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
