"""The words in which a lab says how it is made and marked."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from grader.bench import Check
from grader.problem import Hint, Problem, Result


@dataclass(frozen=True)
class Task:
    """Its points are given if all of its checks succeed."""

    name: str
    points: int
    checks: tuple[Check, ...]


def task(name: str, points: int, *checks: Check) -> Task:
    return Task(name, points, checks)


@dataclass(frozen=True)
class Lab:
    number: int
    home: Path  # with README.md, start.inc, and perhaps solution.inc and probe.cuh
    starts_from: int | None  # the step in which start.inc replaces parts
    solved_by: int | None  # a step, unless solution.inc has the solution
    answer_in: Collection[int]  # the steps that give this lab away
    tasks: tuple[Task, ...]
    likely_cause: Callable[[Result], Hint | None]  # of a result that is not right
    function: str = "attention"  # or attention_backward, or decode, whose Q has one row for each head
    lesson: str = ""  # the page in the stage's folder, if not its README
    also_removes: Collection[int] = ()  # other labs whose answers start.inc takes out of the step
    prepare: Callable[[str], str] = field(default=lambda step: step)  # changes the step before parts are replaced
    tile: tuple[int, int] | None = None  # the rows and keys of the kernel's tiles, if they are fixed
    needs: str = ""  # the oldest architecture, if not every card can run it
    exact: bool = True
    quantises: bool = False
    timed: Problem | None = field(default=Problem("standard normal inputs", heads=16, seq=2048))  # None: by a race
    registers_on: str = ""  # the architecture for which a check shows what ptxas makes of the kernel
    cpu_seconds: int = 10  # on the emulator, for one problem. The solutions need about a tenth of it.

    @property
    def title(self) -> str:
        return (self.home / "README.md").read_text(encoding="utf-8").partition("\n")[0].partition(": ")[2]

    @property
    def lesson_path(self) -> str:
        return Path(self.home.parts[-3], self.lesson).as_posix()

    @property
    def probe(self) -> Path:
        return self.home / "probe.cuh"

    def runs_on(self, sm: int) -> bool:
        return sm == 90 if self.needs == "sm_90a" else sm >= int(self.needs.removeprefix("sm_") or 0)

    def gives_away(self, other: "Lab") -> bool:
        """Whether the file that this lab starts from holds the other's answer."""
        return self.starts_from in other.answer_in and other.number not in (self.number, *self.also_removes)
