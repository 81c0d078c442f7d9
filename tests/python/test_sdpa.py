"""flashladder.scaled_dot_product_attention means what PyTorch's does."""

import pytest
import torch
from support import assert_close, exact, normal, qkv

from flashladder import Error, scaled_dot_product_attention


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(("seq_q", "seq_k"), [(40, 72), (72, 40), (1, 30)])
def test_causal_is_top_left(device: str, seq_q: int, seq_k: int, is_causal: bool) -> None:
    q, k, v = qkv(device, seq_q, seq_k)
    o = scaled_dot_product_attention(q, k, v, None, 0.0, is_causal, scale=-0.3)
    assert_close(o, exact(q, k, v, attn_mask=torch.ones(seq_q, seq_k).tril().bool() if is_causal else None, scale=-0.3))


@pytest.mark.parametrize(
    ("q", "k", "v", "enable_gqa"),
    [
        ((), (), (), False),
        ((3,), (3,), (3,), False),
        ((2, 2, 2), (2, 2, 2), (2, 2, 2), False),
        ((2, 3), (1, 3), (1, 3), False),
        ((2, 3), (2, 1), (2, 1), False),
        ((1, 1), (2, 3), (3,), False),
        ((0, 3), (0, 3), (1, 3), False),
        ((2, 4), (2, 2), (2, 2), True),
        ((4,), (2,), (2,), True),
        ((2, 4), (1, 2), (1, 2), True),
        ((1, 6), (1, 2), (1, 3), True),
    ],
    ids=str,
)
def test_leading_axes(
    device: str, q: tuple[int, ...], k: tuple[int, ...], v: tuple[int, ...], enable_gqa: bool
) -> None:
    tensors = normal(device, (*q, 9, 16), (*k, 20, 16), (*v, 20, 16))
    o = scaled_dot_product_attention(*tensors, is_causal=True, enable_gqa=enable_gqa)
    assert_close(o, exact(*tensors, is_causal=True, enable_gqa=enable_gqa))


def test_autocast_converts_the_inputs(device: str) -> None:
    inputs = qkv(device, dtype=torch.bfloat16)
    with torch.autocast(device, torch.bfloat16):
        o = scaled_dot_product_attention(*(t.float() for t in inputs))
    assert o.dtype == torch.bfloat16 and o.equal(scaled_dot_product_attention(*inputs))


@pytest.mark.parametrize(
    ("kv_heads", "options", "words"),
    [
        (4, {"kernel": "fastest"}, "unknown kernel"),
        (2, {}, "enable_gqa=True"),
        (3, {"enable_gqa": True}, "does not divide"),
    ],
)
def test_refusals_name_the_cause(device: str, kv_heads: int, options: dict[str, object], words: str) -> None:
    q, k = normal(device, (1, 4, 9, 16), (1, kv_heads, 9, 16))
    with pytest.raises(Error, match=words):
        scaled_dot_product_attention(q, k, k, **options)
