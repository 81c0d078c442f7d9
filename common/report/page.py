"""The HTML. It is built as a tree, so text from a file can never become markup, and it has no script."""

import base64
from collections.abc import Iterator
from pathlib import Path
from xml.etree.ElementTree import Element, tostring

from .charts import Bars, Chart, Lines
from .columns import NOTHING, Name, Table, number, times
from .draw import svg
from .output import csv_text
from .pool import Card, Pool, grouped
from .sections import Section, sections
from .timing_charts import cells

OPEN_CHARTS = 6  # of a section; the rest are folded away
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
FOOTER = [
    "Burst: timed in short calls on a rested card. Sustained: timed under constant load, where the power limit can "
    "lower the clock.",
    "* Not exact: a kernel with looser limits, which is never chosen by default.",
    "† From third-party notes. The paper is Xu et al., FlashAttention-T, PPoPP 2026; we did not have its full text.",
]


def tag(kind: str, *children: Element | str, **attributes: str) -> Element:
    element = Element(kind, {key.strip("_").replace("_", "-"): value for key, value in attributes.items()})
    for child in children:
        if not isinstance(child, str):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + child
        else:
            element.text = (element.text or "") + child
    element.tail = "\n" if kind not in ("a", "b", "code") else None
    return element


def page(pool: Pool) -> str:
    everything = list(sections(pool))
    shown = [section for section in everything if section.charts or section.tables]
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", http_equiv="Content-Security-Policy", content=POLICY),
        tag("title", "flashladder: " + "; ".join(map(str, pool.cards))),
        tag("style", Path(__file__).with_name("page.css").read_text(encoding="utf-8")),
    )
    notes = [tag("li", note) for note in pool.notes()]
    header = tag(
        "header",
        tag("h1", "flashladder"),
        tag("p", "Attention on a GPU, from the textbook formula to FlashAttention-T, as measured on:"),
        tag("div", *(_card(pool, card) for card in pool.cards), class_="cards"),
        *([tag("ul", *notes, class_="notes")] if notes else []),
        tag("nav", *(tag("a", title, href="#" + _anchor(title)) for title in [*(s.title for s in shown), "Files"])),
    )
    files = _files(pool, [section for section in everything if section not in shown])
    body = tag("body", header, *map(_section, shown), files, tag("footer", *(tag("p", line) for line in FOOTER)))
    return "<!DOCTYPE html>\n" + tostring(tag("html", head, body, lang="en"), encoding="unicode", method="html")


def _anchor(title: str) -> str:
    return title.lower().replace(" ", "-")


def _data(media: str, text: str) -> str:
    return f"data:{media};base64,{base64.b64encode(text.encode()).decode()}"


def _card(pool: Pool, card: Card) -> Element:
    """Its headline is the fastest exact kernel of any forward ladder in 16 bits."""
    count = len(pool.cards[card])
    heading, files = tag("h2", str(card)), f"{count} file{'s' * (count > 1)}"
    rows = [row for row in pool.select("ladder") if row.card == card and row.tflops and row.label == row.name]
    rows = [row for row in rows if row.problem.kind in ("fp16", "bf16")]
    if not rows:
        return tag("div", heading, tag("p", files + ": counts and errors, not times" * (card.timing is None)))
    cell = max(cells(rows), key=lambda cell: max(row.tflops for row in cell))
    best, first = max(cell, key=lambda row: row.tflops), min(cell, key=lambda row: row.tflops)
    speedup = f", {times(best.tflops / first.tflops)} {first.name}" if first is not best else ""
    figure = tag("p", tag("b", number(best.tflops)), " TFLOP/s")
    return tag("div", heading, figure, tag("p", f"{best.name}{speedup}; {best.problem.text()}. {files}."))


def _section(section: Section) -> Element:
    parts = [tag("h2", section.title), tag("p", section.text)]
    if section.claim:
        parts.append(tag("p", tag("b", "The paper: "), section.claim, class_="claim"))
    first, rest = section.charts[:OPEN_CHARTS], section.charts[OPEN_CHARTS:]
    if first:
        parts.append(tag("div", *map(_image, first), class_="charts"))
    if rest:
        more = tag("summary", f"{len(rest)} more chart{'s' * (len(rest) > 1)}")
        parts.append(tag("details", more, tag("div", *map(_image, rest), class_="charts")))
    tables = [part for table in section.tables for part in _table(table)]
    folded = len(section.tables) > (1 if first else 4)
    parts += [tag("details", tag("summary", "The numbers"), *tables)] if folded else tables
    return tag("section", *parts, id=_anchor(section.title))


def _image(chart: Chart) -> Element:
    """As an image, a chart shares no ids or styles with the page."""
    words = "A timeline of tensor and vector work"
    if isinstance(chart, Bars):
        words = f"{chart.axis}: " + "; ".join(b if isinstance(b, str) else f"{b.label} {b.text}" for b in chart.bars)
    elif isinstance(chart, Lines):
        words = f"{chart.y.title} against {chart.x.title}, for " + ", ".join(one.label for one in chart.series)
    return tag("img", src=_data("image/svg+xml", svg([chart])), alt=f"{chart.title}. {chart.subtitle}. {words}.")


def _table(table: Table) -> Iterator[Element]:
    def line(kind: str, texts: list[str]) -> Element:
        contents = [tag("code", text) if isinstance(text, Name) else text for text in texts]
        return tag(
            "tr", *(tag(kind, c, **({"class_": "label"} if i < table.labels else {})) for i, c in enumerate(contents))
        )

    if table.title:
        yield tag("h3", table.title)
    lines = [line("th", list(table.heads)), *(line("td", list(texts)) for texts in table.lines)]
    yield tag("div", tag("table", *lines), class_="scrolls", tabindex="0")


def _files(pool: Pool, missing: list[Section]) -> Element:
    lines = [
        [
            run.name,
            run.header.command,
            str(card),
            *(text or NOTHING for text in (run.header.driver, run.header.toolkit)),
            run.header.commit,
        ]
        for card, runs in pool.cards.items()
        for run in runs
    ]
    parts = [
        tag("h2", "Files"),
        tag(
            "p",
            "Runs of one problem on one model of card, with the same timing and tiles, are pooled by their median. ",
            tag("a", "Download the pooled rows as CSV", href=_data("text/csv", csv_text(pool)), download="report.csv"),
            ".",
        ),
        *_table(Table(["File", "Command", "Card", "Driver", "Toolkit", "Commit"], lines, labels=6)),
    ]
    if missing:
        needs = grouped(missing, lambda section: section.command).items()
        items = [tag("li", tag("b", ", ".join(s.title for s in its) + ": "), command) for command, its in needs]
        parts += [tag("h3", "Not in these files"), tag("ul", *items)]
    return tag("section", *parts, id="files")
