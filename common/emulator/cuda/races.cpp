#include "emulator/cuda/races.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <tuple>

namespace flashladder::cuda {
namespace {

using namespace emulation;

/// One access to a cell of global memory. There are two for each cell, so it is small.
struct Mark {
  std::uint32_t block = 0;
  Time time = 0;
  std::int32_t code = 0;  // its place, counted from the anchor
  std::uint16_t thread = 0;
  std::uint8_t bytes = 0;  // bit i is byte i of the cell
  bool atomic : 1 = false;
  bool of_several_blocks : 1 = false;
};

struct Cell {
  Mark write, read;
  std::uint32_t replaced = 0;  // by the first of the writes that nothing orders
};

constexpr int kPageBytes = 1024;

/// Its cells are as wide as its first access, up to 4 bytes.
struct Page {
  std::mutex mutex;
  std::vector<Cell> cells;
};

struct LaunchRecord {
  const char* anchor = nullptr;
  std::vector<std::vector<Page>> pages;  // for each of the program's buffers

  std::mutex mutex;                // for the rest, which only a conflict needs
  std::set<std::uint32_t> fenced;  // blocks
  std::set<std::uintptr_t> guesses;
  std::set<std::tuple<const void*, std::uintptr_t, std::uint32_t, int>> stored_alike;  // address, place, block, thread
};

struct UnsettledStore {
  const void* address;
  int bytes, thread;
  std::array<std::byte, kChunkBytes> before;
  std::function<void()> fail;
};

struct BlockRecord {
  std::uint32_t index = 0;
  const void* storing = nullptr;
  int storing_bytes = 0;
  std::vector<UnsettledStore> stores;
  std::exception_ptr global_race;
  const void* last_read = nullptr;
  Where last_read_at;
  std::map<std::uintptr_t, std::exception_ptr> doubtful_reads;  // races, unless their places turn out to be guesses
  std::set<std::tuple<const void*, std::uintptr_t, std::uint32_t, int>> stored_alike;  // in shared memory
};

std::optional<LaunchRecord> launch_record;
thread_local BlockRecord block_record;

/// One of two accesses in conflict.
struct Side {
  std::uint32_t block;
  int thread;
  Where where;
  bool writes, atomic;
};

std::exception_ptr caught(const std::function<void()>& fail) {
  try {
    fail();
  } catch (const Finding&) {
    return std::current_exception();
  }
  return nullptr;
}

/// An index that runs past a row races with the next row, and is out of range only in the last. That explains more, so
/// a race in global memory is reported when the block has ended.
void keep_for_the_end(const std::function<void()>& fail) {
  if (!block_record.global_race) block_record.global_race = caught(fail);
}

/// Whether the conflict is harmless, or is left to a later check that calls `fail`.
bool is_excused(const void* address, const Side& later, const Side& earlier, const std::function<void()>& fail) {
  BlockRecord& block = block_record;
  const std::scoped_lock lock(launch_record->mutex);
  auto& stored_alike = is_shared(address) ? block.stored_alike : launch_record->stored_alike;

  if (later.writes && block.storing != nullptr) {
    if (earlier.writes) stored_alike.insert({address, later.where.key(), earlier.block, earlier.thread});
    stored_alike.insert({address, later.where.key(), later.block, later.thread});
    UnsettledStore& store =
        block.stores.emplace_back(UnsettledStore{block.storing, block.storing_bytes, later.thread, {}, fail});
    std::memcpy(store.before.data(), store.address, store.bytes);
    return true;
  }
  if (!later.writes && stored_alike.contains({address, earlier.where.key(), later.block, later.thread})) return true;

  const Side &read = later.writes ? earlier : later, &write = later.writes ? later : earlier;
  if (read.writes || !write.atomic || launch_record->guesses.empty()) return false;
  if (launch_record->guesses.contains(read.where.key()) || block.doubtful_reads.contains(read.where.key())) return true;
  block.doubtful_reads[read.where.key()] = caught(fail);
  return true;
}

Where place_of(const Mark& mark) { return Where::before(launch_record->anchor + mark.code + 1); }

bool is_before_this_thread(const Mark& mark, bool is_read) {
  if (mark.block != block_record.index || mark.of_several_blocks) return false;
  const Accessor me = this_thread().accessor({});
  const Stamp stamp{.time = mark.time, .actor = mark.thread};
  return is_read ? me.follows_read(stamp) : me.follows(stamp);
}

/// Blocks can order their accesses with fences and flags. That is not followed, so whoever has a fence is trusted.
bool has_fence(std::uint32_t block) {
  const std::scoped_lock lock(launch_record->mutex);
  return launch_record->fenced.contains(block);
}

void global_conflict(const GlobalBuffer& buffer, const void* address, const Side& later, const Mark& mark, bool wrote) {
  if (block_record.global_race || has_fence(later.block) || has_fence(mark.block)) return;
  const Side earlier{mark.block, mark.thread, place_of(mark), wrote, mark.atomic};
  const bool in_block = mark.block == later.block && !mark.of_several_blocks;
  const auto fail = [=, &buffer] {
    const std::string what =
        sentence("thread ", thread_text(later.thread), later.writes ? " overwrites" : " reads", " byte ",
                 buffer.offset_of(address), " of ", buffer.name, ", which ",
                 in_block ? "thread " + thread_text(earlier.thread) : "another block", wrote ? " wrote" : " read",
                 " at ", line_of(earlier.where), in_block ? ", with no barrier between them" : ", in the same launch");
    fail_thread(later.thread, later.where, in_block ? "race/global" : "race/between-blocks", what,
                {.partner = Stamp{.where = earlier.where, .actor = mark.thread}});
  };
  if (!is_excused(address, later, earlier, fail)) keep_for_the_end(fail);
}

}  // namespace

RaceCheck::RaceCheck(const void* anchor) {
  launch_record.emplace();
  launch_record->anchor = static_cast<const char*>(anchor);
  for (const GlobalBuffer& buffer : program.buffers) {
    launch_record->pages.emplace_back(buffer.read_only ? 0 : buffer.bytes / kPageBytes + 1);
  }
}

RaceCheck::~RaceCheck() { launch_record.reset(); }

void reset_races() { block_record = {.index = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x}; }

void finish_races() {
  settle_stores();
  if (block_record.global_race) std::rethrow_exception(block_record.global_race);
  const std::scoped_lock lock(launch_record->mutex);
  for (const auto& [place, finding] : block_record.doubtful_reads) {
    if (!launch_record->guesses.contains(place)) std::rethrow_exception(finding);
  }
}

bool excuse_conflict(const Conflict& two) {
  if (two.later.actor >= kMaxThreads || two.earlier.actor >= kMaxThreads || two.earlier.time == kInFlight) return false;
  const std::uint32_t block = block_record.index;
  return is_excused(
      shared_pointer(two.address), {block, two.later.actor, two.later.where, two.writes, two.later.atomic},
      {block, two.earlier.actor, two.earlier.where, two.wrote, two.earlier.atomic}, [two] { SharedMemory::race(two); });
}

void before_access(Action does, const void* address, Where where) {
  BlockRecord& block = block_record;
  // The hook for the source of a copy comes after that for its destination, and still before the store.
  if (!block.stores.empty() && (does != Action::read || block.stores[0].thread != this_thread().index)) settle_stores();
  if (does != Action::read) return;
  block.last_read = address;
  block.last_read_at = where;
}

void note_comparison(const void* address) {
  if (block_record.last_read != address || !launch_record) return;
  const std::scoped_lock lock(launch_record->mutex);
  launch_record->guesses.insert(block_record.last_read_at.key());
}

void fence() {
  if (running_thread == nullptr || !launch_record) return;
  const std::scoped_lock lock(launch_record->mutex);
  launch_record->fenced.insert(block_record.index);
}

void note_global(Action does, const GlobalBuffer& buffer, const void* address, int bytes, Where where) {
  if (buffer.read_only || !launch_record) return;
  const std::size_t offset = buffer.offset_of(address), in_page = offset % kPageBytes;
  Page& page = launch_record->pages[&buffer - program.buffers.data()][offset / kPageBytes];
  const std::scoped_lock lock(page.mutex);
  if (page.cells.empty()) page.cells.resize(kPageBytes / std::min(std::bit_floor(unsigned(bytes)), 4U));

  const int shift = std::countr_zero(kPageBytes / page.cells.size()), width = std::min(1 << shift, bytes);
  const Side me{block_record.index, this_thread().index, where, does != Action::read, does == Action::atomic};
  Mark mine{.block = me.block,
            .time = this_warp().now,
            .code = static_cast<std::int32_t>(where.key() - reinterpret_cast<std::uintptr_t>(launch_record->anchor)),
            .thread = static_cast<std::uint16_t>(me.thread),
            .bytes = static_cast<std::uint8_t>(((1 << width) - 1) << in_page % (1 << shift)),
            .atomic = me.atomic};

  for (std::size_t done = 0; done + width <= std::size_t(bytes) && in_page + done < kPageBytes; done += width) {
    Cell& cell = page.cells[(in_page + done) >> shift];
    const bool unordered_write = (cell.write.bytes & mine.bytes) != 0 && !(me.atomic && cell.write.atomic) &&
                                 !is_before_this_thread(cell.write, false);
    const bool unordered_read = cell.read.bytes != 0 && !is_before_this_thread(cell.read, true);
    if (!me.writes) {
      if (unordered_write) global_conflict(buffer, address, me, cell.write, true);
      // Of reads that nothing orders the first is kept: if that thread writes next, the others will read after it.
      if (unordered_read) cell.read.of_several_blocks |= cell.read.block != me.block;
      if (!unordered_read) cell.read = mine;
      continue;
    }
    std::uint32_t present = 0;
    std::memcpy(&present, static_cast<const char*>(address) + done, width);
    const PlainStore store(me.atomic ? nullptr : static_cast<const char*>(address) + done, width);
    if (unordered_read && (cell.read.bytes & mine.bytes) != 0) global_conflict(buffer, address, me, cell.read, false);
    if (unordered_write) {
      // Another block runs on another host thread, and may still be between its hook and its store.
      const bool cannot_compare =
          cell.write.block != me.block && !me.atomic && !cell.write.atomic && cell.replaced == present;
      const std::size_t stores = block_record.stores.size();
      global_conflict(buffer, address, me, cell.write, true);
      if (cannot_compare) block_record.stores.resize(stores);
    }
    cell.write = mine;
    if (!unordered_write) cell.replaced = present;
  }
}

PlainStore::PlainStore(const void* address, int bytes) {
  block_record.storing = address;
  block_record.storing_bytes = bytes;
}

PlainStore::~PlainStore() { block_record.storing = nullptr; }

void settle_stores() {
  if (block_record.stores.empty()) return;
  for (const UnsettledStore& store : std::exchange(block_record.stores, {})) {
    if (std::memcmp(store.address, store.before.data(), store.bytes) == 0) continue;
    is_shared(store.address) ? store.fail() : keep_for_the_end(store.fail);
  }
}

}  // namespace flashladder::cuda
