// Standard normal inputs in many shapes.
#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <utility>

#include "api/validate.h"
#include "base/refuse.h"
#include "kernels/fixture.h"

namespace flashladder::test {
namespace {

/// Draws that are the same with every standard library, which its distributions are not.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : random_(seed) {}

  std::int64_t between(std::int64_t low, std::int64_t high) {
    return low + static_cast<std::int64_t>(random_() % static_cast<std::uint64_t>(high - low + 1));
  }

  /// Half of the time within one of a multiple of 64, where tiles end.
  std::int64_t length(std::int64_t most) {
    return between(0, 1) == 0 ? between(1, most) : 64 * between(1, most / 64) + between(-1, 1);
  }

  /// Contiguous, or the three axes in a random order with gaps after each.
  std::optional<Strides> strides(const Shape& shape, DType dtype) {
    if (between(0, 1) == 0) return std::nullopt;
    const std::array extents{shape.batch, shape.heads, shape.seq};
    std::array order{0, 1, 2};
    for (std::int64_t turns = between(0, 5); turns > 0; --turns) std::next_permutation(order.begin(), order.end());
    std::array<std::int64_t, 3> strides{};
    std::int64_t covered = shape.dim;
    for (const int axis : order) {
      strides.at(axis) = covered + 16 / bytes_of(dtype) * between(0, 2);
      covered = strides.at(axis) * extents.at(axis);
    }
    return Strides{strides[0], strides[1], strides[2]};
  }

 private:
  std::mt19937_64 random_;
};

Case random_case(std::uint64_t seed, DType dtype) {
  Dice dice(seed);
  const std::int64_t longest = on_gpu() ? 640 : 256, most_heads = on_gpu() ? 3 : 2;
  Workload workload;
  workload.batch = dice.between(1, most_heads - 1);
  workload.kv_heads = dice.between(1, most_heads - 1);
  workload.heads = workload.kv_heads * dice.between(1, most_heads);
  workload.seq_q = dice.length(longest);
  workload.seq_k = dice.between(0, 3) == 0 ? workload.seq_q : dice.length(longest);
  workload.dim = dice.between(0, 1) == 0 ? 8 * dice.between(1, 32) : 64 << dice.between(0, 2);
  if (dtype == DType::fp8) workload.dim += workload.dim % 16;
  workload.dtype = dtype;
  workload.mask = std::array{Mask::none, Mask::causal, Mask::causal_top_left}.at(seed % 3);
  const Placement placement{.q = {dice.strides(workload.q_shape(), dtype)},
                            .k = {dice.strides(workload.k_shape(), dtype)},
                            .v = {dice.strides(workload.k_shape(), dtype)},
                            .o = dice.strides(workload.q_shape(), output_of(dtype)),
                            .lse = dice.between(0, 2) != 0};
  return {workload, {}, placement, sentence("(seed ", seed, ')')};
}

TEST_P(EveryKernel, RandomShapes) {
  for (int seed = 0; seed < (on_gpu() ? 90 : 36); ++seed) {
    const Case problem = random_case(seed, std::array{DType::fp16, DType::bf16, DType::fp8}.at(seed / 3 % 3));
    if (takes({problem.workload.dim, problem.workload.dtype}) && !too_large_for(kernel(), problem.workload))
      expect_right(problem);
  }
}

TEST_P(EveryKernel, GroupedHeads) {
  for (const auto [dim, dtype] : formats({64})) {
    expect_right({{.batch = 2, .heads = 6, .kv_heads = 2, .seq_q = 9, .seq_k = 40, .dim = dim, .dtype = dtype}});
  }
}

// Whole row tiles see no key in the first, and whole key tiles are seen by no row in the second.
TEST_P(EveryKernel, CausalWithVeryUnequalLengths) {
  for (const auto [dim, dtype] : formats()) {
    expect_right({{.seq_q = 600, .seq_k = 40, .dim = dim, .dtype = dtype, .mask = Mask::causal}});
    expect_right({{.seq_q = 40, .seq_k = 600, .dim = dim, .dtype = dtype, .mask = Mask::causal_top_left}});
  }
}

// A persistent block walks several row tiles, and its pipeline must carry over from one to the next whatever their
// numbers of key tiles: none, odd or even. Each head has at least three row tiles.
TEST_P(EveryKernel, MoreRowTilesThanMultiprocessors) {
  const std::int64_t multiprocessors = machine().backend().device().multiprocessors;
  if (!on_gpu() && !kernel().hopper_only) GTEST_SKIP() << "too large for the emulator";
  const std::int64_t heads = multiprocessors + 1;
  // The narrowest heads that reach each compiled width cost the least to check.
  for (const auto [dim, dtype] : one_of_each_width({56, 72, 104, 136})) {
    const Workload base{.heads = heads, .kv_heads = 1, .seq_q = 530, .dim = dim, .dtype = dtype};
    for (const auto& [seq_k, mask] :
         {std::pair{130, Mask::none}, std::pair{530, Mask::causal}, std::pair{200, Mask::causal}}) {
      Workload workload = base;
      workload.seq_k = seq_k;
      workload.mask = mask;
      expect_right({workload});
    }
  }
}

// A redone tile in one row tile must leave the block's next ones alone.
TEST_P(ExactKernel, LateLargeScoresAmongManyRowTiles) {
  const auto edit = [](Inputs& in) {
    for (std::int64_t head = 0; head < in.q.shape.heads; ++head) {
      if (head % 3 != 2) raise_key(in, {.head = head, .row = 135}, head % 3 == 0 ? 300 : 20);
    }
  };
  const std::int64_t heads = 2 * machine().backend().device().multiprocessors + 1;
  for (const DType dtype : widths()) {
    expect_right({{.heads = heads, .seq_q = 270, .seq_k = 140, .dtype = dtype, .mask = Mask::causal}, edit});
  }
}

// The Hopper kernels choose their tiles by the problem's size, and most other cases are too small for the usual ones.
TEST_P(ExactKernel, EveryPathOfTheTilesForLargeProblems) {
  if (!kernel().hopper_only) GTEST_SKIP() << "the kernel has one tile size for large and small problems";
  const auto edit = [](Inputs& in) {
    raise_key(in, {.head = 0, .row = 300}, 20);
    raise_key(in, {.head = 1, .row = 300}, 300);
    raise_key(in, {.head = 2, .row = 300}, -300);  // the large one under a negative scale
  };
  const std::int64_t heads = machine().backend().device().multiprocessors / 2 + 1;
  for (const auto [dim, dtype] : formats({64, 96, 128})) {
    const Workload workload{
        .heads = heads, .seq_q = 270, .seq_k = 600, .dim = dim, .dtype = dtype, .mask = Mask::causal};
    Workload negative = workload;
    negative.scale = -1 / std::sqrt(static_cast<float>(dim));
    expect_right({workload, edit});
    expect_right({negative, edit});
  }
}

TEST_P(EveryKernel, LongSequences) {
  if (!on_gpu()) GTEST_SKIP() << "too large for the emulator";
  for (const DType dtype : widths()) {
    expect_right({{.heads = 2, .seq_q = 4096, .dim = 128, .dtype = dtype, .mask = Mask::causal}});
    expect_right({{.heads = 2, .seq_q = 130, .seq_k = kernel().exact ? 40'000 : 4096, .dtype = dtype}});
  }
}

// Full and ragged tiles, masked and not, enough key tiles to reuse every stage of a pipeline, a rescale, a score that
// overflows fp32, and rows on different scales.
TEST_P(Smoke, EveryPath) {
  const auto edit = [](Inputs& in) {
    raise_key(in, {.row = 300}, 15, [](std::int64_t row) { return row < 64; });
    in.q.set({.row = 135}, 160);  // a gap of 300
  };
  for (const auto [dim, dtype] : one_of_each_width({64, 120, 256})) {
    const Workload workload{.seq_q = 140, .seq_k = 530, .dim = dim, .dtype = dtype, .mask = Mask::causal};
    const Output out = expect_right({workload, edit});
    if (kernel().exact) continue;

    // An inexact kernel gets no verdict on these inputs, but it may lose only the rows that share a tile with row 135.
    EXPECT_GE(out.o.find_non_finite().value_or(Index{.row = 128}).row, 128);
    expect_right({workload, {}, {}, "standard normal"});
  }
}

// Q is negated where it lies in shared memory.
TEST_P(Smoke, NegativeScale) {
  for (const auto [dim, dtype] : one_of_each_width({64, 120, 256})) {
    expect_right({{.seq_q = 140, .seq_k = 70, .dim = dim, .dtype = dtype, .scale = -0.125F}});
  }
}

TEST_P(Smoke, SecondRowTileOfABlock) {
  const std::int64_t heads = kernel().hopper_only ? machine().backend().device().multiprocessors + 2 : 2;
  for (const DType dtype : widths()) {
    expect_right({{.heads = heads, .kv_heads = 1, .seq_q = 8, .seq_k = 8, .dtype = dtype}});
  }
}

}  // namespace
}  // namespace flashladder::test
