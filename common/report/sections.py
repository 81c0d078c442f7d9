"""What the page says, in order. A section with nothing to show is left out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from . import paper_charts, ranking, step_charts, timing_charts
from .charts import Chart
from .columns import CEILINGS, COLUMNS, NOTHING, Name, Table, ceiling, kernel_table, model_table, race_cells
from .pool import Pool, Row, grouped
from .timing_charts import cells, in_order


@dataclass(frozen=True)
class Section:
    title: str
    text: str
    command: str  # that measures it
    charts: Sequence[Chart] = ()
    tables: Sequence[Table] = ()
    claim: str = ""  # the paper's


def sections(pool: Pool) -> Iterator[Section]:
    yield Section(
        "The steps",
        "Each step adds one idea to the step that it starts from. A GPU gives the gain in speed. The emulator gives no "
        "times, so its charts show the counts that the ideas change.",
        "./run steps",
        [*step_charts.rates(pool), *step_charts.counts(pool)],
        list(step_charts.tables(pool)),
    )
    yield Section(
        "Ranking",
        "Each result file's own kernel, by its speed over step 05 in the same run. So a faster card is no advantage in "
        "itself. Files without step 05 are ranked by time, card by card.",
        "./run lab check 11 or ./run steps FILE.cu on a GPU, from several people",
        tables=list(ranking.tables(pool)),
    )
    yield Section(
        "The ladder",
        "Every kernel on one problem. A bar is the median, and its whisker runs from the slowest round to the fastest. "
        "A speedup that is marked as noise cannot be told from no change.",
        "./run ladder on a GPU",
        list(timing_charts.ladders(pool)),
        list(
            _kernel_tables(
                pool.select("ladder"), "seconds", ["error", "time", "spread", "clock", "tflops", "gain", "peak"]
            )
        ),
    )
    yield Section(
        "Cards compared",
        "The same kernel on the same problems, card by card.",
        "the same command on two models of card, with the same timing",
        list(timing_charts.cards(pool)),
    )
    yield Section(
        "Throughput",
        "Against sequence length. A short sequence has few tiles to spread a block's start and end over.",
        "./run sweep, or ladders of several lengths",
        list(timing_charts.lengths(pool, "ladder", "sweep")),
    )
    yield Section(
        "Memory",
        "The tensors and the workspace together. A kernel that stores S grows with the square of the length.",
        "./run sweep, or ladders of several lengths",
        list(timing_charts.memory(pool)),
    )
    yield Section(
        "Roofline",
        "The roofs are rates that this card reached, with the same timing as the kernels. Bytes are the least that "
        "must cross the memory bus: each tensor once, and the workspace written once and read once. A kernel that "
        "reads more is really further left.",
        "./run paper ceilings, with a ladder or a sweep from the same card, with the same timing",
        list(timing_charts.rooflines(pool)),
        list(_ceiling_tables(pool)),
    )
    yield Section(
        "Peers",
        "Beside PyTorch's back ends and other libraries, which are dashed, in one process and on the same inputs.",
        "./run peers",
        list(timing_charts.lengths(pool, "grid", "long")),
        [*_peer_tables(pool), *_kernel_tables(pool.select("host"), "seconds", ["time", "spread"])],
    )
    yield from _paper_sections(pool)
    yield Section(
        "Counts",
        "What the kernels asked for, before any cache. The emulator counts these, so they are the same on any machine.",
        "./run explain",
        list(timing_charts.traffic(pool)),
        list(
            _kernel_tables(
                pool.select("explain", "ladder"),
                "global_bytes_read",
                ["error", "read", "written", "conflicts", "mma", "exp2", "vector", "workspace"],
            )
        ),
    )
    yield Section(
        "Models",
        "A language model with its attention replaced, against the stock model in float32.",
        "./run model",
        tables=[
            model_table(model, f"{card}: {model.model}, {model.tokens:,} tokens, {model.dtype}")
            for card, runs in pool.cards.items()
            for run in runs
            if (model := run.model)
        ],
    )


def _paper_sections(pool: Pool) -> Iterator[Section]:
    yield Section(
        "Tensorizing",
        "Each kernel that moves softmax work to the tensor cores, over its own baseline. A bar is the geometric mean "
        "over the grid, and its whisker runs from the worst problem to the best.",
        "./run paper throughput",
        list(paper_charts.speedups(pool)),
        claim="1.05 to 1.17 times FlashAttention-2 and -3 on average, on Ampere and Hopper (Figure 8).",
    )
    yield Section(
        "Ablation",
        "One change at a time, on mma.sync and then on Hopper's pipeline. After a colon is the part of the score tile "
        "that the tensor cores scale. Where whiskers overlap, the difference may be noise.",
        "./run paper ablation",
        list(paper_charts.ablations(pool)),
        claim="Its ablation† has the baseline, the baseline with the 16-row maximum, all-tensor, and ILP.",
    )
    yield Section(
        "Vector interval",
        "The share of the main loop's cycles that goes away when the softmax is taken out of the same schedule.",
        "./run paper interval",
        list(paper_charts.intervals(pool)),
        list(_kernel_tables(pool.select("interval"), "vector_interval", ["cycles", "bare-cycles", "interval", "cost"])),
        claim="29.8% for FlashAttention-2 on an A100† and 36.3% for FlashAttention-3 in FP8 on an H100†; with its "
        "method, 1.17 to 2.18 times lower on Ampere, and 2.7% on an H100.",
    )
    yield Section(
        "Timeline",
        "Measured cycles, with a lane for each of the warps that share one tensor core. Where no lane is in a product, "
        "that core may be idle. On the tlp kernels P V goes on unseen beside the start of the softmax.",
        "./run paper interval",
        list(paper_charts.timelines(pool)),
    )
    yield Section(
        "Accuracy",
        "0.1% of the elements of Q, K and V get an outlier from N(0, σ²). Kernels that would hide one another share "
        "a line.",
        "./run paper accuracy",
        list(paper_charts.accuracy(pool)),
        list(paper_charts.input_tables(pool)),
        claim="RMSE against float64 stays below 10⁻³ as the outliers grow (Figure 11).",
    )


def _kernel_tables(rows: Sequence[Row], key: str, names: Sequence[str]) -> Iterator[Table]:
    """One for each problem that has `key`, without the columns that it lacks."""
    for cell in cells(rows):
        if shown := in_order([row for row in cell if row.get(key) is not None]):
            filled = [name for name in names if name == "gain" or any(row.values(COLUMNS[name].key) for row in shown)]
            yield kernel_table(shown, filled, f"{timing_charts.card_title(shown)}: {cell[0].problem.text()}")


def _ceiling_tables(pool: Pool) -> Iterator[Table]:
    for cards in grouped(filter(pool.ceilings, pool.cards), lambda card: card.timing).values():
        rates = {str(card.untuned): pool.ceilings(card) for card in cards}
        lines = [
            [label, *(ceiling(name, its[name]) if name in its else NOTHING for its in rates.values())]
            for name, label in CEILINGS.items()
        ]
        yield Table(["Ceiling", *rates], lines, "Measured ceilings")


PEER_TABLES = {
    "grid": "the paper grid",
    "long": "long context",
    "short": "short sequences",
    "window": "causal windows",
    "packed": "packed sequences",
    "dropout": "dropout",
    "deterministic": "the deterministic mode",
    "decode": "decoding",
    "features": "a bias, soft-capping, sinks and a narrower V",
    "others": "other inputs and shapes",
}


def _peer_tables(pool: Pool) -> Iterator[Table]:
    """These also say why a contender has no time, which a curve cannot."""
    tables = grouped(pool.select(*PEER_TABLES), lambda row: (row.card, row.experiment, row.problem.kind))
    for (card, experiment, kind), rows in tables.items():
        names = list(dict.fromkeys(row.name for row in in_order(rows)))
        fields, unit = (["time", "bandwidth"], "time (TB/s)") if experiment == "decode" else (["tflops"], "TFLOP/s")
        ours, peers = [n for n in names if n.startswith("stage")], [n for n in names if not n.startswith("stage")]
        heads = ["Problem", *map(Name, names)]
        lines = [[cell[0].problem.text(), *race_cells(cell, names, fields)[:-1]] for cell in cells(rows)]
        if ours and peers:
            heads.append(f"{ours[-1]} over the fastest peer")
            for line, cell in zip(lines, cells(rows), strict=True):
                line.append(race_cells(cell, [ours[-1], *peers], fields)[-1])
        yield Table(heads, lines, f"{card}: {PEER_TABLES[experiment]}, {kind}, {unit}")
