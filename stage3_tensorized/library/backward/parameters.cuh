// What the launcher hands to the backward kernel.
#pragma once

#include "ptx/tma.cuh"
#include "sums.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward {

/// How the tiles of keys add to the sums of dQ: see adder.cuh.
enum class Order : uint8_t { any, first_stores, fixed };

template <class T, int kHeadDim>
struct Parameters {
  TensorMap q_map, do_map, k_map, v_map;
  BackwardArguments<T> args;
  int parts;     // the blocks that share the steps of each tile of keys
  int together;  // the heads, times their parts, whose jobs are taken side by side: see jobs.cuh
  Sums<kHeadDim> dq, dk, dv;
  int* tickets;  // how many jobs have been taken
  int* turns;    // one for each consumer, at each step's first strip
  Order order;
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
