"""PyTorch's scaled_dot_product_attention: its broadcasting and its masks, in the terms of attention()."""

from typing import TYPE_CHECKING, cast

import torch
from torch import Tensor
from torch.nn import functional

from ._attention import Changes, attend, require_bias, require_tensors
from ._masks import Visible, visible_through
from ._native import BOTTOM_RIGHT, NO_MASK, TOP_LEFT, Error
from ._operator import FP8, is_traced

if TYPE_CHECKING:
    from torch.nn.attention.bias import CausalBias  # which takes seconds to import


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
    `attn_mask` is causal_lower_right(), causal_upper_left(), a boolean tensor that is true for the keys that a query
    sees, or a tensor of floats that is added to the scores.
    `fp8` and `kernel` are as in attention().
    """
    require_tensors(query, key, value)
    mask = TOP_LEFT if is_causal else NO_MASK
    if type(attn_mask).__name__ == "CausalBias":
        mask, attn_mask = _alignment_of(cast("CausalBias", attn_mask), query, key, is_causal), None

    q, k, v = query.shape, key.shape, value.shape
    usual = len(q) == len(k) == 4 and k == v and q[0] == k[0] and (enable_gqa or q[1] == k[1]) and q[3] % 16 == 0
    if usual and attn_mask is None:  # this costs the host least
        return attend(query, key, value, mask, scale, kernel, dropout_p, fp8)[0]

    leading, (query, key, value) = with_four_axes(query, key, value, enable_gqa)
    visible = Visible()
    if attn_mask is not None:
        require_bias("attn_mask", attn_mask, query, (*leading, q[-2], k[-2]))
        attn_mask = _mask_with_four_axes(attn_mask, leading)
        prefer_ranges = may_lack_features(kernel, fp8 or query.dtype == FP8)
        differs = attn_mask.shape[1] > 1 and (attn_mask.stride(1) != 0 or is_traced(attn_mask))
        if prefer_ranges and differs and attn_mask.dtype == torch.bool:
            query, key, value, attn_mask = _with_heads_as_batch(query, key, value, attn_mask)
        visible = visible_through(attn_mask, k[-2], prefer_ranges)
    o, _ = attend_padded(query, key, value, visible, mask, scale, kernel, dropout_p, fp8)
    return o.reshape(*leading, q[-2], v[-1])


def may_lack_features(kernel: str, fp8: bool) -> bool:
    """Such as a bias, or a V of another width."""
    return fp8 or kernel != "stage3"


def attend_padded(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    visible: Visible,
    mask: int,
    scale: float | None,
    kernel: str,
    dropout_p: float,
    fp8: bool,
    softcap: float | None = None,
    sinks: Tensor | None = None,
    with_lse: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """attend() for heads of any width. Columns of zeros change no score."""
    dim, dim_v = q.shape[3], v.shape[3]
    if k.shape[3] != dim:
        raise Error(f"query has heads of {dim} elements, and key of {k.shape[3]}")
    step = 16 if fp8 or q.dtype == FP8 else 8
    widths = [max(dim, dim_v)] * 3 if may_lack_features(kernel, fp8) else [dim, dim, dim_v]
    q, k, v = (_widened(t, (width + step - 1) // step * step) for t, width in zip((q, k, v), widths, strict=True))
    if scale is None and q.shape[3] != dim:
        scale = max(dim, 1) ** -0.5
    start, end, bias, needs_bias = visible
    key_range = None if start is None else (start, end)
    changes = Changes(bias, softcap, sinks, needs_bias)
    o, lse = attend(q, k, v, mask, scale, kernel, dropout_p, fp8, key_range, with_lse=with_lse, changes=changes)
    return o if o.shape[3] == dim_v else o[..., :dim_v], lse


def _widened(tensor: Tensor, width: int) -> Tensor:
    return tensor if tensor.shape[3] == width else functional.pad(tensor, (0, width - tensor.shape[3]))


def _alignment_of(bias: "CausalBias", q: Tensor, k: Tensor, is_causal: bool) -> int:
    if is_causal:
        raise Error("attn_mask is a causal bias, so is_causal must be False")
    if min(q.ndim, k.ndim) < 2 or bias.seq_len_q != q.shape[-2] or bias.seq_len_kv != k.shape[-2]:
        raise Error(
            f"attn_mask is a causal bias for {bias.seq_len_q} queries and {bias.seq_len_kv} keys, "
            f"but query is {list(q.shape)} and key is {list(k.shape)}"
        )
    return BOTTOM_RIGHT if bias.variant.name == "LOWER_RIGHT" else TOP_LEFT


def _mask_with_four_axes(mask: Tensor, leading: tuple[int, ...]) -> Tensor:
    """All axes before the heads become the batch. Only a mask that has some of them, and not all, is copied."""
    batch = (1, *leading[:-1])
    mask = mask[(None,) * (len(batch) + 3 - mask.ndim)]
    if any(size != 1 for size in mask.shape[:-3]):
        mask = mask.expand(*batch, -1, -1, -1)
    return mask.flatten(0, -4)


def _with_heads_as_batch(q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> list[Tensor]:
    """The heads of a batch entry share their key ranges, so this gives each head its own."""
    k, v = (t.repeat_interleave(q.shape[1] // t.shape[1], dim=1) if t.shape[1] != q.shape[1] else t for t in (k, v))
    return [t.flatten(0, 1).unsqueeze(1) for t in (q, k, v, mask.expand(q.shape[0], -1, -1, -1))]


def with_four_axes(q: Tensor, k: Tensor, v: Tensor, enable_gqa: bool) -> tuple[tuple[int, ...], list[Tensor]]:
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
