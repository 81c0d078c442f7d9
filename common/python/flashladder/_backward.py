"""The backward pass as an operator, and the rule that ties it to the forward one."""

from collections.abc import Callable
from functools import partial
from typing import NoReturn, Protocol

import torch
from torch import Tensor
from torch._C import _to_dlpack as to_dlpack

from . import _native, _operator
from ._operator import OPTIONS_SCHEMA, Argument, Options, addressable, current_stream, is_traced, new_output

_WITHOUT = "call this under torch.no_grad() or torch.inference_mode()"

_SAVED = ("start", "end", "seed", "seq_lens", "bias", "sinks", "needs_bias")  # the tensors among the options
_BIAS, _SINKS = (3 + Options._fields.index(name) for name in ("bias", "sinks"))  # among the operator's inputs

Gradients = tuple[Tensor, Tensor, Tensor, Tensor, Tensor]  # of q, k, v, bias and sinks. The last two may be empty.


def require_support(q: Tensor, fp8: bool) -> None:
    """FP8 is refused by the forward call, and not after the rest of a model has run."""
    if fp8 or q.dtype == _operator.FP8:
        raise _native.Error(f"gradients are not supported in FP8; use float16 or bfloat16, or {_WITHOUT}")


def launch(
    d_o: Tensor, d_lse: Tensor, q: Tensor, k: Tensor, v: Tensor, o: Tensor, lse: Tensor, *rest: Argument
) -> Gradients:
    options = Options(*rest)
    require_support(q, options.fp8)
    if 0 in o.stride():  # torch.vmap has expanded it, and the library takes no O whose rows overlap
        o = o.contiguous()
    dq, dk, dv, d_bias, d_sinks = _outputs(d_o, d_lse, q, k, v, o, lse, *options)
    tensors = [*map(addressable, (q, k, v, o, d_o)), dq, dk, dv, lse.contiguous(), d_lse.resolve_neg().contiguous()]

    def run(options: Options) -> None:
        _native.backward(
            [to_dlpack(tensor) for tensor in tensors],
            to_dlpack(d_bias) if options.with_d_bias else None,
            None if options.sinks is None else to_dlpack(d_sinks),
            _operator.exported(options),
            torch.are_deterministic_algorithms_enabled(),
            options.kernel,
            current_stream(q) or 0,
            lambda size: _operator.new_workspace(q, size),
        )

    with torch.cuda.device(q.get_device()):  # which is −1, and changes nothing, for the CPU
        _operator.let_the_device_choose(run, options)
    return dq, dk, dv, d_bias, d_sinks


def _outputs(
    d_o: Tensor, d_lse: Tensor, q: Tensor, k: Tensor, v: Tensor, o: Tensor, lse: Tensor, *rest: Argument
) -> Gradients:
    options = Options(*rest)
    d_bias = lse.new_empty(options.bias.shape if options.with_d_bias and options.bias is not None else (0,))
    d_sinks = lse.new_empty(0 if options.sinks is None else q.shape[1])
    return new_output(q, q), new_output(k, k), new_output(v, v), d_bias, d_sinks


operator = torch.library.custom_op(
    "flashladder::attention_backward",
    launch,
    mutates_args=(),
    schema=f"(Tensor d_o, Tensor d_lse, Tensor q, Tensor k, Tensor v, Tensor o, Tensor lse, {OPTIONS_SCHEMA})"
    " -> (Tensor, Tensor, Tensor, Tensor, Tensor)",
)
operator.register_fake(_outputs)


class Context(Protocol):
    saved_tensors: tuple[Tensor, ...]
    needs_input_grad: tuple[bool, ...]
    options: Options  # without its tensors

    def save_for_backward(self, *tensors: Tensor | None) -> None: ...


def remember(ctx: Context, inputs: tuple[Argument, ...], output: tuple[Tensor, Tensor]) -> None:
    """Only O and LSE are kept beside the inputs. The backward pass makes the dropout mask again from the seed."""
    q, k, v, *rest = inputs
    options = Options(*rest)
    ctx.save_for_backward(q, k, v, *output, *(getattr(options, name) for name in _SAVED))
    ctx.options = _with_saved(options._replace(with_lse=True), [None] * len(_SAVED))


def _with_saved(options: Options, tensors: list[Argument]) -> Options:
    return options._replace(**dict(zip(_SAVED, tensors, strict=True)))


def differentiate(run: Callable[..., Gradients], ctx: Context, d_o: Tensor, d_lse: Tensor) -> tuple[Tensor | None, ...]:
    q, k, v, o, lse, *saved = ctx.saved_tensors
    options, wanted = _with_saved(ctx.options, saved), dict(enumerate(ctx.needs_input_grad))
    if wanted.get(_BIAS):  # then even a bias of zeros must be read
        options = options._replace(with_d_bias=True, needs_bias=None)
    if lse.ndim == 1:  # the call was recorded when nothing needed gradients, so it made no LSE
        o, lse = _operator.operator(q, k, v, *options)
        d_lse = torch.zeros_like(lse)
    gradients = dict(zip((0, 1, 2, _BIAS, _SINKS), run(d_o, d_lse, q, k, v, o, lse, *options), strict=True))
    return tuple(gradients[i] if is_wanted and i in gradients else None for i, is_wanted in wanted.items())


def refuse_second_derivative(*_: object) -> NoReturn:
    raise _native.Error("second derivatives are not supported; use PyTorch's math back end")


def _run(d_o: Tensor, d_lse: Tensor, q: Tensor, *rest: Argument) -> Gradients:
    batched = any(map(torch._C._functorch.is_legacy_batchedtensor, (d_o, d_lse)))  # by is_grads_batched
    direct = not (torch.is_grad_enabled() or is_traced(d_o) or is_traced(q) or batched)
    gradients: Gradients = (launch if direct else operator)(d_o, d_lse, q, *rest)
    return gradients


_operator.operator.register_autograd(partial(differentiate, _run), setup_context=remember)
operator.register_autograd(refuse_second_derivative)
