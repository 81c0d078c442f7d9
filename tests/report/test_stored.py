"""Result files that users have kept. stored/ has files of docs/results from two releases, the long ones cut short."""

import csv
import json
import os
import subprocess
import sys
import unittest
from pathlib import Path

from scratch import ScratchTest, require_matplotlib

from report import ROOT

FIGURES = ["seconds", "tflops", "relative_error", "rmse", "peak_bytes", "global_bytes_read", "vector_interval"]


def kernels_in(value):
    """Every kernel's record, in whatever shape the file has."""
    if isinstance(value, dict) and "name" in value:
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from kernels_in(item)


class Stored(ScratchTest):
    def assert_opens_whole(self, release):
        folder = Path(__file__).resolve().parent / "stored" / release
        words = [ROOT / "run", "report", folder, "--csv", "rows.csv"]
        subprocess.run(words, cwd=self.folder, env=os.environ | {"PYTHON": sys.executable}, check=True)
        page = (self.folder / "report.html").read_text(encoding="utf-8")
        rows = list(csv.DictReader((self.folder / "rows.csv").read_text(encoding="utf-8").splitlines()))
        shown = {(row["kernel"], key, float(row[key])) for row in rows for key in FIGURES if row[key]}

        kernels = list(kernels_in([json.loads(path.read_bytes()) for path in folder.iterdir()]))
        self.assertGreater(len(kernels), 50)
        for kernel in kernels:
            for key in (key for key in FIGURES if kernel.get(key) is not None):
                wanted = {(name, key, kernel[key]) for name in (kernel["name"], kernel.get("runs"))}
                self.assertTrue(wanted & shown, wanted)
            if "perplexity" in kernel:
                self.assertIn(f"{kernel['perplexity']:.4f}", page)
        self.assertEqual({row["timing"] for row in rows if row["seconds"]}, {"sustained"})
        return {row["experiment"] for row in rows}

    def test_2f18abb(self):
        self.assertGreaterEqual(self.assert_opens_whole("2f18abb"), {"host", "long", "grid", "others", "interval"})

    def test_48b7cfa(self):
        self.assertGreaterEqual(self.assert_opens_whole("48b7cfa"), {"steps", "window", "packed", "dropout", "decode"})


if __name__ == "__main__":
    require_matplotlib()
    unittest.main()
