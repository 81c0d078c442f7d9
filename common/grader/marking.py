"""lab mark: a class's submissions into a CSV, all on one seed and on the emulator."""

import csv
import io
import os
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from grader import Refusal
from grader.check import check
from grader.marks import Marks
from grader.output import require_new, say, write_whole
from grader.rubric import Lab
from grader.submissions import ARCHIVE, open_submission

LOOSE_ENDING = re.compile(r"([ _-]*(attention|answers?)(-\d+)?)?(\.cu)?\.\w+$", re.IGNORECASE)
FROM_CANVAS = re.compile(r"([^_]+)(?:_LATE)?(_\d{3,})_\d{3,}_.+", re.IGNORECASE)  # name_student_upload_file


@dataclass(frozen=True)
class Marked:
    marks: Marks
    found: bool  # a kernel that could be marked
    written: str


def mark_one(lab: Lab, sources: list[Path], seed: int) -> Marked:
    with tempfile.TemporaryDirectory(prefix="flashladder-submission-") as scratch:
        submission = open_submission(lab, sources, Path(scratch))
        marks, found = Marks(lab, seed), False
        marks.give_all("not marked", range(1, len(lab.tasks) + 1))
        try:
            if submission.work:
                marks, found = check(submission.work, "emulator", seed, quick=True), True
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:  # the student's code can spoil a reply
            marks.notes.append(f"Not marked, because the check could not read its results: {error!r}")
    marks.notes[:0] = submission.notes
    return Marked(marks, found, submission.written)


def students_in(folder: Path) -> dict[str, list[Path]]:
    """Each folder or archive is one student's. So are loose files such as kim.cu and kim_answers.md."""
    entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith((".", "__MACOSX")))
    students: dict[str, list[Path]] = {}
    for entry in entries:
        name = entry.name if entry.is_dir() else ARCHIVE.sub("", entry.name)
        if entry.is_file() and (canvas := FROM_CANVAS.fullmatch(entry.name)):
            name = canvas[1] + canvas[2]
        elif entry.is_file() and name == entry.name:
            name = LOOSE_ENDING.sub("", entry.name) or entry.name
        students.setdefault(name, []).append(entry)
    if not students:
        raise Refusal(f"{folder} is empty; it needs a folder, an archive or a file for each student")
    return students


def cell(text: str) -> str:
    """A spreadsheet must not take a student's text for a formula."""
    return "'" * text.startswith(("=", "+", "-", "@")) + " ".join(text.split())


def csv_of(lab: Lab, marked: dict[str, Marked]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    tasks = [f"task {number}" for number in range(1, len(lab.tasks) + 1)]
    writer.writerow(["student", "points", *tasks, "written answers", "seed", "notes"])
    for student, one in marked.items():
        marks = one.marks
        points = [mark.points for mark in marks.tasks] if one.found else [""] * len(tasks)
        total, written = marks.points if one.found else "", "yes" if one.written else "no"
        writer.writerow([cell(student), total, *points, written, marks.seed, cell(" ".join(marks.notes))])
    return text.getvalue()


def quoted(text: str) -> str:
    return "".join(f"> {line}".rstrip() + "\n" for line in text.splitlines())


def mark_class(lab: Lab, folder: Path, table: Path, seed: int) -> str:
    """Returns a summary."""
    answers, feedback = (table.with_name(table.stem + ending) for ending in ("-answers.md", "-feedback.txt"))
    for file in (table, answers, feedback):
        require_new(file)
    students = students_in(folder)

    def mark(student: str) -> Marked:
        one = mark_one(lab, students[student], seed)
        say(f"{student}: {one.marks.points if one.found else 'not marked'}", sys.stderr)
        return one

    pool = ThreadPoolExecutor(os.cpu_count())
    try:
        marked = dict(zip(students, pool.map(mark, students), strict=True))
    finally:
        pool.shutdown(cancel_futures=True)

    written = (f"\n## {student}\n\n{quoted(one.written or '(None were found.)')}" for student, one in marked.items())
    write_whole(table, csv_of(lab, marked))
    write_whole(answers, f"# Written answers for lab {lab.number}\n{''.join(written)}")
    write_whole(feedback, "\n".join(f"==== {student}\n{one.marks.text()}\n" for student, one in marked.items()))
    missing = [student for student, one in marked.items() if not one.found]
    summary = f"Marked {len(marked) - len(missing)} of {len(marked)} with --seed {seed}."
    summary += f" Not marked: {', '.join(missing)}." * bool(missing)
    return f"{summary}\nWrote {table}, {answers} and {feedback}."
