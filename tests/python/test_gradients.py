"""Gradients, against PyTorch's in float64."""

from collections.abc import Iterator
from functools import partial

import pytest
import torch
from support import assert_close, assert_gradients, captured, exact, gradients, normal, qkv
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx

from flashladder import Error, attention, scaled_dot_product_attention


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("kernel", ["stage0", "stage1", "stage2", "stage3"])
def test_every_stage_is_differentiable(device: str, kernel: str, dtype: torch.dtype) -> None:
    inputs = normal(device, (2, 4, 40, 32), (2, 2, 72, 32), (2, 2, 72, 32), dtype=dtype)
    options = {"is_causal": True, "enable_gqa": True, "scale": 0.2}
    assert_gradients(partial(scaled_dot_product_attention, kernel=kernel, **options), partial(exact, **options), inputs)


@pytest.mark.parametrize("dim", [192, 256])
def test_wide_heads(device: str, dim: int) -> None:
    assert_gradients(scaled_dot_product_attention, exact, normal(device, *[(1, 2, 40, dim)] * 3))


def test_broadcast_transposed_and_misaligned_inputs(device: str) -> None:
    q, k, v = normal(device, (2, 40, 3, 32), (72, 32), (3, 72, 33))
    assert_gradients(scaled_dot_product_attention, exact, [q.transpose(1, 2), k, v[..., 1:]])


@pytest.mark.parametrize("kernel", ["stage0", "stage1", "stage2"])
def test_lse_is_differentiable(device: str, kernel: str) -> None:
    def ours(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        o, lse = attention(q, k, v, kernel=kernel, return_lse=True)
        return torch.cat([o, lse[..., None]], dim=-1)

    def theirs(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return torch.cat([exact(q, k, v), (q @ k.mT / 32**0.5).logsumexp(-1, keepdim=True)], dim=-1)

    assert_gradients(ours, theirs, qkv(device))


def test_sum_passes_a_do_with_stride_zero(device: str) -> None:
    q, k, v = qkv(device, 128, 128)
    attention(q.zero_(), k, v.requires_grad_(), causal=True).sum().backward()
    tail = (1 / torch.arange(128, 0, -1).double()).cumsum(0).flip(0)
    assert_close(v.grad, tail[:, None].expand(v.shape))


def test_rows_without_keys_and_keys_without_rows(device: str) -> None:
    dq, dk, dv = gradients(partial(attention, causal=True), qkv(device, 5, 2))
    assert not dq[:, :, :3].any()
    assert all(g.isfinite().all() and g.any() for g in (dq, dk, dv))
    assert not any(g.any() for lengths in ((0, 9), (9, 0)) for g in gradients(attention, qkv(device, *lengths)))


def test_autocast_gives_float32_gradients(device: str) -> None:
    inputs = qkv(device, dtype=torch.bfloat16)
    actual = gradients(torch.autocast(device, torch.bfloat16)(attention), [t.float() for t in inputs])
    torch.testing.assert_close(actual, tuple(g.float() for g in gradients(attention, inputs)), rtol=0, atol=0)


def test_compiles_to_one_graph(device: str) -> None:
    torch.compiler.reset()
    layer = partial(attention, causal=True)
    compiled = torch.compile(layer, fullgraph=True, dynamic=True)
    for seq in (20, 50):
        inputs = [t.transpose(1, 2) for t in normal(device, *[(2, seq, 3, 32)] * 3)]
        torch.testing.assert_close(gradients(compiled, inputs), gradients(layer, inputs), rtol=0, atol=0)


def test_a_trace_made_without_gradients_still_has_them(device: str) -> None:
    inputs = qkv(device)
    assert_gradients(make_fx(lambda q, k, v: attention(q, k, v))(*inputs), exact, inputs)


@pytest.fixture
def deterministic() -> Iterator[None]:
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


@pytest.mark.usefixtures("deterministic")
def test_pytorchs_switch_makes_the_bits_repeat(device: str) -> None:
    inputs = qkv(device, *((1024, 4096) if device == "cuda" else (32, 600)))
    first = gradients(attention, inputs)
    torch.testing.assert_close(gradients(attention, inputs), first, rtol=0, atol=0)

    # Stage 2's other mode always adds up dQ in another order, so this shows that the switch got through.
    stage2 = partial(attention, kernel="stage2")
    in_order = gradients(stage2, inputs)[0]
    assert gradients(stage2, inputs)[0].equal(in_order)
    torch.use_deterministic_algorithms(False)
    assert not gradients(stage2, inputs)[0].equal(in_order)


def test_replays_in_a_cuda_graph(cuda: str) -> None:
    q, k, v = qkv(cuda)
    d_o, d_lse = torch.zeros_like(q), q.new_zeros(q.shape[:3], dtype=torch.float32)
    arguments = (d_o, d_lse, q, k, v, *attention(q, k, v, return_lse=True), 0, None, "stage3")
    graph, replayed = captured(lambda: torch.ops.flashladder.attention_backward(*arguments))
    d_o.normal_()
    for _ in range(2):
        graph.replay()
    torch.testing.assert_close(replayed, torch.ops.flashladder.attention_backward(*arguments), rtol=0, atol=0)


def test_what_has_no_gradient_is_refused_by_the_forward_call(device: str) -> None:
    with pytest.raises(Error, match=r"gradients.*FP8"):
        attention(*(t.requires_grad_() for t in qkv(device, dtype=torch.float8_e4m3fn)))


def test_second_derivatives_are_refused(device: str) -> None:
    q, k, v = qkv(device)
    (dq,) = torch.autograd.grad(attention(q.requires_grad_(), k, v).sum(), q, create_graph=True)
    with pytest.raises(Error, match="second derivatives"):
        dq.sum().backward()


def test_the_operators_keep_pytorchs_rules(cpu: str) -> None:
    q, k, v = (t.requires_grad_() for t in qkv(cpu))
    torch.library.opcheck(torch.ops.flashladder.attention, (q, k, v, 1, None, "stage2", True))
