// Stage 3's backward pass on Hopper. A consumer is a warpgroup that keeps 64 keys and walks along the query rows:
//
//     Sᵀ = K Qᵀ      dPᵀ = V dOᵀ      dV += Pᵀ dO      dK += dSᵀ Q      dQ += dS K
//
// S and dP are computed transposed, so that Pᵀ and dSᵀ are left operands as they stand in the registers. Only dQ needs
// the keys of both consumers, so dSᵀ also goes into shared memory, and each consumer makes half of dQ one step later.
#pragma once

#include "keys.cuh"
#include "outbox.cuh"
#include "softmax.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward {

using tlp::start_accumulate_pv, tlp::wait_for;

template <class T, class Tiles>
class Consumer {
  static constexpr int kWidth = Tiles::kWidth;
  using Gradient = typename Tiles::Gradient;
  using Keys = std::conditional_t<kWidth == 64, KeysInRegisters<T>, KeysInSharedMemory<T>>;

 public:
  /// `warp` counts the warps of both consumers.
  __device__ Consumer(const Parameters<T, kWidth>& in, int warp) : in_(in), warp_(warp) {}

  __device__ void run() {
    for (uint32_t jobs = 0;; ++jobs) {
      rings_.jobs.wait(jobs);
      const Job job = rings_.jobs.read(jobs);
      if (job.kv_head == kNoMoreJobs) return Outbox::wait_until_empty();

      Gradient dk{}, dv{};
      if (job.steps > 0) walk(dk, dv, job);
      store_gradients(in_, rings_.jobs.peek(jobs), warp_, outbox(), dk, dv);
      rings_.jobs.release(jobs);
    }
  }

 private:
  [[nodiscard]] __device__ Outbox outbox() const { return Outbox(rings_.outbox(warp_)); }
  [[nodiscard]] __device__ int consumer() const { return warp_ >= kWarpgroupWarps ? 1 : 0; }

  __device__ void walk(Gradient& dk, Gradient& dv, const Job& job) {
    rings_.v.wait(keys_);
    rings_.k.wait(keys_);
    if (job.keys.start > job.first_key) clear_unseen(job.keys.start - job.first_key);
    const Keys k(rings_.k[keys_], warp_), v(rings_.v[keys_], warp_);
    step<false>(dk, dv, k, v);
#pragma unroll 1
    for (int i = 1; i < job.steps; ++i) step<true>(dk, dv, k, v);
    rings_.v.release(keys_);

    send_off();
    DqPatch dq;
    start_dq(dq);
    wait_for<0>(dq);
    rings_.k.release(keys_++);
    put_in_outbox(dq);
    fence_async_proxy();  // TMA will read the outbox
    outbox().send(in_.dq, outbox_strip_, dq_corner().col);
    outbox_strip_ = kNoStrip;
  }

  /// The five products, 64 query rows at a time. Each piece of vector work runs beside a product of this consumer.
  ///
  /// The products keep shared memory so busy that any other access takes some 200 cycles. So each number is read long
  /// before it is needed, and the stores of one step are fenced in the next.
  template <bool kAfterAnother>
  __device__ void step(Gradient& dk, Gradient& dv, const Keys& k, const Keys& v) {
    const auto notes = rings_.notes(n_);
    warp_ = redux_max(warp_);  // no change, but without it the compiler keeps every descriptor of K and V in registers
    rings_.rows.wait(n_);
    const Step now = load(notes.step);
    int strip = kNoStrip;
#pragma unroll
    for (int row = 0; row < Tiles::kRows; row += kRowsAtOnce) {
      const auto q = rings_.rows[n_].q(row), d_o = rings_.rows[n_].d_o(row);
      const bool with_dq = kAfterAnother && row + kRowsAtOnce == Tiles::kRows;
      Scores s, dp = start_of_dp(notes.minus_delta + row / 2);
      const References references = read_references(notes.reference + row);
      k.start_times_transposed(s, q, warp_, false);    // Sᵀ = K Qᵀ
      v.start_times_transposed(dp, d_o, warp_, true);  // dPᵀ − D = V dOᵀ − D
      if (kAfterAnother && row == 0) send_off();
      if (row == 0) strip = redux_max(strip_of(now));

      wait_for<1>(s);
      if (any_lane(now.needs_mask != 0)) mask(s, notes.seen + row, warp_ * kWarpRows, in_.args.c);
      exponentiate(s, references, in_.args.c);
      auto p = to_operand<T>(s);
      start_accumulate_pv<false>(dv, p, d_o);  // dV += Pᵀ dO

      wait_for<1>(dp);
      auto ds = score_gradients<T>(s, dp);  // dSᵀ = Pᵀ ∘ (dPᵀ − D)
      DqPatch dq;
      if (with_dq) start_dq(dq);              // dQ = dS K, for the previous step
      start_accumulate_pv<false>(dk, ds, q);  // dK += dSᵀ Q
      share(ds, row);

      if (with_dq) {
        wait_for<1>(dq);
        put_in_outbox(dq);
      }
      wait_for<0>(dk);
      tlp::pin_all(dv);
    }
    dq_strip_ = strip;
    rings_.rows.release(n_);
    n_ = Tiles::after(n_);
  }

  /// Hands on what the previous step has stored: its dSᵀ to both consumers, and the outbox to TMA.
  __device__ void send_off() {
    rings_.ds.publish(n_ - 1);
    outbox().send(in_.dq, outbox_strip_, dq_corner().col);
  }

  /// Keys that no row sees may hold NaN. TMA leaves out those at the tile's end, and this clears those at its start.
  __device__ void clear_unseen(int keys) const {
    const Range mine{warp_ * kWarpRows, min((warp_ + 1) * kWarpRows, keys)};
    for (int key = mine.start, col = lane_index() * kChunkElements; key < mine.end && col < kWidth; ++key) {
      store(rings_.k[keys_](key, col), Chunk<T>{});
      store(rings_.v[keys_](key, col), Chunk<T>{});
    }
    fence_async_proxy();                              // wgmma reads these stores,
    barrier_sync(1 + consumer(), kWarpgroupThreads);  // and those of the other warps
  }

  /// Puts this warp's 16 keys of dSᵀ where both consumers can read them.
  __device__ void share(const Operand<T, kWarpRows, kRowsAtOnce>& ds, int first_row) const {
    const Place mine{warp_ * kWarpRows + down_first().row, down_first().col};
    if (first_row == 0) rings_.ds.wait_for_room(n_);
#pragma unroll
    for (int col = 0; col < kRowsAtOnce; col += 16) {
      stmatrix(rings_.ds[n_].in_block(0, first_row + col, mine), ds.fragment[0][col / 16]);
    }
  }

  /// This consumer's half of a step's dQ is 64 × 64: at width 64 half of the rows, and at 128 half of the columns.
  [[nodiscard]] __device__ Place dq_corner() const {
    return kWidth == 64 ? Place{64 * consumer(), 0} : Place{0, 64 * consumer()};
  }

  /// This warp's strip of dQ, or kNoStrip past the last row.
  [[nodiscard]] __device__ int strip_of(const Step& step) const {
    const int strip = dq_corner().row / kWarpRows + warp_ % kWarpgroupWarps;
    return strip < step.strips ? step.first_strip + strip : kNoStrip;
  }

  __device__ void start_dq(DqPatch& dq) const {
    const Descriptor<T> ds = tlp::describe(rings_.ds[n_ - 1], 0, dq_corner().row),
                        k = tlp::describe(rings_.k[keys_], 0, dq_corner().col);
    rings_.ds.wait(n_ - 1);
    wgmma_fence();
#pragma unroll
    for (int key = 0; key < kKeys; key += 16) {
      const int bytes = key * Tiles::KeysTile::kRowBytes;
      wgmma_at_b<64>(dq.fragment[0], ds.advanced(bytes), k.advanced(bytes), key > 0);
    }
    wgmma_commit();
  }

  __device__ void put_in_outbox(const DqPatch& dq) {
    rings_.ds.release(n_ - 1);
    outbox().put(dq);
    outbox_strip_ = dq_strip_;
  }

  const Parameters<T, kWidth>& in_;
  int warp_;
  const typename Tiles::Rings rings_{};
  uint32_t keys_ = 0;            // the current tile of the K and V rings
  uint32_t n_ = 0;               // ... and of the rings of rows and of dSᵀ
  int outbox_strip_ = kNoStrip;  // where the patch in the outbox belongs
  int dq_strip_ = kNoStrip;      // of the previous step
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
