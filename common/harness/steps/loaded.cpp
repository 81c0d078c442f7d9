#include "harness/steps/loaded.h"

#include <cstdlib>
#include <memory>
#include <regex>
#include <string_view>

#include <cxxabi.h>
#include <dlfcn.h>

#include "base/refuse.h"
#include "emulator/cuda/buffers.h"
#include "emulator/cuda/kernels.h"
#include "harness/open.h"
#include "harness/steps/apart.h"

namespace flashladder::steps {
namespace {

/// A function that the file declares and does not define shows only now, under its mangled name.
std::string why_not_loaded(const std::string& complaint) {
  std::smatch symbol;
  if (!std::regex_search(complaint, symbol, std::regex(R"(_Z\w+)"))) return complaint;
  const std::unique_ptr<char, void (*)(void*)> name(abi::__cxa_demangle(symbol.str().c_str(), {}, {}, {}), std::free);
  return (name ? name.get() : symbol.str()) + " is declared but not defined";
}

using Entry = const char*(const void* q, const void* k, const void* v, void* o, const float* lse, const void* d_o,
                          void* dq, void* dk, void* dv, int batch, int heads, int seq, int dim, bool causal);

void call_entry(Entry* entry, const BackwardProblem& problem) {
  const Problem& forward = problem.forward;
  const Shape& shape = forward.k.shape;
  const char* const error = entry(forward.q.data, forward.k.data, forward.v.data, forward.o.data, forward.lse,
                                  problem.d_o.data, problem.dq.data, problem.dk.data, problem.dv.data,
                                  static_cast<int>(shape.batch), static_cast<int>(shape.heads),
                                  static_cast<int>(shape.seq), static_cast<int>(shape.dim), forward.mask != Mask::none);
  if (error == nullptr) return;
  if (error == std::string_view("out of memory")) throw harness::OutOfMemory("its cudaMalloc finds no room");
  refuse("CUDA reports: ", error);
}

/// Under the names of the function's parameters.
[[maybe_unused]] std::vector<cuda::GlobalBuffer> buffers_of(const BackwardProblem& problem, Function function) {
  const Problem& forward = problem.forward;
  const auto rows = [](const Shape& shape) { return static_cast<std::size_t>(shape.batch * shape.heads * shape.seq); };
  const auto buffer = [&](const auto& view, const char* name, bool read_only) {
    return cuda::GlobalBuffer{view.data, rows(view.shape) * view.shape.dim * sizeof(std::uint16_t), name, read_only};
  };
  const bool backward = function == Function::attention_backward;
  std::vector buffers{buffer(forward.q, "q", true), buffer(forward.k, "k", true), buffer(forward.v, "v", true),
                      buffer(forward.o, "o", backward)};
  if (!backward) return buffers;
  buffers.insert(buffers.end(), {{forward.lse, rows(forward.q.shape) * sizeof(float), "lse", true},
                                 buffer(problem.d_o, "d_o", true),
                                 buffer(problem.dq, "dq", false),
                                 buffer(problem.dk, "dk", false),
                                 buffer(problem.dv, "dv", false)});
  return buffers;
}

}  // namespace

void* load_symbol(const Compiled& compiled, const char* name) {
  void* const handle = dlopen(compiled.library.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* const symbol = handle == nullptr ? nullptr : dlsym(handle, name);
  if (symbol == nullptr) throw Fault("could not be loaded", why_not_loaded(dlerror()));
  if constexpr (harness::kHasEmulator) {
    std::vector<cuda::CompiledKernel> kernels;
    kernels.reserve(compiled.kernels.size());
    for (const KernelUse& kernel : compiled.kernels) kernels.push_back({kernel.name, kernel.registers});
    cuda::know_kernels(kernels);
  }
  return symbol;
}

Call load(const harness::Machine& machine, const Compiled& compiled, [[maybe_unused]] bool blind) {
  auto* const entry = reinterpret_cast<Entry*>(load_symbol(compiled, "flashladder_entry"));
  if constexpr (harness::kHasEmulator) {
    if (harness::as_gpu(machine) == nullptr) {
      return [entry, blind, function = compiled.function](const BackwardProblem& problem) {
        cuda::with_buffers(buffers_of(problem, function), [&] { call_entry(entry, problem); }, blind);
      };
    }
  }
  return [entry](const BackwardProblem& problem) { call_entry(entry, problem); };
}

}  // namespace flashladder::steps
