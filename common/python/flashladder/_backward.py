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

Gradients = tuple[Tensor, Tensor, Tensor]  # dQ, dK and dV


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
    dq, dk, dv = new_output(q), new_output(k), new_output(v)
    tensors = [*map(addressable, (q, k, v, o, d_o)), dq, dk, dv, lse.contiguous(), d_lse.resolve_neg().contiguous()]
    with torch.cuda.device(q.get_device()):  # which is −1, and changes nothing, for the CPU
        _native.backward(
            [to_dlpack(tensor) for tensor in tensors],
            _operator.exported(options),
            torch.are_deterministic_algorithms_enabled(),
            options.kernel,
            current_stream(q) or 0,
            lambda size: _operator.new_workspace(q, size),
        )
    return dq, dk, dv


operator = torch.library.custom_op(
    "flashladder::attention_backward",
    launch,
    mutates_args=(),
    schema=f"(Tensor d_o, Tensor d_lse, Tensor q, Tensor k, Tensor v, Tensor o, Tensor lse, {OPTIONS_SCHEMA})"
    " -> (Tensor, Tensor, Tensor)",
)


@operator.register_fake
def _outputs(d_o: Tensor, d_lse: Tensor, q: Tensor, k: Tensor, v: Tensor, *rest: object) -> Gradients:
    return new_output(q), new_output(k), new_output(v)


class Context(Protocol):
    saved_tensors: tuple[Tensor, ...]
    needs_input_grad: tuple[bool, ...]
    options: Options  # without its tensors

    def save_for_backward(self, *tensors: Tensor | None) -> None: ...


def remember(ctx: Context, inputs: tuple[Argument, ...], output: tuple[Tensor, Tensor]) -> None:
    """Only O and LSE are kept beside the inputs. The backward pass makes the dropout mask again from the seed."""
    q, k, v, *rest = inputs
    options = Options(*rest)
    ctx.save_for_backward(q, k, v, *output, options.start, options.end, options.seed, options.seq_lens)
    ctx.options = options._replace(with_lse=True, start=None, end=None, seed=None, seq_lens=None)


def differentiate(run: Callable[..., Gradients], ctx: Context, d_o: Tensor, d_lse: Tensor) -> tuple[Tensor | None, ...]:
    q, k, v, o, lse, start, end, seed, seq_lens = ctx.saved_tensors
    options = ctx.options._replace(start=start, end=end, seed=seed, seq_lens=seq_lens)
    if lse.ndim == 1:  # the call was recorded when nothing needed gradients, so it made no LSE
        o, lse = _operator.operator(q, k, v, *options)
        d_lse = torch.zeros_like(lse)
    return *run(d_o, d_lse, q, k, v, o, lse, *options), *[None] * (len(ctx.needs_input_grad) - 3)


def refuse_second_derivative(*_: object) -> NoReturn:
    raise _native.Error("second derivatives are not supported; use PyTorch's math back end")


def _run(d_o: Tensor, d_lse: Tensor, q: Tensor, *rest: Argument) -> Gradients:
    batched = any(map(torch._C._functorch.is_legacy_batchedtensor, (d_o, d_lse)))  # by is_grads_batched
    direct = not (torch.is_grad_enabled() or is_traced(d_o) or is_traced(q) or batched)
    gradients: Gradients = (launch if direct else operator)(d_o, d_lse, q, *rest)
    return gradients


_operator.operator.register_autograd(partial(differentiate, _run), setup_context=remember)
operator.register_autograd(refuse_second_derivative)
