"""Talks to the runner, which compiles a kernel and puts it through a problem. Each request is a process of its own."""

import json
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from grader.build import tools
from grader.inputs import inputs_of
from grader.problem import Problem, Result, WrongRow
from grader.process import Limits, execute

Request = dict[str, Any]
COMPILER_SECONDS = 120
GPU_SECONDS = 20
OUTPUT_MIB = 16


class CompileError(Exception):
    """The student's, so a marked result."""

    def __init__(self, text: str, kind: str = "compile error") -> None:
        super().__init__(text)
        self.kind = kind


@dataclass
class Backend:
    """One kernel on the emulator or on the GPU."""

    name: str
    scratch: Path  # a folder of its own
    seed: int
    cpu_seconds: int
    readable: list[Path] | None = None  # as in Limits
    results: dict[Problem, Result] = field(default_factory=dict)
    printed: list[tuple[str, str]] = field(default_factory=list)  # the inputs and the kernel's text, if not yet shown
    findings: set[str] = field(default_factory=set)  # of all runs
    stopped: str = ""  # the limit that it has broken, after which it is not run again

    @property
    def library(self) -> Path:
        return self.scratch / "kernel.so"

    @property
    def inputs(self) -> Path:
        """Outside the scratch folder, so that the kernel cannot change what it is judged by."""
        return self.scratch.with_suffix(".inputs") if self.readable else self.scratch / "inputs"

    @cached_property
    def card(self) -> Request:
        """Its `device` and the `sm` whose code it runs, or an `error`."""
        return self._ask({"do": "nothing"}, Limits(GPU_SECONDS))[0]

    def compile(self, file: Path, debug: bool = False) -> None:
        reply, _ = self._ask({"do": "compile", "file": str(file), "debug": debug}, Limits(COMPILER_SECONDS))
        if "error" in reply:
            raise CompileError(reply["error"])

    def run(self, problem: Problem) -> Result:
        if problem not in self.results:
            self.results[problem] = self._result_of(problem, self.request_for(problem))
        return self.results[problem]

    def probe(self, problem: Problem, numbers: list[float]) -> Result:
        return self._result_of(problem, self.request_for(problem, numbers))

    def time(self, problem: Problem) -> Request:
        """Has `seconds`, `wrong` or `error`."""
        return self._judged(self._shape_of(problem) | {"do": "time"})[0]

    def request_for(self, problem: Problem, probe: list[float] | None = None) -> Request:
        if probe is not None:
            return self._shape_of(problem) | {"do": "probe", "in": probe}
        self.inputs.write_bytes(inputs_of(problem, self.seed))
        return self._shape_of(problem) | {"do": "run", "inputs": str(self.inputs)}

    def command_for(self, request: Request) -> list[str]:
        usual = {"backend": self.name, "arch": "", "library": str(self.library), "o": str(self.scratch / "o")}
        (self.scratch / "request.json").write_text(json.dumps(usual | request))
        return [*tools()["runner"], str(self.scratch / "request.json"), str(self.scratch / "reply.json")]

    def _shape_of(self, problem: Problem) -> Request:
        copied = ("batch", "heads", "seq", "dim", "causal", "exact", "signless")
        request = {name: getattr(problem, name) for name in copied}
        return request | {"arch": problem.arch if self.name == "emulator" else ""}

    def _ask(self, request: Request, limits: Limits) -> tuple[Request, str]:
        """Returns the reply, and what was printed."""
        if self.stopped:
            return {"error": self.stopped}, ""
        reply = self.scratch / "reply.json"
        reply.unlink(missing_ok=True)
        limits = replace(
            limits, memory=self.name == "emulator", readable=self.readable and [*self.readable, self.inputs]
        )
        ended = execute(self.command_for(request), self.scratch, limits)
        if ended.error.startswith(("hang", "memory", "output")):
            self.stopped = ended.error
        if ended.error or not reply.exists():
            return {"error": ended.error or "early exit: the program ended with status 0"}, ended.output
        return json.loads(reply.read_bytes()), ended.output

    def _judged(self, request: Request) -> tuple[Request, str]:
        """The verdict on O comes from a second process, which never loads the student's code."""
        (self.scratch / "o").write_bytes(b"")
        reply, printed = self._ask(request, Limits(self.cpu_seconds, OUTPUT_MIB))
        if request["do"] == "probe" or "error" in reply:
            return reply, printed
        verdict, _ = self._ask(request | {"do": "judge"}, Limits(COMPILER_SECONDS))
        return reply | {"wrong": None} | verdict, printed

    def _result_of(self, problem: Problem, request: Request) -> Result:
        reply, printed = self._judged(request)
        if printed:
            self.printed.append((problem.about if request["do"] == "probe" else str(problem), printed))
        wrong = None
        if row := reply.get("wrong"):
            wrong = WrongRow(**row | {name: [*map(float, row[name])] for name in ("o", "due")})
        out = [*map(float, reply.get("out", []))]
        result = Result(problem, reply.get("error", ""), wrong, reply.get("counts", {}), out)
        self.findings |= {result.finding} - {""}
        return result
