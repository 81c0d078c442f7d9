"""The files of docs/results, and the rows that a piece's arguments pick from them."""

from collections.abc import Sequence
from pathlib import Path

from .. import RefusedError
from ..files import Run, read
from ..pool import Pool, Row
from ..schema import Problem
from .ncu import read_ncu


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._runs: dict[str, list[Run]] = {}

    def runs(self, source: str) -> list[Run]:
        """A source is a file's name without .json, or `ncu` for all of Nsight Compute's."""
        name = source.partition("/")[0]
        if name not in self._runs:
            self._runs[name] = read_ncu(self.folder) if name == "ncu" else [read(self.folder / f"{name}.json")]
        return self._runs[name]

    def pool(self, *sources: str) -> Pool:
        return Pool(run for source in sources for run in self.runs(source))

    def rows(self, source: str, words: Sequence[str] = ()) -> list[Row]:
        """`source` may end in /experiment. A word is a filter, such as dim=64, or a kernel, in the order wanted."""
        experiment = source.partition("/")[2]
        rows = [row for row in self.pool(source).rows if experiment in ("", row.experiment)]
        for word in words:
            rows = [row for row in rows if "=" not in word or _matches(row.problem, *word.split("=", 1))]
        if not rows:
            raise RefusedError(f"{source} has no such problem")
        return [row for word in words if "=" not in word for row in _named(rows, word)] or rows

    def names(self, source: str, listed: str, filters: Sequence[str] = ()) -> list[str]:
        """The kernels of a list with commas, in which `peers` stands for every peer that has a time."""
        rows = self.rows(source, filters)
        peers = list(dict.fromkeys(row.name for row in rows if row.tflops and not row.name.startswith("stage")))
        return [name for word in listed.split(",") for name in (peers if word == "peers" else [word])]


def _named(rows: list[Row], name: str) -> list[Row]:
    found = [row for row in rows if row.name == name] or [row for row in rows if row.entries[0].name == name]
    if not found:
        raise RefusedError(f"there is no row for {name}")
    return found


def facts_of(problem: Problem) -> dict[str, object]:
    """What a filter can ask for."""
    return {
        "dtype": problem.dtype,
        "pass": "backward" if problem.backward else "forward",
        "dim": problem.dim,
        "causal": "yes" if problem.causal else "no",
        "batch": problem.batch,
        "seq": problem.seq_q,
        "keys": problem.seq_k,
        "window": problem.window[0] + 1 if problem.window else "none",
        "sigma": f"{problem.sigma or 0:g}",
        "input": problem.input or "normal",
    }


def _matches(problem: Problem, key: str, wanted: str) -> bool:
    if key not in (facts := facts_of(problem)):
        raise RefusedError(f"there is no filter {key}")
    fact = str(facts[key])
    return any(part in fact for part in wanted.split(",")) if key == "input" else wanted == fact
