"""What is read, and what is refused."""

import copy
import json
import unittest

import made_up
from scratch import ScratchTest

from report import ROOT, RefusedError
from report.files import read, read_all
from report.output import csv_text
from report.pool import Pool
from report.sections import sections


def places(value):
    """Every (container, key) in parsed JSON, taking the first item of an array for them all."""
    for key in list(value) if isinstance(value, dict) else range(min(1, len(value))):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


class Files(ScratchTest):
    def test_the_committed_results_open(self):
        commands = {run.header.command for run in read_all([ROOT / "docs/results"])}
        self.assertGreaterEqual(commands, {"ladder", "sweep", "explain", "peers", "model", "paper"})

    def test_a_refusal_names_the_file_and_the_cause(self):
        negative, words = made_up.ladder(), made_up.sweep()
        negative["kernels"][1]["seconds"] = -1
        words["cells"][2]["problem"]["dim"] = "128"
        cases = [
            (made_up.ladder() | {"schema": 2}, "has schema 2, and this program reads 1"),
            (made_up.ladder() | {"schema": "1"}, 'has schema "1"'),
            (made_up.ladder() | {"schema": True}, "has schema true"),
            (made_up.ladder() | {"command": "dance"}, 'is "dance"'),
            ([{"name": "stage0"}], "has no schema"),
            (json.dumps(made_up.ladder(), indent=2).encode()[:60], "is damaged at line 4"),
            (b"", "is not JSON"),
            (b"\x89PNG\xff\xfe", "is not JSON"),
            (b"[" * 200_000, "is not JSON"),
            (negative, "kernels[1].seconds should be above 0, and is -1"),
            (words, "cells[2].problem.dim should be a whole number"),
        ]
        for contents, cause in cases:
            with self.subTest(cause), self.assertRaises(RefusedError) as refusal:
                read(self.save("ada.json", contents))
            self.assertIn("ada.json", str(refusal.exception))
            self.assertIn(cause, str(refusal.exception))

    def test_a_folder_gives_its_files_and_every_bad_one_is_named(self):
        self.save("class/ada/ladder.json", made_up.ladder())
        self.save("class/bob.JSON", made_up.sweep())
        self.save("class/._bob.json", b"\0\5\26\7")  # as macOS leaves in an archive
        self.assertEqual([run.header.command for run in read_all([self.folder])], ["ladder", "sweep"])
        self.save("class/cy.json", b"{")
        with self.assertRaisesRegex(RefusedError, r"cy\.json is not JSON.*; .*gone\.json cannot be read"):
            read_all([self.folder, self.folder / "gone.json"])

    def test_a_file_that_an_editor_saved_reads_the_same(self):
        text = json.dumps(made_up.ladder(), indent=1).replace("\n", "\r\n")
        wanted = read(self.save("plain.json", made_up.ladder())).cells
        for encoding in ("utf-8-sig", "utf-16"):
            self.assertEqual(read(self.save("saved.json", text.encode(encoding))).cells, wanted)

    def test_keys_may_be_added_within_a_schema(self):
        older, newer = made_up.ladder(), made_up.ladder()
        del older["problem"]["backward"], older["problem"]["deterministic"], older["kernels"][0]["peak_bytes"]
        newer["watts"] = newer["problem"]["window"] = newer["kernels"][0]["joules"] = 1
        row = self.pool(older, newer).rows[0]
        self.assertEqual((len(row.entries), row.tflops), (2, 10))

    def test_any_one_wrong_value_is_refused_or_harmless(self):
        refused = shown = 0
        for document in (made_up.ladder(), made_up.steps(), made_up.peers(), made_up.paper(), made_up.model()):
            for i in range(len(list(places(document)))):
                for wrong in (None, 0, "x"):
                    changed = copy.deepcopy(document)
                    container, key = list(places(changed))[i]
                    container[key] = wrong
                    try:
                        pool = Pool([read(self.save("changed.json", changed))])
                    except RefusedError:
                        refused += 1
                        continue
                    shown += bool(list(sections(pool)) and csv_text(pool))
        self.assertGreater(min(refused, shown), 100)


if __name__ == "__main__":
    unittest.main()
