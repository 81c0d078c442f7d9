"""Streams, graphs, threads and devices."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import assert_close, captured, exact, qkv

from flashladder import attention


def test_runs_on_the_current_stream(cuda: str) -> None:
    q, k, v = qkv(cuda)
    expected = attention(q, k, v)
    late = torch.zeros_like(v)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)  # cycles, in which a kernel on any other stream would read the zeros
        late.copy_(v)
        o = attention(q, k, late)
    torch.cuda.synchronize()
    assert o.equal(expected)


@pytest.mark.parametrize("kernel", ["stage0", "stage2", "stage3"])
def test_replays_in_a_cuda_graph(cuda: str, kernel: str) -> None:
    q, k, v = qkv(cuda)
    graph, o = captured(lambda: attention(q, k, v, kernel=kernel))
    v.normal_()
    graph.replay()
    assert_close(o, exact(q, k, v))


def test_new_threads_can_call(device: str) -> None:
    q, k, v = qkv(device)
    expected = attention(q, k, v)
    with ThreadPoolExecutor(4) as pool:
        assert all(o.equal(expected) for o in pool.map(lambda _: attention(q, k, v), range(8)))


def test_runs_on_the_tensors_device(cuda: str) -> None:
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    q, k, v = qkv("cuda:1")
    assert_close(attention(q, k, v), exact(q, k, v))
    assert torch.cuda.current_device() == 0
