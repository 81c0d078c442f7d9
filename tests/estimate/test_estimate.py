"""The estimate of ./run steps, against an H100:  python3 test_estimate.py PROGRAM [unittest's flags]"""

import functools
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from mistakes import FIRST_ROW, MISTAKES, ROOT, write

PROGRAM = Path(sys.argv.pop(1)).resolve()
STEPS = sorted(path for path in ROOT.glob("stage*/[0-9][0-9]_*.cu") if int(path.name[:2]) <= 14)
NVCC = shutil.which("nvcc")
FOLDER = Path(tempfile.mkdtemp())


def tearDownModule():
    shutil.rmtree(FOLDER)


def steps(*arguments, nvcc=NVCC):
    """What the command prints, and each kernel's record."""
    words = [PROGRAM, "steps", *arguments, "--backend=emulator", "--one-shape", "--heads=1", "--seq=64"]
    variables = os.environ | {"FLASHLADDER_NVCC": nvcc}
    done = subprocess.run([*words, "--json", FOLDER / "out.json"], env=variables, capture_output=True, check=True)
    kernels = json.loads((FOLDER / "out.json").read_bytes())["kernels"]
    return done.stdout.decode(), {kernel["name"]: kernel for kernel in kernels}


def stored(key, *files):
    runs = [json.loads((ROOT / f"docs/results/{file}.json").read_bytes()) for file in files]
    return {kernel["name"]: kernel[key] for run in runs for kernel in run["kernels"]}


@functools.cache
def everything():
    return steps(*STEPS, *(write(name, FOLDER) for name in MISTAKES))


def each_unit(kernel):
    return kernel["estimate"]["instructions_per_score"]


class AgainstAnH100(unittest.TestCase):
    def setUp(self):
        self.printed, self.kernels = everything()
        self.estimated = {name: kernel["estimated_tflops"] for name, kernel in self.kernels.items()}
        self.measured = {name: t for name, t in stored("tflops", "steps", "mistakes").items() if name in self.kernels}

    def test_each_is_within_a_factor_of_two(self):
        ratios = {name: self.estimated[name] / tflops for name, tflops in self.measured.items()}
        self.assertEqual({name: ratio for name, ratio in ratios.items() if not 0.5 < ratio < 2}, {})

    def test_kernels_that_differ_by_half_are_in_the_right_order(self):
        pairs = [
            (a, b) for a, b in itertools.permutations(self.measured, 2) if self.measured[a] > 1.5 * self.measured[b]
        ]
        self.assertEqual([(a, b) for a, b in pairs if self.estimated[a] <= self.estimated[b]], [])

    def test_the_docs_have_todays_estimates(self):
        published = stored("estimated_tflops", "estimates", "estimates-mistakes")
        if "V13.0." not in subprocess.check_output([NVCC, "--version"], text=True):
            self.skipTest("they are from nvcc 13.0")
        for name, tflops in self.estimated.items():
            self.assertAlmostEqual(tflops / published[name], 1, delta=0.05, msg=name)

    def test_the_limit_names_the_mistake(self):
        limits = {
            "01_textbook": "global memory",
            "03_mma": "shared memory",
            "04_launch_per_block": "too few blocks",
            "04_no_unrolling": "local memory",
            "04_not_coalesced": "global memory",
            "04_spills": "local memory",
            "05_16_rows_a_block": "L2",
            "10_deferred_max": "tensor cores",
        }
        self.assertEqual({name: self.kernels[name]["limited_by"] for name in limits}, limits)

    def test_the_instructions_are_those_of_the_source(self):
        # A score is 4 · 128 FLOP, and a lane's part of an mma.sync is 128.
        self.assertEqual(each_unit(self.kernels["05_async"])["tensor cores"], 4)
        self.assertEqual(each_unit(self.kernels["04_launch_per_block"])["tensor cores"], 4)
        self.assertGreater(each_unit(self.kernels["04_powf"])["exp2 unit"], 1)  # its branch for x == 0 is not taken
        self.assertLess(each_unit(self.kernels["14_no_exp2"])["exp2 unit"], 0.1)
        self.assertEqual(self.kernels["05_one_block_in_flight"]["estimate"]["blocks_in_flight"], 1)

    def test_the_table_fits_and_shows_what_the_paper_saves(self):
        self.assertLessEqual(max(map(len, self.printed.splitlines())), 120)
        rows = [line.split() for line in self.printed.partition("not a measurement")[2].splitlines()]
        vector = {row[0]: row[5] for row in rows if len(row) > 5}
        self.assertEqual(vector["kernel"], "vector")
        self.assertLess(float(vector["06_repurposed_mma"]), float(vector["05_async"]) - 1)


class OtherFiles(unittest.TestCase):
    def test_it_follows_loops_however_they_count(self):
        loop = "for (int first_key = 0; first_key < block_keys; first_key += kTileKeys) {"
        ways = {
            "division": "for (int i = 0; i < block_keys / (blockDim.x / 2); ++i) { int first_key = i * kTileKeys;",
            "size_t": "for (size_t i = 0; i < size_t(block_keys) << 30; i += 64ULL << 30) { int first_key = i >> 30;",
            "pointer": "for (auto* at = k; at < k + block_keys; at += blockDim.x / 2) { const int first_key = at - k;",
            "ceilf": "for (int i = 0; i < int(ceilf(block_keys / 64.0F)); ++i) { const int first_key = i * kTileKeys;",
        }
        persistent = {
            FIRST_ROW: "for (int first_row = blockIdx.x * 128; first_row < seq; first_row += gridDim.x * 128) {",
            "}\n\n/// q, k, v and o": "}}\n\n/// q, k, v and o",
            "const dim3 grid((seq + kBlockRows - 1) / kBlockRows,": "const dim3 grid(4,",
            "__global__": "static __global__",
        }
        files = [write(f"04_{name}", FOLDER, {loop: way}) for name, way in ways.items()]
        for name, kernel in steps(*files, write("04_persistent", FOLDER, persistent), "--dim=64")[1].items():
            self.assertEqual(each_unit(kernel)["tensor cores"], 2, name)

    def test_it_says_why_there_is_no_estimate(self):
        in_memory = {
            "  float o[": "__shared__ int keys; if (threadIdx.x == 0) keys = block_keys; __syncthreads(); float o[",
            "first_key < block_keys": "first_key < keys",
        }
        for arguments, nvcc, cause in [
            ([write("04_in_memory", FOLDER, in_memory)], NVCC, "its loops depend on values in memory"),
            ([STEPS[0]], "none", "it needs nvcc"),
            ([STEPS[0], "--arch=sm_75"], NVCC, "it needs the code for an H100"),
        ]:
            printed, kernels = steps(*arguments, "--dim=64", nvcc=nvcc)
            self.assertIn("\nNo estimate: " + cause, printed)
            self.assertEqual(
                [(k["check"], k["estimated_tflops"], k["limited_by"]) for k in kernels.values()],
                [("passed", None, None)],
            )


if __name__ == "__main__":
    if not NVCC or not (Path(NVCC).with_name("nvdisasm").exists() or shutil.which("nvdisasm")):
        print("Skipped\nthe estimate needs nvcc and nvdisasm")
        sys.exit(77)
    unittest.main()
