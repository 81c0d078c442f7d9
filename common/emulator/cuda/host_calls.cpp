// The host's side of ordinary CUDA: its buffers and its launches.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <limits>
#include <utility>

#include "emulator/block.h"
#include "emulator/cuda/program.h"

namespace flashladder::inline emulator {
const Device& current_device();
}  // namespace flashladder::inline emulator

namespace flashladder::cuda {
namespace {

constexpr std::size_t kBufferAlignment = 256;
constexpr std::size_t kLargestBuffer = std::size_t{4} << 30;  // a laptop must be able to fill it
constexpr const char* kAllocated = "a buffer from cudaMalloc";

template <class... Parts>
[[noreturn]] void fail_host(Where where, const char* id, const Parts&... parts) {
  throw emulation::Finding(id, where, sentence("on the host: ", emulation::kind_of(id), ": ", parts...));
}

void check_side(const char* does, const void* address, Memory memory, std::size_t bytes, Where where) {
  const GlobalBuffer* const buffer = program.find(address, 1);
  if (bytes == 0 || (buffer == nullptr && memory != Memory::gpu)) return;
  if (buffer == nullptr || !buffer->holds(address, bytes)) {
    fail_host(where, "out of range/global", does, " ", program.stray_text(address, bytes));
  }
  if (buffer->read_only && does == std::string_view("writes"))
    fail_host(where, "read-only/write", "writes to ", buffer->name);
}

void check_extent(const char* what, dim3 extent, dim3 most, Where where) {
  if (extent.x - 1 < most.x && extent.y - 1 < most.y && extent.z - 1 < most.z) return;
  fail_host(where, "bad launch/extent", "a ", what, " of (", extent.x, ", ", extent.y, ", ", extent.z,
            "); each must be from 1 up to (", most.x, ", ", most.y, ", ", most.z, ")");
}

}  // namespace

Program program;

const GlobalBuffer* Program::nearest(const void* address) const {
  const auto distance = [&](const GlobalBuffer& buffer) { return buffer.distance_to(address); };
  const auto best = std::ranges::min_element(buffers, {}, distance);
  return best == buffers.end() || std::cmp_greater(distance(*best), kGapBytes) ? nullptr : &*best;
}

std::string Program::stray_text(const void* address, std::size_t bytes) const {
  const GlobalBuffer* const buffer = nearest(address);
  if (buffer == nullptr) {
    return sentence(bytes, " bytes at address ", address, ", which is not in the GPU's memory, or has been freed");
  }
  return sentence(bytes, " bytes at byte ", buffer->offset_of(address), " of ", buffer->name, ", which has ",
                  buffer->bytes);
}

void with_buffers(const std::vector<GlobalBuffer>& lent, const std::function<void()>& host_code) {
  std::erase_if(program.buffers, [](const GlobalBuffer& buffer) { return buffer.name != kAllocated; });
  program.buffers.insert(program.buffers.begin(), lent.begin(), lent.end());
  program.host_finding = nullptr;
  host_code();
  if (program.host_finding) std::rethrow_exception(program.host_finding);
}

Card card() {
  const Device& device = emulator::current_device();
  return {device.sm, device.multiprocessors, device.shared_bytes};
}

void* allocate(std::size_t bytes, bool host_may_use) {
  if (bytes > kLargestBuffer) return nullptr;
  void* const memory = ::operator new(bytes + 2 * kGapBytes, std::align_val_t{kBufferAlignment}, std::nothrow);
  if (memory == nullptr) return nullptr;
  void* const start = std::memset(static_cast<std::byte*>(memory) + kGapBytes, emulation::kPoison, bytes);
  if (emulation::Counts* const counts = emulation::settings().counts) counts->allocated_bytes += std::int64_t(bytes);
  program.buffers.push_back({.start = start, .bytes = bytes, .name = kAllocated, .host_may_use = host_may_use});
  return start;
}

void release(void* buffer) {
  if (buffer == nullptr) return;
  const auto is_it = [&](const GlobalBuffer& known) { return known.start == buffer && known.name == kAllocated; };
  if (std::erase_if(program.buffers, is_it) == 0) {
    fail_host(CALLER, "bad operand/free", "cudaFree of a pointer that is not from cudaMalloc, or is free already");
  }
  ::operator delete(static_cast<std::byte*>(buffer) - kGapBytes, std::align_val_t{kBufferAlignment});
}

void copy(void* to, Memory to_memory, const void* from, Memory from_memory, std::size_t bytes) {
  check_side("reads", from, from_memory, bytes, CALLER);
  check_side("writes", to, to_memory, bytes, CALLER);
  std::memmove(to, from, bytes);
}

void fill(void* to, int byte, std::size_t bytes) {
  check_side("writes", to, Memory::gpu, bytes, CALLER);
  std::memset(to, byte, bytes);
}

void allow_shared_bytes(int bytes) { program.allowed_shared_bytes = std::max(program.allowed_shared_bytes, bytes); }

void run_kernel(dim3 grid, dim3 block, std::size_t shared_bytes, void (*run)(const void*), const void* arguments,
                std::size_t argument_bytes) {
  if (program.host_finding) std::rethrow_exception(program.host_finding);
  if (emulation::running_thread != nullptr)
    emulation::fail(CALLER, "unsupported/nested-launch", "a launch from inside a kernel");

  constexpr int kMostBlocks = std::numeric_limits<int>::max();
  check_extent("grid", grid, {kMostBlocks, 65'535, 65'535}, CALLER);
  check_extent("block", block, {1024, 1024, 64}, CALLER);
  const std::int64_t blocks = std::int64_t{grid.x} * grid.y * grid.z;
  const int threads = static_cast<int>(block.x * block.y * block.z);
  if (blocks > kMostBlocks) fail_host(CALLER, "unsupported/blocks", blocks, " blocks are too many for the emulator");
  if (threads > emulation::kMaxThreads)
    fail_host(CALLER, "bad launch/threads", threads, " threads; a block can have 1024");
  if (std::cmp_greater(shared_bytes, card().shared_bytes)) {
    fail_host(CALLER, "bad launch/shared-bytes", shared_bytes, " bytes of shared memory; sm_", card().sm, " has ",
              card().shared_bytes);
  }
  if (std::cmp_greater(shared_bytes, program.allowed_shared_bytes)) {
    fail_host(CALLER, "bad launch/no-attribute", shared_bytes, " bytes of shared memory; for more than ",
              program.allowed_shared_bytes,
              ", first call cudaFuncSetAttribute with cudaFuncAttributeMaxDynamicSharedMemorySize");
  }

  program.arguments = {.start = arguments, .bytes = argument_bytes};
  emulation::run_grid({.kernel = [&] { run(arguments); },
                       .blocks = static_cast<int>(blocks),
                       .threads = threads,
                       .shared_bytes = static_cast<int>(shared_bytes),
                       .settings = emulation::settings(),
                       .ordinary_cuda = true,
                       .grid = grid,
                       .block = block});
}

}  // namespace flashladder::cuda
