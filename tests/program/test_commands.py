"""What ladder, list, explain, sweep and paper report."""

import csv
import json
from pathlib import Path

from support import FIXTURES, SMALL, TINY, EmulatorTest, ProgramTest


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
        self.assertEqual(results["kernels"][0]["runs"], "stage3/short")
        self.assertEqual([results["problem"][key] for key in ("seq_q", "seq_k", "dim")], [3, 128, 8])

    def test_ladder_backward(self) -> None:
        table, results = self.results_of(f"{SMALL} --causal --backward")
        self.assertIn("peak memory", table)
        self.assertEqual([results["problem"][key] for key in ("backward", "deterministic")], [True, False])
        self.assertEqual([kernel["check"] for kernel in results["kernels"]], ["passed"] * 4)
        tensors, scores = 2 * 128 * (8 * 64 * 2 + 4), 2 * 128 * 128 * 4
        self.assertEqual(results["kernels"][0]["peak_bytes"], tensors + scores)

        table, results = self.results_of(f"{SMALL} --deterministic --backward --kernel stage2 stage3")
        self.assertIn("stage3 = stage3/short", table)
        self.assertEqual(results["kernels"][0]["workspace_bytes"], 2 * 128 * 8 + 4 * 32)  # rows, and key tiles
        self.expect_refusal("--backward --dim 256 --kernel stage1", "no backward pass for head dimension 256")
        self.expect_refusal("--backward --kernel stage3/ilp-paper", "not exact")
        self.expect_refusal("--deterministic", "--backward")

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

    def test_list(self) -> None:
        kernels = json.loads(self.succeed("list --json"))
        expected = {"name": "stage2", "stage": 2, "exact": True, "dtypes": ["fp16", "bf16"], "available": True}
        self.assertIn(expected, kernels)
        names = [line.split()[0] for line in self.succeed("list").splitlines()[1:]]
        self.assertEqual(names, [kernel["name"] for kernel in kernels])


class Emulator(EmulatorTest):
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
        self.assertEqual(
            checks, {f"stage3/tlp{end}": "passed" for end in ("", "-vector", "-deferred", "-paper", "-cast")}
        )
        self.assertNotIn("tlp-paper", self.succeed(f"ladder --backend emulator {SMALL}"))
        self.expect_refusal("ladder --arch sm_80 --dtype fp8", "needs a Hopper GPU")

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
