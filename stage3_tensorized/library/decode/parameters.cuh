// What the two kernels of decoding are given, and the workspace through which the first hands its results on.
#pragma once

#include "shares.cuh"
#include "tile/arguments.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::decode {

/// Where a row's softmax stood at the end of a piece. Its LSE is (c · maximum + log₂ sum) · ln 2.
struct alignas(8) RowState {
  float maximum, sum;
};

/// Each piece leaves a result for each query row of its head of K and V.
struct Workspace {
  float* o;          // [slots, rows, dim], not yet divided by the sum
  RowState* states;  // [slots, rows]
  Range* slots;      // of each head; used only with key ranges
};

template <class T>
struct Parameters {
  Arguments<T> args;
  Line line;
  Workspace workspace;
  int rows;    // for one head of K and V: the queries of its first query head, then those of the second, ...
  int stages;  // the tiles that a block has on their way: 1 to 3
  int lanes;   // how many lanes merge one result together: a power of two
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::decode
