"""Ranks a class's own kernels, from the results of ./run steps or of the capstone lab."""

from collections.abc import Iterator
from dataclasses import dataclass

from .columns import NOTHING, Name, Table, duration, number, times
from .pool import Card, Pool, grouped
from .schema import Cell, Entry
from .style import STAGE_OF_STEP

BASE = "05_async"  # FlashAttention-2, which every card can run


def _seconds(entry: Entry) -> float | None:
    return None if entry.check == "failed" else entry.seconds


def _is_own(entry: Entry) -> bool:
    """Neither a step nor the yardstick, which runs one of the library's kernels."""
    return entry.name not in STAGE_OF_STEP and entry.runs in (None, entry.name)


@dataclass(frozen=True)
class Racer:
    card: Card
    file: str
    cell: Cell
    entry: Entry

    @property
    def steps(self) -> dict[str, float]:
        """The times of the steps in the same run."""
        return {step.name: its for step in self.cell.kernels if step.name in STAGE_OF_STEP and (its := _seconds(step))}

    @property
    def field(self) -> str:
        """Those that it can be compared with. Without step 05, that is only the same card."""
        return ", ".join(filter(None, ["All cards", self.card.timing])) if BASE in self.steps else str(self.card)

    @property
    def speed(self) -> float:
        """Over step 05, if that was timed. It is 0 for a kernel with no time."""
        return self.steps.get(BASE, 1) / (_seconds(self.entry) or float("inf"))

    def line(self, place: int) -> list[str]:
        who = [self.file, self.card.name, Name(self.entry.name + ("" if self.entry.exact else " *"))]
        if not (seconds := _seconds(self.entry)):
            return [NOTHING, *who, NOTHING, NOTHING, self.entry.check.replace("_", " "), NOTHING]
        beaten = min(((its, name) for name, its in self.steps.items() if its > seconds), default=(0, NOTHING))[1]
        ratio = times(self.speed) if BASE in self.steps else NOTHING
        return [str(place), *who, Name(beaten), ratio, duration(seconds), number(self.entry.tflops or 0)]


def tables(pool: Pool) -> Iterator[Table]:
    """One for each timing and problem. A single result file has no ranking."""
    racers = [
        Racer(card.untuned, run.name, cell, entry)
        for card, runs in pool.cards.items()
        for run in runs
        for experiment, cell in run.cells
        for entry in cell.kernels
        if experiment == "steps" and run.header.backend == "gpu" and _is_own(entry)
    ]
    if len({racer.file for racer in racers}) < 2:
        return
    heads = ["Place", "Result file", "Card", "Kernel", "Fastest step that it beats", "Over step 05", "Time", "TFLOP/s"]
    for (field, problem), its in grouped(racers, lambda racer: (racer.field, racer.cell.problem)).items():
        lines = [racer.line(place) for place, racer in enumerate(sorted(its, key=lambda racer: -racer.speed), 1)]
        yield Table(heads, lines, f"{field}: {problem.text()}", labels=5)
