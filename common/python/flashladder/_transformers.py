"""attn_implementation="flashladder" for Hugging Face Transformers, and "flashladder-stage3-tlp" to name a kernel."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from transformers import masking_utils

from ._attention import attention
from ._kernels import kernels
from ._native import Error
from ._sdpa import scaled_dot_product_attention

OTHERWISE = 'load the model with attn_implementation="eager"'

# What some models pass along that would change the result.
UNSUPPORTED = {
    "softcap": "soft-capped scores",
    "s_aux": "learned attention sinks",
    "position_bias": "a position bias",
    "alibi": "ALiBi",
    "head_mask": "a head mask",
    "cu_seq_lens_q": "packed sequences",
    "output_attentions": "returning the attention weights",
}


def register(models: ModuleType) -> None:
    """`models` is transformers.modeling_utils, whose own import may not have returned yet."""
    names = {"flashladder": "stage3"} | {f"flashladder-{k.name.replace('/', '-')}": k.name for k in kernels("cpu")}
    for name, kernel in names.items():
        models.AttentionInterface.register(name, partial(forward, kernel=kernel))
        masking_utils.AttentionMaskInterface.register(name, make_mask)  # or else padding would never reach us

    # Transformers takes any name with "flash" in it for a FlashAttention package, which it would go on to download.
    check_other = models.PreTrainedModel._check_and_adjust_attn_implementation

    def check(model: torch.nn.Module, attn_implementation: str | None, *args: object, **kwargs: object) -> object:
        if attn_implementation not in names:
            return check_other(model, attn_implementation, *args, **kwargs)
        require_interface(model)
        return attn_implementation

    models.PreTrainedModel._check_and_adjust_attn_implementation = check


def require_interface(model: object) -> None:
    """A model with attention code of its own would run that, with masks that were made for ours."""
    model_class: Any = type(model)
    if not (model_class._supports_sdpa and model_class._can_set_attn_implementation()):
        raise Error(f"{model_class.__name__} does not take plain attention from the attention interface; {OTHERWISE}")


def make_mask(**request: object) -> Tensor | None:
    """The mask that PyTorch's own function would get. A plain causal one is left out even while compiling."""
    plain = request.get("mask_function") is masking_utils.causal_mask_function and request.get("attention_mask") is None
    if plain and request.get("allow_is_causal_skip", True) and request["q_length"] == request["kv_length"]:
        return None
    mask: Tensor | None = masking_utils.sdpa_mask(**request)
    return mask


def forward(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    dropout: float = 0.0,
    scaling: float | None = None,
    is_causal: bool | None = None,
    sliding_window: int | None = None,
    *,
    kernel: str,
    **options: object,
) -> tuple[Tensor, None]:
    """Takes [batch, heads, seq, dim] and returns [batch, seq, heads, dim], with no attention weights."""
    for option, meaning in UNSUPPORTED.items():
        if options.get(option) is not None and options[option] is not False:
            raise Error(f"{meaning} ({option}) is not supported; {OTHERWISE}")
    sdpa = partial(scaled_dot_product_attention, dropout_p=dropout, scale=scaling, enable_gqa=True, kernel=kernel)

    if attention_mask is not None:
        o = _each_sequence(
            query, key, value, attention_mask, sdpa, partial(attention, dropout_p=dropout, scale=scaling, kernel=kernel)
        )
    elif sliding_window is not None and key.shape[2] > sliding_window:
        raise Error(f"a sliding window is not supported, and there are over {sliding_window} keys; {OTHERWISE}")
    else:
        # With no mask, a single query is the newest token and sees every key. More than one start at key 0.
        causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
        o = sdpa(query, key, value, is_causal=bool(causal and query.shape[2] > 1))
    return o.transpose(1, 2).contiguous(), None


@torch.compiler.disable  # type: ignore[untyped-decorator]  # it branches on what the mask holds
def _each_sequence(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor, top_left: Callable[..., Tensor], bottom_right: Callable[..., Tensor]
) -> Tensor:
    """Cuts each sequence's padding from its keys. What remains of its mask must be one that the kernels have."""
    if mask.dtype != torch.bool or mask.ndim != 4 or mask.shape[1] != 1:
        raise Error(f"an attention mask must be boolean and the same for all heads; {OTHERWISE}")
    outputs = []
    for i, sees in enumerate(mask[:, 0].expand(q.shape[0], q.shape[2], k.shape[2])):
        seen = sees.any(dim=0).nonzero()
        keys = slice(int(seen[0]), int(seen[-1]) + 1) if len(seen) else slice(0)
        sees = sees[:, keys]
        inputs = q[i, None], k[i, None, :, keys], v[i, None, :, keys]
        full = torch.ones_like(sees)
        if sees.equal(full):
            outputs.append(top_left(*inputs))
        elif sees.equal(full.tril()):  # padded on the right
            outputs.append(top_left(*inputs, is_causal=True))
        elif sees.equal(full.tril(sees.shape[1] - sees.shape[0])):  # padded on the left, or after cached keys
            outputs.append(bottom_right(*inputs, causal=True))
        else:
            raise Error(
                f"the attention mask of sequence {i} is not supported: it has a gap, a sliding window or packed "
                f"sequences; pad on the left to generate, or {OTHERWISE}"
            )
    return torch.cat(outputs)
