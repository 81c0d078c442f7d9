// Needs sm_90a. Prints a checksum of each instruction's results. instructions.h100.txt has a GPU's.
#include <cuda_bf16.h>
#include <cuda_fp8.h>
#include <mma.h>

#include "ptx/instructions.cuh"

using Word = uint32_t;
constexpr Word kAll = 0xFFFFFFFF;

__device__ Word mix(Word x) {
  x = (x ^ x >> 16) * 0x7FEB352D;
  x = (x ^ x >> 15) * 0x846CA68B;
  return x ^ x >> 16;
}

/// From 2^−27 to 2^20, with many ties, and now and then a zero, an infinity or a NaN.
__device__ float some_float(Word bits) {
  const Word rare[] = {0, 0x80000000, 0x7F800000, 0xFF800000, 0x7FFFFFFF};
  if (mix(bits) % 64 < 5) return __uint_as_float(rare[mix(bits) % 64]);
  return __uint_as_float((bits & (0x807FFFFF & kAll << bits % 22 | 0x80000000)) | (100 + mix(bits) / 64 % 48) << 23);
}

/// Two whole numbers from −4 to 3, whose products and sums are exact.
template <class Pair>
__device__ Word small(Word bits) {
  const Pair pair{static_cast<float>(int(bits % 8) - 4), static_cast<float>(int(bits / 8 % 8) - 4)};
  return *reinterpret_cast<const Word*>(&pair);
}

__device__ __noinline__ void report(const char* name, Word sum) {
  for (int bits = 1; bits < 32; bits *= 2) sum += __shfl_xor_sync(kAll, sum, bits);
  if (threadIdx.x == 0) printf("%08x %s\n", sum, name);
}

/// The statements have the random words a, b and c and the floats x and y, and they set d.
#define CHECK(name, ...)                                                  \
  [&]() __attribute__((noinline)) {                                       \
    Word sum = 0;                                                         \
    for (Word round = 0; round < 16; ++round) {                           \
      Word a = mix(32 * round + lane + 1), b = mix(a), c = mix(b), d = 0; \
      const float x = some_float(a), y = some_float(b);                   \
      __VA_ARGS__;                                                        \
      sum = mix(sum + d + lane), (void)x, (void)y, (void)c;               \
    }                                                                     \
    report(name, sum);                                                    \
  }()

/// %0 is d, %1 to %3 are a, b and c, and %4 and %5 are x and y. p is a predicate, and h and g have 16 bits.
#define PTX(text)                                                                                                \
  CHECK(text, asm volatile("{ .reg .pred p, q; .reg .b16 h, g; .reg .b64 wide;\n" text "; }" : "+r"(d) : "r"(a), \
                           "r"(b), "r"(c), "f"(x), "f"(y)))

__global__ void arithmetic() {
  const Word lane = threadIdx.x;
  PTX("add.s32 %0, %1, -7; sub.u32 %0, %0, %2; mad.lo.s32 %0, %0, %3, 0x10");
  PTX("mul.hi.s32 %0, %1, %2; mul.hi.u32 %0, %0, %3");
  PTX("mul.wide.s32 wide, %1, %2; shr.s64 wide, wide, 20; cvt.u32.u64 %0, wide");
  PTX("min.s32 %0, %1, %2; max.u32 %0, %0, %3; rem.u32 %0, %0, 1000; div.s32 %0, %0, -3");
  PTX("and.b32 %0, %3, 63; shr.s32 %0, %1, %0; shl.b32 %0, %0, 3; xor.b32 %0, %0, %2; not.b32 %0, %0");
  PTX("prmt.b32 %0, %1, %2, %3");
  PTX("lop3.b32 %0, %1, %2, %3, 0xEA");
  PTX("mov.b32 {h, g}, %1; mov.b32 %0, {g, h}");
  PTX("setp.lt.s32 p|q, %1, %2; selp.b32 %0, %1, %3, q; @!p popc.b32 %0, %0");
  PTX("setp.ge.f32 p, %4, %5; setp.hi.u32 q, %1, %2; or.pred p, p, q; @p mov.u32 %0, %%laneid");
  PTX("and.b32 %0, %1, 7; again: add.u32 %0, %0, 5; setp.lt.u32 p, %0, 20; @p bra again");
  PTX("fma.rn.f32 %0, %4, %5, 0f3FB8AA3B");
  PTX("max.f32 %0, %4, %5");
  PTX("min.NaN.f32 %0, %4, %5");
  PTX("div.rn.f32 %0, %4, %5; mul.rn.f32 %0, %0, 0.125");
  PTX("add.f16x2 %0, %1, %2; max.f16x2 %0, %0, %3");
  PTX("mul.bf16x2 %0, %1, %2");
  PTX("cvt.rn.f16x2.f32 %0, %4, %5");
  PTX("cvt.rn.relu.f16x2.f32 %0, %4, %5");
  PTX("cvt.rz.f16x2.f32 %0, %4, %5");
  PTX("cvt.rn.bf16x2.f32 %0, %4, %5");
  PTX("cvt.rn.f16.f32 h, %4; cvt.f32.f16 %0, h");
  PTX("cvt.rna.tf32.f32 %0, %4");
  PTX("cvt.rn.satfinite.e4m3x2.f32 h, %4, %5; cvt.rn.f16x2.e4m3x2 %0, h");
  PTX("cvt.rn.satfinite.e5m2x2.f32 h, %4, %5; cvt.rn.f16x2.e5m2x2 %0, h");
  PTX("cvt.rn.satfinite.e4m3x2.f16x2 h, %1; cvt.u32.u16 %0, h");
  PTX("cvt.rni.s32.f32 %0, %4");
  PTX("cvt.rzi.u32.f32 %0, %4");
  PTX("cvt.rmi.f32.f32 %0, %4");
  PTX("cvt.rn.f32.s32 %0, %1");
  PTX("shfl.sync.bfly.b32 %0, %1, 5, 31, 0xffffffff");
  PTX("shfl.sync.up.b32 %0|p, %1, 3, 0x1800, -1; @!p mov.b32 %0, 1");
  PTX("shfl.sync.down.b32 %0, %1, 2, 0x101f, -1; shfl.sync.idx.b32 %0, %0, %2, 0x181f, -1");
  PTX("setp.lt.u32 p, %1, %2; vote.sync.ballot.b32 %0, !p, -1; vote.sync.all.pred q, p, -1; @q mov.b32 %0, 0");
  PTX("elect.sync _|p, 0xffffffff; selp.b32 %0, 1, 0, p");
  CHECK("pack_bytes", d = pack_bytes(x, y, a % 300, 2.5F));
  CHECK("fast_exp2", d = __float_as_uint(fast_exp2(int(a % 300) - 150)) + int(fast_exp2(a % 64 / 8.0F) * 100));
  CHECK("fast_reciprocal", d = int(fast_reciprocal(a % 50 + 1) * 1009 + 0.3F));
  CHECK("__reduce", d = __reduce_add_sync(kAll, a) + __reduce_min_sync(kAll, int(b)) + __reduce_max_sync(kAll, c));
  CHECK("__reduce in halves", d = __reduce_xor_sync(0xFFFFU << lane / 16 * 16, a));
  CHECK("__byte_perm", d = __byte_perm(a, b, c));
  CHECK("__half_raw", d = __half_raw(__hneg(__half(__half_raw{uint16_t(a % 0x7C00)}))).x);
  CHECK("bfloat16",
        d = __bfloat16_as_ushort(__hmax(__float2bfloat16(x) * __float2bfloat16(y), CUDART_INF_BF16 * nv_bfloat16(-1))));
  CHECK("bfloat162",
        d = __float_as_uint(__bfloat1622float2(__hadd2(__floats2bfloat162_rn(x, y), __float2bfloat162_rn(y))).x));
  CHECK("fp8", d = __nv_fp8_e4m3(x).__x + 256 * __nv_fp8_e5m2(y).__x);
  CHECK("fp8 without saturation", d = __nv_cvt_float_to_fp8(x, __NV_NOSAT, __NV_E4M3) % 128 +
                                      256 * (__nv_cvt_float_to_fp8(isnan(y) ? 0 : y, __NV_NOSAT, __NV_E5M2)));
  CHECK("fp8x4", d = __float_as_uint(__nv_fp8x4_e4m3(make_float4(0, 1, a % 500, 2)).operator float4().z));
}

/// %0 to %3 are words of `r`, and %4 is this lane's 16 bytes of shared memory. d covers `r` and the tile.
#define MOVES(text)                                                                                          \
  CHECK(text, tile[lane] = buffer[lane] = make_uint4(a, b, c, ~a); Word r[4] = {b, ~c, a, c}; __syncwarp();  \
        asm volatile("{ .reg .pred p; .reg .b64 wide;\n" text "; }" : "+r"(r[0]), "+r"(r[1]), "+r"(r[2]),    \
                     "+r"(r[3]) : "r"(shared_address(&tile[lane * 5 % 32])), "l"(&buffer[lane]) : "memory"); \
        __syncwarp();                                                                                        \
        d = digest(make_uint4(r[0], r[1], r[2], r[3])) + 3 * digest(tile[lane]) + 5 * digest(buffer[lane]))

__device__ Word digest(uint4 four) { return mix(mix(mix(four.x) + four.y) + four.z) + four.w; }

__global__ void moves(uint4* buffer) {
  __shared__ uint4 tile[32];
  const Word lane = threadIdx.x;
  MOVES("ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%0}, [%4]");
  MOVES("ldmatrix.sync.aligned.x2.m8n8.shared::cta.b16 {%0, %1}, [%4]");
  MOVES("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4]");
  MOVES("ldmatrix.sync.aligned.m8n8.x1.trans.shared.b16 {%0}, [%4]");
  MOVES("ldmatrix.sync.aligned.x2.trans.m8n8.shared.b16 {%0, %1}, [%4]");
  MOVES(
      "cvt.u64.u32 wide, %4; cvta.shared.u64 wide, wide; ldmatrix.sync.aligned.m8n8.x4.trans.b16 {%0, %1, %2, %3}, "
      "[wide]");
  MOVES("stmatrix.sync.aligned.m8n8.x1.shared.b16 [%4], {%0}");
  MOVES("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%4], {%0, %1}");
  MOVES("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%4], {%0, %1, %2, %3}");
  MOVES("stmatrix.sync.aligned.m8n8.x4.trans.shared.b16 [%4], {%0, %1, %2, %3}");
  MOVES("ld.shared.v2.u32 {%0, %1}, [%4+8]; ld.shared.s8 %2, [%4 + 3]; st.shared.u16 [%4], %3");
  MOVES("ld.global.L1::no_allocate.L2::128B.v4.u32 {%3, %2, %1, %0}, [%5]; st.global.cs.v2.b32 [%5], {%0, %1}");
  MOVES(".reg .b128 all; mov.b64 wide, {%0, %1}; mov.b128 all, {wide, wide}; st.global.b128 [%5], all");
  MOVES("atom.global.max.s32 %1, [%5], %0; red.shared.add.u32 [%4], %2; atom.cas.b32 %3, [%5+8], %3, 1");
  MOVES("cp.async.cg.shared.global.L2::128B [%4], [%5], 16; cp.async.wait_all");
  MOVES("cp.async.ca.shared.global [%4+8], [%5], 8; cp.async.ca.shared.global [%4], [%5+4], 4; cp.async.wait_all");
  MOVES(
      "rem.u32 %0, %0, 17; cp.async.cg.shared.global [%4], [%5], 16, %0; cp.async.commit_group; cp.async.wait_group 0");
  MOVES("setp.lt.u32 p, %0, %1; cp.async.cg.shared.global [%4], [%5], 16, p; cp.async.wait_all");
}

/// A is %4 to %7 and B is %8 and %9. `word` makes their registers, and `sum` those of C.
#define MMA(text, word, sum)                                                                             \
  CHECK("mma" text, Word r[4] = {sum(c), sum(c / 64), sum(c / 4096), sum(~c)};                           \
        asm("mma.sync.aligned" text ";" : "+r"(r[0]), "+r"(r[1]), "+r"(r[2]), "+r"(r[3]) : "r"(word(a)), \
            "r"(word(a / 64)), "r"(word(a / 4096)), "r"(word(~a)), "r"(word(b)), "r"(word(~b)));         \
        d = digest(make_uint4(r[0], r[1], r[2], r[3])))

#define FOUR "{%0, %1, %2, %3}"

__device__ Word whole(Word bits) { return __float_as_uint(int(bits % 16) - 7); }
__device__ Word in_e4m3(Word bits) { return (mix(bits) & 0x87878787) | 0x38383838; }
__device__ Word near_2000(Word bits) { return (bits & 0x03FF03FF) | 0x68006800; }

__global__ void products(float* buffer) {
  const Word lane = threadIdx.x;
  MMA(".m16n8k16.row.col.f32.f16.f16.f32 " FOUR ", {%4, %5, %6, %7}, {%8, %9}, " FOUR, small<half2>, whole);
  MMA(".m16n8k16.row.col.f32.bf16.bf16.f32 " FOUR ", {%4, %5, %6, %7}, {%8, %9}, {%3, %2, %1, %0}", small<nv_bfloat162>,
      whole);
  MMA(".m16n8k16.row.col.f16.f16.f16.f16 {%0, %1}, {%4, %5, %6, %7}, {%8, %9}, {%2, %3}", small<half2>, near_2000);
  MMA(".m16n8k8.row.col.f32.f16.f16.f32 " FOUR ", {%4, %5}, {%8}, " FOUR, small<half2>, whole);
  MMA(".m16n8k8.row.col.f16.f16.f16.f16 {%0, %1}, {%4, %5}, {%8}, {%0, %1}", small<half2>, small<half2>);
  MMA(".m16n8k8.row.col.f32.bf16.bf16.f32 " FOUR ", {%4, %5}, {%8}, " FOUR, small<nv_bfloat162>, whole);
  MMA(".m16n8k8.row.col.f32.tf32.tf32.f32 " FOUR ", {%4, %5, %6, %7}, {%8, %9}, " FOUR, whole, whole);
  MMA(".m16n8k32.row.col.f32.e4m3.e4m3.f32 " FOUR ", {%4, %5, %6, %7}, {%8, %9}, " FOUR, in_e4m3, whole);

  using namespace nvcuda::wmma;
  __shared__ __align__(32) Word tile[128];
  fragment<matrix_a, 16, 16, 16, nv_bfloat16, row_major> left;
  fragment<matrix_b, 16, 16, 16, nv_bfloat16, row_major> right;
  fragment<accumulator, 16, 16, 16, float> sums;
  CHECK("wmma in bf16", __syncwarp(); for (int i = 0; i < 4; ++i) tile[32 * i + lane] = small<nv_bfloat162>(a >> 6 * i);
        __syncwarp(); load_matrix_sync(left, (nv_bfloat16*)tile, 16); load_matrix_sync(right, (nv_bfloat16*)tile, 16);
        fill_fragment(sums, 1); mma_sync(sums, left, right, sums); store_matrix_sync(buffer, sums, 16, mem_row_major);
        __syncwarp(); d = __float_as_uint(buffer[b % 256]));
}

/// D is %0 to %7. %8 describes a tile of 64 × 64 that TMA has loaded, and %9 to %12 are A.
#define WGMMA(text)                                                                                               \
  CHECK("wgmma" text, float r[2][4] = {{1, 2, 3, 4}, {5, 6, 7, 8}}; pin_registers(r); wgmma_fence();              \
        asm volatile("wgmma.mma_async.sync.aligned" text ";" : "+f"(r[0][0]), "+f"(r[0][1]), "+f"(r[0][2]),       \
                     "+f"(r[0][3]), "+f"(r[1][0]), "+f"(r[1][1]), "+f"(r[1][2]), "+f"(r[1][3]) : "l"(descriptor), \
                     "r"(part[0]), "r"(part[1]), "r"(part[2]), "r"(part[3]));                                     \
        wgmma_commit(); wgmma_wait<0>(); pin_registers(r);                                                        \
        for (int i = 0; i < 8; ++i) d = mix(d + __float_as_uint(r[i / 4][i % 4])))

#define EIGHT "{%0, %1, %2, %3, %4, %5, %6, %7}"

__global__ void fill(Word* buffer) {
  buffer[blockIdx.x * 32 + threadIdx.x] = mix(blockIdx.x * 32 + threadIdx.x) & 0x80008000 ^ 0x40004000;
}

__global__ void hopper(const __grid_constant__ CUtensorMap map) {
  __shared__ __align__(1024) Word tile[64 * 32];
  __shared__ uint64_t full;
  const Word lane = threadIdx.x;
  if (lane == 0) {
    mbarrier_init(&full, 1);
    asm volatile("fence.mbarrier_init.release.cluster;");
    asm volatile("mbarrier.expect_tx.shared.b64 [%0], 8192;" ::"r"(shared_address(&full)));
    asm volatile(
        "cp.async.bulk.tensor.2d.shared::cluster.global.tile.mbarrier::complete_tx::bytes [%0], [%1, {8, -3}], [%2];" ::
            "r"(shared_address(tile)),
        "l"(&map), "r"(shared_address(&full))
        : "memory");
    mbarrier_arrive(&full);
  }
  asm volatile("bar.sync 0;" ::: "memory");
  mbarrier_wait(&full, 0);
  CHECK("a box in two dimensions", d = tile[a % 2048]);

  const uint64_t descriptor = shared_address(tile) / 16 | 64ULL << 32 | 1ULL << 62;
  const Word part[4] = {0x4000C000, 0x40004000 * (lane % 2), 0xC0000000, 0x4000 * (lane % 3 % 2)};
  WGMMA(".m64n16k16.f32.f16.f16 " EIGHT ", %8, %8, 1, 1, 1, 0, 0");
  WGMMA(".m64n16k16.f32.bf16.bf16 " EIGHT ", %8, %8, 0, 1, 1, 1, 0");
  WGMMA(".m64n16k16.f32.f16.f16 " EIGHT ", %8, %8, 1, 1, 1, 0, 1");
  WGMMA(".m64n16k16.f32.bf16.bf16 " EIGHT ", {%9, %10, %11, %12}, %8, 1, 1, 1, 0");
  WGMMA(".m64n16k16.f32.f16.f16 " EIGHT ", {%12, %10, %11, %9}, %8, 1, 1, 1, 1");
  WGMMA(".m64n16k32.f32.e4m3.e4m3 " EIGHT ", {%9, %10, %11, %12}, %8, 1, 1, 1");
}

void attention(const __half*, const __half*, const __half*, __half*, int, int, int, int, bool) {
  Word* buffer = nullptr;
  cudaMalloc(&buffer, 64 * 64 * 2);
  arithmetic<<<1, 32>>>();
  moves<<<1, 32>>>(reinterpret_cast<uint4*>(buffer));
  products<<<1, 32>>>(reinterpret_cast<float*>(buffer));
  fill<<<64, 32>>>(buffer);

  const cuuint64_t extents[] = {64, 64}, strides[] = {128};
  const cuuint32_t box[] = {64, 64}, steps[] = {1, 1};
  CUtensorMap map;
  tensor_map_encoder()(&map, CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 2, buffer, extents, strides, box, steps,
                       CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_NONE,
                       CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  hopper<<<1, 128>>>(map);
  cudaFree(buffer);
}
