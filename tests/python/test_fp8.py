"""quantize(), and attention() on what it gives."""

from collections.abc import Callable

import pytest
import torch
from support import exact, normal, qkv, uneven_heads
from torch import Tensor

from flashladder import Error, attention, quantize

FP8 = torch.float8_e4m3fn


def layer(q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    (q, q_descale), (k, k_descale), (v, v_descale) = quantize(q), quantize(k), quantize(v)
    return attention(q, k, v, causal=True, descale=(q_descale, k_descale, v_descale), return_lse=True)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("view", [torch.clone, lambda t: t.transpose(1, 2), lambda t: t[..., 1:33]])
def test_quantize_rounds_as_pytorch_does(hopper: str, dtype: torch.dtype, view: Callable[[Tensor], Tensor]) -> None:
    tensor = view(normal(hopper, (2, 3, 5, 48), dtype=dtype)[0])
    tensor[1, 2] = 0
    result, descale = (t.cpu() for t in quantize(tensor))
    expected = (tensor.cpu().double().abs().amax((2, 3)) / 448).float()
    expected[1, 2] = 1
    assert descale.equal(expected)
    assert result.dtype == FP8 and result.is_contiguous()
    assert result.float().equal((tensor.cpu() * descale.reciprocal()[..., None, None]).to(FP8).float())


def test_the_result_is_near_that_of_the_original_tensors(hopper: str) -> None:
    q, k, v = uneven_heads(hopper)
    expected = exact(q, k, v, attn_mask=torch.ones(40, 150).tril(110).bool(), enable_gqa=True)
    assert (layer(q, k, v)[0].cpu() - expected).norm() < 0.1 * expected.norm()


def test_descales_broadcast_and_default_to_one(hopper: str) -> None:
    q, k, v = (t.to(FP8) for t in qkv(hopper))
    ones, by_head = torch.ones(2, 2, device=hopper), torch.tensor([0.5, -2], device=hopper)
    assert attention(q, k, v).equal(attention(q, k, v, descale=(ones, ones, ones)))
    expected = attention(q, k, v, descale=(ones, ones / 4, ones * by_head))
    assert attention(q, k, v, descale=(None, 0.25, by_head.half())).equal(expected)
    assert attention(q.mT.contiguous().mT, k, v, descale=(1, ones[0, 0] / 4, (ones * by_head).T.contiguous().T)).equal(
        expected
    )


def test_compiles_to_one_graph(hopper: str) -> None:
    torch.compiler.reset()
    tensors = uneven_heads(hopper)
    torch.testing.assert_close(torch.compile(layer, fullgraph=True)(*tensors), layer(*tensors), rtol=0, atol=0)


def test_replays_in_a_cuda_graph(hopper: str) -> None:
    if hopper != "cuda":
        pytest.skip("the emulator has no streams")
    q, k, v = uneven_heads(hopper)
    layer(q, k, v)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        o, _ = layer(q, k, v)
    v.normal_(std=5)
    graph.replay()
    assert o.equal(layer(q, k, v)[0])


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda q, k, v: attention(q, k, v, kernel="stage2"), "does not take fp8"),
        (lambda q, k, v: attention(q, k, v.half()), "one type"),
        (lambda *t: attention(*(x[..., :24] for x in t)), "multiple of 16"),
        (lambda *t: attention(*t, descale=(1, 1)), "tuple of three"),
        (lambda *t: attention(*t, descale=(1, torch.inf, 1)), "descale of k.*finite"),
        (lambda q, k, v: attention(q, k, v, descale=(1, 1, torch.ones(3, device=q.device))), r"broadcast to \[2, 2\]"),
        (lambda *t: attention(*t, descale=(torch.ones(1, device="meta"), 1, 1)), "descale on meta"),
        (lambda q, k, v: quantize(q), "float16 or bfloat16"),
        (lambda q, k, v: quantize(q.half()[0]), "batch, heads"),
        (lambda q, k, v: quantize(q.half()[..., :24]), "multiple of 16"),
        (lambda q, k, v: quantize(q.half().requires_grad_()), "gradients"),
    ],
)
def test_refusals_name_the_cause(hopper: str, call: Callable[..., object], words: str) -> None:
    with pytest.raises(Error, match=words):
        call(*(t.to(FP8) for t in qkv(hopper)))


def test_negative_views_keep_their_sign(hopper):
    v, descale = quantize(torch._neg_view(torch.ones(1, 1, 1, 16, device=hopper).half()))
    assert (attention(v, v, v, descale=(descale, descale, torch._neg_view(-descale))) == -1).all()
