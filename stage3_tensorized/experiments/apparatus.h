// GPU code that only the experiments use. It takes as long to compile as all the kernels, so only the program that
// `./run paper` builds has it.
#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

#include "base/call.h"

namespace flashladder::paper {

/// Another build of a kernel. It takes whatever the kernel before the colon takes.
struct Variant {
  std::string_view name;                  ///< as in "stage3/ilp-paper:rows-1/4"
  void (*launch)(const Call&) = nullptr;  ///< null if the build left it out
};

/// What a load reads and writes: random fp16 values.
struct LoadMemory {
  void* data;
  std::size_t bytes;
};

/// Enqueues a kernel that keeps one unit of the card as busy as it can be, and returns how much work that is.
using Load = double (*)(const Device&, LoadMemory);

/// Null where the build has none.
struct Loads {
  Load copy = nullptr, fma = nullptr, exp2 = nullptr, mma_fp16 = nullptr, mma_tf32 = nullptr;
  Load wgmma_fp16 = nullptr, wgmma_fp8 = nullptr;
};

struct Apparatus {
  std::vector<Variant> variants;
  Loads loads;
};

std::vector<Variant> published_variants();
void add_warp_loads(Loads& loads);
void add_warpgroup_loads(Loads& loads);

}  // namespace flashladder::paper
