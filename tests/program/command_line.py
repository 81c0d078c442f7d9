"""Runs the program as a user does, on the GPU if there is one:  python3 command_line.py PROGRAM [unittest's flags]"""

import csv
import json
import math
import os
import struct
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

PROGRAM = Path(sys.argv.pop(1)).resolve()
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
    return subprocess.run([PROGRAM, *arguments.split()], capture_output=True, encoding="utf-8", check=False)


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
        self.assertLessEqual(max(map(len, table.split("\n\n")[1].splitlines())), 115)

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
        self.assertIn("stage3 = stage2", table)
        self.assertIn("peak memory", table)
        self.assertEqual([results["problem"][key] for key in ("backward", "deterministic")], [True, False])
        self.assertEqual([kernel["check"] for kernel in results["kernels"]], ["passed"] * 4)
        tensors, scores = 2 * 128 * (8 * 64 * 2 + 4), 2 * 128 * 128 * 4
        self.assertEqual(results["kernels"][0]["peak_bytes"], tensors + scores)

        _, results = self.results_of(f"{SMALL} --deterministic --backward --kernel stage2")
        self.assertEqual(results["kernels"][0]["workspace_bytes"], 2 * 128 * 8)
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

    def test_help(self) -> None:
        self.assertIn("explain", self.succeed("--help"))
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
        self.expect_refusal("paper speed", "speed not in")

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
