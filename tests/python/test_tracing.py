"""torch.compile and PyTorch's other ways to record a program."""

import pytest
import torch
from support import jit_trace, normal, qkv
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx

from flashladder import attention, scaled_dot_product_attention


def layer(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, ...]:
    q, k, v = (t.transpose(1, 2) for t in (q, k, v))
    o, lse = attention(q, k, v, causal=True, kernel="stage0", return_lse=True)
    return o.transpose(1, 2), lse, scaled_dot_product_attention(o[0], k[0], v[0], is_causal=True, scale=0.5)


def inputs(device: str, seq: int) -> list[Tensor]:
    return normal(device, *[(2, seq, 3, 32)] * 3)


def assert_same(actual: tuple[Tensor, ...], expected: tuple[Tensor, ...]) -> None:
    torch.testing.assert_close(actual, expected, rtol=0, atol=0, check_stride=True)


def test_compiles_to_one_graph_for_any_length(device: str) -> None:
    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True, dynamic=True)
    for seq, stance in ((20, "default"), (50, "fail_on_recompile")):
        tensors = inputs(device, seq)
        with torch.compiler.set_stance(stance):
            assert_same(compiled(*tensors), layer(*tensors))


def test_compiles_to_cuda_graphs(cuda: str) -> None:
    torch.compiler.reset()
    compiled = torch.compile(layer, fullgraph=True, mode="reduce-overhead")
    for _ in range(3):  # it warms up, records and replays
        tensors = inputs(cuda, 50)
        assert_same(compiled(*tensors), layer(*tensors))


@pytest.mark.parametrize("trace", [lambda f, example: make_fx(f)(*example), jit_trace], ids=["make_fx", "jit"])
def test_traces_hold_the_call(device: str, trace) -> None:
    example, other = inputs(device, 20), inputs(device, 20)
    assert_same(trace(layer, example)(*other), layer(*other))


def test_the_operator_keeps_pytorchs_rules(cpu: str) -> None:
    q, k, v = (t.transpose(1, 2) for t in inputs(cpu, 20))
    torch.library.opcheck(torch.ops.flashladder.attention, (q, k, v, 1, None, "stage2", True))


def test_meta_tensors_give_shapes() -> None:
    o, lse = attention(*qkv("meta"), return_lse=True)
    assert (o.shape, lse.shape, o.is_meta) == ((2, 2, 40, 32), (2, 2, 40), True)
