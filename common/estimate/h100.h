// The H100 SXM, as the estimate sees it. No figure here comes from an attention kernel.
#pragma once

namespace flashladder::estimate::h100 {

// From NVIDIA's documentation. Each quarter of a multiprocessor issues one instruction in a cycle.
constexpr int kMultiprocessors = 132, kQuarters = 4;
constexpr int kRegisters = 65'536, kMostWarps = 64, kMostBlocks = 32;
constexpr int kSharedBytes = 228 * 1024, kReservedSharedBytes = 1024, kL1Bytes = 256 * 1024;
constexpr double kClock = 1.98e9;

// From ./run paper ceilings, for a second.
constexpr double kMmaFlops = 644e12, kMmaTf32Flops = 326e12, kWgmmaFlops = 894e12, kWgmmaFp8Flops = 1845e12;
constexpr double kDramBytes = 3.03e12;

// From measure_rates.cu. First the cycles for which a warp's instruction occupies a quarter's unit.
constexpr double kFp32Cycles = 1, kIntegerCycles = 2, kFp64Cycles = 2, kExp2Cycles = 8;

// L1 makes one pass in a cycle. A pass serves a shuffle, or a word from each bank, from at most four lines.
constexpr double kLinesPerPass = 4;

// The cycles until a result can be used. For a load, the measurement also has 10 cycles that make the address.
constexpr double kExp2Latency = 17, kSharedLatency = 24, kL1Latency = 36, kL2Latency = 268, kBarrierLatency = 15;
constexpr double kLatencyOfAPass = 2;  // each further one
constexpr double kJumpCycles = 5;      // a round of the loop takes 29 cycles, and its machine code waits for 24

constexpr double kL2ReadBytes = 7.79e12, kL2WriteBytes = 3.62e12;  // a store to local memory goes to L2 too
constexpr double kLaunchSeconds = 3.8e-6;

}  // namespace flashladder::estimate::h100
