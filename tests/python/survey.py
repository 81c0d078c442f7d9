"""Compares "flashladder" with "eager" on a small random model of each architecture in the installed Transformers.

    HF_HUB_OFFLINE=1 python tests/python/survey.py [ARCHITECTURE...]

A few default settings name a model on the Hub, which is why that is turned off.
Every architecture must match, forward and backward, or be refused. The exit code is 1 if one is wrong.
"""

import inspect
import sys
import warnings
from collections import Counter
from functools import partial
from unittest.mock import patch

import tiny_models
import torch
import transformers
from torch.utils._pytree import tree_leaves
from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

import flashladder

MATCHES, IN_PART, FORWARD_ONLY = "matches", "matches in part", "matches, no gradients"
REFUSED, OWN_CODE, WRONG, NOT_RUN = "refused", "own attention code", "WRONG", "not run"
WORST_FIRST = [WRONG, REFUSED, OWN_CODE, FORWARD_ONLY, IN_PART, MATCHES, NOT_RUN]
LEARNED = ["position_bias", "s_aux", "sinks"]
NOISE = 1e-6  # of float32, in which "eager" makes the gradient of a sink that has almost no weight
HIDDEN = torch.finfo(torch.float16).min
TOLERANCE = 0.01  # in the norm. Rounding to float16 costs a tenth of that, and a wrong mask ten times as much.


def call_rounded(function, backward, module, query, key, value, attention_mask=None, *args, **options):
    """O, and what to compare: O or the gradients. q, k and v are rounded to float16, and only we compute in it."""
    module.was_called = True
    dtype = torch.float16 if isinstance(function, partial) else torch.float32  # ours have a kernel bound to them
    leaves = [t.detach().half().to(dtype) for t in (query, key, value)]
    learned = [options[name] for name in LEARNED if options.get(name) is not None]
    sees = True if attention_mask is None else attention_mask.clone()
    if attention_mask is not None and attention_mask.is_floating_point():
        sees = attention_mask > HIDDEN
        learned += [attention_mask] * bool(attention_mask[sees].any())  # which is then a bias

    for tensor in leaves + learned:
        tensor.requires_grad_(backward)
    with torch.set_grad_enabled(backward):
        o = function(module, *leaves, attention_mask, *args, **options)[0].float()
        if attention_mask is not None:  # where a query sees no key, "eager" gives the mean of V, and we give 0
            o = o.where(sees[(None,) * (4 - sees.ndim)].any(3, keepdim=True).transpose(1, 2), 0)
    if backward:
        d_o = torch.randn(o.shape, generator=torch.Generator().manual_seed(3)).to(o)
        gradients = [gradient.flatten() for gradient in torch.autograd.grad(o, leaves + learned, d_o)]
    for tensor in learned:
        tensor.requires_grad_(False)
    return o.detach(), [torch.cat(gradients[:3]), *gradients[3:]] if backward else [o]


@torch.no_grad()
def run(model, inputs, backward, stock_calls=()):
    """The attention calls, and the model's outputs. A model that gives a cache reads one more token.

    The model goes on with the O of `stock_calls`, so that one layer's rounding does not grow in the next.
    """
    torch.manual_seed(2)
    calls, choose = [], transformers.AttentionInterface.get_interface

    def record(function, *args, **options):
        calls.append(call_rounded(function, backward, *args, **options))
        return (stock_calls or calls)[len(calls) - 1][0].clone(), None

    with patch.object(transformers.AttentionInterface, "get_interface", lambda *a: partial(record, choose(*a))):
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
        return (a - b).norm() <= TOLERANCE * b.norm() + NOISE

    return len(ours) == len(stock) and all(
        a.shape == b.shape and a.isfinite().equal(b.isfinite()) and near(a, b) for a, b in zip(ours, stock, strict=True)
    )


def compare(ours, stock, inputs, backward=False):
    """A verdict and its reason."""
    try:
        stock_calls, stock_outputs = run(stock, inputs, backward)
    except Exception as error:
        return NOT_RUN, f"no guess at the inputs suits it: {error!r}"
    where = f"{type(ours).__name__}({', '.join(inputs)})" + " in the backward pass" * backward
    try:
        calls, outputs = run(ours, inputs, backward, stock_calls)
    except flashladder.Error as error:
        return FORWARD_ONLY if backward else REFUSED, str(error)
    except Exception as error:
        return WRONG, f"{where} raises {error!r}"
    if not (agree(tree_leaves(calls), tree_leaves(stock_calls)) and agree(outputs, stock_outputs)):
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
    return worst(judge_either(architecture, each, device) for each in ([{}, options] if options else [{}]))


def judge_either(architecture, options, device):
    """A few models compute one thing with "eager", and another with "sdpa"."""
    verdict = judge_with(architecture, options, "eager", device)
    if verdict[0] == WRONG and (other := judge_with(architecture, options, "sdpa", device))[0] in (MATCHES, IN_PART):
        return other[0], f'but only "sdpa"; {other[1]}'
    return verdict


def judge_with(architecture, options, implementation, device):
    """The worst verdict on any part of the model and any input, and its reason."""
    try:
        stock = tiny_models.build(architecture, options, implementation, device)
    except Exception as error:
        return NOT_RUN, f"it could not be built: {error!r}"
    try:
        ours = tiny_models.build(architecture, options, "flashladder", device)
    except flashladder.Error as error:
        return OWN_CODE, str(error)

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
