"""All that ./run peers needs from CUDA. Tests put a pretend card in its place."""

import gc
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from .. import _harness


class Gpu:
    device = torch.device("cuda")

    def l2_bytes(self) -> int:
        return int(torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size)

    def is_usable(self) -> bool:
        """After a kernel has crashed, CUDA fails every call."""
        try:
            self.seconds_of(lambda: None)
        except RuntimeError:
            return False
        return True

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

    def capture(self, calls: Sequence[Callable[[], Tensor]]) -> tuple[Callable[[], object], list[Tensor]]:
        """A function that replays the calls, and the tensors that it then fills."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            outputs = [call() for call in calls]
        return graph.replay, outputs

    def memory_bytes_per_second(self) -> float:
        """The faster of two ways through 32 times what L2 holds: a sum, and a copy of one half to the other."""
        data = torch.randn(2, 4 * self.l2_bytes(), device=self.device)

        def stopwatch(work: Callable[[], object], calls: int) -> float:
            return self.seconds_of(lambda: [work() for _ in range(calls)])

        ways = [partial(stopwatch, data.sum), partial(stopwatch, partial(data[0].copy_, data[1]))]
        return data.nbytes / min(timing.median for timing in _harness.time_in_rounds(ways, 0, data.is_cuda))
