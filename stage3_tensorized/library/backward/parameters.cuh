// What the launcher hands to the backward kernel.
#pragma once

#include "../pipeline/schedule.cuh"
#include "ptx/tma.cuh"
#include "sums.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward {

template <class T, int kHeadDim>
struct Parameters {
  TensorMap q_map, do_map, k_map, v_map;
  BackwardArguments<T> args;
  Schedule schedule;
  int parts;  // the blocks that share the steps of each tile of keys
  Sums<kHeadDim> dq, dk, dv;
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
