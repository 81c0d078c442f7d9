"""Writing results without losing anything."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from grader import Refusal
from report.writing import write_atomically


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


def write_file(file: Path, data: bytes) -> None:
    """With its folders. A script can be run afterwards."""
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file, data)
    if data.startswith(b"#!"):
        file.chmod(0o755)


def write_whole(file: Path, text: str) -> None:
    write_file(file, text.encode(errors="replace"))


def fill(folder: Path, files: Mapping[str, bytes]) -> None:
    """Makes the folder, or fills an empty one. After an error, such as a full disk, nothing is left."""
    require_empty(folder)
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(dir=folder) as staged:
            for name, data in files.items():
                write_file(Path(staged, name), data)
            for entry in [*Path(staged).iterdir()]:
                entry.rename(folder / entry.name)
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()
