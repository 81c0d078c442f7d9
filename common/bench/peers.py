"""Check and time the kernels beside cuDNN, FlashAttention-3 and -4, and PyTorch's own."""

import atexit
import gc
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path

import torch

from flashladder import Error
from report.writing import say

from . import _harness
from ._harness import Pace
from .command_line import (
    add_common_flags,
    add_names,
    choose_device,
    find_kernels,
    first_line,
    progress,
    seconds,
    spelled,
    write_json,
)
from .contenders import FUNCTIONS, PEERS, Contender, ours
from .gpu import Gpu
from .peer_tables import TABLES, print_results
from .problems import Problem, from_file
from .race import Row, race

USUAL_TABLES = ["host", "long", "grid"]
BACKWARD_KERNELS = ["stage2", "stage3"]


def add_flags(flags: ArgumentParser) -> None:
    tables, count = [name for name in TABLES if name != "files"], spelled(_harness.count_from)
    add_names(flags, "--table", f"of {', '.join(tables)}; by default the first three", read=spelled(str, tables))
    add_names(flags, "--kernel", "our contenders; by default the table's")
    add_names(flags, "--peer", f"of {', '.join(PEERS)}; by default all", "*", spelled(str, PEERS))
    add_names(flags, "--dtype", "of fp16, bf16, fp8; by default fp16", read=_harness.dtype_from)
    dim = spelled(_harness.count_from, [64, 128, 256])
    flags.add_argument("--dim", nargs="+", action="extend", type=dim, help="of 64, 128, 256; by default 64 and 128")
    flags.add_argument("--seq", nargs="+", action="extend", type=count, help="instead of a table's lengths")
    flags.add_argument("--backward", action="store_true", help="check and time the backward pass instead")
    flags.add_argument("--sustained", action="store_true", help="time long runs under the power limit, not bursts")
    flags.add_argument("--input", nargs="+", action="extend", metavar="FILE", help="q, k and v; then no default table")
    flags.add_argument("--layout", type=str.lower, choices=["bhsd", "bshd"], help="of those files; by default bhsd")
    flags.add_argument("--tensors", metavar="Q,K,V", help="the names of q, k and v in those files")
    flags.add_argument("--causal", action="store_true", help="for those files")
    for flag, default, text in [
        ("--limit", 1, "do not time a call that takes longer"),
        ("--time-limit", _harness.GRID_TIME_LIMIT, "add rounds to a problem for at most this long"),
    ]:
        flags.add_argument(flag, type=spelled(seconds), default=default, metavar="SECONDS", help=f"{text}; {default:g}")
    add_common_flags(flags)


def run(options: Namespace) -> bool:
    if options.backend == "emulator":
        raise Error("peers compares times, which the emulator does not have; it needs a GPU")
    if options.backward and (forward_only := [name for name in options.table or [] if not TABLES[name].has_backward]):
        raise Error(f"--backward has no {forward_only[0]} table")
    if options.backward and "fp8" in (options.dtype or []):
        raise Error("--backward does not take fp8")
    if (options.causal or options.layout or options.tensors) and not options.input:
        raise Error("--causal, --layout and --tensors are for the files of --input; each table has its own problems")
    choose_device("gpu")
    return compare(Gpu(), options)


@torch.no_grad()
def compare(gpu: Gpu, options: Namespace) -> bool:
    """Whether no contender failed its check. Whatever can be refused is, before the first problem."""
    if options.json is not None:
        _harness.check_output(options.json, options.input or [])
    plan = _plan(options)
    timing = _harness.TimingPlan(Pace.sustained if options.sustained else Pace.burst, options.time_limit)
    missing: dict[str, str] = {}
    fields = {table: _contenders(gpu, table, options, missing) for table, _ in plan}
    for (table, dtype), problems in plan.items():
        if not any(contender.races(problem) for contender in fields[table] for problem in problems):
            raise Error(f"no contender takes {dtype} in the table {table}; try stage3, flash3 or cudnn")

    gc.freeze()  # or each problem would search all that the peers have imported for garbage
    atexit.register(gc.unfreeze)  # or Triton would list its frozen objects as leaks
    cudnn = _cudnn_version()
    say(f"{_harness.machine_text(gpu.device.type == 'cuda')}\nPyTorch {torch.__version__}, cuDNN {cudnn or 'none'}")
    say("Every result is checked against float64 on a sample of each head's rows, and for NaN everywhere.")
    say(f"Timed {_harness.pace_text(timing.pace)}. MHz is the card's clock during our last kernel's calls.")
    for name, reason in missing.items():
        say(f"{name} is missing: {reason}")

    cells: list[dict[str, object]] = []
    results: dict[str, object] = {"schema": 2, "cudnn": cudnn, "missing": missing, "complete": False, "cells": cells}
    rows: list[Row] = []
    for (table, _), problems in plan.items():
        for row in _race_all(gpu, table, problems, fields[table], timing, options.limit):
            rows.append(row)
            cells.append({"table": table} | row.record)
            if _can_be_rewritten(options.json):  # so that a run that is cut short keeps its rows
                write_json(options.json, "peers", gpu.device, results, timing.pace)
        print_results(TABLES[table], rows[-len(problems) :], [each.name for each in fields[table] if each.ours])
        if table == "decode":
            results["ceilings"] = {"memory_bytes_per_second": (rate := gpu.memory_bytes_per_second(timing))}
            say(f"A plain sum or copy reaches {rate / 1e12:.2f} TB/s on this card.")
    write_json(options.json, "peers", gpu.device, results | {"complete": True}, timing.pace)
    return all(result.status != "failed" for row in rows for result in row.results.values())


def _plan(options: Namespace) -> dict[tuple[str, str], list[Problem]]:
    """The problems by table and type."""
    dtypes, dims, lengths = options.dtype or ["fp16"], options.dim or [64, 128], sorted(set(options.seq or []))
    usual = (
        [] if options.input else [name for name in USUAL_TABLES if TABLES[name].has_backward or not options.backward]
    )
    plan = {
        (t, dtype): TABLES[t].problems(dtype, dims, lengths) for t, dtype in product(options.table or usual, dtypes)
    }
    names = tuple(options.tensors.split(",")) if options.tensors else ()
    for dtype, path in product(dict.fromkeys(dtypes), options.input or []):
        request = Problem(0, 0, 0, 0, options.causal, dtype, inputs="file", file=path, tensors=names)
        problem, notes = from_file(replace(request, layout=options.layout or ""))
        plan.setdefault(("files", dtype), []).append(problem)
        for note in notes:
            progress(f"Note: {note}")
    if not any(plan.values()):
        raise Error("fp8 needs a table other than host, quantising, features, dropout and deterministic")
    return {
        key: list(dict.fromkeys(replace(each, backward=each.backward or options.backward) for each in problems))
        for key, problems in plan.items()
        if problems
    }


def _contenders(gpu: Gpu, table: str, options: Namespace, missing: dict[str, str]) -> Sequence[Contender]:
    usual = [name for name in TABLES[table].kernels.split() if name in BACKWARD_KERNELS or not options.backward]
    field = [ours(kernel) for kernel in find_kernels(options.kernel or usual, gpu.device)]
    if table == "host":
        return FUNCTIONS
    for name in dict.fromkeys(PEERS if options.peer is None else options.peer):
        try:
            field.append(PEERS[name](name))
        except Exception as cause:  # a package that was built for another PyTorch can fail in any way
            missing[name] = first_line(cause)
    return field


def _can_be_rewritten(path: str | None) -> bool:
    return path is not None and not path.startswith("/dev/") and (Path(path).is_file() or not Path(path).exists())


def _cudnn_version() -> int | None:
    try:
        version: int | None = torch.backends.cudnn.version()
    except RuntimeError:  # PyTorch loaded another cuDNN than it was built for; the others can still be timed
        return None
    return version


def _race_all(
    gpu: Gpu,
    table: str,
    problems: Sequence[Problem],
    contenders: Sequence[Contender],
    timing: _harness.TimingPlan,
    limit: float,
) -> Iterator[Row]:
    too_slow: dict[str, str | None] = {}  # for one length, and so for the longer ones that follow it
    for i, problem in enumerate(problems):
        progress(f"{table} {i + 1} of {len(problems)}: {_harness.problem_text(problem)}")
        if replace(problem, batch=0, seq=0) != replace(problems[i - 1], batch=0, seq=0):
            too_slow = {}
        field = [contender for contender in contenders if contender.races(problem)]
        row = race(gpu, problem, field, timing, limit, table == "host", too_slow)
        too_slow = {name: result.reason for name, result in row.results.items() if result.status == "too_slow"}
        yield row
