"""Writing files: where one may go, how it is replaced, and the CSV of the pooled rows."""

import csv
import io
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path

from . import RefusedError
from .pool import Pool
from .replacing import Kind
from .schema import Problem
from .writing import csv_cell, write_atomically

STDOUT = Path("-")
PAGE = Kind("a report", ".html", rb"<!DOCTYPE html>.*<title>flashladder: ")
CSV = Kind("a report's CSV", ".csv", rb"card,experiment,kernel,")
CSV_FIGURES = ["seconds", "tflops", "peak_bytes", "workspace_bytes", "relative_error", "rmse"]
CSV_FIGURES += ["global_bytes_read", "global_bytes_written", "bank_conflicts", "vector_interval", "fallback_share"]
CSV_MASKS = ["window", "key_ranges", "dropout"]  # these were added later, so they stand after the figures


def is_stream(path: Path) -> bool:
    """Whether it is "-", a pipe, a device or a file that the shell opened. These are added to, and never replaced."""
    opened = path.parent in (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd"))
    return path == STDOUT or (path.exists() and not path.is_dir() and (opened or not path.is_file()))


def check_destination(path: Path, kind: Kind, others: Iterable[Path | None]) -> None:
    """Checked now, not after minutes of work."""
    writable = path.parent.is_dir() and os.access(path if path.exists() else path.parent, os.W_OK)
    if not is_stream(path) and (path.is_dir() or not writable):
        raise RefusedError(f"cannot write a file at '{path}'")
    if any(other and other.resolve() == path.resolve() for other in others):
        raise RefusedError(f"{path} is named twice, and would be overwritten")
    if not is_stream(path) and (objection := kind.objection(path)):
        raise RefusedError(objection)


def write_whole(path: Path, text: str) -> None:
    """A failure leaves an existing file as it was."""
    if is_stream(path):
        to_stdout = path in (STDOUT, Path("/dev/stdout"))
        stream = os.fdopen(os.dup(sys.stdout.fileno()), "wb") if to_stdout else path.open("ab")
        with suppress(BrokenPipeError), stream:  # head, say, may have read enough
            stream.write(text.encode())
    else:
        write_atomically(path, text.encode())


def csv_text(pool: Pool) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    problem = [field.name for field in fields(Problem) if field.name not in CSV_MASKS]
    heads = ["card", "experiment", "kernel", *problem, "runs", "failed", "tflops_min", "tflops_max"]
    writer.writerow([*heads, *CSV_FIGURES, *CSV_MASKS, "timing", "tiles", "clock_mhz"])
    for row in pool.rows:
        facts = asdict(row.problem)
        cells = [row.card.name, row.experiment, row.name, *map(facts.get, problem), len(row.entries), row.failures]
        cells += [*(row.tflops_range() or (None, None)), *map(row.get, CSV_FIGURES), *map(facts.get, CSV_MASKS)]
        cells += [row.card.timing, row.card.tiles, row.get("clock_mhz")]
        writer.writerow(map(_as_cell, cells))
    return text.getvalue()


def _as_cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    return csv_cell(value) if isinstance(value, str) else value
