# shellcheck shell=bash
# The part of ./run that readies the Python package. It builds in ./run's own folder, so no kernel is compiled twice,
# and it installs there too, so the user's Python is left as it was.
: "${root:?}" "${build:?}"

find_python
: "${python:?}"

ask_python() { "$python" -c "import importlib.util, sys, sysconfig; print($1)"; }

download_module() {
  "$python" -m pip --version >/dev/null 2>&1 || install_package python3-pip || true
  echo "run: $python has no $1, so downloading it into $site"
  "$python" -m pip install --disable-pip-version-check --retries 1 --target "$site" "$1" ||
    fail "could not get $1; install it, or name a Python that has it in PYTHON"
} >&2 </dev/null

get_module() { [[ $(ask_python "importlib.util.find_spec('$1')") != None ]] || download_module "$1"; }

# Puts the folder for downloads on Python's path.
prepare_site() {
  site=$build/python/$(ask_python sys.implementation.cache_tag)
  export PYTHONPATH=$site${PYTHONPATH:+:$PYTHONPATH}
}

# prepare_python COMMAND
prepare_python() {
  prepare_site
  get_module torch
  get_module nanobind
  [[ $1 != model ]] || get_module transformers
  [[ -f $(ask_python "sysconfig.get_path('include')")/Python.h ]] || install_package python3-dev ||
    fail "needs the headers of $python, which Debian and Ubuntu have in python3-dev"

  FLASHLADDER_PYTHON_BINARY=$python FLASHLADDER_PYTHON_SITE=$site build flashladder_python
} >&2 </dev/null
