"""flashladder.scaled_dot_product_attention means what PyTorch's does."""

from functools import partial

import pytest
import torch
from support import assert_close, assert_gradients, captured, exact, gradients, jit_trace, normal, qkv
from torch.nn.attention.bias import causal_lower_right, causal_upper_left

from flashladder import Error, scaled_dot_product_attention


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(("seq_q", "seq_k"), [(40, 72), (72, 40), (1, 30)])
def test_causal_is_top_left(device: str, seq_q: int, seq_k: int, is_causal: bool) -> None:
    q, k, v = qkv(device, seq_q, seq_k)
    o = scaled_dot_product_attention(q, k, v, None, 0.0, is_causal, scale=-0.3)
    assert_close(o, exact(q, k, v, attn_mask=torch.ones(seq_q, seq_k).tril().bool() if is_causal else None, scale=-0.3))


@pytest.mark.parametrize(
    ("q", "k", "v", "enable_gqa"),
    [
        ((), (), (), False),
        ((3,), (3,), (3,), False),
        ((2, 2, 2), (2, 2, 2), (2, 2, 2), False),
        ((2, 3), (1, 3), (1, 3), False),
        ((2, 3), (2, 1), (2, 1), False),
        ((1, 1), (2, 3), (3,), False),
        ((0, 3), (0, 3), (1, 3), False),
        ((2, 4), (2, 2), (2, 2), True),
        ((4,), (2,), (2,), True),
        ((2, 4), (1, 2), (1, 2), True),
        ((1, 6), (1, 2), (1, 3), True),
    ],
    ids=str,
)
def test_leading_axes(
    device: str, q: tuple[int, ...], k: tuple[int, ...], v: tuple[int, ...], enable_gqa: bool
) -> None:
    tensors = normal(device, (*q, 9, 16), (*k, 20, 16), (*v, 20, 16))
    o = scaled_dot_product_attention(*tensors, is_causal=True, enable_gqa=enable_gqa)
    assert_close(o, exact(*tensors, is_causal=True, enable_gqa=enable_gqa))


def test_autocast_converts_the_inputs(device: str) -> None:
    inputs = qkv(device, dtype=torch.bfloat16)
    with torch.autocast(device, torch.bfloat16):
        o = scaled_dot_product_attention(*(t.float() for t in inputs))
    assert o.dtype == torch.bfloat16 and o.equal(scaled_dot_product_attention(*inputs))


@pytest.mark.parametrize(
    ("kv_heads", "options", "words"),
    [
        (4, {"attn_mask": causal_lower_right(9, 10)}, "9 queries and 10 keys"),
        (4, {"attn_mask": causal_lower_right(9, 9), "is_causal": True}, "is_causal must be False"),
        (4, {"kernel": "fastest"}, "unknown kernel"),
        (2, {}, "enable_gqa=True"),
        (3, {"enable_gqa": True}, "does not divide"),
    ],
)
def test_refusals_name_the_cause(device: str, kv_heads: int, options: dict[str, object], words: str) -> None:
    q, k = normal(device, (1, 4, 9, 16), (1, kv_heads, 9, 16))
    with pytest.raises(Error, match=words):
        scaled_dot_product_attention(q, k, k, **options)


@pytest.mark.parametrize(("bias", "diagonal"), [(causal_lower_right, 72 - 40), (causal_upper_left, 0)])
def test_causal_biases(device, bias, diagonal):
    q, k, v = qkv(device)
    expected = exact(q, k, v, attn_mask=torch.ones(40, 72).tril(diagonal).bool())
    assert_close(scaled_dot_product_attention(q, k, v, bias(40, 72)), expected)


def runs(device, *rows, keys=20):
    """A mask whose rows are each one run of keys. Some are empty, and some begin or end with the keys."""
    start, key = torch.randint(-3, keys - 4, (*rows, 1)), torch.arange(keys)
    return ((start <= key) & (key < start + torch.randint(keys, start.shape))).to(device)


def additive(mask, hidden=-torch.inf):
    return torch.where(mask, 0, hidden).half()


def with_a_gap(mask):
    mask = mask.clone()
    mask[..., -1, :3] = torch.tensor([True, False, True])
    return mask


@pytest.mark.parametrize(
    ("q", "kv", "rows"),
    [
        ((2, 4), (2, 2), (9,)),
        ((2, 4), (2, 2), (2, 1, 1)),
        ((2, 4), (2, 2), (2, 1, 9)),
        ((2, 4), (1, 2), (2, 4, 9)),
        ((2, 4), (2, 2), (4, 9)),
        ((2, 3, 2), (3, 2), (3, 1, 9)),
        ((2,), (2,), (2, 9)),
        ((), (), (9,)),
    ],
    ids=str,
)
@pytest.mark.parametrize("kind", [torch.clone, with_a_gap], ids=["runs", "gap"])
def test_boolean_masks_broadcast(device, q, kv, rows, kind):
    tensors, mask = normal(device, (*q, 9, 16), (*kv, 20, 16), (*kv, 20, 16)), kind(runs(device, *rows))
    ours = partial(scaled_dot_product_attention, attn_mask=mask, enable_gqa=q != ())
    theirs = partial(exact, attn_mask=mask.cpu(), enable_gqa=q != ())
    assert_close(ours(*tensors), theirs(*tensors))
    assert_gradients(ours, theirs, tensors)


@pytest.mark.parametrize(
    ("kind", "needs_bias"),
    [
        (torch.clone, False),
        (additive, False),
        (lambda mask: additive(mask.cumsum(3) == mask.sum(3, keepdim=True), -65504), False),
        (lambda mask: additive(mask.tril(-1), -65504), True),
        (with_a_gap, True),
        (lambda mask: additive(with_a_gap(mask)), True),
        (lambda mask: additive(mask) + torch.randn(mask.shape).to(mask.device), True),
    ],
    ids=["runs", "-inf", "lowest", "a row of lowest", "gap", "gap of -inf", "bias"],
)
def test_the_device_chooses_between_ranges_and_a_bias(device, calls, monkeypatch, kind, needs_bias):
    tensors, mask = qkv(device, 9, 20), kind(runs(device, 2, 1, 9))
    ours = partial(scaled_dot_product_attention, attn_mask=mask)
    theirs = partial(exact, attn_mask=mask.cpu() if mask.dtype == torch.bool else mask.cpu().double())
    with monkeypatch.context() as patch:
        patch.setattr(torch.Tensor, "__bool__", None)  # with which the host would wait
        o = ours(*tensors)
    assert calls[0].needs_bias.item() == needs_bias and calls[0].bias.data_ptr() == mask.data_ptr()
    assert_close(o, theirs(*tensors))
    assert_gradients(ours, theirs, tensors)


@pytest.mark.parametrize("seq_q", [1, 150])
@pytest.mark.parametrize("kind", [torch.clone, additive], ids=["boolean", "floats"])
@pytest.mark.parametrize("change", [torch.clone, with_a_gap], ids=["runs", "gap"])
def test_the_kernels_for_long_sequences_choose_too(device, seq_q, kind, change):
    tensors = normal(device, (1, 2, seq_q, 64), *[(1, 2, 400, 64)] * 2)
    mask = change(torch.ones(seq_q, 400, device=device).tril(390 - seq_q).bool())
    ours, theirs = partial(scaled_dot_product_attention, attn_mask=kind(mask)), partial(exact, attn_mask=mask.cpu())
    assert_close(ours(*tensors), theirs(*tensors))
    assert_gradients(ours, theirs, tensors)


def test_a_mask_of_zeros_learns(device):
    tensors = [*qkv(device, 9, 20), additive(runs(device, 9) | (torch.arange(20) < 3).to(device))]
    assert_gradients(scaled_dot_product_attention, lambda q, k, v, mask: exact(q, k, v, attn_mask=mask), tensors)


@pytest.mark.parametrize("batch", [1, 2])
def test_a_kernel_without_a_bias_takes_other_runs_in_each_head(device, batch):
    tensors, mask = normal(device, (2, 4, 9, 16), (2, 2, 20, 16), (2, 2, 20, 16)), runs(device, batch, 4, 9)
    o = scaled_dot_product_attention(*tensors, mask, enable_gqa=True, kernel="stage1")
    assert_close(o, exact(*tensors, attn_mask=mask.cpu(), enable_gqa=True))


def test_a_kernel_without_a_bias_takes_only_runs(device):
    tensors, mask = qkv(device, 9, 20), runs(device, 2, 1, 9).repeat(1, 2, 1, 1)
    o = scaled_dot_product_attention(*tensors, additive(mask), kernel="stage1")
    assert_close(o, exact(*tensors, attn_mask=mask.cpu()))
    with pytest.raises(Error, match=r"has a gap.*stage1"):
        scaled_dot_product_attention(*tensors, with_a_gap(mask), kernel="stage1")


@pytest.mark.parametrize("kernel", ["stage1", "stage3"])
@pytest.mark.parametrize(("dim", "dim_v"), [(1, 1), (20, 20), (44, 12)])
def test_heads_of_any_width(device, dim, dim_v, kernel):
    tensors = normal(device, (2, 2, 9, dim), (2, 2, 20, dim), (2, 2, 20, dim_v))
    assert_close(scaled_dot_product_attention(*tensors, kernel=kernel), exact(*tensors))
    if kernel == "stage3":
        assert_gradients(scaled_dot_product_attention, exact, tensors)


def test_the_single_head_of_a_vae(device):
    tensors = normal(device, *[(1, 1, 100, 512)] * 3)
    assert_close(scaled_dot_product_attention(*tensors), exact(*tensors))


@pytest.mark.parametrize("causal", [False, True])
def test_multihead_attention_with_padding(device, calls, monkeypatch, causal):
    layer, [x] = torch.nn.MultiheadAttention(48, 4).double(), normal(device, (20, 2, 48))
    masks = {"key_padding_mask": torch.arange(20) >= torch.tensor([[20], [13]])}
    masks |= {"attn_mask": torch.ones(20, 20).triu(1).bool()} if causal else {}

    def run(x):
        return layer.to(x)(x, x, x, need_weights=False, **{name: m.to(x.device) for name, m in masks.items()})[0]

    expected = run(x.cpu().double()), *gradients(run, [x.cpu().double()])
    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", scaled_dot_product_attention)
    for actual, wanted in zip((run(x), *gradients(run, [x])), expected, strict=True):
        assert_close(actual, wanted, roundoffs=4)  # the weights and the projections are rounded too
    assert calls


def test_masks_that_are_expanded_or_have_one_column_or_none(device):
    q, k, v = qkv(device, 9, 20)
    for mask in (runs(device, 2, 1, 9).expand(2, 2, 9, 20), runs(device, 9)[:, 8:9]):
        assert_close(scaled_dot_product_attention(q, k, v, mask), exact(q, k, v, attn_mask=mask.cpu()))
    assert not scaled_dot_product_attention(*qkv(device, 9, 0), runs(device, 9)[:, :0]).any()
    assert scaled_dot_product_attention(q[0, :0], k[0, :0], v[0, :0], runs(device, 0, 9)).shape == (0, 9, 32)


def test_a_mask_and_is_causal_intersect(device):
    tensors, mask = qkv(device, 9, 20), runs(device, 9)
    assert_close(
        scaled_dot_product_attention(*tensors, mask, is_causal=True), exact(*tensors, attn_mask=mask.cpu().tril())
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (torch.Tensor.int, "attn_mask must be boolean or of floats"),
        (lambda mask: mask[:, 1:], r"\[9, 19\], but must broadcast to \[2, 2, 9, 20\]"),
        (lambda mask: mask[None, None, None], "must broadcast"),
        (lambda mask: mask.to("meta"), "attn_mask on meta"),
    ],
)
def test_other_masks_are_refused(device, change, words):
    with pytest.raises(Error, match=words):
        scaled_dot_product_attention(*qkv(device, 9, 20), change(runs(device, 9)))


class Masked(torch.nn.Module):
    def forward(self, q, k, v, mask):
        return scaled_dot_product_attention(q, k, v, mask)


@pytest.mark.parametrize(
    "trace",
    [
        lambda *example: torch.compile(Masked(), fullgraph=True),
        lambda *example: torch.export.export(Masked(), example).run_decompositions().module(),
        lambda *example: jit_trace(Masked(), example),
        lambda *example: torch.vmap(Masked()),
    ],
    ids=["compile", "export", "jit", "vmap"],
)
@pytest.mark.parametrize("heads", [1, 2])
def test_a_trace_reads_each_new_mask(device, trace, heads):
    torch.compiler.reset()
    tensors, mask = qkv(device, 9, 20), runs(device, 2, heads, 9)
    example = runs(device, 2, 1, 9).expand_as(mask)  # its heads share one mask, and those of the next do not
    traced = trace(*tensors, example)
    traced(*tensors, example)
    for each in (mask, with_a_gap(mask)):
        assert_close(traced(*tensors, each), exact(*tensors, attn_mask=each.cpu()))


def test_a_cuda_graph_reads_each_new_mask(cuda):
    tensors, mask = qkv(cuda, 9, 20), runs(cuda, 9)
    graph, o = captured(lambda: scaled_dot_product_attention(*tensors, mask))
    for each in (with_a_gap(runs(cuda, 9)), runs(cuda, 9)):
        mask.copy_(each)
        graph.replay()
        assert_close(o, exact(*tensors, attn_mask=mask.cpu()))
