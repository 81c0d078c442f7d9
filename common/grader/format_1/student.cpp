#include "grader/format_1/student.h"

#include <dlfcn.h>

#include "api/validate.h"
#include "base/refuse.h"

namespace flashladder::labs {

StudentMachine::StudentMachine(const Machine& host, const std::string& library, const std::string& launcher)
    : Machine(table_), host_(host), library_(dlopen(library.c_str(), RTLD_NOW)) {
  if (library_ == nullptr) refuse("the kernel uses something that it does not define: ", dlerror());
  kernel_ = {.name = kKernel,
             .dtypes = {DType::fp16},
             .max_dim = kMaxDim,
             .launch = find<void(const Call&)>(launcher),
             .workspace = find<std::size_t(const Problem&)>("lab_workspace")};
  if (kernel_.launch == nullptr) refuse("lab.cu does not define ", launcher);
  table_ = {.kernels = {&kernel_, 1}, .device = host.backend().device};
}

std::optional<std::array<int, 3>> StudentMachine::tiles(const Problem& problem) const {
  auto* const chosen = find<void(const Call&, int*)>("lab_tiles");
  if (chosen == nullptr) return std::nullopt;
  std::array<int, 3> sizes{};
  chosen({validated(problem), backend().device()}, sizes.data());
  sizes[2] = backend().footprints(problem, kKernel).at(0).shared_bytes;
  return sizes;
}

void* StudentMachine::address_of(const std::string& name) const { return dlsym(library_, name.c_str()); }

}  // namespace flashladder::labs
