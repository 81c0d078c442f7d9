"""Compiles a folder's one translation unit, as the build would, into a library that the runner loads."""

import os
import re
import shutil
from pathlib import Path

from grader import ROOT, Refusal
from grader.feedback import short_paths
from grader.folder import UNIT, Folder
from grader.process import Ended, execute
from grader.runs import Backend

CPU_SECONDS = 120
# Of this tree, for a folder to include.
ALLOWED = ("common/api", "common/base", "common/emulator", "common/include", "common/labs/format_1", "common/ptx")
SHOWN_LINES = 20


class CompileError(Exception):
    """The student's, so a graded result."""


class Tools:
    """What CMakeLists.txt wrote down about the build."""

    def __init__(self) -> None:
        file = Path(os.environ.get("FLASHLADDER_LAB_TOOLS", ROOT / "build/common/labs/tools.txt"))
        if not file.is_file():
            raise Refusal(f"there is no {file}; use ./run lab, which builds what a check needs")
        lines = (line.partition(" ") for line in file.read_text().splitlines())
        self._lists = {name: [word for word in words.split(";") if word] for name, _, words in lines}
        self.runner = self._lists["runner"][0]
        self.has_emulator = "emulator_compiler" in self._lists

    def compile(self, folder: Folder, backend: Backend) -> str:
        """Returns what the compiler said."""
        command = [*self._lists[f"{backend.name}_compiler"], "-I.", "-Igiven", f"-I{ROOT}/common/labs/format_1"]
        command += [f"-I{path}" for path in self._lists[f"{backend.name}_includes"]]
        command += [f"-D{name}" for name in self._lists[f"{backend.name}_definitions"]]
        if backend.name == "gpu":
            command.append(generate_code(self._lists["gpu_architectures"], backend.card["sm"]))
        rule = backend.library.with_suffix(".d")
        command += [UNIT, *self._lists.get(f"{backend.name}_linking", ["-shared"])]
        command += ["-o", str(backend.library), "-MD", "-MF", str(rule)]
        said = require_success(execute(command, folder.path, CPU_SECONDS))
        check_includes(folder, rule.read_text().partition(":")[2])
        return said


def check_includes(folder: Folder, dependencies: str) -> None:
    """Keeps the real stage out, and any file that would not be handed in."""
    for name in re.findall(r"(?:\\ |[^\s\\])+", dependencies):
        file = (folder.path / name.replace("\\ ", " ")).resolve()
        if file.is_relative_to(folder.path):
            if file.relative_to(folder.path).as_posix() not in [*folder.edit, *folder.given]:
                raise CompileError(f"It includes {name}, which is not one of the lab's files.")
        elif file.is_relative_to(ROOT):
            path = file.relative_to(ROOT).as_posix()
            if path.startswith(("stage", "common/")) and not path.startswith(ALLOWED):
                raise CompileError(f"It includes {path}. A lab may use its own files and common/ptx, and no more.")


def generate_code(architectures: list[str], sm: int) -> str:
    """nvcc's flag for the one of the build's architectures (such as 80, 90a-real or 75-virtual) that the card runs."""
    chosen = next((name for name in architectures if re.match(rf"{sm}\b|{sm}[a-z]", name)), str(sm))
    name, _, kind = chosen.partition("-")
    codes = {"real": f"sm_{name}", "virtual": f"compute_{name}"}
    return f"-gencode=arch=compute_{name},code=[{codes.get(kind) or ','.join(codes.values())}]"


def require_success(ended: Ended) -> str:
    if ended.hung:
        raise CompileError(f"The compiler was stopped after {CPU_SECONDS} s.")
    if ended.status != 0:
        lines = short_paths(ended.output).splitlines()
        first = next((i for i, line in enumerate(lines) if "error" in line), 0)
        raise CompileError("\n".join(line[:300] for line in lines[first : first + SHOWN_LINES]))
    return ended.output


def ask_ptxas(folder: Folder, scratch: Path) -> str:
    """What ptxas says about the kernels on sm_90. It needs nvcc, but no GPU and no GPU build."""
    nvcc = shutil.which(os.environ.get("CUDACXX", "nvcc"))
    if nvcc is None:
        return ""
    search = [
        "-I.",
        "-Igiven",
        f"-I{ROOT}/common/labs/format_1",
        f"-I{ROOT}/common/include",
        f"-I{ROOT}/common",
        "-DFLASHLADDER_BACKEND=gpu",
    ]
    command = [nvcc, "-std=c++20", "-arch=sm_90", "-cubin", "-Xptxas=-v", *search, UNIT]
    return execute([*command, "-o", scratch / "lab.cubin"], folder.path, CPU_SECONDS).output


def registers_in(ptxas_output: str) -> list[str]:
    """A line for each kernel of stage 2's kind."""
    pattern = (
        r"entry function '\S*WarpTilesILi(\d+)ELi(\d+)ELi(\d+)E\S*' for '(\w+)'.*?(\d+) bytes spill stores"
        r".*?Used (\d+) registers"
    )
    kernels = sorted(re.findall(pattern, ptxas_output, re.DOTALL), key=lambda kernel: [*map(int, kernel[:3])])
    return [
        f"width {width}, {rows} rows, {keys} keys on {sm}: {registers} registers, {spilled} bytes spilled"
        for width, rows, keys, sm, spilled, registers in kernels
    ]
