"""Masks as key ranges, which are fast, and as a bias where ranges cannot say the same."""

from typing import NamedTuple

import torch
from torch import Tensor

from ._operator import is_traced, require

HIDDEN = torch.finfo(torch.float16).min  # beside a key that gets 0, one that gets this or less has no weight


class Visible(NamedTuple):
    """What the queries see."""

    start: Tensor | None = None  # int32 that broadcasts to [batch, seq_q]
    end: Tensor | None = None
    bias: Tensor | None = None  # broadcasts to [batch, heads, seq_q, seq_k]
    needs_bias: Tensor | None = None  # one bool. If it is false, the ranges alone have the same effect.

    def within(self, start: Tensor, end: Tensor) -> "Visible":
        if self.start is not None and self.end is not None:
            start, end = start.maximum(self.start), end.minimum(self.end)
        return Visible(start, end, self.bias, self.needs_bias)


def visible_through(mask: Tensor, keys: int, prefer_ranges: bool) -> Visible:
    """The mask has four axes, and is boolean or is added to the scores. The host never reads it."""
    if mask.stride(1) == 0 and not (is_traced(mask) or mask.requires_grad):  # a trace may later get one for each head
        mask = mask[:, :1]
    # To search a mask for each head and query takes longer than the ranges would save.
    if (mask.requires_grad and torch.is_grad_enabled()) or (min(mask.shape[1:3]) > 1 and not prefer_ranges):
        return Visible(bias=mask)
    start, end, needs_bias = outline(mask.detach().expand(-1, -1, -1, keys))
    return Visible(start, end, mask, needs_bias)


def outline(mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each query's first key in any head, the key after its last, and whether the mask says more than these two."""
    sees = unchanged = mask
    if mask.is_floating_point():  # a row of HIDDEN alone is not hidden, as the softmax cancels what all its keys get
        unchanged = mask == 0
        sees = ~(mask.isneginf() | ((mask <= HIDDEN) & unchanged.any(-1, keepdim=True)))
    sees, keys = sees[:, 0] if sees.shape[1] == 1 else sees.any(1), mask.shape[-1]
    if keys == 0:
        return sees.sum(-1, dtype=torch.int32), sees.sum(-1, dtype=torch.int32), sees.any()
    ones = sees.to(torch.uint8)  # argmax takes no bool. Of equal values it gives the first.
    start = ones.argmax(-1).int()
    end = torch.where(sees.any(-1), keys - ones.flip(-1).argmax(-1), 0).int()
    return start, end, (mask_of(start, end, keys) != unchanged).any()


def mask_of(start: Tensor, end: Tensor, keys: int) -> Tensor:
    """[batch, 1, seq_q, keys]"""
    key = torch.arange(keys, dtype=torch.int32, device=start.device)
    return (start[:, None, :, None] <= key) & (key < end[:, None, :, None])


def checked(tensor: Tensor, condition: Tensor, refusal: str) -> Tensor:
    """`tensor`, if every element of `condition` is true.

    A trace holds the check as an operator, so it is made again in every run. The result passes through that operator
    so that no compiler can remove it as unused.
    """
    if is_traced(condition):
        result: Tensor = _check_operator(tensor, condition, refusal)
        return result
    require(condition, refusal)
    return tensor


@torch.library.custom_op("flashladder::checked", mutates_args=())
def _check_operator(tensor: Tensor, condition: Tensor, refusal: str) -> Tensor:
    require(condition, refusal)
    return tensor.clone()


_check_operator.register_fake(lambda tensor, condition, refusal: torch.empty_like(tensor))
_check_operator.register_vmap(lambda info, axes, *arguments: (_check_operator(*arguments), axes[0]))
