#include "harness/backward_trial.h"

#include <algorithm>
#include <utility>

#include "base/refuse.h"

namespace flashladder::harness {

BackwardTrial::BackwardTrial(const Machine& machine, Trial& forward, Tensor d_o, const BackwardPlacement& placement)
    : machine_(machine),
      forward_(forward),
      d_o_(machine, d_o.shape, d_o.dtype, placement.d_o),
      dq_(machine, forward.inputs().q.shape, d_o.dtype, {placement.dq, kGuardBytes}),
      dk_(machine, forward.inputs().k.shape, d_o.dtype, {placement.dk, kGuardBytes}),
      dv_(machine, forward.inputs().v.shape, d_o.dtype, {placement.dv, kGuardBytes}) {
  set_d_o(std::move(d_o));
  const Inputs& in = forward.inputs();
  if (placement.d_bias && in.bias && in.bias->type != BiasType::boolean) {
    d_bias_.emplace(machine, in.bias->values.size() * sizeof(float));
  }
  if (!in.sinks.empty()) d_sinks_.emplace(machine, in.sinks.size() * sizeof(float));
}

void BackwardTrial::set_d_o(Tensor d_o) {
  host_d_o_ = std::move(d_o);
  d_o_.write(host_d_o_);
}

BackwardProblem BackwardTrial::problem(bool deterministic) const {
  return {.forward = forward_.problem(),
          .d_o = d_o_.view<const void>(),
          .dq = dq_.view<void>(),
          .dk = dk_.view<void>(),
          .dv = dv_.view<void>(),
          .deterministic = deterministic,
          .d_bias = d_bias_ ? reinterpret_cast<float*>(d_bias_->data()) : nullptr,
          .d_sinks = d_sinks_ ? reinterpret_cast<float*>(d_sinks_->data()) : nullptr};
}

BackwardOutput BackwardTrial::run(std::string_view kernel, bool deterministic, const Caller& caller) {
  Output forward = forward_.run(kernel);

  const BackwardProblem backward = problem(deterministic);
  const GuardedBuffer workspace(machine_, machine_.backend().backward_workspace_bytes(backward, kernel));
  const Launch launch{.kernel = kernel, .workspace = workspace.data(), .workspace_bytes = workspace.size()};
  BackwardOutput output = observe([&] {
    if (caller) return caller(backward, launch);
    machine_.backend().attention_backward(backward, launch);
  });
  output.forward = std::move(forward);
  if (output.stray_write.empty() && !workspace.guards_intact()) output.stray_write = "outside the workspace";
  return output;
}

BackwardOutput BackwardTrial::observe(const std::function<void()>& backward) {
  for (PlacedTensor* gradient : {&dq_, &dk_, &dv_}) gradient->poison();
  if (d_bias_) d_bias_->poison();
  if (d_sinks_) d_sinks_->poison();
  backward();
  machine_.wait();

  BackwardOutput output;
  const auto fetch = [&](const PlacedTensor& gradient, std::string_view name) {
    PlacedTensor::Contents contents = gradient.read();
    if (!contents.surroundings_intact) output.stray_write = sentence("outside the rows of ", name);
    return std::move(contents.tensor);
  };
  output.dq = fetch(dq_, "dQ");
  output.dk = fetch(dk_, "dK");
  output.dv = fetch(dv_, "dV");
  const auto fetch_sums = [&](const GuardedBuffer& gradient, std::string_view name) {
    if (!gradient.guards_intact()) output.stray_write = sentence("outside ", name);
    return gradient.read<float>();
  };
  if (d_bias_) output.d_bias = fetch_sums(*d_bias_, "dBias");
  if (d_sinks_) output.d_sinks = fetch_sums(*d_sinks_, "dSinks");
  return output;
}

Tensor normal_d_o(const Inputs& inputs) { return normal_tensor(inputs.o_shape(), inputs.q.dtype, ~std::uint64_t{0}); }

Tensor only_rows_of(const reference::Answer& answer, const Tensor& d_o) {
  Tensor kept = Tensor::zeros(d_o.shape, d_o.dtype);
  for (const std::vector<reference::Row>& rows : answer.heads) {
    for (const reference::Row& row : rows) {
      const std::int64_t first = d_o.offset_of(row.index);
      std::copy_n(&d_o.bits[first], d_o.shape.dim, &kept.bits[first]);
    }
  }
  return kept;
}

}  // namespace flashladder::harness
