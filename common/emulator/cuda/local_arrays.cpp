#include "emulator/cuda/local_arrays.h"

#include "emulator/cuda/program.h"

namespace flashladder::cuda {
namespace {

thread_local std::array<const LocalArray*, emulation::kMaxThreads> newest_arrays;

void fill_with(std::uint16_t mark, char* first, const char* end) {
  if (first < end && reinterpret_cast<std::uintptr_t>(first) % 2 != 0) *first++ = static_cast<char>(mark >> 8);
  for (; first + 1 < end; first += 2) std::memcpy(first, &mark, sizeof(mark));
}

}  // namespace

LocalArray::LocalArray(const char* its_name, const SharedType* its_type, void* its_start, int its_bytes,
                       int added_bytes, bool unset)
    : name(its_name), type(its_type), start(static_cast<char*>(its_start)), bytes(its_bytes), added(added_bytes) {
  if (emulation::running_thread == nullptr) return;
  older = std::exchange(newest_arrays[emulation::this_thread().index], this);
  if (unset) fill_with(kUnset, start, start + bytes);
  fill_with(kBehindTheEnd, start + bytes, start + bytes + added);
}

LocalArray::~LocalArray() {
  if (emulation::running_thread != nullptr) newest_arrays[emulation::this_thread().index] = older;
}

void reset_local_arrays() { newest_arrays = {}; }

void check_local(bool reads, const void* address, bool single, Where where) {
  for (const LocalArray* array = newest_arrays[emulation::this_thread().index]; array != nullptr;
       array = array->older) {
    const std::int64_t offset = GlobalBuffer{array->start}.offset_of(address);
    if (offset < 0 || offset >= array->bytes + array->added) continue;
    const emulation::SharedName name{array->name, array->type, 0, static_cast<std::size_t>(array->bytes)};
    if (offset >= array->bytes) {
      emulation::fail(where, "out of range/local", reads ? "reads " : "writes ", name.element_text(offset), ", and ",
                      name.name, " has ", name.size_text());
    }
    // Two bytes may be the mark by chance, so four must be.
    std::array<std::uint16_t, 2> word{};
    if (offset / 4 * 4 + 4 <= array->bytes) std::memcpy(&word, array->start + offset / 4 * 4, sizeof(word));
    if (reads && single && word == std::array{kUnset, kUnset}) {
      emulation::fail(where, "unwritten/local", "reads ", name.element_text(offset), ", which this thread has not set");
    }
  }
}

}  // namespace flashladder::cuda
