"""attn_implementation="flashladder", on small models with random weights."""

import subprocess
import sys

import pytest
import torch
from small_models import BOTH, LEFT, RIGHT, assert_alike, build, needs_5_27, tokens
from support import jit_trace
from torch import Tensor

from flashladder import Error, _backward

transformers = pytest.importorskip("transformers")

import survey  # noqa: E402

from flashladder import _transformers  # noqa: E402


@pytest.mark.parametrize("padding", [None, LEFT, RIGHT], ids=["none", "left", "right"])
@pytest.mark.parametrize("kind", ["gpt2", "llama", "bert"])
def test_matches_the_stock_model(device: str, kind: str, padding: list[list[int]] | None) -> None:
    mask = None if padding is None else torch.tensor(padding, device=device)
    ours, stock = (
        build(device, kind, name)(tokens(device), attention_mask=mask)[0] for name in ("flashladder", "eager")
    )
    real = slice(None) if mask is None else mask.bool()
    assert_alike(ours[real], stock[real])


@pytest.mark.parametrize("padding", [0, 5])
@pytest.mark.parametrize("name", ["flashladder-fp8", "flashladder-fp8-stage3-tlp-paper"])
def test_fp8_is_for_the_prompt_and_not_for_new_tokens(hopper, calls, name, padding):
    ids = tokens(hopper).repeat(1, 3)
    mask = torch.ones_like(ids)
    mask[1, :padding] = 0
    ours, stock = (build(hopper, "llama", each) for each in (name, "sdpa"))
    logits, expected = (model(ids, attention_mask=mask).logits[mask.bool()].float() for model in (ours, stock))
    assert (logits - expected).norm() < 0.15 * expected.norm()
    calls.clear()
    ours.generate(ids, attention_mask=mask, min_new_tokens=2, max_new_tokens=2)
    assert [options.fp8 for options in calls] == [True, True, False, False]


@pytest.mark.parametrize("padding", [None, LEFT], ids=["none", "left"])
def test_has_the_stock_models_gradients(device: str, padding: list[list[int]] | None) -> None:
    mask = torch.tensor(padding or [[1] * 12] * 2, device=device)

    def gradients(implementation: str) -> Tensor:
        model = build(device, "llama", implementation).requires_grad_()
        model(tokens(device), attention_mask=mask).logits[mask.bool()].float().square().mean().backward()
        return torch.cat([weight.grad.flatten() for name, weight in model.named_parameters() if "self_attn" in name])

    assert_alike(gradients("flashladder"), gradients("eager"))


@pytest.mark.parametrize("reentrant", [False, True])
def test_gradient_checkpointing_keeps_padding_and_dropout(device, reentrant):
    def gradient(model):
        model.requires_grad_().train()
        logits = model(tokens(device), attention_mask=torch.tensor(LEFT, device=device), use_cache=False).logits
        logits[:, -1].float().square().mean().backward()
        return model.model.layers[0].self_attn.k_proj.weight.grad

    expected = gradient(build(device, "llama", attention_dropout=0.3))
    model = build(device, "llama", attention_dropout=0.3)
    model.gradient_checkpointing_enable({"use_reentrant": reentrant})
    assert gradient(model).equal(expected)


def generated(model, **options):
    """The logits of six steps. The tokens are fixed, so that a near tie cannot part two models."""
    result = model.generate(
        tokens(model.device),
        attention_mask=torch.tensor(LEFT, device=model.device),
        max_new_tokens=6,
        prefix_allowed_tokens_fn=lambda _, ids: [len(ids)],
        output_logits=True,
        return_dict_in_generate=True,
        **options,
    )
    return torch.stack(result.logits)


@pytest.mark.parametrize("cache", ["dynamic", "static"])
@pytest.mark.parametrize("window", [None, 4, 15], ids=["no window", "outgrown at once", "outgrown on the way"])
def test_generates_from_a_padded_batch(device, cache, window):
    models = (build(device, "mistral", name, sliding_window=window) for name in BOTH)
    assert_alike(*(generated(model, cache_implementation=cache, disable_compile=True) for model in models))


def test_generates_under_torch_compile(device):
    """On a GPU this is Inductor with CUDA graphs. One graph serves every step."""
    torch.compiler.reset()
    settings = {"backend": "aot_eager", "mode": None} if device == "cpu" else {}
    compiler = transformers.CompileConfig(fullgraph=True, **settings)
    compiler._compile_all_devices = True
    counts = torch._dynamo.utils.counters
    counts.clear()
    ours = generated(build(device, "llama"), cache_implementation="static", compile_config=compiler)
    assert counts["stats"]["unique_graphs"] == 1 and counts["inductor"]["cudagraph_skips"] == 0
    assert_alike(ours, generated(build(device, "llama", "sdpa")))


@pytest.mark.parametrize("cached", [5, 11])
def test_continues_from_a_cache(device: str, cached: int) -> None:
    model, ids = build(device, "llama"), tokens(device)
    cache = model(ids[:, :cached], use_cache=True).past_key_values
    assert_alike(model(ids[:, cached:], past_key_values=cache).logits, model(ids).logits[:, cached:])


@pytest.mark.parametrize("inputs", ["plain", "padded", "gap", "packed"])
@pytest.mark.parametrize("tool", ["compile", "export"])
def test_a_model_becomes_one_graph(cpu, tool, inputs):
    example, other = {
        "plain": ({}, {}),
        "padded": ({"attention_mask": torch.ones(2, 12).long()}, {"attention_mask": torch.tensor(LEFT)}),
        "gap": ({"attention_mask": torch.ones(2, 12).long()}, {"attention_mask": torch.tensor(LEFT).roll(3, 1)}),
        "packed": ({"position_ids": torch.arange(12)[None]}, {"position_ids": torch.arange(12)[None] % 5}),
    }[inputs]
    torch.compiler.reset()
    model, ids = build(cpu, "llama", use_cache=False), tokens(cpu)
    if tool == "compile":
        traced = torch.compile(model, fullgraph=True, backend="eager")
    else:
        program = torch.export.export(model, (ids,), example)
        assert str(program.graph).count("aten.flip") == 1  # the mask is searched once for all layers
        traced = program.module()
    traced(ids, **example)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_alike(traced(ids, **other).logits, build(cpu, "llama", "sdpa", use_cache=False)(ids, **other).logits)


def test_jit_trace_does_not_freeze_the_padding(cpu):
    model, ids, mask = build(cpu, "bert"), tokens(cpu), torch.tensor(RIGHT)
    traced = jit_trace(lambda ids, mask: model(ids, attention_mask=mask)[0], (ids, torch.ones_like(ids)))
    assert_alike(traced(ids, mask), build(cpu, "bert", "sdpa")(ids, attention_mask=mask)[0])


def test_a_name_chooses_the_kernel(device: str) -> None:
    model = build(device, "llama").bfloat16()
    model.set_attn_implementation("flashladder-stage3-ilp-paper")
    with pytest.raises(Error, match="stage3/ilp-paper"):  # which takes no bf16
        model(tokens(device))


def test_an_inexact_kernel_takes_a_padded_batch(device: str) -> None:
    ids, mask = tokens(device), torch.tensor(RIGHT, device=device)
    model = build(device, "llama")
    model.set_attn_implementation("flashladder-stage3-ilp-paper")
    assert_alike(
        model(ids, attention_mask=mask).logits, build(device, "llama", "sdpa")(ids, attention_mask=mask).logits
    )


def test_what_would_be_wrong_is_refused(device: str) -> None:
    llama, ids = build(device, "llama"), tokens(device)
    bounds = torch.tensor([0, 5, 24], device=device)
    for options, words in (
        ({"indices": ids}, r"sparse attention \(indices\)"),
        ({"block_indices": ids}, r"sparse attention \(block_indices\)"),
        ({"next_years_option": 0}, r"does not know \(next_years_option\)"),
        ({"sliding_window": 4}, "made no mask"),
        ({"cu_seq_lens_q": bounds, "cu_seq_lens_k": bounds}, "batch of one row"),
    ):
        with pytest.raises(Error, match=words):
            llama(ids, **options)
    with pytest.raises(Error, match=r"needs Transformers 5\.27"):
        llama.get_correct_attn_implementation("paged|flashladder")
    with pytest.raises(Error, match="Bloom"):
        build(device, "bloom")


def test_an_old_transformers_is_named(cpu, monkeypatch):
    monkeypatch.setattr(_transformers.transformers, "__version__", "5.3.0")
    with pytest.raises(Error, match=r"Transformers 5\.4 or newer, not 5\.3\.0"):
        build(cpu, "llama")


def test_only_our_names_stop_being_flash_attention():
    for name, is_flash in (("flashladder", False), ("flashladder-stage2", False), ("flash_attention_2", True)):
        for module in (transformers.utils.generic, transformers.masking_utils):
            assert module.is_flash_attention_requested(requested_attention_implementation=name) == is_flash


SAMPLE = dict.fromkeys(["qwen2_vl", "modernbert", "bart", "clip", "whisper", "gemma3", "deepseek_v32"], "matches")
SAMPLE |= dict.fromkeys(["pegasus_x", "deepseek_v4"], "matches")
SAMPLE |= {"inkling2_loop_text": survey.IN_PART, "sam": survey.OWN_CODE}


@needs_5_27
@pytest.mark.parametrize("architecture", SAMPLE)
def test_a_sample_of_the_survey(cpu, architecture):
    verdict, reason = survey.judge(architecture, cpu)
    assert verdict == SAMPLE[architecture], reason


def test_the_survey_notices_a_wrong_gradient(cpu, monkeypatch):
    right = _backward.launch
    monkeypatch.setattr(_backward, "launch", lambda *arguments: [1.05 * t for t in right(*arguments)])
    assert survey.judge("bert", cpu)[0] == survey.WRONG


def test_the_survey_notices_a_lost_mask(cpu, monkeypatch):
    monkeypatch.setitem(transformers.AttentionMaskInterface._global_mapping, "flashladder", lambda **_: None)
    assert survey.judge("bert", cpu)[0] == survey.WRONG


@pytest.mark.parametrize("imports", ["flashladder, transformers", "transformers.modeling_utils, flashladder"])
def test_registers_in_either_order_of_imports(imports: str) -> None:
    program = f"import {imports}; assert 'flashladder' in transformers.AttentionInterface()"
    subprocess.run([sys.executable, "-c", program], check=True)
