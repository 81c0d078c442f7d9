"""The mask that Transformers makes at the start of a forward pass, turned into key ranges once for all layers.

Transformers describes padding, windows, caches and packing by one function of (batch, head, query, key). The ranges are
read from that function's values, so no kind of mask needs code of its own here. A mask with a gap is also a bias.
"""

from typing import NoReturn, cast

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only
from transformers import masking_utils

from ._masks import Visible, mask_of, outline
from ._native import Error
from ._operator import Argument, is_traced

BAND = 2**26  # elements of a mask that exist at one time


def make_mask(**request: Argument) -> Tensor | None:
    """What "sdpa" would get: None, or a boolean [batch, 1, seq_q, seq_k]. It also has what visible_in() reads."""
    if _needs_no_mask(request):
        return None
    request |= {"allow_is_causal_skip": False, "allow_is_bidirectional_skip": False}
    if is_traced(torch.empty(0)) or (torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing()):
        mask: Argument = _watched(masking_utils.sdpa_mask(**request))  # only a run will show if it has a gap
        mask.key_start, mask.key_end, mask.needs_bias = outline(mask)
        return cast(Tensor, mask)

    queries, keys, first = request["q_length"], request["kv_length"], request.get("q_offset", 0)
    rows = max(1, BAND // max(1, request["batch_size"] * keys))
    bands = (
        masking_utils.sdpa_mask(**request | {"q_length": min(rows, queries - row), "q_offset": first + row})
        for row in range(0, max(1, queries), rows)
    )
    starts, ends, gaps = zip(*map(outline, bands), strict=True)
    if not torch.stack(gaps).any():
        return RangeMask(torch.cat(starts, 1), torch.cat(ends, 1), keys)
    mask = masking_utils.sdpa_mask(**request)
    mask.has_gap = True
    return cast(Tensor, mask)


def _needs_no_mask(request: dict[str, Argument]) -> bool:
    # Transformers never leaves a mask out of a trace, but these two cases depend on no tensor.
    if request.get("attention_mask") is None:
        function = request.get("mask_function")
        if function is masking_utils.bidirectional_mask_function and request.get("allow_is_bidirectional_skip"):
            return True
        causal = function is masking_utils.causal_mask_function and request.get("allow_is_causal_skip", True)
        if causal and request["q_length"] == request["kv_length"]:
            return True
    # Transformers decides without calling the function. One that is the same for all queries saves it a whole mask.
    return masking_utils.sdpa_mask(**request | {"mask_function": _every_key, "use_vmap": False}) is None


def _every_key(batch: Tensor, head: Tensor, query: Tensor, key: Tensor) -> Tensor:
    return key >= 0


def visible_in(mask: Argument, keys: int) -> Visible | None:
    """For a mask from make_mask(). None for a mask that the model or the user made."""
    if hasattr(mask, "has_gap"):
        return Visible(bias=mask)
    if not hasattr(mask, "key_start") or mask.shape[-1] != keys:
        return None
    if not isinstance(mask, RangeMask):
        start, end, needs_bias = _present_outline(mask, mask.key_start, mask.key_end, mask.needs_bias)
        return Visible(start, end, mask, needs_bias)
    if mask.whole is None:
        return Visible(*_unchanged_range(mask, mask.key_start, mask.key_end))
    start, end, needs_bias = outline(mask.whole)
    return Visible(start, end, mask.whole, needs_bias)


# Dynamo cannot tell whether a tensor was changed. So it leaves these three functions to the next stage of the compiler.


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _watched(mask: Tensor) -> Tensor:
    if type(mask) is Tensor and torch._C._len_torch_dispatch_stack():  # as in FlopCounterMode
        return mask  # its owner could change its .data, which leaves no sign
    with torch.inference_mode(False):  # an inference tensor has no _version
        mask = mask.clone()
    mask.first_version = mask._version  # type: ignore[attr-defined]  # another graph does not see this attribute
    return mask


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _present_outline(mask: Tensor, *first_outline: Tensor) -> tuple[Tensor, ...]:
    """The first one, unless the mask may have been changed in place since it was made."""
    return first_outline if hasattr(mask, "first_version") and mask.first_version == mask._version else outline(mask)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _unchanged_range(mask: Tensor, start: Tensor, end: Tensor) -> tuple[Tensor, Tensor]:
    if mask._version > 0:
        _refuse_change()
    return start, end


class RangeMask(Tensor):
    """A boolean mask that stores only its key ranges. A model that reads it gets the values of the whole mask.

    Once it is changed in place, or has a view through which it could be, it stores those values, and they count.
    """

    key_start: Tensor  # int32 [batch, seq_q]
    key_end: Tensor
    whole: Tensor | None

    def __new__(cls, start: Tensor, end: Tensor, keys: int, whole: Tensor | None = None) -> "RangeMask":
        batch, queries = start.shape
        with torch.inference_mode(False):  # an inference tensor has no _version
            return Tensor._make_wrapper_subclass(cls, (batch, 1, queries, keys), dtype=torch.bool, device=start.device)

    def __init__(self, start: Tensor, end: Tensor, keys: int, whole: Tensor | None = None) -> None:
        self.key_start, self.key_end, self.whole = start, end, whole

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, operation: torch._ops.OpOverload, types: object, args: Argument = (), kwargs: Argument = None
    ) -> object:
        if operation is torch.ops.aten.detach.default:
            alias = cls(args[0].key_start, args[0].key_end, args[0].shape[-1])
            alias.__dict__ = args[0].__dict__
            return alias
        kwargs = kwargs or {}
        for i, parameter in enumerate(operation._schema.arguments):
            mask = args[i] if i < len(args) else kwargs.get(parameter.name)
            if isinstance(mask, cls) and mask.whole is None and parameter.alias_info is not None:
                if type(mask.key_start) is Tensor:
                    mask.whole = mask._values()
                elif parameter.alias_info.is_write:
                    _refuse_change()
        args, kwargs = tree_map_only(cls, cls._values, (args, kwargs))
        return operation(*args, **kwargs)

    def __repr__(self) -> str:  # type: ignore[override]  # the compiler's log prints masks that have no values
        return f"RangeMask({self.key_start}, {self.key_end}, {self.shape[-1]}, {self.whole})"

    def _values(self) -> Tensor:
        if self.whole is not None:
            return self.whole
        with torch.inference_mode(False):  # a view of the values shares our _version
            return mask_of(self.key_start, self.key_end, self.shape[-1])

    # With these two the mask can be an input of a compiled function, which it is in generate().
    def __tensor_flatten__(self) -> tuple[list[str], bool]:
        has_whole = self.whole is not None  # the compiler makes another graph if this differs
        return ["key_start", "key_end", *["whole"] * has_whole], has_whole

    @staticmethod
    def __tensor_unflatten__(parts: dict[str, Tensor], _: bool, shape: torch.Size, strides: object) -> "RangeMask":
        return RangeMask(parts["key_start"], parts["key_end"], shape[-1], parts.get("whole"))


def _refuse_change() -> NoReturn:
    """A compiled function cannot give its input a part that it did not have."""
    raise Error("a compiled function cannot change in place a mask that was made outside it; change a clone() of it")
