// What each unit of the card reaches alone: the roofs of a roofline, and the rates behind the paper's argument.
#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "experiment.h"

namespace flashladder::paper {
namespace {

using namespace harness;

struct Ceiling {
  const char* key;
  const char* what;
  const char* unit;
  Load Loads::* load;
  int min_sm;
};

constexpr Ceiling kCeilings[] = {{"memory_bytes_per_second", "memory, read and written", "TB/s", &Loads::copy, 75},
                                 {"fp32_flops", "FMA, fp32", "TFLOP/s", &Loads::fma, 75},
                                 {"exp2_per_second", "exp2", "T/s", &Loads::exp2, 75},
                                 {"mma_fp16_flops", "mma.sync, fp16", "TFLOP/s", &Loads::mma_fp16, 75},
                                 {"mma_tf32_flops", "mma.sync, TF32", "TFLOP/s", &Loads::mma_tf32, 80},
                                 {"wgmma_fp16_flops", "wgmma, fp16", "TFLOP/s", &Loads::wgmma_fp16, 90},
                                 {"wgmma_fp8_flops", "wgmma, FP8", "TFLOP/s", &Loads::wgmma_fp8, 90}};

bool can_run(const Ceiling& ceiling, const Bench& bench) {
  const int sm = bench.machine.backend().device().sm;
  const bool has_unit = ceiling.min_sm == 90 ? sm == 90 : sm >= ceiling.min_sm;  // later cards have no wgmma
  return has_unit && bench.loads.*ceiling.load != nullptr;
}

/// An FMA is 2 FLOPs for a score. A repurposed MMA spends 16: a whole column of B.
std::string scaling_text(const Json& rates) {
  if (rates["fp32_flops"].is_null() || rates["mma_tf32_flops"].is_null()) return "";
  const double vector = rates["fp32_flops"].get<double>() / 2, tensor = rates["mma_tf32_flops"].get<double>() / 16;
  return fmt::format(
      "\nThe paper†, on Ampere: a repurposed MMA is no faster than the vector unit.\n"
      "This card scales {} T scores a second by MMA and {} T by FMA: {}×.\n",
      cli::number_text(tensor / 1e12), cli::number_text(vector / 1e12), cli::number_text(tensor / vector));
}

}  // namespace

Findings ceilings(const Bench& bench) {
  const Gpu& gpu = bench.gpu();
  const Tensor random = normal_tensor({1, 1, static_cast<std::int64_t>(bench.load_bytes / 2), 1}, DType::fp16, 0);
  const Buffer memory = gpu.allocate(bench.load_bytes);
  gpu.copy(memory.get(), random.bits.data(), bench.load_bytes);

  Json rates;
  cli::Table table({{"unit", kLeft}, {"rate"}, {"", kLeft}, {"spread"}, {"MHz"}});
  for (const Ceiling& ceiling : kCeilings) {
    rates[ceiling.key] = nullptr;
    if (!can_run(ceiling, bench)) continue;
    bench.progress(ceiling.what);
    double work = 0;
    const Contender load = [&] {
      work = (bench.loads.*ceiling.load)(gpu.backend().device(), {memory.get(), bench.load_bytes});
    };
    const Timing time = time_contenders(gpu, {&load, 1}, bench.timing).front();
    rates[ceiling.key] = work / time.median;
    table.add({ceiling.what, cli::number_text(work / time.median / 1e12), ceiling.unit,
               cli::percent_text(time.spread()), cli::clock_text(time)});
  }
  return {table.text() + scaling_text(rates), rates};
}

}  // namespace flashladder::paper
