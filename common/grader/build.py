"""What the grader knows of the build, from the file that CMakeLists.txt writes."""

import os
import re
import shutil
import subprocess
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


@cache
def toolkit() -> list[Path]:
    """What nvcc reads. The program on the PATH may be a script that starts the real one, so nvcc says where it is."""
    if not (program := shutil.which(nvcc())):
        return []
    plan = subprocess.run([program, "--dryrun", "-E", "-x", "cu", os.devnull], capture_output=True, check=False).stderr
    folders = (Path(os.fsdecode(folder)).resolve() for folder in re.findall(rb"^#\$ _HERE_=(.+)", plan, re.MULTILINE))
    parts = ("bin", "bin/nvcc.profile", "nvvm", "include", "targets")  # the profile may be a link into /etc
    return [Path(program), *(folder.parent / part for folder in folders for part in parts)]


def toolchain() -> list[Path]:
    """All that it takes to compile a kernel and to run it on the emulator."""
    prefixes = {Path("/"), Path("/usr"), Path("/usr/local"), Path(tools()["compiler"][0]).resolve().parent.parent}
    system = [path for prefix in prefixes for name in ("bin", "lib*", "*-linux-*") for path in prefix.glob(name)]
    others = [*tools()["runner"], *tools()["libraries"], "/etc/ld.so.cache", "/sys/devices/system/cpu"]
    return [*headers(), *system, *toolkit(), *map(Path, others)]
