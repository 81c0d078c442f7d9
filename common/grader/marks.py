"""A check's result, for the terminal and for Gradescope."""

import textwrap
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from grader.problem import Result
from grader.rubric import Lab, Task

Status = Literal["passed", "failed", "not marked"]


@dataclass
class Mark:
    number: int
    task: Task
    status: Status
    lines: list[str] = field(default_factory=list)
    ids: set[str] = field(default_factory=set)  # of the finding and the hint
    printed: list[str] = field(default_factory=list)  # by the student's code
    last_run: tuple[Result, list[float] | None] | None = None  # as in Bench: the run that a debugger should repeat

    @property
    def points(self) -> int:
        return self.task.points if self.status == "passed" else 0


def indented(line: str) -> str:
    """A line that starts with a space belongs to a table, and is not wrapped."""
    if line.startswith(" "):
        return " " * 8 + line
    return textwrap.fill(line, 116, initial_indent=" " * 8, subsequent_indent=" " * 10)


@dataclass
class Marks:
    lab: Lab
    seed: int
    machine: str = "the emulator"
    on_gpu: bool = False
    tasks: list[Mark] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    findings: set[str] = field(default_factory=set)  # the kinds of error that the kernel ran into
    started: float = field(default_factory=time.monotonic)

    @property
    def points(self) -> int:
        return sum(mark.points for mark in self.tasks)

    @property
    def possible(self) -> int:
        return sum(mark.task.points for mark in self.tasks)

    @property
    def heading(self) -> str:
        return f"Lab {self.lab.number}: {self.lab.title}. Checked on {self.machine} with --seed {self.seed}."

    def give_all(self, status: Status, numbers: Iterable[int], *notes: str, ids: Iterable[str] = ()) -> None:
        self.tasks = [Mark(number, self.lab.tasks[number - 1], status, ids={*ids}) for number in numbers]
        self.notes += notes

    def text(self) -> str:
        lines, before = [self.heading, ""], [""]
        met: set[str] = set()  # limits that tasks share are shown once
        for mark in self.tasks:
            lines.append(f"{mark.points:>2}/{mark.task.points:<2} Task {mark.number} {mark.status}: {mark.task.name}")
            repeats = mark.status == "failed" and mark.lines and mark.lines == before
            shown = ["It fails for the same reason as the task above."] if repeats else mark.lines
            lines += map(indented, [*mark.printed, *(line for line in shown if line not in met)])
            met.update(mark.lines if mark.status == "passed" else ())
            before = mark.lines
        notes = ["", *self.notes] if self.notes else []
        total = f"{self.points} of {self.possible} points"
        if unmarked := sum(mark.task.points for mark in self.tasks if mark.status == "not marked"):
            total += f", with {unmarked} not marked"
        return "\n".join([*lines, *notes, "", total])

    def gradescope(self) -> dict[str, Any]:
        """Gradescope's results.json."""
        tests = [
            {
                "name": mark.task.name,
                "number": f"{self.lab.number}.{mark.number}",
                "score": mark.points,
                "max_score": mark.task.points,
                "status": "passed" if mark.status == "passed" else "failed",
                "output": "\n".join([*mark.printed, *mark.lines]),
                "extra_data": {"ids": sorted(mark.ids)},
            }
            for mark in self.tasks
        ]
        return {
            "score": self.points,
            "execution_time": round(time.monotonic() - self.started),
            "output": "\n".join([self.heading, *self.notes]),
            "output_format": "text",
            "visibility": "visible",
            "tests": tests,
            "extra_data": {"format": 1, "lab": self.lab.number, "seed": self.seed, "machine": self.machine},
        }
