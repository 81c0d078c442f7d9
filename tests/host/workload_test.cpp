#include <cmath>
#include <cstdint>

#include <gtest/gtest.h>

#include "harness/inputs.h"

namespace flashladder::test {
namespace {

using harness::Workload;

/// With a scale of 0 every score is 0, so a row's LSE is the logarithm of the number of keys that it sees.
double scores_that_the_reference_sees(Workload workload) {
  workload.scale = 0;
  double scores = 0;
  for (const auto& head : reference::attend(harness::normal_inputs(workload)).heads) {
    for (const reference::Row& row : head) scores += std::round(std::exp(row.lse));
  }
  return scores;
}

TEST(Workload, CountsTheScoresThatAWindowAndKeyRangesLeave) {
  EXPECT_EQ((Workload{.seq_q = 10, .mask = Mask::causal, .window = {2, -1}}.useful_scores()), 1 + 2 + 8 * 3);
  for (const Mask mask : {Mask::none, Mask::causal, Mask::causal_top_left}) {
    for (const Window window : {Window{0, 0}, Window{2, -1}, Window{-1, 1}, Window{INT64_MAX, INT64_MAX}}) {
      for (const std::int64_t keys : {1, 3, 9}) {
        Workload workload{.batch = 2, .heads = 2, .seq_q = 3, .seq_k = keys, .dim = 8, .mask = mask, .window = window};
        EXPECT_EQ(workload.useful_scores(), scores_that_the_reference_sees(workload)) << workload.text();
        workload.key_start = {-4, 0, 2, 1, 7, 3};
        workload.key_end = {2, 99, 1, 8, 9, 3};
        EXPECT_EQ(workload.useful_scores(), scores_that_the_reference_sees(workload)) << workload.text();
      }
    }
  }
}

TEST(Workload, KeepsItsMasksAndDropoutOnTheWayToInputsAndBack) {
  const Workload workload{.seq_k = 9, .window = {4, 0}, .key_end = {7}, .dropout_p = 0.25F};
  const Workload again = harness::workload_of(harness::normal_inputs(workload));
  EXPECT_EQ(again.text(), "fp16, batch 1, 1 head, 1 query, 9 keys, dim 64, window (4, 0), key ranges, dropout 0.25");
  EXPECT_EQ(again.problem().window, workload.window);
  EXPECT_EQ(again.problem().key_range.start.data, nullptr);
  EXPECT_EQ(*again.problem().key_range.end.data, 7);
  EXPECT_EQ(again.problem().dropout.p, 0.25F);
}

}  // namespace
}  // namespace flashladder::test
