"""./run lab: exercises on the real stages that mark themselves. See docs/labs.md."""

import argparse
import json
import secrets
import shlex
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

from grader import Refusal
from grader.catalogue import all_labs, assigned
from grader.check import check
from grader.folder import Folder, name_in_folder, open_folder, start
from grader.handout import export
from grader.rubric import Lab

LABS = all_labs()


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refusal(f"{message}; try ./run lab --help")


def lab_of(word: str) -> Lab:
    if not word.isdecimal() or int(word) not in LABS:
        raise Refusal(f"there is no lab '{word}'; the labs are 1 to {len(LABS)}")
    return LABS[int(word)]


def labs_of(word: str) -> list[Lab]:
    """3, or 3-6."""
    first, dash, last = word.partition("-")
    numbers = range(lab_of(first).number, lab_of(last if dash else first).number + 1)
    if not numbers:
        raise Refusal(f"{word} names no lab")
    return [LABS[number] for number in numbers]


def seed_of(word: str) -> int:
    if not word.isdecimal() or int(word) >= 2**32:
        raise Refusal(f"--seed takes a whole number from 0 to 2^32 - 1, not '{word}'")
    return int(word)


def list_labs(_options: argparse.Namespace) -> int:
    width = max(len(lab.title) for lab in LABS.values())
    print(f"lab  {'':<{width}}  stage  you edit")
    for lab in LABS.values():
        if lab.number in (assigned() or LABS):
            files = ", ".join(name_in_folder(lab, path) for path in lab.edit)
            print(f"{lab.number:>3}  {lab.title:<{width}}  {lab.stage.removeprefix('stage')[0]:>5}  {files}")
    return 0


def folder_of(options: argparse.Namespace) -> Path:
    return Path(options.dir or f"lab{options.lab.number}")


def start_lab(options: argparse.Namespace) -> int:
    folder = folder_of(options)
    files = " and ".join(str(folder / name) for name in start(options.lab, folder))
    where = f" --dir {shlex.quote(options.dir)}" if options.dir else ""
    print(f"Read {folder / 'README.md'}, edit {files}, and then run: ./run lab check {options.lab.number}{where}")
    return 0


def result_file(name: Path, folder: Folder) -> Path:
    file = name.resolve()
    if (name.exists() and not name.is_file()) or not file.parent.is_dir():
        raise Refusal(f"cannot write {name}: it is not a plain file, or its folder does not exist")
    if file in [folder.path / own for own in ("lab.json", "README.md", "answers.md", *folder.edit, *folder.given)]:
        raise Refusal(f"--json would overwrite {name}, which is part of the lab")
    return file


def check_lab(options: argparse.Namespace) -> int:
    folder = open_folder(options.lab, folder_of(options))
    file = options.json and result_file(options.json, folder)
    report = check(options.lab, folder, options.backend, secrets.randbits(32) if options.seed is None else options.seed)
    print(report.text())
    if file:
        with tempfile.TemporaryDirectory(dir=file.parent) as beside:  # so that the file is whole or untouched
            whole = Path(beside) / file.name
            whole.write_text(json.dumps(report.gradescope(), indent=2) + "\n")
            whole.replace(file)
    return 0 if report.points == options.lab.points else 1


def hand_out(options: argparse.Namespace) -> int:
    labs, kernels = export([lab for labs in options.labs for lab in labs], options.dir)
    print(f"{options.dir} has labs {', '.join(map(str, labs))} to do, and the kernels {', '.join(kernels)}.")
    return 0


def make_parser() -> Parser:
    parser = Parser(prog="./run lab", description="Exercises on the real stages that mark themselves.")
    commands = parser.add_subparsers(required=True, metavar="{list,start,check,handout}")
    commands.add_parser("list", help="show the labs").set_defaults(run=list_labs)

    starting = commands.add_parser("start", help="make a folder to work in; it never overwrites anything")
    starting.set_defaults(run=start_lab)
    checking = commands.add_parser("check", help="compile and mark your work; exit 0 only for full marks")
    checking.set_defaults(run=check_lab)
    for command in (starting, checking):
        command.add_argument("lab", metavar="N", type=lab_of, help="the lab's number")
        command.add_argument("--dir", help="the folder (default: labN)")
    checking.add_argument("--json", metavar="FILE", type=Path, help="also write the result in Gradescope's format")
    checking.add_argument("--backend", choices=("gpu", "emulator"), help="default: the GPU too, if there is one")
    checking.add_argument("--seed", type=seed_of, help="repeat the inputs of an earlier check (default: fresh ones)")

    handing = commands.add_parser("handout", help="for instructors: a copy of flashladder without these labs' answers")
    handing.set_defaults(run=hand_out)
    handing.add_argument("labs", metavar="LAB", nargs="+", type=labs_of, help="a number, or a range such as 3-10")
    handing.add_argument("--dir", type=Path, default=Path("handout"), help="a new folder (default: handout)")
    return parser


def main() -> int:
    try:
        options = make_parser().parse_args()
        return int(options.run(options))
    except (Refusal, OSError) as error:
        print(f"lab: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
