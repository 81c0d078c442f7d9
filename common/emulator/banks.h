// Counts what a warp's accesses cost. Shared memory has 32 banks of 4-byte words, and each bank serves one word a pass.
// Global memory comes in sectors of 32 bytes, four to a line.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "emulator/clock.h"
#include "emulator/emulator.h"

namespace flashladder::emulation {

constexpr int kSectorBytes = 32;

/// The passes beyond the first that a warp's access to shared memory takes. A lane that takes no part has address 0.
int extra_passes(std::array<uint64_t, kLanes> addresses, int bytes);

/// Lanes run one after another here, so this puts a warp's instructions back together: what each lane does on its nth
/// visit to a place in the source is one instruction.
class BankCounter {
 public:
  enum class Way { shared, from_global, to_global };

  void record(int lane, uint64_t address, int bytes, Where where, Way way = Way::shared);

  /// Counts and forgets what was recorded. Call it when the lanes are together.
  void flush(Counts& counts);

 private:
  using Addresses = std::array<uint64_t, kLanes>;  // 0 for a lane that takes no part

  struct Place {
    Where where;
    int bytes = 0;
    Way way = Way::shared;
    std::array<std::size_t, kLanes> visits{};
    std::vector<Addresses> instructions;
  };

  std::vector<Place> places_;
};

}  // namespace flashladder::emulation
