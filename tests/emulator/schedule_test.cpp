// The order in which the Hopper kernel's blocks take their tiles.
#include "stage3_tensorized/library/tlp/schedule.cuh"

#include <set>
#include <utility>

#include <gtest/gtest.h>

#include "api/validate.h"

namespace flashladder::test {
namespace {

TEST(Schedule, DealsEveryTileOnceInPairsOfEqualWork) {
  constexpr int kRows = 128, kHeads = 6;
  for (int per_head = 1; per_head <= 12; ++per_head) {
    const Shape shape{1, kHeads, per_head * kRows, 64};
    const Problem problem = validated({{.shape = shape}, {.shape = shape}, {.shape = shape}, {.shape = shape}});
    const stage3::tlp::Schedule schedule(Arguments<Half>(problem), kRows, true, 2);

    std::set<std::pair<int, int>> seen;
    for (int i = 0; schedule.has(i); i += 2) {
      EXPECT_EQ(schedule[i].first_row + schedule[i + 1].first_row, (per_head - 1) * kRows) << per_head << ", " << i;
      for (const RowTile tile : {schedule[i], schedule[i + 1]}) {
        EXPECT_TRUE(tile.head < kHeads && tile.first_row >= 0 && tile.first_row < shape.seq);
        seen.emplace(tile.head, tile.first_row);
      }
    }
    EXPECT_EQ(seen.size(), kHeads * per_head);
  }
}

}  // namespace
}  // namespace flashladder::test
