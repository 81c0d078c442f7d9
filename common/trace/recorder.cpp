#include "trace/recorder.h"

#include <algorithm>
#include <cstring>

#include "emulator/cuda/program.h"
#include "emulator/floats.h"

namespace flashladder::trace {
namespace {

using namespace emulation;

constexpr int kMostLaunches = 8;
constexpr std::size_t kMostInstructions = 2'000'000;  // of one block, which then takes 400 MB

bool changes_shared(const Event& event) {
  return event.shared != 0 && event.action != Action::read && event.action != Action::ldmatrix;
}

bool is_plain(Action action) { return action == Action::read || action == Action::write || action == Action::atomic; }

bool has_operands(const Event& event) {
  return changes_shared(event) ||
         !(is_plain(event.action) || event.action == Action::ldmatrix || event.action == Action::other);
}

std::int32_t offset_in(const cuda::GlobalBuffer* buffer, const void* address) {
  if (buffer == nullptr) return 0;
  return static_cast<std::int32_t>(std::clamp<std::int64_t>(buffer->offset_of(address), kNowhere + 1, -(kNowhere + 1)));
}

template <class T>
std::string bytes_of(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

std::string bytes_as_halves(std::span<const float> values) {
  std::vector<std::uint16_t> halves(values.size());
  std::ranges::transform(values, halves.begin(), [](float x) { return narrow<Half>(x); });
  return bytes_of<std::uint16_t>(halves);
}

/// Some hooks allow no exception to leave them.
[[noreturn]] void stop_endless_block(Where where) {
  std::exception_ptr finding;
  try {
    fail(where, "too long/trace", "the block has not ended after ", kMostInstructions,
         " instructions of its warps; if this loop does end, choose a smaller --seq");
  } catch (const Finding&) {
    finding = std::current_exception();
  }
  this_block().abandon(finding);
}

}  // namespace

void Recorder::block_starts(int index) {
  const Block& block = this_block();
  if (index == 0) ++recording_.launches;
  recording_.largest_grid = std::max(recording_.largest_grid, block.job().blocks);
  block_ = {.kernel = block.job().name,
            .launch = recording_.launches - 1,
            .index = index,
            .grid = gridDim,
            .threads = blockDim};
  block_.warps.resize(block.warps().size());
  cursors_.assign(block.warps().size(), {});
  instructions_ = 0;
  unfetched_.clear();
}

void Recorder::block_ends(const Finding* finding) {
  if (finding == nullptr && (block_.index != wanted_ || block_.launch >= kMostLaunches)) return;
  Block& block = this_block();
  fetch_later(0, static_cast<int>(block.shared.size()), nullptr);
  for (const Warp& warp : block.warps()) {
    block_.warps[warp.index].exited = warp.alive == 0;
    block_.warps[warp.index].can_go_on = warp.ready != 0;
  }
  block_.shared_bytes = block.shared.size();
  block_.shared_parts = block.shared.names.parts();
  if (finding != nullptr) block_.finding = *finding;
  std::erase_if(recording_.blocks, [&](const BlockRecord& kept) { return kept.launch == block_.launch; });
  recording_.blocks.push_back(std::move(block_));
}

void Recorder::executes(const Event& event) {
  const cuda::GlobalBuffer* const buffer = event.global != nullptr ? cuda::program.nearest(event.global) : nullptr;
  const bool on_global = is_plain(event.action) && event.shared == 0;
  const int kind = kind_of(event, on_global && buffer != nullptr ? buffer->start : nullptr);
  if (on_global && recording_.kinds[kind].buffer.empty()) {
    recording_.kinds[kind].buffer = buffer != nullptr ? buffer->name : "memory that is not the GPU's";
    recording_.kinds[kind].buffer_bytes = buffer != nullptr ? static_cast<std::int64_t>(buffer->bytes) : 0;
  }

  const int lane = this_thread().lane();
  Instruction& instruction = join(kind, event.site.where);
  instruction.offsets[lane] = on_global           ? offset_in(buffer, event.global)
                              : event.shared != 0 ? static_cast<std::int32_t>(event.shared - kSharedBase)
                                                  : event.source_lane;
  if (!has_operands(event)) return;

  if (instruction.operands == nullptr) instruction.operands = std::make_unique<Operands>();
  Operands& operands = *instruction.operands;
  operands.barrier = event.barrier;
  operands.phase = event.phase;  // the last lane's, because that lane brings the warp to the barrier
  operands.count = event.count;
  operands.a = event.a;
  operands.b = event.b;
  operands.source_offsets[lane] = buffer != nullptr ? offset_in(buffer, event.global) : kNowhere;
  if (buffer != nullptr) operands.source = buffer->name;

  operands.values.resize(std::size_t(event.bytes) * (event.action == Action::tma ? 1 : kLanes));
  char* const mine = operands.values.data() + (event.action == Action::tma ? 0 : lane * event.bytes);
  if (event.value != nullptr) std::memcpy(mine, event.value, event.bytes);
  if (changes_shared(event)) fetch_later(instruction.offsets[lane], event.bytes, mine);
}

void Recorder::lanes_meet() { cursors_[this_warp().index].visits.clear(); }

void Recorder::multiplied(const Product& product) {
  Operands& operands = *cursors_[this_warp().index].last[this_thread().lane()].value()->operands;
  const auto operand = product.depth == 8 ? bytes_of<float> : bytes_as_halves;
  operands.depth = product.depth;
  operands.columns = product.columns;
  operands.matrices = {operand(product.a), operand(product.b), bytes_of(product.c), bytes_of(product.d)};
}

int Recorder::kind_of(const Event& event, const void* buffer_start) {
  // Lanes of a warp may issue TMA copies of their own, and each of those is an instruction.
  const std::uintptr_t apart =
      event.action == Action::tma ? this_thread().lane() : reinterpret_cast<std::uintptr_t>(buffer_start);
  const auto [entry, is_new] = kind_numbers_.try_emplace({event.site.where.key(), event.action, event.bytes, apart},
                                                         static_cast<int>(recording_.kinds.size()));
  if (is_new) recording_.kinds.push_back({event.site, event.action, event.bytes});
  return entry->second;
}

Instruction& Recorder::join(int kind, Where where) {
  const int warp = this_warp().index, lane = this_thread().lane();
  Cursor& cursor = cursors_[warp];
  Visits& visits = cursor.visits[kind];
  const std::size_t visit = visits.of_lane[lane]++;
  if (visit == visits.instructions.size()) {
    if (++instructions_ > kMostInstructions) stop_endless_block(where);

    // What only some lanes execute comes right after the last instruction of the first of them.
    std::list<Instruction>& all = block_.warps[warp].instructions;
    const auto next = cursor.last[lane] ? std::next(*cursor.last[lane]) : all.begin();
    visits.instructions.push_back(all.insert(next, {.kind = kind}));
  }
  const Position position = visits.instructions[visit];
  cursor.last[lane] = position;
  position->lanes |= 1U << lane;
  return *position;
}

/// An event comes before its write, and a copy lands later still. So a value is fetched when the next write is about to
/// replace it, or when the block ends.
void Recorder::fetch_later(std::int32_t offset, int bytes, char* to) {
  SharedMemory& shared = this_block().shared;
  if (offset < 0 || std::cmp_greater(std::int64_t{offset} + bytes, shared.size())) return;
  unfetched_.resize(shared.size());
  for (int i = 0; i < bytes; ++i) {
    char*& earlier = unfetched_[offset + i];
    if (earlier != nullptr) *earlier = static_cast<char>(shared.data()[offset + i]);
    earlier = to != nullptr ? to + i : nullptr;
  }
}

}  // namespace flashladder::trace
