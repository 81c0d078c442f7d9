"""Check and time the kernels beside PyTorch's back ends and FlashAttention-3."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import torch

from .._kernels import DTYPES
from .._native import Error
from . import peer_tables, report
from .contenders import FUNCTIONS, PEERS, Contender, MissingError, ours
from .inputs import Problem
from .peer_tables import Row
from .timing import CHECKED_ROWS, Gpu, Result, race

KERNELS = ["stage2", "stage3/ilp", "stage3"]
TABLES = ["host", "long", "grid"]
BACKWARD_KERNELS = ["stage2"]
BACKWARD_TABLES = ["long", "grid"]


def add_flags(flags: ArgumentParser) -> None:
    flags.add_argument("--kernel", nargs="+", action="extend", metavar="NAME", help=f"by default {' '.join(KERNELS)}")
    flags.add_argument("--peer", nargs="*", action="extend", choices=list(PEERS), help="by default all")
    flags.add_argument(
        "--table",
        nargs="+",
        action="extend",
        choices=[*TABLES, "inputs", "models"],
        help=f"by default {' '.join(TABLES)}",
    )
    flags.add_argument(
        "--input", nargs="+", action="extend", metavar="FILE", help="q, k and v in safetensors; then no default table"
    )
    flags.add_argument("--causal", action="store_true", help="for those files")
    flags.add_argument("--dtype", nargs="+", action="extend", choices=list(DTYPES), help="by default fp16")
    flags.add_argument("--dim", nargs="+", action="extend", type=int, choices=[64, 128, 256], help="for grid, inputs")
    flags.add_argument("--seq", nargs="+", action="extend", type=report.positive, help="instead of a table's lengths")
    flags.add_argument(
        "--limit", type=float, default=1, metavar="SECONDS", help="do not time a call that takes longer; by default 1"
    )
    flags.add_argument("--backward", action="store_true", help="check and time the backward pass instead")
    report.add_common_flags(flags)


def run(options: Namespace) -> bool:
    if options.backend == "emulator":
        raise Error("peers compares times, which the emulator does not have; it needs a GPU")
    if options.backward and ({"host", "models"} & {*(options.table or [])} or "fp8" in (options.dtype or [])):
        raise Error("--backward has no host table and no models table, and does not take fp8")
    if options.causal and not options.input:
        raise Error("--causal is for the files of --input; each table has its own masks")
    report.choose_device("gpu")
    return compare(Gpu(), options)


@torch.no_grad()
def compare(gpu: Gpu, options: Namespace) -> bool:
    """Whether no contender failed its check."""
    kernels = BACKWARD_KERNELS if options.backward else KERNELS
    contenders = [ours(kernel) for kernel in report.find_kernels(options.kernel or kernels, gpu.device)]
    missing = {}
    for name in dict.fromkeys(PEERS if options.peer is None else options.peer):
        try:
            contenders.append(PEERS[name](name))
        except MissingError as cause:
            missing[name] = str(cause)

    dtypes = dict.fromkeys(options.dtype or ["fp16"])
    tables = _tables(options, list(dtypes))
    in_fp8 = [contender for contender in contenders if contender.call_fp8]
    if "fp8" in dtypes and not (tables and in_fp8):
        raise Error(
            "fp8 needs a table other than host, and a contender that takes it: stage3, a tlp kernel, flash3 or cudnn"
        )

    machine = report.describe_machine(gpu.device) | {"cudnn": _cudnn_version()}
    report.print_facts(machine)
    print(f"Every output is checked on {CHECKED_ROWS} rows of each head, and for NaN everywhere.")
    if options.backward:
        print("Gradients are checked whole, with dO zero outside those rows. Stage 3's backward pass is stage 2's.")
    for name, reason in missing.items():
        print(f"{name} is missing: {reason}")
    if "fp8" in dtypes and len(in_fp8) < len(contenders):
        print(f"Not in fp8: {', '.join(contender.name for contender in contenders if not contender.call_fp8)}")

    rows: list[Row] = []
    for (table, dtype), cells in tables.items():
        field = in_fp8 if dtype == "fp8" else contenders
        problems = [replace(problem, backward=options.backward) for problem in cells]
        for row in _race_all(gpu, table, problems, FUNCTIONS if table == "host" else field, options.limit):
            rows.append(row)
            results = machine | {"checked_rows": CHECKED_ROWS, "missing": missing, "rows": [r.record() for r in rows]}
            report.write_json(options.json, "peers", results)  # now, so that a run that is cut short keeps its rows
        peer_tables.print_results(rows[-len(problems) :])
    return all(result.status != "failed" for row in rows for result in row.results)


def _tables(options: Namespace, dtypes: Sequence[str]) -> dict[tuple[str, str], list[Problem]]:
    """The problems by table and type. A file is read now, so that a bad one is refused before minutes of work."""
    by_default = [] if options.input else BACKWARD_TABLES if options.backward else TABLES
    tables = {
        (table, dtype): peer_tables.problems(table, dtype, options.dim or [64, 128], options.seq)
        for table, dtype in product(options.table or by_default, dtypes)
        if (table, dtype) != ("host", "fp8")
    }
    if options.input:
        for dtype in dtypes:
            tables["files", dtype] = [peer_tables.file_problem(path, dtype, options.causal) for path in options.input]
    return tables


def _cudnn_version() -> int | None:
    try:
        version: int | None = torch.backends.cudnn.version()
    except RuntimeError:  # PyTorch loaded another cuDNN than it was built for; the others can still be timed
        return None
    return version


def _race_all(
    gpu: Gpu, table: str, problems: Sequence[Problem], contenders: Sequence[Contender], limit: float
) -> Iterator[Row]:
    too_slow: dict[str, Result] = {}  # for one length, and so for the longer ones that follow it
    for i, problem in enumerate(problems):
        report.progress(f"{table} {i + 1}/{len(problems)}: {problem}")
        if replace(problem, batch=0, seq=0) != replace(problems[i - 1], batch=0, seq=0):
            too_slow.clear()
        racing = [contender for contender in contenders if contender.name not in too_slow]
        results = too_slow | {result.name: result for result in race(gpu, problem, racing, limit, table == "host")}
        too_slow = {
            name: Result(name, r.exact, r.status, r.reason) for name, r in results.items() if r.status == "too_slow"
        }
        yield Row(table, problem, [results[contender.name] for contender in contenders])
