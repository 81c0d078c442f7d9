"""A check's result, for the terminal and for Gradescope."""

import textwrap
import time
from dataclasses import dataclass, field
from typing import Any, Literal

from grader.rubric import Lab, Task


@dataclass(frozen=True)
class Mark:
    task: Task
    status: Literal["passed", "failed", "not marked"]
    lines: list[str]

    @property
    def points(self) -> int:
        return self.task.points if self.status == "passed" else 0


@dataclass
class Report:
    lab: Lab
    seed: int
    machine: str = ""
    marks: list[Mark] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    started: float = field(default_factory=time.monotonic)

    @property
    def points(self) -> int:
        return sum(mark.points for mark in self.marks)

    @property
    def heading(self) -> str:
        return f"Lab {self.lab.number}: {self.lab.title}. Checked on {self.machine} with --seed {self.seed}."

    def text(self) -> str:
        lines, before = [self.heading, ""], [""]
        for mark in self.marks:
            lines.append(f"{mark.points:>2}/{mark.task.points:<2} {mark.status}: {mark.task.name}")
            shown = ["As above."] if mark.status == "failed" and mark.lines and mark.lines == before else mark.lines
            lines += [textwrap.fill(line, 116, initial_indent=" " * 8, subsequent_indent=" " * 10) for line in shown]
            before = mark.lines
        notes = ["", *self.notes] if self.notes else []
        total = f"{self.points} of {self.lab.points} points"
        if unmarked := sum(mark.task.points for mark in self.marks if mark.status == "not marked"):
            total += f", with {unmarked} not marked"
        return "\n".join([*lines, *notes, "", total])

    def gradescope(self) -> dict[str, Any]:
        """Gradescope's results.json."""
        tests = [
            {
                "name": mark.task.name,
                "number": f"{self.lab.number}.{index}",
                "score": mark.points,
                "max_score": mark.task.points,
                "status": "passed" if mark.status == "passed" else "failed",
                "output": "\n".join(mark.lines),
            }
            for index, mark in enumerate(self.marks, 1)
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
