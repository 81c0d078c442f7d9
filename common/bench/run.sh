# shellcheck shell=bash
# ./run peers and ./run model. The package is built in ./run's own folder, so no kernel is compiled twice.
: "${root:?}"
# shellcheck source=common/cmake/python.sh
source "$root/common/cmake/python.sh"
prepare_site

get_module torch
get_module nanobind
[[ $1 != model ]] || get_module transformers
[[ -f $(ask_python "sysconfig.get_path('include')")/Python.h ]] || install_package python3-dev >&2 </dev/null ||
  fail "needs the headers of $python, which Debian and Ubuntu have in python3-dev"

FLASHLADDER_PYTHON_BINARY=$python FLASHLADDER_PYTHON_SITE=$site build flashladder_python
run_package bench "$@"
