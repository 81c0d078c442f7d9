"""A hand-out teaches, gives nothing away, builds, and follows the one before it."""

import json
import os
import re
import shlex
import subprocess
import sys
import unittest

from support import LABS, MARK, ROOT, SOLUTIONS, LabTest, contents, environment, lab

# The code that gives each lab away. It does not come from the labs, so it also finds a copy that no lab knows of.
GIVEAWAYS = {
    1: [r"expf\(s_row\[key\] - "],
    2: [r"scale \* \(row_max\[r\] - new_max", r"row_sum\[r\] \*= rescale"],
    3: [r"min\(row \+ 1, seq\)", r"keys_seen_by\(first_row \+ kBlockRows"],
    4: [r"ldmatrix\(b, ", r"ldmatrix\([qk]_tile"],
    5: [r"\^ \(?row % 8 \*"],
    6: [r"first_key \+ kTileKeys, block_keys", "the next K is here"],
    7: [r"strips = 2, \.keys"],
    8: [r"g == 2 \* t \?", r"pack\(1, 1\)"],
    9: [r"0x1111'?1111", r"row == 0 \? 2"],
    10: [r"wgmma_wait<1>\(\);.*\s+release_and_mask", r"mbarrier_arrive\(&shared\.v_empty"],
    12: [r"- lse\[head_row", r"causal \? first_key : 0"],
    13: [r"\.lse - largest", r"row_max \+ logf"],
    14: [r"8 \* \(8 \+ 7\)", r"= pack_bytes\(s"],
}
WEEKS = ("1-2", "3", "4", "5", "6-7", "8-10", "12-13", "14")
LAST_WEEK = "11 --answers"


def texts_in(folder):
    return {
        file.relative_to(folder).as_posix(): data.decode(errors="replace") for file, data in contents(folder).items()
    }


def commands_in(page):
    """Those of its sh blocks, and those in its text. A word in capitals, or a file of the reader's, stands for any."""
    blocks = re.findall(r"^ *```sh.*\n((?:.*\n)*?) *```", page, re.MULTILINE)
    lines = [line for block in blocks for line in block.splitlines()] + re.findall(r"`((?:\./run|diff) [^`]+)`", page)
    return [
        shlex.join(words)
        for line in lines
        if (words := shlex.split(line, comments=True)) and words[0] in ("./run", "diff", "cp", "sed")
    ]


class HandOut(LabTest):
    def exported(self, *labs):
        folder = self.new_folder() / "handout"
        done = lab("handout", *labs, "--dir", folder)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.said = done.stdout
        return folder

    def test_it_fills_the_current_folder_in_place(self):
        here = self.new_folder()
        before = here.stat().st_ino
        self.assertEqual(lab("handout", 1, "--dir", ".", cwd=here).returncode, 0)
        self.assertEqual((here.stat().st_ino, os.access(here / "run", os.X_OK)), (before, True))

    def test_each_giveaway_is_in_a_solution_or_in_the_library(self):
        whole = "".join([*SOLUTIONS.values(), *texts_in(ROOT / "common/tile").values()])
        self.assertEqual([words for some in GIVEAWAYS.values() for words in some if not re.search(words, whole)], [])

    def test_no_file_gives_away_an_assigned_lab_or_a_later_one(self):
        for labs in {*map(str, GIVEAWAYS), *WEEKS}:
            with self.subTest(labs):
                files = texts_in(self.exported(labs))
                self.assertNotIn("Warning", self.said)
                first = int(labs.partition("-")[0])
                self.assertEqual("docs/figures/trace.png" in files, first > 6)  # it shows step 05
                giveaway = re.compile("|".join(words for n in GIVEAWAYS if n >= first for words in GIVEAWAYS[n]))
                self.assertEqual(
                    {name: found[0] for name, text in files.items() if (found := giveaway.search(text))}, {}
                )
                self.assertEqual(
                    [name for name in files if re.search(r"^tests/|instructors|/library/|\.inc$", name)], []
                )

    def test_the_answers_to_earlier_labs_are_released(self):
        for labs, due in [
            ("2", "01"),
            ("5", "01 02 03"),
            ("9", "01 02 03 04 05 06 07 08 11 07 08"),
            ("11", "01"),
            ("13", "01 02 15 03 04 05 06 07 08 09 10 11 12 13 07 08 09"),
        ]:
            with self.subTest(labs):
                folder = self.exported(labs)
                steps = [file.name[:2] for file in sorted(folder.glob("stage*/*.cu"))]
                solved = [file.parent.name[3:5] for file in sorted(folder.glob("stage*/labs/*/solution.cu"))]
                self.assertEqual(steps + solved, due.split())

    def test_a_hand_out_can_mark_a_lab_whose_solution_it_lacks(self):
        """As on Gradescope. Lab 10's starter runs into a race, which is no fault of the machine."""
        root = self.exported(10)
        done = lab(*MARK, 10, self.written({"attention.cu": SOLUTIONS[10]}), "--json", "-", root=root)
        self.assertIn('"score": 10,', done.stdout, done.stderr)

    def test_it_says_which_labs_give_each_other_away(self):
        folder = self.exported(2, "4-6")
        self.assertEqual(
            re.findall(r"lab (\d) starts from gives away (.*)\.", self.said),
            [("4", "lab 2"), ("5", "labs 2 and 4"), ("6", "labs 2, 4 and 5")],
        )
        self.assertEqual([row.split()[0] for row in lab("list", root=folder).stdout.splitlines()[1:]], [*"12456"])
        self.assert_refused("not in this hand-out", "start", 3, root=folder, cwd=folder)
        self.assert_refused("a hand-out already", "handout", 5, root=folder, cwd=folder)
        self.assert_refused("does not have the solution of lab 5", "solution", 5, root=folder, cwd=folder)

    def test_its_commands_say_what_it_has(self):
        folder = self.exported("8-10")
        rows = lab("list", root=folder).stdout.splitlines()
        self.assertEqual([row.split()[0] for row in rows if "assigned now" in row], ["8", "9", "10"])
        for number in range(1, 8):
            self.assertEqual(lab("solution", number, root=folder).stdout, SOLUTIONS[number])
        for number in range(8, 11):
            self.assert_refused("does not have the solution", "solution", number, root=folder)

        usage = subprocess.check_output([folder / "run", "--help"], text=True)
        self.assertEqual(re.findall(r"^  (\w+)", usage, re.MULTILINE), ["lab", "steps", "trace", "report"])
        report = [sys.executable, "-m", "report"]
        done = subprocess.run(report, cwd=folder, env=environment(folder), capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 2)
        self.assertIn("name the result files", done.stderr)

    def test_a_note_says_what_is_missing(self):
        pages = {name: text for name, text in texts_in(self.exported(5)).items() if name.endswith(".md")}
        for words in (
            "./run steps stage1_tiled/02_fused.cu stage2_flash_v2/0*.cu lab5/attention.cu",
            "diff stage2_flash_v2/03_mma.cu lab5/attention.cu",
            "`lab5/attention.cu` (your own step 04)",
            "05_async.cu (which you get after lab 6)",
            "You get its files after lab 6.",
        ):
            self.assertIn(words, pages["stage2_flash_v2/README.md"])
        self.assertIn("`diff` of steps 05 and 07 (which you can run after lab 8)", pages["stage3_tensorized/README.md"])
        self.assertIn("commands.md (not in this hand-out)", pages["docs/own-kernel.md"])
        self.assertIn("07_row_sum.cu (which you get after lab 8)", pages["stage3_tensorized/README.md"])
        self.assertIn("`./run steps --help`", pages["docs/own-kernel.md"])
        self.assertIn("`./run lab solution N`", pages["docs/labs.md"])
        for name, text in pages.items():
            self.assertNotRegex(text, r"`(diff|lab|steps|trace|report)` \(not in", name)
            self.assertNotRegex(text, r"\d\d_\w+\.cu \(not in", name)
            self.assertNotRegex(text, r":\n+#+ ", f"{name} announces something that is left out")

    def test_a_lesson_sends_the_student_to_nothing_that_is_missing(self):
        """The lessons of the week's own labs. Their questions are as they were written, so each command there runs."""
        for week in (*WEEKS, LAST_WEEK):
            folder = self.exported(*week.split())
            for number in json.loads((folder / "handout.json").read_text())["labs"]:
                lesson = re.sub(r"(?<!\.md)$", "/README.md", LABS[number].lesson_path, count=1)
                text = (folder / lesson).read_text(encoding="utf-8")
                with self.subTest(week=week, lesson=lesson):
                    self.assertNotRegex(text, "not in this hand-out|hand-out lacks")
                    self.assertNotRegex(text.partition("## Questions")[2], "`(explain|ladder)`|left out|which you")

    def test_the_lessons_keep_their_text_and_their_pictures(self):
        def sentences(text):
            """Without code and commands, and without the targets of links."""
            text = re.sub(r"(?s)```.*?```", "", text)
            return {
                re.sub(r"\]\([^)]*\)|[\[\]]| \(not in this hand-out\)", "", line)
                for line in text.splitlines()
                if not re.search(r"`(\./run|diff) |\d\d_\w+\.cu", line)
            }

        folder = self.exported(1)
        for lesson in ROOT.glob("stage*/*.md"):
            kept = (folder / lesson.relative_to(ROOT)).read_text(encoding="utf-8")
            self.assertEqual(sentences(lesson.read_text(encoding="utf-8")) - sentences(kept), set())
        for page in folder.rglob("*.md"):
            for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text(encoding="utf-8")):
                self.assertTrue((page.parent / target).exists(), f"{page}: {target}")

    def test_the_next_hand_out_keeps_the_students_work(self):
        mine, new = self.exported(3), self.exported(4)
        lab("start", 3, root=mine, cwd=mine)
        for name in ("lab3/attention.cu", "stage0_naive/01_textbook.cu", "README.md"):
            (mine / name).write_text("my work")
        untouched = (mine / "common/emulator/block.cpp").stat().st_mtime_ns

        done = lab("update", new, root=mine, cwd=mine)
        self.assertIn("Your version is now README.md.mine", done.stdout, done.stderr)
        for name in ("lab3/attention.cu", "stage0_naive/01_textbook.cu", "README.md.mine"):
            self.assertEqual((mine / name).read_text(), "my work")
        self.assertEqual((mine / "common/emulator/block.cpp").stat().st_mtime_ns, untouched)
        self.assertTrue((mine / "stage1_tiled/02_fused.cu").exists())
        self.assertEqual(lab("start", 4, root=mine, cwd=mine).returncode, 0)

        self.assert_refused("older", "update", self.exported(3), root=mine, cwd=mine)
        (new / "run").write_text("cut short")
        self.assert_refused("is missing or changed", "update", new, root=mine, cwd=mine)
        self.assert_refused("is not a hand-out", "update", new.parent, root=mine, cwd=mine)

    def test_an_update_removes_the_code_that_has_moved_unless_the_student_changed_it(self):
        mine, new = self.exported(3), self.exported(4)
        record = json.loads((new / "handout.json").read_text())
        moved = ["common/ptx/red.cuh", "common/ptx/tma.cuh", "stage0_naive/01_textbook.cu"]
        for name in moved:
            del record["files"][name]
        (new / "handout.json").write_text(json.dumps(record))
        (mine / moved[1]).write_text("my work")
        self.assertEqual(lab("update", new, root=mine, cwd=mine).returncode, 0)
        self.assertEqual([(mine / name).exists() for name in moved], [False, True, True])

    def from_an_earlier_release(self, new):
        """The archive has that hand-out's record and its `lab` command, which takes in the new one.

        It leaves behind the files that have moved since. Nothing may use them, so here they cannot be compiled.
        """
        folder = self.unpacked("format_2", "handout")
        for name in json.loads((folder / "handout.json").read_text())["files"]:
            if not (folder / name).exists() and not (new / name).exists() and not name.endswith(".md"):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_text("left behind (\n")
        done = lab("update", new, root=folder, cwd=folder)
        self.assertEqual((done.returncode, done.stdout.count("\n")), (0, 1), done.stdout + done.stderr)
        return folder

    def test_it_builds_and_every_command_of_its_pages_runs(self):
        """One student follows the course. A command runs in the first week in which a page has it."""
        folder = self.from_an_earlier_release(self.exported(WEEKS[0]))
        options = "-DFLASHLADDER_GPU=OFF -DFLASHLADDER_WERROR=ON"
        options += f" -DFLASHLADDER_DOWNLOADS={os.environ['FLASHLADDER_DOWNLOADS']}"
        variables = os.environ | {"FLASHLADDER_CMAKE_ARGS": options, "CCACHE_BASEDIR": str(folder), "CUDACXX": "none"}
        variables["FLASHLADDER_NVCC"] = "none"
        del variables["FLASHLADDER_LAB_TOOLS"]

        def run(line):
            return subprocess.run(
                line, shell=True, cwd=folder, env=variables, capture_output=True, text=True, check=False
            )

        seen, timed = set(), []
        (folder / "my_kernel.cu").write_text(SOLUTIONS[2], encoding="utf-8")  # the reader's own
        for week in (*WEEKS, LAST_WEEK):
            self.assertEqual(run(f"./run lab update {shlex.quote(str(self.exported(*week.split())))}").returncode, 0)
            assigned, before = json.loads((folder / "handout.json").read_text())["labs"], len(timed)
            for number in assigned:
                self.assertEqual(run(f"./run lab start {number}").returncode, 0)
                (folder / f"lab{number}/attention.cu").write_text(SOLUTIONS[number], encoding="utf-8")
            pages = [folder / "README.md", *sorted(folder.glob("docs/*.md")), *sorted(folder.glob("stage*/*.md"))]
            for line in (line for page in pages for line in commands_in(page.read_text(encoding="utf-8"))):
                if line not in seen and not re.search(r"\b(FILE|FOLDER|DIR|N|T)\b|lab start \d", line):
                    seen.add(line)
                    timed += re.findall(rf"^\./run steps .*lab({'|'.join(map(str, assigned))})/", line)
                    with self.subTest(week=week, command=line):
                        is_name = re.fullmatch(
                            r"\./run (trace|report|steps|lab( \w+)?)", line
                        )  # of a command, in the text
                        done = run(line.replace("'", "") + " --help" * bool(is_name))
                        self.assertIn(done.returncode, (0, line.startswith("diff")), done.stdout + done.stderr)
            self.assertTrue(len(timed) > before or week == LAST_WEEK, f"week {week} times none of its labs")

        self.assertIn("has no library", run("./run ladder").stderr)
        self.assertEqual(run("./run steps lab9/attention.cu --seq 100").returncode, 0)
        self.assertEqual(*([file.name for file in sorted(root.glob("stage*/*.cu"))] for root in (folder, ROOT)))
        self.assertEqual({number: run(f"./run lab solution {number}").stdout for number in LABS}, SOLUTIONS)
        self.assertIn("older", run(f"./run lab update {shlex.quote(str(self.exported(11)))}").stderr)


if __name__ == "__main__":
    unittest.main()
