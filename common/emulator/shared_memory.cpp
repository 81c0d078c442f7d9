#include "emulator/shared_memory.h"

#include <algorithm>
#include <cstring>
#include <span>
#include <string>

#include "emulator/block.h"

namespace flashladder::emulation {
namespace {

std::string name_of(int actor) {
  if (actor < kFirstTensorCores) return "thread " + thread_text(actor);
  if (actor < kFirstTma) return sentence("a wgmma of warpgroup ", actor - kFirstTensorCores);
  return "a TMA copy";
}

int offset_of(uint32_t address) { return static_cast<int>(address - kSharedBase); }

}  // namespace

void SharedMemory::reset(int bytes, int warps, bool strict) {
  strict_ = strict;
  cell_shift_ = strict ? 2 : 4;
  warps_ = warps;
  readers_ = warps + warps / kWarpsPerGroup;
  size_ = 0;
  writes_.clear();
  reads_.clear();
  written_.clear();
  unwritten_read_.reset();
  append(bytes, 1);
}

uint32_t SharedMemory::append(std::size_t bytes, std::size_t alignment) {
  const std::size_t offset = (size_ + alignment - 1) / alignment * alignment;
  if (offset + bytes > data_.size()) refuse("no card has ", offset + bytes, " bytes of shared memory for a block");
  std::fill(data() + size_, data() + offset + bytes, std::byte{kPoison});
  size_ = offset + bytes;
  writes_.resize((size_ >> cell_shift_) + 1);
  reads_.resize(writes_.size() * readers_);
  written_.resize(size_);
  return kSharedBase + offset;
}

std::byte* SharedMemory::write(const Accessor& writer, uint32_t address, int bytes) {
  const Cells cells = cells_of(address, bytes, writer.where);
  const Stamp write = writer.stamp(address, bytes);
  for (std::size_t cell = cells.first; cell <= cells.last; ++cell) {
    for (const Stamp& read : std::span(reads_).subspan(cell * readers_, readers_)) {
      if ((read.bytes & write.bytes) != 0 && !writer.follows_read(read)) {
        race(writer, "overwrites", address, read, "read");
      }
    }
    Stamp& last = writes_[cell];
    if ((last.bytes & write.bytes) != 0 && !writer.sees_write(last)) race(writer, "overwrites", address, last, "wrote");
    last = write;
  }
  if (strict_) std::fill_n(&written_[offset_of(address)], bytes, 1);
  return &data_[offset_of(address)];
}

void SharedMemory::start_copy(const Accessor& writer, uint32_t address) {
  std::memset(write(writer, address, kChunkBytes), kPoison, kChunkBytes);
  set_time_of_chunk(address, kInFlight);
}

void SharedMemory::land_copy(uint32_t address, const void* from, Time time) {
  static constexpr std::array<std::byte, kChunkBytes> kZeros{};
  std::memcpy(&data_[offset_of(address)], from != nullptr ? from : kZeros.data(), kChunkBytes);
  set_time_of_chunk(address, time);
}

void SharedMemory::set_time_of_chunk(uint32_t address, Time time) {
  const Cells cells = cells_of(address, kChunkBytes, {});
  for (std::size_t cell = cells.first; cell <= cells.last; ++cell) writes_[cell].time = time;
}

void SharedMemory::note_if_unwritten(uint32_t address, int bytes, Where where) {
  const auto flags = std::span(written_).subspan(offset_of(address), bytes);
  if (!unwritten_read_ && std::ranges::count(flags, 0) != 0) unwritten_read_ = {thread_number(), address, where};
}

void SharedMemory::check_unwritten_reads() const {
  if (!unwritten_read_) return;
  const auto [thread, address, where] = *unwritten_read_;
  fail_thread(thread, where,
              sentence("unwritten: reads shared byte ", offset_of(address), ", which nobody has written"));
}

void SharedMemory::race(const Accessor& later, const char* does, uint32_t address, const Stamp& earlier,
                        const char* did) {
  const std::string what = sentence("race: ", name_of(later.actor), " ", does, " shared byte ", offset_of(address));
  if (earlier.time == kInFlight) {
    fail(later.where, what, " before anyone has waited for the copy to it at ", line_of(earlier.where));
  }
  const char* missing = "barrier";
  if (earlier.actor >= kFirstTensorCores) missing = "wgmma_wait and barrier";
  if (earlier.actor >= kFirstTma) missing = "mbarrier_wait";
  if (later.follows(earlier)) missing = this_block().job().ordinary_cuda ? "fence_proxy_async" : "fence_async_proxy";
  fail(later.where, what, ", which ", name_of(earlier.actor), " ", did, " at ", line_of(earlier.where), ", with no ",
       missing, " between them");
}

void SharedMemory::bad_address(uint32_t address, int bytes, Where where) const {
  const std::string access = sentence(bytes, " bytes at shared byte ", offset_of(address));
  if (address % bytes != 0) fail(where, "misaligned: ", access);
  fail(where, "out of range: ", access, ", and the block has ", size_);
}

}  // namespace flashladder::emulation
