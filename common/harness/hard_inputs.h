// Changes to standard normal inputs that put a shared maximum, or scores in TF32, to the test.
#pragma once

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

}  // namespace flashladder::harness
