"""How the Python commands write: ./run report, lab, peers and model."""

import os
import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import TextIO


def write_atomically(path: Path, data: bytes) -> None:
    """A failure leaves an existing file as it was. The new file has the old one's permissions."""
    path = path.resolve()
    with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as beside:
        draft = Path(beside, path.name)
        draft.write_bytes(data)
        with suppress(OSError):  # there may be no old file, or a file system without permissions
            shutil.copymode(path, draft)
        draft.replace(path)


def csv_cell(text: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def say(text: str, stream: TextIO | None = None) -> None:
    """The command goes on, and writes its files, when a reader such as `head` has gone."""
    stream = stream or sys.stdout
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
