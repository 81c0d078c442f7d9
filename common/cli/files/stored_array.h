// An array as a file holds it: what the formats have in common, and the way from there to a Tensor.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/files/tensor_files.h"
#include "reference/tensor.h"

namespace flashladder::files {

enum class Element { float16, bfloat16, float32, float64, int32, int64 };

constexpr bool is_integer(Element element) { return element == Element::int32 || element == Element::int64; }

std::string_view element_name(Element element);
constexpr Element element_of(DType dtype) { return dtype == DType::fp16 ? Element::float16 : Element::bfloat16; }

using Extents = std::vector<std::int64_t>;

/// "2, 3, 4"
std::string joined(const Extents& extents);

struct StoredArray {
  Element element = Element::float16;
  Extents extents = {};
  bool big_endian = false;
  bool fortran_order = false;               ///< the first axis varies fastest
  std::function<std::string()> bytes = {};  ///< reads the elements; not called until every header has passed
};

/// One of a file's tensors. Only those that are wanted are opened, so the others may be of any type.
struct Entry {
  std::string name;
  std::function<StoredArray()> open;
};

struct Contents {
  std::vector<Entry> tensors;
  std::vector<std::string> metadata_keys = {};
};

/// Refuses an array whose extents do not account for exactly the bytes that the file has for it.
void check_size(const StoredArray& array, std::uint64_t stored_bytes);

[[noreturn]] void refuse_element(std::string_view type);
[[noreturn]] void refuse_pickle();

/// The array's axes as [batch, heads, seq, dim].
Shape shape_of(const StoredArray& array, Layout layout);

struct Loaded {
  Tensor tensor;
  double loss = 0;  ///< as RoundingLoss measures it
};

/// Says whether a row is in the unused part of a cache.
using IsUnused = std::function<bool(std::int64_t batch, std::int64_t row)>;

/// Reads, reorders and rounds the elements. Refuses one that is not finite, before or after rounding, unless its row is
/// unused, and a row that underflows. For fp8 an unused row must become zeros, or it would change its head's descale.
Loaded load(const StoredArray& array, Layout layout, DType dtype, const IsUnused& is_unused, bool zero_unused);

/// Refuses an array that is not of integers, or that does not broadcast to [batch, seq_q] in one clear way.
void check_key_indices(const StoredArray& array, const Shape& q);

/// [batch, seq_q], clamped to 0 to `seq_k`. Refuses a negative end, because in a window −1 means no limit.
std::vector<std::int32_t> load_key_indices(const StoredArray& array, const Shape& q, std::int64_t seq_k, bool is_end);

/// The same two for seq_lens, which has one value from 0 to `seq_k` for each batch entry.
void check_seq_lens(const StoredArray& array, const Shape& q);
std::vector<std::int32_t> load_seq_lens(const StoredArray& array, std::int64_t seq_k);

/// The reverse of load(), for contiguous elements of the given shape, which must outlive the result.
StoredArray store(const void* data, Element element, const Shape& shape, Arrangement arrangement);

}  // namespace flashladder::files
