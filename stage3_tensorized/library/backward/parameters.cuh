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

  // For the deterministic mode: see in_order.cuh.
  int* tickets;  // how many jobs have been taken
  int* turns;    // at a step's first strip: the number of the last tile of keys that has added to its dQ, from 1
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
