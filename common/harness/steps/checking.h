// Checks a user's function, for ./run steps, ./run trace and the labs. Its code runs in a process of its own, which
// hands back its outputs. The verdict on them is reached in a process that has never loaded that code.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "emulator/emulator.h"
#include "harness/open.h"
#include "harness/steps/apart.h"
#include "harness/steps/wrong_rows.h"

namespace flashladder::steps {

struct Candidate {
  harness::MachineChoice machine;
  std::function<Call(const harness::Machine&)> load;  ///< is called in the other process
  unsigned seconds = 0;                               ///< as for run_apart()
  harness::Rule rule = harness::Rule::exact;          ///< for O; gradients are always held to the exact one
  Tile tile = {};
};

/// It refers to `compiled`.
Candidate candidate_of(const Step& step, const Compiled& compiled, const harness::MachineChoice& machine,
                       unsigned seconds);

struct Result {
  harness::Verdict verdict;
  std::string finding = {};  ///< the id of a failure: "wrong result", or that of its Ending
  int signal = 0;            ///< as in Ending
  std::vector<WrongRows> wrong = {};
  emulation::Counts counts = {};  ///< of the first case
  std::size_t index = 0;          ///< of the case that it is about
};

Result failure(const Ending& ending);

/// What the emulator executes during `work`. `signless` is as for a Case.
emulation::Counts count(bool signless, const std::function<void()>& work);

/// To find the key tile at which O goes wrong, this runs the candidate on shorter sequences.
Result judge(const Candidate& candidate, const Case& problem, const Outputs& outputs);

/// The result of the first case that fails, or else of the first. What the code prints is shown only for the first.
Result check_apart(const Candidate& candidate, std::span<const Case> cases);

}  // namespace flashladder::steps
