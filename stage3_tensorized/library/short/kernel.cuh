// Short sequences. All of a head's K and V lie in shared memory, and a warp holds whole rows of S in its registers. So
// the softmax is the textbook's: there are no tiles of keys to wait for, and nothing is rescaled.
#pragma once

#include "block.cuh"
#include "plan.h"
#include "ptx/launch.cuh"
#include "tile/epilogue.cuh"
#include "tile/exponent.cuh"
#include "tile/prefetch.cuh"
#include "tile/select.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads {

template <class T, class Variant>
struct Parameters {
  Arguments<T> args;
  Variant variant;
  int kv_heads;
  int key_strips;
  int rows, blocks_of_head;  // a long Q is split between blocks
};

/// How many wide pieces leave at most 16 of `keys` keys.
__device__ inline int wide_pieces(int keys) { return (keys + kWideKeys - 17) / kWideKeys; }

/// Some keys of a warp's 16 rows. P takes the registers of S.
template <class T, int kKeys>
union Piece {
  Accumulator<16, kKeys> s;
  Operand<T, 16, kKeys> p;
};

/// Whole rows of S, in up to kWide pieces of 64 keys and one of 16. Real lengths such as 77, 197 and 257 fit them well.
template <class T, int kWide>
class WholeRows {
 public:
  /// Only the pieces that hold one of the first `keys` keys are used.
  __device__ explicit WholeRows(int keys)
      : wide_count_(wide_pieces(keys)), has_narrow_(keys > kWideKeys * wide_count_) {}

  /// Calls work(piece, its first key). The first pass also sets the other pieces, or the compiler would keep what they
  /// held for the previous strip.
  template <bool kFirstPass = false>
  __device__ void for_each(auto work) {
    const auto visit = [&](auto& piece, bool is_used, int first_key) {
      if (is_used) {
        work(piece, first_key);
      } else if (kFirstPass) {
        piece.s = {};
      }
    };
#pragma unroll
    for (int i = 0; i < kWide; ++i) visit(wide_[i], i < wide_count_, kWideKeys * i);
    visit(narrow_, has_narrow_, kWideKeys * wide_count_);
  }

 private:
  int wide_count_;
  bool has_narrow_;
  Piece<T, kWideKeys> wide_[kWide];
  Piece<T, 16> narrow_;
};

/// Computes 16 rows of O and writes their LSE.
template <int kWide, class T, int kWidth, class Variant>
__device__ Accumulator<16, kWidth> attend(const Arguments<T>& args, const Variant& variant, RowStrip rows,
                                          const StripMask& mask, const Operand<T, 16, kWidth>& q, Strip<T, kWidth> k,
                                          Strip<T, kWidth> v) {
  WholeRows<T, kWide> held(mask.keys.some.end);
  if constexpr (Variant::kChangesScores) {  // the bias waits in the place of P, so all of its loads start at once
    held.template for_each<true>(
        [&](auto& piece, int key) { piece.p = variant.template fetch<decltype(piece.s)>(rows.corner(key)).values; });
  }
  float maximum[2] = {kNoMaximum, kNoMaximum};
  held.template for_each<true>([&]<int kKeys>(Piece<T, kKeys>& piece, int key) {
    auto s = times_transposed<kKeys>(q, k[key / 16]);  // S = Q Kᵀ
    if constexpr (Variant::kChangesScores) variant.scores(s, piece.p);
    piece.s = s;
    mask.apply(piece.s, key, -kInfinity);
    for (int r = 0; r < 2; ++r) maximum[r] = fmaxf(maximum[r], piece.s.tree_max(r));
  });

  Exponent exponent[2];
  for (int r = 0; r < 2; ++r) exponent[r] = Exponent::of(args.scale.c, max_across<kQuad>(maximum[r]), 0);
  float sum[2] = {};
  held.for_each([&](auto& piece, int /*key*/) {
    for (int r = 0; r < 2; ++r) {
      piece.s.exponentiate_row(r, exponent[r].scale, exponent[r].shift);  // P = 2^(c·S − m)
      sum[r] += piece.s.lane_sum(r);
    }
    piece.p = to_operand<T>(piece.s);
  });

  Accumulator<16, kWidth> o{};
  held.for_each([&](const auto& piece, int key) {
    accumulate_pv(o, variant.weights(piece.p, rows.corner(key)), v[key / 16]);  // O += P V
  });

  RowTotals<16> totals{{exponent[0].offset(args.scale.c), exponent[1].offset(args.scale.c)},
                       {sum_across<kQuad>(sum[0]), sum_across<kQuad>(sum[1])}};
  variant.totals(totals, rows.index);
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    const int row = rows.first_row + o.row(r);
    // A row that sees keys and has no sum has overflowed. So has an infinite O, which only bf16 can reach.
    const float total = totals.sum[r] == 0 && !mask.of_row[r].empty() ? kNotANumber : totals.sum[r];
    for (int c = 0; c < o.kLaneCols && std::is_same_v<T, BFloat16>; ++c) o(r, c) = nan_if_infinite(o(r, c));
    o.scale_row(r, total == 0 ? 0 : totals.gain * fast_reciprocal(total));
    if (args.lse != nullptr && row < args.q.rows && lane_in_quad() == 0) {
      store(args.lse + int64_t{rows.index} * args.q.rows + row, fmaf(fast_log2(total), kLn2, totals.offset[r]));
    }
  }
  return o;
}

/// The warps take the block's strips of Q in turn. After the first barrier, no warp waits for another.
template <class T, int kWidth, int kWide, int kWarps, class Variant>
__global__ void __launch_bounds__(32 * kWarps, 1) attention_kernel(const __grid_constant__ Parameters<T, Variant> in) {
  if (in.variant.is_cancelled()) return;
  const Arguments<T>& args = in.args;
  const int index = static_cast<int>(blockIdx.x);
  const Block<T> block(args, index / in.blocks_of_head, in.kv_heads, index % in.blocks_of_head * in.rows, in.rows);
  const Strip<T, kWidth> k{shared_memory()}, v = k[in.key_strips], my_q = v[in.key_strips + block.warp];
  const Strip<T, kWidth> my_o = my_q[block.row_strips() > block.warps ? block.warps : 0];  // Q's, if no other Q follows

  const auto prefetch_q = [&](int i) {
    const RowStrip rows = block.row_strip(i);
    if (i >= block.row_strips()) return;
    my_q.prefetch(args.q(rows.at.batch, rows.at.head), rows.first_row, rows_in({0, args.q.rows}, rows.first_row));
  };
  prefetch_q(block.warp);
  block.prefetch_keys(k, v, in.key_strips);
  Variant variant = in.variant;
  variant.start();
  wait_for_prefetches();

#pragma unroll 1
  for (int i = block.warp; i < block.row_strips(); i += block.warps) {
    cp_async_wait_all();
    sync_warp();  // other lanes have copied parts of Q
    Operand<T, 16, kWidth> q = my_q.operand();
    args.scale.give_sign_to(q);
    sync_warp();  // every lane has read Q
    prefetch_q(i + block.warps);
    const RowStrip rows = block.row_strip(i);
    const auto o = attend<kWide>(args, variant, rows, block.mask_of(rows.first_row), q, k, v);
    my_o.write(to_operand<T>(o), args.o(rows.at.batch, rows.at.head), rows.first_row);
  }
}

template <class T, const auto& kTable, class Variant>
void launch_as(const Call& call, const Variant& variant) {
  const ForwardPlan plan(call.problem, call.device);
  with_row<kTable>(plan.sizes, [&]<int kWidth, int kWide, int kWarps>() {
    launch(call, attention_kernel<T, kWidth, kWide, kWarps, Variant>,
           {plan.blocks, plan.warps * kWarpSize, plan.shared_bytes},
           {Arguments<T>(call.problem), variant, static_cast<int>(call.problem.k.shape.heads), plan.key_strips,
            plan.rows, plan.blocks_of_head});
  });
}

template <const auto& kTable, class Variant>
void launch_with(const Call& call) {
  BothTypes::select(call, [&]<class T>() { launch_as<T, kTable>(call, Variant(call.problem)); });
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage3::short_heads
