"""Run a language model on each kernel, and compare it with the stock model."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from flashladder import Error, KernelInfo, kernels
from flashladder._kernels import DTYPES
from report.writing import say

from . import _harness
from .command_line import (
    add_common_flags,
    add_names,
    choose_device,
    find_kernels,
    print_table,
    progress,
    spelled,
    write_json,
)

if TYPE_CHECKING:
    from .language_model import Comparison, LanguageModel

PERPLEXITY_LIMIT = 0.005  # the relative change that an exact kernel must stay under


def add_flags(flags: ArgumentParser) -> None:
    count, number = spelled(_harness.count_from), spelled(lambda text: _harness.count_from(text, 0))
    dtype = spelled(_harness.dtype_from, list(DTYPES))
    flags.add_argument("model", help="a causal language model: its name on Hugging Face, or its folder")
    text = flags.add_mutually_exclusive_group(required=True)
    text.add_argument("--text", help="the text itself")
    text.add_argument("--text-file", type=Path, action="append", metavar="FILE", help="in UTF-8; may be repeated")
    flags.add_argument("--tokens", type=count, default=512, metavar="N", help="use the first N; 512")
    flags.add_argument("--context", type=count, metavar="N", help="read them N at a time; by default the model's most")
    flags.add_argument("--generate", type=count, default=8, metavar="N", help="new tokens to compare; 8")
    add_names(flags, "--kernel", "by default all that can run", "*")
    flags.add_argument(
        "--dtype", type=dtype, default="fp16", help="fp16 (default), bf16, or fp8 for fp16 with fp8=True"
    )
    flags.add_argument("--save-layer", nargs="+", action="extend", type=number, default=[], metavar="N", help="from 0")
    flags.add_argument("--save-to", type=Path, default=Path(), metavar="FOLDER", help="for those layers' q, k and v")
    add_common_flags(flags)


@torch.no_grad()
def run(options: Namespace) -> bool:
    """Whether every exact kernel met the accuracy contract in every layer, and kept the perplexity."""
    if find_spec("transformers") is None:
        raise Error("this needs Transformers: pip install transformers")
    from .language_model import LanguageModel

    if options.json is not None:
        _harness.check_output(options.json, options.text_file or [])
    for number in options.save_layer if options.save_to.exists() else []:
        _harness.check_layer_output(_layer_file(options, number))
    device, dtype = choose_device(options.backend), DTYPES[options.dtype]
    usable = [kernel.name for kernel in kernels(device) if kernel.available and dtype in kernel.dtypes]
    if not usable and options.dtype == "fp8" and device.type == "cuda":
        raise Error("FP8 needs a Hopper GPU; try --backend emulator")
    if not usable:
        raise Error("PyTorch sees no GPU that this build can use, or was told not to, and the build has no emulator")
    chosen = find_kernels(usable if options.kernel is None else options.kernel, device)

    text = options.text if options.text is not None else "".join(map(_read_text, options.text_file))
    model = LanguageModel(options.model, text, options.tokens, options.context, options.generate, device, options.dtype)
    machine = _harness.machine_text(True) if device.type == "cuda" else "Emulator"
    say(f"{machine}\nPyTorch {torch.__version__}, {options.model}, {model.tokens} tokens, {options.dtype}")
    _save_layers(model, options)
    if not chosen and options.json is None:
        return True

    comparisons = _compare(model, chosen, may_skip=options.kernel is None) if chosen else []
    _print(model, comparisons)
    records = [asdict(comparison) for comparison in comparisons]
    facts = {"model": options.model, "tokens": model.tokens, "dtype": options.dtype, "generated": options.generate}
    facts["context"] = model.pieces[0].shape[1]
    write_json(options.json, "model", device, facts | {"stock_perplexity": model.stock.perplexity, "kernels": records})

    failed = [comparison.name for comparison in comparisons[1:] if _has_failed(comparison)]
    if failed:
        say(f"Failed: {', '.join(failed)}")
    return not failed


def _compare(model: "LanguageModel", chosen: list[KernelInfo], may_skip: bool) -> list["Comparison"]:
    """PyTorch's attention first, and then each kernel."""
    progress("running pytorch")
    comparisons = [model.compare(None)]
    for kernel in chosen:
        progress(f"running {kernel.name}")
        try:
            comparisons.append(model.compare(kernel))
        except Error as error:
            is_refusal = str(error).startswith(f"{kernel.name} ")  # as in "stage3/short takes at most 272 keys"
            if not (may_skip and is_refusal):
                raise
            say(f"Skipped: {error}")
    if len(comparisons) == 1:
        raise Error("no kernel can run this model")
    return comparisons


def _has_failed(c: "Comparison") -> bool:
    if not c.exact or c.allowance_used is None:
        return False
    return not (abs(c.perplexity_change) < PERPLEXITY_LIMIT and c.allowance_used <= 1)


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise Error(f"{path} is not text in UTF-8") from None


def _layer_file(options: Namespace, number: int) -> Path:
    return Path(options.save_to, f"{Path(options.model).resolve().name}-layer{number}.safetensors")


def _save_layers(model: "LanguageModel", options: Namespace) -> None:
    from safetensors.torch import save

    for number, layer in model.record(options.save_layer).items():
        options.save_to.mkdir(parents=True, exist_ok=True)
        path = _layer_file(options, number)
        tensors = dict(zip("qkv", layer.tensors()[:3], strict=True))
        if layer.key_start is not None and layer.key_start.any():
            tensors["key_start"] = layer.key_start.cpu()
        _harness.write_atomically(path, save(tensors))
        say(f"Saved layer {number}: ./run ladder --input {path} --causal --scale {layer.scale:.9g}")


def _print(model: "LanguageModel", comparisons: list["Comparison"]) -> None:
    def name(c: "Comparison") -> dict[str, str]:
        return {"kernel": c.name + ("" if c.exact else " (inexact)")}

    def share(paths: dict[str, int], part: str, whole: str) -> str:
        return f"{paths[part]:,} ({paths[part] / paths[whole]:.2%})" if paths[whole] else ""

    outputs = [
        name(c)
        | {
            "1 − cosine": f"{1 - c.cosine:.1e}",
            "MSE": f"{c.mse:.1e}",
            "perplexity": f"{c.perplexity:.4f}",
            "change": f"{c.perplexity_change:+.3%} ±{c.perplexity_margin:.3%}",
            "KL": f"{c.divergence:.1e}",
            "same top token": f"{c.same_top_token:.1%}",
            "greedy": "same" if c.same_generation else "differs",
            "worst error": f"{c.worst_error:.1e}",
            "layer": str(c.worst_layer),
            "allowance used": "" if c.allowance_used is None else f"{c.allowance_used:.2f}",
        }
        for c in comparisons
    ]
    print_table(f"Against the stock model, whose perplexity is {model.stock.perplexity:.4f}", outputs)
    paths = [
        name(c)
        | {
            "tiles": f"{c.paths['softmax_tiles']:,}",
            "rescales": share(c.paths, "rescales", "softmax_tiles"),
            "fallbacks": share(c.paths, "fallbacks", "softmax_tiles"),
            "redone": share(c.paths, "redone_tiles", "softmax_tiles"),
        }
        for c in comparisons
        if c.paths and c.paths["softmax_tiles"]
    ]
    print_table("Slow paths, counted per warp over all layers", paths)
