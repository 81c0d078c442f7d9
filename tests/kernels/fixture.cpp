#include "kernels/fixture.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>

namespace flashladder::test {
namespace {

/// The trials of the test that is running. GoogleTest gives a test to every kernel before it starts the next.
struct TrialCache {
  std::string test;
  std::map<std::string, std::unique_ptr<Trial>> trials;
};

TrialCache& cache() {
  static TrialCache instance;
  return instance;
}

std::string label_of(const Case& problem) { return problem.workload.text() + " " + problem.variant; }

auto kernels_where(bool (*wanted)(const Kernel&)) {
  std::vector<const Kernel*> kernels;
  for (const Kernel& kernel : machine().backend().kernels) {
    if (wanted(kernel)) kernels.push_back(&kernel);
  }
  return testing::ValuesIn(kernels);
}

// An alias such as stage3 runs one of the others, so the smoke tests are enough for it.
bool any(const Kernel& /*kernel*/) { return true; }
bool no_alias(const Kernel& kernel) { return kernel.first_of.empty(); }
bool exact(const Kernel& kernel) { return no_alias(kernel) && kernel.exact; }
bool inexact(const Kernel& kernel) { return no_alias(kernel) && !kernel.exact; }
bool fp8(const Kernel& kernel) { return no_alias(kernel) && std::ranges::count(kernel.dtypes, DType::fp8) != 0; }

std::string test_name(const testing::TestParamInfo<const Kernel*>& test) { return test_name_of(test.param->name); }

}  // namespace

std::optional<std::string> too_large_for(const Kernel& kernel, const Workload& workload) {
  if (kernel.refuses == nullptr || workload.dim > kernel.max_dim) return std::nullopt;
  return kernel.refuses(workload.problem(), machine().backend().device());
}

void skip_if_too_large(const Kernel& kernel, const Workload& workload) {
  if (!too_large_for(kernel, workload)) return;
  [&] { GTEST_SKIP() << "too many keys for " << kernel.name; }();
  throw testing::AssertionException({testing::TestPartResult::kSkip, __FILE__, __LINE__, ""});
}

std::string test_name_of(std::string_view kernel) {
  std::string name(kernel);
  std::replace_if(name.begin(), name.end(), [](char c) { return c == '/' || c == '-'; }, '_');
  return name;
}

INSTANTIATE_TEST_SUITE_P(Kernels, Smoke, kernels_where(any), test_name);
INSTANTIATE_TEST_SUITE_P(Kernels, EveryKernel, kernels_where(no_alias), test_name);
INSTANTIATE_TEST_SUITE_P(Kernels, ExactKernel, kernels_where(exact), test_name);
INSTANTIATE_TEST_SUITE_P(Kernels, InexactKernel, kernels_where(inexact), test_name);
INSTANTIATE_TEST_SUITE_P(Kernels, Fp8Kernel, kernels_where(fp8), test_name);
GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(InexactKernel);

Inputs inputs_of(const Case& problem) {
  Workload workload = problem.workload;
  if (!problem.edit) return normal_inputs(workload);
  if (workload.dtype == DType::fp8) workload.dtype = DType::bf16;
  Inputs inputs = normal_inputs(workload);
  problem.edit(inputs);
  for (Tensor* tensor : {&inputs.q, &inputs.k, &inputs.v}) {
    if (tensor->dtype != problem.workload.dtype) *tensor = quantized(machine(), *tensor);
  }
  return inputs;
}

void KernelTest::SetUp() {
  if (const auto reason = machine().backend().unavailable(kernel())) GTEST_SKIP() << kernel().name << ' ' << *reason;
  const std::string name = testing::UnitTest::GetInstance()->current_test_info()->name();
  const std::string test = name.substr(0, name.find('/'));
  if (cache().test != test) cache() = {test, {}};
}

void KernelTest::TearDownTestSuite() { cache() = {}; }

bool KernelTest::takes(const Format& format) {
  const int sm = machine().backend().device().sm;
  const bool card_has_type = format.dtype == DType::fp8 ? sm == 90 : format.dtype == DType::fp16 || sm >= 80;
  return card_has_type && format.dim <= kernel().max_dim && std::ranges::count(kernel().dtypes, format.dtype) != 0;
}

std::vector<Format> KernelTest::formats(std::initializer_list<std::int64_t> dims) {
  std::vector<Format> taken;
  for (const std::int64_t dim : dims) {
    for (const DType dtype : kernel().dtypes) {
      const Format format{dtype == DType::fp8 ? (dim + 15) / 16 * 16 : dim, dtype};
      if (takes(format)) taken.push_back(format);
    }
  }
  EXPECT_FALSE(taken.empty()) << "the test would check nothing";
  return taken;
}

std::vector<Format> KernelTest::one_of_each_width(std::initializer_list<std::int64_t> dims) {
  const std::int64_t bf16_dim = takes({64, DType::bf16}) ? *std::next(dims.begin()) : 0;
  std::vector<Format> taken = formats(dims);
  std::erase_if(taken, [&](const Format& format) {
    return format.dtype == (format.dim == bf16_dim ? DType::fp16 : DType::bf16);
  });
  return taken;
}

std::vector<DType> KernelTest::widths() {
  std::vector<DType> taken;
  for (const Format format : formats({64})) {
    if (format.dtype != DType::bf16) taken.push_back(format.dtype);
  }
  return taken;
}

Trial& KernelTest::trial_of(const Case& problem) {
  skip_if_too_large(kernel(), problem.workload);
  std::unique_ptr<Trial>& trial = cache().trials[label_of(problem)];
  if (!trial) trial = std::make_unique<Trial>(machine(), inputs_of(problem), problem.placement);
  return *trial;
}

Output KernelTest::expect_right(const Case& problem, const Trial::Caller& caller) {
  EXPECT_EQ(why_no_verdict(trial_of(problem).answer()).value_or(""), "") << label_of(problem);
  return expect_no_fault(problem, caller);
}

Output KernelTest::expect_no_fault(const Case& problem, const Trial::Caller& caller) {
  Trial& trial = trial_of(problem);
  Output output;
  try {
    output = trial.run(kernel().name, caller);
  } catch (const Error& error) {
    throw Error(label_of(problem) + ": " + error.what());
  }
  const Verdict verdict = check(output, trial.answer(), rule_for(kernel(), trial.inputs(), !problem.edit));
  EXPECT_TRUE(verdict.outcome != Outcome::failed) << label_of(problem) << ": " << verdict.reason;
  if (verdict.outcome == Outcome::no_verdict && !problem.edit) {
    EXPECT_FALSE(output.o.find_non_finite()) << label_of(problem) << ": NaN from standard normal inputs";
  }
  return output;
}

void expect_o(const Output& output, const std::function<double(const Index&)>& expected, std::optional<DType> v) {
  for (std::int64_t offset = 0; offset < std::ssize(output.o.bits); ++offset) {
    const Index at = output.o.index_of(offset);
    const double value = expected(at);
    ASSERT_NEAR(output.o[at], value, 2 * unit_roundoff(v.value_or(output.o.dtype)) * std::abs(value))
        << "batch " << at.batch << ", head " << at.head << ", row " << at.row << ", column " << at.col << " of "
        << output.o.shape.dim;
  }
}

void expect_lse(const Output& output, const std::function<double(std::int64_t)>& expected, double tolerance) {
  ASSERT_TRUE(output.lse);
  for (std::int64_t row = 0; row < std::ssize(*output.lse); ++row) {
    const double lse = (*output.lse)[row], value = expected(row);
    ASSERT_TRUE(lse == value || std::abs(lse - value) <= tolerance)
        << "row " << row << ": " << lse << ", not " << value;
  }
}

void round_to_fp8(Tensor& tensor) {
  Tensor rounded = Tensor::zeros(tensor.shape, DType::fp8);
  rounded.transform([&](const Index& at, float) { return tensor[at]; });
  tensor = std::move(rounded);
}

void ramp(Inputs& in) {
  in.v.transform([](const Index& at, float) { return static_cast<float>(at.row); });
}

void raise_key(Inputs& in, const Index& key, float gap, const std::function<bool(std::int64_t)>& in_row) {
  constexpr float kQuery = 8;
  for (Index at{key.batch, key.head}; at.row < in.q.shape.seq; ++at.row) {
    in.q.set(at, !in_row || in_row(at.row) ? kQuery : 0);
  }
  for (Index at{key.batch, key.head}; at.row < in.k.shape.seq; ++at.row) in.k.set(at, 0);
  in.k.set(key, gap * std::sqrt(static_cast<float>(in.q.shape.dim)) / kQuery);
}

}  // namespace flashladder::test
