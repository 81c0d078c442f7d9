"""The problems of each table of ./run peers. The harness makes their inputs."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from flashladder import Error

from . import _harness


@dataclass(frozen=True)
class Problem:
    batch: int
    heads: int
    seq: int
    dim: int
    causal: bool
    dtype: str = "fp16"
    backward: bool = False
    inputs: str = "normal"  # or "file", or a name that change_inputs() in hard_inputs.h knows
    file: str | None = None
    kv_heads: int | None = None  # if not `heads`
    seq_k: int | None = None  # if not `seq`
    model: str | None = None  # that has this shape
    layout: str = "bhsd"  # of the file; empty in a request that does not say
    tensors: tuple[str, ...] = ()  # the names of q, k and v in the file
    window: tuple[int, int] | None = None
    packed: tuple[int, ...] = ()  # the lengths of the sequences that make up `seq`
    dropout: float = 0
    cuda_graph: bool = False
    deterministic: bool = False  # of the backward pass
    quantising: bool = False  # our kernels are called with fp8=True
    bias: bool = False  # [1, heads, seq, seq], and a backward pass makes its gradient
    softcap: float = 0
    sinks: bool = False
    dim_v: int | None = None  # if not `dim`

    @property
    def features(self) -> set[str]:
        """What only some peers have."""
        used = {name for name in ("bias", "softcap", "sinks", "dim_v") if getattr(self, name)}
        return used | {"d_bias"} if self.bias and self.backward else used

    @property
    def boundaries(self) -> list[int]:
        """Where each packed sequence starts, and where the last one ends."""
        return [0, *accumulate(self.packed)]

    @property
    def key_range(self) -> tuple[list[int], list[int]]:
        """The start and the end for each query; empty if nothing is packed."""
        ranges = [(start, end) for start, end in pairwise(self.boundaries) for _ in range(start, end)]
        return [start for start, _ in ranges], [end for _, end in ranges]


Sizes = Sequence[int]  # the values of --dim, or of --seq, which may be empty

# One layer of each. The batch is one that keeps an H100 busy for 0.1 ms or more.
SHORT_MODELS = [
    Problem(4096, 8, 16, 40, False, model="AnimateDiff, across frames"),
    Problem(2048, 6, 49, 32, False, model="Swin-T"),
    Problem(512, 12, 50, 64, False, model="ViT-B/32"),
    Problem(1024, 8, 77, 64, True, model="CLIP text"),
    Problem(32, 8, 4096, 40, False, seq_k=77, model="Stable Diffusion 1.5, to its text"),
    Problem(512, 12, 128, 32, False, model="MiniLM"),
    Problem(256, 12, 128, 64, False, model="BERT base"),
    Problem(512, 8, 144, 32, False, model="Swin-B at 384 pixels"),
    Problem(128, 12, 197, 64, False, model="ViT-B/16"),
    Problem(128, 16, 256, 72, False, model="DiT-XL/2"),
    Problem(64, 16, 257, 64, False, model="ViT-L/14"),
    Problem(64, 16, 257, 80, False, model="ViT-H/14"),
]
LONG_MODELS = [
    Problem(64, 12, 512, 64, False, model="BERT base"),
    Problem(32, 16, 729, 72, False, model="SigLIP so400m"),
    Problem(16, 20, 1500, 64, False, model="Whisper large"),
    Problem(8, 8, 4096, 40, False, model="Stable Diffusion 1.5"),
    Problem(1, 24, 4608, 128, False, model="FLUX.1"),
    Problem(8, 32, 1500, 64, True, kv_heads=8, model="Llama 3.2 1B"),
    Problem(4, 32, 2048, 96, True, model="Phi-3 mini"),
    Problem(4, 32, 2048, 128, True, kv_heads=8, model="Llama 3 8B"),
]
FORWARD_FEATURES = [
    Problem(2, 16, 4096, 256, True, kv_heads=8, softcap=50, model="Gemma 2 9B"),
    Problem(2, 32, 4096, 128, True, kv_heads=16, softcap=50, model="Gemma 2 27B"),
    Problem(2, 64, 4096, 64, True, kv_heads=8, sinks=True, model="gpt-oss"),
    Problem(2, 64, 4096, 64, True, kv_heads=8, sinks=True, window=(127, 0), model="gpt-oss, window of 128"),
]
TRAINED_FEATURES = [
    Problem(1, 128, 4096, 192, True, dim_v=128, model="DeepSeek-V3"),
    Problem(64, 12, 512, 64, False, bias=True, model="T5 base"),
    Problem(512, 8, 144, 32, False, bias=True, model="Swin-B at 384 pixels"),
    Problem(2048, 6, 49, 32, False, bias=True, model="Swin-T"),
    Problem(128, 12, 197, 64, False, bias=True, model="BEiT base"),
]
THREE_LENGTHS = [1024, 4096, 16384]
WINDOWS = [1024, 4096]  # keys, with the query's own
SHORTEST_PACKED, LONGEST_PACKED = 64, 4096
DECODE_LENGTHS = {1: [1024, 4096, 16384, 131072], 8: [1024, 4096, 32768], 64: [1024, 4096]}  # for each batch


def grid(dtype: str, dims: Sizes, lengths: Sizes) -> list[Problem]:
    return [Problem(*cell, dtype) for cell in _harness.paper_grid(dims, lengths)]


def host(dtype: str, _: Sizes, __: Sizes) -> list[Problem]:
    return [] if dtype == "fp8" else [Problem(1, 2, 64, 64, False, dtype)]


def long(dtype: str, _: Sizes, lengths: Sizes) -> list[Problem]:
    return [Problem(1, 16, seq, 128, True, dtype) for seq in lengths or [2048, 8192, 32768, 131072]]


def headline(dtype: str, dims: Sizes, lengths: Sizes) -> list[Problem]:
    return [problem for problem in grid(dtype, dims, lengths or [16384]) if not problem.causal]


def quantising(dtype: str, dims: Sizes, lengths: Sizes) -> list[Problem]:
    cells = [] if dtype == "fp8" else grid(dtype, dims, lengths or THREE_LENGTHS)
    return [replace(problem, quantising=True) for problem in cells]


def _in_type(shapes: Sequence[Problem], dtype: str) -> list[Problem]:
    return [replace(problem, dtype=dtype) for problem in shapes if dtype != "fp8" or problem.dim % 16 == 0]


def models(dtype: str, _: Sizes, __: Sizes) -> list[Problem]:
    return _in_type(LONG_MODELS, dtype)


def short(dtype: str, _: Sizes, __: Sizes) -> list[Problem]:
    shapes = _in_type(SHORT_MODELS, dtype)
    return shapes + [replace(problem, backward=True) for problem in shapes if dtype != "fp8"]


def features(dtype: str, _: Sizes, __: Sizes) -> list[Problem]:
    shapes = [*FORWARD_FEATURES, *TRAINED_FEATURES, *(replace(each, backward=True) for each in TRAINED_FEATURES)]
    return [] if dtype == "fp8" else _in_type(shapes, dtype)


def inputs(dtype: str, dims: Sizes, lengths: Sizes) -> list[Problem]:
    usual_lengths = dict.fromkeys(["outlier", "self", "scattered", "rising"], 8192)
    usual_lengths |= {"shifted": 131072} if dtype == "fp8" else {}
    return [replace(problem, inputs="peaked") for problem in grid(dtype, dims, lengths or [4096, 16384])] + [
        replace(problem, inputs=kind)
        for kind, seq in usual_lengths.items()
        for problem in grid(dtype, [128], lengths or [seq])
        if not problem.causal
    ]


def window(dtype: str, dims: Sizes, lengths: Sizes) -> list[Problem]:
    """Each plain causal problem, and then the same with each window."""
    plain = [problem for problem in grid(dtype, dims, lengths or [16384]) if problem.causal]
    return [replace(problem, window=(keys - 1, 0) if keys else None) for problem in plain for keys in [0, *WINDOWS]]


def packed(dtype: str, dims: Sizes, lengths: Sizes) -> list[Problem]:
    return [replace(p, batch=1, packed=_packed_lengths(p.seq)) for p in grid(dtype, dims, lengths or [16384])]


def _packed_lengths(tokens: int) -> tuple[int, ...]:
    """Their logarithms are uniform, so there are many short sequences and a few long ones."""
    draws, lengths = random.Random(0), []
    while tokens > 0:
        length = round(SHORTEST_PACKED * (LONGEST_PACKED / SHORTEST_PACKED) ** draws.random())
        lengths.append(length if tokens - length >= SHORTEST_PACKED else tokens)
        tokens -= lengths[-1]
    return tuple(lengths)


def dropout(dtype: str, dims: Sizes, lengths: Sizes) -> list[Problem]:
    cells = [] if dtype == "fp8" else grid(dtype, dims, lengths or THREE_LENGTHS)
    return [replace(problem, dropout=0.1, backward=backward) for backward in (False, True) for problem in cells]


def deterministic(dtype: str, dims: Sizes, lengths: Sizes) -> list[Problem]:
    cells = [] if dtype == "fp8" else grid(dtype, dims, lengths or THREE_LENGTHS)
    return [replace(problem, backward=True, deterministic=True) for problem in cells]


def decode(dtype: str, _: Sizes, lengths: Sizes) -> list[Problem]:
    """One new token in a layer of Llama 3 8B."""
    return [
        Problem(batch, 32, 1, 128, False, dtype, kv_heads=8, seq_k=keys, cuda_graph=True)
        for batch, usual in DECODE_LENGTHS.items()
        for keys in lengths or usual
    ]


def from_file(request: Problem) -> tuple[Problem, list[str]]:
    """Fills in the sizes, and gives the notes on the file.

    One layer seldom fills a card, so its batch is repeated as often as fits in a problem of the grid. Grouped heads
    are repeated too, so that every peer takes them.
    """
    batch, heads, seq, seq_k, dim, notes = _harness.describe_file(request)
    if request.causal and seq != seq_k:
        raise Error(f"{request.file} has {seq} queries and {seq_k} keys, and there the peers' causal masks differ")
    full = grid(request.dtype, [64], [])[0]
    batch *= max(1, full.batch * full.heads * full.seq * full.dim // (batch * heads * max(seq, seq_k) * dim))
    problem = replace(request, batch=batch, heads=heads, seq=seq, dim=dim, seq_k=seq_k if seq_k != seq else None)
    return replace(problem, layout=request.layout or "bhsd"), notes
