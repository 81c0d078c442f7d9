"""Does the labs as a student would.  python3 support.py N FOLDER  puts the solution into a started folder."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
sys.path.insert(0, str(ROOT / "common/labs"))

from grader.catalogue import all_labs  # noqa: E402
from grader.edits import Tree  # noqa: E402
from grader.folder import name_in_folder  # noqa: E402

LABS = all_labs()


def lab(*arguments, root=ROOT, cwd=None, **environment):
    """CUDACXX names no compiler unless a test says so, because lab 7 would spend seconds on ptxas's figures."""
    return subprocess.run(
        [sys.executable, root / "common/labs/main.py", *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {"CUDACXX": "none"} | environment,
        capture_output=True,
        text=True,
        check=False,
    )


def solve(number, folder):
    """The solution is the stage's own file. Only lab 9's inputs are in no stage."""
    for path in LABS[number].edit:
        source = HERE / "breaking_inputs.cuh" if path.endswith("/inputs.cuh") else ROOT / path
        (folder / name_in_folder(LABS[number], path)).write_bytes(source.read_bytes())


def spoil(folder, edits):
    tree = Tree(folder)
    tree.edit(edits)
    assert tree.changed, f"{edits} changes nothing"
    for name, text in tree.changed.items():
        (folder / name).write_text(text, encoding="utf-8")


@dataclass
class Checked:
    status: int
    text: str  # on one line
    printed: str  # to stderr
    score: int
    record: dict


def check(number, folder, flags=("--backend", "emulator"), **how):
    """Every check must also leave a result that Gradescope takes."""
    file = folder / "results.json"
    done = lab("check", number, "--dir", folder, "--json", file, *flags, **how)
    assert done.returncode in (0, 1) and "Traceback" not in done.stderr, done.stderr
    record = json.loads(file.read_text())
    assert record["score"] == sum(test["score"] for test in record["tests"])
    assert sum(test["max_score"] for test in record["tests"]) == 10
    for test in record["tests"]:
        assert test["name"] and isinstance(test["output"], str)
        assert (test["status"], test["score"]) in [("passed", test["max_score"]), ("failed", 0)]
    assert (done.returncode == 0) == (record["score"] == 10)
    return Checked(done.returncode, " ".join(done.stdout.split()), done.stderr, record["score"], record)


class LabTest(unittest.TestCase):
    def new_folder(self):
        folder = tempfile.TemporaryDirectory(prefix="a lab ")
        self.addCleanup(folder.cleanup)
        return Path(folder.name)

    def started(self, number, solved=False, **how):
        folder = self.new_folder()
        done = lab("start", number, "--dir", folder, **how)
        self.assertEqual(done.returncode, 0, done.stderr)
        if solved:
            solve(number, folder)
        return folder

    def for_each(self, cases, test):
        """Side by side, because each compiles."""
        with ThreadPoolExecutor(min(os.cpu_count(), 8)) as pool:
            for case, job in [(case, pool.submit(test, case)) for case in cases]:
                with self.subTest(case):
                    job.result()


if __name__ == "__main__":
    solve(int(sys.argv[1]), Path(sys.argv[2]))
