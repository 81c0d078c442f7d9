"""A test case with a folder of its own."""

import json
import sys
import tempfile
import unittest
from importlib.util import find_spec
from pathlib import Path

from report import ROOT
from report.files import read_all
from report.pool import Pool


def require_matplotlib():
    sys.path.append(str(ROOT / "build/python" / sys.implementation.cache_tag))  # ./run report may have downloaded it
    if not find_spec("matplotlib"):
        print("Skipped\ndrawing the report needs matplotlib, which ./run report gets")
        sys.exit(77)


class ScratchTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def save(self, name, contents):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents if isinstance(contents, bytes) else json.dumps(contents).encode())
        return path

    def pool(self, *documents):
        return Pool(*read_all(self.save(f"{i}.json", document) for i, document in enumerate(documents)))
