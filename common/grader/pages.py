"""The pages of a hand-out.

Their text and their pictures stay whole. The student's own lab file takes the place of a step that is withheld. A note
takes the place of code that is a withheld answer, and of a command that needs something that the hand-out lacks. A
lesson's section on the library has one note for all that it names.
"""

import os
import re
import shlex
from pathlib import Path

from grader import ANSWER, HERE, ROOT
from grader.catalogue import names_of
from grader.rubric import Lab
from grader.sources import solution, starter, step_files

DOCS = ("labs", "own-kernel", "emulator", "glossary", "accuracy", "setup")
COMMANDS = ("lab", "steps", "trace", "report")  # of ./run: the others need the library
INSTRUCTORS = re.compile(r"\./run (lab (handout|gradescope)|report .*--docs)")
ABSENT = "(not in this hand-out)"
NO_FILES = "*A command is left out here, because this hand-out lacks the files for it.*\n"
NO_LIBRARY = "*A hand-out has neither the files nor the commands of this section. Read it for its ideas.*\n"
PICTURED_STEPS = {"figures/trace.png": "stage2_flash_v2/05_async.cu"}  # whose code can be read in the picture

BLOCK = re.compile(r"^( *)```(\w*).*\n((?:.*\n)*?) *```\n", re.MULTILINE)
INLINE_COMMAND = re.compile(r"`((?:\./run|diff) [^`]+)`")
ANY_COMMAND = re.compile(r"(?:^ *|(?<=`))(?:\./run (?:steps|trace)|diff|sed) [^`\n]*stage\d_[^`\n]*", re.MULTILINE)
LIBRARY_SECTION = re.compile(r"^(## The library kernels?\n\n)((?:(?!## ).*\n)*)", re.MULTILINE)
LINK = re.compile(r"(?<!!)\[([^\]]*)\]\(([^)#:]+)(#[^)]*)?\)")
STEP = re.compile(r"/(\d\d)_\w+\.cu")
PICTURE = re.compile(r"""(?:!\[[^\]]*\]\(|src(?:set)?=")([^)":]+)""")


def named_by(command: str) -> list[str]:
    """The files of flashladder that the command names."""
    words = (
        word for word in shlex.split(command, comments=True) if re.match(r"(stage\d_\w+|docs|tests|common)/", word)
    )
    return [file.relative_to(ROOT).as_posix() for word in words for file in sorted(ROOT.glob(word))]


def missing_from(command: str, files: set[str]) -> list[str]:
    """The files that the command names, and the hand-out lacks. For a pattern with *, one match is enough."""
    named = (named_by(shlex.quote(word)) for word in shlex.split(command, comments=True))
    return [name for names in named if files.isdisjoint(names) for name in names]


def can_run(line: str, files: set[str]) -> bool:
    words = shlex.split(line, comments=True)
    if "./run" in words:
        arguments = words[words.index("./run") + 1 :]
        if (arguments and arguments[0] not in COMMANDS) or INSTRUCTORS.search(line):
            return False
        if arguments == ["report"] or (arguments[:1] == ["steps"] and not re.search(r"\.cu|--help", line)):
            return False  # these would measure the library, or all the steps
    elif words and re.match(r"build[^/]*/|cmake|ctest|\.ci/|compute-sanitizer", words[0]):
        return False
    return not missing_from(line, files)


def steps_lacking(command: str, files: set[str]) -> list[int]:
    return [*map(int, STEP.findall(" ".join(missing_from(command, files))))]


def release_of(steps: list[int], withheld: list[Lab]) -> str:
    """As in "after lab 8"."""
    return f"after lab {max(lab.number for lab in withheld if any(step in lab.answer_in for step in steps))}"


def with_own_files(line: str, assigned: list[Lab], files: set[str]) -> str:
    """Puts an assigned lab's file in place of the step that solves it. `./run steps` drops the other missing steps."""
    command, *_ = line.partition(" #")
    words = []
    for word in command.split():
        named = named_by(word)
        lacking = STEP.findall(" ".join(name for name in named if name not in files))
        own = [file for step in lacking if (file := own_file(int(step), assigned))]
        stays = not lacking or not files.isdisjoint(named) or not (own or "./run steps" in command)
        words += [word] * stays + own
    changed = " ".join(words)
    return line.replace(command.strip(), changed) if ".cu" in changed and can_run(changed, files) else line


def own_file(step: int, labs: list[Lab]) -> str | None:
    return next((f"lab{lab.number}/{ANSWER}" for lab in labs if lab.solved_by == step), None)


def in_place_of(step: int, assigned: list[Lab], withheld: list[Lab]) -> str:
    if own := own_file(step, assigned):
        return f"`{own}` (your own step {step:02})"
    return f"{step_files()[step].name} (which you get {release_of([step], withheld)})"


def answered_by(code: str, withheld: list[Lab]) -> list[int]:
    """The labs that the code answers: its lines are in their solutions, and not in the files that they start from."""
    lines = [line.strip() for line in code.splitlines() if line.strip()]

    def is_in(text: str) -> bool:
        return all(line in text for line in lines)

    return [lab.number for lab in withheld if is_in(solution(lab)) and not is_in(starter(lab))][:1]


def for_students(page: str, text: str, assigned: list[Lab], withheld: list[Lab], files: set[str]) -> str:
    def block(match: re.Match[str]) -> str:
        indent, language, code = match.groups()
        if language == "sh" and not all(can_run(line, files) for line in code.replace("\\\n", " ").splitlines()):
            if lacking := steps_lacking(code, files):
                return f"{indent}*A command is left out here. You get its files {release_of(lacking, withheld)}.*\n"
            return indent + NO_FILES
        if language == "cpp" and (labs := answered_by(code, withheld)):
            return f"{indent}*Some code is left out here, because you write it in {names_of(labs)}.*\n"
        return match[0]

    def command(match: re.Match[str]) -> str:
        if match[1].removeprefix("./run ") in COMMANDS or can_run(match[1], files):
            return match[0]
        name = next((word for word in match[1].split() if word.isalpha()), "ladder")
        if lacking := steps_lacking(match[1], files):
            steps = names_of(STEP.findall(match[1]), "step")
            return f"`{name}` of {steps} (which you can run {release_of(lacking, withheld)})"
        return f"`{name}` " + ("(with files that this hand-out lacks)" if name in COMMANDS else ABSENT)

    def link(match: re.Match[str]) -> str:
        target = beside(page, match[2])
        if target in files or f"{target}/README.md" in files:
            return match[0]
        if step := STEP.search(target):
            return in_place_of(int(step[1]), assigned, withheld)
        return f"{match[1]} {ABSENT}" if match[1].endswith((".md", ".cu")) else match[1]

    def library(match: re.Match[str]) -> str:
        return f"{match[1]}{NO_LIBRARY}\n" + match[2].replace(f" {ABSENT}", "").replace(NO_FILES + "\n", "")

    text = ANY_COMMAND.sub(lambda found: with_own_files(found[0], assigned, files), text)
    return LIBRARY_SECTION.sub(library, LINK.sub(link, INLINE_COMMAND.sub(command, BLOCK.sub(block, text))))


def beside(page: str, target: str) -> str:
    return os.path.normpath(Path(page).parent / target)


def pages_for(assigned: list[Lab], withheld: list[Lab], others: set[str]) -> dict[str, bytes]:
    """The pages and their pictures. `others` are the hand-out's other files."""
    found = [*ROOT.glob("stage*/*.md"), *(ROOT / f"docs/{name}.md" for name in DOCS)]
    pages = {file.relative_to(ROOT).as_posix(): file.read_text(encoding="utf-8") for file in found if file.is_file()}
    for picture, step in PICTURED_STEPS.items():
        if step not in others:
            pages = {page: re.sub(rf"!\[.*\]\(.*{picture}\)\n\n", "", text) for page, text in pages.items()}
    pictures = {beside(page, picture) for page, text in pages.items() for picture in PICTURE.findall(text)}
    files = {*others, *pages, *pictures, "README.md"}

    pages = {page: for_students(page, text, assigned, withheld, files) for page, text in pages.items()}
    listed = "\n".join(f"| {lab.number} | {lab.title} | [The lesson]({lab.lesson_path}) |" for lab in assigned)
    front = (HERE / "handout.md.in").read_text(encoding="utf-8")
    pages["README.md"] = front.format(labs=listed, first=assigned[0].number)
    drawn = {name: (ROOT / name).read_bytes() for name in pictures}
    return drawn | {page: text.encode() for page, text in pages.items()}
