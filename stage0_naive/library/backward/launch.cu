#include "kernel.cuh"
#include "tile/select.cuh"

namespace flashladder::inline FLASHLADDER_BACKEND::stage0 {

std::size_t workspace_bytes(const Problem& problem);  // the forward pass's

/// Room for P.
std::size_t backward_workspace_bytes(const BackwardProblem& problem) {
  return stage0::workspace_bytes(problem.forward);
}

void launch_backward(const BackwardCall& call) {
  BothTypes::select(call, [&]<class T>() {
    const BackwardArguments<T> args(call, kRows);
    BackwardParameters<T> in{args, {args, args.factor, static_cast<float*>(call.workspace)}};
    const Grid rows{args.row_tiles(kRows), kRows * kWarpSize}, keys{args.all_key_tiles(), kRows * kWarpSize};

    // The caller kept only O and LSE, so the forward kernels make P again. They must not write LSE again.
    in.forward.args.lse = nullptr;
    launch_unless_empty(call, scores_kernel<T>, rows, in.forward);
    if (call.problem.sinks == nullptr) {
      launch_unless_empty(call, softmax_kernel<T>, rows, in.forward);
    } else {
      launch_unless_empty(call, weights_from_lse_kernel<T>, rows, in);
    }

    launch_unless_empty(call, key_gradient_kernel<T, Gradient::dv>, keys, in);
    launch_unless_empty(call, score_gradients_kernel<T>, rows, in);
    launch_unless_empty(call, key_gradient_kernel<T, Gradient::dk>, keys, in);

    in.forward.args.v = args.k;
    in.forward.args.o = args.dq;
    launch_unless_empty(call, output_kernel<T>, rows, in.forward);  // dQ = dS K
  });
}

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage0
