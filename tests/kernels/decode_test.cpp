// stage3/decode, on the problems that it is made for. The other files give it every shape that the other kernels get.
#include <array>
#include <random>

#include "base/refuse.h"
#include "expect_error.h"
#include "kernels/key_ranges.h"

namespace flashladder::test {
namespace {

constexpr std::string_view kDecode = "stage3/decode";

Output expect_decoded(Trial& trial, std::string_view kernel = kDecode, const Trial::Caller& caller = {}) {
  Output output = trial.run(kernel, caller);
  const Verdict verdict =
      check(output, trial.answer(), rule_for(machine().backend().find(kDecode), trial.inputs(), false));
  EXPECT_TRUE(verdict.outcome == Outcome::passed) << workload_of(trial.inputs()).text() << ": " << verdict.reason;
  return output;
}

/// Each batch entry has its own cache. The queries are its last tokens, and the rest of it is NaN.
Inputs with_caches(const Workload& workload, const std::vector<std::int64_t>& lengths) {
  Inputs inputs = normal_inputs(workload);
  set_key_ranges(inputs, [&](std::int64_t batch, std::int64_t row) {
    return std::array<std::int64_t, 2>{batch % 3 * 7, lengths.at(batch % lengths.size()) - (workload.seq_q - 1 - row)};
  });
  return inputs;
}

TEST(Decode, RandomCaches) {
  std::mt19937 random(18);
  const auto up_to = [&](std::int64_t most) { return 1 + static_cast<std::int64_t>(random() % most); };
  for (int i = 0; i < (on_gpu() ? 64 : 16); ++i) {
    const std::int64_t kv_heads = up_to(2), keys = up_to(on_gpu() ? 5000 : 500);
    Workload workload{up_to(4),     kv_heads * up_to(i % 4 == 0 ? 20 : 5), kv_heads, i % 2 == 0 ? 1 : up_to(16), keys,
                      8 * up_to(32)};
    if (i % 3 == 0 && machine().backend().device().sm >= 80) workload.dtype = DType::bf16;
    if (i % 4 == 1) workload.mask = Mask::causal;
    Trial trial(machine(),
                i % 4 == 1 ? normal_inputs(workload) : with_caches(workload, {up_to(keys), 0, keys, up_to(keys)}));
    EXPECT_TRUE(expect_decoded(trial).o.bits == trial.run(kDecode).o.bits) << "the bits must repeat";
  }
}

// More batch entries than a warp has lanes, most of them empty or short, and one that takes several shares.
TEST(DecodeSmoke, CachesOfVeryDifferentLengths) {
  std::vector<std::int64_t> lengths(37, 0);
  lengths[5] = lengths[36] = 30;
  lengths[33] = 1500;
  Trial trial(machine(), with_caches({40, 4, 1, 2, 1500, 16}, lengths));
  expect_decoded(trial);
}

// The queries see the two ends of the cache, so most pieces have no key for either.
TEST(DecodeSmoke, PiecesThatSeeNoKey) {
  Inputs inputs = normal_inputs({1, 24, 1, 3, 900, 128});
  set_key_ranges(inputs, [](std::int64_t, std::int64_t row) {
    return std::array<std::int64_t, 2>{row == 0 ? 3 : 890, row == 1 ? 897 : 9};
  });
  Trial trial(machine(), std::move(inputs));
  expect_decoded(trial);
}

TEST(Decode, FourMillionKeysWithAMeanInV) {
  if (!on_gpu()) GTEST_SKIP() << "too slow for the emulator";
  Inputs inputs = normal_inputs({1, 4, 1, 1, 1 << 22, 16});
  inputs.v.transform([](const Index&, float x) { return x + 3; });
  Trial trial(machine(), std::move(inputs));
  expect_decoded(trial);
}

TEST(Decode, Stage3ChoosesItOnlyWithAWorkspace) {
  const Backend& backend = machine().backend();
  const auto chosen = [&](const Workload& workload) { return backend.choose(workload.problem(), "stage3").name; };
  EXPECT_EQ(chosen({64, 32, 8, 16, 1024}), kDecode);
  EXPECT_EQ(chosen({1, 1, 1, 100, 100'000}), kDecode);
  EXPECT_NE(chosen({1, 1, 1, 8192, 8192}), kDecode);

  Trial trial(machine(), normal_inputs({1, 4, 1, 1, 600}));
  EXPECT_TRUE(expect_decoded(trial, "stage3").o.bits == trial.run(kDecode).o.bits);
  const auto no_workspace = [&](const Problem& problem, const Launch& launch) {
    backend.attention(problem, {launch.kernel});
  };
  expect_decoded(trial, "stage3", no_workspace);
  expect_error([&] { trial.run(kDecode, no_workspace); }, "needs a workspace");
}

TEST(Decode, WorkspaceDoesNotGrowWithTheCache) {
  const auto bytes = [](std::int64_t keys) {
    return machine().backend().workspace_bytes(Workload{1, 32, 8, 4, keys, 128}.problem(), kDecode);
  };
  EXPECT_EQ(bytes(1 << 17), bytes(1 << 22));
  EXPECT_LT(bytes(1 << 22), 4 << 20);
}

}  // namespace
}  // namespace flashladder::test
