"""./run lab as a command: what it refuses, what it leaves alone, and what it makes of work that does not run."""

import codecs
import json
import os
import re
import shlex
import shutil
import subprocess
import unittest

import pretend_gpu
from support import LABS, ROOT, SOLUTIONS, STARTERS, LabTest, changed, check, command, contents, environment, lab

SUM = "  float row_sum = 0;\n"  # a line of lab 1


class Requests(LabTest):
    def test_list_names_every_lab(self):
        rows = lab("list").stdout.splitlines()[1:]
        self.assertEqual([int(row.split()[0]) for row in rows], [*range(1, 15)])
        self.assertRegex(rows[2], r"Causal masks and tails +stage1_tiled$")

    def test_a_folder_has_its_task_and_a_text_that_stands_alone(self):
        here = self.new_folder()
        for number in LABS:
            with self.subTest(number):
                self.assertEqual(lab("start", number, cwd=here).returncode, 0)
                files = {file.name: text.decode() for file, text in contents(here / f"lab{number}").items()}
                self.assertEqual(json.loads(files.pop("lab.json")), {"format": 2, "lab": number})
                self.assertEqual(files.pop("answers.md").count("Your answer:"), 3)
                code, text = files.pop("attention.cu"), files.pop("README.md")
                self.assertEqual(files, {})
                self.assertIn("TODO", code)
                self.assertNotIn("[lab:", code)
                self.assertRegex(text, r"(?s)## Marks\n.*\| Points \|.*## Hints\n.*## Questions\n")
                self.assertNotIn("](", text)
                for name in re.findall(r"`((?:common|docs|stage\d)[^` ]+)`", text):
                    self.assertTrue((ROOT / name).exists(), name)

    def test_nothing_is_overwritten(self):
        folder = self.started(1, "// an evening's work\n")
        before = contents(folder)
        self.assert_refused("is there already", "start", 1, "--dir", folder)
        self.assert_refused("is there already", "start", 2, "--dir", folder)
        self.assert_refused("is there already", "start", 1, "--dir", folder / "attention.cu")
        self.assert_refused("is there already", "handout", 1, "--dir", folder)
        self.assert_refused("is there already", "gradescope", 1, "--output", folder / "attention.cu")
        self.assert_refused("is there already", "mark", 1, folder, "--csv", folder / "answers.md")
        for name in ("attention.cu", "lab.json"):
            self.assert_refused("would be lost", "check", 1, "--dir", folder, "--json", folder / name)
            self.assert_refused("would be lost", "mark", 1, self.new_folder(), "--json", folder / name)
        self.assert_refused("ends in .json", "check", 1, "--dir", folder, "--json", folder / "new.cu")
        self.assertEqual(contents(folder), before)

    def test_a_full_disk_leaves_nothing(self):
        here = self.new_folder()
        full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))"  # README.md still fits
        for arguments in (("start", 1), ("handout", 1), ("handout", 1, "--dir", ".")):
            self.assert_refused("too large", *arguments, cwd=here, before=full)
            self.assertEqual([*here.iterdir()], [])

    def test_bad_arguments(self):
        here, folder = self.new_folder(), self.started(1)
        for words, *arguments in [
            ("required",),
            ("invalid choice", "grade"),
            ("the labs are 1 to 14", "start", 15),
            ("the labs are 1 to 14", "check", "one"),
            ("the labs are 1 to 14", "handout", "3-"),
            ("names no lab", "handout", "5-3"),
            ("./run lab start 1", "check", 1),
            ("holds lab 1, not lab 2", "check", 2, "--dir", folder),
            ("--seed takes", "check", 1, "--dir", folder, "--seed", 2**32),
            ("invalid choice", "check", 1, "--dir", folder, "--backend", "cpu"),
            ("cannot write", "check", 1, "--dir", folder, "--json", "missing/results.json"),
            ("cannot write", "check", 1, "--dir", folder, "--json", folder),
            ("the tasks 1 to 4", "check", 1, "--dir", folder, "--task", 0),
            ("need --debug", "check", 1, "--dir", folder, "--thread", 3),
            ("X,Y,Z", "check", 1, "--dir", folder, "--debug", "--block", "first"),
            ("needs the emulator", "check", 1, "--dir", folder, "--debug", "--backend", "GPU"),
            ("is not a folder", "mark", 1, "missing"),
            ("is empty", "mark", 1, here),
            ("only a hand-out", "update", here),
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
            ('{"format": 2}', "damaged"),
            ('{"format": 3}', "newer"),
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
        checked = check(1, self.started(1, "int x = undeclared;\n" + SOLUTIONS[1]))
        self.assertEqual(checked.score, 0)
        self.assertRegex(checked.record["output"], r"\nattention.cu:1: error: .*undeclared")

    def test_a_function_that_the_check_calls_must_keep_its_name(self):
        checked = check(5, self.started(5, SOLUTIONS[5].replace("element", "place")))
        self.assertEqual(checked.ids, {"renamed"})

    def test_a_crash_is_marked(self):
        crashing = changed(SOLUTIONS[1], "return memory;", 'printf("my last words\\n"); abort();')
        checked = check(1, self.started(1, crashing), "--task", 1)
        self.assertRegex(checked.text, "my last words .* crash: abort")
        checked = check(1, self.started(1, changed(SOLUTIONS[1], "return memory;", "exit(3);")), "--task", 1)
        self.assertEqual((checked.ids, "exit(3)" in checked.text), ({"early exit"}, True))  # and no guess at a cause

    def test_no_other_file_of_the_folder_counts(self):
        folder = self.started(1, '#include "mine.cuh"\n')
        (folder / "mine.cuh").write_text(SOLUTIONS[1], encoding="utf-8")
        self.assertEqual(check(1, folder).ids, {"compile error"})

    def test_a_folder_may_have_any_name(self):
        folder = self.started(5, SOLUTIONS[5])
        folder = folder.rename(self.new_folder() / 'my "lab" \\ 5')
        self.assertIn("It stops at line", check(5, folder, "--task", 1, "--debug").text)

    def test_a_file_that_was_saved_on_windows_gets_the_same_marks(self):
        folder = self.started(1, SOLUTIONS[1])
        for file, text in contents(folder).items():
            file.write_bytes(codecs.BOM_UTF8 + text.replace(b"\n", b"\r\n"))
        self.assertEqual(check(1, folder).score, 10)

        (folder / "attention.cu").write_text(SOLUTIONS[1], encoding="utf-16")
        self.assert_refused("not UTF-8", "check", 1, "--dir", folder)

    def test_printed_lines_stand_under_their_task(self):
        printing = changed(SOLUTIONS[1], SUM, 'if (row == 0) printf("above 0: %d\\n", s_row[0] > 0);\n' + SUM)
        outputs = [task["output"] for task in check(1, self.started(1, printing)).record["tests"]]
        heading = "This task printed on the emulator, with scores of {} (seq 48, dim 64):"
        self.assertEqual(outputs[0], heading.format("100 and more") + "\n  above 0: 1")
        self.assertEqual(outputs[1], heading.format("−120 and less") + "\n  above 0: 0")

    def test_seeds_are_fresh_and_one_can_be_repeated(self):
        folder = self.started(1)
        before = contents(folder)
        first, second = check(1, folder, "--task", 2), check(1, folder, "--task", 2)
        self.assertEqual([task["number"] for task in first.record["tests"]], ["1.2"])
        self.assertNotEqual(first.record["tests"], second.record["tests"])
        again = check(1, folder, "--task", 2, "--seed", first.record["extra_data"]["seed"])
        self.assertEqual(again.text, first.text)
        (folder / "results.json").unlink()
        self.assertEqual(contents(folder), before)

    def test_json_reaches_stdout_or_its_file_even_if_nobody_reads_the_text(self):
        folder = self.started(1, "#error unfinished\n")
        self.assertEqual(json.loads(lab("check", 1, "--dir", folder, "--json", "-").stdout)["score"], 0)

        reader, writer = os.pipe()
        os.close(reader)
        words = command("check", 1, "--dir", folder, "--json", folder / "r.json")
        done = subprocess.run(words, env=environment(), stdout=writer, stderr=subprocess.PIPE, check=False)
        os.close(writer)
        self.assertEqual((done.returncode, done.stderr), (1, b""))
        self.assertEqual(json.loads((folder / "r.json").read_text())["score"], 0)

    def test_a_gpu_alone_marks_results_and_says_that_it_cannot_count(self):
        card = pretend_gpu.environment(self.new_folder(), 80)
        checked = check(1, self.started(1, SOLUTIONS[1]), backend=(), **card)
        self.assertEqual([test["score"] for test in checked.record["tests"]], [3, 3, 2, 0])
        for words in ("not marked: No needless", "no emulator", "Time (not marked): 1 ms", "with 2 not marked"):
            self.assertIn(words, checked.text)

        checked = check(1, self.started(1), backend=(), **card)
        self.assertIn("failed: No needless passes On the GPU, with scores of 100", checked.text)
        self.assertEqual(checked.score, 0)

    def test_on_a_gpu_the_capstone_races_the_steps(self):
        """./run steps is a script here, which prints its arguments."""
        root = self.new_folder() / "handout"
        lab("handout", 11, "--dir", root)
        (root / "run").write_text('#!/bin/sh\nfor word; do basename -- "$word"; done\n')
        how = pretend_gpu.environment(self.new_folder(), 80) | {"root": root}
        raced = "steps 01_textbook.cu attention.cu --backend gpu --json race.json"
        self.assertIn(raced, check(11, self.started(11, SOLUTIONS[11]), backend=(), **how).text)
        self.assertNotIn(raced, check(11, self.started(11), backend=(), **how).text)


@unittest.skipUnless(shutil.which("nvcc"), "there is no nvcc")
class Nvcc(LabTest):
    def test_what_no_step_has_compiles_for_a_gpu(self):
        files = {f"starter{n}": STARTERS[n] for n in (1, 2, 3, 4, 7, 8, 9, 11)}
        files |= {f"solution{n}": SOLUTIONS[n] for n in (8, 9)}

        def test(name):
            (file := self.new_folder() / f"{name}.cu").write_text(files[name], encoding="utf-8")
            words = ["nvcc", "-std=c++20", "-arch=sm_80", f"-I{ROOT / 'common'}", "-ptx", file]
            done = subprocess.run(words, cwd=file.parent, capture_output=True, text=True, check=False)
            self.assertEqual(done.returncode, 0, done.stderr)

        self.for_each(files, test)

    def test_lab_7_shows_the_real_registers(self):
        checked = check(7, self.started(7, SOLUTIONS[7]), "--task", 1, FLASHLADDER_NVCC="nvcc")
        self.assertRegex(checked.text, r"dim 64: \d+ registers, \d+ bytes spilled dim 128: \d+ registers")


@unittest.skipUnless(shutil.which("gdb"), "there is no gdb")
class Debugger(LabTest):
    def debugged(self, checked, *commands):
        words = shlex.split(next(line for line in checked.lines.splitlines() if line.startswith("gdb ")))
        words += ["-batch", *(word for one in commands for word in ("-ex", one))]
        return subprocess.run(words, capture_output=True, text=True, check=False, timeout=300).stdout

    def test_it_stops_in_the_students_code_in_the_chosen_thread(self):
        folder = self.started(2, changed(STARTERS[2], "row_max[r] = 0;", "row_max[r] = 7;"))
        checked = check(2, folder, "--task", 2, "--debug", "--block", 1, "--thread", "3,5")
        said = self.debugged(checked, "print first_row", "print threadIdx.x", "print y", "next", "print row_max[0]")
        self.assertIn("row_max[r] = 7;", said)
        self.assertEqual(re.findall(r"^\$\d = (.*)", said, re.MULTILINE), ["64", "3", "5", "7"])

    def test_it_stops_at_a_finding(self):
        folder = self.started(1, changed(SOLUTIONS[1], "key < seq; ++key) row_max", "key <= seq; ++key) row_max"))
        said = self.debugged(check(1, folder, "--debug"), "print row")
        self.assertIn("key <= seq", said)
        self.assertIn("$1 = 47", said)


if __name__ == "__main__":
    unittest.main()
