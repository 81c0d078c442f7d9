// From a problem's type and head dimension, known at run time, to a kernel compiled for them.
#pragma once

#include "api/call.h"
#include "api/refuse.h"
#include "api/validate.h"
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

/// A stage's tile sizes, best first. Each row has a kWidth, to which narrower heads are filled with zeros, and a
/// kSharedBytes.
template <class... Rows>
struct TileTable {
  /// Calls run<T, Tiles>() with the problem's element type and the first row that is wide enough and fits the card.
  template <class Types = BothTypes, class Run>
  static void select(const Call& call, Run run) {
    const int64_t dim = call.problem.q.shape.dim;
    const auto fits = [&](int width, int bytes) { return dim <= width && bytes <= call.device.shared_bytes; };
    Types::select(call, [&]<class T>() {
      const bool found =
          ((fits(Rows::kWidth, Rows::kSharedBytes) && (run.template operator()<T, Rows>(), true)) || ...);
      if (!found) refuse("no tile for head dimension ", dim, " fits the shared memory of ", call.device.name);
    });
  }
};

}  // namespace flashladder::inline FLASHLADDER_BACKEND
