"""What the program makes of a user's tensors."""

import json
import math
import struct
import zipfile
from pathlib import Path

from support import FIXTURES, EmulatorTest, ProgramTest, run, save_inputs


def npy_bytes(shape: tuple[int, ...], element: bytes, dtype: str = "<f2") -> bytes:
    header = repr({"descr": dtype, "fortran_order": False, "shape": shape}).encode()
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + element * math.prod(shape)


def save_layers(path: str, prefixes: list[str], numbers: dict[str, int], queries: int = 1) -> None:
    """Each layer has 8 keys and Q = 0, so LSE is the logarithm of the number of keys that a query sees."""
    with zipfile.ZipFile(path, "w") as archive:
        for prefix in prefixes:
            for name, rows in {"q": queries, "k": 8, "v": 8}.items():
                archive.writestr(f"{prefix}{name}.npy", npy_bytes((rows, 8), bytes(2)))
        for name, number in numbers.items():
            shape = (1,) if name.endswith("seq_lens") else ()
            archive.writestr(f"{name}.npy", npy_bytes(shape, struct.pack("<i", number), "<i4"))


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


class AnyBackend(ProgramTest):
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
            ("--window '2, 1' --causal", [124, 125, 126]),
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

    def test_apply_reads_the_key_range_of_its_own_layer(self) -> None:
        apply = "apply --kernel stage1 --input in.npz --output out.safetensors"
        for prefixes, numbers, flags in (
            (["l0."], {"l0.key_end": 3}, ""),
            (["l0."], {"key_end": 3}, "--causal"),
            (["l0."], {"l0.seq_lens": 3}, ""),
            (["l0."], {"seq_lens": 5}, "--window 2,0"),
            (["l0."], {"seq_lens": 6, "key_end": 4}, "--window 4,0"),
            (["l0.", "l1."], {"l0.key_end": 5, "l0.mask": 1, "l1.key_end": 3}, "--tensors l1.q,l1.k,l1.v"),
        ):
            save_layers("in.npz", prefixes, numbers)
            self.succeed(f"{apply} {flags}")
            self.assertAlmostEqual(load_output("out.safetensors", "lse")[0], math.log(3), places=5)

    def test_refuses_what_could_mean_something_else(self) -> None:
        for numbers, queries, flags, cause in (
            ({"l0.attn_mask": 1}, 1, "", "has 'l0.attn_mask', which may change the result"),
            ({"cache.key_end": 3}, 1, "", "has 'cache.key_end', which may change the result"),
            ({"key_end": -1}, 1, "", "key_end holds -1; save 8 for no limit"),
            ({"key_end": 3}, 1, "--window 1,0", "key_end stops at 3 of 8 keys"),
            ({"key_end": 3}, 2, "--causal", "save its lengths as seq_lens"),
            ({"seq_lens": 9}, 1, "", "seq_lens holds 9, but k has room for 0 to 8 keys"),
        ):
            save_layers("in.npz", ["l0."], numbers, queries)
            for command in ("apply --output out.npz", "ladder"):
                self.expect_refusal(f"{command} --kernel stage1 --input in.npz {flags}", cause)

    def test_the_flag_that_a_refusal_names_opens_the_file(self) -> None:
        apply = f"apply --kernel stage1 --input '{FIXTURES}/settings.safetensors' --output out.npz --causal --scale 1"
        self.succeed(apply + self.expect_refusal(apply, "'is_causal'").partition("and add")[2])

    def test_apply_without_keys(self) -> None:
        save_inputs("empty.safetensors", keys=0)
        result = run("apply --kernel stage2 --input empty.safetensors --output out.safetensors")
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn("Note: no query sees a key", result.stderr)
        self.assertEqual(load_output("out.safetensors", "o"), [0] * 24)
        self.assertEqual(load_output("out.safetensors", "lse"), [-math.inf] * 3)
        self.expect_refusal("ladder --input empty.safetensors", "no query sees a key")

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

    def test_apply_says_what_it_read_and_what_it_ran(self) -> None:
        result = run(f"apply --kernel stage3 --input '{FIXTURES}/tokens_first.npz' --layout bhsd --output out.npz")
        self.assertIn("fp16, batch 1, 32 heads, 4 queries, 2 keys, dim 8", result.stdout)
        self.assertRegex(result.stdout, r"stage3 = stage\S+ wrote o and lse to out.npz")
        save_inputs("long.safetensors", queries=1, keys=1024)
        said = self.succeed("apply --kernel stage3 --input long.safetensors --output out.safetensors")
        self.assertIn("stage3 = stage3/decode wrote", said)
        self.assertEqual(load_output("out.safetensors", "o"), [511.5] * 8)

    def test_names_the_layout_for_a_short_prompt_with_grouped_heads(self) -> None:
        with zipfile.ZipFile("short.npz", "w") as archive:
            for name, heads in {"q": 32, "k": 8, "v": 8}.items():
                archive.writestr(f"{name}.npy", npy_bytes((1, 24, heads, 8), bytes(2)))
        self.expect_refusal("apply --kernel stage1 --input short.npz --output out.npz", "use --layout bshd")

    def test_takes_the_names_of_tensors(self) -> None:
        ladder = f"ladder --kernel stage1 --input '{FIXTURES}/two_layers.npz'"
        self.expect_refusal(ladder, "--tensors")
        self.assertIn("pass", self.succeed(f"{ladder} --tensors layer1.q,layer1.k,layer1.v"))


class Emulator(EmulatorTest):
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
        self.assertIn("v has rows that are too small for fp8", self.expect_refusal(apply, "use --dtype bf16"))

    def test_fp8_on_large_scores_has_no_verdict_and_is_not_saved(self) -> None:
        save_inputs("loud.safetensors", keys=15, level=32, dim=16)
        flags = "--backend emulator --kernel stage3 --dtype fp8 --input loud.safetensors"
        reason = "in batch 0, head 0, fp8 allows an error as large as O, because a scaled score reaches 4096"
        table, results = self.results_of(f"ladder {flags}")
        self.assertIn(f"stage3 has no verdict: {reason}", table)
        self.assertEqual([results["kernels"][0][key] for key in ("check", "reason")], ["no_verdict", reason])
        result = run(f"apply {flags} --output out.npz")
        self.assertEqual(result.returncode, 2)
        self.assertIn(f"{reason}; use --dtype bf16", result.stderr)

    def test_refuses_a_file_by_its_headers_before_it_unpacks_it(self) -> None:
        with zipfile.ZipFile("long.npz", "w", zipfile.ZIP_DEFLATED) as archive:
            for name in "qkv":  # all NaN, which would be the cause if an element were read
                archive.writestr(f"{name}.npy", npy_bytes((2**20, 8), b"\xff\xff"))
        ladder = "ladder --backend emulator --input long.npz"
        self.expect_refusal(ladder, "the emulator would take")
        self.expect_refusal(f"{ladder} --force --dtype fp8", "multiple of 16")
        self.expect_refusal(f"{ladder} --force --kernel stage3/tlp --arch sm_80", "needs a Hopper GPU")
