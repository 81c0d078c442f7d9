#include "harness/sass.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <initializer_list>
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

struct Instruction {
  std::size_t address = 0;
  std::string opcode;
  bool conditional = false;
  std::optional<std::size_t> target;  // of a branch

  [[nodiscard]] bool is(std::initializer_list<std::string_view> prefixes) const {
    return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return opcode.starts_with(prefix); });
  }
  [[nodiscard]] bool is_wgmma() const { return is({"HGMMA", "QGMMA"}); }
  [[nodiscard]] bool is_mma() const { return is({"HMMA"}) || is_wgmma(); }
  [[nodiscard]] bool is_spill() const { return is({"LDL", "STL"}); }
  [[nodiscard]] bool is_vector() const {
    return !is_mma() && !is({"LD", "ST", "U", "R2UR", "S2UR", "VOTEU", "BRA", "BAR", "BSSY", "BSYNC", "SYNCS", "WARP",
                             "DEPBAR", "NOP", "YIELD", "FENCE", "MEMBAR", "ELECT", "ENDCOLLECTIVE"});
  }
};

/// Lines such as  /*0a30*/  @!P0 BRA 0x7f0 ;  /* its encoding */
/// A kernel that two source files instantiate is listed twice, and only the first copy is read.
std::vector<Instruction> parse(std::string_view sass) {
  std::vector<Instruction> code;
  std::istringstream lines{std::string(sass)};
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line.substr(0, line.find(';')));
    std::string address, word;
    if (line.find(';') == std::string::npos || !(words >> address >> word) || !address.starts_with("/*")) continue;

    const std::size_t at = std::stoul(address.substr(2), nullptr, 16);
    if (!code.empty() && at <= code.back().address) break;
    Instruction& instruction = code.emplace_back(Instruction{at});
    instruction.conditional = word.starts_with('@');
    if (instruction.conditional) words >> word;
    instruction.opcode = word;
    while (instruction.is({"BRA"}) && words >> word) {
      if (word.starts_with("0x")) {
        instruction.target = std::stoul(word, nullptr, 16);
      } else {
        instruction.conditional = true;  // a predicate as an operand
      }
    }
  }
  return code;
}

struct Path {
  int wgmmas = 0, mmas = 0, copies = 0, scores = 0, vector_instructions = 0, spills = 0;

  void add(const Instruction& instruction) {
    wgmmas += instruction.is_wgmma() ? 1 : 0;
    mmas += instruction.is_mma() ? 1 : 0;
    copies += instruction.is({"LDG"}) ? 1 : 0;
    scores += instruction.is({"MUFU.EX2"}) ? 1 : instruction.is({"F2IP"}) ? 2 : 0;  // an exp2, or a cast to bytes
    vector_instructions += instruction.is_vector() ? 1 : 0;
    spills += instruction.is_spill() ? 1 : 0;
  }
  /// Beside wgmmas, an mma.sync belongs to a tile that is made again, which is not the usual path.
  [[nodiscard]] std::pair<int, int> merit() const {
    return {wgmmas > 0 ? wgmmas : mmas + copies, -vector_instructions};
  }
};

/// The best path from the first instruction through the last, by forward branches only.
std::optional<Path> usual_path(std::span<const Instruction> loop) {
  std::vector<std::optional<Path>> reaching(loop.size() + 1);
  const auto offer = [&](std::size_t next, const Path& path) {
    if (!reaching[next] || path.merit() > reaching[next]->merit()) reaching[next] = path;
  };
  reaching[0] = Path{};
  for (std::size_t i = 0; i < loop.size(); ++i) {
    if (!reaching[i]) continue;
    const Instruction& instruction = loop[i];
    Path path = *reaching[i];
    path.add(instruction);
    if (instruction.conditional || !instruction.is({"BRA", "EXIT", "RET"}) || i + 1 == loop.size()) offer(i + 1, path);
    if (instruction.target > instruction.address && instruction.target <= loop.back().address) {
      offer(std::ranges::lower_bound(loop, *instruction.target, {}, &Instruction::address) - loop.begin(), path);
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

std::vector<MainLoop> find_main_loops(std::string_view sass) {
  using Loop = std::span<const Instruction>;
  const std::vector<Instruction> code = parse(sass);
  const auto has_wgmma = [](Loop part) { return std::ranges::any_of(part, &Instruction::is_wgmma); };
  std::vector<Loop> loops;
  for (auto branch = code.begin(); branch != code.end(); ++branch) {
    if (!branch->target || *branch->target > branch->address) continue;
    loops.emplace_back(std::ranges::lower_bound(code, *branch->target, {}, &Instruction::address), branch + 1);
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
  return static_cast<int>(std::ranges::count_if(parse(sass), &Instruction::is_spill));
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
