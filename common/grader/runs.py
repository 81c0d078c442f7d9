"""Talks to the runner, which compiles a kernel and puts it through a problem. Each request is a process of its own."""

import json
import tempfile
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from grader.build import tools
from grader.inputs import inputs_of
from grader.problem import ON_THE_HOST, Failure, Problem, Result, WrongRow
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
    function: str  # these two are the lab's
    tile: tuple[int, int] | None
    readable: list[Path] | None = None  # as in Limits
    kernels: list[Request] = field(default_factory=list)  # what ptxas has said of each
    no_nvcc: str = ""  # why nvcc has not checked the emulator's file
    results: dict[Problem, Result] = field(default_factory=dict)
    printed: list[tuple[str, str]] = field(default_factory=list)  # the inputs and the kernel's text, if not yet shown
    findings: set[str] = field(default_factory=set)  # of all runs
    stopped: Request | None = None  # the reply for a limit that it has broken, after which it is not run again

    @property
    def library(self) -> Path:
        return self.scratch / "kernel.so"

    @cached_property
    def card(self) -> Request:
        """Its `device` and the `sm` whose code it runs, or an `error`."""
        return self.ask({"do": "card"}, Limits(GPU_SECONDS))[0]

    def compile(self, file: Path, probe: Path | None, arch: str, debug: bool, nvcc: bool) -> None:
        request = {"do": "compile", "file": str(file), "probe": str(probe or ""), "debug": debug, "nvcc": nvcc}
        reply, _ = self.ask(request | {"arch": arch}, Limits(COMPILER_SECONDS))
        if "error" in reply:
            raise CompileError(reply["error"])
        self.kernels, self.no_nvcc = reply["kernels"], reply["no_nvcc"]

    def run(self, problem: Problem) -> Result:
        if problem not in self.results:
            self.results[problem] = self._result_of(problem, self.request_for(problem))
        return self.results[problem]

    def probe(self, problem: Problem, numbers: list[float]) -> Result:
        return self._result_of(problem, self.request_for(problem, numbers))

    def time(self, problem: Problem) -> Request:
        """Has `seconds`, `wrong` or `error`."""
        return self.ask(self._shape_of(problem) | {"do": "time"}, Limits(self.cpu_seconds, OUTPUT_MIB))[0]

    def request_for(self, problem: Problem, probe: list[float] | None = None) -> Request:
        if probe is not None:
            return self._shape_of(problem) | {"do": "probe", "in": probe}
        inputs = self.scratch / "inputs"
        inputs.write_bytes(inputs_of(problem, self.function, self.seed))
        return self._shape_of(problem) | {"do": "run", "inputs": str(inputs)}

    def command_for(self, request: Request, name: str = "request.json") -> list[str]:
        """Without a place for the reply, the runner runs the kernel in its own process, as a debugger needs it."""
        usual = {"backend": self.name, "function": self.function, "library": str(self.library), "kernels": self.kernels}
        arch = request.get("arch", "") if self.name == "emulator" else ""
        (self.scratch / name).write_text(json.dumps(usual | request | {"arch": arch}))
        return [*tools()["runner"], str(self.scratch / name)]

    def ask(self, request: Request, limits: Limits) -> tuple[Request, str]:
        """Returns the reply, and what was printed. The reply's file has no name, so that a kernel cannot open it."""
        if self.stopped:
            return self.stopped, ""
        limits = replace(limits, memory=self.name == "emulator", readable=self.readable)
        with tempfile.TemporaryFile() as file:
            ended = execute([*self.command_for(request), str(file.fileno())], self.scratch, limits, [file.fileno()])
            file.seek(0)
            text = file.read()
        if ended.error or not text:
            error = ended.error or "early exit: the program ended with status 0"
            reply = {"error": error, "finding": error.partition(":")[0]}
        else:
            reply = json.loads(text)
        if reply.get("finding", "").partition("/")[0] in ("hang", "memory", "output"):
            self.stopped = reply
        return reply, ended.output

    def _shape_of(self, problem: Problem) -> Request:
        copied = ("batch", "heads", "seq", "dim", "causal", "exact", "fp8", "signless", "arch")
        return {name: getattr(problem, name) for name in copied} | {"tile": self.tile or (0, 0)}

    def _counts_of(self, problem: Problem, first: Request) -> Request:
        """From a run whose host code has returned before the inputs are there. It must end as the first run has."""
        reply, _ = self.ask(self.request_for(problem) | {"do": "count"}, Limits(self.cpu_seconds, OUTPUT_MIB))
        ends = [(one.get("finding"), [row["tensor"] for row in one.get("wrong", [])]) for one in (first, reply)]
        if self.stopped:
            self.findings.add(reply["finding"])
            raise Failure(reply["error"], hint=None, finding=reply["finding"])
        if ends[0] != ends[1]:
            raise Failure(
                "Nothing is counted, because your host code needs the values of the inputs.", hint=ON_THE_HOST
            )
        return dict(reply["counts"])

    def _result_of(self, problem: Problem, request: Request) -> Result:
        reply, printed = self.ask(request, Limits(self.cpu_seconds, OUTPUT_MIB))
        if printed:
            self.printed.append((problem.about if request["do"] == "probe" else str(problem), printed))
        wrong = [
            WrongRow(**row | {name: [*map(float, row[name])] for name in ("o", "due")})
            for row in reply.get("wrong", [])
        ]
        result = Result(
            problem,
            reply.get("error", ""),
            reply.get("finding", ""),
            wrong[0] if wrong else None,
            tuple(row.tensor for row in wrong),
            partial(self._counts_of, problem, reply) if request["do"] == "run" else lambda: reply.get("counts", {}),
            [*map(float, reply.get("out", []))],
        )
        self.findings |= {result.finding} - {""}
        return result
