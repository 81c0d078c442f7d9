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
    if options.seed is not None and count > 0:  # the mask depends on the batch index, so each needs a call of its own
        calls = [operator(*(s[i] if isinstance(s, Tensor) else s for s in stacks)) for i in range(count)]
        return tuple(map(torch.stack, zip(*calls, strict=True))), 0

    # Otherwise the mapped axis joins the batch.
    _, batch, _, seq_q, _ = stacks[0].shape
    start, end = (_for_each_query(indices, batch, seq_q) for indices in (options.start, options.end))
    stacks[tensors:] = options._replace(start=start, end=end)
    results = operator(*(s.flatten(0, 1) if isinstance(s, Tensor) else s for s in stacks))
    return tuple(r.unflatten(0, (count, batch if r.ndim > 1 else 0)) for r in results), 0


def _mapped_axis_first(value: Argument, axis: int | None, count: int) -> Argument:
    if not isinstance(value, Tensor):
        return value
    return value.expand(count, *value.shape) if axis is None else value.movedim(axis, 0)


def _for_each_query(indices: Tensor | None, batch: int, seq_q: int) -> Tensor | None:
    if indices is None:
        return None
    count, *shape = indices.shape
    return indices.reshape(count, *[1] * (2 - len(shape)), *shape).expand(count, batch, seq_q)


def _map_quantizer(info: _Info, axes: tuple[int], tensor: Tensor) -> tuple[tuple[Tensor, ...], int]:
    stack = tensor.movedim(axes[0], 0)
    return tuple(r.unflatten(0, stack.shape[:2]) for r in _operator.quantizer(stack.flatten(0, 1))), 0
