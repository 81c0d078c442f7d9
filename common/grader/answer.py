"""A student's attention.cu. It is compiled alone, so nothing else in the student's folder can change a mark."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from grader import ANSWER, ROOT, Refusal
from grader.process import Limits, execute
from grader.rubric import Lab
from grader.runs import COMPILER_SECONDS, Backend, CompileError
from grader.screening import screen


@dataclass(frozen=True)
class Answer:
    lab: Lab
    text: bytes

    def __post_init__(self) -> None:
        if b"\0" in self.text:
            raise Refusal("the kernel's file is not UTF-8; save it again as UTF-8")

    def compile(self, backend: Backend) -> None:
        """Raises CompileError."""
        (backend.scratch / ANSWER).write_bytes(self.text)
        compile_file(self.lab, backend.scratch / ANSWER, backend)
        if backend.name == "emulator":
            screen(backend, [backend.scratch / ANSWER, self.lab.probe])


def compile_file(lab: Lab, file: Path, backend: Backend, debug: bool = False) -> None:
    probe = lab.probe
    if probe.exists() and backend.name == "emulator":
        near = os.path.relpath(file, backend.scratch)  # an #include cannot name every folder
        (backend.scratch / "probed.cu").write_text(f'#include "{near}"\n#include "{probe}"\n', encoding="utf-8")
        file = backend.scratch / "probed.cu"
    try:
        backend.compile(file, debug)
    except CompileError as error:
        if str(error).endswith("Permission denied"):
            raise CompileError(f"{error}\nA lab may include only CUDA's headers and ours.", "include") from None
        if probe.name not in str(error):
            raise
        advice = "The check calls the functions that you write. Keep their names and their arguments."
        raise CompileError(f"{error}\n{advice}", "renamed") from None


def registers_of(lab: Lab, scratch: Path) -> list[str]:
    """What ptxas says about the kernels. That needs nvcc, but no GPU and no GPU build."""
    said = ""
    if nvcc := shutil.which(os.environ.get("CUDACXX", "nvcc")):
        flags = ["-std=c++20", f"-arch={lab.registers_on}", "-cubin", "-Xptxas=-v", f"-I{ROOT / 'common'}"]
        said = execute([nvcc, *flags, ANSWER], scratch, Limits(COMPILER_SECONDS)).output
    pattern = r"entry function '\S*ILi(\d+)E.*?(\d+) bytes spill stores.*?Used (\d+) registers"
    kernels = sorted([*map(int, kernel)] for kernel in re.findall(pattern, said, re.DOTALL))
    if not kernels:
        return ["With a working nvcc, even without a GPU, the real registers and spills would show here."]
    lines = [f"  dim {dim}: {registers} registers, {spilled} bytes spilled" for dim, spilled, registers in kernels]
    return [f"What ptxas made of it for {lab.registers_on} (not marked):", *lines]
