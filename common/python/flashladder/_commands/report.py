"""What both commands share: flags, Markdown tables on stdout, progress on stderr, and the result file."""

import json
import math
import os
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import torch

from .. import _native
from .._kernels import KernelInfo, kernels

SCHEMA = 1


def add_common_flags(flags: ArgumentParser) -> None:
    flags.add_argument("--backend", choices=["gpu", "emulator"], help="by default the GPU if there is one")
    flags.add_argument("--json", type=output_file, metavar="FILE", help="also write the results as JSON")


def positive(text: str) -> int:
    if int(text) < 1:
        raise ArgumentTypeError(f"{text} is less than 1")
    return int(text)


def output_file(text: str) -> Path:
    """Checked now, not after minutes of work."""
    path = Path(text)
    if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise ArgumentTypeError(f"cannot write a file at '{text}'")
    return path


def choose_device(backend: str | None) -> torch.device:
    has_gpu = torch.cuda.is_available() and any(kernel.available for kernel in kernels("cuda"))
    if backend == "gpu" and not has_gpu:
        cause = "this build of flashladder cannot run on the card" if torch.cuda.is_available() else "PyTorch sees none"
        raise _native.Error(f"this needs a GPU, and {cause}")
    return torch.device("cuda" if has_gpu and backend != "emulator" else "cpu")


def find_kernels(names: Iterable[str], device: torch.device) -> list[KernelInfo]:
    table = {kernel.name: kernel for kernel in kernels(device)}
    try:
        return [table[name] for name in dict.fromkeys(names)]
    except KeyError as name:
        raise _native.Error(f"unknown kernel {name}; the kernels are {', '.join(table)}") from None


def describe_machine(device: torch.device) -> dict[str, str | None]:
    gpu = device.type == "cuda"
    return {
        "commit": _native.COMMIT,
        "backend": "gpu" if gpu else "emulator",
        "gpu": torch.cuda.get_device_name() if gpu else None,
        "driver": _driver() if gpu else None,
        "toolkit": _native.TOOLKIT if gpu else None,
        "tuned_tiles": (_native.tuned_tiles() or None) if gpu else None,
        "torch": str(torch.__version__),
    }


def _driver() -> str:
    banner = Path("/proc/driver/nvidia/version")
    number = re.search(r"\d+\.[\d.]+", banner.read_text()) if banner.exists() else None
    return number[0] if number else "unknown"


def print_facts(facts: Mapping[str, object]) -> None:
    print(", ".join(f"{name} {value}" for name, value in facts.items() if value is not None), flush=True)


def print_table(title: str, rows: Sequence[Mapping[str, str]], notes: Iterable[str] = ()) -> None:
    """Each row maps the same headings to its cells."""
    if not rows:
        return
    lines = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * (width - 1) + ":" for width in widths])
    print(f"\n{title}\n")
    for line in lines:
        print("| " + " | ".join(cell.rjust(width) for cell, width in zip(line, widths, strict=True)) + " |")
    print("".join(f"\n- {note}" for note in dict.fromkeys(notes)), flush=True)


def progress(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def write_json(path: Path | None, command: str, results: Mapping[str, object]) -> None:
    if path is not None:
        document = _finite({"schema": SCHEMA, "command": command, **results})
        write_whole(path, (json.dumps(document, indent=2) + "\n").encode())


def _finite(value: object) -> object:
    """JSON has no NaN, which is what a broken kernel's error can be."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_whole(path: Path, data: bytes) -> None:
    """A failure leaves an existing file as it was."""
    if path.exists() and not path.is_file():  # such as /dev/stdout, which must not be replaced
        path.write_bytes(data)
        return
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
