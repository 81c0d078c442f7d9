"""A copy of flashladder for students, in which nothing gives away the answer to an assigned lab.

A lab's skeleton is a naive kernel that is still right on plain inputs. So it can stand in the stage itself, and the
lab's handout.edits do the like wherever a later stage repeats the answer. What is not known to be harmless stays out:
the ten steps, a new kernel, a new page.
"""

import json
import re
import shutil
import tempfile
from pathlib import Path

from grader import LABS, ROOT, Refusal
from grader.catalogue import ASSIGNED_FILE, all_labs, assigned
from grader.edits import Tree
from grader.folder import paths_of, require_empty
from grader.pages import pages_for
from grader.rubric import Lab

STAGE_3 = [f"stage3/{name}" for name in ("ilp-published", "ilp-paper", "ilp", "tlp-vector", "tlp-deferred", "tlp")]
KERNELS = ("stage0", "stage1", "stage2", *STAGE_3)
WHOLE = (
    *("run", "CMakeLists.txt", "CMakePresets.json", "Dockerfile", "LICENSE"),
    *(".clang-format", ".devcontainer/*", ".dockerignore", ".gitattributes", ".gitignore", "common/**/*"),
)
NEVER = re.compile(
    r"(skeleton|handout)\.edits$|handout\.md$"  # they quote the answers
    r"|tile/(backward_arguments|row_statistics)\.cuh$"  # for the backward pass
    r"|__pycache__|~$|\.(orig|rej|swp)$"
)


def keep_kernels(tree: Tree, stage: str, kernels: list[str]) -> set[str]:
    """Takes the other kernels and the backward pass out of the stage's CMakeLists.txt. Returns the files still used."""
    lists = f"{stage}/CMakeLists.txt"
    statements, files = [], {lists}
    for statement in re.findall(r"^flashladder_kernel\([^)]*\)", tree.read(lists), re.MULTILINE):
        words = statement.removeprefix("flashladder_kernel(").removesuffix(")").split()
        if "FIRST_OF" in words or words[0] in kernels:
            kept = [word for word in words if word != "fp8" and (word in kernels or not word.startswith("stage3/"))]
            statements.append(f"flashladder_kernel({' '.join(kept)})\n")
            if "SOURCE" in words:
                files |= tree.included_by(f"{stage}/{words[words.index('SOURCE') + 1]}")
    tree.changed[lists] = "".join(statements)
    return files


def export(asked: list[Lab], folder: Path) -> tuple[list[int], list[str]]:
    """Returns the labs that it withholds and the kernels that it has."""
    if assigned():
        raise Refusal("this is a hand-out already; make another from the whole of flashladder")
    require_empty(folder)
    numbers = sorted({number for lab in asked for number in (lab.number, *lab.contained_in)})
    labs = [all_labs()[number] for number in numbers]
    kernels = [name for name in KERNELS if not any(name in lab.left_out for lab in labs)]

    tree = Tree(ROOT)
    tree.edit(LABS / "handout.edits")
    for lab in labs:
        tree.edit(lab.home / "skeleton.edits")
        tree.edit(lab.home / "handout.edits")
    tree.changed[ASSIGNED_FILE.relative_to(ROOT).as_posix()] = json.dumps({"format": 1, "labs": numbers}) + "\n"

    found = (file for pattern in WHOLE for file in ROOT.glob(pattern) if file.is_file())
    files = {file.relative_to(ROOT).as_posix() for file in found} | {ASSIGNED_FILE.relative_to(ROOT).as_posix()}
    files = {path for path in files if not NEVER.search(path)}
    for stage in sorted(ROOT.glob("stage*/library/CMakeLists.txt")):
        files |= keep_kernels(tree, stage.parent.relative_to(ROOT).as_posix(), kernels)
    for lab in labs:
        files |= paths_of(lab, tree)
    files |= pages_for(tree, labs, kernels, files)

    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as beside:  # so that the hand-out is whole or not there
        for path in files:
            file = Path(beside) / "handout" / path
            file.parent.mkdir(parents=True, exist_ok=True)
            if path in tree.changed:
                file.write_text(tree.changed[path], encoding="utf-8")
            else:
                shutil.copy(ROOT / path, file)
        (Path(beside) / "handout").rename(folder)
    return numbers, kernels
