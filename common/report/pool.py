"""Puts together what several files measured: one row for each card, experiment, problem and kernel."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from posixpath import basename
from statistics import geometric_mean, median
from typing import TypeVar

from .files import Run
from .schema import Entry, Header, Problem

K = TypeVar("K", bound=Hashable)
T = TypeVar("T")
UNTIMED = ("outliers", "inputs")  # experiments whose rows do not depend on their file's timing


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """In the order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


@dataclass(frozen=True)
class Card:
    """A model of card, and how it was used. Runs are pooled only if all of this is the same."""

    name: str
    tiles: str = ""  # a label for one set of tuned tiles
    timing: str | None = None

    def __str__(self) -> str:
        return ", ".join(filter(None, [self.name, self.tiles, self.timing]))

    @property
    def untuned(self) -> "Card":
        """For what tuning does not change: a user's own kernel, and the ceilings."""
        return replace(self, tiles="")


@dataclass
class Row:
    card: Card
    experiment: str
    problem: Problem
    name: str
    entries: list[Entry] = field(default_factory=list)  # one for each run

    @property
    def label(self) -> str:
        return self.name + ("" if all(entry.exact for entry in self.entries) else " *")

    @property
    def failures(self) -> int:
        return sum(entry.check == "failed" for entry in self.entries)

    @property
    def status(self) -> str:
        """Why there is no time."""
        return "failed" if self.failures else self.entries[0].check.replace("_", " ")

    def values(self, key: str) -> list[float]:
        found = (getattr(entry, key, entry.counters.get(key)) for entry in self.entries)
        return [value for value in found if value is not None]

    def get(self, key: str) -> float | None:
        """The median over the runs, so that one throttled laptop does not move a class's figure."""
        values = self.values(key)
        return median(values) if values else None

    @property
    def tflops(self) -> float:
        """0 if it has no time."""
        return self.get("tflops") or 0

    def tflops_range(self) -> tuple[float, float] | None:
        """From the slowest round of any run to the fastest."""
        rates = [
            entry.tflops * entry.seconds / (seconds or entry.seconds)
            for entry in self.entries
            if entry.tflops and entry.seconds
            for seconds in (entry.seconds, entry.seconds_min, entry.seconds_max)
        ]
        return (min(rates), max(rates)) if rates else None


def speedups(row: Row, base: Row) -> list[tuple[float, float | None]]:
    """Each run's speedup over `base`, with its margin. Older files have no paired rounds, and give the plain ratio."""

    def stored(later: Row, earlier: Row) -> list[tuple[float, float | None]]:
        names = {entry.name for entry in earlier.entries}
        return [(e.speedups[name], e.margins.get(name)) for e in later.entries for name in names & e.speedups.keys()]

    paired = stored(row, base) + [(1 / speedup, margin) for speedup, margin in stored(base, row)]
    return paired or [(row.tflops / base.tflops, None)]


def ratios(rows: Iterable[Row], key: str, name: str, others: Sequence[str]) -> list[float]:
    """A kernel's figure over the largest of the others', on each problem that it and one of them have.

    For "tflops" that is the speedup from paired rounds, as the commands print it.
    """
    found = []
    for cell in grouped(rows, lambda row: (row.card, row.experiment, row.problem)).values():
        named = {row.name: row for row in cell}
        values = {row.name: value for row in cell if (value := row.get(key))}
        best = max((other for other in others if other in values), key=values.__getitem__, default=None)
        if name not in values or best is None:
            continue
        if key == "tflops":
            found.append(median(speedup for speedup, _ in speedups(named[name], named[best])))
        else:
            found.append(values[name] / values[best])
    return found


def mean_tflops(rows: Iterable[Row]) -> float:
    return geometric_mean(row.tflops for row in rows)


class Pool:
    def __init__(self, runs: Iterable[Run], left_out: Iterable[str] = ()) -> None:
        self._left_out = list(left_out)
        copies = grouped(runs, lambda run: run.digest or run.name).values()
        self.runs = [same[0] for same in copies]
        self._repeats = [(run, same[0]) for same in copies for run in same[1:]]
        tuned = dict.fromkeys(run.header.tuned_tiles for run in self.runs if run.header.tuned_tiles)
        self._tile_labels = {tiles: "tuned tiles" + f" {i}" * (len(tuned) > 1) for i, tiles in enumerate(tuned, 1)}
        self.cards = grouped(sorted(self.runs, key=lambda run: run.header.backend != "gpu"), self._card_of)

        rows: dict[tuple[Card, str, Problem, str], Row] = {}
        for card, its_runs in self.cards.items():
            for experiment, cell in (pair for run in its_runs for pair in run.cells):
                its_card = replace(card, timing=None) if experiment in UNTIMED else card
                for entry in cell.kernels:
                    key = (its_card, experiment, cell.problem, _name_of(entry))
                    rows.setdefault(key, Row(*key)).entries.append(_without_failed_time(entry))
        self.rows = sorted(rows.values(), key=_plainest_first)

    def _card_of(self, run: Run) -> Card:
        header = run.header
        return Card(self._name_of_card(header), self._tile_labels.get(header.tuned_tiles or "", ""), header.timing)

    def _name_of_card(self, header: Header) -> str:
        """A card that ran code for an older one is not pooled with itself at its best."""
        if header.backend == "emulator":
            return "Emulator" + (f" as {header.arch}" if header.arch else "")
        archs = [other.header.arch or "" for other in self.runs if other.header.gpu == header.gpu]
        older = header.arch and header.arch != max(archs, key=lambda arch: (len(arch), arch))
        return (header.gpu or "Unnamed GPU") + (f", {header.arch} code" if older else "")

    def select(self, *experiments: str) -> list[Row]:
        return [row for row in self.rows if row.experiment in experiments]

    def ceilings(self, card: Card) -> dict[str, float]:
        runs = (run for other, its in self.cards.items() if other.untuned == card.untuned for run in its)
        rates = grouped((pair for run in runs for pair in run.ceilings.items()), lambda pair: pair[0])
        return {name: median(rate for _, rate in pairs) for name, pairs in rates.items()}

    def notes(self) -> Iterator[str]:
        """What a reader must know before trusting the figures."""
        for cause in self._left_out:
            yield f"Left out: {cause}."
        if {card.timing for card in self.cards} >= {"burst", "sustained"}:
            yield "Some files hold burst timings, and others sustained timings. The two are never pooled or compared."
        for tiles, label in self._tile_labels.items():
            files = ", ".join(run.name for run in self.runs if run.header.tuned_tiles == tiles)
            yield f"Kept apart as “{label}”: {files}. The tiles, from ./run tune, are: {tiles}"
        for run, first in self._repeats:
            yield f"{run.name} is the same as {first.name}, and counts once."
        for run in self.runs:
            if not run.header.complete:
                yield f"{run.name} is from a run that was cut short."
            if warnings := [f"{cell.problem.text()}: {text}" for _, cell in run.cells for text in cell.warnings]:
                more = f" There are {len(warnings) - 1} more warnings." * (len(warnings) > 1)
                yield f"{run.name} has a warning at {warnings[0]}.{more}"
            failed = (
                (cell.problem, entry) for _, cell in run.cells for entry in cell.kernels if entry.check == "failed"
            )
            for name, failures in grouped(failed, lambda pair: pair[1].name).items():
                problem, entry = failures[0]
                more = f" and {len(failures) - 1} more" if len(failures) > 1 else ""
                reason = entry.reason or "no reason is given"
                yield f"{run.name}: {name} failed its check, and has no time, at {problem.text()}{more}: {reason}"
        tensor_files = sorted({path for run in self.runs for path in run.tensor_files})
        for paths in grouped(tensor_files, basename).values():
            if len(paths) > 1:
                yield f"{', '.join(paths)} have the same name, so they count as the same input."
        for card, runs in self.cards.items():
            measured = (((name, cell.problem), run.header.commit) for run in runs for name, cell in run.cells)
            if any(len(set(same)) > 1 for same in grouped(measured, lambda pair: pair[0]).values()):
                yield f"The runs that are pooled for {card} are from different commits, so their kernels may differ."


def _plainest_first(row: Row) -> tuple[bool, bool]:
    """Whatever the files are called, a section starts with the forward pass in fp16."""
    return row.problem.backward, row.problem.dtype != "fp16"


def _name_of(entry: Entry) -> str:
    """stage3 counts as the kernel that it stood for."""
    return entry.runs if entry.runs and entry.runs.startswith(entry.name + "/") else entry.name


def _without_failed_time(entry: Entry) -> Entry:
    return (
        replace(entry, seconds=None, tflops=None, tokens_per_second=None, bytes_per_second=None)
        if entry.check == "failed"
        else entry
    )
