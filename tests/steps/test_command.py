"""Runs ./run steps as a user does:  python3 test_command.py PROGRAM [unittest's flags]"""

import csv
import json
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROGRAM = Path(sys.argv.pop(1)).resolve()
TEXTBOOK = (HERE.parents[1] / "stage0_naive/01_textbook.cu").read_text(encoding="utf-8")
SMALL = ["--batch", "1", "--heads", "1", "--seq", "40", "--dim", "64"]
SIGNATURE = "void attention(const __half*, const __half*, const __half*, __half* o, int, int, int seq, int, bool)"
KERNEL = "#include <cuda_fp16.h>\n__global__ void kernel(__half* o, int seq) {{\n{}\n}}\n"
KERNEL += SIGNATURE + " {{ kernel<<<1, 32>>>(o, seq); }}\n"


def run(*arguments):
    done = subprocess.run([PROGRAM, "steps", *arguments], capture_output=True, encoding="utf-8", check=False)
    if "this build has no emulator" in done.stderr:
        print("Skipped\nthis build has no emulator")
        raise unittest.SkipTest("this build has no emulator")
    return done


class Steps(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.addCleanup(os.chdir, Path.cwd())
        os.chdir(folder.name)

    def results(self, *arguments, status=0):
        done = run(*arguments, "--json", "out.json")
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done.stdout, {row["name"]: row for row in json.loads(Path("out.json").read_text())["kernels"]}

    def saved(self, files):
        for name, text in files.items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_bytes(text.encode())
        return list(files)

    def test_the_counts_tell_each_step_from_the_one_that_it_starts_from(self):
        _, rows = self.results("--backend", "emulator", "--heads", "1", "--dim", "64", "--csv", "out.csv")
        steps = {int(name[:2]): row for name, row in rows.items()}
        starts = {number: int(row["starts_from"][:2]) for number, row in steps.items() if row["starts_from"]}
        self.assertEqual(starts, {2: 1, 3: 2, 4: 3, 5: 4, 6: 5, 7: 5, 8: 5, 9: 8, 10: 9, 11: 6, 12: 9, 13: 12, 14: 13})
        falls = {2: "global_bytes_read", 4: "bank_conflicts", 7: "shuffles", 8: "shared_accesses", 9: "barriers"}
        for number, count in [*falls.items(), (10, "shuffles")]:
            self.assertLess(steps[number][count], steps[starts[number]][count], number)
        for number, count in [(3, "mmas"), (5, "overlapped_reads"), (6, "mmas"), (7, "mmas")]:
            self.assertGreater(steps[number][count], steps[starts[number]][count], number)
        self.assertEqual(steps[4]["bank_conflicts"], 0)
        with Path("out.csv").open(encoding="utf-8") as table:
            self.assertEqual([row["name"] for row in csv.DictReader(table)], list(rows))

    def test_a_step_that_the_card_cannot_run_is_listed_with_the_reason(self):
        text, rows = self.results(*SMALL, "--arch", "sm_75", "--causal")
        self.assertEqual(
            [name[:2] for name, row in rows.items() if row["check"] == "skipped"],
            ["06", "08", "09", *map(str, range(10, 15))],
        )
        self.assertIn("needs sm_80 or newer; this is sm_75", text)

    def test_a_file_as_people_save_it(self):
        files = {"my work/kernel.cu": "\ufeff" + TEXTBOOK.replace("\n", "\r\n"), "Zoë/kernel.cu": TEXTBOOK.rstrip()}
        _, rows = self.results(*SMALL, *self.saved(files))
        self.assertEqual(*(rows[name]["relative_error"] for name in files))

    def test_a_path_may_have_any_character(self):
        odd = "a \"b\" \\ $c, 'd'\ne"
        files = {f"{odd}/{odd}.cu": '#include "right.cuh"', f"{odd}/typo.cu": KERNEL.format("o[0] = undeclared;")}
        self.saved({f"{odd}/right.cuh": TEXTBOOK, "plain/typo.cuh": "\nint i = undeclared;"})
        _, rows = self.results(*SMALL, *self.saved(files | {"plain/header.cu": '#include "typo.cuh"'}), status=1)
        self.assertEqual(rows[odd]["check"], "passed")
        self.assertIn("a ?b? ? $c, 'd'?e/typo.cu:3: error: ", rows["typo"]["reason"])
        self.assertRegex(rows["header"]["reason"], r"\Aplain/typo.cuh:2: error: ")

    def test_the_emulator_takes_a_larger_problem_for_a_kernel_with_tensor_cores(self):
        # These fail at once. The problem grows with the cores, as the guess does.
        slow, fast = self.saved({"slow.cu": "#error started", "fast.cu": "#error started\nmma_m16n8k16(d, a, b);"})
        large = ["--backend", "emulator", "--heads", str(min(os.cpu_count(), 16)), "--seq", "2048"]
        self.assertIn("started", run(*large, fast).stdout)
        self.assertIn("the emulator could take", run(*large, fast, slow).stderr)
        self.assertIn("the emulator could take", run(*large, fast, "--batch", "10").stderr)

    def test_each_failure_is_a_row_and_the_others_go_on(self):
        host = "#include <cstdlib>\n#include <cuda_fp16.h>\n" + SIGNATURE + " {{ {} }}\n"
        failures = {
            "typo.cu": (KERNEL.format("o[0] = undeclared;"), "typo.cu:3: error: "),
            "nameless.cu": ("int main() {}", "does not define void attention("),
            "half.cu": (host.format("void helper(int); helper(seq);"), "helper(int) is declared but not defined"),
            "crash.cu": (host.format("abort();"), "it crashed"),
            "quits.cu": (host.format("exit(0);"), "exit(0)"),
            "idle.cu": (host.format(""), "was not written"),
            "wrong.cu": (TEXTBOOK.replace("dot / sqrtf(dim)", "dot / dim"), "O is off by"),
        }
        names = self.saved({name: text for name, (text, _) in failures.items()} | {"right.cu": TEXTBOOK})
        text, rows = self.results(*SMALL, *names, status=1)
        self.assertEqual(rows["right"]["check"], "passed")
        for name, (_, cause) in failures.items():
            self.assertEqual(rows[Path(name).stem]["check"], "failed")
            self.assertIn(cause, rows[Path(name).stem]["reason"])
            self.assertIn(cause, text)

    def test_a_kernel_that_hangs_is_stopped_and_the_next_goes_on(self):
        # On a busy machine, starting CUDA can take longer than this limit. So the second file fails before it runs.
        hang = KERNEL.format("while (seq > 0) *(volatile int*)o = 0;")
        names = self.saved({"hang.cu": hang, "nameless.cu": "int main() {}"})
        _, rows = self.results(*SMALL, "--timeout", "5", *names, status=1)
        self.assertIn("has not ended after 5 s", rows["hang"]["reason"])
        self.assertIn("does not define", rows["nameless"]["reason"])

    def test_a_failure_on_the_emulator_gives_the_command_that_traces_it(self):
        names = self.saved({"my wrong.cu": TEXTBOOK.replace("dot / sqrtf(dim)", "dot / dim")})
        text, _ = self.results(*SMALL, "--backend", "emulator", "--causal", *names, status=1)
        self.assertIn(f'./run trace "my wrong.cu" {" ".join(SMALL)} --causal\n', text)

    def test_what_the_emulator_lacks_gets_one_line_with_advice(self):
        lacks = {
            "ptx.cu": ('\n__device__ void f() { asm volatile("cp.async.commit_group;"); }', "use cp_async_commit()"),
            "bf16.cu": ("\n#include <cuda_bf16.h>", "use __half"),
            "rare.cu": ("\n__device__ int f() { return __match_any_sync(~0U, 1); }", "docs/own-kernel.md"),
        }
        names = self.saved({name: text for name, (text, _) in lacks.items()})
        _, rows = self.results(*SMALL, "--backend", "emulator", *names, status=1)
        for name, (_, advice) in lacks.items():
            self.assertRegex(rows[Path(name).stem]["reason"], rf"\A{name}:2: .*\Z")
            self.assertIn(advice, rows[Path(name).stem]["reason"])

    def test_fragments_and_tiles_print_as_matrices(self):
        text = run(*SMALL, HERE / "printing.cu").stdout
        if "needs sm_80" in text:
            self.skipTest("this card has no TF32")
        found = re.findall(r"^(.+): \d+ x \d+, block \d, warp \d\n.*\n((?: *\d+:.*\n)+)", text, re.MULTILINE)
        printed = [(name, [[float(x) for x in row.split()[1:]] for row in rows.splitlines()]) for name, rows in found]

        def matrix(rows, cols, element=lambda i, j: 16 * i + j):
            return [[float(f"{element(i, j):.4g}") for j in range(cols)] for i in range(rows)]

        def product(depth):
            return lambda i, j: sum((16 * i + k) * (16 * k + j) for k in range(depth))

        expected = {
            "tile": matrix(16, 16),
            "who": [[2, 32]],
            "a": matrix(16, 16),
            "b": matrix(16, 8),
            "d": matrix(16, 16, product(16)),
            "tf32 a": matrix(16, 8),
            "tf32 b": matrix(8, 8),
            "tf32 d": matrix(16, 8, product(8)),
        }
        self.assertCountEqual(printed, expected.items())

    def test_printf_of_what_it_would_misprint_is_an_error_that_names_the_way(self):
        kernel = "#include <cstdio>\n#include <cstdint>\n#include <cuda_fp16.h>\n"
        kernel += "__global__ void kernel(__half* o) {{ uint32_t a[4] = {{}}; {} }}\n"
        kernel += SIGNATURE + " {{ kernel<<<1, 1>>>(o); }}\n"
        files = {
            "half.cu": ('printf("%d %f", 1, o[0]);', "half.cu:4: error: printf cannot print a __half; pass"),
            "packed.cu": ('printf("%8.3f", a[0]);', "print_fragment_a()"),
            "sloppy.cu": ('printf("%d %f", sizeof(a), __half2float(o[0]));', "was not written"),
        }
        names = self.saved({name: kernel.format(body) for name, (body, _) in files.items()})
        _, rows = self.results(*SMALL, *names, status=1)
        for name, (_, cause) in files.items():
            self.assertIn(cause, rows[Path(name).stem]["reason"])

    def test_bad_input_is_refused_in_one_line(self):
        Path("wide.cu").write_text(TEXTBOOK, encoding="utf-16")
        Path("mine.cu").write_text(TEXTBOOK, encoding="utf-8")
        for arguments, cause in [
            (["--json", "mine.cu"], "mine.cu: is not a JSON result, and would be lost"),
            (["mine.cu", "--csv", "mine.cu"], "would be lost"),
            (["--json", "new.cu"], "give a name that ends in .json"),
            (["absent.cu"], "absent.cu"),
            (["wide.cu"], "UTF-8"),
            (["."], "not a regular file"),
            (["--dim", "96"], "--dim"),
            (["--backend", "emulator", "--seq", "100000"], "--force"),
        ]:
            done = run(*arguments)
            self.assertEqual((done.returncode, done.stdout, done.stderr.count("\n")), (2, "", 1), done.stderr)
            self.assertIn(cause, done.stderr)


if __name__ == "__main__":
    unittest.main()
