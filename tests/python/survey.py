"""Compares "flashladder" with "sdpa" on a small random model of each architecture in the installed Transformers.

    HF_HUB_OFFLINE=1 python tests/python/survey.py [ARCHITECTURE...]

A few default settings name a model on the Hub, which is why that is turned off.
Every architecture must match, forward and backward, or be refused. The exit code is 1 if one is wrong.
"""

import inspect
import sys
import warnings
from collections import Counter
from contextlib import contextmanager

import tiny_models
import torch
import transformers
from torch.utils._pytree import tree_leaves
from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

import flashladder

MATCHES, IN_PART, FORWARD_ONLY = "matches", "matches in part", "matches, no gradients"
REFUSED, WRONG = "refused", "WRONG"
NO_SDPA, NOT_RUN = 'refused, as "sdpa" is', "not run"
WORST_FIRST = [WRONG, REFUSED, NO_SDPA, FORWARD_ONLY, IN_PART, MATCHES, NOT_RUN]
TOLERANCE = 0.01  # in the norm. Rounding to float16 costs a tenth of that, and a wrong mask ten times as much.


@contextmanager
def recording(implementation, backward):
    """Gives the attention function of a float32 model float16 inputs, and lists O or the gradients of its calls."""
    function, results = transformers.AttentionInterface()[implementation], []

    def rounded(module, query, key, value, attention_mask=None, *args, **options):
        if attention_mask is not None and attention_mask.is_floating_point():
            attention_mask = attention_mask.where(attention_mask.isinf(), attention_mask.clamp(min=-65504)).half()
        module.was_called = True
        qkv = [t.detach().half().requires_grad_(backward) for t in (query, key, value)]
        with torch.set_grad_enabled(backward):
            o = function(module, *qkv, attention_mask, *args, **options)[0]
        results.append(joined_gradients(o, qkv) if backward else o)
        return o.detach().float(), None

    transformers.AttentionInterface.register(implementation, rounded)
    try:
        yield results
    finally:
        transformers.AttentionInterface.register(implementation, function)


def joined_gradients(o, qkv):
    d_o = torch.randn(o.shape, generator=torch.Generator().manual_seed(3)).to(o)
    return torch.cat([gradient.flatten() for gradient in torch.autograd.grad(o, qkv, d_o)])


def run(model, implementation, inputs, backward):
    """The results of the attention calls, and the model's outputs. A model that gives a cache reads one more token."""
    torch.manual_seed(2)
    with recording(implementation, backward) as calls:
        outputs = [model(**inputs)]
        if (cache := getattr(outputs[0], "past_key_values", None)) is not None and "input_ids" in inputs:
            outputs.append(model(**one_more_token(inputs), past_key_values=cache))
    return calls, [t for t in tree_leaves(outputs) if isinstance(t, torch.Tensor) and t.is_floating_point()]


def one_more_token(inputs):
    if "decoder_input_ids" in inputs:
        return inputs | {"decoder_input_ids": inputs["decoder_input_ids"][:, :1]}
    step = {"input_ids": inputs["input_ids"][:, :1]}
    if (mask := inputs.get("attention_mask")) is not None:  # a row that is padded on the right has ended
        step["attention_mask"] = torch.cat([mask, mask[:, -1:]], dim=1)
    return step


def agree(ours, stock):
    def near(a, b):
        a, b = (t.double().nan_to_num(0, 0, 0) for t in (a, b))
        return (a - b).norm() <= TOLERANCE * b.norm()

    return len(ours) == len(stock) and all(
        a.shape == b.shape and a.isfinite().equal(b.isfinite()) and near(a, b) for a, b in zip(ours, stock, strict=True)
    )


def compare(ours, stock, inputs, backward=False):
    """A verdict and its reason."""
    try:
        stock_calls, stock_outputs = run(stock, "sdpa", inputs, backward)
    except Exception as error:
        return NOT_RUN, f"no guess at the inputs suits it: {error!r}"
    where = f"{type(ours).__name__}({', '.join(inputs)})" + " in the backward pass" * backward
    try:
        calls, outputs = run(ours, "flashladder", inputs, backward)
    except flashladder.Error as error:
        return FORWARD_ONLY if backward else REFUSED, str(error)
    except Exception as error:
        return WRONG, f"{where} raises {error!r}"
    if not (agree(calls, stock_calls) and agree(outputs, stock_outputs)):
        return WRONG, f"{where} differs"
    if not calls:
        return NOT_RUN, "it made no call to the attention interface"
    return (MATCHES, "") if backward else compare(ours, stock, inputs, backward=True)


def worst(verdicts):
    return min(verdicts, key=lambda v: WORST_FIRST.index(v[0]), default=(NOT_RUN, "its inputs are of no known kind"))


def judge(architecture, device):
    """The worse verdict of the default settings, and of those with every option on."""
    try:
        options = tiny_models.options_of(transformers.AutoConfig.for_model(architecture))
    except Exception as error:
        return NOT_RUN, f"it has no default settings: {error!r}"
    return worst(judge_with(architecture, each, device) for each in ([{}, options] if options else [{}]))


def judge_with(architecture, options, device):
    """The worst verdict on any part of the model and any input, and its reason."""
    try:
        stock, failure = tiny_models.build(architecture, options, "sdpa", device), None
    except Exception as error:
        stock, failure = None, repr(error)
    if failure and "scaled_dot_product_attention" not in failure:
        return NOT_RUN, f"it could not be built: {failure}"
    try:
        ours = tiny_models.build(architecture, options, "flashladder", device)
    except flashladder.Error as error:
        return NO_SDPA if failure else REFUSED, str(error)
    if failure:
        return WRONG, 'it takes "flashladder", and not "sdpa"'

    verdicts = [
        compare(our_part, stock_part, inputs)
        for our_part, stock_part in zip(tiny_models.parts(ours), tiny_models.parts(stock), strict=True)
        for inputs in tiny_models.inputs_for(stock_part)
    ]
    verdict = worst(verdicts)
    if verdict[0] == MATCHES and (idle := layers_never_called(ours)):
        return IN_PART, f"no guess at the inputs reaches {', '.join(idle)}"
    return verdict


def layers_never_called(model):
    def uses_interface(module):
        return "ALL_ATTENTION_FUNCTIONS" in inspect.unwrap(type(module).forward).__code__.co_names

    layers = [module for module in model.modules() if uses_interface(module)]
    return sorted({type(m).__name__ for m in layers} - {type(m).__name__ for m in layers if hasattr(m, "was_called")})


def main():
    warnings.simplefilter("ignore")
    transformers.logging.set_verbosity(transformers.logging.CRITICAL)
    counts = Counter()
    for architecture in sys.argv[1:] or MODEL_MAPPING_NAMES:
        verdict, reason = judge(architecture, "cuda" if torch.cuda.is_available() else "cpu")
        counts[verdict] += 1
        print(f"{architecture:32} {verdict:22} {reason[:200]}", flush=True)
    print(f"\nTransformers {transformers.__version__}:", ", ".join(f"{n} {what}" for what, n in counts.most_common()))
    return 1 if counts[WRONG] else 0


if __name__ == "__main__":
    sys.exit(main())
