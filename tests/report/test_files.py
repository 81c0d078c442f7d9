"""What is read, and what is refused."""

import copy
import json
import os
import subprocess
import sys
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
        runs, left_out = read_all([ROOT / "docs/results"])
        self.assertEqual(left_out, [])
        commands = {run.header.command for run in runs}
        self.assertGreaterEqual(commands, {"ladder", "sweep", "explain", "peers", "model", "paper"})

    def test_a_refusal_names_the_file_and_the_cause(self):
        negative, words = made_up.ladder(), made_up.sweep()
        negative["kernels"][1]["seconds"] = -1
        words["cells"][2]["problem"]["dim"] = "128"
        cases = [
            (made_up.ladder() | {"schema": 2}, "has schema 2, and this program reads 1"),
            (made_up.peers() | {"schema": 3}, "has schema 3, and this program reads 2"),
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
        cut = self.save("class/cy.json", b"{")
        future = self.save("class/di.json", made_up.ladder() | {"schema": 2})
        runs, left_out = read_all([self.folder])
        self.assertEqual([run.header.command for run in runs], ["ladder", "sweep"])
        self.assertRegex("; ".join(left_out), r"cy\.json is not JSON.*; .*di\.json has schema 2")
        with self.assertRaisesRegex(RefusedError, r"cy\.json is not JSON.*; .*di\.json has schema 2"):
            read_all([cut, future])
        with self.assertRaisesRegex(RefusedError, r"gone\.json cannot be read"):
            read_all([self.folder, self.folder / "gone.json"])

    def test_a_folder_may_hold_other_files_which_are_listed(self):
        self.save("class/ada/lab3/lab.json", {"format": 1, "lab": 3})
        self.save("class/ada/ladder.json.txt", made_up.ladder(factor=3))
        self.save("class/ada/.ipynb_checkpoints/ladder-checkpoint.json", made_up.ladder(factor=2))
        with self.assertRaisesRegex(RefusedError, "no result file"):
            read_all([self.folder])
        wanted, notes = self.save("class/ada/ladder.json", made_up.ladder()), []
        self.assertEqual([run.name for run in read_all([self.folder], notes.append)[0]], [str(wanted)])
        self.assertRegex(notes[0], r"\Askipped [^,]*lab\.json, [^,]*ladder\.json\.txt\Z")
        with self.assertRaisesRegex(RefusedError, "has no schema"):
            read_all([wanted, self.folder / "class/ada/lab3/lab.json"])

    def write_from_a_shell(self, destination, **streams):
        code = f"from report.output import *; write_whole(Path('{destination}'), 'new')"
        environment = os.environ | {"PYTHONPATH": str(ROOT / "common")}
        subprocess.run([sys.executable, "-c", code], cwd=self.folder, env=environment, check=True, **streams)

    def test_a_file_that_the_shell_opened_is_added_to(self):
        log = self.save("log", b"old ")
        with log.open("ab") as file:
            self.write_from_a_shell("/dev/stdout", stdout=file)
            self.write_from_a_shell("-", stdout=file)
            self.write_from_a_shell(f"/dev/fd/{file.fileno()}", pass_fds=[file.fileno()])
        self.assertEqual(log.read_text(), "old newnewnew")
        self.assertEqual(list(self.folder.iterdir()), [log])

    def test_a_pipe_that_nobody_reads_is_no_error(self):
        reader, writer = os.pipe()
        os.close(reader)
        with os.fdopen(writer, "wb") as pipe, (self.folder / "errors").open("wb") as errors:
            self.write_from_a_shell("-", stdout=pipe, stderr=errors)
        self.assertEqual((self.folder / "errors").read_text(), "")

    def test_a_replaced_file_keeps_its_permissions(self):
        private = self.save("rows.csv", b"old")
        private.chmod(0o600)
        self.write_from_a_shell("rows.csv")
        self.assertEqual((private.read_text(), private.stat().st_mode & 0o777), ("new", 0o600))

    def test_a_file_that_an_editor_saved_reads_the_same(self):
        text = json.dumps(made_up.ladder(), indent=1).replace("\n", "\r\n")
        wanted = read(self.save("plain.json", made_up.ladder())).cells
        for encoding in ("utf-8-sig", "utf-16"):
            self.assertEqual(read(self.save("saved.json", text.encode(encoding))).cells, wanted)

    def test_keys_may_be_added_within_a_schema(self):
        older, newer = made_up.ladder(), made_up.ladder()
        del older["problem"]["backward"], older["problem"]["deterministic"], older["kernels"][0]["peak_bytes"]
        newer["watts"] = newer["problem"]["temperature"] = newer["kernels"][0]["joules"] = 1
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
