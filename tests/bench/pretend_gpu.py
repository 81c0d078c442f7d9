"""A card for the tests of peers. Its memory is the host's, and only the pretend contenders advance its clock."""

import torch
from support import exact

from bench._harness import Reading
from bench.contenders import Contender
from bench.gpu import Gpu

REAL_CALL_SECONDS = 0.1


class PretendGpu(Gpu):
    device = torch.device("cpu")

    def __init__(self, l2_bytes=16):
        self.now, self.l2, self.log = 0.0, l2_bytes, []

    def l2_bytes(self):
        return self.l2

    def free_bytes(self):
        return 2**30

    def is_usable(self):
        return True

    def time(self, _rest_seconds, work):
        start = self.now
        work()
        return Reading(self.now - start or REAL_CALL_SECONDS)

    def bytes_taken_by(self, work):
        work()
        return 2**20

    def capture(self, calls):
        """A replay repeats only the last call, which is the one that is checked, and is charged for all."""
        output = calls[-1]()

        def replay():
            start = self.now
            output.copy_(calls[-1]())
            self.now += (self.now - start) * (len(calls) - 1)

        return replay, [output] * len(calls)

    def contender(self, name, seconds, spoil=torch.clone):
        def prepare(setup):
            def call(q, k, v):
                self.now += seconds
                self.log.append((name, q.data_ptr()))
                return spoil(exact(q, k, v, is_causal=setup.problem.causal, enable_gqa=True).to(q.dtype))

            return {"": call}

        return Contender(name, prepare)
