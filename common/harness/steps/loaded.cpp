#include "harness/steps/loaded.h"

#include <cstdlib>
#include <memory>
#include <regex>
#include <string_view>

#include <cxxabi.h>
#include <dlfcn.h>

#include "base/refuse.h"
#include "emulator/cuda/buffers.h"
#include "harness/open.h"

namespace flashladder::steps {
namespace {

/// A function that the file declares and does not define shows only now, under its mangled name.
std::string why_not_loaded(const std::string& complaint) {
  std::smatch symbol;
  if (!std::regex_search(complaint, symbol, std::regex(R"(_Z\w+)"))) return "could not be loaded: " + complaint;
  const std::unique_ptr<char, void (*)(void*)> name(abi::__cxa_demangle(symbol.str().c_str(), {}, {}, {}), std::free);
  return (name ? name.get() : symbol.str()) + " is declared but not defined";
}

}  // namespace

Loaded::Loaded(const std::filesystem::path& library) {
  void* const handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) refuse(why_not_loaded(dlerror()));
  entry_ = reinterpret_cast<decltype(entry_)>(dlsym(handle, "flashladder_entry"));
}

void Loaded::call(const harness::Machine& machine, const Problem& problem) const {
  const Shape& shape = problem.q.shape;
  const auto call_entry = [&] {
    const char* const error =
        entry_(problem.q.data, problem.k.data, problem.v.data, problem.o.data, static_cast<int>(shape.batch),
               static_cast<int>(shape.heads), static_cast<int>(shape.seq), static_cast<int>(shape.dim),
               problem.mask != Mask::none);
    if (error == nullptr) return;
    if (error == std::string_view("out of memory")) throw harness::OutOfMemory("its cudaMalloc finds no room");
    refuse("CUDA reports: ", error);
  };
  if (harness::as_gpu(machine) != nullptr) return call_entry();

  if constexpr (harness::kHasEmulator) {
    const std::size_t bytes = shape.batch * shape.heads * shape.seq * shape.dim * sizeof(std::uint16_t);
    cuda::with_buffers({{problem.q.data, bytes, "q", true},
                        {problem.k.data, bytes, "k", true},
                        {problem.v.data, bytes, "v", true},
                        {problem.o.data, bytes, "o"}},
                       call_entry);
  }
}

harness::Placement placement_on(const harness::Machine& machine) {
  const harness::Layout input{.guard_bytes = harness::as_gpu(machine) != nullptr ? 0 : cuda::kGapBytes};
  return {.q = input, .k = input, .v = input, .lse = false};
}

}  // namespace flashladder::steps
