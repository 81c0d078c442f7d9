"""A student's folder. It is a stored format: every later release must open the folders of this one.

README.md      the lab's text
attention.cu   a whole kernel, which the student edits. It alone is marked.
answers.md     the questions, with room for the student's answers
lab.json       {"format": 2, "lab": N}
"""

import json
import re
import shlex
import shutil
from itertools import count
from pathlib import Path

from grader import ANSWER, Refusal
from grader.answer import Answer
from grader.catalogue import lab_of
from grader.output import fill, write_whole
from grader.rubric import Lab
from grader.sources import starter

FORMAT = 2
WRITTEN_ANSWERS = "answers.md"
RECORD = "lab.json"
KEPT = "format-1"  # the folder in which upgrade() keeps the old files


def text_of(lab: Lab) -> str:
    """The lab's README, with the table of points and the instructions that are the same for all."""
    rows = "".join(f"| {number} | {task.name} | {task.points} |\n" for number, task in enumerate(lab.tasks, 1))
    marks = (
        f"| Task | | Points |\n|--:|---|--:|\n{rows}\n"
        f"Edit `{ANSWER}`, and answer the questions in `{WRITTEN_ANSWERS}`. Hand in those two files.\n"
        "In flashladder's folder, the first of these commands marks your kernel, and the second shows how it runs:\n\n"
        f"    ./run lab check {lab.number}\n"
        f"    ./run trace lab{lab.number}/{ANSWER}\n\n"
    )
    return (lab.home / "README.md").read_text(encoding="utf-8").replace("## Hints\n", marks + "## Hints\n")


def questions_of(lab: Lab) -> str:
    questions = re.split(r"^(?=\d\. )", text_of(lab).partition("## Questions\n")[2], flags=re.MULTILINE)[1:]
    spaced = "".join(f"\n{question.rstrip()}\n\n   Your answer:\n" for question in questions)
    return f"# Answers for lab {lab.number}\n{spaced}"


def files_of(lab: Lab) -> dict[str, str]:
    """The record comes last, so a folder that has it is complete."""
    record = json.dumps({"format": FORMAT, "lab": lab.number}) + "\n"
    return {"README.md": text_of(lab), ANSWER: starter(lab), WRITTEN_ANSWERS: questions_of(lab), RECORD: record}


def start(lab: Lab, folder: Path) -> None:
    fill(folder, {name: text.encode() for name, text in files_of(lab).items()})


def record_in(folder: Path) -> tuple[int, int]:
    """The format and the lab's number."""
    file = folder / RECORD
    try:
        record = json.loads(file.read_bytes())
        if record["format"] > FORMAT:
            raise Refusal(f"{folder} has format {record['format']}, which needs a newer flashladder")
        return int(record["format"]), int(record["lab"])
    except (ValueError, KeyError, TypeError) as error:
        raise Refusal(f"{file} is damaged; start the lab in a new folder, and copy your files there") from error


def upgrade(folder: Path) -> Path:
    """Format 1 held a part of a library kernel, which no lab has any more. Returns where the old files now are."""
    if not (folder / RECORD).is_file():
        raise Refusal(f"{folder} is not a lab folder, because it has no {RECORD}")
    version, number = record_in(folder)
    if version == FORMAT:
        raise Refusal(f"{folder} has today's format already")
    files, old = files_of(lab_of(str(number))), [entry for entry in folder.iterdir() if entry.name != RECORD]
    kept = next(path for n in count() if not (path := folder / (KEPT + f"-{n}" * (n > 0))).exists())
    kept.mkdir()
    shutil.copy2(folder / RECORD, kept)
    for entry in old:
        entry.rename(kept / entry.name)
    for name, text in files.items():
        write_whole(folder / name, text)
    return kept


def open_folder(lab: Lab, folder: Path) -> Answer:
    if not (folder / RECORD).is_file():
        raise Refusal(f"{folder} is not a lab folder; make one with `./run lab start {lab.number}`, or give --dir")
    version, number = record_in(folder)
    if number != lab.number:
        raise Refusal(f"{folder} holds lab {number}, not lab {lab.number}")
    if version < FORMAT:
        raise Refusal(f"{folder} has format {version}; run `./run lab upgrade {shlex.quote(str(folder))}` first")
    if not (folder / ANSWER).is_file():
        raise Refusal(f"there is no {folder / ANSWER}; your kernel must have that name")
    return Answer(lab, (folder / ANSWER).read_bytes())
