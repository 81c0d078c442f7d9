// How threads work together: barriers, shuffles, votes and atomics.
#pragma once

FLASHLADDER_INLINE void __syncthreads() { flashladder::cuda::sync_threads(); }
FLASHLADDER_INLINE void __syncwarp(unsigned mask = ~0U) { flashladder::cuda::sync_lanes(mask); }
inline void __threadfence() {}
inline void __threadfence_block() {}
FLASHLADDER_INLINE void __trap() { flashladder::cuda::trap(); }

inline unsigned __activemask() { return flashladder::cuda::living_lanes(); }
FLASHLADDER_INLINE unsigned __ballot_sync(unsigned mask, int yes) { return flashladder::cuda::vote(mask, yes != 0); }
FLASHLADDER_INLINE int __any_sync(unsigned mask, int yes) { return __ballot_sync(mask, yes) != 0; }
FLASHLADDER_INLINE int __all_sync(unsigned mask, int yes) { return __ballot_sync(mask, yes == 0) == 0; }

// A warp is cut into groups of `width` lanes. A lane whose source would lie outside its group keeps its own value.

template <class T>
FLASHLADDER_INLINE T __shfl_sync(unsigned mask, T value, int source, int width = warpSize) {
  static_assert(sizeof(T) <= 8, "a shuffle moves at most 8 bytes");
  T result;
  flashladder::cuda::shuffle(mask, &result, &value, sizeof(T),
                             (flashladder::cuda::lane() & -width) | (source & (width - 1)));
  return result;
}

template <class T>
FLASHLADDER_INLINE T __shfl_up_sync(unsigned mask, T value, unsigned distance, int width = warpSize) {
  const int me = flashladder::cuda::lane() % width, source = me - static_cast<int>(distance);
  return __shfl_sync(mask, value, source >= 0 ? source : me, width);
}

template <class T>
FLASHLADDER_INLINE T __shfl_down_sync(unsigned mask, T value, unsigned distance, int width = warpSize) {
  const int me = flashladder::cuda::lane() % width, source = me + static_cast<int>(distance);
  return __shfl_sync(mask, value, source < width ? source : me, width);
}

/// Only this one can also read from an earlier group.
template <class T>
FLASHLADDER_INLINE T __shfl_xor_sync(unsigned mask, T value, int bits, int width = warpSize) {
  const int me = flashladder::cuda::lane(), source = me ^ (bits & (warpSize - 1));
  return __shfl_sync(mask, value, source / width <= me / width ? source : me);
}

/// Defines an atomic function, which stores the expression of `old` and returns `old`.
#define FLASHLADDER_ATOMIC(name, expression, ...)                                           \
  template <class T>                                                                        \
  FLASHLADDER_INLINE T name(T* address, __VA_ARGS__ std::type_identity_t<T> value) {        \
    for (T old{};;) {                                                                       \
      const T changed = expression;                                                         \
      if (flashladder::cuda::swap_if_equal(address, &old, &changed, sizeof(T))) return old; \
    }                                                                                       \
  }

FLASHLADDER_ATOMIC(atomicAdd, old + value)
FLASHLADDER_ATOMIC(atomicSub, old - value)
FLASHLADDER_ATOMIC(atomicExch, value)
FLASHLADDER_ATOMIC(atomicMin, value < old ? value : old)
FLASHLADDER_ATOMIC(atomicMax, value > old ? value : old)
FLASHLADDER_ATOMIC(atomicAnd, old& value)
FLASHLADDER_ATOMIC(atomicOr, old | value)
FLASHLADDER_ATOMIC(atomicXor, old ^ value)
FLASHLADDER_ATOMIC(atomicInc, old >= value ? 0 : old + 1)
FLASHLADDER_ATOMIC(atomicDec, old == 0 || old > value ? value : old - 1)
FLASHLADDER_ATOMIC(atomicCAS, old == expected ? value : old, std::type_identity_t<T> expected, )

// There are no caches here, so a load with a hint is a load.
template <class T>
FLASHLADDER_INLINE T __ldg(const T* from) {
  return *from;
}

FLASHLADDER_INLINE size_t __cvta_generic_to_shared(const void* pointer) {
  return flashladder::cuda::shared_address(pointer);
}
