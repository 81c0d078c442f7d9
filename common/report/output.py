"""Writing files: where one may go, how it is replaced, and the CSV of the pooled rows."""

import csv
import io
import os
from collections.abc import Iterable
from dataclasses import asdict, fields
from pathlib import Path

from . import RefusedError
from .pool import Pool
from .schema import Problem

CSV_FIGURES = ["seconds", "tflops", "peak_bytes", "workspace_bytes", "relative_error", "rmse"]
CSV_FIGURES += ["global_bytes_read", "global_bytes_written", "bank_conflicts", "vector_interval", "fallback_share"]


def check_destination(path: Path, others: Iterable[Path | None]) -> None:
    """Checked now, not after minutes of work."""
    if path.is_dir() or not path.parent.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise RefusedError(f"cannot write a file at '{path}'")
    if path.suffix.lower() == ".json":  # as in --output *.json
        raise RefusedError(f"{path} is named like a result file, and those are never overwritten")
    if any(other and other.resolve() == path.resolve() for other in others):
        raise RefusedError(f"{path} is named twice, and would be overwritten")


def write_whole(path: Path, text: str) -> None:
    """A failure leaves an existing file as it was."""
    if path.exists() and not path.is_file():  # such as /dev/stdout, which must not be replaced
        path.write_bytes(text.encode())
        return
    draft = path.resolve().with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_bytes(text.encode())
        draft.replace(path.resolve())
    finally:
        draft.unlink(missing_ok=True)


def csv_text(pool: Pool) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    problem = [field.name for field in fields(Problem)]
    writer.writerow(
        ["card", "experiment", "kernel", *problem, "runs", "failed", "tflops_min", "tflops_max", *CSV_FIGURES]
    )
    for row in pool.rows:
        cells = [row.card, row.experiment, row.name, *asdict(row.problem).values(), len(row.entries), row.failures]
        cells += [*(row.tflops_range() or (None, None)), *map(row.get, CSV_FIGURES)]
        writer.writerow(map(_csv_cell, cells))
    return text.getvalue()


def _csv_cell(value: object) -> object:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + value
    return str(value).lower() if isinstance(value, bool) else value
