// The main loop in FP8.
//
// An FP8 wgmma keeps about 14 bits of its accumulator and truncates. If all keys went into one accumulator and V had a
// non-zero mean, each new term would lose more, until half of O was missing at 64k keys. So each tile's P V starts from
// zero, and is added to O in ordinary floats. The same multiply-add rescales O.
//
// This loop is not skewed. So P V can reuse the registers of S, and that makes room for one more consumer. The
// consumers take no turns: while one does its softmax, the others have products to run.
#pragma once

#include "../consumer.cuh"
#include "described_ring.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp {

template <class T, class Tiles, class Softmax, class Variant>
__device__ void Consumer<T, Tiles, Softmax, Variant>::attend_in_fp8(Output& o, Softmax& softmax, TileRange key_tiles) {
  const auto q_tile = rings_.q[q_count_];
  const int first_row = place() * kWarpgroupRows;
  set_mask();
  const DescribedRing k_tiles(rings_.k);
  const DescribedRing v_tiles(rings_.v);
  rings_.k.wait(n_);
#pragma unroll 1
  for (int tile = key_tiles.start; tile < key_tiles.end; ++tile, ++n_) {
    stamp(Phase::q_times_kt, tile);
    Scores s;
    start_q_times_kt(s, q_tile, first_row, k_tiles[n_]);
    rings_.v.wait(n_);  // both waits come while a product runs, and the warp has nothing else to do
    wait_for<0>(s);
    rings_.k.release(n_);

    stamp(Phase::softmax, tile);
    if (key_tiles.needs_mask(tile)) mask().apply(s, tile * Tiles::kKeys);
    auto p = softmax.weights(s);

    stamp(Phase::accumulate_pv, tile);
    Output pv;
    start_accumulate_pv<kSeparateSum>(pv, p, v_tiles[n_], /*overwrite=*/true);
    if (tile + 1 < key_tiles.end) rings_.k.wait(n_ + 1);
    wait_for<0>(pv);
    rings_.v.release(n_);
    softmax.add_product(o, pv);
  }
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::tlp
