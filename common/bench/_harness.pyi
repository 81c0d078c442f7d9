"""The C++ harness, from harness.cpp. Tensors are contiguous and on the CPU. With `gpu` False the emulator is meant.

A `problem` is a Problem of problems.py.
"""

from collections.abc import Callable, Sequence
from enum import Enum
from pathlib import Path
from typing import TypeVar

from torch import Tensor

_Result = TypeVar("_Result")

GRID_TIME_LIMIT: float
MARGIN_LEGEND: str

class Verdict:
    failed: bool
    worst_head: float
    allowance_used: float

class Pace(Enum):
    burst = 0
    sustained = 1

class TimingPlan:
    pace: Pace
    def __init__(self, pace: Pace, time_limit: float, /) -> None: ...

class Reading:
    seconds: float
    def __init__(self, seconds: float, /) -> None: ...

class Timing:
    median: float

class Rung:
    skipped: str  # why our kernel refuses the problem
    workspace_bytes: int
    runs: str
    verdict: Verdict | None
    timing: Timing | None

class Referee:
    """Makes a problem's inputs, and checks what contenders make of them."""

    def __init__(self, problem: object, gpu: bool, /) -> None: ...
    def tensors(self) -> list[tuple[Tensor, float]]:
        """The bits, as int16, and the descale of q, k and v. A backward pass adds dO for timing and dO for checking."""
    def bias(self) -> list[float]: ...
    def sinks(self) -> list[float]: ...
    def rung(self, name: str, ours: bool, /) -> Rung: ...
    def use_dropout_seed(self, seed: int | None) -> None:
        """The checks expect no dropout until they are given a seed."""
    def verdict(self, rung: Rung, results: Sequence[Tensor], /) -> Verdict:
        """The results are O, or O, dQ, dK, dV and the gradient of any bias."""
    def record(self, rungs: Sequence[Rung], /) -> str:
        """JSON, as for one cell of a sweep."""

def check_causal(
    qkvo: Sequence[Tensor], scale: float | None, key_start: Sequence[int], descales: Sequence[Sequence[float]]
) -> Verdict:
    """`key_start` is empty, or has each query's first key."""

def count_paths(work: Callable[[], _Result], /) -> tuple[_Result, dict[str, int]]:
    """Also gives how often the softmaxes that `work` ran on the emulator left their fast paths."""

def problem_text(problem: object, /) -> str: ...
def describe_file(problem: object, /) -> tuple[int, int, int, int, int, list[str]]:
    """The batch, heads, seq_q, seq_k and dim of the problem's file, and notes for the user."""

def paper_grid(dims: Sequence[int], lengths: Sequence[int], /) -> list[tuple[int, int, int, int, bool]]:
    """Batch, heads, seq, dim and causal. With no lengths it takes the paper's."""

def rotated_copies(input_bytes: int, cache_bytes: int, /) -> int: ...
def pace_text(pace: Pace, /) -> str: ...
def time_on_gpu(rest_seconds: float, enqueue: Callable[[], object], /) -> Reading:
    """Lets the card rest, and then times what `enqueue` puts on the default stream."""

def time_in_rounds(
    contenders: Sequence[Callable[[float, int], Reading]], plan: TimingPlan, gpu: bool, /
) -> list[Timing]:
    """A contender is told how long to rest, and how many calls to time together."""

def speedup(kernel: Timing, baseline: Timing, /) -> tuple[float, str, str]:
    """The speedup, and it and its margin as text."""

def count_from(text: str, least: int = 1) -> int: ...
def number_from(text: str, /) -> float: ...
def names_from(text: str, /) -> list[str]: ...
def dtype_from(text: str, /) -> str: ...
def machine_text(gpu: bool, /) -> str: ...
def table_text(titles: Sequence[str], rows: Sequence[Sequence[str]], /) -> str: ...
def check_output(json: str, inputs: Sequence[Path | str], /) -> None: ...
def check_layer_output(path: Path, /) -> None: ...
def write_atomically(path: Path | str, contents: bytes, /) -> None: ...
def document(command: str, contents: bytes, gpu: bool, pace: Pace | None) -> str:
    """A whole result file: the schema and the machine, and then the keys of `contents`, which is JSON."""

def with_dash_as_stdout(work: Callable[[], bool], /) -> bool: ...
