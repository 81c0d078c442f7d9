"""The pictures in docs/figures. Each is a few of the page's charts, two abreast."""

from collections.abc import Callable, Iterable

from .. import RefusedError, paper_charts, step_charts, timing_charts
from ..charts import Chart
from .store import Store


def _only(charts: Iterable[Chart], *endings: str) -> list[Chart]:
    """Those whose subtitles end so."""
    found = list(charts)
    chosen = [chart for ending in endings for chart in found if chart.subtitle.endswith(ending)]
    if not chosen:
        raise RefusedError(f"the results have no chart for {endings[0]}")
    return chosen


FIGURES: dict[str, Callable[[Store], Iterable[Chart]]] = {
    "steps": lambda store: step_charts.rates(store.pool("steps")),
    "ladder": lambda store: [
        *timing_charts.ladders(store.pool("ladder-fp16")),
        *_only(timing_charts.lengths(store.pool("peers-bf16"), "grid"), "dim 128, causal"),
    ],
    "lengths": lambda store: _only(timing_charts.lengths(store.pool("sweep"), "sweep"), "dim 128", "dim 128, causal"),
    "memory": lambda store: timing_charts.memory(store.pool("sweep")),
    "roofline": lambda store: timing_charts.rooflines(store.pool("sweep", "paper")),
    "speedups": lambda store: paper_charts.speedups(store.pool("paper")),
    "ablation": lambda store: paper_charts.ablations(store.pool("paper")),
    "interval": lambda store: paper_charts.intervals(store.pool("paper")),
    "timeline": lambda store: _only(paper_charts.timelines(store.pool("paper")), "dim 128"),
    "accuracy": lambda store: paper_charts.accuracy(store.pool("paper")),
}
