# shellcheck shell=bash
# ./run lab. Only the commands that compile a kernel need the build.
: "${root:?}" "${build:?}"

find_python
if has_word 'check mark' "${1-}" && ! has_word '-h --help' "$@"; then build flashladder_lab_runner; fi

# As python -m would, but without the current folder, where a grader.py of the user's may lie.
exec "${python:?}" -c 'import sys; sys.path[0] = sys.argv.pop(1); import grader.__main__' "$root/common" "$@"
