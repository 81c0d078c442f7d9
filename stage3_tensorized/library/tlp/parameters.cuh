// What the launcher hands to the Hopper kernel, and what a consumer does with it before and after a job.
#pragma once

#include "../pipeline/schedule.cuh"
#include "ptx/tma.cuh"
#include "tile/epilogue.cuh"
#include "tiles.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class T>
struct CommonParameters {
  TensorMap q_map, k_map, v_map;
  Arguments<T> args;
  Schedule schedule;

  template <class Tiles>
  CommonParameters(const Call& call, const Problem& problem, Tiles /*sizes*/)
      : q_map(make_tensor_map(problem.q, Tiles::kRows)),
        k_map(make_tensor_map(problem.k, Tiles::kKeys)),
        v_map(make_tensor_map(problem.v, Tiles::kKeys)),
        args(problem),
        schedule(args.all_heads, ceil_div(args.q.rows, Tiles::kRows), problem.mask != Mask::none,
                 call.device.multiprocessors, call.workspace) {}
};

/// A head's factors for S and for O.
struct HeadScales {
  Scale scores;
  float output;
};

template <class T>
struct Parameters : CommonParameters<T> {
  /// Calls launch(the call, the parameters) for each launch that the problem needs.
  template <class Tiles>
  static void for_each_launch(const Call& call, auto launch) {
    launch(call, Parameters{{call, call.problem, Tiles{}}});
  }

  /// The first row of the consumer at `place`, in one of a head's tiles of rows.
  [[nodiscard]] __device__ int first_row(int tile, int tile_rows, int place) const {
    return tile * tile_rows + place * kWarpgroupRows;
  }

  /// Where a job's first tile starts, if `key` is the first that it needs.
  [[nodiscard]] __device__ int first_loadable(int key) const { return key; }

  [[nodiscard]] __device__ HeadScales scales_of(int /*head*/) const { return {this->args.scale, 1}; }

  /// Writes a warp's rows of O and LSE.
  __device__ void store(const Job& job, int first_row, const auto& o, const RowTotals<kWarpRows>& totals) const {
    store_output(this->args.head(job.head, job.at), first_row, o, totals);
  }
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
