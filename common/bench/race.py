"""Races all contenders on one problem. The harness checks the results, and decides what is timed when."""

import gc
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import torch
import torch.utils.deterministic

from flashladder._kernels import DTYPES

from . import _harness
from .contenders import Contender
from .entries import BackwardEntry, DroppedOutError, Entry, GraphEntry, HostEntry, Inputs, Result
from .gpu import Gpu
from .problems import Problem

# Decoding is limited by memory, so even a few hits in L2 would show. Its copies are made as for an L2 this much larger.
DECODE_L2_FACTOR = 4


@dataclass(frozen=True)
class Row:
    """One problem of a table."""

    problem: Problem
    results: dict[str, Result]
    record: dict[str, Any]


def race(
    gpu: Gpu,
    problem: Problem,
    contenders: Sequence[Contender],
    plan: _harness.TimingPlan,
    limit_seconds: float = math.inf,
    on_host: bool = False,
    too_slow: dict[str, str | None] | None = None,
) -> Row:
    """`too_slow` has the contenders that are not to be tried, with the reasons."""
    gc.collect()  # a contender's exception can keep the last problem's tensors alive
    torch.cuda.empty_cache()
    referee = _harness.Referee(problem, gpu.device.type == "cuda")
    results = {contender.name: Result(referee.rung(contender.name, contender.ours)) for contender in contenders}
    for name in results.keys() & (too_slow := too_slow or {}):
        results[name].status, results[name].reason = "too_slow", too_slow[name]

    kind = HostEntry if on_host else BackwardEntry if problem.backward else GraphEntry if problem.cuda_graph else Entry
    l2_bytes = 0 if on_host else gpu.l2_bytes() * (DECODE_L2_FACTOR if problem.cuda_graph else 1)
    try:
        inputs = Inputs(gpu, problem, referee, l2_bytes)
    except torch.OutOfMemoryError:
        for result in results.values():
            result.status, result.reason = "out_of_memory", "the inputs do not fit"
    else:
        entries = [kind(gpu, c, inputs, results[c.name]) for c in contenders if c.name not in too_slow]
        free_bytes = gpu.free_bytes()
        with _deterministic() if problem.deterministic else nullcontext():
            for entry in entries:
                with suppress(DroppedOutError):
                    entry.check(referee, limit_seconds, free_bytes)
            _time(gpu, entries, plan)
    return Row(problem, results, _record(problem, referee, list(results.values()), on_host))


@contextmanager
def _deterministic() -> Iterator[None]:
    """In that mode PyTorch would also fill every new tensor with NaN, which is no part of attention."""

    def switch(on: bool) -> None:
        torch.use_deterministic_algorithms(on)
        torch.utils.deterministic.fill_uninitialized_memory = not on  # type: ignore[attr-defined]

    switch(True)
    try:
        yield
    finally:
        switch(False)


def _time(gpu: Gpu, entries: Sequence[Entry], plan: _harness.TimingPlan) -> None:
    """Speedups need the same rounds for all. So if a contender drops out, the others start again."""
    while entries := [entry for entry in entries if entry.result.status is None]:
        with suppress(DroppedOutError):
            timings = _harness.time_in_rounds([e.stopwatch for e in entries], plan, gpu.device.type == "cuda")
            for entry, timing in zip(entries, timings, strict=True):
                entry.result.rung.timing = timing
            return


def _record(problem: Problem, referee: _harness.Referee, results: Sequence[Result], on_host: bool) -> dict[str, Any]:
    """A cell of a sweep, with the further keys that docs/peers.md lists."""
    cell: dict[str, Any] = json.loads(referee.record([result.rung for result in results]))
    cell["problem"]["input"] = problem.file or problem.model or (None if problem.inputs == "normal" else problem.inputs)
    cell["problem"] |= {key: getattr(problem, key) for key in ("dropout", "packed", "layout", "tensors")}
    cache_elements = 2 * problem.batch * (problem.kv_heads or 0) * (problem.seq_k or 0) * problem.dim
    for result, kernel in zip(results, cell["kernels"], strict=True):
        kernel["check"], kernel["reason"] = result.status or kernel["check"], result.reason or kernel["reason"]
        kernel["peak_bytes"] = result.peak_bytes
        if on_host:
            kernel["tflops"] = None
        elif seconds := kernel["seconds"]:
            kernel["tokens_per_second"] = problem.batch * problem.seq / seconds
            if problem.cuda_graph:
                kernel["bytes_per_second"] = cache_elements * DTYPES[problem.dtype].itemsize / seconds
    cell["kernels"] = [{key: value for key, value in each.items() if value is not None} for each in cell["kernels"]]
    return cell
