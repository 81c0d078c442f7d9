"""Makes every contender's calls on one problem. The harness checks the results, and decides what is timed when."""

import gc
import json
import math
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import cycle, islice
from typing import Any

import torch
from torch import Tensor

from .. import _harness
from .._attention import _new_seed
from .._kernels import DTYPES
from .._native import Error
from .command_line import first_line
from .contenders import Call, Contender, Setup
from .gpu import Gpu
from .problems import Problem

HOST_CALLS = 200  # too few to fill the driver's queue, which would make the host wait for the GPU
GRAPH_CALLS = 16  # at least, so that starting a graph costs little beside its calls

# Decoding is limited by memory, so even a few hits in L2 would show. Its copies are made as for an L2 this much larger.
DECODE_L2_FACTOR = 4


class Inputs:
    """A problem's tensors on the GPU."""

    def __init__(self, gpu: Gpu, problem: Problem, referee: _harness.Referee, l2_bytes: int) -> None:
        dtype = DTYPES[problem.dtype]
        bits, factors = zip(*referee.tensors(), strict=True)
        integers = torch.uint8 if dtype.itemsize == 1 else torch.int16
        q, k, v, *self.d_o = (t.to(gpu.device, copy=True).to(integers).view(dtype) for t in bits)
        self.bytes: int = q.nbytes + k.nbytes + v.nbytes
        clones = range(_harness.rotated_copies(self.bytes, l2_bytes) - 1)
        self.copies = [(q, k, v), *((q.clone(), k.clone(), v.clone()) for _ in clones)]
        a, b, c = (torch.full(t.shape[:2], x, device=gpu.device) for t, x in zip((q, k, v), factors, strict=False))
        self.setup = Setup(problem, gpu.device, (a, b, c) if problem.dtype == "fp8" else None)


class DroppedOutError(Exception):
    """A contender cannot go on. Its Result says why."""


@dataclass
class Result:
    rung: _harness.Rung
    status: str | None = None  # if it dropped out: failed, refused, out_of_memory or too_slow
    reason: str | None = None
    peak_bytes: int | None = None  # q, k, v and all that one call allocates


class Entry:
    """One contender on one problem."""

    call: Call

    def __init__(self, gpu: Gpu, contender: Contender, inputs: Inputs, result: Result) -> None:
        self.gpu, self.contender, self.inputs, self.result = gpu, contender, inputs, result
        self.turns = cycle(inputs.copies)

    def drop(self, status: str, reason: str | None) -> DroppedOutError:
        self.result.status, self.result.reason = status, reason
        return DroppedOutError()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Whatever goes wrong in a contender becomes a note, unless it has left the GPU unusable."""
        try:
            with self.contender.context(), warnings.catch_warnings():
                warnings.simplefilter("ignore")  # PyTorch warns of every back end that was turned off
                yield
        except DroppedOutError:
            raise
        except torch.OutOfMemoryError as error:
            raise self.drop("out_of_memory", ". ".join(first_line(error).split(". ")[:2])) from None
        except Exception as error:
            if not self.gpu.is_usable():
                raise Error(f"{self.contender.name} crashed the GPU: {first_line(error)}") from None
            raise self.drop("refused", first_line(error)) from None

    def choose_call(self, setup: Setup) -> None:
        [self.call] = self.contender.prepare(setup).values()

    def results(self) -> list[Tensor]:
        return [self.call(*self.inputs.copies[0])]

    def judge(self, referee: _harness.Referee) -> None:
        results = [t.detach() for t in self.results()]
        copies = [t.contiguous().cpu() for t in results]
        if (descale := self.inputs.setup.descale) and copies[0].itemsize == 1:  # cuDNN's O, widened only for the check
            copies = [(copies[0].float() * float(descale[2][0, 0])).bfloat16()]
        self.result.rung.verdict = verdict = referee.verdict(self.result.rung, copies)
        for tensor in results:
            tensor.fill_(torch.nan)  # the allocator may hand this memory to the next contender, with the answer in it
        if verdict.failed:
            raise self.drop("failed", None)

    def judge_with_dropout(self, referee: _harness.Referee) -> None:
        """The reference knows our mask, but not a peer's. A peer is checked without dropout, and then by how much
        dropout changes its O: on standard normal inputs that is √(p / (1 − p)) of the norm."""
        setup, qkv = self.inputs.setup, self.inputs.copies[0]
        if self.contender.ours:
            torch.manual_seed(0)
            referee.use_dropout_seed(int(_new_seed(qkv[0])))
            torch.manual_seed(0)
            return self.judge(referee)
        referee.use_dropout_seed(None)
        with_dropout, p = self.call, setup.problem.dropout
        self.choose_call(setup._replace(problem=replace(setup.problem, dropout=0)))
        self.judge(referee)
        plain, self.call = self.call(*qkv).float(), with_dropout
        change, expected = float((self.call(*qkv) - plain).norm() / plain.norm()), math.sqrt(p / (1 - p))
        if not math.isclose(change, expected, rel_tol=0.15):
            raise self.drop("failed", f"dropout changes O by {change:.2f} of its norm, and should by {expected:.2f}")

    def peak_bytes(self) -> int:
        return self.inputs.bytes + self.gpu.bytes_taken_by(lambda: self.call(*self.inputs.copies[0]))

    def check(self, referee: _harness.Referee, limit_seconds: float) -> None:
        def measure_memory() -> None:
            self.result.peak_bytes = self.peak_bytes()

        problem = self.inputs.setup.problem
        with self.running():
            if self.result.rung.skipped:
                raise self.drop("refused", None)
            self.choose_call(self.inputs.setup)
            (self.judge_with_dropout if problem.dropout else self.judge)(referee)
            # The first call may have compiled a kernel, so it is this one that tells.
            if (seconds := self.gpu.seconds_of(measure_memory)) > limit_seconds:
                raise self.drop("too_slow", f"one call took {seconds:.3g} s at seq {problem.seq}, over --limit")

    def enqueue(self, calls: int) -> None:
        for qkv in islice(self.turns, calls):
            self.call(*qkv)

    def seconds_of(self, calls: int) -> float:
        return self.gpu.seconds_of(partial(self.enqueue, calls))

    def stopwatch(self, calls: int) -> float:
        with self.running():
            return self.seconds_of(calls)


class HostEntry(Entry):
    """Times what the host spends in a call, without waiting for the GPU."""

    def seconds_of(self, calls: int) -> float:
        bursts = []

        def burst(count: int) -> None:
            start = time.perf_counter()
            self.enqueue(count)
            bursts.append(time.perf_counter() - start)

        for done in range(0, calls, HOST_CALLS):
            self.gpu.seconds_of(partial(burst, min(HOST_CALLS, calls - done)))  # which also empties the queue
        return sum(bursts)


class BackwardEntry(Entry):
    """Times the backward pass alone."""

    def forward(self, qkv: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        leaves = [t.detach().requires_grad_() for t in qkv]
        with torch.enable_grad():
            return self.call(*leaves), leaves

    def results(self) -> list[Tensor]:
        o, leaves = self.forward(self.inputs.copies[0])
        return [o, *torch.autograd.grad(o, leaves, self.inputs.d_o[1])]

    def peak_bytes(self) -> int:
        """Of both passes, with dO."""
        d_o = self.inputs.d_o[0]
        taken = self.gpu.bytes_taken_by(lambda: torch.autograd.grad(*self.forward(self.inputs.copies[0]), d_o))
        return self.inputs.bytes + int(d_o.nbytes) + taken

    def seconds_of(self, calls: int) -> float:
        # These are not kept, because one that holds P would leave the next contender no room.
        forwards = [self.forward(qkv) for qkv in self.inputs.copies[:calls]]

        def backwards() -> None:
            for o, leaves in islice(cycle(forwards), calls):
                torch.autograd.grad(o, leaves, self.inputs.d_o[0], retain_graph=True)

        return self.gpu.seconds_of(backwards)


class GraphEntry(Entry):
    """Replays a CUDA graph of calls, because a call takes less time on the GPU than on the host."""

    def choose_call(self, setup: Setup) -> None:
        copies = self.inputs.copies * math.ceil(GRAPH_CALLS / len(self.inputs.copies))
        graphs, errors = [], []
        for name, call in self.contender.prepare(setup).items():
            try:
                call(*copies[0])  # what it plans or loads on its first call must not be captured
                replay, outputs = self.gpu.capture([partial(call, *qkv) for qkv in copies])
                graphs.append((min(self.gpu.seconds_of(replay) for _ in range(3)), name, call, replay, outputs))
            except Exception as error:
                errors.append(error)
        if not graphs:
            raise errors[0]
        _, name, self.call, self.replay, self.outputs = min(graphs, key=lambda graph: graph[0])
        self.result.rung.runs = name or self.result.rung.runs

    def results(self) -> list[Tensor]:
        self.outputs[-1].fill_(torch.nan)
        self.replay()
        return [self.outputs[-1]]

    def seconds_of(self, calls: int) -> float:
        replays = math.ceil(calls / len(self.outputs))
        seconds = self.gpu.seconds_of(lambda: [self.replay() for _ in range(replays)])
        return seconds * calls / (replays * len(self.outputs))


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
    limit_seconds: float = math.inf,
    time_limit: float = 0,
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
        for entry in entries:
            with suppress(DroppedOutError):
                entry.check(referee, limit_seconds)
        _time(gpu, entries, time_limit)
    return Row(problem, results, _record(problem, referee, list(results.values()), on_host))


def _time(gpu: Gpu, entries: Sequence[Entry], time_limit: float) -> None:
    """Speedups need the same rounds for all. So if a contender drops out, the others start again."""
    while entries := [entry for entry in entries if entry.result.status is None]:
        with suppress(DroppedOutError):
            timings = _harness.time_in_rounds([e.stopwatch for e in entries], time_limit, gpu.device.type == "cuda")
            for entry, timing in zip(entries, timings, strict=True):
                entry.result.rung.timing = timing
            return


def _record(problem: Problem, referee: _harness.Referee, results: Sequence[Result], on_host: bool) -> dict[str, Any]:
    """A cell of a sweep, with the keys that docs/peers.md lists."""
    cell = json.loads(referee.record([result.rung for result in results]))
    cache_elements = 2 * problem.batch * (problem.kv_heads or 0) * (problem.seq_k or 0) * problem.dim
    contenders = []
    for result, kernel in zip(results, cell["kernels"], strict=True):
        seconds = kernel["seconds"]
        record = dict.fromkeys(["name", "exact", "relative_error", "seconds", "seconds_min", "seconds_max"])
        record |= {key: value for key, value in kernel.items() if value is not None and key not in ("check", "tflops")}
        record |= {"status": result.status or kernel["check"], "reason": result.reason or kernel["reason"]}
        record["peak_bytes"] = result.peak_bytes
        if not on_host:
            record["tflops"] = kernel["tflops"]
            record["tokens_per_second"] = seconds and problem.batch * problem.seq / seconds
        if problem.cuda_graph:
            record["bytes_per_second"] = seconds and cache_elements * DTYPES[problem.dtype].itemsize / seconds
        contenders.append(record)
    checked = {"checked_rows": cell["problem"]["checked_rows"]}
    return {"problem": asdict(problem) | checked, "contenders": contenders, "warnings": cell["warnings"]}
