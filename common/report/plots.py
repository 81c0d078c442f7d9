"""What goes inside the axes for each kind of chart, and how much room it needs."""

import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis as Ruler
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FixedLocator, LogLocator, NullLocator

from .charts import Axis, Bars, Chart, Guide, Lines, Series, Timeline
from .style import INK, MUTED, TENSOR, look_of

# In inches.
WIDTH, MARGIN, CHARACTER, BAR, LANE, LEGEND_LINE = 4.7, 0.12, 0.068, 0.22, 0.13, 0.18
LONGEST_LABEL, LONGEST_TEXT = 34, 42


@dataclass(frozen=True)
class Legend:
    keys: Sequence[Artist]
    columns: int

    @property
    def height(self) -> float:
        lines = sum(str(key.get_label()).count("\n") + 1 for key in self.keys)
        return LEGEND_LINE * math.ceil(lines / self.columns)


@dataclass(frozen=True)
class Plot:
    draw: Callable[[Axes], None]
    left: float
    height: float
    legends: Sequence[Legend] = ()  # one under the other


def plot_of(chart: Chart) -> Plot:
    return _bars(chart) if isinstance(chart, Bars) else _lines(chart) if isinstance(chart, Lines) else _timeline(chart)


def _clipped(label: str, longest: int = LONGEST_LABEL) -> str:
    return label if len(label) <= longest else label[: longest - 1] + "…"


def _room_for(labels: Sequence[str]) -> float:
    """Capitals, of which a card's name is full, are wider. So is the letter m."""
    widths = (len(text) + 0.4 * sum(map(str.isupper, text)) + text.count("m") for text in map(_clipped, labels))
    return 0.2 + CHARACTER * max(widths)


def _bars(chart: Bars) -> Plot:
    bars, headings, depth = [], [], 0.0
    for item in chart.bars:
        if isinstance(item, str):
            depth += 0.3 * bool(depth)
            headings.append((depth, item))
        else:
            bars.append((depth, item))
        depth += 1
    left = max(0.9, _room_for([bar.label for _, bar in bars]))

    def draw(axes: Axes) -> None:
        # Bars that are compared with a line grow from that line.
        base, reach, ends = chart.mark or 0, [], []
        for y, bar in bars:
            axes.barh(y, bar.value - base, 0.72, base, color=look_of(bar.kernel).colour)
            if bar.whisker:
                axes.plot(bar.whisker, (y, y), color=INK, linewidth=0.9)
            extent = [base, bar.value, *(bar.whisker or ())]
            axes.annotate(
                _clipped(bar.text, LONGEST_TEXT),
                (max(extent), y),
                (4, 0),
                textcoords="offset points",
                va="center",
                size=8.5,
            )
            reach += extent
            ends.append(
                (max(extent), max(0.3, 1 - (CHARACTER * len(_clipped(bar.text, LONGEST_TEXT))) / (WIDTH - 0.2 - left)))
            )
        low = min(reach) - (0.05 * (max(reach) - min(reach)) if min(reach) < base else 0)
        axes.set_xlim(low, low + (max((end - low) / share for end, share in ends) or 1))
        axes.set_ylim(depth - 0.4, -0.6)
        axes.set_yticks([y for y, _ in bars], [_clipped(bar.label) for _, bar in bars], color=INK)
        axes.vlines([base] * len(bars), [y - 0.5 for y, _ in bars], [y + 0.5 for y, _ in bars], MUTED, lw=0.8)
        for y, heading in headings:
            edge = ((MARGIN - left) * 72, 0)
            axes.annotate(
                heading[:54], (0, y), edge, ("axes fraction", "data"), "offset points", va="center", weight="bold"
            )
        axes.locator_params(axis="x", nbins=5)
        axes.set_xlabel(chart.axis, loc="right")

    return Plot(draw, left, BAR * (depth + 0.2))


def _key(series: Series) -> Line2D:
    look, label = look_of(series.kernel), _clipped(series.label)
    if series.kernel is None:
        label = textwrap.fill(series.label, 62, max_lines=4, placeholder="…", break_on_hyphens=False)
    size = 8 if look.marker in "*12" else 5.5
    return Line2D([], [], color=look.colour, marker=look.marker, linestyle=look.line, markersize=size, label=label)


def _lines(chart: Lines) -> Plot:
    xs = sorted({x for series in chart.series for x, _ in series.points} | {g.start[0] for g in chart.guides})
    xs = sorted({*xs, *(guide.end[0] for guide in chart.guides)})
    place: Callable[[float], float] = xs.index if chart.x.scale == "steps" else float
    ys = [y for series in chart.series for _, y in series.points]
    top = 100 * max(filter(math.isfinite, ys), default=1) or 1  # where a NaN is drawn

    def draw(axes: Axes) -> None:
        for name, axis in {"xscale": chart.x, "yscale": chart.y}.items():
            axes.set(**{name: "log" if axis.scale in ("log", "bytes", "lengths") else "linear"})
        for series in chart.series:
            points = [(place(x), min(y, top)) for x, y in series.points if y or chart.y.scale != "log"]
            (line,) = axes.plot([x for x, _ in points], [y for _, y in points])
            key = _key(series)
            line.set(color=key.get_color(), marker=key.get_marker(), linestyle=key.get_linestyle())
            line.set(markersize=key.get_markersize(), linewidth=1.5, clip_on=False)
        for guide in chart.guides:
            axes.plot([place(guide.start[0]), place(guide.end[0])], [guide.start[1], guide.end[1]], color=MUTED, lw=1)
        axes.margins(0 if chart.x.scale == "log" else 0.04, 0.1)
        if chart.y.scale in ("linear", "percent"):
            axes.set_ylim(0, 1.04 if chart.y.scale == "percent" else None)
        _rule(axes.xaxis, chart.x, xs)
        _rule(axes.yaxis, chart.y, [])
        if math.inf in ys:
            _name_top(axes, top)
        axes.grid(axis="y")
        for guide in chart.guides:
            _label(axes, guide, place)

    single = [_key(series) for series in chart.series if series.kernel]
    columns = max(1, min(4, 68 // max((len(str(key.get_label())) + 5 for key in single), default=1)))
    legends = [Legend(single, columns), Legend([_key(series) for series in chart.series if not series.kernel], 1)]
    return Plot(
        draw,
        0.85 if chart.y.scale == "bytes" else 0.72,
        3 if len(chart.guides) > 1 else 2.3,
        [legend for legend in legends if legend.keys],
    )


def _name_top(axes: Axes, top: float) -> None:
    """The scale ends below the place of the NaNs."""
    ticks = [y for y in axes.get_yticks() if axes.get_ylim()[0] <= y < top / 10]
    axes.set_yticks([*ticks, top], [*axes.yaxis.get_major_formatter().format_ticks(ticks), "NaN"])


def _label(axes: Axes, guide: Guide, place: Callable[[float], float]) -> None:
    """At the right end of a level one, and along a sloping one."""
    start, end = (place(guide.start[0]), guide.start[1]), (place(guide.end[0]), guide.end[1])
    write = partial(axes.annotate, guide.label, textcoords="offset points", color=MUTED, size=8)
    if start[1] == end[1]:
        write(end, (0, -2.5 if guide.below else 1), ha="right", va="top" if guide.below else "bottom")
    else:
        (x0, y0), (x1, y1) = axes.transData.transform([start, end])
        middle = (math.sqrt(start[0] * end[0]), math.sqrt(start[1] * end[1]))
        write(middle, (-3, 3), ha="center", rotation=math.degrees(math.atan2(y1 - y0, x1 - x0)), rotation_mode="anchor")


def _rule(ruler: Ruler, axis: Axis, values: Sequence[float]) -> None:
    """Ticks in plain text: matplotlib's own for a log scale are formulas."""
    ruler.set_label_text(axis.title)
    ruler.set_minor_locator(NullLocator())
    low, high = ruler.get_view_interval()
    match axis.scale:
        case "lengths":
            ruler.set_major_locator(FixedLocator(values, nbins=8))
            ruler.set_major_formatter(lambda n, _: f"{n / 1024:.0f}k" if n % 1024 == 0 else f"{n:,.0f}")
        case "steps":
            ruler.set_ticks(range(len(values)), [f"{value:g}" for value in values])
        case "percent":
            ruler.set_major_formatter(lambda share, _: f"{share:.0%}")
        case "bytes":
            ruler.set_major_locator(LogLocator(4 if high / low > 32 else 2, numticks=9))
            ruler.set_major_formatter(lambda n, _: _power_of_two_bytes(n))
        case "log":
            ruler.set_major_locator(LogLocator(subs=(1,) if high / low > 30 else (1, 2, 5), numticks=9))
            ruler.set_major_formatter(lambda n, _: f"{n:,g}" if low > 0.1 and n < 1e6 else f"{n:.0e}")


def _power_of_two_bytes(value: float) -> str:
    power = max(0, min(int(math.log2(value) + 0.5) // 10, 4))
    return f"{value / 1024**power:g} {['B', 'KiB', 'MiB', 'GiB', 'TiB'][power]}"


def _timeline(chart: Timeline) -> Plot:
    warps = [sorted({span.warp for span in spans}) for _, spans in chart.kernels]
    depth = sum(len(each) + 0.8 for each in warps)

    def draw(axes: Axes) -> None:
        top, middles = 0.0, []
        for (kernel, spans), its_warps in zip(chart.kernels, warps, strict=True):
            for lane, warp in enumerate(its_warps):
                busy = [span for span in spans if span.warp == warp and span.phase != "wait"]
                colours = [look_of(kernel).colour if span.phase == "softmax" else TENSOR for span in busy]
                axes.broken_barh([(s.begin, s.end - s.begin) for s in busy], (top + lane, 0.85), facecolors=colours)
            middles.append(top + len(its_warps) / 2)
            top += len(its_warps) + 0.8
        axes.set_xlim(0, max(1, min(max(span.end for span in spans) for _, spans in chart.kernels)))
        axes.set_ylim(depth - 0.4, -0.3)
        axes.set_yticks(middles, [_clipped(kernel) for kernel, _ in chart.kernels], color=INK)
        axes.locator_params(axis="x", nbins=5)
        axes.set_xlabel("cycles", loc="right")

    key = Patch(color=TENSOR, label="tensor cores. In colour: the softmax. Blank: waiting.")
    return Plot(draw, _room_for([kernel for kernel, _ in chart.kernels]), LANE * depth, [Legend([key], 1)])
