"""The arguments of ./run lab, and the way from an error to an exit code. See docs/labs.md."""

import argparse
import json
import secrets
import shlex
import sys
from pathlib import Path
from typing import NoReturn

from grader import ANSWER, ROOT, Refusal
from grader.catalogue import all_labs, is_handout, lab_of, names_of
from grader.check import check
from grader.debug import debugger_lines, index_of, trace_lines
from grader.folder import open_folder, start, upgrade
from grader.gradebook import mark_class
from grader.gradescope import write_autograder
from grader.handout import export
from grader.marking import Marker
from grader.marks import Marks
from grader.output import require_writable, write_whole
from grader.race import race
from grader.rubric import Lab
from grader.sources import released_solution
from grader.submissions import open_submission
from grader.update import record_of, update
from report.replacing import Kind
from report.writing import say

MARKS_JSON = Kind("a lab's result", ".json", rb'\{\s*"score":[^,]*,\s*"execution_time":')


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refusal(f"{message}; try ./run lab --help")


def labs_of(word: str) -> list[Lab]:
    """3, or 3-6."""
    first, dash, last = word.partition("-")
    numbers = range(lab_of(first).number, lab_of(last if dash else first).number + 1)
    if not numbers:
        raise Refusal(f"{word} names no lab")
    return [lab_of(str(number)) for number in numbers]


def seed_of(word: str) -> int:
    if not word.isdecimal() or int(word) >= 2**32:
        raise Refusal(f"--seed takes a whole number from 0 to 2^32 - 1, not '{word}'")
    return int(word)


def list_labs(_options: argparse.Namespace) -> int:
    width = max(len(lab.title) for lab in all_labs().values())
    assigned = record_of(ROOT)[0] if is_handout() else []
    rows = (
        f"{lab.number:>3}  {lab.title:<{width}}  {lab.lesson_path}{'  (assigned now)' * (lab.number in assigned)}"
        for lab in all_labs().values()
    )
    say("\n".join([f"lab  {'':<{width}}  lesson", *rows]))
    return 0


def folder_of(options: argparse.Namespace) -> Path:
    return Path(options.dir or f"lab{options.lab.number}")


def start_lab(options: argparse.Namespace) -> int:
    folder = folder_of(options)
    start(options.lab, folder)
    again = f"./run lab check {options.lab.number}" + (f" --dir {shlex.quote(options.dir)}" if options.dir else "")
    say(f"Read {folder / 'README.md'}, edit {folder / ANSWER}, and then run: {again}")
    return 0


def check_json_file(name: str | None) -> None:
    if name not in (None, "-"):
        file = Path(name)
        require_writable(file)
        if objection := MARKS_JSON.objection(file):
            raise Refusal(objection)


def show(marks: Marks, json_file: str | None) -> None:
    record = json.dumps(marks.gradescope(), indent=2)
    if json_file == "-":
        say(record)
    elif json_file:
        write_whole(Path(json_file), record + "\n")
    say(marks.text(), sys.stderr if json_file == "-" else sys.stdout)


def check_lab(options: argparse.Namespace) -> int:
    folder = folder_of(options)
    work = open_folder(options.lab, folder)
    check_json_file(options.json)
    if options.task is not None and not 1 <= options.task <= len(work.lab.tasks):
        raise Refusal(f"lab {work.lab.number} has the tasks 1 to {len(work.lab.tasks)}")
    if (options.block or options.thread) and not options.debug:
        raise Refusal("--block and --thread need --debug")
    if options.debug and options.backend == "gpu":
        raise Refusal("--debug needs the emulator")

    marks = check(work, "emulator" if options.debug else options.backend, options.seed, options.task)
    if marks.on_gpu and work.lab.timed is None and marks.tasks[0].status != "failed" and not options.task:
        marks.notes += race(folder)
    if options.debug:
        marks.notes += debugger_lines(marks, folder, options.block, options.thread)
    else:
        marks.notes += trace_lines(marks, folder)
    show(marks, options.json)
    return 0 if marks.points == marks.possible else 1


def upgrade_folder(options: argparse.Namespace) -> int:
    kept = upgrade(options.folder)
    say(f"Your old files are now in {kept}. Read the new README.md, and bring your answer into {ANSWER}.")
    return 0


def take_update(options: argparse.Namespace) -> int:
    say("\n".join(update(options.folder)))
    return 0


def hand_out(options: argparse.Namespace) -> int:
    contents = export([lab for labs in options.labs for lab in labs], options.dir, options.answers)
    say(f"{options.dir} assigns {names_of([lab.number for lab in contents.assigned])}.")
    say(f"It has the steps: {', '.join(file.name for file in contents.steps.values()) or 'none yet'}.")
    for giveaway in contents.giveaways():
        say(f"Warning: {giveaway}")
    if contents.giveaways():
        say("To prevent that, assign the later lab in a later hand-out.")
    return 0


def print_solution(options: argparse.Namespace) -> int:
    if not (text := released_solution(options.lab)):
        raise Refusal(f"this hand-out does not have the solution of lab {options.lab.number}")
    say(text.rstrip())
    return 0


def mark(options: argparse.Namespace) -> int:
    marker, source = Marker(options.lab, options.seed, not options.unconfined), options.submissions
    if not options.json:
        return mark_class(marker, source, options.csv)
    if not source.is_dir():
        raise Refusal(f"{source} is not a folder")
    check_json_file(options.json)
    marker.require_sound_machine()
    show(marker.mark(open_submission(options.lab, [("", source.resolve())])), options.json)
    return 0


def gradescope(options: argparse.Namespace) -> int:
    file = options.output or Path(f"autograder{options.lab.number}.zip")
    write_autograder(options.lab, file)
    say(f"Wrote {file}. Upload it as the autograder of a programming assignment.")
    return 0


def make_parser() -> Parser:
    parser = Parser(prog="./run lab", description="Exercises on the steps that mark themselves.", allow_abbrev=False)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    made = {}
    for name, run, text in (
        ("list", list_labs, "show the labs"),
        ("start", start_lab, "make a folder to work in; it never overwrites anything"),
        ("check", check_lab, "compile and mark your work; exit 0 only for full marks"),
        ("upgrade", upgrade_folder, "give a lab folder of format 1 today's format, and keep its files"),
        ("update", take_update, "take a newer hand-out into this one, and keep your work"),
        ("handout", hand_out, "for instructors: a copy of flashladder without the answers to these labs"),
        ("solution", print_solution, "print a kernel that gets full marks; in a hand-out, only for earlier labs"),
        ("mark", mark, "for instructors: mark a class's submissions into a CSV file"),
        ("gradescope", gradescope, "for instructors: write an autograder for Gradescope"),
    ):
        made[name] = commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        made[name].set_defaults(run=run)

    for name in ("start", "check", "solution", "mark", "gradescope"):
        made[name].add_argument("lab", metavar="N", type=lab_of, help="the lab's number")
    for name in ("start", "check"):
        made[name].add_argument("--dir", help="the folder (default: labN)")
    for name in ("check", "mark"):
        made[name].add_argument(
            "--seed", type=seed_of, default=secrets.randbits(32), help="of the inputs (default: new)"
        )

    add = made["check"].add_argument
    add("--task", metavar="T", type=int, help="check only the task with this number")
    add("--json", metavar="FILE", help="also write the result in Gradescope's format; - for stdout")
    add("--backend", type=str.lower, choices=("gpu", "emulator"), help="default: the GPU too, if there is one")
    add("--debug", action="store_true", help="keep a build with symbols, and print the command for a debugger")
    add("--block", metavar="X,Y,Z", type=index_of, help="where the debugger stops (default: that of a finding, or 0)")
    add("--thread", metavar="X,Y,Z", type=index_of, help="the same for the thread")

    made["upgrade"].add_argument("folder", metavar="FOLDER", type=Path, help="the old lab folder")
    made["update"].add_argument("folder", metavar="FOLDER", type=Path, help="the new hand-out, unpacked")

    add = made["handout"].add_argument
    add("labs", metavar="LAB", nargs="+", type=labs_of, help="a number, or a range such as 8-10")
    add("--answers", action="store_true", help="for the last week: include every step and every solution")
    add("--dir", "--output", type=Path, default=Path("handout"), help="a new folder (default: handout)")

    add = made["mark"].add_argument
    add(
        "submissions", metavar="FOLDER", type=Path, help="or a zip file, with a folder, archive or file of each student"
    )
    add("--unconfined", action="store_true", help="run the students' code with your rights, without Landlock")
    add = made["mark"].add_mutually_exclusive_group().add_argument
    add("--csv", metavar="FILE", type=Path, default=Path("marks.csv"), help="a new file (default: marks.csv)")
    add("--json", metavar="FILE", help="FOLDER is one student's; write the result in Gradescope's format")

    made["gradescope"].add_argument("--output", metavar="FILE", type=Path, help="a new file (default: autograderN.zip)")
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
