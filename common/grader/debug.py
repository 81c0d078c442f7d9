"""The commands that show a failed task at work: ./run trace, or a debugger that stops in one thread."""

import re
import shlex
from difflib import SequenceMatcher
from pathlib import Path

from grader import ANSWER, Refusal
from grader.answer import compile_file
from grader.marks import Marks
from grader.process import Limits
from grader.rubric import Lab
from grader.runs import Backend
from grader.sources import starter

Index = tuple[int, ...]  # x, y and z
FOLDER = "debug"


def index_of(word: str) -> Index:
    parts = [part.strip() for part in word.strip("()").split(",")]
    if len(parts) > 3 or not all(part.isdecimal() for part in parts):
        raise Refusal(f"a block or a thread is X, or X,Y, or X,Y,Z, and not '{word}'")
    return (*map(int, parts), 0, 0)[:3]


def trace_lines(marks: Marks, folder: Path) -> list[str]:
    for mark in marks.tasks:
        if mark.status == "failed" and mark.last_run:
            problem = mark.last_run[0].problem
            flags = f"--seq {problem.seq} --dim {problem.dim}{' --causal' * problem.causal}"
            return [f"To see it run, on random inputs: ./run trace {shlex.quote(str(folder / ANSWER))} {flags}"]
    return []


def first_own_line(lab: Lab, text: str) -> int:
    """The first statement of device code that the student has written, or else the one after the first TODO."""
    lines = text.splitlines()
    statements, on_device = [], False
    for number, line in enumerate(lines):
        on_device = line.startswith(("__device__", "__global__")) or (on_device and line != "}")
        if on_device and re.match(r"\s+(?!constexpr|static_assert|extern|__shared__)\w.*;", line):
            statements.append(number)
    same = SequenceMatcher(None, starter(lab).splitlines(), lines, autojunk=False).get_matching_blocks()
    own = [number for number in statements if not any(0 <= number - run.b < run.size for run in same)]
    todo = next((number for number, line in enumerate(lines) if re.match(r" +.*TODO", line)), 0)
    return 1 + next(iter(own or [number for number in statements if number >= todo]), 0)


def debugger_lines(marks: Marks, folder: Path, block: Index | None, thread: Index | None) -> list[str]:
    """Keeps a build with symbols, for the first task that failed or else the last. A finding says where to stop."""
    lab, file = marks.lab, (folder / ANSWER).resolve()
    mark = next((mark for mark in marks.tasks if mark.status == "failed"), marks.tasks[-1])
    if mark.last_run is None:
        return ["There is nothing to debug until the file compiles."]
    result, probe = mark.last_run

    (folder / FOLDER).mkdir(exist_ok=True)
    backend = Backend("emulator", (folder / FOLDER).resolve(), marks.seed, lab.cpu_seconds, lab.function, lab.tile)
    compile_file(lab, file, backend, debug=True)
    request = {
        "do": "debugger",
        "program": backend.command_for(backend.request_for(result.problem, probe), "debugged.json"),
        "file": str(file),
        "line": first_own_line(lab, file.read_text(encoding="utf-8-sig", errors="replace")),
        "finding": result.error,
        "block": block,
        "thread": thread,
    }
    reply, _ = backend.ask(request, Limits(lab.cpu_seconds))
    about = result.problem if probe is None else result.problem.about
    return [f"This command runs task {mark.number} with {about}.", *(reply.get("error") or reply["text"]).splitlines()]
