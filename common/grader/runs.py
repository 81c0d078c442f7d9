"""Talks to the runner, which compiles a kernel and puts it through a problem. Each request is a process of its own."""

import json
import os
import signal
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from grader import ROOT, Refusal
from grader.inputs import inputs_of
from grader.problem import Problem, Result, WrongRow
from grader.process import execute

Request = dict[str, Any]
COMPILER_SECONDS = 120
GPU_SECONDS = 20


class CompileError(Exception):
    """The student's, so a marked result."""

    def __init__(self, text: str, kind: str = "compile error") -> None:
        super().__init__(text)
        self.kind = kind


@cache
def tools() -> dict[str, list[str]]:
    """What CMakeLists.txt wrote down about the build."""
    file = Path(os.environ.get("FLASHLADDER_LAB_TOOLS", ROOT / "build/common/grader/tools.txt"))
    if not file.is_file():
        raise Refusal(f"there is no {file}; use ./run lab, which builds what a check needs")
    lines = (line.partition(" ") for line in file.read_text(encoding="utf-8").splitlines())
    return {name: [word for word in words.split(";") if word] for name, _, words in lines}


@dataclass
class Backend:
    """One kernel on the emulator or on the GPU."""

    name: str
    scratch: Path  # a folder of its own
    seed: int
    cpu_seconds: int
    results: dict[Problem, Result] = field(default_factory=dict)
    printed: list[tuple[str, str]] = field(default_factory=list)  # the inputs and the kernel's text, if not yet shown
    has_hung: bool = False

    @property
    def library(self) -> Path:
        return self.scratch / "kernel.so"

    @cached_property
    def card(self) -> Request:
        """Its `device` and the `sm` whose code it runs, or an `error`."""
        return self._ask({"do": "nothing"}, GPU_SECONDS)[0]

    def compile(self, file: Path, debug: bool = False) -> None:
        reply, _ = self._ask({"do": "compile", "file": str(file), "debug": debug}, COMPILER_SECONDS)
        if "error" in reply:
            raise CompileError(reply["error"])

    def run(self, problem: Problem) -> Result:
        if problem not in self.results:
            self.results[problem] = self._result_of(problem, self.request_for(problem))
        return self.results[problem]

    def probe(self, problem: Problem, numbers: list[float]) -> Result:
        return self._result_of(problem, self.request_for(problem, numbers))

    def time(self, problem: Problem) -> Request:
        """Has `seconds`, if the result is right."""
        return self._ask(self._shape_of(problem) | {"do": "time"}, self.cpu_seconds)[0]

    def request_for(self, problem: Problem, probe: list[float] | None = None) -> Request:
        if probe is not None:
            return self._shape_of(problem) | {"do": "probe", "in": probe}
        (self.scratch / "inputs").write_bytes(inputs_of(problem, self.seed))
        return self._shape_of(problem) | {"do": "run", "inputs": str(self.scratch / "inputs")}

    def command_for(self, request: Request) -> list[str]:
        usual = {"backend": self.name, "arch": "", "library": str(self.library)}
        (self.scratch / "request.json").write_text(json.dumps(usual | request))
        return [*tools()["runner"], str(self.scratch / "request.json"), str(self.scratch / "reply.json")]

    def _shape_of(self, problem: Problem) -> Request:
        copied = ("batch", "heads", "seq", "dim", "causal", "exact", "signless")
        request = {name: getattr(problem, name) for name in copied}
        return request | {"arch": problem.arch if self.name == "emulator" else ""}

    def _ask(self, request: Request, cpu_seconds: int) -> tuple[Request, str]:
        """Returns the reply, and what was printed."""
        if self.has_hung:
            return {"error": "not run, because the kernel has hung before"}, ""
        reply = self.scratch / "reply.json"
        reply.unlink(missing_ok=True)
        ended = execute(self.command_for(request), self.scratch, cpu_seconds)
        if ended.hung:
            self.has_hung = True
            error = f"hang: it did not end in {cpu_seconds} s of processor time, and was stopped"
        elif ended.status < 0:
            error = f"crash: {signal.strsignal(-ended.status)}"
        elif ended.status != 0 or not reply.exists():
            error = f"the program ended early, with status {ended.status}"
        else:
            return json.loads(reply.read_bytes()), ended.output
        return {"error": error}, ended.output

    def _result_of(self, problem: Problem, request: Request) -> Result:
        reply, printed = self._ask(request, self.cpu_seconds)
        if printed:
            self.printed.append((problem.about if request["do"] == "probe" else str(problem), printed))
        wrong = None
        if row := reply.get("wrong"):
            wrong = WrongRow(**row | {name: [*map(float, row[name])] for name in ("o", "due")})
        out = [*map(float, reply.get("out", []))]
        return Result(problem, reply.get("error", ""), wrong, reply.get("counts", {}), out)
