// Counts, against values worked out from the definitions.
#include <array>

#include "ptx/cp_async.cuh"
#include "ptx/mma.cuh"
#include "ptx/tma.cuh"
#include "ptx/warp.cuh"
#include "ptx/wgmma.cuh"
#include "run.h"

namespace flashladder::test {
namespace {

using emulation::Counts;
using Four = Vector<int, 4>;

Counts count(int threads, const Body& kernel, int sm = 90, int blocks = 1) {
  Counts counts, reversed;
  run(threads, kernel, {sm, 0, &counts}, blocks);
  run(threads, kernel, {sm, 1, &reversed}, blocks);
  EXPECT_TRUE(counts == reversed);
  return counts;
}

/// Of one load by a warp whose lanes are `stride` words apart.
template <class Value>
int64_t conflicts(int stride) {
  const Counts counts = count(32, [=] { load_as<Value>(words() + thread() * stride); });
  EXPECT_EQ(counts.shared_accesses, 1);
  return counts.bank_conflicts;
}

TEST(Counts, BankConflicts) {
  EXPECT_EQ(conflicts<int>(0), 0);  // a broadcast
  EXPECT_EQ(conflicts<int>(1), 0);
  EXPECT_EQ(conflicts<int>(2), 1);
  EXPECT_EQ(conflicts<int>(32), 31);
  EXPECT_EQ(conflicts<int>(33), 0);
  EXPECT_EQ((conflicts<Vector<int, 2>>(2)), 0);
  EXPECT_EQ((conflicts<Vector<int, 2>>(32)), 2 * 15);
  EXPECT_EQ(conflicts<Four>(4), 0);
  EXPECT_EQ(conflicts<Four>(8), 4 * 1);
}

TEST(Counts, ASwizzleRemovesTheConflictsOfLdmatrix) {
  EXPECT_EQ(count(32, [] { ldmatrix(words() + 32 * thread()); }).bank_conflicts, 4 * 7);
  EXPECT_EQ(count(32, [] { ldmatrix(words() + (32 * thread() + thread() % 8 * 4)); }).bank_conflicts, 0);
}

TEST(Counts, LoopsAndBranchesArePutBackTogether) {
  const Counts counts = count(64, [] {
    if (thread() % 32 < 4) store(words() + (1024 + 32 * thread()), 0);                 // 3 conflicts
    for (int stride = 1; stride <= 4; stride *= 2) load(words() + thread() * stride);  // 0, 1 and 3
  });
  EXPECT_EQ(counts.shared_accesses, 2 * 4);
  EXPECT_EQ(counts.bank_conflicts, 2 * 7);
}

TEST(Counts, GlobalBytesOfEveryBlock) {
  const Four from{};
  std::array<int, std::size_t{5} * 32> to{};
  const auto kernel = [&] {
    store(&to[blockIdx.x * 32 + thread()], load_as<Four>(from.reg)[0]);
    cp_async(words() + 4 * thread(), from.reg, thread() < 10);
  };
  for (const int sm : {75, 80}) {
    const Counts expected{
        .global_bytes_read = 5 * (32 + 10) * 16, .global_bytes_written = 5 * 32 * 4, .shared_accesses = 5};
    EXPECT_TRUE(count(32, kernel, sm, 5) == expected) << "sm_" << sm;
  }
}

TEST(Counts, TmaReadsOnlyWhatIsInsideTheTensor) {
  const std::array<Four, 15> data{};
  const TensorMap map = make_tensor_map({data.data(), DType::fp16, {1, 1, 5, 24}, Strides{0, 0, 24}}, 8);
  const auto kernel = [&] {
    const MBarrier landed{shared_memory() + 1024};
    mbarrier_init(landed, 1);
    fence_proxy_async();
    mbarrier_arrive_expect_tx(landed, 1024);
    tma_load(words(), map, 0, 0, 2, 0, landed);
    mbarrier_wait(landed, 0);
  };
  EXPECT_TRUE(count(1, kernel) == Counts{.global_bytes_read = 3 * 24 * 2});
}

TEST(Counts, Arithmetic) {
  const auto fp16 = [] {
    FragmentC c{};
    mma_m16n8k16(c, FragmentA<Half>{}, FragmentB<Half>{});
    fast_exp2(c[0]);
  };
  EXPECT_TRUE(count(64, fp16) == (Counts{.mmas = 2, .mma_flops = 2 * 4096, .exp2s = 64}));
  EXPECT_TRUE(count(64, fp16, 75) == (Counts{.mmas = 4, .mma_flops = 2 * 4096, .exp2s = 64}));
  EXPECT_TRUE(count(32, [] { mma_m16n8k8_tf32({}, {}, {}); }) == (Counts{.mmas = 1, .mma_flops = 2048}));

  const auto warpgroup = [] {
    FragmentC d[9] = {};
    const FragmentA<Half> a{};
    wgmma_fence();
    wgmma_a_b<72, Half>(d, a, {{shared_memory()}, 2048}, false);
    wgmma_commit();
    wgmma_wait<0>();
  };
  EXPECT_TRUE(count(256, warpgroup) == (Counts{.mmas = 2, .mma_flops = 2 * (2 * 64 * 72 * 16)}));
}

TEST(Counts, ShufflesAndBarriers) {
  const auto kernel = [] {
    for (int distance = 1; distance <= 4; distance *= 2) shuffle_xor(thread(), distance);
    sync_block();
  };
  EXPECT_TRUE(count(64, kernel) == (Counts{.shuffles = 2 * 3, .barriers = 2}));
}

TEST(Counts, ReadsBesideACopy) {
  const Four from{};
  const Counts counts = count(32, [&] {
    cp_async(words() + 4 * thread(), from.reg);
    load(words() + 1024);
    ldmatrix(words() + 1024);
    cp_async_wait_all();
    load(words() + 1024);
  });
  EXPECT_EQ(counts.overlapped_reads, 2 * 32);
  EXPECT_EQ(counts.exposed_reads, 32);
}

TEST(Counts, Exp2sBesideAWgmma) {
  const Counts counts = count(128, [] {
    FragmentC d[9] = {};
    const FragmentA<Half> a{};
    fast_exp2(0);
    wgmma_fence();
    wgmma_a_b<72, Half>(d, a, {{shared_memory()}, 2048}, false);
    wgmma_commit();
    fast_exp2(0);
    wgmma_wait<0>();
    fast_exp2(0);
  });
  EXPECT_EQ(counts.exp2s, 3 * 128);
  EXPECT_EQ(counts.overlapped_exp2s, 128);
}

}  // namespace
}  // namespace flashladder::test
