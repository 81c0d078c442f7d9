// Rounding, as far as it can be checked without a GPU. tests/ptx compares it with one.
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "ptx/mma.cuh"
#include "run.h"

namespace flashladder::test {
namespace {

using emulation::narrow;
using emulation::widen;

/// Every finite value comes back, and the floats at and beside the midpoint to the next go where they should.
template <class T, class Bits = decltype(T::bits)>
void expect_nearest_even(uint32_t first_not_finite) {
  for (uint32_t bits = 0; bits + 1 < first_not_finite; ++bits) {
    const float low = widen(T{static_cast<Bits>(bits)}), high = widen(T{static_cast<Bits>(bits + 1)});
    const float middle = low + (high - low) / 2;
    ASSERT_EQ(narrow<T>(-low), bits | 1U << (8 * sizeof(T) - 1));
    ASSERT_EQ(narrow<T>(std::nextafter(middle, low)), bits);
    ASSERT_EQ(narrow<T>(middle), bits + bits % 2U);
    ASSERT_EQ(narrow<T>(std::nextafter(middle, high)), bits + 1U);
  }
  EXPECT_EQ(widen(T{static_cast<Bits>(packed_ones<T>().bits)}), 1);
}

template <class T>
void expect_16_bit_type(uint16_t infinity) {
  expect_nearest_even<T>(infinity);
  EXPECT_EQ(widen(T{infinity}), INFINITY);
  EXPECT_EQ(narrow<T>(3.4e38F), infinity);
  EXPECT_EQ(narrow<T>(NAN), 0x7FFFU);
  EXPECT_TRUE(std::isnan(widen(T{0xFFFF})));
}

TEST(Numbers, Fp16) {
  expect_16_bit_type<Half>(0x7C00);
  EXPECT_EQ(widen(Half{1}), 0x1p-24F);
  EXPECT_EQ(narrow<Half>(65'519), 0x7BFFU);
  EXPECT_EQ(narrow<Half>(65'520), 0x7C00U);
}

TEST(Numbers, Bf16) { expect_16_bit_type<BFloat16>(0x7F80); }

TEST(Numbers, Fp8) {
  expect_nearest_even<E4M3>(0x7F);
  EXPECT_EQ(widen(E4M3{1}), 0x1p-9F);
  EXPECT_EQ(widen(E4M3{0x7E}), 448);
  EXPECT_TRUE(std::isnan(widen(E4M3{0xFF})));
  run(1, [] {
    EXPECT_EQ(pack_e4m3(1, 500, -INFINITY, NAN).bits, 0x7FFE'7E38U);
    EXPECT_EQ(prmt(0x3322'1100, 0x7766'5544, 0x1607), 0x1166'0077U);
  });
}

TEST(Numbers, Exp2FlushesToZero) {
  run(1, [] {
    EXPECT_EQ(fast_exp2(-126), 0x1p-126F);
    EXPECT_EQ(fast_exp2(-126.5F), 0);
    EXPECT_EQ(fast_exp2(128), INFINITY);
  });
}

/// 8·a·b + c, by a TF32 MMA whose matrices are constant.
float eight_products(float a, float b, float c) {
  float d = 0;
  run(32, [&] { d = mma_m16n8k8_tf32({a, a, a, a}, {b, b}, {c, c, c, c})[0]; });
  return d;
}

TEST(Numbers, Tf32Truncates) { EXPECT_EQ(eight_products(0x1.007FFEp0F, 1, 0), 8 * 0x1.004p0F); }

TEST(Numbers, AccumulatorsRoundTowardsZero) {
  EXPECT_EQ(eight_products(1, 7.0F / 32, 0x1p24F), 0x1p24F);  // 1.75, where floats are 2 apart
  EXPECT_EQ(eight_products(-1, 7.0F / 32, -0x1p24F), -0x1p24F);
  EXPECT_EQ(eight_products(1, 1, INFINITY), INFINITY);
}

/// The share of O that one FP8 accumulator loses over `keys` keys, with standard normal scores and V of mean 2.
double fp8_shortfall(int keys) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  const auto rounded = [](float x) { return widen(E4M3{static_cast<uint8_t>(narrow<E4M3>(x))}); };
  std::vector<float> p(std::size_t{16} * 32), v(std::size_t{32} * 8), o(std::size_t{16} * 8);
  double exact = 0;
  for (int key = 0; key < keys; key += 32) {
    for (float& x : p) x = rounded(std::exp(normal(random)));
    for (float& x : v) x = rounded(2 + normal(random));
    emulation::multiply_accumulate_fp8(p.data(), v.data(), o.data(), 8);
    for (int i = 0; i < 16 * 32 * 8; ++i) exact += p[i / 8] * v[i % (32 * 8)];
  }
  return 1 - std::accumulate(o.begin(), o.end(), 0.0) / exact;
}

/// An H100 loses 1%, 14% and 52%.
TEST(Numbers, Fp8AccumulatorsFallShortAsOnTheHardware) {
  EXPECT_NEAR(fp8_shortfall(768), 0.01, 0.005);
  EXPECT_NEAR(fp8_shortfall(8'448), 0.14, 0.02);
  EXPECT_NEAR(fp8_shortfall(67'584), 0.52, 0.02);
}

}  // namespace
}  // namespace flashladder::test
