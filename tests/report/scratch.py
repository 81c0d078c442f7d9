"""A test case with a folder of its own."""

import json
import tempfile
import unittest
from pathlib import Path

from report.files import read_all
from report.pool import Pool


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
