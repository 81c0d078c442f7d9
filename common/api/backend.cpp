#include "api/backend.h"

#include <algorithm>
#include <cstdint>

#include "api/sinks.h"
#include "api/validate.h"
#include "base/refuse.h"
#include "base/transposed.h"

namespace flashladder {
namespace {

std::optional<std::string> refuses_device(const Kernel& kernel, const Device& device) {
  if (kernel.hopper_only && device.sm != 90) {
    return sentence("needs a Hopper GPU (sm_90a), and ", device.name, " runs sm_", device.sm, " code");
  }
  if (device.sm < kernel.min_sm) {
    return sentence("needs sm_", kernel.min_sm, ", and ", device.name, " runs sm_", device.sm, " code");
  }
  return std::nullopt;
}

bool takes(const Kernel& kernel, DType dtype) {
  return std::find(kernel.dtypes.begin(), kernel.dtypes.end(), dtype) != kernel.dtypes.end();
}

std::optional<std::string> refuses_problem(const Kernel& kernel, const Problem& problem, const Device& device) {
  const DType dtype = product_type(problem);
  if (auto reason = refuses_device(kernel, device)) return problem.fp8 ? "in FP8 " + *reason : reason;
  if (!takes(kernel, dtype)) return sentence("does not take ", name_of(dtype));
  if (dtype == DType::bf16 && device.sm < 80) {
    return sentence("needs sm_80 for bf16, and ", device.name, " runs sm_", device.sm, " code; use fp16");
  }
  if (widest_dim(problem) > kernel.max_dim) {
    return sentence("takes head dimensions up to ", kernel.max_dim, ", not ", widest_dim(problem));
  }
  if (is_general(problem) && !kernel.takes_general) {
    return "takes no bias, no soft-capping and no v of another width than q; stage3 does";
  }
  if (problem.dropout.p != 0 && dtype == DType::fp8) return "has no dropout in FP8; use fp16 or bf16";
  if (problem.dropout.p != 0 && !kernel.takes_dropout) return "has no dropout; stage3 has";
  return kernel.refuses == nullptr ? std::nullopt : kernel.refuses(problem, device);
}

bool can_run(const BackwardPass& pass, const BackwardProblem& problem, const Device& device) {
  if (widest_dim(problem.forward) > pass.max_dim || (pass.hopper_only && device.sm != 90)) return false;
  if (is_general(problem.forward) && !pass.takes_general) return false;
  if (problem.forward.dropout.p != 0 && !pass.takes_dropout) return false;
  return pass.can_run == nullptr || pass.can_run(problem, device);
}

/// Blocks that take their tiles from a counter end more evenly. In FP8 that helps with a mask, and with many queries.
bool wants_counter(const Problem& problem) {
  const bool pays_in_fp8 = problem.mask != Mask::none || problem.q.shape.seq >= 1024;
  return has_key_ranges(problem) || problem.window != Window{} || (pays_in_fp8 && product_type(problem) == DType::fp8);
}

bool launches_with_sinks(const Kernel& kernel, const Problem& problem) {
  return problem.sinks != nullptr && kernel.launch_with_sinks != nullptr && !is_general(problem) &&
         problem.dropout.p == 0 && product_type(problem) != DType::fp8;
}

bool needs_pass_for_sinks(const Kernel& kernel, const Problem& problem) {
  return problem.sinks != nullptr && !is_general(problem) && !launches_with_sinks(kernel, problem);
}

/// That pass needs the LSE. If the caller has no room for it, it goes at the start of the workspace.
std::size_t lse_bytes(const Kernel& kernel, const Problem& problem) {
  const Shape& q = problem.q.shape;
  if (!needs_pass_for_sinks(kernel, problem) || problem.lse != nullptr) return 0;
  return quantizer::round_up(q.batch * q.heads * q.seq * std::int64_t{sizeof(float)}, 128);
}

std::size_t workspace_of(const Kernel& kernel, const Problem& problem) {
  if (problem.fp8) return quantizer::Workspace(problem, nullptr).bytes();
  if (kernel.takes_counter)
    return std::max<std::size_t>(transposed_bytes(problem), wants_counter(problem) ? kCounterBytes : 0);
  return kernel.workspace == nullptr ? 0 : kernel.workspace(problem);
}

std::size_t workspace_of(const BackwardPass& pass, const BackwardProblem& problem) {
  // The sinks' gradient is summed before the pass starts, in the same memory.
  return std::max(pass.workspace == nullptr ? 0 : pass.workspace(problem), sinks::workspace_bytes(problem));
}

std::size_t given_bytes(const Launch& launch) { return launch.workspace == nullptr ? 0 : launch.workspace_bytes; }

const Kernel& choose_for_valid(const Backend& backend, const Problem& problem, std::string_view name,
                               std::size_t workspace = SIZE_MAX) {
  const Kernel* kernel = &backend.find(name);
  const Device& device = backend.device();
  for (const std::string_view candidate : kernel->first_of) {
    const Kernel& next = backend.find(candidate);
    if (!takes(next, product_type(problem))) continue;
    if (next.pays != nullptr && next.launch == nullptr) continue;  // a small program does without the specialists
    kernel = &next;
    if (refuses_problem(next, problem, device) || (next.pays != nullptr && !next.pays(problem, device))) continue;
    if (next.workspace == nullptr || lse_bytes(next, problem) + next.workspace(problem) <= workspace) break;
  }
  if (const auto reason = refuses_problem(*kernel, problem, device)) refuse(name, ' ', *reason);
  return *kernel;
}

void check_workspace(const Launch& launch, std::size_t needed, std::string_view query) {
  if (needed == 0) return;
  const std::size_t given = given_bytes(launch);
  if (given < needed) {
    refuse(launch.kernel, " needs a workspace of ", needed, " bytes and was given ", given, "; see ", query);
  }
  if (reinterpret_cast<std::uintptr_t>(launch.workspace) % kRowAlignment != 0) {
    refuse("the workspace is not aligned to 16 bytes");
  }
}

template <class Function>
Function* linked(Function* function, const auto&... name) {
  if (function == nullptr) refuse("this program was linked without ", name..., "; ./run builds it");
  return function;
}

/// The launch function of a Kernel or a BackwardPass.
template <class Row>
auto launcher_of(const Row& row, const Problem& problem) {
  const auto usual = problem.dropout.p == 0 ? row.launch : row.launch_with_dropout;
  return linked(is_general(problem) ? row.launch_general : usual, "that part of ", row.name);
}

auto quantizer_of(const Backend& backend) { return linked(backend.launch_quantizer, "the quantiser"); }

Launcher* forward_launcher(const Backend& backend, const Kernel& kernel, const Problem& problem) {
  if (launches_with_sinks(kernel, problem)) return kernel.launch_with_sinks;
  const bool is_plain = problem.dropout.p == 0 && !is_general(problem);
  if (is_plain && kernel.launch_tuned != nullptr && !backend.tuned_tiles().empty()) return kernel.launch_tuned;
  return launcher_of(kernel, problem);
}

void launch_forward(const Backend& backend, const Kernel& kernel, Call call) {
  Launcher* const launch = forward_launcher(backend, kernel, call.problem);
  Launcher* const then = needs_pass_for_sinks(kernel, call.problem) ? linked(backend.launch_sinks, "sinks") : nullptr;
  Prepared prepared;
  if (call.problem.fp8) {
    const quantizer::Workspace workspace(call.problem, call.workspace);
    quantizer_of(backend)(call, workspace.targets());
    prepared = workspace.prepared();
    call.prepared = &prepared;
    call.problem = workspace.quantized(call.problem);
    if (!wants_counter(call.problem)) call.workspace = nullptr;
  }
  launch(call);
  if (then != nullptr) then(call);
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

ForwardPlan Backend::plan(const Problem& problem, std::string_view name, std::size_t room) const {
  const Problem valid = validated(problem);
  const Kernel& kernel = choose_for_valid(*this, valid, name, room);
  return {valid, kernel, lse_bytes(kernel, valid) + workspace_of(kernel, valid)};
}

const Kernel& Backend::choose(const Problem& problem, std::string_view name) const {
  return choose_for_valid(*this, validated(problem), name);
}

std::size_t Backend::workspace_bytes(const Problem& problem, std::string_view name) const {
  return plan(problem, name).workspace_bytes;
}

void Backend::attention(const Problem& problem, const Launch& launch) const {
  run(plan(problem, launch.kernel, given_bytes(launch)), launch);
}

void Backend::run(const ForwardPlan& plan, const Launch& launch) const {
  const Problem& valid = plan.problem;
  const Kernel& kernel = plan.kernel;
  if (is_empty(valid.q.shape)) return;
  check_pointers(valid);
  const std::size_t for_lse = lse_bytes(kernel, valid);
  std::size_t needed = plan.workspace_bytes;
  if (kernel.takes_counter && !valid.fp8 && given_bytes(launch) < needed) needed = for_lse;
  check_workspace(launch, needed, "workspace_bytes()");
  Call call{valid, device(), launch.stream};
  if (for_lse != 0) call.problem.lse = static_cast<float*>(launch.workspace);
  if (needed != for_lse) call.workspace = static_cast<std::byte*>(launch.workspace) + for_lse;
  launch_forward(*this, kernel, call);
}

void Backend::quantize(const Quantization& job) const {
  const Quantization valid = validated_quantization(job);
  if (device().sm < 89) refuse("FP8 needs sm_89, and ", device().name, " runs sm_", device().sm, " code");
  if (job.from.shape.batch == 0 || job.from.shape.heads == 0) return;
  // The tensor is quantised as the Q of a problem in which every query sees a key.
  quantizer_of (*this)({{.q = valid.from, .k = valid.from, .v = valid.from}, device(), job.stream},
                       {.q = {quantizer::fp8_view(job.to, job.from.shape), job.descales, job.workspace}});
}

std::vector<Footprint> Backend::footprints(const Problem& problem, std::string_view name) const {
  const Problem valid = validated(problem);
  const Kernel& kernel = choose_for_valid(*this, valid, name);
  std::vector<Footprint> launches;
  if (!is_empty(valid.q.shape))
    launch_forward(*this, kernel, {.problem = valid, .device = device(), .dry_run = &launches});
  return launches;
}

const BackwardPass& Backend::choose_backward(const BackwardProblem& problem, std::string_view name) const {
  const BackwardProblem valid = validated_backward(problem);
  choose_for_valid(*this, valid.forward, name);
  const Kernel& kernel = find(name);
  for (const std::string_view candidate : kernel.backward.empty() ? std::span(&kernel.name, 1) : kernel.backward) {
    const auto pass = std::ranges::find(backward_passes, candidate, &BackwardPass::name);
    if (pass == backward_passes.end() || !can_run(*pass, valid, device())) continue;
    if (kernel.first_of.empty() || pass->pays == nullptr || pass->pays(valid, device())) return *pass;
  }
  refuse(name, " has no backward pass for head dimension ", widest_dim(valid.forward), " on ", device().name);
}

std::size_t Backend::backward_workspace_bytes(const BackwardProblem& problem, std::string_view name) const {
  return workspace_of(choose_backward(problem, name), validated_backward(problem));
}

void Backend::attention_backward(const BackwardProblem& problem, const Launch& launch) const {
  const BackwardPass& pass = choose_backward(problem, launch.kernel);
  const BackwardProblem valid = validated_backward(problem);
  const bool has_sums = valid.d_bias != nullptr || valid.d_sinks != nullptr;
  if (is_empty(valid.dq.shape) && is_empty(valid.dk.shape) && !has_sums) return;
  check_backward_pointers(valid);
  check_workspace(launch, workspace_of(pass, valid), "backward_workspace_bytes()");
  const BackwardCall call{{valid.forward, device(), launch.stream, launch.workspace}, valid};
  BackwardLauncher* const launch_pass = launcher_of(pass, valid.forward);
  if (valid.d_sinks != nullptr) linked(launch_sink_gradient, "sinks")(call);
  if (!is_empty(valid.dq.shape) || !is_empty(valid.dk.shape) || valid.d_bias != nullptr) launch_pass(call);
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
