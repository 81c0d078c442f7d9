#!/usr/bin/env bash
# build.sh TARGET  configures ./run's build folder if the machine has changed, and builds the target.
#
#   FLASHLADDER_PYTHON_BINARY  for flashladder_python: the interpreter, and
#   FLASHLADDER_PYTHON_SITE    the folder to install the package in
set -euo pipefail
exec >&2

root=$(CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck source=common/cmake/tools.sh
source "$root/common/cmake/tools.sh"

# Everything that a configured build depends on, from outside the repository.
describe_machine() {
  echo "$root ${FLASHLADDER_CMAKE_ARGS-} ${CUDAHOSTCXX-}"
  command -v cmake ninja /dev/nvidia[0-9]*
  "${CXX:-c++}" --version
  "${CUDACXX:-nvcc}" --version
  command -v nvidia-smi || return
  # nvidia-smi can take seconds to start, so Linux's own files come first.
  grep -h Model /proc/driver/nvidia/gpus/*/information && cat /proc/driver/nvidia/version && return
  nvidia-smi --query-gpu=name,driver_version --format=csv
} 2>/dev/null

build_failed() {
  grep -qs '^the GPU' "$build/left_out.txt" && fail "$1; the cause is above"
  fail "$1; the cause is above. To go on with the emulator: export FLASHLADDER_CMAKE_ARGS=-DFLASHLADDER_GPU=OFF"
}

configure() {
  local options
  read -ra options <<<"${FLASHLADDER_CMAKE_ARGS-}"
  rm -f "$build/machine.txt"
  (
    get_tools
    cmake -S "$root" --preset default --fresh ${options[@]+"${options[@]}"} || build_failed "could not set up the build"
    cmake --build "$build" --target clean >/dev/null  # a compiler may have changed under the same name
  )
  describe_machine >"$build/machine.txt" || true
}

cached() { sed -n "s/^$1:[A-Z]*=//p" "$build/CMakeCache.txt"; }

reconfigure() {
  cmake "$build" "$@" >/dev/null || { rm -f "$build/machine.txt" && fail "could not change the build; the cause is above"; }
}

without_idle_lines() {
  local line
  while IFS= read -r line; do
    [[ $line == 'ninja: no work to do'* || $line == *'Built target'* ]] || printf '%s\n' "$line"
  done
}

[[ -f $build/CMakeCache.txt && $(cat "$build/machine.txt" 2>/dev/null) == "$(describe_machine)" ]] || configure

if [[ $1 == flashladder_python && $(cached FLASHLADDER_BINDING_PYTHON) != "$FLASHLADDER_PYTHON_BINARY" ]]; then
  reconfigure -U '*Python_*' -U 'NB_*' -DFLASHLADDER_BINDING_PYTHON:FILEPATH="$FLASHLADDER_PYTHON_BINARY" \
    -Dnanobind_DIR="$("$FLASHLADDER_PYTHON_BINARY" -m nanobind --cmake_dir)"
fi

cmake --build "$build" --target "$1" | without_idle_lines || build_failed "the build failed"

if [[ $1 == flashladder_python ]]; then
  cmake --install "$build" --component python --prefix "$FLASHLADDER_PYTHON_SITE" >/dev/null ||
    fail "could not install into $FLASHLADDER_PYTHON_SITE"
fi
