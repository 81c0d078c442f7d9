// A block's shared memory, which checks every access: in range, aligned, and in no race with an earlier one.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "base/device.h"
#include "emulator/clock.h"
#include "emulator/shared_names.h"

namespace flashladder::emulation {

constexpr uint32_t kSharedBase = 1024;  // so that a null address is out of range
constexpr int kChunkBytes = 16;
constexpr int kPoison = 0xFF;  // bytes of it make a NaN in every floating-point type

/// Who accesses shared memory, and what they have seen.
struct Accessor {
  Clock& clock;
  int actor = 0;
  Time time = 0;
  Where where;
  int thread = -1;  // whose earlier accesses come first by program order
  Time met = 0;     // when that thread's warp was last together
  bool atomic = false;

  /// TMA and wgmma see a thread's store only through a proxy fence.
  [[nodiscard]] bool sees_write(const Stamp& write) const {
    if (atomic && write.atomic) return true;
    const bool needs_fence = actor >= kMaxThreads && write.actor < kMaxThreads;
    return needs_fence ? write.time <= clock.fenced(write.actor) : follows(write);
  }

  /// Lanes that have met have finished their loads. To see each other's stores they need a barrier.
  [[nodiscard]] bool follows_read(const Stamp& read) const {
    return follows(read) || (read.actor / kLanes == thread / kLanes && read.time <= met);
  }

  [[nodiscard]] bool follows(const Stamp& earlier) const {
    return earlier.time <= clock.seen(earlier.actor) || (earlier.actor == thread && earlier.time != kInFlight);
  }

  [[nodiscard]] Stamp stamp(uint32_t address, int bytes) const {
    const uint32_t mask = ((1U << bytes) - 1) << address % kChunkBytes;
    return {where, time, static_cast<uint16_t>(actor), atomic, static_cast<uint16_t>(mask)};
  }
};

/// Two accesses to the same bytes that nothing orders. At least one of them is a write.
struct Conflict {
  Accessor later;
  bool writes = false;
  uint32_t address = 0;
  Stamp earlier;
  bool wrote = false;
};

/// Each cell remembers its last write, and a last read by each warp and by each warpgroup's tensor cores.
class SharedMemory {
 public:
  /// Poisons it and forgets all accesses. A cell is 16 bytes, as most accesses of the library's kernels are.
  /// If `strict`, a cell is 4 bytes, and to read a byte that nobody has written is a finding.
  void reset(int bytes, int warps, bool strict);

  /// Adds room for a __shared__ variable, and returns its address. A gap before it catches an index that runs over.
  uint32_t append(std::size_t bytes, std::size_t alignment);

  /// Where to read `bytes` bytes: 1, 2, 4, 8 or 16.
  const std::byte* read(const Accessor& reader, uint32_t address, int bytes) {
    const Cells cells = cells_of(address, bytes, reader.where);
    const Stamp read = reader.stamp(address, bytes);
    const int slot = reader.actor < kMaxThreads ? reader.actor / kLanes : warps_ + reader.actor - kFirstTensorCores;
    for (std::size_t cell = cells.first; cell <= cells.last; ++cell) {
      const Stamp& write = writes_[cell];
      if ((write.bytes & read.bytes) != 0 && !reader.sees_write(write)) conflict({reader, false, address, write, true});

      // Of lanes that read together, the first is kept: if that lane writes next, the others will read after it.
      // The warps of a warpgroup may be at different wgmmas.
      Stamp& last = reads_[cell * readers_ + slot];
      if (read.time > last.time || (read.time == last.time && read.bytes != last.bytes)) last = read;
    }
    if (strict_) note_if_unwritten(address, bytes, reader.where);
    return &data_[address - kSharedBase];
  }

  /// Where to write them.
  std::byte* write(const Accessor& writer, uint32_t address, int bytes);

  /// Poisons the chunk at `address`, which is out of bounds to everyone until it has landed.
  void start_copy(const Accessor& writer, uint32_t address, int bytes = kChunkBytes);

  /// Fills that chunk, with zeros after `bytes_read`, and with zeros alone if `from` is null.
  void land_copy(uint32_t address, const void* from, Time time, int bytes = kChunkBytes, int bytes_read = kChunkBytes);

  /// The bytes themselves, with no check for races.
  std::byte* peek(uint32_t address, int bytes, Where where) {
    cells_of(address, bytes, where);
    return &data_[address - kSharedBase];
  }

  [[nodiscard]] std::byte* data() { return data_.data(); }
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] std::size_t size_without_gaps() const { return size_ - gaps_; }

  /// Notes a read of bytes that nobody has written yet. If a write follows, that is a race, which explains more.
  void note_if_unwritten(uint32_t address, int bytes, Where where);

  /// So the first such read is reported here, when the block has ended.
  void check_unwritten_reads() const;

  [[noreturn]] static void race(const Conflict& two);
  [[noreturn]] static void race(const Accessor& later, const char* does, uint32_t address, const Stamp& earlier,
                                const char* did);

  SharedNames names;

 private:
  enum class Byte : uint8_t { unwritten, written, gap };

  struct Cells {
    std::size_t first, last;
  };

  struct UnwrittenRead {
    int thread;
    uint32_t address;
    Where where;
  };

  Cells cells_of(uint32_t address, int bytes, Where where) const {
    const std::size_t offset = address - kSharedBase;
    if (offset + bytes > size_ || address % bytes != 0) bad_address(address, bytes, where);
    return {offset >> cell_shift_, (offset + bytes - 1) >> cell_shift_};
  }

  void grow(std::size_t bytes, Byte state);
  void set_time(uint32_t address, int bytes, Time time);
  [[gnu::cold]] static void conflict(const Conflict& two);
  [[noreturn]] void bad_address(uint32_t address, int bytes, Where where) const;

  alignas(1024) std::array<std::byte, shared_bytes_of(90)> data_;  // it never moves: ordinary CUDA points into it
  std::size_t size_ = 0;
  std::size_t gaps_ = 0;
  std::vector<Stamp> writes_;  // [cells]
  std::vector<Stamp> reads_;   // [cells × readers_]
  std::vector<Byte> states_;   // [bytes]
  std::optional<UnwrittenRead> unwritten_read_;
  bool strict_ = false;
  int cell_shift_ = 0;
  int warps_ = 0;
  int readers_ = 0;
};

/// The 128-byte swizzle of TMA and wgmma: in each 1,024 bytes, chunk c of row r lies at chunk c ^ r.
constexpr uint32_t swizzle_128(uint32_t address) { return address ^ (address / 128 % 8 * kChunkBytes); }

}  // namespace flashladder::emulation
