"""Who takes part in ./run peers."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from .. import attention, scaled_dot_product_attention
from .._attention import Descales
from .._kernels import KernelInfo
from .report import first_line


@dataclass(frozen=True)
class Contender:
    name: str
    call: Callable[[Tensor, Tensor, Tensor, bool], Tensor]  # (q, k, v, causal), all [batch, heads, seq, dim]
    context: Callable[[], AbstractContextManager[object]] = nullcontext  # around many calls, so it costs them nothing
    exact: bool = True
    call_fp8: Callable[[Tensor, Tensor, Tensor, bool, Descales], Tensor] | None = None  # if it takes FP8


class MissingError(Exception):
    """Why a peer is not on this machine."""


def ours(kernel: KernelInfo) -> Contender:
    def call(q: Tensor, k: Tensor, v: Tensor, causal: bool, descale: Descales | None = None) -> Tensor:
        return attention(q, k, v, causal=causal, descale=descale, kernel=kernel.name)

    takes_fp8 = torch.float8_e4m3fn in kernel.dtypes
    return Contender(kernel.name, call, exact=kernel.exact, call_fp8=call if takes_fp8 else None)


def _pytorch(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
    return functional.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=q.size(1) != k.size(1))


def _drop_in(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
    return scaled_dot_product_attention(q, k, v, is_causal=causal)


def _back_end(backend: SDPBackend, is_built: Callable[[], bool], name: str) -> Contender:
    if not is_built():
        raise MissingError("this PyTorch was built without it")
    return Contender(name, _pytorch, partial(sdpa_kernel, backend))


def _cudnn(name: str) -> Contender:
    contender = _back_end(SDPBackend.CUDNN_ATTENTION, torch.backends.cudnn.is_available, name)
    try:
        from .cudnn_fp8 import call
    except (ImportError, OSError):
        return contender
    return replace(contender, call_fp8=call)


def _flash3(name: str) -> Contender:
    try:
        from flash_attn_interface import flash_attn_func
    except (ImportError, OSError, RuntimeError) as error:  # the last two if it was built for another PyTorch
        raise MissingError(first_line(error)) from None

    def call(q: Tensor, k: Tensor, v: Tensor, causal: bool, descale: Descales | None = None) -> Tensor:
        descales = dict(zip(("q_descale", "k_descale", "v_descale"), descale, strict=True)) if descale else {}
        result = flash_attn_func(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), causal=causal, **descales)
        o: Tensor = result[0] if isinstance(result, tuple) else result  # early releases also return the LSE
        return o.transpose(1, 2)

    return Contender(name, call, call_fp8=call)


# Each takes its own name, and raises MissingError if it is not there.
PEERS: dict[str, Callable[[str], Contender]] = {
    "cudnn": _cudnn,
    "flash2": partial(_back_end, SDPBackend.FLASH_ATTENTION, torch.backends.cuda.is_flash_attention_available),
    "efficient": partial(_back_end, SDPBackend.EFFICIENT_ATTENTION, torch.backends.cuda.is_built),
    "plain": partial(_back_end, SDPBackend.MATH, lambda: True),
    "flash3": _flash3,
}

# For the cost of a call on the host: each as a user would call it, with PyTorch choosing its own back end.
FUNCTIONS = [
    Contender("torch.nn.functional.scaled_dot_product_attention", _pytorch),
    Contender("flashladder.scaled_dot_product_attention", _drop_in),
    Contender("flashladder.attention", lambda q, k, v, causal: attention(q, k, v, causal=causal)),
]
