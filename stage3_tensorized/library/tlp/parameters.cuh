// What the launcher hands to the Hopper kernel.
#pragma once

#include "ptx/tma.cuh"
#include "schedule.cuh"
#include "tile/arguments.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class T>
struct Parameters {
  TensorMap q_map, k_map, v_map;
  Arguments<T> args;
  Schedule schedule;

  // Only for FP8. See Prepared for the last three.
  Descales descales;
  bool v_is_transposed;
  bool o_is_fp16;
  const float* lse_offsets;
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
