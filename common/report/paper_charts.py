"""The charts and tables of ./run paper's experiments."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import geometric_mean

from .charts import Axis, Bar, Bars, Guide, Lines, Series, Timeline, merged
from .columns import COLUMNS, NOTHING, Name, Table, times
from .pool import Pool, Row, grouped, ratios
from .timing_charts import card_title, cells, in_order, rate_bars

PAPER_RMSE = 1e-3


def baselines(rows: Sequence[Row]) -> dict[str, str]:
    """Each kernel that tensorizes, and the same schedule without. Older files have no control but stage 2."""
    control = "stage3/ilp-vector" if any(row.name == "stage3/ilp-vector" for row in rows) else "stage2"
    on_mma_sync = dict.fromkeys(["stage3/ilp-published", "stage3/ilp-paper", "stage3/ilp-sum", "stage3/ilp"], control)
    return on_mma_sync | {
        "stage3/tlp-paper": "stage3/tlp-vector",
        "stage3/tlp": "stage3/tlp-deferred",
        "stage3/tlp-cast": "stage3/tlp",
    }


def _short(name: str) -> str:
    return name.removeprefix("stage3/")


def speedups(pool: Pool) -> Iterator[Bars]:
    runs = grouped(pool.select("throughput"), lambda row: (row.card, row.problem.dtype, row.problem.input))
    for (_, dtype, inputs), rows in runs.items():
        bars: list[Bar | str] = []
        for name, baseline in baselines(rows).items():
            by_dim = grouped(rows, lambda row: row.problem.dim).items()
            found = {dim: each for dim, its in by_dim if (each := ratios(its, "tflops", name, [baseline]))}
            bars += [f"{_short(name)} over {_short(baseline)}"] * bool(found)
            for dim, each in found.items():
                mean = geometric_mean(each)
                bars.append(Bar(f"dim {dim}", name, mean, times(mean), (min(each), max(each))))
        if bars:
            yield Bars(
                card_title(rows), f"{dtype}, the paper grid" + f", {inputs}" * bool(inputs), "speedup", bars, mark=1
            )


def ablations(pool: Pool) -> Iterator[Bars]:
    for rows in cells(pool.select("ablation")):
        bars: list[Bar | str] = []
        for heading, schedule in grouped(rows, lambda row: "On wgmma" if "/tlp" in row.name else "On mma.sync").items():
            its = rate_bars(schedule, next((row for row in schedule if row.tflops), None))
            bars += [heading] * bool(its) + [replace(bar, label=_short(bar.label)) for bar in its]
        if bars:
            yield Bars(card_title(rows), rows[0].problem.text(), "TFLOP/s (and speedup over the group's first)", bars)


def intervals(pool: Pool) -> Iterator[Bars]:
    for rows in cells(pool.select("interval")):
        shares = [(row, share) for row in rows if (share := row.get("vector_interval")) is not None]
        bars = [Bar(row.label, row.name, 100 * share, COLUMNS["interval"].of(row)) for row, share in shares]
        if bars:
            yield Bars(card_title(rows), rows[0].problem.text(), "vector interval, % of the loop's cycles", bars)


def timelines(pool: Pool) -> Iterator[Timeline]:
    """Timelines have no median, so each is the first run's."""
    for rows in cells(pool.select("interval")):
        drawn = [(row.name, next((e.timeline for e in row.entries if e.timeline), None)) for row in rows]
        if kernels := [(name, spans) for name, spans in drawn if spans]:
            yield Timeline(str(rows[0].card), rows[0].problem.text(), kernels)


def _gave_nan(row: Row) -> bool:
    """JSON has no NaN, so such a kernel is one that ran and has no error."""
    return row.get("relative_error") is None and row.entries[0].check != "skipped"


def _against_sigma(rows: Sequence[Row], key: str) -> list[Series]:
    def value(row: Row) -> float | None:
        return math.inf if key != "fallback_share" and _gave_nan(row) else row.get(key)

    measured = [row for row in in_order(rows) if value(row) is not None]
    return [
        Series(its[0].label, name, sorted((row.problem.sigma or 0, value(row) or 0) for row in its))
        for name, its in grouped(measured, lambda row: row.name).items()
    ]


def accuracy(pool: Pool) -> Iterator[Lines]:
    x = Axis("σ of the outliers", "steps")
    for (card, problem), rows in grouped(pool.select("outliers"), lambda r: (str(r.card), r.problem.text())).items():
        sigmas = [row.problem.sigma or 0 for row in rows]
        claim = Guide("the paper's bound", (min(sigmas), PAPER_RMSE), (max(sigmas), PAPER_RMSE))
        if series := merged(_against_sigma(rows, "rmse"), 0.25):
            yield Lines(card, problem, x, Axis("RMSE against float64", "log"), series, [claim])
        if series := merged(_against_sigma(rows, "relative_error"), 0.25):
            yield Lines(card, problem, x, Axis("relative L2 error", "log"), series)
        if series := _against_sigma(rows, "fallback_share"):
            yield Lines(card, problem, x, Axis("tiles that fall back", "percent"), series)


def _error(row: Row) -> str:
    return "NaN" if _gave_nan(row) else COLUMNS["error"].of(row)


def input_tables(pool: Pool) -> Iterator[Table]:
    """The relative error of each kernel on each kind of input, and how often the fallback ran."""
    fallback = COLUMNS["fallback"].of
    shapes = grouped(pool.select("inputs"), lambda row: (row.card, replace(row.problem, input=None)))
    for (card, problem), rows in shapes.items():
        inputs = list(dict.fromkeys(row.problem.input or "" for row in rows))
        lines, fallbacks = [], []
        for its in grouped(in_order(rows), lambda row: row.name).values():
            on = {row.problem.input or "": row for row in its}
            errors, shares = ([cell(on[i]) if i in on else NOTHING for i in inputs] for cell in (_error, fallback))
            if set(errors) != {NOTHING}:
                lines.append([Name(its[0].label), *errors])
            if set(shares) != {NOTHING}:
                fallbacks.append([f"Fallbacks of {_short(its[0].name)}", *shares])
        yield Table(["Kernel", *inputs], lines + fallbacks, f"{card}: relative error, {problem.text()}")
