"""Boolean masks as key ranges, and the refusal of a mask that has none."""

import torch
from torch import Tensor

from ._native import Error
from ._operator import is_traced


def key_range_of(mask: Tensor, refusal: str) -> tuple[Tensor, Tensor]:
    """The int32 start and end of each row of a boolean [..., keys]. Refuses a mask whose keys are not adjacent."""
    start, end, has_no_gap = outline(mask)
    return checked(start, has_no_gap, refusal), end


def outline(mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's first key, the key after its last, and whether all rows see every key between the two."""
    keys = mask.shape[-1]
    if keys == 0:
        nothing = mask.sum(-1, dtype=torch.int32)
        return nothing, nothing, mask.all()
    sees = mask.to(torch.uint8)  # argmax takes no bool. Of equal values it gives the first.
    start = sees.argmax(-1).int()
    end = torch.where(mask.any(-1), keys - sees.flip(-1).argmax(-1), 0).int()
    return start, end, (mask_of(start, end, keys) == mask).all()


def mask_of(start: Tensor, end: Tensor, keys: int) -> Tensor:
    key = torch.arange(keys, dtype=torch.int32, device=start.device)
    return (start[..., None] <= key) & (key < end[..., None])


def checked(tensor: Tensor, condition: Tensor, refusal: str) -> Tensor:
    """`tensor`, if every element of `condition` is true.

    A trace holds the check as an operator, so it is made again in every run. The result passes through that operator
    so that no compiler can remove it as unused.
    """
    if is_traced(condition):
        result: Tensor = _check_operator(tensor, condition, refusal)
        return result
    _check(condition, refusal)
    return tensor


def _check(condition: Tensor, refusal: str) -> None:
    if condition.is_cuda and torch.cuda.is_current_stream_capturing():
        torch._assert_async(condition.all(), refusal)  # no Python runs in a replay, so the GPU must stop it
    elif not condition.all():
        raise Error(refusal)


@torch.library.custom_op("flashladder::checked", mutates_args=())
def _check_operator(tensor: Tensor, condition: Tensor, refusal: str) -> Tensor:
    _check(condition, refusal)
    return tensor.clone()


_check_operator.register_fake(lambda tensor, condition, refusal: torch.empty_like(tensor))
_check_operator.register_vmap(lambda info, axes, *arguments: (_check_operator(*arguments), axes[0]))
