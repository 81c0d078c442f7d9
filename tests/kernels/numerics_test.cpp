// Inputs on which an online softmax goes wrong: late maxima, sinks, rows on different scales, extreme scales.
#include <array>
#include <cmath>
#include <limits>

#include "harness/hard_inputs.h"
#include "kernels/fixture.h"

namespace flashladder::test {
namespace {

void multiply(Tensor& tensor, float factor) {
  tensor.transform([=](const Index&, float x) { return x * factor; });
}

/// The inputs on which a maximum shared between rows loses the quiet ones.
std::vector<Case> rows_on_different_scales(const Format& format) {
  const Workload workload{
      .seq_q = on_gpu() ? 256 : 32, .seq_k = on_gpu() ? 4096 : 512, .dim = format.dim, .dtype = format.dtype};
  return {{workload, [](Inputs& in) { add_outliers(in, 10); }, {}, "with outliers"},
          {workload, make_loud_rows, {}, "with one row in 16 larger"},
          {workload, offset_key_channels, {}, "with four key channels offset"}};
}

TEST_P(ExactKernel, RowsOnDifferentScales) {
  for (const Format format : formats({64, 128})) {
    const std::vector<Case> cases = rows_on_different_scales(format);
    for (const Case& problem : cases) expect_right(problem);
    const Workload& workload = cases.front().workload;
    expect_right({workload});
    expect_right({workload, offset_all_scores, {}, "with all scores offset"});
    expect_right({workload, [](Inputs& in) { multiply(in.q, 6); }, {}, "peaked"});
  }
}

// Without its fallback to per-row maxima, the paper's method is off by 13% to 74% on these.
TEST_P(InexactKernel, FallbackKeepsQuietRows) {
  if (kernel().name != "stage3/ilp-paper") GTEST_SKIP() << "the ablations have no fallback";
  for (const Format format : formats({64, 128})) {
    for (const Case& problem : rows_on_different_scales(format)) {
      const Verdict errors = check(expect_right(problem), trial_of(problem).answer(), Rule::measured_only);
      EXPECT_LT(errors.relative_error, 2e-2) << problem.workload.text() << ' ' << problem.variant;
    }
  }
}

// A lazy rescale lets a gap of 5.5 pass, fp16 overflows at 11, and fp32 at 89.
// Each head has its own gap and place: the first, a middle or the last tile.
Case late_scores(const Format& format, Mask mask, const std::function<bool(std::int64_t)>& in_row) {
  const std::vector<float> gaps =
      on_gpu() ? std::vector<float>{1, 4, 6, 9, 12, 20, 60, 85, 92, 150, 300} : std::vector<float>{4, 15, 92, 300};
  const std::vector<std::int64_t> keys = {3, 150, 268};
  const std::int64_t heads = std::ssize(gaps) * std::ssize(keys);
  const auto edit = [=](Inputs& in) {
    std::int64_t head = 0;
    for (const float gap : gaps) {
      for (const std::int64_t key : keys) raise_key(in, {.head = head++, .row = key}, gap, in_row);
    }
  };
  return {{.heads = heads,
           .seq_q = on_gpu() ? 200 : 24,
           .seq_k = 275,
           .dim = format.dim,
           .dtype = format.dtype,
           .mask = mask},
          edit};
}

TEST_P(ExactKernel, LateLargeScoreInEveryRow) {
  for (const Format format : formats()) expect_right(late_scores(format, Mask::none, {}));
}

TEST_P(ExactKernel, LateLargeScoreInOneRow) {
  const auto one_row = [](std::int64_t row) { return row == (on_gpu() ? 157 : 21); };
  for (const Format format : formats()) expect_right(late_scores(format, Mask::none, one_row));
}

// The rows above the diagonal must not be moved by a score that they do not see.
TEST_P(ExactKernel, LateLargeScoreUnderAMask) {
  for (const Format format : formats()) expect_right(late_scores(format, Mask::causal, {}));
}

// Every tile raises the maximum again: by little in head 0, and by more than fp32 can hold in head 2.
// In FP8 the scores rise from −300 to 300, because scores of 800 would get no verdict.
TEST_P(ExactKernel, ScoresThatKeepRising) {
  for (const auto [dim, dtype] : formats()) {
    const auto edit = [fp8 = dtype == DType::fp8](Inputs& in) {
      const float unit = std::sqrt(static_cast<float>(in.q.shape.dim));
      in.q.transform([&](const Index& at, float x) { return at.col == 0 ? (at.row % 5 == 4 ? -unit : unit) : x; });
      in.k.transform([&](const Index& at, float x) {
        const float slope = std::array{0.03F, 0.3F, fp8 ? 1.5F : 2.0F}.at(at.head);
        return at.col == 0 ? slope * static_cast<float>(at.row - (fp8 ? 200 : 0)) : x;
      });
    };
    expect_right({{.heads = 3, .seq_q = on_gpu() ? 300 : 20, .seq_k = 400, .dim = dim, .dtype = dtype}, edit});
  }
}

// Key 0 takes nearly all of the weight and adds nothing, so O is made of probabilities near fp16's underflow.
TEST_P(ExactKernel, AttentionSink) {
  for (const auto [dim, dtype] : formats()) {
    const float last = dtype == DType::fp8 ? 11 : 14;  // at 14, FP8 would lose all of O
    const std::vector<float> gaps = on_gpu() ? std::vector<float>{6, 8, 10, 12, last} : std::vector<float>{12};
    const auto edit = [&](Inputs& in) {
      for (std::int64_t head = 0; head < std::ssize(gaps); ++head) raise_key(in, {.head = head}, gaps[head]);
      in.v.transform([](const Index& at, float x) { return at.row == 0 ? 0 : x + 1; });
    };
    expect_right({{.heads = std::ssize(gaps), .seq_q = 16, .seq_k = 4096, .dim = dim, .dtype = dtype}, edit});
  }
}

Workload scaled(const Format& format, float scale) {
  return {.seq_q = 40, .seq_k = 150, .dim = format.dim, .dtype = format.dtype, .mask = Mask::causal, .scale = scale};
}

TEST_P(ExactKernel, ScoresOfUpToAMillion) {
  for (const Format format : formats({64, 128})) {
    const auto expect = format.dtype == DType::fp8 ? expect_no_fault : expect_right;
    for (const float scale : {30.0F, -1000.0F, 15'000.0F}) expect({scaled(format, scale)}, {});
    if (format.dtype != DType::fp8) continue;
    for (const float scale : {2.0F, -6.0F}) expect_right({scaled(format, scale)});  // small enough for a verdict
  }
}

TEST_P(ExactKernel, HugeAndDenormalScales) {
  using Limits = std::numeric_limits<float>;
  for (const Format format : formats()) {
    expect_right({scaled(format, Limits::denorm_min())});
    expect_right({scaled(format, -1e-40F)});
    expect_right({scaled(format, format.dtype == DType::fp16 ? Limits::max() : 2e38F), zero_q});
    if (format.dtype != DType::bf16) continue;

    // bf16 has the range to make the scores ordinary again, and then the scale must be honoured in full.
    for (const auto& [scale, factor] : {std::pair{1e-38F, 0x1p59F}, std::pair{1e35F, 0x1p-60F}}) {
      const auto edit = [factor = factor](Inputs& in) {
        multiply(in.q, factor);
        multiply(in.k, factor);
      };
      expect_right({scaled(format, scale), edit});
    }
  }
}

}  // namespace
}  // namespace flashladder::test
