// The way from 16 bits to FP8: what the quantiser is asked for, and where it keeps its results. quantize.cu runs it.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>

#include <flashladder/attention.h>

#include "base/call.h"

namespace flashladder {

/// One tensor, for Backend::quantize. Each head is divided by its descale, which is its largest finite magnitude / 448,
/// and rounded to e4m3. A head of zeros gets the descale 1. An infinity becomes NaN.
struct Quantization {
  View<const void> from;      ///< fp16 or bf16; dim is a multiple of 16
  void* to = nullptr;         ///< contiguous, in the shape of `from`
  float* descales = nullptr;  ///< [batch, heads]
  void* workspace = nullptr;  ///< quantizer::summary_bytes(from.shape) bytes, aligned to 16
  CUstream_st* stream = nullptr;
};

namespace quantizer {

constexpr int kMaxThreads = 256;
constexpr int kThreadRows = 16, kThreadCols = 8;  // what a thread loads at once
constexpr int kMaxParts = 32;                     // of a head. Each block of the second pass reads all their summaries.
constexpr int kSummaryBytes = 48;                 // for kThreadCols columns of one part
constexpr int kKeysInWord = 32;

constexpr std::int64_t round_up(std::int64_t n, std::int64_t unit) { return (n + unit - 1) / unit * unit; }

/// How blocks share out a head. It depends on seq and dim alone, so a head gets the same bits in any batch.
struct Split {
  int row_lanes;  // the lanes that share a row: a power of two
  int part_rows, parts;

  explicit Split(const Shape& shape)
      : row_lanes(static_cast<int>(std::bit_ceil<std::uint64_t>(round_up(shape.dim, 16) / kThreadCols))) {
    const std::int64_t rows = std::max<std::int64_t>(shape.seq, 1), at_once = kMaxThreads / row_lanes * kThreadRows;
    part_rows = static_cast<int>(round_up(rows, at_once * kMaxParts) / kMaxParts);
    parts = static_cast<int>(round_up(rows, part_rows) / part_rows);
  }
};

inline std::size_t summary_bytes(const Shape& shape) {
  const Split split(shape);
  return shape.batch * shape.heads * split.parts * split.row_lanes * kSummaryBytes;
}

/// Where one tensor goes.
struct Target {
  View<void> fp8;  // with its strides. A tensor with no heads here is left out.
  float* descales = nullptr;
  void* summaries = nullptr;
  bool guesses = false;  // whether the descale may be guessed, as long as the values fit
};

struct Targets {
  Target q, k = {}, v = {};            // K is centred, and V is transposed as Prepared describes
  float* lse_offsets = nullptr;        // null if the problem has no lse
  std::uint32_t* seen_keys = nullptr;  // [batch, words]: a bit for each key. Only key ranges need it.
};

/// Contiguous FP8, with its rows padded to a multiple of 16 bytes.
inline View<void> fp8_view(void* data, Shape shape) {
  shape.dim = round_up(shape.dim, 16);
  return {data, DType::fp8, shape, Strides{shape.heads * shape.seq * shape.dim, shape.seq * shape.dim, shape.dim}};
}

/// The workspace of a valid problem with Problem::fp8. It starts with the kernel's own counter.
class Workspace {
 public:
  /// With no memory, it only adds up the bytes.
  Workspace(const Problem& problem, void* memory);

  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] const Targets& targets() const { return targets_; }

  /// What the FP8 kernel gets, once the quantiser has run. Padding can make its q and k wider than its v and o.
  [[nodiscard]] Problem quantized(Problem problem) const;
  [[nodiscard]] Prepared prepared() const;

 private:
  void* take(std::size_t bytes);
  Target take_target(const Shape& from, View<void> to);

  std::byte* memory_;
  std::size_t bytes_ = 0;
  Targets targets_;
};

}  // namespace quantizer
}  // namespace flashladder
