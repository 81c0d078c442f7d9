"""Every lab gives its solution full marks, its skeleton none, and each mistake in mistakes/ the hint meant for it."""

import re
import tarfile
import unittest

from support import HERE, LABS, LabTest, check, spoil

MISTAKES = sorted((HERE / "mistakes").glob("*.edits"))


class Marks(LabTest):
    def test_the_solution_gets_full_marks(self):
        def test(number):
            checked = check(number, self.started(number, solved=True), flags=())  # so on a GPU too, if there is one
            self.assertEqual(checked.score, 10, checked.text)

        self.for_each(LABS, test)

    def test_the_skeleton_compiles_and_gets_none(self):
        def test(number):
            checked = check(number, self.started(number))
            self.assertEqual(checked.score, 0, checked.text)
            for task in checked.record["tests"]:
                self.assertIn("Likely cause", task["output"], checked.text)

        self.for_each(LABS, test)

    def test_a_mistake_gets_its_hint(self):
        """A mistake is an edit of the solution. Its `# Says:` and `# Points:` lines are what the check must give."""

        def test(mistake):
            number = int(mistake.name[:2])
            folder = self.started(number, solved=True)
            spoil(folder, mistake)
            checked, text = check(number, folder), mistake.read_text(encoding="utf-8")
            for words in re.findall("^# Says: (.*)", text, re.MULTILINE) or [None]:
                self.assertIn(words, checked.text)
            self.assertIn(f"# Points: {checked.score}\n", text, checked.text)
            self.assertEqual(checked.status, 1)

        self.assertEqual({int(mistake.name[:2]) for mistake in MISTAKES}, set(LABS))
        self.for_each(MISTAKES, test)

    def test_folders_of_format_1_still_get_full_marks(self):
        """These were made and solved with the first release of the labs. Never make them again."""
        folder = self.new_folder()
        with tarfile.open(HERE / "format_1.tar.xz") as archive:
            for member in filter(tarfile.TarInfo.isfile, archive):
                (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
                (folder / member.name).write_bytes(archive.extractfile(member).read())

        def test(number):
            checked = check(number, folder / f"lab{number}")
            self.assertEqual(checked.score, 10, checked.text)

        self.for_each((1, 9, 10), test)  # CUDA cores, mma.sync and Hopper


if __name__ == "__main__":
    unittest.main()
