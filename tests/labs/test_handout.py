"""A hand-out builds, its labs can be solved, and none of its files has the answer to one."""

import json
import os
import re
import subprocess
import unittest
from pathlib import Path

from support import LABS, ROOT, LabTest, check, lab

# What gives each lab away, in code, in a comment, in a lesson or in a picture. They do not come from the edits, so they
# also find a copy of an answer that no edit knows of.
GIVEAWAYS = {
    1: [r"expf\(.* - maximum\)", r"maximum \+ logf", r"e\^\(s. − m\)", "walks its row three times"],
    2: [r"exp2\([\w.\[\] *(]+ - (maximum\b|m\[r\])", r"\bshrink\b", r"2\^\((old )?m − (new m|m′)\)", r"\.scale_row\("],
    3: [
        r"row \+ diagonal",
        r">= (rule\.)?visible",
        r"visible_keys\(first_row\) /",
        r"key - .*diagonal",
        "asks it twice",
    ],
    4: ["across.first", r"ldmatrix\([qk]_tile", r"i % 2 \* 8, col", "a column of Kᵀ is a row of K"],
    5: [r"\^ .*% 8 \*", r"\b[jc] (\^|XOR) \(?[ir]\b", "1 0 3 2 5 4 7 6", r"swizzle\.svg"],
    6: [r"k_tile, head\.k, first_key \+", "lands while", "the next K is here", r"double-buffer\.svg"],
    7: [r"WarpTiles< *(64, +32, +128|128, +32, +64|256, +16, +(64|32))>", "32 × 128 / 32"],
    8: [
        r"g (==|=) 2( \* )?t",
        r"f\[0\], f\[2\]",
        r"packed_ones<T>\(\)",
        "B of ones",
        r"repurposed-mma\.svg",
        "sends column t",
    ],
    9: [r"\^ 0x7FFF'FFFF", "0x1111'1111", "kLargestGap", "flips all but the sign", "is at least 2⁻⁸", r"row == 0 \? 2"],
    10: [r"wait_for<1>\(s\);\s+k_ring\.release", r"q\.release\(", r"<T>\(s\);\s+v_ring\.wait", "Wait for S; release K"],
}


def texts_in(folder, *patterns):
    files = {file for pattern in patterns for file in folder.glob(pattern) if file.is_file()}
    return {file.relative_to(folder).as_posix(): file.read_text(encoding="utf-8", errors="replace") for file in files}


class HandOut(LabTest):
    def exported(self, *labs):
        folder = self.new_folder() / "handout"
        done = lab("handout", *labs, "--dir", folder)
        self.assertEqual(done.returncode, 0, done.stderr)
        return folder

    def test_each_giveaway_is_in_the_whole_tree(self):
        whole = "".join(texts_in(ROOT, "stage*/**/*", "common/tile/*", "tests/labs/*.cuh").values())
        self.assertEqual([words for some in GIVEAWAYS.values() for words in some if not re.search(words, whole)], [])

    def test_no_file_gives_an_assigned_lab_away(self):
        for labs in (*LABS, "1-10"):
            with self.subTest(labs):
                files = texts_in(self.exported(labs), "**/*")
                assigned = json.loads(files["common/labs/assigned.json"])["labs"]
                self.assertLessEqual({labs} if labs in LABS else set(LABS), set(assigned))
                giveaway = re.compile("|".join(words for number in assigned for words in GIVEAWAYS[number]))
                found = {name: match[0] for name, text in files.items() if (match := giveaway.search(text))}
                self.assertEqual(found, {})
                self.assertEqual(
                    [name for name in files if re.search(r"^tests/|instructors|\.git/|^stage[^/]*/\d\d_", name)], []
                )

    def test_a_lab_that_is_not_assigned_keeps_its_answer_and_cannot_be_started(self):
        folder = self.exported(5)
        self.assertIn("across_first", (folder / "common/tile/warp_products.cuh").read_text(encoding="utf-8"))
        self.assertEqual([row.split()[0] for row in lab("list", root=folder).stdout.splitlines()], ["lab", "5"])
        for arguments, words in [(("start", 4), "not assigned"), (("handout", 5), "a hand-out already")]:
            done = lab(*arguments, root=folder, cwd=folder)
            self.assertEqual(done.returncode, 2)
            self.assertIn(words, done.stderr)

    def test_its_kernels_build(self):
        """The rest of a hand-out is this tree's, unchanged."""
        folder = self.exported("1-10")
        options = ["-DFLASHLADDER_GPU=OFF", "-DFLASHLADDER_WERROR=ON", "-DCMAKE_CXX_FLAGS_RELEASE=-O0"]
        for arguments in (
            [
                "-S",
                folder,
                "-B",
                folder / "build",
                *options,
                f"-DFLASHLADDER_DOWNLOADS={os.environ['FLASHLADDER_DOWNLOADS']}",
            ],
            ["--build", folder / "build", "--parallel", "2", "--target", "stage0", "stage1", "stage2", "stage3"],
        ):
            done = subprocess.run(
                [os.environ["CMAKE_COMMAND"], *arguments], capture_output=True, text=True, check=False
            )
            self.assertEqual(done.returncode, 0, done.stdout + done.stderr)

    def test_each_lab_can_be_solved_among_the_stand_ins_of_all_others(self):
        folder = self.exported("1-10")
        tools = Path(os.environ["FLASHLADDER_LAB_TOOLS"]).read_text()
        includes = re.search("^emulator_includes .*", tools, re.MULTILINE)[0]
        (folder / "tools.txt").write_text(tools.replace(includes, includes.replace(str(ROOT), str(folder))))
        how = {"root": folder, "FLASHLADDER_LAB_TOOLS": str(folder / "tools.txt")}

        def test(number):
            checked = check(number, self.started(number, solved=True, **how), **how)
            self.assertEqual(checked.score, 10, checked.text)

        self.for_each(LABS, test)


if __name__ == "__main__":
    unittest.main()
