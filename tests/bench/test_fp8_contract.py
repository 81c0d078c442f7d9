"""The package's FP8 calls, judged by the harness."""

import pytest
import torch
from support import uneven_heads

from bench import _harness
from flashladder import attention, kernels, quantize


@pytest.mark.parametrize("kernel", [k.name for k in kernels() if torch.float8_e4m3fn in k.dtypes])
def test_kernels_meet_the_contract(hopper: str, kernel: str) -> None:
    tensors, descale = zip(*map(quantize, uneven_heads(hopper)), strict=True)
    o = attention(*tensors, causal=True, descale=descale, kernel=kernel)
    assert o.dtype == torch.bfloat16
    qkv, factors = [t.view(torch.uint8).cpu() for t in tensors], [t.flatten().tolist() for t in descale]
    assert not _harness.check_causal([*qkv, o.cpu()], None, [], factors).failed
    assert _harness.check_causal([*qkv, o.cpu() * 1.15], None, [], factors).failed
