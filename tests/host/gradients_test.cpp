// The reference's gradients against finite differences, and their checker against broken gradients.
#include "reference/gradients.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include <gtest/gtest.h>

#include "harness/check_gradients.h"

namespace flashladder::test {
namespace {

using namespace harness;

/// Σ dO ∘ O, whose gradient with respect to O is dO.
double loss(const Inputs& inputs, const Tensor& d_o) {
  double sum = 0;
  for (const auto& rows : reference::attend(inputs).heads) {
    for (const reference::Row& row : rows) {
      for (Index at = row.index; at.col < d_o.shape.dim; ++at.col) sum += d_o[at] * row.exact[at.col];
    }
  }
  return sum;
}

Tensor rounded_o(const Inputs& inputs) {
  Tensor o = Tensor::zeros(inputs.o_shape(), inputs.q.dtype);
  for (const auto& rows : reference::attend(inputs).heads) {
    for (const reference::Row& row : rows) {
      for (Index at = row.index; at.col < o.shape.dim; ++at.col) o.set(at, static_cast<float>(row.exact[at.col]));
    }
  }
  return o;
}

/// One gradient's `kind` of values, over all heads.
std::vector<double> gathered(const Inputs& inputs, const Tensor& d_o, reference::Gradient reference::Gradients::* which,
                             std::vector<double> reference::Gradient::* kind) {
  const Tensor o = rounded_o(inputs);
  std::vector<double> all;
  for (std::int64_t head = 0; head < inputs.k.shape.batch * inputs.k.shape.heads; ++head) {
    const reference::Gradients gradients = reference::differentiate(inputs, o, d_o, head);
    all.insert(all.end(), (gradients.*which.*kind).begin(), (gradients.*which.*kind).end());
  }
  return all;
}

/// The gradient of the sinks, or of a bias that has a head for each query head, in a batch of one.
std::vector<float> gathered(const Inputs& inputs, const Tensor& d_o,
                            std::vector<reference::SumOfScoreGradients> reference::Gradients::* which) {
  std::vector<float> all;
  for (std::int64_t head = 0; head < inputs.k.shape.heads; ++head) {
    const reference::Gradients gradients = reference::differentiate(inputs, rounded_o(inputs), d_o, head);
    for (const auto& sum : gradients.*which) all.push_back(static_cast<float>(sum.exact));
  }
  return all;
}

const Workload kEveryFeature{.heads = 4,
                             .kv_heads = 2,
                             .seq_q = 5,
                             .seq_k = 6,
                             .dim = 8,
                             .mask = Mask::causal,
                             .dropout_p = 0.2F,
                             .dim_v = 16,
                             .bias = Shape{1, 4, 1, 6},
                             .softcap = 1.5F,
                             .sinks = true};

void expect_finite_differences(const Workload& workload) {
  constexpr float kStep = 0x1p-10;  // fp16 holds every multiple of it below 2
  Inputs inputs = normal_inputs(workload);
  for (Tensor* tensor : {&inputs.q, &inputs.k, &inputs.v}) {
    tensor->transform([](const Index&, float x) { return std::round(std::clamp(x, -1.9F, 1.9F) / kStep) * kStep; });
  }
  Tensor d_o = normal_d_o(inputs);
  d_o.transform([](const Index& at, float x) { return at.row == 3 ? 0 : x; });  // a row that the reference skips

  using reference::Gradients;
  for (const auto& [tensor, which] : {std::pair{&inputs.q, &Gradients::dq}, std::pair{&inputs.k, &Gradients::dk},
                                      std::pair{&inputs.v, &Gradients::dv}}) {
    const std::vector<double> exact = gathered(inputs, d_o, which, &reference::Gradient::exact);
    ASSERT_EQ(exact.size(), tensor->bits.size());
    for (std::int64_t i = 0; i < std::ssize(exact); i += 3) {
      const Index at = tensor->index_of(i);
      const float x = (*tensor)[at];
      tensor->set(at, x + kStep);
      const double above = loss(inputs, d_o);
      tensor->set(at, x - kStep);
      const double below = loss(inputs, d_o);
      tensor->set(at, x);
      ASSERT_NEAR(exact[i], (above - below) / (2 * kStep), 1e-6) << workload.text() << ", element " << i;
    }
  }
  if (!inputs.bias) return;
  for (const auto& [values, which] :
       {std::pair{&inputs.bias->values, &Gradients::d_bias}, std::pair{&inputs.sinks, &Gradients::d_sinks}}) {
    const std::vector<float> exact = gathered(inputs, d_o, which);
    ASSERT_EQ(exact.size(), values->size());
    for (std::size_t i = 0; i < exact.size(); ++i) {
      const float x = std::exchange((*values)[i], (*values)[i] + kStep);
      const double above = loss(inputs, d_o);
      (*values)[i] = x - kStep;
      const double below = loss(inputs, d_o);
      (*values)[i] = x;
      ASSERT_NEAR(exact[i], (above - below) / (2 * kStep), 2e-6) << "element " << i << " of " << exact.size();
    }
  }
}

TEST(ReferenceGradients, AgreeWithFiniteDifferences) {
  expect_finite_differences({.batch = 2, .heads = 4, .kv_heads = 2, .seq_q = 5, .seq_k = 3, .dim = 8});
  expect_finite_differences({.seq_q = 70, .seq_k = 4, .dim = 8, .mask = Mask::causal_top_left, .scale = -0.25F});
  expect_finite_differences({.seq_q = 7, .seq_k = 5, .dim = 16, .mask = Mask::causal});
  expect_finite_differences(kEveryFeature);
}

/// The ideal gradients, as a sound backward pass might have left them.
BackwardOutput ideal_output(const Inputs& inputs, const Tensor& d_o) {
  const auto ideal = [&](Tensor like, reference::Gradient reference::Gradients::* which) {
    const std::vector<double> values = gathered(inputs, d_o, which, &reference::Gradient::ideal);
    like.transform([&](const Index& at, float) { return static_cast<float>(values[like.offset_of(at)]); });
    return like;
  };
  return {.forward = {.o = rounded_o(inputs)},
          .dq = ideal(inputs.q, &reference::Gradients::dq),
          .dk = ideal(inputs.k, &reference::Gradients::dk),
          .dv = ideal(inputs.v, &reference::Gradients::dv)};
}

void expect_rejected(const BackwardOutput& output, const Inputs& inputs, const Tensor& d_o, std::string_view reason) {
  const Verdict verdict = check_gradients(output, inputs, d_o);
  EXPECT_TRUE(verdict.outcome == Outcome::failed) << "should fail with: " << reason;
  EXPECT_NE(verdict.reason.find(reason), std::string::npos) << verdict.reason;
}

TEST(GradientChecker, PassesTheIdealAndRejectsBrokenGradients) {
  for (const DType dtype : {DType::fp16, DType::bf16}) {
    const Inputs inputs = normal_inputs({1, 4, 2, 300, 300, 16, dtype, Mask::causal});
    const Tensor d_o = normal_d_o(inputs);
    const BackwardOutput sound = ideal_output(inputs, d_o);
    const Verdict verdict = check_gradients(sound, inputs, d_o);
    EXPECT_TRUE(verdict.outcome == Outcome::passed) << verdict.reason;
    EXPECT_GT(verdict.relative_error, unit_roundoff(dtype) / 4);
    EXPECT_LT(verdict.relative_error, unit_roundoff(dtype));
    EXPECT_EQ(verdict.remark, "");

    const auto expect_caught = [&](Tensor BackwardOutput::* which,
                                   const std::function<float(const Index&, float)>& spoil, std::string_view reason) {
      BackwardOutput broken = sound;
      (broken.*which).transform(spoil);
      expect_rejected(broken, inputs, d_o, reason);
    };
    const auto u = static_cast<float>(unit_roundoff(dtype));
    for (const auto which : {&BackwardOutput::dq, &BackwardOutput::dk, &BackwardOutput::dv}) {
      expect_caught(
          which, [=](const Index& at, float x) { return at.head == 1 ? x * (1 + 4 * u) : x; }, "head 1, where");
      expect_caught(which, [=](const Index& at, float x) { return at.row == 200 ? x + 6 * u : x; }, "row 200, where");
      expect_caught(which, [](const Index& at, float x) { return at.row == 299 ? NAN : x; }, "not written");
    }

    Inputs unmasked = inputs;
    unmasked.mask = Mask::none;
    expect_rejected(ideal_output(unmasked, d_o), inputs, d_o, "dQ is off");

    BackwardOutput out_of_bounds = sound;
    out_of_bounds.stray_write = "outside the workspace";
    expect_rejected(out_of_bounds, inputs, d_o, "wrote outside the workspace");
  }
}

TEST(GradientChecker, JudgesTheBiasAndTheSinks) {
  const Inputs inputs = normal_inputs(kEveryFeature);
  const Tensor d_o = normal_d_o(inputs);
  std::vector<float> d_bias = gathered(inputs, d_o, &reference::Gradients::d_bias);
  std::vector<float> d_sinks = gathered(inputs, d_o, &reference::Gradients::d_sinks);
  BackwardOutput output = ideal_output(inputs, d_o);
  output.d_bias = d_bias;
  output.d_sinks = d_sinks;
  EXPECT_EQ(check_gradients(output, inputs, d_o).reason, "");
  d_sinks[2] += 0.01F;
  output.d_sinks = d_sinks;
  expect_rejected(output, inputs, d_o, "dSinks is off");
  for (const float error : {0.02F, NAN}) {
    d_bias[7] += error;
    output.d_bias = d_bias;
    expect_rejected(output, inputs, d_o, "dBias is off");
  }
}

// One row of P reaches every key, so the gradients of a dO that is zero elsewhere still test whole tensors.
TEST(GradientChecker, ChecksEveryKeyWithASampleOfRows) {
  const Inputs inputs = normal_inputs({.seq_q = 200, .dim = 16});
  const Tensor d_o = only_rows_of(reference::attend(inputs, 0), normal_d_o(inputs));
  EXPECT_EQ(std::ranges::count_if(d_o.bits, [](std::uint16_t x) { return x != 0; }), 16 * 16);
  BackwardOutput output = ideal_output(inputs, d_o);
  EXPECT_TRUE(check_gradients(output, inputs, d_o).outcome == Outcome::passed);
  output.dk.transform([](const Index& at, float x) { return at.row == 77 ? 0 : x; });
  expect_rejected(output, inputs, d_o, "dK is off");
}

// With one key P is 1 and dQ is 0. Here the floor is 2⁻²¹ · scale · ‖dO‖ ‖V‖ ‖K‖ = 2⁻¹⁵, or 2⁻¹⁸ for each element.
TEST(GradientChecker, AllowsAGradientOfZeroItsFloorAndNoMore) {
  Inputs inputs = normal_inputs({});
  Tensor d_o = inputs.q;
  for (Tensor* tensor : {&inputs.q, &inputs.k, &inputs.v, &d_o}) tensor->fill(1);
  BackwardOutput output = ideal_output(inputs, d_o);
  output.dq.fill(0x1p-19F);
  const Verdict verdict = check_gradients(output, inputs, d_o);
  EXPECT_TRUE(verdict.outcome == Outcome::passed);
  EXPECT_TRUE(verdict.remark.starts_with("dQ is off by over 10%, and passes by the rule's floor")) << verdict.remark;
  output.dq.fill(0x1p-17F);
  expect_rejected(output, inputs, d_o, "dQ is off");
}

// The second key has a weight of e⁻⁸, which the rounded O loses. So D cancels the first key's dP entirely.
TEST(GradientChecker, SaysWhyALargeErrorPasses) {
  Inputs inputs = normal_inputs({.seq_k = 2, .dtype = DType::bf16});
  inputs.q.fill(1);
  inputs.k.transform([](const Index& at, float) { return at.row == 0 ? 100 : 99; });
  inputs.v.transform([](const Index& at, float) { return at.row == 0 ? 1 : 2; });
  const Verdict verdict = check_gradients(ideal_output(inputs, inputs.q), inputs, inputs.q);
  EXPECT_TRUE(verdict.outcome == Outcome::passed);
  EXPECT_GT(verdict.relative_error, 50);
  EXPECT_NE(verdict.remark.find("D comes from the rounded O"), std::string::npos) << verdict.remark;
}

}  // namespace
}  // namespace flashladder::test
