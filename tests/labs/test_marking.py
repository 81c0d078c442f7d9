"""Marking a class, from submissions as students really hand them in."""

import codecs
import io
import json
import tarfile
import unittest
import zipfile

from support import MARK, SOLUTIONS, STARTERS, LabTest, changed, contents, lab, rows_in

RIGHT = SOLUTIONS[1]
SEVEN = changed(RIGHT, "row_max = -INFINITY", "row_max = 0")


def zipped(files):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        for name, data in files.items():
            writer.writestr(name, data)
    return archive.getvalue()


def tarred(name, text, mode="w:gz"):
    archive, member = io.BytesIO(), tarfile.TarInfo(name)
    member.size = len(text.encode())
    with tarfile.open(fileobj=archive, mode=mode) as writer:
        writer.addfile(member, io.BytesIO(text.encode()))
    return archive.getvalue()


XZ = tarred("attention.cu", RIGHT + "".join(f"// {n**9}\n" for n in range(3000)), "w:xz")

# Each student's files, points, and words of the notes.
CLASS = {
    "plain": ({"plain/attention.cu": SEVEN, "plain/answers.md": "1. From 84.1 on."}, "7", ""),
    "missing": ({"missing/notes.pdf": "%PDF"}, "", "there is no attention.cu"),
    "misnamed": ({"misnamed/Lab 1 (final).cu.txt": RIGHT}, "10", "Marked Lab 1 (final).cu.txt"),
    "loose": ({"loose_attention.cu": RIGHT, "loose_answers.txt": "The mean would not do."}, "10", ""),
    "kim 714": ({"kim_LATE_714_9003_attention-1.cu": RIGHT, "kim_LATE_714_9004_answers.md": "No."}, "10", ""),
    "nested": (
        {
            "nested/a/lab1/attention.cu": RIGHT,
            "nested/a/lab2/attention.cu": STARTERS[2],
            "nested/z/attention.cu": STARTERS[1],
        },
        "10",
        "For another lab: a/lab2/attention.cu. Passed over: z/attention.cu.",
    ),
    "continued": ({"continued/attention.cu": RIGHT.replace("Lab 1", "Lab 2", 1)}, "10", "says that it is for lab 2"),
    "beside": ({"beside/mine.cu": SEVEN, "beside/attention.cu": STARTERS[2]}, "7", "Passed over: attention.cu."),
    "elsewhere": ({"elsewhere/lab2/attention.cu": RIGHT}, "", "For another lab: lab2/attention.cu."),
    "zipped": (
        {"zipped.zip": zipped({"in.zip": zipped({"lab1\\attention.cu": RIGHT, "__MACOSX/._attention.cu": "\0"})})},
        "10",
        "",
    ),
    "tarred": ({"tarred.tar.gz": tarred("../../attention.cu", RIGHT)}, "10", ""),
    "two": ({"two/old/attention.cu": SEVEN, "two/new/attention.cu": RIGHT}, "", "these files differ"),
    "damaged": ({"damaged.zip": zipped({"attention.cu": RIGHT})[:200]}, "", "damaged.zip was not read"),
    "huge": ({"huge.zip": zipped({"attention.cu": " " * 2**21})}, "", "too large"),
    "corrupt": ({"corrupt.tar.xz": XZ[:-500] + bytes(100) + XZ[-400:]}, "", "corrupt.tar.xz was not read"),
    "again": ({"again/attention.cu": SEVEN, "again/attention (1).cu": RIGHT}, "10", "Marked attention (1).cu"),
    "Zoë": ({"Zoë/attention.cu": RIGHT.encode("utf-16"), "Zoë/answers.md": "Né".encode("utf-16")}, "", "not UTF-8"),
    "word": ({"word/answers.docx": "PK", "word/answers.txt": "Né".encode("cp1252")}, "", "answers.docx was not read"),
    "'=broken": ({"=broken/attention.cu": "int x = y;"}, "0", "error"),
}


class Marking(LabTest):
    def test_a_class(self):
        folder = self.written({name: data for files, _, _ in CLASS.values() for name, data in files.items()})
        before, here = contents(folder), folder.parent
        done = lab(*MARK, 1, folder, "--seed", 5, cwd=here)
        self.assertEqual(done.returncode, 0, done.stderr)
        unmarked = "Zoë, corrupt, damaged, elsewhere, huge, missing, two, word"
        self.assertIn(f"Marked 11 of 19 with --seed 5. Not marked: {unmarked}.", done.stdout)
        self.assertEqual(contents(folder), before)

        rows = rows_in(here)
        self.assertEqual(
            {name: row["points"] for name, row in rows.items()}, {name: one[1] for name, one in CLASS.items()}
        )
        for name, (_, _, note) in CLASS.items():
            self.assertIn(note, rows[name]["notes"])
        twin = "Identical to the kernel of beside."
        *cells, notes = rows["plain"].values()
        self.assertEqual(cells, ["plain", "", "no", "7", "3", "0", "2", "2", "yes", "5"])
        self.assertRegex(notes, rf"\ANot compiled with nvcc[^.]*\. {twin}\Z")
        self.assertEqual([name for name, row in rows.items() if row["late"] == "yes"], ["kim 714"])
        self.assertEqual({rows[name]["written answers"] for name in ("Zoë", "word")}, {"unread"})
        self.assertIn("answers.txt was not read", rows["word"]["notes"])
        self.assertTrue((here / "marks.csv").read_bytes().startswith(codecs.BOM_UTF8))
        answers = (here / "marks-answers.md").read_text(encoding="utf-8")
        self.assertIn("## plain\n\n> 1. From 84.1 on.\n", answers)
        self.assertIn("## loose\n\n> The mean would not do.\n", answers)
        feedback = {file.stem: text.decode() for file, text in contents(here / "marks-feedback").items()}
        self.assertEqual(len(feedback), len(CLASS))
        self.assertIn("7 of 10 points", feedback["plain"])
        self.assertNotIn("beside", feedback["plain"])
        self.assertIn("with 10 not marked", feedback["missing"])

    def test_each_student_of_a_download_has_one_row(self):
        """The files are empty of kernels, except for Ana's, so little is compiled."""
        students = {
            "cs_101_2027_alice": ["cs_101_2027_alice.cu"],
            "cs_101_2027_bob": ["cs_101_2027_bob.cu", "cs_101_2027_bob_answers.md"],
            "anon_aB3xZ": ["anon_aB3xZ_208490301_attention.cu", "anon_aB3xZ_208490302_answers.md"],
            "anon_12345": ["LATE_anon_12345_208490303_attention.cu", "LATE_anon_12345_208490304_answers.md"],
            "team_red 5521": ["team_red_5521_208490321_attention.cu", "team_red_5521_208490322_answers.md"],
            "team_1 5522": ["team_1_5522_208490323_attention.cu", "team_1_5522_208490324_1_answers.md"],
            "lee 7": ["lee_7_31_attention.cu", "lee_7_32_answers.md", "lee_7_text.html"],
            "Bo Li 13": ["Bo Li_13_assignsubmission_file_attention.cu", "Bo Li_13_assignsubmission_file_answers.md"],
            "Ana Peña 12": ["Ana Peña_12_assignsubmission_onlinetext_/onlinetext.html"],
        }
        files = {name: "\0" for names in students.values() for name in names}
        files["Ana Peña_12_assignsubmission_file_/lab1.zip"] = zipped({"attention.cu": SEVEN})
        wrapped = {f"submissions/{name}": data for name, data in files.items()}
        downloads = [self.written({"submissions.zip": zipped(one)}) / "submissions.zip" for one in (files, wrapped)]
        for download in (self.written(files), *downloads):
            done = lab(*MARK, 1, download, cwd=download.parent)
            self.assertEqual(done.returncode, 0, done.stderr)
            rows = rows_in(download.parent)
            self.assertEqual((rows.keys(), rows["Ana Peña 12"]["points"]), (students.keys(), "7"))
            self.assertEqual([name for name, row in rows.items() if row["late"] == "yes"], ["anon_12345"])

    def test_one_upload_for_gradescope(self):
        for name, score in (("nested", 10), ("two", 0)):
            with self.subTest(name):
                record = json.loads(lab(*MARK, 1, self.written(CLASS[name][0]) / name, "--json", "-").stdout)
                self.assertEqual(record["score"], score)
                self.assertIn(CLASS[name][2], record["output"].replace("\n", " "))

    def test_the_autograder_has_its_scripts_at_the_top_and_no_answer(self):
        here = self.new_folder()
        self.assertEqual(lab("gradescope", 4, cwd=here).returncode, 0)
        with zipfile.ZipFile(here / "autograder4.zip") as archive:
            names = archive.namelist()
            self.assertEqual(archive.read("lab.txt"), b"4\n")
        self.assertEqual({name.split("/")[0] for name in names}, {"setup.sh", "run_autograder", "lab.txt", "handout"})
        self.assertIn("handout/stage2_flash_v2/labs/lab04_fragments/probe.cuh", names)
        self.assertNotIn("handout/stage2_flash_v2/03_mma.cu", names)


if __name__ == "__main__":
    unittest.main()
