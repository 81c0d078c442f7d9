// The query rows of the backward pass in shared memory: Q, dO, and notes on each row.
#pragma once

#include "block.cuh"
#include "plan.h"
#include "tile/prefetch.cuh"
#include "tile/row_statistics.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads {

/// What the softmax needs to know about a strip of rows.
struct Notes {
  uint32_t address;
  Shared<RowStatistics> statistics{address};
  Shared<Range> seen{(statistics + 16).address};  // by each row
  Shared<Visible> keys{(seen + 16).address};
  Shared<float> shifts{(keys + 1).address};  // only with a bias: a low LSE, +inf if unused, or 0

  template <bool kTransposed>
  __device__ void subtract_shifts(Scores& s) const {
    for_each_element(s, [&](int r, int c) {
      s(r, c) -= kTransposed ? load_as<Vector<float, 2>>(shifts + s.col(c - c % 2))[c % 2] : load(shifts + s.row(r));
    });
  }
};
static_assert(kNoteBytes == 16 * (sizeof(RowStatistics) + sizeof(Range)) + sizeof(Visible));

/// Usually all of the block's rows fit at once. If they do not, they come in several parts of `capacity` strips.
template <class T, int kWidth, class Variant>
class Rows {
 public:
  __device__ Rows(const BackwardArguments<T>& args, const Variant& variant, const Block<T>& block,
                  Strip<T, kWidth> room, int capacity)
      : q(room), d_o(q[capacity]), args_(args), variant_(variant), block_(block), capacity_(capacity) {}

  const Strip<T, kWidth> q, d_o;
  [[nodiscard]] __device__ Notes notes(int i) const {
    return {d_o[capacity_].address + i * (kNoteBytes + (kIsGeneral ? kShiftBytes : 0))};
  }

  /// The whole block makes sure that it has the part that starts at strip `first`. Returns how many strips that has.
  __device__ int bring(int first) {
    const int strips = min(capacity_, block_.row_strips() - first);
    if (first == first_here_) return strips;
    if (first_here_ >= 0) sync_block();  // every warp is done with the last part
#pragma unroll 1
    for (int i = block_.warp; i < strips; i += block_.warps) copy(i, block_.row_strip(first + i));
    wait_for_prefetches();
    first_here_ = first;
    return strips;
  }

 private:
  static constexpr bool kIsGeneral = Variant::kChangesScores;
  static constexpr int kSpan = kQuad * kChunkElements, kSpans = ceil_div(kWidth, kSpan);

  /// A quad reads two rows, as in a fragment, kSpan columns at a time. This calls visit(r, span, col) for this lane.
  __device__ static void for_each_chunk(auto visit) {
#pragma unroll
    for (int i = 0; i < 2 * kSpans; ++i) {
      const int col = i % kSpans * kSpan + lane_in_quad() * kChunkElements;
      if (kWidth % kSpan == 0 || col < kWidth) visit(i / kSpans, i % kSpans, col);
    }
  }

  /// lse_log2_of() would add a tenth to the instructions for Swin, and only unusual rows need it.
  [[nodiscard]] __device__ float general_lse_log2(RowStrip rows, int row) const {
    const int64_t first = int64_t{rows.index} * args_.q.rows;
    const float lse = row < args_.q.rows ? load(args_.lse + first + row) : 0;
    if (args_.sinks == nullptr && !any_lane(lse < kLowLse)) return lse_log2_from(lse);
    const BackwardHead<T> head{args_.head(rows.index, rows.at),
                               args_.d_o(rows.at.batch, rows.at.head),
                               {},
                               args_.d_lse == nullptr ? nullptr : args_.d_lse + first};
    return lse_log2_of<kQuad>(args_, variant_, head, rows.index, row);
  }

  /// dO passes through the registers, where it meets O: D = dO · O. Rows that see no key may hold NaN, and become zeros
  /// like the rows past the last.
  __device__ void copy(int i, RowStrip rows) const {
    const StripMask mask = block_.mask_of(rows.first_row);
    const auto of_head = [&](const auto& tensor) { return tensor(rows.at.batch, rows.at.head); };
    const auto row_of = [&](int r) { return rows.first_row + Scores::row(r); };
    float lse_log2[2] = {};  // a bias can hide all of a row's keys too, and then this is −inf
#pragma unroll
    for (int r = 0; r < 2 && kIsGeneral; ++r) lse_log2[r] = general_lse_log2(rows, row_of(r));
    const auto is_used = [&](int r) {
      return row_of(r) < args_.q.rows && !mask.of_row[r].empty() && (!kIsGeneral || lse_log2[r] != -kInfinity);
    };

    const int used = shuffle(int{is_used(0)} + 2 * int{is_used(1)}, lane_index() % 8 * kQuad);  // lane i asks for row i
    q[i].prefetch(of_head(args_.q), rows.first_row, ballot((used >> lane_index() / 8 & 1) != 0));

    Chunk<T> gradient[2][kSpans] = {}, output[2][kSpans] = {};
    for_each_chunk([&](int r, int span, int col) {
      if (!is_used(r) || col >= (kIsGeneral ? args_.o.cols : args_.q.cols)) return;
      gradient[r][span] = load_as<Chunk<T>>(of_head(args_.d_o)(row_of(r), col));
      output[r][span] = load_as<Chunk<T>>(of_head(args_.o)(row_of(r), col));
    });
    float lse[2] = {}, d_lse[2] = {}, dot[2] = {};
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const int64_t row = int64_t{rows.index} * args_.q.rows + row_of(r);
      if (is_used(r)) lse[r] = load(args_.lse + row);
      if (is_used(r) && args_.d_lse != nullptr) d_lse[r] = load(args_.d_lse + row);
    }

    for_each_chunk([&](int r, int span, int col) {
      store(d_o[i].in_block(8 * r, 0, {quad_index(), col}), gradient[r][span]);
      add_dot(dot[r], widen(gradient[r][span]), widen(output[r][span]));
    });
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const RowStatistics statistics{kIsGeneral && is_used(r) ? lse_log2[r] : lse_log2_from(lse[r]),
                                     sum_across<kQuad>(dot[r]) - d_lse[r]};
      if (lane_in_quad() == 0) store(notes(i).statistics + Scores::row(r), statistics);
      if (lane_in_quad() == 0) store(notes(i).seen + Scores::row(r), mask.of_row[r]);
      if constexpr (kIsGeneral) {
        const float shift = !variant_.has_bias() ? 0 : !is_used(r) ? kInfinity : lse[r] < kLowLse ? lse[r] : 0;
        if (lane_in_quad() == 0) store(notes(i).shifts + Scores::row(r), shift);
      }
    }
    if (lane_index() == 0) store(notes(i).keys, mask.keys);
  }

  const BackwardArguments<T>& args_;
  const Variant& variant_;
  const Block<T>& block_;
  const int capacity_;
  int first_here_ = -1;
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads
