// The reference against answers worked out by hand.
#include "reference/reference.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include <gtest/gtest.h>

#include "harness/inputs.h"
#include "reference/sample.h"

namespace flashladder::test {
namespace {

using namespace harness;
using reference::attend;
using reference::Row;

constexpr double kTight = 1e-13;

/// Channel 0 of Q is 1, channel 0 of K's row j is j, and V's row j is j: the scaled scores are scale · j.
Inputs staircase(Workload workload) {
  workload.dim = 8;
  Inputs in = normal_inputs(workload);
  in.q.transform([](const Index& at, float) { return at.col == 0 ? 1.0F : 0.0F; });
  in.k.transform([](const Index& at, float x) { return at.col == 0 ? static_cast<float>(at.row) : x; });
  in.v.transform([](const Index& at, float) { return static_cast<float>(at.row); });
  return in;
}

std::vector<double> first_column(const Inputs& in) {
  const reference::Answer answer = attend(in);
  std::vector<double> column;
  for (const Row& row : answer.heads.at(0)) column.push_back(row.exact.at(0));
  return column;
}

// The scaled scores 0, 1 and 2 are capped and then biased. The last is hidden, and the sink has no value.
TEST(Reference, CapsThenAddsTheBiasAndCountsTheSink) {
  Inputs in = staircase({.seq_k = 3, .scale = 1, .dim_v = 16, .softcap = 2});
  in.bias = {{1, 1, 1, 3}, BiasType::fp32, {0.5F, 3, -INFINITY}};
  in.sinks = {1};
  const Row row = attend(in).heads.at(0).at(0);
  const double second = std::exp(2 * std::tanh(0.5) + 3), sum = std::exp(0.5) + second + std::numbers::e;
  EXPECT_NEAR(row.exact.at(15), second / sum, kTight);
  EXPECT_NEAR(row.lse, std::log(sum), kTight);
}

TEST(Reference, SumsAGeometricSeries) {
  constexpr int kKeys = 150;
  for (const float scale : {0.25F, -0.5F}) {
    const Row row = attend(staircase({.seq_k = kKeys, .scale = scale})).heads.at(0).at(0);
    const double r = std::exp(double{scale}), rn = std::pow(r, kKeys);
    const double mean = kKeys * rn / (rn - 1) - r / (r - 1);  // Σ j rʲ / Σ rʲ
    EXPECT_NEAR(row.exact.at(7), mean, kTight * mean);
    EXPECT_NEAR(row.lse, std::log((rn - 1) / (r - 1)), kTight);
    EXPECT_EQ(row.largest_score, std::abs(scale) * (kKeys - 1));
  }
}

TEST(Reference, DefaultScaleIsOneOverRootDim) {
  EXPECT_NEAR(first_column(staircase({.seq_k = 2})).at(0), 1 / (1 + std::exp(-1 / std::sqrt(8.0))), kTight);
}

TEST(Reference, AlignsTheMaskAtEitherCorner) {
  using Column = std::vector<double>;
  const auto means = [](std::int64_t seq_q, std::int64_t seq_k, Mask mask) {
    return first_column(staircase({.seq_q = seq_q, .seq_k = seq_k, .mask = mask, .scale = 0}));
  };
  EXPECT_EQ(means(3, 128, Mask::causal), (Column{62.5, 63, 63.5}));
  EXPECT_EQ(means(3, 128, Mask::causal_top_left), (Column{0, 0.5, 1}));
  EXPECT_EQ(means(5, 3, Mask::causal), (Column{0, 0, 0, 0.5, 1}));
  EXPECT_EQ(means(5, 3, Mask::causal_top_left), (Column{0, 0.5, 1, 1, 1}));
}

TEST(Reference, RoundsToFp8) {
  using reference::decode, reference::encode;
  for (std::uint16_t bits = 0; bits < 0x7E; ++bits) {
    const double low = decode(bits, DType::fp8), middle = (low + decode(bits + 1, DType::fp8)) / 2;
    ASSERT_EQ(encode(-low, DType::fp8), bits | 0x80);
    ASSERT_EQ(encode(middle, DType::fp8), bits + bits % 2);
    ASSERT_EQ(encode(middle + 1e-9, DType::fp8), bits + 1);
  }
  EXPECT_EQ(decode(1, DType::fp8), 0x1p-9);
  EXPECT_EQ(reference::rounded(1e9, DType::fp8), 448);
  EXPECT_TRUE(std::isnan(reference::rounded(NAN, DType::fp8)));
}

// Key 1 has a score of −gap and V = −3. Beside a maximum of 128, P is 2⁻⁹ at a gap of 11.09, and rounds to 0
// from 11.78.
TEST(Reference, AppliesDescalesAndRoundsPToFp8Below128) {
  Inputs in = normal_inputs({.seq_k = 2, .dim = 16, .dtype = DType::fp8, .scale = 1});
  in.q.descales = {0.5F};
  in.k.descales = in.v.descales = {1};
  in.q.transform([](const Index& at, float) { return at.col == 0 ? 1.0F : 0.0F; });
  for (Tensor* tensor : {&in.k, &in.v})
    tensor->transform([](const Index& at, float) { return static_cast<float>(at.row); });
  in.v.descales = {-3};
  for (const auto& [gap, ideal] : {std::pair{11.7F, -3 * 0x1p-16}, std::pair{11.9F, 0.0}}) {
    in.k.descales = {-gap};
    const Row row = attend(in).heads.at(0).at(0);
    EXPECT_NEAR(row.exact.at(0), -3 / (1 + std::exp(double{gap})), kTight);
    EXPECT_EQ(row.ideal.at(0), ideal);
  }
}

TEST(Reference, ARowThatSeesNoKeyIsZero) {
  for (const Workload& workload : {Workload{.seq_q = 3, .seq_k = 2, .mask = Mask::causal}, Workload{.seq_k = 0}}) {
    const Row row = attend(normal_inputs(workload)).heads.at(0).at(0);
    EXPECT_EQ(row.exact, std::vector<double>(64));
    EXPECT_EQ(row.ideal, row.exact);
    EXPECT_EQ(row.lse, -INFINITY);
  }
}

TEST(Reference, SurvivesHugeScores) {
  Inputs in = staircase({.seq_k = 8, .scale = 1});
  in.q.fill(128);
  in.k.fill(-128);
  const Row row = attend(in).heads.at(0).at(0);
  EXPECT_EQ(row.exact.at(0), 3.5);
  EXPECT_DOUBLE_EQ(row.lse, -131'072 + 3 * std::numbers::ln2);
}

TEST(Reference, NeighbouringQueryHeadsShareAKeyHead) {
  Inputs in = normal_inputs({.batch = 2, .heads = 6, .kv_heads = 2, .seq_k = 1});
  in.v.transform([](const Index& at, float) { return static_cast<float>(10 * at.batch + at.head); });
  std::vector<double> got;
  for (const auto& head : attend(in).heads) got.push_back(head.at(0).exact.at(0));
  EXPECT_EQ(got, (std::vector<double>{0, 0, 0, 1, 1, 1, 10, 10, 10, 11, 11, 11}));
}

// P is {1, e⁻²⁰}, and fp16 rounds the second to 0.
TEST(Reference, IdealLosesWhatPCannotHold) {
  Inputs in = staircase({.seq_k = 2, .scale = -20});
  in.v.set({.row = 1}, 60'000);
  const Row row = attend(in).heads.at(0).at(0);
  const double share = 1 / (1 + std::exp(20.0));
  EXPECT_NEAR(row.exact.at(0), 60'000 * share, kTight);
  EXPECT_EQ(row.ideal.at(0), 0);
  EXPECT_NEAR(row.lost_share, share, 1e-15);
}

TEST(Reference, IdealRoundsTheOutput) {
  for (const auto& [dtype, third] : {std::pair{DType::fp16, 0x1.554p-2}, std::pair{DType::bf16, 0x1.56p-2}}) {
    Inputs in = normal_inputs({.seq_k = 3, .dtype = dtype, .scale = 0});
    in.v.transform([](const Index& at, float) { return at.row == 0 ? 1.0F : 0.0F; });
    EXPECT_EQ(attend(in).heads.at(0).at(0).ideal.at(0), third);
  }
}

TEST(Reference, SampledRowsAreRowsOfTheFullAnswer) {
  const Inputs in = normal_inputs({.heads = 2, .seq_q = 300, .seq_k = 50, .mask = Mask::causal_top_left});
  const reference::Answer full = attend(in), sampled = attend(in, 2 * 50 * 64 * 20);
  EXPECT_EQ(full.rows_per_head, in.q.shape.seq);
  EXPECT_EQ(sampled.rows_per_head, 20);
  ASSERT_EQ(sampled.heads.at(1).size(), 20U);
  for (const Row& row : sampled.heads.at(1)) EXPECT_NEAR(row.exact[5], full.heads[1][row.index.row].exact[5], kTight);
}

TEST(Sample, HasTheEndsTileEdgesAndOthers) {
  const std::vector<std::int64_t> rows = reference::sample_rows(10'000, 40, 1);
  ASSERT_EQ(rows.size(), 40U);
  EXPECT_EQ(rows.front(), 0);
  EXPECT_EQ(rows.back(), 9'999);
  const auto at_edges = std::ranges::count_if(rows, [](std::int64_t row) { return (row + 1) % 64 < 2; });
  EXPECT_GE(at_edges, 20);
  EXPECT_LE(at_edges, 30);
  EXPECT_NE(rows, reference::sample_rows(10'000, 40, 2));
}

TEST(NormalInputs, HaveTheMomentsOfTheDistribution) {
  const Tensor tensor = normal_tensor({1, 1, 4096, 256}, DType::fp16, 7);
  double sum = 0, squares = 0, fourth_powers = 0, neighbours = 0, previous = 0;
  for (const std::uint16_t bits : tensor.bits) {
    const double x = reference::decode(bits, tensor.dtype);
    sum += x;
    squares += x * x;
    fourth_powers += x * x * x * x;
    neighbours += x * std::exchange(previous, x);
  }
  const auto count = static_cast<double>(tensor.bits.size());
  EXPECT_NEAR(sum / count, 0, 0.005);
  EXPECT_NEAR(squares / count, 1, 0.007);
  EXPECT_NEAR(fourth_powers / count, 3, 0.05);
  EXPECT_NEAR(neighbours / count, 0, 0.005);
}

TEST(NormalInputs, DifferBetweenHeadsTensorsAndSeeds) {
  const Workload workload{.heads = 2};
  const Inputs in = normal_inputs(workload);
  EXPECT_FALSE(std::equal(in.q.bits.begin(), in.q.bits.begin() + 64, in.q.bits.begin() + 64));
  EXPECT_NE(in.q.bits, in.k.bits);
  EXPECT_NE(in.k.bits, in.v.bits);
  EXPECT_NE(in.q.bits, normal_inputs(workload, 1).q.bits);
  EXPECT_EQ(in.q.bits, normal_inputs(workload).q.bits);
}

TEST(Workload, CountsHalfTheFlopsOfASquareCausalProblem) {
  EXPECT_EQ((Workload{.batch = 2, .heads = 3, .seq_q = 10}.flops()), 4 * 2 * 3 * 10 * 10 * 64);
  EXPECT_EQ((Workload{.seq_q = 10, .mask = Mask::causal}.useful_scores()), 50);
  EXPECT_EQ((Workload{.seq_q = 10, .seq_k = 100, .mask = Mask::causal}.useful_scores()), 950);
  EXPECT_EQ((Workload{.seq_q = 10, .seq_k = 100, .mask = Mask::causal_top_left}.useful_scores()), 50);
  EXPECT_EQ((Workload{.seq_q = 100, .seq_k = 10, .mask = Mask::causal_top_left}.useful_scores()), 950);
}

}  // namespace
}  // namespace flashladder::test
