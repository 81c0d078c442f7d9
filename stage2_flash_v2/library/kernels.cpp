// Stage 2's rows in the table of kernels.
#include "api/table.h"

namespace flashladder::inline FLASHLADDER_BACKEND {
namespace stage2 {

Launcher launch_attention, launch_attention_with_dropout, launch_general, launch_tuned;
Candidates candidates;
BackwardLauncher launch_backward, launch_backward_with_dropout, launch_backward_general;
BackwardWorkspaceSize backward_workspace_bytes;

/// Above dim 128, even the smallest tiles take 96 KiB, and above 256 they take 160.
static bool backward_fits(const BackwardProblem& problem, const Device& device) {
  const std::int64_t dim = widest_dim(problem.forward);
  return dim <= 128 || device.shared_bytes >= (dim <= kMaxDim ? 96 : 160) * kKiB;
}

constexpr auto kKernels = linked_kernels({
    {.name = "stage2",
     .max_dim = kWidestDim,
     .takes_dropout = true,
     .takes_general = true,
     .launch = launch_attention,
     .launch_with_dropout = launch_attention_with_dropout,
     .launch_general = launch_general,
     .launch_tuned = launch_tuned,
     .candidates = candidates},
});

constexpr auto kBackwardPasses = linked_passes({
    {.name = "stage2",
     .max_dim = kWidestDim,
     .takes_dropout = true,
     .takes_general = true,
     .can_run = backward_fits,
     .launch = launch_backward,
     .workspace = backward_workspace_bytes,
     .launch_with_dropout = launch_backward_with_dropout,
     .launch_general = launch_backward_general},
});

}  // namespace stage2

const Stage kStage2{stage2::kKernels, stage2::kBackwardPasses};

}  // namespace flashladder::inline FLASHLADDER_BACKEND
