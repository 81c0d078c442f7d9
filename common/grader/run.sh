# shellcheck shell=bash
# ./run lab. Only the commands that compile a kernel need the build.
: "${root:?}"
# shellcheck source=common/cmake/python.sh
source "$root/common/cmake/python.sh"

if has_word 'check mark' "${1-}" && ! has_word '-h --help' "$@"; then
  build flashladder_lab_runner
  if [[ $1 == mark ]]; then choose_nvcc marking; else choose_nvcc; fi
fi
run_package grader "$@"
