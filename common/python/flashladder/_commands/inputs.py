"""The problems of ./run peers, and their q, k and v."""

from dataclasses import dataclass
from importlib.util import find_spec
from math import prod
from pathlib import Path
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from .._attention import quantize
from .._kernels import DTYPES
from .._native import Error
from .report import first_line

PEAKED_FACTOR = 6  # on Q, so that a row's maximum keeps rising by large steps
OUTLIER_SCORE = 300  # so far above the rest that a deferred maximum overflows
SELF_FACTOR = 3  # on Q = K, so that at dim 128 a row's own key is about 100 above the rest
RISE = 128  # of the scores, every 64 keys
SHIFTED_MEAN = 2  # of V, so that a long sum grows until a narrow accumulator drops what is added to it
NAMES = [("q", "query"), ("k", "key"), ("v", "value")]


@dataclass(frozen=True)
class Problem:
    batch: int
    heads: int
    seq: int
    dim: int
    causal: bool
    dtype: str
    backward: bool = False
    inputs: Literal["normal", "peaked", "outlier", "self", "scattered", "rising", "shifted", "file"] = "normal"
    file: str | None = None
    kv_heads: int | None = None  # if not `heads`
    seq_k: int | None = None  # if not `seq`
    model: str | None = None  # that has this shape

    @property
    def k_shape(self) -> tuple[int, int, int, int]:
        return self.batch, self.kv_heads or self.heads, self.seq_k or self.seq, self.dim

    @property
    def flops(self) -> float:
        products = 5 if self.backward else 2
        return (
            2 * products * self.batch * self.heads * self.seq * self.k_shape[2] * self.dim / (2 if self.causal else 1)
        )

    @property
    def input_bytes(self) -> int:
        return (self.batch * self.heads * self.seq * self.dim + 2 * prod(self.k_shape)) * DTYPES[self.dtype].itemsize


class Inputs(NamedTuple):
    q: Tensor
    k: Tensor
    v: Tensor
    descale: tuple[Tensor, Tensor, Tensor] | None = None  # in FP8
    d_o: Tensor | None = None  # for the backward pass


def make_inputs(problem: Problem, generator: torch.Generator) -> Inputs:
    q, k, v = _in_16_bits(problem, generator)
    if problem.backward:
        return Inputs(q, k, v, d_o=torch.empty_like(q).normal_(generator=generator))
    if problem.dtype != "fp8":
        return Inputs(q, k, v)
    (q, q_descale), (k, k_descale), (v, v_descale) = map(_quantized, (q, k, v))
    return Inputs(q, k, v, (q_descale, k_descale, v_descale))


def _quantized(tensor: Tensor) -> tuple[Tensor, Tensor]:
    """All heads get the same descale, because cuDNN takes only one."""
    values, descale = quantize(tensor.reshape(1, 1, -1, tensor.size(-1)))
    return values.view(tensor.shape), descale.expand(tensor.shape[:2]).contiguous()


def _in_16_bits(problem: Problem, generator: torch.Generator) -> list[Tensor]:
    if problem.file is not None:
        saved = read_file(problem.file, problem.dtype)
        return [t.to(generator.device).repeat(problem.batch // len(t), 1, 1, 1) for t in saved]

    dtype = DTYPES["bf16" if problem.dtype == "fp8" else problem.dtype]
    shapes = [(problem.batch, problem.heads, problem.seq, problem.dim), problem.k_shape, problem.k_shape]
    q, k, v = (torch.randn(shape, generator=generator, dtype=dtype, device=generator.device) for shape in shapes)
    if problem.inputs == "peaked":
        q *= PEAKED_FACTOR
    elif problem.inputs == "shifted":
        v += SHIFTED_MEAN
    elif problem.inputs == "outlier":  # through the first channel, which every query has and only the middle key
        k[..., 0] = 0
        q[..., 0] = k[..., problem.seq // 2, 0] = (OUTLIER_SCORE * problem.dim**0.5) ** 0.5
    elif problem.inputs in ("self", "scattered"):
        q *= SELF_FACTOR
        order = torch.randperm(problem.seq, generator=generator, device=generator.device)
        k = q.clone() if problem.inputs == "self" else q.index_select(2, order)
    elif problem.inputs == "rising":
        q[..., 0] = problem.dim**0.5
        k[..., 0] = torch.arange(problem.seq, device=k.device) // 64 * RISE
    return [q, k, v]


def read_file(path: str, dtype: str) -> list[Tensor]:
    """q, k and v in 16 bits, all [batch, heads, seq, dim]: grouped heads are repeated, so any peer takes them."""
    saved = _load(path)
    q, k, v = (t[(None,) * (4 - t.ndim)] for t in saved)
    fits = q.ndim == 4 and k.shape == v.shape and len(q) == len(k) and q.shape[2:] == k.shape[2:]
    if not fits or min(t.ndim for t in saved) < 2 or 0 in q.shape + k.shape or q.shape[1] % k.shape[1]:
        raise Error(
            f"{path}: q, k and v are {', '.join(str(list(t.shape)) for t in saved)}; peers takes "
            "[batch, heads, seq, dim], none empty, all alike but that the heads of k and v may divide those of q"
        )
    if dtype == "fp8":  # what the quantiser starts from
        dtype = "fp16" if all(t.dtype == torch.float16 for t in saved) else "bf16"
    rounded = [t.to(DTYPES[dtype]) for t in (q, k, v)]
    if not all(t.isfinite().all() for t in rounded):
        raise Error(f"{path}: a value is NaN, infinite, or too large for {dtype}")
    return [t.repeat_interleave(q.shape[1] // t.shape[1], dim=1) for t in rounded]


def _load(path: str) -> list[Tensor]:
    if find_spec("safetensors") is None:
        raise Error("--input needs safetensors: pip install safetensors")
    from safetensors import SafetensorError, safe_open

    if not Path(path).is_file():
        raise Error(f"there is no file at '{path}'")
    try:
        with safe_open(path, framework="pt") as file:
            stored = file.keys()
            found = [[file.get_tensor(name) for name in stored if name.lower() in names] for names in NAMES]
    except SafetensorError as error:
        raise Error(f"{path}: peers takes safetensors, and cannot read this as such: {first_line(error)}") from None
    for names, tensors in zip(NAMES, found, strict=True):
        if len(tensors) != 1:
            raise Error(f"{path}: needs one tensor named {' or '.join(names)}, and has {len(tensors)}")
        if not tensors[0].is_floating_point() or tensors[0].itemsize < 2:
            raise Error(f"{path}: {names[0]} is {tensors[0].dtype}, not float16, bfloat16, float32 or float64")
    return [tensors[0] for tensors in found]
