"""One contender on one problem of ./run peers: how its calls are made, for the check and for the timing."""

import math
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle, islice

import torch
from torch import Tensor

from flashladder import Error
from flashladder._attention import _new_seed
from flashladder._kernels import DTYPES

from . import _harness
from ._harness import Reading
from .command_line import first_line
from .contenders import Call, Contender, Setup
from .gpu import Gpu
from .problems import Problem

HOST_CALLS = 200  # too few to fill the driver's queue, which would make the host wait for the GPU
GRAPH_CALLS = 16  # at least, so that starting a graph costs little beside its calls


class Inputs:
    """A problem's tensors on the GPU."""

    def __init__(self, gpu: Gpu, problem: Problem, referee: _harness.Referee, l2_bytes: int) -> None:
        dtype = DTYPES[problem.dtype]
        bits, factors = zip(*referee.tensors(), strict=True)
        integers = torch.uint8 if dtype.itemsize == 1 else torch.int16
        tensors = [t.to(gpu.device, copy=True).to(integers).view(dtype) for t in bits]
        if problem.packed:  # as a model keeps them: [tokens, heads, dim]
            tensors = [t.transpose(1, 2).contiguous().transpose(1, 2) for t in tensors]
        q, k, v, *self.d_o = tensors
        self.bytes: int = q.nbytes + k.nbytes + v.nbytes
        clones = range(_harness.rotated_copies(self.bytes, l2_bytes) - 1)
        self.copies = [(q, k, v), *((q.clone(), k.clone(), v.clone()) for _ in clones)]
        self.turns = cycle(range(len(self.copies)))  # for all contenders, or one would find in L2 what another left
        a, b, c = (torch.full(t.shape[:2], x, device=gpu.device) for t, x in zip((q, k, v), factors, strict=False))
        self.setup = Setup(problem, gpu.device, (a, b, c) if problem.dtype == "fp8" else None)
        if problem.bias:
            bias = torch.tensor(referee.bias()).to(gpu.device, dtype).view(1, problem.heads, problem.seq, -1)
            self.setup = self.setup._replace(bias=bias.requires_grad_(problem.backward))
        if problem.sinks:
            self.setup = self.setup._replace(sinks=torch.tensor(referee.sinks(), device=gpu.device))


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

    def drop(self, status: str, reason: str | None) -> DroppedOutError:
        self.result.status, self.result.reason = status, reason
        return DroppedOutError()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Whatever goes wrong in a contender becomes a note, unless it has left the GPU unusable."""
        try:
            with self.contender.context(), warnings.catch_warnings(record=True):  # peers warn of much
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
        # With both passes, so that neither is still to be compiled when it is timed.
        dropped = self.results()[0].detach()
        change, expected = float((dropped - plain).norm() / plain.norm()), math.sqrt(p / (1 - p))
        if not math.isclose(change, expected, rel_tol=0.15):
            raise self.drop("failed", f"dropout changes O by {change:.2f} of its norm, and should by {expected:.2f}")

    def peak_bytes(self) -> int:
        return self.inputs.bytes + self.gpu.bytes_taken_by(lambda: self.call(*self.inputs.copies[0]))

    def check(self, referee: _harness.Referee, limit_seconds: float, free_bytes: int) -> None:
        def measure_memory() -> None:
            self.result.peak_bytes = self.peak_bytes()

        problem = self.inputs.setup.problem
        with self.running():
            if self.result.rung.skipped:
                raise self.drop("refused", None)
            if (needed := self.result.rung.workspace_bytes + self.contender.extra_bytes(problem)) > free_bytes:
                raise self.drop("out_of_memory", f"it would need {needed / 2**30:,.1f} GiB at seq {problem.seq}")
            self.choose_call(self.inputs.setup)
            (self.judge_with_dropout if problem.dropout else self.judge)(referee)
            # The first call may have compiled a kernel, so it is this one that tells.
            if (seconds := self.gpu.time(0, measure_memory).seconds) > limit_seconds:
                raise self.drop("too_slow", f"one call took {seconds:.3g} s at seq {problem.seq}, over --limit")

    def enqueue(self, calls: int) -> None:
        for turn in islice(self.inputs.turns, calls):
            self.call(*self.inputs.copies[turn])

    def time(self, rest_seconds: float, calls: int) -> Reading:
        return self.gpu.time(rest_seconds, partial(self.enqueue, calls))

    def stopwatch(self, rest_seconds: float, calls: int) -> Reading:
        with self.running():
            return self.time(rest_seconds, calls)


class HostEntry(Entry):
    """Times what the host spends in a call, without waiting for the GPU."""

    def time(self, _rest_seconds: float, calls: int) -> Reading:
        bursts = []

        def burst(count: int) -> None:
            start = time.perf_counter()
            self.enqueue(count)
            bursts.append(time.perf_counter() - start)

        for done in range(0, calls, HOST_CALLS):
            self.gpu.time(0, partial(burst, min(HOST_CALLS, calls - done)))  # which also empties the queue
        return Reading(sum(bursts))


class BackwardEntry(Entry):
    """Times the backward pass alone."""

    forwards: Sequence[tuple[Tensor, list[Tensor]]] = ()  # for each copy of the inputs

    def drop(self, status: str, reason: str | None) -> DroppedOutError:
        self.forwards = ()  # they may hold P
        return super().drop(status, reason)

    def forward(self, qkv: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        leaves, bias = [t.detach().requires_grad_() for t in qkv], self.inputs.setup.bias
        with torch.enable_grad():
            return self.call(*leaves), leaves if bias is None else [*leaves, bias]

    def results(self) -> list[Tensor]:
        o, leaves = self.forward(self.inputs.copies[0])
        return [o, *torch.autograd.grad(o, leaves, self.inputs.d_o[1])]

    def judge(self, referee: _harness.Referee) -> None:
        super().judge(referee)
        if self.inputs.setup.problem.deterministic:
            first, second = (
                torch.autograd.grad(*self.forward(self.inputs.copies[0]), self.inputs.d_o[0]) for _ in "12"
            )
            if not all(map(torch.equal, first, second)):
                raise self.drop("failed", "two calls gave different gradients")

    def peak_bytes(self) -> int:
        """Of both passes, with dO."""
        d_o = self.inputs.d_o[0]
        taken = self.gpu.bytes_taken_by(lambda: torch.autograd.grad(*self.forward(self.inputs.copies[0]), d_o))
        return self.inputs.bytes + int(d_o.nbytes) + taken

    def enqueue(self, calls: int) -> None:
        for turn in islice(self.inputs.turns, calls):
            torch.autograd.grad(*self.forwards[turn], self.inputs.d_o[0], retain_graph=True)

    def time(self, rest_seconds: float, calls: int) -> Reading:
        self.forwards = self.forwards or [self.forward(qkv) for qkv in self.inputs.copies]
        return super().time(rest_seconds, calls)


class GraphEntry(Entry):
    """Replays a CUDA graph of calls, as a server does when it decodes."""

    def choose_call(self, setup: Setup) -> None:
        copies = self.inputs.copies * math.ceil(GRAPH_CALLS / len(self.inputs.copies))
        graphs, errors = [], []
        for name, call in self.contender.prepare(setup).items():
            try:
                call(*copies[0])  # what it plans or loads on its first call must not be captured
                replay, outputs = self.gpu.capture([partial(call, *qkv) for qkv in copies])
                graphs.append((min(self.gpu.time(0, replay).seconds for _ in range(3)), name, call, replay, outputs))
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

    def time(self, rest_seconds: float, calls: int) -> Reading:
        replays = math.ceil(calls / len(self.outputs))
        reading = self.gpu.time(rest_seconds, lambda: [self.replay() for _ in range(replays)])
        reading.seconds *= calls / (replays * len(self.outputs))
        return reading
