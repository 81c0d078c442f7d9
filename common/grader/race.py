"""Times a capstone beside the steps, with ./run steps. ./run report ranks the files that this writes."""

import subprocess
import sys
from pathlib import Path

from grader import ANSWER, ROOT
from grader.sources import step_files

RESULT = "race.json"


def race(folder: Path) -> list[str]:
    """Returns lines for the student."""
    print("Timing it beside the steps. --backend emulator leaves this out.", file=sys.stderr)
    steps = (file for file in step_files().values() if "void attention(" in file.read_text(encoding="utf-8"))
    files = [*steps, folder / ANSWER]
    command: list[str | Path] = [ROOT / "run", "steps", *files, "--backend", "gpu", "--json", folder / RESULT]
    done = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", errors="replace", check=False)
    if done.returncode not in (0, 1):
        return ["Not timed; the cause is above."]
    return ["Time (not marked):", done.stdout.rstrip(), f"For the class's ranking, hand in {folder / RESULT} too."]
