// What the launcher hands to the backward kernel, and where a job's dK and dV go.
#pragma once

#include "../tlp/schedule.cuh"
#include "ptx/tma.cuh"
#include "sums.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward {

template <class T, int kWidth>
struct Parameters {
  RowRangeMap q_map, do_map, k_map, v_map;
  BackwardArguments<T> args;
  tlp::Schedule schedule;
  int parts;  // the blocks that share the steps of each tile of keys
  Sums<kWidth> dq, dk, dv;
};

/// Writes a warp's 16 keys of dK and dV: finished, or as one of several parts.
template <class T, int kWidth>
__device__ void store_gradients(const Parameters<T, kWidth>& in, const Job& job, int warp,
                                const Accumulator<kWarpRows, kWidth>& dk, const Accumulator<kWarpRows, kWidth>& dv) {
  const int first_key = job.first_key + warp * kWarpRows, seq_k = in.args.dk.rows;
  if (in.parts == 1) {
    const KeyTile<T> tile = in.args.key_tile(job.kv_head, job.first_key);
    store_gradient(tile.dk, first_key, dk, in.args.factor);
    store_gradient(tile.dv, first_key, dv, 1 / kLift);
  } else if (first_key < seq_k) {
    const int strip =
        (job.part * in.args.all_kv_heads + job.kv_head) * ceil_div(seq_k, kWarpRows) + first_key / kWarpRows;
#pragma unroll
    for (int col = 0; col < kWidth; col += 8) {
      store(in.dk(strip, col), dk.fragment[0][col / 8]);
      store(in.dv(strip, col), dv.fragment[0][col / 8]);
    }
  }
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
