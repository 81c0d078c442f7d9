// Seeded masks for the forward and the backward tests.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <span>

#include "kernels/fixture.h"

namespace flashladder::test {

/// Puts NaN in the rows for which may_hold_anything(the row's index) is true.
inline void spoil(Tensor& tensor, const std::function<bool(const Index&)>& may_hold_anything) {
  for (std::int64_t first = 0; first < std::ssize(tensor.bits); first += tensor.shape.dim) {
    if (!may_hold_anything(tensor.index_of(first))) continue;
    std::fill_n(&tensor.bits[first], tensor.shape.dim, tensor.dtype == DType::fp8 ? 0x7F : 0x7FFF);
  }
}

/// Sets each row's range to range_of(batch, row), and puts NaN in the keys and values that may hold anything.
inline void set_key_ranges(Inputs& in,
                           const std::function<std::array<std::int64_t, 2>(std::int64_t, std::int64_t)>& range_of) {
  const std::int64_t rows = in.q.shape.seq;
  for (std::int64_t i = 0; i < in.q.shape.batch * rows; ++i) {
    const auto [start, end] = range_of(i / rows, i % rows);
    in.key_start.push_back(static_cast<std::int32_t>(start));
    in.key_end.push_back(static_cast<std::int32_t>(end));
  }
  for (Tensor* tensor : {&in.k, &in.v}) {
    spoil(*tensor, [&](const Index& at) {
      const auto of_batch = [&](const auto& all) { return std::span(all).subspan(at.batch * rows, rows); };
      return at.row < std::ranges::min(of_batch(in.key_start)) || at.row >= std::ranges::max(of_batch(in.key_end));
    });
  }
}

constexpr int kKindsOfMask = 6;

/// By seed % kKindsOfMask: a window, padding on both sides, packed sequences, any range for each row, the same with a
/// window, and rows of which half see nothing.
inline void set_random_mask(Inputs& in, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  const std::int64_t keys = in.k.shape.seq, queries = in.q.shape.seq;
  const auto below = [&](std::int64_t limit) { return static_cast<std::int64_t>(random() % limit); };
  const std::uint64_t kind = seed % kKindsOfMask;
  if (kind == 0 || kind == 4) in.window = {below(keys) - 1, below(3) == 0 ? -1 : below(keys / 2 + 1)};
  if (kind == 0) return;

  std::array<std::int64_t, 2> range{};
  std::int64_t next_sequence = 0;
  set_key_ranges(in, [&](std::int64_t /*batch*/, std::int64_t row) {
    if (kind == 1) {
      if (row == 0) range = {below(keys / 2 + 1), keys - below(keys / 2 + 1)};
    } else if (kind == 2) {
      if (row == 0 || row == next_sequence) {
        next_sequence = row + (below(3) == 0 ? 64 * (1 + below(3)) : 1 + below(queries / 2 + 1));
        range = {row + keys - queries, next_sequence + keys - queries};
      }
    } else if (kind == 5) {
      range = {keys / 3 + below(3), below(2) == 0 ? keys / 3 : keys - keys / 4};
    } else {
      range = {below(keys + 20) - 20, below(10) == 0 ? INT32_MAX : below(keys + 20)};
    }
    return range;
  });
}

/// Caches of any length, even none or more than there is room for. Two seeds in three also get set_random_mask().
inline void set_random_seq_lens(Inputs& in, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  if (seed % 3 != 0) set_random_mask(in, seed % 3 == 1 ? seed * kKindsOfMask : seed / 3);
  for (std::int64_t batch = 0; batch < in.q.shape.batch; ++batch) {
    in.seq_lens.push_back(static_cast<std::int32_t>(random() % (in.k.shape.seq + 20)) - 10);
  }
  for (Tensor* tensor : {&in.k, &in.v})
    spoil(*tensor, [&](const Index& at) { return at.row >= in.seq_lens[at.batch]; });
}

}  // namespace flashladder::test
