"""A bias, soft-capping, sinks and a V of another width."""

from functools import partial

import pytest
import torch
from support import assert_close, assert_gradients, gradients, normal
from torch.utils.flop_counter import FlopCounterMode

from flashladder import Error, attention


def formula(q, k, v, bias=None, sinks=None, *, softcap=None, causal=False, return_lse=False):
    k, v = (t.repeat_interleave(q.shape[1] // t.shape[1], dim=1) for t in (k, v))
    scores = q @ k.mT * q.shape[3] ** -0.5
    scores = scores if softcap is None else softcap * torch.tanh(scores / softcap)
    scores = scores if bias is None else scores + bias
    if causal:
        scores = scores + torch.full(scores.shape[2:], -torch.inf).triu(k.shape[2] - q.shape[2] + 1)
    if sinks is not None:
        scores = torch.cat([scores, sinks[:, None, None].expand(*scores.shape[:3], 1)], dim=3)
    o = scores.softmax(3)[..., : k.shape[2]] @ v
    return (o, scores.logsumexp(3)) if return_lse else o


def ours(q, k, v, bias=None, sinks=None, **options):
    return attention(q, k, v, bias=bias, sinks=sinks, **options)


def inputs(device, bias=(4, 20, 37), dim=32, dim_v=32):
    return normal(device, (2, 4, 20, dim), (2, 2, 37, dim), (2, 2, 37, dim_v), bias, (4,))


def in_float64(tensors):
    return [t.cpu().double() for t in tensors]


def assert_both_passes(tensors, **options):
    assert_close(ours(*tensors, **options), formula(*in_float64(tensors), **options))
    assert_gradients(partial(ours, **options), partial(formula, **options), tensors)


@pytest.mark.parametrize("shape", [(2, 4, 20, 37), (4, 20, 37), (2, 1, 1, 37), (20, 37), (37,)], ids=str)
def test_a_bias_broadcasts(device, shape):
    assert_both_passes(inputs(device, shape)[:4])


@pytest.mark.parametrize(
    "change",
    [torch.Tensor.float, torch.Tensor.double, lambda b: b.mT.contiguous().mT, lambda b: b[:1].expand_as(b)],
    ids=["float32", "float64", "transposed", "expanded"],
)
def test_a_bias_of_any_type_and_layout(device, change):
    q, k, v, bias, _ = inputs(device)
    tensors = [q, k, v, change(bias)]
    assert_close(ours(*tensors), formula(*in_float64(tensors)))
    d_bias, expected = gradients(ours, tensors)[3], gradients(formula, in_float64(tensors))[3]
    assert d_bias.dtype == tensors[3].dtype
    assert_close(d_bias.half(), expected)


def test_minus_infinity_and_false_hide_a_key(device):
    q, k, v, bias, _ = inputs(device)
    bias[:, 3] = -1  # this query sees no key
    hidden = torch.where(bias > 0, 0, -torch.inf)
    o, lse = ours(q, k, v, hidden, return_lse=True)
    assert_close(o, formula(*in_float64([q, k, v, hidden])).nan_to_num())
    assert lse[:, :, 3].isneginf().all()
    assert_close(ours(q, k, v, bias > 0), formula(*in_float64([q, k, v, hidden])).nan_to_num())


def test_soft_capping(device):
    assert_both_passes(inputs(device)[:3], softcap=1.5, causal=True)


def test_everything_together(device):
    """With many heads, because the terms of one sink's gradient may nearly cancel."""
    tensors = normal(device, (1, 16, 20, 48), (1, 8, 37, 48), (1, 8, 37, 24), (16, 20, 37), (16,))
    assert_both_passes(tensors, softcap=2.0, causal=True)


@pytest.mark.parametrize("learned", [3, 4], ids=["bias", "sinks"])
def test_only_a_parameter_learns_and_the_loss_uses_lse(device, learned):
    def gradient(function, tensors):
        tensors[learned] = torch.nn.Parameter(tensors[learned])
        o, lse = function(*tensors, return_lse=True)
        return torch.autograd.grad(o.float().sum() + lse.sum(), tensors[learned])[0]

    tensors = inputs(device)
    assert_close(gradient(ours, list(tensors)), gradient(formula, in_float64(tensors)))


@pytest.mark.parametrize(("dim", "dim_v"), [(192, 128), (32, 64)])
def test_v_of_another_width(device, dim, dim_v):
    q, k, v = (t.transpose(1, 2).contiguous().transpose(1, 2) for t in inputs(device, dim=dim, dim_v=dim_v)[:3])
    assert_both_passes([q, k, v], causal=True)
    assert attention(q, k, v).transpose(1, 2).is_contiguous()
    with FlopCounterMode(display=False) as counter:
        gradients(attention, [q, k, v])
    assert counter.get_total_flops() == 2 * (2 * 4 * 20 * 37) * (4 * dim + 3 * dim_v)


def test_compiles_with_gradients_for_any_length(device):
    torch.compiler.reset()
    layer = partial(ours, softcap=2.0)
    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager")
    for seq, stance in ((20, "default"), (13, "fail_on_recompile")):
        tensors = normal(device, (2, 4, seq, 48), (2, 2, seq, 48), (2, 2, seq, 24), (4, seq, seq), (4,))
        with torch.compiler.set_stance(stance):
            torch.testing.assert_close(gradients(compiled, tensors), gradients(layer, tensors))


@pytest.mark.parametrize("mapped", [0, 3, 4], ids=["q", "bias", "sinks"])
@pytest.mark.parametrize("bias", [(2, 1, 20, 37), (4, 20, 37)], ids=str)
def test_gradients_under_vmap(device, bias, mapped):
    tensors = inputs(device, bias)[: max(4, mapped + 1)]
    tensors[mapped] = torch.stack([tensors[mapped], -tensors[mapped], 2 * tensors[mapped]])

    def each_gradient(function, tensors):
        def loss(*tensors):
            return function(*tensors)[..., ::3].float().sum()

        axes = tuple(0 if i == mapped else None for i in range(len(tensors)))
        return torch.vmap(torch.func.grad(loss, tuple(range(len(tensors)))), axes)(*tensors)

    for actual, wanted in zip(each_gradient(ours, tensors), each_gradient(formula, in_float64(tensors)), strict=True):
        assert_close(actual, wanted)


def test_the_operator_keeps_pytorchs_rules(cpu):
    q, k, v, bias, sinks = (t.requires_grad_() for t in inputs(cpu, (1, 4, 20, 37), dim_v=16))
    options = {"bias": bias, "softcap": 2.0, "sinks": sinks.detach().float().requires_grad_()}
    torch.library.opcheck(torch.ops.flashladder.attention, (q, k, v, 1, None, "stage2", True), options)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (lambda bias, sinks: {"bias": bias[:3]}, r"\[3, 20, 37\], but must broadcast to \[2, 4, 20, 37\]"),
        (lambda bias, sinks: {"bias": bias.int()}, "boolean or of floats"),
        (lambda bias, sinks: {"bias": bias.to("meta")}, "bias on meta"),
        (lambda bias, sinks: {"bias": bias, "kernel": "stage1"}, "bias"),
        (lambda bias, sinks: {"bias": bias, "fp8": True}, "FP8 takes no bias"),
        (lambda bias, sinks: {"sinks": sinks[:2]}, "with 4 heads"),
        (lambda bias, sinks: {"sinks": sinks.to("meta")}, "sinks on meta"),
        (lambda bias, sinks: {"sinks": sinks.requires_grad_(), "fp8": True}, "gradients are not supported in FP8"),
        (lambda bias, sinks: {"softcap": -1}, "softcap is -1"),
        (lambda bias, sinks: {"softcap": sinks[0].requires_grad_()}, "softcap requires a gradient"),
    ],
)
def test_refusals_name_the_cause(device, options, words):
    q, k, v, bias, sinks = inputs(device)
    with pytest.raises(Error, match=words):
        attention(q, k, v, **options(bias, sinks))
