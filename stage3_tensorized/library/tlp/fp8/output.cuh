// The end of a job in FP8. A call that has quantised its own inputs wants O in their type, and LSE for K as it was.
#pragma once

#include "../parameters.cuh"
#include "../tiles.cuh"
#include "tile/epilogue.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <int kCols>
__device__ void store_fp8_output(const Parameters<E4M3>& in, const Job& job, int first_row,
                                 const Accumulator<kWarpRows, kCols>& o, RowTotals<kWarpRows> totals, float descale) {
  const Head<E4M3> head = in.args.head(job.head, job.at);
  for (int r = 0; r < kLaneRows; ++r) {
    if (isnan(totals.offset[r])) totals.sum[r] = kNotANumber;
  }
  for (int r = 0; r < kLaneRows && in.lse_offsets != nullptr; ++r) {
    totals.offset[r] +=
        load(in.lse_offsets + int64_t{job.head} * head.o.rows + min(first_row + o.row(r), head.o.rows - 1));
  }
  if (in.o_is_fp16) {
    const Matrix<Half> to{reinterpret_cast<Half*>(head.o.data), head.o.row_stride, head.o.rows, head.o.cols};
    store_output(Head<Half>{{}, {}, {}, to, head.lse, head.mask}, first_row, o, totals, descale);
  } else {
    store_output(head, first_row, o, totals, descale);
  }
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
