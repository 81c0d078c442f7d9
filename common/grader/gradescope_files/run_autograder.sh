#!/usr/bin/env bash
# Gradescope runs this for each upload. It does without ./run, which might build again on another machine.
set -euo pipefail
cd /autograder/source/handout/common
export FLASHLADDER_NVCC=/autograder/source/handout/cuda/bin/nvcc
mark() {
  python3 -m grader mark "$(cat ../../lab.txt)" /autograder/submission --json /autograder/results/results.json "$@"
}

# Each upload has a container of its own, so it is marked even where there is no Landlock.
mark || mark --unconfined
