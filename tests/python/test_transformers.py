"""attn_implementation="flashladder", on small models with random weights."""

import subprocess
import sys
from contextlib import nullcontext
from functools import partial

import pytest
import torch
from support import jit_trace
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from flashladder import Error, _backward, _operator

transformers = pytest.importorskip("transformers")

import survey  # noqa: E402
from transformers.masking_utils import create_causal_mask  # noqa: E402

from flashladder import _transformers, _transformers_mask  # noqa: E402

SIZES = {
    "vocab_size": 64,
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.15,  # large enough that attention is far from uniform, so that a wrong mask shows
}
LEFT = [[1] * 12, [0] * 5 + [1] * 7]
RIGHT = [[1] * 12, [1] * 7 + [0] * 5]
BOTH = ("flashladder", "sdpa")


@pytest.fixture
def calls(monkeypatch):
    """The options of every forward launch."""
    seen, launch = [], _operator.launch
    monkeypatch.setattr(_operator, "launch", lambda *arguments: seen.append(arguments[-1]) or launch(*arguments))
    return seen


def build(device: str, kind: str, implementation: str = "flashladder", **config: object) -> torch.nn.Module:
    torch.manual_seed(0)
    auto = transformers.AutoModel if kind in ("bert", "pixtral") else transformers.AutoModelForCausalLM
    settings = transformers.AutoConfig.for_model(kind, **SIZES, num_key_value_heads=2, pad_token_id=0, **config)
    return auto.from_config(settings, attn_implementation=implementation).to(device).half().eval().requires_grad_(False)


def tokens(device: str) -> Tensor:
    return torch.randint(3, 64, (2, 12), generator=torch.Generator().manual_seed(1)).to(device)


def compiled(model, fullgraph=True):
    torch.compiler.reset()
    return torch.compile(model, fullgraph=fullgraph, backend="aot_eager")


def assert_alike(ours: Tensor, stock: Tensor) -> None:
    assert (ours.float() - stock.float()).norm() < 0.01 * stock.float().norm()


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


def test_gpt2_fine_tunes_with_its_default_dropout(device, calls):
    model, ids = build(device, "gpt2").float().requires_grad_().train(), tokens(device)
    mask = torch.tensor(RIGHT, device=device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    losses = []
    for _ in range(12):
        with torch.autocast(device, torch.bfloat16):
            losses.append(model(ids, attention_mask=mask, labels=ids.where(mask.bool(), -100)).loss)
        optimizer.zero_grad()
        losses[-1].backward()
        optimizer.step()
    assert {options.dropout_p for options in calls} == {0.1}
    assert losses[-1] < losses[0] / 4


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


def test_layers_share_one_range_and_make_one_call_each(device, calls, monkeypatch):
    monkeypatch.setattr(_transformers_mask.RangeMask, "_values", None)  # so nothing may ask for the whole mask
    build(device, "mistral", sliding_window=4)(tokens(device), attention_mask=torch.tensor(LEFT, device=device))
    first, second = calls
    assert first.start is second.start and first.end is second.end
    assert first.start.tolist() == [[0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 8], [0, 0, 0, 0, 0, 5, 5, 5, 5, 6, 7, 8]]
    assert first.end.tolist() == [[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12], [0, 0, 0, 0, 0, 6, 7, 8, 9, 10, 11, 12]]


def test_a_mask_of_ones_needs_no_range(device, calls):
    build(device, "llama")(tokens(device), attention_mask=torch.ones_like(tokens(device)))
    assert [(options.start, options.end) for options in calls] == [(None, None)] * 2


@pytest.mark.parametrize("band", [2**26, 5 * 2 * 12], ids=["whole", "in bands"])
def test_mistral_past_its_window(device, band, monkeypatch):
    monkeypatch.setattr(_transformers_mask, "BAND", band)
    assert_alike(*(build(device, "mistral", name, sliding_window=4)(tokens(device)).logits for name in BOTH))


@pytest.mark.parametrize("window", [None, 4])
@pytest.mark.parametrize("case", ["default", "no cache", "static cache", "ones", "from 2", "cu_seq_lens", "compiled"])
def test_packed_sequences_do_not_see_each_other(device, case, window):
    documents = tokens(device)[0].split([5, 1, 6])
    collator = transformers.DataCollatorWithFlattening(return_flash_attn_kwargs=case == "cu_seq_lens")
    batch = collator([{"input_ids": ids.tolist()} for ids in documents])
    batch = {name: value.to(device) if isinstance(value, Tensor) else value for name, value in batch.items()}
    model, stock = (build(device, "mistral", name, sliding_window=window) for name in BOTH)
    batch |= {
        "no cache": {"use_cache": False},
        "static cache": {"past_key_values": transformers.StaticCache(model.config, max_cache_len=20)},
        "ones": {"attention_mask": torch.ones_like(batch["input_ids"])},
        "from 2": {"position_ids": batch["position_ids"] + 2},
    }.get(case, {})
    run = compiled(model) if case == "compiled" else model
    assert_alike(run(**batch).logits, torch.cat([stock(ids[None]).logits for ids in documents], dim=1))


def test_an_encoder_keeps_packed_sequences_apart(device):
    model, ids = build(device, "bert"), tokens(device)
    packed = model(ids.view(1, 24), position_ids=torch.arange(24, device=device)[None] % 12)
    assert_alike(packed[0].view(2, 12, -1), model(ids)[0])


@pytest.mark.parametrize("kind", ["llama", "bert"])
@pytest.mark.parametrize("padding", [LEFT[1:], RIGHT[1:]], ids=["left", "right"])
def test_the_positions_of_padding_start_no_sequence(device, kind, padding):
    mask = torch.tensor(padding, device=device)
    inputs = {"attention_mask": mask, "position_ids": (mask.cumsum(1) - 1) * mask}
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):  # which gives 0 where no key is seen
        assert_alike(*(build(device, kind, name)(tokens(device)[:1], **inputs)[0] for name in BOTH))


@pytest.mark.parametrize("shape", [(3, 1, 12), (1, 12, 2), (12, 2)], ids=str)
def test_positions_in_an_image_start_no_sequence(device, shape):
    q = torch.randn(1, 2, 12, 8).to(device).half()
    layer = partial(_transformers.forward, torch.nn.Module(), q, q, q, None, kernel="stage3")
    assert layer(position_ids=torch.zeros(shape, device=device).long())[0].equal(layer()[0])


@pytest.mark.parametrize(
    "bounds", [[[0, 5, 8]] * 2, [[2, 5, 12]] * 2, [[0, 7, 5, 12]] * 2, [[0]] * 2, [[0, 5, 12], [0, 7, 12]]], ids=str
)
def test_bounds_that_do_not_fit_the_tokens_are_refused(device, bounds):
    q_bounds, k_bounds = torch.tensor(bounds, device=device)
    with pytest.raises(Error, match="must be equal, and rise from 0 to the number of tokens"):
        build(device, "llama")(tokens(device)[:1], cu_seq_lens_q=q_bounds, cu_seq_lens_k=k_bounds)


def test_pixtral_keeps_two_images_apart(device):
    pixels, sizes = torch.randn(2, 3, 16, 16).to(device).half(), torch.tensor([[16, 16], [8, 12]])
    models = (build(device, "pixtral", name, image_size=16, patch_size=4) for name in BOTH)
    assert_alike(*(model(pixels, image_sizes=sizes).last_hidden_state for model in models))


@pytest.mark.parametrize("additive", [False, True], ids=["boolean", "additive"])
def test_a_users_own_4d_mask(device, additive):
    mask = torch.ones(12, 12, device=device).tril(-1).triu(-4).bool().expand(2, 1, 12, 12)  # row 0 sees no key
    mask = torch.where(mask, 0, -torch.inf).half() if additive else mask
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):  # not every back end gives that row 0
        assert_alike(*(build(device, "llama", name)(tokens(device), attention_mask=mask).logits for name in BOTH))


@pytest.fixture(params=[torch.no_grad, torch.inference_mode])
def without_gradients(request):
    with request.param():
        yield


def mask_for(model):
    embeddings, padding = model.model.embed_tokens(tokens(model.device)), torch.tensor(LEFT, device=model.device)
    return create_causal_mask(model.config, embeddings, padding, past_key_values=None)


def test_our_mask_reads_like_sdpas(device, without_gradients):
    mask, stock = (mask_for(build(device, "llama", name)) for name in BOTH)
    for read in (torch.clone, lambda m: m[1, :, 2:], lambda m: torch.zeros_like(stock).masked_fill_(m, True)):
        assert read(mask).equal(read(stock))


CHANGES = {
    "itself": lambda mask: mask.fill_(True),
    "item": lambda mask: mask.__setitem__(0, True),
    "view": lambda mask: mask[0].fill_(True),
    "data": lambda mask: mask.data.fill_(True),
    "out": lambda mask: torch.eq(mask, mask, out=mask),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("tool", ["eager", "flops", "compiled"])
def test_a_mask_that_was_changed_in_place_is_used(device, without_gradients, tool, change):
    def logits(name):
        model = build(device, "llama", name, use_cache=False)
        run = compiled(model) if (tool, name) == ("compiled", "flashladder") else model
        with FlopCounterMode(display=False) if tool == "flops" else nullcontext():
            mask = mask_for(model)
            run(tokens(device), attention_mask=mask)
            CHANGES[change](mask)
            return run(tokens(device), attention_mask=mask).logits[is_token]

    is_token = torch.tensor(LEFT, device=device).bool()  # what a padded row gives depends on PyTorch's back end
    assert_alike(*map(logits, BOTH))


class Changing(torch.nn.Module):
    def __init__(self, implementation, between=lambda: None):
        super().__init__()
        self.llama, self.between = build("cpu", "llama", implementation, use_cache=False), between

    def forward(self, ids, padding, mask=None):
        if mask is None:
            embeddings = self.llama.model.embed_tokens(ids)
            mask = create_causal_mask(self.llama.config, embeddings, padding, past_key_values=None)
        mask[0].fill_(True)
        self.between()
        return self.llama(ids, attention_mask=mask).logits


@pytest.mark.parametrize("tool", ["compile", "two graphs", "export"])
def test_a_trace_uses_the_mask_that_it_changed(cpu, without_gradients, tool):
    inputs = tokens(cpu), torch.tensor(LEFT)
    traced = {
        "compile": lambda: compiled(Changing("flashladder")),
        "two graphs": lambda: compiled(Changing("flashladder", torch._dynamo.graph_break), fullgraph=False),
        "export": lambda: torch.export.export(Changing("flashladder"), inputs).module(),
    }[tool]()
    assert_alike(traced(*inputs), Changing("sdpa")(*inputs))


def test_a_compiled_function_cannot_change_a_mask_from_outside(cpu):
    model = Changing("flashladder")
    with pytest.raises(RuntimeError, match=r"change a clone\(\) of it"):
        compiled(model)(tokens(cpu), None, mask_for(model.llama))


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


@pytest.mark.parametrize("inputs", ["plain", "padded", "packed"])
@pytest.mark.parametrize("tool", ["compile", "export"])
def test_a_model_becomes_one_graph(cpu, tool, inputs):
    example, other = {
        "plain": ({}, {}),
        "padded": ({"attention_mask": torch.ones(2, 12).long()}, {"attention_mask": torch.tensor(LEFT)}),
        "packed": ({"position_ids": torch.arange(12)[None]}, {"position_ids": torch.arange(12)[None] % 5}),
    }[inputs]
    torch.compiler.reset()
    model, ids = build(cpu, "llama", use_cache=False), tokens(cpu)
    if tool == "compile":
        traced = torch.compile(model, fullgraph=True, backend="eager")
    else:
        program = torch.export.export(model, (ids,), example)
        assert str(program.graph).count("flashladder.checked") == 1  # once for all layers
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
        ({"attention_mask": torch.tensor([[1] * 4 + [0] * 4 + [1] * 4] * 2, device=device)}, "gap"),
        ({"attention_mask": torch.full((2, 1, 12, 12), -1, device=device).half()}, "adds a bias"),
        ({"attention_mask": torch.zeros(2, 1, 12, 12, device=device).half().requires_grad_()}, "adds a bias"),
        ({"attention_mask": torch.full((2, 1, 12, 12), -65504, device=device).half()}, "every key of a row"),
        ({"indices": ids}, r"sparse attention \(indices\)"),
        ({"block_indices": ids}, r"sparse attention \(block_indices\)"),
        ({"next_years_option": 0}, r"does not know \(next_years_option\)"),
        ({"sliding_window": 4}, "made no mask"),
        ({"cu_seq_lens_q": bounds, "cu_seq_lens_k": bounds}, "batch of one row"),
    ):
        with pytest.raises(Error, match=words):
            llama(ids, **options)
    with pytest.raises(Error, match=r"softcap|Gemma2ForCausalLM"):  # newer Transformers deny it "sdpa"
        build(device, "gemma2", head_dim=16)(ids)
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


SAMPLE = dict.fromkeys(["qwen2_vl", "modernbert", "bart", "clip", "whisper"], "matches")
SAMPLE |= dict.fromkeys(["deepseek_v32", "t5", "swin", "sam", "beit", "gemma4_text"], "refused")
SAMPLE |= dict.fromkeys(["gemma3", "deepseek_v3"], survey.FORWARD_ONLY)  # their heads are wider than 128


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
