// The quantiser against the reference's rounding.
#include <algorithm>
#include <cfloat>
#include <cmath>

#include "expect_error.h"
#include "kernels/fixture.h"

namespace flashladder::test {
namespace {

class Quantizer : public testing::Test {
 protected:
  void SetUp() override {
    if (machine().backend().device().sm < 89) GTEST_SKIP() << "FP8 needs sm_89";
  }
};

void expect_quantized(const Tensor& tensor, const Layout& layout = {}) {
  std::vector<float> descales(tensor.shape.batch * tensor.shape.heads);
  for (std::int64_t i = 0; i < std::ssize(tensor.bits); ++i) {
    float& descale = descales[i / (tensor.shape.seq * tensor.shape.dim)];
    descale = std::max(descale, std::abs(tensor[tensor.index_of(i)]) / 448);
  }
  std::ranges::replace(descales, 0.0F, 1.0F);

  const Tensor result = quantized(machine(), tensor, layout);
  ASSERT_EQ(result.descales, descales);
  for (std::int64_t i = 0; i < std::ssize(tensor.bits); ++i) {
    const Index at = tensor.index_of(i);
    ASSERT_EQ(result.bits[i], reference::encode(tensor[at] * (1 / result.descale(at)), DType::fp8)) << "element " << i;
  }
}

TEST_F(Quantizer, GivesEachHeadItsOwnDescale) {
  for (const DType dtype : {DType::fp16, DType::bf16}) {
    for (const std::int64_t dim : {16, 80, 256}) {
      Tensor tensor = normal_tensor({2, 3, 150, dim}, dtype, 0);
      tensor.transform(
          [](const Index& at, float x) { return x * static_cast<float>(at.batch + 2 * at.head); });  // from 0
      tensor.set({1, 2, 149, dim - 1}, -1000);
      expect_quantized(tensor);
    }
  }
}

TEST_F(Quantizer, TakesAnyStrides) {
  expect_quantized(normal_tensor({2, 3, 50, 48}, DType::fp16, 0), {Strides{.batch = 9'000, .heads = 56, .seq = 176}});
}

TEST_F(Quantizer, TakesEmptyTensors) {
  expect_quantized(Tensor::zeros({2, 3, 0, 64}, DType::fp16));
  expect_quantized(Tensor::zeros({0, 3, 5, 64}, DType::fp16));
}

TEST_F(Quantizer, TakesBothEndsOfBf16) {
  Tensor tensor = Tensor::zeros({1, 2, 1, 16}, DType::bf16);
  tensor.set({.head = 0}, 0x1p-130F);
  tensor.set({.head = 1}, 0x1.Cp127F);
  const Tensor result = quantized(machine(), tensor);
  EXPECT_EQ(result.descales, (std::vector{FLT_MIN, 0x1p119F}));
  EXPECT_EQ(result[{.head = 0}], 0x1p-130F);
  EXPECT_EQ(result[{.head = 1}], 0x1.Cp127F);
  EXPECT_FALSE(result.find_non_finite());
}

TEST_F(Quantizer, HidesNoNanOrInfinity) {
  for (const float value : {NAN, INFINITY}) {
    Tensor tensor = normal_tensor({1, 1, 4, 16}, DType::fp16, 0);
    tensor.set({.row = 2}, value);
    EXPECT_EQ(quantized(machine(), tensor).find_non_finite().value().row, 2);
  }
}

// tests/python/test_quantizing.py has the numerical cases. This one is for the guards and the sanitizers.
TEST_F(Quantizer, ServesAttentionFromAPoisonedWorkspace) {
  const Backend& backend = machine().backend();
  if (backend.unavailable(backend.find("stage3/tlp"))) GTEST_SKIP() << "needs a Hopper GPU";
  for (const std::int64_t dim : {40, 128, 200}) {
    Workload workload{.batch = 2, .heads = 2, .kv_heads = 1, .seq_q = 37, .seq_k = 291, .dim = dim};
    if (dim == 128) workload.key_end.assign(workload.batch * workload.seq_q, 270);
    workload.sinks = dim == 40;  // whose pass then keeps the LSE in the workspace too
    Trial trial(machine(), normal_inputs(workload), {.lse = !workload.sinks});
    const Output output = trial.observe([&](Problem problem) {
      problem.fp8 = true;
      const GuardedBuffer workspace(machine(), backend.workspace_bytes(problem, "stage3/tlp"));
      backend.attention(problem,
                        {.kernel = "stage3/tlp", .workspace = workspace.data(), .workspace_bytes = workspace.size()});
      machine().wait();
      EXPECT_TRUE(workspace.guards_intact());
    });
    const Verdict verdict = check(output, trial.answer(), Rule::measured_only);
    EXPECT_EQ(verdict.reason, "");
    EXPECT_EQ(find_nan(output), std::nullopt);
    EXPECT_LT(verdict.worst_head, 0.07);
  }
}

TEST_F(Quantizer, RefusesWhatItCannotDo) {
  expect_error([] { quantized(machine(), Tensor::zeros({1, 1, 4, 72}, DType::fp16)); }, "a multiple of 16");
  expect_error([] { quantized(machine(), Tensor::zeros({1, 1, 4, 64}, DType::fp8)); }, "fp8 already");
  expect_error([] { quantized(machine(), Tensor::zeros({1, 1, 4, 64}, DType::fp16), {Strides{.seq = 68}}); },
               "not aligned");
}

}  // namespace
}  // namespace flashladder::test
