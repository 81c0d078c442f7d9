"""Marks a class into a CSV file, a file of written answers, and a feedback file for each student."""

import csv
import os
import sys
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

from grader import Refusal
from grader.marking import Marker
from grader.marks import Marks
from grader.output import require_new
from grader.roster import Student, students_in
from grader.submissions import Submission, open_submission, plain
from report.writing import csv_cell, say


def cell(text: str) -> str:
    return csv_cell(" ".join(text.split()))


def is_marked(marks: Marks) -> bool:
    return marks.tasks[0].status != "not marked"


def row_of(student: Student, submission: Submission, marks: Marks, twins: list[str]) -> list[str | int]:
    points = [number if is_marked(marks) else "" for number in (marks.points, *(task.points for task in marks.tasks))]
    written = "yes" if submission.written else "unread" if submission.has_unread else "no"
    notes = " ".join([*marks.notes, f"Identical to the kernel of {', '.join(twins)}." * bool(twins)])
    return [cell(student.name), student.id, "yes" if student.late else "no", *points, written, marks.seed, cell(notes)]


def section_of(student: Student, submission: Submission) -> str:
    lines = (submission.written or "(None were read.)").splitlines()
    return f"\n## {student}\n\n" + "".join(f"> {line}".rstrip() + "\n" for line in lines)


def marks_of(job: Future[Marks], marker: Marker) -> Marks:
    if job.cancelled():
        return marker.unmarked("Not marked, because the marking was interrupted.")
    if error := job.exception():
        return marker.unmarked(f"Not marked, because the check failed: {error}")
    return job.result()


def mark_class(marker: Marker, download: Path, table: Path) -> int:
    """Returns the exit code. Each file is new, and each mark is saved as soon as it is known."""
    answers, feedback = (table.with_name(table.stem + ending) for ending in ("-answers.md", "-feedback"))
    if feedback.exists():
        raise Refusal(f"{feedback} is there already, and nothing is overwritten; name a new file")
    for file in (table, answers):
        require_new(file)
    students = students_in(download)
    marker.require_sound_machine()
    submissions = [open_submission(marker.lab, student.files) for student in students]
    kernels = {str(who): plain(one.work.text) for who, one in zip(students, submissions, strict=True) if one.work}

    def mark(student: Student, submission: Submission) -> Marks:
        marks = marker.mark(submission)
        with (feedback / f"{student}.txt").open("x", encoding="utf-8", errors="replace") as file:
            print(marks.text(), file=file)
        say(f"{student}: {marks.points if is_marked(marks) else 'not marked'}", sys.stderr)
        return marks

    feedback.mkdir()  # of two runs at once, one fails here
    with answers.open("x", encoding="utf-8", errors="replace") as text:
        text.write(f"# Written answers for lab {marker.lab.number}\n{''.join(map(section_of, students, submissions))}")

    missing, status = [], 0
    with (
        table.open("x", buffering=1, encoding="utf-8-sig", errors="replace") as rows,  # Excel needs the BOM
        ThreadPoolExecutor(os.cpu_count()) as pool,
    ):
        writer = csv.writer(rows, lineterminator="\n")
        tasks = [f"task {number}" for number in range(1, len(marker.lab.tasks) + 1)]
        writer.writerow(["student", "id", "late", "points", *tasks, "written answers", "seed", "notes"])
        jobs = [pool.submit(mark, *pair) for pair in zip(students, submissions, strict=True)]
        for student, submission, job in zip(students, submissions, jobs, strict=True):
            try:
                wait([] if job.cancelled() else [job])
            except KeyboardInterrupt:
                say("Finishing the submissions that have been started.", sys.stderr)
                pool.shutdown(cancel_futures=True)
            status = max(status, 130 if job.cancelled() else 2 if job.exception() else 0)
            marks, name = marks_of(job, marker), str(student)
            twins = [other for other, kernel in kernels.items() if other != name and kernel == kernels.get(name)]
            writer.writerow(row_of(student, submission, marks, twins))
            missing += [name] * (not is_marked(marks))

    summary = f"Marked {len(students) - len(missing)} of {len(students)} with --seed {marker.seed}."
    say(summary + f" Not marked: {', '.join(missing)}." * bool(missing))
    say(f"Wrote {table}, {answers} and {feedback}.")
    return status
