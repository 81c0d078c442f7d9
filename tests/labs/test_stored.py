"""A folder of format 1 becomes one of today's format, and loses nothing.

The two archives hold solved folders, as the first version of the labs and the first release made them. Never make them
again.
"""

import json
import tarfile
import unittest

from support import HERE, MARK, SOLUTIONS, LabTest, check, contents, lab


def files_in(folder):
    return {file.relative_to(folder).as_posix(): data for file, data in contents(folder).items()}


class Format1(LabTest):
    def solved(self, number, archive="format_1_released"):
        folder = self.new_folder()
        with tarfile.open(HERE / f"{archive}.tar.xz") as tar:
            for member in tar:
                if member.isfile() and member.name.startswith(f"lab{number}/"):
                    (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                    (folder / member.name).write_bytes(tar.extractfile(member).read())
        return folder / f"lab{number}"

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


if __name__ == "__main__":
    unittest.main()
