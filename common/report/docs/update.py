"""Finds the generated pieces of every page, and rewrites or checks them and the figures."""

import hashlib
import re
import sys
from collections.abc import Iterator, Sequence
from inspect import signature
from pathlib import Path

from .. import RefusedError
from ..charts import Chart
from ..columns import Name, Table
from ..output import write_whole
from .figures import FIGURES
from .pieces import PIECES
from .store import Store

PAGES = ["*.md", "docs/**/*.md", "stage*/**/*.md", "common/**/*.md"]
# Code comes first, so that a mark which is quoted there is passed over.
PIECE = re.compile(
    r"^```.*?^```|`[^`\n]*`"
    r"|(?P<mark><!-- generated:(?P<words>[^>]*)-->)(?:(?P<text>(?:(?!<!--).)*)(?P<end><!-- end -->))?",
    re.DOTALL | re.MULTILINE,
)


def update_docs(root: Path, check: bool) -> bool:
    """False if `check` finds something stale. A piece that cannot be made is refused, once the rest are done."""
    store = Store(root / "docs/results")
    causes: list[str] = []
    stale = [*_update_pages(root, store, check, causes), *_update_figures(root, store, check, causes)]
    for place in stale:
        print(f"{'Stale' if check else 'Rewrote'}: {place}")
    if causes:
        print(*causes, sep="\n", file=sys.stderr)
        raise RefusedError(f"{len(causes)} of the generated pieces could not be made; the causes are above")
    print("Run ./run report --docs" if check and stale else "The docs agree with docs/results.")
    return not (check and stale)


def _update_pages(root: Path, store: Store, check: bool, causes: list[str]) -> Iterator[str]:
    for path in sorted(path for pattern in PAGES for path in root.glob(pattern)):
        old = new = path.read_text(encoding="utf-8")
        for piece in reversed([match for match in PIECE.finditer(old) if match["mark"]]):
            place = f"{path.relative_to(root)}:{old.count(chr(10), 0, piece.start()) + 1}: {piece['words'].strip()}"
            try:
                text = _generate(store, piece)
            except RefusedError as cause:
                causes.append(f"{place}: {cause}")
                continue
            if text != piece["text"]:
                new = new[: piece.start("text")] + text + new[piece.end("text") :]
                yield place
        if new != old and not check:
            write_whole(path, new)


def _generate(store: Store, piece: re.Match[str]) -> str:
    name, *words = piece["words"].split() or [""]
    if not piece["end"]:
        raise RefusedError("it has no <!-- end -->")
    if name not in PIECES:
        raise RefusedError(f"the pieces are {', '.join(PIECES)}")
    try:
        signature(PIECES[name]).bind(store, *words)
    except TypeError as error:
        raise RefusedError(str(error)) from None
    try:
        made = PIECES[name](store, *words)
    except KeyError as key:
        raise RefusedError(f"there is no {key}") from None

    before = piece.string[: piece.start()].rpartition("\n")[2]
    if isinstance(made, Table):
        return f"\n\n{markdown(made)}\n\n"
    if re.fullmatch(r"[\s>]*([-*+]|\d+\.)?\s*", before):
        raise RefusedError("a mark that starts a line ends the paragraph on GitHub; put a word before it")
    return made


def markdown(table: Table) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(map(_cell, cells)) + " |"

    rule = "|" + "".join("---|" if i < table.labels else "--:|" for i in range(len(table.heads)))
    return "\n".join([line(table.heads), rule, *map(line, table.lines)])


def _cell(text: str) -> str:
    if isinstance(text, Name):
        text = f"`{text.removesuffix(' *')}`" + " (inexact)" * text.endswith(" *")
    return text.replace("|", r"\|")


def _update_figures(root: Path, store: Store, check: bool, causes: list[str]) -> Iterator[str]:
    """A figure is stale when what it should show has changed, whichever matplotlib drew it."""
    for name, charts_of in FIGURES.items():
        path = root / f"docs/figures/{name}.svg"
        try:
            if not (charts := list(charts_of(store))):
                raise RefusedError("the results have nothing for it")
        except RefusedError as cause:
            causes.append(f"{path.relative_to(root)}: {cause}")
            continue
        stamp = f"<!-- From docs/results, by ./run report. Contents: {_digest(charts)} -->\n"
        old = path.read_text(encoding="utf-8") if path.exists() else ""
        if check:
            yield from [str(path.relative_to(root))] * (not old.startswith(stamp))
            continue
        from ..draw import svg

        if (new := stamp + svg(charts, columns=2)) != old:
            path.parent.mkdir(exist_ok=True)
            write_whole(path, new)
            yield str(path.relative_to(root))


def _digest(charts: Sequence[Chart]) -> str:
    """The last digits of a logarithm differ between machines, so numbers are rounded first."""
    rounded = re.sub(r"\d+\.\d{7,}", lambda number: f"{float(number[0]):.5g}", repr(charts))
    return hashlib.sha256(rounded.encode()).hexdigest()[:16]
