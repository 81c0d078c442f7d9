# shellcheck shell=bash
# ./run lab. Only a check compiles anything, so only a check needs the build.
: "${root:?}" "${build:?}"

python=$(command -v "${PYTHON:-python3}") || { install_package python3 >&2 && python=$(command -v python3); } ||
  fail "needs Python 3.10 or newer; install it, or name it in PYTHON"
"$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
  fail "$python is older than 3.10; name another in PYTHON"

[[ ${1-} != check || " $* " == *" --help "* || " $* " == *" -h "* ]] || build flashladder_lab_runner
FLASHLADDER_LAB_TOOLS=$build/common/labs/tools.txt exec "$python" "$root/common/labs/main.py" "$@"
