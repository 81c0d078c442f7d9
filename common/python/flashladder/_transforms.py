"""Attention under torch.func, which cannot use an operator's own gradient rule and needs a Function for each pass."""

import torch
from torch import Tensor
from torch._C._functorch import TransformType, get_interpreter_stack

from . import _backward, _operator
from ._native import Error
from ._operator import Argument


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]  # Dynamo cannot follow a Function under torch.func
def attend(*arguments: Argument) -> tuple[Tensor, Tensor]:
    transforms = {level.key() for level in get_interpreter_stack() or ()}
    if TransformType.Functionalize not in transforms:
        o, lse = _Attention.apply(*arguments)  # type: ignore[no-untyped-call, unused-ignore]
    elif TransformType.Grad not in transforms:  # PyTorch cannot functionalize a Function
        o, lse = _operator.operator(*arguments)
    else:
        raise Error("torch.func cannot both functionalize and differentiate attention; use torch.autograd.grad")
    return o, lse


class _Attention(torch.autograd.Function):
    generate_vmap_rule = True
    setup_context = staticmethod(_backward.remember)

    @staticmethod
    def forward(*arguments: Argument) -> object:
        return _operator.operator(*arguments)

    @staticmethod
    def backward(ctx: _backward.Context, *d_outputs: Tensor) -> object:
        return _backward.differentiate(_AttentionBackward.apply, ctx, *d_outputs)


class _AttentionBackward(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(*arguments: Argument) -> object:
        return _backward.operator(*arguments)

    @staticmethod
    def setup_context(ctx: object, inputs: object, output: object) -> None:
        """There is no gradient to save anything for."""

    @staticmethod
    def backward(ctx: object, *d_outputs: Tensor) -> object:
        _backward.refuse_second_derivative()
