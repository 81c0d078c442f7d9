#include "emulator/where.h"

#include <map>
#include <mutex>
#include <sstream>

#include <dlfcn.h>

#include "api/execute.h"
#include "base/refuse.h"

namespace flashladder::emulation {
namespace {

/// Asks the system's tool. It prints a line for each inlined call, from the innermost out.
std::string look_up(uintptr_t code) {
  Dl_info library{};
  if (dladdr(reinterpret_cast<const void*>(code), &library) == 0) return "an unknown line";
  const std::string offset = sentence("0x", std::hex, code - reinterpret_cast<uintptr_t>(library.dli_fbase));
#ifdef __APPLE__
  std::istringstream calls(execute({"atos", "-i", "-fullPath", "-o", library.dli_fname, offset}).output);
#else
  std::istringstream calls(execute({"addr2line", "-i", "-e", library.dli_fname, offset}).output);
#endif
  for (std::string call; std::getline(calls, call);) {
    const bool in_a_header = call.find("/cuda/include/") != call.npos || call.find("/include/c++/") != call.npos;
    const std::size_t start = call.find('/'), colon = call.rfind(':');
    if (in_a_header || start == call.npos || colon == call.npos) continue;
    return call.substr(start, call.find_first_not_of("0123456789", colon + 1) - start);
  }
  return sentence(library.dli_fname, "+", offset);
}

}  // namespace

std::string line_of(Where where) {
  if ((where.bits_ & Where::kIsCode) == 0) return sentence(where.source().file_name(), ":", where.source().line());

  static std::mutex mutex;
  static std::map<uintptr_t, std::string> lines;  // a deadlock asks once for each thread
  const std::scoped_lock lock(mutex);
  std::string& line = lines[where.bits_];
  if (line.empty()) line = look_up(where.bits_ & ~Where::kIsCode);
  return line;
}

}  // namespace flashladder::emulation
