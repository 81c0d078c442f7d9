"""The accuracy contract for O (docs/accuracy.md) in PyTorch's float64, which on a GPU reaches 128k tokens at once."""

import random
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Errors:
    relative: float  # ‖O − exact‖₂ / ‖exact‖₂
    rmse: float
    worst_head: float  # the same ratio, of the head where it is largest
    allowance_used: float  # by the worst head or row: the contract holds up to 1

    def passes(self, exact: bool) -> bool:
        """An inexact kernel is judged on standard normal fp16 inputs only."""
        return self.allowance_used <= 1 if exact else self.rmse < 1e-3 and self.relative < 3e-3


class Reference:
    """The answer for some rows of every head. A causal mask is aligned bottom-right, and every row must see a key."""

    def __init__(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        causal: bool,
        scale: float | None = None,
        sample: int | None = None,
        descale: tuple[Tensor, Tensor, Tensor] | None = None,
    ) -> None:
        heads, seq_q, dim = q.shape[1:]
        scale = dim**-0.5 if scale is None else scale
        self.rows = torch.tensor(_sample_rows(seq_q, sample or seq_q), device=q.device)
        hidden = causal & (torch.arange(k.shape[2], device=q.device) > self.rows[:, None] + k.shape[2] - seq_q)

        self.fp8 = q.dtype == torch.float8_e4m3fn
        self.shape, self.dtype = q.shape, torch.bfloat16 if self.fp8 else q.dtype
        top = 128 if self.fp8 else 1  # the largest P of a row, when it is rounded

        def true_values(which: int, head: int) -> Tensor:
            values = (q, k, v)[which][:, head].double()
            return values * descale[which][:, head, None, None] if descale else values

        exact, ideal, largest_score = [], [], []
        for head in range(heads):
            kv_head = head // (heads // k.shape[1])
            values = true_values(2, kv_head)
            scores = scale * true_values(0, head)[:, self.rows] @ true_values(1, kv_head).mT
            largest_score.append(scores.abs().masked_fill(hidden, 0).amax(-1))
            scores = scores.masked_fill(hidden, -torch.inf)
            p = top * (scores - scores.amax(-1, keepdim=True)).exp()
            row_sum = p.sum(-1, keepdim=True)
            exact.append(p @ values / row_sum)
            ideal.append((p.to(q.dtype).double() @ values / row_sum).to(self.dtype))

        self.exact = torch.stack(exact, dim=1)  # [batch, heads, rows, dim]
        self.rounding = torch.stack(ideal, dim=1) - self.exact
        self.largest_score = torch.stack(largest_score, dim=1)

    def errors(self, o: Tensor) -> Errors:
        if o.shape != self.shape or o.dtype != self.dtype or not o.isfinite().all():
            return Errors(torch.inf, torch.inf, torch.inf, torch.inf)
        error = o[:, :, self.rows] - self.exact
        head, row = (-2, -1), (-1,)
        head_allowance = self._allowance(head, self.largest_score.amax(-1))
        share = head_allowance[..., None] / len(self.rows) ** 0.5
        row_allowance = 4 * torch.maximum(self._allowance(row, self.largest_score), share)
        return Errors(
            relative=_largest_ratio(error.norm(), self.exact.norm()),
            rmse=float(error.square().mean().sqrt()),
            worst_head=_largest_ratio(error.norm(dim=head), self.exact.norm(dim=head)),
            allowance_used=max(
                _largest_ratio(error.norm(dim=head), head_allowance), _largest_ratio(error.norm(dim=row), row_allowance)
            ),
        )

    def _allowance(self, axes: tuple[int, ...], largest_score: Tensor) -> Tensor:
        """2 ‖ideal − exact‖₂ + (u + 2⁻²¹ s) ‖exact‖₂, with 2⁻⁵ + √dim · 2⁻¹³ s in FP8."""
        u, per_score = (
            (2**-5, self.shape[-1] ** 0.5 * 2**-13) if self.fp8 else (torch.finfo(self.dtype).eps / 2, 2**-21)
        )
        bracket = u + per_score * largest_score
        allowance: Tensor = 2 * self.rounding.norm(dim=axes) + bracket * self.exact.norm(dim=axes)
        return allowance


def _largest_ratio(error: Tensor, size: Tensor) -> float:
    return float(torch.where(error == 0, 0, error / size).max())


def _sample_rows(rows: int, count: int) -> list[int]:
    """The first, the last, both sides of some edges between tiles, and random ones."""
    if count >= rows:
        return list(range(rows))
    choices = random.Random(0)
    edges = range(64, rows, 64)
    chosen = {0, rows - 1}
    for edge in choices.sample(edges, min(len(edges), count // 4)):
        chosen |= {edge - 1, edge}
    while len(chosen) < count:
        chosen.add(choices.randrange(rows))
    return sorted(chosen)
