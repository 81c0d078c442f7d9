// Reading the logs of an instrumented kernel.
#include "experiments/stamps.h"

#include <gtest/gtest.h>

#include "expect_error.h"
#include "host/pretend_logs.h"

namespace flashladder::test {
namespace {

using paper::Span;

TEST(Stamps, GiveTheMedianPeriodAndTheShareOfTheSoftmax) {
  const std::vector<WarpLog> logs{steady_log({.softmax = 300}), steady_log({.softmax = 100}),
                                  steady_log({.softmax = 1100})};
  const paper::LoopCycles cycles = paper::loop_cycles(logs);
  EXPECT_DOUBLE_EQ(cycles.per_tile, 700);
  EXPECT_DOUBLE_EQ(cycles.softmax_share, 1500.0 / 2700);
}

TEST(Stamps, SurviveTheClockWrappingRound) {
  const std::vector<WarpLog> logs{steady_log({.start = 0xFFFF'FF01, .softmax = 300})};
  EXPECT_DOUBLE_EQ(paper::loop_cycles(logs).per_tile, 700);
  EXPECT_EQ(paper::timeline(logs, 2).back().end, 1400);
}

TEST(Stamps, TakeTheHopperLoopFromItsSecondTile) {
  WarpLog log{};
  for (std::uint32_t tile = 1; tile < 5; ++tile) {
    for (const Phase phase : {Phase::wait, Phase::q_times_kt, Phase::softmax}) {
      log.cycle[tile][static_cast<int>(phase)] = 1000 * tile + 100 * static_cast<int>(phase);
    }
  }
  EXPECT_EQ(paper::tiles_in(log), 4);
  EXPECT_DOUBLE_EQ(paper::loop_cycles({&log, 1}).per_tile, 1000);
  EXPECT_DOUBLE_EQ(paper::loop_cycles({&log, 1}).softmax_share, 0.8);
}

TEST(Stamps, NeedTwoTiles) {
  const WarpLog log = steady_log({.tiles = 1});
  expect_error([&] { paper::loop_cycles({&log, 1}); }, "two tiles");
}

TEST(Stamps, TheTimelineHasOnlyTheWarpsOfOneTensorCore) {
  const std::vector<WarpLog> logs{steady_log({.multiprocessor = 1, .slot = 5}), steady_log({.slot = 2}),
                                  steady_log({.slot = 1}), steady_log({.start = 1050, .slot = 5}),
                                  steady_log({.start = 900'000, .slot = 9})};
  std::vector<std::vector<Span>> warps;
  for (const Span& span : paper::timeline(logs, 2)) {
    warps.resize(span.warp + 1);
    warps[span.warp].push_back(span);
  }
  ASSERT_EQ(warps.size(), 2);
  for (const std::vector<Span>& spans : warps) {
    EXPECT_EQ(spans.front().begin, 0);
    EXPECT_EQ(spans.back().end, 1200);
    for (std::size_t i = 1; i < spans.size(); ++i) EXPECT_EQ(spans[i].begin, spans[i - 1].end);
  }
  EXPECT_EQ(warps[0].front().phase, Phase::q_times_kt);
  EXPECT_EQ(warps[1].front().phase, Phase::accumulate_pv);  // it is 50 cycles behind
  EXPECT_EQ(warps[1].front().end, 50);
}

}  // namespace
}  // namespace flashladder::test
