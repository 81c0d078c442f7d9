// Capture in a CUDA graph, through the public header. Capture fails if a call allocates or synchronises, and a launch
// on the wrong stream is missing from the replay.
#include <algorithm>

#include <flashladder/attention.h>

#include "kernels/backward_fixture.h"
#include "kernels/fixture.h"
#include "kernels/stream.h"

namespace flashladder::test {
namespace {

using Executable = std::unique_ptr<CUgraphExec_st, decltype(&cudaGraphExecDestroy)>;

Executable capture(const Stream& stream, const std::function<void()>& enqueue) {
  cuda_check(cudaStreamBeginCapture(stream.get(), cudaStreamCaptureModeGlobal), "could not begin the capture");
  EXPECT_NO_THROW(enqueue());
  cudaGraph_t graph = nullptr;
  cuda_check(cudaStreamEndCapture(stream.get(), &graph), "could not end the capture");
  cudaGraphExec_t executable = nullptr;
  cuda_check(cudaGraphInstantiateWithFlags(&executable, graph, 0), "could not instantiate the graph");
  cudaGraphDestroy(graph);
  return {executable, cudaGraphExecDestroy};
}

void replay(const Executable& graph, const Stream& stream) {
  cuda_check(cudaGraphLaunch(graph.get(), stream.get()), "could not launch the graph");
  stream.wait();
}

// V is 1 during the capture and 2 afterwards. In FP8 that changes its descale.
TEST_P(EveryKernel, ReplaysInAGraph) {
  if (!on_gpu()) GTEST_SKIP() << "the emulator has no streams";
  for (const DType dtype : widths()) {
    const auto with_v = [&](float v) {
      const auto edit = [=](Inputs& in) {
        zero_q(in);
        in.v.fill(v);
      };
      return inputs_of({{.heads = 2, .seq_q = 100, .seq_k = 64, .dtype = dtype}, edit});
    };
    Trial trial(machine(), with_v(1));
    const Problem problem = trial.problem();
    const Stream stream;
    const GuardedBuffer workspace(machine(), workspace_bytes(problem, kernel().name));
    const Executable graph =
        capture(stream, [&] { attention(problem, {kernel().name, stream.get(), workspace.data(), workspace.size()}); });

    const Tensor two = with_v(2).v;
    if (dtype == DType::fp8) {
      machine().copy(const_cast<float*>(problem.descales.v), two.descales.data(), sizeof(float) * two.descales.size());
    } else {
      machine().copy(const_cast<void*>(problem.v.data), two.bits.data(), 2 * two.bits.size());
    }
    const auto caller = [&](const Problem&, const Launch&) { replay(graph, stream); };
    for (int repeat = 0; repeat < 2; ++repeat)
      expect_o(trial.run(kernel().name, caller), [](const Index&) { return 2; });
  }
}

// One graph serves a cache that grows. V's row j is j and Q is 0, so O is the mean index of the keys in use.
TEST_P(ExactKernel, ReplaysInAGraphWithNewKeyRanges) {
  if (!on_gpu() || !takes({64, DType::fp16})) GTEST_SKIP() << "needs streams, and a type that holds the ramp";
  skip_if_too_large(kernel(), {.seq_k = 2000});
  Inputs inputs = inputs_of({{.heads = 2, .kv_heads = 1, .seq_k = 2000}, [](Inputs& in) { zero_q(in), ramp(in); }});
  inputs.key_end = {1};
  Trial trial(machine(), std::move(inputs));
  const Problem problem = trial.problem();
  const Stream stream;
  const GuardedBuffer workspace(machine(), workspace_bytes(problem, kernel().name));
  const Executable graph =
      capture(stream, [&] { attention(problem, {kernel().name, stream.get(), workspace.data(), workspace.size()}); });
  for (const std::int32_t length : {2, 65, 700, 2000}) {
    machine().copy(const_cast<std::int32_t*>(problem.key_range.end.data), &length, sizeof(length));
    const auto caller = [&](const Problem&, const Launch&) { replay(graph, stream); };
    expect_o(trial.run(kernel().name, caller), [&](const Index&) { return (length - 1) / 2.0; });
  }
}

// The second replay finds the first one's sums in the workspace.
TEST_P(Backward, ReplaysInAGraph) {
  if (!on_gpu()) GTEST_SKIP() << "the emulator has no streams";
  const auto caller = [](const BackwardProblem& problem, Launch launch) {
    EXPECT_EQ(backward_workspace_bytes(problem, launch.kernel), launch.workspace_bytes);
    const Stream stream;
    launch.stream = stream.get();
    const Executable graph = capture(stream, [&] { attention_backward(problem, launch); });
    for (int repeat = 0; repeat < 2; ++repeat) replay(graph, stream);
  };
  expect_right({.workload = {.heads = 2, .seq_q = 100, .seq_k = 270}}, caller);
}

TEST(QuantizerOnAStream, ReplaysInAGraph) {
  if (!on_gpu() || machine().backend().device().sm < 89) GTEST_SKIP() << "needs a GPU with FP8";
  const Tensor tensor = normal_tensor({1, 2, 100, 64}, DType::fp16, 0);
  PlacedTensor from(machine(), tensor.shape, tensor.dtype, {});
  const GuardedBuffer to(machine(), tensor.bits.size()), descales(machine(), 2 * sizeof(float));
  const GuardedBuffer workspace(machine(), quantizer::summary_bytes(tensor.shape));
  const Stream stream;
  const Executable graph = capture(stream, [&] {
    machine().backend().quantize({from.view<const void>(), to.data(), reinterpret_cast<float*>(descales.data()),
                                  workspace.data(), stream.get()});
  });
  from.write(tensor);
  replay(graph, stream);

  const Tensor expected = quantized(machine(), tensor);
  EXPECT_EQ(descales.read<float>(), expected.descales);
  EXPECT_TRUE(std::ranges::equal(to.read<std::uint8_t>(), expected.bits));
}

}  // namespace
}  // namespace flashladder::test
