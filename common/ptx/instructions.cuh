// The one header that the steps use: a thin function for each PTX instruction that CUDA has no intrinsic for.
// It needs only print.cuh, which lies beside it, so you can copy the two into your own project. The library calls the
// same functions.
//
// The tensor cores keep a matrix spread over the 32 lanes of a warp. One lane's registers are called a fragment.
// With g = lane / 4 and t = lane % 4, and two __halfs in each uint32_t:
//
//   A, 16 × 16     cols 2t, 2t+1   cols 2t+8, 2t+9       B, 16 × 8         col g      D, 16 × 8    col 2t  2t+1
//   row g               a[0]            a[2]             rows 2t, 2t+1       b0       row g          d[0]   d[1]
//   row g + 8           a[1]            a[3]             rows 2t+8, 2t+9     b1       row g + 8      d[2]   d[3]
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include <cuda.h>
#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include "print.cuh"

/// Whether this is the device code for a T4. The host's code is compiled once for all cards, so there it is false.
#if __CUDA_ARCH__ == 750
constexpr bool kIsSm75 = true;
#else
constexpr bool kIsSm75 = false;
#endif

/// Instructions take a place in shared memory as a 32-bit address.
__device__ inline uint32_t shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

/// 2^x in one instruction. exp2f() takes several, to get results below 2^−126 right. Here those are 0.
__device__ inline float fast_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// 1 / x in one instruction. It may be off in its last bit, and takes an x below 2^−126 for 0.
__device__ inline float fast_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

// ---- Conversions of four floats to the bytes of one register. `a` goes into the lowest. ----

/// Rounds to e4m3, the FP8 format with 3 mantissa bits, with ties to even. It stops at ±448. From sm_89 on.
__device__ inline uint32_t pack_e4m3(float a, float b, float c, float d) {
  uint32_t four;
  asm("{ .reg .b16 low, high; cvt.rn.satfinite.e4m3x2.f32 high, %4, %3; cvt.rn.satfinite.e4m3x2.f32 low, %2, %1;\n"
      "  mov.b32 %0, {low, high}; }"
      : "=r"(four)
      : "f"(a), "f"(b), "f"(c), "f"(d));
  return four;
}

/// Rounds to integers, and stops at 0 and 255. NaN becomes 0. On Hopper this takes only two instructions.
__device__ inline uint32_t pack_bytes(float a, float b, float c, float d) {
  uint32_t four;
  asm("{ .reg .s32 a, b, c, d, high;\n"
      "  cvt.rni.s32.f32 a, %1; cvt.rni.s32.f32 b, %2; cvt.rni.s32.f32 c, %3; cvt.rni.s32.f32 d, %4;\n"
      "  cvt.pack.sat.u8.s32.b32 high, d, c, 0; cvt.pack.sat.u8.s32.b32 %0, b, a, high; }"
      : "=r"(four)
      : "f"(a), "f"(b), "f"(c), "f"(d));
  return four;
}

// ---- Tensor cores. All 32 lanes of a warp must make these calls together. ----

/// Loads four 8 × 8 matrices from shared memory. Lane 8i + r passes the address of row r of matrix i.
/// Each lane gets in m[i] the columns 2t and 2t + 1 of row g of matrix i.
__device__ inline void ldmatrix(uint32_t (&m)[4], const __half* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
               : "r"(shared_address(row)));
}

/// The same, but each matrix is transposed: m[i] gets the rows 2t and 2t + 1 of column g.
__device__ inline void ldmatrix_trans(uint32_t (&m)[4], const __half* row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
               : "r"(shared_address(row)));
}

/// D += A·B, [16 × 16]·[16 × 8].
__device__ inline void mma_m16n8k16(float (&d)[4], const uint32_t (&a)[4], uint32_t b0, uint32_t b1) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
#else  // a T4 takes two instructions of half the depth
  asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%8}, {%0, %1, %2, %3};\n"
      "mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%6, %7}, {%9}, {%0, %1, %2, %3};"
#endif
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

/// D += A·B, [16 × 8]·[8 × 8], from sm_80 on. A and B are TF32: floats of which only 10 mantissa bits count.
///
///   A           col t   col t + 4       B           col g
///   row g        a[0]     a[2]          row t         b0
///   row g + 8    a[1]     a[3]          row t + 4     b1
__device__ inline void mma_m16n8k8_tf32(float (&d)[4], const float (&a)[4], float b0, float b1) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, "
      "{%0, %1, %2, %3};"
      : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
      : "r"(__float_as_uint(a[0])), "r"(__float_as_uint(a[1])), "r"(__float_as_uint(a[2])), "r"(__float_as_uint(a[3])),
        "r"(__float_as_uint(b0)), "r"(__float_as_uint(b1)));
}

// ---- Copies that do not stall the thread. A T4 has none, so there each is a load and a store. ----

/// Starts copying 16 bytes from global to shared memory. Unless `in_bounds`, it reads nothing and writes zeros.
__device__ inline void cp_async(void* to, const void* from, bool in_bounds = true) {
#if __CUDA_ARCH__ >= 800
  const int bytes_to_read = in_bounds ? 16 : 0;
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(bytes_to_read));
#else
  *static_cast<uint4*>(to) = in_bounds ? *static_cast<const uint4*>(from) : uint4{};
#endif
}

/// Closes a group: the copies that this thread has started since the last commit.
__device__ inline void cp_async_commit() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/// Waits for all but the newest kPending groups of this thread. Other threads may read the data only after a barrier.
template <int kPending>
__device__ void cp_async_wait() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
#endif
}

// ---- Named barriers: like __syncthreads(), but for some of a block's warps. `id` is from 1 to 15. ----

/// Waits until `threads` threads, these included, have synced or arrived at the barrier.
__device__ inline void bar_sync(int id, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

/// Counts towards the barrier, and does not wait.
__device__ inline void bar_arrive(int id, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(id), "r"(threads) : "memory");
}

// ---- Hopper (sm_90a): an mbarrier lies in shared memory, and counts bytes as well as threads. ----
//
// A phase ends when `arrivals` threads have arrived and all expected bytes have landed. The next phase then starts.

__device__ inline void mbarrier_init(uint64_t* barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(barrier)), "r"(arrivals) : "memory");
}

/// Arrives if `condition` holds. A predicate, unlike a branch, does not split the code that ptxas can interleave.
__device__ inline void mbarrier_arrive(uint64_t* barrier, bool condition = true) {
  asm volatile("{ .reg .pred p; setp.ne.b32 p, %1, 0; @p mbarrier.arrive.shared::cta.b64 _, [%0]; }"
               :
               : "r"(shared_address(barrier)), "r"(int{condition})
               : "memory");
}

/// Arrives, and makes this phase wait for `bytes` of TMA copies too.
__device__ inline void mbarrier_arrive_expect_tx(uint64_t* barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(barrier)), "r"(bytes)
               : "memory");
}

/// Waits until phase n has ended, given n % 2. Phases count from 0. A new barrier behaves as if phase −1 had ended.
__device__ inline void mbarrier_wait(uint64_t* barrier, int parity) {
  asm volatile("{ .reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again; }"
               :
               : "r"(shared_address(barrier)), "r"(parity)
               : "memory");
}

/// TMA and wgmma reach shared memory by a path of their own. This makes the thread's earlier stores visible on it.
__device__ inline void fence_proxy_async() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

// ---- Hopper: the Tensor Memory Accelerator (TMA) copies a box of a tensor when one thread asks for it. ----

/// The driver's function that makes a tensor map, or null. It is looked up, so that no program must link the driver.
inline auto tensor_map_encoder() {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &function, 12000, cudaEnableDefault);
#else
  cudaGetDriverEntryPoint("cuTensorMapEncodeTiled", &function, cudaEnableDefault);
#endif
  return reinterpret_cast<decltype(&cuTensorMapEncodeTiled)>(function);
}

/// Describes a tensor [matrices, rows, cols] to TMA. T is __half, or uint8_t for e4m3. Its box is `box_rows` rows of
/// 128 bytes. The kernel must take the result as a `const __grid_constant__` parameter.
template <class T>
CUtensorMap make_tensor_map(const T* data, int matrices, int rows, int cols, int box_rows) {
  static_assert(sizeof(T) <= 2);
  static const auto encode = tensor_map_encoder();
  const cuuint64_t extents[] = {cuuint64_t(cols), cuuint64_t(rows), cuuint64_t(matrices)};
  const cuuint64_t strides[] = {cols * sizeof(T), cols * sizeof(T) * rows};
  const cuuint32_t box[] = {128 / sizeof(T), cuuint32_t(box_rows), 1}, every_element[] = {1, 1, 1};
  const auto type = sizeof(T) == 2 ? CU_TENSOR_MAP_DATA_TYPE_FLOAT16 : CU_TENSOR_MAP_DATA_TYPE_UINT8;
  CUtensorMap map;
  if (encode == nullptr ||
      encode(&map, type, 3, const_cast<T*>(data), extents, strides, box, every_element, CU_TENSOR_MAP_INTERLEAVE_NONE,
             CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_256B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) != 0) {
    std::fprintf(stderr, "The driver cannot make a tensor map for %d x %d x %d\n", matrices, rows, cols);
    std::abort();
  }
  return map;
}

/// Starts copying the box whose corner is [matrix, row, col]. `to` must be aligned to 1,024 bytes. The box lands
/// swizzled, with zeros where it reaches past the tensor. All its bytes, those zeros too, count towards `barrier`.
__device__ inline void tma_load(void* to, const CUtensorMap* map, int matrix, int row, int col, uint64_t* barrier) {
  asm volatile(
      "cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%2, %3, %4}], [%5];"
      :
      : "r"(shared_address(to)), "l"(map), "r"(col), "r"(row), "r"(matrix), "r"(shared_address(barrier))
      : "memory");
}

// ---- Hopper: wgmma. The 128 threads of a warpgroup, which is four warps, must make these calls together. ----
//
// A wgmma multiplies [64 × 16]·[16 × N]. Warp w holds the rows 16w to 16w + 15 of D, as N / 8 fragments. The product
// runs in the background: until wgmma_wait(), nothing may touch D or change A or B.

/// Must come between other code that uses a register and a wgmma that uses it.
__device__ inline void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

/// Closes a group: the wgmmas that were started since the last commit.
__device__ inline void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Waits for all but the newest kPending groups.
template <int kPending>
__device__ void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// Emits no instruction. The compiler does not know that a fence or a wait concerns these registers. This stops it
/// from moving their reads and writes across one.
__device__ inline void pin_registers(float (&x)[4]) {
  asm volatile("" : "+f"(x[0]), "+f"(x[1]), "+f"(x[2]), "+f"(x[3])::"memory");
}

__device__ inline void pin_registers(uint32_t (&x)[4]) {
  asm volatile("" : "+r"(x[0]), "+r"(x[1]), "+r"(x[2]), "+r"(x[3])::"memory");
}

template <class Register, int kFragments>
__device__ void pin_registers(Register (&fragments)[kFragments][4]) {
  for (auto& x : fragments) pin_registers(x);
}

/// Lowers each thread's registers to kRegisters, so that another warpgroup can take the rest.
template <int kRegisters>
__device__ void setmaxnreg_dec() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

/// Raises each thread's registers to kRegisters. It waits until that many are free.
template <int kRegisters>
__device__ void setmaxnreg_inc() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(kRegisters));
}

// Inline PTX must name each register of D, and only the preprocessor can build that text. For N columns, WGMMA_NAMES_N
// is the text and WGMMA_D_N has the registers. A first reading can skip the macros.
// clang-format off
#define WGMMA_NAMES_8   "%0, %1, %2, %3"
#define WGMMA_NAMES_32  WGMMA_NAMES_8 ", %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15"
#define WGMMA_NAMES_64  WGMMA_NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31"
#define WGMMA_NAMES_72  WGMMA_NAMES_64 ", %32, %33, %34, %35"
#define WGMMA_NAMES_96  WGMMA_NAMES_72 ", %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47"
#define WGMMA_NAMES_104 WGMMA_NAMES_96 ", %48, %49, %50, %51"
#define WGMMA_NAMES_128 WGMMA_NAMES_104 ", %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63"
#define WGMMA_NAMES_136 WGMMA_NAMES_128 ", %64, %65, %66, %67"

#define WGMMA_ONE(i)  "+f"(d[i][0]), "+f"(d[i][1]), "+f"(d[i][2]), "+f"(d[i][3])
#define WGMMA_FOUR(i) WGMMA_ONE(i), WGMMA_ONE((i) + 1), WGMMA_ONE((i) + 2), WGMMA_ONE((i) + 3)
#define WGMMA_D_8     WGMMA_ONE(0)
#define WGMMA_D_32    WGMMA_FOUR(0)
#define WGMMA_D_64    WGMMA_D_32, WGMMA_FOUR(4)
#define WGMMA_D_72    WGMMA_D_64, WGMMA_ONE(8)
#define WGMMA_D_96    WGMMA_D_64, WGMMA_FOUR(8)
#define WGMMA_D_104   WGMMA_D_96, WGMMA_ONE(12)
#define WGMMA_D_128   WGMMA_D_96, WGMMA_FOUR(12)
#define WGMMA_D_136   WGMMA_D_128, WGMMA_ONE(16)

// Emits the instruction if D has n columns. `add` names the operand that says whether to add to D.
#define WGMMA_OF_TYPE(type, shape, n, add, rest, ...)                                                       \
  if constexpr (8 * kFragments == (n) && kType == WgmmaType::type)                                          \
    asm volatile("{ .reg .pred p; setp.ne.b32 p, " add ", 0;\n"                                             \
                 "  wgmma.mma_async.sync.aligned.m64n" #n shape " {" WGMMA_NAMES_##n "}, " rest "; }"       \
                 : WGMMA_D_##n : "r"(int{accumulate}), __VA_ARGS__)
#define WGMMA_OF_WIDTH(n, add, a_b, transposes, ...)                                                        \
  WGMMA_OF_TYPE(fp16, "k16.f32.f16.f16",   n, add, a_b ", p, 1, 1, " transposes, __VA_ARGS__, "n"(int{kTransposed})); \
  WGMMA_OF_TYPE(bf16, "k16.f32.bf16.bf16", n, add, a_b ", p, 1, 1, " transposes, __VA_ARGS__, "n"(int{kTransposed})); \
  WGMMA_OF_TYPE(e4m3, "k32.f32.e4m3.e4m3", n, add, a_b ", p, 1, 1", __VA_ARGS__)

/// The type of A and B. In e4m3 a wgmma is twice as deep: A is 64 × 32, and a register of A has four columns, from 4t
/// or from 4t + 16. Nothing can be transposed, and each addition to D keeps only its first 14 bits.
enum class WgmmaType { fp16, bf16, e4m3 };

/// D = A·Bᵀ, or D += A·Bᵀ if `accumulate`. A is 64 × 16 and B is N × 16. Both are descriptors of shared memory.
/// With kTransposed it is Aᵀ·B, for an A of 16 × 64 and a B of 16 × N.
template <int kFragments, WgmmaType kType = WgmmaType::fp16, bool kTransposed = false>
__device__ void wgmma_ss(float (&d)[kFragments][4], uint64_t a, uint64_t b, bool accumulate) {
  constexpr int N = 8 * kFragments;
  static_assert((N == 32 || N == 64 || N == 96 || N == 128) && !(kTransposed && kType == WgmmaType::e4m3));
  WGMMA_OF_WIDTH(32,  "%16", "%17, %18", "%19, %19", "l"(a), "l"(b));
  WGMMA_OF_WIDTH(64,  "%32", "%33, %34", "%35, %35", "l"(a), "l"(b));
  WGMMA_OF_WIDTH(96,  "%48", "%49, %50", "%51, %51", "l"(a), "l"(b));
  WGMMA_OF_WIDTH(128, "%64", "%65, %66", "%67, %67", "l"(a), "l"(b));
}

/// D += A·B, or D = A·B unless `accumulate`. A is a fragment in registers. B is 16 × N, as a descriptor of shared
/// memory. PTX calls such a B transposed. Without kTransposed it is A·Bᵀ, for a B of N × 16.
template <int kFragments, WgmmaType kType = WgmmaType::fp16, bool kTransposed = true>
__device__ void wgmma_rs(float (&d)[kFragments][4], const uint32_t (&a)[4], uint64_t b, bool accumulate = true) {
  constexpr int N = 8 * kFragments;
  static_assert(N == 8 || N == 64 || N == 72 || N == 96 || N == 104 || N == 128 || N == 136);
  static_assert(!(kTransposed && kType == WgmmaType::e4m3));
#define WGMMA_A_B "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b)
  WGMMA_OF_WIDTH(8,   "%4",  "{%5, %6, %7, %8}, %9",      "%10", WGMMA_A_B);
  WGMMA_OF_WIDTH(64,  "%32", "{%33, %34, %35, %36}, %37", "%38", WGMMA_A_B);
  WGMMA_OF_WIDTH(72,  "%36", "{%37, %38, %39, %40}, %41", "%42", WGMMA_A_B);
  WGMMA_OF_WIDTH(96,  "%48", "{%49, %50, %51, %52}, %53", "%54", WGMMA_A_B);
  WGMMA_OF_WIDTH(104, "%52", "{%53, %54, %55, %56}, %57", "%58", WGMMA_A_B);
  WGMMA_OF_WIDTH(128, "%64", "{%65, %66, %67, %68}, %69", "%70", WGMMA_A_B);
  WGMMA_OF_WIDTH(136, "%68", "{%69, %70, %71, %72}, %73", "%74", WGMMA_A_B);
}
// clang-format on

/// D = A·Bᵀ in e4m3, or D += A·Bᵀ if `accumulate`. B is N × 32.
template <int kFragments>
__device__ void wgmma_ss_e4m3(float (&d)[kFragments][4], uint64_t a, uint64_t b, bool accumulate) {
  wgmma_ss<kFragments, WgmmaType::e4m3>(d, a, b, accumulate);
}

/// The same with A in registers.
template <int kFragments>
__device__ void wgmma_rs_e4m3(float (&d)[kFragments][4], const uint32_t (&a)[4], uint64_t b, bool accumulate) {
  wgmma_rs<kFragments, WgmmaType::e4m3, false>(d, a, b, accumulate);
}
