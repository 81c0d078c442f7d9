#include "emulator/where.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <map>
#include <mutex>
#include <sstream>

#include <dlfcn.h>

#include "api/execute.h"
#include "base/refuse.h"

namespace flashladder::emulation {
namespace {

bool in_our_header(const std::string& line) {
  return std::ranges::any_of(std::array{"/cuda/include/", "/include/c++/", "/ptx/print.cuh", "/ptx/instructions.cuh"},
                             [&](const char* part) { return line.find(part) != line.npos; });
}

/// Asks the system's tool about addresses in one library. For each, the tool prints a line for each inlined call, from
/// the innermost out. addr2line prints the address before these lines, and atos an empty line after them.
std::vector<Calls> look_up(const Dl_info& library, std::span<const uintptr_t> addresses) {
#ifdef __APPLE__
  std::vector<std::string> command{"atos", "-i", "-fullPath", "-o", library.dli_fname};
#else
  std::vector<std::string> command{"addr2line", "-a", "-i", "-e", library.dli_fname};
#endif
  const auto offset_of = [&](uintptr_t address) {
    return sentence("0x", std::hex, address - reinterpret_cast<uintptr_t>(library.dli_fbase));
  };
  for (const uintptr_t address : addresses) command.push_back(offset_of(address));

  std::vector<Calls> found(1);
  std::istringstream lines(execute(command).output);
  bool first = true;
  for (std::string line; std::getline(lines, line); first = false) {
    if (!first && (line.empty() || line.starts_with("0x"))) found.emplace_back();
    const std::size_t start = line.find('/'), colon = line.rfind(':');
    if (in_our_header(line) || start == line.npos || colon == line.npos) continue;
    SourceLine call{line.substr(start, colon - start)};
    std::from_chars(line.data() + colon + 1, line.data() + line.size(), call.line);
    if (found.back().empty() || found.back().back() != call) found.back().push_back(call);
  }
  found.resize(addresses.size());
  for (std::size_t i = 0; i < found.size(); ++i) {
    if (found[i].empty()) found[i].push_back({sentence(library.dli_fname, "+", offset_of(addresses[i]))});
  }
  return found;
}

std::string text_of(const SourceLine& call) { return call.line == 0 ? call.file : sentence(call.file, ":", call.line); }

}  // namespace

std::vector<Calls> calls_of(std::span<const Where> places) {
  static std::mutex mutex;
  static std::map<uintptr_t, Calls> known;  // a deadlock asks once for each thread
  const std::scoped_lock lock(mutex);

  std::map<void*, std::pair<Dl_info, std::vector<uintptr_t>>> wanted;  // for each library
  for (const Where where : places) {
    const uintptr_t address = where.bits_ & ~Where::kIsCode;
    Dl_info library{};
    if (address == where.bits_ || !known.try_emplace(address, Calls{{"an unknown line"}}).second) continue;
    if (dladdr(reinterpret_cast<const void*>(address), &library) == 0) continue;
    wanted[library.dli_fbase].first = library;
    wanted[library.dli_fbase].second.push_back(address);
  }
  for (const auto& entry : wanted) {
    const auto& [library, addresses] = entry.second;
    constexpr std::size_t kAtOnce = 4096;  // a command line has a limit
    for (std::size_t first = 0; first < addresses.size(); first += kAtOnce) {
      const auto some = std::span(addresses).subspan(first, std::min(kAtOnce, addresses.size() - first));
      const std::vector<Calls> found = look_up(library, some);
      for (std::size_t i = 0; i < some.size(); ++i) known[some[i]] = found[i];
    }
  }

  std::vector<Calls> all;
  for (const Where where : places) {
    if ((where.bits_ & Where::kIsCode) != 0) {
      all.push_back(known[where.bits_ & ~Where::kIsCode]);
    } else {
      all.push_back({{where.source().file_name(), static_cast<int>(where.source().line())}});
    }
  }
  return all;
}

std::string line_of(Where where) {
  const Calls calls = calls_of({&where, 1}).front();
  std::string text = text_of(calls.front());
  for (std::size_t i = 1; i < calls.size(); ++i) {
    text += i == 1 ? " (called from " : ", from ";
    text += calls[i].file == calls[i - 1].file ? sentence("line ", calls[i].line) : text_of(calls[i]);
  }
  return calls.size() > 1 ? text + ')' : text;
}

}  // namespace flashladder::emulation
