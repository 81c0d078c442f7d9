"""Inputs, PyTorch's answer in float64, and ways to compare with it."""

import warnings
from collections.abc import Callable, Sequence

import pytest
import torch
from torch import Tensor
from torch.nn import functional


def jit_trace(function, example):
    if not hasattr(torch.jit, "trace"):
        pytest.skip("this PyTorch has no torch.jit.trace")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # it warns of every look at a shape
        return torch.jit.trace(function, example)


def normal(device: str, *shapes: tuple[int, ...], dtype: torch.dtype = torch.float16) -> list[Tensor]:
    return [torch.randn(shape).to(device, dtype) for shape in shapes]


def qkv(device: str, seq_q: int = 40, seq_k: int = 72, dtype: torch.dtype = torch.float16) -> list[Tensor]:
    return normal(device, (2, 2, seq_q, 32), (2, 2, seq_k, 32), (2, 2, seq_k, 32), dtype=dtype)


def uneven_heads(device: str) -> list[Tensor]:
    """Grouped heads, each with a magnitude of its own."""
    tensors = normal(device, (2, 4, 40, 32), (2, 2, 150, 32), (2, 2, 150, 32))
    return [t * torch.linspace(0.5, 2, 2 * t.shape[1]).view(2, -1, 1, 1).to(t) for t in tensors]


def exact(q: Tensor, k: Tensor, v: Tensor, **options: object) -> Tensor:
    return functional.scaled_dot_product_attention(*(t.cpu().double() for t in (q, k, v)), **options)


def assert_close(o: Tensor, expected: Tensor, roundoffs: float = 2) -> None:
    """Rounding P and rounding O each cost less than one unit roundoff in the norm."""
    assert o.shape == expected.shape
    assert (o.cpu() - expected).norm() <= roundoffs * torch.finfo(o.dtype).eps / 2 * expected.norm()


def gradients(function: Callable[..., Tensor], inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """For a dO that is the same in every type."""
    leaves = [t.detach().requires_grad_() for t in inputs]
    o = function(*leaves)
    d_o = torch.randn(o.shape, generator=torch.Generator().manual_seed(1)).bfloat16()
    return torch.autograd.grad(o, leaves, d_o.to(o))


def assert_gradients(ours: Callable[..., Tensor], theirs: Callable[..., Tensor], inputs: Sequence[Tensor]) -> None:
    expected = gradients(theirs, [t.cpu().double() for t in inputs])
    for actual, wanted in zip(gradients(ours, inputs), expected, strict=True):
        assert_close(actual, wanted)


def captured(work):
    """A CUDA graph of `work`, and what it returned."""
    work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = work()
    return graph, result
