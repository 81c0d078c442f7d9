"""Who takes part in ./run peers, and how each is called."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from .. import attention, scaled_dot_product_attention
from .._kernels import KernelInfo
from .problems import Problem

Call = Callable[[Tensor, Tensor, Tensor], Tensor]  # O from q, k and v, all [batch, heads, seq, dim]
Calls = dict[str, Call]  # the ways to do one problem, by name; the fastest of them is raced

FLASH3_SPLITS = [0, 1, 2, 4, 8, 16, 32, 64]  # 0 lets it choose


class Setup(NamedTuple):
    problem: Problem
    device: torch.device
    descale: tuple[Tensor, Tensor, Tensor] | None = None  # in FP8


@dataclass(frozen=True)
class Contender:
    name: str
    prepare: Callable[[Setup], Calls]  # is not timed
    takes: Callable[[Problem], bool] = lambda _: True  # if not, it has no cell there
    context: Callable[[], AbstractContextManager[object]] = nullcontext  # around many calls, so it costs them nothing
    ours: bool = False  # the name is a kernel's


def ours(kernel: KernelInfo) -> Contender:
    def prepare(setup: Setup) -> Calls:
        problem, device, descale = setup
        start, end = (torch.tensor(keys, dtype=torch.int32, device=device) for keys in problem.key_range)
        masks = partial(
            attention, causal=problem.causal, window=problem.window, key_range=(start, end) if problem.packed else None
        )
        return {"": partial(masks, dropout_p=problem.dropout, descale=descale, kernel=kernel.name)}

    takes_fp8 = torch.float8_e4m3fn in kernel.dtypes
    return Contender(kernel.name, prepare, lambda problem: takes_fp8 or problem.dtype != "fp8", ours=True)


def _pytorch(setup: Setup) -> Calls:
    problem = setup.problem
    sdpa = partial(functional.scaled_dot_product_attention, is_causal=problem.causal, dropout_p=problem.dropout)

    def as_rows(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return sdpa(q.view(*k.shape[:2], -1, q.size(3)), k, v).reshape(q.shape)

    grouped = partial(sdpa, enable_gqa=problem.kv_heads is not None)
    return {"": grouped, "a group of heads as rows": as_rows} if problem.cuda_graph else {"": grouped}


def _has_plain_mask(problem: Problem) -> bool:
    return not problem.window and not problem.packed


def _back_end(backend: SDPBackend, is_built: Callable[[], bool], name: str) -> Contender:
    if not is_built():
        raise ImportError("this PyTorch was built without it")
    return Contender(name, _pytorch, lambda p: _has_plain_mask(p) and p.dtype != "fp8", partial(sdpa_kernel, backend))


def _cudnn(name: str) -> Contender:
    contender = _back_end(SDPBackend.CUDNN_ATTENTION, torch.backends.cudnn.is_available, name)
    try:
        from .cudnn_fp8 import call
    except (ImportError, OSError):
        return contender

    def prepare(setup: Setup) -> Calls:
        problem, _, descale = setup
        return {"": partial(call, causal=problem.causal, descale=descale)} if descale else _pytorch(setup)

    return replace(contender, prepare=prepare, takes=_has_plain_mask)


def _flash3_calls(flash3: ModuleType, setup: Setup) -> Calls:
    problem, device, descale = setup
    options: dict[str, object] = {"causal": problem.causal}
    if problem.window:
        options["window_size"] = problem.window
    if descale:  # it wants one for each sequence and each head of K
        shape = len(problem.packed) or problem.batch, problem.kv_heads or problem.heads
        options |= {
            f"{name}_descale": t[0, 0].expand(shape).contiguous() for name, t in zip("qkv", descale, strict=True)
        }
    boundaries = torch.tensor(problem.boundaries, dtype=torch.int32, device=device)
    lengths = [boundaries] * 2 + [max(problem.packed, default=0)] * 2

    def call(q: Tensor, k: Tensor, v: Tensor, **tuning: int) -> Tensor:
        qkv = [t.transpose(1, 2) for t in (q, k, v)]
        if problem.packed:
            result = flash3.flash_attn_varlen_func(*(t.squeeze(0) for t in qkv), *lengths, **options)
        else:
            result = flash3.flash_attn_func(*qkv, **options, **tuning)
        o: Tensor = result[0] if isinstance(result, tuple) else result  # early releases also return the LSE
        return (o[None] if problem.packed else o).transpose(1, 2)

    if problem.cuda_graph:
        return {f"num_splits={n}, pack_gqa": partial(call, num_splits=n, pack_gqa=True) for n in FLASH3_SPLITS}
    return {"": call}


def _flash3(name: str) -> Contender:
    """The package fa3-fwd is a build of its forward pass alone, under another name."""
    forward_only = not find_spec("flash_attn_interface") and find_spec("fa3_fwd_interface")
    flash3 = import_module("fa3_fwd_interface" if forward_only else "flash_attn_interface")
    return Contender(name, partial(_flash3_calls, flash3), lambda problem: not problem.dropout)


def _flex(name: str) -> Contender:
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    def prepare(setup: Setup) -> Calls:
        problem, device, _ = setup
        assert problem.window
        left = problem.window[0]

        def sees(_batch: Tensor, _head: Tensor, query: Tensor, key: Tensor) -> Tensor:
            return (key <= query) & (query - key <= left)

        mask = create_block_mask(sees, None, None, problem.seq, problem.seq, device)
        torch.compiler.reset()  # or PyTorch would refuse to compile it for more than eight problems
        compiled: Callable[..., Any] = torch.compile(flex_attention, dynamic=False, fullgraph=True)
        return {"": partial(compiled, block_mask=mask)}

    return Contender(name, prepare, lambda problem: bool(problem.window) and problem.dtype != "fp8")


# Each takes its own name. It raises an exception, with the reason, if the peer is not on this machine.
PEERS: dict[str, Callable[[str], Contender]] = {
    "cudnn": _cudnn,
    "flash2": partial(_back_end, SDPBackend.FLASH_ATTENTION, torch.backends.cuda.is_flash_attention_available),
    "efficient": partial(_back_end, SDPBackend.EFFICIENT_ATTENTION, torch.backends.cuda.is_built),
    "plain": partial(_back_end, SDPBackend.MATH, lambda: True),
    "flash3": _flash3,
    "flex": _flex,
}

# For the cost of a call on the host: each as a user would call it, with PyTorch choosing its own back end.
FUNCTIONS = [
    Contender(
        "torch.nn.functional.scaled_dot_product_attention", lambda _: {"": functional.scaled_dot_product_attention}
    ),
    Contender("flashladder.scaled_dot_product_attention", lambda _: {"": scaled_dot_product_attention}),
    Contender("flashladder.attention", lambda _: {"": attention}),
]
