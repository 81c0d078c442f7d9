// What a warp's access to memory costs at each line of a kernel, from the blocks that the emulator has recorded.
#pragma once

#include <vector>

#include "harness/sass.h"
#include "trace/recorder.h"

namespace flashladder::estimate {

/// Means over the executions of one instruction.
struct Traffic {
  double passes = 0;      ///< through the banks that shared memory and L1 have in common
  double l2_sectors = 0;  ///< all that it writes, and of those that it reads, the ones that are new to the block
  double misses = 0;      ///< the share of its executions that read a new sector
};

class Accesses {
 public:
  explicit Accesses(const trace::Recording& recording);

  /// From the accesses of its kind that have the most source lines in common with it.
  [[nodiscard]] Traffic traffic_of(const harness::SassInstruction& instruction) const;

  /// Whether it is an access or an MMA that a block has executed.
  [[nodiscard]] bool has_run(const harness::SassInstruction& instruction) const;

 private:
  struct Place {
    trace::Kind kind;
    emulation::Calls calls;
    double executions = 0;
    Traffic sum;
  };

  void add(const trace::BlockRecord& block);

  std::vector<Place> places_;
};

}  // namespace flashladder::estimate
