"""lab gradescope: an autograder's zip file. It holds a hand-out, so the student's code finds no answer beside it."""

import shutil
import tempfile
from pathlib import Path

from grader import HERE
from grader.handout import export
from grader.output import require_new
from grader.rubric import Lab
from report.writing import write_atomically


def write_autograder(lab: Lab, file: Path) -> None:
    require_new(file)
    with tempfile.TemporaryDirectory() as name:
        source = Path(name, "autograder")
        export([lab], source / "handout")
        (source / "lab.txt").write_text(f"{lab.number}\n")
        for script, called in (("setup.sh", "setup.sh"), ("run_autograder.sh", "run_autograder")):
            shutil.copy(HERE / "gradescope_files" / script, source / called)
        write_atomically(file, Path(shutil.make_archive(str(source), "zip", source)).read_bytes())
