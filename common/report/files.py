"""Reads the result files of every command into one shape: cells, by experiment."""

import hashlib
import json
import posixpath
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from . import RefusedError, peers_schema_1
from .checked import MalformedError, as_record, plain_text
from .schema import Cell, Cells, Header, Model, Paper, PeerCell, Peers

MOST_LISTED = 20
# Any other table of ./run peers counts as "others".
PEER_TABLES = ["grid", "long", "host", "short", "window", "packed", "dropout", "deterministic", "decode", "features"]


@dataclass
class Run:
    """One file."""

    name: str
    header: Header
    digest: str = ""
    cells: list[tuple[str, Cell]] = field(default_factory=list)
    ceilings: dict[str, float] = field(default_factory=dict)
    model: Model | None = None
    tensor_files: set[str] = field(default_factory=set)  # with their folders; the cells have only their names


class NotAResultError(RefusedError):
    """Sound JSON that another command or program wrote."""


def read_all(paths: Iterable[Path], note: Callable[[str], None] = lambda _: None) -> tuple[list[Run], list[str]]:
    """The runs, and why each of the other files was left out: one bad file must not cost a class its report.

    `note` is told what a folder also holds.
    """
    runs: list[Run] = []
    causes: list[str] = []
    for path in paths:
        files, others = _inside(path) if path.is_dir() else ([path], [])
        count = len(runs) + len(causes)
        for file in files:
            try:
                runs.append(read(file))
            except NotAResultError:
                if file == path:
                    raise
                others.insert(0, file)
            except RefusedError as cause:
                if not path.exists():
                    raise
                causes.append(plain_text(str(cause)))
        if len(runs) + len(causes) == count:
            causes.append(plain_text(f"{path} is a folder with no result file in it"))
        if others:
            more = f" and {len(others) - MOST_LISTED} more" if len(others) > MOST_LISTED else ""
            note(plain_text(f"skipped what is not a result file: {', '.join(map(str, others[:MOST_LISTED]))}{more}"))
    if not runs:
        raise RefusedError("; ".join(causes))
    return runs, causes


def _inside(folder: Path) -> tuple[list[Path], list[Path]]:
    """The JSON files at any depth, and all else. What is hidden, such as .ipynb_checkpoints, is in neither."""
    files, others = [], []
    for path in sorted(path for path in folder.iterdir() if not path.name.startswith(".")):
        if path.is_dir() and not path.is_symlink():
            deeper = _inside(path)
            files += deeper[0]
            others += deeper[1]
        else:
            (files if path.is_file() and path.suffix.lower() == ".json" else others).append(path)
    return files, others


def read(path: Path) -> Run:
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise RefusedError(f"{path} cannot be read: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        where = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise RefusedError(f"{path} is not JSON, or is damaged{where}") from None
    if not isinstance(document, dict) or "schema" not in document:
        raise NotAResultError(f"{path} has no schema, so it is not a file that --json wrote")
    schema, known = document["schema"], (1, 2) if document.get("command") == "peers" else (1,)
    if schema not in known or schema is True:
        raise RefusedError(f"{path} has schema {json.dumps(schema)[:40]}, and this program reads {max(known)}")
    try:
        digest = hashlib.sha256(json.dumps(document, sort_keys=True).encode()).hexdigest()
        header = as_record(Header, document)
        if "timing" not in document and header.backend == "gpu" and header.command not in ("explain", "model"):
            header = replace(header, timing="sustained")  # the file is older than bursts
        run = Run(plain_text(str(path)), header, digest)
        _fill(run, document)
    except MalformedError as error:
        raise RefusedError(f"{path} is not a result file that this program knows: {error}") from None
    return run


def _fill(run: Run, document: dict[str, object]) -> None:
    match command := run.header.command:
        case "ladder" | "steps" | "explain":
            cell = as_record(Cell, document)
            problem = replace(cell.problem, input=_tensor_file(run, cell.problem.input))
            run.cells = [(command, replace(cell, problem=problem))]
        case "sweep":
            run.cells = [(command, cell) for cell in as_record(Cells, document).cells]
        case "peers":
            peers = peers_schema_1.read(document) if document["schema"] == 1 else as_record(Peers, document)
            run.ceilings = {"decode_" + name: rate for name, rate in peers.ceilings.items()}  # not the roofline's
            run.cells = [_peer_cell(run, cell) for cell in peers.cells]
        case "model":
            run.model = as_record(Model, document)
        case "paper":
            paper = as_record(Paper, document)
            run.cells = list(_paper_cells(paper))
            run.ceilings = {name: rate for name, rate in paper.ceilings.items() if rate}


def _tensor_file(run: Run, path: str | None) -> str | None:
    """Its name without its folder, because each student keeps the same file in another place."""
    if not path:
        return None
    path = posixpath.normpath(path)
    run.tensor_files.add(path)
    return posixpath.basename(path)


def _peer_cell(run: Run, cell: PeerCell) -> tuple[str, Cell]:
    source = _tensor_file(run, cell.problem.input) if cell.table == "files" else cell.problem.input
    if cell.table == "quantising":
        source = "ours with fp8=True"  # so that it is not pooled with our 16-bit kernels
    kernels = [replace(entry, runs=None) for entry in cell.kernels]  # stage3 keeps its name, whichever kernel it ran
    table = cell.table if cell.table in PEER_TABLES else "others"
    return table, Cell(replace(cell.problem, input=source), kernels, cell.warnings)


def _paper_cells(paper: Paper) -> Iterator[tuple[str, Cell]]:
    for name, part in {"throughput": paper.throughput, "ablation": paper.ablation, "interval": paper.interval}.items():
        yield from ((name, cell) for cell in (part.cells if part else []))
    if accuracy := paper.accuracy:
        for trial in accuracy.outliers:
            yield "outliers", Cell(replace(accuracy.problem, sigma=trial.sigma or 0), trial.kernels)
        for trial in accuracy.inputs:
            yield "inputs", Cell(replace(accuracy.problem, input=trial.description), trial.kernels)
