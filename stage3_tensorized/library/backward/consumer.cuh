// Stage 3's backward pass on Hopper. A consumer is a warpgroup that keeps 64 keys and walks along the query rows:
//
//     Sᵀ = K Qᵀ      dPᵀ = V dOᵀ      dV += Pᵀ dO      dK += dSᵀ Q      dQ += dS K
//
// S and dP are computed transposed, so that Pᵀ and dSᵀ are left operands as they stand in the registers.
// A first reading can skip `variant`, which does nothing in plain attention.
#pragma once

#include "dq.cuh"
#include "keys.cuh"
#include "softmax.cuh"
#include "tile/variant.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward {

template <class T, class Tiles, class Variant>
class Consumer {
  static constexpr int kHeadDim = Tiles::kHeadDim, kRowsAtOnce = Tiles::kRowsAtOnce;
  static constexpr bool kShortOfRegisters = kHeadDim == 192;
  using Dk = Accumulator<kWarpRows, kHeadDim>;
  using Dv = Accumulator<kWarpRows, Tiles::kValueDim>;
  template <class Tile>
  using Keys = std::conditional_t<kHeadDim == 64, KeysInRegisters<T>, KeysInSharedMemory<Tile>>;

 public:
  /// `warp` counts the warps of both consumers.
  __device__ Consumer(const WithVariant<Parameters<T, kHeadDim>, Variant>& in, int warp)
      : in_(in), variant_(in.variant), at_{warp} {}

  __device__ void run() {
    variant_.start();
    ping_pong().start();
    for (;; ++jobs_) {
      rings_.jobs.wait(jobs_);
      const Job job = rings_.jobs.read(jobs_);
      if (job.is_end()) break;

      Dk dk{};
      Dv dv{};
      const auto store_dv = [&] { store_keys(dv, in_.args.dv, in_.dv, variant_.gain() / kLiftOf<T>); };
      if (job.steps > 0) {
        walk(dk, dv, job);
        dq_.finish(at_, store_dv);
        ++at_.keys;
      } else {
        store_dv();
      }
      store_keys(dk, in_.args.dk, in_.dk, in_.args.factor);
      rings_.jobs.release(jobs_);
    }
    ping_pong().finish();
  }

 private:
  __device__ void walk(Dk& dk, Dv& dv, const Job& job) {
    rings_.v.wait(at_.keys);
    rings_.k.wait(at_.keys);
    clear_unseen(rings_.k[at_.keys], job, in_.args.dk.rows, at_.warp);
    clear_unseen(rings_.v[at_.keys], job, in_.args.dk.rows, at_.warp);
    const Keys<typename Tiles::KTile> k(rings_.k[at_.keys], at_.warp);
    const Keys<typename Tiles::VTile> v(rings_.v[at_.keys], at_.warp);
    step<false>(dk, dv, k, v, job.first_key);
#pragma unroll 1
    for (int i = 1; i < job.steps; ++i) step<true>(dk, dv, k, v, job.first_key);
    rings_.v.release(at_.keys);
  }

  /// The five products, kRowsAtOnce rows at a time. Each piece of vector work runs beside a product of this consumer.
  /// The consumers take turns to start their steps, so that one has products running while the other waits.
  ///
  /// The products keep shared memory so busy that any other access takes some 200 cycles. So each number is read long
  /// before it is needed.
  template <bool kAfterAnother>
  __device__ void step(Dk& dk, Dv& dv, const auto& k, const auto& v, int first_key) {
    const auto notes = rings_.notes(at_.n);
    forget(at_.warp);
    rings_.rows.wait(at_.n);
    const Step now = load(notes.step);
#pragma unroll
    for (int row = 0; row < Tiles::kRows; row += kRowsAtOnce) {
      if (row > 0 && kShortOfRegisters) {
        forget(at_.warp);
        forget(at_.n);
      }
      const auto q = rings_.rows[at_.n].q(row);
      const auto d_o = rings_.rows[at_.n].d_o(row);
      const bool last = row + kRowsAtOnce == Tiles::kRows, with_dq = kAfterAnother && (last || Tiles::kHasRest);
      const Corner corner{now.head, first_row(now) + row, first_key + at_.warp * kWarpRows};
      const auto fetched = variant_.template fetch<Scores<kRowsAtOnce>, true>(corner);
      Scores<kRowsAtOnce> s, dp;
      if (kShortOfRegisters) s = dp = {};  // or the compiler keeps those of the rows before
      const auto lse_log2 = read_columns<kRowsAtOnce>(notes.lse_log2 + row);
      ping_pong().wait_for_turn();
      k.start_times_transposed(s, q, at_.warp);     // Sᵀ = K Qᵀ
      v.start_times_transposed(dp, d_o, at_.warp);  // dPᵀ = V dOᵀ
      ping_pong().pass_turn();

      wait_for<1>(s);
      variant_.template scores_again<true>(s, fetched);
      if (any_lane(now.needs_mask != 0)) mask(s, notes.seen + row, at_.warp * kWarpRows, in_.args.c);
      exponentiate(s, lse_log2, in_.args.c);
      variant_.mark_transposed(s, corner);
      const auto delta = read_columns<kRowsAtOnce>(notes.delta + row);
      auto p = variant_.without_marked(to_operand<T>(s));
      start_accumulate_pv<false>(dv, p, d_o);  // dV += Pᵀ dO

      if (with_dq) dq_.wait_for_ds(at_);
      wait_for<1>(dp);
      auto ds = score_gradients<T>(s, dp, delta, variant_);  // dSᵀ = Pᵀ ∘ (dPᵀ − D)
      variant_.add_to_d_bias(dp, corner);                    // dp now holds dSᵀ
      DqPieces dq;
      if (with_dq) dq_.start(at_, dq, last);  // dQ = dS K, for the previous step
      start_accumulate_pv<false>(dk, ds, q);  // dK += dSᵀ Q
      dq_.share(at_, ds, row);

      if (with_dq) {
        dq_.keep(at_, dq, last);
      } else if (last) {
        dq_.hand_over(at_, [] {});
      }
      wait_for<0>(dk);
      pin_all(dv);
    }
    rings_.rows.release(at_.n);
    at_.n = Tiles::after(at_.n);
  }

  /// This changes no value. It stops the compiler from keeping what it has computed from x, such as the descriptors of
  /// K and V, which would take too many registers.
  template <class Integer>
  __device__ static void forget(Integer& x) {
    x = static_cast<Integer>(redux_max(static_cast<int>(x)));
  }

  /// Writes this warp's 16 keys of dK or dV. They pass through the place of its next dSᵀ.
  __device__ void store_keys(const auto& x, const Tensor<T>& to, Sums<kHeadDim> parts, float factor) const {
    const Job job = rings_.jobs.peek(jobs_);
    const int first_key = job.first_key + at_.warp * kWarpRows, head = job.kv_head - job.batch * in_.args.kv_heads;
    if (in_.parts > 1) return store_part(parts, in_.args, job, first_key, x);
    rings_.ds.wait_for_room(at_.n);
    store_through<T>({rings_.ds[at_.n](at_.warp * kWarpRows, 0).address}, to(job.batch, head), first_key, x, factor);
  }

  [[nodiscard]] __device__ int first_row(const Step& now) const {
    return padded_rows(in_.args.q.rows) - now.strips * kWarpRows;
  }

  [[nodiscard]] __device__ PingPong<kConsumers> ping_pong() const { return PingPong<kConsumers>(at_.consumer()); }

  const Parameters<T, kHeadDim>& in_;
  const typename Tiles::Rings rings_{};
  Variant variant_;
  Cursor at_;
  DqProduct<T, Tiles> dq_;
  uint32_t jobs_ = 0;  // the current job
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
