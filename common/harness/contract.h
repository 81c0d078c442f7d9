// The accuracy contract's formula, which the checks of O and of the gradients share.
#pragma once

#include <algorithm>
#include <cmath>
#include <string>

#include "base/refuse.h"
#include "harness/check.h"

namespace flashladder::harness {

inline std::string head_at(const reference::Index& at) { return sentence("batch ", at.batch, ", head ", at.head); }
inline std::string row_at(const reference::Index& at) { return sentence(head_at(at), ", row ", at.row); }

inline double square(double x) { return x * x; }

/// The terms of the contract over some rows, as sums of squares.
struct Terms {
  double error = 0;     // ‖O − exact‖²
  double rounding = 0;  // ‖ideal − exact‖²
  double exact = 0;     // ‖exact‖²
  double largest_score = 0;
  std::int64_t dim = 0;
  double uncancelled = 0;  // the square of reference::Gradient's; O has none
  double largest_capped = 0;

  void add(const Terms& other) {
    error += other.error;
    rounding += other.rounding;
    exact += other.exact;
    uncancelled += other.uncancelled;
    largest_score = std::max(largest_score, other.largest_score);
    largest_capped = std::max(largest_capped, other.largest_capped);
    dim = other.dim;
  }

  /// u + 2⁻²¹ s: rounding the output, and rounding a score of magnitude s to fp32 a few times.
  /// An FP8 wgmma truncates each product 13 bits behind the largest, and those errors add up to √dim · 2⁻¹³ s.
  /// The GPU's tanh adds 2⁻¹⁶ of a soft-capped score.
  [[nodiscard]] double bracket(DType dtype) const {
    return unit_roundoff(dtype) + (dtype == DType::fp8 ? std::sqrt(dim) * 0x1p-13 : 0x1p-21) * largest_score +
           0x1p-16 * largest_capped;
  }
  /// What fp32 leaves of a gradient that is zero only because dP and D cancel.
  [[nodiscard]] double floor() const { return 0x1p-21 * std::sqrt(uncancelled); }
  [[nodiscard]] double allowance(DType dtype) const {
    return 2 * std::sqrt(rounding) + bracket(dtype) * std::sqrt(exact) + floor();
  }
};

}  // namespace flashladder::harness
