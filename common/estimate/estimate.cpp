#include "estimate/estimate.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_map>

#include "estimate/h100.h"
#include "estimate/model.h"
#include "harness/steps/case.h"

namespace flashladder::estimate {
namespace {

using harness::Workload;

/// Recording is slow. So the recorder sees only the first block of a launch, and the first rounds of each loop.
class Sampler final : public emulation::Observer {
 public:
  void block_starts(int index) override {
    visits_.assign(index == 0 ? emulation::kMaxThreads : 0, {});
    if (!visits_.empty()) recorder.block_starts(index);
  }
  void block_ends(const emulation::Finding* finding) override {
    if (!visits_.empty()) recorder.block_ends(finding);
  }
  void executes(const emulation::Event& event) override {
    constexpr int kMostVisits = 256;
    if (visits_.empty() || ++visits_[emulation::this_thread().index][event.site.where.key()] > kMostVisits) return;
    recorder.executes(event);
  }
  void lanes_meet() override {
    if (!visits_.empty()) recorder.lanes_meet();
  }

  trace::Recorder recorder{0};

 private:
  std::vector<std::unordered_map<std::uintptr_t, int>> visits_;  // of each thread to each place
};

Accesses sample_accesses(const harness::Machine& machine, steps::Function function, const steps::Call& call,
                         std::int64_t dim) {
  const steps::Case sample = steps::normal_case(function, steps::workload_for(function, {.seq_q = 256, .dim = dim}));
  Sampler sampler;
  const emulation::Scope scope({.observer = &sampler});
  steps::PlacedCase(machine, sample).solve(call);
  return Accesses(sampler.recorder.recording());
}

/// Only its host code runs, so the tensors need addresses and no memory.
BackwardProblem without_memory(const Workload& workload) {
  BackwardProblem problem = workload.backward_problem();
  Problem& forward = problem.forward;
  std::uintptr_t address = 0;
  const auto place = [&]<class... T>(T*&... pointers) {
    ((pointers = reinterpret_cast<T*>(address += 1ULL << 32)), ...);
  };
  place(forward.q.data, forward.k.data, forward.v.data, forward.o.data, forward.lse, problem.d_o.data, problem.dq.data,
        problem.dk.data, problem.dv.data);
  return problem;
}

const trace::KernelCode& code_of(const cuda::PlannedLaunch& launch, std::span<const trace::KernelCode> kernels) {
  const trace::KernelCode* found = nullptr;
  for (const trace::KernelCode& kernel : kernels) {
    if (kernel.name != launch.kernel || kernel.parameters.size() != launch.arguments.size()) continue;
    if (found != nullptr) refuse("two of its kernels are called ", launch.kernel);
    found = &kernel;
  }
  if (found == nullptr) refuse("nvcc has no kernel ", launch.kernel, " with ", launch.arguments.size(), " parameters");
  return *found;
}

Estimate estimate_for(const Workload& problem, std::span<const trace::KernelCode> kernels, const Accesses& accesses,
                      const steps::Call& call) {
  std::vector<cuda::PlannedLaunch> launches;
  emulation::Counts counts;
  {
    const emulation::Scope scope({.counts = &counts, .launches = &launches});
    call(without_memory(problem));
  }

  // The middle one stands for all launches of a kernel that have the same size.
  std::map<std::tuple<std::string, unsigned, unsigned, unsigned>, std::vector<const cuda::PlannedLaunch*>> alike;
  for (const cuda::PlannedLaunch& launch : launches) {
    alike[{launch.kernel, launch.grid.x, launch.grid.y, launch.grid.z}].push_back(&launch);
  }

  Estimate result{.seq = problem.seq_k};
  double seconds = 0, longest = 0, flops = 0;
  for (const auto& [key, some] : alike) {
    const trace::KernelCode& code = code_of(*some.front(), kernels);
    const LaunchTime one = time_of(*some[some.size() / 2], code, accesses);
    const double count = some.size();
    seconds += count * one.seconds;
    flops += count * one.flops;
    for (std::size_t unit = 0; unit < kUnits; ++unit) {
      result.per_score[unit] += count * one.instructions[unit] * emulation::kLanes / problem.scores();
    }
    if (count * one.seconds <= longest) continue;
    longest = count * one.seconds;
    result.limited_by = one.limited_by;
    result.registers = code.use.registers;
    result.local_bytes = code.use.local_bytes;
    result.blocks_in_flight = one.blocks_in_flight;
  }
  if (flops < problem.flops() / 2) refuse("its loops depend on values in memory, so they could not be followed");

  // Each tensor passes through DRAM once, and the file's own memory twice.
  const double dram_seconds = (problem.tensor_bytes() + 2.0 * counts.allocated_bytes) / h100::kDramBytes;
  if (dram_seconds > seconds) result.limited_by = "DRAM";
  result.tflops = problem.flops() / std::max(seconds, dram_seconds) / 1e12;
  return result;
}

}  // namespace

Estimate estimate(const harness::MachineChoice& emulator, const steps::Compiled& compiled, std::int64_t dim,
                  unsigned seconds) {
  const steps::Shared<Estimate> result;
  const steps::Ending ending = steps::run_apart(seconds, [&] {
    steps::print_no_more();
    const harness::Opened opened = harness::open_machine(emulator);
    if (opened.machine->backend().device().sm != 90) refuse("it needs the code for an H100, which --arch sm_90 gives");
    const std::vector<trace::KernelCode> kernels = trace::machine_code_of(compiled);
    const steps::Call call = steps::load(*opened.machine, compiled);
    const Accesses accesses = sample_accesses(*opened.machine, compiled.function, call, dim);
    for (std::int64_t seq = kSeq;; seq /= 4) {
      try {
        const Workload sizes{.batch = kBatch, .heads = kHeads, .seq_q = seq, .dim = dim};
        result.front() = estimate_for(steps::workload_for(compiled.function, sizes), kernels, accesses, call);
        return;
      } catch (const TooLong&) {
        if (seq <= kSeq / 16) throw;
      }
    }
  });
  if (ending.cause.empty()) return result.front();
  Estimate none;
  none.why_not = ending.cause;
  return none;
}

}  // namespace flashladder::estimate
