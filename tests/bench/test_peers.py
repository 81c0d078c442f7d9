"""./run peers, on a pretend card, with small problems and stand-ins for the peers that need a GPU."""

import json
import re
import sys
from argparse import ArgumentParser
from functools import partial
from importlib.machinery import ModuleSpec
from itertools import pairwise
from types import SimpleNamespace

import pytest
import torch
from pretend_gpu import PretendGpu
from safetensors.torch import save_file
from support import exact, normal

from bench import _harness, contenders, entries, peers, problems
from bench.command import main
from bench.problems import Problem
from flashladder import Error
from report.files import read


@pytest.fixture
def compare(cpu, tmp_path, monkeypatch):
    """Runs the command on a small grid. Gives whether it passed, and its JSON."""

    def small_grid(dims, lengths):
        return [(1, 2, seq, dim, causal) for dim in dims for causal in (False, True) for seq in lengths or [64]]

    monkeypatch.setattr(_harness, "paper_grid", small_grid)
    for peer in ("cudnn", "flash_attn_interface", "fa3_fwd_interface", "flash_attn.cute"):
        monkeypatch.setitem(sys.modules, peer, None)  # if installed, it would get tensors that are not on a GPU
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)
    flags = ArgumentParser()
    peers.add_flags(flags)

    def run(words, gpu=None):
        options = flags.parse_args(["--json", str(tmp_path / "r.json"), *words.split()])
        return peers.compare(gpu or PretendGpu(), options), json.loads((tmp_path / "r.json").read_text())

    return run


@pytest.fixture
def flash3(compare, monkeypatch):
    """Has the signatures and the layout of FlashAttention-3 and -4. Gives the tuning arguments that it has seen."""
    tunings = set()

    def attend(q, k, v, *, causal, deterministic=False, window_size=(-1, -1), num_splits=1, pack_gqa=None, **descales):
        tunings.add((num_splits, pack_gqa, deterministic))
        dtype = torch.bfloat16 if descales else q.dtype
        factors = [descales.get(f"{name}_descale", torch.ones(1, 1))[..., None, None] for name in "qkv"]
        qkv = (t.transpose(1, 2).double() * factor for t, factor in zip((q, k, v), factors, strict=True))
        mask = torch.ones(q.size(1), k.size(1), dtype=torch.bool)
        mask = mask.tril() if causal else mask
        mask = mask.triu(-window_size[0]) if window_size[0] >= 0 else mask
        return exact(*qkv, attn_mask=mask, enable_gqa=True).to(dtype).transpose(1, 2)

    def attend_packed(q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, **options):
        assert cu_seqlens_q.dtype == torch.int32 and max_seqlen_q == max_seqlen_k == cu_seqlens_k.diff().max()
        spans = pairwise(cu_seqlens_q.tolist())
        return torch.cat([attend(*(t[None, a:b] for t in (q, k, v)), **options)[0] for a, b in spans])

    module = SimpleNamespace(
        flash_attn_func=attend, flash_attn_varlen_func=attend_packed, __spec__=ModuleSpec("fa3", None)
    )
    monkeypatch.setitem(sys.modules, "fa3_fwd_interface", module)
    monkeypatch.setitem(sys.modules, "flash_attn.cute", module)
    return tunings


def statuses(results):
    return [{each["name"]: each["check"] for each in row["kernels"]} for row in results["cells"]]


def test_the_whole_command(compare, monkeypatch, capsys):
    monkeypatch.setattr(entries, "HOST_CALLS", 2)
    passed, results = compare("--kernel Stage2 --seq 016 --dim 64 --time-limit 0")
    out = capsys.readouterr().out
    for text in ("flash3 is missing", "flashladder.attention", "tokens per second", "peak MiB", "TFLOP/s"):
        assert text in out
    assert re.search(r"1\.00× +±0\.5% noise", out) and "stage2 over the fastest peer: 1.000×" in out
    assert passed and results["complete"] and "flash3" in results["missing"] and results["schema"] == 2
    assert {"schema", "command", "backend", "gpu", "driver", "toolkit", "commit", "torch", "cudnn"} <= results.keys()
    assert [row["table"] for row in results["cells"]] == ["host", "long", "grid", "grid"]
    long = {contender["name"]: contender for contender in results["cells"][1]["kernels"]}
    assert long["stage2"]["tokens_per_second"] == long["plain"]["tokens_per_second"] == pytest.approx(16 / 0.1)


def test_the_report_reads_what_the_command_writes(compare, monkeypatch, tmp_path):
    monkeypatch.setattr(problems, "LONG_MODELS", [Problem(1, 4, 20, 32, True, kv_heads=2, model="ViT-B/32")])
    compare("--table models dropout quantising --seq 64 --dim 64 --peer plain --limit 0")
    cells = read(tmp_path / "r.json").cells
    assert [(table, cell.problem.text()) for table, cell in cells if cell.problem.causal] == [
        ("others", "fp16, batch 1, 4 heads on 2, seq 20, dim 32, causal, ViT-B/32"),
        ("dropout", "fp16, batch 1, 2 heads, seq 64, dim 64, causal, dropout 0.1"),
        ("dropout", "fp16, backward, batch 1, 2 heads, seq 64, dim 64, causal, dropout 0.1"),
        ("others", "fp16, batch 1, 2 heads, seq 64, dim 64, causal, ours with fp8=True"),
    ]
    assert cells[1][1].problem.dropout == 0.1  # as in the files of schema 1, or the two would not be pooled
    assert [(entry.name, entry.check) for entry in cells[1][1].kernels] == [
        ("stage3", "too_slow"),
        ("plain", "too_slow"),
    ]


def test_a_run_that_is_cut_short_keeps_its_rows(compare, monkeypatch, tmp_path):
    def interrupt(o):
        if o.size(2) == 32:
            raise KeyboardInterrupt
        return o

    gpu = PretendGpu()
    monkeypatch.setitem(contenders.PEERS, "plain", lambda name: gpu.contender(name, 0.1, interrupt))
    with pytest.raises(KeyboardInterrupt):
        compare("--table grid --seq 16 32 --kernel stage2 --peer plain", gpu)
    results = json.loads((tmp_path / "r.json").read_text())
    assert len(results["cells"]) == 1 and not results["complete"]


def test_what_is_too_slow_is_not_tried_on_longer_problems(compare, monkeypatch):
    gpu = PretendGpu()
    monkeypatch.setitem(contenders.PEERS, "plain", lambda name: gpu.contender(name, 3))
    _, results = compare("--table grid --dim 64 --seq 8 16 32 --kernel stage2 --peer plain", gpu)
    assert statuses(results) == [{"stage2": "passed", "plain": "too_slow"}] * 6 and len(gpu.log) == 2 * 2


def test_backward(compare, flash3, capsys):
    passed, results = compare("--backward --table grid --seq 16 --dim 64 --dtype bfloat16 --peer flash3")
    assert passed and statuses(results) == [dict.fromkeys(["stage2", "stage3", "flash3"], "passed")] * 2
    assert "The paper grid, bf16, backward pass: TFLOP/s" in capsys.readouterr().out


def test_our_fp8_races_the_peers_16_bits(compare, flash3, monkeypatch):
    words = "--table quantising --dtype bf16 --seq 100 --dim 64 --kernel stage2 stage3 --peer flash3"
    passed, results = compare(words)
    assert passed and statuses(results) == [{"stage3": "passed", "flash3": "passed"}] * 2
    ours, peer = results["cells"][0]["kernels"]
    assert ours["relative_error"] > 0.03 and not ours["exact"] and peer["exact"]

    right = contenders.attention
    monkeypatch.setattr(contenders, "attention", lambda *a, **k: right(*a, **k) * 1.07)
    assert statuses(compare(words)[1]) == [{"stage3": "failed", "flash3": "passed"}] * 2


def test_fp8_is_raced_by_those_that_take_it(compare, flash3):
    passed, results = compare("--dtype fp8 --seq 16 --dim 64 --peer plain,flash3 --table host grid")
    assert passed and statuses(results) == [{"stage3": "passed", "flash3": "passed"}] * 2
    with pytest.raises(Error, match="fp8 needs a table other than host"):
        compare("--dtype fp8 --table host")
    with pytest.raises(Error, match="no contender takes fp8"):
        compare("--dtype fp8 --table grid --kernel stage2 --peer")


def test_the_inputs_table(compare, capsys):
    passed, results = compare("--table inputs --seq 32 --dim 64 --kernel stage3 stage3/ilp-paper --peer plain")
    kinds = [row["problem"]["input"] for row in results["cells"]]
    assert passed and kinds == ["peaked", "peaked", "outlier", "self", "scattered", "rising"]
    assert statuses(results) == [{"stage3": "passed", "stage3/ilp-paper": "no_verdict", "plain": "passed"}] * 6
    assert "Other inputs, fp16: relative error" in capsys.readouterr().out


def test_the_models_table(compare, capsys, monkeypatch):
    monkeypatch.setattr(problems, "LONG_MODELS", [Problem(1, 4, 20, 40, False, kv_heads=2, seq_k=7, model="Tiny")])
    passed, results = compare("--table models --kernel stage3 --peer plain")
    assert passed and statuses(results) == [{"stage3": "passed", "plain": "passed"}]
    assert "\nTiny " in capsys.readouterr().out


def test_the_short_table_has_both_passes(compare, monkeypatch):
    monkeypatch.setattr(problems, "SHORT_MODELS", [Problem(2, 2, 17, 32, False, model="Tiny")])
    passed, results = compare("--table short --peer plain")
    assert passed and statuses(results) == [{"stage3": "passed", "plain": "passed"}] * 2
    assert [row["problem"]["backward"] for row in results["cells"]] == [False, True]


def test_the_features_table_races_those_that_have_each(compare, monkeypatch, tmp_path):
    shape = partial(Problem, 2, 2, 17, 32, True)
    monkeypatch.setattr(problems, "FORWARD_FEATURES", [shape(softcap=2, model="a"), shape(sinks=True, model="b")])
    trained = [shape(dim_v=16, model="c"), Problem(2, 2, 17, 32, False, bias=True, model="d")]
    monkeypatch.setattr(problems, "TRAINED_FEATURES", trained)
    passed, results = compare("--table features --dtype bf16 --peer plain flex")
    alone, both = {"stage3": "passed"}, {"stage3": "passed", "plain": "passed"}
    assert passed and statuses(results) == [alone] * 2 + [both] * 4
    assert [table for table, _ in read(tmp_path / "r.json").cells] == ["features"] * 6

    right = contenders.attention

    def halve_d_bias(*qkv, bias, **options):
        return right(*qkv, bias=bias if bias is None else (bias + bias.detach()) / 2, **options)

    monkeypatch.setattr(contenders, "attention", halve_d_bias)
    checks = [row["stage3"] for row in statuses(compare("--table features --dtype bf16 --peer")[1])]
    assert checks == ["passed"] * 5 + ["failed"]


def test_the_deterministic_table_asks_the_peers_for_that_mode(compare, flash3):
    passed, results = compare("--table deterministic --seq 16 --dim 64 --peer flash3 flash4")
    assert passed and statuses(results) == [dict.fromkeys(["stage3", "flash3", "flash4"], "passed")] * 2
    assert flash3 == {(1, None, True)} and results["cells"][0]["problem"]["deterministic"]


def test_sustained_turns_are_long(compare, monkeypatch, capsys):
    gpu = PretendGpu()
    monkeypatch.setitem(contenders.PEERS, "plain", lambda name: gpu.contender(name, 0.25))
    monkeypatch.setattr(peers, "find_kernels", lambda *_: [])
    assert compare("--table headline --seq 8 --dim 64 --peer plain --sustained", gpu)[0]
    assert gpu.now > 3 + 5 * 1 and "Timed under sustained load" in capsys.readouterr().out


def test_the_window_table(compare, flash3, monkeypatch):
    monkeypatch.setattr(problems, "WINDOWS", [8])
    passed, results = compare("--table window --seq 40 --dim 64")
    everyone = dict.fromkeys(["stage3", "flash3", "flash4", "flex", "plain"], "passed")
    assert passed and all(everyone.items() <= row.items() for row in statuses(results))
    plain, windowed = (row["kernels"][0]["tflops"] for row in results["cells"])
    assert windowed / plain == pytest.approx((36 + 32 * 8) / 800) and results["cells"][1]["problem"]["window"] == [7, 0]


def test_the_packed_table(compare, flash3, monkeypatch):
    monkeypatch.setattr(problems, "SHORTEST_PACKED", 4)
    monkeypatch.setattr(problems, "LONGEST_PACKED", 20)
    passed, results = compare("--table packed --seq 50 --dim 64 --peer flash3 flex plain")
    assert passed and statuses(results) == [dict.fromkeys(["stage3", "flash3", "flex", "plain"], "passed")] * 2
    row = results["cells"][0]
    scores = sum(length**2 for length in row["problem"]["packed"])
    assert scores < 50 * 20 and row["kernels"][0]["tflops"] == pytest.approx(4 * 2 * scores * 64 / 0.1 / 1e12)


def test_the_dropout_table(compare, flash3):
    passed, results = compare("--table dropout --seq 64 --dim 64 --peer plain flash3")
    assert passed and statuses(results) == [{"stage3": "passed", "plain": "passed"}] * 4
    assert [row["problem"]["backward"] for row in results["cells"]] == [False, False, True, True]


def test_the_decode_table(compare, flash3, monkeypatch, capsys):
    monkeypatch.setattr(problems, "DECODE_LENGTHS", {1: [300]})
    passed, results = compare("--table decode --dtype bf16 --peer plain flash3")
    assert passed and statuses(results) == [dict.fromkeys(["stage3", "plain", "flash3"], "passed")]
    assert flash3 == {(splits, True, False) for splits in contenders.FLASH_SPLITS}
    assert results["ceilings"]["memory_bytes_per_second"] == pytest.approx(32 * 16 / 0.1)
    out = capsys.readouterr().out
    assert "TB/s of K and V" in out and "flash3 ran as num_splits=0" in out and "stage3 ran as stage3/decode" in out


def test_a_file_is_repeated_to_the_size_of_the_grid(compare, tmp_path):
    path = tmp_path / "layer.safetensors"
    q, k, v = normal("cpu", (1, 20, 4, 32), (1, 20, 2, 32), (1, 20, 2, 32))
    save_file({"a": q, "b": k, "c": v}, path)
    words = f"--input {path} --layout BSHD --tensors a,b,c --kernel stage3 --peer plain"
    passed, results = compare(f"{words} --causal --dtype fp16 fp8")
    assert passed and statuses(results) == [{"stage3": "passed", "plain": "passed"}, {"stage3": "passed"}]
    row = results["cells"][0]
    assert row["table"] == "files"
    assert [row["problem"][key] for key in ("batch", "heads", "seq_q", "causal")] == [3, 4, 20, "bottom-right"]

    with pytest.raises(Error, match="is the input"):
        compare(f"{words} --json {path}")
    save_file({"a": q[:, :5], "b": k, "c": v}, path)
    assert compare(f"{words} --backward")[0]
    with pytest.raises(Error, match="5 queries and 20 keys"):
        compare(f"{words} --causal")


def test_a_bad_file_is_refused_before_any_work(compare, tmp_path, capsys):
    with pytest.raises(Error, match="absent"):
        compare(f"--table host --input {tmp_path / 'absent'}")
    with pytest.raises(Error, match="nowhere"):
        compare(f"--table host --json {tmp_path / 'nowhere' / 'r.json'}")
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--backend Emulator", "needs a GPU"),
        ("--causal", "are for the files"),
        ("--backward --table decode", "no decode table"),
        ("--backward --dtype FP8", "does not take fp8"),
    ],
)
def test_refusals(words, cause, capsys):
    assert main(["peers", *words.split()]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.parametrize(
    "words", ["--seq 8x", "--dim 96", "--peer fa4", "--dtype int8", "--time-limit -1", "--limit nan"]
)
def test_a_value_that_cannot_be_read_is_refused(words, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["peers", *words.split()])
    assert words.split()[1] in capsys.readouterr().err.splitlines()[-1]
