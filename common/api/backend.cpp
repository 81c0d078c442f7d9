#include "api/backend.h"

#include <algorithm>
#include <cstdint>

#include "api/validate.h"
#include "base/refuse.h"

namespace flashladder {
namespace {

std::optional<std::string> refuses_device(const Kernel& kernel, const Device& device) {
  if (kernel.hopper_only && device.sm != 90) {
    return sentence("needs a Hopper GPU (sm_90a), and ", device.name, " runs sm_", device.sm, " code");
  }
  if (device.sm < kernel.min_sm) {
    return sentence("needs sm_", kernel.min_sm, ", and ", device.name, " runs sm_", device.sm, " code");
  }
  if (kernel.launch == nullptr && kernel.missing.empty()) {
    return "is not in this build, whose architectures do not include 90a";
  }
  return std::nullopt;
}

bool takes(const Kernel& kernel, DType dtype) {
  return std::find(kernel.dtypes.begin(), kernel.dtypes.end(), dtype) != kernel.dtypes.end();
}

std::optional<std::string> refuses_problem(const Kernel& kernel, const Problem& problem, const Device& device) {
  if (auto reason = refuses_device(kernel, device)) return reason;
  const DType dtype = problem.q.dtype;
  if (!takes(kernel, dtype)) return sentence("does not take ", name_of(dtype));
  if (dtype == DType::bf16 && device.sm < 80) {
    return sentence("needs sm_80 for bf16, and ", device.name, " runs sm_", device.sm, " code; use fp16");
  }
  if (problem.q.shape.dim > kernel.max_dim) {
    return sentence("takes head dimensions up to ", kernel.max_dim, ", not ", problem.q.shape.dim);
  }
  return std::nullopt;
}

const Kernel& choose_for_valid(const Backend& backend, const Problem& problem, std::string_view name) {
  const Kernel* kernel = &backend.find(name);
  const Device& device = backend.device();
  for (const std::string_view candidate : backend.find(name).first_of) {
    if (!takes(backend.find(candidate), problem.q.dtype)) continue;
    kernel = &backend.find(candidate);
    if (!refuses_problem(*kernel, problem, device)) break;
  }
  if (const auto reason = refuses_problem(*kernel, problem, device)) refuse(name, ' ', *reason);
  return *kernel;
}

/// For a Kernel and its Problem, or a BackwardPass and its BackwardProblem.
template <class Row, class ItsProblem>
std::size_t workspace_of(const Row& row, const ItsProblem& problem) {
  return row.workspace == nullptr ? 0 : row.workspace(problem);
}

void check_workspace(const Launch& launch, std::size_t needed, std::string_view query) {
  if (needed == 0) return;
  const std::size_t given = launch.workspace == nullptr ? 0 : launch.workspace_bytes;
  if (given < needed) {
    refuse(launch.kernel, " needs a workspace of ", needed, " bytes and was given ", given, "; see ", query);
  }
  if (reinterpret_cast<std::uintptr_t>(launch.workspace) % kRowAlignment != 0) {
    refuse("the workspace is not aligned to 16 bytes");
  }
}

/// The launch function of a Kernel or a BackwardPass.
template <class Row>
auto launcher_of(const Row& row) {
  if (!row.missing.empty()) refuse("this program was linked without ", row.missing);
  return row.launch;
}

}  // namespace

std::string_view Backend::tuned_tiles() const {
  if (tuning.tiles.empty()) return {};
  return device().name == tuning.card && device().sm == tuning.sm ? tuning.tiles : "";
}

const Kernel& Backend::find(std::string_view name) const {
  for (const Kernel& kernel : kernels) {
    if (kernel.name == name) return kernel;
  }
  std::string names;
  for (const Kernel& kernel : kernels) names += sentence(names.empty() ? "" : ", ", kernel.name);
  refuse("unknown kernel '", name, "'; the kernels are ", names);
}

std::optional<std::string> Backend::unavailable(const Kernel& kernel) const {
  try {
    // The last of an alias's candidates is the one that runs everywhere.
    return refuses_device(kernel.first_of.empty() ? kernel : find(kernel.first_of.back()), device());
  } catch (const Error& no_device) {
    return no_device.what();
  }
}

const Kernel& Backend::choose(const Problem& problem, std::string_view name) const {
  return choose_for_valid(*this, validated(problem), name);
}

std::size_t Backend::workspace_bytes(const Problem& problem, std::string_view name) const {
  const Problem valid = validated(problem);
  return workspace_of(choose_for_valid(*this, valid, name), valid);
}

void Backend::attention(const Problem& problem, const Launch& launch) const {
  const Problem valid = validated(problem);
  const Kernel& kernel = choose_for_valid(*this, valid, launch.kernel);
  if (is_empty(valid.q.shape)) return;
  check_pointers(valid);
  check_workspace(launch, workspace_of(kernel, valid), "workspace_bytes()");
  launcher_of(kernel)(Call{valid, device(), launch.stream, launch.workspace});
}

void Backend::quantize(const Quantization& job) const {
  const Quantization valid = validated_quantization(job);
  if (device().sm < 89) refuse("FP8 needs sm_89, and ", device().name, " runs sm_", device().sm, " code");
  if (job.from.shape.batch != 0 && job.from.shape.heads != 0) launch_quantizer(valid, device());
}

std::vector<Footprint> Backend::footprints(const Problem& problem, std::string_view name) const {
  const Problem valid = validated(problem);
  const Kernel& kernel = choose_for_valid(*this, valid, name);
  std::vector<Footprint> launches;
  if (!is_empty(valid.q.shape)) launcher_of(kernel)(Call{.problem = valid, .device = device(), .dry_run = &launches});
  return launches;
}

const BackwardPass& Backend::choose_backward(const BackwardProblem& problem, std::string_view name) const {
  const int stage = choose_for_valid(*this, validated_backward(problem).forward, name).stage;
  for (const BackwardPass& pass : backward_passes) {
    if (pass.stage == stage) return pass;
  }
  refuse(name, " has no backward pass");
}

std::size_t Backend::backward_workspace_bytes(const BackwardProblem& problem, std::string_view name) const {
  return workspace_of(choose_backward(problem, name), validated_backward(problem));
}

void Backend::attention_backward(const BackwardProblem& problem, const Launch& launch) const {
  const BackwardPass& pass = choose_backward(problem, launch.kernel);
  const BackwardProblem valid = validated_backward(problem);
  if (is_empty(valid.dq.shape) && is_empty(valid.dk.shape)) return;
  check_backward_pointers(valid);
  check_workspace(launch, workspace_of(pass, valid), "backward_workspace_bytes()");
  launcher_of(pass)({{valid.forward, device(), launch.stream, launch.workspace}, valid});
}

std::vector<KernelInfo> Backend::list() const {
  std::vector<KernelInfo> infos;
  infos.reserve(kernels.size());
  for (const Kernel& kernel : kernels) {
    infos.push_back({kernel.name, kernel.stage, kernel.exact, kernel.dtypes, !unavailable(kernel)});
  }
  return infos;
}

}  // namespace flashladder
