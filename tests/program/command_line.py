"""Runs the program as a user does, on the GPU if there is one:  python3 command_line.py PROGRAM [unittest's flags]"""

import csv
import json
import math
import os
import shlex
import struct
import subprocess
import sys
import tempfile
import unittest
import zipfile
from pathlib import Path
from typing import Any

PROGRAM = Path(sys.argv.pop(1)).resolve()
FIXTURES = Path(__file__).resolve().parents[1] / "files/fixtures"
TINY = "--batch 1 --heads 1 --seq 16 --dim 8 --kernel stage1"
SMALL = "--batch 1 --heads 2 --seq 128 --dim 64"


def save_inputs(path: str, queries: int = 3, keys: int = 128, level: int = 0, dim: int = 8) -> None:
    """Q and K are `level` and V's row j is j, so a row of O is the mean index of the keys that it sees."""
    rows = {"q": [level] * queries, "k": [level] * keys, "v": list(range(keys))}
    header, data = {}, b""
    for name, values in rows.items():
        elements = b"".join(struct.pack("<e", value) * dim for value in values)
        offsets = [len(data), len(data) + len(elements)]
        header[name] = {"dtype": "F16", "shape": [len(values), dim], "data_offsets": offsets}
        data += elements
    text = json.dumps(header).encode()
    Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)


def load_output(path: str, name: str) -> list[float]:
    contents = Path(path).read_bytes()
    start = 8 + struct.unpack_from("<Q", contents)[0]
    entry = json.loads(contents[8:start])[name]
    first, last = entry["data_offsets"]
    if entry["dtype"] == "BF16":
        halves = struct.iter_unpack("2s", contents[start + first : start + last])
        return [struct.unpack("<f", b"\0\0" + half)[0] for (half,) in halves]
    element = {"F16": "<e", "F32": "<f"}[entry["dtype"]]
    return [value for (value,) in struct.iter_unpack(element, contents[start + first : start + last])]


def run(arguments: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run([PROGRAM, *shlex.split(arguments)], capture_output=True, encoding="utf-8", check=False)


class ProgramTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.addCleanup(os.chdir, Path.cwd())
        os.chdir(folder.name)
        save_inputs("in.safetensors")

    def succeed(self, arguments: str) -> str:
        result = run(arguments)
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
        return result.stdout

    def results_of(self, arguments: str) -> tuple[str, dict[str, Any]]:
        return self.succeed(arguments + " --json out.json"), json.loads(Path("out.json").read_text())

    def expect_refusal(self, arguments: str, cause: str) -> str:
        result = run(arguments)
        self.assertEqual((result.returncode, result.stdout, result.stderr.count("\n")), (2, "", 1), result.stderr)
        self.assertIn(cause, result.stderr)
        return result.stderr


class AnyBackend(ProgramTest):
    def test_ladder_writes_the_same_results_three_ways(self) -> None:
        table, results = self.results_of(f"{SMALL} --kv-heads 1 --seq-k 200 --causal --csv out.csv")
        self.assertEqual(results["schema"], 1)
        self.assertLessEqual({"gpu", "driver", "toolkit", "commit"}, results.keys())
        problem = results["problem"]
        self.assertEqual([problem[key] for key in ("kv_heads", "seq_k", "causal")], [1, 200, "bottom-right"])
        intervals = 2 * len("  ±100.0% noise") if results["backend"] == "gpu" else 0
        self.assertLessEqual(max(map(len, table.split("\n\n")[1].splitlines())), 115 + intervals)

        with Path("out.csv").open(newline="") as file:
            lines = list(csv.DictReader(file))
        self.assertEqual([line["name"] for line in lines[:3]], ["stage0", "stage1", "stage2"])
        self.assertEqual(len(lines), len(results["kernels"]))
        for line, kernel in zip(lines, results["kernels"], strict=True):
            self.assertIn(kernel["name"], table)
            if kernel["check"] == "skipped":
                continue
            self.assertEqual(kernel["check"], "passed")
            self.assertEqual(float(line["relative_error"]), kernel["relative_error"])
            self.assertEqual(kernel["seconds"] is not None, results["backend"] == "gpu")
            self.assertEqual(kernel["name"] + " *" in table, not kernel["exact"])
        self.assertEqual(results["kernels"][0]["workspace_bytes"], 2 * 128 * 200 * 4)

    def test_ladder_takes_a_file_and_names_in_order(self) -> None:
        _, results = self.results_of("ladder --input in.safetensors --kernel stage3 stage1 --kernel stage0")
        self.assertEqual([kernel["name"] for kernel in results["kernels"]], ["stage3", "stage1", "stage0"])
        self.assertIn(results["kernels"][0]["runs"], ("stage3/tlp", "stage3/ilp"))
        self.assertEqual([results["problem"][key] for key in ("seq_q", "seq_k", "dim")], [3, 128, 8])

    def test_ladder_backward(self) -> None:
        table, results = self.results_of(f"{SMALL} --causal --backward")
        self.assertIn("peak memory", table)
        self.assertEqual([results["problem"][key] for key in ("backward", "deterministic")], [True, False])
        self.assertEqual([kernel["check"] for kernel in results["kernels"]], ["passed"] * 4)
        tensors, scores = 2 * 128 * (8 * 64 * 2 + 4), 2 * 128 * 128 * 4
        self.assertEqual(results["kernels"][0]["peak_bytes"], tensors + scores)

        table, results = self.results_of(f"{SMALL} --deterministic --backward --kernel stage2 stage3")
        self.assertIn("stage3 = stage2", table)
        self.assertEqual(results["kernels"][0]["workspace_bytes"], 2 * 128 * 8 + 64)  # rows, and key tiles
        self.expect_refusal("--backward --dim 256", "up to 128")
        self.expect_refusal("--backward --kernel stage3/ilp-paper", "not exact")
        self.expect_refusal("--deterministic", "--backward")

    def test_list(self) -> None:
        kernels = json.loads(self.succeed("list --json"))
        expected = {"name": "stage2", "stage": 2, "exact": True, "dtypes": ["fp16", "bf16"], "available": True}
        self.assertIn(expected, kernels)
        names = [line.split()[0] for line in self.succeed("list").splitlines()[1:]]
        self.assertEqual(names, [kernel["name"] for kernel in kernels])

    def test_apply(self) -> None:
        for flags, keys_seen in (
            ("", (128, 128, 128)),
            ("--causal", (126, 127, 128)),
            ("--causal --causal-align top-left", (1, 2, 3)),
            ("--causal-align top-left --causal --scale -2", (1, 2, 3)),
        ):
            with self.subTest(flags):
                self.succeed(f"apply --kernel stage3 --input in.safetensors --output out.safetensors {flags}")
                self.assertEqual(load_output("out.safetensors", "o")[::8], [(keys - 1) / 2 for keys in keys_seen])
                for lse, keys in zip(load_output("out.safetensors", "lse"), keys_seen, strict=True):
                    self.assertAlmostEqual(lse, math.log(keys), places=5)

    def test_apply_with_a_window(self) -> None:
        """The three queries stand at keys 125, 126 and 127."""
        for flags, means in (
            ("--window 4,0", [123, 124, 125]),
            ("--window 2,1", [124.5, 125.5, 126]),
            ("--window 2,1 --causal", [124, 125, 126]),
            ("--window -1,1", [63, 63.5, 63.5]),
        ):
            with self.subTest(flags):
                self.succeed(f"apply --kernel stage3 --input in.safetensors --output out.safetensors {flags}")
                self.assertEqual(load_output("out.safetensors", "o")[::8], means)

    def test_apply_reads_key_ranges_and_not_the_unused_keys(self) -> None:
        """Its two batch entries use keys 1 to 4 and 1 to 2. Column 0 of V is minus the row's number."""
        cache = f"--input '{FIXTURES}/cache.safetensors'"
        self.succeed(f"apply --kernel stage3 {cache} --scale 0 --output out.safetensors")
        self.assertEqual(load_output("out.safetensors", "o")[::8], [-2.5] * 6 + [-6.5] * 6)

    def test_ladder_takes_a_window_and_key_ranges(self) -> None:
        for flags in (f"{SMALL} --seq-k 100 --window 31,0", f"--input '{FIXTURES}/cache.safetensors' --scale 0.01"):
            _, results = self.results_of(flags)
            checks = {kernel["name"]: kernel["check"] for kernel in results["kernels"]}
            self.assertEqual([checks[name] for name in ("stage0", "stage1", "stage2", "stage3/ilp")], ["passed"] * 4)
            self.assertIn("pass", self.succeed(f"{flags} --backward"))

    def test_ladder_with_one_query(self) -> None:
        table, results = self.results_of("--batch 1 --heads 4 --kv-heads 1 --seq 1 --seq-k 1k --dim 64 --causal")
        self.assertIn("1 query, 1024 keys", table)
        self.assertIn("stage3 = stage3/decode", table)
        self.assertEqual({kernel["check"] for kernel in results["kernels"]} - {"skipped"}, {"passed"})

    def test_apply_without_keys(self) -> None:
        save_inputs("empty.safetensors", keys=0)
        self.succeed("apply --kernel stage2 --input empty.safetensors --output out.safetensors")
        self.assertEqual(load_output("out.safetensors", "o"), [0] * 24)
        self.assertEqual(load_output("out.safetensors", "lse"), [-math.inf] * 3)
        self.expect_refusal("ladder --input empty.safetensors", "no keys")

    def test_takes_any_score_that_fp32_can_hold(self) -> None:
        save_inputs("loud.safetensors", level=1024)
        self.succeed("apply --output o.safetensors --kernel stage3 --input loud.safetensors --scale=-1e30")
        self.assertEqual(load_output("o.safetensors", "o"), [63.5] * 24)
        for command, cause in (
            ("ladder --scale 1e38", "a scaled score reaches 8.38861e+44"),
            ("apply --output out.npz --scale 1e38", "a scaled score reaches 8.38861e+44"),
            ("ladder --backward --scale -1", "LSE reaches 8.3886e+06"),
        ):
            result = run(f"{command} --kernel stage2 --input loud.safetensors")
            self.assertEqual(result.returncode, 2, result.stderr)
            self.assertIn(cause, result.stderr)
        self.assertFalse(Path("out.npz").exists())

    def test_refusals_take_one_line_and_leave_files_alone(self) -> None:
        before = Path("in.safetensors").read_bytes()
        Path("cut.safetensors").write_bytes(before[:-5])
        Path("old.npz").write_text("precious")
        apply = "apply --output old.npz --kernel stage2 --input"
        for arguments, cause in (
            ("lader", "unknown command 'lader'"),
            ("ladder --sek 5", "--sek"),
            ("ladder --kernel stage4 --json old.npz", "unknown kernel 'stage4'"),
            ("ladder --seq 0", "--seq"),
            ("ladder --seq many", "--seq"),
            ("ladder --seq 0x10", "'0x10' is not a count"),
            ("ladder --seq 1.5k", "'1.5k' is not a count"),
            ("ladder --seq 64,1024", "'64,1024' is not a count"),
            ("ladder --seq 128,256", "looks like a list"),
            ("ladder --seq 18446744073709551617", "is not from 1 to"),
            ("ladder --scale ''", "--scale '' is not a number"),
            ("ladder --scale 0,125", "is not a number"),
            ("ladder --scale 1e-60", "rounded to 0"),
            ("ladder --kernel ''", "is not a name"),
            ("ladder --arch ''", "is not an architecture"),
            ("ladder --json --causal", "--json needs a value before --causal"),
            ("ladder --csv -h", "write ./-h"),
            ("ladder --json= old.npz", "--json= has no value"),
            ("ladder --json - --csv -", "same file"),
            ("ladder --causal=false --causal-align top-left", "--causal-align needs --causal"),
            ("ladder --backward=false --deterministic", "--deterministic needs --backward"),
            ("ladder --window 1024", "write 1023,0"),
            ("ladder --window 4,096", "looks like one number"),
            ("ladder --window -2,0", "'-2' is not a count"),
            ("ladder --time-limit -1", "negative"),
            ("apply --kernel stage2 --input in.safetensors --output -", "write ./-"),
            ("apply --kernel stage1,stage2 --input in.safetensors --output old.npz", "one --kernel"),
            ("ladder --dim 100", "multiple of 8"),
            ("ladder --heads 4 --kv-heads 3", "does not divide"),
            ("ladder --dtype fp32", "fp32"),
            ("ladder --dtype fp8 --dim 72", "multiple of 16"),
            ("ladder --dtype fp8 --kernel stage2", "does not take fp8"),
            ("sweep --grid mine", "--grid"),
            ("ladder --scale nan", "finite"),
            ("ladder --causal-align top-left", "--causal"),
            ("ladder --backend cpu", "cpu"),
            ("ladder --backend gpu --arch sm_80", "--arch"),
            ("ladder --input in.safetensors --seq 4", "--seq"),
            ("ladder --json missing/out.json", "missing"),
            ("ladder --json old.npz --csv ./old.npz", "same file"),
            ("apply --kernel stage2 --input in.safetensors", "--output"),
            ("apply --kernel stage2 --input in.safetensors --output ./in.safetensors", "is the input"),
            ("apply --kernel stage2 --input in.safetensors --output out.txt", "out.txt"),
            (f"{apply} in.safetensors --kernel stage1", "--kernel"),
            (f"{apply} cut.safetensors", "cut.safetensors"),
            (f"{apply} absent.npz", "absent.npz"),
        ):
            with self.subTest(arguments):
                self.expect_refusal(arguments, cause)
        self.assertEqual(Path("old.npz").read_text(), "precious")
        self.assertEqual(Path("in.safetensors").read_bytes(), before)
        self.assertEqual(len(list(Path().iterdir())), 3)

    def test_reads_sizes_as_people_write_them(self) -> None:
        for text, keys in {"010": 10, "1k": 1024, "1K": 1024, "1,030": 1030, "1_030": 1030}.items():
            _, results = self.results_of(f"--batch 1 --heads 1 --seq 1 --seq-k {text} --dim 064 --kernel stage1")
            self.assertEqual([results["problem"][key] for key in ("seq_q", "seq_k", "dim")], [1, keys, 64])

    def test_reads_names_as_people_write_them(self) -> None:
        for text, dtype in {"FP16": "fp16", "float16": "fp16", "half": "fp16", "torch.bfloat16": "bf16"}.items():
            self.assertEqual(self.results_of(f"{TINY} --dtype {text}")[1]["problem"]["dtype"], dtype)
        _, results = self.results_of(f"{TINY} Stage2,stage3 --causal --causal-align Top_Left")
        self.assertEqual([kernel["name"] for kernel in results["kernels"]], ["stage1", "stage2", "stage3"])
        self.assertEqual(results["problem"]["causal"], "top-left")
        self.assertIsNone(self.results_of(f"{TINY} --causal=false")[1]["problem"]["causal"])

    def test_a_dash_leaves_only_the_results_on_stdout(self) -> None:
        result = run(f"{TINY} --json -")
        self.assertEqual(json.loads(result.stdout)["command"], "ladder")
        self.assertIn("pass", result.stderr)
        self.assertEqual(
            [line["name"] for line in csv.DictReader(self.succeed(f"{TINY} --csv -").splitlines())], ["stage1"]
        )
        self.assertEqual(self.succeed("list --json -"), self.succeed("list --json"))
        self.assertEqual(self.results_of("list")[1], json.loads(self.succeed("list --json")))
        self.assertFalse(Path("-").exists())

    def test_writes_its_files_when_nobody_reads_the_table(self) -> None:
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        for flags in ("--json out.json", "--json -", "--json /dev/stdout"):
            command = [PROGRAM, *f"{TINY} {flags} --csv out.csv".split()]
            result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True, check=False)
            self.assertEqual(result.returncode, 0, result.stderr)
            self.assertNotIn("flashladder:", result.stderr)
            self.assertIn("stage1", Path("out.csv").read_text())
            Path("out.csv").unlink()
        self.assertEqual(json.loads(Path("out.json").read_text())["command"], "ladder")

    def test_apply_says_what_it_read_and_what_it_ran(self) -> None:
        result = run(f"apply --kernel stage3 --input '{FIXTURES}/tokens_first.npz' --output out.npz")
        self.assertIn("fp16, batch 1, 32 heads, 4 queries, 2 keys, dim 8", result.stdout)
        self.assertRegex(result.stdout, r"stage3 = stage\S+ wrote o and lse to out.npz")
        self.assertIn("use --layout bshd", result.stderr)
        save_inputs("long.safetensors", queries=1, keys=1024)
        said = self.succeed("apply --kernel stage3 --input long.safetensors --output out.safetensors")
        self.assertIn("stage3 = stage3/decode wrote", said)
        self.assertEqual(load_output("out.safetensors", "o"), [511.5] * 8)

    def test_takes_the_names_of_tensors(self) -> None:
        ladder = f"ladder --kernel stage1 --input '{FIXTURES}/two_layers.npz'"
        self.expect_refusal(ladder, "--tensors")
        self.assertIn("pass", self.succeed(f"{ladder} --tensors layer1.q,layer1.k,layer1.v"))

    def test_help(self) -> None:
        listed = {line.split()[0] for line in self.succeed("--help").splitlines() if line.startswith("  ")}
        commands = "steps trace lab ladder explain sweep paper peers model report apply tune list test"
        self.assertLessEqual(set(commands.split()), listed)
        self.assertIn("--kv-heads", self.succeed("ladder --help"))


class Emulator(ProgramTest):
    def setUp(self) -> None:
        if "no emulator" in run("list --backend emulator").stderr:
            print("Skipped\nthis build has no emulator")
            self.skipTest("this build has no emulator")
        super().setUp()

    def test_shows_counts_and_no_times(self) -> None:
        table, results = self.results_of(f"ladder --backend emulator {SMALL}")
        for word in ("TFLOP", "×", " ms"):
            self.assertNotIn(word, table)
        self.assertIsNone(results["gpu"])
        stage0, stage1 = results["kernels"][:2]
        outputs, scores = 2 * 128 * (64 * 2 + 4), 2 * 128 * 128
        self.assertEqual(stage0["global_bytes_written"], outputs + 2 * scores * 4)  # S, then P
        self.assertEqual(stage1["global_bytes_written"], outputs)

    def test_poses_as_an_older_card(self) -> None:
        table = self.succeed(f"ladder --arch sm_75 {SMALL}")
        self.assertIn("Left out: stage3/tlp needs a Hopper GPU", table)
        self.expect_refusal("ladder --arch sm_75 --kernel stage3/tlp", "needs a Hopper GPU")
        self.expect_refusal("ladder --arch sm_75 --dtype bf16", "needs sm_80 for bf16")
        for spelling in ("sm86", "SM_86", "86", "8.6"):
            self.assertEqual(self.results_of(f"{TINY} --arch {spelling}")[1]["arch"], "sm_86")
        self.expect_refusal("ladder --arch sm_70", "sm_70")
        self.expect_refusal("ladder --arch hopper", "hopper")

    def test_fp8_has_its_own_ladder(self) -> None:
        _, results = self.results_of(f"ladder --backend emulator {SMALL} --dtype fp8")
        checks = {kernel["name"]: kernel["check"] for kernel in results["kernels"]}
        self.assertEqual(checks, {f"stage3/tlp{end}": "passed" for end in ("", "-vector", "-deferred", "-paper")})
        self.assertNotIn("tlp-paper", self.succeed(f"ladder --backend emulator {SMALL}"))
        self.expect_refusal("ladder --arch sm_80 --dtype fp8", "needs a Hopper GPU")

    def test_fp8_quantises_a_file(self) -> None:
        apply = "apply --backend emulator --kernel stage3 --dtype fp8 --output out.safetensors --input"
        self.expect_refusal(f"{apply} in.safetensors", "multiple of 16")
        save_inputs("wide.safetensors", keys=15, dim=16)  # with a descale of 14/448, every row of V is exact
        self.assertIn("quantised q, k and v", run(f"{apply} wide.safetensors --causal").stderr)
        self.assertIn(b'"BF16"', Path("out.safetensors").read_bytes())
        self.assertEqual(load_output("out.safetensors", "o")[::16], [6, 6.5, 7])

    def test_fp8_says_what_quantising_lost(self) -> None:
        save_inputs("wide.safetensors", keys=15, dim=16)
        apply = "apply --backend emulator --kernel stage3 --dtype fp8 --output out.npz --input wide.safetensors"
        self.assertIn("changed nothing", run(apply).stderr)
        tensors = Path("wide.safetensors").read_bytes()
        Path("wide.safetensors").write_bytes(tensors[:-32] + struct.pack("<e", 1e-5) * 16)  # the last row of V
        self.assertRegex(run(apply).stderr, r"(?s)changed a row by up to 100%.*in v, .*--dtype bf16")

    def test_refuses_a_file_by_its_headers_before_it_unpacks_it(self) -> None:
        header = b"{'descr': '<f2', 'fortran_order': False, 'shape': (1048576, 8)}"
        with zipfile.ZipFile("long.npz", "w", zipfile.ZIP_DEFLATED) as archive:
            for name in "qkv":  # all NaN, which would be the cause if an element were read
                array = b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + b"\xff" * 2**24
                archive.writestr(f"{name}.npy", array)
        ladder = "ladder --backend emulator --input long.npz"
        self.expect_refusal(ladder, "the emulator would take")
        self.expect_refusal(f"{ladder} --force --dtype fp8", "multiple of 16")
        self.expect_refusal(f"{ladder} --force --kernel stage3/tlp --arch sm_80", "needs a Hopper GPU")

    def test_sweep_needs_a_gpu(self) -> None:
        self.expect_refusal("sweep --backend emulator --grid paper", "needs a GPU")

    def test_paper_accuracy_shows_what_a_shared_maximum_and_tf32_lose(self) -> None:
        text, results = self.results_of("paper accuracy --backend emulator")
        self.assertIn("Figure 11", text)
        self.assertIn("The emulator takes 1 head", text)
        inputs = {row["input"]: {k["name"]: k for k in row["kernels"]} for row in results["accuracy"]["inputs"]}
        exact = [k["relative_error"] for row in inputs.values() for k in row.values() if k["exact"]]
        self.assertLess(max(exact), 5e-4)
        self.assertGreater(inputs["key_offset"]["stage3/ilp-max16"]["relative_error"], 0.1)
        self.assertGreater(inputs["key_offset"]["stage3/ilp-published"]["relative_error"], 0.1)
        self.assertLess(inputs["key_offset"]["stage3/ilp-paper"]["relative_error"], 1e-2)
        self.assertGreater(inputs["score_offset"]["stage3/ilp-paper"]["relative_error"], 1e-2)
        self.assertGreater(inputs["normal"]["stage3/ilp-all-tensor"]["relative_error"], 3e-3)
        fallbacks = [inputs[name]["stage3/ilp-paper"]["fallback_share"] for name in ("normal", "key_offset")]
        self.assertEqual(fallbacks, [0, 1])

    def test_paper_refuses_times_without_a_gpu(self) -> None:
        self.expect_refusal("paper interval accuracy --backend emulator", "interval measures times")
        self.expect_refusal("paper speed", "'speed' is not one of")

    def test_csv_keeps_a_name_from_being_a_formula(self) -> None:
        save_inputs("=1+1.safetensors")
        self.succeed("ladder --backend emulator --kernel stage2 --input =1+1.safetensors --csv out.csv")
        self.assertIn(",'=1+1.safetensors,", Path("out.csv").read_text())

    def test_gives_an_inexact_kernel_no_verdict_on_a_file(self) -> None:
        _, results = self.results_of("ladder --backend emulator --input in.safetensors --kernel stage3/ilp-paper")
        self.assertEqual(results["kernels"][0]["check"], "no_verdict")

    def test_refuses_a_slow_shape_and_suggests_another(self) -> None:
        message = self.expect_refusal("ladder --backend emulator --batch 64 --heads 32 --seq 65536", "--force")
        self.assertRegex(message, r"try --batch 1 --heads 1 --seq \d+,")

    def test_explain(self) -> None:
        table, results = self.results_of(f"explain --arch sm_90 {SMALL} --kernel stage1 stage2")
        stage1, stage2 = results["kernels"]
        self.assertEqual(stage1["mmas"], 0)
        self.assertEqual(stage2["mmas_per_score"], 4 * 64 / (2 * 16 * 8 * 16))
        self.assertTrue(1 <= stage2["exp2s_per_score"] < 1.1)
        if stage2["vector_instructions_per_score"] is None:
            self.assertRegex(table, "No vector instructions: (cuobjdump|this build)")
        else:  # at least a maximum, a multiply-add, an exp2 and an add
            self.assertTrue(4 < stage2["vector_instructions_per_score"] < 15)


if __name__ == "__main__":
    unittest.main()
