// How a short problem is cut into blocks and warps. This is host code, which the table of kernels uses too.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <utility>

#include "base/call.h"
#include "base/dtypes.h"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads {

constexpr int kWideKeys = 64;  // of a piece of S
constexpr int kWidest = 128;
constexpr int kNoteBytes = 272;  // for each strip of rows in the backward pass
constexpr int kShiftBytes = 64;  // more of those, with the general variant

/// What a kernel is compiled for. The fewer registers it needs, the more warps a multiprocessor holds.
struct Sizes {
  int width;  // a smaller head dimension is padded with zeros
  int wide;   // pieces of S
  int warps;  // on a multiprocessor

  bool operator==(const Sizes&) const = default;
};

// A problem takes the first row that is large enough.
// clang-format off
inline constexpr Sizes kForward[] = {{32, 1, 24}, {48, 1, 24}, {64, 1, 24}, {80, 1, 16}, {128, 1, 12},
                                     {32, 2, 20},              {64, 2, 16}, {80, 2, 12}, {128, 2, 12},
                                                               {64, 4, 12}, {80, 4, 12}, {128, 4,  8}};
inline constexpr Sizes kBackward[] = {{32, 4, 20}, {48, 4, 16}, {64, 4, 12}, {80, 2, 12}, {80, 4, 8}, {128, 4, 8}};
inline constexpr Sizes kWithDropout[] = {{64, 4, 12}, {128, 4, 8}};
inline constexpr Sizes kGeneralForward[] = {{32, 1, 24}, {64, 1, 16}, {32, 2, 16}, {64, 3, 12}};
inline constexpr Sizes kGeneralBackward[] = {{32, 3, 20}, {64, 3, 12}};
// clang-format on

/// Calls run<width, wide, warps>() for that row of the table.
template <const auto& kTable, std::size_t kRow = 0>
void with_row(Sizes sizes, auto run) {
  if constexpr (kRow < std::size(kTable)) {
    if (sizes != kTable[kRow]) return with_row<kTable, kRow + 1>(sizes, run);
    run.template operator()<kTable[kRow].width, kTable[kRow].wide, kTable[kRow].warps>();
  }
}

constexpr int strips_of(std::int64_t rows) { return static_cast<int>((rows + 15) / 16); }

constexpr int strips_in_whole_pieces(std::int64_t keys) {
  const int strips = strips_of(keys);
  return strips % 4 > 1 ? strips + 4 - strips % 4 : strips;
}

/// The tiles of 16 rows by 16 keys in which a bias is packed: [batch, heads, down, across], with the bias's own
/// extents.
struct BiasTiles {
  Shape shape;  // all 0 if there is no bias
  int down, across;
  int row_stride, head_stride, batch_stride;  // 0 where the bias repeats. No launch has more tiles than an int holds.

  explicit BiasTiles(const Problem& problem)
      : shape(problem.bias.value_or(Bias{}).shape),
        down(strips_of(shape.seq)),
        across(strips_in_whole_pieces(problem.k.shape.seq)),
        row_stride(shape.seq == 1 ? 0 : across),
        head_stride(shape.heads == 1 ? 0 : static_cast<int>(std::int64_t{down} * across)),
        batch_stride(shape.batch == 1 ? 0 : static_cast<int>(shape.heads * down * across)) {}

  [[nodiscard]] std::int64_t count() const { return shape.batch * shape.heads * down * across; }
};

inline std::size_t packed_bytes(const Problem& problem) { return BiasTiles(problem).count() * 16 * 16 * 2; }

/// The bias for S and for Sᵀ, and the sums of its gradient in fp32.
inline std::size_t backward_packed_bytes(const BackwardProblem& problem) {
  return packed_bytes(problem.forward) * (problem.d_bias == nullptr ? 2 : 4);
}

inline std::span<const Sizes> table_for(const Problem& problem, bool backward) {
  using Table = std::span<const Sizes>;
  if (is_general(problem)) return backward ? Table(kGeneralBackward) : Table(kGeneralForward);
  if (problem.dropout.p != 0) return kWithDropout;
  return backward ? Table(kBackward) : Table(kForward);
}

constexpr int most_keys(Sizes row) { return row.wide * kWideKeys + 16; }

/// For a problem that the last row of its table can hold.
struct Plan {
  Sizes sizes;
  int strip_bytes = 16 * sizes.width * 2;
  std::int64_t blocks;
  int group;
  int warps = 1;
  int shared_bytes = 0;  // more than the card has, if the problem does not fit

 protected:
  Plan(const Problem& problem, std::span<const Sizes> table)
      : sizes(*std::ranges::find_if(
            table,
            [&](Sizes row) { return widest_dim(problem) <= row.width && problem.k.shape.seq <= most_keys(row); })),
        blocks(problem.k.shape.batch * problem.k.shape.heads),
        group(static_cast<int>(problem.q.shape.heads / std::max<std::int64_t>(problem.k.shape.heads, 1))) {}

  /// Takes the size of block that keeps most warps of a multiprocessor busy, when they share `strips` strips. Among
  /// equals the smallest is best: more heads are then on their way from memory at once.
  void choose_warps(const Device& device, std::int64_t strips, int fewest, auto bytes_for) {
    const std::int64_t on_each = (blocks - 1) / device.multiprocessors + 1;
    warps = fewest;
    double most_busy = 0;
    for (int n = fewest; n <= std::min<std::int64_t>(sizes.warps, strips); ++n) {
      const int that_fit = (device.shared_bytes + kKiB) / (bytes_for(n) + kKiB);  // the driver adds 1 KiB to each
      const std::int64_t at_once = std::min<std::int64_t>({on_each, that_fit, sizes.warps / n}),
                         turns = (strips + n - 1) / n;
      const double busy = static_cast<double>(at_once * strips) / static_cast<double>(turns);
      if (busy > most_busy) most_busy = busy, warps = n;
    }
    shared_bytes = bytes_for(warps);
  }
};

struct ForwardPlan : Plan {
  int key_strips;            // whole pieces of S
  int rows, blocks_of_head;  // each block has this many rows of every head in its group

  ForwardPlan(const Problem& problem, const Device& device) : Plan(problem, table_for(problem, false)) {
    key_strips = strips_in_whole_pieces(problem.k.shape.seq);

    // A block has at most 32 strips, and as few as 4 if the card would not fill otherwise.
    const int strips = std::max(strips_of(problem.q.shape.seq), 1);
    const std::int64_t fill = blocks * group * strips / (2 * std::int64_t{device.multiprocessors});
    const int most = std::max(static_cast<int>(std::clamp<std::int64_t>(fill, 4, 32)) / std::max(group, 1), 1);
    blocks_of_head = (strips + most - 1) / most;
    rows = (strips + blocks_of_head - 1) / blocks_of_head * 16;
    blocks *= blocks_of_head;

    const std::int64_t of_block = std::int64_t{group} * rows / 16;
    choose_warps(device, of_block, 1,
                 [&](int n) { return (2 * key_strips + (n < of_block ? 2 * n : n)) * strip_bytes; });
  }
};

struct BackwardPlan : Plan {
  int capacity;  // the strips of query rows that lie in shared memory at once
  bool in_parts;

  BackwardPlan(const Problem& problem, const Device& device) : Plan(problem, table_for(problem, true)) {
    const int key_strips = strips_of(problem.k.shape.seq), key_bytes = 2 * key_strips * strip_bytes;
    const int row_bytes = 2 * strip_bytes + kNoteBytes + (is_general(problem) ? kShiftBytes : 0);
    const std::int64_t row_strips = std::int64_t{group} * strips_of(problem.q.shape.seq);
    const int most = std::clamp((device.shared_bytes - key_bytes) / row_bytes, 1, 32);  // a lane looks at each
    in_parts = row_strips > most;
    capacity = in_parts ? std::min(most, sizes.width <= 64 ? 16 : 8) : std::max(static_cast<int>(row_strips), 1);

    // The parts are read again for each turn of the keys, so then there should be only one turn.
    const int fewest = in_parts ? std::clamp(key_strips, 1, sizes.warps) : 1;
    choose_warps(device, capacity + key_strips, fewest, [&](int /*n*/) { return key_bytes + capacity * row_bytes; });
  }
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads
