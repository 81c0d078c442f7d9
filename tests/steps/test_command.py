"""Runs ./run steps as a user does:  python3 test_command.py PROGRAM [unittest's flags]"""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
PROGRAM = Path(sys.argv.pop(1)).resolve()
TEXTBOOK = (HERE.parents[1] / "stage0_naive/01_textbook.cu").read_text(encoding="utf-8")
SIZES = ["--batch", "1", "--heads", "1", "--seq", "40", "--dim", "64"]
SMALL = [*SIZES, "--one-shape"]
SIGNATURE = "void attention(const __half*, const __half*, const __half*, __half* o, int, int, int seq, int, bool)"
KERNEL = "#include <cuda_fp16.h>\n__global__ void kernel(__half* o, int seq) {{\n{}\n}}\n"
KERNEL += SIGNATURE + " {{ kernel<<<1, 32>>>(o, seq); }}\n"


def changed(step, old, new):
    text = next(HERE.parents[1].glob(f"stage*/{step:02}_*.cu")).read_text(encoding="utf-8")
    assert old in text, f"step {step} no longer has {old}"
    return text.replace(old, new)


def run(*arguments, nvcc="none"):
    """nvcc takes seconds, so only the tests of its verdict have one."""
    words, variables = [PROGRAM, "steps", *arguments], os.environ | {"FLASHLADDER_NVCC": nvcc}
    done = subprocess.run(words, env=variables, capture_output=True, encoding="utf-8", check=False)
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

    def results(self, *arguments, status=0, **how):
        done = run(*arguments, "--json", "out.json", **how)
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        record = json.loads(Path("out.json").read_text())
        self.tables = {table["function"]: table for table in (record, *record.get("more", []))}
        return done.stdout, {row["name"]: row for table in self.tables.values() for row in table["kernels"]}

    def saved(self, files):
        for name, text in files.items():
            Path(name).parent.mkdir(exist_ok=True)
            Path(name).write_bytes(text.encode())
        return list(files)

    def test_the_counts_tell_each_step_from_the_one_that_it_starts_from(self):
        _, rows = self.results("--backend", "emulator", "--heads", "1", "--dim", "64", "--csv", "out.csv")
        steps = {int(name[:2]): row for name, row in rows.items()}
        starts = {number: int(row["starts_from"][:2]) for number, row in steps.items() if row["starts_from"]}
        forward = {2: 1, 3: 2, 4: 3, 5: 4, 6: 5, 7: 5, 8: 5, 9: 8, 10: 9, 11: 6, 12: 9, 13: 12, 14: 13}
        self.assertEqual((starts, len(steps)), (forward | {15: 2}, 16))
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
        self.assertIn(rows["06_repurposed_mma"]["reason"], text)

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
            "typo.cu": (KERNEL.format("o[0] = undeclared;"), "compile error", "typo.cu:3: "),
            "nameless.cu": ("int main() {}", "compile error", "void attention("),
            "mistyped.cu": ("void decode(float* q) {}", "compile error", "void decode("),
            "half.cu": (host.format("void helper(int); helper(seq);"), "could not be loaded", "helper(int)"),
            "crash.cu": (host.format("abort();"), "crash", "abort()"),
            "quits.cu": (host.format("exit(0);"), "early exit", "exit(0)"),
            "idle.cu": (host.format(""), "wrong result", "NaN"),
            "wrong.cu": (TEXTBOOK.replace("dot / sqrtf(dim)", "dot / dim"), "wrong result", "row 0"),
        }
        names = self.saved({name: text for name, (text, *_) in failures.items()} | {"right.cu": TEXTBOOK})
        text, rows = self.results(*SMALL, *names, status=1)
        self.assertEqual((rows["right"]["check"], rows["right"]["finding"]), ("passed", None))
        for name, (_, finding, detail) in failures.items():
            row = rows[Path(name).stem]
            self.assertEqual((row["check"], row["finding"]), ("failed", finding))
            self.assertIn(detail, row["reason"])
            self.assertIn(row["reason"], text)

    def test_mistakes_that_one_easy_problem_hides(self):
        files = {
            "no_maximum.cu": (changed(1, "fmaxf(row_max, s_row[key])", "0"), "--large-scores"),
            "maximum_from_0.cu": (changed(1, "row_max = -INFINITY", "row_max = 0"), "--heads 2 .* --large-scores"),
            "no_mask.cu": (changed(1, "!causal || key <= row", "true"), "--causal"),
            "one_sequence.cu": (changed(1, "batch * heads;", "heads;"), "--batch 2"),
        }
        names = self.saved({name: text for name, (text, _) in files.items()})
        self.results(*SMALL, *names)
        for name, (_, flags) in files.items():
            text, rows = self.results(*SIZES, "--backend", "emulator", name, status=1)
            self.assertEqual(rows[Path(name).stem]["finding"], "wrong result")
            self.assertRegex(text, f"./run trace {name} .*{flags}")

    def test_a_wrong_o_has_its_row_column_values_and_key_tile(self):
        """The kernel leaves out the values from key 64 on."""
        self.saved(
            {
                "late.cu": changed(1, "key < seq; ++key) sum +=", "key < min(seq, 64); ++key) sum +=")
                + "int kTileKeys = 32;"
            }
        )
        for heads in "12":
            _, rows = self.results("late.cu", "--batch", "1", "--heads", heads, "--seq", "200", "--dim", "64", status=1)
            where = r"row 0\b.* key tile 2 \(keys 64 to 95\).\nColumn \d+ of O is -?[\d.]+ and should be -?[\d.]+"
            self.assertRegex(rows["late"]["reason"], where)

    def test_a_backward_pass_and_decoding_have_tables_of_their_own(self):
        both = TEXTBOOK.replace("scratch", "room") + changed(15, "", "")
        files = {
            "both.cu": both,
            "dk.cu": changed(15, "seq, dk, scale)", "seq, dk, 2 * scale)"),
            "writes_o.cu": changed(15, "delta[row] = sum", "const_cast<__half*>(o)[row] = sum"),
            "unsafe.cu": changed(16, "parts[i * stride].lse - largest", "parts[i * stride].lse").replace(
                "largest + ", ""
            ),
        }
        _, rows = self.results(*SIZES, "--backend", "emulator", *self.saved(files), status=1)
        found = {name: [(row["name"], row["finding"]) for row in one["kernels"]] for name, one in self.tables.items()}
        backward = [("both", None), ("dk", "wrong result"), ("writes_o", "read-only/write")]
        due = {"attention": [("both", None)], "attention_backward": backward, "decode": [("unsafe", "wrong result")]}
        self.assertEqual(found, due)
        self.assertRegex(rows["dk"]["reason"], r"Column \d+ of dK .* (2|1.999|2.001) times")
        self.assertEqual([one["problem"]["seq_q"] for one in self.tables.values()], [40, 40, 1])
        self.results(*SMALL, "both.cu", "--function", "attention_backward")
        self.assertEqual([*self.tables], ["attention_backward"])

    def test_headers_and_macros_come_from_the_flags(self):
        needs = "#include <step.cuh>\nstatic_assert(SUM(1, 2) == 3 && sizeof(TEXT) == 5 && ON == 1);\n"
        self.saved({"my, $headers/step.cuh": TEXTBOOK, "mine.cu": needs})
        flags = ["-I", "my, $headers", "-DSUM(a,b)=a+b", "-D", 'TEXT="a, b"', "-DON"]
        _, rows = self.results(*SMALL, *flags, "mine.cu", nvcc="nvcc")
        self.assertEqual(rows["mine"]["compiled_by_nvcc"], bool(shutil.which("nvcc")))

    @unittest.skipUnless(shutil.which("nvcc"), "there is no nvcc")
    def test_what_a_gpu_rejects_fails_on_the_emulator(self):
        keep = "float a[150]; for (int i = 0; i < 150; ++i) a[i] = ((volatile float*)o)[i];\n"
        keep += '_Pragma("unroll") for (int i = 0; i < 150; ++i) ((volatile float*)o)[i] = a[149 - i];'
        files = {
            "host.cu": ("float f() { return 1; }\n" + KERNEL.format("o[0] = f();"), "compile error", "host.cu:4: "),
            "array.cu": (KERNEL.format("float a[seq]; a[0] = 1; o[0] = a[0];"), "compile error", "array.cu:3: "),
            "device.cu": (TEXTBOOK + "__device__ void f() {}\nvoid g() { f(); }", "compile error", "device.cu:"),
            "registers.cu": (KERNEL.format(keep).replace("1, 32", "1, 1024"), "bad launch/registers", "registers.cu:"),
        }
        names = self.saved({name: text for name, (text, *_) in files.items()})
        _, rows = self.results(*SMALL, "--backend", "emulator", *names, status=1, nvcc="nvcc")
        for name, (_, finding, place) in files.items():
            self.assertEqual(rows[Path(name).stem]["finding"], finding)
            self.assertIn(place, rows[Path(name).stem]["reason"])

    def test_an_nvcc_that_is_absent_or_broken_fails_no_file(self):
        for nvcc in ("none", "absent", "false"):
            text, rows = self.results(*SMALL, "--backend", "emulator", *self.saved({"a.cu": TEXTBOOK}), nvcc=nvcc)
            self.assertEqual((rows["a"]["compiled_by_nvcc"], "Not compiled with nvcc" in text), (False, True))

    @unittest.skipUnless(shutil.which("gdb"), "there is no gdb")
    def test_a_debugger_stops_at_the_finding(self):
        self.saved({"my kernel.cu": changed(1, "key < seq; ++key) row_max", "key <= seq; ++key) row_max")})
        words = shlex.split(run(*SIZES, "--debug", "my kernel.cu").stdout.splitlines()[-1])
        words += ["-batch", "-ex", "print row"]
        variables = os.environ | {"FLASHLADDER_NVCC": "none"}
        said = subprocess.run(words, env=variables, capture_output=True, text=True, check=False, timeout=300).stdout
        self.assertIn("key <= seq", said)
        self.assertIn("$1 = 39", said)

    @unittest.skipUnless(shutil.which("gdb"), "there is no gdb")
    def test_a_debugger_prints_halves_as_numbers(self):
        body = "half pair[2] = {1.5F, -0.25F};\no[-1] = pair[0];"
        self.saved({"a.cu": KERNEL.format(body)})
        words = [*shlex.split(run(*SIZES, "--debug", "a.cu").stdout.splitlines()[-1]), "-batch", "-ex", "print pair"]
        variables = os.environ | {"FLASHLADDER_NVCC": "none"}
        said = subprocess.run(words, env=variables, capture_output=True, text=True, check=False, timeout=300).stdout
        self.assertIn("{1.5, -0.25}", said)

    def test_a_kernel_that_hangs_is_stopped_and_the_next_goes_on(self):
        # On a busy machine, starting CUDA can take longer than this limit. So the second file fails before it runs.
        hang = KERNEL.format("while (seq > 0) *(volatile int*)o = 0;")
        names = self.saved({"hang.cu": hang, "nameless.cu": "int main() {}"})
        _, rows = self.results(*SMALL, "--timeout", "5", *names, status=1)
        self.assertEqual([rows[name]["finding"] for name in ("hang", "nameless")], ["hang", "compile error"])

    def test_a_failure_on_the_emulator_gives_the_command_that_traces_it(self):
        names = self.saved({"my wrong.cu": TEXTBOOK.replace("dot / sqrtf(dim)", "dot / dim")})
        text, _ = self.results(*SMALL, "--backend", "emulator", "--causal", *names, status=1)
        self.assertIn(f"./run trace 'my wrong.cu' {' '.join(SIZES)} --causal\n", text)

    def test_what_the_emulator_lacks_gets_one_line_with_advice(self):
        lacks = {
            "cub.cu": ("\n#include <cub/cub.cuh>", "cooperative_groups/reduce.h"),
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
            "sloppy.cu": ('printf("%d %f", sizeof(a), __half2float(o[0]));', "NaN"),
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
            (["mine.cu", "-I", "absent"], "absent"),
            (["mine.cu", "mine.cu", "--function", "decode"], "decode"),
            (["--function", "forward"], "--function"),
            (["mine.cu", "--debug", "--backend", "gpu"], "--debug"),
            (["--backend", "emulator", "--seq", "100000"], "--force"),
        ]:
            done = run(*arguments)
            self.assertEqual((done.returncode, done.stdout, done.stderr.count("\n")), (2, "", 1), done.stderr)
            self.assertIn(cause, done.stderr)


if __name__ == "__main__":
    unittest.main()
