"""Checks, then times, every contender on one problem, by the method of docs/peers.md."""

import gc
import math
import random
import statistics
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle, islice

import torch
from torch import Tensor

from .contenders import Contender
from .gradient_reference import gradient_errors, only_rows
from .inputs import Inputs, Problem, make_inputs
from .reference import Errors, Reference
from .report import first_line

ROUNDS = 5
PHASE_SECONDS = 0.060
CHECKED_ROWS = 64
HOST_CALLS = 200  # too few to fill the driver's queue, which would make the host wait for the GPU


@dataclass
class Result:
    name: str
    exact: bool
    status: str = "passed"  # or failed, refused, out_of_memory, too_slow: those get no time
    reason: str | None = None
    relative_error: float | None = None
    peak_bytes: int | None = None  # q, k, v and all that one call allocates
    seconds: float | None = None  # for one call: the median of the rounds
    seconds_min: float | None = None
    seconds_max: float | None = None


class Gpu:
    """All that timing needs from CUDA."""

    device = torch.device("cuda")

    def l2_bytes(self) -> int:
        return int(torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size)

    def seconds_of(self, work: Callable[[], object]) -> float:
        start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        work()
        stop.record()
        stop.synchronize()
        return float(start.elapsed_time(stop)) / 1e3

    def bytes_taken_by(self, work: Callable[[], object]) -> int:
        gc.disable()  # old tensors that it freed meanwhile would hide as many new bytes
        try:
            torch.cuda.reset_peak_memory_stats()
            before = torch.cuda.memory_allocated()
            work()
            return torch.cuda.max_memory_allocated() - before
        finally:
            gc.enable()


class Entry:
    """One contender on one problem."""

    def __init__(self, gpu: Gpu, contender: Contender, problem: Problem, inputs: Sequence[Inputs]) -> None:
        self.gpu, self.contender, self.problem, self.inputs = gpu, contender, problem, inputs
        self.turns = cycle(inputs)
        self.calls = 1
        self.result = Result(contender.name, contender.exact)

    def drop(self, status: str, reason: str) -> None:
        self.result.status, self.result.reason = status, reason

    @contextmanager
    def running(self) -> Iterator[None]:
        """A contender that cannot do the problem drops out, and the others go on."""
        try:
            with self.contender.context(), warnings.catch_warnings():
                warnings.simplefilter("ignore")  # PyTorch warns of every back end that was turned off
                yield
        except torch.OutOfMemoryError as error:
            self.drop("out_of_memory", ". ".join(first_line(error).split(". ")[:2]))
        except (RuntimeError, AssertionError) as error:
            self.drop("refused", first_line(error))

    def call(self, inputs: Inputs) -> Tensor:
        q, k, v, descale, _ = inputs
        if descale and self.contender.call_fp8:
            return self.contender.call_fp8(q, k, v, self.problem.causal, descale)
        return self.contender.call(q, k, v, self.problem.causal)

    def enqueue(self, calls: int) -> None:
        for inputs in islice(self.turns, calls):
            self.call(inputs)

    def errors(self, reference: Reference) -> Errors:
        o = self.call(self.inputs[0])
        descale = self.inputs[0].descale
        in_fp8 = o.dtype == torch.float8_e4m3fn  # cuDNN's, which is widened only for the check
        errors = reference.errors((o.float() * descale[2][0, 0]).bfloat16() if descale and in_fp8 else o)
        o.fill_(torch.nan)  # the allocator may hand this memory to the next contender, with the right answer in it
        return errors

    def peak_bytes(self) -> int:
        return self.problem.input_bytes + self.gpu.bytes_taken_by(lambda: self.enqueue(1))

    def check(self, reference: Reference, limit_seconds: float) -> None:
        errors = self.errors(reference)
        self.result.relative_error = errors.relative
        if not self.contender.exact and self.problem.inputs != "normal":
            self.drop("refused", "an inexact kernel has a verdict, and so a time, only on standard normal inputs")
            return
        if not errors.passes(self.contender.exact):
            self.drop("failed", f"relative error {errors.relative:.2g}, {errors.allowance_used:.3g} of the allowance")
            return

        # The first call may have compiled a kernel, so it is the second that tells.
        def measure_memory() -> None:
            self.result.peak_bytes = self.peak_bytes()

        if (seconds := self.gpu.seconds_of(measure_memory)) > limit_seconds:
            self.drop("too_slow", f"one call took {seconds:.3g} s at seq {self.problem.seq}, which is over --limit")

    def gpu_phase(self) -> float:
        """Seconds per call, over at least a phase. Raises the number of calls until they last that long."""
        while (seconds := self.gpu.seconds_of(lambda: self.enqueue(self.calls))) < PHASE_SECONDS:
            self.calls = math.ceil(self.calls * min(1.1 * PHASE_SECONDS / max(seconds, 1e-9), 100))
        return seconds / self.calls

    def host_phase(self) -> float:
        """Seconds that the host spends in a call, without waiting for the GPU."""
        bursts: list[float] = []

        def burst() -> None:
            start = time.perf_counter()
            self.enqueue(HOST_CALLS)
            bursts.append(time.perf_counter() - start)

        while sum(bursts) < PHASE_SECONDS:
            self.gpu.seconds_of(burst)  # which also empties the queue
        return statistics.fmean(bursts) / HOST_CALLS


class BackwardEntry(Entry):
    """Times the backward pass alone, on graphs that a forward pass left."""

    def __init__(self, gpu: Gpu, contender: Contender, problem: Problem, inputs: Sequence[Inputs]) -> None:
        super().__init__(gpu, contender, problem, inputs)
        self.graphs: list[tuple[Tensor, list[Tensor], Tensor]] = []

    @contextmanager
    def running(self) -> Iterator[None]:
        with super().running(), torch.enable_grad():
            try:
                yield
            finally:
                self.graphs.clear()  # one that holds P would leave the next contender no room

    def forward(self, inputs: Inputs) -> tuple[Tensor, list[Tensor], Tensor]:
        """O, what it depends on, and dO."""
        assert inputs.d_o is not None
        q, k, v = (t.detach().requires_grad_() for t in (inputs.q, inputs.k, inputs.v))
        return self.call(Inputs(q, k, v)), [q, k, v], inputs.d_o

    def enqueue(self, calls: int) -> None:
        for o, qkv, d_o in islice(cycle(self.graphs), calls):
            torch.autograd.grad(o, qkv, d_o, retain_graph=True)

    def errors(self, reference: Reference) -> Errors:
        o, qkv, d_o = self.forward(self.inputs[0])
        errors = reference.errors(o.detach())
        if not errors.passes(self.contender.exact):
            return errors
        d_o = only_rows(d_o, reference.rows)
        gradients = torch.autograd.grad(o, qkv, d_o)
        errors = gradient_errors(gradients, qkv, o, d_o, self.problem.causal, reference.rows)
        for gradient in gradients:
            gradient.fill_(torch.nan)
        return errors

    def peak_bytes(self) -> int:
        """Of both passes, with dO."""
        taken = self.gpu.bytes_taken_by(lambda: torch.autograd.grad(*self.forward(self.inputs[0])))
        return self.problem.input_bytes + self.inputs[0].q.nbytes + taken

    def gpu_phase(self) -> float:
        self.graphs = self.graphs or [self.forward(inputs) for inputs in self.inputs]
        return super().gpu_phase()


def race(
    gpu: Gpu, problem: Problem, contenders: Sequence[Contender], limit_seconds: float, on_host: bool = False
) -> list[Result]:
    gc.collect()  # a contender's exception can keep the last problem's tensors alive
    torch.cuda.empty_cache()
    # Inputs that fit in L2 would be found there by the next call, so calls take turns among enough to fill it twice.
    fits = problem.input_bytes <= gpu.l2_bytes() and not on_host
    copies = 2 * gpu.l2_bytes() // problem.input_bytes + 1 if fits else 1
    generator = torch.Generator(gpu.device).manual_seed(0)
    try:
        inputs = [make_inputs(problem, generator) for _ in range(copies)]
        q, k, v, descale, _ = inputs[0]
        reference = Reference(q, k, v, problem.causal, sample=CHECKED_ROWS, descale=descale)
    except torch.OutOfMemoryError:
        return [Result(c.name, c.exact, "out_of_memory", "the inputs and the check do not fit") for c in contenders]

    entries = [
        (BackwardEntry if problem.backward else Entry)(gpu, contender, problem, inputs) for contender in contenders
    ]
    for entry in entries:
        with entry.running():
            entry.check(reference, limit_seconds)

    rounds: dict[Entry, list[float]] = {entry: [] for entry in entries}
    for _ in range(ROUNDS):
        for entry in random.sample(entries, len(entries)):
            if entry.result.status == "passed":
                with entry.running():
                    phase = entry.host_phase if on_host else entry.gpu_phase
                    phase()  # the clocks settle to this kernel's draw of power
                    rounds[entry].append(phase())

    for entry, seconds in rounds.items():
        if entry.result.status == "passed":
            entry.result.seconds = statistics.median(seconds)
            entry.result.seconds_min, entry.result.seconds_max = min(seconds), max(seconds)
    return [entry.result for entry in entries]
