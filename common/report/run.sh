# shellcheck shell=bash
# ./run report. It needs Python and, to draw, matplotlib; nothing is compiled unless it has to measure.
: "${root:?}" "${build:?}"
# shellcheck source=common/python/prepare.sh
source "$root/common/python/prepare.sh"
prepare_site
export MPLBACKEND=svg  # a notebook's choice would reach us otherwise

if ! has_word '-h --help --check' "$@"; then
  "$python" -c 'import matplotlib; assert matplotlib.__version_info__ >= (3, 7)' 2>/dev/null ||
    download_module 'matplotlib>=3.7'
fi

# As python -m would, but without the current folder, where a report.py of the user's may lie.
exec "$python" -c 'import sys; sys.path[0] = sys.argv.pop(1); import report.__main__' "$root/common" "$@"
