// From a problem's type and head dimension, known at run time, to a kernel compiled for them.
#pragma once

#include "base/call.h"
#include "base/dtypes.h"
#include "base/refuse.h"
#include "ptx/types.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND {

constexpr DType dtype_of(Half /*element*/) { return DType::fp16; }
constexpr DType dtype_of(BFloat16 /*element*/) { return DType::bf16; }
constexpr DType dtype_of(E4M3 /*element*/) { return DType::fp8; }

template <class... Types>
struct ElementTypes {
  /// Calls run<T>() with the problem's element type.
  static void select(const Call& call, auto run) {
    const DType dtype = call.problem.q.dtype;
    const bool found = ((dtype_of(Types{}) == dtype && (run.template operator()<Types>(), true)) || ...);
    if (!found) refuse("the kernel was not compiled for ", name_of(dtype));
  }
};

using BothTypes = ElementTypes<Half, BFloat16>;

/// Marks a row of a TileTable as being for sm_75 alone.
template <class Tiles>
struct ForSm75 : Tiles {};

template <class Row>
inline constexpr bool kIsForSm75 = false;
template <class Tiles>
inline constexpr bool kIsForSm75<ForSm75<Tiles>> = true;

/// A stage's tile sizes, best first. Each row has a kSharedBytes and a kHeadDim. A smaller head dimension is padded
/// with zeros.
template <class... Rows>
struct TileTable {
  /// Calls run<T, Tiles>() with the problem's element type and the first row that is wide enough and fits the card.
  template <class Types = BothTypes, class Run>
  static void select(const Call& call, Run run) {
    Types::select(call, [&]<class T>() {
      if ((run_if_it_fits<T, Rows>(call, run) || ...)) return;
      refuse("no tile for head dimension ", widest_dim(call.problem), " fits the shared memory of ", call.device.name);
    });
  }

  template <class T, class Row, class Run>
  static bool run_if_it_fits(const Call& call, const Run& run) {
    if constexpr (kIsForSm75<Row> && !std::is_same_v<T, Half>) {
      return false;  // sm_75 has only fp16, so the other types are not compiled
    } else {
      if (kIsForSm75<Row> && call.device.sm != 75) return false;
      if (widest_dim(call.problem) > Row::kHeadDim || Row::kSharedBytes > call.device.shared_bytes) return false;
      run.template operator()<T, Row>();
      return true;
    }
  }
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND
