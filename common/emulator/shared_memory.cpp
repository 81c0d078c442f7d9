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
  size_ = gaps_ = 0;
  writes_.clear();
  reads_.clear();
  states_.clear();
  unwritten_read_.reset();
  names.reset(bytes);
  grow(bytes, Byte::unwritten);
}

uint32_t SharedMemory::append(std::size_t bytes, std::size_t alignment) {
  constexpr std::size_t kGap = 4096;  // a multiple of 128, so it moves nothing into another bank
  constexpr std::size_t kAllVariables = std::size_t{48} * 1024;
  const std::size_t gap = size_ != 0 && size_ + kGap + kAllVariables <= data_.size() ? kGap : 0;
  gaps_ += gap;
  grow(gap + (alignment - size_ % alignment) % alignment, Byte::gap);
  grow(bytes, Byte::unwritten);
  return kSharedBase + size_ - bytes;
}

void SharedMemory::grow(std::size_t bytes, Byte state) {
  if (size_ + bytes > data_.size()) refuse("no card has ", size_ + bytes, " bytes of shared memory for a block");
  std::fill_n(data() + size_, bytes, std::byte{kPoison});
  size_ += bytes;
  writes_.resize((size_ >> cell_shift_) + 1);
  reads_.resize(writes_.size() * readers_);
  states_.resize(size_, state);
}

std::byte* SharedMemory::write(const Accessor& writer, uint32_t address, int bytes) {
  const Cells cells = cells_of(address, bytes, writer.where);
  if (strict_) {
    for (Byte& state : std::span(states_).subspan(offset_of(address), bytes)) {
      if (state == Byte::gap) bad_address(address, bytes, writer.where);
      state = Byte::written;
    }
  }
  const Stamp write = writer.stamp(address, bytes);
  for (std::size_t cell = cells.first; cell <= cells.last; ++cell) {
    for (const Stamp& read : std::span(reads_).subspan(cell * readers_, readers_)) {
      if ((read.bytes & write.bytes) != 0 && !writer.follows_read(read)) {
        conflict({writer, true, address, read, false});
      }
    }
    Stamp& last = writes_[cell];
    if ((last.bytes & write.bytes) != 0 && !writer.sees_write(last)) conflict({writer, true, address, last, true});
    last = write;
  }
  return &data_[offset_of(address)];
}

void SharedMemory::start_copy(const Accessor& writer, uint32_t address, int bytes) {
  std::memset(write(writer, address, bytes), kPoison, bytes);
  set_time(address, bytes, kInFlight);
}

void SharedMemory::land_copy(uint32_t address, const void* from, Time time, int bytes, int bytes_read) {
  std::memset(&data_[offset_of(address)], 0, bytes);
  if (from != nullptr) std::memcpy(&data_[offset_of(address)], from, bytes_read);
  set_time(address, bytes, time);
}

void SharedMemory::set_time(uint32_t address, int bytes, Time time) {
  const Cells cells = cells_of(address, bytes, {});
  for (std::size_t cell = cells.first; cell <= cells.last; ++cell) writes_[cell].time = time;
}

void SharedMemory::note_if_unwritten(uint32_t address, int bytes, Where where) {
  for (const Byte state : std::span(states_).subspan(offset_of(address), bytes)) {
    if (state == Byte::gap) bad_address(address, bytes, where);
    if (state == Byte::unwritten && !unwritten_read_) unwritten_read_ = {thread_number(), address, where};
  }
}

void SharedMemory::check_unwritten_reads() const {
  if (!unwritten_read_) return;
  const auto [thread, address, where] = *unwritten_read_;
  fail_thread(thread, where, "unwritten/shared", "reads " + names.text(address) + ", which nobody has written",
              {address});
}

void SharedMemory::conflict(const Conflict& two) {
  const auto excuse = this_block().job().excuse;
  if (excuse == nullptr || !excuse(two)) race(two);
}

void SharedMemory::race(const Conflict& two) {
  race(two.later, two.writes ? "overwrites" : "reads", two.address, two.earlier, two.wrote ? "wrote" : "read");
}

void SharedMemory::race(const Accessor& later, const char* does, uint32_t address, const Stamp& earlier,
                        const char* did) {
  std::pair cause{"race/no-barrier", "barrier"};
  if (earlier.actor >= kFirstTensorCores) cause = {"race/no-wgmma-wait", "wgmma_wait and barrier"};
  if (earlier.actor >= kFirstTma) cause = {"race/no-mbarrier-wait", "mbarrier_wait"};
  if (later.follows(earlier)) cause = {"race/no-proxy-fence", "fence_proxy_async"};
  const char* const id = earlier.time == kInFlight ? "race/copy-in-flight" : cause.first;

  // A thread cannot race with its own finished write, but ldmatrix reads a thread's address for the whole warp.
  const bool for_warp = later.actor < kMaxThreads && later.actor == earlier.actor && earlier.time != kInFlight;
  const std::string who = (for_warp ? "the warp of " : "") + name_of(later.actor);

  std::string what = sentence(who, " ", does, " ", this_block().shared.names.text(address));
  if (earlier.time == kInFlight) {
    what += " before anyone has waited for the copy to it at " + line_of(earlier.where);
  } else {
    what += sentence(", which ", name_of(earlier.actor), " ", did, " at ", line_of(earlier.where), ", with no ",
                     cause.second, " between them");
  }
  fail_thread(later.actor < kMaxThreads ? later.actor : thread_number(), later.where, id, what, {address, earlier});
}

void SharedMemory::bad_address(uint32_t address, int bytes, Where where) const {
  std::string place = address % bytes != 0 ? names.text(address) : names.stray_text(address);
  if (place.empty()) place = sentence(names.text(address), ", and the block has ", size_);
  const char* const id = address % bytes != 0 ? "misaligned/shared" : "out of range/shared";
  fail_thread(thread_number(), where, id, sentence(bytes, " bytes at ", place), {address});
}

}  // namespace flashladder::emulation
