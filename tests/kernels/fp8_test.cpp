// What only FP8 has: descales, and accumulators too narrow for a long sum. The other files run in FP8 too.
#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>

#include "base/refuse.h"
#include "kernels/fixture.h"

namespace flashladder::test {
namespace {

std::vector<std::int64_t> dims_up_to(std::int64_t largest) {
  std::vector<std::int64_t> dims;
  for (std::int64_t dim = 64; dim <= largest; dim *= 2) dims.push_back(dim);
  return dims;
}

Workload grouped(std::int64_t dim) {
  return {.batch = 2,
          .heads = 4,
          .kv_heads = 2,
          .seq_q = 20,
          .seq_k = 150,
          .dim = dim,
          .dtype = DType::fp8,
          .mask = Mask::causal};
}

/// Quantises, and then gives every head a descale of its own. Every third is negative, from head `first_negative` on.
void vary_descales(Tensor& tensor, std::size_t first_negative) {
  tensor = quantized(machine(), tensor);
  for (std::size_t head = 0; head < tensor.descales.size(); ++head) {
    tensor.descales[head] *= (head % 3 == first_negative ? -0.5F : 0.5F) * std::pow(1.3F, static_cast<float>(head));
  }
}

// The product of Q's and K's is positive in some heads and negative in others, for either sign of each and of the
// scale.
TEST_P(Fp8Kernel, DescalesDifferByHeadAndBatch) {
  const auto edit = [](Inputs& in) {
    vary_descales(in.q, 2);
    vary_descales(in.k, 1);
    vary_descales(in.v, 0);
  };
  for (const std::int64_t dim : dims_up_to(kernel().max_dim)) {
    Workload workload = grouped(dim);
    expect_right({workload, edit});
    workload.scale = -0.1F;
    expect_right({workload, edit});
  }
}

TEST_P(Fp8Kernel, ANullDescaleIsOne) {
  expect_right({grouped(64), [](Inputs& in) { round_to_fp8(in.q); }, {}, "null for Q"});
  expect_right({grouped(64), [](Inputs& in) { round_to_fp8(in.k); }, {}, "null for K"});
  expect_right({grouped(64), [](Inputs& in) { round_to_fp8(in.v); }, {}, "null for V"});
}

TEST_P(Fp8Kernel, ADescaleThatIsNotFiniteGivesNan) {
  const auto edit = [](Inputs& in) {
    quantize(machine(), in);
    in.q.descales[0] = NAN, in.k.descales[1] = INFINITY;
  };
  const Output out = trial_of({grouped(64), edit}).run(kernel().name);
  for (const std::int64_t head : {0, 1, 2, 3}) EXPECT_EQ(std::isnan(out.o[{.head = head}]), head != 1) << head;
}

// What another quantiser may give a head of zeros.
TEST_P(Fp8Kernel, ADescaleMayBeZero) {
  const auto edit = [](Inputs& in) {
    quantize(machine(), in);
    in.q.descales[0] = in.k.descales[1] = in.v.descales[2] = 0;
  };
  expect_right({grouped(64), edit});
}

// Head 0 has Q = 0, head 1 has K = 0 and head 2 has V = 0. Elsewhere V's rows are 7 and 14 in turn.
TEST_P(Fp8Kernel, QuantisedZerosGiveTheMeanOrZero) {
  const auto edit = [](Inputs& in) {
    in.q.transform([](const Index& at, float x) { return at.head == 0 ? 0 : x; });
    in.k.transform([](const Index& at, float x) { return at.head == 1 ? 0 : x; });
    in.v.transform([](const Index& at, float) { return at.head == 2 ? 0.0F : at.row % 2 == 0 ? 7.0F : 14.0F; });
  };
  for (const std::int64_t dim : dims_up_to(kernel().max_dim)) {
    const Output out = expect_right({{.heads = 3, .seq_q = 9, .seq_k = 200, .dim = dim, .dtype = DType::fp8}, edit});
    expect_o(out, [](const Index& at) { return at.head == 2 ? 0 : 10.5; });
  }
}

// Left in one accumulator, O or the row sum falls short by 10% at 6,000 keys, and by more than half at 128k.
TEST_P(Fp8Kernel, LongSumsOfOneSign) {
  const auto edit = [](Inputs& in) { in.v.transform([](const Index&, float x) { return x + 2; }); };
  const std::int64_t queries = on_gpu() ? 200 : 16, keys = on_gpu() ? 131'072 : 6'000;
  for (const std::int64_t dim : dims_up_to(kernel().max_dim)) {
    expect_right({{.seq_q = queries, .seq_k = keys, .dim = dim, .dtype = DType::fp8, .mask = Mask::causal}, edit});
  }
}

// The maximum jumps when O already holds a long sum, which must be rescaled.
TEST_P(Fp8Kernel, LateLargeScoreInALongRow) {
  const auto edit = [](Inputs& in) {
    for (std::int64_t head = 0; head < 3; ++head)
      raise_key(in, {.head = head, .row = 2'200}, std::array{7.0F, 12.0F, 150.0F}.at(head));
    in.v.transform([](const Index& at, float x) { return at.row == 2'200 ? x - 2 : x + 2; });
  };
  for (const std::int64_t dim : dims_up_to(kernel().max_dim)) {
    expect_right({{.heads = 3, .seq_q = 16, .seq_k = 2'400, .dim = dim, .dtype = DType::fp8}, edit});
  }
}

/// A key's score is the sum of its first two channels. The sinks have a V of 0, and all other keys a V of 1.
Case with_sinks(std::int64_t keys, std::int64_t dim, std::vector<std::int64_t> sinks, float gap, float noise) {
  const auto edit = [=](Inputs& in) {
    const auto is_sink = [&](const Index& at) { return std::ranges::count(sinks, at.row) != 0; };
    in.q.transform([](const Index& at, float) { return at.col < 2 ? 1.0F : 0.0F; });
    in.k.transform([&](const Index& at, float x) {
      const float whole = std::floor(gap);
      return at.col > 1 ? 0 : !is_sink(at) ? noise * x : at.col == 0 ? whole : gap - whole;
    });
    in.v.transform([&](const Index& at, float) { return is_sink(at) ? 0.0F : 1.0F; });
    for (Tensor* tensor : {&in.q, &in.k, &in.v}) round_to_fp8(*tensor);
  };
  return {{.seq_q = 3, .seq_k = keys, .dim = dim, .dtype = DType::fp8, .scale = 1},
          edit,
          {},
          sentence(testing::PrintToString(sinks), " at ", gap, " over ", noise)};
}

// Each of the other keys is too light for e4m3 beside the sink. Together they hold 2.5% of the weight.
TEST_P(Fp8Kernel, KeysBesideASinkStillCount) {
  const double others = 4'095 * std::exp(-12.0);
  for (const std::int64_t dim : dims_up_to(kernel().max_dim)) {
    for (const std::int64_t sink : {0, 2'000, 4'095}) {
      const Output out = expect_right(with_sinks(4'096, dim, {sink}, 12, 0));
      EXPECT_NEAR(out.o[{}], others / (1 + others), 4e-4) << "with the sink at key " << sink;
    }
  }
}

TEST_P(Fp8Kernel, SinksOfAnyHeightAndNumber) {
  for (const float gap : {6.0F, 8.0F, 9.0F, 9.2F, 10.0F, 11.0F, 14.0F, 24.0F}) {
    for (const float noise : {0.0F, 1.0F}) {
      expect_right(with_sinks(1'500, 64, {0, 1, 2, 3}, gap, noise));
      expect_right(with_sinks(1'500, 64, {700}, gap, noise));
      if (gap >= 12) continue;  // `ideal` too then loses the keys near a sink, which are most of a short row
      expect_right(with_sinks(384, 64, {0, 130, 300}, gap, noise));
      expect_right(with_sinks(512, 64, {0, 1, 2, 3, 4, 5, 6, 7}, gap, noise));  // one in every lane
      expect_right(with_sinks(512, 64, {120, 122, 124, 126, 128, 130, 132, 134}, gap, noise));
    }
  }
}

TEST_P(Fp8Kernel, RunsOfSinksUnderAnyMask) {
  for (std::uint64_t seed = 0; seed < 100; ++seed) {
    std::mt19937_64 random(seed);
    const auto below = [&](std::int64_t limit) { return static_cast<std::int64_t>(random() % limit); };
    const std::int64_t keys = 40 + below(300);
    std::vector<std::int64_t> sinks(1 + below(20));
    std::iota(sinks.begin(), sinks.end(), seed % 2 == 0 ? 0 : below(keys - 20));
    const auto gap = static_cast<float>(7 + below(5)), noise = static_cast<float>(below(2));
    Case problem = with_sinks(keys, 64, sinks, gap, noise);
    problem.workload.seq_q = 1 + below(40);
    problem.workload.mask = std::array{Mask::none, Mask::causal, Mask::causal_top_left}.at(below(3));
    if (below(3) == 0) problem.workload.window.left = 20 + below(200);
    expect_right(problem);
  }
}

// Such keys all get the same rounding error, so it does not average out. They come after a tile of lighter keys.
TEST_P(Fp8Kernel, HeavyKeysThatShareAScore) {
  for (const std::int64_t count : {1, 100}) {
    std::vector<std::int64_t> heavy(count);
    std::iota(heavy.begin(), heavy.end(), 128);
    for (int eighths = 22; eighths < 56; ++eighths) {
      for (const float noise : {0.0F, 0.6F}) expect_right(with_sinks(256, 64, heavy, eighths / 8.0F, noise));
    }
  }
}

// Every lane has heavy keys in every tile, and all of O comes from a few keys far below them.
TEST_P(Fp8Kernel, AFewLightKeysAmongHeavyOnes) {
  std::vector<std::int64_t> heavy(384);
  std::iota(heavy.begin(), heavy.end(), 0);
  std::erase_if(heavy, [](std::int64_t key) { return key == 170 || key == 301; });
  for (int quarters = 24; quarters < 46; ++quarters) expect_right(with_sinks(384, 64, heavy, quarters / 4.0F, 0));
}

// All of O is the weight of key 1, which is rounded before the row's maximum is known. docs/accuracy.md has the limit.
TEST_P(Fp8Kernel, OneRoundingErrorThatDecidesO) {
  for (int eighths = 1; eighths < 16; ++eighths) {
    const double first = eighths / 8.0, last = 2, exact = 1 / (254 + std::exp(first) + std::exp(last));
    const auto edit = [=](Inputs& in) {
      in.q.transform([](const Index& at, float) { return at.col == 0 ? 1.0F : 0.0F; });
      in.k.transform([=](const Index& at, float) { return at.row == 0 ? first : at.row == 255 ? last : 0; });
      in.v.transform([](const Index& at, float) { return at.row == 1 ? 1.0F : 0.0F; });
      for (Tensor* tensor : {&in.q, &in.k, &in.v}) round_to_fp8(*tensor);
    };
    const Case problem{{.seq_q = 1, .seq_k = 256, .dtype = DType::fp8, .scale = 1}, edit, {}, sentence(first)};
    EXPECT_NEAR(trial_of(problem).run(kernel().name).o[{}], exact, 0.075 * exact) << "beside a score of " << first;
  }
}

// The contract must not excuse a kernel that drops those keys.
TEST_P(Fp8Kernel, ZerosBesideASinkFailTheCheck) {
  const Case problem = with_sinks(4'096, 64, {0}, 12, 0);
  Output out = expect_right(problem);
  out.o.fill(0);
  EXPECT_EQ(check(out, trial_of(problem).answer(), Rule::exact).outcome, Outcome::failed);
}

// A stretch of keys far below the one before it, and then a return, with every score negative.
TEST_P(Fp8Kernel, ScoresThatFallAndRiseAgain) {
  const auto edit = [](Inputs& in) {
    in.q.transform([](const Index& at, float x) { return at.col == 0 ? 8 : x; });
    in.k.transform([](const Index& at, float x) {
      return at.col == 0 ? std::array{-8.0F, -16.0F, -64.0F, -12.0F, -6.0F, -9.0F}.at(at.row / 200) : x;
    });
  };
  expect_right({{.seq_q = 20, .seq_k = 1'200, .dtype = DType::fp8}, edit});
}

// Only the rows that see the key, or have the query, become NaN.
TEST_P(Fp8Kernel, ANanInQOrKShowsInO) {
  const auto edit = [](Inputs& in) {
    for (Tensor* tensor : {&in.q, &in.k, &in.v}) round_to_fp8(*tensor);
    in.q.bits[in.q.offset_of({.row = 3})] = in.k.bits[in.k.offset_of({.row = 150})] = 0x7F;
  };
  const Case problem{{.seq_q = 300, .dtype = DType::fp8, .mask = Mask::causal}, edit};
  const Output out = trial_of(problem).run(kernel().name);
  for (std::int64_t row = 0; row < 300; ++row) {
    for (const std::int64_t col : {0, 2, 63}) {
      ASSERT_EQ(std::isnan(out.o[{.row = row, .col = col}]), row == 3 || row >= 150) << "row " << row;
    }
  }
}

// With few queries V is transposed in shared memory, and with many in the workspace.
TEST_P(Fp8Kernel, ManyQueriesForEachKey) {
  for (const std::int64_t dim : {48, 144}) {
    const Case problem{{.heads = 32, .kv_heads = 1, .seq_q = 128, .seq_k = 37, .dim = dim, .dtype = DType::fp8}};
    EXPECT_GT(machine().backend().workspace_bytes(trial_of(problem).problem(), kernel().name), 0U);
    expect_right(problem);
  }
}

}  // namespace
}  // namespace flashladder::test
