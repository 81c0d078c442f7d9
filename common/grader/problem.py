"""A problem for a kernel, what the kernel made of it, and the limits on its counts."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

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
    d_o: Fill | None = None  # for a backward pass, whose O and LSE come from the reference
    # With `lift`, score (row, key) is higher by loudness(row) · lift(key). They take the first column of Q and K.
    lift: Callable[[int], float] | None = None
    loudness: Callable[[int], float] = field(default=lambda _row: 1)
    # The emulator's MMAs drop the signs of A and B, and the reference those of Q, K and V. So the result is wrong if a
    # negative number reaches O in another way than through an MMA.
    signless: bool = False
    exact: bool = True  # held to the accuracy contract, and otherwise to the limits for TF32
    fp8: bool = False  # held to the limits for a kernel that quantises to FP8
    arch: str = "sm_90"  # that the emulator poses as
    judged: tuple[str, ...] = field(default=("O", "dV", "dK", "dQ"), compare=False)  # the tensors that must be right

    @property
    def tensor_bytes(self) -> int:
        return 2 * self.batch * self.heads * self.seq * self.dim

    def __str__(self) -> str:
        heads = f"{self.batch * self.heads} heads, " * (self.batch * self.heads > 1)
        return f"{self.about} ({heads}seq {self.seq}, dim {self.dim}{', causal' * self.causal})"


@dataclass(frozen=True)
class WrongRow:
    """The first row of a result that is wrong."""

    head: int
    row: int
    o: list[float]
    due: list[float]
    rows: list[int]  # all that are wrong, in any head
    largest_error: float  # in any of them that is finite, relative to the row
    key_tile: int | None  # the first after which it is wrong, if that could be found
    factor: float | None  # what the row is too large by, if that is all that is wrong with it
    tensor: str  # O, dV, dK or dQ
    text: str  # for the student

    @property
    def is_finite(self) -> bool:
        return all(map(math.isfinite, self.o))


@dataclass(frozen=True)
class Result:
    """What a kernel made of a problem. If it has neither an error nor a wrong row, it is right."""

    problem: Problem
    error: str = ""  # a finding of the emulator, a crash or a hang
    error_id: str = ""  # such as "race/no-barrier" or "hang"
    wrong: WrongRow | None = None  # of the first tensor that is wrong
    wrong_tensors: tuple[str, ...] = ()
    count: Callable[[], Mapping[str, float]] = dict
    out: list[float] = field(default_factory=list)  # of a probe

    @cached_property
    def counts(self) -> Mapping[str, float]:
        """As in emulator/count_keys.h. They take a run of their own, and raise Failure if they cannot be trusted."""
        return self.count()

    @property
    def finding(self) -> str:
        """The kind of the error, such as "race"."""
        return self.error_id.partition("/")[0]


class Hint(NamedTuple):
    """The likely cause of a failure. Its id stays when its text is improved."""

    id: str
    text: str


@dataclass(frozen=True)
class Limit:
    """On one of the emulator's counts."""

    label: str
    count: str | Callable[[Result], float]
    hint: Hint
    least: float = 0
    most: float = math.inf


@dataclass(frozen=True)
class Counted:
    """The result must be right, and its counts within the limits."""

    problem: Problem
    limits: tuple[Limit, ...]


def counted(problem: Problem, *limits: Limit) -> Counted:
    return Counted(problem, limits)


ON_THE_HOST = Hint("on the host", "kernels must do the work, and not the host.")


class Failure(Exception):
    """Ends a task. `lines` are for the student."""

    def __init__(self, *lines: str, hint: Hint | None, finding: str = "") -> None:
        self.lines = [*lines, f"Likely cause: {hint.text}"] if hint else [*lines]
        self.ids = {name for name in (finding, hint and hint.id) if name}
