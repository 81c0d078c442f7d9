// Changes to standard normal inputs that put a kernel to the test.
#pragma once

#include <string_view>

#include "harness/inputs.h"

namespace flashladder::harness {

/// Adds N(0, σ²) to 0.1% of the elements of Q, K and V: the same elements for every σ.
void add_outliers(Inputs& in, float sigma);

/// One row of Q in 16 is 8 times larger.
void make_loud_rows(Inputs& in);

/// Four channels of K are 60 higher, which moves each row's scores by an amount of its own.
void offset_key_channels(Inputs& in);

/// Every scaled score is about 1,200 / √dim higher.
void offset_all_scores(Inputs& in);

/// The inputs of `./run peers --table inputs`, which docs/peers.md describes:
/// peaked, outlier, self, scattered, rising or shifted.
void change_inputs(Inputs& in, std::string_view name);

/// Rounds q, k and v to FP8. All heads of a tensor get the same descale, because cuDNN takes only one.
void quantize_with_one_descale(Inputs& in);

/// The whole batch again and again, and each head several times in a row, until the tensor has this shape.
Tensor repeated(const Tensor& tensor, const Shape& shape);

}  // namespace flashladder::harness
