"""attn_implementation="flashladder" for Hugging Face Transformers.

"flashladder-fp8" multiplies in FP8. A kernel's name may follow either, as in "flashladder-stage3-tlp".
"""

import sys
from collections.abc import Collection
from functools import partial
from types import ModuleType
from typing import Any, TypeGuard

import torch
import transformers
from torch import Tensor
from torch.nn import functional
from transformers import masking_utils
from transformers.utils import generic

from ._attention import attention
from ._kernels import kernels
from ._masks import checked
from ._native import Error
from ._operator import FP8
from ._sdpa import scaled_dot_product_attention
from ._transformers_mask import key_range_in
from ._transformers_mask import make_mask as make_mask

OLDEST = (5, 4)  # before it, a mask was described in other terms
FEW_QUERIES = 16  # as in a step of generation. To quantise the cache for them takes longer than their attention.
OTHERWISE = 'load the model with attn_implementation="eager"'

# Models hand their own keyword arguments down to the attention function. Those listed here do not change attention.
# Any other that is set is refused, because it may.
IRRELEVANT = frozenset(
    # Inputs that the model has already used
    {"input_ids", "ple_input_ids", "inputs_embeds", "token_type_ids", "mm_token_type_ids", "image_sizes"}
    | {"position_embeddings", "interpolate_pos_encoding"}
    | {"use_cache", "past_key_values", "cache_position", "layer_idx", "cycle_offset"}
    # Settings of other layers, of the output and of the loss
    | {"seq_idx", "mamba_attention_mask", "t_cond"}
    | {"return_dict", "output_hidden_states", "output_router_logits", "logits_to_keep"}
    | {"labels", "shift_labels", "num_items_in_batch"}
    # Hints for FlashAttention
    | {"max_length_q", "max_length_k", "max_seqlen", "deterministic"}
)
MEANINGS = {
    "softcap": "soft-capped scores",
    "s_aux": "learned attention sinks",
    "position_bias": "a position bias",
    "indices": "sparse attention",
    "block_indices": "sparse attention",
    "output_attentions": "returning the attention weights",
}


def register(models: ModuleType) -> None:
    """`models` is transformers.modeling_utils, whose own import may not have returned yet."""
    names = {}
    for prefix, fp8 in [("flashladder", False), ("flashladder-fp8", True)]:
        endings = {f"-{k.name.replace('/', '-')}": k.name for k in kernels("cpu") if FP8 in k.dtypes or not fp8}
        for ending, kernel in ({"": "stage3"} | endings).items():
            names[prefix + ending] = partial(forward, kernel=kernel, fp8=fp8)
    for name, function in names.items():
        models.AttentionInterface.register(name, function)
        masking_utils.AttentionMaskInterface.register(name, make_mask)  # or else padding would never reach us
    _deny_being_flash_attention(frozenset(names))

    check_other = models.PreTrainedModel.get_correct_attn_implementation

    def check(model: torch.nn.Module, requested_attention: str | None, *args: object, **kwargs: object) -> object:
        if requested_attention in names:
            require_interface(model)
        return check_other(model, requested_attention, *args, **kwargs)

    models.PreTrainedModel.get_correct_attn_implementation = check


def _deny_being_flash_attention(names: Collection[str]) -> None:
    """Transformers takes any name with "flash" in it for FlashAttention, and many models then make no mask."""
    original = generic.is_flash_attention_requested

    def replacement(
        config: "transformers.PreTrainedConfig | None" = None,
        requested_attention_implementation: str | None = None,
        *args: object,
        **kwargs: object,
    ) -> object:
        name = requested_attention_implementation if config is None else config._attn_implementation
        return name not in names and original(config, requested_attention_implementation, *args, **kwargs)

    for module in list(sys.modules.values()):  # those that are imported later take it from `generic`
        if isinstance(module, ModuleType) and vars(module).get("is_flash_attention_requested") is original:
            vars(module)["is_flash_attention_requested"] = replacement


def require_interface(model: object) -> None:
    """A model with attention code of its own would run that, with masks that were made for ours."""
    if tuple(map(int, transformers.__version__.split(".")[:2])) < OLDEST:
        raise Error(f"flashladder needs Transformers {OLDEST[0]}.{OLDEST[1]} or newer, not {transformers.__version__}")
    model_class: Any = type(model)
    own_classes = any(name.endswith("_ATTENTION_CLASSES") for name in dir(sys.modules.get(model_class.__module__)))
    if own_classes or not (model_class._supports_sdpa and model_class._can_set_attn_implementation()):
        raise Error(f"{model_class.__name__} does not take plain attention from the attention interface; {OTHERWISE}")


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
    cu_seq_lens_q: Tensor | None = None,
    cu_seq_lens_k: Tensor | None = None,
    *,
    kernel: str,
    fp8: bool = False,
    position_ids: Tensor | None = None,
    **options: object,
) -> tuple[Tensor, None]:
    """Takes [batch, heads, seq, dim] and returns [batch, seq, heads, dim], with no attention weights."""
    for option, setting in options.items():
        if option not in IRRELEVANT and setting is not None and setting is not False:
            meaning = MEANINGS.get(option, "an option that flashladder does not know")
            raise Error(f"the model asks for {meaning} ({option}), which is not supported; {OTHERWISE}")
    if attention_mask is None and sliding_window is not None and key.shape[2] > sliding_window:
        raise Error(f"the model names a sliding window of {sliding_window} keys, but made no mask for it; {OTHERWISE}")

    dim, v_dim = query.shape[-1], value.shape[-1]
    if dim != v_dim or dim % 8 != 0:
        scaling = dim**-0.5 if scaling is None else scaling
        query, key, value = with_one_dim(query, key, value)

    # Only without a mask does is_causal count. A single query is then the newest token; several start at key 0.
    is_causal = getattr(module, "is_causal", True) if is_causal is None else is_causal
    tokens = query.shape[2]
    causal = bool(is_causal and attention_mask is None and tokens > 1)
    key_range = key_range_in(attention_mask, key.shape[2])
    if cu_seq_lens_q is not None or cu_seq_lens_k is not None:
        if attention_mask is not None and key_range is None:
            raise Error(f"cu_seq_lens_q is not supported together with a 4D attention mask; {OTHERWISE}")
        key_range = _within_sequences(key_range, cu_seq_lens_q, cu_seq_lens_k, query, key)
    elif _may_be_packed(position_ids, query) and (is_causal or key.shape[2] == tokens):
        if attention_mask is None:
            key, value = (key, value) if key.shape[2] == tokens else (key[:, :, :tokens], value[:, :, :tokens])
            key_range = _packed(position_ids[0].to(query.device))
        elif key_range is not None:
            key_range = _packed_within(key_range, position_ids[0].to(query.device))

    if fp8 and tokens <= FEW_QUERIES:
        fp8, kernel = False, "stage3"
    if key_range is not None:
        o = attention(
            query,
            key,
            value,
            causal=causal,
            key_range=key_range,
            dropout_p=dropout,
            scale=scaling,
            fp8=fp8,
            kernel=kernel,
        )
    else:
        mask = None if attention_mask is None else _as_boolean(attention_mask)
        o = scaled_dot_product_attention(
            query, key, value, mask, dropout, causal, scaling, True, fp8=fp8, kernel=kernel
        )
    return (o if o.shape[-1] == v_dim else o[..., :v_dim]).transpose(1, 2).contiguous(), None


def with_one_dim(*tensors: Tensor) -> list[Tensor]:
    """Pads them to the same multiple of 8. Columns of zeros change no score."""
    dim = (max([t.shape[-1] for t in tensors]) + 7) // 8 * 8
    return [functional.pad(t, (0, dim - t.shape[-1])) for t in tensors]


def _as_boolean(mask: Tensor) -> Tensor:
    """Some models make a mask to add to the scores: 0 for a key that is seen, and the lowest number for the others."""
    if not mask.is_floating_point():
        return mask
    refusal = f"the model adds a bias to the attention scores, which is not supported; {OTHERWISE}"
    if mask.requires_grad:
        raise Error(refusal)
    sees = mask == 0
    sees = checked(sees, sees | (mask <= torch.finfo(torch.float16).min), refusal)
    # The softmax cancels a finite number that is added to a whole row, so with "sdpa" such a row is not 0.
    refusal = f"a float attention mask may hide every key of a row only with -inf; use a boolean mask, or {OTHERWISE}"
    return checked(sees, sees.any(-1) | mask.isneginf().all(-1), refusal)


def _may_be_packed(positions: Tensor | None, q: Tensor) -> TypeGuard[Tensor]:
    """As for FlashAttention, only a batch of one row is. Positions in an image or a video have more axes."""
    return isinstance(positions, Tensor) and q.shape[0] == 1 and q.shape[2] > 1 and positions.shape == (1, q.shape[2])


def _packed(positions: Tensor) -> tuple[Tensor, Tensor]:
    """Each token's sequence, where one starts at each lowest position. To ask if there are several would be to wait."""
    number = (positions == positions.min()).cumsum(0)
    start, end = (torch.searchsorted(number, number, right=right, out_int32=True) for right in (False, True))
    return start, end


def _packed_within(key_range: tuple[Tensor, Tensor], positions: Tensor) -> tuple[Tensor, Tensor]:
    """Narrows a mask's ranges to the packed sequences, unless the mask has padding, whose positions mean nothing."""
    (start, end), (first, last) = key_range, _packed(positions)
    cached = end[:, -1:] - positions.shape[0]  # these keys belong to the first sequence
    own_key = cached + torch.arange(positions.shape[0], device=start.device)
    unpadded = ((start <= own_key) & (own_key < end)).all()
    return start.maximum((cached + first) * (unpadded & (first > 0))), end.minimum(cached + last).where(unpadded, end)


def _within_sequences(
    key_range: tuple[Tensor, Tensor] | None, q_bounds: Tensor | None, k_bounds: Tensor | None, q: Tensor, k: Tensor
) -> tuple[Tensor, Tensor]:
    """Keeps each query to its own sequence. The bounds are FlashAttention's: where each starts, and the total."""
    tokens = q.shape[2]
    if q.shape[0] != 1 or k.shape[2] != tokens:
        raise Error("cu_seq_lens_q and cu_seq_lens_k are supported only for a batch of one row with no cached keys")
    refusal = "cu_seq_lens_q and cu_seq_lens_k must be equal, and rise from 0 to the number of tokens in the layer"
    if q_bounds is None or k_bounds is None or q_bounds.shape != k_bounds.shape:
        raise Error(refusal)
    if q_bounds.ndim != 1 or q_bounds.shape[0] < 2:
        raise Error(refusal)
    # A model may hand the bounds of its text to its vision tower too.
    in_order = (q_bounds[0] == 0) & (q_bounds.diff() >= 0).all() & (q_bounds[-1] == tokens)
    bounds = checked(q_bounds, in_order & (q_bounds == k_bounds), refusal).to(q.device)
    sequence = torch.bucketize(torch.arange(tokens, device=q.device), bounds[1:-1], right=True)
    start, end = bounds[sequence], bounds[sequence + 1]
    return (start, end) if key_range is None else (start.maximum(key_range[0]), end.minimum(key_range[1]))
