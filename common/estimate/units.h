// The units of a multiprocessor, and what an instruction asks of them.
#pragma once

#include <array>
#include <cstddef>

#include "harness/sass.h"

namespace flashladder::estimate {

class Accesses;

/// Each quarter has its own of those up to kFp64. The next three are one unit, L1, for the whole multiprocessor.
enum Unit : std::size_t { kIssue, kTensor, kFp32, kInteger, kExp2, kFp64, kShared, kGlobal, kLocal, kL2, kUnits };

constexpr std::array<const char*, kUnits> kUnitNames = {
    "issue",     "tensor cores",  "fp32 unit",     "integer unit", "exp2 unit",
    "fp64 unit", "shared memory", "global memory", "local memory", "L2"};

using PerUnit = std::array<double, kUnits>;

struct Cost {
  Unit unit = kIssue;    ///< beside the issue, which every instruction needs
  double cycles = 0;     ///< for which it occupies the unit
  double l2_cycles = 0;  ///< ... and the multiprocessor's share of L2
  double latency = 0;    ///< from the end of those cycles to its result
  double flops = 0;      ///< of the warp
};

/// `local_misses` is the share of the threads' local memory for which L1 has no room.
Cost cost_of(const harness::SassInstruction& instruction, const Accesses& accesses, double local_misses);

}  // namespace flashladder::estimate
