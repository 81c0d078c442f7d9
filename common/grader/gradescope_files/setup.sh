#!/usr/bin/env bash
# Gradescope runs this once, as root. It installs and builds what a check needs.
set -euo pipefail
cd /autograder/source/handout
chmod +x run common/cmake/*.sh

# Another machine may run what this one builds.
export FLASHLADDER_CMAKE_ARGS='-DFLASHLADDER_GPU=OFF -DFLASHLADDER_EMULATOR_AVX2=OFF'
common/cmake/get_nvcc.sh "$PWD/cuda"
export FLASHLADDER_NVCC=$PWD/cuda/bin/nvcc
lab=$(cat ../lab.txt)
./run lab start "$lab"
./run lab check "$lab" --json ../starter.json || [[ $? == 1 ]]
grep -q 'Likely cause' ../starter.json  # the file that students start from has compiled and run
if grep 'Not compiled with nvcc' ../starter.json; then exit 1; fi
