// The repurposed MMAs and the surrogate maximum, each alone, on the GPU and on the emulator.
#include <array>
#include <cmath>
#include <functional>
#include <string>

#include <gtest/gtest.h>

#include "harness/open.h"
#include "steps.h"

namespace flashladder::test {
namespace {

using Matrix = std::array<std::array<float, kCols>, kRows>;

Matrix matrix_of(const std::function<double(int row, int col)>& element) {
  Matrix x{};
  for (int row = 0; row < kRows; ++row) {
    for (int col = 0; col < kCols; ++col) x.at(row).at(col) = static_cast<float>(element(row, col));
  }
  return x;
}

/// Every element differs, and has at most 10 bits, so TF32 and fp16 hold it exactly.
double numbered(int row, int col) { return row * kCols + col - 500; }

class TensorSoftmax : public testing::TestWithParam<const char*> {
 protected:
  void SetUp() override {
    try {
      opened_ = harness::open_machine({.backend = GetParam()});
    } catch (const harness::NoSuchBackend& absent) {
      GTEST_SKIP() << absent.what();
    }
  }

  [[nodiscard]] Matrix apply(Step step, float alpha, Matrix x) const {
    const harness::Machine& machine = *opened_.machine;
    const harness::Buffer buffer = machine.allocate(sizeof x);
    machine.copy(buffer.get(), &x, sizeof x);
    const Call call{.problem = {}, .device = machine.backend().device()};
    const Task task{step, alpha, reinterpret_cast<float*>(buffer.get())};
#if FLASHLADDER_HAS_GPU
    if (as_gpu(machine) != nullptr) gpu::apply_step(call, task);
#endif
#if FLASHLADDER_HAS_EMULATOR
    if (as_gpu(machine) == nullptr) emulator::apply_step(call, task);
#endif
    machine.wait();
    machine.copy(&x, buffer.get(), sizeof x);
    return x;
  }

  [[nodiscard]] bool before_ampere() const { return opened_.machine->backend().device().sm < 80; }

 private:
  harness::Opened opened_;
};

TEST_P(TensorSoftmax, FmaLeavesEachElementInItsPlace) {
  if (before_ampere()) GTEST_SKIP() << "TF32 needs sm_80";
  EXPECT_EQ(apply(Step::fma, -0.75F, matrix_of(numbered)),
            matrix_of([](int row, int col) { return -0.75 * numbered(row, col) + row; }));
}

TEST_P(TensorSoftmax, ScaleRescalesOneStrip) {
  if (before_ampere()) GTEST_SKIP() << "TF32 needs sm_80";
  EXPECT_EQ(apply(Step::scale, 0.375F, matrix_of(numbered)),
            matrix_of([](int row, int col) { return numbered(row, col) * (row < 16 ? 1 : 0.375); }));
}

TEST_P(TensorSoftmax, Tf32KeepsTenMantissaBitsOfBothFactors) {
  if (before_ampere()) GTEST_SKIP() << "TF32 needs sm_80";
  constexpr float kKept = 1 + 0x1p-10F, kDropped = 0x1p-11F + 0x1p-12F;
  EXPECT_EQ(apply(Step::scale, kKept + kDropped, matrix_of([](int, int) { return kKept + kDropped; })),
            matrix_of([](int row, int) { return row < 16 ? kKept + kDropped : kKept * kKept; }));
}

// Which is why masked tiles go to the vector unit.
TEST_P(TensorSoftmax, OneMaskedScoreSpoilsOthersOfItsFragment) {
  if (before_ampere()) GTEST_SKIP() << "TF32 needs sm_80";
  const Matrix y = apply(Step::fma, 1, matrix_of([](int row, int col) { return row + col == 0 ? -INFINITY : 1.0F; }));
  EXPECT_TRUE(std::isnan(y[0][2]));
  EXPECT_EQ(y[0][8], 1);
}

TEST_P(TensorSoftmax, RowSumAddsToEveryColumn) {
  EXPECT_EQ(apply(Step::row_sum_fp16, 7, matrix_of(numbered)),
            matrix_of([](int row, int) { return 7 + kCols * (numbered(row, 0) + numbered(row, kCols - 1)) / 2; }));
}

TEST_P(TensorSoftmax, RowSumIsOfTheRoundedElements) {
  const Matrix x = matrix_of([](int, int) { return 1 + 0x1p-10; });  // fp16 holds it, and bf16 rounds it to 1
  EXPECT_EQ(apply(Step::row_sum_fp16, 0, x), matrix_of([](int, int) { return kCols * (1 + 0x1p-10); }));
  if (before_ampere()) return;
  EXPECT_EQ(apply(Step::row_sum_bf16, 0, x), matrix_of([](int, int) { return kCols; }));
}

// The first strip is all negative, where a float's bits order backwards.
TEST_P(TensorSoftmax, SurrogateIsTheMaximumOfEachStrip) {
  EXPECT_EQ(apply(Step::surrogate, 0, matrix_of([](int row, int col) { return numbered(row, col) - 100; })),
            matrix_of([](int row, int) { return numbered(row | 15, kCols - 1) - 100; }));
}

TEST_P(TensorSoftmax, SurrogateServesRowsDownToEightBelowIt) {
  for (int quiet = 0; quiet < 16; ++quiet) {
    // Each row has one large element, in one lane. The quiet row's is 8 down in the first strip, and 9 in the second.
    const Matrix x = matrix_of([&](int row, int col) {
      if (col != row) return -100;
      return row % 16 == quiet ? -8 - row / 16 : 0;
    });
    EXPECT_EQ(apply(Step::surrogate_fits, 0, x), matrix_of([](int row, int) { return row < 16 ? 1 : 0; })) << quiet;
  }
}

INSTANTIATE_TEST_SUITE_P(On, TensorSoftmax, testing::Values("gpu", "emulator"),
                         [](const auto& test) { return std::string(test.param); });

}  // namespace
}  // namespace flashladder::test
