// The host's side of ordinary CUDA: its card and its buffers.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <string>
#include <utility>

#include <dlfcn.h>

#include "emulator/block.h"
#include "emulator/cuda/program.h"

namespace flashladder::inline emulator {
const Device& current_device();
}  // namespace flashladder::inline emulator

namespace flashladder::cuda {
namespace {

constexpr std::size_t kBufferAlignment = 256;
constexpr std::size_t kLargestBuffer = std::size_t{4} << 30;  // a laptop must be able to fill it
constexpr int kMultiprocessorsOfH100 = 132;
constexpr const char* kAllocated = "a buffer from cudaMalloc";

void check_side(const char* does, const void* address, Memory memory, std::size_t bytes, Where where) {
  const GlobalBuffer* const buffer = program.find(address, 1);
  if (bytes == 0 || (buffer == nullptr && memory != Memory::gpu)) return;
  if (buffer == nullptr || !buffer->holds(address, bytes)) {
    fail_host(where, "out of range/global", does, " ", program.stray_text(address, bytes));
  }
  if (buffer->read_only && does == std::string_view("writes"))
    fail_host(where, "read-only/write", "writes to ", buffer->name);
}

/// Of what `from` holds now.
void enqueue_upload(void* to, const void* from, std::size_t bytes) {
  program.enqueue([to, data = std::string(static_cast<const char*>(from), bytes)] {
    data.copy(static_cast<char*>(to), data.size());
  });
}

/// In a buffer, or in a variable of the file, which may be a __device__ one.
bool may_be_on_gpu(const void* address, Memory memory) {
  Dl_info library{};
  return program.find(address, 1) != nullptr || (memory != Memory::host && dladdr(address, &library) != 0);
}

bool is_dry_run() { return emulation::settings().launches != nullptr; }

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

void with_buffers(const std::vector<GlobalBuffer>& lent, const std::function<void()>& host_code, bool blind) {
  std::erase_if(program.buffers, [](const GlobalBuffer& buffer) { return buffer.name != kAllocated; });
  program.buffers.insert(program.buffers.begin(), lent.begin(), lent.end());
  program.host_finding = nullptr;
  program.waiting.reset();
  if (blind) program.waiting.emplace();
  for (const GlobalBuffer& buffer : lent) {
    if (!blind || !buffer.read_only) continue;
    void* const start = const_cast<void*>(buffer.start);
    enqueue_upload(start, start, buffer.bytes);
    std::memset(start, emulation::kPoison, buffer.bytes);
  }
  host_code();
  if (program.host_finding) std::rethrow_exception(program.host_finding);
  if (!blind) return;
  if (emulation::Counts* counts = emulation::settings().counts) *counts = {.allocated_bytes = counts->allocated_bytes};
  const auto waiting = std::exchange(program.waiting, {});
  for (const std::function<void()>& work : *waiting) work();
}

Card card() {
  const Device& device = emulator::current_device();
  return {device.sm, is_dry_run() ? kMultiprocessorsOfH100 : device.multiprocessors, device.shared_bytes};
}

void* allocate(std::size_t bytes, bool host_may_use) {
  if (emulation::Counts* const counts = emulation::settings().counts) counts->allocated_bytes += std::int64_t(bytes);
  if (is_dry_run()) bytes = 0;
  if (bytes > kLargestBuffer) return nullptr;
  void* const memory = ::operator new(bytes + 2 * kGapBytes, std::align_val_t{kBufferAlignment}, std::nothrow);
  if (memory == nullptr) return nullptr;
  void* const start = std::memset(static_cast<std::byte*>(memory) + kGapBytes, emulation::kPoison, bytes);
  program.buffers.push_back({.start = start, .bytes = bytes, .name = kAllocated, .host_may_use = host_may_use});
  return start;
}

void release(void* buffer) {
  if (buffer == nullptr) return;
  program.enqueue([buffer, where = CALLER] {
    const auto is_it = [&](const GlobalBuffer& known) { return known.start == buffer && known.name == kAllocated; };
    if (std::erase_if(program.buffers, is_it) == 0) {
      fail_host(where, "bad operand/free", "cudaFree of a pointer that is not from cudaMalloc, or is free already");
    }
    ::operator delete(static_cast<std::byte*>(buffer) - kGapBytes, std::align_val_t{kBufferAlignment});
  });
}

void copy(void* to, Memory to_memory, const void* from, Memory from_memory, std::size_t bytes) {
  if (is_dry_run()) return;
  check_side("reads", from, from_memory, bytes, CALLER);
  check_side("writes", to, to_memory, bytes, CALLER);
  if (!may_be_on_gpu(to, to_memory)) {
    std::memmove(to, from, bytes);
  } else if (may_be_on_gpu(from, from_memory)) {
    program.enqueue([=] { std::memmove(to, from, bytes); });
  } else {
    enqueue_upload(to, from, bytes);
  }
}

void fill(void* to, int byte, std::size_t bytes) {
  if (is_dry_run()) return;
  check_side("writes", to, Memory::gpu, bytes, CALLER);
  program.enqueue([=] { std::memset(to, byte, bytes); });
}

}  // namespace flashladder::cuda
