"""attention() and quantize(), and what they refuse. The library itself judges shapes, the scale and the kernel."""

from numbers import Integral
from typing import Literal, NamedTuple, overload

import torch
from torch import Tensor
from torch.autograd import forward_ad

from . import _backward, _dropout, _operator
from ._native import BOTTOM_RIGHT, NO_MASK, Error
from ._operator import FP8, Options

INT32_MAX = 2**31 - 1

Descale = Tensor | float | None
Descales = tuple[Descale, Descale, Descale]
KeyIndices = Tensor | int | None
KeyRange = tuple[KeyIndices, KeyIndices]


class Changes(NamedTuple):
    """What changes the scores, as in Options."""

    bias: Tensor | None = None
    softcap: float | None = None
    sinks: Tensor | None = None
    needs_bias: Tensor | None = None


UNCHANGED = Changes()


@overload
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    causal: bool = ...,
    window: tuple[int, int] | None = ...,
    key_range: KeyRange | None = ...,
    seq_lens: Tensor | None = ...,
    dropout_p: float = ...,
    scale: float | None = ...,
    bias: Tensor | None = ...,
    softcap: float | None = ...,
    sinks: Tensor | None = ...,
    fp8: bool = ...,
    descale: Descales | None = ...,
    kernel: str = ...,
    return_lse: Literal[False] = ...,
) -> Tensor: ...
@overload
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    causal: bool = ...,
    window: tuple[int, int] | None = ...,
    key_range: KeyRange | None = ...,
    seq_lens: Tensor | None = ...,
    dropout_p: float = ...,
    scale: float | None = ...,
    bias: Tensor | None = ...,
    softcap: float | None = ...,
    sinks: Tensor | None = ...,
    fp8: bool = ...,
    descale: Descales | None = ...,
    kernel: str = ...,
    return_lse: Literal[True],
) -> tuple[Tensor, Tensor]: ...
def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    causal: bool = False,
    window: tuple[int, int] | None = None,
    key_range: KeyRange | None = None,
    seq_lens: Tensor | None = None,
    dropout_p: float = 0.0,
    scale: float | None = None,
    bias: Tensor | None = None,
    softcap: float | None = None,
    sinks: Tensor | None = None,
    fp8: bool = False,
    descale: Descales | None = None,
    kernel: str = "stage3",
    return_lse: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """O = softmax(scale · Q Kᵀ + bias + mask) V, shaped like q, with the width of v.

    q is [batch, heads, seq_q, dim]; k and v are [batch, kv_heads, seq_k, dim], with kv_heads dividing heads. v may have
    another dim.
    With d = i + seq_k − seq_q, query i sees the keys that all of these allow:
      `causal`                  keys up to d: aligned bottom-right, as in FlashAttention
      `window=(left, right)`    keys d − left to d + right, both included; −1 means no limit on that side
      `key_range=(start, end)`  keys from start up to, but not including, end; each is an integer tensor on q's device
                                that broadcasts to [batch, seq_q], a number, or None for no limit
    `seq_lens` is an integer tensor, [batch], with the number of filled keys in each cache. It takes the place of seq_k.
    `dropout_p` is the probability that an attention weight is set to 0. The mask follows torch.manual_seed.
    `scale` defaults to 1/√dim.
    With `softcap`, a scaled score s becomes softcap · tanh(s / softcap). Then `bias` is added, which broadcasts to
    [batch, heads, seq_q, seq_k]. A bias of −inf or False hides a key.
    `sinks` is [heads]: one more score in each row's softmax, with no value.
    With `fp8`, the call quantises q, k and v and multiplies in FP8, on Hopper. O keeps q's type.
    For float8_e4m3fn inputs O is bfloat16, and `descale` has the factors that give q, k and v their true values: each a
    tensor that broadcasts to its [batch, heads], a number, or None for 1. quantize() makes both.
    With `return_lse` the result is (O, LSE), where LSE is ln Σ exp(score) in float32, [batch, heads, seq_q].
    In float16 and bfloat16, both are differentiable in q, k, v, bias and sinks.
    """
    if causal not in (False, True):
        raise Error(f"causal must be True or False, not {causal!r}; scaled_dot_product_attention aligns top-left")
    require_tensors(q, k, v)
    if not q.ndim == k.ndim == v.ndim == 4:
        raise Error(
            f"q, k and v must be [batch, heads, seq, dim], but have {q.ndim}, {k.ndim} and {v.ndim} axes; "
            "add the missing ones, or use scaled_dot_product_attention"
        )
    mask = BOTTOM_RIGHT if causal else NO_MASK
    changes = None if bias is None and softcap is None and sinks is None else Changes(bias, softcap, sinks)
    o, lse = attend(
        q, k, v, mask, scale, kernel, dropout_p, fp8, key_range, seq_lens, window, descale, bool(return_lse), changes
    )
    return (o, lse) if return_lse and lse is not None else o


def quantize(tensor: Tensor) -> tuple[Tensor, Tensor]:
    """A float16 or bfloat16 [batch, heads, seq, dim] as contiguous float8_e4m3fn, and its descale for attention().

    The descale is float32 [batch, heads]: each head's largest finite magnitude / 448, or 1 for a head of zeros.
    """
    if not isinstance(tensor, Tensor):
        raise TypeError(f"quantize takes a PyTorch tensor, not {type(tensor).__name__}; see torch.from_dlpack")
    if tensor.is_nested or tensor.ndim != 4:
        raise Error("quantize takes a [batch, heads, seq, dim] tensor that is not nested")
    if tensor.dtype not in (torch.float16, torch.bfloat16):
        raise Error(f"quantize takes float16 or bfloat16, not {tensor.dtype}; convert the tensor")
    if _needs_gradient(tensor):
        raise Error("gradients are not supported in FP8; call this under torch.no_grad(), or detach the tensor")
    run = _operator.quantizer if _operator.is_traced(tensor) else _operator.launch_quantizer
    result, descale = run(tensor)
    return result, descale


def require_tensors(q: object, k: object, v: object) -> None:
    if not (isinstance(q, Tensor) and isinstance(k, Tensor) and isinstance(v, Tensor)):
        names = ", ".join(type(t).__name__ for t in (q, k, v))
        raise TypeError(f"q, k and v must be PyTorch tensors, but are {names}; see torch.from_dlpack")
    if q.is_nested or k.is_nested or v.is_nested:
        raise Error("nested tensors are not supported; make one call for each sequence")


def require_bias(name: str, bias: object, q: Tensor, scores: tuple[int, ...]) -> None:
    if not isinstance(bias, Tensor):
        raise TypeError(f"{name} must be a PyTorch tensor, not {type(bias).__name__}")
    if bias.is_nested:
        raise Error(f"{name} is a nested tensor, which is not supported")
    if not (bias.dtype == torch.bool or bias.is_floating_point()):
        raise Error(f"{name} must be boolean or of floats, not {bias.dtype}")
    if bias.device != q.device:
        raise Error(f"q is on {q.device}, and {name} on {bias.device}")
    if bias.ndim > len(scores) or any(m != 1 and m != n for m, n in zip(bias.shape[::-1], scores[::-1], strict=False)):
        raise Error(f"{name} is {list(bias.shape)}, but must broadcast to {list(scores)}")


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: int,
    scale: float | None,
    kernel: str,
    dropout_p: float,
    fp8: bool,
    key_range: KeyRange | None = None,
    seq_lens: Tensor | None = None,
    window: tuple[int, int] | None = None,
    descale: Descales | None = None,
    with_lse: bool = False,
    changes: Changes | None = None,
) -> tuple[Tensor, Tensor | None]:
    if not q.device == k.device == v.device:
        raise Error(f"q, k and v must be on one device, but are on {q.device}, {k.device} and {v.device}")
    if forward_ad._current_level >= 0 and any(map(_has_tangent, (q, k, v, *(changes or ())))):
        raise Error("forward-mode gradients are not supported; use reverse mode, or PyTorch's math back end")

    if torch._C._is_any_autocast_enabled() and torch.is_autocast_enabled(device_type := "cuda" if q.is_cuda else "cpu"):
        dtype = torch.get_autocast_dtype(device_type)
        q, k, v = (t.to(dtype) if t.dtype in (torch.float32, torch.float16, torch.bfloat16) else t for t in (q, k, v))
    dtype = q.dtype
    if not dtype == k.dtype == v.dtype:
        raise Error(f"q, k and v must have one type, but are {q.dtype}, {k.dtype} and {v.dtype}; convert them")
    if dtype not in (torch.float16, torch.bfloat16, FP8):
        name = " (fp32)" if q.dtype == torch.float32 else ""
        raise Error(f"{q.dtype}{name} is not supported; convert q, k and v, or the model, to float16 or bfloat16")
    if not isinstance(kernel, str):
        raise Error(f'kernel must be a name such as "stage3", not {kernel!r}')
    if type(fp8) is not bool:
        raise Error(f"fp8 must be True or False, not {fp8!r}")
    if scale is not None and type(scale) is not float:
        scale = _as_number("scale", scale)

    descales = (None, None, None) if descale is None else _descales(q, k, v, descale)
    window = (-1, -1) if window is None else _window(window)
    indices = (None, None) if key_range is None else _key_range(q, key_range)
    if seq_lens is not None:
        seq_lens = _seq_lens(q, seq_lens)
    dropout = (0.0, None) if dropout_p == 0 else (_as_number("dropout_p", dropout_p), _new_seed(q))
    learns, plain = q.requires_grad or k.requires_grad or v.requires_grad, type(k) is type(v) is Tensor
    if changes is not None:
        changes = Changes(_bias(q, k, changes.bias), _softcap(changes.softcap), _sinks(q, changes.sinks), changes[3])
        for tensor in (changes.bias, changes.sinks):
            if tensor is not None:
                learns, plain = learns or tensor.requires_grad, plain and type(tensor) in (Tensor, torch.nn.Parameter)
    backward = learns and torch.is_grad_enabled()
    if backward:
        _backward.require_support(q, fp8)
    transformed = torch._C._are_functorch_transforms_active()  # which can hide that a tensor requires a gradient
    options = (
        mask,
        scale,
        kernel,
        with_lse or backward or transformed,
        *descales,
        *window,
        *indices,
        *dropout,
        fp8,
        seq_lens,
        *(changes or UNCHANGED),
        False,
    )
    if transformed:
        from . import _transforms  # which imports the compiler, and that takes seconds

        o, lse = _transforms.attend(q, k, v, *options)
    elif backward or _operator.is_traced(q) or not plain:
        o, lse = _operator.operator(q, k, v, *options)
    else:
        o, lse = _operator.launch(q, k, v, tuple.__new__(Options, options))  # faster than Options(*options)
    return o, lse


def _as_number(name: str, value: Tensor | float) -> float:
    if isinstance(value, Tensor) and _needs_gradient(value):
        raise Error(f"{name} requires a gradient, and would get none; to learn a scale, multiply q by it")
    return float(value)


def _bias(q: Tensor, k: Tensor, bias: Tensor | None) -> Tensor | None:
    """With four axes, and in a type that the kernels read."""
    if bias is None:
        return None
    require_bias("bias", bias, q, (*q.shape[:3], k.shape[2]))
    if bias.is_floating_point() and torch.is_autocast_enabled(device_type := "cuda" if q.is_cuda else "cpu"):
        bias = bias.to(torch.get_autocast_dtype(device_type))  # as for the mask of PyTorch's function
    if bias.dtype not in (torch.bool, torch.float16, torch.bfloat16):
        bias = bias.float()
    return bias if bias.ndim == 4 else bias[(None,) * (4 - bias.ndim)]


def _softcap(softcap: float | None) -> float | None:
    return None if softcap is None else _as_number("softcap", softcap)


def _sinks(q: Tensor, sinks: Tensor | None) -> Tensor | None:
    if sinks is None:
        return None
    if not isinstance(sinks, Tensor):
        raise TypeError(f"sinks must be a PyTorch tensor, not {type(sinks).__name__}")
    if not sinks.is_floating_point() or sinks.ndim != 1 or sinks.shape[0] != q.shape[1]:
        raise Error(
            f"sinks is {list(sinks.shape)} of {sinks.dtype}, but must be [heads] of floats, with {q.shape[1]} heads"
        )
    if sinks.device != q.device:
        raise Error(f"q is on {q.device}, and sinks on {sinks.device}")
    return sinks.float()


def _new_seed(q: Tensor) -> Tensor:
    """PyTorch draws the same number again when it recomputes a checkpoint, and a new one when it replays a graph."""
    return _dropout.draw_in_graph(q.device) if torch.compiler.is_compiling() else _dropout.draw(q.device)


def _window(window: tuple[int, int]) -> tuple[int, int]:
    if not (isinstance(window, (tuple, list)) and len(window) == 2 and all(map(_is_integer, window))):
        raise Error(f"window must be two integers (left, right), with -1 for no limit, not {window!r}")
    return window[0], window[1]


def _is_integer(value: object) -> bool:
    return isinstance(value, (int, torch.SymInt, Integral))


def _key_range(q: Tensor, key_range: KeyRange) -> tuple[Tensor | None, Tensor | None]:
    if not isinstance(key_range, (tuple, list)) or len(key_range) != 2:
        raise Error("key_range must be a tuple of two: (start, end)")
    return _key_indices("start", q, key_range[0]), _key_indices("end", q, key_range[1])


def _key_indices(name: str, q: Tensor, indices: KeyIndices) -> Tensor | None:
    """As int32. native.cpp broadcasts them, which costs the host less than expand()."""
    if indices is None:
        return None
    if not isinstance(indices, Tensor):
        if not _is_integer(indices):
            raise Error(f"the {name} of key_range must be a tensor, an integer or None, not {type(indices).__name__}")
        if name == "end" and indices < 0:
            raise Error(f"the end of key_range is {indices}, which would hide every key; for no limit, pass None")
        return torch.full((), max(0, min(indices, INT32_MAX)), dtype=torch.int32, device=q.device)
    if (axes := indices.ndim) > 2:
        raise Error(f"the {name} of key_range is {list(indices.shape)}, but must broadcast to [batch, seq_q]")
    if axes == 1 and indices.shape[0] > 1 and indices.shape[0] == q.shape[0]:
        raise Error(
            f"the {name} of key_range has one axis, which is as long as the batch; give it the shape [batch, 1] for "
            "one value for each batch entry, or [1, seq_q] for one value for each query"
        )
    return _as_int32(f"the {name} of key_range", q, indices)


def _seq_lens(q: Tensor, seq_lens: Tensor) -> Tensor:
    if not isinstance(seq_lens, Tensor):
        raise Error(f"seq_lens must be a tensor of integers, not {type(seq_lens).__name__}")
    if seq_lens.ndim != 1 or seq_lens.shape[0] != q.shape[0]:
        raise Error(f"seq_lens is {list(seq_lens.shape)}, but must be [batch], which is [{q.shape[0]}]")
    return _as_int32("seq_lens", q, seq_lens)


def _as_int32(name: str, q: Tensor, indices: Tensor) -> Tensor:
    if indices.device != q.device:
        raise Error(f"q is on {q.device}, and {name} on {indices.device}")
    if indices.dtype == torch.int32:
        return indices
    if indices.dtype not in (torch.int64, torch.int16, torch.int8, torch.uint8):
        raise Error(f"{name} must be integers, such as torch.int32, not {indices.dtype}")
    return indices.long().clamp(0, INT32_MAX).int()


def _descales(q: Tensor, k: Tensor, v: Tensor, descale: Descales) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
    if q.dtype != FP8:
        raise Error(f"descale is for float8_e4m3fn, and q is {q.dtype}; fp8=True needs no descale")
    if not isinstance(descale, (tuple, list)) or len(descale) != 3:
        raise Error("descale must be a tuple of three, for q, k and v")
    return _for_each_head("q", q, descale[0]), _for_each_head("k", k, descale[1]), _for_each_head("v", v, descale[2])


def _for_each_head(name: str, tensor: Tensor, descale: Descale) -> Tensor | None:
    heads = tensor.shape[:2]
    if descale is None:
        return None
    if not isinstance(descale, Tensor):
        if not abs(descale) <= torch.finfo(torch.float32).max:
            raise Error(f"the descale of {name} is {descale}, but must be finite in float32")
        return torch.full(heads, descale, dtype=torch.float32, device=tensor.device)
    if descale.device != tensor.device:
        raise Error(f"{name} is on {tensor.device}, and its descale on {descale.device}")
    if _needs_gradient(descale):
        raise Error(f"gradients are not supported in FP8, and the descale of {name} requires one; detach it")
    if descale.shape == heads:
        return descale.float()
    try:
        return descale.float().expand(heads)
    except RuntimeError:
        raise Error(f"the descale of {name} is {list(descale.shape)}, but must broadcast to {list(heads)}") from None


def _has_tangent(value: object) -> bool:
    dual = forward_ad._current_level >= 0 and isinstance(value, Tensor) and forward_ad.unpack_dual(value)
    return bool(dual and dual.tangent is not None)


def _needs_gradient(tensor: Tensor) -> bool:
    return _has_tangent(tensor) or (torch.is_grad_enabled() and tensor.requires_grad)
