"""attn_implementation="flashladder" for Hugging Face Transformers.

"flashladder-fp8" multiplies in FP8. A kernel's name may follow either, as in "flashladder-stage3-tlp".
A model that knows only the masks of "eager" gets the same name with "-additive" at its end.
"""

import sys
from collections.abc import Collection
from functools import partial
from types import ModuleType
from typing import Any, TypeGuard

import torch
import transformers
from torch import Tensor
from transformers import masking_utils
from transformers.utils import generic

from ._attention import require_bias
from ._kernels import kernels
from ._masks import Visible, checked, visible_through
from ._native import NO_MASK, TOP_LEFT, Error
from ._operator import FP8
from ._sdpa import attend_padded, may_lack_features, with_four_axes
from ._transformers_mask import make_mask as make_mask
from ._transformers_mask import visible_in

OLDEST = (5, 4)  # before it, a mask was described in other terms
FEW_QUERIES = 16  # as in a step of generation. To quantise the cache for them takes longer than their attention.
ADDITIVE = "-additive"
OTHERWISE = 'load the model with attn_implementation="eager"'

# Models hand their own keyword arguments down to the attention function. Those listed here do not change attention.
# Any other that is set is refused, because it may.
IRRELEVANT = frozenset(
    # Inputs that the model has already used
    {"input_ids", "ple_input_ids", "inputs_embeds", "token_type_ids", "mm_token_type_ids", "image_sizes"}
    | {"position_embeddings", "interpolate_pos_encoding", "grid_thw"}
    | {"use_cache", "past_key_values", "cache_position", "layer_idx", "cycle_offset"}
    # Settings of other layers, of the output and of the loss
    | {"seq_idx", "mamba_attention_mask", "t_cond"}
    | {"return_dict", "output_hidden_states", "output_router_logits", "logits_to_keep"}
    | {"labels", "shift_labels", "num_items_in_batch"}
    # From generate_batch. The model has already gathered the keys from their pages.
    | {"read_index", "logits_indices", "logits_processor_args"}
    # Hints for FlashAttention
    | {"max_length_q", "max_length_k", "max_seqlen", "deterministic"}
)
MEANINGS = {
    "block_table": "a cache that stays in its pages",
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
        models.AttentionInterface.register(name + ADDITIVE, partial(function, masks_say_all=True))
        masking_utils.AttentionMaskInterface.register(name + ADDITIVE, masking_utils.eager_mask)
    _deny_being_flash_attention(frozenset(name + ending for name in names for ending in ("", ADDITIVE)))

    check_other = models.PreTrainedModel.get_correct_attn_implementation

    def check(model: torch.nn.Module, requested_attention: str | None, *args: object, **kwargs: object) -> object:
        if (name := (requested_attention or "").removesuffix(ADDITIVE)) in names:
            requested_attention = name + ADDITIVE * needs_additive_masks(model)
        elif name.removeprefix("paged|") in names:  # as the generate_batch of older versions asks
            raise Error(f"generate_batch with flashladder needs Transformers 5.27, and no name such as {name!r}")
        return check_other(model, requested_attention, *args, **kwargs)

    models.PreTrainedModel.get_correct_attn_implementation = check


def _deny_being_flash_attention(names: Collection[str]) -> None:
    """Transformers takes any name with "flash" in it for FlashAttention, and many models then make no mask.

    generate_batch may go on believing it. It then gives the bounds of its sequences, and keeps our kernels.
    """
    original = generic.is_flash_attention_requested

    def replacement(
        config: "transformers.PreTrainedConfig | None" = None,
        requested_attention_implementation: str | None = None,
        *args: object,
        **kwargs: object,
    ) -> object:
        name = requested_attention_implementation if config is None else config._attn_implementation
        return name not in names and original(config, requested_attention_implementation, *args, **kwargs)

    for name, module in list(sys.modules.items()):  # those that are imported later take it from `generic`
        has_it = isinstance(module, ModuleType) and vars(module).get("is_flash_attention_requested") is original
        if has_it and name != "transformers.generation.continuous_batching.continuous_api":
            vars(module)["is_flash_attention_requested"] = replacement


def needs_additive_masks(model: object) -> bool:
    """Refuses a model with attention code of its own, which it would run with masks that were made for ours."""
    if tuple(map(int, transformers.__version__.split(".")[:2])) < OLDEST:
        raise Error(f"flashladder needs Transformers {OLDEST[0]}.{OLDEST[1]} or newer, not {transformers.__version__}")
    model_class: Any = type(model)
    own_classes = any(name.endswith("_ATTENTION_CLASSES") for name in dir(sys.modules.get(model_class.__module__)))
    # Where a mask is left out, a layer must know if it is causal. Models that serve as a back end for vLLM know, but
    # Gemma 2 contradicts its masks if it is set to be bidirectional.
    is_back_end = model_class._supports_flash_attn and model_class._supports_attention_backend
    is_bidirectional = getattr(getattr(model, "config", None), "use_bidirectional_attention", False)
    takes_other_masks = model_class._supports_sdpa or (is_back_end and not is_bidirectional)
    # If a model from elsewhere supports no other attention, its "eager" may compute anything.
    is_plain = takes_other_masks or model_class.__module__.startswith("transformers.models.")
    if own_classes or not (is_plain and model_class._can_set_attn_implementation()):
        raise Error(f"{model_class.__name__} does not take plain attention from the attention interface; {OTHERWISE}")
    return not takes_other_masks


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
    masks_say_all: bool = False,
    position_ids: Tensor | None = None,
    position_bias: Tensor | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    sinks: Tensor | None = None,
    write_index: object = None,
    **options: object,
) -> tuple[Tensor, None]:
    """Takes [batch, heads, seq, dim] and returns [batch, seq, heads, dim], with no attention weights.

    `s_aux` is a sink for each head, and `sinks` one for each head and query. Only generate_batch gives `write_index`.
    """
    _refuse_unknown(options, attention_mask)
    if query.shape[0] != key.shape[0]:  # learned queries serve the whole batch
        _, (query, key, value) = with_four_axes(query, key, value, enable_gqa=True)
    tokens, keys = query.shape[2], key.shape[2]
    if fp8 and tokens <= FEW_QUERIES:
        fp8, kernel = False, "stage3"
    is_causal = not masks_say_all and (getattr(module, "is_causal", True) if is_causal is None else is_causal)

    visible, is_own_mask = _visible(attention_mask, query, keys, may_lack_features(kernel, fp8))

    # Only without a mask does is_causal count. A single query is then the newest token; several start at key 0.
    causal = bool(is_causal and attention_mask is None and tokens > 1)
    if write_index is not None and cu_seq_lens_q is not None and cu_seq_lens_k is not None:
        window = sliding_window or _window_in_settings(module)
        visible, causal = visible.within(*_cached_ranges(cu_seq_lens_q, cu_seq_lens_k, tokens, window)), False
    elif attention_mask is None and sliding_window is not None and keys > sliding_window:
        raise Error(f"the model names a sliding window of {sliding_window} keys, but made no mask for it; {OTHERWISE}")
    elif cu_seq_lens_q is not None or cu_seq_lens_k is not None:
        visible = visible.within(*_sequence_ranges(cu_seq_lens_q, cu_seq_lens_k, query, key))
    elif is_own_mask and _may_be_packed(position_ids, query) and (is_causal or keys == tokens):
        positions = position_ids[0].to(query.device)
        visible = visible.within(*_packed(positions)) if attention_mask is None else _packed_within(visible, positions)

    if position_bias is not None:
        visible = Visible(visible.start, visible.end, _with_mask(position_bias, visible.bias))
    alignment, with_lse = TOP_LEFT if causal else NO_MASK, sinks is not None
    o, lse = attend_padded(
        query, key, value, visible, alignment, scaling, kernel, dropout, fp8, softcap, s_aux, with_lse
    )
    if sinks is not None and lse is not None:
        o = (o * torch.sigmoid(lse[..., None] - sinks)).to(o.dtype)
    return o.transpose(1, 2).contiguous(), None


def _refuse_unknown(options: dict[str, object], mask: Tensor | None) -> None:
    # A sparse model that calls this function has made a mask of floats from its indices.
    has_used_indices = (
        hasattr(masking_utils, "build_attention_mask_from_topk") and mask is not None and mask.is_floating_point()
    )
    for option, setting in options.items():
        if option in IRRELEVANT or setting is None or setting is False or (option == "indices" and has_used_indices):
            continue
        meaning = MEANINGS.get(option, "an option that flashladder does not know")
        raise Error(f"the model asks for {meaning} ({option}), which is not supported; {OTHERWISE}")


def _visible(mask: Tensor | None, q: Tensor, keys: int, prefer_ranges: bool) -> tuple[Visible, bool]:
    """And False if it was the model or the user that made the mask."""
    if mask is None:
        return Visible(), True
    if (visible := visible_in(mask, keys)) is not None:
        return visible, True
    require_bias("attention_mask", mask, q, (*q.shape[:3], keys))
    return visible_through(mask[(None,) * (4 - mask.ndim)], keys, prefer_ranges), False


def _with_mask(bias: Tensor, mask: Tensor | None) -> Tensor:
    if mask is None:
        return bias
    return bias.where(mask, -torch.inf) if mask.dtype == torch.bool else bias + mask


def _may_be_packed(positions: Tensor | None, q: Tensor) -> TypeGuard[Tensor]:
    """As for FlashAttention, only a batch of one row is. Positions in an image or a video have more axes."""
    return isinstance(positions, Tensor) and q.shape[0] == 1 and q.shape[2] > 1 and positions.shape == (1, q.shape[2])


def _packed(positions: Tensor) -> tuple[Tensor, Tensor]:
    """Each token's sequence, where one starts at each lowest position. To ask if there are several would be to wait."""
    number = (positions == positions.min()).cumsum(0)
    start, end = (torch.searchsorted(number, number, right=right, out_int32=True) for right in (False, True))
    return start, end


def _packed_within(visible: Visible, positions: Tensor) -> Visible:
    """Narrows a mask's ranges to the packed sequences, unless the mask has padding, whose positions mean nothing."""
    (start, end, _, has_gap), (first, last) = visible, _packed(positions)
    if start is None or end is None:
        return visible
    cached = end[:, -1:] - positions.shape[0]  # these keys belong to the first sequence
    own_key = cached + torch.arange(positions.shape[0], device=start.device)
    unpadded = ((start <= own_key) & (own_key < end)).all()
    unpadded = unpadded if has_gap is None else unpadded & ~has_gap
    return visible.within((cached + first) * (unpadded & (first > 0)), (cached + last).where(unpadded, end))


def _window_in_settings(layer: Any) -> int | None:  # noqa: ANN401
    """Some models, such as Qwen2-MoE, put their window only into masks, and generate_batch makes none."""
    kinds = getattr(layer.config, "layer_types", None)
    slides = kinds is None or kinds[layer.layer_idx] == "sliding_attention"
    return getattr(layer.config, "sliding_window", None) if slides else None


def _cached_ranges(q_bounds: Tensor, k_bounds: Tensor, tokens: int, window: int | None) -> tuple[Tensor, Tensor]:
    """The sequences of generate_batch are causal, and each one's queries are its last keys. Padding may follow them."""
    query = torch.arange(tokens, dtype=torch.int32, device=q_bounds.device)
    sequence = torch.bucketize(query, q_bounds[1:-1], right=True)
    start = k_bounds[sequence]
    end = k_bounds[sequence + 1] + (query + 1 - q_bounds[sequence + 1]).clamp(max=0)
    return (start if window is None else start.maximum(end - window))[None], end[None]


def _sequence_ranges(q_bounds: Tensor | None, k_bounds: Tensor | None, q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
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
    return bounds[sequence], bounds[sequence + 1]
