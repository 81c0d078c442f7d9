"""attention() on caches that are partly filled."""

from functools import partial

import pytest
import torch
from support import assert_close, assert_gradients, exact, gradients, normal, qkv

from flashladder import Error, attention, kernels

LENGTHS = (100, 509, 7, 0)
TAKE_512_KEYS = [k.name for k in kernels() if k.exact and torch.float16 in k.dtypes and k.name != "stage3/short"]


def caches(device, seq_q):
    q, k, v = normal(device, (4, 4, seq_q, 32), (4, 2, 512, 32), (4, 2, 512, 32))
    for i, n in enumerate(LENGTHS):
        k[i, :, n:] = v[i, :, n:] = torch.nan
    return q, k, v


def on_the_filled_parts(q, k, v, left=512):
    parts = []
    for i, n in enumerate(LENGTHS):
        diagonal = n - q.shape[2]
        sees = torch.ones(q.shape[2], n, dtype=torch.bool).tril(diagonal).triu(diagonal - left)
        parts.append(exact(q[i], k[i, :, :n], v[i, :, :n], attn_mask=sees, enable_gqa=True))
    return torch.stack(parts)


@pytest.mark.parametrize("kernel", TAKE_512_KEYS)
@pytest.mark.parametrize("seq_q", [1, 16])
def test_causal_and_window_count_from_the_filled_length(device, kernel, seq_q):
    if not next(k.available for k in kernels(device) if k.name == kernel):
        pytest.skip("this card cannot run the kernel")
    inputs = caches(device, seq_q)
    ours = partial(attention, *inputs, seq_lens=torch.tensor(LENGTHS, device=device), kernel=kernel)
    assert_close(ours(causal=True), on_the_filled_parts(*inputs))
    assert_close(ours(window=(63, 0)), on_the_filled_parts(*inputs, left=63))


@pytest.mark.parametrize("kernel", ["stage0", "stage1", "stage2", "stage3"])
def test_gradients(device, kernel):
    ours = partial(attention, window=(63, 0), seq_lens=torch.tensor(LENGTHS, device=device), kernel=kernel)
    assert_gradients(ours, partial(on_the_filled_parts, left=63), caches(device, 16))


@pytest.mark.parametrize("deterministic", [False, True])
@pytest.mark.parametrize(("kernel", "dropout_p"), [("stage0", 0), ("stage1", 0), ("stage2", 0.2), ("stage3", 0)])
@pytest.mark.parametrize("mask", ["causal", "key_range"])
def test_rows_that_see_no_key_change_no_gradient(device, kernel, dropout_p, deterministic, mask):
    empty = torch.arange(72, device=device) < 32 if mask == "causal" else torch.arange(72, device=device) % 3 == 1
    options = {"causal": True} if mask == "causal" else {"key_range": (None, 40 * ~empty)}

    def run(filling):
        torch.manual_seed(0)
        q, k, v = qkv(device, seq_q=72, seq_k=40)
        leaves = [t.requires_grad_() for t in (q.masked_fill(empty[:, None], filling), k, v)]
        o, lse = attention(*leaves, kernel=kernel, dropout_p=dropout_p, return_lse=True, **options)
        d_outputs = q.masked_fill(empty[:, None], filling), torch.ones_like(lse).masked_fill(empty, filling)
        return o, lse, *torch.autograd.grad((o, lse), leaves, d_outputs)

    torch.use_deterministic_algorithms(deterministic)
    try:
        results, expected = run(torch.nan), run(0)
    finally:
        torch.use_deterministic_algorithms(False)
    torch.testing.assert_close(results, expected, rtol=0, atol=0)
    assert not results[2][:, :, empty].any()


@pytest.mark.parametrize(
    "view", [lambda t: t.repeat_interleave(2)[::2], lambda t: torch._neg_view(-t), lambda t: t.to(torch.uint8)]
)
def test_views_and_types(device, view):
    ours, lengths = partial(attention, *qkv(device), causal=True), torch.tensor([50, 9], device=device).int()
    assert ours(seq_lens=view(lengths)).equal(ours(seq_lens=lengths))


def test_lengths_are_clamped(device):
    inputs = qkv(device)
    o = attention(*inputs, causal=True, seq_lens=torch.tensor([2**40, -3], device=device))
    assert o[0].equal(attention(*inputs, causal=True)[0]) and not o[1].any()


def test_vmap_maps_over_lengths_in_both_passes(device):
    lengths = torch.tensor([[50, 9], [72, 41], [1, 60]], device=device)

    def ours(*inputs, mapped):
        def layer(seq_lens):
            return attention(*inputs, causal=True, seq_lens=seq_lens)

        return torch.vmap(layer)(lengths) if mapped else torch.stack([layer(each) for each in lengths])

    inputs = qkv(device)
    assert ours(*inputs, mapped=True).equal(ours(*inputs, mapped=False))
    for actual, wanted in zip(*(gradients(partial(ours, mapped=m), inputs) for m in (True, False)), strict=True):
        assert_close(actual, wanted.cpu().double(), roundoffs=4)


@pytest.mark.parametrize(
    ("seq_q", "options", "words"),
    [
        (1, lambda t: {"window": (63, 0), "key_range": (None, t[:, None])}, "pass its lengths as seq_lens"),
        (16, lambda t: {"causal": True, "key_range": (None, t[:, None])}, "pass its lengths as seq_lens"),
        (1, lambda t: {"seq_lens": t[:, None]}, r"must be \[batch\], which is \[2\]"),
        (1, lambda t: {"seq_lens": t[:1]}, r"must be \[batch\]"),
        (1, lambda t: {"seq_lens": t.tolist()}, "tensor of integers"),
        (1, lambda t: {"seq_lens": t.float()}, "must be integers"),
        (1, lambda t: {"seq_lens": t.to("meta")}, "seq_lens on meta"),
    ],
)
def test_refusals_name_the_cause(device, seq_q, options, words):
    with pytest.raises(Error, match=words):
        attention(*qkv(device, seq_q), **options(torch.tensor([50, 9], device=device)))


@pytest.mark.parametrize("seq_q", [1, 72])
def test_causal_with_an_end_is_clear_for_one_query_and_for_right_padding(device, seq_q):
    q, k, v = qkv(device, seq_q)
    sees = torch.ones(seq_q, 72, dtype=torch.bool).tril(72 - seq_q) & (torch.arange(72) < 50)
    assert_close(attention(q, k, v, causal=True, key_range=(None, 50)), exact(q, k, v, attn_mask=sees))
