// The product dQ += dS K. It needs the keys of both consumers, so dSᵀ goes through shared memory, and each consumer
// makes half of dQ. So that nobody waits, the work on a step's dQ is spread over three steps:
//
//     step n        share() stores dSᵀ
//     step n + 1    send_off() publishes dSᵀ; start() multiplies; keep() puts dQ in the outbox
//     step n + 2    send_off() lets TMA add the outbox to dQ's sums
//
// A fence waits for the stores before it, so the stores of one step are fenced in the next.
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

template <class T, class Tiles>
class DqProduct {
 public:
  __device__ explicit DqProduct(Sums<Tiles::kHeadDim> sums) : sums_(sums) {}

  /// Puts this warp's 16 keys of dSᵀ where both consumers can read them.
  __device__ void share(Cursor at, const Operand<T, kWarpRows, kRowsAtOnce>& ds, int first_row) const {
    const Place mine{at.warp * kWarpRows + down_first().row, down_first().col};
    if (first_row == 0) rings_.ds.wait_for_room(at.n);
#pragma unroll
    for (int col = 0; col < kRowsAtOnce; col += 16) {
      stmatrix(rings_.ds[at.n].in_block(0, first_row + col, mine), ds.fragment[0][col / 16]);
    }
  }

  /// Hands on what the previous step has stored: its dSᵀ to both consumers, and the outbox to TMA.
  __device__ void send_off(Cursor at) const {
    rings_.ds.publish(at.n - 1);
    send(at, at.n - 2);
  }

  /// Waits until both consumers have published the previous step's dSᵀ.
  __device__ void wait_for_ds(Cursor at) const { rings_.ds.wait(at.n - 1); }

  /// Starts the product for the previous step.
  __device__ void start(Cursor at, DqPatch& dq) const {
    const Descriptor<T> ds = describe(rings_.ds[at.n - 1], 0, corner(at).row);
    const Descriptor<T> k = describe(rings_.k[at.keys], 0, corner(at).col);
    wgmma_fence();
#pragma unroll
    for (int key = 0; key < kKeys; key += 16) {
      const int bytes = key * Tiles::KeysTile::kRowBytes;
      wgmma_at_b<64>(dq.fragment[0], ds.advanced(bytes), k.advanced(bytes), key > 0);
    }
    wgmma_commit();
  }

  /// Once that product has ended. `strip` is the previous step's strip_of().
  __device__ void keep(Cursor at, const DqPatch& dq, int strip) {
    rings_.ds.release(at.n - 1);
    free_outbox(at, at.n - 1).put(dq);
    outbox_strip_ = strip;
  }

  /// Catches up after the last step of a job, and releases K.
  __device__ void finish(Cursor at, int strip) {
    send_off(at);
    DqPatch dq;
    wait_for_ds(at);
    start(at, dq);
    wait_for<0>(dq);
    rings_.k.release(at.keys);
    keep(at, dq, strip);
    fence_proxy_async();  // TMA will read the outbox
    send(at, at.n - 1);
    outbox_strip_ = kNoStrip;
  }

  /// Where this warp's 16 rows of a step's dQ belong, or kNoStrip past the last row.
  [[nodiscard]] __device__ int strip_of(Cursor at, const Step& step) const {
    if constexpr (Tiles::kInOrder) return 0;  // the adder works that out
    const int strip = corner(at).row / kWarpRows + at.warp % kWarpgroupWarps;
    // All lanes have the same value, and redux_max() tells the compiler so. A shuffle would do that too, but it queues
    // behind the accesses to shared memory.
    return redux_max(strip < step.strips ? step.first_strip + strip : kNoStrip);
  }

  /// This warp's outbox, when the dQ of every step before `step` has left it or is on its way.
  [[nodiscard]] __device__ Outbox free_outbox(Cursor at, uint32_t step) const {
    if constexpr (Tiles::kInOrder) rings_.outboxes.wait_for_room(kConsumers * step + at.consumer());
    return Outbox(rings_.outbox(at.warp));
  }

 private:
  /// Hands the outbox, if it holds the dQ of `step`, to TMA or to the adder.
  __device__ void send(Cursor at, uint32_t step) const {
    if constexpr (!Tiles::kInOrder) {
      Outbox(rings_.outbox(at.warp)).send(sums_, outbox_strip_, corner(at).col);
    } else if (outbox_strip_ != kNoStrip) {
      rings_.outboxes.arrive_as_warp(rings_.outboxes.full(kConsumers * step + at.consumer()));
    }
  }

  [[nodiscard]] __device__ static Place corner(Cursor at) { return Tiles::dq_corner(at.consumer()); }

  const Sums<Tiles::kHeadDim> sums_;
  const typename Tiles::Rings rings_{};
  int outbox_strip_ = kNoStrip;
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
