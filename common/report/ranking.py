"""Ranks a class's own kernels, from the results of ./run steps or of the capstone lab."""

from collections.abc import Iterator

from .columns import NOTHING, Name, Table, duration, number
from .pool import Pool, grouped
from .schema import Cell, Entry
from .style import STAGE_OF_STEP


def _seconds(entry: Entry) -> float | None:
    return None if entry.check == "failed" else entry.seconds


def _is_own(entry: Entry) -> bool:
    """Neither a step nor the yardstick, which runs one of the library's kernels."""
    return entry.name not in STAGE_OF_STEP and entry.runs in (None, entry.name)


def _line(place: int, file: str, cell: Cell, entry: Entry) -> list[str]:
    label = Name(entry.name + ("" if entry.exact else " *"))
    if not (seconds := _seconds(entry)):
        return [NOTHING, file, label, NOTHING, entry.check.replace("_", " "), NOTHING]
    steps = [(its, step.name) for step in cell.kernels if step.name in STAGE_OF_STEP and (its := _seconds(step))]
    beaten = min((step for step in steps if step[0] > seconds), default=(0, NOTHING))[1]
    return [str(place), file, label, Name(beaten), duration(seconds), number(entry.tflops or 0)]


def tables(pool: Pool) -> Iterator[Table]:
    """One for each card, timing and problem. A single result file has no ranking."""
    found = [
        (card.untuned, run.name, cell, entry)
        for card, runs in pool.cards.items()
        for run in runs
        for experiment, cell in run.cells
        for entry in cell.kernels
        if experiment == "steps" and run.header.backend == "gpu" and _is_own(entry)
    ]
    if len({file for _, file, _, _ in found}) < 2:
        return
    for (card, problem), its in grouped(found, lambda one: (one[0], one[2].problem)).items():
        its.sort(key=lambda one: _seconds(one[3]) or float("inf"))
        lines = [_line(place, *one[1:]) for place, one in enumerate(its, 1)]
        heads = ["Place", "Result file", "Kernel", "Fastest step that it beats", "Time", "TFLOP/s"]
        yield Table(heads, lines, f"{card}: {problem.text()}", labels=4)
