"""Reads the files of a submission that could be answers, out of any folders and archives. It writes nothing."""

import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

from grader.folder import KEPT

Entry = Path | zipfile.Path

ARCHIVE = re.compile(r"\.(zip|tar|tgz|tar\.(gz|xz|bz2))$", re.IGNORECASE)
TEXT = re.compile(r"\.(cu|cuh|cpp|txt|md)$", re.IGNORECASE)
DOCUMENT = re.compile(r"\.(pdf|docx?|odt|rtf|pages|html|rar|7z)$", re.IGNORECASE)
SKIPPED_FOLDER = re.compile(rf"\..*|__MACOSX|debug|{KEPT}.*|build|stage\d_.*|common|docs")  # or all of flashladder
FILE_MIB, TOTAL_MIB, DEEPEST = 1, 64, 2  # the last is for archives in archives
LONGEST_TAR = 1 << 30  # unpacked: to pass over a file in it takes as long as to read it
DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, OSError, RuntimeError, ValueError)


def inside(folder: Entry) -> list[Entry]:
    entries: list[Entry] = [entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX"))]
    return sorted(entries, key=lambda entry: entry.name)


@dataclass
class Unpacked:
    """An archive counts as a folder of its name."""

    files: dict[str, bytes] = field(default_factory=dict)
    unread: dict[str, str] = field(default_factory=dict)  # with the cause
    room: int = TOTAL_MIB << 20

    def add(self, name: str, entry: Entry) -> None:
        if isinstance(entry, Path) and entry.is_symlink():
            self.unread[name] = "it is a link"
        elif entry.is_file():
            self._add_file(PurePosixPath(), name, partial(entry.open, "rb"), 0)
        elif entry.is_dir() and not SKIPPED_FOLDER.fullmatch(PurePosixPath(name).name):
            for inner in inside(entry):
                self.add(f"{name}/{inner.name}".lstrip("/"), inner)

    def _add_file(self, folder: PurePosixPath, name: str, opened: Callable[[], IO[Any] | None], depth: int) -> None:
        path = folder.joinpath(*(part for part in re.split(r"[/\\]", name) if part not in ("", ".", "..")))
        is_archive = ARCHIVE.search(path.name) and depth < DEEPEST
        if path.name.startswith(".") or any(map(SKIPPED_FOLDER.fullmatch, path.parts[:-1])):
            return
        if DOCUMENT.search(path.name):
            self.unread[str(path)] = "it is not plain text"
        if not is_archive and not TEXT.search(path.name):
            return
        most = self.room if is_archive else min(self.room, FILE_MIB << 20)
        try:
            with opened() or io.BytesIO() as stream:
                data = stream.read(most + 1)
            if len(data) > most:
                raise ValueError(f"it is too large; a file may have {FILE_MIB} MiB, and a submission {TOTAL_MIB} MiB")
            self.room -= len(data)
            if is_archive:
                self._add_archive(path, io.BytesIO(data), depth + 1)
            else:
                self.files[str(path)] = data
        except DAMAGE as error:
            self.unread[str(path)] = str(error).partition("\n")[0].rstrip(":")

    def _add_archive(self, path: PurePosixPath, archive: IO[bytes], depth: int) -> None:
        if path.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                for name in zipped.namelist():
                    self._add_file(path, name, partial(zipped.open, name), depth)
            return
        with tarfile.open(fileobj=archive) as tar:
            for member in tar:
                if member.offset + member.size > LONGEST_TAR:
                    raise ValueError("it is too large when it is unpacked")
                if member.isfile():
                    self._add_file(path, member.name, partial(tar.extractfile, member), depth)
