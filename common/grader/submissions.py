"""Finds a student's answer in whatever they handed in: a file, a folder or an archive."""

import re
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from grader import ANSWER, Refusal
from grader.answer import Answer
from grader.folder import questions_of
from grader.rubric import Lab
from grader.sources import starter
from grader.unpacking import Entry, Unpacked

WRITTEN = re.compile(r"answers?[^/]*\.(md|txt)$", re.IGNORECASE)
KERNEL = re.compile(rb"void\s+(attention|attention_backward|decode)\s*\(")
COPY_NUMBER = re.compile(r"(?: ?\((\d+)\)|-(\d+))(?=\.cu$)")  # that a browser or Canvas gives a later file


@dataclass
class Submission:
    work: Answer | None = None
    written: str = ""  # the answers to the questions
    has_unread: bool = False
    notes: list[str] = field(default_factory=list)


def plain(text: bytes) -> str:
    """The same however an editor saved it."""
    return text.decode("utf-8-sig", errors="replace").replace("\r\n", "\n").strip()


def lab_by_folder(name: str) -> int | None:
    said = re.search(r"\blab ?(\d+)/[^/]*$", name)
    return int(said[1]) if said else None


def lab_by_heading(text: str) -> int | None:
    said = re.match(r"(?:// Lab|# Answers for lab) (\d+)", text)
    return int(said[1]) if said else None


def is_latest(name: str, names: list[str]) -> bool:
    def number_of(copy: str) -> int:
        return int(found[1] or found[2]) if (found := COPY_NUMBER.search(copy)) else 0

    copies = (other for other in names if COPY_NUMBER.sub("", other) == COPY_NUMBER.sub("", name))
    return number_of(name) == max(map(number_of, copies), default=0)


def choose_kernel(lab: Lab, files: dict[str, bytes], notes: list[str]) -> str | None:
    """Never guesses between two files that could both be the answer. A kernel may have grown from another lab's."""
    kernels = {
        name: plain(text)
        for name, text in files.items()
        if name.lower().endswith(".cu") or (not WRITTEN.search(name) and KERNEL.search(text))
        if not name.lower().endswith(".md")
    }
    if others := [name for name in kernels if lab_by_folder(name) not in (None, lab.number)]:
        notes.append(f"For another lab: {', '.join(others)}.")
    kernels = {name: text for name, text in kernels.items() if name not in others}
    edited = [name for name, text in kernels.items() if text != starter(lab).strip()]
    for is_better in (
        lambda name: (lab_by_folder(name) or lab_by_heading(plain(files[name]))) in (None, lab.number),
        lambda name: name in edited,
        lambda name: is_latest(name, edited),
        lambda name: PurePosixPath(COPY_NUMBER.sub("", name)).name == ANSWER,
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


def written_in(lab: Lab, unpacked: Unpacked) -> str:
    texts = []
    for name, data in unpacked.files.items():
        try:
            if WRITTEN.search(name) and data.decode("utf-8-sig"):
                texts.append(plain(data))
        except UnicodeDecodeError:
            unpacked.unread[name] = "it is not UTF-8"
    own = (text for text in texts if lab_by_heading(text) in (None, lab.number) and text != questions_of(lab).strip())
    return "\n\n".join(dict.fromkeys(own))


def open_submission(lab: Lab, sources: list[tuple[str, Entry]]) -> Submission:
    unpacked = Unpacked()
    for name, entry in sources:
        try:
            unpacked.add(f"{entry.name}/{name}" if name in unpacked.files else name, entry)
        except (OSError, RecursionError) as error:
            unpacked.unread[entry.name] = str(error)
    found, names = Submission(written=written_in(lab, unpacked)), [*map(PurePosixPath, unpacked.files)]
    found.has_unread = bool(unpacked.unread)
    found.notes = [f"{name} was not read: {cause}." for name, cause in unpacked.unread.items()]

    if any(name.match("given/lab.cu") for name in names) and not any(name.name == ANSWER for name in names):
        found.notes.append("Not marked, because this is a folder of format 1. `./run lab upgrade FOLDER` renews it.")
    elif chosen := choose_kernel(lab, unpacked.files, found.notes):
        try:
            found.work = Answer(lab, unpacked.files[chosen])
        except Refusal as cause:
            found.notes.append(f"Not marked, because {cause}.")
    found.notes = [note for note in found.notes if note]
    return found
