// Dropout, forward and backward.
#include "reference/dropout.h"

#include <array>

#include "base/refuse.h"
#include "expect_error.h"
#include "kernels/backward_fixture.h"
#include "kernels/key_ranges.h"

namespace flashladder::test {
namespace {

auto dropout(float p, std::uint64_t seed = 0x1234'5678'9ABC'DEF0) {
  return [=](Inputs& in) {
    in.dropout_p = p;
    in.dropout_seed = seed;
  };
}

// The known answers of Random123, the generator's own library.
TEST(Dropout, TheReferenceIsPhilox) {
  using Words = std::array<std::uint32_t, 4>;
  EXPECT_EQ(reference::philox({}, 0, 10), (Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(reference::philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0x299f31d0a4093822, 10),
            (Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST_P(Smoke, Dropout) {
  if (!kernel().takes_dropout && kernel().first_of.empty()) {
    Trial& trial = trial_of({{.seq_q = 16, .dtype = kernel().dtypes.front()}, dropout(0.1F), {}, "refused"});
    return expect_error([&] { trial.run(kernel().name); }, "has no dropout");
  }
  for (const auto [dim, dtype] : one_of_each_width({64, 128, 256})) {
    if (dtype == DType::fp8) continue;
    const auto edit = [&](Inputs& in) {
      dropout(0.3F)(in);
      if (in.q.shape.dim != 64) set_random_mask(in, 1);
    };
    expect_right({{2, 2, 1, 140, 150, dim, dtype, Mask::causal}, edit});
  }
}

TEST_P(Fp8Kernel, RefusesDropout) {
  Trial& trial = trial_of({{.seq_q = 16, .dtype = DType::fp8}, dropout(0.1F), {}, "refused"});
  expect_error([&] { trial.run(kernel().name); }, "has no dropout in FP8");
}

// A range that starts between two multiples of 32 keys, with NaN before it. It ends in its first tile, or later.
TEST_P(ExactKernel, DropoutOnPaddedKeys) {
  if (!kernel().takes_dropout) GTEST_SKIP() << "the kernel has no dropout";
  for (const std::int64_t dim : {64, 128}) {
    for (const std::array<std::int64_t, 2> range :
         {std::array<std::int64_t, 2>{37, 50}, {37, 96}, {5, 230}, {250, 260}}) {
      const auto edit = [=](Inputs& in) {
        dropout(0.2F)(in);
        set_key_ranges(in, [=](std::int64_t, std::int64_t) { return range; });
      };
      expect_right({{.heads = 5, .seq_q = 40, .seq_k = 260, .dim = dim}, edit, {}, sentence(range[0], ' ', range[1])});
    }
  }
}

TEST_P(ExactKernel, DropoutUnderRandomMasks) {
  if (!kernel().takes_dropout) GTEST_SKIP() << "the kernel has no dropout";
  for (int seed = 0; seed < (on_gpu() ? 8 : 2) * kKindsOfMask; ++seed) {
    const auto edit = [=](Inputs& in) {
      dropout(0.2F)(in);
      seed < kKindsOfMask ? set_random_mask(in, seed) : set_random_seq_lens(in, seed);
    };
    const Mask mask = std::array{Mask::none, Mask::causal, Mask::causal_top_left}.at(seed / 2 % 3);
    expect_right(
        {{2, 1, 1, 60 + 90 * (seed % 4), 260, 32 + seed % 2 * 64, DType::fp16, mask}, edit, {}, sentence(seed)});
  }
}

// Key 200 overflows a deferred maximum, so its tile is made again and must be dropped again.
TEST_P(ExactKernel, DropoutAfterALateLargeScore) {
  if (!kernel().takes_dropout) GTEST_SKIP() << "the kernel has no dropout";
  const auto edit = [](Inputs& in) {
    dropout(0.5F)(in);
    raise_key(in, {.row = 200}, 120);
  };
  expect_right({{.seq_q = 70, .seq_k = 260}, edit});
}

// With Q = 0 and V the identity, O is the mask itself.
TEST(Dropout, DropsItsShareIndependently) {
  constexpr std::int64_t kKeys = 128;
  const auto mask_of = [](float p, std::uint64_t seed) {
    Inputs inputs = normal_inputs({.heads = 2, .seq_q = 128, .seq_k = kKeys, .dim = kKeys});
    zero_q(inputs);
    inputs.v.transform([](const Index& at, float) { return at.row == at.col ? 1.0F : 0.0F; });
    dropout(p, seed)(inputs);
    return Trial(machine(), std::move(inputs)).run("stage2").o.bits;
  };
  const auto bits = mask_of(0.25F, 1), other_seed = mask_of(0.25F, 2);
  const auto both_dropped = [&](const std::vector<std::uint16_t>& other, std::size_t distance) {
    double count = 0;
    for (std::size_t i = 0; i < bits.size(); ++i)
      count += bits[i] == 0 && other[(i + distance) % bits.size()] == 0 ? 1 : 0;
    return count / static_cast<double>(bits.size());
  };
  EXPECT_NEAR(both_dropped(bits, 0), 0.25, 0.01);
  EXPECT_NEAR(both_dropped(other_seed, 0), 0.0625, 0.008);
  for (std::size_t distance = 1; distance < bits.size(); distance *= 2)
    EXPECT_NEAR(both_dropped(bits, distance), 0.0625, 0.008) << distance;
  EXPECT_TRUE(std::ranges::all_of(mask_of(1, 1), [](std::uint16_t x) { return (x & 0x7FFF) == 0; }));
}

TEST_P(TensorCoreBackward, Dropout) {
  for (const Workload& workload :
       {Workload{2, 2, 1, 100, 150, 64}, Workload{1, 1, 1, 150, 140, 128, DType::fp16, Mask::causal},
        Workload{1, 2, 2, 20, 70, 72}, Workload{1, 4, 1, 300, 60, 32}, Workload{1, 1, 1, 70, 90, 256}}) {
    const auto edit = [&](Inputs& in) {
      dropout(0.2F)(in);
      if (workload.batch == 2) set_random_mask(in, 1);
    };
    if (workload.dim <= widest()) expect_right({.workload = workload, .edit = edit});
  }
}

}  // namespace
}  // namespace flashladder::test
