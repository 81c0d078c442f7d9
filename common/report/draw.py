"""Charts as SVG. Everything is placed in inches, so that panels line up and have one size of text."""

import io
import math
import re
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib.style
from matplotlib.figure import Figure

from .charts import Chart
from .plots import MARGIN, WIDTH, Plot, plot_of
from .style import DARK, GRID, INK, MUTED, PAPER

TEXT_LINE, AXIS_HEIGHT = 0.17, 0.48
SETTINGS: dict[str, Any] = {
    "text.parse_math": False,  # a dollar sign in a card's name is a dollar sign
    "svg.fonttype": "none",
    "svg.hashsalt": "flashladder",  # the same picture gives the same file
    "font.size": 9,
    "text.color": INK,
    "figure.facecolor": PAPER,
    "axes.facecolor": "none",
    "axes.edgecolor": MUTED,
    "axes.labelcolor": MUTED,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "grid.color": GRID,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "ytick.major.size": 0,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "legend.borderaxespad": 0,
    "legend.borderpad": 0,
    "legend.columnspacing": 1,
    "legend.handletextpad": 0.5,
}


def svg(charts: Sequence[Chart], columns: int = 1) -> str:
    with matplotlib.style.context(["default", SETTINGS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not")  # the browser's fonts draw the text
        text = io.StringIO()
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        _figure(charts, min(columns, len(charts))).savefig(text, format="svg", metadata=metadata)
    return _finish(text.getvalue())


def _figure(charts: Sequence[Chart], columns: int) -> Figure:
    plots = [plot_of(chart) for chart in charts]
    heights = [_height(chart, plot) for chart, plot in zip(charts, plots, strict=True)]
    rows = [max(heights[i : i + columns]) for i in range(0, len(charts), columns)]
    figure = Figure(figsize=(WIDTH * columns, sum(rows)))
    for i, (chart, plot) in enumerate(zip(charts, plots, strict=True)):
        _panel(figure, chart, plot, WIDTH * (i % columns), math.fsum(rows[i // columns :]) - MARGIN)
    return figure


def _heading(chart: Chart) -> list[str]:
    """The end of a long title, which names the timing, moves to the subtitle."""
    title, *rest = textwrap.wrap(chart.title, 54) or [""]
    subtitle = f"{' '.join(rest)}: {chart.subtitle}" if rest else chart.subtitle
    return [title, *textwrap.wrap(subtitle, 68, max_lines=3, placeholder="…")]


def _height(chart: Chart, plot: Plot) -> float:
    heading, legends = TEXT_LINE * (len(_heading(chart)) + 0.6), sum(legend.height for legend in plot.legends)
    return 2 * MARGIN + heading + plot.height + AXIS_HEIGHT + legends


def _panel(figure: Figure, chart: Chart, plot: Plot, left: float, top: float) -> None:
    width, height = figure.get_size_inches()
    for i, line in enumerate(_heading(chart)):
        top -= TEXT_LINE
        look: dict[str, Any] = {"color": MUTED} if i else {"weight": "bold", "size": 10}
        figure.text((left + MARGIN) / width, (top + 0.04) / height, line, **look)
    bottom = top - 0.6 * TEXT_LINE - plot.height
    inner = WIDTH - plot.left - 2 * MARGIN
    axes = figure.add_axes(((left + plot.left) / width, bottom / height, inner / width, plot.height / height))
    plot.draw(axes)
    top = bottom - AXIS_HEIGHT - 0.04
    for legend in plot.legends:
        corner, labels = ((left + MARGIN) / width, top / height), [str(key.get_label()) for key in legend.keys]
        figure.legend(legend.keys, labels, loc="upper left", bbox_to_anchor=corner, ncols=legend.columns)
        top -= legend.height


def _finish(text: str) -> str:
    """Makes it small, gives it the reader's font, and has it follow a dark theme."""

    def tidy(tag: re.Match[str]) -> str:
        return re.sub(r"\s+", " ", re.sub(r"(\d\.\d\d)\d+", r"\1", tag[0]))

    text = re.sub(r">\s+<(?!/text)", ">\n<", re.sub(r"<[^>]+>", tidy, text[text.index("<svg") :]))
    dark = "".join(
        f'[style*="{part}: {light}"]{{{part}:{colour}!important}}'
        for light, colour in DARK.items()
        for part in ("fill", "stroke")
    )
    font = 'text{font-family:system-ui,"Segoe UI",Helvetica,Arial,sans-serif!important}'
    return text.replace("</style>", f"{font}@media(prefers-color-scheme:dark){{{dark}}}</style>", 1)
