// Windows, key ranges and seq_lens, forward and backward.
#include <array>
#include <random>

#include "base/refuse.h"
#include "harness/check_gradients.h"
#include "kernels/backward_fixture.h"
#include "kernels/key_ranges.h"

namespace flashladder::test {
namespace {

Workload masked_workload(int seed, DType dtype, std::int64_t most_dim) {
  std::mt19937 random(seed);
  const auto up_to = [&](std::int64_t most) { return 1 + static_cast<std::int64_t>(random() % most); };
  const std::int64_t longest = on_gpu() ? 900 : 330, keys = up_to(longest);
  Workload workload{on_gpu() ? up_to(3) : 1 + seed % 2, up_to(on_gpu() ? 3 : 1), 1,
                    seed % 5 < 2 ? keys : up_to(longest), keys};
  workload.dim = std::min(std::array<std::int64_t, 5>{64, 128, 16, 96, 256}.at(seed % 5), most_dim);
  workload.dtype = dtype;
  workload.mask =
      std::array{Mask::causal, Mask::none, Mask::causal, Mask::none, Mask::causal_top_left}.at(seed / kKindsOfMask % 5);
  return workload;
}

/// A quantiser would spread the NaNs, so FP8 is rounded first.
Case masked_case(const Workload& workload, const std::function<void(Inputs&)>& set_mask, const std::string& variant) {
  const auto edit = [=](Inputs& in) {
    if (workload.dtype == DType::fp8) {
      for (Tensor* tensor : {&in.q, &in.k, &in.v}) round_to_fp8(*tensor);
    }
    set_mask(in);
  };
  return {workload, edit, {}, variant};
}

TEST_P(ExactKernel, RandomKeyRanges) {
  for (int seed = 0; seed < (on_gpu() ? 90 : 12); ++seed) {
    DType dtype = kernel().dtypes[seed / 2 % kernel().dtypes.size()];
    if (!takes({64, dtype})) dtype = DType::fp16;
    const Workload workload = masked_workload(seed, dtype, kernel().max_dim);
    if (too_large_for(kernel(), workload)) continue;
    expect_right(masked_case(workload, [=](Inputs& in) { set_random_mask(in, seed); }, sentence("(seed ", seed, ')')));
  }
}

TEST_P(ExactKernel, RandomSeqLens) {
  for (int seed = 0; seed < (on_gpu() ? 60 : 12); ++seed) {
    DType dtype = kernel().dtypes[seed / 3 % kernel().dtypes.size()];
    if (!takes({64, dtype})) dtype = DType::fp16;
    const Workload workload = masked_workload(7 * seed, dtype, kernel().max_dim);
    if (too_large_for(kernel(), workload)) continue;
    expect_right(
        masked_case(workload, [=](Inputs& in) { set_random_seq_lens(in, seed); }, sentence("(seed ", seed, ')')));
  }
}

TEST_P(Smoke, KeyRanges) {
  for (const DType dtype : widths()) {
    for (const int seed : {1, 2}) {
      const Workload workload{.batch = 2, .seq_q = 200, .seq_k = 270, .dim = seed * 64, .dtype = dtype};
      expect_right(masked_case(workload, [=](Inputs& in) { set_random_mask(in, seed); }, ""));
    }
  }
}

// More tiles than multiprocessors, so that the blocks of a persistent kernel take them from the counter.
TEST_P(ExactKernel, ManyPackedSequences) {
  const std::int64_t heads = on_gpu() ? 12 : 9, seq = on_gpu() ? 3000 : 150;
  const Workload workload{1, heads, 3, seq, seq, 128, kernel().dtypes.front(), Mask::causal};
  const Case problem = masked_case(workload, [](Inputs& in) { set_random_mask(in, 8); }, "");
  const Output output = expect_right(problem);
  if (!kernel().takes_counter) return;
  const auto no_workspace = [](const Problem& placed, const Launch& launch) {
    machine().backend().attention(placed, {launch.kernel});
  };
  EXPECT_TRUE(expect_right(problem, no_workspace).o.bits == output.o.bits);
}

// With Q = 0, row i is the mean of the keys from i − 3 to i + 1 that are also in its range.
TEST_P(ExactKernel, MaskWindowAndRangeIntersect) {
  if (!takes({64, DType::fp16})) GTEST_SKIP() << "FP8 cannot hold the ramp";
  const auto edit = [](Inputs& in) {
    zero_q(in);
    ramp(in);
    in.window = {3, 1};
    set_key_ranges(in, [](std::int64_t, std::int64_t) { return std::array<std::int64_t, 2>{130, 190}; });
  };
  for (const Mask mask : {Mask::none, Mask::causal}) {
    expect_o(expect_right({{.seq_q = 200, .mask = mask}, edit}), [&](const Index& at) {
      const auto first = std::max<std::int64_t>(at.row - 3, 130),
                 last = std::min<std::int64_t>(at.row + (mask == Mask::none ? 1 : 0), 189);
      return first > last ? 0 : static_cast<double>(first + last) / 2;
    });
  }
}

// A row's first key is in a later tile than its neighbour's, and all of its scores are far from 0.
TEST_P(ExactKernel, RowsThatStartLateWithLargeScores) {
  for (const float score : {-200.0F, 200.0F}) {
    const auto edit = [=](Inputs& in) {
      in.q.transform([](const Index& at, float x) { return at.col == 0 ? 8 : x; });
      in.k.transform([=](const Index& at, float x) { return at.col == 0 ? score : x; });
      set_key_ranges(in, [](std::int64_t, std::int64_t row) { return std::array<std::int64_t, 2>{row % 7 * 64, 400}; });
    };
    for (const DType dtype : widths())
      expect_right(masked_case({.seq_q = 20, .seq_k = 400, .dtype = dtype}, edit, sentence(score)));
  }
}

// The values are standard normal, so the kernel's own tolerance holds.
TEST_P(InexactKernel, RandomKeyRanges) {
  for (int seed = 0; seed < (on_gpu() ? 30 : kKindsOfMask); ++seed) {
    Inputs inputs = normal_inputs(masked_workload(seed, DType::fp16, kernel().max_dim));
    set_random_mask(inputs, seed);
    Trial trial(machine(), std::move(inputs));
    const Verdict verdict = check(trial.run(kernel().name), trial.answer(), rule_for(kernel(), trial.inputs(), true));
    EXPECT_TRUE(verdict.outcome == Outcome::passed) << "seed " << seed << ": " << verdict.reason;
  }
}

TEST_P(Backward, RandomKeyRanges) {
  for (int seed = 0; seed < (on_gpu() ? 60 : 12); ++seed) {
    SCOPED_TRACE(sentence("seed ", seed));
    const DType dtype = seed % 4 < 2 && has(DType::bf16) ? DType::bf16 : DType::fp16;
    const Workload workload = masked_workload(seed, dtype, 128);
    if (!too_large_for(kernel(), workload))
      expect_right({.workload = workload, .edit = [=](Inputs& in) { set_random_mask(in, seed); }});
  }
}

TEST_P(Backward, RandomSeqLens) {
  for (int seed = 0; seed < (on_gpu() ? 60 : 12); ++seed) {
    SCOPED_TRACE(sentence("seed ", seed));
    const Workload workload = masked_workload(7 * seed, DType::fp16, 128);
    if (!too_large_for(kernel(), workload))
      expect_right({.workload = workload, .edit = [=](Inputs& in) { set_random_seq_lens(in, seed); }});
  }
}

// The first rows see nothing, because the cache is shorter than the queries. With key ranges, every third row does not.
TEST_P(BackwardSmoke, RowsThatSeeNoKeyMayHoldNan) {
  for (const std::int64_t dim : {40, 128, 192}) {
    if (dim == 192 && GetParam() != "stage3/tlp") continue;
    for (const bool with_ranges : {false, true}) {
      Workload workload{1, 2, 1, 290, 260, dim, DType::fp16, Mask::causal};
      if (dim == 192) workload.dim_v = 128;
      Inputs inputs = normal_inputs(workload);
      skip_if_too_large(kernel(), workload_of(inputs));
      Tensor d_o = normal_d_o(inputs);
      inputs.seq_lens = {220};
      for (int row = 0; with_ranges && row < 290; ++row) inputs.key_end.push_back(row % 3 == 0 ? 0 : 260);
      for (Tensor* tensor : {&inputs.q, &d_o}) {
        spoil(*tensor, [=](const Index& at) { return at.row < 70 || (with_ranges && at.row % 3 == 0); });
      }
      Trial forward(machine(), inputs);
      const BackwardOutput output = BackwardTrial(machine(), forward, d_o).run(GetParam(), false);
      for (Tensor* tensor : {&inputs.q, &d_o})
        tensor->transform([](const Index&, float x) { return std::isnan(x) ? 0 : x; });
      const Verdict verdict = check_gradients(output, inputs, d_o);
      EXPECT_TRUE(verdict.outcome == Outcome::passed) << "dim " << dim << ": " << verdict.reason;
    }
  }
}

TEST_P(BackwardSmoke, KeyRanges) {
  for (const int seed : {1, 2}) {
    expect_right({.workload = {2, 2, 1, 150, 270, seed * 64}, .edit = [=](Inputs& in) { set_random_mask(in, seed); }});
  }
}

TEST_P(Backward, ManyPackedSequences) {
  if (!on_gpu()) GTEST_SKIP() << "on the emulator, the smoke test already has more tiles than multiprocessors";
  expect_right({.workload = {1, 20, 20, 1000, 1000, 16, DType::fp16, Mask::causal},
                .edit = [](Inputs& in) { set_random_mask(in, 8); }});
}

}  // namespace
}  // namespace flashladder::test
