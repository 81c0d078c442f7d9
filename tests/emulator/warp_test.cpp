// Collectives, barriers, and the instructions that a card lacks.
#include "ptx/warp.cuh"

#include "ptx/mma.cuh"
#include "run.h"

namespace flashladder::test {
namespace {

TEST(Collective, PartOfAWarpHasExited) {
  const auto kernel = [] {
    if (thread() < 40) shuffle(1, 0);
  };
  EXPECT_EQ(expect_finding(64, kernel, "partial collective/missing-lanes").thread, 32);
}

TEST(Collective, AWarpIsNotFull) {
  expect_finding(20, [] { any_lane(true); }, "partial collective/missing-lanes");
}

TEST(Collective, LanesReachDifferentOnes) {
  const auto kernel = [] {
    if (thread() % 2 == 0) redux_max(1);
    sync_block();
  };
  expect_finding(32, kernel, "partial collective/different-instructions");
}

TEST(Collective, GivesEachLaneItsResult) {
  expect_clean(64, [] {
    const int first = thread() / 32 * 32;
    EXPECT_EQ(shuffle_xor(thread(), 5), thread() ^ 5);
    EXPECT_EQ(shuffle(thread(), 7), first + 7);
    EXPECT_EQ(ballot(thread() % 4 == 1), 0x2222'2222U);
    EXPECT_EQ(any_lane(thread() == 33), first == 32);
    EXPECT_EQ(redux_max(-thread()), -first);
  });
}

TEST(Barrier, ADeadlockSaysWhereEveryoneIs) {
  const Where where = Where::current();
  const auto kernel = [&] {
    if (thread() < 64) bar_sync(1, 96, where);
  };
  const emulation::Finding found = expect_finding(96, kernel, "deadlock/stuck");
  EXPECT_EQ(found.where, where);
  EXPECT_TRUE(mentions(found, "0 to 63") && mentions(found, "64 to 95")) << found.what();
}

TEST(Barrier, TheBlocksDoesNotWaitForWarpsThatHaveExited) {
  expect_clean(96, [] {
    if (thread() / 32 != 1) sync_block();
  });
}

TEST(Barrier, EachArrivalNeedsItsOwnRound) {
  const auto arrive = [](int times) {
    for (int i = 0; i < times; ++i) bar_arrive(1, 64);
  };
  expect_finding(32, [&] { arrive(1); }, "in flight/arrival");
  expect_finding(32, [&] { arrive(2); }, "race/arrives-twice");
}

TEST(Barrier, BadOperands) {
  expect_finding(32, [] { bar_sync(16, 32); }, "bad operand/barrier");
  expect_finding(32, [] { bar_sync(1, 20); }, "bad operand/barrier");
  expect_finding(64, [] { bar_sync(1, thread() < 32 ? 64 : 96); }, "bad operand/barrier-counts");
}

TEST(Card, Sm75LacksBf16AndTf32) {
  FragmentC c{};
  const Body bf16_mma = [&] { mma_m16n8k16(c, FragmentA<BFloat16>{}, FragmentB<BFloat16>{}); };
  const Body tf32_mma = [&] { mma_m16n8k8_tf32({}, {}, c); };
  const Body bf16_pack = [] { pack<BFloat16>(1, 2); };
  for (const Body& kernel : {bf16_mma, tf32_mma, bf16_pack}) {
    expect_clean(32, kernel, 80);
    expect_finding(32, kernel, "unsupported/card", 75);
  }
}

}  // namespace
}  // namespace flashladder::test
