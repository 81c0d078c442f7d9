"""attention() with a window and with key ranges."""

from functools import partial

import pytest
import torch
from support import assert_close, assert_gradients, captured, exact, gradients, jit_trace, normal, qkv
from torch.fx.experimental.proxy_tensor import make_fx

from flashladder import Error, attention

KEY = torch.arange(72)
DIAGONAL = torch.arange(40)[:, None] + 72 - 40


def between(start, end):
    """The mask of a key range, for qkv()."""
    start, end = (torch.as_tensor(t).cpu().long().expand(2, 40)[:, None, :, None] for t in (start, end))
    return (start <= KEY) & (end > KEY)


def random_range(device, *shape):
    """Some rows are empty, and some reach past the keys."""
    start = torch.randint(-10, 60, shape, dtype=torch.int32)
    return start.to(device), (start + torch.randint(-5, 60, shape, dtype=torch.int32)).to(device)


@pytest.mark.parametrize(
    ("window", "sees"),
    [
        ((7, 2), (KEY >= DIAGONAL - 7) & (KEY <= DIAGONAL + 2)),
        ((-1, 3), KEY <= DIAGONAL + 3),
        ([0, -1], KEY >= DIAGONAL),
        ((2**40, 2**40), None),
    ],
    ids=["both", "right", "left", "huge"],
)
def test_a_window_is_aligned_bottom_right(device, window, sees):
    q, k, v = qkv(device)
    assert_close(attention(q, k, v, window=window), exact(q, k, v, attn_mask=sees))


@pytest.mark.parametrize("kernel", ["stage0", "stage1", "stage2", "stage3"])
def test_causal_window_and_range_intersect_in_both_passes(device, kernel):
    start, end = random_range(device, 2, 40)
    full = torch.tensor([72, 72], device=device)
    ours = partial(attention, causal=True, window=(30, 5), key_range=(start, end), seq_lens=full, kernel=kernel)
    theirs = partial(exact, attn_mask=between(start, end) & (KEY <= DIAGONAL) & (KEY >= DIAGONAL - 30))
    inputs = qkv(device)
    assert_close(ours(*inputs), theirs(*inputs))
    assert_gradients(ours, theirs, inputs)


@pytest.mark.parametrize(
    "view",
    [
        lambda t: t[0],
        lambda t: t[:, :1],
        lambda t: t[:1],
        lambda t: t[0, 0],
        lambda t: t[:, :1].expand(2, 40),
        lambda t: t.T.contiguous().T,
        lambda t: torch._neg_view(-t),
        lambda t: t.long(),
        lambda t: t.to(torch.int8),
    ],
    ids=["queries", "batch", "one entry", "scalar", "expanded", "transposed", "negative view", "int64", "int8"],
)
def test_ranges_broadcast(device, view):
    start, end = (view(torch.randint(low, low + 30, (2, 40), dtype=torch.int32).to(device)) for low in (0, 35))
    q, k, v = qkv(device)
    assert_close(attention(q, k, v, key_range=(start, end)), exact(q, k, v, attn_mask=between(start, end)))


def test_numbers_none_and_indices_beyond_int32(device):
    q, k, v = qkv(device)
    far = torch.tensor(2**32 + 20, device=device)
    for start, end in ((9, None), (9, far), (9, 2**32 + 20)):
        assert_close(attention(q, k, v, key_range=(start, end)), exact(q, k[:, :, 9:], v[:, :, 9:]))
    for start, end in ((None, 30), (40 - far, 30)):
        assert_close(attention(q, k, v, key_range=(start, end)), exact(q, k[:, :, :30], v[:, :, :30]))


def filled_part(q, k, v, lengths):
    parts = [exact(q[i], k[i, :, :n], v[i, :, :n], enable_gqa=True) for i, n in enumerate(lengths)]
    return torch.stack(parts)


def test_decodes_from_a_cache_with_nan_in_its_unused_part(device):
    q, k, v = normal(device, (2, 4, 1, 32), (2, 2, 700, 32), (2, 2, 700, 32))
    for cache in (k, v):
        cache[0, :, 5:] = cache[1, :, 600:] = torch.nan
    lengths = torch.tensor([[5], [600]], device=device)
    assert_close(attention(q, k, v, key_range=(None, lengths)), filled_part(q, k, v, (5, 600)))


@pytest.mark.parametrize("trace", ["compile", "make_fx", "jit"])
def test_traces_take_new_ranges(device, trace):
    def layer(q, k, v, start, end):
        return attention(q, k, v, window=(50, -1), key_range=(start.long(), end), seq_lens=end[:, 0] + 20)

    torch.compiler.reset()
    inputs, example = qkv(device), random_range(device, 2, 40)
    traced = {
        "compile": lambda: torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager"),
        "make_fx": lambda: make_fx(layer)(*inputs, *example),
        "jit": lambda: jit_trace(layer, (*inputs, *example)),
    }[trace]()
    for key_range in (example, random_range(device, 2, 40)):
        ours, eager = (gradients(lambda *t, f=f, r=key_range: f(*t, *r), inputs) for f in (traced, layer))
        torch.testing.assert_close(ours, eager, rtol=0, atol=0)


def test_vmap_maps_over_ranges(device):
    q, k, v = qkv(device)
    starts, _ = random_range(device, 40, 3)
    end = torch.tensor([[60], [70]], device=device)
    mapped = torch.vmap(lambda start: attention(q, k, v, key_range=(start, end)), in_dims=1)(starts)
    assert_close(mapped, torch.stack([exact(q, k, v, attn_mask=between(start, end)) for start in starts.T]))


def test_a_range_that_changed_before_the_backward_pass_is_noticed(device):
    q, k, v = qkv(device)
    start, end = random_range(device, 2, 40)
    o = attention(q.requires_grad_(), k, v, key_range=(start, end))
    end += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        o.sum().backward()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (lambda t: {"window": 4}, r"two integers \(left, right\)"),
        (lambda t: {"window": (4.5, 0)}, "two integers"),
        (lambda t: {"window": (4, None)}, "-1 for no limit"),
        (lambda t: {"window": (-2, 0)}, "window"),
        (lambda t: {"key_range": t}, "tuple of two"),
        (lambda t: {"key_range": (0, [3, 4])}, "end of key_range.*not list"),
        (lambda t: {"key_range": (t.float(), t)}, "start of key_range must be integers"),
        (lambda t: {"key_range": (t, t.bool())}, "end of key_range must be integers"),
        (lambda t: {"key_range": (t.to("meta"), t)}, "start of key_range on meta"),
        (lambda t: {"key_range": (t, t[None])}, r"\[1, 2, 40\], but must broadcast"),
        (lambda t: {"key_range": (t, t[0, :3])}, r"\[2, 40\].*\[batch, 1\]"),
        (lambda t: {"key_range": (0, -1)}, "for no limit, pass None"),
        (lambda t: {"key_range": (t.repeat(2, 1), t)}, "start of key_range must broadcast"),
    ],
)
def test_refusals_name_the_cause(device, options, words):
    with pytest.raises(Error, match=words):
        attention(*qkv(device), **options(torch.ones(2, 40, dtype=torch.int32, device=device)))


@pytest.mark.parametrize("queries", [1, 2, 3])
def test_a_vector_as_long_as_the_batch_is_refused(device, queries):
    lengths = torch.tensor([3, 8], device=device)
    for key_range in ((None, lengths), (lengths, None)):
        with pytest.raises(Error, match=r"\[batch, 1\].*\[1, seq_q\]"):
            attention(*qkv(device, queries), key_range=key_range)


def test_a_cuda_graph_replays_with_new_ranges(cuda):
    inputs, (start, end) = qkv(cuda), random_range(cuda, 2, 40)
    graph, o = captured(lambda: attention(*inputs, key_range=(start, end)))
    for old, new in zip((start, end), random_range(cuda, 2, 40), strict=True):
        old.copy_(new)
    graph.replay()
    assert_close(o, exact(*inputs, attn_mask=between(start, end)))


def test_one_cuda_graph_serves_a_growing_cache(cuda):
    q, k, v = normal(cuda, (2, 8, 1, 64), (2, 2, 4096, 64), (2, 2, 4096, 64))
    k_cache, v_cache = torch.full_like(k, torch.nan), torch.full_like(v, torch.nan)
    end = torch.zeros(2, dtype=torch.int32, device=cuda)
    graph, o = captured(lambda: attention(q, k_cache, v_cache, causal=True, seq_lens=end))
    for lengths in ((1, 2), (63, 1000), (64, 1001), (2500, 4096)):
        for i, n in enumerate(lengths):
            k_cache[i, :, :n], v_cache[i, :, :n], end[i] = k[i, :, :n], v[i, :, :n], n
        graph.replay()
        assert_close(o, filled_part(q, k, v, lengths))


def test_no_call_waits_for_the_gpu(cuda):
    q, k, v = qkv(cuda)
    end = torch.tensor([[50], [60]], device=cuda)
    torch.cuda.set_sync_debug_mode("error")
    try:
        attention(
            q.requires_grad_(), k, v, window=(9, 9), key_range=(3, end), seq_lens=end[:, 0], dropout_p=0.1
        ).sum().backward()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert q.grad.isfinite().all() and q.grad.any()
