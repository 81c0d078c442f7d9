"""How a model's padding, windows, packing and 4D masks become key ranges."""

from contextlib import nullcontext
from functools import partial

import pytest
import torch
from small_models import BOTH, LEFT, RIGHT, assert_alike, build, compiled, tokens
from support import assert_close, exact, normal
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from flashladder import Error

transformers = pytest.importorskip("transformers")

from transformers.masking_utils import create_causal_mask  # noqa: E402

from flashladder import _transformers, _transformers_mask  # noqa: E402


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


@pytest.mark.parametrize("gap", [False, True])
def test_a_position_bias_joins_the_mask(device, gap):
    [q], padding = normal(device, (2, 2, 12, 8)), torch.tensor(RIGHT, device=device).roll(3 * gap, 1).bool()
    mask, [bias] = padding[:, None, None], normal(device, (1, 2, 12, 12))
    o, _ = _transformers.forward(torch.nn.Module(), q, q, q, mask, position_bias=bias, kernel="stage3")
    assert_close(o.transpose(1, 2), exact(q, q, q, attn_mask=bias.where(mask, -torch.inf).cpu().double()))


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
