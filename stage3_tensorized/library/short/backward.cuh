// The backward pass of short sequences. A block has all of a head's Q, K, V and dO in shared memory, and goes over them
// twice, so that every sum has one owner and one order:
//
//     a warp owns 16 rows      S = Q Kᵀ       dP = dO Vᵀ       dQ += dS K
//     a warp owns 16 keys      Sᵀ = K Qᵀ      dPᵀ = V dOᵀ      dK += dSᵀ Q      dV += Pᵀ dO
//
// That is seven products for five. But the time goes into global memory, and each tensor crosses it once.
#pragma once

#include "rows.cuh"
#include "tile/epilogue.cuh"
#include "tile/select.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads {

template <class T, class Variant>
struct BackwardParameters {
  BackwardArguments<T> args;
  Variant variant;
  int capacity;  // of Rows
};

/// Computes and writes dQ for strip i of `rows`, which lies at `where`.
template <class T, int kWidth, class Variant>
__device__ void row_gradients(const BackwardArguments<T>& args, const Variant& variant,
                              const Rows<T, kWidth, Variant>& rows, int i, RowStrip where, Strip<T, kWidth> k,
                              Strip<T, kWidth> v) {
  const auto q = rows.q[i].operand(), d_o = rows.d_o[i].operand();
  const Notes notes = rows.notes(i);
  const Visible keys = load(notes.keys);
  const StripMask mask{{load(notes.seen + Scores::row(0)), load(notes.seen + Scores::row(1))},
                       {{uniform(keys.some.start), uniform(keys.some.end)}, keys.all}};
  const RowStatistics mine[] = {load(notes.statistics + Scores::row(0)), load(notes.statistics + Scores::row(1))};

  // The variant fetches its bias one step ahead. A first reading can skip the lines with `variant` and `fetch`.
  const auto fetch = [&](int key) { return variant.template fetch<Scores>(where.corner(key)); };
  auto next = fetch(min(mask.keys.some.start, args.k.rows - 1) / 16 * 16);
  Accumulator<16, kWidth> dq{};
#pragma unroll 1
  for (int j = mask.keys.some.start / 16; 16 * j < mask.keys.some.end; ++j) {
    const auto fetched = next;
    if (16 * j + 16 < mask.keys.some.end) next = fetch(16 * j + 16);
    const Scores s = times_transposed(q, k[j]);  // S = Q Kᵀ
    Scores dp = times_transposed(d_o, v[j]);     // dP = dO Vᵀ
    Scores ds = s;
    variant.template scores_again<false>(ds, fetched);
    if constexpr (Variant::kChangesScores) notes.subtract_shifts<false>(ds);
    variant.weight_gradient(dp, where.corner(16 * j));
    for (int r = 0; r < 2; ++r) {
      for (int c = 0; c < ds.kLaneCols; ++c) {
        ds(r, c) = mine[r].score_gradient(mine[r].probability(ds(r, c), args.c), dp(r, c));
      }
    }
    variant.score_gradient(ds, s, fetched);
    mask.apply(ds, 16 * j, 0);
    accumulate_pv(dq, to_operand<T>(ds), k[j]);  // dQ += dS K
  }
  store_gradient(args.dq(where.at.batch, where.at.head), where.first_row, dq, args.factor);
}

/// dK and dV of 16 keys. In its Scores a row is a key, and a column is a query row.
template <class T, int kWidth>
struct KeyGradients {
  Accumulator<16, kWidth> dk{}, dv{};

  /// Adds the share of the `strips` strips that `rows` has now. The first of them is the block's strip `first`.
  template <class Variant>
  __device__ void add(float scale, const Variant& variant, const Block<T>& block, const Rows<T, kWidth, Variant>& rows,
                      int first, int strips, int first_key, const Operand<T, 16, kWidth>& k,
                      const Operand<T, 16, kWidth>& v) {
    // Lane i looks at strip i.
    const Visible keys = lane_index() < strips ? load(rows.notes(lane_index()).keys) : Visible{};
    const uint32_t see_some = ballot(!(keys.some & Range{first_key, first_key + 16}).empty());
    const uint32_t see_all = ballot(keys.all.start <= first_key && first_key + 16 <= keys.all.end);

    const auto corner = [&](int i) { return block.row_strip(first + i).corner(first_key); };
    auto next = variant.template fetch<Scores, true>(corner(0));
#pragma unroll 1
    for (int i = 0; i < strips; ++i) {
      const auto fetched = next;
      if (i + 1 < strips) next = variant.template fetch<Scores, true>(corner(i + 1));
      if ((see_some >> i & 1) == 0) continue;
      const Scores s = times_transposed(k, rows.q[i]);  // Sᵀ = K Qᵀ
      Scores ds = times_transposed(v, rows.d_o[i]);     // dPᵀ = V dOᵀ, and then dSᵀ
      Scores p = s;
      variant.template scores_again<true>(p, fetched);
      if constexpr (Variant::kChangesScores) rows.notes(i).template subtract_shifts<true>(p);
      RowStatistics columns[Scores::kLaneCols];
      for (int c = 0; c < p.kLaneCols; ++c) {
        columns[c] = load_as<Vector<RowStatistics, 2>>(rows.notes(i).statistics + p.col(c - c % 2))[c % 2];
        for (int r = 0; r < 2; ++r) p(r, c) = columns[c].probability(p(r, c), scale);
      }
      if ((see_all >> i & 1) == 0) hide(p, rows.notes(i), first_key);
      variant.mark_transposed(p, corner(i));
      for (int c = 0; c < p.kLaneCols; ++c) {
        for (int r = 0; r < 2; ++r) {
          ds(r, c) = variant.is_marked(p(r, c)) ? columns[c].score_gradient(-p(r, c), 0)
                                                : columns[c].score_gradient(p(r, c), variant.gain() * ds(r, c));
        }
      }
      if constexpr (Variant::kChangesScores) variant.bias.add_gradient(ds, fetched);
      variant.score_gradient(ds, s, fetched);
      accumulate_pv(dv, variant.without_marked(to_operand<T>(p)), rows.d_o[i]);  // dV += Pᵀ dO
      accumulate_pv(dk, to_operand<T>(ds), rows.q[i]);                           // dK += dSᵀ Q
    }
  }

  /// Sets Pᵀ to 0 where the row does not see the key.
  __device__ static void hide(Scores& p, Notes notes, int first_key) {
    for (int c = 0; c < p.kLaneCols; ++c) {
      const Range seen = load_as<Vector<Range, 2>>(notes.seen + p.col(c - c % 2))[c % 2];
      for (int r = 0; r < 2; ++r) {
        if (!seen.contains(first_key + p.row(r))) p(r, c) = 0;
      }
    }
  }
};

template <class T, int kWidth, int kWarps, class Variant>
__global__ void __launch_bounds__(32 * kWarps, 1)
    backward_kernel(const __grid_constant__ BackwardParameters<T, Variant> in) {
  if (in.variant.is_cancelled()) return;
  const BackwardArguments<T>& args = in.args;
  const Block<T> block(args, static_cast<int>(blockIdx.x), args.kv_heads, 0, args.q.rows);
  const int key_strips = ceil_div(args.k.rows, 16);
  const Strip<T, kWidth> k{shared_memory()}, v = k[key_strips];
  Rows<T, kWidth, Variant> rows(args, in.variant, block, v[key_strips], in.capacity);
  block.prefetch_keys(k, v, key_strips);
  Variant variant = in.variant;
  variant.start();

  for (int first = 0; first < block.row_strips(); first += in.capacity) {
    const int strips = rows.bring(first);
    for (int i = block.warp; i < strips; i += block.warps) {
      row_gradients(args, variant, rows, i, block.row_strip(first + i), k, v);
    }
  }

  // The warps that had fewer rows take the first keys.
  const int turn = (block.warp + block.warps - block.row_strips() % block.warps) % block.warps;
  for (int j = turn; j - turn < key_strips; j += block.warps) {
    KeyGradients<T, kWidth> mine;
    for (int first = 0; first < block.row_strips(); first += in.capacity) {
      const int strips = rows.bring(first);
      if (j < key_strips) mine.add(args.c, variant, block, rows, first, strips, 16 * j, k[j].operand(), v[j].operand());
    }
    if (j >= key_strips) break;
    store_gradient(args.dk(block.batch, block.kv_head), 16 * j, mine.dk, args.factor);
    store_gradient(args.dv(block.batch, block.kv_head), 16 * j, mine.dv, variant.gain());
  }
  cp_async_wait_all();  // for K and V, if no row has waited for them
}

template <class T, const auto& kTable, class Variant>
void launch_backward_as(const BackwardCall& call, const Variant& variant) {
  const BackwardPlan plan(call.problem, call.device);
  with_row<kTable>(plan.sizes, [&]<int kWidth, int, int kWarps>() {
    launch_unless_empty(call, backward_kernel<T, kWidth, kWarps, Variant>,
                        {plan.blocks, plan.warps * kWarpSize, plan.shared_bytes},
                        {BackwardArguments<T>(call, 16), variant, plan.capacity});
  });
}

template <const auto& kTable, class Variant>
void launch_backward_with(const BackwardCall& call) {
  BothTypes::select(call, [&]<class T>() { launch_backward_as<T, kTable>(call, Variant(call.problem)); });
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads
