// The tensor cores as a warpgroup of four warps drives them (sm_90a). All 128 threads must reach each instruction.
//
// A wgmma multiplies [64 × kDepth]·[kDepth × N]. Warp w holds rows 16w to 16w + 15 of the result as N / 8 FragmentCs,
// laid out as for mma.sync. It runs in the background: until wgmma_wait() has covered it, its accumulator must not be
// touched and its operands, in registers or in shared memory, must not change.
//
// In FP8 the hardware adds with about 14 significant bits and truncates, so a long sum in one accumulator falls short.
#pragma once

#include <type_traits>

#include "ptx/descriptor.cuh"
#include "ptx/types.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

/// Must come between a write to a register by other code and the first wgmma that uses the register.
__device__ inline void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

/// Closes a group: the wgmmas issued since the last commit.
__device__ inline void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Waits until at most the newest `kPending` groups are still running.
template <int kPending>
__device__ void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// Emits nothing. The compiler does not know that fences and waits concern these registers, and this stops it from
/// moving their reads and writes across one.
__device__ inline void pin_registers(FragmentC& c) {
  asm volatile("" : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])::"memory");
}

template <class T>
__device__ void pin_registers(FragmentA<T>& a) {
  asm volatile("" : "+r"(a[0].bits), "+r"(a[1].bits), "+r"(a[2].bits), "+r"(a[3].bits)::"memory");
}

/// Lowers each thread's registers to `kRegisters`, so that another warpgroup can take the rest.
template <int kRegisters>
__device__ void setmaxnreg_dec() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

/// Raises each thread's registers to `kRegisters`, waiting until that many are free.
template <int kRegisters>
__device__ void setmaxnreg_inc() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

// Inline assembly must spell out every register of the accumulator, and only the preprocessor can build that text.
// FL_TEXT_n names the registers of an accumulator of n columns, and FL_BIND_n binds them to d.
// clang-format off
#define FL_TEXT_8   "%0, %1, %2, %3"
#define FL_TEXT_64  FL_TEXT_8 ", %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18, %19, " \
                    "%20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define FL_TEXT_72  FL_TEXT_64 ", %32, %33, %34, %35"
#define FL_TEXT_96  FL_TEXT_72 ", %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define FL_TEXT_104 FL_TEXT_96 ", %48, %49, %50, %51"
#define FL_TEXT_128 FL_TEXT_104 ", %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define FL_TEXT_136 FL_TEXT_128 ", %64, %65, %66, %67"

#define FL_ONE(i)   "+f"(d[i][0]), "+f"(d[i][1]), "+f"(d[i][2]), "+f"(d[i][3])
#define FL_FOUR(i)  FL_ONE(i), FL_ONE((i) + 1), FL_ONE((i) + 2), FL_ONE((i) + 3)
#define FL_BIND_8   FL_ONE(0)
#define FL_BIND_64  FL_FOUR(0), FL_FOUR(4)
#define FL_BIND_72  FL_BIND_64, FL_ONE(8)
#define FL_BIND_96  FL_BIND_64, FL_FOUR(8)
#define FL_BIND_104 FL_BIND_96, FL_ONE(12)
#define FL_BIND_128 FL_BIND_96, FL_FOUR(12)
#define FL_BIND_136 FL_BIND_128, FL_ONE(16)

// Emits the instruction if N is n and T is Type. `keep` names the operand that says whether to add to d, and `rest` is
// the text after d. The inputs are FL_INPUTS.
#define FL_WGMMA(n, Type, shape_and_types, keep, rest)                                                     \
  if constexpr (N == (n) && std::is_same_v<T, Type>)                                                       \
    asm volatile("{ .reg .pred keep; setp.ne.b32 keep, " keep ", 0;\n"                                     \
                 "  wgmma.mma_async.sync.aligned.m64n" #n shape_and_types " {" FL_TEXT_##n "}, " rest "; }" \
                 : FL_BIND_##n : "r"(static_cast<int>(accumulate)), FL_INPUTS)
#define FL_WGMMA_16(n, keep, operands, transposes)                                                         \
  FL_WGMMA(n, Half, "k16.f32.f16.f16", keep, operands ", keep, 1, 1, " transposes);                        \
  FL_WGMMA(n, BFloat16, "k16.f32.bf16.bf16", keep, operands ", keep, 1, 1, " transposes)
#define FL_WGMMA_8(n, keep, operands) FL_WGMMA(n, E4M3, "k32.f32.e4m3.e4m3", keep, operands ", keep, 1, 1")

/// D = A·Bᵀ, or D += A·Bᵀ if `accumulate`. A is 64 rows and B is N rows of kDepth elements, both in shared memory.
template <int N, class T>
__device__ void wgmma_a_bt(FragmentC* d, Descriptor<T> a, Descriptor<T> b, bool accumulate) {
  static_assert(N == 64 || (N == 96 && !kIsFp8<T>) || N == 128);
#define FL_INPUTS "l"(a.bits()), "l"(b.bits())
  FL_WGMMA_16(64,  "%32", "%33, %34", "0, 0");
  FL_WGMMA_16(96,  "%48", "%49, %50", "0, 0");
  FL_WGMMA_16(128, "%64", "%65, %66", "0, 0");
  FL_WGMMA_8(64,   "%32", "%33, %34");
  FL_WGMMA_8(128,  "%64", "%65, %66");
#undef FL_INPUTS
}

/// D = Aᵀ·B, or D += Aᵀ·B if `accumulate`. A is 16 rows of 64 elements and B is 16 rows of N, both in shared memory.
template <int N, class T>
__device__ void wgmma_at_b(FragmentC* d, Descriptor<T> a, Descriptor<T> b, bool accumulate) {
  static_assert(!kIsFp8<T> && N == 64);
#define FL_INPUTS "l"(a.bits()), "l"(b.bits())
  FL_WGMMA_16(64,  "%32", "%33, %34", "1, 1");
#undef FL_INPUTS
}

#define FL_INPUTS "r"(a[0].bits), "r"(a[1].bits), "r"(a[2].bits), "r"(a[3].bits), "l"(b.bits())

/// D = A·Bᵀ, or D += A·Bᵀ if `accumulate`, with A in registers.
template <int N, class T>
__device__ void wgmma_a_bt(FragmentC* d, const FragmentA<T>& a, Descriptor<T> b, bool accumulate) {
  static_assert(N == 64 || (kIsFp8<T> && (N == 8 || N == 72 || N == 96 || N == 104 || N == 128 || N == 136)));
  FL_WGMMA_16(64, "%32", "{%33, %34, %35, %36}, %37", "0");
  FL_WGMMA_8(8,   "%4",  "{%5, %6, %7, %8}, %9");
  FL_WGMMA_8(64,  "%32", "{%33, %34, %35, %36}, %37");
  FL_WGMMA_8(72,  "%36", "{%37, %38, %39, %40}, %41");
  FL_WGMMA_8(96,  "%48", "{%49, %50, %51, %52}, %53");
  FL_WGMMA_8(104, "%52", "{%53, %54, %55, %56}, %57");
  FL_WGMMA_8(128, "%64", "{%65, %66, %67, %68}, %69");
  FL_WGMMA_8(136, "%68", "{%69, %70, %71, %72}, %73");
}

/// D = A·B, or D += A·B if `accumulate`. A is in registers, and B is 16 rows of N elements in shared memory.
/// The hardware reads B this way round only in 16 bits.
template <int N, class T>
__device__ void wgmma_a_b(FragmentC* d, const FragmentA<T>& a, Descriptor<T> b, bool accumulate) {
  static_assert(!kIsFp8<T> && (N == 64 || N == 72 || N == 96 || N == 128 || N == 136));
  FL_WGMMA_16(64,  "%32", "{%33, %34, %35, %36}, %37", "1");
  FL_WGMMA_16(72,  "%36", "{%37, %38, %39, %40}, %41", "1");
  FL_WGMMA_16(96,  "%48", "{%49, %50, %51, %52}, %53", "1");
  FL_WGMMA_16(128, "%64", "{%65, %66, %67, %68}, %69", "1");
  FL_WGMMA_16(136, "%68", "{%69, %70, %71, %72}, %73", "1");
}

#undef FL_INPUTS
// clang-format on

}  // namespace flashladder::inline FLASHLADDER_BACKEND
