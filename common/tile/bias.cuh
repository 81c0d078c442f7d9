// Reading a bias in place, whatever its type and its strides.
#pragma once

#include "ptx/memory.cuh"
#include "tile/accumulator.cuh"
#include "tile/numbers.cuh"
#include "tile/variant.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// Bias::only_if.
struct Condition {
  const bool* flag;

  explicit Condition(const Problem& problem) : flag(problem.bias ? problem.bias->only_if : nullptr) {}
  [[nodiscard]] __device__ bool is_false() const { return flag != nullptr && load_as<uint8_t>(flag) == 0; }
};

struct BiasView {
  const void* data;  // null if there is no bias
  BiasType type;
  Strides strides;
  int64_t key_stride;
  int heads, rows, keys;  // of the problem

  explicit BiasView(const Problem& problem) : BiasView(problem, problem.bias.value_or(Bias{})) {}

  /// One element. `at.head` is counted across the batch.
  [[nodiscard]] __device__ float operator()(Corner at) const {
    float element = 0;
    with_head(at.head,
              [&](const auto* first) { element = as_float(load(first + at.row * strides.seq + at.key * key_stride)); });
    return element;
  }

  /// Calls visit(r, c, bias) for each element that this lane holds of a tile S, or Sᵀ. Where the tile reaches beyond
  /// the problem, the last row and the last key repeat.
  template <class Tile, bool kTransposed>
  __device__ void for_each(Corner at, auto visit) const {
    constexpr int kLaneRows = kTransposed ? Tile::kLaneCols : Tile::kLaneRows;
    constexpr int kLaneKeys = kTransposed ? Tile::kLaneRows : Tile::kLaneCols;
    const auto row_of = [&](int i) { return at.row + (kTransposed ? Tile::col(i) : Tile::row(i)); };
    const auto key_step = [](int j) { return kTransposed ? 8 * j : Tile::col_step(j); };
    const int first_key = at.key + (kTransposed ? Tile::row(0) : Tile::first_col());
    const bool adjacent = key_stride == 1 && at.key + kLaneKeys * (kTransposed ? 8 : kQuad) <= keys;

    with_head(at.head, [&](const auto* first) {
      const auto read = [&](auto offset_of) {
#pragma unroll
        for (int i = 0; i < kLaneRows; ++i) {
          const auto* const row = first + min(row_of(i), rows - 1) * strides.seq;
#pragma unroll
          for (int j = 0; j < kLaneKeys; ++j) {
            visit(kTransposed ? j : i, kTransposed ? i : j, as_float(load(offset_of(row, j))));
          }
        }
      };
      if (adjacent) {  // one address for each row, and constant offsets
        read([&](const auto* row, int j) { return row + first_key + key_step(j); });
      } else {
        read([&](const auto* row, int j) { return row + min(first_key + key_step(j), keys - 1) * key_stride; });
      }
    });
  }

 private:
  BiasView(const Problem& problem, const Bias& bias)
      : data(bias.data),
        type(bias.type),
        strides(bias.strides.value_or(Strides{})),
        key_stride(bias.key_stride),
        heads(static_cast<int>(problem.q.shape.heads)),
        rows(static_cast<int>(problem.q.shape.seq)),
        keys(static_cast<int>(problem.k.shape.seq)) {}

  /// Calls run() with a pointer of the right type to the head's first element.
  __device__ void with_head(int head, auto run) const {
    const int64_t offset = head / heads * strides.batch + head % heads * strides.heads;
    switch (type) {
      case BiasType::fp32: return run(static_cast<const float*>(data) + offset);
      case BiasType::fp16: return run(static_cast<const Half*>(data) + offset);
      case BiasType::bf16: return run(static_cast<const BFloat16*>(data) + offset);
      case BiasType::boolean: return run(static_cast<const uint8_t*>(data) + offset);
    }
  }

  __device__ static float as_float(float x) { return x; }
  __device__ static float as_float(Half x) { return unpack(Packed<Half>{x.bits})[0]; }
  __device__ static float as_float(BFloat16 x) { return unpack(Packed<BFloat16>{x.bits})[0]; }
  __device__ static float as_float(uint8_t sees) { return sees != 0 ? 0 : -kInfinity; }
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND
