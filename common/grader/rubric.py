"""The words in which a lab says how it is made and marked."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from grader.bench import Bench

Fill = Callable[[int, int, float], float]  # (row, column, a standard normal number) → an element


@dataclass(frozen=True)
class Problem:
    """Standard normal fp16 inputs from the check's seed, changed as the fields say."""

    about: str
    seq: int = 128
    dim: int = 64
    heads: int = 1
    batch: int = 1
    causal: bool = False
    q: Fill | None = None
    k: Fill | None = None
    v: Fill | None = None
    # With `lift`, score (row, key) is higher by loudness(row) · lift(key). They take the first column of Q and K.
    lift: Callable[[int], float] | None = None
    loudness: Callable[[int], float] = field(default=lambda _row: 1)
    # The emulator's MMAs drop the signs of A and B, and the reference those of Q, K and V. So the result is wrong if a
    # negative number reaches O in another way than through an MMA.
    signless: bool = False
    exact: bool = True  # held to the accuracy contract, and otherwise to the limits for TF32
    arch: str = "sm_90"  # that the emulator poses as

    # Only for folders of format 1.
    queries: int | None = None
    launcher: str = "lab_launch"

    @property
    def rows(self) -> int:
        return self.queries or self.seq

    @property
    def tensor_bytes(self) -> int:
        return 2 * self.batch * self.heads * self.seq * self.dim

    def __str__(self) -> str:
        heads = f"{self.batch * self.heads} heads, " * (self.batch * self.heads > 1)
        queries = f"{self.queries} queries, " * bool(self.queries)
        return f"{self.about} ({heads}{queries}seq {self.seq}, dim {self.dim}{', causal' * self.causal})"


@dataclass(frozen=True)
class WrongRow:
    """The first row of a result that is wrong."""

    head: int
    row: int
    o: list[float]
    due: list[float]
    rows: list[int]  # all that are wrong, in any head
    largest_error: float  # in any of them that is finite, relative to the row
    key_tile: int | None = None  # the first after which it is wrong, if that could be found

    @property
    def is_finite(self) -> bool:
        return all(map(math.isfinite, self.o))

    @property
    def factor(self) -> float | None:
        """What O is too large by, if that is all that is wrong with it."""
        if not self.is_finite or not any(self.due):
            return None
        factor = sum(x * y for x, y in zip(self.o, self.due, strict=True)) / math.hypot(*self.due) ** 2
        rest = math.dist(self.o, [factor * y for y in self.due])
        return factor if rest <= 0.002 * math.hypot(*self.o) else None


@dataclass(frozen=True)
class Result:
    """What a kernel made of a problem. If it has neither an error nor a wrong row, it is right."""

    problem: Problem
    error: str = ""  # a finding of the emulator, a crash or a hang
    wrong: WrongRow | None = None
    counts: Mapping[str, float] = field(default_factory=dict)  # as in runner/main.cpp
    out: list[float] = field(default_factory=list)  # of a probe

    @property
    def right(self) -> bool:
        return not self.error and not self.wrong


@dataclass(frozen=True)
class Limit:
    """On one of the emulator's counts."""

    label: str
    count: str | Callable[[Result], float]
    hint: str
    least: float = 0
    most: float = math.inf


@dataclass(frozen=True)
class Counted:
    """The result must be right, and its counts within the limits."""

    problem: Problem
    limits: tuple[Limit, ...]


def counted(problem: Problem, *limits: Limit) -> Counted:
    return Counted(problem, limits)


# A problem that must be solved, one that is also counted, or a function that raises Failure.
Check = Problem | Counted | Callable[["Bench"], None]


class Failure(Exception):
    """Ends a task. Its arguments are lines for the student."""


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
    likely_cause: Callable[[Result], str]  # of a result that is not right; may be empty
    also_removes: Collection[int] = ()  # other labs whose answers start.inc takes out of the step
    prepare: Callable[[str], str] = field(default=lambda step: step)  # changes the step before parts are replaced
    tile: tuple[int, int] | None = None  # the rows and keys of the kernel's tiles, if they are fixed
    needs: str = ""  # the oldest architecture, if not every card can run it
    exact: bool = True
    timed: Problem | None = field(default=Problem("standard normal inputs", heads=16, seq=2048))  # None: by a race
    registers_on: str = ""  # the architecture for which a check shows what ptxas makes of the kernel
    cpu_seconds: int = 10  # on the emulator, for one problem. The solutions need about a tenth of it.

    @property
    def title(self) -> str:
        return (self.home / "README.md").read_text(encoding="utf-8").partition("\n")[0].partition(": ")[2]

    def runs_on(self, sm: int) -> bool:
        return sm == 90 if self.needs == "sm_90a" else sm >= int(self.needs.removeprefix("sm_") or 0)

    def gives_away(self, other: "Lab") -> bool:
        """Whether the file that this lab starts from holds the other's answer."""
        return self.starts_from in other.answer_in and other.number not in (self.number, *self.also_removes)
