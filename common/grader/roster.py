"""Says whose each file is, in a folder of submissions or in a download from Canvas or Moodle."""

import re
import zipfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from grader import Refusal
from grader.unpacking import ARCHIVE, Entry, inside

# From Canvas's lib/content_zipper.rb and Moodle's mod/assign/classes/downloader.php.
CANVAS_IDS = re.compile(r"(?=(?:^|_)(\d+|anon_[A-Za-z0-9]+)_(?:(\d+)_(.+)|(?:text|link)\.html$))")
MOODLE = re.compile(r"(.+?)(?:_(\d+))?_assignsubmission_[a-z]+_?(.*)")
LOOSE_ENDING = re.compile(r"([ _-]*(attention|answers?)(-\d+)?)?( ?\(\d+\))?(\.cu)?\.\w+$", re.IGNORECASE)


@dataclass
class Student:
    name: str
    id: str
    late: bool = False
    files: list[tuple[str, Entry]] = field(default_factory=list)  # each under the name that the student gave it

    def __str__(self) -> str:
        return "_".join(filter(None, (self.name, self.id)))


def canvas_ids(name: str) -> re.Match[str] | None:
    """Of the student and of the upload. A team's name may end in a number, but the upload's is the largest."""
    return max(CANVAS_IDS.finditer(name), key=lambda ids: int(ids[2] or 10**20), default=None)


def owner_of(entry: Entry, uploads: Counter[str]) -> tuple[Student, str]:
    """Also returns the file's own name. Canvas never gives two files the same number."""
    if moodle := MOODLE.fullmatch(entry.name):
        return Student(moodle[1], moodle[2] or ""), moodle[3]
    if entry.is_dir():
        return Student(entry.name, ""), ""
    if (ids := canvas_ids(entry.name)) and uploads[ids[2]] <= 1:
        name, late = re.subn(r"(^|_)LATE$", "", entry.name[: ids.start()])
        return Student(name, ids[1], bool(late)), ids[3] or entry.name
    ending = ARCHIVE if ARCHIVE.search(entry.name) else LOOSE_ENDING
    return Student(ending.sub("", entry.name) or entry.name, ""), entry.name


def entries_of(download: Path) -> list[Entry]:
    try:
        entries = inside(download if download.is_dir() else zipfile.Path(download))
    except (zipfile.BadZipFile, FileNotFoundError):
        raise Refusal(f"{download} is not a folder, and not a whole zip file") from None
    is_wrapped = [entry.name for entry in entries if entry.is_dir()] == [download.stem] and len(entries) == 1
    return inside(entries[0]) if is_wrapped else entries


def students_in(download: Path) -> list[Student]:
    """Each folder or archive is one student's. So are loose files such as kim.cu and kim_answers.md."""
    entries = entries_of(download)
    uploads = Counter(ids[2] for entry in entries if (ids := canvas_ids(entry.name)) and ids[2])
    students: dict[str, Student] = {}
    for entry in entries:
        owner, name = owner_of(entry, uploads)
        student = students.setdefault(str(owner), owner)
        student.late |= owner.late
        student.files.append((name, entry))
    if not students:
        raise Refusal(f"{download} is empty; it needs a folder, an archive or a file for each student")
    return [*students.values()]
