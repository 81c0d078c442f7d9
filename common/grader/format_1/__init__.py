"""Lab folders of format 1, which hold a part of a library kernel. They are still marked, but no longer made.

The student's files stand at the top of the folder, and the rest of the kernel in given/, with the unit given/lab.cu.
They need only common/ptx, common/api, common/base and the public header. given.sha256 lists every given file that a
release has written. lab.json lists them too, but a student can edit that.
"""

import codecs
import hashlib
import re
from pathlib import Path

from grader import ROOT, Refusal
from grader.format_1.rubrics import OWN_FILES, rubric_of
from grader.process import execute
from grader.rubric import Lab
from grader.runs import COMPILER_SECONDS, Backend, CompileError, tools

HOME = Path(__file__).parent
ALLOWED = ("common/api", "common/base", "common/emulator", "common/include", "common/grader/format_1", "common/ptx")
SHOWN_LINES = 20


class OldFolder:
    def __init__(self, lab: Lab, path: Path) -> None:
        if lab.number not in OWN_FILES:
            raise Refusal(f"{path / 'lab.json'} is damaged: lab {lab.number} has no format 1")
        self.lab, self.path = rubric_of(lab), path.resolve()

    def compile(self, backend: Backend) -> list[str]:
        """Raises CompileError. Returns the reasons, if any, why it can run but must get no points."""
        name, rule = backend.name, backend.scratch / "kernel.d"
        command = [*tools()[f"{name}_compiler"], "-I.", "-Igiven", f"-I{HOME}", f"-DFLASHLADDER_LAB={self.lab.number}"]
        command += [f"-I{path}" for path in tools()[f"{name}_includes"]]
        command += [f"-D{definition}" for definition in tools()[f"{name}_definitions"]]
        command += [generate_code(backend.card["sm"]), "given/lab.cu"] if name == "gpu" else [f"{HOME}/probed.cuh"]
        command += [*tools().get(f"{name}_linking", ["-shared"]), "-o", str(backend.library), "-MD", "-MF", str(rule)]
        ended = execute(command, self.path, COMPILER_SECONDS)
        if ended.hung:
            raise CompileError(f"The compiler was stopped after {COMPILER_SECONDS} s.")
        if ended.status != 0:
            lines = ended.output.splitlines()
            first = next((i for i, line in enumerate(lines) if "error" in line), 0)
            raise CompileError("\n".join(line[:300] for line in lines[first : first + SHOWN_LINES]))

        used = self._files_in(rule.read_text().partition(":")[2])
        if missing := {*OWN_FILES[self.lab.number]} - used:
            raise CompileError(f"It does not use your {min(missing)}.")
        released = (HOME / "given.sha256").read_text().splitlines()
        given = sorted(used - {*OWN_FILES[self.lab.number]})
        changed = [name for name in given if f"{digest(self.path / name)}  {name}" not in released]
        return [f"No points, because you changed or added {', '.join(changed)}."] * bool(changed)

    def _files_in(self, dependencies: str) -> set[str]:
        """Those of the folder. It keeps the real stages out."""
        used = set()
        for name in re.findall(r"(?:\\ |[^\s\\])+", dependencies):
            file = (self.path / name.replace("\\ ", " ")).resolve()
            if file.is_relative_to(self.path):
                used.add(file.relative_to(self.path).as_posix())
            elif file.is_relative_to(ROOT):
                path = file.relative_to(ROOT).as_posix()
                if path.startswith(("stage", "common/")) and not path.startswith(ALLOWED):
                    raise CompileError(f"It includes {path}. A lab may use its own files and common/ptx, and no more.")
        return used


def digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes().removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")).hexdigest()


def generate_code(sm: int) -> str:
    """nvcc's flag for the one of the build's architectures (such as 80, 90a-real or 75-virtual) that the card runs."""
    chosen = next((name for name in tools()["gpu_architectures"] if re.match(rf"{sm}\b|{sm}[a-z]", name)), str(sm))
    name, _, kind = chosen.partition("-")
    codes = {"real": f"sm_{name}", "virtual": f"compute_{name}"}
    return f"-gencode=arch=compute_{name},code=[{codes.get(kind) or ','.join(codes.values())}]"
