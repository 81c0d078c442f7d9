// Many tiles of keys add to each row of dQ, in an order that changes from run to run unless it is fixed.
#include <atomic>
#include <future>

#include "emulator/emulator.h"
#include "kernels/backward_fixture.h"

#if FLASHLADDER_HAS_GPU
#include "kernels/stream.h"
#endif

namespace flashladder::test {
namespace {

TEST_P(Backward, DeterministicModeRepeatsItsBits) {
  const Workload workload{1, on_gpu() ? 16 : 2, on_gpu() ? 4 : 1, on_gpu() ? 1024 : 32, on_gpu() ? 2048 : 520};
  skip_if_too_large(kernel(), workload);
  Trial forward(machine(), normal_inputs(workload));
  BackwardTrial trial(machine(), forward, normal_d_o(forward.inputs()));
  const BackwardOutput first = trial.run(GetParam(), true);
  EXPECT_FALSE(first.dq.find_non_finite());
  for (int repeat = 0; repeat < 2; ++repeat) expect_same_bits(trial.run(GetParam(), true), first);
}

#if FLASHLADDER_HAS_EMULATOR
// As on a card that is shared, or cut into parts. The problem has more jobs than blocks, and blocks share its tiles.
TEST_P(TensorCoreBackward, DeterministicModeNeedsNoRoomForAllBlocks) {
  if (on_gpu()) GTEST_SKIP() << "only the emulator can limit the blocks that run at once";
  Inputs inputs = normal_inputs({1, 2, 1, 330, 600, 72, DType::fp16, Mask::causal});
  inputs.window = {350, -1};
  Trial forward(machine(), std::move(inputs));
  BackwardTrial trial(machine(), forward, normal_d_o(forward.inputs()));
  const auto run_with = [&](int blocks) {
    const emulation::Scope scope({.sm = emulation::settings().sm, .seed = 7U * blocks, .blocks_at_once = blocks});
    return trial.run(GetParam(), true);
  };
  const BackwardOutput first = run_with(1);
  EXPECT_FALSE(first.dq.find_non_finite());
  for (const int blocks : {2, 4}) expect_same_bits(run_with(blocks), first);
}

// Outside the deterministic mode too, blocks wait for the one that stores the first part of dQ.
TEST_P(HopperBackward, NoOrderNeedsRoomForAllBlocks) {
  if (on_gpu()) GTEST_SKIP() << "only the emulator can limit the blocks that run at once";
  for (const int blocks : {1, 2}) {
    const emulation::Scope scope({.sm = 90, .seed = 5U * blocks, .blocks_at_once = blocks});
    expect_right({.workload = {1, 2, 2, 150, 400, std::int64_t{64} * blocks, DType::fp16, Mask::causal}});
  }
}
#endif

#if FLASHLADDER_HAS_GPU
// Another stream takes multiprocessors away all the time, so the blocks start and end at other moments in each run.
TEST_P(TensorCoreBackward, DeterministicModeRepeatsItsBitsUnderLoad) {
  if (!on_gpu()) GTEST_SKIP() << "the emulator has no streams";
  Trial forward(machine(), normal_inputs({1, 4, 2, 2048, 2048, 128, DType::fp16, Mask::causal}));
  BackwardTrial trial(machine(), forward, normal_d_o(forward.inputs()));
  const BackwardOutput first = trial.run(GetParam(), true);

  Trial other(machine(), normal_inputs({.heads = 3, .seq_q = 3000}));
  std::atomic<bool> done = false;
  const auto keep_busy = [&](const Problem& problem, const Launch& /*launch*/) {
    const Stream stream;
    for (; !done; stream.wait()) {
      for (int i = 0; i < 20; ++i) attention(problem, {.kernel = "stage2", .stream = stream.get()});
    }
  };
  auto load = std::async(std::launch::async, [&] { other.run("stage2", keep_busy); });
  EXPECT_NO_THROW(for (int repeat = 0; repeat < 100; ++repeat) expect_same_bits(trial.run(GetParam(), true), first));
  done = true;
  load.get();
}
#endif

}  // namespace
}  // namespace flashladder::test
