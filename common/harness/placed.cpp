#include "harness/placed.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <span>

#include "base/dtypes.h"
#include "base/refuse.h"

namespace flashladder::harness {
namespace {

constexpr std::uint16_t kPoisonedElement = 0xFFFF;

template <class T>
bool is_poison(const std::vector<T>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return std::all_of(bytes.begin(), bytes.end(), [](std::byte x) { return x == kPoison; });
}

std::size_t with_guards(std::size_t bytes, std::size_t guard_bytes) {
  if (bytes > std::numeric_limits<std::size_t>::max() / 2) throw OutOfMemory(sentence("no room for ", bytes, " bytes"));
  return bytes + 2 * guard_bytes;
}

std::int64_t strided_offset(const Index& at, const Strides& strides) {
  return at.batch * strides.batch + at.head * strides.heads + at.row * strides.seq + at.col;
}

/// From the first element to just past the last.
std::int64_t extent_of(const Shape& s, const std::optional<Strides>& strides) {
  const std::int64_t elements = s.batch * s.heads * s.seq * s.dim;
  if (!strides || elements == 0) return elements;
  return strided_offset({s.batch - 1, s.heads - 1, s.seq - 1, s.dim}, *strides);
}

}  // namespace

GuardedBuffer::GuardedBuffer(const Machine& machine, std::size_t bytes, std::size_t guard_bytes)
    : machine_(machine),
      bytes_(bytes),
      guard_bytes_(guard_bytes),
      memory_(machine.allocate(with_guards(bytes, guard_bytes))) {
  poison();
}

void GuardedBuffer::poison() { machine_.fill(memory_.get(), kPoison, with_guards(bytes_, guard_bytes_)); }

bool GuardedBuffer::guards_intact() const {
  std::vector<std::byte> guards(2 * guard_bytes_);
  machine_.copy(guards.data(), memory_.get(), guard_bytes_);
  machine_.copy(guards.data() + guard_bytes_, data() + bytes_, guard_bytes_);
  return is_poison(guards);
}

PlacedTensor::PlacedTensor(const Machine& machine, const Shape& shape, DType dtype, const Layout& layout)
    : machine_(machine),
      shape_(shape),
      dtype_(dtype),
      strides_(layout.strides),
      buffer_(machine, extent_of(shape, layout.strides) * bytes_of(dtype), layout.guard_bytes) {}

void PlacedTensor::write_elements(const std::vector<std::uint16_t>& elements) {
  if (dtype_ == DType::fp8) {
    buffer_.write(std::vector<std::uint8_t>(elements.begin(), elements.end()).data());
  } else {
    buffer_.write(elements.data());
  }
}

void PlacedTensor::write(const Tensor& tensor) {
  if (!tensor.descales.empty()) {
    if (!descales_) descales_.emplace(machine_, tensor.descales.size() * sizeof(float));
    descales_->write(tensor.descales.data());
  }
  if (!strides_) {
    write_elements(tensor.bits);
    return;
  }
  std::vector<std::uint16_t> image(extent_of(shape_, strides_), kPoisonedElement);
  for (std::int64_t first = 0; first < std::ssize(tensor.bits); first += shape_.dim) {
    std::copy_n(&tensor.bits[first], shape_.dim, &image[strided_offset(tensor.index_of(first), *strides_)]);
  }
  write_elements(image);
}

PlacedTensor::Contents PlacedTensor::read() const {
  std::vector<std::uint16_t> image = buffer_.read<std::uint16_t>();
  if (!strides_) return {{shape_, dtype_, std::move(image)}, buffer_.guards_intact()};

  // Each row trades places with poison, which leaves nothing else in the image unless a gap was written.
  Tensor tensor{shape_, dtype_, std::vector<std::uint16_t>(extent_of(shape_, std::nullopt), kPoisonedElement)};
  for (std::int64_t first = 0; first < std::ssize(tensor.bits); first += shape_.dim) {
    std::uint16_t* row = &image[strided_offset(tensor.index_of(first), *strides_)];
    std::swap_ranges(row, row + shape_.dim, &tensor.bits[first]);
  }
  return {std::move(tensor), buffer_.guards_intact() && is_poison(image)};
}

PlacedBias::PlacedBias(const Machine& machine, const reference::Bias& bias, const BiasLayout& layout)
    : view_{nullptr, bias.type, bias.shape, layout.strides, layout.key_stride} {
  const Shape& s = bias.shape;
  const std::int64_t row = s.dim * layout.key_stride, bytes = bytes_of(bias.type);
  const Strides strides = layout.strides.value_or(Strides{s.heads * s.seq * row, s.seq * row, row});
  const Tensor grid{.shape = s};
  const auto byte_of = [&](std::int64_t i) {
    Index at = grid.index_of(i);
    at.col *= layout.key_stride;
    return strided_offset(at, strides) * bytes;
  };
  const std::int64_t count = std::ssize(bias.values);
  std::vector<std::byte> image(count == 0 ? 0 : byte_of(count - 1) + bytes, kPoison);
  for (std::int64_t i = 0; i < count; ++i) {
    const float value = bias.values[i];
    const std::uint16_t narrow = reference::encode(value, bias.type == BiasType::fp16 ? DType::fp16 : DType::bf16);
    const bool sees = value == 0;
    std::memcpy(&image[byte_of(i)],
                bytes == 4   ? static_cast<const void*>(&value)
                : bytes == 2 ? static_cast<const void*>(&narrow)
                             : &sees,
                bytes);
  }
  buffer_.emplace(machine, image.size(), layout.guard_bytes).write(image.data());
  view_.data = buffer_->data();
}

Tensor quantized(const Machine& machine, const Tensor& tensor, const Layout& layout) {
  const Shape& shape = tensor.shape;
  PlacedTensor from(machine, shape, tensor.dtype, layout);
  from.write(tensor);
  const GuardedBuffer to(machine, tensor.bits.size()), descales(machine, shape.batch * shape.heads * sizeof(float));
  const GuardedBuffer workspace(machine, quantizer::summary_bytes(shape));
  machine.backend().quantize(
      {from.view<const void>(), to.data(), reinterpret_cast<float*>(descales.data()), workspace.data()});
  machine.wait();
  if (!to.guards_intact() || !descales.guards_intact() || !workspace.guards_intact()) {
    refuse("the quantiser wrote outside its memory");
  }
  const auto bytes = to.read<std::uint8_t>();
  return {shape, DType::fp8, {bytes.begin(), bytes.end()}, descales.read<float>()};
}

void quantize(const Machine& machine, Inputs& inputs) {
  for (Tensor* tensor : {&inputs.q, &inputs.k, &inputs.v}) *tensor = quantized(machine, *tensor);
}

}  // namespace flashladder::harness
