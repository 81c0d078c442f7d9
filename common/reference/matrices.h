// What the forward and the backward reference share. Only they include this, because Eigen is slow to compile.
#pragma once

#include <cstdint>
#include <span>

#include <Eigen/Core>

#include "reference/reference.h"

namespace flashladder::reference {

using Matrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// `count` rows of one head, from `first` on.
Matrix load(const Tensor& tensor, const Index& first, std::int64_t count);

/// A whole head of K or V, with zeros below the lowest key_start and from the highest key_end or the filled length on.
Matrix load_keys(const Inputs& in, const Tensor& tensor, const Index& first);

/// Turns one row of scaled scores into exp(score − row maximum), 0 where masked, after soft-capping and the bias.
/// Returns their sum, with the sink's, and notes what it saw in `row`. For `largest_score`, a score with its bias and
/// the sink count only if they are within 100 of the LSE. So a bias of −1e9 that merely hides a key loosens no bound.
double exponentiate(const Inputs& in, std::span<double> scores, Row& row);

}  // namespace flashladder::reference
