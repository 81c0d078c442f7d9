# shellcheck shell=bash
# The part of ./run that the commands in Python share. Downloads go into build/, so the user's Python is left as it was.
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

# run_package PACKAGE ARGUMENT...  is python -m without the current folder, where a report.py of the user's may lie.
run_package() { exec "$python" -c "import sys; sys.path[0] = sys.argv.pop(1); import $1.__main__" "$root/common" "${@:2}"; }
