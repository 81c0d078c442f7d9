"""attention(fp8=True), against float64 on the tensors as they were given."""

import math

import pytest
import torch
from support import captured, exact, normal, qkv
from torch import Tensor

from flashladder import Error, attention, kernels, scaled_dot_product_attention

FP8 = torch.float8_e4m3fn
LIMIT = 0.075  # of the relative error on normal inputs, where rounding q, k, v and P to e4m3 costs 0.055


def error(o: Tensor, expected: Tensor) -> float:
    return float((o.cpu() - expected).norm() / expected.norm())


def visible(q: Tensor, k: Tensor, causal=False, window=(-1, -1), key_range=(None, None), seq_lens=None) -> Tensor:
    """[batch, 1, seq_q, seq_k]"""
    keys = torch.arange(k.shape[2])
    filled = k.shape[2] if seq_lens is None else seq_lens.cpu()[:, None, None]
    behind = torch.arange(q.shape[2])[:, None] + filled - q.shape[2] - keys
    sees = (keys < filled) & ((behind >= 0) | (not causal)) & ((behind <= window[0]) | (window[0] < 0))
    sees = sees & ((-behind <= window[1]) | (window[1] < 0))
    start, end = (torch.as_tensor(d if i is None else i).cpu() for i, d in zip(key_range, (0, len(keys)), strict=True))
    return (sees & (start[..., None] <= keys) & (keys < end[..., None])).expand(q.shape[0], -1, -1)[:, None]


def assert_right(q: Tensor, k: Tensor, v: Tensor, kernel: str = "stage3", scale: float | None = None, **mask) -> None:
    o, lse = attention(q, k, v, fp8=True, kernel=kernel, scale=scale, return_lse=True, **mask)
    sees = visible(q, k, **mask)
    assert o.dtype == q.dtype
    assert error(o, exact(q, k, v, attn_mask=sees, scale=scale, enable_gqa=True)) < LIMIT
    keys = k.cpu().double().repeat_interleave(q.shape[1] // k.shape[1], 1)
    scores = (q.cpu().double() @ keys.mT * (scale or q.shape[3] ** -0.5)).masked_fill(~sees, -math.inf)
    torch.testing.assert_close(lse.cpu().double(), scores.logsumexp(-1), rtol=0, atol=0.25)
    assert o.equal(attention(q, k, v, fp8=True, kernel=kernel, scale=scale, **mask))


@pytest.mark.parametrize("kernel", [k.name for k in kernels() if FP8 in k.dtypes])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_offset_channels_of_k_do_no_harm(hopper, kernel, dtype):
    q, k, v = normal(hopper, (2, 4, 70, 64), (2, 2, 300, 64), (2, 2, 300, 64), dtype=dtype)
    k[..., :4] += torch.tensor([[100, -60], [30, 80]]).view(2, 2, 1, 1).to(k)
    assert_right(q, k, v, kernel, causal=True)


@pytest.mark.parametrize("dim", [8, 16, 40, 80, 128, 136, 256])
@pytest.mark.parametrize(("seq_q", "seq_k"), [(33, 49), (290, 17), (5, 601)])
def test_any_shape_and_strides(hopper, dim, seq_q, seq_k):
    tensors = normal(hopper, (2, seq_q, 2, dim), (1, seq_k, 1, dim + 8), (2, seq_k, 1, dim))
    q, k, v = (t.transpose(1, 2)[..., :dim].expand(2, -1, -1, -1) for t in tensors)
    assert_right(q, k, v, scale=-(dim**-0.5))


def test_long_heads_with_magnitudes_of_their_own(hopper):
    q, k, v = normal(hopper, (1, 2, 20, 128), (1, 2, 8500, 128), (1, 2, 8500, 128), dtype=torch.bfloat16)
    size = torch.tensor([2.0**-40, 2.0**40]).view(2, 1, 1).to(q)
    k[:, :, :, 5] += 50
    v[:, :, -1] *= 8
    assert_right(q / size, k * size, v)
    assert attention(q, k, v * size, fp8=True).equal(attention(q, k, v, fp8=True) * size)


@pytest.mark.parametrize("others", [0, 1])
def test_rows_far_larger_than_the_sample_that_guesses_the_scale(hopper, others):
    q, k, v = normal(hopper, (1, 2, 300, 128), (1, 2, 600, 128), (1, 2, 600, 128))
    q[:, 1, :240] *= others / 100
    v[:, 1, :480] *= others / 100
    o, expected = attention(q, k, v, fp8=True), exact(q, k, v)
    assert error(o[:, 1, 240:], expected[:, 1, 240:]) < LIMIT
    assert_right(q, k, v)


def masks(device: str) -> dict[str, dict[str, object]]:
    rows = torch.arange(100, device=device)
    start = torch.where(rows % 3 == 0, 5, torch.where(rows % 3 == 1, 27, 290))
    return {
        "seq_lens": {"window": (63, 0), "seq_lens": torch.tensor([333, 70], device=device)},
        "cache": {"key_range": (None, torch.tensor([[100], [0]], device=device))},
        "left padding": {"causal": True, "key_range": (torch.tensor([[37], [350]], device=device), None)},
        "window": {"window": (40, 3)},
        "gaps": {"key_range": (start, start + 20)},
        "gaps in a window": {
            "window": (30, 0),
            "key_range": (rows // 50 * 345, 310 + rows // 50 * 400),
            "seq_lens": torch.tensor([400, 390], device=device),
        },
    }


@pytest.mark.parametrize("mask", masks("cpu"))
@pytest.mark.parametrize("garbage", [1e6, math.nan])
def test_what_the_mask_hides_changes_no_bit(hopper, mask, garbage):
    q, k, v = normal(hopper, (2, 2, 100, 32), (2, 1, 400, 32), (2, 1, 400, 32), dtype=torch.bfloat16)
    k[..., 0] += 100
    options = masks(hopper)[mask]
    assert_right(q, k, v, **options)
    sees = visible(q, k, **options).to(hopper)
    dirty = [t.masked_fill(~sees.any(axis)[..., None], garbage) for t, axis in [(q, 3), (k, 2), (v, 2)]]
    assert not dirty[1].equal(k)
    results = [attention(*tensors, fp8=True, return_lse=True, **options) for tensors in [(q, k, v), dirty]]
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_top_left_alignment_hides_the_last_keys(hopper):
    q, k, v = qkv(hopper)
    expected = exact(q, k, v, is_causal=True)
    k[:, :, 40:] = v[:, :, 40:] = math.nan
    assert 0.01 < error(scaled_dot_product_attention(q, k, v, is_causal=True, fp8=True), expected) < LIMIT


@pytest.mark.parametrize("value", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("tensor", range(3))
def test_what_is_not_finite_never_becomes_a_number(hopper, value, tensor):
    tensors = qkv(hopper)
    clean = attention(*tensors, fp8=True)
    tensors[tensor][1, 0, 7, 3] = value
    o = attention(*tensors, fp8=True)
    spoiled = torch.zeros_like(o, dtype=torch.bool)
    spoiled[1, 0, 7 if tensor == 0 else slice(None), 3 if tensor == 2 else slice(None)] = True
    assert o.isnan().equal(spoiled)
    assert error(o[~spoiled], clean[~spoiled].cpu()) < LIMIT


def test_a_loud_query_leaves_the_others_as_accurate(hopper):
    q, k, v = qkv(hopper)
    q[:, :, 0] *= 1000
    assert error(attention(q, k, v, fp8=True)[:, :, 1:], exact(q, k, v)[:, :, 1:]) < LIMIT


def test_empty_tensors(hopper):
    o, lse = attention(*qkv(hopper, seq_k=0), fp8=True, key_range=(0, None), return_lse=True)
    assert (o == 0).all() and lse.isneginf().all()
    assert attention(*qkv(hopper, seq_q=0), fp8=True).shape == (2, 2, 0, 32)


def layer(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    return attention(q, k, v, fp8=True, causal=True, key_range=(3, None), return_lse=True)


def test_compiles_and_maps(hopper):
    torch.compiler.reset()
    q, k, v = qkv(hopper)
    torch.testing.assert_close(torch.compile(layer, fullgraph=True)(q, k, v), layer(q, k, v), rtol=0, atol=0)
    mapped = torch.vmap(layer, (0, None, None))(torch.stack([-q, q]), k, v)
    torch.testing.assert_close([t[1] for t in mapped], layer(q, k, v), rtol=0, atol=0)


def test_replays_in_a_cuda_graph(hopper):
    if hopper != "cuda":
        pytest.skip("the emulator has no streams")
    q, k, v = qkv(hopper)
    graph, results = captured(lambda: layer(q, k, v))
    k.normal_(mean=3)
    graph.replay()
    torch.testing.assert_close(results, layer(q, k, v), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda *t: attention(*t, fp8=True, kernel="stage2"), "does not take fp8"),
        (lambda *t: attention(*t, fp8=True, dropout_p=0.1), "no dropout in FP8"),
        (lambda *t: attention(*t, fp8=True, descale=(1, 1, 1)), "needs no descale"),
        (lambda *t: attention(*(x.to(FP8) for x in t), fp8=True), "fp8 already"),
        (lambda *t: attention(*t, fp8="e5m2"), "True or False"),
        (lambda q, k, v: attention(q, k, v.requires_grad_(), fp8=True), "gradients are not supported in FP8"),
        (lambda q, k, v: torch.func.grad(lambda x: torch.vmap(layer)(x, k[None], v[None])[1].sum())(q[None]), "FP8"),
    ],
)
def test_refusals_name_the_cause(hopper, call, words):
    with pytest.raises(Error, match=words):
        call(*qkv(hopper))
