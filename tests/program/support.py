"""What the tests of the program share. They run it as a user does, on the GPU if there is one."""

import json
import os
import shlex
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

PROGRAM = os.environ["FLASHLADDER"]
FIXTURES = Path(__file__).resolve().parents[1] / "files/fixtures"
TINY = "--batch 1 --heads 1 --seq 16 --dim 8 --kernel stage1"
SMALL = "--batch 1 --heads 2 --seq 128 --dim 64"


def save_inputs(path: str, queries: int = 3, keys: int = 128, level: int = 0, dim: int = 8) -> None:
    """Q and K are `level` and V's row j is j, so a row of O is the mean index of the keys that it sees."""
    rows = {"q": [level] * queries, "k": [level] * keys, "v": list(range(keys))}
    header, data = {}, b""
    for name, values in rows.items():
        elements = b"".join(struct.pack("<e", value) * dim for value in values)
        offsets = [len(data), len(data) + len(elements)]
        header[name] = {"dtype": "F16", "shape": [len(values), dim], "data_offsets": offsets}
        data += elements
    text = json.dumps(header).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)


def run(arguments: str) -> subprocess.CompletedProcess[str]:
    result = subprocess.run([PROGRAM, *shlex.split(arguments)], capture_output=True, encoding="utf-8", check=False)
    if "needs libzip" in result.stderr:
        print("Skipped\nthis build has no libzip")
        raise unittest.SkipTest("this build has no libzip")
    return result


class ProgramTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.addCleanup(os.chdir, Path.cwd())
        os.chdir(folder.name)
        save_inputs("in.safetensors")

    def succeed(self, arguments: str) -> str:
        result = run(arguments)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout

    def results_of(self, arguments: str) -> tuple[str, dict[str, Any]]:
        return self.succeed(arguments + " --json out.json"), json.loads(Path("out.json").read_text())

    def expect_refusal(self, arguments: str, cause: str) -> str:
        result = run(arguments)
        self.assertEqual((result.returncode, result.stdout, result.stderr.count("\n")), (2, "", 1), result.stderr)
        self.assertIn(cause, result.stderr)
        return result.stderr


class EmulatorTest(ProgramTest):
    def setUp(self) -> None:
        if "no emulator" in run("list --backend emulator").stderr:
            print("Skipped\nthis build has no emulator")
            self.skipTest("this build has no emulator")
        super().setUp()
