// Validation and the choice of kernel, on a table whose kernels only note that they were called.
#include <array>
#include <cmath>
#include <functional>
#include <optional>
#include <vector>

#include <flashladder/attention.h>
#include <gtest/gtest.h>

#include "api/backend.h"
#include "api/overlap.h"
#include "api/validate.h"
#include "expect_error.h"
#include "harness/inputs.h"

namespace flashladder::test {
namespace {

Device card;
std::optional<Problem> launched;

void note_call(const Call& call) { launched = call.problem; }

std::size_t sixty_four(const Problem& /*problem*/) { return 64; }

const Backend& backend() {
  static constexpr std::string_view kBest[] = {"brief", "hopper", "plain"};
  static const std::vector<Kernel> table = {
      {.name = "plain", .launch = note_call},
      {.name = "hungry", .launch = note_call, .workspace = sixty_four},
      {.name = "narrow", .dtypes = kOnlyFp16, .max_dim = 128, .min_sm = 80, .launch = note_call},
      {.name = "hopper", .max_dim = 128, .hopper_only = true, .launch = note_call},
      {.name = "unlinked", .hopper_only = true},
      {.name = "eight", .dtypes = kOnlyFp8, .hopper_only = true, .takes_counter = true, .launch = note_call},
      {.name = "brief",
       .refuses = [](const Problem& p, const Device&) -> std::optional<std::string> {
         if (p.k.shape.seq > 8) return "takes at most 8 keys";
         return std::nullopt;
       },
       .pays = [](const Problem& p, const Device&) { return p.k.shape.seq <= 4; },
       .backward = kBest,
       .launch = note_call,
       .workspace = sixty_four},
      {.name = "best", .first_of = kBest, .backward = kBest},
  };
  static const std::vector<BackwardPass> passes = {
      {.name = "plain", .takes_dropout = true},
      {.name = "hopper", .hopper_only = true},
      {.name = "brief",
       .can_run = [](const BackwardProblem& p, const Device&) { return !p.deterministic; },
       .pays = [](const BackwardProblem& p, const Device&) { return p.forward.k.shape.seq <= 4; }},
  };
  static const Backend instance{table, []() -> const Device& { return card; }, nullptr, passes};
  return instance;
}

class Api : public testing::Test {
 protected:
  using Change = std::function<void(Problem&)>;

  void SetUp() override {
    card = {"the test card", 90};
    launched.reset();
  }

  /// q is [2, 4, 5, 64] and k is [2, 2, 7, 64].
  Problem problem(const Change& change = {}) {
    Problem p = harness::Workload{.batch = 2, .heads = 4, .kv_heads = 2, .seq_q = 5, .seq_k = 7}.problem();
    p.q.data = p.k.data = p.v.data = p.o.data = memory.data();
    if (change) change(p);
    return p;
  }

  void expect_refusal(const Change& change, std::string_view cause, const Launch& launch = {"plain"}) {
    expect_error([&] { backend().attention(problem(change), launch); }, cause);
    EXPECT_FALSE(launched) << cause;
  }

  static Change with_dim(std::int64_t dim) {
    return [=](Problem& p) { p.q.shape.dim = p.k.shape.dim = p.v.shape.dim = p.o.shape.dim = dim; };
  }
  static void as_bf16(Problem& p) { p.q.dtype = p.k.dtype = p.v.dtype = p.o.dtype = DType::bf16; }

  alignas(16) std::array<char, 128> memory{};  // no kernel here touches it
};

TEST_F(Api, RefusesToQuantiseWithoutHopperOrAWorkspace) {
  const Change fp8 = [](Problem& p) { p.fp8 = true; };
  expect_refusal(fp8, "needs a workspace", {"eight"});
  expect_error([&] { (void)backend().choose_backward({problem(fp8)}, "eight"); }, "not fp8");
  card.sm = 89;
  expect_refusal(fp8, "in FP8 needs a Hopper GPU", {"eight"});
}

TEST_F(Api, AnEndOfTheKeysBesideTheDiagonalNeedsSeqLens) {
  const std::int32_t end = 3;
  const auto refuses = [&](std::int64_t seq_q, Mask mask, Window window, const std::int32_t* seq_lens = nullptr) {
    Problem p = harness::Workload{.seq_q = seq_q, .seq_k = 7, .mask = mask, .window = window}.problem();
    p.key_range.end.data = &end;
    p.seq_lens = seq_lens;
    try {
      refuse_ambiguous_mask(p);
      return false;
    } catch (const Error& error) {
      return std::string_view(error.what()).find("seq_lens") != std::string_view::npos;
    }
  };
  EXPECT_TRUE(refuses(2, Mask::causal, {}) && refuses(1, Mask::none, {4, 0}) && refuses(2, Mask::none, {-1, 1}));
  EXPECT_FALSE(refuses(1, Mask::causal, {}) || refuses(7, Mask::causal, {4, 0}) || refuses(2, Mask::none, {}));
  EXPECT_FALSE(refuses(2, Mask::causal_top_left, {}) || refuses(2, Mask::causal, {4, 0}, &end));
}

TEST_F(Api, OutputsMayInterleaveWithInputsButNotOverlapThem) {
  std::vector<std::uint16_t> buffer(4096);
  Problem p = harness::Workload{.heads = 2, .seq_q = 4, .dim = 8}.problem();
  p.q.data = p.k.data = p.v.data = buffer.data();
  p.o.data = &buffer[64];
  refuse_overlap(validated(p), {});
  expect_error([&] { refuse_overlap(validated(p), {.workspace = &buffer[120], .workspace_bytes = 16}); },
               "o overlaps the workspace");
  p.o.data = &buffer[56];
  expect_error([&] { refuse_overlap(validated(p), {}); }, "o overlaps q");

  p.q.strides = p.k.strides = p.v.strides = p.o.strides = Strides{.heads = 8, .seq = 32};  // [seq, 2, heads, dim]
  p.o.data = &buffer[16];
  refuse_overlap(validated(p), {});
  p.o.data = &buffer[8];
  expect_error([&] { refuse_overlap(validated(p), {}); }, "o overlaps q");

  const auto at = [&](int element) { return View<void>{&buffer[element], DType::fp16, p.q.shape}; };
  BackwardProblem backward{p, {&buffer[1024], DType::fp16, p.q.shape}, at(2048), at(2560), at(3072)};
  refuse_overlap(validated_backward(backward), {});
  backward.dq = at(1024);
  expect_error([&] { refuse_overlap(validated_backward(backward), {}); }, "dq overlaps d_o");
}

TEST_F(Api, RefusesAMalformedBiasOrSoftcap) {
  const auto with_bias = [](const Bias& bias) { return [=](Problem& p) { p.bias = bias; }; };
  const auto expect_invalid = [&](const Change& change, std::string_view cause) {
    expect_error([&] { check_pointers(validated(problem(change))); }, cause);
  };
  const Shape whole{2, 4, 5, 7};
  expect_invalid(with_bias({.shape = {2, 2, 5, 7}}), "the bias is [2, 2, 5, 7], which does not broadcast");
  expect_invalid(with_bias({.shape = {1, 1, -5, 7}}), "does not broadcast");
  expect_invalid(with_bias({.shape = whole, .strides = Strides{.seq = -7}}), "a stride of -7");
  expect_invalid(with_bias({.shape = whole, .key_stride = INT64_MAX}), "under 2^40 bytes");
  expect_invalid(with_bias({.shape = whole}), "the bias has no data");
  expect_invalid(with_bias({&memory[2], BiasType::fp32, whole}), "the bias is not aligned to 4 bytes");
  for (const float softcap : {-1.0F, NAN, INFINITY})
    expect_invalid([=](Problem& p) { p.softcap = softcap; }, "softcap is");
  expect_invalid([](Problem& p) { p.softcap = 1, p.fp8 = true; }, "FP8 takes no");
  expect_invalid([](Problem& p) { p.v.shape.dim = 32; }, "must have the shape [2, 4, 5, 32]");
  expect_invalid([](Problem& p) { p.v.shape.dim = p.o.shape.dim = 12; }, "v has head dimension 12");
  expect_refusal(with_bias({memory.data(), BiasType::fp16, whole}), "plain takes no bias");
}

TEST_F(Api, RefusesTheGradientOfWhatIsNotThere) {
  float gradient = 0;
  BackwardProblem backward =
      harness::Workload{.bias = Shape{1, 1, 1, 1}, .bias_type = BiasType::boolean}.backward_problem();
  backward.d_sinks = &gradient;
  expect_error([&] { validated_backward(backward); }, "there are no sinks");
  backward.d_bias = &gradient;
  expect_error([&] { validated_backward(backward); }, "no bias of a floating-point type");
  backward.forward.bias = Bias{&gradient, BiasType::fp32, {1, 1, 1, 1}};
  backward.d_sinks = nullptr;
  expect_error([&] { refuse_overlap(validated_backward(backward), {}); }, "d_bias overlaps the bias");
}

TEST_F(Api, FillsInTheScaleAndStrides) {
  backend().attention(problem(), {"plain"});
  ASSERT_TRUE(launched && launched->k.strides);
  EXPECT_EQ(launched->scale, 0.125F);
  const Strides k = *launched->k.strides;
  EXPECT_EQ((std::array{k.batch, k.heads, k.seq}), (std::array<std::int64_t, 3>{896, 448, 64}));
}

TEST_F(Api, RefusesMalformedShapes) {
  for (const std::int64_t dim : {0, 12, 520}) expect_refusal(with_dim(dim), "multiple of 8 from 8 to 512");
  expect_refusal([](Problem& p) { p.q.shape.seq = -1; }, "negative");
  expect_refusal([](Problem& p) { p.k.shape.seq = std::int64_t{1} << 40; }, "at most");
  expect_refusal([](Problem& p) { p.k.shape.batch = 1; }, "agree in batch");
  expect_refusal([](Problem& p) { p.k.shape.dim = 32; }, "head dimension");
  expect_refusal([](Problem& p) { p.v.shape.seq = 8; }, "v is [2, 2, 8, 64]");
  expect_refusal([](Problem& p) { p.o.shape.heads = 2; }, "o is [2, 2, 5, 64]");
  expect_refusal([](Problem& p) { p.k.shape.heads = p.v.shape.heads = 3; }, "does not divide");
  expect_refusal([](Problem& p) { p.k.shape.heads = p.v.shape.heads = 0; }, "does not divide");
  expect_refusal([](Problem& p) { p.v.dtype = DType::bf16; }, "one type");
}

TEST_F(Api, RefusesBadStridesAndPointers) {
  expect_refusal([](Problem& p) { p.q.strides = Strides{2048, 512, 68}; }, "row stride is 68");
  expect_refusal([](Problem& p) { p.v.strides = Strides{2048, -512, 64}; }, "head stride of -512");
  expect_refusal([](Problem& p) { p.o.strides = Strides{2048, 0, 64}; }, "overlap");
  expect_refusal([](Problem& p) { p.o.strides = Strides{2048, 512, 32}; }, "overlap");
  expect_refusal([](Problem& p) { p.k.data = nullptr; }, "k has no data");
  expect_refusal([&](Problem& p) { p.o.data = &memory[2]; }, "o are not aligned");
}

TEST_F(Api, RefusesAScaleThatIsNotFinite) {
  for (const float scale : {NAN, INFINITY, -INFINITY}) expect_refusal([=](Problem& p) { p.scale = scale; }, "finite");
}

TEST_F(Api, WantsTheWorkspaceThatItAskedFor) {
  EXPECT_EQ(backend().workspace_bytes(harness::Workload{}.problem(), "hungry"), 64U);
  EXPECT_EQ(backend().workspace_bytes(harness::Workload{}.problem(), "plain"), 0U);
  expect_refusal({}, "64 bytes and was given 0", {"hungry", nullptr, nullptr, 64});
  expect_refusal({}, "64 bytes and was given 63", {"hungry", nullptr, memory.data(), 63});
  expect_refusal({}, "not aligned", {"hungry", nullptr, &memory[8], 64});
  backend().attention(problem(), {"hungry", nullptr, memory.data(), 64});
  EXPECT_TRUE(launched);
}

TEST_F(Api, NeverRunsAnotherKernelInstead) {
  expect_refusal({}, "unknown kernel 'plane'; the kernels are plain, hungry", {"plane"});
  expect_refusal(as_bf16, "narrow does not take bf16", {"narrow"});
  expect_refusal(with_dim(136), "up to 128, not 136", {"narrow"});
  expect_refusal({}, "linked without", {"unlinked"});
  card.sm = 120;
  expect_refusal({}, "needs a Hopper GPU", {"hopper"});
  card.sm = 75;
  expect_refusal({}, "needs sm_80", {"narrow"});
  expect_refusal(as_bf16, "needs sm_80 for bf16");
}

TEST_F(Api, AnAliasStandsForTheFirstKernelThatCanRun) {
  EXPECT_EQ(backend().choose(problem(), "best").name, "hopper");
  EXPECT_EQ(backend().choose(problem(with_dim(256)), "best").name, "plain");
  card.sm = 86;
  EXPECT_EQ(backend().choose(problem(), "best").name, "plain");
}

TEST_F(Api, AnAliasTakesAKernelWhereItPaysAndItsWorkspaceFits) {
  const auto with_keys = [](std::int64_t keys) { return harness::Workload{.seq_q = 4, .seq_k = keys}.problem(); };
  EXPECT_EQ(backend().choose(with_keys(4), "best").name, "brief");
  EXPECT_EQ(backend().plan(with_keys(4), "best", 63).kernel.name, "hopper");
  EXPECT_EQ(backend().choose(with_keys(5), "best").name, "hopper");
  EXPECT_EQ(backend().choose(with_keys(8), "brief").name, "brief");
  expect_error([&] { (void)backend().choose(with_keys(9), "brief"); }, "brief takes at most 8 keys");
}

TEST_F(Api, TheBackwardPassIsTheFirstThatCanRun) {
  const auto pass = [](std::string_view name, std::int64_t keys, harness::Pass kind = harness::Pass::backward) {
    return backend()
        .choose_backward(harness::Workload{.seq_q = 4, .seq_k = keys, .pass = kind}.backward_problem(), name)
        .name;
  };
  EXPECT_EQ(pass("plain", 4), "plain");
  EXPECT_EQ(pass("best", 4), "brief");
  EXPECT_EQ(pass("best", 5), "hopper");
  EXPECT_EQ(pass("brief", 5), "brief");  // whoever names a kernel gets it, whether it pays or not
  EXPECT_EQ(pass("best", 4, harness::Pass::deterministic_backward), "hopper");
  card.sm = 86;
  EXPECT_EQ(pass("best", 5), "plain");
  expect_error([&] { pass("hungry", 4); }, "hungry has no backward pass");
}

TEST_F(Api, ListsWhatTheCardCanRun) {
  card.sm = 75;
  std::vector<std::string_view> available;
  for (const KernelInfo& info : backend().list()) {
    if (info.available) available.push_back(info.name);
  }
  EXPECT_EQ(available, (std::vector<std::string_view>{"plain", "hungry", "brief", "best"}));
}

TEST_F(Api, AProblemWithoutRowsNeedsNoData) {
  backend().attention(harness::Workload{.seq_q = 0, .seq_k = 4}.problem(), {"hungry"});
  EXPECT_FALSE(launched);
}

#if FLASHLADDER_HAS_GPU

// These hold with or without a card.
TEST(PublicHeader, ListsEveryKernelOnce) {
  ASSERT_EQ(kernels().size(), gpu_backend().kernels.size());
  EXPECT_EQ(kernels().data(), kernels().data());
  EXPECT_EQ(kernels().front().name, "stage0");
  for (const KernelInfo& info : kernels()) {
    EXPECT_EQ(info.stage, info.name.at(5) - '0');
    EXPECT_FALSE(info.dtypes.empty());
  }
}

TEST(PublicHeader, ThrowsErrors) {
  expect_error([] { attention(harness::Workload{.dim = 12}.problem()); }, "multiple of 8");
  expect_error([] { workspace_bytes(harness::Workload{}.problem(), "stage9"); }, "unknown kernel");
  const bool has_card = kernels().front().available;
  expect_error([] { attention(harness::Workload{}.problem(), {"stage2"}); }, has_card ? "q has no data" : "GPU");
}

#endif

}  // namespace
}  // namespace flashladder::test
