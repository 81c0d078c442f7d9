"""Edits, which turn a stage's source into a lab's without a marker in it. A file of them reads like a diff:

    # A comment.
    @ stage0_naive/library/kernel.cuh
    -  float first = …;
    -…
    -  last(…);
    +  // TODO

The `-` lines are whole lines of the source. In them … stands for any text in a line, and alone for any number of
lines. They must match in exactly one place, so an edit never quietly goes stale.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from grader import Refusal


@dataclass(frozen=True)
class Edit:
    origin: str
    path: str
    old: tuple[str, ...]
    new: tuple[str, ...]

    def apply(self, text: str) -> str:
        lines = [r"(?:.*\n)*?" if line == "…" else re.escape(line).replace("…", ".*") + r"\n" for line in self.old]
        found = list(re.finditer(f"^(?=({''.join(lines)}))", text, re.MULTILINE))
        if len(found) != 1:
            raise Refusal(f"{self.origin} matches {self.path} in {len(found)} places and not one: has that changed?")
        start, end = found[0].span(1)
        return text[:start] + "".join(line + "\n" for line in self.new) + text[end:]


def parse(text: str, origin: str) -> Iterator[Edit]:
    for block in re.finditer(r"^@ (\S+)\n((?:-.*\n)+)((?:\+.*\n)*)", text, re.MULTILINE):
        old, new = (tuple(line[1:] for line in lines.splitlines()) for lines in block.group(2, 3))
        line = text.count("\n", 0, block.start()) + 1
        yield Edit(f"the edit at {origin}:{line}", block[1], old, new)


class Tree:
    """The files under `root` as edits have left them. Nothing is written there."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.changed: dict[str, str] = {}

    def read(self, path: str) -> str:
        return self.changed[path] if path in self.changed else (self.root / path).read_text(encoding="utf-8")

    def edit(self, file: Path) -> None:
        """Applies a file of edits, if there is one."""
        if file.exists():
            for edit in parse(file.read_text(encoding="utf-8"), f"{file.parent.name}/{file.name}"):
                self.changed[edit.path] = edit.apply(self.read(edit.path))

    def included_by(self, path: str, *folders: str) -> set[str]:
        """The file and all that it includes from its own folder, from `folders` and from common/tile."""
        found, waiting = {path}, [path]
        while waiting:
            includer = waiting.pop()
            for name in re.findall(r'^#include "(.+)"', self.read(includer), re.MULTILINE):
                places = ["common"] if name.startswith("tile/") else [str(Path(includer).parent), *folders]
                file = next(filter(Path.is_file, (self.root / place / name for place in places)), None)
                if file and (header := file.resolve().relative_to(self.root).as_posix()) not in found:
                    found.add(header)
                    waiting.append(header)
        return found
