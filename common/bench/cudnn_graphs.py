"""What cuDNN has and PyTorch does not expose: FP8, windows, packing, a bias's gradient and the deterministic mode.

It needs the package nvidia-cudnn-frontend. All tensors are contiguous, and packed ones as [tokens, heads, dim].
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import cudnn
import torch
from torch import Tensor

from .problems import Problem

P_SCALE = 128  # where a row's largest P is rounded, as in our kernels
TYPES = {"fp16": cudnn.data_type.HALF, "bf16": cudnn.data_type.BFLOAT16, "fp8": cudnn.data_type.FP8_E4M3}
FP32, SCALAR = cudnn.data_type.FLOAT, (1, 1, 1, 1)

Shape = tuple[int, ...]
Node = Any  # a tensor of a graph


class _Graph:
    """One operation. Once built, it is called with its inputs and then its outputs, in the order of their making."""

    def __init__(self, problem: Problem) -> None:
        self.dtype, self.nodes, self.constants = TYPES[problem.dtype], list[Node](), dict[Node, Tensor]()
        self.cudnn = cudnn.pygraph(io_data_type=self.dtype, intermediate_data_type=FP32, compute_data_type=FP32)
        self.options: dict[str, object] = {"attn_scale": problem.dim**-0.5, "use_causal_mask": problem.causal}
        if problem.window:
            self.options["sliding_window_length"] = problem.window[0] + 1
        self.starts: Node | None = None  # of packed sequences, in elements
        if problem.packed:
            self.starts = self._constant([start * problem.heads * problem.dim for start in problem.boundaries])
            lengths = {name: self._constant(problem.packed) for name in ("seq_len_q", "seq_len_kv")}
            self.options |= {"use_padding_mask": True, **lengths}
        self.q: Shape = (*_rows(problem), problem.dim)
        self.k: Shape = (self.q[0], problem.kv_heads or problem.heads, problem.seq_k or self.q[2], problem.dim)
        self.v: Shape = (*self.k[:3], problem.dim_v or problem.dim)
        self.o: Shape = (*self.q[:3], self.v[3])
        self.bias: Shape = (1, problem.heads, self.q[2], self.k[2])
        self.lse: Shape = (*_rows(problem), 1)

    def _constant(self, values: Sequence[int]) -> Node:
        node = self.cudnn.tensor(dim=[len(values), 1, 1, 1], stride=[1] * 4, data_type=cudnn.data_type.INT32)
        self.constants[node] = torch.tensor(values, dtype=torch.int32, device="cuda")
        return node

    def _add(self, node: Node, shape: Shape, dtype: object) -> Node:
        _, heads, seq, dim = shape
        node.set_dim(list(shape)).set_data_type(dtype or self.dtype).set_stride([heads * seq * dim, seq * dim, dim, 1])
        if self.starts is not None and dtype is None:
            node.set_stride([heads * seq * dim, dim, heads * dim, 1]).set_ragged_offset(self.starts)
        self.nodes.append(node)
        return node

    def inputs(self, shapes: Sequence[Shape], dtype: object = None) -> list[Node]:
        return [self._add(self.cudnn.tensor(dim=list(shape), stride=[1] * 4), shape, dtype) for shape in shapes]

    def outputs(self, nodes: Sequence[Node], shapes: Sequence[Shape], dtype: object = None) -> None:
        for node, shape in zip(nodes, shapes, strict=True):
            self._add(node.set_output(True), shape, dtype)

    def build(self) -> Callable[..., object]:
        self.cudnn.build([cudnn.heur_mode.A])
        size = max(1, self.cudnn.get_workspace_size())
        return lambda *tensors: self.cudnn.execute(
            self.constants | dict(zip(self.nodes, tensors, strict=True)),
            torch.empty(size, dtype=torch.uint8, device="cuda"),
        )


def _rows(problem: Problem) -> Shape:
    """To cuDNN, packed sequences are a batch that is padded to the longest of them."""
    return len(problem.packed) or problem.batch, problem.heads, max(problem.packed, default=problem.seq)


def fp8_call(problem: Problem, descale: Sequence[Tensor]) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
    """It reads only the first head's descales. O is FP8 too, and has the descales of v."""
    graph = _Graph(problem)
    qkv, factors = graph.inputs([graph.q, graph.k, graph.k]), graph.inputs([SCALAR] * 6, FP32)
    o, _, *maxima = graph.cudnn.sdpa_fp8(*qkv, *factors, generate_stats=False, **graph.options)
    graph.outputs(maxima, [SCALAR] * 2, FP32)
    graph.outputs([o], [graph.q])
    run = graph.build()
    # V's descale, P's descale and scale, O's scale, and room for the largest P and O that it reports
    numbers = [torch.full(SCALAR, float(x), device="cuda") for x in (1, 1 / P_SCALE, P_SCALE, 1, 0, 0)]

    def call(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        run(q, k, v, *descale[:2], *numbers, result := torch.empty_like(q))
        return result

    return call


@cache
def _forward(problem: Problem) -> Callable[..., object]:
    graph = _Graph(problem)
    inputs = graph.inputs([graph.q, graph.k, graph.v])
    if problem.bias:
        [graph.options["bias"]] = graph.inputs([graph.bias])
    o, lse = graph.cudnn.sdpa(*inputs, generate_stats=True, **graph.options)
    graph.outputs([o], [graph.o])
    graph.outputs([lse], [graph.lse], FP32)
    return graph.build()


@cache
def _backward(problem: Problem) -> Callable[..., object]:
    graph = _Graph(problem)
    inputs = graph.inputs([graph.q, graph.k, graph.v, graph.o, graph.o]) + graph.inputs([graph.lse], FP32)
    if problem.bias:  # it takes the tensor for the gradient as an argument
        graph.options["bias"], graph.options["dBias"] = graph.inputs([graph.bias] * 2)
    gradients = graph.cudnn.sdpa_backward(*inputs, use_deterministic_algorithm=problem.deterministic, **graph.options)
    graph.outputs(gradients, [graph.q, graph.k, graph.v])
    return graph.build()


class Attention(torch.autograd.Function):
    """In 16 bits."""

    @staticmethod
    def forward(context: Any, problem: Problem, bias: Tensor | None, q: Tensor, k: Tensor, v: Tensor) -> Tensor:  # noqa: ANN401
        o = q.new_empty(*q.shape[:3], problem.dim_v) if problem.dim_v else torch.empty_like(q)
        lse, biases = q.new_empty(_rows(problem), dtype=torch.float32), [] if bias is None else [bias]
        _forward(problem)(q, k, v, *biases, o, lse)
        context.problem = problem
        context.save_for_backward(q, k, v, o, lse, *biases)
        return o

    @staticmethod
    def backward(context: Any, d_o: Tensor) -> tuple[Tensor | None, ...]:  # noqa: ANN401
        q, k, v, o, lse, *biases = context.saved_tensors
        gradients, d_biases = ([torch.empty_like(t) for t in tensors] for tensors in ((q, k, v), biases))
        _backward(context.problem)(q, k, v, o, d_o, lse, *biases, *d_biases, *gradients)
        return None, d_biases[0] if biases else None, *gradients
