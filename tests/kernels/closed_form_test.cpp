// Inputs whose answer is known without the reference. Each also goes through the contract.
#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/fixture.h"

namespace flashladder::test {
namespace {

constexpr double kLseTolerance = 1e-5;

void zero_q_and_ramp(Inputs& in) {
  zero_q(in);
  ramp(in);
}

TEST_P(ExactKernel, RowsThatSeeNoKeyAreZero) {
  const auto edit = [](Inputs& in) {
    zero_q(in);
    in.v.transform([](const Index& at, float) { return at.row == 0 ? 1.0F : 3.0F; });
  };
  for (const auto [dim, dtype] : formats()) {
    const Output out = expect_right({{.seq_q = 5, .seq_k = 2, .dim = dim, .dtype = dtype, .mask = Mask::causal}, edit});
    expect_o(out, [](const Index& at) { return std::array{0, 0, 0, 1, 2}.at(at.row); }, dtype);
    expect_lse(out, [](std::int64_t row) { return std::log(std::array{0, 0, 0, 1, 2}.at(row)); }, kLseTolerance);
  }
}

TEST_P(ExactKernel, CausalHasTwoAlignments) {
  for (const auto [dim, dtype] : formats()) {
    Workload workload{.seq_q = 3, .seq_k = 128, .dim = dim, .dtype = dtype, .mask = Mask::causal};
    const Output out = expect_right({workload, zero_q_and_ramp});
    expect_o(out, [](const Index& at) { return std::array{62.5, 63.0, 63.5}.at(at.row); }, dtype);
    expect_lse(out, [](std::int64_t row) { return std::log(126 + row); }, kLseTolerance);
    workload.mask = Mask::causal_top_left;
    expect_o(
        expect_right({workload, zero_q_and_ramp}), [](const Index& at) { return std::array{0.0, 0.5, 1.0}.at(at.row); },
        dtype);
  }
}

// Every real score is −131,072, below any finite number that a kernel might mask with.
TEST_P(ExactKernel, MaskIsBelowEveryRealScore) {
  for (const auto [dim, dtype] : formats()) {
    const auto edit = [fp8 = dtype == DType::fp8](Inputs& in) {
      in.q.fill(128);
      in.k.fill(-128);
      ramp(in);
      if (fp8) std::ranges::for_each(std::array{&in.q, &in.k, &in.v}, [](Tensor* tensor) { round_to_fp8(*tensor); });
    };
    const float scale = 8.0F / static_cast<float>(dim);
    const Output out = expect_no_fault({{.seq_q = 8, .dim = dim, .dtype = dtype, .scale = scale}, edit});
    expect_o(out, [](const Index&) { return 3.5; });
    expect_lse(out, [](std::int64_t) { return -131'069.92; }, 0.05);  // three steps of fp32
  }
}

TEST_P(ExactKernel, ZeroScaleAverages) {
  for (const auto [dim, dtype] : formats()) {
    const Output out =
        expect_right({{.seq_q = 200, .dim = dim, .dtype = dtype, .mask = Mask::causal, .scale = 0}, ramp});
    expect_o(out, [](const Index& at) { return static_cast<double>(at.row) / 2; }, dtype);
    expect_lse(out, [](std::int64_t row) { return std::log(row + 1); }, kLseTolerance);
  }
}

TEST_P(ExactKernel, NegativeScaleEqualsNegatedQ) {
  for (const auto [dim, dtype] : formats()) {
    const Workload workload{.seq_q = 200, .dim = dim, .dtype = dtype, .mask = Mask::causal, .scale = -0.25F};
    const Output negative = expect_right({workload});
    Inputs negated = trial_of({workload}).inputs();
    negated.q.transform([](const Index&, float x) { return -x; });
    negated.scale = 0.25F;
    EXPECT_EQ(check(negative, reference::attend(negated), Rule::exact).reason, "");
  }
}

// The unnormalised O is 4,096,000, and fp16 ends at 65,504.
TEST_P(ExactKernel, IntermediatesAreWiderThan16Bits) {
  const auto edit = [](Inputs& in) {
    zero_q(in);
    in.v.fill(1000);
  };
  for (const DType dtype : widths()) {
    expect_o(expect_right({{.seq_q = 2, .seq_k = 4096, .dtype = dtype}, edit}), [](const Index&) { return 1000; });
  }
}

TEST_P(ExactKernel, TileTailsCountNoExtraKey) {
  const auto edit = [](Inputs& in) {
    zero_q(in);
    in.v.fill(1);
  };
  for (const auto [dim, dtype] : formats({8, 40, 72, 136})) {
    for (const std::int64_t seq : {1, 31, 63, 65, 127, 129, 177}) {
      const Output out = expect_right({{.seq_q = seq, .dim = dim, .dtype = dtype}, edit});
      expect_o(out, [](const Index&) { return 1; });
      expect_lse(out, [=](std::int64_t) { return std::log(seq); }, kLseTolerance);
    }
  }
}

TEST_P(EveryKernel, NoKeysGiveZeros) {
  for (const auto [dim, dtype] : formats()) {
    for (const Mask mask : {Mask::none, Mask::causal, Mask::causal_top_left}) {
      const Output out =
          expect_right({{.heads = 2, .seq_q = 70, .seq_k = 0, .dim = dim, .dtype = dtype, .mask = mask}});
      expect_o(out, [](const Index&) { return 0; });
      expect_lse(out, [](std::int64_t) { return -INFINITY; }, 0);
    }
  }
}

TEST_P(EveryKernel, NoRowsWriteNothing) {
  for (const DType dtype : widths()) {
    for (Workload workload : {Workload{.seq_q = 0, .seq_k = 9}, Workload{.batch = 0, .seq_q = 9},
                              Workload{.heads = 0, .seq_q = 9}, Workload{.seq_q = 0}}) {
      workload.dtype = dtype;
      EXPECT_EQ(expect_right({workload}).stray_write, "");
    }
  }
}

TEST_P(ExactKernel, MoreHeadsThanAGridHasRows) {
  if (!on_gpu()) GTEST_SKIP() << "too large for the emulator";
  for (const DType dtype : widths()) {
    for (const Workload& workload :
         {Workload{.batch = 65'536, .dim = 16, .dtype = dtype}, Workload{.heads = 65'536, .dim = 16, .dtype = dtype}}) {
      const Tensor& v = trial_of({workload}).inputs().v;
      expect_o(expect_right({workload}), [&](const Index& at) { return v[at]; });
    }
  }
}

}  // namespace
}  // namespace flashladder::test
