"""How flags are read, and where results are written."""

import csv
import json
import os
import subprocess
from pathlib import Path

from support import FIXTURES, PROGRAM, TINY, ProgramTest, run, save_inputs


class Flags(ProgramTest):
    def test_help(self) -> None:
        listed = {line.split()[0] for line in self.succeed("--help").splitlines() if line.startswith("  ")}
        commands = "steps trace lab ladder explain sweep paper peers model report apply tune list test"
        self.assertLessEqual(set(commands.split()), listed)
        self.assertIn("--kv-heads", self.succeed("ladder --help"))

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

    def test_refusals_take_one_line_and_leave_files_alone(self) -> None:
        before = Path("in.safetensors").read_bytes()
        Path("cut.safetensors").write_bytes(before[:-5])
        Path("old.npz").write_text("precious")
        apply = "apply --output new.npz --kernel stage2 --input"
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
            *((f"ladder --window {keys}", "looks like one number") for keys in ("4,000", "8,191", "65,536")),
            ("ladder --window -2,0", "'-2' is not a count"),
            (
                "ladder --seq 4 --seq-k 40 --window 3,0 --causal --causal-align top-left",
                ": no query sees a key in fp16",
            ),
            ("ladder --backward --dtype fp8", "the backward pass takes fp16 and bf16"),
            ("ladder --time-limit -1", "negative"),
            ("apply --kernel stage2 --input in.safetensors --output -", "write ./-"),
            ("apply --kernel stage1,stage2 --input in.safetensors --output old.npz", "one --kernel"),
            ("ladder --dim 100", "multiple of 8"),
            ("ladder --dim 512", "only C++ and Python take more than 256"),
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
            ("ladder --input . --json q.npy", "is the input"),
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


class ResultFiles(ProgramTest):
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

    def test_a_result_replaces_only_a_file_of_its_own_kind(self) -> None:
        apply = "apply --kernel stage1 --input in.safetensors --output"
        writers = {
            "result.json": f"{TINY} --json",
            "result.csv": f"{TINY} --csv",
            "list.json": "list --json",
            "out.npz": apply,
            "out.safetensors": apply,
        }
        for name, command in writers.items():
            Path(name).touch()
            self.succeed(f"{command} {name}")
            self.succeed(f"{command} {name}")
        kinds = {name: Path(name).read_bytes() for name in [*writers, "in.safetensors"]}
        kinds |= {"layer": (FIXTURES / "stored.npz").read_bytes(), "config": b'{"schema": 1, "theme": "dark"}'}
        for name, command in writers.items():
            for kind, contents in kinds.items():
                if kind == name or (kind.startswith("out.") and command == apply):
                    continue
                with self.subTest(name, over=kind):
                    Path(name).write_bytes(contents)
                    self.expect_refusal(f"{command} {name}", "would be lost")
                    self.assertEqual(Path(name).read_bytes(), contents)

        self.succeed(f"{apply} folder")
        self.succeed(f"{apply} folder")
        Path("folder/lse.npy").write_text("notes")
        self.expect_refusal(f"{apply} folder", "would be lost")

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

    def test_csv_keeps_a_name_from_being_a_formula(self) -> None:
        save_inputs("=1+1.safetensors")
        self.succeed("ladder --kernel stage2 --input =1+1.safetensors --csv out.csv")
        self.assertIn(",'=1+1.safetensors,", Path("out.csv").read_text())
