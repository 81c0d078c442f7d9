# shellcheck shell=bash
# ./run lab. Only a check compiles anything, so only a check needs the build.
: "${root:?}" "${build:?}"

find_python
[[ ${1-} != check ]] || has_word '-h --help' "$@" || build flashladder_lab_runner
FLASHLADDER_LAB_TOOLS=$build/common/labs/tools.txt exec "${python:?}" "$root/common/labs/main.py" "$@"
