"""Reads the result files of every command into one shape: cells, by experiment."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from . import RefusedError
from .checked import MalformedError, as_record, plain_text
from .schema import Cell, Cells, Header, Model, Paper, PeerRow, Peers, Problem

SCHEMA = 1
PEER_TABLES = ["grid", "long", "host"]  # the rest, on other inputs, are "others"


@dataclass
class Run:
    """One file."""

    name: str
    header: Header
    digest: str = ""
    cells: list[tuple[str, Cell]] = field(default_factory=list)
    ceilings: dict[str, float] = field(default_factory=dict)
    model: Model | None = None


def read_all(paths: Iterable[Path]) -> list[Run]:
    """Every bad file is named at once, since a class may hand in several."""
    runs, causes = [], []
    for path in _expand(paths):
        try:
            runs.append(read(path))
        except RefusedError as cause:
            causes.append(str(cause))
    if causes:
        raise RefusedError("; ".join(causes))
    return runs


def _expand(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        if not path.is_dir():
            yield path
        elif inside := sorted(file for file in path.rglob("[!.]*.[jJ][sS][oO][nN]") if file.is_file()):
            yield from inside
        else:
            raise RefusedError(f"{path} is a folder with no .json file in it")


def read(path: Path) -> Run:
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise RefusedError(f"{path} cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        where = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise RefusedError(f"{path} is not JSON, or is damaged{where}") from None
    if not isinstance(document, dict) or "schema" not in document:
        raise RefusedError(f"{path} has no schema, so it is not a file that --json wrote")
    if document["schema"] != SCHEMA or document["schema"] is True:
        raise RefusedError(f"{path} has schema {json.dumps(document['schema'])[:40]}, and this program reads {SCHEMA}")
    try:
        digest = hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()
        run = Run(plain_text(str(path)), as_record(Header, document), digest)
        _fill(run, document)
    except MalformedError as error:
        raise RefusedError(f"{path} is not a result file that this program knows: {error}") from None
    return run


def _fill(run: Run, document: object) -> None:
    match command := run.header.command:
        case "ladder" | "steps" | "explain":
            run.cells = [(command, as_record(Cell, document))]
        case "sweep":
            run.cells = [(command, cell) for cell in as_record(Cells, document).cells]
        case "peers":
            rows = as_record(Peers, document).rows
            run.cells = [(row.table if row.table in PEER_TABLES else "others", _peer_cell(row)) for row in rows]
        case "model":
            run.model = as_record(Model, document)
        case "paper":
            paper = as_record(Paper, document)
            run.cells = list(_paper_cells(paper))
            run.ceilings = {name: rate for name, rate in paper.ceilings.items() if rate}


def _peer_cell(row: PeerRow) -> Cell:
    p = row.problem
    causal = "bottom-right" if p.causal else None
    problem = Problem(p.batch, p.heads, p.kv_heads or p.heads, p.seq, p.seq_k or p.seq, p.dim, p.dtype, causal)
    source = p.file or p.model or (None if p.inputs == "normal" else p.inputs)
    problem = replace(problem, input=source, backward=p.backward, deterministic=not p.backward)
    return Cell(problem, [replace(entry, check=entry.status) for entry in row.contenders])


def _paper_cells(paper: Paper) -> Iterator[tuple[str, Cell]]:
    for name, part in {"throughput": paper.throughput, "ablation": paper.ablation, "interval": paper.interval}.items():
        yield from ((name, cell) for cell in (part.cells if part else []))
    if accuracy := paper.accuracy:
        for trial in accuracy.outliers:
            yield "outliers", Cell(replace(accuracy.problem, sigma=trial.sigma or 0), trial.kernels)
        for trial in accuracy.inputs:
            yield "inputs", Cell(replace(accuracy.problem, input=trial.description), trial.kernels)
