// A probe is a small kernel that executes a few instructions on given words and writes down what they gave.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "base/call.h"

namespace flashladder::test {

constexpr int kInputWords = 1 << 16;
constexpr int kOutputWords = 1 << 17;

/// Sum i is addend i + Σ a[k]·b over 32 k. Its operands are 8 words of a, and a word of four b.
constexpr int kFp8Sums = 96, kFp8SumWords = 9;

struct Buffers {
  const uint32_t* operands;  // [kInputWords]
  const float* addends;      // [kInputWords]: what accumulators start from
  uint32_t* results;         // [kOutputWords]; result i of thread t is at i · threads + t
};

/// What the operands are. Each kind comes with its own inputs and its own bound.
enum class Operands {
  any_bits,
  every_16_bits,    // all 65,536 patterns in each half
  floats_to_round,  // ties, their neighbours, subnormals, overflow, infinities and NaN
  exponents,
  fp16_matrices,
  bf16_matrices,
  tf32_matrices,
  fp8_matrices,
  fp8_sums,  // kFp8Sums dot products, each of which asks one question about the narrow adder
};

using Launcher = std::function<void(const Call&, const Buffers&)>;

struct Probe {
  std::string name;
  Operands operands;
  Launcher launch;
  int min_sm = kOldestSm;  // 90 means sm_90 alone
};

/// One set of inputs, and how closely a twin must agree with its instruction on them.
struct Inputs {
  std::string name;
  std::vector<uint32_t> operands;
  std::vector<float> addends;
  bool bitwise = true;  // otherwise the results are floats, within `ulps`
  double ulps = 0;
  uint32_t sign_bits = 0;              // if set, an ulp is that of the result without these bits: of |c| + Σ |a·b|
  std::vector<std::string> questions;  // if any, each is printed with the next 8 results of thread 0 of 128
};

std::vector<Inputs> inputs_for(Operands operands);

}  // namespace flashladder::test

namespace flashladder {

inline namespace gpu {
std::vector<test::Probe> warp_probes();
std::vector<test::Probe> hopper_probes();
}  // namespace gpu

inline namespace emulator {
std::vector<test::Probe> warp_probes();
std::vector<test::Probe> hopper_probes();
}  // namespace emulator

}  // namespace flashladder
