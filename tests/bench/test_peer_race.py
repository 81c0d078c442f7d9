"""One problem of peers: what is checked, what is timed, and who drops out."""

import gc
from dataclasses import replace

import pytest
import torch
from pretend_gpu import PretendGpu
from support import exact

from bench import contenders
from bench import race as racing
from bench._harness import Pace, Reading, TimingPlan
from bench.contenders import Contender
from bench.gpu import Gpu
from bench.problems import Problem
from flashladder import Error, kernels

pytestmark = pytest.mark.usefixtures("cpu")

PROBLEM = Problem(batch=1, heads=2, seq=100, dim=16, causal=True)
INPUT_BYTES = 3 * 2 * 100 * 16 * 2


def race(gpu, problem, field, **options):
    return racing.race(gpu, problem, field, TimingPlan(Pace.burst, 0), **options)


def ours(name):
    return contenders.ours(next(kernel for kernel in kernels("cpu") if kernel.name == name))


def raising(error, after=0):
    calls = []

    def spoil(o):
        calls.append(1)
        if len(calls) > after:
            raise error
        return o

    return spoil


def column(row, key):
    return [record.get(key) for record in row.record["kernels"]]


def test_only_checked_contenders_get_a_time():
    gpu = PretendGpu()
    field = [
        gpu.contender("right", 0.02),
        gpu.contender("picky", 0.02, raising(AttributeError("no such operator"))),
        gpu.contender("greedy", 0.02, raising(torch.OutOfMemoryError("CUDA out of memory"))),
        gpu.contender("slow", 3),
        gpu.contender("fickle", 0.02, raising(RuntimeError("later"), after=8)),
        gpu.contender("fast", 0.01),
    ]
    row = race(gpu, PROBLEM, field, limit_seconds=1)
    assert column(row, "check") == ["passed", "refused", "out_of_memory", "too_slow", "refused", "passed"]
    assert column(row, "seconds") == [pytest.approx(0.02), None, None, None, None, pytest.approx(0.01)]
    assert column(row, "reason")[1] == "no such operator"
    assert [name for name, _ in gpu.log].count("slow") == 2
    fast = row.record["kernels"][-1]
    assert (fast["speedups"], fast["margins"], fast["rounds"]) == ({"right": 2}, {"right": 0.005}, 5)
    assert fast["tflops"] == pytest.approx(2 * 2 * 100 * 100 * 16 / 0.01 / 1e12)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda o: o * 1.01,
        lambda o: o.index_fill(2, torch.tensor([37]), torch.nan),
        lambda o: torch.cat([o[:, :, :-1], o[:, :, -1:] * 1.02], dim=2),
        lambda o: o.float(),
        lambda o: o[:, :, 1:],
    ],
)
def test_a_broken_output_fails(spoil):
    gpu = PretendGpu()
    row = race(gpu, PROBLEM, [gpu.contender("wrong", 0.02, spoil)])
    assert column(row, "check") == ["failed"] and column(row, "seconds") == [None] and column(row, "reason")[0]


def test_a_contender_that_cannot_fit_is_never_started():
    gpu = PretendGpu()
    gpu.free_bytes = lambda: 4 * 2 * 100 * 100 - 1  # less than one matrix of scores in fp32
    plain = replace(contenders.PEERS["plain"]("plain"), prepare=gpu.contender("plain", 0.02).prepare)
    row = race(gpu, PROBLEM, [plain, ours("stage0"), ours("stage2")])
    assert column(row, "check") == ["out_of_memory", "out_of_memory", "passed"] and not gpu.log


def test_a_deterministic_contender_must_repeat_its_bits():
    def unsteady(q, k, v):
        q.register_hook(lambda gradient: gradient * (1 + 2**-10 * torch.rand(gradient.shape).round().half()))
        return exact(q, k, v, is_causal=True).half()

    field = [ours("stage3"), Contender("unsteady", lambda _: {"": unsteady})]
    row = race(PretendGpu(), replace(PROBLEM, backward=True, deterministic=True), field)
    assert column(row, "runs")[0] == "stage3/short"
    assert column(row, "reason") == [None, "two calls gave different gradients"]
    assert not torch.are_deterministic_algorithms_enabled()


def test_a_crash_is_not_blamed_on_the_next_contender():
    gpu = PretendGpu()
    gpu.is_usable = lambda: False
    with pytest.raises(Error, match="bad crashed the GPU: an illegal address"):
        race(gpu, PROBLEM, [gpu.contender("bad", 1, raising(RuntimeError("an illegal address")))])


def test_an_inexact_kernel_is_held_to_its_own_tolerance():
    problem, field = Problem(1, 1, 16, 64, False, seq_k=16384), [ours("stage3/ilp-all-tensor")]
    gpu = PretendGpu()
    gpu.time = lambda *_: Reading(1)  # times nothing, which the emulator would be slow at
    row = race(gpu, problem, field)
    assert column(row, "check") == ["passed"] and column(row, "relative_error")[0] > 3e-3
    assert column(race(gpu, replace(PROBLEM, inputs="peaked"), field), "check") == ["no_verdict"]


@pytest.mark.parametrize(("l2_in_inputs", "copies"), [(0.5, 1), (2, 5)])
def test_inputs_that_fit_in_l2_are_rotated(l2_in_inputs, copies):
    gpu = PretendGpu(int(l2_in_inputs * INPUT_BYTES))
    race(gpu, PROBLEM, [gpu.contender("right", 0.02)])
    assert len(set(gpu.log)) == copies


def test_gradients_are_checked_before_they_are_timed():
    def spoiled(which):
        def call(*qkv):
            qkv[which].register_hook(lambda gradient: gradient * 1.005)
            return exact(*qkv, is_causal=True).half()

        return Contender(f"wrong {which}", lambda _: {"": call})

    field = [ours("stage2"), contenders.PEERS["plain"]("plain"), *map(spoiled, range(3)), ours("stage3/ilp-paper")]
    with torch.no_grad():
        row = race(PretendGpu(), replace(PROBLEM, backward=True), field)
    assert column(row, "check") == ["passed"] * 2 + ["failed"] * 3 + ["refused"]
    assert [reason[:2] for reason in column(row, "reason")[2:5]] == ["dQ", "dK", "dV"]
    assert column(row, "tflops")[0] == pytest.approx(5 * 2 * 100 * 100 * 16 / 0.1 / 1e12)


@pytest.mark.parametrize("backward", [False, True])
def test_a_peer_must_drop_the_share_that_it_was_asked_to(backward):
    def dropping(share):
        def prepare(setup):
            return {"": lambda *qkv: exact(*qkv, dropout_p=share * setup.problem.dropout).half()}

        return Contender(f"{share} of it", prepare)

    row = race(
        PretendGpu(), Problem(1, 8, 100, 16, False, backward=backward, dropout=0.1), list(map(dropping, (1, 0, 2)))
    )
    assert column(row, "check") == ["passed", "failed", "failed"]


def test_compiling_a_backward_pass_with_dropout_does_not_count_as_slow():
    gpu, compiled = PretendGpu(), set()

    def prepare(setup):
        def compile_once(_gradient):
            gpu.now += 0.01 if setup.problem.dropout in compiled else 3
            compiled.add(setup.problem.dropout)

        def call(*qkv):
            o = exact(*qkv, dropout_p=setup.problem.dropout).half()
            if o.requires_grad:
                o.register_hook(compile_once)
            return o

        return {"": call}

    problem = Problem(1, 8, 100, 16, False, backward=True, dropout=0.1)
    row = race(gpu, problem, [Contender("like cuDNN", prepare)], limit_seconds=1)
    assert column(row, "seconds") == [pytest.approx(0.01)]


def test_a_graph_races_the_fastest_call_that_works():
    gpu = PretendGpu()
    ways = {"broken": (0.001, raising(RuntimeError("no"))), "slow": (0.02,), "fast": (0.01,)}

    def prepare(setup):
        return {name: gpu.contender(name, *way).prepare(setup)[""] for name, way in ways.items()}

    problem = Problem(2, 4, 1, 16, False, kv_heads=2, seq_k=50, cuda_graph=True)
    row = race(gpu, problem, [Contender("tuned", prepare), gpu.contender("picky", 1, raising(RuntimeError("never")))])
    tuned, picky = row.record["kernels"]
    assert (tuned["runs"], tuned["seconds"], picky["reason"]) == ("fast", pytest.approx(0.01), "never")
    assert tuned["bytes_per_second"] == pytest.approx(2 * (2 * 2 * 50 * 16) * 2 / 0.01)


@pytest.mark.parametrize("cuda_graph", [False, True])
def test_an_fp8_result_has_the_descale_of_v(cuda_graph):
    def prepare(setup):
        scale = float(setup.descale[0][0, 0] * setup.descale[1][0, 0]) / 16**0.5
        return {"": lambda q, k, v: exact(q, k, v, scale=scale).to(v.dtype)}

    problem = Problem(1, 2, 1, 16, False, "fp8", seq_k=50, cuda_graph=cuda_graph)
    assert column(race(PretendGpu(), problem, [Contender("like cuDNN", prepare)]), "check") == ["passed"]


def test_a_graph_that_does_not_write_its_output_fails():
    gpu = PretendGpu()
    gpu.capture = lambda calls: (lambda: None, [call() for call in calls])
    problem = Problem(1, 2, 1, 16, False, kv_heads=1, seq_k=9, cuda_graph=True)
    assert column(race(gpu, problem, [gpu.contender("right", 0.02)]), "check") == ["failed"]


def test_garbage_from_an_earlier_problem_does_not_lower_the_peak(monkeypatch):
    allocated = [300]

    class Garbage:
        def __del__(self):
            allocated.append(allocated[-1] - 300)

    def call():
        objects = [[] for _ in range(100_000)]  # enough to start the collector
        allocated.append(allocated[-1] + 500)
        return objects

    monkeypatch.setattr(torch.cuda, "reset_peak_memory_stats", lambda: None)
    monkeypatch.setattr(torch.cuda, "memory_allocated", lambda: allocated[-1])
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda: max(allocated))
    gc.collect()
    garbage = Garbage()
    garbage.cycle = garbage
    del garbage
    assert Gpu().bytes_taken_by(call) == 500
    assert gc.isenabled()
