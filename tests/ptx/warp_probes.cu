// Probes of the instructions that every card has, or has a fallback for.
#include "probe.cuh"
#include "ptx/cp_async.cuh"
#include "ptx/mma.cuh"
#include "ptx/red.cuh"
#include "ptx/warp.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {
namespace probes {

constexpr int kThreads = 64;  // two warps, so that a lane is not a thread
constexpr int kWordsEach = test::kInputWords / kThreads;

__global__ void shuffles(const Buffers io) {
  Results out(io);
  const auto value = take<uint32_t>(io.operands, 0);
  for (int lane = 0; lane < kWarpSize; ++lane) {
    out.put(shuffle_xor(value, lane));
    out.put(shuffle(value, lane));
    out.put(shuffle_in_pair(value, lane % 2));
    out.put(shuffle(value, take<int>(io.operands, 1 + lane) & 63));  // each lane's own source, which may wrap around
  }
}

__global__ void votes(const Buffers io) {
  Results out(io);
  for (int i = 0; i < 64; ++i) {
    const bool condition = take<uint32_t>(io.operands, i) % (1 + 2 * i) == 0;  // true for all lanes, down to none
    out.put(ballot(condition));
    out.put(any_lane(condition) ? 1 : 0);
  }
}

__global__ void maxima(const Buffers io) {
  Results out(io);
  for (int i = 0; i < 64; ++i) {
    const auto x = take<Vector<int, 4>>(io.operands, i);
    out.put(max3(x[0], x[1], x[2]));
    out.put(redux_max(x[3]));
    out.put(redux_max(x[3] | INT32_MIN));
  }
}

/// Warp 0 hands words to warp 1 through a named barrier, and gets them back through the block's.
__global__ void barriers(const Buffers io) {
  const Shared<uint32_t> words = shared_words();
  if (thread() < kWarpSize) {
    store(words + thread(), take<uint32_t>(io.operands, 0));
    bar_arrive(15, kThreads);
  } else {
    bar_sync(15, kThreads);
    store(words + thread(), ~load(words + (kThreads - 1 - thread())));
  }
  sync_block();
  Results(io).put(load(words + (thread() + kWarpSize) % kThreads));
}

__global__ void warp_barriers(const Buffers io) {
  store(shared_words() + thread(), take<uint32_t>(io.operands, 0));
  sync_warp();
  Results(io).put(load(shared_words() + (thread() ^ (kWarpSize - 1))));
}

__global__ void streaming_stores(const Buffers io) {
  Half* const to = reinterpret_cast<Half*>(io.results) + (kThreads - 1 - thread()) * kChunkElements;
  store_streaming(to, take<Chunk<Half>>(io.operands, 0));
}

/// Eight threads add to each sum. The terms are small integers, so their order cannot show, and a subnormal is dropped.
__global__ void reductions(const Buffers io) {
  float* const sums = reinterpret_cast<float*>(io.results);
  store(sums + thread(), 0.0F);
  sync_block();
  red_add(sums + thread() % 8, static_cast<float>(take<int>(io.operands, 0) % 1024));
  red_add(sums + 8 + thread() % 8, 0x1p-140F);
}

__global__ void loads_and_stores(const Buffers io) {
  using Four = Vector<uint32_t, 4>;
  store(shared_words() + 4 * thread(), take<Four>(io.operands, 0));
  sync_block();
  Results out(io);
  const int other = kThreads - 1 - thread();
  out.put(load(shared_words() + other));
  out.put(load_as<Vector<uint32_t, 2>>(shared_words() + 2 * other));
  out.put(load_as<Four>(shared_words() + 4 * other));
}

__global__ void async_copies(const Buffers io) {
  fill_shared(io, 4 * kThreads);  // so that a copy that writes nothing differs from one that writes zeros
  sync_block();
  const Shared<Half> to = Shared<Half>{shared_memory()} + thread() * kChunkElements;
  cp_async(to, reinterpret_cast<const Half*>(io.operands + 1024 + 12 * thread()), thread() % 3 != 0);
  cp_async_wait_all();
  sync_block();
  Results(io).put(load_as<Chunk<Half>>(shared_words() + 4 * (kThreads - 1 - thread())));
}

/// Three groups, each read as soon as a wait has covered it.
__global__ void copy_groups(const Buffers io) {
  const Shared<Half> mine = Shared<Half>{shared_memory()} + thread() * kChunkElements;
  constexpr int kApart = kThreads * kChunkElements;
  for (int group = 0; group < 3; ++group) {
    cp_async_streaming(mine + group * kApart, reinterpret_cast<const Half*>(io.operands + 1024 * group + 4 * thread()),
                       thread() % 5 != 1);
    cp_async_commit();
  }
  Results out(io);
  for (int group = 0; group < 3; ++group) {
    cp_async_wait(2 - group);
    out.put(load_as<Chunk<Half>>(mine + group * kApart));
  }
}

/// The threads get their tickets in any order, but each ticket once.
__global__ void tickets(const Buffers io) {
  int* const words = reinterpret_cast<int*>(io.results);
  if (thread() == 0) store(words, 0);
  sync_block();
  const int ticket = atomic_increment(words);
  store(words + 1 + ticket, ticket);
}

__global__ void matrix_loads(const Buffers io) {
  fill_shared(io, 4 * 256);
  sync_block();
  Results out(io);
  for (int i = 0; i < 8; ++i) {
    const Shared<Half> row = Shared<Half>{shared_memory()} + (take<int>(io.operands, i) & 255) * kChunkElements;
    out.put(ldmatrix(row));
    out.put(ldmatrix_trans(row));
  }
}

template <class T>
__global__ void packs(const Buffers io) {
  Results out(io);
  for (int i = 0; i < kWordsEach; i += 2)
    out.put(pack<T>(take<float>(io.operands, i), take<float>(io.operands, i + 1)));
}

template <class T>
__global__ void unpacks(const Buffers io) {
  Results out(io);
  for (int i = 0; i < kWordsEach; ++i) out.put(unpack(take<Packed<T>>(io.operands, i)));
}

__global__ void fp8_packs(const Buffers io) {
  Results out(io);
  for (int i = 0; i < kWordsEach / 4; ++i) {
    const auto x = take<Vector<float, 4>>(io.operands, i);
    out.put(pack_e4m3(x[0], x[1], x[2], x[3]));
  }
}

__global__ void permutations(const Buffers io) {
  Results out(io);
  for (int i = 0; i < 64; ++i) {
    const auto x = take<Vector<uint32_t, 4>>(io.operands, i);
    out.put(prmt(x[0], x[1], x[2] & 0x7777));
  }
}

__global__ void exp2s(const Buffers io) {
  Results out(io);
  for (int i = 0; i < kWordsEach; ++i) out.put(bits_of(fast_exp2(float_from_bits(take<int>(io.operands, i)))));
}

/// Of 2^8 and more, where an ulp of the result exceeds the instruction's absolute error.
__global__ void log2s(const Buffers io) {
  Results out(io);
  for (int i = 0; i < kWordsEach; ++i) {
    const float exponent = 8 + fminf(fabsf(float_from_bits(take<int>(io.operands, i))), 100);
    out.put(bits_of(fast_log2(fast_exp2(exponent))));
  }
}

constexpr int kProducts = 64;

template <class T>
__global__ void mmas(const Buffers io) {
  Results out(io);
  for (int i = 0; i < kProducts; ++i) {
    auto c = take<FragmentC>(io.addends, i);
    mma_m16n8k16(c, take<FragmentA<T>>(io.operands, i), take<FragmentB<T>>(io.operands, 2 * kProducts + i));
    out.put(c);
  }
}

__global__ void tf32_mmas(const Buffers io) {
  Results out(io);
  for (int i = 0; i < kProducts; ++i) {
    out.put(mma_m16n8k8_tf32(take<Vector<float, 4>>(io.operands, i),
                             take<Vector<float, 2>>(io.operands, 2 * kProducts + i), take<FragmentC>(io.addends, i)));
  }
}

}  // namespace probes

std::vector<test::Probe> warp_probes() {
  using namespace probes;
  const auto run = [](void (*kernel)(Buffers)) { return one_block(kernel, kThreads, 4 * kKiB); };
  return {
      {"shuffle", Operands::any_bits, run(shuffles)},
      {"vote", Operands::any_bits, run(votes)},
      {"max3_and_redux", Operands::any_bits, run(maxima)},
      {"barrier", Operands::any_bits, run(barriers)},
      {"sync_warp", Operands::any_bits, run(warp_barriers)},
      {"red_add", Operands::any_bits, run(reductions)},
      {"store_streaming", Operands::any_bits, run(streaming_stores)},
      {"load_and_store", Operands::any_bits, run(loads_and_stores)},
      {"cp_async", Operands::any_bits, run(async_copies)},
      {"cp_async_groups", Operands::any_bits, run(copy_groups)},
      {"atomic_increment", Operands::any_bits, run(tickets)},
      {"ldmatrix", Operands::any_bits, run(matrix_loads)},
      {"pack_fp16", Operands::floats_to_round, run(packs<Half>)},
      {"pack_bf16", Operands::floats_to_round, run(packs<BFloat16>), 80},
      {"unpack_fp16", Operands::every_16_bits, run(unpacks<Half>)},
      {"unpack_bf16", Operands::every_16_bits, run(unpacks<BFloat16>)},
      {"pack_e4m3", Operands::floats_to_round, run(fp8_packs), 89},
      {"prmt", Operands::any_bits, run(permutations)},
      {"exp2", Operands::exponents, run(exp2s)},
      {"log2", Operands::exponents, run(log2s)},
      {"mma_fp16", Operands::fp16_matrices, run(mmas<Half>)},
      {"mma_bf16", Operands::bf16_matrices, run(mmas<BFloat16>), 80},
      {"mma_m16n8k8_tf32", Operands::tf32_matrices, run(tf32_mmas), 80},
  };
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND
