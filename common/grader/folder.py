"""A student's folder. It is a stored format: every later release must check the folders of this one.

README.md      the lab's text
attention.cu   a whole kernel, which the student edits. It alone is marked.
answers.md     the questions, with room for the student's answers
lab.json       {"format": 2, "lab": N}
"""

import json
import re
from pathlib import Path

from grader import ANSWER, Refusal
from grader.answer import Answer
from grader.format_1 import OldFolder
from grader.output import require_empty
from grader.rubric import Lab
from grader.sources import starter

FORMAT = 2
WRITTEN_ANSWERS = "answers.md"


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


def start(lab: Lab, folder: Path) -> None:
    files = {
        "README.md": text_of(lab),
        ANSWER: starter(lab),
        WRITTEN_ANSWERS: questions_of(lab),
        "lab.json": json.dumps({"format": FORMAT, "lab": lab.number}) + "\n",
    }
    require_empty(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        with (folder / name).open("x", encoding="utf-8") as file:
            file.write(text)


def format_of(lab: Lab, folder: Path) -> int:
    file = folder / "lab.json"
    if not file.is_file():
        raise Refusal(f"{folder} is not a lab folder; make one with `./run lab start {lab.number}`, or give --dir")
    try:
        record = json.loads(file.read_bytes())
        if record["format"] > FORMAT:
            raise Refusal(f"{folder} has format {record['format']}, which needs a newer flashladder")
        if record["lab"] != lab.number:
            raise Refusal(f"{folder} holds lab {record['lab']}, not lab {lab.number}")
        return int(record["format"])
    except (ValueError, KeyError, TypeError) as error:
        raise Refusal(f"{file} is damaged; start the lab in a new folder, and copy your files there") from error


def open_folder(lab: Lab, folder: Path) -> Answer | OldFolder:
    if format_of(lab, folder) == 1:
        return OldFolder(lab, folder)
    if not (folder / ANSWER).is_file():
        raise Refusal(f"there is no {folder / ANSWER}; your kernel must have that name")
    return Answer(lab, (folder / ANSWER).read_bytes())
