"""How torch.vmap maps the operators over one more axis."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

import torch
from torch import Tensor

from . import _backward, _operator
from ._operator import Argument, Options


def register() -> None:
    _operator.operator.register_vmap(partial(_map, _operator.operator, 3))
    _backward.operator.register_vmap(partial(_map, _backward.operator, 7))
    _operator.quantizer.register_vmap(_map_quantizer)


class _Info(Protocol):
    batch_size: int  # the length of the mapped axis


def _map(
    operator: Callable[..., tuple[Tensor, ...]],
    tensors: int,
    info: _Info,
    axes: tuple[int | None, ...],
    *inputs: Argument,
) -> tuple[tuple[Tensor, ...], int]:
    """The vmap rule of an operator that takes this many [batch, heads, ...] tensors and then the options."""
    count = info.batch_size
    stacks = [_mapped_axis_first(value, axis, count) for value, axis in zip(inputs, axes, strict=True)]
    options = Options(*stacks[tensors:])
    _, batch, _, seq_q, _ = stacks[0].shape
    # The mask of dropout depends on the batch index. Sinks, and a bias that the batch shares, have no such axis.
    if (
        options.seed is not None
        or options.sinks is not None
        or (options.bias is not None and options.bias.shape[1] != batch)
    ):
        calls = [operator(*(_element(s, i) for s in stacks)) for i in range(max(1, count))]
        return tuple(torch.stack(results)[:count] for results in zip(*calls, strict=True)), 0

    # Otherwise the mapped axis joins the batch.
    start, end = (_for_each_query(indices, batch, seq_q) for indices in (options.start, options.end))
    needs_bias = None if options.needs_bias is None else options.needs_bias.any().view(1, 1)
    stacks[tensors:] = options._replace(start=start, end=end, needs_bias=needs_bias)
    results = operator(*(s.flatten(0, 1) if isinstance(s, Tensor) else s for s in stacks))
    return tuple(r.unflatten(0, (count, batch if r.ndim > 1 else 0)) for r in results), 0


def _mapped_axis_first(value: Argument, axis: int | None, count: int) -> Argument:
    if not isinstance(value, Tensor):
        return value
    return value.expand(count, *value.shape) if axis is None else value.movedim(axis, 0)


def _element(stack: Argument, i: int) -> Argument:
    """An empty stack gives zeros, from which the results get their shapes."""
    if not isinstance(stack, Tensor):
        return stack
    return stack[i] if stack.shape[0] else stack.new_zeros(stack.shape[1:])


def _for_each_query(indices: Tensor | None, batch: int, seq_q: int) -> Tensor | None:
    if indices is None:
        return None
    count, *shape = indices.shape
    return indices.reshape(count, *[1] * (2 - len(shape)), *shape).expand(count, batch, seq_q)


def _map_quantizer(info: _Info, axes: tuple[int], tensor: Tensor) -> tuple[tuple[Tensor, ...], int]:
    stack = tensor.movedim(axes[0], 0)
    return tuple(r.unflatten(0, stack.shape[:2]) for r in _operator.quantizer(stack.flatten(0, 1))), 0
