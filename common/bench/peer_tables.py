"""The tables of ./run peers: which problems and contenders each has, and how its results are shown."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import geometric_mean
from typing import NamedTuple

from . import _harness, problems
from .command_line import print_table
from .problems import Problem, Sizes
from .race import Row


class Figure(NamedTuple):
    title: str
    key: str  # of a contender's record
    style: str
    unit: float = 1


TFLOPS = Figure("TFLOP/s", "tflops", ".1f")
ERROR = Figure("relative error", "relative_error", ".1e")
MICROSECONDS = Figure("µs", "seconds", ".1f", 1e-6)
TOKENS = Figure("tokens per second", "tokens_per_second", ",.0f")
PEAK = Figure("peak MiB, with all inputs and outputs", "peak_bytes", ",.0f", 2**20)
BANDWIDTH = Figure("TB/s of K and V", "bytes_per_second", ".2f", 1e12)

LABELS: dict[str, Callable[[Problem], object]] = {
    "model": lambda p: p.model,
    "input": lambda p: p.file or p.inputs,
    "pass": lambda p: "backward" if p.backward else "forward",
    "batch": lambda p: p.batch,
    "heads": lambda p: p.heads,
    "dim": lambda p: p.dim,
    "causal": lambda p: "yes" if p.causal else "no",
    "seq": lambda p: f"{p.seq:,}",
    "keys": lambda p: f"{p.seq_k:,}",
    "window": lambda p: f"{p.window[0] + 1:,}" if p.window else "none",
    "sequences": lambda p: len(p.packed),
}


@dataclass(frozen=True)
class Table:
    title: str
    problems: Callable[[str, Sizes, Sizes], list[Problem]]
    labels: str  # keys of LABELS
    figures: Sequence[Figure] = (TFLOPS,)
    kernels: str = "stage2 stage3/ilp stage3"
    has_backward: bool = True


_SOURCE = "input batch heads dim causal seq"
TABLES = {
    "host": Table("The cost of a call on the host", problems.host, "", kernels="", has_backward=False),
    "long": Table("Long context, causal, 16 heads of 128", problems.long, "seq", [TOKENS, PEAK]),
    "grid": Table("The paper grid", problems.grid, "dim causal seq"),
    "headline": Table(
        "The paper grid's longest problems, with no mask", problems.headline, "dim seq", kernels="stage3"
    ),
    "quantising": Table(
        "Our kernels with fp8=True, and the peers in 16 bits",
        problems.quantising,
        "dim causal seq",
        [TFLOPS, ERROR],
        kernels="stage3",
        has_backward=False,
    ),
    "short": Table("Models with short sequences", problems.short, "pass model dim causal seq", kernels="stage3"),
    "models": Table("Models with long sequences", problems.models, "model dim causal seq", has_backward=False),
    "features": Table(
        "A bias, soft-capping, sinks and a narrower V",
        problems.features,
        "pass model",
        [MICROSECONDS],
        kernels="stage3",
    ),
    "inputs": Table("Other inputs", problems.inputs, _SOURCE, [TFLOPS, ERROR]),
    "window": Table("Causal windows", problems.window, "dim seq window", kernels="stage3"),
    "packed": Table("Packed sequences", problems.packed, "dim causal seq sequences", kernels="stage3"),
    "dropout": Table("Dropout of 0.1", problems.dropout, "pass dim causal seq", kernels="stage3"),
    "deterministic": Table("The deterministic mode", problems.deterministic, "dim causal seq", kernels="stage3"),
    "decode": Table(
        "Decoding, one query, 32 heads on 8, dim 128",
        problems.decode,
        "batch keys",
        [MICROSECONDS, BANDWIDTH],
        kernels="stage3",
        has_backward=False,
    ),
    "files": Table("Saved inputs", lambda *_: [], _SOURCE, [TFLOPS, ERROR]),
}


def print_results(table: Table, rows: Sequence[Row], ours: Sequence[str]) -> None:
    """The rows are of one type. The last of `ours` is compared with each row's fastest peer."""
    title = f"{table.title}, {rows[0].problem.dtype}" + ", backward pass" * all(row.problem.backward for row in rows)
    notes = list(_notes(rows))
    if table is TABLES["host"]:
        [row] = rows
        pytorch = next(iter(row.results))
        lines = [
            {"function": name, "µs": cell} | _speedup_cells("speedup", _speedup(row, name, [pytorch]))
            for name, cell in _cells(row, MICROSECONDS).items()
        ]
        return print_table(title, lines, notes)

    speedups = [_speedup(row, ours[-1], row.results.keys() - ours) if ours else None for row in rows]
    if values := [speedup[0] for speedup in speedups if speedup]:
        summary = f"{geometric_mean(values):.3f}× in the geometric mean, and {min(values):.2f}× at worst"
        notes[:0] = [f"{ours[-1]} over the fastest peer: {summary}.", _harness.MARGIN_LEGEND.strip()]
    for figure in table.figures:
        cells = [_cells(row, figure) for row in rows]
        blanks = {name: "-" for each in cells for name in each}
        lines = [
            {label: str(LABELS[label](row.problem)) for label in table.labels.split()}
            | (blanks | each)
            | ({"MHz": _clock(row, ours[-1])} if ours and figure is table.figures[0] else {})
            | (_speedup_cells("vs peers", speedup) if values and figure is table.figures[0] else {})
            for row, each, speedup in zip(rows, cells, speedups, strict=True)
        ]
        print_table(f"{title}: {figure.title}", lines, notes if figure is table.figures[-1] else ())


def _cells(row: Row, figure: Figure) -> dict[str, str]:
    return {
        record["name"] + ("" if record["exact"] else " (inexact)"): record["check"].replace("_", " ")
        if figure.key not in record
        else format(record[figure.key] / figure.unit, figure.style)
        for record in row.record["kernels"]
    }


def _clock(row: Row, name: str) -> str:
    return next((str(record.get("clock_mhz", "")) for record in row.record["kernels"] if record["name"] == name), "")


def _speedup(row: Row, name: str, others: Sequence[str] | set[str]) -> tuple[float, str, str] | None:
    timings = {each: timing for each, result in row.results.items() if (timing := result.rung.timing)}
    rivals = [timings[other] for other in others if other in timings and other != name]
    return _harness.speedup(timings[name], min(rivals, key=lambda t: t.median)) if rivals and name in timings else None


def _speedup_cells(title: str, speedup: tuple[float, str, str] | None) -> dict[str, str]:
    return {title: speedup[1], "": speedup[2]} if speedup else {title: "", "": ""}


def _notes(rows: Sequence[Row]) -> Iterator[str]:
    records = [record for row in rows for record in row.record["kernels"]]
    for name in dict.fromkeys(record["name"] for record in records):
        runs = [record.get("runs", "-") for record in records if record["name"] == name]
        if set(runs) - {name, "-"}:
            spans = [(each, len(list(same))) for each, same in groupby(runs)]
            listed = "; ".join(each + f" ({count} rows)" * (count > 1) for each, count in spans) + ", row by row"
            yield f"{name} ran as {runs[0] if len(spans) == 1 else listed}."
    yield from (f"{r['name']}: {text}" for r in records for text in (r.get("reason"), r.get("remark")) if text)
    for row in rows:
        yield from (f"Warning at {_harness.problem_text(row.problem)}: {text}." for text in row.record["warnings"])
