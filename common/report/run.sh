# shellcheck shell=bash
# ./run report. It needs Python and, to draw, matplotlib; nothing is compiled unless it has to measure.
: "${root:?}" "${build:?}"
# shellcheck source=common/cmake/python.sh
source "$root/common/cmake/python.sh"
prepare_site
export MPLBACKEND=svg  # a notebook's choice would reach us otherwise

if ! has_word '-h --help --check' "$@"; then
  "$python" -c 'import matplotlib; assert matplotlib.__version_info__ >= (3, 7)' 2>/dev/null ||
    download_module 'matplotlib>=3.7'
fi

run_package report "$@"
