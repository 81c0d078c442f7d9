# shellcheck shell=bash
# The part of ./run that must work before CMake does: finding or getting CMake, a build tool and a compiler.
# The caller sets $root.
build=${root:?}/build

PATH=$build/tools/cmake/data/bin:$build/tools/ninja/data/bin:$PATH
# The toolkit's installer leaves the PATH alone. The second folder is that of get_nvcc.sh.
command -v nvcc >/dev/null || PATH=$PATH:/usr/local/cuda/bin:$build/cuda-13.0/bin
command -v nvidia-smi >/dev/null || PATH=$PATH:/usr/lib/wsl/lib  # which sudo takes off the PATH

fail() {
  echo "run: $*" >&2
  exit 2
}

# has_word 'WORD...' ARGUMENT...  is true if one of the words is among the arguments.
has_word() {
  local argument
  for argument in "${@:2}"; do [[ " $1 " != *" $argument "* ]] || return 0; done
  return 1
}

# needs WHAT  fails with the one command that installs it, and everything else that ./run may miss later.
needs() {
  if command -v apt-get >/dev/null; then
    fail "needs $1. This installs all that flashladder needs: sudo apt-get update &&" \
      "sudo apt-get install --no-install-recommends $(tr '\n' ' ' <"$root/common/cmake/packages.txt")"
  fi
  fail "needs $1, and could not get it; docs/setup.md says what to install"
}

install_package() { "$root/common/cmake/install_package.sh" "$1"; }

# Sets $python.
find_python() {
  command -v "${PYTHON:-python3}" >/dev/null || [[ -n ${PYTHON-} ]] || install_package python3 >&2 ||
    needs "Python 3.10 or newer"
  python=$(command -v "${PYTHON:-python3}") || fail "PYTHON is $PYTHON, and there is no such program"
  "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
    fail "$python is older than 3.10; install a newer Python, or name one in PYTHON"
}

# install_wheels FOLDER NAME==VERSION...  needs no rights.
install_wheels() {
  python3 -m pip --version >/dev/null 2>&1 || install_package python3-pip || return
  echo "run: downloading ${*:2}"
  python3 -m pip install --quiet --disable-pip-version-check --retries 1 --only-binary :all: --upgrade \
    --target "$@" && hash -r
}

has_cmake() {
  hash -r
  [[ $(cmake --version 2>/dev/null) =~ ([0-9]+)\.([0-9]+) ]] && ((BASH_REMATCH[1] * 100 + BASH_REMATCH[2] >= 325))
}

has_ninja() { ninja --version >/dev/null 2>&1; }

# Sets CXX to the first compiler that has C++20's library. The user's own choice is the only candidate.
has_compiler() {
  local candidate program=$'#include <bit>\n#include <source_location>\nint i = std::bit_cast<int>(1.F);'
  local candidates=(c++ g++-12 g++-13 g++-14 g++-11 clang++)
  [[ -z ${CXX-} ]] || candidates=("$CXX")
  for candidate in "${candidates[@]}"; do
    # shellcheck disable=SC2086  # CXX may have arguments
    $candidate -std=c++20 -fsyntax-only -x c++ - <<<"$program" 2>/dev/null && export CXX=$candidate && return
  done
  return 1
}

# get CHECK COMMAND...  runs the command unless the check passes already. Whether it helped shows in the next check.
get() { "$1" || "${@:2}" || true; }

get_cmake() {
  get has_cmake install_package cmake
  get has_cmake install_wheels "$build/tools" cmake==3.31.6
  has_cmake || needs "CMake 3.25 or newer"
}

get_tools() {
  if [[ -n ${CXX-} ]]; then has_compiler || fail "CXX is $CXX, which is not a C++20 compiler"; fi
  get has_compiler install_package g++
  get has_compiler install_package g++-12
  has_compiler || needs "a C++20 compiler, such as g++ 11 or clang 16 or newer"

  command -v python3 >/dev/null || install_package python3 || true  # for the labs, and for some tests

  get has_ninja install_package ninja-build
  command -v make >/dev/null || get has_ninja install_wheels "$build/tools" ninja==1.11.1.1
  if has_ninja; then
    export CMAKE_GENERATOR=Ninja
  else
    command -v make >/dev/null || needs "ninja or make"
  fi
}

# choose_nvcc [marking]  sets FLASHLADDER_NVCC, the nvcc that says whether a GPU would take a file of the emulator.
# Versions differ in what they accept and in the registers that they use, so marking takes only get_nvcc.sh's.
choose_nvcc() {
  local own=$build/tools/cuda wanted='release (1[2-9]|[2-9][0-9])'
  [[ -z ${FLASHLADDER_NVCC-} ]] || return 0
  [[ -z ${1-} ]] || wanted=V$(sed -n 's/.*nvvm}==\([0-9.]*\).*/\1/p' "$root/common/cmake/get_nvcc.sh")
  if [[ $("${CUDACXX:-nvcc}" --version 2>/dev/null) =~ $wanted ]]; then
    export FLASHLADDER_NVCC=${CUDACXX:-nvcc}
    return
  fi
  # Only marking tries again after a download has failed.
  if [[ $(uname) == Linux && ! -d $own && (-n ${1-} || ! -f $own.failed) ]]; then
    mkdir -p "$build/tools"
    "$root/common/cmake/get_nvcc.sh" "$own" >&2 </dev/null || : >"$own.failed"
  fi
  if [[ -d $own ]]; then
    export FLASHLADDER_NVCC=$own/bin/nvcc
  elif [[ -n ${1-} ]]; then
    fail "marking needs nvcc ${wanted#V}, which only Linux can download. To mark without it: export FLASHLADDER_NVCC=none"
  fi
}
