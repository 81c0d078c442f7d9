"""A model in float32 whose attention alone is rounded and replaced, so that what changes is the kernel's doing."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import torch
import transformers
from torch import Tensor
from torch.nn import functional
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from flashladder import Error, KernelInfo, _transformers
from flashladder._kernels import DTYPES
from flashladder._masks import outline

from . import _harness
from .command_line import first_line

PROBE = "probe"  # the attention implementation through which every layer is seen
PROMPT_TOKENS = 64  # of the text, from which generation starts


@dataclass(frozen=True)
class Layer:
    qkvo: list[Tensor]
    scale: float
    key_start: Tensor | None  # [1, seq], if the layer has a window or chunks

    def tensors(self) -> list[Tensor]:
        """q, k, v and O, padded to the same multiple of 8. Columns of zeros change no score."""
        dim = (max(t.shape[-1] for t in self.qkvo) + 7) // 8 * 8
        return [functional.pad(t, (0, dim - t.shape[-1])).contiguous().cpu() for t in self.qkvo]

    def verdict(self) -> _harness.Verdict:
        key_start = [] if self.key_start is None else self.key_start[0].tolist()
        return _harness.check_causal(self.tensors(), self.scale, key_start, [[]] * 3)


@dataclass(frozen=True)
class Outputs:
    logits: list[Tensor]  # for each piece of the text: [tokens, vocabulary]
    losses: Tensor  # for each token but the first of a piece
    generated: list[int]

    @property
    def perplexity(self) -> float:
        return float(self.losses.mean().exp())


@dataclass(frozen=True)
class Comparison:
    name: str
    exact: bool
    cosine: float  # of the logits, in the mean over tokens
    mse: float
    perplexity: float
    perplexity_change: float
    perplexity_margin: float  # two standard errors of that change
    divergence: float  # Kullback-Leibler, from the stock model's next token, in the mean over tokens
    same_top_token: float  # the share of the tokens
    same_generation: bool
    worst_error: float  # the relative L2 error of O, in the worst head of the worst layer
    worst_layer: int
    allowance_used: float | None  # the contract does not cover quantising
    paths: dict[str, int] | None  # only the emulator counts them


def _divergence(ours: Tensor, theirs: Tensor) -> Tensor:
    return functional.kl_div(ours.log_softmax(0), theirs.log_softmax(0), reduction="sum", log_target=True)


class LanguageModel:
    def __init__(
        self, name: str, text: str, tokens: int, context: int | None, generate: int, device: torch.device, dtype: str
    ) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            self.model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).to(device)
            tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        except (OSError, ValueError) as error:
            raise Error(f"cannot load {name}: {first_line(error)}") from None
        if _transformers.needs_additive_masks(self.model) or not self.model._supports_sdpa:
            raise Error(f"{name} does not run on PyTorch's attention, with which this command compares")
        transformers.AttentionMaskInterface.register(PROBE, _transformers.make_mask)

        self.ids = torch.tensor([tokenizer(text).input_ids[:tokens]], device=device)
        self.tokens, self.generate = self.ids.shape[1], generate
        self.fp8, self.dtype = dtype == "fp8", DTYPES["fp16" if dtype == "fp8" else dtype]
        self.context = getattr(self.model.config, "max_position_embeddings", None) or tokens + generate
        if self.tokens < 2 or generate >= self.context:
            raise Error(
                f"the text gives {self.tokens} tokens and --generate is {generate}, but {name} takes from 2 to "
                f"{self.context} tokens"
            )
        if context is not None and not 2 <= context <= self.context:
            raise Error(f"--context is {context}, but {name} takes from 2 to {self.context} tokens")
        self.pieces = self.ids.split(context or self.context, dim=1)

    @cached_property
    def stock(self) -> Outputs:
        self.model.set_attn_implementation("sdpa")
        return self._outputs([self._read(piece) for piece in self.pieces])

    def record(self, numbers: Sequence[int]) -> dict[int, Layer]:
        """The rounded inputs of these layers' attention, with PyTorch's own in place."""
        if not numbers:
            return {}
        layers: list[Layer | None] = []
        self._use(None, lambda layer: layers.append(layer if len(layers) in numbers else None))
        self._read(self.pieces[0])
        if unknown := [number for number in numbers if not 0 <= number < len(layers)]:
            raise Error(f"there is no layer {unknown[0]}; the model has 0 to {len(layers) - 1}")
        return {number: layer for number, layer in enumerate(layers) if layer}

    def compare(self, kernel: KernelInfo | None) -> Comparison:
        """With no kernel, PyTorch's attention gets the same rounded inputs, which shows what rounding alone does."""
        stock = self.stock
        errors: list[_harness.Verdict] = []
        self._use(kernel, lambda layer: errors.append(layer.verdict()))
        read_first = partial(self._read, self.pieces[0])  # the reference is slow, so it checks only one piece
        first, paths = _harness.count_paths(read_first) if kernel and self.ids.is_cpu else (read_first(), None)
        self._use(kernel, lambda _: None)
        logits = [first, *map(self._read, self.pieces[1:])]
        outputs = self._outputs(logits)

        def mean_over_tokens(measure: Callable[[Tensor, Tensor], Tensor]) -> float:
            pairs = (
                pair
                for ours, theirs in zip(logits, stock.logits, strict=True)
                for pair in zip(ours, theirs, strict=True)
            )
            return sum(float(measure(ours.double(), theirs.double())) for ours, theirs in pairs) / self.tokens

        changes, quantised = outputs.losses - stock.losses, self.fp8 and kernel is not None
        worst = max(range(len(errors)), key=lambda layer: errors[layer].worst_head)
        return Comparison(
            name=kernel.name if kernel else "pytorch",
            exact=kernel is None or (kernel.exact and not quantised),
            cosine=mean_over_tokens(partial(functional.cosine_similarity, dim=0)),
            mse=mean_over_tokens(functional.mse_loss),
            perplexity=outputs.perplexity,
            perplexity_change=outputs.perplexity / stock.perplexity - 1,
            perplexity_margin=2 * float(changes.std(correction=0)) / math.sqrt(len(changes)),
            divergence=mean_over_tokens(_divergence),
            same_top_token=mean_over_tokens(lambda ours, theirs: ours.argmax() == theirs.argmax()),
            same_generation=outputs.generated == stock.generated,
            worst_error=errors[worst].worst_head,
            worst_layer=worst,
            allowance_used=None if quantised else max(layer.allowance_used for layer in errors),
            paths=paths,
        )

    def _use(self, kernel: KernelInfo | None, on_layer: Callable[[Layer], object]) -> None:
        forward: Callable[..., tuple[Tensor, None]] = (
            partial(_transformers.forward, kernel=kernel.name, fp8=self.fp8) if kernel else sdpa_attention_forward
        )

        def probe(
            module: torch.nn.Module, q: Tensor, k: Tensor, v: Tensor, attention_mask: Tensor | None, **options: float
        ) -> object:
            if attention_mask is None and options.get("is_causal", getattr(module, "is_causal", True)) is False:
                raise Error(f"{self.model.name_or_path} is not a causal language model")
            is_biased = attention_mask is not None and attention_mask.is_floating_point() and outline(attention_mask)[2]
            if is_biased or any(options.get(name) is not None for name in ("softcap", "s_aux", "position_bias")):
                raise Error(f"{self.model.name_or_path} changes its scores, which this command cannot check")
            qkv = q.to(self.dtype), k.to(self.dtype), v.to(self.dtype)
            o, _ = forward(module, *qkv, attention_mask, **options)
            scale = options.get("scaling") or q.shape[-1] ** -0.5
            on_layer(Layer([*qkv, o.transpose(1, 2)], scale, getattr(attention_mask, "key_start", None)))
            return o.float(), None

        transformers.AttentionInterface.register(PROBE, probe)
        self.model.set_attn_implementation(PROBE)

    def _read(self, piece: Tensor) -> Tensor:
        logits: Tensor = self.model(piece, use_cache=False).logits[0]
        return logits

    def _outputs(self, logits: list[Tensor]) -> Outputs:
        pairs = zip(logits, self.pieces, strict=True)
        losses = torch.cat([functional.cross_entropy(each[:-1], ids[0, 1:], reduction="none") for each, ids in pairs])

        # A loop of our own, because generate() obeys whatever penalties and stops the model was saved with.
        step, cache, generated = self.ids[:, : min(PROMPT_TOKENS, self.context - self.generate)], None, []
        for _ in range(self.generate):
            result = self.model(step, past_key_values=cache, use_cache=True)
            step, cache = result.logits[:, -1:].argmax(-1), result.past_key_values
            generated.append(int(step))
        return Outputs(logits, losses.double(), generated)
