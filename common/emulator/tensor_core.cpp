#include "emulator/tensor_core.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <vector>

#include "emulator/observer.h"

namespace flashladder::emulation {
namespace {

// Eight columns at a time, in the vector extension of g++ and clang.
constexpr int kColumns = 8;
using Floats = float __attribute__((vector_size(kColumns * sizeof(float))));
using Ints = int __attribute__((vector_size(kColumns * sizeof(int))));

/// Adds y to eight floats, rounded towards zero. If the nearest float is too large, the one before it has the next
/// smaller bits.
void add_towards_zero(float* to, const Floats& y) {
  Floats x;
  std::memcpy(&x, to, sizeof(x));
  const Floats nearest = x + y;
  const Floats from_y = nearest - x;
  const Floats lost = (x - (nearest - from_y)) + (y - from_y);  // exactly x + y − nearest (Knuth's two-sum)
  const Ints too_large = ((nearest > 0) & (lost < 0)) | ((nearest < 0) & (lost > 0));  // −1 where true
  x = reinterpret_cast<Floats>(reinterpret_cast<Ints>(nearest) + too_large);
  std::memcpy(to, &x, sizeof(x));
}

constexpr int kExponentMask = 0x7F80'0000;
constexpr int kFp8FractionBits = 13;

/// 2^exponent of an E4M3. Subnormals have the exponent of the smallest normal number, and 0 has none.
float unit_of(float x) {
  return x == 0 ? 0 : std::max(std::bit_cast<float>(std::bit_cast<int>(x) & kExponentMask), 0x1p-6F);
}

void add_products(const float* a, const float* b, float* d, int k, int n) {
  constexpr int kRowsAtOnce = 8;  // enough independent sums to keep the host's multipliers busy
  for (std::ptrdiff_t col = 0; col < n; col += kColumns) {
    for (std::ptrdiff_t row = 0; row < kRows; row += kRowsAtOnce) {
      Floats sums[kRowsAtOnce] = {};
      for (std::ptrdiff_t i = 0; i < k; ++i) {
        Floats b_row;
        std::memcpy(&b_row, &b[i * n + col], sizeof(Floats));  // the matrices are not aligned as a vector is
#pragma GCC unroll 8
        for (int r = 0; r < kRowsAtOnce; ++r) sums[r] += a[(row + r) * k + i] * b_row;
      }
#pragma GCC unroll 8
      for (int r = 0; r < kRowsAtOnce; ++r) add_towards_zero(&d[(row + r) * n + col], sums[r]);
    }
  }
}

void add_fp8_products(const float* a, const float* b, float* d, int /*k*/, int n) {
  constexpr std::ptrdiff_t k = kDepth<E4M3>;
  float a_units[kRows * k];
  std::transform(a, a + kRows * k, a_units, unit_of);

  for (std::ptrdiff_t col = 0; col < n; col += kColumns) {
    Floats b_rows[k], b_units[k];
    for (std::ptrdiff_t i = 0; i < k; ++i) {
      std::memcpy(&b_rows[i], &b[i * n + col], sizeof(Floats));
      for (int j = 0; j < kColumns; ++j) b_units[i][j] = unit_of(b_rows[i][j]);
    }
    for (std::ptrdiff_t row = 0; row < kRows; ++row) {
      Floats c;
      std::memcpy(&c, &d[row * n + col], sizeof(c));
      Floats plain = c;                                              // for infinity and NaN
      Ints largest = reinterpret_cast<Ints>(c) & kExponentMask;      // positive floats compare as their bits do
      largest = largest > 27 << 23 ? largest : Ints{} + (27 << 23);  // 2^−100 at least, so 1 / step is finite
      for (std::ptrdiff_t i = 0; i < k; ++i) {
        const auto unit = reinterpret_cast<Ints>(a_units[row * k + i] * b_units[i]);
        largest = unit > largest ? unit : largest;
        plain += a[row * k + i] * b_rows[i];
      }
      const Floats step = reinterpret_cast<Floats>(largest) / (1 << kFp8FractionBits), inverse = 1 / step;
      const Ints finite = plain * 0 == 0;
      Ints steps = __builtin_convertvector(c * inverse, Ints);  // converting truncates
      for (std::ptrdiff_t i = 0; i < k; ++i) {
        steps += __builtin_convertvector(a[row * k + i] * b_rows[i] * inverse, Ints) & finite;
      }
      const auto sum = reinterpret_cast<Ints>(__builtin_convertvector(steps, Floats) * step);
      c = finite ? reinterpret_cast<Floats>(sum & -(1 << (23 - kFp8FractionBits))) : plain;
      std::memcpy(&d[row * n + col], &c, sizeof(c));
    }
  }
}

/// Lets the running launch's settings alter the operands, and watch the product.
void run_product(decltype(add_products) add, const float* a, const float* b, float* d, int k, int n) {
  if (running_thread == nullptr) return add(a, b, d, k, n);
  this_warp().multiplied = this_warp().now;
  const Settings& settings = this_block().job().settings;
  if (settings.observer == nullptr && settings.alter_operand == nullptr) return add(a, b, d, k, n);

  std::vector<float> whole_a(a, a + kRows * k), whole_b(b, b + k * n);
  const std::vector<float> c(d, d + kRows * n);
  if (settings.alter_operand != nullptr) {
    std::ranges::transform(whole_a, whole_a.begin(), settings.alter_operand);
    std::ranges::transform(whole_b, whole_b.begin(), settings.alter_operand);
  }
  add(whole_a.data(), whole_b.data(), d, k, n);
  if (settings.observer != nullptr) settings.observer->multiplied({k, n, whole_a, whole_b, c, {d, c.size()}});
}

}  // namespace

void multiply_accumulate(const float* a, const float* b, float* d, int k, int n) {
  run_product(add_products, a, b, d, k, n);
}

void multiply_accumulate_fp8(const float* a, const float* b, float* d, int n) {
  run_product(add_fp8_products, a, b, d, kDepth<E4M3>, n);
}

}  // namespace flashladder::emulation
