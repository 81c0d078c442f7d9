"""A student's attention.cu. It is compiled alone, so nothing else in the student's folder can change a mark."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from grader import ANSWER, ROOT
from grader.process import execute
from grader.rubric import Lab
from grader.runs import COMPILER_SECONDS, Backend, CompileError

OUR_HEADERS = ("ptx/instructions.cuh", "ptx/print.cuh")


@dataclass(frozen=True)
class Answer:
    lab: Lab
    text: bytes

    def compile(self, backend: Backend) -> None:
        """Raises CompileError."""
        if b"\0" in self.text:
            raise CompileError(f"{ANSWER} is not UTF-8. Save it again as UTF-8.")
        refuse_other_files(self.text.decode("utf-8-sig", errors="replace"))
        (backend.scratch / ANSWER).write_bytes(self.text)
        compile_file(self.lab, backend.scratch / ANSWER, backend)


def refuse_other_files(text: str) -> None:
    """They would not be handed in, and one of them could be the step that has the answer."""
    for included in re.findall(r"^\s*#\s*include\w*\s*(\S+)", text, re.MULTILINE):
        match = re.match(r'["<](\w[\w/+-]*(?:\.\w+)?)[">]', included)
        if not match or (match[1] not in OUR_HEADERS and (ROOT / "common" / match[1]).exists()):
            raise CompileError(
                f"It includes {included}. A lab may include CUDA's headers and {OUR_HEADERS[0]}.", "include"
            )


def compile_file(lab: Lab, file: Path, backend: Backend, debug: bool = False) -> None:
    probe = lab.home / "probe.cuh"
    if probe.exists() and backend.name == "emulator":
        near = os.path.relpath(file, backend.scratch)  # an #include cannot name every folder
        (backend.scratch / "probed.cu").write_text(f'#include "{near}"\n#include "{probe}"\n', encoding="utf-8")
        file = backend.scratch / "probed.cu"
    try:
        backend.compile(file, debug)
    except CompileError as error:
        if probe.name not in str(error):
            raise
        advice = "The check calls the functions that you write. Keep their names and their arguments."
        raise CompileError(f"{error}\n{advice}", "renamed") from None


def registers_of(lab: Lab, scratch: Path) -> list[str]:
    """What ptxas says about the kernels. That needs nvcc, but no GPU and no GPU build."""
    said = ""
    if nvcc := shutil.which(os.environ.get("CUDACXX", "nvcc")):
        flags = ["-std=c++20", f"-arch={lab.registers_on}", "-cubin", "-Xptxas=-v", f"-I{ROOT / 'common'}"]
        said = execute([nvcc, *flags, ANSWER], scratch, COMPILER_SECONDS).output
    pattern = r"entry function '\S*ILi(\d+)E.*?(\d+) bytes spill stores.*?Used (\d+) registers"
    kernels = sorted([*map(int, kernel)] for kernel in re.findall(pattern, said, re.DOTALL))
    if not kernels:
        return ["With a working nvcc, even without a GPU, the real registers and spills would show here."]
    lines = [f"  dim {dim}: {registers} registers, {spilled} bytes spilled" for dim, spilled, registers in kernels]
    return [f"What ptxas made of it for {lab.registers_on} (not marked):", *lines]
