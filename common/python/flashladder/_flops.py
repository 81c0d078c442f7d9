"""What FlopCounterMode counts. As for PyTorch's own attention, that is every score, masked or not."""

import torch
from torch import Size
from torch.utils.flop_counter import register_flop_formula


def register() -> None:
    register_flop_formula(torch.ops.flashladder.attention)(_forward)
    register_flop_formula(torch.ops.flashladder.attention_backward)(_backward)


def _forward(q: Size, k: Size, *rest: object, **result: object) -> int:
    return 2 * _product(q, k)  # S and O


def _backward(d_o: Size, d_lse: Size, q: Size, k: Size, *rest: object, **result: object) -> int:
    return 5 * _product(q, k)  # S again, dP, dV, dQ and dK


def _product(q: Size, k: Size) -> int:
    batch, heads, seq_q, dim = q
    return 2 * batch * heads * seq_q * k[2] * dim
