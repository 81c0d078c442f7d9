"""Has the runner put a compiled kernel through a problem."""

import json
import math
import signal
import sys
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from grader.process import execute
from grader.rubric import Problem, Result, WrongRow

CPU_SECONDS = {"emulator": 5, "gpu": 20}  # for one problem, of which the solutions need a fraction of a second
SHOWN_LINES = 40


@dataclass
class Backend:
    """The emulator or the GPU, for one check."""

    name: str
    runner: str
    scratch: Path
    seed: int
    tile_keys: int
    stand_ins: frozenset[int]
    results: dict[Problem, Result] = field(default_factory=dict)
    has_hung: bool = False

    @property
    def library(self) -> Path:
        return self.scratch / f"{self.name}.so"

    @cached_property
    def card(self) -> dict[str, Any]:
        """Its `device` and the `sm` whose code it runs, or an `error`."""
        return self._ask({})

    def run(self, problem: Problem, timed: bool = False) -> Result:
        if problem not in self.results:
            self.results[problem] = self._result_of(problem, self._ask(self._request_for(problem, timed)))
        return self.results[problem]

    def _ask(self, request: dict[str, Any]) -> dict[str, Any]:
        if self.has_hung:
            return {"error": "not run, because the kernel has hung before"}
        request_file, reply_file = self.scratch / "request.json", self.scratch / "reply.json"
        request_file.write_text(json.dumps({"backend": self.name, "arch": "", "seed": self.seed} | request))
        reply_file.unlink(missing_ok=True)
        ended = execute([self.runner, request_file, reply_file], self.scratch, CPU_SECONDS[self.name])
        for line in ended.output.splitlines()[:SHOWN_LINES]:  # the student's printf
            print(line, file=sys.stderr)
        if ended.hung:
            self.has_hung = True
            return {"error": "hang: the kernel did not end, and was stopped"}
        if ended.status < 0:
            return {"error": f"crash: {signal.strsignal(-ended.status)}"}
        if ended.status != 0 or not reply_file.exists():
            return {"error": f"crash: the program ended early, with status {ended.status}"}
        return dict(json.loads(reply_file.read_text()))

    def _request_for(self, problem: Problem, timed: bool) -> dict[str, Any]:
        copied = ("heads", "queries", "keys", "dim", "causal", "q_gain", "own_inputs", "launcher", "exact")
        request = {name: getattr(problem, name) for name in copied}
        request["q_column"] = request["k_column"] = []
        request["q_fill"] = [*map(problem.q_fill, range(problem.queries))] if problem.q_fill else []
        if problem.lift:
            request["q_column"] = [math.sqrt(problem.dim) * problem.loudness(row) for row in range(problem.queries)]
            request["k_column"] = [problem.lift(key) for key in range(problem.keys)]
        return request | {
            "library": str(self.library),
            "arch": problem.arch if self.name == "emulator" else "",
            "tile_keys": 0 if problem.causal or timed else self.tile_keys,
            "timed": timed,
        }

    def _result_of(self, problem: Problem, reply: dict[str, Any]) -> Result:
        wrong = None
        if row := reply.get("wrong"):
            row |= {name: float(row[name]) for name in ("lse", "due_lse", "largest_error")}
            row |= {name: [*map(float, row[name])] for name in ("o", "due_o")}
            wrong = WrongRow(**row, key_tile=reply.get("key_tile"))
        counts = reply.get("counts", {}) | {"relative_error": reply.get("relative_error", math.nan)}
        return Result(problem, reply.get("error", ""), wrong, counts, reply.get("seconds"), self.stand_ins)
