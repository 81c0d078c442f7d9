// What rewrite.cpp turns __shared__ variables and local arrays into.
#pragma once

#include "vectors.h"

struct __half;
struct __half2;

namespace flashladder::cuda {

template <class T, class... Types>
constexpr bool kIsOneOf = (std::is_same_v<T, Types> || ...);

template <class T, bool kOpen, bool kExtern = false>
constexpr SharedType kSharedType = [] {
  using Element = std::remove_cv_t<std::remove_all_extents_t<T>>;
  using enum SharedType::Holds;
  return SharedType{.holds = kIsOneOf<Element, __half, __half2>         ? halves
                             : kIsOneOf<Element, float, float2, float4> ? floats
                             : kIsOneOf<Element, int, unsigned>         ? integers
                                                                        : other,
                    .element_bytes = sizeof(Element),
                    .extents = {std::extent_v<T, 0>, std::extent_v<T, 1>, std::extent_v<T, 2>, std::extent_v<T, 3>,
                                std::extent_v<T, 4>, std::extent_v<T, 5>},
                    .open = kOpen,
                    .is_extern = kExtern};
}();

/// A declaration becomes the struct `Declaration`, and each of its names a reference to what this returns.
template <class Declaration, int kPlace, class T>
FLASHLADDER_INLINE T& shared_variable(const char* name) {
  static char key;
  return *static_cast<T*>(static_shared(&key, name, &kSharedType<T, false>, sizeof(T), alignof(Declaration)));
}

/// T is as a rule an array. It was declared with the length 1, and gets its unknown length back here.
template <class T>
FLASHLADDER_INLINE auto& extern_shared_variable(const char* name) {
  name_shared(name, &kSharedType<std::remove_extent_t<T>, true, true>, dynamic_shared(), 0);
  return *static_cast<std::conditional_t<std::is_array_v<T>, std::remove_extent_t<T>[], T>*>(dynamic_shared());
}

/// For a variable that may refer or point to a part of shared memory. If it does not, nothing happens.
template <class T>
FLASHLADDER_INLINE void name_part(const char* name, T& variable) {
  if constexpr (std::is_object_v<T> && requires { sizeof(T); }) {
    if (is_shared((const void*)&variable))
      return name_shared(name, &kSharedType<T, false>, (const void*)&variable, sizeof(T));
  }
  using Target = std::remove_pointer_t<T>;
  if constexpr (std::is_pointer_v<T> && std::is_object_v<Target> && requires { sizeof(Target); }) {
    name_shared(name, &kSharedType<Target, true>, (const void*)variable, 0);
  }
}

/// An array that was declared with `kAdded` more elements than the user wrote.
template <int kAdded, class T, size_t kLength>
FLASHLADDER_INLINE auto& as_written(T (&longer)[kLength]) {
  return reinterpret_cast<T(&)[kLength - kAdded]>(longer);
}

template <int kAdded, class T, size_t kLength>
FLASHLADDER_INLINE LocalArray local_array(const char* name, T (&longer)[kLength], bool has_no_value) {
  using Written = T[kLength - kAdded];
  return {name,
          &kSharedType<Written, false>,
          (void*)longer,
          sizeof(Written),
          std::is_trivially_destructible_v<T> ? kAdded * int{sizeof(T)} : 0,
          has_no_value && std::is_trivially_default_constructible_v<T>};
}

}  // namespace flashladder::cuda
