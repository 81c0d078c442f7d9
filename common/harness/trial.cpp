#include "harness/trial.h"

#include <span>
#include <utility>

#include "base/dtypes.h"

namespace flashladder::harness {

Trial::Trial(const Machine& machine, Inputs inputs, const Placement& placement)
    : machine_(machine),
      inputs_(std::move(inputs)),
      q_(machine, inputs_.q.shape, inputs_.q.dtype, placement.q),
      k_(machine, inputs_.k.shape, inputs_.k.dtype, placement.k),
      v_(machine, inputs_.v.shape, inputs_.v.dtype, placement.v),
      o_(machine, inputs_.o_shape(), output_of(inputs_.q.dtype), {placement.o, kGuardBytes}) {
  q_.write(inputs_.q);
  k_.write(inputs_.k);
  v_.write(inputs_.v);
  if (placement.lse) lse_.emplace(machine, inputs_.q.rows() * sizeof(float));
  const auto place = [&](std::optional<GuardedBuffer>& buffer, auto values) {
    if (!values.empty()) buffer.emplace(machine, values.size_bytes()).write(values.data());
  };
  place(key_start_, std::span(inputs_.key_start));
  place(key_end_, std::span(inputs_.key_end));
  place(seq_lens_, std::span(inputs_.seq_lens));
  place(sinks_, std::span(inputs_.sinks));
  if (inputs_.bias) bias_.emplace(machine, *inputs_.bias, placement.bias);
  if (inputs_.dropout_p != 0) place(dropout_seed_, std::span(&inputs_.dropout_seed, 1));
}

Problem Trial::problem() const {
  const auto indices = [&](const std::optional<GuardedBuffer>& buffer) {
    return KeyIndices{buffer ? reinterpret_cast<const std::int32_t*>(buffer->data()) : nullptr, inputs_.q.shape.seq, 1};
  };
  const auto* seed = dropout_seed_ ? reinterpret_cast<const std::uint64_t*>(dropout_seed_->data()) : nullptr;
  return {.q = q_.view<const void>(),
          .k = k_.view<const void>(),
          .v = v_.view<const void>(),
          .o = o_.view<void>(),
          .lse = lse_ ? reinterpret_cast<float*>(lse_->data()) : nullptr,
          .scale = inputs_.scale,
          .mask = inputs_.mask,
          .descales = {q_.descales(), k_.descales(), v_.descales()},
          .window = inputs_.window,
          .key_range = {indices(key_start_), indices(key_end_)},
          .dropout = {inputs_.dropout_p, seed},
          .seq_lens = indices(seq_lens_).data,
          .bias = bias_ ? std::optional(bias_->view()) : std::nullopt,
          .softcap = inputs_.softcap,
          .sinks = sinks_ ? reinterpret_cast<const float*>(sinks_->data()) : nullptr};
}

const reference::Answer& Trial::answer(double budget) {
  if (!answer_) answer_ = reference::attend(inputs_, budget);
  return *answer_;
}

Output Trial::run(std::string_view kernel, const Caller& caller) {
  Launch launch{.kernel = kernel, .workspace_bytes = machine_.backend().workspace_bytes(problem(), kernel)};
  std::optional<GuardedBuffer> workspace;
  if (launch.workspace_bytes != 0) launch.workspace = workspace.emplace(machine_, launch.workspace_bytes).data();

  Output output = observe([&](const Problem& placed) {
    if (caller) return caller(placed, launch);
    machine_.backend().attention(placed, launch);
  });
  if (output.stray_write.empty() && workspace && !workspace->guards_intact())
    output.stray_write = "outside the workspace";
  return output;
}

Output Trial::observe(const std::function<void(const Problem&)>& attention) {
  o_.poison();
  if (lse_) lse_->poison();
  attention(problem());
  machine_.wait();

  PlacedTensor::Contents o = o_.read();
  Output output{.o = std::move(o.tensor)};
  if (lse_) output.lse = lse_->read<float>();
  if (lse_ && !lse_->guards_intact()) output.stray_write = "outside LSE";
  if (!o.surroundings_intact) output.stray_write = "outside the rows of O";
  return output;
}

}  // namespace flashladder::harness
