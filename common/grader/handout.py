"""A copy of flashladder for one week of a course.

It has the lessons, the assigned labs, and the labs and steps before them. No file in it holds the answer to an assigned
lab or to a later one, unless the course is over. It never has the library, whose kernels hold all answers.
"""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path

from grader import ANSWER, ROOT, Refusal
from grader.catalogue import HANDOUT_RECORD, all_labs, is_handout, names_of
from grader.output import fill
from grader.pages import pages_for
from grader.rubric import Lab
from grader.sources import solution, starter, step_files

# What is not known to be harmless stays out.
COPIED = (
    *("run", "CMakeLists.txt", "CMakePresets.json", "Dockerfile", "LICENSE", "docs/results/steps*.json"),
    "common/main.cu",
    *(".clang-format", ".devcontainer/*", ".dockerignore", ".gitattributes", ".gitignore"),
    *(f"common/{name}/**/*" for name in ("api", "base", "cmake", "emulator", "grader", "harness", "include", "ptx")),
    *(f"common/{name}/**/*" for name in ("cli", "estimate", "reference", "report", "trace")),
)
# `lab update` of commit 48b7cfa removes nothing, and this header of that time would hide today's. So it is replaced.
FORWARDED = {"common/emulator/cuda/include/ptx/instructions.cuh": '#include_next "ptx/instructions.cuh"\n'}
NEVER = re.compile(r"__pycache__|~$|\.(orig|rej|swp)$")


@dataclass(frozen=True)
class Contents:
    assigned: list[Lab]
    earlier: list[Lab]  # can still be started and checked, and their answers are released
    withheld: list[Lab]  # the assigned labs, and those still to come
    steps: dict[int, Path]

    def giveaways(self) -> list[str]:
        """Among the assigned labs."""
        found = ((lab, [other.number for other in self.assigned if lab.gives_away(other)]) for lab in self.assigned)
        return [
            f"The file that lab {lab.number} starts from gives away {names_of(lost)}." for lab, lost in found if lost
        ]


def contents_for(asked: list[Lab], with_answers: bool) -> Contents:
    labs, numbers = [*all_labs().values()], {lab.number for lab in asked}
    assigned = [lab for lab in labs if lab.number in numbers]
    if with_answers:
        return Contents(assigned, labs, [], step_files())

    # Nearly every step is an answer to a lab that starts from nothing, so that one counts only while it is assigned.
    withheld = [lab for lab in labs if lab.number in numbers or (lab.number > min(numbers) and lab.starts_from)]
    earlier = [lab for lab in labs if lab.number < min(numbers) and not any(map(lab.gives_away, withheld))]
    steps = {n: file for n, file in step_files().items() if not any(n in lab.answer_in for lab in withheld)}
    return Contents(assigned, earlier, withheld, steps)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def files_of(contents: Contents) -> dict[str, bytes]:
    def name_of(file: Path) -> str:
        return file.relative_to(ROOT).as_posix()

    copied = [*(file for pattern in COPIED for file in ROOT.glob(pattern)), *contents.steps.values()]
    made = dict(FORWARDED)
    for lab in (*contents.earlier, *contents.assigned):
        copied += (lab.home / name for name in ("README.md", "__init__.py", "probe.cuh"))
        made[name_of(lab.home / ANSWER)] = starter(lab)
        if lab in contents.earlier and not lab.solved_by:
            made[name_of(lab.home / "solution.cu")] = solution(lab)

    files = {name_of(file): file.read_bytes() for file in copied if file.is_file() and not NEVER.search(name_of(file))}
    files |= {name: text.encode() for name, text in made.items()}
    return files | pages_for(contents.assigned, contents.withheld, set(files))


def export(asked: list[Lab], folder: Path, with_answers: bool = False) -> Contents:
    if is_handout():
        raise Refusal("this is a hand-out already; make another from the whole of flashladder")
    contents = contents_for(asked, with_answers)
    files = files_of(contents)
    digests = {name: digest(data) for name, data in sorted(files.items())}
    record = {"format": 2, "labs": [lab.number for lab in contents.assigned], "files": digests}
    files[HANDOUT_RECORD] = json.dumps(record, indent=1).encode()
    fill(folder, files)
    return contents
