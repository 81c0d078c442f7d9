"""./run lab as a command: what it refuses, what it leaves alone, and what it makes of work that does not run."""

import codecs
import json
import re
import unittest

import pretend_gpu
from support import LABS, LabTest, check, lab


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def append(file, text):
    file.write_text(file.read_text(encoding="utf-8") + text, encoding="utf-8")


class Requests(LabTest):
    def assert_refused(self, words, *arguments, **how):
        done = lab(*arguments, **how)
        self.assertEqual((done.returncode, done.stdout, done.stderr.count("\n")), (2, "", 1), done.stderr)
        self.assertIn(words, done.stderr)

    def test_list_names_every_lab(self):
        rows = lab("list").stdout.splitlines()[1:]
        self.assertEqual([int(row.split()[0]) for row in rows], [*range(1, 11)])
        self.assertRegex(rows[2], r"Causal masks and tails +1 +kernel.cuh, tile/arguments.cuh$")

    def test_a_folder_has_its_task_and_a_text_that_stands_alone(self):
        here = self.new_folder()
        for number in LABS:
            with self.subTest(number):
                self.assertEqual(lab("start", number, cwd=here).returncode, 0)
                folder = here / f"lab{number}"
                for name in json.loads((folder / "lab.json").read_text())["edit"]:
                    self.assertIn("TODO", (folder / name).read_text(encoding="utf-8"))
                text = (folder / "README.md").read_text(encoding="utf-8")
                self.assertRegex(text, r"(?s)## Marks\n.*\| Points \|.*## Hints\n.*## Questions\n")
                self.assertNotIn("](", text)
                for name in re.findall(r"`((?:given|tile)/[^`]+)`", text):
                    self.assertTrue((folder / name).is_file(), name)

    def test_nothing_is_overwritten(self):
        folder = self.started(1)
        append(folder / "kernel.cuh", "// an evening's work\n")
        before = contents(folder)
        self.assert_refused("is there already", "start", 1, "--dir", folder)
        self.assert_refused("is there already", "start", 2, "--dir", folder)
        self.assert_refused("is there already", "start", 1, "--dir", folder / "kernel.cuh")
        self.assert_refused("is there already", "handout", 1, "--dir", folder)
        self.assert_refused("part of the lab", "check", 1, "--dir", folder, "--json", folder / "given/../kernel.cuh")
        self.assertEqual(contents(folder), before)

    def test_bad_arguments(self):
        here, folder = self.new_folder(), self.started(1)
        for words, *arguments in [
            ("required",),
            ("invalid choice", "grade"),
            ("the labs are 1 to 10", "start", 11),
            ("the labs are 1 to 10", "check", "one"),
            ("the labs are 1 to 10", "handout", "3-"),
            ("names no lab", "handout", "5-3"),
            ("./run lab start 1", "check", 1),
            ("holds lab 1, not lab 2", "check", 2, "--dir", folder),
            ("--seed takes", "check", 1, "--dir", folder, "--seed", 2**32),
            ("invalid choice", "check", 1, "--dir", folder, "--backend", "cpu"),
            ("cannot write", "check", 1, "--dir", folder, "--json", "missing/results.json"),
            ("cannot write", "check", 1, "--dir", folder, "--json", folder),
        ]:
            with self.subTest(arguments):
                self.assert_refused(words, *arguments, cwd=here)
        self.assert_refused("GPU", "check", 1, "--dir", folder, "--backend", "gpu", CUDA_VISIBLE_DEVICES="")
        self.assertEqual([*here.iterdir()], [])

    def test_a_record_that_is_damaged_or_too_new(self):
        folder = self.started(1)
        for record, words in [
            ("{", "damaged"),
            ("[]", "damaged"),
            ('{"format": 1}', "damaged"),
            ('{"format": 2}', "newer"),
        ]:
            with self.subTest(record):
                (folder / "lab.json").write_text(record)
                self.assert_refused(words, "check", 1, "--dir", folder)

    def test_a_lab_that_neither_the_card_nor_an_emulator_can_run(self):
        t4, folder = pretend_gpu.environment(self.new_folder(), 75), self.started(10)
        self.assert_refused("needs a Hopper GPU", "check", 10, "--dir", folder, **t4)
        self.assert_refused("Boost.Context", "check", 10, "--dir", folder, "--backend", "emulator", **t4)


class Results(LabTest):
    def test_a_compile_error_is_marked_and_names_its_line(self):
        folder = self.started(1, solved=True)
        append(folder / "kernel.cuh", "int x = undeclared;\n")
        checked = check(1, folder)
        self.assertEqual(checked.score, 0)
        self.assertRegex(checked.record["output"], r"It does not compile:\nkernel.cuh:\d+:\d+: error: .*undeclared")

    def test_a_missing_file_is_not_taken_from_the_stage(self):
        folder = self.started(5)
        (folder / "tile/swizzled_tile.cuh").unlink()
        checked = check(5, folder)
        self.assertEqual(checked.score, 0)
        self.assertIn("It includes common/tile/swizzled_tile.cuh", checked.text)

    def test_a_changed_given_file_runs_but_earns_nothing(self):
        folder = self.started(1, solved=True)
        append(folder / "given/lab.cu", '#include <cstdio>\nconst int said = std::puts("my printf");\n')
        checked = check(1, folder)
        self.assertEqual(checked.score, 0)
        self.assertIn("you changed given/lab.cu", checked.text)
        self.assertIn("my printf", checked.printed)

    def test_files_that_were_saved_on_windows_get_the_same_marks(self):
        folder = self.started(3, solved=True)
        for file, text in contents(folder).items():
            file.write_bytes(codecs.BOM_UTF8 + text.replace(b"\n", b"\r\n"))
        checked = check(3, folder)
        self.assertEqual(checked.score, 10, checked.text)

    def test_a_file_in_utf_16_is_named(self):
        folder = self.started(1, solved=True)
        (folder / "kernel.cuh").write_text((folder / "kernel.cuh").read_text(encoding="utf-8"), encoding="utf-16")
        self.assertIn("kernel.cuh is not UTF-8", check(1, folder).text)

    def test_seeds_are_fresh_and_one_can_be_repeated(self):
        folder = self.started(1)
        before = contents(folder)
        first, second = check(1, folder), check(1, folder)
        self.assertNotEqual(first.record["tests"], second.record["tests"])
        again = check(1, folder, ("--backend", "emulator", "--seed", first.record["extra_data"]["seed"]))
        self.assertEqual(again.text, first.text)
        (folder / "results.json").unlink()
        self.assertEqual(contents(folder), before)

    def test_a_gpu_alone_marks_results_and_says_that_it_cannot_count(self):
        card = pretend_gpu.environment(self.new_folder(), 80)
        checked = check(1, self.started(1, solved=True), flags=(), **card)
        self.assertEqual([test["score"] for test in checked.record["tests"]], [3, 3, 2, 0])
        for words in ("not marked: The lanes share", "no emulator", "Time (not marked): 1 ms", "with 2 not marked"):
            self.assertIn(words, checked.text)

        checked = check(1, self.started(1), flags=(), **card)
        self.assertIn("failed: The lanes share the work On the GPU, with scores of 100", checked.text)
        self.assertEqual(checked.score, 0)


if __name__ == "__main__":
    unittest.main()
