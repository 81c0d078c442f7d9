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
  expect_finding(64, kernel, "block 0, thread 32: partial collective: only 8 of the warp's 32 lanes reach shuffle");
  expect_finding(64, kernel, "threads 40 to 63: exited");
}

TEST(Collective, AWarpIsNotFull) {
  expect_finding(20, [] { any_lane(true); }, "only 20 of the warp's 32 lanes");
}

TEST(Collective, LanesReachDifferentOnes) {
  const auto kernel = [] {
    if (thread() % 2 == 0) redux_max(1);
    sync_block();
  };
  expect_finding(32, kernel, "while others of its warp are in");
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
  expect_finding(96, kernel,
                 sentence("block 0, thread 0: deadlock: no thread can go on\n  threads 0 to 63: in bar_sync at ",
                          emulation::line_of(where), "\n  threads 64 to 95: exited"));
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
  expect_finding(32, [&] { arrive(1); }, "nobody has waited for this arrival");
  expect_finding(32, [&] { arrive(2); }, "arrives twice");
}

TEST(Barrier, BadOperands) {
  expect_finding(32, [] { bar_sync(16, 32); }, "bad operand");
  expect_finding(32, [] { bar_sync(1, 20); }, "bad operand");
  expect_finding(64, [] { bar_sync(1, thread() < 32 ? 64 : 96); }, "where others gave");
}

TEST(Card, Sm75LacksBf16AndTf32) {
  FragmentC c{};
  const Body bf16_mma = [&] { mma_m16n8k16(c, FragmentA<BFloat16>{}, FragmentB<BFloat16>{}); };
  const Body tf32_mma = [&] { mma_m16n8k8_tf32({}, {}, c); };
  const Body bf16_pack = [] { pack<BFloat16>(1, 2); };
  for (const Body& kernel : {bf16_mma, tf32_mma, bf16_pack}) {
    expect_clean(32, kernel, 80);
    expect_finding(32, kernel, "needs sm_80, and this is sm_75", 75);
  }
}

}  // namespace
}  // namespace flashladder::test
