// Stage 0's rows in the table of kernels.
#include "api/table.h"

namespace flashladder::inline FLASHLADDER_BACKEND {
namespace stage0 {

Launcher launch_attention;
WorkspaceSize workspace_bytes;
BackwardLauncher launch_backward;
BackwardWorkspaceSize backward_workspace_bytes;

constexpr auto kKernels = linked_kernels({
    {.name = "stage0", .launch = launch_attention, .workspace = workspace_bytes},
});

constexpr auto kBackwardPasses = linked_passes({
    {.name = "stage0", .launch = launch_backward, .workspace = backward_workspace_bytes},
});

}  // namespace stage0

const Stage kStage0{stage0::kKernels, stage0::kBackwardPasses};

}  // namespace flashladder::inline FLASHLADDER_BACKEND
