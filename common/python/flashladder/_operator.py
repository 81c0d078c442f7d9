"""The way from checked tensors to a launch.

A trip through torch.library's dispatcher costs the host more than all the rest of a call. So eager calls go straight to
a launch, and only what is being traced goes through an operator.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor
from torch._C import _to_dlpack as to_dlpack  # Tensor.__dlpack__ takes ten times as long, and synchronises streams

from . import _native

FP8 = torch.float8_e4m3fn

Argument: TypeAlias = Any  # of an operator, whose schema gives the type


class Options(NamedTuple):
    """What follows the tensors in the operators of both passes. Saved programs rely on this order."""

    mask: int
    scale: float | None
    kernel: str
    with_lse: bool = False
    q_descale: Tensor | None = None  # float32 [batch, heads]
    k_descale: Tensor | None = None
    v_descale: Tensor | None = None
    left: int = -1  # the window
    right: int = -1
    start: Tensor | None = None  # the key range: int32 that broadcasts to [batch, seq_q]
    end: Tensor | None = None
    dropout_p: float = 0.0
    seed: Tensor | None = None  # one int64
    fp8: bool = False
    seq_lens: Tensor | None = None  # int32 [batch]
    bias: Tensor | None = None  # has four axes, and broadcasts to [batch, heads, seq_q, seq_k]
    softcap: float | None = None
    sinks: Tensor | None = None  # float32 [heads]
    needs_bias: Tensor | None = None  # one bool. If it is false, the key range alone has the same effect.
    with_d_bias: bool = False


OPTIONS_SCHEMA = (
    "SymInt mask, float? scale, str kernel, bool with_lse=False, "
    "Tensor? q_descale=None, Tensor? k_descale=None, Tensor? v_descale=None, "
    "SymInt left=-1, SymInt right=-1, Tensor? start=None, Tensor? end=None, float dropout_p=0., Tensor? seed=None, "
    "bool fp8=False, Tensor? seq_lens=None, Tensor? bias=None, float? softcap=None, Tensor? sinks=None, "
    "Tensor? needs_bias=None, bool with_d_bias=False"
)


def launch(q: Tensor, k: Tensor, v: Tensor, options: Options) -> tuple[Tensor, Tensor | None]:
    if (stream := current_stream(q)) is None:
        with torch.cuda.device(q.device):
            return launch(q, k, v, options)

    # PyTorch's allocator reuses memory in the order of the stream, so copies and the workspace may be freed on return.
    o = new_output(q, v)
    lse = _new_lse(q) if options.with_lse else None
    if q.dtype is FP8:
        q, k, v = q.view(torch.uint8), k.view(torch.uint8), v.view(torch.uint8)
    if options.needs_bias is None:
        _run(q, k, v, o, lse, stream, options)
    else:
        let_the_device_choose(partial(_run, q, k, v, o, lse, stream), options)
    return o, lse


def _run(q: Tensor, k: Tensor, v: Tensor, o: Tensor, lse: Tensor | None, stream: int, options: Options) -> None:
    _native.forward(
        to_dlpack(addressable(q)),
        to_dlpack(addressable(k)),
        to_dlpack(addressable(v)),
        to_dlpack(o),
        None if lse is None else to_dlpack(lse),
        exported(options),
        options.kernel,
        stream,
        lambda size: new_workspace(q, size),
    )


def let_the_device_choose(run: Callable[[Options], None], options: Options) -> None:
    """Between the key range alone and the bias. Both calls are made, and the one that is not needed does no work."""
    if options.needs_bias is None or options.end is None:
        return run(options)
    needs_bias = options.needs_bias.view(())
    run(options._replace(end=options.end.masked_fill(needs_bias, 0), bias=None, needs_bias=None))
    try:
        run(options)
    except _native.Error as refusal:  # this kernel has no bias, so the host must find out if that matters
        require(~needs_bias, f"the mask has a gap or adds to the scores, which needs a bias: {refusal}")


def require(condition: Tensor, refusal: str) -> None:
    if condition.is_cuda and torch.cuda.is_current_stream_capturing():
        torch._assert_async(condition.all(), refusal)  # no Python runs in a replay, so the GPU must stop it
    elif not condition.all():
        raise _native.Error(refusal)


def exported(options: Options) -> tuple[object, ...]:
    """The options as native.cpp takes them."""
    (mask, scale, _, _, q_descale, k_descale, v_descale, left, right, start, end, dropout_p, seed, fp8, seq_lens,
     bias, softcap, sinks, needs_bias, _) = options  # fmt: skip
    return (
        mask,
        scale,
        None if q_descale is None else to_dlpack(q_descale.resolve_neg().contiguous()),
        None if k_descale is None else to_dlpack(k_descale.resolve_neg().contiguous()),
        None if v_descale is None else to_dlpack(v_descale.resolve_neg().contiguous()),
        left,
        right,
        # resolve_neg() would cost the host more.
        None if start is None else to_dlpack(start.clone() if start.is_neg() else start),
        None if end is None else to_dlpack(end.clone() if end.is_neg() else end),
        dropout_p,
        None if seed is None else to_dlpack(seed),
        fp8,
        None if seq_lens is None else to_dlpack((seq_lens.clone() if seq_lens.is_neg() else seq_lens).contiguous()),
        None if bias is None else to_dlpack(_readable_bias(bias)),
        softcap or 0.0,
        None if sinks is None else to_dlpack(sinks.resolve_neg().contiguous()),
        None if needs_bias is None else to_dlpack(needs_bias),
    )


def _readable_bias(bias: Tensor) -> Tensor:
    """The bias itself, unless it is transposed, as T5's is. The kernels are faster on a copy with aligned rows."""
    if bias.stride(3) == 1 or 0 in bias.stride() or bias.shape[3] == 1:
        return bias.resolve_neg()
    return bias.new_empty(*bias.shape[:3], (bias.shape[3] + 7) // 8 * 8)[..., : bias.shape[3]].copy_(bias)


def launch_quantizer(tensor: Tensor) -> tuple[Tensor, Tensor]:
    if (stream := current_stream(tensor)) is None:
        with torch.cuda.device(tensor.device):
            return launch_quantizer(tensor)
    result, descale = _new_quantized(tensor)
    source, as_bytes, descales = map(to_dlpack, (addressable(tensor), result.view(torch.uint8), descale))
    _native.quantize(source, as_bytes, descales, stream, lambda size: new_workspace(tensor, size))
    return result, descale


def is_traced(tensor: Tensor) -> bool:
    return (
        torch.compiler.is_compiling()
        or type(tensor) is not Tensor
        or tensor.is_meta
        or torch._C._len_torch_dispatch_stack() > 0  # make_fx, fake tensors and the like
        or torch._C._is_tracing()  # torch.jit.trace
        or torch._C._are_functorch_transforms_active()  # torch.vmap and the rest of torch.func
    )


def current_stream(tensor: Tensor) -> int | None:
    """None if the tensor's GPU is not the current one. torch.cuda.current_stream() would build an object each time."""
    if not tensor.is_cuda:
        return 0
    device = tensor.get_device()
    return torch._C._cuda_getCurrentRawStream(device) if device == torch._C._cuda_getDevice() else None


def addressable(tensor: Tensor) -> Tensor:
    """The tensor itself if each row is contiguous and starts on a multiple of 16 bytes, and otherwise a copy.

    A negative view, such as the imaginary part of a conjugate, is copied too: its sign is not in its memory.
    """
    if tensor.data_ptr() % 16 == 0 and not tensor.is_neg():
        if (
            tensor.is_contiguous()
        ):  # which is quicker to ask. The library refuses a dim whose rows would not be aligned.
            return tensor
        batch, head, row, column = tensor.stride()
        if column == 1 and (batch | head | row) * tensor.itemsize % 16 == 0:
            return tensor
    return tensor.clone(memory_format=torch.contiguous_format)


def new_output(q: Tensor, v: Tensor) -> Tensor:
    """Laid out like q, so that a model that transposed q can transpose the result back without a copy."""
    if q is not v and q.shape[3] != (width := v.shape[3]):
        (batch, heads, seq, _), dtype = q.shape, torch.bfloat16 if q.dtype is FP8 else q.dtype
        if q.stride(1) < q.stride(2):
            return q.new_empty(batch, seq, heads, width, dtype=dtype).transpose(1, 2)
        return q.new_empty(batch, heads, seq, width, dtype=dtype)
    o = torch.empty_like(q, dtype=torch.bfloat16) if q.dtype is FP8 else torch.empty_like(q)
    return o if o.stride()[3] == 1 else o.new_empty(q.shape)


def new_workspace(q: Tensor, size: int) -> object:
    return to_dlpack(q.new_empty(size, dtype=torch.uint8))


def _new_lse(q: Tensor) -> Tensor:
    return q.new_empty(q.shape[:3], dtype=torch.float32)


def _new_quantized(tensor: Tensor) -> tuple[Tensor, Tensor]:
    return tensor.new_empty(tensor.shape, dtype=FP8), tensor.new_empty(tensor.shape[:2], dtype=torch.float32)


@torch.library.custom_op(
    "flashladder::attention",
    mutates_args=(),
    schema=f"(Tensor q, Tensor k, Tensor v, {OPTIONS_SCHEMA}) -> (Tensor, Tensor)",
)
def operator(q: Tensor, k: Tensor, v: Tensor, *options: Argument) -> tuple[Tensor, Tensor]:
    """An operator cannot return None, so an LSE that nobody asked for is empty."""
    o, lse = launch(q, k, v, Options(*options))
    return o, o.new_empty(0) if lse is None else lse


@operator.register_fake
def _outputs(q: Tensor, k: Tensor, v: Tensor, *options: Argument) -> tuple[Tensor, Tensor]:
    o = new_output(q, v)
    return o, _new_lse(q) if Options(*options).with_lse else o.new_empty(0)


quantizer = torch.library.custom_op("flashladder::quantize", launch_quantizer, mutates_args=())
quantizer.register_fake(_new_quantized)
