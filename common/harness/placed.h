// Tensors and scratch space in a machine's memory, laid out so that a stray read or write shows.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "harness/inputs.h"
#include "harness/machine.h"

namespace flashladder::harness {

/// Repeated, this byte is a NaN in fp8, fp16, bf16 and fp32.
constexpr std::byte kPoison{0xFF};
constexpr std::size_t kGuardBytes = 4096;

/// Poisoned memory with poisoned guard bytes on either side.
class GuardedBuffer {
 public:
  GuardedBuffer(const Machine& machine, std::size_t bytes, std::size_t guard_bytes = kGuardBytes);

  [[nodiscard]] std::byte* data() const { return memory_.get() + guard_bytes_; }
  [[nodiscard]] std::size_t size() const { return bytes_; }

  void poison();
  [[nodiscard]] bool guards_intact() const;
  void write(const void* from) { machine_.copy(data(), from, bytes_); }

  template <class T>
  [[nodiscard]] std::vector<T> read() const {
    std::vector<T> values(bytes_ / sizeof(T));
    machine_.copy(values.data(), data(), bytes_);
    return values;
  }

 private:
  const Machine& machine_;
  std::size_t bytes_, guard_bytes_;
  Buffer memory_;
};

struct Layout {
  std::optional<Strides> strides;  ///< contiguous if absent
  std::size_t guard_bytes = 0;     ///< with none, compute-sanitizer and AddressSanitizer see a read past either end
};

/// A tensor whose gaps between rows, if its strides leave any, are poisoned too.
class PlacedTensor {
 public:
  PlacedTensor(const Machine& machine, const Shape& shape, DType dtype, const Layout& layout);

  template <class Data>
  [[nodiscard]] View<Data> view() const {
    return {buffer_.data(), dtype_, shape_, strides_};
  }

  /// Null unless the tensor that was written has some.
  [[nodiscard]] const float* descales() const {
    return descales_ ? reinterpret_cast<const float*>(descales_->data()) : nullptr;
  }

  void poison() { buffer_.poison(); }
  void write(const Tensor& tensor);

  struct Contents {
    Tensor tensor;
    bool surroundings_intact = false;  ///< the guards and the gaps
  };
  /// For outputs, which have 16 bits.
  [[nodiscard]] Contents read() const;

 private:
  void write_elements(const std::vector<std::uint16_t>& elements);

  const Machine& machine_;
  Shape shape_;
  DType dtype_;
  std::optional<Strides> strides_;
  GuardedBuffer buffer_;
  std::optional<GuardedBuffer> descales_;
};

struct BiasLayout {
  std::optional<Strides> strides;  ///< contiguous if absent
  std::int64_t key_stride = 1;
  std::size_t guard_bytes = 0;
};

/// A bias in its own type, with poison in any gaps.
class PlacedBias {
 public:
  PlacedBias(const Machine& machine, const reference::Bias& bias, const BiasLayout& layout);
  [[nodiscard]] const Bias& view() const { return view_; }

 private:
  Bias view_;
  std::optional<GuardedBuffer> buffer_;
};

/// A 16-bit tensor in FP8, as the machine's quantiser makes it.
Tensor quantized(const Machine& machine, const Tensor& tensor, const Layout& layout = {});

/// Quantises q, k and v.
void quantize(const Machine& machine, Inputs& inputs);

}  // namespace flashladder::harness
