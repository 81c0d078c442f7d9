// The launches of ordinary CUDA, and why a GPU would refuse one.
#include "emulator/cuda/kernels.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <map>
#include <memory>
#include <span>
#include <utility>

#include <cxxabi.h>

#include "emulator/block.h"
#include "emulator/cuda/lanes.h"
#include "emulator/cuda/local_arrays.h"
#include "emulator/cuda/races.h"

namespace flashladder::cuda {
namespace {

/// What a kernel's first statement says about it.
struct Kernel {
  const char* tag = nullptr;
  int most_threads = 0;  // 0 without __launch_bounds__
};

constexpr std::size_t kArgumentAlignment = 128;  // the most that a tensor map has

thread_local Kernel* asked = nullptr;
std::map<const char*, int> allowed_shared_bytes;  // by tag; under null, for every kernel
std::vector<CompiledKernel> compiled_kernels;

void reset_checks() {
  reset_barriers();
  reset_local_arrays();
  reset_races();
}

/// Only the compiler knows which overload a launch calls. So one thread makes the call, and turns back at the door.
Kernel kernel_behind(KernelCall call, Where where) {
  if (emulation::running_thread != nullptr) {
    emulation::fail(where, "unsupported/nested-launch", "a launch from inside a kernel");
  }
  Kernel kernel;
  asked = &kernel;
  program.arguments = {.start = call.closure, .bytes = call.bytes};
  try {
    emulation::run_grid({.kernel = [&] { call.run(call.closure); },
                         .blocks = 1,
                         .threads = 1,
                         .ordinary_cuda = true,
                         .before_block = reset_checks});
  } catch (const emulation::Finding&) {
    kernel.tag = nullptr;
  }
  asked = nullptr;
  if (kernel.tag == nullptr) fail_host(where, "bad launch/not-a-kernel", "this function is not __global__");
  return kernel;
}

void check_extent(const char* what, dim3 extent, dim3 most, Where where) {
  if (extent.x - 1 < most.x && extent.y - 1 < most.y && extent.z - 1 < most.z) return;
  fail_host(where, "bad launch/extent", "a ", what, " of (", extent.x, ", ", extent.y, ", ", extent.z,
            "); each must be from 1 up to (", most.x, ", ", most.y, ", ", most.z, ")");
}

/// A warp gets its registers in units of 256, from one quarter of the multiprocessor's 65,536.
void check_registers(const std::string& name, int threads, Where where) {
  int registers = 0;  // overloads have one name, so the smallest counts
  for (const CompiledKernel& known : compiled_kernels) {
    if (kernel_name(known.name) == name && (registers == 0 || known.registers < registers)) registers = known.registers;
  }
  if (registers == 0) return;
  const int most = 65'536 / 4 / ((registers + 7) / 8 * 256) * 4 * emulation::kLanes;
  if (threads <= most) return;
  fail_host(where, "bad launch/registers", threads, " threads; nvcc gives each thread of ", name, " ", registers,
            " registers, so a block can have ", most, "; use fewer threads, or __launch_bounds__(", threads, ")");
}

void check_shared_bytes(std::size_t bytes, int allowed, Where where) {
  if (std::cmp_greater(bytes, card().shared_bytes)) {
    fail_host(where, "bad launch/shared-bytes", bytes, " bytes of shared memory; sm_", card().sm, " has ",
              card().shared_bytes);
  }
  if (std::cmp_greater(bytes, allowed)) {
    fail_host(where, "bad launch/no-attribute", bytes, " bytes of shared memory; for more than ", allowed,
              ", first call cudaFuncSetAttribute for this kernel, with cudaFuncAttributeMaxDynamicSharedMemorySize");
  }
}

}  // namespace

std::string kernel_name(const std::string& mangled) {
  const bool is_plain = !mangled.starts_with("_Z") && !mangled.ends_with("flashladder_kernel");  // extern "C"
  const std::unique_ptr<char, void (*)(void*)> text(abi::__cxa_demangle(mangled.c_str(), {}, {}, {}), std::free);
  if (is_plain || text == nullptr) return mangled;
  std::string_view name = text.get();
  name = name.substr(0, name.rfind("::flashladder_kernel"));
  if (name.starts_with("void ")) name.remove_prefix(name.find(' ') + 1);
  for (int depth = 0; name.ends_with(')') || depth > 0; name.remove_suffix(1)) {  // the parameters
    depth += name.back() == ')' ? 1 : name.back() == '(' ? -1 : 0;
  }
  return std::string(name);
}

void know_kernels(std::vector<CompiledKernel> kernels) { compiled_kernels = std::move(kernels); }

bool turns_back(const char* tag, int most_threads, int /*blocks*/, int /*cluster*/) {
  if (emulation::running_thread == nullptr) {
    throw emulation::Finding("on the host/kernel-call", CALLER,
                             "on the host: " + kernel_name(tag) + " is a kernel; launch it with <<<...>>>");
  }
  if (asked != nullptr) *asked = {tag, most_threads};
  return asked != nullptr;
}

void allow_shared_bytes(KernelCall call, int bytes) {
  allowed_shared_bytes[call.run != nullptr ? kernel_behind(call, CALLER).tag : nullptr] = bytes;
}

void run_kernel(dim3 grid, dim3 block, std::size_t shared_bytes, KernelCall call, const Argument* arguments,
                int count) {
  if (program.host_finding) std::rethrow_exception(program.host_finding);
  const Kernel kernel = kernel_behind(call, CALLER);
  const std::string name = kernel_name(kernel.tag);

  constexpr int kMostBlocks = std::numeric_limits<int>::max();
  check_extent("grid", grid, {kMostBlocks, 65'535, 65'535}, CALLER);
  check_extent("block", block, {1024, 1024, 64}, CALLER);
  const std::int64_t blocks = std::int64_t{grid.x} * grid.y * grid.z;
  const int threads = static_cast<int>(block.x * block.y * block.z);
  if (blocks > kMostBlocks) fail_host(CALLER, "unsupported/blocks", blocks, " blocks are too many for the emulator");
  if (threads > emulation::kMaxThreads) {
    fail_host(CALLER, "bad launch/threads", threads, " threads; a block can have 1024");
  }
  if (kernel.most_threads > 0 && threads > kernel.most_threads) {
    fail_host(CALLER, "bad launch/bounds", threads, " threads; the __launch_bounds__ of ", name, " allow ",
              kernel.most_threads);
  }
  check_registers(name, threads, CALLER);
  const int allowed = std::max(allowed_shared_bytes[kernel.tag], allowed_shared_bytes[nullptr]);
  check_shared_bytes(shared_bytes, allowed > 0 ? allowed : kSharedBytesUnasked, CALLER);

  if (std::vector<PlannedLaunch>* const launches = emulation::settings().launches) {
    launches->push_back({name, grid, block, shared_bytes, {}});
    for (const Argument& argument : std::span(arguments, count)) {
      const void* const bytes = argument.bytes != nullptr ? argument.bytes : &argument.integer;
      launches->back().arguments.emplace_back(static_cast<const char*>(bytes), argument.size);
    }
    return;
  }
  struct alignas(kArgumentAlignment) Piece {
    std::byte bytes[kArgumentAlignment];
  };
  std::vector<Piece> closure(call.bytes / sizeof(Piece) + 1);
  std::memcpy(closure.data(), call.closure, call.bytes);
  program.enqueue([=, run = call.run] {
    program.arguments = {.start = closure.data(), .bytes = call.bytes};
    program.most_shared_bytes = allowed > 0 ? card().shared_bytes : kSharedBytesUnasked;
    const RaceCheck races(kernel.tag);
    emulation::run_grid({.kernel = [&] { run(closure.data()); },
                         .blocks = static_cast<int>(blocks),
                         .threads = threads,
                         .shared_bytes = static_cast<int>(shared_bytes),
                         .settings = emulation::settings(),
                         .ordinary_cuda = true,
                         .grid = grid,
                         .block = block,
                         .name = name,
                         .before_block = reset_checks,
                         .after_block = finish_races,
                         .excuse = excuse_conflict});
  });
}

}  // namespace flashladder::cuda
