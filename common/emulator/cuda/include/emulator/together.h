// How threads work together: barriers, shuffles, votes and atomics.
#pragma once

FLASHLADDER_INLINE int __syncthreads_count(int yes) { return flashladder::cuda::sync_threads(yes != 0); }
FLASHLADDER_INLINE int __syncthreads_or(int yes) { return __syncthreads_count(yes) != 0; }
FLASHLADDER_INLINE int __syncthreads_and(int yes) { return __syncthreads_count(yes == 0) == 0; }
FLASHLADDER_INLINE void __syncthreads() { __syncthreads_count(0); }
FLASHLADDER_INLINE void __syncwarp(unsigned mask = ~0U) { flashladder::cuda::sync_lanes(mask); }
inline void __threadfence() { flashladder::cuda::fence(); }
inline void __threadfence_block() { __threadfence(); }
inline void __threadfence_system() { __threadfence(); }
inline void __nanosleep(unsigned) {}
FLASHLADDER_INLINE void __trap() { asm volatile("trap;"); }

inline unsigned __activemask() { return flashladder::cuda::living_lanes(); }
FLASHLADDER_INLINE unsigned __ballot_sync(unsigned mask, int yes) { return flashladder::cuda::vote(mask, yes != 0); }
FLASHLADDER_INLINE int __any_sync(unsigned mask, int yes) { return __ballot_sync(mask, yes) != 0; }
FLASHLADDER_INLINE int __all_sync(unsigned mask, int yes) { return __ballot_sync(mask, yes == 0) == 0; }

#define FLASHLADDER_REDUX(name, T, type)                                             \
  FLASHLADDER_INLINE T __reduce_##name##_sync(unsigned mask, T value) {              \
    asm volatile("redux.sync." #name type " %0, %0, %1;" : "+r"(value) : "r"(mask)); \
    return value;                                                                    \
  }

FLASHLADDER_REDUX(add, int, ".s32")
FLASHLADDER_REDUX(min, int, ".s32")
FLASHLADDER_REDUX(max, int, ".s32")
FLASHLADDER_REDUX(add, unsigned, ".u32")
FLASHLADDER_REDUX(min, unsigned, ".u32")
FLASHLADDER_REDUX(max, unsigned, ".u32")
FLASHLADDER_REDUX(and, unsigned, ".b32")
FLASHLADDER_REDUX(or, unsigned, ".b32")
FLASHLADDER_REDUX(xor, unsigned, ".b32")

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
#define FLASHLADDER_ATOMIC(name, compares, expression, ...)                                           \
  template <class T>                                                                                  \
  FLASHLADDER_INLINE T name(T* address, __VA_ARGS__ std::type_identity_t<T> value) {                  \
    for (T old{};;) {                                                                                 \
      const T changed = expression;                                                                   \
      if (flashladder::cuda::swap_if_equal(address, &old, &changed, sizeof(T), compares)) return old; \
    }                                                                                                 \
  }

FLASHLADDER_ATOMIC(atomicAdd, false, old + value)
FLASHLADDER_ATOMIC(atomicSub, false, old - value)
FLASHLADDER_ATOMIC(atomicExch, false, value)
FLASHLADDER_ATOMIC(atomicMin, true, value < old ? value : old)
FLASHLADDER_ATOMIC(atomicMax, true, value > old ? value : old)
FLASHLADDER_ATOMIC(atomicAnd, false, old& value)
FLASHLADDER_ATOMIC(atomicOr, false, old | value)
FLASHLADDER_ATOMIC(atomicXor, false, old ^ value)
FLASHLADDER_ATOMIC(atomicInc, false, old >= value ? 0 : old + 1)
FLASHLADDER_ATOMIC(atomicDec, false, old == 0 || old > value ? value : old - 1)
FLASHLADDER_ATOMIC(atomicCAS, true, old == expected ? value : old, std::type_identity_t<T> expected, )

// There are no caches here, so a load or a store with a hint is a plain one.
template <class T>
FLASHLADDER_INLINE T __ldg(const T* from) {
  return *from;
}

template <class T>
FLASHLADDER_INLINE void __stwb(T* to, std::type_identity_t<T> value) {
  *to = value;
}

#define __ldca __ldg
#define __ldcg __ldg
#define __ldcs __ldg
#define __stcg __stwb
#define __stcs __stwb

FLASHLADDER_INLINE size_t __cvta_generic_to_shared(const void* pointer) {
  return flashladder::cuda::shared_address(pointer);
}

inline void* __cvta_shared_to_generic(size_t address) { return flashladder::cuda::shared_pointer(address); }
inline size_t __cvta_generic_to_global(const void* pointer) { return reinterpret_cast<size_t>(pointer); }
