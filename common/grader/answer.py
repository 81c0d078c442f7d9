"""A student's attention.cu. It is compiled alone, so nothing else in the student's folder can change a mark."""

import re
from dataclasses import dataclass
from pathlib import Path

from grader import ANSWER, Refusal
from grader.rubric import Lab
from grader.runs import Backend, CompileError
from grader.screening import screen


@dataclass(frozen=True)
class Answer:
    lab: Lab
    text: bytes

    def __post_init__(self) -> None:
        if b"\0" in self.text:
            raise Refusal("the kernel's file is not UTF-8; save it again as UTF-8")

    def compile(self, backend: Backend, nvcc: bool = True) -> None:
        """Raises CompileError."""
        (backend.scratch / ANSWER).write_bytes(self.text)
        compile_file(self.lab, backend.scratch / ANSWER, backend, nvcc=nvcc)
        if backend.name == "emulator":
            screen(backend, [backend.scratch / ANSWER, self.lab.probe])


def compile_file(lab: Lab, file: Path, backend: Backend, debug: bool = False, nvcc: bool = True) -> None:
    probe = lab.probe
    try:
        backend.compile(file, probe if probe.exists() else None, lab.registers_on, debug=debug, nvcc=nvcc)
    except CompileError as error:
        if str(error).endswith("Permission denied"):
            raise CompileError(f"{error}\nA lab may include only CUDA's headers and ours.", "include") from None
        if probe.name not in str(error):
            raise
        advice = "The check calls the functions that you write. Keep their names and their arguments."
        raise CompileError(f"{error}\n{advice}", "renamed") from None


def registers_of(lab: Lab, backend: Backend) -> list[str]:
    """What ptxas has said about the kernels. That needs nvcc, but no GPU."""
    by_dim = {int(dim[1]): kernel for kernel in backend.kernels if (dim := re.search(r"ILi(\d+)E", kernel["name"]))}
    lines = [
        f"  dim {dim}: {kernel['registers']} registers, {kernel['spilled_bytes']} bytes spilled"
        for dim, kernel in sorted(by_dim.items())
    ]
    return lines and [f"What ptxas made of it for {lab.registers_on} (not marked):", *lines]
