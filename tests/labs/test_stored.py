"""What students have stored still opens: a folder of format 1 is upgraded and loses nothing, and format 2 is marked.

The archives hold solved folders, as earlier releases made them. Never make them again.
"""

import json
import unittest

from support import MARK, SOLUTIONS, LabTest, check, contents, lab, rows_in


def files_in(folder):
    return {file.relative_to(folder).as_posix(): data for file, data in contents(folder).items()}


class Format1(LabTest):
    def solved(self, number, archive="format_1_released"):
        return self.unpacked(archive, f"lab{number}")

    def test_an_upgrade_gives_a_new_folder_with_every_old_file_inside(self):
        for number, *archive in [*((number,) for number in range(1, 11)), *((n, "format_1") for n in (1, 9, 10))]:
            with self.subTest(number=number, archive=archive):
                folder = self.solved(number, *archive)
                (folder / "attention.cu").write_text("my own notes")
                kept = {f"format-1/{name}": data for name, data in files_in(folder).items()}
                self.assertEqual(lab("upgrade", ".", cwd=folder).returncode, 0)
                self.assertEqual(files_in(folder), kept | files_in(self.started(number)))

    def test_check_and_mark_name_the_command_and_work_after_it(self):
        folder = self.solved(7)  # whose old answer is a .cu file too
        self.assert_refused("./run lab upgrade", "check", 7, "--dir", folder)
        self.assertIn("./run lab upgrade", json.loads(lab(*MARK, 7, folder, "--json", "-").stdout)["output"])

        lab("upgrade", folder)
        self.assert_refused("already", "upgrade", folder)
        self.assert_refused("is not a lab folder", "upgrade", folder.parent)
        self.assertNotIn("launch.cu", json.loads(lab(*MARK, 7, folder, "--json", "-").stdout)["output"])
        (folder / "attention.cu").write_text(SOLUTIONS[7], encoding="utf-8")
        self.assertEqual(check(7, folder).score, 10)


class Format2(LabTest):
    def test_a_solved_folder_still_gets_full_marks(self):
        def test(number):
            checked = check(number, self.unpacked("format_2", f"lab{number}"))
            self.assertEqual(checked.score, 10, checked.lines)

        self.for_each(range(1, 12), test)

    def test_it_can_be_handed_in(self):
        here = self.unpacked("format_2", "lab2").parent
        self.assertEqual(lab(*MARK, 2, ".", "--csv", (out := self.new_folder()) / "marks.csv", cwd=here).returncode, 0)
        self.assertEqual([row["points"] for row in rows_in(out).values()], ["10"])


if __name__ == "__main__":
    unittest.main()
