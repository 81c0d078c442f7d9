// What rewrite.cpp turns the operands of an asm() into: 64 bits each.
#pragma once

namespace flashladder::cuda {

template <int kBytes, class T>
FLASHLADDER_INLINE uint64_t asm_output(T& variable) {
  static_assert(sizeof(T) == kBytes, "the size of this asm operand does not match its constraint");
  return reinterpret_cast<uintptr_t>(&variable);
}

template <class T>
FLASHLADDER_INLINE uint64_t asm_input(T value) {
  static_assert(std::is_scalar_v<T>, "an asm operand must be a number or a pointer");
  if constexpr (std::is_same_v<T, float>) {
    return __builtin_bit_cast(uint32_t, value);
  } else if constexpr (std::is_same_v<T, double>) {
    return __builtin_bit_cast(uint64_t, value);
  } else {
    return (uint64_t)value;
  }
}

/// A wgmma goes on reading its registers of A, so the emulator must know where they lie.
template <class T>
FLASHLADDER_INLINE uint64_t asm_watched(T&& value) {
  if constexpr (std::is_lvalue_reference_v<T> && sizeof(T) == 4) {
    return reinterpret_cast<uintptr_t>(&value);
  } else {
    return static_cast<uint32_t>(asm_input(value)) | kIsValue;
  }
}

}  // namespace flashladder::cuda
