// Reading a bias in place, whatever its type and its strides.
#pragma once

#include "ptx/memory.cuh"
#include "tile/epilogue.cuh"
#include "tile/variant.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// Bias::only_if.
struct Condition {
  const bool* flag;

  explicit Condition(const Problem& problem) : flag(problem.bias ? problem.bias->only_if : nullptr) {}
  [[nodiscard]] __device__ bool is_false() const { return flag != nullptr && load_as<uint8_t>(flag) == 0; }
};

/// A tile of the bias that is on its way. Nothing looks at the bits yet, so the warp does not wait for them.
template <class Tile>
struct FetchedBias : Corner {
  uint32_t bits[Tile::kLaneRows][Tile::kLaneCols] = {};
};

/// A Tile is the Accumulator of S, or with kTransposed of Sᵀ. Where it reaches beyond the problem, the last row and the
/// last key repeat.
struct BiasView {
  const void* data;  // null if there is no bias
  BiasType type;
  Strides strides;
  int64_t key_stride;
  int heads, rows, keys;  // of the problem
  bool has_chunks;        // 16-bit elements, in rows that are aligned to 16 bytes

  explicit BiasView(const Problem& problem) : BiasView(problem, problem.bias.value_or(Bias{})) {}

  /// One element.
  [[nodiscard]] __device__ float operator()(Corner at) const {
    float element = 0;
    with_type([&](const auto* first) {
      element = as_float(first, bits_at(of_head(first, at.head) + at.row * strides.seq + at.key * key_stride));
    });
    return element;
  }

  /// Calls visit(r, c, bias) for each element that this lane holds.
  template <class Tile, bool kTransposed>
  __device__ void for_each(Corner at, auto visit) const {
    with_type([&](const auto* first) {
      if constexpr (sizeof(*first) == 2 && !kTransposed && Tile::kLaneCols % 8 == 0) {
        if (has_chunks && at.key % kChunkElements == 0 && at.key + kQuad * Tile::kLaneCols <= keys) {
          return for_each_in_chunks<Tile>(first, at, visit);
        }
      }
      for_each_address<Tile, kTransposed>(
          first, at, [&](int r, int c, const auto* from) { visit(r, c, as_float(first, bits_at(from))); });
    });
  }

  // The same in two halves, for a kernel that has the registers.
  template <class Tile, bool kTransposed>
  [[nodiscard]] __device__ FetchedBias<Tile> fetch(Corner at) const {
    FetchedBias<Tile> fetched{at};
    const auto read = [&](const auto* first) {
      for_each_address<Tile, kTransposed>(first, at,
                                          [&](int r, int c, const auto* from) { fetched.bits[r][c] = bits_at(from); });
    };
    if (data == nullptr) return fetched;
    if (type == BiasType::fp32) {
      read(static_cast<const float*>(data));
    } else if (type == BiasType::boolean) {
      read(static_cast<const uint8_t*>(data));
    } else {
      read(static_cast<const Half*>(data));
    }
    return fetched;
  }

  template <class Tile, bool kTransposed>
  __device__ void for_each(const FetchedBias<Tile>& fetched, auto visit) const {
    with_type([&](const auto* first) {
      for_each_element(Tile{}, [&](int r, int c) { visit(r, c, as_float(first, fetched.bits[r][c])); });
    });
  }

  /// Calls visit(r, c, address) for each element that this lane holds.
  template <class Tile, bool kTransposed>
  __device__ void for_each_address(const auto* first, Corner at, auto visit) const {
    constexpr int kRows = kTransposed ? kQuad * Tile::kLaneCols : 8 * Tile::kLaneRows;
    constexpr int kKeys = kTransposed ? 8 * Tile::kLaneRows : kQuad * Tile::kLaneCols;
    const int first_row = at.row + (kTransposed ? Tile::first_col() : Tile::row(0));
    const int first_key = at.key + (kTransposed ? Tile::row(0) : Tile::first_col());
    const auto walk = [&](auto address_of) {  // which takes the steps from this lane's first element
      for_each_element(Tile{}, [&](int r, int c) {
        visit(r, c, kTransposed ? address_of(Tile::col_step(c), 8 * r) : address_of(8 * r, Tile::col_step(c)));
      });
    };
    first = of_head(first, at.head);
    if (key_stride == 1 && at.row + kRows <= rows && at.key + kKeys <= keys) {
      first += first_row * strides.seq + first_key;
      walk([&](int row, int key) { return first + row * strides.seq + key; });
    } else {
      walk([&](int row, int key) {
        return first + min(first_row + row, rows - 1) * strides.seq + min(first_key + key, keys - 1) * key_stride;
      });
    }
  }

 private:
  BiasView(const Problem& problem, const Bias& bias)
      : data(bias.data),
        type(bias.type),
        strides(bias.strides.value_or(Strides{})),
        key_stride(bias.key_stride),
        heads(static_cast<int>(problem.q.shape.heads)),
        rows(static_cast<int>(problem.q.shape.seq)),
        keys(static_cast<int>(problem.k.shape.seq)),
        has_chunks(key_stride == 1 && reinterpret_cast<uintptr_t>(data) % kRowAlignment == 0 &&
                   (strides.batch | strides.heads | strides.seq) % kChunkElements == 0) {}

  /// A load takes a cycle for each row that it touches, however few bytes it wants. So a lane loads 16 bytes, and the
  /// quad deals them out.
  template <class Tile, class T>
  __device__ void for_each_in_chunks(const T* first, Corner at, auto visit) const {
    first = of_head(first, at.head) + at.key + lane_in_quad() * kChunkElements;
#pragma unroll
    for (int r = 0; r < Tile::kLaneRows; ++r) {
#pragma unroll
      for (int c = 0; c < Tile::kLaneCols; c += kChunkElements) {
        auto chunk = load_as<Chunk<T>>(first + min(at.row + Tile::row(r), rows - 1) * strides.seq + kQuad * c);
        transpose_in_quad(chunk);
        for (int i = 0; i < kChunkElements; ++i) visit(r, c + i, unpack(chunk[i / 2])[i % 2]);
      }
    }
  }

  template <class Element>
  __device__ const Element* of_head(const Element* first, int head) const {
    return first + head / heads * strides.batch + head % heads * strides.heads;
  }

  /// Calls run() with `data` as a pointer to its type.
  __device__ void with_type(auto run) const {
    switch (type) {
      case BiasType::fp32: return run(static_cast<const float*>(data));
      case BiasType::fp16: return run(static_cast<const Half*>(data));
      case BiasType::bf16: return run(static_cast<const BFloat16*>(data));
      case BiasType::boolean: return run(static_cast<const uint8_t*>(data));
    }
  }

  template <class Element>
  __device__ static uint32_t bits_at(const Element* from) {
    return load_as<std::conditional_t<sizeof(Element) == 4, uint32_t,
                                      std::conditional_t<sizeof(Element) == 2, uint16_t, uint8_t>>>(from);
  }

  template <class T>
  __device__ static float as_float(const T* /*type*/, uint32_t bits) {
    return unpack(Packed<T>{bits})[0];
  }
  __device__ static float as_float(const float* /*type*/, uint32_t bits) {
    return float_from_bits(static_cast<int>(bits));
  }
  __device__ static float as_float(const uint8_t* /*type*/, uint32_t sees) { return sees != 0 ? 0 : -kInfinity; }
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND
