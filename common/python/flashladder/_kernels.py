"""The table of kernels."""

from dataclasses import dataclass

import torch

from . import _native

DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp8": torch.float8_e4m3fn}


@dataclass(frozen=True)
class KernelInfo:
    name: str
    stage: int
    exact: bool  # meets the accuracy contract on every supported input
    dtypes: tuple[torch.dtype, ...]
    available: bool  # runs on the device that was asked about


def kernels(device: torch.device | str | None = None) -> list[KernelInfo]:
    """Every kernel, in the order of the ladder. `device` is by default the current GPU, or the CPU if there is none."""
    device = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    if device.type not in ("cpu", "cuda"):
        raise _native.Error(f"the kernels run on an NVIDIA GPU or on the CPU, not on {device}")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        cause = f"finds {torch.cuda.device_count()} GPUs" if torch.version.cuda else "was built without CUDA"
        raise _native.Error(f"there is no device {device}: this PyTorch {cause}")
    with torch.cuda.device(device if device.type == "cuda" else -1):
        rows = _native.list_kernels(device.type == "cuda")
    return [
        KernelInfo(name, stage, exact, tuple(DTYPES[dtype] for dtype in dtypes), available)
        for name, stage, exact, dtypes, available in rows
    ]
