"""A student's folder. It is a stored format: every later release must check the folders of this one.

    README.md    the lab's text
    *.cuh        the files to edit
    given/       lab.cu, and the rest of the stage and of common/tile that it includes
    lab.json     format, lab, edit (the files to edit), given (their SHA-256), stand_ins (see rubric.Result)

So a folder needs no stage, but only common/ptx, common/api and the public header.
"""

import codecs
import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from grader import ROOT, Refusal
from grader.catalogue import assigned
from grader.edits import Tree
from grader.rubric import Lab

FORMAT = 1
UNIT = "given/lab.cu"
UNITS = "common/labs/units/"


def digest(text: bytes) -> str:
    return hashlib.sha256(text.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n")).hexdigest()


def name_in_folder(lab: Lab, path: str) -> str:
    if path == UNITS + lab.unit:
        return UNIT
    included_as = path.removeprefix(UNITS).removeprefix(f"{lab.stage}/").removeprefix("common/")
    return included_as if path in lab.edit else f"given/{included_as}"


def paths_of(lab: Lab, tree: Tree) -> set[str]:
    return tree.included_by(UNITS + lab.unit, lab.stage)


def sources(lab: Lab) -> dict[str, str]:
    tree = Tree(ROOT)
    if not assigned():
        tree.edit(lab.home / "skeleton.edits")
    elif lab.number not in assigned():
        raise Refusal(f"lab {lab.number} is not assigned in this hand-out, whose stages hold its answer")
    tree.edit(lab.home / "given.edits")
    return {name_in_folder(lab, path): tree.read(path) for path in sorted(paths_of(lab, tree))}


def text_of(lab: Lab, edit: list[str]) -> str:
    """The lab's README, with the table of points and the instructions that are the same for all."""
    rows = "".join(f"| {task.name} | {task.points} |\n" for task in lab.tasks)
    marks = (
        f"| Task | Points |\n|---|---|\n{rows}\n"
        f"Edit only {' and '.join(f'`{name}`' for name in edit)}.\n"
        "The rest of the kernel is in `given/`, to read, and its instructions are in flashladder's `common/ptx/`.\n"
        f"To be marked, run `./run lab check {lab.number} --dir THIS_FOLDER`.\n"
        "Hand in what you edited, and your answers to the questions in a file `answers.md`.\n\n"
    )
    return (lab.home / "README.md").read_text(encoding="utf-8").replace("## Hints\n", marks + "## Hints\n")


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise Refusal(f"{folder} is there already, and nothing is overwritten; name a new folder with --dir")


def start(lab: Lab, folder: Path) -> list[str]:
    """Returns the files to edit."""
    files = sources(lab)
    require_empty(folder)
    edit = [name_in_folder(lab, path) for path in lab.edit]
    given = {name: digest(text.encode()) for name, text in files.items() if name not in edit}
    stand_ins = [number for number in assigned() if number != lab.number]
    record = {"format": FORMAT, "lab": lab.number, "edit": edit, "given": given, "stand_ins": stand_ins}
    files |= {"README.md": text_of(lab, edit), "lab.json": json.dumps(record, indent=2) + "\n"}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with (folder / name).open("x", encoding="utf-8") as file:
            file.write(text)
    return edit


@dataclass(frozen=True)
class Folder:
    path: Path
    edit: list[str]
    given: dict[str, str]
    stand_ins: frozenset[int]

    def changed_given_files(self) -> list[str]:
        files = {name: self.path / name for name in self.given}
        return [n for n, file in files.items() if not file.is_file() or digest(file.read_bytes()) != self.given[n]]

    def answers_not_in_utf_8(self) -> Iterator[str]:
        for name in self.edit:
            try:
                (self.path / name).read_text(encoding="utf-8")
            except UnicodeDecodeError:
                yield name
            except OSError:
                pass  # the compiler has said so


def open_folder(lab: Lab, path: Path) -> Folder:
    file = path / "lab.json"
    if not file.is_file():
        raise Refusal(f"{path} is not a lab folder; make one with `./run lab start {lab.number}`, or give --dir")
    try:
        record = json.loads(file.read_bytes())
        if record["format"] > FORMAT:
            raise Refusal(f"{path} has format {record['format']}, which needs a newer flashladder")
        if record["lab"] != lab.number:
            raise Refusal(f"{path} holds lab {record['lab']}, not lab {lab.number}")
        edit = [*map(str, record["edit"])]
        return Folder(path.resolve(), edit, dict(record["given"]), frozenset(record["stand_ins"]))
    except (ValueError, KeyError, TypeError) as error:
        raise Refusal(f"{file} is damaged; start the lab in a new folder, and copy your files there") from error
