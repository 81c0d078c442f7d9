"""./run trace without a browser:  python3 test_command.py PROGRAM [unittest's flags]"""

import json
import re
import unittest
from pathlib import Path

from tracing import STEPS, STUDENT, InAFolder, changed, run


def recorded():
    page = Path("trace.html").read_text(encoding="utf-8")
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])


class Command(InAFolder):
    def test_it_records_the_chosen_block_of_each_launch(self):
        self.assertIn("O is right", self.trace(STEPS[1], "--seq", "130", "--block", "1"))
        self.assertEqual([(b["launch"], b["index"]) for b in recorded()["blocks"]], [(n, [1, 0, 0]) for n in range(3)])

    def test_a_fault_in_another_block_takes_the_place_of_the_chosen_one(self):
        printed = self.trace(changed(STUDENT, "o[row * kDim + col]", "o[row * kDim + col + 1]"), "--seq=48", status=1)
        self.assertRegex(printed, r"\Akernel.cu:\d+: block 2, thread 15: out of range: writes 2 bytes")
        self.assertEqual([block["index"] for block in recorded()["blocks"]], [[2, 0, 0]])

    def test_a_path_may_have_any_character(self):
        odd = Path(changed(STUDENT, "+ col]", "+ col + 1000000]")).rename('a "b" \\ c\nd.cu')
        self.assertRegex(self.trace(odd, "--seq=16", status=1), r"\Aa \?b\? \? c\?d.cu:\d+: ")
        self.assertEqual(recorded()["files"], [{"name": "a ?b? ? c?d.cu", "text": odd.read_text(encoding="utf-8")}])

    def test_a_kernel_with_tensor_cores_may_have_a_larger_problem(self):
        self.assertIn("O is right", self.trace(STEPS[5], "--seq=1536"))
        self.assertIn("--force", run(STEPS[1], "--seq=1536").stderr)

    def test_a_wrong_result_still_gets_a_page(self):
        printed = self.trace(changed(STUDENT, "/ 8)", "/ 64)"), "--seq=32", status=1)
        self.assertRegex(printed, r"row 0\b.* key tile 0 .*\nColumn \d+ of O is \S+ and should be ")
        self.assertFalse(recorded()["passed"])

    def test_a_loop_without_end_gets_a_page_that_has_each_line_of_the_loop(self):
        self.assertIn("too long", self.trace(changed(STUDENT, "first += 16", "first += 0"), status=1))
        trace = recorded()
        (block,) = trace["blocks"]
        self.assertGreater(block["leftOut"], 1_000_000)
        names = {trace["kinds"][event[2]]["name"] for event in block["warps"][0]["events"]}
        self.assertLessEqual({"wmma::mma_sync", "expf", "__syncthreads", "store"}, names)

    def test_the_largest_step_fits_on_a_page_with_nothing_left_out(self):
        self.trace(STEPS[6], "--dim", "128")
        self.assertEqual(recorded()["blocks"][0]["leftOut"], 0)

    def test_what_cannot_be_traced_gets_one_line_and_leaves_an_older_page(self):
        self.trace(STUDENT, "--seq=16")
        older = Path("trace.html").read_bytes()
        Path("mine.html").write_text("<!doctype html>\n<title>Notes</title>", encoding="utf-8")
        for mistake, arguments, status, cause in [
            (("float sum", "flaot sum"), [], 1, "kernel.cu:13: error"),
            (("16, 32>>>", "16, 2048>>>"), [], 1, "bad launch"),
            (("rows_kernel<<<", "abort(); rows_kernel<<<"), [], 1, "crash: "),
            (("", ""), ["--seq=32", "--block=2"], 2, "the last of the grid is block 1"),
            (("", ""), ["--output", "./kernel.cu"], 2, "would be lost"),
            (("", ""), ["--output", "mine.html"], 2, "would be lost"),
            (("", ""), ["--output", "new.cu"], 2, "ends in .html"),
            (("", ""), ["--output", "absent/page.html"], 2, "absent"),
            (("", ""), ["--seq=100000"], 2, "--force"),
            (("// A kernel", "// Needs sm_80."), ["--arch=sm_75"], 2, "needs sm_80"),
        ]:
            done = run(changed(STUDENT, *mistake), *arguments)
            self.assertEqual((done.returncode, done.stdout, done.stderr.count("\n")), (status, "", 1), done.stderr)
            self.assertIn(cause, done.stderr)
        self.assertEqual(Path("trace.html").read_bytes(), older)


if __name__ == "__main__":
    unittest.main()
