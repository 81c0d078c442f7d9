"""Marking a class, from submissions as students really hand them in."""

import csv
import io
import json
import tarfile
import unittest
import zipfile

from support import SOLUTIONS, STARTERS, LabTest, changed, contents, lab

RIGHT = SOLUTIONS[1]
SEVEN = changed(RIGHT, "row_max = -INFINITY", "row_max = 0")
HANGING = changed(RIGHT, "key < seq; ++key) row_max", "key < seq;) row_max")
SPOILING = changed(RIGHT, "return memory;", 'fopen("reply.json", "w"); exit(0);')


def zipped(files):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as writer:
        for name, data in files.items():
            writer.writestr(name, data)
    return archive.getvalue()


def tarred(name, text):
    archive, member = io.BytesIO(), tarfile.TarInfo(name)
    member.size = len(text.encode())
    with tarfile.open(fileobj=archive, mode="w:gz") as writer:
        writer.addfile(member, io.BytesIO(text.encode()))
    return archive.getvalue()


# Each student's files, points, and words of the notes.
CLASS = {
    "plain": ({"plain/attention.cu": SEVEN, "plain/answers.md": "1. From 84.1 on."}, "7", ""),
    "missing": ({"missing/notes.pdf": "%PDF"}, "", "there is no attention.cu"),
    "misnamed": ({"misnamed/Lab 1 (final).cu.txt": RIGHT}, "10", "Marked Lab 1 (final).cu.txt"),
    "loose": ({"loose_attention.cu": RIGHT, "loose_answers.txt": "The mean would not do."}, "10", ""),
    "kim_714": ({"kim_LATE_714_9003_attention-1.cu": RIGHT, "kim_LATE_714_9004_answers.md": "No."}, "10", ""),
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
    "damaged": ({"damaged.zip": zipped({"attention.cu": RIGHT})[:200]}, "", "damaged.zip is damaged"),
    "huge": ({"huge.zip": zipped({"attention.cu": " " * 2**21})}, "", "too large"),
    "spoiling": ({"spoiling/attention.cu": SPOILING}, "", "could not read its results"),
    "hanging": ({"hanging/attention.cu": HANGING}, "0", ""),
    "'=broken": ({"=broken/attention.cu": "int x = y;"}, "0", "It does not compile"),
}


class Marking(LabTest):
    def written(self, files):
        folder = self.new_folder() / "submissions"
        for name, data in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return folder

    def test_a_class(self):
        folder = self.written({name: data for files, _, _ in CLASS.values() for name, data in files.items()})
        before, here = contents(folder), folder.parent
        done = lab("mark", 1, folder, "--seed", 5, cwd=here)
        self.assertEqual(done.returncode, 0, done.stderr)
        unmarked = "damaged, elsewhere, huge, missing, spoiling, two"
        self.assertIn(f"Marked 11 of 17 with --seed 5. Not marked: {unmarked}.", done.stdout)
        self.assertEqual(contents(folder), before)

        rows = {
            row["student"]: row for row in csv.DictReader((here / "marks.csv").read_text(encoding="utf-8").splitlines())
        }
        self.assertEqual(
            {name: row["points"] for name, row in rows.items()}, {name: one[1] for name, one in CLASS.items()}
        )
        for name, (_, _, note) in CLASS.items():
            self.assertIn(note, rows[name]["notes"])
        self.assertEqual([*rows["plain"].values()], ["plain", "7", "3", "0", "2", "2", "yes", "5", ""])
        answers = (here / "marks-answers.md").read_text(encoding="utf-8")
        self.assertIn("## plain\n\n> 1. From 84.1 on.\n", answers)
        self.assertIn("## loose\n\n> The mean would not do.\n", answers)
        feedback = (here / "marks-feedback.txt").read_text(encoding="utf-8")
        self.assertRegex(feedback, r"==== hanging\n[^=]*hang: it did not end")
        self.assertRegex(feedback, r"==== missing\n[^=]*0 of 10 points, with 10 not marked")

    def test_one_upload_for_gradescope(self):
        for name, score in (("nested", 10), ("two", 0)):
            with self.subTest(name):
                record = json.loads(lab("mark", 1, self.written(CLASS[name][0]) / name, "--json", "-").stdout)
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
