// mbarrier, TMA and wgmma.
#include <numeric>
#include <vector>

#include "ptx/tma.cuh"
#include "ptx/warp.cuh"
#include "ptx/wgmma.cuh"
#include "run.h"

namespace flashladder::test {
namespace {

constexpr int kBoxBytes = 64 * 128;

Shared<Half> tile() { return {shared_memory()}; }
MBarrier full() { return {shared_memory() + kSharedBytes - 16}; }
MBarrier empty() { return full() + 1; }

/// 10 rows of 72 elements that count up from 1, in boxes of 64 rows.
const TensorMap& map() {
  static std::vector<uint16_t> data(std::size_t{10} * 72);
  static const TensorMap counting = [] {
    std::iota(data.begin(), data.end(), 1);
    return make_tensor_map({data.data(), DType::fp16, {1, 1, 10, 72}, Strides{0, 0, 72}}, 64);
  }();
  return counting;
}

void init_barriers(bool fence = true, bool sync = true) {
  if (thread() == 0) {
    mbarrier_init(full(), 1);
    mbarrier_init(empty(), 1);
  }
  if (fence) fence_proxy_async();
  if (sync) sync_block();
}

void load_tile(int row = 0, int col = 0, int expected_bytes = kBoxBytes) {
  mbarrier_arrive_expect_tx(full(), expected_bytes);
  tma_load(tile(), map(), 0, 0, row, col, full());
}

void fill_with_ones(bool fence = true) {
  for (int i = thread(); i < kBoxBytes / 4; i += 128) store(words() + i, packed_ones<Half>());
  if (fence) fence_proxy_async();
  sync_block();
}

struct Product {
  FragmentC d[8] = {};
  FragmentA<Half> a = {};

  void start(bool fence = true) {
    if (fence) wgmma_fence();
    wgmma_a_bt<64, Half>(d, Descriptor<Half>(tile(), 0), {tile(), 0}, true);
    wgmma_a_b<64, Half>(d, a, {tile(), 0}, true);
    wgmma_commit();
  }

  void compute() {
    start();
    wgmma_wait<0>();
  }
};

/// A block in which thread 0 has loaded a tile by `load`, and all have waited for it.
Body after_loading(const Body& load, const Body& then = [] {}) {
  return [=] {
    init_barriers();
    if (thread() == 0) load();
    mbarrier_wait(full(), 0);
    then();
  };
}

TEST(Tma, SwizzlesAndFillsWithZeros) {
  const auto at = [](int row, int chunk) { return load(tile() + (64 * row + 8 * chunk)).bits; };
  expect_clean(32, after_loading([] { load_tile(2, 16); },
                                 [&] {
                                   EXPECT_EQ(at(0, 0), 2 * 72 + 16 + 1);
                                   EXPECT_EQ(at(3, 1 ^ 3), 5 * 72 + 24 + 1);
                                   EXPECT_EQ(at(3, 7 ^ 3), 0);  // column 72
                                   EXPECT_EQ(at(8, 0), 0);      // row 10
                                 }));
}

TEST(Tma, EveryReaderMustWait) {
  const auto kernel = [](bool right) {
    init_barriers();
    if (thread() == 0) load_tile();
    if (thread() < 32 || right) mbarrier_wait(full(), 0);
    load(words());
  };
  expect_needed(64, kernel, "race");
}

TEST(Tma, NeedsAFenceAndABarrierAfterInit) {
  const auto kernel = [](bool fence, bool sync) {
    init_barriers(fence, sync);
    if (thread() == 0) load_tile();
    mbarrier_wait(full(), 0);
  };
  expect_needed(64, [&](bool right) { kernel(right, true); }, "race/no-proxy-fence");
  const Body unsynced = [&] { kernel(true, false); };
  EXPECT_EQ(finding_of([&] { run(64, unsynced); }).id, "race/no-barrier");
  EXPECT_EQ(finding_of([&] { run(64, unsynced, {.seed = 1}); }).id, "bad operand/no-mbarrier");
}

TEST(Tma, WrongByteCounts) {
  expect_finding(32, after_loading([] { load_tile(0, 0, kBoxBytes + 16); }), "deadlock");
  expect_finding(32, after_loading([] { load_tile(0, 0, 0); }), "in flight/tma");
}

TEST(Tma, StoresOnlyAtTheWaitForWritesOrAtTheEnd) {
  for (const bool waits : {false, true}) {
    alignas(16) float global[4] = {};
    float seen = 0;
    run(1, [&] {
      const Shared<float> from{shared_memory()};
      for (int i = 0; i < 4; ++i) store(from + i, 1.0F);
      fence_proxy_async();
      tma_store(global, from, sizeof(global));
      waits ? tma_wait_for_writes() : tma_wait_for_reads();
      store(from, 2.0F);
      seen = global[0];
    });
    EXPECT_EQ(seen, waits ? 1 : 0);
    EXPECT_EQ(global[0], 1);
  }
}

TEST(Tma, BadOperands) {
  expect_finding(32, after_loading([] { load_tile(0, 4); }), "misaligned");
  expect_finding(32, after_loading([] { tma_load(tile() + 64, map(), 0, 0, 0, 0, full()); }), "misaligned");
  expect_finding(32, after_loading([] { tma_load(tile(), TensorMap{}, 0, 0, 0, 0, full()); }),
                 "bad operand/tensor-map");
  expect_error([] { make_tensor_map({map().data, DType::fp16, {1, 1, 2, 8}, Strides{0, 0, 12}}, 8); }, "24 bytes");
  expect_error([] { make_tensor_map({map().data, DType::fp16, {1, 1, 2, 8}, Strides{0, 0, 8}}, 257); }, "257 rows");
}

TEST(MBarrier, ANewOneHasEndedAPhaseOfParityOne) {
  const auto kernel = [](bool right) {
    init_barriers();
    mbarrier_wait(empty(), right ? 1 : 0);
  };
  expect_needed(32, kernel, "deadlock");
}

TEST(MBarrier, MustBeInitialised) {
  expect_finding(1, [] { mbarrier_wait(full(), 0); }, "bad operand/no-mbarrier");
  expect_finding(1, [] { mbarrier_init(full(), 1); }, "unsupported/card", 80);
}

TEST(Wgmma, GroupsLandInOrderAndArePoisonUntilThen) {
  expect_clean(128, [] {
    fill_with_ones();
    Product older, newer;
    newer.a[0] = packed_ones<Half>();  // half of each of the first 8 rows
    older.start();
    newer.start();
    EXPECT_TRUE(std::isnan(older.d[0][0]));
    wgmma_wait<1>();
    EXPECT_EQ(older.d[7][3], 16);
    EXPECT_TRUE(std::isnan(newer.d[0][0]));
    wgmma_wait<0>();
    EXPECT_EQ(newer.d[0][0], 24);
    EXPECT_EQ(newer.d[0][2], 16);
  });
}

TEST(Wgmma, RegistersMustNotChangeBeforeTheWait) {
  const auto kernel = [](void (*change)(Product&)) {
    return [=] {
      Product product;
      product.start();
      if (thread() == 70) change(product);
      wgmma_wait<0>();
    };
  };
  EXPECT_EQ(expect_finding(128, kernel([](Product& p) { p.d[3][1] *= 2; }), "race/wgmma-accumulator").thread, 70);
  EXPECT_EQ(expect_finding(128, kernel([](Product& p) { p.a[2].bits = 1; }), "race/wgmma-operand").thread, 70);
}

TEST(Wgmma, NeedsItsFenceAndItsWait) {
  const auto kernel = [](bool fence, bool wait) {
    Product product;
    product.compute();
    product.start(fence);
    if (wait) wgmma_wait<0>();
  };
  expect_needed(128, [&](bool right) { kernel(right, true); }, "race/no-wgmma-fence");
  expect_needed(128, [&](bool right) { kernel(true, right); }, "in flight/wgmma");
}

TEST(Wgmma, SeesStoresOnlyThroughAProxyFence) {
  const auto kernel = [](bool right) {
    fill_with_ones(right);
    Product().compute();
  };
  expect_needed(128, kernel, "race/no-proxy-fence");
}

TEST(Wgmma, OneThreadMayReleaseATileForAllButOnlyAfterTheWait) {
  const auto kernel = [](bool right) {
    init_barriers();
    if (thread() == 128) {
      mbarrier_wait(empty(), 0);
      load_tile();
      mbarrier_wait(full(), 0);
    }
    if (thread() >= 128) return;
    Product product;
    product.start();
    if (right) wgmma_wait<0>();
    mbarrier_arrive(empty(), thread() == 0);
    wgmma_wait<0>();
  };
  expect_needed(160, kernel, "race");
}

TEST(Wgmma, NeedsAWholeWarpgroupOfAnSm90) {
  const auto kernel = [](bool right) {
    if (right || thread() < 96) Product().compute();
  };
  expect_needed(128, kernel, "deadlock");
  expect_finding(96, [&] { kernel(true); }, "partial collective/warpgroup");
  expect_finding(128, [&] { kernel(true); }, "unsupported/card", 100);
}

TEST(Wgmma, BadDescriptors) {
  FragmentC d[8];
  const auto kernel = [&](int offset) {
    wgmma_fence();
    wgmma_a_bt<64, Half>(d, Descriptor<Half>(tile() + offset, 0), {tile(), 0}, false);
  };
  expect_finding(128, [&] { kernel(56); }, "misaligned");
  expect_finding(128, [&] { kernel(thread() % 2 * 16); }, "bad operand/descriptors");
}

TEST(Registers, ComeOnlyFromWhatOthersGiveUp) {
  const auto kernel = [](bool right) {  // 168 each at first
    if (thread() < 128) return right ? setmaxnreg_dec<40>() : setmaxnreg_dec<48>();
    setmaxnreg_inc<232>();
  };
  expect_needed(384, kernel, "deadlock");
  expect_finding(384, [] { setmaxnreg_inc<160>(); }, "bad operand/registers");
}

}  // namespace
}  // namespace flashladder::test
