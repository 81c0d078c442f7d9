"""Does the labs as a student would."""

import csv
import json
import os
import subprocess
import sys
import tarfile
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
sys.path.insert(0, str(ROOT / "common"))

from grader.catalogue import all_labs  # noqa: E402
from grader.confine import landlock_version  # noqa: E402
from grader.sources import body_of, solution, starter  # noqa: E402

LABS = all_labs()
SOLUTIONS = {number: solution(lab) for number, lab in LABS.items()}
STARTERS = {number: starter(lab) for number, lab in LABS.items()}
CONFINED = landlock_version() > 0
MARK = ("mark",) if CONFINED else ("mark", "--unconfined")
STEPS = {number: body_of(number) for number in range(1, 14)}


def command(*arguments, before=""):
    """`before` is Python, which makes the machine look different."""
    return [sys.executable, "-c", f"{before}\nimport grader.__main__", *map(str, arguments)]


def environment(root=ROOT, **more):
    """nvcc takes seconds, so only the tests of its verdict have one."""
    usual = {"FLASHLADDER_NVCC": "none", "PYTHONPATH": str(root / "common"), "PYTHONDONTWRITEBYTECODE": "1"}
    return os.environ | usual | more


def lab(*arguments, cwd=None, before="", **how):
    return subprocess.run(
        command(*arguments, before=before), cwd=cwd, env=environment(**how), capture_output=True, text=True, check=False
    )


def changed(text, *changes):
    """Each change is an old text, which must be there exactly once, and a new one."""
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert text.count(old) == 1, f"{text.count(old)} places have: {old}"
        text = text.replace(old, new)
    return text


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def rows_in(folder):
    """Of its marks.csv, by name and id."""
    with (folder / "marks.csv").open(encoding="utf-8-sig") as file:
        return {f"{row['student']} {row['id']}".strip(): row for row in csv.DictReader(file)}


@dataclass
class Checked:
    status: int
    text: str  # on one line
    lines: str  # as it was printed
    score: int
    record: dict

    @property
    def ids(self):
        return {name for test in self.record["tests"] for name in test["extra_data"]["ids"]}


def check(number, folder, *flags, backend=("--backend", "emulator"), **how):
    """Every check must also leave a result that Gradescope takes."""
    file = folder / "results.json"
    done = lab("check", number, "--dir", folder, "--json", file, *backend, *flags, **how)
    assert done.returncode in (0, 1) and "Traceback" not in done.stderr, done.stderr
    record = json.loads(file.read_text())
    possible = sum(test["max_score"] for test in record["tests"])
    assert record["score"] == sum(test["score"] for test in record["tests"])
    assert possible == 10 or "--task" in flags
    for test in record["tests"]:
        assert test["name"] and isinstance(test["output"], str)
        assert (test["status"], test["score"]) in [("passed", test["max_score"]), ("failed", 0)]
    assert (done.returncode == 0) == (record["score"] == possible)
    return Checked(done.returncode, " ".join(done.stdout.split()), done.stdout, record["score"], record)


class LabTest(unittest.TestCase):
    def new_folder(self):
        folder = tempfile.TemporaryDirectory(prefix="a lab ")
        self.addCleanup(folder.cleanup)
        return Path(folder.name)

    def written(self, files):
        folder = self.new_folder() / "submissions"
        for name, data in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return folder

    def unpacked(self, archive, name):
        """One folder of an archive in tests/labs."""
        folder = self.new_folder()
        with tarfile.open(HERE / f"{archive}.tar.xz") as tar:
            for member in tar:
                if member.isfile() and member.name.startswith(f"{name}/"):
                    (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                    (folder / member.name).write_bytes(tar.extractfile(member).read())
        return folder / name

    def started(self, number, answer=None, **how):
        folder = self.new_folder()
        done = lab("start", number, "--dir", folder, **how)
        self.assertEqual(done.returncode, 0, done.stderr)
        if answer is not None:
            (folder / "attention.cu").write_text(answer, encoding="utf-8")
        return folder

    def assert_refused(self, words, *arguments, **how):
        done = lab(*arguments, **how)
        self.assertEqual((done.returncode, done.stdout, done.stderr.count("\n")), (2, "", 1), done.stderr)
        self.assertIn(words, done.stderr)

    def for_each(self, cases, test):
        """Side by side, because each compiles."""
        with ThreadPoolExecutor(min(os.cpu_count(), 8)) as pool:
            for case, job in [(case, pool.submit(test, case)) for case in cases]:
                with self.subTest(case):
                    job.result()
