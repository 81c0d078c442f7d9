// The consumers at dim 256. There a warpgroup has registers for only one gradient of 64 keys. So both consumers work on
// the same keys, and share out the formulas:
//
//     consumer 0:    Sᵀ = K Qᵀ  ─▶  Pᵀ ─┬─▶  dV += Pᵀ dO     ┌─▶  half of dQ = dS K
//                                       ▼                    │
//     consumer 1:    dPᵀ = V dOᵀ  ─▶  dSᵀ ─▶  dK += dSᵀ Q  ──┴─▶  the other half
//
// Shared memory has no room for dQ, so they add it to its sums from their registers, and in no fixed order.
#pragma once

#include "dq.cuh"
#include "keys.cuh"
#include "ptx/red.cuh"
#include "softmax.cuh"
#include "tile/variant.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward {

template <class T, class Tiles>
class WideConsumer {
  static constexpr int kRows = Tiles::kRows;
  using Gradient = Accumulator<kWarpRows, Tiles::kHeadDim>;
  using Weights = Operand<T, kWarpRows, kRows>;

 public:
  /// `warp` counts the warps of both consumers.
  __device__ WideConsumer(const WithVariant<Parameters<T, Tiles::kHeadDim>, Variant>& in, int warp)
      : in_(in), at_{warp} {}

  __device__ void run() {
    for (uint32_t jobs = 0;; ++jobs) {
      rings_.jobs.wait(jobs);
      const Job job = rings_.jobs.read(jobs);
      if (job.is_end()) break;

      Gradient gradient{};  // dV or dK
      if (job.steps > 0) walk(gradient, job);
      store_keys(rings_.jobs.peek(jobs), gradient);
      rings_.jobs.release(jobs);
    }
  }

 private:
  __device__ void walk(Gradient& gradient, const Job& job) {
    rings_.v.wait(at_.keys);
    rings_.k.wait(at_.keys);
    const auto keys = makes_dv() ? rings_.k[at_.keys] : rings_.v[at_.keys];
    clear_unseen(keys, job, in_.args.dk.rows, at_.warp);
#pragma unroll 1
    for (int i = 0; i < job.steps; ++i) step(gradient, keys);
    rings_.v.release(at_.keys);
    rings_.k.release(at_.keys++);
  }

  __device__ void step(Gradient& gradient, typename Tiles::KTile keys) {
    const auto notes = rings_.notes(at_.n);
    const auto q = rings_.rows[at_.n].whole_q(), d_o = rings_.rows[at_.n].whole_d_o();
    keys.address = redux_max(static_cast<int>(keys.address));  // as in consumer.cuh
    rings_.rows.wait(at_.n);
    const Step now = load(notes.step);
    const auto numbers = read_columns<kRows>(makes_dv() ? notes.lse_log2 : notes.delta);

    Scores<kRows> x;
    start_q_times_kt(x, keys, 0, makes_dv() ? q : d_o);  // Sᵀ = K Qᵀ, or dPᵀ = V dOᵀ
    wait_for<0>(x);
    Weights weights = makes_dv() ? make_p(x, numbers, now) : make_ds(x, numbers);
    start_accumulate_pv<false>(gradient, weights, makes_dv() ? d_o : q);  // dV += Pᵀ dO, or dK += dSᵀ Q

    rings_.ds.wait(at_.n);
    DqPatch left, right;
    const int col = 64 * at_.consumer();
    start_ds_times_k(left, rings_.ds[at_.n], rings_.k[at_.keys], {0, col});  // dQ = dS K
    start_ds_times_k(right, rings_.ds[at_.n], rings_.k[at_.keys], {0, col + 128});
    wait_for<2>(gradient);
    rings_.rows.release(at_.n);
    wait_for<1>(left);
    add_to_dq(left, now, col);
    wait_for<0>(right);
    add_to_dq(right, now, col + 128);
    at_.n = Tiles::after(at_.n);
  }

  /// Each warp hands its Pᵀ to the warp of consumer 1 that has the same keys.
  __device__ Weights make_p(Scores<kRows>& s, const ColumnNumbers<kRows>& lse_log2, const Step& now) const {
    if (any_lane(now.needs_mask != 0)) mask(s, rings_.notes(at_.n).seen, strip() * kWarpRows, in_.args.c);
    exponentiate(s, lse_log2, in_.args.c);
    rings_.outboxes.wait_for_room(at_.n);
    Outbox(rings_.outbox(strip())).put(s);
    rings_.outboxes.arrive_as_warp(rings_.outboxes.full(at_.n));
    return to_operand<T>(s);
  }

  /// That Pᵀ also shows that both consumers have finished with the previous dSᵀ.
  __device__ Weights make_ds(Scores<kRows>& dp, const ColumnNumbers<kRows>& delta) const {
    rings_.outboxes.wait(at_.n);
    const Weights ds = score_gradients<T>(Outbox(rings_.outbox(strip())).get(), dp, delta, in_.variant);
    rings_.outboxes.release(at_.n);
    store_ds(rings_.ds[at_.n], strip() * kWarpRows, 0, ds);
    rings_.ds.publish(at_.n);
    return ds;
  }

  __device__ void add_to_dq(const DqPatch& dq, const Step& now, int first_col) const {
    if (strip() >= now.strips || first_col >= in_.args.dq.cols) return;
#pragma unroll
    for (int i = 0; i < 8; ++i)
      red_add(in_.dq(now.first_strip + strip(), first_col) + 8 * kWarpRows * i, dq.fragment[0][i]);
  }

  __device__ void store_keys(const Job& job, const Gradient& gradient) const {
    const BackwardArguments<T>& args = in_.args;
    const int first_key = job.first_key + strip() * kWarpRows, head = job.kv_head - job.batch * args.kv_heads;
    if (in_.parts == 1) {
      store_gradient((makes_dv() ? args.dv : args.dk)(job.batch, head), first_key, gradient,
                     makes_dv() ? 1 / kLiftOf<T> : args.factor);
    } else {
      store_part(makes_dv() ? in_.dv : in_.dk, args, job, first_key, gradient);
    }
  }

  [[nodiscard]] __device__ bool makes_dv() const { return at_.consumer() == 0; }

  /// This warp's 16 keys of the tile, and its 16 rows of dQ.
  [[nodiscard]] __device__ int strip() const { return at_.warp % kWarpgroupWarps; }

  const WithVariant<Parameters<T, Tiles::kHeadDim>, Variant>& in_;
  const typename Tiles::Rings rings_{};
  Cursor at_;
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::backward
