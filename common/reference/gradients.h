// What every backward pass is compared with: the gradients in float64.
#pragma once

#include <cstdint>
#include <vector>

#include "reference/reference.h"

namespace flashladder::reference {

/// Some whole heads of a gradient, row after row.
struct Gradient {
  std::vector<double> exact;
  std::vector<double> ideal;  ///< the same from the stored O, with P, dS and the result rounded to the storage type
  /// For each row, a bound on its norm if dP and D did not cancel: |scale| Σ P ‖dO‖ ‖V‖ ‖K‖ for dQ, and the same with Q
  /// for dK. Nothing cancels in dV, which has zeros here.
  std::vector<double> uncancelled;
};

/// One element of the gradient of a bias or of a sink: a sum of elements of dS.
struct SumOfScoreGradients {
  double exact = 0, ideal = 0;
  double squares = 0;      ///< Σ dS², which gives the sum's size if its terms do not happen to cancel
  double uncancelled = 0;  ///< Σ P ‖dO‖ ‖V‖

  void add(const SumOfScoreGradients& other) {
    exact += other.exact;
    ideal += other.ideal;
    squares += other.squares;
    uncancelled += other.uncancelled;
  }
};

struct Gradients {
  Gradient dq, dk, dv;
  double largest_score = 0;  ///< the largest magnitude of a scaled score that went into them
  double largest_capped = 0;
  /// For each query head in turn, what it adds to one head of the bias, and to its sink. Empty if there is none.
  std::vector<SumOfScoreGradients> d_bias = {}, d_sinks = {};
};

/// The gradients of one head of K and V, counted across the batch, and of the query heads that attend to it.
/// Only the ideal ones use `stored_o`. A row whose dO is zero adds nothing to any gradient, and takes no time.
Gradients differentiate(const Inputs& inputs, const Tensor& stored_o, const Tensor& d_o, std::int64_t kv_head);

}  // namespace flashladder::reference
