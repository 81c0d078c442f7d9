// What the check compiles: stage 0 as it is.
#include "launch.cu"

namespace flashladder::inline FLASHLADDER_BACKEND::stage0 {

extern "C" void lab_launch(const Call& call) { launch_attention(call); }
extern "C" std::size_t lab_workspace(const Problem& problem) { return stage0::workspace_bytes(problem); }

}  // namespace flashladder::inline FLASHLADDER_BACKEND::stage0
