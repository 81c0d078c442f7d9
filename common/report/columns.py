"""How each figure is named and written, on the page and in the docs alike."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

from .pool import Row, speedups
from .schema import Model

NOTHING = "–"


def number(value: float) -> str:
    """Three digits, as the program prints them."""
    if not 1e-6 < abs(value) < 1e15:
        return f"{value:.3g}"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value) * 1.0005)))}f}"  # 9.996 rounds to 10.0


def times(value: float) -> str:
    return (f"{value:.2f}" if value < 1 else number(value)) + "×"


def speedup_text(runs: Sequence[tuple[float, float | None]]) -> str:
    """The median of the runs' speedups. One run has its margin, and "noise" says that most intervals include 1."""
    noisy = sum(margin is not None and max(speedup, 1 / speedup) <= 1 + margin for speedup, margin in runs)
    margin = f" ±{runs[0][1]:.1%}" if len(runs) == 1 and runs[0][1] is not None else ""
    return times(median(speedup for speedup, _ in runs)) + margin + " noise" * (2 * noisy > len(runs))


def size(value: float) -> str:
    if value < 1024:
        return f"{value:.0f} B" if value else "0"
    power = min(int(math.log2(value) // 10), 4)
    return f"{number(value / 1024**power)} {'KMGT'[power - 1]}iB"


def duration(seconds: float) -> str:
    factor, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{number(seconds * factor)} {unit}"


def ceiling(name: str, rate: float) -> str:
    unit = "TFLOP/s" if name.endswith("flops") else "TB/s" if "bytes" in name else "trillion/s"
    return f"{number(rate / 1e12)} {unit}"


CEILINGS = {
    "memory_bytes_per_second": "memory",
    "fp32_flops": "fp32",
    "exp2_per_second": "exp2",
    "mma_tf32_flops": "mma.sync TF32",
    "mma_fp16_flops": "mma.sync fp16",
    "wgmma_fp16_flops": "wgmma fp16",
    "wgmma_fp8_flops": "wgmma FP8",
}


@dataclass(frozen=True)
class Column:
    title: str
    key: str  # of an Entry, or of its counters
    write: Callable[[float], str]

    def of(self, row: Row) -> str:
        value = row.get(self.key)
        return NOTHING if value is None else self.write(value)


COLUMNS = {
    "tflops": Column("TFLOP/s", "tflops", number),
    "time": Column("Time", "seconds", duration),
    "bandwidth": Column("TB/s", "bytes_per_second", lambda rate: f"{rate / 1e12:.2f}"),
    "spread": Column("Spread", "spread", "{:.1%}".format),
    "clock": Column("Clock", "clock_mhz", "{:,.0f} MHz".format),
    "error": Column("Relative error", "relative_error", "{:.1e}".format),
    "rmse": Column("RMSE", "rmse", "{:.1e}".format),
    "workspace": Column("Extra memory", "workspace_bytes", size),
    "peak": Column("Peak memory", "peak_bytes", size),
    "read": Column("Read", "global_bytes_read", size),
    "written": Column("Written", "global_bytes_written", size),
    "conflicts": Column("Bank conflicts", "bank_conflicts", "{:,.0f}".format),
    "shared-accesses": Column("Shared memory accesses", "shared_accesses", "{:,.0f}".format),
    "mmas": Column("MMAs", "mmas", "{:,.0f}".format),
    "shuffles": Column("Shuffles", "shuffles", "{:,.0f}".format),
    "barriers": Column("Barriers", "barriers", "{:,.0f}".format),
    "overlapped-reads": Column("Overlapped reads", "overlapped_reads", "{:,.0f}".format),
    "overlapped-exp2s": Column("Overlapped exp2s", "overlapped_exp2s", "{:,.0f}".format),
    "mma": Column("MMA / score", "mmas_per_score", number),
    "exp2": Column("exp2 / score", "exp2s_per_score", "{:.2f}".format),
    "vector": Column("Vector instructions / score", "vector_instructions_per_score", "{:.1f}".format),
    "interval": Column("Vector interval", "vector_interval", "{:.1%}".format),
    "cycles": Column("Cycles a tile", "cycles_per_tile", "{:,.0f}".format),
    "bare-cycles": Column("Without the softmax", "cycles_per_tile_without_softmax", "{:,.0f}".format),
    "cost": Column("Cost of measuring", "instrumentation_cost", "{:+.1%}".format),
    "fallback": Column("Fallback", "fallback_share", "{:.1%}".format),
}


class Name(str):
    """A cell that is set as code."""


@dataclass(frozen=True)
class Table:
    heads: Sequence[str]
    lines: Sequence[Sequence[str]]
    title: str = ""
    labels: int = 1  # the columns on the left that are not figures


def kernel_table(
    rows: Sequence[Row], names: Sequence[str], title: str = "", known: dict[str, Column] = COLUMNS
) -> Table:
    """Besides the `known` columns there are `gain`, over the line above, and `speedup`, over the first."""

    def cell(name: str, i: int) -> str:
        if name in known:
            return known[name].of(rows[i])
        before = [row for row in rows[:i] if row.tflops]
        return speedup_text(speedups(rows[i], before[-1 if name == "gain" else 0])) if before and rows[i].tflops else ""

    titles = {"gain": "Over the row above", "speedup": "Over the first"}
    heads = ["Kernel", *(titles.get(name) or known[name].title for name in names)]
    return Table(heads, [[Name(row.label), *(cell(name, i) for name in names)] for i, row in enumerate(rows)], title)


def race_cells(cell: Sequence[Row], names: Sequence[str], fields: Sequence[str]) -> list[str]:
    """Each contender's figures on one problem, and then the first contender's speedup over the fastest other."""
    rows = {row.name: row for row in cell}

    def figures(row: Row) -> str:
        first, *rest = (COLUMNS[name].of(row) for name in fields)
        return first + "".join(f" ({text})" for text in rest) if row.tflops else row.status

    ours, others = rows.get(names[0]), [rows[name] for name in names[1:] if name in rows and rows[name].tflops]
    speedup = speedups(ours, max(others, key=lambda row: row.tflops)) if ours and ours.tflops and others else None
    return [
        *(figures(rows[name]) if name in rows else NOTHING for name in names),
        speedup_text(speedup) if speedup else NOTHING,
    ]


def model_table(model: Model, title: str = "") -> Table:
    def write(value: float | None, style: str) -> str:
        return NOTHING if value is None else format(value, style)

    heads = ["Kernel", "1 − cosine", "MSE", "Perplexity", "Change", "Greedy", "Worst error", "Layer", "Allowance used"]
    lines = [
        [
            Name(k.name + ("" if k.exact else " *")),
            write(None if k.cosine is None else 1 - k.cosine, ".1e"),
            write(k.mse, ".1e"),
            write(k.perplexity, ".4f"),
            write(k.perplexity_change, "+.3%"),
            "same" if k.same_generation else "differs",
            write(k.worst_error, ".1e"),
            write(k.worst_layer, ".0f"),
            write(k.allowance_used, ".2f"),
        ]
        for k in model.kernels
    ]
    return Table(heads, lines, title)
