// The wgmmas that a warp has issued and not yet waited for.
//
// Their results are computed at once and kept aside. Until the wait the accumulator's registers hold poison, and they
// and the registers of A are watched for writes.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "emulator/clock.h"
#include "ptx/types.cuh"

namespace flashladder::emulation {

template <class T>
using PerLane = std::array<T, kLanes>;

class WgmmaQueue {
 public:
  void fence() { fenced_ = true; }

  /// Issues a wgmma on the accumulator in `registers`. Returns its values, [16 × columns], for the product to add to.
  float* issue(const PerLane<float*>& registers, int columns, bool accumulate, Where where);

  /// Notes that the newest wgmma reads A from these registers.
  void watch(const PerLane<const void*>& registers, Where where);

  void commit() { groups_.push_back(issued_); }

  /// Lands all but the newest `pending` groups. Returns the number of the last wgmma that has landed.
  Time wait(std::size_t pending, Where where);

  /// Wgmmas are numbered from 1.
  [[nodiscard]] Time issued() const { return issued_; }
  [[nodiscard]] bool in_flight() const { return landed_ != issued_; }

  /// Fails if a wgmma is in flight.
  void check_idle() const;

 private:
  struct Accumulator {
    PerLane<float*> registers;
    int columns;
    std::vector<float> values;
    Time wgmma;  // the last that writes it
    Where where;
  };

  struct Operand {
    PerLane<const void*> registers;
    PerLane<std::array<uint32_t, 4>> values;
    Time wgmma;
    Where where;
  };

  static void land(const Accumulator& accumulator, Where where);
  static void check_unchanged(const Operand& operand, Where where);

  Time issued_ = 0;
  Time landed_ = 0;
  bool fenced_ = false;
  std::vector<Time> groups_;  // the last wgmma of each
  std::vector<Accumulator> accumulators_;
  std::vector<Operand> operands_;
};

}  // namespace flashladder::emulation
