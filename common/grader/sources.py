"""Makes a lab's file from a step, by replacing some of the step's parts.

A part is a function or a constant, with the comment above it, and its name is its name in the code. Other lines get a
name from a mark in a comment, such as [lab: mask]. Such a part runs from the first line with the mark to the last. If
that last line is only a comment, the line below belongs to the part too.

A lab's start.inc has the replacements. Each stands below a line such as `// [mask]`. The text above the first of them
goes to the top of the file.
"""

import re
from pathlib import Path

from grader import ANSWER, ROOT, Refusal
from grader.rubric import Lab

MARK = r" *(?://)? \[lab: {}\]$"
PART_HEADING = re.compile(r"^// \[(.+)\]\n", re.MULTILINE)


def step_files() -> dict[int, Path]:
    files = ROOT.glob("stage*/[0-9][0-9]_*.cu")
    return {int(file.name[:2]): file for file in sorted(files, key=lambda file: file.name)}


def span_of(name: str, text: str) -> tuple[int, int]:
    marked = list(re.finditer(rf"^.*\[lab: {name}\]\n", text, re.MULTILINE))
    if marked:
        start, end = marked[0].start(), marked[-1].end()
        return start, text.index("\n", end) + 1 if marked[-1][0].lstrip().startswith("//") else end
    function = rf"(?:template .*\n)?(?:__device__|__global__|__host__|void)[^(\n]* {name}\((?:.*\n)*?}}\n"
    found = list(re.finditer(rf"^(?:///.*\n)*(?:{function}|constexpr \w+ {name} = .*\n)", text, re.MULTILINE))
    if len(found) != 1:
        raise Refusal(f"a lab replaces the part '{name}', and its step has {len(found)} parts of that name")
    return found[0].span()


def with_parts(text: str, file: Path) -> str:
    top, *parts = PART_HEADING.split(file.read_text(encoding="utf-8"))
    for name, part in zip(parts[::2], parts[1::2], strict=True):
        start, end = span_of(name, text)
        text = text[:start] + (part.rstrip("\n") + "\n" if part.strip() else "") + text[end:]
    return top + text


def body_of(step: int) -> str:
    """Without its first comment, which explains the step's idea. A lab's tiles have the same size on every card."""
    text = step_files()[step].read_text(encoding="utf-8")
    return re.sub(r"kIsSm75 \? \d+ : (\d+;).*", r"\1", text[text.index("#include") :])


def without_marks(text: str) -> str:
    return re.sub(MARK.format(r"[\w ]+"), "", text, flags=re.MULTILINE)


def heading(lab: Lab) -> str:
    """./run steps reads what a file needs from its first line."""
    needs = f" Needs {lab.needs}." * bool(lab.needs) + " Not exact." * (not lab.exact)
    needs += " Quantises to FP8." * lab.quantises
    return f"// Lab {lab.number}: {lab.title}.{needs}\n//\n"


def starter(lab: Lab) -> str:
    """What a student starts from. A hand-out has it ready, because it lacks the step."""
    if (ready := lab.home / ANSWER).exists():
        return ready.read_text(encoding="utf-8")
    body = body_of(lab.starts_from) if lab.starts_from else ""
    return heading(lab) + without_marks(with_parts(lab.prepare(body), lab.home / "start.inc"))


def solution(lab: Lab) -> str:
    """A step, or for a lab that no step solves, the starter with the parts of solution.inc."""
    if lab.solved_by:
        return heading(lab) + without_marks(body_of(lab.solved_by))
    return with_parts(starter(lab), lab.home / "solution.inc")


def released_solution(lab: Lab) -> str | None:
    """A hand-out has it only when the lab is over."""
    if (ready := lab.home / "solution.cu").exists():
        return ready.read_text(encoding="utf-8")
    return solution(lab) if lab.solved_by in step_files() or (lab.home / "solution.inc").exists() else None
