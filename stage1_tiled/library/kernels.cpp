// Stage 1's rows in the table of kernels.
#include "api/table.h"

namespace flashladder::inline FLASHLADDER_BACKEND {
namespace stage1 {

Launcher launch_attention, launch_tuned;
Candidates candidates;
BackwardLauncher launch_backward;
BackwardWorkspaceSize backward_workspace_bytes;

constexpr auto kKernels = linked_kernels({
    {.name = "stage1", .launch = launch_attention, .launch_tuned = launch_tuned, .candidates = candidates},
});

constexpr auto kBackwardPasses = linked_passes({
    {.name = "stage1", .max_dim = 128, .launch = launch_backward, .workspace = backward_workspace_bytes},
});

}  // namespace stage1

const Stage kStage1{stage1::kKernels, stage1::kBackwardPasses};

}  // namespace flashladder::inline FLASHLADDER_BACKEND
