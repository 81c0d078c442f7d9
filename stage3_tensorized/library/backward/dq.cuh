// The product dQ += dS K. It needs the keys of both consumers, so dSᵀ goes through shared memory, and each consumer
// makes half of dQ. So that nobody waits, that is done one step late:
//
//     step n        share() stores dSᵀ, and hand_over() tells the adder, which publishes it
//     step n + 1    start() multiplies; keep() puts dQ in the outbox, and the adder sends it to dQ's sums
//
// At dim 192 a consumer's half is too large for its registers and its outbox. So 32 columns, the rest, go first.
#pragma once

#include "../pipeline/products.cuh"
#include "outbox.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward {

/// Where a consumer warp stands.
struct Cursor {
  int warp;           // counts the warps of both consumers
  uint32_t keys = 0;  // the current tile of the K and V rings
  uint32_t n = 0;     // the current step, in the rings of rows and of dSᵀ

  [[nodiscard]] __device__ int consumer() const { return warp >= kWarpgroupWarps ? 1 : 0; }
};

/// Puts a warp's 16 keys of dSᵀ where both consumers can read them.
template <class T, class Tile, int kRows>
__device__ void store_ds(Tile tile, int first_key, int first_row, const Operand<T, kWarpRows, kRows>& ds) {
  const Place mine{first_key + down_first().row, down_first().col};
#pragma unroll
  for (int col = 0; col < kRows; col += 16) stmatrix(tile.in_block(0, first_row + col, mine), ds.fragment[0][col / 16]);
}

/// Starts dQ = dS K, for the 64 × kCols elements from `corner` on.
template <int kCols, class T, int kKeys, int kRows, int kHeadDim>
__device__ void start_ds_times_k(Accumulator<kWarpRows, kCols>& dq, SwizzledTile<T, kKeys, kRows> ds_tile,
                                 SwizzledTile<T, kKeys, kHeadDim> k_tile, Place corner) {
  const Descriptor<T> ds = describe(ds_tile, 0, corner.row), k = describe(k_tile, 0, corner.col);
  wgmma_fence();
#pragma unroll
  for (int key = 0; key < kKeys; key += 16) {
    const int bytes = key * k_tile.kRowBytes;
    wgmma_at_b<kCols>(dq.fragment[0], ds.advanced(bytes), k.advanced(bytes), key > 0);
  }
  wgmma_commit();
}

struct DqPieces {
  DqPatch patch;
  DqRest rest;
};

template <class T, class Tiles>
class DqProduct {
 public:
  __device__ void share(Cursor at, const auto& ds, int first_row) const {
    if (first_row == 0) rings_.ds.wait_for_room(at.n);
    store_ds(rings_.ds[at.n], at.warp * kWarpRows, first_row, ds);
  }

  /// Waits until both consumers' adders have published the previous step's dSᵀ.
  __device__ void wait_for_ds(Cursor at) const { rings_.ds.wait(at.n - 1); }

  /// Starts the product for a piece of the previous step. The patch is the `last` piece.
  __device__ void start(Cursor at, DqPieces& dq, bool last) const {
    last || !Tiles::kHasRest ? start(at, dq.patch) : start(at, dq.rest);
  }

  /// Waits for that product, but not for the one after it, and hands the piece over.
  __device__ void keep(Cursor at, DqPieces& dq, bool last) {
    if (last || !Tiles::kHasRest) {
      wait_for<1>(dq.patch);
      keep(at, dq.patch);
    } else {
      wait_for<1>(dq.rest);
      keep(at, dq.rest);
    }
  }

  /// Tells the adder about all that this warp has stored. The first step of a job has nothing to put in the outbox.
  __device__ void hand_over(Cursor at, auto put) {
    const uint32_t entry = kConsumers * handed_over_++ + at.consumer();
    rings_.outboxes.wait_for_room(entry);
    put();
    rings_.outboxes.arrive_as_warp(rings_.outboxes.full(entry));
  }

  /// Catches up after the last step of a job, and releases K. It calls meanwhile() while the outbox is busy.
  __device__ void finish(Cursor at, auto meanwhile) {
    DqPatch dq;
    wait_for_ds(at);
    if constexpr (Tiles::kHasRest) {
      DqRest rest;
      start(at, rest);
      wait_for<0>(rest);
      keep(at, rest);
    }
    start(at, dq);
    wait_for<0>(dq);
    rings_.k.release(at.keys);
    meanwhile();
    keep(at, dq);
  }

 private:
  template <int kCols>
  __device__ void start(Cursor at, Accumulator<kWarpRows, kCols>& dq) const {
    start_ds_times_k(dq, rings_.ds[at.n - 1], rings_.k[at.keys], Tiles::dq_corner(at.consumer(), kCols));
  }

  template <int kCols>
  __device__ void keep(Cursor at, const Accumulator<kWarpRows, kCols>& dq) {
    if (kCols == kPatchCols) rings_.ds.release(at.n - 1);
    hand_over(at, [&] { Outbox(rings_.outbox(at.warp)).put(dq); });
  }

  const typename Tiles::Rings rings_{};
  uint32_t handed_over_ = 0;
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
