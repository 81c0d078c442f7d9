"""Runs ./run trace in a folder of its own. The tests take the program as their first argument."""

import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

os.environ["FLASHLADDER_NVCC"] = "none"  # it takes seconds, so only the tests of its verdict have one
PROGRAM = Path(sys.argv.pop(1)).resolve()
ROOT = Path(__file__).resolve().parents[2]
STEPS = {int(path.name[:2]): path for path in sorted(ROOT.glob("stage*/[0-9][0-9]_*.cu"))}
STUDENT = ROOT / "tests/trace/student.cu"


def run(*arguments):
    return subprocess.run([PROGRAM, "trace", *arguments], capture_output=True, encoding="utf-8", check=False)


def changed(path, old, new):
    """Writes kernel.cu: the file with one mistake in it."""
    text = path.read_text(encoding="utf-8")
    assert old in text, f"{path.name} no longer has {old}"
    Path("kernel.cu").write_text(text.replace(old, new, 1), encoding="utf-8")
    return "kernel.cu"


class InAFolder(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.addCleanup(os.chdir, Path.cwd())
        os.chdir(folder.name)

    def trace(self, *arguments, status=0):
        done = run(*arguments)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        self.assertLess(Path("trace.html").stat().st_size, 10_000_000)
        return done.stdout
