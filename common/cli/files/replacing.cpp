#include "cli/files/replacing.h"

#include <regex>
#include <set>
#include <string>

#include "base/refuse.h"
#include "cli/files/atomic_write.h"
#include "cli/files/contents.h"
#include "harness/bytes.h"

namespace flashladder::files {
namespace {

namespace fs = std::filesystem;

struct Signs {
  const char* what;
  const char* extension;  // the usual one; null if the caller has chosen the format by it
  const char* start;      // a pattern for the first bytes; null if the tensors' names tell
};

Signs signs_of(Kind kind) {
  switch (kind) {
    case Kind::result_json: return {"a JSON result", ".json", R"(^\{\s*"schema":\s*\d+,\s*"command":)"};
    case Kind::result_csv: return {"a CSV result", ".csv", "^name,runs,exact,check,"};
    case Kind::kernel_list: return {"a list of kernels", ".json", R"(^\[\s*\{\s*"name":\s*"[^"]*",\s*"stage":)"};
    case Kind::trace_page: return {"a trace", ".html", R"(^<!doctype html>[\s\S]*<title>Trace</title>)"};
    case Kind::array: return {"a NumPy array", nullptr, "^.NUMPY"};
    case Kind::outputs: return {"a file of only o and lse", nullptr, nullptr};
    case Kind::layer: break;
  }
  return {"a file of only q, k and v", nullptr, nullptr};
}

bool starts_like(const char* pattern, const fs::path& path) {
  return std::regex_search(naming_file(path, [&] { return InputFile(path).start(512); }), std::regex(pattern));
}

bool holds_the_tensors_of(Kind kind, const fs::path& path) {
  std::set<std::string> names;
  try {
    for (const Entry& tensor : contents_at(path).tensors) names.insert(tensor.name);
  } catch (const Error&) {
    return false;
  }
  if (kind == Kind::outputs) return names == std::set<std::string>{"o", "lse"};
  names.erase("key_start");
  return names == std::set<std::string>{"q", "k", "v"};
}

}  // namespace

void check_destination(const fs::path& path, Kind kind) {
  check_writable(path);
  if (path == "-" || is_stream(path)) return;

  const Signs signs = signs_of(kind);
  if (!fs::exists(path) || fs::is_empty(path)) {
    const std::regex known(R"(\.(cu|cuh|cpp|h|py|md|npy|npz|safetensors|json|csv|html))");
    const std::string extension = lower_case(path.extension().string());
    if (signs.extension == nullptr || extension == signs.extension || !std::regex_match(extension, known)) return;
    refuse_file(path, sentence("is not a name for ", signs.what, "; give a name that ends in ", signs.extension));
  }
  if (signs.start != nullptr ? starts_like(signs.start, path) : holds_the_tensors_of(kind, path)) return;
  refuse_file(path, sentence("is not ", signs.what, ", and would be lost; write to another file, or delete it first"));
}

}  // namespace flashladder::files
