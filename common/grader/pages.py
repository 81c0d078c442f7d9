"""The pages of a hand-out.

In a page, what gives a lab away stands between two lines: `<!-- answers: 2 5 -->` and `<!-- end answers -->`.
"""

import os
import re
from pathlib import Path

from grader import LABS, ROOT, Refusal
from grader.edits import Tree
from grader.rubric import Lab

DOCS = (
    *("labs", "setup", "troubleshooting", "glossary", "notation"),
    *("profiling", "emulator", "commands", "accuracy", "paper-map"),
)
ANSWERS = re.compile(r"^<!-- answers: ([\d ]+) -->\n((?:(?!<!-- answers).*\n)*?)<!-- end answers -->\n", re.MULTILINE)
LINK = re.compile(r"\[([^\]]*)\]\(([^)#:]+)(#[^)]*)?\)")
PICTURE = re.compile(r"""(?:!\[[^\]]*\]\(|src(?:set)?=")([^)":]+)""")


def without_answers(page: str, text: str, numbers: set[int]) -> str:
    def replace(span: re.Match[str]) -> str:
        hidden = sorted(numbers & {*map(int, span[1].split())})
        labs = " and ".join(f"lab {number}" for number in hidden)
        return f"\n*This part is left out while you do {labs}.*\n\n" if hidden else span[2]

    text = ANSWERS.sub(replace, text)
    if re.search(r"<!--\s*(end )?answers", text):
        raise Refusal(f"{page} has a mark of answers without its partner, or not on a line of its own")
    return text


def beside(page: str, target: str) -> str:
    return os.path.normpath(Path(page).parent / target)


def without_dead_links(page: str, text: str, files: set[str]) -> str:
    present = files | {str(folder) for file in files for folder in Path(file).parents}
    return LINK.sub(lambda link: link[0] if beside(page, link[2]) in present else link[1], text)


def pages_for(tree: Tree, labs: list[Lab], kernels: list[str], sources: set[str]) -> set[str]:
    """Rewrites the pages in `tree`. Returns them and the pictures that they still show."""
    found = [*ROOT.glob("stage*/**/README.md"), *(ROOT / f"docs/{name}.md" for name in DOCS)]
    pages = {file.relative_to(ROOT).as_posix() for file in found if file.is_file()}
    for page in pages:
        tree.changed[page] = without_answers(page, tree.read(page), {lab.number for lab in labs})

    front = (LABS / "handout.md").read_text(encoding="utf-8")
    listed = "\n".join(f"| {lab.number} | {lab.title} |" for lab in labs)
    tree.changed["README.md"] = front.format(labs=listed, first=labs[0].number, kernels=", ".join(kernels))

    files = pages | {beside(page, picture) for page in pages for picture in PICTURE.findall(tree.read(page))}
    files.add("README.md")
    for page in pages:
        tree.changed[page] = without_dead_links(page, tree.read(page), files | sources)
    return files
