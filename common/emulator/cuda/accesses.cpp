// Checks and counts the loads and stores that ordinary CUDA makes through plain pointers.
//
// The file is compiled with -fsanitize=thread, so the compiler calls a function such as __tsan_read4() before each of
// them. It is linked without the sanitizer's own library, and gets the functions below instead.
#include <algorithm>
#include <bit>
#include <cstring>
#include <mutex>
#include <set>

#include <dlfcn.h>

#include "emulator/cuda/local_arrays.h"
#include "emulator/cuda/program.h"
#include "emulator/cuda/races.h"
#include "emulator/observer.h"

namespace flashladder::cuda {
namespace {

using namespace emulation;

const char* verb(Action does) { return does == Action::read ? "reads" : "writes"; }

Site site_of(Action does, Where where) {
  return {does == Action::read ? "load" : does == Action::write ? "store" : "atomic", where};
}

std::int64_t shared_offset(const void* pointer) { return GlobalBuffer{this_block().shared.data()}.offset_of(pointer); }

/// Also for a pointer that has run off either end, so that the finding speaks of shared memory. The host's allocator
/// may have put a buffer of global memory next to it, and then the nearer of the two counts.
bool near_shared(const void* pointer) {
  const std::int64_t distance =
      GlobalBuffer{this_block().shared.data(), this_block().shared.size()}.distance_to(pointer);
  const GlobalBuffer* const buffer = program.nearest(pointer);
  return distance < shared_bytes_of(90) && (buffer == nullptr || distance < buffer->distance_to(pointer));
}

bool is_index(const void* address) {
  const auto in = [&](const auto& index) { return address >= &index && address < &index + 1; };
  return in(threadIdx) || in(blockIdx) || in(blockDim) || in(gridDim);
}

/// A __device__ or __constant__ variable, or a constant of the compiler's.
bool is_static_data(const void* address) {
  thread_local std::set<std::uintptr_t> known_pages;  // dladdr() is slow
  const std::uintptr_t page = reinterpret_cast<std::uintptr_t>(address) / 4096;
  Dl_info library{};
  return known_pages.contains(page) || (dladdr(address, &library) != 0 && known_pages.insert(page).second);
}

void access_shared(Action does, const void* pointer, int bytes, Where where) {
  Block& block = this_block();
  const auto address = static_cast<std::uint32_t>(kSharedBase + shared_offset(pointer));
  observe({.action = does, .site = site_of(does, where), .shared = address, .bytes = bytes});
  Accessor accessor = this_thread().accessor(where);
  accessor.atomic = does == Action::atomic;
  if (does == Action::read) {
    block.shared.read(accessor, address, bytes);
    block.count_read(this_thread(), address, bytes, where);
    return;
  }
  block.shared.peek(address, bytes, where);
  if (does == Action::atomic) block.shared.note_if_unwritten(address, bytes, where);
  const PlainStore store(does == Action::write ? pointer : nullptr, bytes);
  block.shared.write(accessor, address, bytes);
  block.count_shared(this_thread(), address, bytes, where);
}

/// `buffer` is null if none holds the address.
void access_global(Action does, const GlobalBuffer* buffer, const void* address, int bytes, Where where) {
  observe({.action = does, .site = site_of(does, where), .global = address, .bytes = bytes});
  if (buffer == nullptr) fail(where, "out of range/global", verb(does), " ", program.stray_text(address, bytes));
  if (buffer->offset_of(address) % bytes != 0) {
    fail(where, "misaligned/global", bytes, " bytes at byte ", buffer->offset_of(address), " of ", buffer->name);
  }
  if (does != Action::read && buffer->read_only) fail(where, "read-only/write", "writes to ", buffer->name);
  note_global(does, *buffer, address, bytes, where);
  count_sectors(does != Action::read, address, bytes, where);
  (does == Action::read ? this_block().counts.global_bytes_read : this_block().counts.global_bytes_written) += bytes;
}

/// One instruction of a kernel, on 1, 2, 4, 8 or 16 bytes.
void instruction(Action does, const void* address, int bytes, Where where) {
  if (is_shared(address)) return access_shared(does, address, bytes, where);
  if (const GlobalBuffer* buffer = program.find(address, bytes))
    return access_global(does, buffer, address, bytes, where);
  if (this_thread().fiber.stack_holds(address) || is_index(address) || program.arguments.holds(address, 1)) return;
  if (is_static_data(address)) return;
  if (near_shared(address)) return access_shared(does, address, bytes, where);
  access_global(does, nullptr, address, bytes, where);
}

void access_on_host(Action does, const void* address, Where where) {
  const GlobalBuffer* const buffer = program.find(address, 1);
  if (buffer == nullptr || buffer->host_may_use || program.host_finding) return;
  program.host_finding = std::make_exception_ptr(
      Finding("on the host/gpu-pointer", where,
              sentence("on the host: ", verb(does), " ", buffer->name,
                       ", which is in the GPU's memory; use cudaMemcpy, or launch with <<<...>>>")));
}

/// Takes `bytes` in instructions of `width` bytes. The compiler allows no exception to leave a hook.
[[gnu::noinline]] void checked(Action does, const void* address, std::size_t bytes, int width, Where where) {
  if (running_thread == nullptr) return access_on_host(does, address, where);
  std::exception_ptr finding;
  try {
    if (!this_thread().fiber.stack_holds(address)) return access(does, address, bytes, width, where);
    return check_local(does == Action::read, address, bytes == std::size_t(width), where);
  } catch (...) {
    finding = std::current_exception();
  }
  this_block().abandon(finding);
}

/// Most accesses are to a thread's own variables, which a GPU keeps in registers.
[[gnu::always_inline]] inline void hook(Action does, const void* address, std::size_t bytes, int width, Where where) {
  if (running_thread == nullptr || !running_thread->fiber.stack_holds(address) ||
      is_marked(address, does == Action::read))
    checked(does, address, bytes, width, where);
}

/// For a copy of a struct or an array, which needs no alignment: the widest instruction that fits, up to a word.
void hook_range(Action does, const void* address, std::size_t bytes, Where where) {
  hook(does, address, bytes, 1 << std::countr_zero(reinterpret_cast<std::uintptr_t>(address) | bytes | 4), where);
}

}  // namespace

void access(Action does, const void* address, std::size_t bytes, int width, Where where) {
  before_access(does, address, where);
  for (std::size_t done = 0; done < bytes; done += width) {
    instruction(does, static_cast<const std::byte*>(address) + done, width, where);
  }
}

bool is_shared(const void* pointer) {
  return static_cast<std::size_t>(shared_offset(pointer)) < this_block().shared.size();
}

std::uint32_t shared_address(const void* pointer, Where where) {
  if (!is_shared(pointer) && !near_shared(pointer)) {
    fail(where, "bad operand/not-shared", "this needs a pointer into shared memory");
  }
  return static_cast<std::uint32_t>(kSharedBase + shared_offset(pointer));
}

std::uint32_t shared_address(const void* pointer) { return shared_address(pointer, CALLER); }

const GlobalBuffer& check_global_read(const void* address, std::size_t bytes, Where where) {
  const GlobalBuffer* const buffer = program.find(address, bytes);
  if (buffer == nullptr) fail(where, "out of range/global", "reads ", program.stray_text(address, bytes));
  return *buffer;
}

void count_sectors(bool writes, const void* address, int bytes, Where where) {
  if (this_block().job().settings.counts == nullptr) return;
  this_warp().banks.record(this_thread().lane(), reinterpret_cast<std::uintptr_t>(address), bytes, where,
                           writes ? BankCounter::Way::to_global : BankCounter::Way::from_global);
}

void* shared_pointer(std::uint32_t address) {
  return this_block().shared.data() + static_cast<std::int32_t>(address - kSharedBase);
}

void* dynamic_shared() { return this_block().shared.data(); }

void name_shared(const char* name, const SharedType* type, const void* start, std::size_t bytes) {
  if (static_cast<std::size_t>(shared_offset(start)) > this_block().shared.size()) return;
  this_block().shared.names.add({name, type, static_cast<std::uint32_t>(kSharedBase + shared_offset(start)), bytes});
}

void* static_shared(const void* key, const char* name, const SharedType* type, std::size_t bytes,
                    std::size_t alignment) {
  Block& block = this_block();
  std::uint32_t& address = block.shared_variables[key];
  if (address == 0) {
    const std::size_t all = block.shared.size_without_gaps() + bytes, declared = all - block.job().shared_bytes;
    if (declared > kSharedBytesUnasked) {
      fail(CALLER, "bad launch/static-shared", declared, " bytes of __shared__ variables; above ", kSharedBytesUnasked,
           ", use extern __shared__");
    }
    const int most = program.most_shared_bytes;
    if (std::cmp_greater(all, most)) {
      fail(CALLER, "bad launch/shared-bytes", "with the launch's, these are ", all,
           " bytes of shared memory; the limit is ", most);
    }
    address = block.shared.append(bytes, std::max<std::size_t>(alignment, kChunkBytes));
    block.shared.names.add({name, type, address, bytes});
  }
  return block.shared.data() + (address - kSharedBase);
}

bool swap_if_equal(void* address, void* expected, const void* changed, int bytes, bool compares) {
  return swap_if_equal(address, expected, changed, bytes, compares, CALLER);
}

bool swap_if_equal(void* address, void* expected, const void* changed, int bytes, bool compares, Where where) {
  static std::mutex mutex;  // blocks run on several host threads
  const std::scoped_lock lock(mutex);
  const bool in_range = is_shared(address) || program.find(address, bytes) != nullptr || is_static_data(address);
  if (in_range && std::memcmp(address, expected, bytes) != 0) {
    std::memcpy(expected, address, bytes);
    return false;
  }
  if (compares) note_comparison(address);
  access(Action::atomic, address, bytes, bytes, where);
  std::memcpy(address, changed, bytes);
  return true;
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the compilers choose these names
#pragma GCC visibility push(default)
extern "C" {

#define FLASHLADDER_HOOKS(bytes)                                                                     \
  void __tsan_read##bytes(const void* at) { hook(Action::read, at, bytes, bytes, CALLER); }          \
  void __tsan_write##bytes(const void* at) { hook(Action::write, at, bytes, bytes, CALLER); }        \
  void __tsan_unaligned_read##bytes(const void* at) { hook_range(Action::read, at, bytes, CALLER); } \
  void __tsan_unaligned_write##bytes(const void* at) { hook_range(Action::write, at, bytes, CALLER); }

FLASHLADDER_HOOKS(1)
FLASHLADDER_HOOKS(2)
FLASHLADDER_HOOKS(4)
FLASHLADDER_HOOKS(8)
FLASHLADDER_HOOKS(16)

void __tsan_read_range(const void* at, std::size_t bytes) { hook_range(Action::read, at, bytes, CALLER); }
void __tsan_write_range(const void* at, std::size_t bytes) { hook_range(Action::write, at, bytes, CALLER); }

// rewrite.cpp renames memcpy and memset, which g++ would otherwise leave unchecked.
void* flashladder_memcpy(void* to, const void* from, std::size_t bytes) {
  hook_range(Action::read, from, bytes, CALLER);
  hook_range(Action::write, to, bytes, CALLER);
  return std::memmove(to, from, bytes);
}

void* flashladder_memset(void* to, int byte, std::size_t bytes) {
  hook_range(Action::write, to, bytes, CALLER);
  return std::memset(to, byte, bytes);
}

/// clang copies every struct this way, so here a float4 must count as one instruction.
void* __tsan_memcpy(void* to, const void* from, std::size_t bytes) {
  for (const auto& [does, at] : {std::pair{Action::read, from}, {Action::write, to}}) {
    if (bytes <= kChunkBytes && std::has_single_bit(bytes)) {
      hook(does, at, bytes, static_cast<int>(bytes), CALLER);
    } else {
      hook_range(does, at, bytes, CALLER);
    }
  }
  return std::memmove(to, from, bytes);
}

void* __tsan_memset(void* to, int byte, std::size_t bytes) {
  hook_range(Action::write, to, bytes, CALLER);
  return std::memset(to, byte, bytes);
}

void* __tsan_memmove(void* to, const void* from, std::size_t bytes) { return std::memmove(to, from, bytes); }
void __tsan_init() {}
void __tsan_func_entry(void* /*caller*/) {}
void __tsan_func_exit() {}
void __tsan_ignore_thread_begin() {}
void __tsan_ignore_thread_end() {}
void __tsan_vptr_read(void** /*at*/) {}
void __tsan_vptr_update(void** /*at*/, void* /*value*/) {}
}
#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

}  // namespace flashladder::cuda
