#include "harness/sass.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <span>
#include <sstream>
#include <utility>
#include <vector>

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "api/execute.h"
#include "base/refuse.h"

namespace flashladder::harness {
namespace {

// A thread's share of a tile of scores is a multiple of this, and it rescales fewer rows than this with further exp2s.
constexpr int kScoreStep = 16;

/// What lies between the first `open` and the next `close`.
std::string_view between(std::string_view text, std::string_view open, std::string_view close) {
  const std::size_t start = text.find(open);
  if (start == text.npos) return {};
  text.remove_prefix(start + open.size());
  return text.substr(0, text.find(close));
}

/// @!P0 BRA 0x7f0
SassInstruction split(std::size_t address, std::string_view text) {
  SassInstruction instruction{address};
  std::istringstream words{std::string(text)};
  words >> instruction.opcode;
  if (instruction.opcode.starts_with('@')) {
    instruction.guard = instruction.opcode.substr(1);
    words >> instruction.opcode;
  }
  for (std::string operand; std::getline(words >> std::ws, operand, ',');) {
    instruction.operands.push_back(operand.erase(operand.find_last_not_of(' ') + 1));
  }
  return instruction;
}

struct Path {
  int wgmmas = 0, mmas = 0, copies = 0, scores = 0, vector_instructions = 0, spills = 0;

  void add(const SassInstruction& instruction) {
    wgmmas += instruction.is_wgmma() ? 1 : 0;
    mmas += instruction.is_mma() ? 1 : 0;
    copies += instruction.is({"LDG"}) ? 1 : 0;
    scores += instruction.is({"MUFU.EX2"}) ? 1 : 0;
    scores += instruction.is({"F2IP", "F2FP.RELU"}) ? 2 : 0;  // with no exp2, these round a line to bytes or to fp16
    vector_instructions += instruction.is_vector() ? 1 : 0;
    spills += instruction.is_spill() ? 1 : 0;
  }
  /// Beside wgmmas, an mma.sync belongs to a tile that is made again, which is not the usual path.
  [[nodiscard]] std::pair<int, int> merit() const {
    return {wgmmas > 0 ? wgmmas : mmas + copies, -vector_instructions};
  }
};

/// The best path from the first instruction through the last, by forward branches only.
std::optional<Path> usual_path(std::span<const SassInstruction> loop) {
  std::vector<std::optional<Path>> reaching(loop.size() + 1);
  const auto offer = [&](std::size_t next, const Path& path) {
    if (!reaching[next] || path.merit() > reaching[next]->merit()) reaching[next] = path;
  };
  reaching[0] = Path{};
  for (std::size_t i = 0; i < loop.size(); ++i) {
    if (!reaching[i]) continue;
    const SassInstruction& instruction = loop[i];
    Path path = *reaching[i];
    path.add(instruction);
    const bool conditional = !instruction.guard.empty() || instruction.operands.size() > 1;
    if (conditional || !instruction.is({"BRA", "EXIT", "RET"}) || i + 1 == loop.size()) offer(i + 1, path);
    if (instruction.is({"BRA"}) && instruction.target > instruction.address &&
        instruction.target <= loop.back().address) {
      offer(std::ranges::lower_bound(loop, *instruction.target, {}, &SassInstruction::address) - loop.begin(), path);
    }
  }
  return reaching.back();
}

/// Both builds mangle a kernel's name alike, but for the inline namespace.
std::string gpu_symbol_of(const void* emulated_kernel) {
  constexpr std::string_view kEmulated = "8emulator";
  Dl_info info{};
  const bool named = dladdr(emulated_kernel, &info) != 0 && info.dli_saddr == emulated_kernel;
  std::string symbol = named ? info.dli_sname : "";
  const std::size_t at = symbol.find(kEmulated);
  if (at == std::string::npos) refuse("the kernel has no exported name; is a type of it in an unnamed namespace?");
  return symbol.replace(at, kEmulated.size(), "3gpu");
}

}  // namespace

bool SassInstruction::is(std::initializer_list<std::string_view> prefixes) const {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return opcode.starts_with(prefix); });
}

bool SassInstruction::is_vector() const {
  return !is_mma() && !is({"LD", "ST", "U", "R2UR", "S2UR", "VOTEU", "BRA", "BAR", "BSSY", "BSYNC", "SYNCS", "WARP",
                           "DEPBAR", "NOP", "YIELD", "FENCE", "MEMBAR", "ELECT", "ENDCOLLECTIVE"});
}

std::string SassInstruction::text() const {
  std::string all = guard.empty() ? opcode : "@" + guard + " " + opcode;
  for (const std::string& operand : operands) all += (&operand == operands.data() ? " " : ", ") + operand;
  return all;
}

//   .L_x_7:                                          a label, only from nvdisasm
//   //## File "a.cu", line 44 inlined at ...         one for each call, only from nvdisasm -gi
//   /*0a30*/  @!P0 BRA 0x7f0 ;  /* 0x00000010... */
//                               /* 0x000fec00... */
std::vector<SassInstruction> parse_sass(std::string_view sass) {
  std::vector<SassInstruction> code;
  std::map<std::string, std::size_t, std::less<>> labels;  // the index of the instruction that follows
  emulation::Calls calls;
  bool calls_are_used = false;
  const auto hex = [](std::string_view digits) { return std::strtoull(std::string(digits).c_str(), nullptr, 16); };
  std::istringstream lines{std::string(sass)};
  for (std::string whole; std::getline(lines >> std::ws, whole);) {
    const std::string_view line = whole;
    if (line.starts_with("//## File")) {
      if (std::exchange(calls_are_used, false)) calls.clear();
      calls.push_back({std::string(between(line, "\"", "\"")), std::stoi(std::string(between(line, "\", line", ",")))});
    } else if (line.starts_with("/* 0x") && !code.empty()) {
      code.back().bits[1] = hex(line.substr(3));
    } else if (line.starts_with("/*") && line.find(';') != line.npos) {
      const std::size_t address = hex(line.substr(2));
      if (!code.empty() && address <= code.back().address) break;
      code.push_back(split(address, between(line, "*/", ";")));
      code.back().bits[0] = hex(between(line, "/* ", " "));
      code.back().calls = calls;
      calls_are_used = true;
    } else if (line.ends_with(':')) {
      labels.emplace(line.substr(0, line.size() - 1), code.size());
    }
  }

  for (SassInstruction& instruction : code) {
    if (!instruction.is({"BRA", "CALL.REL"}) || instruction.operands.empty()) continue;
    std::string& to = instruction.operands.back();
    const auto label = labels.find(between(to, "`(", ")"));
    if (label != labels.end() && label->second < code.size())
      to = sentence("0x", std::hex, code[label->second].address);
    if (to.starts_with("0x")) instruction.target = hex(to);
  }
  return code;
}

std::vector<MainLoop> find_main_loops(std::string_view sass) {
  using Loop = std::span<const SassInstruction>;
  const std::vector<SassInstruction> code = parse_sass(sass);
  const auto has_wgmma = [](Loop part) { return std::ranges::any_of(part, &SassInstruction::is_wgmma); };
  std::vector<Loop> loops;
  for (auto branch = code.begin(); branch != code.end(); ++branch) {
    if (!branch->is({"BRA"}) || !branch->target || *branch->target > branch->address) continue;
    loops.emplace_back(std::ranges::lower_bound(code, *branch->target, {}, &SassInstruction::address), branch + 1);
  }
  std::ranges::stable_sort(loops, {}, &Loop::size);

  std::vector<Loop> found;
  std::vector<MainLoop> main_loops;
  for (const Loop loop : loops) {
    const auto overlaps = [&](Loop inner) { return inner.begin() < loop.end() && loop.begin() < inner.end(); };
    if (std::ranges::any_of(found, overlaps) || has_wgmma(loop) != has_wgmma(code)) continue;
    const std::optional<Path> path = usual_path(loop);
    if (!path || path->mmas == 0 || path->scores < kScoreStep) continue;
    found.push_back(loop);
    main_loops.push_back({path->vector_instructions, path->scores / kScoreStep * kScoreStep, path->spills});
  }
  return main_loops;
}

std::optional<MainLoop> find_main_loop(std::string_view sass) {
  const std::vector<MainLoop> loops = find_main_loops(sass);
  return loops.empty() ? std::nullopt : std::optional(loops.front());
}

int count_spills(std::string_view sass) {
  return static_cast<int>(std::ranges::count_if(parse_sass(sass), &SassInstruction::is_spill));
}

std::string disassemble(const void* emulated_kernel, int sm) {
  const std::string arch = sentence("sm_", sm, sm == 90 ? "a" : "");
  const auto [status, sass] =
      execute({"sh", "-c", R"(PATH="$PATH:${CUDA_HOME:-/usr/local/cuda}/bin" cuobjdump "$@" 2>/dev/null)", "sh",
               "-sass", "-arch", arch, "-fun", gpu_symbol_of(emulated_kernel), sentence("/proc/", getpid(), "/exe")});
  if (status == kNoSuchProgram) refuse("cuobjdump is not on the PATH");
  if (sass.find("Function :") != std::string::npos) return sass;
  refuse(status == 0 ? "this build has no machine code for " + arch : "cuobjdump failed; it needs nvdisasm beside it");
}

}  // namespace flashladder::harness
