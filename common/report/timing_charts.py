"""The charts of times and memory: the ladder, cards side by side, the curves against length, and the roofline."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from .charts import Axis, Bar, Bars, Guide, Lines, Series, merged
from .columns import CEILINGS, ceiling, number, size, speedup_text
from .pool import Pool, Row, grouped, mean_tflops, speedups
from .schema import Problem
from .style import ladder_order

SOURCES = {"ladder": "ladders", "sweep": "sweep", "grid": "peers", "long": "peers", "throughput": "paper"}
STAGES = ["stage0", "stage1", "stage2", "stage3/ilp", "stage3/tlp"]


def cells(rows: Sequence[Row]) -> list[list[Row]]:
    return list(grouped(rows, lambda row: (row.card, row.experiment, row.problem)).values())


def in_order(rows: Sequence[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: ladder_order(row.name))


def card_title(rows: Sequence[Row]) -> str:
    runs = max(len(row.entries) for row in rows)
    return str(rows[0].card) + f", median of {runs} runs" * (runs > 1)


def _any_length(problem: Problem) -> Problem:
    return replace(problem, seq_q=0, seq_k=0) if problem.seq_q == problem.seq_k else problem


def rate_bars(rows: Sequence[Row], baseline: Row | None) -> list[Bar]:
    """A kernel that failed or did not fit keeps its place. One that the card rules out has none."""
    bars = []
    for row in rows:
        if row.tflops:
            speedup = f"  ({speedup_text(speedups(row, baseline))})" if baseline and baseline is not row else ""
            bars.append(Bar(row.label, row.name, row.tflops, number(row.tflops) + speedup, row.tflops_range()))
        elif row.failures or row.get("workspace_bytes"):
            bars.append(Bar(row.label, row.name, 0, "failed its check" if row.failures else "did not fit"))
    return bars


def _one_for_each_shape(rows: Sequence[Row]) -> Iterator[list[Row]]:
    """Of ladders that differ only in length, the one that was run most, and then the fullest and the longest."""
    for family in grouped(cells(rows), lambda cell: (cell[0].card, _any_length(cell[0].problem))).values():
        yield in_order(max(family, key=lambda cell: (len(cell[0].entries), len(cell), cell[0].problem.seq_q)))


def ladders(pool: Pool) -> Iterator[Bars]:
    for rows in _one_for_each_shape(pool.select("ladder")):
        if first := next((row for row in rows if row.tflops), None):
            axis = f"TFLOP/s (and speedup over {first.name[:24]})"
            yield Bars(card_title(rows), rows[0].problem.text(), axis, rate_bars(rows, first))


def traffic(pool: Pool) -> Iterator[Bars]:
    """The ladder of a machine with no GPU."""
    for rows in _one_for_each_shape([row for row in pool.select("ladder", "explain") if row.get("global_bytes_read")]):
        read = [row.get("global_bytes_read") or 0 for row in rows]
        bars = [Bar(row.label, row.name, n / 2**20, size(n)) for row, n in zip(rows, read, strict=True)]
        yield Bars(str(rows[0].card), rows[0].problem.text(), "MiB read from global memory", bars)


def cards(pool: Pool) -> Iterator[Bars]:
    """Only like is compared with like: one timing, and one ladder's problem or the cells that all the cards have."""

    def comparable(row: Row) -> tuple[str, str | None, Problem | str]:
        return row.experiment, row.card.timing, row.problem if row.experiment == "ladder" else row.problem.kind

    timed = [row for row in pool.select(*SOURCES) if row.tflops]
    for (experiment, timing, _), rows in grouped(timed, comparable).items():
        problems = [{row.problem for row in its} for its in grouped(rows, lambda row: row.card).values()]
        shared = set.intersection(*problems)
        if len(problems) < 2 or not shared:
            continue
        bars: list[Bar | str] = []
        for name, its in grouped(in_order([row for row in rows if row.problem in shared]), lambda r: r.name).items():
            whole = [same for same in grouped(its, lambda row: row.card).values() if len(same) == len(shared)]
            bars += [its[0].label] * bool(whole)
            for same in sorted(whole, key=mean_tflops, reverse=True):
                rate, whisker = mean_tflops(same), same[0].tflops_range() if len(shared) == 1 else None
                card = same[0].card
                label = card.name.removeprefix("NVIDIA ").removeprefix("GeForce ")
                bars.append(Bar(label, name, rate, number(rate) + f"  ({card.tiles})" * bool(card.tiles), whisker))
        mean = f"{rows[0].problem.kind}, geometric mean over {len(shared)} problems"
        subtitle = next(iter(shared)).text() if len(shared) == 1 else mean
        if bars:
            yield Bars(f"{len(problems)} cards, {timing}, from the {SOURCES[experiment]}", subtitle, "TFLOP/s", bars)


def families(rows: Sequence[Row]) -> Iterator[tuple[str, list[Row]]]:
    """Rows whose problems differ only in length, at one batch or at one number of tokens; each with a description."""
    square = [row for row in rows if row.problem.seq_q == row.problem.seq_k]
    for same in grouped(square, lambda r: (r.card, r.experiment, replace(_any_length(r.problem), batch=0))).values():
        by_batch = grouped(same, lambda row: f"batch {row.problem.batch}")
        by_tokens = grouped(same, lambda row: f"{row.problem.batch * row.problem.seq_q:,} tokens a batch")
        for held, family in (by_batch | by_tokens).items():
            if len({row.problem.seq_q for row in family}) > 1:
                yield family[0].problem.text(held), family


def _against_length(rows: Sequence[Row], key: str) -> list[Series]:
    return [
        Series(its[0].label, name, sorted((row.problem.seq_q, row.get(key) or 0) for row in its))
        for name, its in grouped(in_order([row for row in rows if row.get(key)]), lambda row: row.name).items()
    ]


def lengths(pool: Pool, *experiments: str) -> Iterator[Lines]:
    for subtitle, rows in families([row for row in pool.select(*experiments) if row.tflops]):
        series = _against_length(rows, "tflops")
        yield Lines(card_title(rows), subtitle, Axis("sequence length", "lengths"), Axis("TFLOP/s"), series)


def memory(pool: Pool) -> Iterator[Lines]:
    """Neither the card nor the mask changes it, so each shape is shown once, from the rows that say most."""
    found = families([row for row in pool.select("ladder", "sweep", "long") if row.get("peak_bytes")])
    for same in grouped(found, lambda pair: (pair[1][0].experiment, pair[1][0].problem.kind)).values():
        subtitle, rows = max(same, key=lambda pair: (len(pair[1]), pair[1][0].problem.dim))
        title, series = rows[0].card.name, merged(_against_length(rows, "peak_bytes"), 0.02)
        yield Lines(title, subtitle, Axis("sequence length", "lengths"), Axis("peak memory", "bytes"), series)


def intensity(row: Row) -> float:
    """FLOPs for each byte of the least traffic: every tensor once, and the workspace written once and read once."""
    flops = row.tflops * 1e12 * (row.get("seconds") or 0)
    return flops / ((row.get("peak_bytes") or 0) + (row.get("workspace_bytes") or 0))


def rooflines(pool: Pool) -> Iterator[Lines]:
    rows = [row for row in pool.select("sweep", "ladder", "ablation") if row.tflops and not row.problem.backward]
    rows = [row for row in rows if row.get("peak_bytes") and row.get("seconds")]
    for (card, fp8), its in grouped(rows, lambda row: (row.card, row.problem.dtype == "fp8")).items():
        rates = pool.ceilings(card)
        names = ["wgmma_fp8_flops"] if fp8 else ["wgmma_fp16_flops", "mma_fp16_flops", "fp32_flops"]
        roofs = {name: rates[name] for name in names if name in rates}
        if not roofs or "memory_bytes_per_second" not in rates:
            continue
        choices = [*families(its), *((cell[0].problem.text(), cell) for cell in cells(its))]
        subtitle, shown = max(choices, key=lambda pair: _roofline_merit(pair[1]))
        shown = [row for row in shown if fp8 or row.name in STAGES] or shown
        series = [
            Series(same[0].label, name, sorted((intensity(row), row.tflops) for row in same))
            for name, same in grouped(in_order(shown), lambda row: row.name).items()
        ]
        guides = _roofs(rates["memory_bytes_per_second"], roofs, [intensity(row) for row in shown])
        yield Lines(card_title(shown), subtitle, Axis("FLOPs a byte", "log"), Axis("TFLOP/s", "log"), series, guides)


def _roofline_merit(rows: Sequence[Row]) -> tuple[int, int, bool, int]:
    problem = rows[0].problem
    stages = {row.name for row in rows} & set(STAGES)
    return len(stages), len({row.problem for row in rows}), not problem.causal, problem.dim


def _roofs(bandwidth: float, roofs: dict[str, float], intensities: Sequence[float]) -> list[Guide]:
    left = min(*intensities, min(roofs.values()) / bandwidth) / 4
    ridge = max(roofs.values()) / bandwidth
    right = max(*intensities, ridge) * 40  # room for the labels
    label = f"memory, {ceiling('bytes', bandwidth)}"
    guides = [Guide(label, (left, left * bandwidth / 1e12), (ridge, ridge * bandwidth / 1e12))]
    for name, rate in roofs.items():
        label = f"{CEILINGS[name]}, {number(rate / 1e12)}"
        guides.append(
            Guide(label, (rate / bandwidth, rate / 1e12), (right, rate / 1e12), below=rate < max(roofs.values()))
        )
    return guides
