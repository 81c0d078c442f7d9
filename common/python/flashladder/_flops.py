"""What FlopCounterMode counts. As for PyTorch's own attention, that is every score, masked or not."""

import torch
from torch import Size
from torch.utils.flop_counter import register_flop_formula


def register() -> None:
    register_flop_formula(torch.ops.flashladder.attention)(_forward)
    register_flop_formula(torch.ops.flashladder.attention_backward)(_backward)


def _forward(q: Size, k: Size, v: Size, *rest: object, **result: object) -> int:
    return 2 * _scores(q, k) * (q[3] + v[3])  # S and O


def _backward(d_o: Size, d_lse: Size, q: Size, k: Size, v: Size, *rest: object, **result: object) -> int:
    return 2 * _scores(q, k) * (3 * q[3] + 2 * v[3])  # S again, dQ and dK; dP and dV


def _scores(q: Size, k: Size) -> int:
    return q[0] * q[1] * q[2] * k[2]
