#include "estimate/units.h"

#include <algorithm>

#include "estimate/accesses.h"
#include "estimate/h100.h"
#include "estimate/lane.h"

namespace flashladder::estimate {
namespace {

using harness::SassInstruction;
using namespace h100;

/// HMMA.16816.F32, or HGMMA.64x128x16.F32, of which a warp makes 16 rows.
Cost product(const SassInstruction& instruction) {
  const std::string shape = instruction.opcode.substr(instruction.opcode.find('.') + 1);
  const bool is_wgmma = instruction.is_wgmma();
  const double columns = is_wgmma ? std::stoi(shape.substr(3)) : 8;
  const double flops = 2 * 16 * columns * std::stoi(shape.substr(is_wgmma ? shape.rfind('x') + 1 : 3));
  const double in_16_bits = is_wgmma ? kWgmmaFlops : kMmaFlops;
  const double rate = instruction.is({"QGMMA"})          ? kWgmmaFp8Flops
                      : shape.find("TF32") != shape.npos ? in_16_bits * kMmaTf32Flops / kMmaFlops
                                                         : in_16_bits;
  return {.unit = kTensor, .cycles = flops / rate * kClock * kMultiprocessors * kQuarters, .flops = flops};
}

Cost access(Unit unit, const Traffic& traffic, bool writes = false) {
  const double hit = unit == kShared ? kSharedLatency : kL1Latency;
  const double until_result = hit + traffic.misses * (kL2Latency - hit) + (traffic.passes - 1) * kLatencyOfAPass;
  return {.unit = unit,
          .cycles = traffic.passes,
          .l2_cycles = traffic.l2_sectors * emulation::kSectorBytes / (writes ? kL2WriteBytes : kL2ReadBytes) * kClock *
                       kMultiprocessors,
          .latency = until_result - traffic.passes};
}

}  // namespace

Cost cost_of(const SassInstruction& instruction, const Accesses& accesses, double local_misses) {
  const auto is = [&](auto... prefixes) { return instruction.is({prefixes...}); };
  if (instruction.is_mma()) return product(instruction);
  if (instruction.is_spill()) {
    const double passes = std::max(width_of(instruction) / 4, 1), to_l2 = is("STL") ? 1 : local_misses;
    return access(kLocal, {.passes = passes, .l2_sectors = 4 * passes * to_l2, .misses = local_misses}, is("STL"));
  }
  if (is("SHFL")) return access(kShared, {.passes = 1});
  if (is("BAR.SYNC")) return {.latency = kBarrierLatency};
  if (is("LDC", "LDGDEPBAR", "REDUX", "S2R")) return {.latency = kSharedLatency};
  if (is("LDS", "STS", "ATOMS")) return access(kShared, accesses.traffic_of(instruction));
  if (is("LD", "ST", "ATOM", "RED", "UTMALDG"))
    return access(kGlobal, accesses.traffic_of(instruction), !is("LD", "UTMALDG"));

  const double flops = (is("FFMA", "HFMA2", "DFMA") ? 2 : 1) * (is("H") ? 2 : 1) * emulation::kLanes;
  if (is("FFMA", "FADD", "FMUL", "HFMA2", "HADD2", "HMUL2"))
    return {.unit = kFp32, .cycles = kFp32Cycles, .flops = flops};
  if (is("IMAD")) return {.unit = kFp32, .cycles = kFp32Cycles};
  if (is("DFMA", "DADD", "DMUL", "DSETP")) return {.unit = kFp64, .cycles = kFp64Cycles, .flops = flops};
  if (is("MUFU", "F2F.", "F2I", "I2F", "FRND", "POPC", "FLO") && !is("F2IP", "I2FP")) {
    return {.unit = kExp2, .cycles = kExp2Cycles, .latency = kExp2Latency - kExp2Cycles};
  }
  if (instruction.is_vector()) return {.unit = kInteger, .cycles = kIntegerCycles};
  return {};
}

}  // namespace flashladder::estimate
