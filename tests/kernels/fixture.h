// What the kernel tests share. Each runs once per row of the kernel table, as Kernels/Suite.Test/stage3_tlp.
#pragma once

#include <functional>
#include <initializer_list>
#include <ostream>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "harness/trial.h"

namespace flashladder {
inline std::ostream& operator<<(std::ostream& out, const Kernel* kernel) { return out << kernel->name; }
}  // namespace flashladder

namespace flashladder::test {

using namespace harness;

/// The GPU or the emulator, as the command line chose.
const Machine& machine();
inline bool on_gpu() { return as_gpu(machine()) != nullptr; }

struct Format {
  std::int64_t dim;
  DType dtype;
};

/// Why the kernel cannot hold this many keys, if it has such a limit.
std::optional<std::string> too_large_for(const Kernel& kernel, const Workload& workload);

/// Ends the test as skipped in that case.
void skip_if_too_large(const Kernel& kernel, const Workload& workload);

/// As in stage3_tlp.
std::string test_name_of(std::string_view kernel);

/// A problem: standard normal inputs, then whatever `edit` does to them.
/// In FP8 it edits bf16 tensors, and those that it leaves in bf16 are then quantised.
struct Case {
  Workload workload;
  std::function<void(Inputs&)> edit;
  Placement placement;
  std::string variant;  ///< tells apart the cases of a test that have the same workload
};

Inputs inputs_of(const Case& problem);

class KernelTest : public testing::TestWithParam<const Kernel*> {
 protected:
  void SetUp() override;
  static void TearDownTestSuite();

  static const Kernel& kernel() { return *GetParam(); }
  static bool takes(const Format& format);

  /// Each of these head dimensions that the kernel takes, in each of its types. FP8 gets the next multiple of 16.
  static std::vector<Format> formats(std::initializer_list<std::int64_t> dims = {64, 128, 256});

  /// The same with one 16-bit type for each dimension: bf16 for the second if the kernel takes it, otherwise fp16.
  static std::vector<Format> one_of_each_width(std::initializer_list<std::int64_t> dims);

  /// fp16 and FP8, as far as the kernel takes them: for tests to which only the size of an element matters.
  static std::vector<DType> widths();

  /// The case, set up on the machine. The kernels take turns at a test, and share this and its reference.
  static Trial& trial_of(const Case& problem);

  /// Runs the case and expects the kernel's rule to hold.
  static Output expect_right(const Case& problem, const Trial::Caller& caller = {});

  /// The same for scores so large that the contract gives no verdict. Only a closed form can then show that O is right.
  static Output expect_no_fault(const Case& problem, const Trial::Caller& caller = {});
};

/// Tests on standard normal inputs, where inexact kernels have a rule too.
class EveryKernel : public KernelTest {};
class ExactKernel : public KernelTest {};
class InexactKernel : public KernelTest {};
class Fp8Kernel : public KernelTest {};
/// Little work that still reaches every kernel, head width and path: for compute-sanitizer.
class Smoke : public KernelTest {};

/// Expects each element of O to be within one unit in the last place of `expected`: of O's type, or of V's if that
/// is given because it cannot hold the test's values.
void expect_o(const Output& output, const std::function<double(const Index&)>& expected, std::optional<DType> v = {});
void expect_lse(const Output& output, const std::function<double(std::int64_t row)>& expected, double tolerance);

/// Q = 0, so that each row of O is the mean of the rows of V that it sees.
inline void zero_q(Inputs& in) { in.q.fill(0); }

/// Rounds a tensor to FP8 as it is, with a null descale.
void round_to_fp8(Tensor& tensor);

/// Every element of V's row j is j.
void ramp(Inputs& in);

/// Puts one key's scaled score `gap` above the rest in the rows that `in_row` selects, through channel 0 of Q and K.
/// Needs as many heads in K as in Q.
void raise_key(Inputs& in, const Index& key, float gap, const std::function<bool(std::int64_t)>& in_row = {});

}  // namespace flashladder::test
