// Probes of stmatrix, TMA, mbarrier and wgmma.
#include "probe.cuh"
#include "ptx/mma.cuh"
#include "ptx/red.cuh"
#include "ptx/tma.cuh"
#include "ptx/warp.cuh"
#include "ptx/wgmma.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {
namespace probes {

constexpr int kWarpgroup = 128;
constexpr int kRowBytes = 128;
constexpr int kOperandBytes = 40 * kKiB;

/// Transposes tiles of FP8 as pairs of bytes, and stores their rows in another order.
__global__ void matrix_stores(const Buffers io) {
  fill_shared(io, 4 * kWarpgroup);
  sync_block();
  const Shared<E4M3> from{shared_memory()}, to = from + 16 * kWarpgroup;
  stmatrix(to + 16 * (thread() * 37 % kWarpgroup), ldmatrix_trans(from + 16 * thread()));
  sync_block();
  Results(io).put(load_as<Chunk<E4M3>>(to + 16 * thread()));
}

/// Which lane is elected is not promised, so this only counts them.
__global__ void election(const Buffers io) {
  const uint32_t elected = ballot(elect_one());
  Results(io).put(elected != 0 && (elected & (elected - 1)) == 0 ? 1 : 0);
}

struct Copy {
  TensorMap map;
  Buffers io;
  int box_rows;
};

/// Writes out shared memory as it lies after each of several boxes, which take one mbarrier through as many phases.
template <class T>
__global__ void box_copies(const __grid_constant__ Copy in) {
  const int bytes = in.box_rows * kRowBytes;
  const MBarrier landed{shared_memory() + kOperandBytes};
  if (thread() == 0) mbarrier_init(landed, 1);
  fence_proxy_async();

  // Inside the tensor; past its rows; past its columns; past both; then twice wholly outside.
  constexpr int kCols = kRowBytes / sizeof(T);
  const int rows[] = {0, 90, 3, 99, 100, 0}, cols[] = {0, 0, kCols, kCols, 0, 2 * kCols};
  Results out(in.io);
  for (int box = 0; box < 6; ++box) {
    sync_block();
    if (thread() == 0) {
      mbarrier_arrive_expect_tx(landed, bytes);
      tma_load(Shared<T>{shared_memory()}, in.map, box % 2, box % 3, rows[box], cols[box], landed);
    }
    mbarrier_wait(landed, box % 2);
    for (int i = thread(); i < bytes / 4; i += kWarpgroup) out.put(load(shared_words() + i));
  }
}

template <class T = Half>
test::Launcher copy_boxes(int box_rows, Strides strides, int dim = 72) {
  return [=](const Call& call, const Buffers& io) {
    const TensorMap map =
        make_tensor_map({io.operands, kIsFp8<T> ? DType::fp8 : DType::fp16, {2, 3, 100, dim}, strides}, box_rows);
    launch(call, box_copies<T>, {1, kWarpgroup, kOperandBytes + 8}, Copy{map, io, box_rows});
  };
}

/// Each warp adds 32 whole numbers to the same 32 sums, twice from the same place. Each thread then sets a flag.
__global__ void bulk_reductions(const Buffers io) {
  float* const sums = reinterpret_cast<float*>(io.results);
  if (thread() < kWarpSize) store(sums + thread(), 0.0F);
  sync_block();
  const Shared<float> mine = Shared<float>{shared_memory()} + thread();
  for (int round = 0; round < 2; ++round) {
    store(mine, static_cast<float>(take<int>(io.operands, round) % 1024));
    fence_proxy_async();
    sync_warp();
    if (thread() % kWarpSize == 0) tma_reduce_add(sums, mine, kWarpSize * sizeof(float));
    tma_wait_for_reads();
    sync_warp();
  }
  int* const done = reinterpret_cast<int*>(sums) + kWarpSize + thread();
  tma_wait_for_writes();
  st_release(done, thread() + 1);
  ld_acquire_until(done, thread() + 1);
  store(done, 2 * ld_acquire(done));

  float* const copy = sums + 2 * kWarpgroup + 4 * thread();
  if (thread() % kWarpSize == 0) tma_store(copy, mine, kWarpSize * sizeof(float));
  tma_wait_for_writes();
  sync_warp();
  if (thread() % kWarpSize < 8) red_add(copy, FragmentC{1, 2, 3, 4});
}

__device__ inline void fill_operands(const Buffers& io) {
  fill_shared(io, kOperandBytes / 4);
  fence_proxy_async();
  sync_block();
}

/// An accumulator that starts from the addends.
template <int N>
struct Sums {
  FragmentC d[N / 8];

  __device__ explicit Sums(const Buffers& io) {
#pragma unroll
    for (int i = 0; i < N / 8; ++i) {
      d[i] = take<FragmentC>(io.addends, i);
      pin_registers(d[i]);
    }
  }

  __device__ void put(Results& out) {
#pragma unroll
    for (FragmentC& fragment : d) {
      pin_registers(fragment);
      out.put(fragment);
    }
  }
};

/// Four steps along the rows of a panel. A is the first 64 rows of shared memory, and B follows.
template <int N, class T>
__device__ void start_a_bt(Sums<N>& sums, bool accumulate) {
  const Descriptor<T> a(Shared<T>{shared_memory()}, 0), b = a.advanced(64 * kRowBytes);
  wgmma_fence();
#pragma unroll
  for (int step = 0; step < 4; ++step) {
    wgmma_a_bt<N>(sums.d, a.advanced(32 * step), b.advanced(32 * step), accumulate || step > 0);
  }
  wgmma_commit();
}

/// Two steps down panels that are 5 KiB apart, or in FP8, where B is transposed, along the rows of one.
template <int N, class T>
__device__ void start_a_b(Sums<N>& sums, FragmentA<T> (&a)[2], bool accumulate) {
  const Descriptor<T> b(Shared<T>{shared_memory() + kKiB}, 5 * kKiB);
  pin_registers(a[0]);
  pin_registers(a[1]);
  wgmma_fence();
  if constexpr (kIsFp8<T>) {
    wgmma_a_bt<N>(sums.d, a[0], b, accumulate);
    wgmma_a_bt<N>(sums.d, a[1], b.advanced(32), true);
  } else {
    wgmma_a_b<N>(sums.d, a[0], b, accumulate);
    wgmma_a_b<N>(sums.d, a[1], b.advanced(16 * kRowBytes), true);
  }
  wgmma_commit();
}

template <int N, class T>
__global__ void __launch_bounds__(kWarpgroup) a_bt(const Buffers io) {
  fill_operands(io);
  Results out(io);
  for (int keep = 0; keep < 2; ++keep) {
    Sums<N> sums(io);
    start_a_bt<N, T>(sums, keep == 1);
    wgmma_wait<0>();
    sums.put(out);
  }
}

template <int N, class T>
__global__ void __launch_bounds__(kWarpgroup) a_b(const Buffers io) {
  fill_operands(io);
  Results out(io);
  FragmentA<T> a[2] = {take<FragmentA<T>>(io.operands, 50), take<FragmentA<T>>(io.operands, 51)};
  for (int keep = 0; keep < 2; ++keep) {
    Sums<N> sums(io);
    start_a_b(sums, a, keep == 1);
    wgmma_wait<0>();
    sums.put(out);
  }
}

/// The forms that only the backward pass uses: A transposed in shared memory, the same with a B that starts in the
/// middle of its rows, and A in registers with Bᵀ.
template <class T>
__global__ void __launch_bounds__(kWarpgroup) backward_forms(const Buffers io) {
  fill_operands(io);
  Results out(io);
  const Descriptor<T> a(Shared<T>{shared_memory()}, 0), b = a.advanced(64 * kRowBytes);
  FragmentA<T> held = take<FragmentA<T>>(io.operands, 50);
  Sums<64> transposed(io), from_registers(io);
  Sums<32> right_half(io);
  pin_registers(held);
  wgmma_fence();
  wgmma_at_b<64>(transposed.d, a, b, false);
  wgmma_at_b<64>(transposed.d, a.advanced(16 * kRowBytes), b.advanced(32 * kRowBytes), true);
  wgmma_at_b<32>(right_half.d, a, b.advanced(kRowBytes / 2), false);
  wgmma_a_bt<64>(from_registers.d, held, b.advanced(32), true);
  wgmma_commit();
  wgmma_wait<0>();
  transposed.put(out);
  right_half.put(out);
  from_registers.put(out);
}

/// One wgmma for each sum, with the same a in every row of A and the same b in all of B.
__global__ void __launch_bounds__(kWarpgroup) fp8_sums(const Buffers io) {
  Results out(io);
  for (int i = 0; i < test::kFp8Sums; ++i) {
    const uint32_t* const words = io.operands + i * test::kFp8SumWords;
    sync_block();
    for (int word = thread(); word < kKiB / 4; word += kWarpgroup) store(shared_words() + word, load(words + 8));
    fence_proxy_async();
    sync_block();

    const Packed<E4M3> left{load(words + thread() % 4)}, right{load(words + 4 + thread() % 4)};
    const float c = load(io.addends + i);
    FragmentA<E4M3> a = {left, left, right, right};
    FragmentC d = {c, c, c, c};
    pin_registers(a);
    pin_registers(d);
    wgmma_fence();
    wgmma_a_bt<8>(&d, a, Descriptor<E4M3>({shared_memory()}, 0), true);
    wgmma_commit();
    wgmma_wait<0>();
    pin_registers(d);
    out.put(d[0]);
  }
}

/// Two consumers take the registers of a third warpgroup, and each has two groups in flight. Then one thread of each
/// warp arrives at an mbarrier, for which the third waits.
__global__ void __launch_bounds__(3 * kWarpgroup, 1) pipeline(const Buffers io) {
  const MBarrier done{shared_memory() + kOperandBytes};
  if (thread() == 0) {
    mbarrier_init(done, 2 * kWarpgroup / kWarpSize);
    mbarrier_wait(done, 1);  // returns at once
  }
  fill_operands(io);
  Results out(io);
  if (shuffle(thread() / kWarpgroup, 0) == 0) {
    setmaxnreg_dec<40>();
    mbarrier_wait(done, 0);
    out.put(1.0F);
  } else {
    setmaxnreg_inc<232>();
    FragmentA<Half> a[2] = {take<FragmentA<Half>>(io.operands, 20), take<FragmentA<Half>>(io.operands, 21)};
    Sums<128> older(io);
    Sums<72> newer(io);
    start_a_bt<128, Half>(older, false);
    start_a_b(newer, a, true);
    wgmma_wait<1>();
    older.put(out);
    wgmma_wait<0>();
    newer.put(out);
    mbarrier_arrive(done, thread() % kWarpSize == 0);
  }
}

template <class T>
void add_wgmmas(std::vector<test::Probe>& all, const std::string& type, Operands operands) {
  const auto add = [&](const char* name, void (*kernel)(Buffers)) {
    all.push_back({name + type, operands, one_block(kernel, kWarpgroup, kOperandBytes), 90});
  };
  add("wgmma_a_bt_n64_", a_bt<64, T>);
  add("wgmma_a_bt_n128_", a_bt<128, T>);
  add("wgmma_registers_n64_", a_b<64, T>);
  add("wgmma_registers_n72_", a_b<72, T>);
  add("wgmma_registers_n96_", a_b<96, T>);
  add("wgmma_registers_n128_", a_b<128, T>);
  add("wgmma_registers_n136_", a_b<136, T>);
  if constexpr (kIsFp8<T>) {
    add("wgmma_registers_n8_", a_b<8, T>);
    add("wgmma_registers_n104_", a_b<104, T>);
  } else {
    add("wgmma_a_bt_n32_", a_bt<32, T>);
    add("wgmma_a_bt_n96_", a_bt<96, T>);
    add("wgmma_backward_forms_", backward_forms<T>);
  }
}

}  // namespace probes

std::vector<test::Probe> hopper_probes() {
  using namespace probes;
  std::vector<test::Probe> all;
  add_wgmmas<Half>(all, "fp16", Operands::fp16_matrices);
  add_wgmmas<BFloat16>(all, "bf16", Operands::bf16_matrices);
  add_wgmmas<E4M3>(all, "fp8", Operands::fp8_matrices);
  all.push_back({"adder_fp8", Operands::fp8_sums, one_block(fp8_sums, kWarpgroup, kKiB), 90});
  all.push_back({"stmatrix", Operands::any_bits, one_block(matrix_stores, kWarpgroup, 4 * kKiB), 90});
  all.push_back({"elect", Operands::any_bits, one_block(election, kWarpgroup, kKiB), 90});

  // These come last, because only a kernel that waits at an mbarrier or for registers can hang.
  all.push_back({"tma_contiguous", Operands::any_bits, copy_boxes(64, {21'600, 7'200, 72}), 90});
  all.push_back({"tma_strided", Operands::any_bits, copy_boxes(192, {25'000, 80, 240}), 90});
  all.push_back({"tma_broadcast", Operands::any_bits, copy_boxes(128, {0, 0, 72}), 90});
  all.push_back({"tma_dim_64_fp8", Operands::any_bits, copy_boxes<E4M3>(128, {19'200, 6'400, 64}, 64), 90});
  all.push_back({"tma_dim_144_fp8", Operands::any_bits, copy_boxes<E4M3>(96, {50'000, 160, 480}, 144), 90});
  all.push_back({"tma_reduce_add", Operands::any_bits, one_block(bulk_reductions, kWarpgroup, kKiB), 90});
  all.push_back({"pipeline", Operands::fp16_matrices, one_block(pipeline, 3 * kWarpgroup, kOperandBytes + 8), 90});
  return all;
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
