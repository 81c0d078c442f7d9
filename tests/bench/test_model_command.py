"""./run model, on a small model with random weights."""

import json
import os
import sys
from pathlib import Path

import pytest
import torch

from bench.command import main

transformers = pytest.importorskip("transformers")
tokenizers = pytest.importorskip("tokenizers")
safetensors = pytest.importorskip("safetensors.torch")

TEXT = " ".join(str(i * i % 31) for i in range(150))


def save_model(folder: Path, kind: str, **settings: object) -> Path:
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 2, "num_key_value_heads": 1} | settings
    config = transformers.AutoConfig.for_model(kind, vocab_size=32, num_hidden_layers=2, initializer_range=0.1, **sizes)
    torch.manual_seed(0)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({str(i): i for i in range(32)}, unk_token="31"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return save_model(tmp_path_factory.mktemp("models") / "tiny", "llama")


def run(model: Path, device: str, *flags: object) -> int:
    backend = "gpu" if device == "cuda" else "emulator"
    return main(["model", str(model), "--text", TEXT, "--generate", "2", "--backend", backend, *map(str, flags)])


def test_reports_each_kernel_and_saves_a_layer(folder: Path, device: str, tmp_path: Path) -> None:
    flags = ["--kernel", "stage2", "stage3", "--json", tmp_path / "r.json", "--save-layer", 1, "--save-to", tmp_path]
    assert run(folder, device, *flags) == 0

    results = json.loads((tmp_path / "r.json").read_text())
    assert [kernel["name"] for kernel in results["kernels"]] == ["pytorch", "stage2", "stage3"]
    ours = results["kernels"][2]
    assert ours["cosine"] > 0.9999 and ours["same_generation"] and 0 < ours["worst_error"] < 1e-3
    assert ours["paths"] is None if device == "cuda" else ours["paths"]["softmax_tiles"] > 0
    ids = torch.tensor([[int(word) for word in TEXT.split()]])
    loss = transformers.LlamaForCausalLM.from_pretrained(folder)(ids, labels=ids).loss
    assert results["stock_perplexity"] == pytest.approx(loss.exp().item(), rel=1e-4)

    saved = safetensors.load_file(tmp_path / "tiny-layer1.safetensors")
    assert {name: t.shape[1:] for name, t in saved.items()} == {"q": (2, 150, 32), "k": (1, 150, 32), "v": (1, 150, 32)}


@pytest.mark.parametrize(
    ("kind", "settings", "key_start"),
    [
        ("phimoe", {"sliding_window": 4, "num_local_experts": 2}, [0, 0, 0, 0, 1, 2, 3, 4]),  # only its mask tells
        ("llama4_text", {"attention_chunk_size": 3, "num_local_experts": 2}, [0, 0, 0, 3, 3, 3, 6, 6]),
        ("deepseek_v3", {"num_key_value_heads": 2}, []),  # v has a smaller dim than q and k
    ],
)
def test_each_layer_is_checked_and_saved_as_the_model_has_it(cpu, tmp_path, kind, settings, key_start):
    model = save_model(tmp_path / "tiny", kind, **settings)
    assert run(model, cpu, "--kernel", "stage2", "--tokens", 8, "--save-layer", 0, "--save-to", tmp_path) == 0
    saved = safetensors.load_file(tmp_path / "tiny-layer0.safetensors")
    assert saved["k"].shape == saved["v"].shape
    assert saved.get("key_start", torch.empty(0)).flatten().tolist() == key_start


def test_fp8_on_a_text_in_pieces(folder, hopper, tmp_path):
    flags = ["--dtype", "fp8", "--context", 64, "--kernel", "stage3", "--json", tmp_path / "r.json"]
    assert run(folder, hopper, *flags) == 0
    results = json.loads((tmp_path / "r.json").read_text())
    pytorch, ours = results["kernels"]
    assert pytorch["worst_error"] < 1e-3 and 0.02 < ours["worst_error"] < 0.1 and ours["worst_layer"] < 2
    assert pytorch["same_top_token"] > ours["same_top_token"] > 0.8
    assert 0 < 100 * pytorch["divergence"] < ours["divergence"] < 0.01
    assert 0 < 10 * pytorch["perplexity_margin"] < ours["perplexity_margin"] < 0.02

    model = transformers.LlamaForCausalLM.from_pretrained(folder)
    pieces = torch.tensor([[int(word) for word in TEXT.split()]]).split(64, dim=1)
    loss = sum(model(ids, labels=ids).loss * (ids.numel() - 1) for ids in pieces) / (150 - 3)
    assert results["stock_perplexity"] == pytest.approx(loss.exp().item(), rel=1e-4)


def test_a_kernel_that_refuses_is_skipped_unless_it_was_named(folder, cpu, tmp_path, capsys):
    long_text = ["--text", f"{TEXT} {TEXT}"]
    assert run(folder, cpu, *long_text, "--json", tmp_path / "r.json") == 0
    assert "Skipped: stage3/short takes at most 272 keys, not 300" in capsys.readouterr().out
    names = [kernel["name"] for kernel in json.loads((tmp_path / "r.json").read_text())["kernels"]]
    assert "stage3/short" not in names and names[-1] == "stage3"
    assert run(folder, cpu, *long_text, "--kernel", "stage2", "stage3/short") == 2


def test_every_kernel_for_fp8_runs_by_default(folder, cpu, capsys):
    assert run(folder, cpu, "--dtype", "fp8", "--tokens", 40) == 0
    assert "stage3/tlp-cast" in capsys.readouterr().out


def test_another_error_is_not_skipped(folder, cpu, monkeypatch, capsys):
    from flashladder import Error, _transformers

    def crash(*_):
        raise Error("an illegal memory access")

    monkeypatch.setattr(_transformers, "attend_padded", crash)
    assert run(folder, cpu) == 2
    assert "illegal memory access" in capsys.readouterr().err


def test_a_model_that_no_kernel_takes_is_refused(cpu, tmp_path, capsys):
    assert run(save_model(tmp_path, "llama", head_dim=512), cpu, "--dtype", "fp8", "--tokens", 40) == 2
    assert "no kernel can run this model" in capsys.readouterr().err


def test_text_files_are_joined(folder, cpu, tmp_path):
    (tmp_path / "a").write_text("1 2 3 ")
    files = ["--text-file", str(tmp_path / "a")] * 2
    assert main(["model", str(folder), *files, "--kernel", "--json", str(tmp_path / "r.json")]) == 0
    assert json.loads((tmp_path / "r.json").read_text())["tokens"] == 6


def test_with_no_kernel_the_file_has_the_stock_model(folder, cpu, tmp_path):
    assert run(folder, cpu, "--kernel", "--json", tmp_path / "r.json") == 0
    results = json.loads((tmp_path / "r.json").read_text())
    assert results["kernels"] == [] and results["stock_perplexity"] > 1


def test_a_model_that_is_not_causal_is_refused(cpu, tmp_path, capsys):
    assert run(save_model(tmp_path, "bert"), cpu, "--kernel", "stage2") == 2
    assert "not a causal language model" in capsys.readouterr().err


def test_a_dash_prints_only_the_json(folder, cpu, capfd, monkeypatch):
    monkeypatch.setattr(sys, "stdout", sys.__stdout__)
    assert run(folder, cpu, "--kernel", "Stage2,stage1", "--dtype", "BFloat16", "--tokens", "040", "--json", "-") == 0
    results = json.loads(capfd.readouterr().out)
    assert [kernel["name"] for kernel in results["kernels"]] == ["pytorch", "stage2", "stage1"]
    assert (results["schema"], results["dtype"], results["tokens"]) == (1, "bf16", 40)


def test_the_file_is_written_when_the_reader_has_gone(folder, cpu, tmp_path, monkeypatch):
    read_end, write_end = os.pipe()
    os.close(read_end)
    with os.fdopen(write_end, "w", encoding="utf-8") as pipe:
        monkeypatch.setattr(sys, "stdout", pipe)
        assert run(folder, cpu, "--kernel", "stage2", "--tokens", 20, "--json", tmp_path / "r.json") == 0
    assert json.loads((tmp_path / "r.json").read_text())["command"] == "model"


def test_a_wrong_kernel_fails(folder: Path, device: str, monkeypatch: pytest.MonkeyPatch) -> None:
    from flashladder import _transformers

    right = _transformers.attend_padded
    monkeypatch.setattr(_transformers, "attend_padded", lambda *a: (right(*a)[0] * 1.01, None))
    assert run(folder, device, "--kernel", "stage2") == 1


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--kernel", "stage9"], "unknown kernel"),
        (["--save-layer", 2], "no layer 2"),
        (["--tokens", 1], "from 2 to"),
        (["--context", 4096], "from 2 to"),
    ],
)
def test_refusals(folder: Path, cpu: str, flags: list[object], words: str, capsys: pytest.CaptureFixture[str]) -> None:
    assert run(folder, cpu, *flags) == 2
    assert words in capsys.readouterr().err


def test_a_layer_does_not_replace_other_tensors(folder, cpu, tmp_path, capsys):
    safetensors.save_file({"weight": torch.ones(1)}, tmp_path / "tiny-layer0.safetensors")
    assert run(folder, cpu, "--save-layer", 0, "--save-to", tmp_path) == 2
    assert "would be lost" in capsys.readouterr().err


def test_a_folder_without_a_model_is_refused(cpu: str, tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    assert run(tmp_path, cpu) == 2
    assert "cannot load" in capsys.readouterr().err
