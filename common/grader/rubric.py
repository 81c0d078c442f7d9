"""The words in which a lab says how it is marked."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Problem:
    """Standard normal fp16 inputs from the check's seed, with a scale of 1/√dim, changed as the fields say."""

    about: str
    queries: int = 128
    keys: int = 256
    heads: int = 1
    dim: int = 64
    causal: bool = False
    q_gain: float = 1  # multiplies Q
    q_fill: Callable[[int], float] | None = None  # gives the one value that each row of Q has in all columns
    # With `lift`, score (row, key) is higher by loudness(row) · lift(key). They take the first column of Q and K.
    lift: Callable[[int], float] | None = None
    loudness: Callable[[int], float] = field(default=lambda _row: 1)
    own_inputs: bool = False  # Q and K are the student's
    launcher: str = "lab_launch"
    exact: bool = True  # held to the accuracy contract, and otherwise to the limits of ilp-paper
    arch: str = "sm_90"  # that the emulator poses as


@dataclass(frozen=True)
class WrongRow:
    """The first row of a result that is wrong."""

    head: int
    row: int
    o: list[float]
    due_o: list[float]
    lse: float
    due_lse: float
    o_is_wrong: bool
    key_tile: int | None  # the first after which it is wrong, if that could be found
    rows: list[int]  # all that are wrong, in any head
    largest_error: float  # of O in any of them that is finite, relative to the row

    @property
    def o_is_finite(self) -> bool:
        return all(map(math.isfinite, self.o))

    @property
    def lse_is_right(self) -> bool:
        return self.lse == self.due_lse or abs(self.lse - self.due_lse) < 0.002

    @property
    def factor(self) -> float | None:
        """What O is too large by, if that is all that is wrong with it."""
        if not self.o_is_finite or not any(self.due_o):
            return None
        factor = sum(x * y for x, y in zip(self.o, self.due_o, strict=True)) / math.hypot(*self.due_o) ** 2
        rest = math.dist(self.o, [factor * y for y in self.due_o])
        return factor if rest <= 0.002 * math.hypot(*self.o) else None


@dataclass(frozen=True)
class Result:
    """What a kernel made of a problem. If it has neither an error nor a wrong row, it is right."""

    problem: Problem
    error: str = ""  # a finding of the emulator, a crash or a hang
    wrong: WrongRow | None = None
    counts: Mapping[str, float] = field(default_factory=dict)  # as in runner/main.cpp, and relative_error
    seconds: float | None = None
    stand_ins: frozenset[int] = frozenset()  # the other labs whose answers were withheld from the folder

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
class Step:
    problem: Problem
    limits: tuple[Limit, ...] = ()
    must_break: bool = False  # some row must be finite and off by half or more
    race_free: bool = False  # the point is that the emulator finds no fault, so a GPU alone cannot mark it


@dataclass(frozen=True)
class Task:
    """Its points are given if all of its steps succeed."""

    name: str
    points: int
    steps: tuple[Step, ...]


def task(name: str, points: int, *steps: Step | Problem) -> Task:
    return Task(name, points, tuple(step if isinstance(step, Step) else Step(step) for step in steps))


def counted(problem: Problem, *limits: Limit) -> Step:
    return Step(problem, limits)


@dataclass(frozen=True)
class Lab:
    number: int
    home: Path  # with README.md and the edits
    unit: str  # the file in units/ that becomes the folder's lab.cu
    stage: str  # the folder that it includes from
    edit: tuple[str, ...]  # the student's files
    tasks: tuple[Task, ...]
    likely_cause: Callable[[Result], str]  # of a result that is not as it should be; may be empty
    tile: tuple[int, int] | None  # the rows and keys of the kernel's tiles, if they are fixed
    timed: Problem = field(default=Problem("standard normal inputs", heads=16, queries=2048, keys=2048))
    sms: range = range(75, 1000)  # the GPUs that can run it
    shows_registers: bool = False
    left_out: tuple[str, ...] = ()  # kernels that a hand-out cannot have while the lab is assigned
    contained_in: tuple[int, ...] = ()  # labs whose answer holds this one's, so that a hand-out withholds them too

    @property
    def title(self) -> str:
        return (self.home / "README.md").read_text(encoding="utf-8").partition("\n")[0].partition(": ")[2]

    @property
    def points(self) -> int:
        return sum(task.points for task in self.tasks)
