"""python -m flashladder peers. Nothing here is timed: a fake card charges each contender a fixed price."""

import gc
import json
import re
import sys
from argparse import ArgumentParser
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import save_file
from support import exact, normal
from torch import Tensor

from flashladder import Error, attention, kernels
from flashladder._commands import contenders, main, peer_tables, peers, timing
from flashladder._commands.contenders import Contender
from flashladder._commands.inputs import Problem
from flashladder._commands.reference import Reference
from flashladder._commands.timing import race

PROBLEM = Problem(batch=1, heads=2, seq=100, dim=16, causal=True, dtype="fp16")


class FakeGpu(timing.Gpu):
    device = torch.device("cpu")

    def __init__(self, l2_bytes: int = 0) -> None:
        self.now, self.l2 = 0.0, l2_bytes
        self.log: list[tuple[str, int]] = []

    def l2_bytes(self) -> int:
        return self.l2

    def seconds_of(self, work: Callable[[], object]) -> float:
        start = self.now
        work()
        return self.now - start or 0.1  # for the real contenders, which do not pay

    def bytes_taken_by(self, work: Callable[[], object]) -> int:
        work()
        return 2**20

    def contender(self, name: str, seconds: float, spoil: Callable[[Tensor], Tensor] = torch.clone) -> Contender:
        def call(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
            self.now += seconds
            self.log.append((name, q.data_ptr()))
            return spoil(exact(q, k, v, is_causal=causal).to(q.dtype))

        return Contender(name, call)


def raising(error: Exception) -> Callable[[Tensor], Tensor]:
    def spoil(_: Tensor) -> Tensor:
        raise error

    return spoil


def test_only_checked_contenders_get_a_time() -> None:
    gpu = FakeGpu()
    field = [
        gpu.contender("right", 0.02),
        gpu.contender("wrong", 0.02, lambda o: o * 1.01),
        gpu.contender("picky", 0.02, raising(RuntimeError("No available kernel"))),
        gpu.contender("greedy", 0.02, raising(torch.OutOfMemoryError("CUDA out of memory"))),
        gpu.contender("slow", 3),
    ]
    results = race(gpu, PROBLEM, field, limit_seconds=1)
    assert [r.status for r in results] == ["passed", "failed", "refused", "out_of_memory", "too_slow"]
    assert [r.seconds for r in results] == [pytest.approx(0.02), None, None, None, None]
    calls = [name for name, _ in gpu.log]
    assert calls.count("right") * 0.02 >= 5 * 2 * 0.060
    assert (calls.count("wrong"), calls.count("slow")) == (1, 2)


@pytest.mark.parametrize(("l2_in_inputs", "copies"), [(0.5, 1), (2, 5)])
def test_inputs_that_fit_in_l2_are_rotated(l2_in_inputs: float, copies: int) -> None:
    gpu = FakeGpu(int(l2_in_inputs * PROBLEM.input_bytes))
    race(gpu, PROBLEM, [gpu.contender("right", 0.02)], limit_seconds=1)
    assert len(set(gpu.log)) == copies


def test_what_is_too_slow_is_not_tried_on_longer_problems() -> None:
    gpu = FakeGpu()
    problems = [Problem(1, 1, seq, 16, causal, "fp16") for causal in (False, True) for seq in (8, 16, 32)]
    rows = list(peers._race_all(gpu, "grid", problems, [gpu.contender("slow", 3)], limit=1))
    assert [row.results[0].status for row in rows] == ["too_slow"] * 6
    assert len(gpu.log) == 2 * 2


def test_the_check_rejects_broken_outputs() -> None:
    q, k, v = normal("cpu", (1, 4, 300, 32), (1, 2, 300, 32), (1, 2, 300, 32))
    reference = Reference(q, k, v, causal=True, sample=16)
    right = exact(q, k, v, is_causal=True, enable_gqa=True).half()
    assert reference.errors(right).passes(exact=True)

    off_by_one = exact(q, k, v, attn_mask=torch.ones(300, 300).tril(1).bool(), enable_gqa=True).half()
    unsampled = next(row for row in range(300) if row not in reference.rows)
    nan = right.index_fill(2, torch.tensor([unsampled]), torch.nan)
    last_row = torch.cat([right[:, :, :-1], right[:, :, -1:] * 1.02], dim=2)
    for wrong in (off_by_one, nan, last_row, right.float(), right[:, :, 1:]):
        assert not reference.errors(wrong).passes(exact=True)
    assert not reference.errors(right * 1.01).passes(exact=False)


def test_the_tables_have_the_papers_problems() -> None:
    grid = peer_tables.problems("grid", "fp16", [64, 128], None)
    assert len(set(grid)) == 24 and {(p.batch * p.seq, p.heads * p.dim) for p in grid} == {(16384, 2048)}
    assert Problem(2, 16, 8192, 128, True, "fp16").flops == 2**39


def test_the_whole_command(
    cpu: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]
) -> None:
    monkeypatch.setattr(peer_tables, "GRID_TOKENS", 32)
    monkeypatch.setattr(peer_tables, "GRID_WIDTH", 64)
    monkeypatch.setattr(timing, "HOST_CALLS", 2)
    monkeypatch.setattr(timing, "ROUNDS", 1)
    monkeypatch.setitem(sys.modules, "flash_attn_interface", None)
    flags = ArgumentParser()
    peers.add_flags(flags)
    words = ["--kernel", "stage2", "--seq", "16", "--dim", "64", "--json", str(tmp_path / "r.json")]
    assert peers.compare(FakeGpu(), flags.parse_args(words))

    out = capsys.readouterr().out
    for text in ("flash3 is missing", "× PyTorch", "tokens per second", "peak MiB", "TFLOP/s"):
        assert text in out
    results = json.loads((tmp_path / "r.json").read_text())
    assert {"schema", "gpu", "driver", "toolkit", "commit"} <= results.keys() and "flash3" in results["missing"]
    assert [row["table"] for row in results["rows"]] == ["host", "long", "grid", "grid"]
    long = {contender["name"]: contender for contender in results["rows"][1]["contenders"]}
    assert long["stage2"]["tokens_per_second"] == long["plain"]["tokens_per_second"] == pytest.approx(16 / 0.1)


def test_backward_checks_gradients_before_it_times_them(cpu: str, monkeypatch: pytest.MonkeyPatch) -> None:
    def spoiled(which: int) -> Contender:
        def call(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
            (q, k, v)[which].register_hook(lambda gradient: gradient * 1.005)
            return attention(q, k, v, causal=causal)

        return Contender(f"wrong {which}", call)

    monkeypatch.setattr(timing, "ROUNDS", 1)
    field = [contenders.ours(kernels(cpu)[2]), contenders.PEERS["plain"]("plain"), *map(spoiled, range(3))]
    with torch.no_grad():
        results = race(FakeGpu(), replace(PROBLEM, backward=True), field, limit_seconds=1)
    assert [(r.status, r.seconds) for r in results] == [("passed", 0.1)] * 2 + [("failed", None)] * 3
    assert replace(PROBLEM, backward=True).flops == 2.5 * PROBLEM.flops


def test_the_whole_command_backward(
    cpu: str, monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]
) -> None:
    monkeypatch.setattr(timing, "ROUNDS", 1)
    flags = ArgumentParser()
    peers.add_flags(flags)
    assert peers.compare(FakeGpu(), flags.parse_args(["--backward", "--table", "long", "--seq", "16", "--peer"]))
    assert "backward pass, causal, 16 heads of 128: peak MiB" in capsys.readouterr().out
    assert main(["peers", "--backward", "--table", "host"]) == 2
    assert "no host table" in capsys.readouterr().err


def test_flash3_gets_its_own_layout(monkeypatch: pytest.MonkeyPatch) -> None:
    def flash_attn_func(*qkv: Tensor, causal: bool) -> Tensor:
        return exact(*(t.transpose(1, 2) for t in qkv), is_causal=causal).half().transpose(1, 2)

    monkeypatch.setitem(sys.modules, "flash_attn_interface", SimpleNamespace(flash_attn_func=flash_attn_func))
    assert race(FakeGpu(), PROBLEM, [contenders.PEERS["flash3"]("flash3")], limit_seconds=1)[0].status == "passed"


def test_fp8_cells(cpu: str, monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture[str]) -> None:
    def flash_attn_func(*qkv: Tensor, causal: bool, q_descale: Tensor, k_descale: Tensor, v_descale: Tensor) -> Tensor:
        pairs = zip(qkv, (q_descale, k_descale, v_descale), strict=True)
        true_values = (t.transpose(1, 2).float() * descale[..., None, None] for t, descale in pairs)
        return exact(*true_values, is_causal=causal).bfloat16().transpose(1, 2)

    monkeypatch.setitem(sys.modules, "flash_attn_interface", SimpleNamespace(flash_attn_func=flash_attn_func))
    monkeypatch.setattr(peer_tables, "GRID_TOKENS", 32)
    monkeypatch.setattr(peer_tables, "GRID_WIDTH", 64)
    monkeypatch.setattr(timing, "ROUNDS", 1)
    flags = ArgumentParser()
    peers.add_flags(flags)
    words = ["--dtype", "fp8", "--seq", "16", "--dim", "64", "--peer", "plain", "flash3", "--table", "host"]
    assert peers.compare(FakeGpu(), flags.parse_args([*words, "grid"]))
    out = capsys.readouterr().out
    assert "Not in fp8: stage2, stage3/ilp, plain" in out and "The paper grid, fp8" in out
    assert re.search(r"stage3 +\| +flash3", out) and "refused" not in out
    with pytest.raises(Error, match="fp8 needs a table other than host"):
        peers.compare(FakeGpu(), flags.parse_args(words))


@pytest.fixture
def compare(cpu, tmp_path, monkeypatch):
    """Runs the command on a small grid. Gives whether it passed, and the rows of its JSON."""
    monkeypatch.setattr(peer_tables, "GRID_TOKENS", 64)
    monkeypatch.setattr(peer_tables, "GRID_WIDTH", 128)
    monkeypatch.setattr(timing, "ROUNDS", 1)
    flags = ArgumentParser()
    peers.add_flags(flags)

    def run(words):
        passed = peers.compare(FakeGpu(), flags.parse_args([*words.split(), "--json", str(tmp_path / "r.json")]))
        return passed, json.loads((tmp_path / "r.json").read_text())["rows"]

    return run


def test_the_inputs_table(compare, capsys):
    passed, rows = compare("--table inputs --seq 32 --dim 64 --kernel stage3 stage3/ilp-paper --peer plain")
    assert passed
    cases = [(row["table"], row["problem"]["inputs"], row["problem"]["causal"]) for row in rows]
    assert cases[:3] == [("inputs", "peaked", False), ("inputs", "peaked", True), ("inputs", "outlier", False)]
    assert [inputs for _, inputs, _ in cases[3:]] == ["self", "scattered", "rising"]
    for row in rows:
        assert [contender["status"] for contender in row["contenders"]] == ["passed", "refused", "passed"]
    assert rows[0]["contenders"][1]["relative_error"] > rows[0]["contenders"][0]["relative_error"] > 0
    assert "Other inputs, fp16: relative error" in capsys.readouterr().out


def test_a_contender_that_loses_a_long_sum_has_its_error_recorded(compare, monkeypatch):
    def call(q, k, v, causal, descale):
        o = attention(q, k, v, causal=causal, descale=descale)
        return o / 2 if o.mean() > 1 else o

    monkeypatch.setitem(contenders.PEERS, "flash3", lambda name: Contender(name, call, call_fp8=call))
    passed, rows = compare("--table inputs --dtype fp8 --seq 64 --dim 64 --kernel stage3 --peer flash3")
    assert not passed and rows[-1]["problem"]["inputs"] == "shifted"
    assert [c["status"] for row in rows for c in row["contenders"]] == ["passed"] * 13 + ["failed"]
    assert rows[-1]["contenders"][1]["relative_error"] == pytest.approx(0.5, abs=0.02)


def test_the_models_table(compare, capsys, monkeypatch):
    monkeypatch.setattr(peer_tables, "MODELS", [Problem(1, 4, 20, 40, False, "", kv_heads=2, seq_k=7, model="Tiny")])
    passed, [row] = compare("--table models --kernel stage3 --peer plain")
    assert passed and [contender["status"] for contender in row["contenders"]] == ["passed"] * 2
    assert " Tiny |" in capsys.readouterr().out


def test_a_file_is_repeated_to_the_size_of_the_grid(compare, tmp_path):
    path = tmp_path / "layer.safetensors"
    save_file(dict(zip("qkv", normal("cpu", (1, 4, 20, 32), (1, 2, 20, 32), (1, 2, 20, 32)), strict=True)), path)
    passed, rows = compare(f"--input {path} --causal --dtype fp16 fp8 --kernel stage3 --peer plain")
    assert passed and [row["table"] for row in rows] == ["files"] * 2
    assert Problem(**rows[0]["problem"]) == Problem(3, 4, 20, 32, True, "fp16", inputs="file", file=str(path))
    assert [c["status"] for row in rows for c in row["contenders"]] == ["passed"] * 3

    passed, rows = compare(f"--input {path} --backward --table inputs --seq 16 --dim 64 --peer")
    assert passed and [row["table"] for row in rows] == ["inputs"] * 6 + ["files"]
    assert all(row["contenders"][0]["tflops"] for row in rows) and not rows[-1]["problem"]["causal"]


def test_a_bad_file_is_refused_before_any_work(compare, tmp_path, capsys):
    with pytest.raises(Error, match="there is no file"):
        compare(f"--table host --input {tmp_path / 'absent'}")
    assert capsys.readouterr() == ("", "")
    assert main(["peers", "--causal"]) == 2
    assert "--causal is for the files" in capsys.readouterr().err


def test_the_emulator_is_refused(capsys: pytest.CaptureFixture[str]) -> None:
    assert main(["peers", "--backend", "emulator"]) == 2
    assert "needs a GPU" in capsys.readouterr().err


def test_garbage_from_an_earlier_problem_does_not_lower_the_peak(monkeypatch):
    allocated = [300]

    class Garbage:
        def __del__(self):
            allocated.append(allocated[-1] - 300)

    def call():
        objects = [[] for _ in range(100_000)]  # enough to start the collector
        allocated.append(allocated[-1] + 500)
        return objects

    monkeypatch.setattr(torch.cuda, "reset_peak_memory_stats", lambda: None)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda: allocated[-1])
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda: max(allocated))
    gc.collect()
    garbage = Garbage()
    garbage.cycle = garbage
    del garbage
    assert timing.Gpu().bytes_taken_by(call) == 500
    assert gc.isenabled()
