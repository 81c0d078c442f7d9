#!/usr/bin/env bash
# get_nvcc.sh FOLDER  makes a CUDA Toolkit 13.0 from NVIDIA's Python wheels. The folder appears only when it is complete.
set -euo pipefail

root=$(CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
# shellcheck source=common/cmake/tools.sh
source "$root/common/cmake/tools.sh"

rm -rf "$1.part"
install_wheels "$1.part" nvidia-{cuda-nvcc,cuda-crt,nvvm}==13.0.88 nvidia-cuda-runtime==13.0.96 nvidia-cuda-cccl==13.0.85 \
  nvidia-cuda-nvdisasm==13.5.37

# nvcc and CMake look for two names that the wheels do not have.
toolkit=$1.part/nvidia/cu13
ln -s lib "$toolkit/lib64"
ln -s libcudart.so.13 "$toolkit/lib/libcudart.so"
mv "$toolkit" "$1"
rm -rf "$1.part"
