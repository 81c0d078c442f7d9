"""Finds a student's answer in whatever they handed in: a file, a folder or an archive."""

import re
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO

from grader import ANSWER, Refusal
from grader.answer import Answer
from grader.folder import KEPT, RECORD, questions_of, record_in
from grader.rubric import Lab
from grader.sources import starter

ARCHIVE = re.compile(r"\.(zip|tar|tgz|tar\.(gz|xz|bz2))$", re.IGNORECASE)
WANTED = re.compile(r"\.(cu|cuh|cpp|txt|md|json)$", re.IGNORECASE)
WRITTEN = re.compile(r"answers?[^/]*\.(md|txt)$", re.IGNORECASE)
SKIPPED_FOLDER = re.compile(rf"\..*|__MACOSX|debug|{KEPT}.*|build|stage\d_.*|common|docs")  # or all of flashladder
LARGEST_FILE, LARGEST_TOTAL, DEEPEST = 1 << 20, 64 << 20, 2  # the last is for archives in archives
DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError, OSError, RuntimeError)


@dataclass
class Submission:
    work: Answer | None = None
    written: str = ""  # the answers to the questions
    notes: list[str] = field(default_factory=list)


def is_shown(path: PurePosixPath) -> bool:
    return not path.name.startswith(".") and not any(SKIPPED_FOLDER.fullmatch(part) for part in path.parts[:-1])


def members(archive: Path) -> Iterator[tuple[str, int, IO[bytes] | None]]:
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            yield from ((info.filename, info.file_size, zipped.open(info)) for info in zipped.infolist())
    else:
        with tarfile.open(archive) as tar:
            yield from ((info.name, info.size, tar.extractfile(info)) for info in tar if info.isfile())


@dataclass
class Unpacker:
    """Copies the files that could be answers. An archive becomes a folder of its name."""

    notes: list[str]
    room: int = LARGEST_TOTAL

    def add_path(self, source: Path, to: Path) -> None:
        files = sorted(source.rglob("*")) if source.is_dir() else [source]
        for file in files:
            if file.is_file() and not file.is_symlink():
                with file.open("rb") as stream:
                    name = file.relative_to(source if source.is_dir() else source.parent).as_posix()
                    self.add(name, file.stat().st_size, stream, to, 0)

    def add(self, name: str, size: int, stream: IO[bytes] | None, to: Path, depth: int) -> None:
        path = PurePosixPath(*(part for part in re.split(r"[/\\]", name) if part not in ("", ".", "..")))
        is_archive = ARCHIVE.search(path.name) is not None and depth < DEEPEST
        if stream is None or not is_shown(path) or not (is_archive or WANTED.search(path.name)):
            return
        if size > (self.room if is_archive else min(self.room, LARGEST_FILE)):
            self.notes.append(f"{path} is too large, and was not read.")
            return
        self.room -= size
        file = to / (f"{path}.packed" if is_archive else path)
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            with file.open("wb") as copy:
                shutil.copyfileobj(stream, copy)
            for member in members(file) if is_archive else ():
                self.add(*member, to / path, depth + 1)
        except DAMAGE:
            self.notes.append(f"{path} is damaged or has a password, and could not be read.")


def plain(text: bytes) -> str:
    """The same however an editor saved it."""
    return text.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").strip()


def lab_by_folder(name: str) -> int | None:
    said = re.search(r"\blab ?(\d+)/[^/]*$", name)
    return int(said[1]) if said else None


def lab_by_heading(text: str) -> int | None:
    said = re.match(r"(?:// Lab|# Answers for lab) (\d+)", text)
    return int(said[1]) if said else None


def choose_kernel(lab: Lab, files: dict[str, bytes], notes: list[str]) -> str | None:
    """Never guesses between two files that could both be the answer. A kernel may have grown from another lab's."""
    kernels = {
        name: plain(text)
        for name, text in files.items()
        if name.lower().endswith(".cu") or (not WRITTEN.search(name) and re.search(rb"void\s+attention\s*\(", text))
        if not name.lower().endswith(".md")
    }
    if others := [name for name in kernels if lab_by_folder(name) not in (None, lab.number)]:
        notes.append(f"For another lab: {', '.join(others)}.")
    kernels = {name: text for name, text in kernels.items() if name not in others}
    for is_better in (
        lambda name: (lab_by_folder(name) or lab_by_heading(plain(files[name]))) in (None, lab.number),
        lambda name: plain(files[name]) != starter(lab).strip(),
        lambda name: PurePosixPath(name).name == ANSWER,
        lambda name: lab_by_folder(name) == lab.number,
    ):
        if len({*kernels.values()}) > 1 and (better := {name: kernels[name] for name in filter(is_better, kernels)}):
            notes.append(f"Passed over: {', '.join(n for n in kernels if n not in better)}." * (better != kernels))
            kernels = better
    if len({*kernels.values()}) > 1:
        notes.append(f"Not marked, because these files differ: {', '.join(kernels)}. Hand in only one {ANSWER}.")
        return None
    if not kernels:
        notes.append(f"Not marked, because there is no {ANSWER} for lab {lab.number}.")
        return None
    chosen = next(iter(kernels))
    notes.append(f"Marked {chosen}." * (chosen != ANSWER))
    if (other := lab_by_heading(kernels[chosen])) not in (None, lab.number):
        notes.append(f"Its first line says that it is for lab {other}.")
    return chosen


def has_old_folder(lab: Lab, root: Path) -> bool:
    for record in root.rglob(RECORD):
        with suppress(Refusal):
            if record_in(record.parent) == (1, lab.number):
                return True
    return False


def open_submission(lab: Lab, sources: list[Path], scratch: Path) -> Submission:
    found = Submission()
    unpacker = Unpacker(found.notes)
    try:
        for source in sources:
            unpacker.add_path(source, scratch)
    except OSError as error:
        found.notes.append(f"Could not read {error.filename}: {error.strerror}.")
    paths = sorted(file for file in scratch.rglob("*") if file.is_file() and WANTED.search(file.name))
    files = {file.relative_to(scratch).as_posix(): file.read_bytes() for file in paths}

    written = (plain(text) for name, text in files.items() if WRITTEN.search(name))
    this_labs = dict.fromkeys(text for text in written if lab_by_heading(text) in (None, lab.number))
    found.written = "\n\n".join(text for text in this_labs if text != questions_of(lab).strip())

    if has_old_folder(lab, scratch) and not any(PurePosixPath(name).name == ANSWER for name in files):
        found.notes.append("Not marked, because this is a folder of format 1. `./run lab upgrade FOLDER` renews it.")
    elif chosen := choose_kernel(lab, files, found.notes):
        found.work = Answer(lab, files[chosen])
    found.notes = [note for note in found.notes if note]
    return found
