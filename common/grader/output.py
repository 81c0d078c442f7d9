"""Writing results without losing anything."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from grader import Refusal


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Refusal(f"{folder} is there already, and nothing is overwritten; name a new folder with --dir")


def require_writable(file: Path) -> None:
    if (file.exists() and not file.is_file()) or not file.resolve().parent.is_dir():
        raise Refusal(f"cannot write {file}: it is not a plain file, or its folder does not exist")


def require_new(file: Path) -> None:
    require_writable(file)
    if file.exists():
        raise Refusal(f"{file} is there already, and nothing is overwritten; name a new file")


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """Gives a place to write a file or a folder, which then takes the place of `path` in one step."""
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent) as beside:
        yield Path(beside) / path.name
        (Path(beside) / path.name).replace(path)


def write_whole(file: Path, text: str) -> None:
    with whole(file) as new:
        new.write_text(text, encoding="utf-8", errors="replace")


def say(text: str, stream: TextIO | None = None) -> None:
    """Goes on quietly if the reader has left, as `| head` does."""
    stream = stream or sys.stdout
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
