// Records one block of each launch. The emulator runs lanes one after another, and this joins them into warps again.
#pragma once

#include <array>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "emulator/observer.h"

namespace flashladder::trace {

using emulation::Action, emulation::kLanes;

using PerLane = std::array<std::int32_t, kLanes>;

constexpr std::int32_t kNowhere = std::numeric_limits<std::int32_t>::min();

/// An instruction of the machine code, and the memory that it works on.
struct Kind {
  emulation::Site site;
  Action action = Action::other;
  int bytes = 0;
  std::string buffer;  ///< in global memory, for a plain load or store
  std::int64_t buffer_bytes = 0;
};

/// What a plain read does not need. Most instructions are plain reads.
struct Operands {
  int barrier = 0, phase = 0, count = 0;
  std::uint64_t a = 0, b = 0;
  std::string values;  ///< Kind::bytes for each lane: what it stores, copies or passes. Only once for TMA.
  std::string source;  ///< the buffer that a copy reads
  PerLane source_offsets{};
  int depth = 0, columns = 0;
  std::array<std::string, 4> matrices;  ///< A and B in fp16, or in float if they are TF32. C and D in float.
};

/// One execution of a Kind by a warp.
struct Instruction {
  int kind = 0;
  std::uint32_t lanes = 0;
  PerLane offsets{};  ///< into shared memory or the buffer; of a shuffle, the lanes that it reads
  std::unique_ptr<Operands> operands;
};

struct WarpRecord {
  std::list<Instruction> instructions;
  bool exited = false;
  bool can_go_on = false;  ///< the block has ended with a finding, and this warp waits for nothing
};

struct BlockRecord {
  std::string kernel;
  int launch = 0, index = 0;
  cuda::dim3 grid, threads;
  std::vector<WarpRecord> warps;
  std::size_t shared_bytes = 0;
  std::vector<emulation::SharedName> shared_parts;
  std::optional<emulation::Finding> finding;
};

struct Recording {
  std::vector<Kind> kinds;
  std::vector<BlockRecord> blocks;
  int launches = 0;
  int largest_grid = 0;
};

class Recorder final : public emulation::Observer {
 public:
  /// Keeps this block of each of the first launches. If another block has a finding, it keeps that one.
  explicit Recorder(int block) : wanted_(block) {}

  [[nodiscard]] const Recording& recording() const { return recording_; }

  void block_starts(int index) override;
  void block_ends(const emulation::Finding* finding) override;
  void executes(const emulation::Event& event) override;
  void lanes_meet() override;
  void multiplied(const emulation::Product& product) override;

 private:
  using Position = std::list<Instruction>::iterator;

  /// Since the warp's lanes last met. Each lane's nth visit is one instruction, as it is for the count of conflicts.
  struct Visits {
    std::array<std::size_t, kLanes> of_lane{};
    std::vector<Position> instructions;
  };

  struct Cursor {
    std::map<int, Visits> visits;                      ///< for each kind
    std::array<std::optional<Position>, kLanes> last;  ///< of each lane
  };

  int kind_of(const emulation::Event& event, const void* buffer_start);
  Instruction& join(int kind, emulation::Where where);
  void fetch_later(std::int32_t offset, int bytes, char* to);

  int wanted_;
  Recording recording_;
  std::map<std::tuple<std::uintptr_t, Action, int, std::uintptr_t>, int> kind_numbers_;
  BlockRecord block_;
  std::vector<Cursor> cursors_;  ///< of each warp
  std::size_t instructions_ = 0;
  std::vector<char*> unfetched_;  ///< for each byte of shared memory, the record of the last write to it
};

}  // namespace flashladder::trace
