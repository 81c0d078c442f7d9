"""Reads the files that ./run peers wrote with schema 1, whose problems and verdicts have names of their own."""

from dataclasses import dataclass, field, replace

from .checked import as_record
from .schema import Amount, Entry, PeerCell, Peers, Positive, Problem, Size


@dataclass(frozen=True)
class _Problem:
    batch: Size
    heads: Size
    seq: Size
    dim: Size
    causal: bool
    dtype: str
    backward: bool = False
    deterministic: bool = False
    inputs: str = "normal"
    file: str | None = None
    kv_heads: Size | None = None
    seq_k: Size | None = None
    model: str | None = None
    window: tuple[int, int] | None = None
    packed: list[Size] = field(default_factory=list)
    dropout: Amount = 0


@dataclass(frozen=True)
class _Contender(Entry):
    status: str = "passed"


@dataclass(frozen=True)
class _Row:
    table: str
    problem: _Problem
    contenders: list[_Contender]
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _File:
    rows: list[_Row]
    ceilings: dict[str, Positive] = field(default_factory=dict)


def read(document: object) -> Peers:
    file = as_record(_File, document)
    return Peers([_cell(row) for row in file.rows], file.ceilings)


def _cell(row: _Row) -> PeerCell:
    p = row.problem
    problem = Problem(
        *(p.batch, p.heads, p.kv_heads or p.heads, p.seq, p.seq_k or p.seq, p.dim, p.dtype),
        causal="bottom-right" if p.causal else None,
        input=p.file or p.model or (None if p.inputs == "normal" else p.inputs),
        backward=p.backward,
        deterministic=p.deterministic or not p.backward,
        window=p.window,
        key_ranges=bool(p.packed),
        dropout=p.dropout,
    )
    return PeerCell(
        problem, [replace(each, check=each.status) for each in row.contenders], row.warnings, table=row.table
    )
