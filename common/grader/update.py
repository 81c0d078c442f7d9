"""lab update: takes a newer hand-out into this one. Lab folders and the build are in neither, so they stay."""

import json
import shutil
from itertools import count
from pathlib import Path

from grader import ROOT, Refusal
from grader.catalogue import HANDOUT_RECORD, all_labs, is_handout, names_of
from grader.handout import digest
from grader.output import write_file


def record_of(folder: Path) -> tuple[list[int], dict[str, str]]:
    """The assigned labs, and each file's SHA-256."""
    try:
        record = json.loads((folder / HANDOUT_RECORD).read_bytes())
        return [*map(int, record["labs"])], {str(name): str(value) for name, value in record["files"].items()}
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        raise Refusal(f"{folder} is not a hand-out; name the unpacked folder that has {HANDOUT_RECORD}") from None


def progress_of(labs: list[int], files: dict[str, str]) -> tuple[int, int]:
    """How far the course has come: the number of steps, and then its last lab."""
    return sum(Path(name).match("stage*/*.cu") for name in files), max(labs)


def keep_beside(file: Path) -> Path:
    names = (file.with_name(f"{file.name}.mine{number if number > 1 else ''}") for number in count(1))
    return Path(shutil.copy2(file, next(name for name in names if not name.exists())))


def update(new: Path) -> list[str]:
    """Returns lines for the student."""
    if not is_handout():
        raise Refusal("this is the whole of flashladder; only a hand-out can take a newer one")
    (old_labs, old_files), (labs, new_files) = record_of(ROOT), record_of(new)
    if {*labs} <= all_labs().keys() and progress_of(labs, new_files) < progress_of(old_labs, old_files):
        raise Refusal(f"{new} is older than this hand-out; name the newest one")
    for name, due in new_files.items():
        inside = not Path(name).is_absolute() and ".." not in Path(name).parts
        if not inside or not (new / name).is_file() or digest((new / name).read_bytes()) != due:
            raise Refusal(f"{new / name} is missing or changed; unpack the new hand-out again")

    lines = []
    for name, due in new_files.items():
        file = ROOT / name
        present = digest(file.read_bytes()) if file.is_file() else None
        if present == due or (present and due == old_files.get(name)):
            continue  # so that nothing is built again, and the student's own changes stay
        if present and present != old_files.get(name):
            lines.append(f"You had changed {name}. Your version is now {keep_beside(file).relative_to(ROOT)}.")
        write_file(file, (new / name).read_bytes())
    for name in old_files.keys() - new_files.keys():  # a header that has moved could hide the new one
        file = (ROOT / name).resolve()
        if file.is_relative_to(ROOT / "common") and file.is_file() and digest(file.read_bytes()) == old_files[name]:
            file.unlink()
    write_file(ROOT / HANDOUT_RECORD, (new / HANDOUT_RECORD).read_bytes())
    return [*lines, f"This hand-out now assigns {names_of(labs)}. Your lab folders are as you left them."]
