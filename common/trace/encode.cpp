#include "trace/encode.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <fstream>
#include <set>
#include <unordered_map>

#include <nlohmann/json.hpp>

#include "harness/steps/step.h"

namespace flashladder::trace {
namespace {

using namespace emulation;
using Json = nlohmann::json;

constexpr std::array kActionNames = {
    "read",          "write", "atomic",       "ldmatrix",       "cp_async",      "cp_async_commit",
    "cp_async_wait", "tma",   "barrier_sync", "barrier_arrive", "mbarrier_init", "mbarrier_arrive",
    "mbarrier_wait", "mma",   "wgmma",        "wgmma_commit",   "wgmma_wait",    "shuffle",
    "exp",           "other"};
static_assert(kActionNames.size() == static_cast<std::size_t>(Action::other) + 1);

constexpr std::array kHoldsNames = {"half", "float", "int", ""};

std::string base64(std::string_view bytes) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (std::size_t i = 0; i < bytes.size(); i += 3) {
    const std::size_t count = std::min<std::size_t>(3, bytes.size() - i);
    std::uint32_t group = 0;
    for (std::size_t j = 0; j < count; ++j)
      group |= std::uint32_t{static_cast<std::uint8_t>(bytes[i + j])} << (16 - 8 * j);
    for (std::size_t j = 0; j <= count; ++j) text += kDigits[group >> (18 - 6 * j) & 63];
  }
  return text;
}

/// The open extent of a pointer comes first, as 0.
Json extents_of(const cuda::SharedType& type) {
  Json extents = type.open ? Json::array({0}) : Json::array();
  for (const int extent : type.extents) {
    if (extent != 0) extents.push_back(extent);
  }
  return extents;
}

/// Of a wgmma's descriptor, in bytes: its address, the distance to the next panel, and the distance to the next 8 rows.
Json fields_of(std::uint64_t descriptor) {
  const auto field = [&](int first_bit) { return (descriptor >> first_bit & 0x3FFF) * 16; };
  return {field(0), field(16), field(32)};
}

/// JSON has no NaN and no infinity, so the values are text that JavaScript's Number() reads.
Json encode_wrong(const steps::WrongRows& wrong) {
  const auto text = [](double x) { return std::isinf(x) ? sentence(x < 0 ? "-" : "", "Infinity") : sentence(x); };
  Json encoded{{"tensor", wrong.tensor}};
  for (const reference::Index& row : wrong.rows) encoded["rows"].push_back({row.batch, row.head, row.row});
  for (const double x : wrong.got) encoded["got"].push_back(text(x));
  for (const double x : wrong.due) encoded["due"].push_back(text(x));
  return encoded;
}

/// Numbers the values that it is given, so that the page holds each only once.
template <class Key, class Map = std::map<Key, int>>
class Table {
 public:
  int number_of(const Key& key) {
    const auto [entry, is_new] = numbers_.try_emplace(key, static_cast<int>(keys_.size()));
    if (is_new) keys_.push_back(key);
    return entry->second;
  }
  [[nodiscard]] const std::vector<Key>& keys() const { return keys_; }

 private:
  Map numbers_;
  std::vector<Key> keys_;
};

bool writes_shared(const Kind& kind) {
  return kind.buffer.empty() && (kind.action == Action::write || kind.action == Action::atomic ||
                                 kind.action == Action::cp_async || kind.action == Action::tma);
}

/// The page needs writes for the values in shared memory, and barriers and waits for the timeline. These go last.
std::size_t most_rounds(const Kind& kind, std::size_t rounds) {
  constexpr std::array kDispensable = {Action::read,  Action::write,   Action::atomic, Action::ldmatrix, Action::mma,
                                       Action::wgmma, Action::shuffle, Action::exp,    Action::other};
  return !writes_shared(kind) && std::ranges::count(kDispensable, kind.action) != 0 ? rounds : 64 * rounds;
}

bool touches(const Instruction& instruction, const Kind& kind, std::uint32_t address) {
  const std::int64_t offset = static_cast<std::int32_t>(address - kSharedBase);
  for (int lane = 0; lane < kLanes; ++lane) {
    const std::int64_t into = offset - instruction.offsets[lane];
    if ((instruction.lanes >> lane & 1) != 0 && into >= 0 && into < kind.bytes) return true;
  }
  return false;
}

/// Encodes the first `rounds` executions of each Kind by each warp.
class Encoder {
 public:
  Encoder(const Recording& recording, std::size_t rounds) : recording_(recording), rounds_(rounds) {}

  Json all(const Heading& heading) {
    const std::string kernel = steps::printable(heading.file);
    files_.number_of(kernel);
    Json page{{"problem", heading.problem}, {"seq", heading.seq},         {"dim", heading.dim},
              {"passed", heading.passed},   {"verdict", heading.verdict}, {"launches", recording_.launches},
              {"sharedBase", kSharedBase}};
    for (const BlockRecord& block : recording_.blocks) page["blocks"].push_back(encode_block(block));
    page["kinds"] = Json::array();
    for (const Kind& kind : recording_.kinds) {
      page["kinds"].push_back({{"name", kind.site.instruction},
                               {"action", kActionNames[static_cast<int>(kind.action)]},
                               {"place", place_of(kind.site.where)},
                               {"bytes", kind.bytes},
                               {"buffer", kind.buffer},
                               {"bufferBytes", kind.buffer_bytes}});
    }
    page["places"] = encode_places();
    page["code"] = encode_code(heading);
    page["wrong"] = Json::array();
    for (const steps::WrongRows& wrong : heading.wrong) page["wrong"].push_back(encode_wrong(wrong));
    for (const std::string& file : files_.keys()) {
      const std::string text = sentence(std::ifstream(file == kernel ? heading.file : file).rdbuf());
      page["files"].push_back({{"name", steps::with_short_paths(file)}, {"text", text}});
    }
    page["patterns"] = patterns_.keys();
    page["blobs"] = Json::array();
    for (const std::string_view blob : blobs_.keys()) page["blobs"].push_back(base64(blob));
    return page;
  }

 private:
  int place_of(Where where) {
    const auto known = std::ranges::find(places_, where.key(), &Where::key);
    if (known != places_.end()) return static_cast<int>(known - places_.begin());
    places_.push_back(where);
    return static_cast<int>(places_.size()) - 1;
  }

  Json encode_places() {
    Json places = Json::array();
    for (const Calls& calls : calls_of(places_)) {
      Json& lines = places.emplace_back(Json::array());
      for (const SourceLine& call : calls) {
        if (call.line != 0) lines.push_back({files_.number_of(call.file), call.line});
      }
    }
    return places;
  }

  /// Of the kernels that have run, and with the lines of only the files that the page shows.
  [[nodiscard]] Json encode_code(const Heading& heading) const {
    constexpr std::size_t kMostLines = 60'000;  // about 4 MB
    Table<std::vector<std::pair<int, int>>> all_calls;
    const auto entry = [&](const std::string& text, const Calls& calls) {
      std::vector<std::pair<int, int>> lines;
      for (const SourceLine& call : calls) {
        const auto file =
            std::ranges::find_if(files_.keys(), [&](const std::string& path) { return same_file(path, call.file); });
        if (file != files_.keys().end()) lines.emplace_back(file - files_.keys().begin(), call.line);
      }
      return Json{text, all_calls.number_of(lines)};
    };

    Json code{{"kernels", Json::array()}, {"missing", heading.code.empty() ? heading.no_code : "they are too long"}};
    std::size_t lines = 0;
    for (const KernelCode& kernel : heading.code) {
      if (std::ranges::count(recording_.blocks, kernel.name, &BlockRecord::kernel) == 0) continue;
      lines += kernel.ptx.size() + kernel.sass.size();
      if (lines > kMostLines) break;
      Json ptx = Json::array(), sass = Json::array();
      for (const auto& instruction : kernel.ptx) ptx.push_back(entry(instruction.text, instruction.calls));
      for (const auto& instruction : kernel.sass) sass.push_back(entry(instruction.text(), instruction.calls));
      code["kernels"].push_back({{"name", kernel.name},
                                 {"registers", kernel.use.registers},
                                 {"localBytes", kernel.use.local_bytes},
                                 {"ptx", ptx},
                                 {"sass", sass}});
    }
    code["calls"] = all_calls.keys();
    return code;
  }

  /// [pattern, base]. A lane's offset is the base plus its entry in the pattern, which is empty for a lane with none.
  Json encode_lanes(const PerLane& offsets, std::uint32_t lanes) {
    std::string pattern;
    std::optional<std::int64_t> base;
    for (int lane = 0; lane < kLanes; ++lane) {
      const bool takes_part = (lanes >> lane & 1) != 0 && offsets[lane] != kNowhere;
      if (takes_part && !base) base = offsets[lane];
      pattern += (lane == 0 ? "" : ",") + (takes_part ? std::to_string(offsets[lane] - *base) : "");
    }
    return {patterns_.number_of(pattern), base.value_or(0)};
  }

  Json encode_operands(const Operands& operands, std::uint32_t lanes) {
    Json more = Json::object();
    if (operands.barrier != 0) more["barrier"] = operands.barrier;
    if (operands.phase != 0) more["phase"] = operands.phase;
    if (operands.count != 0) more["count"] = operands.count;
    if (operands.a != 0) more["a"] = fields_of(operands.a);
    if (operands.b != 0) more["b"] = fields_of(operands.b);
    if (!operands.values.empty()) more["values"] = blobs_.number_of(operands.values);
    if (!operands.source.empty()) {
      more["source"] = operands.source;
      more["from"] = encode_lanes(operands.source_offsets, lanes);
    }
    if (operands.columns != 0) {
      Json& product = more["product"] = {operands.depth, operands.columns};
      for (const std::string& matrix : operands.matrices) product.push_back(blobs_.number_of(matrix));
    }
    return more;
  }

  /// The instructions that may be a finding's, or its partner. The page chooses among them.
  [[nodiscard]] std::set<const Instruction*> evidence(const Finding& finding, const WarpRecord& warp) const {
    constexpr std::size_t kLatest = 16;  // the wgmmas of one product
    const auto& [address, partner] = finding.evidence;
    std::map<std::pair<int, bool>, std::vector<const Instruction*>> candidates;
    for (const Instruction& instruction : warp.instructions) {
      const Kind& kind = recording_.kinds[instruction.kind];
      if (kind.site.where != finding.where && (!partner || kind.site.where != partner->where)) continue;
      const bool at_fault =
          address != 0 ? touches(instruction, kind, address) : (instruction.lanes >> finding.thread % kLanes & 1) != 0;
      candidates[{instruction.kind, at_fault}].push_back(&instruction);
    }
    std::set<const Instruction*> kept;
    for (const auto& [key, some] : candidates) {
      kept.insert(some.front());
      kept.insert(some.end() - static_cast<std::ptrdiff_t>(std::min(kLatest, some.size())), some.end());
    }
    return kept;
  }

  Json encode_finding(const Finding& finding) {
    Json found{{"thread", finding.thread}, {"place", place_of(finding.where)}};
    if (finding.evidence.address != 0)
      found["offset"] = static_cast<std::int32_t>(finding.evidence.address - kSharedBase);
    if (const std::optional<Stamp>& partner = finding.evidence.partner) {
      const int actor = partner->actor;
      found["partner"] = {{"place", place_of(partner->where)}};
      if (actor < kFirstTensorCores) found["partner"]["warp"] = actor / kLanes;
      if (actor >= kFirstTensorCores && actor < kFirstTma) found["partner"]["warpgroup"] = actor - kFirstTensorCores;
    }
    return found;
  }

  Json encode_block(const BlockRecord& block) {
    const auto triple = [](auto xyz) { return Json{xyz.x, xyz.y, xyz.z}; };
    Json encoded{{"kernel", block.kernel},
                 {"launch", block.launch},
                 {"index", triple(index_in(block.grid, block.index))},
                 {"grid", triple(block.grid)},
                 {"threads", triple(block.threads)},
                 {"sharedBytes", block.shared_bytes},
                 {"parts", Json::array()}};
    for (const SharedName& part : block.shared_parts) {
      encoded["parts"].push_back({{"name", part.name},
                                  {"offset", part.address - kSharedBase},
                                  {"bytes", part.bytes},
                                  {"holds", kHoldsNames[static_cast<int>(part.type->holds)]},
                                  {"elementBytes", part.type->element_bytes},
                                  {"extents", extents_of(*part.type)}});
    }
    if (block.finding) encoded["finding"] = encode_finding(*block.finding);

    std::size_t left_out = 0;
    bool writes_left_out = false;
    for (const WarpRecord& warp : block.warps) {
      const auto needed = block.finding ? evidence(*block.finding, warp) : std::set<const Instruction*>{};
      std::vector<std::size_t> rounds(recording_.kinds.size());
      Json events = Json::array();
      for (const Instruction& instruction : warp.instructions) {
        const Kind& kind = recording_.kinds[instruction.kind];
        if (++rounds[instruction.kind] > most_rounds(kind, rounds_) && !needed.contains(&instruction)) {
          ++left_out;
          writes_left_out |= writes_shared(kind);
          continue;
        }
        Json& event = events.emplace_back(encode_lanes(instruction.offsets, instruction.lanes));
        event.push_back(instruction.kind);
        if (instruction.operands) event.push_back(encode_operands(*instruction.operands, instruction.lanes));
      }
      const char* const state = warp.exited ? "exited" : warp.can_go_on ? "paused" : "waiting";
      encoded["warps"].push_back({{"state", state}, {"events", std::move(events)}});
    }
    encoded["leftOut"] = left_out;
    encoded["writesLeftOut"] = writes_left_out;
    return encoded;
  }

  const Recording& recording_;
  std::size_t rounds_;
  std::vector<Where> places_;
  Table<std::string> files_, patterns_;
  Table<std::string_view, std::unordered_map<std::string_view, int>> blobs_;
};

/// As many rounds as leave few enough instructions for a browser.
std::size_t rounds_to_try(const Recording& recording) {
  constexpr std::size_t kMostEvents = 200'000;
  std::vector<std::pair<const Kind*, std::size_t>> executions;
  for (const BlockRecord& block : recording.blocks) {
    for (const WarpRecord& warp : block.warps) {
      std::map<int, std::size_t> counts;
      for (const Instruction& instruction : warp.instructions) ++counts[instruction.kind];
      for (const auto& [kind, count] : counts) executions.emplace_back(&recording.kinds[kind], count);
    }
  }
  std::size_t rounds = 1;
  for (const auto& [kind, count] : executions) rounds = std::max(rounds, count);
  for (; rounds > 1; rounds /= 2) {
    std::size_t events = 0;
    for (const auto& [kind, count] : executions) events += std::min(count, most_rounds(*kind, rounds));
    if (events <= kMostEvents) break;
  }
  return rounds;
}

}  // namespace

std::string encode(const Heading& heading, const Recording& recording, std::size_t most_bytes) {
  for (std::size_t rounds = rounds_to_try(recording); rounds > 0; rounds /= 2) {
    std::string text = Encoder(recording, rounds).all(heading).dump(-1, ' ', false, Json::error_handler_t::replace);
    if (text.size() <= most_bytes) return text;
  }
  refuse("the trace is too large for one page; choose a smaller --seq");
}

}  // namespace flashladder::trace
