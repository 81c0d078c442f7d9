"""PyTorch's scaled_dot_product_attention: its broadcasting and its masks, in the terms of attention()."""

from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor

from ._attention import attend, require_tensors
from ._masks import key_range_of
from ._native import BOTTOM_RIGHT, NO_MASK, TOP_LEFT, Error
from ._operator import is_traced

if TYPE_CHECKING:
    from torch.nn.attention.bias import CausalBias  # which takes seconds to import

OTHERWISE = "use PyTorch's own function"
GAP = f'attn_mask has a row with a gap between its keys; {OTHERWISE}, or in Transformers attn_implementation="sdpa"'


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    fp8: bool = False,
    kernel: str = "stage3",
) -> Tensor:
    """torch.nn.functional.scaled_dot_product_attention.

    Tensors are [..., seq, dim], and their leading axes broadcast. With `is_causal`, query i sees key j ≤ i.
    `attn_mask` is causal_lower_right(), causal_upper_left(), or a boolean tensor in which each row is one run of
    adjacent keys. To check a boolean tensor the host waits for the GPU; attention(key_range=...) does not.
    `fp8` and `kernel` are as in attention().
    """
    require_tensors(query, key, value)
    mask = TOP_LEFT if is_causal else NO_MASK
    if type(attn_mask).__name__ == "CausalBias":
        mask, attn_mask = _alignment_of(cast("CausalBias", attn_mask), query, key, is_causal), None

    q, k, v = query.shape, key.shape, value.shape
    if attn_mask is None and len(q) == len(k) == 4 and k == v and q[0] == k[0] and (enable_gqa or q[1] == k[1]):
        return attend(query, key, value, mask, scale, kernel, dropout_p, fp8)[0]

    leading, (query, key, value) = _with_four_axes(query, key, value, enable_gqa)
    key_range = None
    if attn_mask is not None:
        attn_mask = _valid_mask(attn_mask, (*leading, q[-2], k[-2]), query.device)
        rows = (1, *leading[:-1], 1, q[-2])
        if attn_mask.ndim > 2 and attn_mask.shape[-3] != 1:  # heads share a key range, so each becomes a batch entry
            rows = (*leading, q[-2])
            if enable_gqa:
                key, value = (t.repeat_interleave(query.shape[1] // t.shape[1], dim=1) for t in (key, value))
            query, key, value = (t.flatten(0, 1).unsqueeze(1) for t in (query, key, value))
        start, end = key_range_of(attn_mask, GAP)
        key_range = start.expand(rows).flatten(0, -2), end.expand(rows).flatten(0, -2)
    return attend(query, key, value, mask, scale, kernel, dropout_p, fp8, key_range)[0].reshape(*leading, *q[-2:])


def _alignment_of(bias: "CausalBias", q: Tensor, k: Tensor, is_causal: bool) -> int:
    if is_causal:
        raise Error("attn_mask is a causal bias, so is_causal must be False")
    if min(q.ndim, k.ndim) < 2 or bias.seq_len_q != q.shape[-2] or bias.seq_len_kv != k.shape[-2]:
        raise Error(
            f"attn_mask is a causal bias for {bias.seq_len_q} queries and {bias.seq_len_kv} keys, "
            f"but query is {list(q.shape)} and key is {list(k.shape)}"
        )
    return BOTTOM_RIGHT if bias.variant.name == "LOWER_RIGHT" else TOP_LEFT


def _valid_mask(mask: Tensor, scores: tuple[int, ...], device: torch.device) -> Tensor:
    """The mask with a column for each key, and with one head if it was expanded from one."""
    if not isinstance(mask, Tensor):
        raise TypeError(f"attn_mask must be a PyTorch tensor, not {type(mask).__name__}")
    if mask.dtype != torch.bool:
        raise Error(f"attn_mask must be boolean, not {mask.dtype}; for a bias on the scores, {OTHERWISE}")
    if mask.device != device:
        raise Error(f"query is on {device}, and attn_mask on {mask.device}")
    if mask.ndim > len(scores) or any(m != 1 and m != n for m, n in zip(mask.shape[::-1], scores[::-1], strict=False)):
        raise Error(f"attn_mask is {list(mask.shape)}, but must broadcast to {list(scores)}")
    if mask.ndim > 2 and mask.stride(-3) == 0 and not is_traced(mask):  # a trace may later get a mask for each head
        mask = mask[..., :1, :, :]
    return mask.expand(*mask.shape[:-1], scores[-1])


def _with_four_axes(q: Tensor, k: Tensor, v: Tensor, enable_gqa: bool) -> tuple[tuple[int, ...], list[Tensor]]:
    """The leading axes of the result, and the tensors broadcast to them as [batch, heads, seq, dim]."""
    shapes = [t.shape[:-2] for t in (q, k, v)]
    if min(q.ndim, k.ndim, v.ndim) < (3 if enable_gqa else 2):
        raise Error("query, key and value need the axes [..., seq, dim], and with enable_gqa [..., heads, seq, dim]")
    if enable_gqa:
        if any(t.shape[-3] == 0 or q.shape[-3] % t.shape[-3] for t in (k, v)):
            raise Error(f"key or value has a number of heads that does not divide the {q.shape[-3]} of query")
        shapes[1:] = [torch.Size((*shape[:-1], 1)) for shape in shapes[1:]]  # the kernels share these heads out
    try:
        leading: tuple[int, ...] = tuple(torch.broadcast_shapes(*shapes))
    except RuntimeError:
        raise Error(
            f"query {list(q.shape)}, key {list(k.shape)} and value {list(v.shape)} do not broadcast; "
            "for fewer heads of key and value than of query, pass enable_gqa=True"
        ) from None

    batch, heads = (1, *leading[:-1]), leading[-1] if leading else 1
    if enable_gqa and k.shape[-3] != v.shape[-3]:  # PyTorch groups each on its own
        k, v = (t.repeat_interleave(heads // t.shape[-3], dim=-3) for t in (k, v))
    return leading, [
        t.expand(*batch, t.shape[-3] if enable_gqa else heads, *t.shape[-2:]).flatten(0, -4) for t in (q, k, v)
    ]
