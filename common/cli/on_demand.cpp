#include "cli/on_demand.h"

#include <cstdlib>
#include <filesystem>
#include <utility>
#include <vector>

#include <unistd.h>

#include "base/refuse.h"
#include "harness/this_build.h"

namespace flashladder::cli {
namespace {

constexpr const char* kNeedsVariable = "FLASHLADDER_NEEDS";  // common/cmake/build.sh reads it

void throw_if_any(std::set<std::string> targets) {
  targets.erase("");
  if (!targets.empty()) throw MissingKernels{std::move(targets)};
}

}  // namespace

void require_kernels(const Backend& backend, const harness::Workload& workload, std::span<const harness::Rung> rungs) {
  std::set<std::string> targets;
  for (const harness::Rung& rung : rungs) {
    if (rung.left_out()) continue;
    if (workload.pass == harness::Pass::forward) {
      targets.emplace(backend.find(rung.runs).missing);
    } else {
      targets.emplace(backend.choose(workload.problem(), rung.name).missing);
      targets.emplace(backend.choose_backward(workload.backward_problem(), rung.name).missing);
    }
  }
  throw_if_any(std::move(targets));
}

void require_all_kernels(const Backend& backend) {
  std::set<std::string> targets;
  for (const Kernel& kernel : backend.kernels) targets.emplace(kernel.missing);
  throw_if_any(std::move(targets));
}

void build_and_restart(const MissingKernels& missing, std::span<char*> arguments) {
  std::string needs;
  for (const std::string& target : missing.targets) needs += (needs.empty() ? "" : ";") + target;

  const char* const last_time = std::getenv(kNeedsVariable);
  if ((last_time == nullptr || needs != last_time) && std::filesystem::exists(harness::kRunScript)) {
    std::string shell = "bash", script = harness::kRunScript;
    std::vector<char*> words{shell.data(), script.data()};
    words.insert(words.end(), arguments.begin(), arguments.end());
    words.push_back(nullptr);
    setenv(kNeedsVariable, needs.c_str(), 1);
    execvp(words.front(), words.data());
  }
  refuse("this program was linked without ", needs, ", and ", harness::kRunScript, " could not add them");
}

}  // namespace flashladder::cli
