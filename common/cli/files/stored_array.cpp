#include "cli/files/stored_array.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/dtypes.h"
#include "base/refuse.h"
#include "cli/files/rounding_loss.h"

namespace flashladder::files {
namespace {

using reference::decode;
using reference::encode;

enum Axis { kBatch, kHeads, kSeq, kDim };
using PerAxis = std::array<std::int64_t, 4>;

/// Which axis each of the file's is.
std::vector<Axis> axes_of(Layout layout, std::size_t count) {
  if (count < 2 || count > 4) refuse("has ", count, count == 1 ? " axis" : " axes", ", but needs 2, 3 or 4");
  std::vector<Axis> axes = {kBatch, kHeads, kSeq, kDim};
  if (layout == Layout::bshd) std::swap(axes[1], axes[2]);
  if (count < 4) std::erase(axes, kBatch);
  if (count < 3) std::erase(axes, kHeads);
  return axes;
}

/// The distance in the file, in elements, of one step along each axis.
PerAxis strides_of(const StoredArray& array, Layout layout) {
  const std::vector<Axis> axes = axes_of(layout, array.extents.size());
  PerAxis strides{};
  std::int64_t stride = 1;
  for (std::size_t step = 0; step < axes.size(); ++step) {
    const std::size_t i = array.fortran_order ? step : axes.size() - 1 - step;
    strides[axes[i]] = stride;
    stride *= array.extents[i];
  }
  return strides;
}

/// Calls visit(row, first) for each row in [batch, heads, seq] order, with the file's index of its first element.
template <class Visit>
void for_each_row(const Shape& shape, const PerAxis& strides, Visit visit) {
  for (std::int64_t row = 0; row < shape.batch * shape.heads * shape.seq; ++row) {
    const std::int64_t head = row / shape.seq;
    visit(row, head / shape.heads * strides[kBatch] + head % shape.heads * strides[kHeads] +
                   row % shape.seq * strides[kSeq]);
  }
}

bool is_empty(const StoredArray& array) { return std::ranges::count(array.extents, 0) != 0; }

int element_bytes(Element element) {
  constexpr std::array kElementBytes = {2, 2, 4, 8, 4, 8};
  return kElementBytes.at(static_cast<std::size_t>(element));
}

/// [batch or 1, seq_q or 1], for an array with at most two axes.
Extents with_two_axes(Extents extents) {
  extents.insert(extents.begin(), 2 - extents.size(), 1);
  return extents;
}

template <class T>
T read_element(const std::string& bytes, std::int64_t index, bool big_endian) {
  std::array<char, sizeof(T)> raw{};
  std::memcpy(raw.data(), &bytes[index * sizeof(T)], sizeof(T));
  if (big_endian) std::ranges::reverse(raw);
  return std::bit_cast<T>(raw);
}

double value_at(const StoredArray& array, const std::string& bytes, std::int64_t index) {
  if (array.element == Element::float64) return read_element<double>(bytes, index, array.big_endian);
  if (array.element == Element::float32) return read_element<float>(bytes, index, array.big_endian);
  const DType dtype = array.element == Element::float16 ? DType::fp16 : DType::bf16;
  return decode(read_element<std::uint16_t>(bytes, index, array.big_endian), dtype);
}

[[noreturn]] void refuse_value(const StoredArray& array, std::int64_t index, double value, DType dtype) {
  Extents position = array.extents;
  if (!array.fortran_order) std::ranges::reverse(position);
  for (std::int64_t& coordinate : position) {
    const std::int64_t extent = coordinate;
    coordinate = index % extent;
    index /= extent;
  }
  if (!array.fortran_order) std::ranges::reverse(position);

  const std::string found = sentence("holds ", value, " at [", joined(position), "]");
  if (!std::isfinite(value)) refuse(found, ", but values must be finite");
  const bool fits_bf16 = std::isfinite(reference::rounded(value, DType::bf16));
  refuse(found, ", which overflows ", name_of(dtype), fits_bf16 ? "; use --dtype bf16, which has a wider range" : "");
}

}  // namespace

std::string_view element_name(Element element) {
  constexpr std::array kElementNames = {"float16", "bfloat16", "float32", "float64", "int32", "int64"};
  return kElementNames.at(static_cast<std::size_t>(element));
}

std::string joined(const Extents& extents) {
  constexpr std::size_t kMost = 8;
  std::string text;
  for (std::size_t i = 0; i < std::min(extents.size(), kMost); ++i) text += sentence(i == 0 ? "" : ", ", extents[i]);
  return extents.size() > kMost ? text + ", ..." : text;
}

void check_size(const StoredArray& array, std::uint64_t stored_bytes) {
  double needed = is_empty(array) ? 0 : element_bytes(array.element);  // cannot wrap, and is exact up to 8 PiB
  for (const std::int64_t extent : array.extents) needed *= static_cast<double>(extent);
  if (needed != static_cast<double>(stored_bytes)) {
    refuse("is truncated or damaged: its header claims [", joined(array.extents), "] of ", element_name(array.element),
           ", which is ", needed > static_cast<double>(stored_bytes) ? "more" : "less", " than the ", stored_bytes,
           " bytes stored");
  }
}

void refuse_element(std::string_view type) {
  refuse("has type ", type,
         "; q, k and v must be float16, bfloat16, float32 or float64, and key ranges int32 or int64");
}

void refuse_pickle() {
  refuse("is a Python pickle (from torch.save, or an object array), which is never loaded; ",
         "save with safetensors.torch.save_file or numpy.savez(file, q=q, k=k, v=v)");
}

Shape shape_of(const StoredArray& array, Layout layout) {
  const std::vector<Axis> axes = axes_of(layout, array.extents.size());
  PerAxis extents = {1, 1, 1, 1};
  for (std::size_t i = 0; i < axes.size(); ++i) extents[axes[i]] = array.extents[i];
  return {extents[kBatch], extents[kHeads], extents[kSeq], extents[kDim]};
}

Loaded load(const StoredArray& array, Layout layout, DType dtype, const IsUnused& is_unused, bool zero_unused) {
  Tensor tensor{shape_of(array, layout), dtype};
  if (is_empty(array)) return {tensor};

  const std::string bytes = array.bytes();
  const PerAxis strides = strides_of(array, layout);
  const Shape& shape = tensor.shape;
  RoundingLoss loss;
  tensor.bits.reserve(bytes.size() / element_bytes(array.element));
  for_each_row(shape, strides, [&](std::int64_t row, std::int64_t first) {
    const bool unused = is_unused && is_unused(row / (shape.heads * shape.seq), row % shape.seq);
    for (std::int64_t col = 0; col < shape.dim; ++col) {
      const std::int64_t index = first + col * strides[kDim];
      const double value = unused && zero_unused ? 0 : value_at(array, bytes, index);
      tensor.bits.push_back(encode(value, dtype));
      if (unused) continue;
      const double rounded = decode(tensor.bits.back(), dtype);
      if (!std::isfinite(rounded)) refuse_value(array, index, value, dtype);
      loss.add(value, rounded);
    }
    loss.end_row();
  });
  if (loss.worst() > 0x1p-8) {  // more than bf16 loses, unless it underflows too
    refuse("has values that are too small for ", name_of(dtype), ": rounding ", loss_text(loss.worst()),
           dtype == DType::fp16 ? "; use --dtype bf16, which has a wider range" : "; scale them up, or set them to 0");
  }
  return {std::move(tensor), loss.worst()};
}

static std::int64_t integer_at(const StoredArray& array, const std::string& bytes, std::int64_t index) {
  return array.element == Element::int64 ? read_element<std::int64_t>(bytes, index, array.big_endian)
                                         : read_element<std::int32_t>(bytes, index, array.big_endian);
}

void check_key_indices(const StoredArray& array, const Shape& q) {
  if (!is_integer(array.element)) refuse_element(element_name(array.element));
  const Extents& given = array.extents;
  if (given == Extents{q.batch} && q.batch > 1) {
    refuse("is [", q.batch, "]; for one value for each batch entry, save it as [", q.batch,
           ", 1], and for one for each query, as [1, ", q.seq, "]");
  }
  const auto fits = [&](int axis, std::int64_t extent) {
    return with_two_axes(given)[axis] == 1 || with_two_axes(given)[axis] == extent;
  };
  if (given.size() > 2 || !fits(0, q.batch) || !fits(1, q.seq)) {
    refuse("is [", joined(given), "], which does not broadcast to [batch, seq_q] = [", q.batch, ", ", q.seq, "]");
  }
}

std::vector<std::int32_t> load_key_indices(const StoredArray& array, const Shape& q, std::int64_t seq_k, bool is_end) {
  const std::string bytes = array.bytes();
  const Extents extents = with_two_axes(array.extents);
  std::vector<std::int32_t> keys(q.batch * q.seq);
  for (std::int64_t at = 0; at < std::ssize(keys); ++at) {
    const std::int64_t batch = at / q.seq % extents[0], query = at % q.seq % extents[1];
    const std::int64_t index = array.fortran_order ? query * extents[0] + batch : batch * extents[1] + query;
    const std::int64_t key = integer_at(array, bytes, index);
    if (is_end && key < 0) refuse("holds ", key, "; save ", seq_k, " for no limit, or 0 for no keys");
    keys[at] = static_cast<std::int32_t>(std::clamp<std::int64_t>(key, 0, seq_k));
  }
  return keys;
}

void check_seq_lens(const StoredArray& array, const Shape& q) {
  if (!is_integer(array.element)) refuse_element(element_name(array.element));
  if (array.extents != Extents{q.batch})
    refuse("is [", joined(array.extents), "], but must be [batch] = [", q.batch, "]");
}

std::vector<std::int32_t> load_seq_lens(const StoredArray& array, std::int64_t seq_k) {
  const std::string bytes = array.bytes();
  std::vector<std::int32_t> lengths;
  for (std::int64_t batch = 0; batch < array.extents[0]; ++batch) {
    const std::int64_t length = integer_at(array, bytes, batch);
    if (length < 0 || length > seq_k) refuse("holds ", length, ", but k has room for 0 to ", seq_k, " keys");
    lengths.push_back(static_cast<std::int32_t>(length));
  }
  return lengths;
}

StoredArray store(const void* data, Element element, const Shape& shape, Arrangement arrangement) {
  const PerAxis extents = {shape.batch, shape.heads, shape.seq, shape.dim};
  StoredArray array{element};
  for (const Axis axis : axes_of(arrangement.layout, arrangement.axes)) array.extents.push_back(extents[axis]);
  if (shape_of(array, arrangement.layout) != shape) refuse("the output does not fit in ", arrangement.axes, " axes");

  const PerAxis strides = is_empty(array) ? PerAxis{} : strides_of(array, arrangement.layout);
  array.bytes = [data, shape, strides, width = element_bytes(element)] {
    const std::int64_t row_bytes = shape.dim * width;
    std::string bytes(shape.batch * shape.heads * shape.seq * row_bytes, '\0');
    for_each_row(shape, strides, [&](std::int64_t row, std::int64_t first) {
      std::memcpy(&bytes[first * width], static_cast<const char*>(data) + row * row_bytes, row_bytes);
    });
    return bytes;
  };
  return array;
}

}  // namespace flashladder::files
