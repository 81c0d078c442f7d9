"""What the grader knows of the build, from the file that CMakeLists.txt writes."""

import os
import shutil
from functools import cache
from pathlib import Path

from grader import ROOT, Refusal


@cache
def tools() -> dict[str, list[str]]:
    file = Path(os.environ.get("FLASHLADDER_LAB_TOOLS", ROOT / "build/common/grader/tools.txt"))
    if not file.is_file():
        raise Refusal(f"there is no {file}; use ./run lab, which builds what a check needs")
    lines = (line.partition(" ") for line in file.read_text(encoding="utf-8").splitlines())
    return {name: [word for word in words.split(";") if word] for name, _, words in lines}


def headers() -> list[Path]:
    """The files and folders that a kernel may include. None of them has an answer."""
    return [Path(name).resolve() for name in tools()["headers"]]


def nvcc() -> str:
    """The one that checks what a GPU would reject, as in harness/steps/compile.h. Empty if the user wants none."""
    chosen = os.environ.get("FLASHLADDER_NVCC") or "nvcc"
    return "" if chosen == "none" else chosen


def toolchain() -> list[Path]:
    """All that it takes to compile a kernel and to run it on the emulator."""
    prefixes = {Path("/"), Path("/usr"), Path("/usr/local"), Path(tools()["compiler"][0]).resolve().parent.parent}
    system = [path for prefix in prefixes for name in ("bin", "lib*", "*-linux-*") for path in prefix.glob(name)]
    if found := shutil.which(nvcc()):
        system += (Path(found).resolve().parent.parent / name for name in ("bin", "nvvm", "include", "targets"))
    others = [*tools()["runner"], *tools()["libraries"], "/etc/ld.so.cache", "/sys/devices/system/cpu"]
    return [*headers(), *system, *map(Path, others)]
