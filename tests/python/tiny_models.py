"""A small random model of any architecture in Transformers, and inputs that may suit it."""

import inspect
import math
import re
from contextlib import suppress
from copy import deepcopy

import torch
import transformers

HEADS, LAYERS, VOCABULARY, TOKENS = 2, 2, 128, 12
MOST_PARAMETERS = 100_000_000

WIDTH = re.compile(r"hidden_size|d_model|n_embd|embed_dim|hidden_dim|dim")
HEAD_COUNT = re.compile(r"(num_|n_|encoder_|decoder_)(attention_|query_)?heads?")
DEPTH = re.compile(r"(num_|n_)?(hidden_|encoder_|decoder_|transformer_)?layers?|depth")
LIMITS = {
    r"(num_|n_)(global_)?(key_value|kv)_heads": 1,
    r".*(intermediate_size|ffn_dim|ffn_hidden_size|mlp_dim|feedforward|lora_rank).*|d_ff|n_inner": 32,
    r".*vocab_size.*": VOCABULARY,
    r".*max_position_embeddings": 512,
    r"max_source_positions": 16,
    r"max_length|mamba_d_state|(mamba_)?chunk_size": 32,
    r"codebook_size|projection_dim|out_hidden_size": 64,
    r"attn_layer_period|linear_num_heads": 2,
    r"(moe_)?(num|n)_(local_|routed_|zero_)?experts": 4,
    r"num_experts_per_tok(en)?|moe_k|moe_topk|top_k_experts": 2,
    r"n_group|topk_group|first_k_dense_replace|mamba_n_groups|n_groups|attn_layer_offset": 1,
    r"num_kv_shared_layers": 0,
    r"sliding_window(_size)?|attention_chunk_size|local_attention|index_topk": 4,  # fewer than TOKENS
}
# For the settings that an architecture leaves at None.
DEFAULTS = {"vocab_size": VOCABULARY, "vocabulary_map": {}, "attn_layer_indices": [1], "num_key_value_heads": 1}
DEFAULTS |= {"num_experts": 4, "n_routed_experts": 4, "n_shared_experts": 1, "num_experts_per_tok": 2, "head_dim": 32}
# What is off by default and changes attention. Published models turn these on, as BEiT does its bias.
OPTIONS = {"use_relative_position_bias", "use_relative_position_embeddings", "relative_attention", "alibi"}
OPTIONS |= {"use_sliding_window", "use_bidirectional_attention"}


def options_of(config):
    """Settings that turn on every option, in the model and its towers. Empty if there are none."""
    options = {name: True for name, value in vars(config).items() if name in OPTIONS and not value}
    if "use_sliding_window" in options:
        options |= {"sliding_window": 4, "max_window_layers": 1, "layer_types": None}
    for name in config.sub_configs:
        if (sub := getattr(config, name, None)) is not None and (inner := options_of(sub)):
            options[name] = sub.to_dict() | inner
    return options


def shrink(config):
    """Two layers or one of each kind, with two heads. A head keeps its width, on which rotary settings depend."""
    for name in config.sub_configs:
        if getattr(config, name, None) is not None:
            shrink(getattr(config, name))
    settings = dict(vars(config))
    numbers = {name: value for name, value in settings.items() if type(value) is int}

    def named(pattern):
        return {name: value for name, value in numbers.items() if re.fullmatch(pattern, name)}

    changes = {name: min(value, limit) for pattern, limit in LIMITS.items() for name, value in named(pattern).items()}
    changes |= {name: VOCABULARY - 1 for name, value in named(r".*token_(id|index)").items() if value >= VOCABULARY}
    changes |= {name: value for name, value in DEFAULTS.items() if settings.get(name, value) is None}

    heads = max(named(HEAD_COUNT).values(), default=0)
    if heads > HEADS:
        changes |= dict.fromkeys(named(HEAD_COUNT), HEADS)
        changes |= {name: HEADS for name, value in named(r".*(key_value|kv)_heads").items() if value == heads}
        for width in named(WIDTH).values():
            same = {name for name, value in named(r".*(size|dim|model|embd|groups)").items() if value == width}
            changes |= dict.fromkeys(same - set(changes), math.ceil(width / heads / 2) * 2 * HEADS)

    if depth := max(named(DEPTH).values(), default=0):
        lists = {name: value for name, value in settings.items() if isinstance(value, list) and len(value) == depth}
        kinds = lists.get("layer_types") or lists.get("layers_block_type") or [None] * depth
        kept = sorted({*range(min(LAYERS, depth)), *map(kinds.index, kinds)})
        changes |= {name: min(value, len(kept)) for name, value in named(DEPTH).items()}
        changes |= {name: [value[layer] for layer in kept] for name, value in lists.items()}
        if spec := settings.get("_heterogeneity_spec"):  # what differs in some layers, such as the width of a head
            by_layer = spec.per_layer_overrides
            spec.per_layer_overrides = {i: by_layer[layer] for i, layer in enumerate(kept) if layer in by_layer}

    if "image_size" in numbers and "depths" not in settings:
        changes["image_size"] = 4 * numbers.get("patch_size", 16)
    vars(config).update(changes)
    return config


def build(architecture, options, implementation, device):
    """In float32. The same architecture always gets the same weights."""

    def construct():
        config = shrink(transformers.AutoConfig.for_model(architecture, **deepcopy(options)))
        return transformers.AutoModel.from_config(config, attn_implementation=implementation, dtype=torch.float32)

    with torch.device("meta"):
        if construct().num_parameters() > MOST_PARAMETERS:
            raise ValueError("the model is still too large")
    torch.manual_seed(0)
    model = construct().eval().requires_grad_(False)
    for weight in model.parameters():  # large enough that attention is far from uniform, and no bias or gate is 0
        if weight.is_floating_point() and weight.numel() > 0 and (weight.ndim > 1 or not weight.any()):
            weight.normal_(std=weight[0].numel() ** -0.5 if weight.ndim > 1 else 0.2)
    return model.to(device)


def parts(model):
    """The model, and the models in it that have settings of their own, such as a vision tower."""
    found = {}
    for module in model.modules():
        if isinstance(module, transformers.PreTrainedModel):
            found.setdefault(id(module.config), module)
    return list(found.values())


def inputs_for(model):
    """Guesses at keyword arguments, from the names in forward(). Many a guess will not suit the model."""
    accepted = set(inspect.signature(model.forward).parameters)
    torch.manual_seed(1)
    guesses = []
    for kind in (_text, _images, _patches, _sound):
        with suppress(AttributeError, TypeError):  # the settings of another kind of model
            guesses += [guess for guess in kind(model.config) if set(guess) <= accepted]
    if "decoder_input_ids" in accepted:
        guesses = [guess | {"decoder_input_ids": torch.randint(3, 30, (3, 7))} for guess in guesses]
    if {"input_ids", "pixel_values"} <= accepted:
        with suppress(AttributeError, TypeError):
            image = next(_images(getattr(model.config, "vision_config", model.config)))
            guesses += [guess | image for guess in _text(model.config)]
    return [{name: tensor.to(model.device) for name, tensor in guess.items()} for guess in guesses]


def _padding(length):
    """No padding, some on the left, and some on the right."""
    position = torch.arange(length)
    return torch.stack([position >= 0, position >= length // 3, position < length - length // 3]).long()


def _text(config):
    ids = torch.randint(3, 30, (3, TOKENS))
    yield {"input_ids": ids}
    yield {"input_ids": ids, "attention_mask": _padding(TOKENS)}


def _images(config):
    side = getattr(config, "image_size", None) or 64
    height, width = (n if n <= 224 else 64 for n in ((side, side) if isinstance(side, int) else side))
    pixels = torch.randn(3, getattr(config, "num_channels", 3), height, width)
    yield {"pixel_values": pixels}
    yield {"pixel_values": pixels, "image_sizes": torch.tensor([[height, width]] * 3)}
    video = torch.stack([pixels] * min(getattr(config, "num_frames", 2), 16), dim=1)
    yield {"pixel_values": video}
    yield {"pixel_values_videos": video}


def _patches(config):
    """Two images of different sizes in one sequence."""
    grid = torch.tensor([[1, 4, 4], [1, 2, 4]])
    patches = torch.randn(24, 3 * getattr(config, "temporal_patch_size", 1) * config.patch_size**2)
    yield {"hidden_states": patches, "grid_thw": grid}
    yield {"pixel_values": patches, "grid_thw": grid}
    yield {"pixel_values": torch.randn(24, 3, config.patch_size, config.patch_size), "grid_thw": grid}
    padded = {"pixel_values": patches[:18].expand(2, -1, -1), "spatial_shapes": torch.tensor([[3, 6], [3, 4]])}
    yield padded | {"pixel_attention_mask": _padding(18)[[0, 2]]}


def _sound(config):
    yield {"input_values": torch.randn(3, 4000), "attention_mask": _padding(4000)[[0, 0, 2]]}
    yield {"input_values": torch.randn(3, 1, 4000)}
    names = ("num_mel_bins", "input_feat_per_channel", "feature_projection_input_dim", "input_dim")
    bins = next((getattr(config, name) for name in names if hasattr(config, name)), 80)
    yield {"input_values": torch.randn(3, getattr(config, "max_length", 32), bins)}
    yield {"input_features": torch.randn(3, bins, 32)}
    for mask in ("attention_mask", "input_features_mask"):
        for shape in ((3, bins, 32), (3, 32, bins)):
            yield {"input_features": torch.randn(shape), mask: _padding(32)[[0, 0, 2]]}
