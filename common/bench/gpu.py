"""All that ./run peers needs from CUDA. Tests put a pretend card in its place."""

import gc
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from . import _harness


class Gpu:
    device = torch.device("cuda")

    def l2_bytes(self) -> int:
        return int(torch.cuda.get_device_properties(torch.cuda.current_device()).L2_cache_size)

    def free_bytes(self) -> int:
        """PyTorch is also held to this. A card that shares the host's memory would grant more, and then hang."""
        free, total = torch.cuda.mem_get_info()
        torch.cuda.set_per_process_memory_fraction(min(1.0, (free + torch.cuda.memory_reserved()) / total))
        return free

    def is_usable(self) -> bool:
        """After a kernel has crashed, CUDA fails every call."""
        try:
            torch.cuda.synchronize()
        except RuntimeError:
            return False
        return True

    def time(self, rest_seconds: float, work: Callable[[], object]) -> _harness.Reading:
        return _harness.time_on_gpu(rest_seconds, work)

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

    def memory_bytes_per_second(self, plan: _harness.TimingPlan) -> float:
        """The faster of two ways through 32 times what L2 holds: a sum, and a copy of one half to the other."""
        data = torch.randn(2, 4 * self.l2_bytes(), device=self.device)

        def stopwatch(work: Callable[[], object], rest_seconds: float, calls: int) -> _harness.Reading:
            return self.time(rest_seconds, lambda: [work() for _ in range(calls)])

        ways = [partial(stopwatch, data.sum), partial(stopwatch, partial(data[0].copy_, data[1]))]
        return data.nbytes / min(timing.median for timing in _harness.time_in_rounds(ways, plan, data.is_cuda))
