"""Who takes part in ./run peers, and how each is called."""

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from flashladder import KernelInfo, attention, scaled_dot_product_attention

from .problems import Problem

Call = Callable[[Tensor, Tensor, Tensor], Tensor]  # O from q, k and v, all [batch, heads, seq, dim]
Calls = dict[str, Call]  # the ways to do one problem, by name; the fastest of them is raced


FLASH_SPLITS = [0, 1, 2, 4, 8, 16, 32, 64]  # 0 lets it choose
PLAIN_BYTES, PLAIN_BACKWARD_BYTES = 10, 18  # for each score, at the peak
PYTORCH_FEATURES = frozenset({"bias", "d_bias", "dim_v"})
FLEX_MASK_BYTES = 10  # for each score of one head, while it makes its mask


class Setup(NamedTuple):
    problem: Problem
    device: torch.device
    descale: tuple[Tensor, Tensor, Tensor] | None = None  # in FP8
    bias: Tensor | None = None
    sinks: Tensor | None = None


@dataclass(frozen=True)
class Contender:
    name: str
    prepare: Callable[[Setup], Calls]  # is not timed
    takes: Callable[[Problem], bool] = lambda _: True  # if not, it has no cell there
    context: Callable[[], AbstractContextManager[object]] = nullcontext  # around many calls, so it costs them nothing
    extra_bytes: Callable[[Problem], int] = lambda _: 0  # what it needs for [seq × seq] matrices
    ours: bool = False  # the name is a kernel's
    features: frozenset[str] = frozenset()  # those of Problem.features that it has

    def races(self, problem: Problem) -> bool:
        return self.takes(problem) and (self.ours or problem.features <= self.features)


def ours(kernel: KernelInfo) -> Contender:
    def prepare(setup: Setup) -> Calls:
        problem, device, descale, bias, sinks = setup
        start, end = (torch.tensor(keys, dtype=torch.int32, device=device) for keys in problem.key_range)
        masks = partial(
            attention, causal=problem.causal, window=problem.window, key_range=(start, end) if problem.packed else None
        )
        scores = partial(masks, bias=bias, softcap=problem.softcap or None, sinks=sinks, dropout_p=problem.dropout)
        return {"": partial(scores, fp8=problem.quantising, descale=descale, kernel=kernel.name)}

    def takes(problem: Problem) -> bool:
        return torch.float8_e4m3fn in kernel.dtypes or (_in_16_bits(problem) and not problem.quantising)

    return Contender(kernel.name, prepare, takes, ours=True)


def _with_tokens_first(attend: Callable[..., Any], problem: Problem) -> Call:
    """`attend` takes [batch, seq, heads, dim], or [tokens, heads, dim] if packed. It may return more than O."""

    def call(*qkv: Tensor) -> Tensor:
        result = attend(*(t.transpose(1, 2).squeeze(0) if problem.packed else t.transpose(1, 2) for t in qkv))
        o: Tensor = result if isinstance(result, Tensor) else result[0]
        return (o[None] if problem.packed else o).transpose(1, 2)

    return call


def _packing(setup: Setup) -> tuple[Tensor | None, Tensor | None, int, int]:
    """The boundaries of the queries and of the keys, and the longest sequence of each."""
    problem = setup.problem
    if not problem.packed:
        return None, None, problem.seq, problem.seq_k or problem.seq
    boundaries = torch.tensor(problem.boundaries, dtype=torch.int32, device=setup.device)
    return boundaries, boundaries, max(problem.packed), max(problem.packed)


def _mask_rule(setup: Setup) -> Callable[[Tensor, Tensor], Tensor]:
    """Whether a query sees a key."""
    problem = setup.problem
    start, end = (torch.tensor(keys, device=setup.device) for keys in problem.key_range)

    def sees(query: Tensor, key: Tensor) -> Tensor:
        seen = key <= query if problem.causal else key >= 0
        if problem.window:
            seen = seen & (query - key <= problem.window[0])
        return seen & (start[query] <= key) & (key < end[query]) if problem.packed else seen

    return sees


def _pytorch(setup: Setup) -> Calls:
    """PyTorch's public function, which takes a window or packed sequences only as a whole mask."""
    problem = setup.problem
    sdpa = partial(functional.scaled_dot_product_attention, is_causal=problem.causal, dropout_p=problem.dropout)
    if problem.bias:
        sdpa = partial(sdpa, attn_mask=setup.bias)
    elif problem.window or problem.packed:
        tokens = torch.arange(problem.seq, device=setup.device)
        sdpa = partial(sdpa, is_causal=False, attn_mask=_mask_rule(setup)(tokens[:, None], tokens))

    def as_rows(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return sdpa(q.view(*k.shape[:2], -1, q.size(3)), k, v).reshape(q.shape)

    grouped = partial(sdpa, enable_gqa=problem.kv_heads is not None)
    return {"": grouped, "a group of heads as rows": as_rows} if problem.cuda_graph else {"": grouped}


def _in_16_bits(problem: Problem) -> bool:
    return problem.dtype != "fp8"


def _plain(name: str) -> Contender:
    def extra_bytes(p: Problem) -> int:
        return (PLAIN_BACKWARD_BYTES if p.backward else PLAIN_BYTES) * p.batch * p.heads * p.seq * (p.seq_k or p.seq)

    math = partial(sdpa_kernel, SDPBackend.MATH)
    return Contender(name, _pytorch, _in_16_bits, math, extra_bytes, features=PYTORCH_FEATURES)


def _back_end(name: str, backend: SDPBackend, is_built: bool, prepare: Callable[[Setup], Calls]) -> Contender:
    """PyTorch's public function hides a part of what its back ends can do. `prepare` may go around it."""
    if not is_built:
        raise ImportError("this PyTorch was built without it")
    return Contender(name, prepare, _in_16_bits, partial(sdpa_kernel, backend))


def _flash2(name: str) -> Contender:
    def prepare(setup: Setup) -> Calls:
        problem, packing = setup.problem, _packing(setup)
        window = dict(zip(["window_size_left", "window_size_right"], problem.window or (), strict=False))

        def attend(*qkv: Tensor) -> object:
            return torch.ops.aten._flash_attention_forward(*qkv, *packing, 0, problem.causal, False, **window)

        return {"": _with_tokens_first(attend, problem)} if problem.window or problem.packed else _pytorch(setup)

    return _back_end(name, SDPBackend.FLASH_ATTENTION, torch.backends.cuda.is_flash_attention_available(), prepare)


def _efficient(name: str) -> Contender:
    def prepare(setup: Setup) -> Calls:
        problem, packing = setup.problem, _packing(setup)
        keys = problem.window and problem.window[0] + 1

        def attend(*qkv: Tensor) -> Tensor:
            batches = [t[None] for t in qkv] if problem.packed else qkv
            o: Tensor = torch.ops.aten._efficient_attention_forward(
                *batches, None, *packing, 0, int(problem.causal), problem.backward, window_size=keys
            )[0]
            return o.squeeze(0) if problem.packed else o

        by_operator = problem.packed or (problem.window and not problem.backward)  # its gradient forgets the window
        return {"": _with_tokens_first(attend, problem)} if by_operator else _pytorch(setup)

    contender = _back_end(name, SDPBackend.EFFICIENT_ATTENTION, torch.backends.cuda.is_built(), prepare)
    return replace(contender, features=PYTORCH_FEATURES)


def _cudnn(name: str) -> Contender:
    def prepare(setup: Setup) -> Calls:
        problem, descale = setup.problem, setup.descale
        if not (descale or problem.window or problem.packed or problem.deterministic or problem.features - {"bias"}):
            return _pytorch(setup)
        if not find_spec("cudnn"):
            raise ImportError("this problem needs the package nvidia-cudnn-frontend")
        from .cudnn_graphs import Attention, fp8_call

        return {"": fp8_call(problem, descale) if descale else partial(Attention.apply, problem, setup.bias)}

    def takes(problem: Problem) -> bool:
        return _in_16_bits(problem) or not (problem.window or problem.packed)

    contender = _back_end(name, SDPBackend.CUDNN_ATTENTION, torch.backends.cudnn.is_available(), prepare)
    return replace(contender, takes=takes, features=PYTORCH_FEATURES)


def _flash_calls(package: Any, setup: Setup) -> Calls:  # noqa: ANN401
    """FlashAttention-3 and -4 have nearly the same two functions."""
    problem, descale = setup.problem, setup.descale
    options: dict[str, object] = {"causal": problem.causal, "deterministic": problem.deterministic}
    if problem.window:
        options["window_size"] = problem.window
    if problem.softcap:
        options["softcap"] = float(problem.softcap)
    if problem.sinks:
        options["learnable_sink"] = setup.sinks
    if problem.bias:
        from .flash4_bias import add_bias

        options |= {"score_mod": add_bias, "aux_tensors": [setup.bias]}
    if descale:  # it wants one for each sequence and each head of K
        shape = len(problem.packed) or problem.batch, problem.kv_heads or problem.heads
        options |= {
            f"{name}_descale": t[0, 0].expand(shape).contiguous() for name, t in zip("qkv", descale, strict=True)
        }
    if problem.packed:
        options |= zip(["cu_seqlens_q", "cu_seqlens_k", "max_seqlen_q", "max_seqlen_k"], _packing(setup), strict=True)
    attend = partial(package.flash_attn_varlen_func if problem.packed else package.flash_attn_func, **options)
    if not problem.cuda_graph:
        return {"": _with_tokens_first(attend, problem)}
    return {
        f"num_splits={n}, pack_gqa": _with_tokens_first(partial(attend, num_splits=n, pack_gqa=True), problem)
        for n in FLASH_SPLITS
    }


def _flash3(name: str) -> Contender:
    """The package fa3-fwd is a build of its forward pass alone, under another name."""
    forward_only = not find_spec("flash_attn_interface") and find_spec("fa3_fwd_interface")
    flash3 = import_module("fa3_fwd_interface" if forward_only else "flash_attn_interface")
    features = frozenset({"softcap", "dim_v"})
    return Contender(name, partial(_flash_calls, flash3), lambda problem: not problem.dropout, features=features)


def _flash4(name: str) -> Contender:
    """Its FP8 is for Blackwell alone, and ours for Hopper."""
    with warnings.catch_warnings(record=True):  # its compiler prints pages of them
        flash4 = import_module("flash_attn.cute")
    features = frozenset({"bias", "softcap", "sinks", "dim_v"})
    return Contender(name, partial(_flash_calls, flash4), lambda p: _in_16_bits(p) and not p.dropout, features=features)


def _flex(name: str) -> Contender:
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    def prepare(setup: Setup) -> Calls:
        problem, sees, mask = setup.problem, _mask_rule(setup), None
        if problem.causal or problem.packed:
            size = problem.seq, problem.seq
            mask = create_block_mask(lambda _b, _h, query, key: sees(query, key), None, None, *size, setup.device)
        torch.compiler.reset()  # or PyTorch would refuse to compile it for more than eight problems
        compiled: Callable[..., Any] = torch.compile(flex_attention, dynamic=False, fullgraph=True)
        return {"": partial(compiled, block_mask=mask, enable_gqa=problem.kv_heads is not None)}

    def extra_bytes(problem: Problem) -> int:
        return FLEX_MASK_BYTES * problem.seq**2 if problem.causal or problem.packed else 0

    # A compiled backward pass may otherwise overwrite what the forward pass saved, and then it can run only once.
    repeatable = partial(import_module("torch._functorch.config").patch, donated_buffer=False)
    return Contender(name, prepare, lambda p: _in_16_bits(p) and not p.dropout, repeatable, extra_bytes)


# Each takes its own name. It raises an exception, with the reason, if the peer is not on this machine.
PEERS: dict[str, Callable[[str], Contender]] = {
    "cudnn": _cudnn,
    "flash2": _flash2,
    "flash3": _flash3,
    "flash4": _flash4,
    "efficient": _efficient,
    "flex": _flex,
    "plain": _plain,
}

# For the cost of a call on the host: each as a user would call it, with PyTorch choosing its own back end.
FUNCTIONS = [
    Contender(
        "torch.nn.functional.scaled_dot_product_attention", lambda _: {"": functional.scaled_dot_product_attention}
    ),
    Contender("flashladder.scaled_dot_product_attention", lambda _: {"": scaled_dot_product_attention}),
    Contender("flashladder.attention", lambda _: {"": attention}),
]
