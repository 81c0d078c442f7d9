// From the options to a problem that is known to be worth starting. Whatever is refused is refused here, at once.
#pragma once

#include <string>
#include <vector>

#include "cli/options.h"
#include "harness/ladder.h"

namespace flashladder::cli {

struct Request {
  harness::Inputs inputs;
  std::vector<harness::Rung> rungs;
  files::Arrangement arrangement;  ///< of the input file
};

/// Large enough to fill any card. On a small laptop card, step 01's 512 MiB of scores still fit, and its launches stay
/// far below the 2 s after which Windows ends them.
inline const harness::Workload kGpuDefault{.batch = 2, .heads = 16, .seq_q = 2048, .dim = 128};

/// `usual` fills in the sizes that were not given.
harness::Workload workload_from(const Options& options, const harness::Workload& usual);

/// Finds out before the host spends its time and memory on making them.
void refuse_if_tensors_do_not_fit(const harness::Machine& machine, const harness::Workload& w);

void say_that_there_is_no_gpu(const std::string& cause);

/// Refuses an output that cannot be written, or that would replace an input or a file of another kind.
void check_outputs(const Options& options);

/// Steps on stderr. On a terminal each replaces the last, and nothing is left behind.
class ProgressLine {
 public:
  ProgressLine();
  ~ProgressLine();

  void show(const std::string& step) const;
  void erase() const;

 private:
  bool terminal_;
};

/// Reads or makes the inputs, and chooses the kernels. Once nothing is left to refuse, it tells the user on stderr why
/// there is no GPU, and prints the notes on the input file.
Request prepare(const Options& options, const harness::Opened& opened);

/// check_and_time(), with each step shown on stderr.
harness::Ladder run_request(const Options& options, const harness::Machine& machine, Request request);

}  // namespace flashladder::cli
