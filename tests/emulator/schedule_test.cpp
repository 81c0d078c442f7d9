// The order in which the Hopper kernel's blocks take their tiles.
#include "stage3_tensorized/library/pipeline/schedule.cuh"

#include <set>
#include <utility>

#include <gtest/gtest.h>

namespace flashladder::test {
namespace {

using stage3::Schedule;

void expect_every_tile_once(const Schedule& schedule, int heads, int per_head) {
  std::set<std::pair<int, int>> seen;
  for (int i = 0; schedule.has(i); ++i) {
    const auto [head, in_head] = schedule[i];
    EXPECT_TRUE(head >= 0 && head < heads && in_head >= 0 && in_head < per_head);
    EXPECT_TRUE(seen.emplace(head, in_head).second);
  }
  EXPECT_EQ(seen.size(), heads * per_head);
}

TEST(Schedule, DealsEveryTileOnceInPairsOfEqualWork) {
  for (int per_head = 1; per_head <= 12; ++per_head) {
    const Schedule schedule(6, per_head, true, 2);
    expect_every_tile_once(schedule, 6, per_head);
    for (int i = 0; schedule.has(i); i += 2) EXPECT_EQ(schedule[i].in_head + schedule[i + 1].in_head, per_head - 1);
  }
}

TEST(Schedule, WithACounterEndsOnTheShortestTiles) {
  int counter = 0;
  for (const int heads : {3, 8, 11}) {
    const Schedule schedule(heads, 5, true, 2, &counter);
    expect_every_tile_once(schedule, heads, 5);
    for (int i = 1; i <= 3; ++i) EXPECT_EQ(schedule[5 * heads - i].in_head, 0);
  }
}

TEST(Schedule, TakesMoreHeadsTogetherIfTheyAreShort) {
  int counter = 0;
  const Schedule schedule(100, 4, true, 40, &counter);
  expect_every_tile_once(schedule, 100, 4);
  for (int i = 1; i <= 30; ++i) EXPECT_EQ(schedule[400 - i].in_head, 0);
  EXPECT_EQ(schedule[400 - 31].in_head, 1);
}

}  // namespace
}  // namespace flashladder::test
