"""The flags, and the way from an error to an exit code."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from . import ROOT, RefusedError, files
from .checked import plain_text
from .docs.results import measure_results
from .docs.update import update_docs
from .measure import measure
from .output import CSV, PAGE, check_destination, csv_text, is_stream, write_whole
from .pool import Pool


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise RefusedError(message)


def _parse(words: Sequence[str]) -> Namespace:
    parser = _Parser("./run report", description="Write one HTML page of figures from results.", allow_abbrev=False)
    add = parser.add_argument
    add("results", nargs="*", type=Path, help="JSON files, or folders of them; with none, a short set is run")
    add("--output", type=Path, metavar="FILE", help="the page; by default report.html, and - means stdout")
    add("--csv", type=Path, metavar="FILE", help="also write the pooled rows as CSV; - means stdout")
    add(
        "--backend",
        type=str.lower,
        choices=["gpu", "emulator"],
        help="for the short set; by default the GPU if there is one",
    )
    add("--docs", action="store_true", help="instead, regenerate the docs' tables and figures from docs/results")
    add("--check", action="store_true", help="with --docs: change nothing, and exit with 1 if any is stale")
    add("--measure", nargs="*", metavar="NAME", help="as --docs, but first measure those files again, or all of them")
    options = parser.parse_intermixed_args(words)
    if options.check and options.measure is not None:
        parser.error("--check changes nothing, so it does not go with --measure")
    options.docs |= options.measure is not None
    if options.check and not options.docs:
        parser.error("--check needs --docs")
    if options.docs and (options.results or options.output or options.csv or options.backend):
        parser.error("--docs and --measure take no files, and no flag but --check")
    if options.backend and options.results:
        parser.error("--backend is for the short set, which is run only when no files are given")
    if (ROOT / "handout.json").exists() and not options.results:
        parser.error("in a hand-out, name the result files to draw; ./run steps --json FILE writes one")
    return options


def _report(options: Namespace) -> bool:
    """Whether every check that this command ran passed."""
    from .page import page

    output: Path = options.output or Path("report.html")
    check_destination(output, PAGE, [*options.results, options.csv])
    if options.csv:
        check_destination(options.csv, CSV, options.results)
    paths, passed = options.results, True
    if not paths:
        paths, passed = measure(ROOT / "run", Path("report") if is_stream(output) else output, options.backend)

    notes: list[str] = []
    pool = Pool(*files.read_all(paths, notes.append))
    for note in [*notes, *pool.notes()]:
        print(f"Note: {note}", file=sys.stderr)
    write_whole(output, page(pool))
    if options.csv:
        write_whole(options.csv, csv_text(pool))
    if not is_stream(output):
        print(f"Wrote {plain_text(str(output))}", file=sys.stderr)
    return passed


def _docs(options: Namespace) -> bool:
    passed = options.measure is None or measure_results(ROOT, options.measure)
    return update_docs(ROOT, options.check) and passed


def main(words: Sequence[str]) -> int:
    try:
        options = _parse(words)
        return 0 if (_docs if options.docs else _report)(options) else 1
    except (RefusedError, OSError) as error:
        print(f"flashladder: {plain_text(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
