"""The charts and tables of ./run steps: times from a GPU, and counts from the emulator."""

import re
from collections.abc import Iterator, Sequence

from .charts import Bar, Bars
from .columns import COLUMNS, Name, Table, kernel_table, number, speedup_text
from .pool import Pool, Row, grouped
from .style import STAGE_OF_STEP
from .timing_charts import card_title, cells

COUNTS = {
    "read": "MiB read from global memory",
    "shared-accesses": "warp-wide accesses",
    "conflicts": "extra passes through the banks",
    "mmas": "mma.sync and wgmma instructions",
    "shuffles": "warp-wide shuffles",
    "barriers": "warp-wide __syncthreads calls",
    "overlapped-reads": "shared reads during a cp.async",
    "overlapped-exp2s": "exponentials during a wgmma",
}


def _is_yardstick(row: Row) -> bool:
    """A file runs itself, and stage3 runs one of the library's kernels."""
    return row.entries[0].runs not in (None, row.entries[0].name)


def _races(pool: Pool) -> Iterator[list[Row]]:
    """For each card and problem: the steps in order, then other files, then the yardstick."""
    for rows in cells(pool.select("steps")):
        steps = sorted((row for row in rows if row.name in STAGE_OF_STEP), key=lambda row: row.name)
        yield steps + sorted((row for row in rows if row.name not in STAGE_OF_STEP), key=_is_yardstick)


def _gain(row: Row) -> tuple[str, str] | None:
    """The gain, and the step that it is over. Runs of different files may differ in that step, so most runs decide."""
    gains = [
        ((e.speedup_over_previous, e.speedup_over_previous_margin), e.starts_from)
        for e in row.entries
        if e.speedup_over_previous and e.starts_from
    ]
    if not gains:
        return None
    start, same = max(grouped(gains, lambda pair: pair[1]).items(), key=lambda group: len(group[1]))
    return speedup_text([gain for gain, _ in same]), start


def _bar(row: Row, value: float | None, text: str) -> Bar:
    """A row with no value keeps its place, and gives the first clause of its reason."""
    look = row.name if _is_yardstick(row) else STAGE_OF_STEP.get(row.name, "plain")
    if value is None:
        reason = next((entry.reason for entry in row.entries if entry.check == row.status), None)
        return Bar(row.label, look, 0, row.status + (f": {re.split('[,;] ', reason)[0]}" if reason else ""))
    return Bar(row.label, look, value, text, row.tflops_range())


def _heading(row: Row) -> str:
    if _is_yardstick(row):
        return "The yardstick: the library's stage 3"
    return STAGE_OF_STEP.get(row.name, "Other files").replace("stage", "Stage ")


def _rate_bar(row: Row) -> Bar:
    text = number(row.tflops)
    if found := _gain(row):
        gain, start = found
        short = start[:2] if start in STAGE_OF_STEP else start[:9] + "…" * (len(start) > 9)
        text += f"  ({gain} over {short})"
    return _bar(row, row.get("tflops"), text)


def rates(pool: Pool) -> Iterator[Bars]:
    for rows in _races(pool):
        if any(row.tflops for row in rows):
            bars: list[Bar | str] = []
            for heading, its in grouped(rows, _heading).items():
                bars += [heading, *map(_rate_bar, its)]
            yield Bars(card_title(rows), rows[0].problem.text(), "TFLOP/s (and gain over an earlier step)", bars)


def counts(pool: Pool) -> Iterator[Bars]:
    """A count that is 0 for every file has no chart."""
    for rows in _races(pool):
        for name, axis in COUNTS.items():
            column = COLUMNS[name]
            values = [row.get(column.key) for row in rows]
            if any(values):
                unit, axis = (2**20, axis) if name == "read" else (1000, f"thousands of {axis}")
                bars = [_bar(row, n and n / unit, column.of(row)) for row, n in zip(rows, values, strict=True)]
                yield Bars(column.title, f"{card_title(rows)}: {rows[0].problem.text()}", axis, bars)


def with_gains(table: Table, rows: Sequence[Row]) -> Table:
    """Adds two columns to a table that has a line for each of `rows`."""
    gains = [[found[0], Name(found[1])] if (found := _gain(row)) else ["", ""] for row in rows]
    lines = [[*line, *gain] for line, gain in zip(table.lines, gains, strict=True)]
    return Table([*table.heads, "Gain", "Over"], lines, table.title)


def tables(pool: Pool) -> Iterator[Table]:
    for rows in _races(pool):
        title = f"{card_title(rows)}: {rows[0].problem.text()}"
        if any(row.tflops for row in rows):
            clock = ["clock"] * any(row.get("clock_mhz") for row in rows)
            yield with_gains(kernel_table(rows, ["error", "time", "spread", *clock, "tflops"], title), rows)
        else:
            yield kernel_table(rows, ["error", *COUNTS], title)
