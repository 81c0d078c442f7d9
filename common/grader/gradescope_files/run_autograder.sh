#!/usr/bin/env bash
# Gradescope runs this for each upload. It does without ./run, which might build again on another machine.
set -euo pipefail
cd /autograder/source/handout/common
python3 -m grader mark "$(cat ../../lab.txt)" /autograder/submission --json /autograder/results/results.json
