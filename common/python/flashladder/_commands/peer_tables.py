"""The tables of ./run peers: their problems, and how their results are shown."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Final

from .inputs import Problem, read_file
from .report import print_table
from .timing import Result

GRID_TOKENS = 16384
GRID_WIDTH = 2048  # heads × dim
GRID_LENGTHS = [512, 1024, 2048, 4096, 8192, 16384]
LONG_LENGTHS = [2048, 8192, 32768, 131072]
PEAKED_LENGTHS = [4096, 16384]
OUTLIER_LENGTH = 8192
SHIFTED_LENGTH = 131072
OVERFLOWING: Final = ("outlier", "self", "scattered", "rising")

# One layer of each. The batch is one that keeps an H100 busy for 0.1 ms or more.
MODELS = [
    Problem(1024, 8, 77, 64, True, "", model="CLIP text"),
    Problem(128, 12, 197, 64, False, "", model="ViT-B/16"),
    Problem(64, 16, 257, 80, False, "", model="ViT-H/14"),
    Problem(32, 16, 729, 72, False, "", model="SigLIP so400m"),
    Problem(16, 20, 1500, 64, False, "", model="Whisper large"),
    Problem(512, 12, 128, 32, False, "", model="MiniLM"),
    Problem(64, 12, 512, 64, False, "", model="BERT base"),
    Problem(128, 16, 256, 72, False, "", model="DiT-XL/2"),
    Problem(8, 8, 4096, 40, False, "", model="Stable Diffusion 1.5"),
    Problem(32, 8, 4096, 40, False, "", seq_k=77, model="Stable Diffusion 1.5, to its text"),
    Problem(1, 24, 4608, 128, False, "", model="FLUX.1"),
    Problem(4, 32, 2048, 96, True, "", model="Phi-3 mini"),
    Problem(4, 32, 2048, 128, True, "", kv_heads=8, model="Llama 3 8B"),
]


def problems(table: str, dtype: str, dims: Sequence[int], lengths: Sequence[int] | None) -> list[Problem]:
    if table == "host":
        return [Problem(1, 2, 64, 64, False, dtype)]
    if table == "long":
        return [Problem(1, 16, seq, 128, True, dtype) for seq in sorted(lengths or LONG_LENGTHS)]
    if table == "grid":
        return _grid(dtype, dims, (False, True), lengths or GRID_LENGTHS)
    if table == "models":
        return [replace(problem, dtype=dtype) for problem in MODELS if dtype != "fp8" or problem.dim % 16 == 0]
    peaked = _grid(dtype, dims, (False, True), lengths or PEAKED_LENGTHS)
    outlier = _grid(dtype, [128], [False], lengths or [OUTLIER_LENGTH])
    shifted = _grid(dtype, [128], [False], lengths or [SHIFTED_LENGTH]) if dtype == "fp8" else []
    return [
        *(replace(problem, inputs="peaked") for problem in peaked),
        *(replace(problem, inputs=kind) for kind in OVERFLOWING for problem in outlier),
        *(replace(problem, inputs="shifted") for problem in shifted),
    ]


def _grid(dtype: str, dims: Sequence[int], masks: Sequence[bool], lengths: Sequence[int]) -> list[Problem]:
    return [
        Problem(max(1, GRID_TOKENS // seq), GRID_WIDTH // dim, seq, dim, causal, dtype)
        for dim, causal, seq in product(dims, masks, sorted(lengths))
    ]


def file_problem(path: str, dtype: str, causal: bool) -> Problem:
    """One layer seldom fills a card, so its batch is repeated as often as fits in a problem of the grid."""
    q = read_file(path, dtype)[0]
    batch, heads, seq, dim = q.shape
    repeats = max(1, GRID_TOKENS * GRID_WIDTH // q.numel())
    return Problem(batch * repeats, heads, seq, dim, causal, dtype, inputs="file", file=path)


@dataclass(frozen=True)
class Row:
    table: str
    problem: Problem
    results: list[Result]

    def tflops(self, result: Result) -> float | None:
        return result.seconds and self.problem.flops / result.seconds / 1e12

    def tokens_per_second(self, result: Result) -> float | None:
        return result.seconds and self.problem.batch * self.problem.seq / result.seconds

    def record(self) -> dict[str, object]:
        contenders = [asdict(result) for result in self.results]
        if self.table != "host":
            for record, result in zip(contenders, self.results, strict=True):
                record.update(tflops=self.tflops(result), tokens_per_second=self.tokens_per_second(result))
        return {"table": self.table, "problem": asdict(self.problem), "contenders": contenders}

    def cells(self, value_of: Callable[["Row", Result], float | None], style: str) -> dict[str, str]:
        return {r.name + ("" if r.exact else " (inexact)"): _cell(r, value_of(self, r), style) for r in self.results}


def print_results(rows: Sequence[Row]) -> None:
    """The rows are of one table and one type."""
    table, first = rows[0].table, rows[0].problem
    notes = list(_notes(rows))
    kind = first.dtype + (", backward pass" if first.backward else "")
    tensors = "of both passes, with all tensors" if first.backward else "with q, k, v and o"
    if table == "grid":
        lines = [_dim_and_mask(row) | _line(row, Row.tflops, ".1f") for row in rows]
        print_table(f"The paper grid, {kind}: TFLOP/s", lines, notes)
    elif table == "models":
        lines = [{"model": str(row.problem.model)} | _dim_and_mask(row) | _line(row, Row.tflops, ".1f") for row in rows]
        print_table(f"The shapes of real models, {kind}: TFLOP/s", lines, notes)
    elif table in ("inputs", "files"):
        title = f"{'Other inputs' if table == 'inputs' else 'Saved inputs'}, {kind}"
        print_table(f"{title}: TFLOP/s", [_source(row) | _line(row, Row.tflops, ".1f") for row in rows], notes)
        errors = [_source(row) | _line(row, lambda _, r: r.relative_error, ".1e") for row in rows]
        print_table(f"{title}: relative error", errors)
    elif table == "long":
        title = f"Long context, {kind}, causal, {first.heads} heads of {first.dim}"
        print_table(f"{title}: tokens per second", [_line(row, Row.tokens_per_second, ",.0f") for row in rows], notes)
        mebibytes = [_line(row, lambda _, r: r.peak_bytes and r.peak_bytes / 2**20, ",.0f") for row in rows]
        print_table(f"{title}: peak MiB, {tensors}", mebibytes)
    else:
        pytorch = rows[0].results[0].seconds
        lines = [
            {
                "function": r.name,
                "µs": _cell(r, r.seconds and r.seconds * 1e6, ".1f"),
                "× PyTorch": _cell(r, r.seconds and pytorch and r.seconds / pytorch, ".2f"),
            }
            for r in rows[0].results
        ]
        print_table(f"The cost of a call on the host, {first.dtype}", lines, notes)


def _dim_and_mask(row: Row) -> dict[str, str]:
    return {"dim": str(row.problem.dim), "causal": "yes" if row.problem.causal else "no"}


def _source(row: Row) -> dict[str, str]:
    problem = row.problem
    source = {"input": problem.file or problem.inputs, "batch": str(problem.batch), "heads": str(problem.heads)}
    return source | _dim_and_mask(row)


def _line(row: Row, value_of: Callable[[Row, Result], float | None], style: str) -> dict[str, str]:
    return {"seq": f"{row.problem.seq:,}"} | row.cells(value_of, style)


def _cell(result: Result, value: float | None, style: str) -> str:
    return result.status.replace("_", " ") if value is None else format(value, style)


def _notes(rows: Sequence[Row]) -> Iterator[str]:
    results = [result for row in rows for result in row.results]
    spreads = sorted(
        (r.seconds_max - r.seconds_min) / r.seconds for r in results if r.seconds and r.seconds_max and r.seconds_min
    )
    if spreads:
        yield f"Spread over the rounds: {spreads[len(spreads) // 2]:.1%} in the median, {spreads[-1]:.1%} at most."
    yield from (f"{result.name}: {result.reason}" for result in results if result.reason)
