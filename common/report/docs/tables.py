"""The tables that one page needs, where a row for each kernel of one problem will not do."""

from collections.abc import Sequence
from pathlib import PurePath
from statistics import geometric_mean

from .. import RefusedError, paper_charts
from ..columns import CEILINGS, NOTHING, Column, Name, Table, ceiling, number, race_cells, times
from ..pool import Row, grouped, ratios
from ..schema import Model
from .store import Store, facts_of


def across(rows: Sequence[Row], column: Column) -> Table:
    problems = list(dict.fromkeys(row.problem for row in rows))
    lines = []
    for its in grouped([row for row in rows if row.values(column.key)], lambda row: row.name).values():
        on = {row.problem: column.of(row) for row in its}
        lines.append([Name(its[0].label), *(on.get(problem, NOTHING) for problem in problems)])
    return Table([column.title, *(f"{p.dtype.replace('fp8', 'FP8')}, dim {p.dim}" for p in problems)], lines)


def long(store: Store, source: str) -> Table:
    def cell(row: Row) -> str:
        tokens, peak = row.get("tokens_per_second"), row.get("peak_bytes")
        return f"{number(tokens / 1e6)} ({peak / 2**20:,.0f})" if tokens and peak else row.status

    kernels = grouped(store.rows(source), lambda row: row.name)
    heads = ["", *(f"{row.problem.seq_q:,}" for row in next(iter(kernels.values())))]
    return Table(heads, [[Name(name), *map(cell, its)] for name, its in kernels.items()])


def _by_dim(rows: Sequence[Row], name: str, others: Sequence[str]) -> list[list[float]]:
    found = [ratios([row for row in rows if row.problem.dim == dim], "tflops", name, others) for dim in (64, 128)]
    cells = 2 * len({row.problem.seq_q for row in rows})  # each length, with the mask and without
    if any(len(each) != cells for each in found):
        raise RefusedError(f"{name} and {', '.join(others)} do not all have a time in every cell")
    return found


def peer_means(store: Store) -> Table:
    comparisons = [
        ("`stage3` over the fastest peer, bf16", "peers-bf16", "stage3", "peers"),
        ("The same in FP8", "peers-fp8", "stage3", "peers"),
        ("The same for the backward pass, bf16", "peers-backward", "stage3", "peers"),
        ("`stage2` over PyTorch's FlashAttention-2, bf16", "peers-bf16", "stage2", "flash2"),
    ]
    lines = []
    for label, source, name, others in comparisons:
        found = _by_dim(store.rows(source), name, store.names(source, others))
        lines.append([label, *(f"{times(geometric_mean(each))} ({times(min(each))})" for each in found)])
    return Table(["", "dim 64", "dim 128"], lines)


def race(store: Store, source: str, labels: str, fields: str, contenders: str, *filters: str) -> Table:
    """A line for each problem. The first contender is ours."""
    names, lines = store.names(source, contenders, filters), []
    problems = grouped(store.rows(source, [*names, *filters]), lambda row: row.problem)
    for problem in dict.fromkeys(row.problem for row in store.rows(source, filters) if row.problem in problems):
        facts = [facts_of(problem)[label] for label in labels.split(",")]
        cells = race_cells(problems[problem], names, fields.split(","))
        lines.append([*(f"{fact:,}" if isinstance(fact, int) else str(fact) for fact in facts), *cells])
    heads = [*labels.split(","), *map(Name, names), "Over the fastest peer" if len(names) > 2 else "Speedup"]
    return Table(heads, lines, labels=labels.count(",") + 1)


def speedups(store: Store) -> Table:
    lines = []
    for dtype, rows in grouped(store.rows("paper/throughput"), lambda row: row.problem.dtype).items():
        for name, baseline in paper_charts.baselines(rows).items():
            if ratios(rows, "tflops", name, [baseline]):
                found = _by_dim(rows, name, [baseline])
                means = [f"{times(geometric_mean(each))} ({min(each):.2f} to {max(each):.2f})" for each in found]
                lines.append([Name(name), Name(baseline), dtype.replace("fp8", "FP8"), *means])
    return Table(["Kernel", "Over", "Type", "dim 64", "dim 128"], lines, labels=3)


def _model(store: Store, source: str) -> Model:
    if (found := store.runs(source)[0].model) is None:
        raise RefusedError(f"{source} is not from ./run model")
    return found


def perplexity(store: Store, source: str, name: str) -> str:
    found = {kernel.name: kernel.perplexity for kernel in _model(store, source).kernels}
    return f"{found[name]:.4f}"


def model_quality(store: Store, *sources: str) -> Table:
    lines = []
    for each in (_model(store, source) for source in sources):
        for i, k in enumerate(each.kernels):
            change = f"{k.perplexity_change:+.2%} ±{k.perplexity_margin:.2%}"
            figures = [f"{k.perplexity:.3f}", change, f"{k.divergence:.4f}", f"{k.same_top_token:.1%}"]
            lines.append([PurePath(each.model).name * (i == 0), Name(k.name), *figures])
    return Table(["Model", "Kernel", "Perplexity", "Change", "KL", "Same top token"], lines, labels=2)


def slow_paths(store: Store, *sources: str) -> Table:
    paths = [
        ("stage3/ilp-paper", "falls back from its surrogate maximum", "fallbacks", "softmax_tiles"),
        ("stage3/ilp", "rescales O, counting each warp's first tile, where it must", "rescales", "softmax_tiles"),
        ("stage3/tlp", "rescales O, after the first tile", "rescales", "softmax_tiles"),
    ]
    models = [_model(store, source) for source in sources]
    lines = []
    for name, what, part, whole in paths:
        counts = [{kernel.name: kernel.paths for kernel in each.kernels}[name] for each in models]
        lines.append([f"`{name}` {what}", *(f"{n[part]:,} of {n[whole]:,} ({n[part] / n[whole]:.2%})" for n in counts)])
    return Table(["", *(PurePath(each.model).name for each in models)], lines)


def hard_inputs(store: Store) -> Table:
    return next(paper_charts.input_tables(store.pool("paper")))


def ceilings(store: Store) -> Table:
    rates = store.runs("paper")[0].ceilings
    return Table(["Unit", "Rate"], [[label, ceiling(name, rates[name])] for name, label in CEILINGS.items()])
