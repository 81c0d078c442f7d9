"""attn_implementation="flashladder", on small models with random weights."""

import subprocess
import sys

import pytest
import torch
from torch import Tensor

from flashladder import Error

transformers = pytest.importorskip("transformers")

SIZES = {
    "vocab_size": 64,
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.15,  # large enough that attention is far from uniform, so that a wrong mask shows
}
LEFT = [[1] * 12, [0] * 5 + [1] * 7]
RIGHT = [[1] * 12, [1] * 7 + [0] * 5]


def build(device: str, kind: str, implementation: str = "flashladder", **config: object) -> torch.nn.Module:
    torch.manual_seed(0)
    auto = transformers.AutoModel if kind == "bert" else transformers.AutoModelForCausalLM
    settings = transformers.AutoConfig.for_model(kind, **SIZES, num_key_value_heads=2, pad_token_id=0, **config)
    return auto.from_config(settings, attn_implementation=implementation).to(device).half().eval().requires_grad_(False)


def tokens(device: str) -> Tensor:
    return torch.randint(3, 64, (2, 12), generator=torch.Generator().manual_seed(1)).to(device)


def assert_alike(ours: Tensor, stock: Tensor) -> None:
    assert (ours.float() - stock.float()).norm() < 0.01 * stock.float().norm()


@pytest.mark.parametrize("padding", [None, LEFT, RIGHT], ids=["none", "left", "right"])
@pytest.mark.parametrize("kind", ["gpt2", "llama", "bert"])
def test_matches_the_stock_model(device: str, kind: str, padding: list[list[int]] | None) -> None:
    mask = None if padding is None else torch.tensor(padding, device=device)
    ours, stock = (
        build(device, kind, name)(tokens(device), attention_mask=mask)[0] for name in ("flashladder", "eager")
    )
    real = slice(None) if mask is None else mask.bool()
    assert_alike(ours[real], stock[real])


@pytest.mark.parametrize("padding", [None, LEFT], ids=["none", "left"])
def test_has_the_stock_models_gradients(device: str, padding: list[list[int]] | None) -> None:
    mask = torch.tensor(padding or [[1] * 12] * 2, device=device)

    def gradients(implementation: str) -> Tensor:
        model = build(device, "llama", implementation).requires_grad_()
        model(tokens(device), attention_mask=mask).logits[mask.bool()].float().square().mean().backward()
        return torch.cat([weight.grad.flatten() for name, weight in model.named_parameters() if "self_attn" in name])

    assert_alike(gradients("flashladder"), gradients("eager"))


@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_generates_from_a_padded_batch(device: str, cache: str) -> None:
    options = {"max_new_tokens": 3, "do_sample": False, "output_logits": True, "return_dict_in_generate": True}
    options |= {"attention_mask": torch.tensor(LEFT, device=device), "cache_implementation": cache}
    ours, stock = (
        torch.stack(build(device, "llama", name).generate(tokens(device), disable_compile=True, **options).logits)
        for name in ("flashladder", "eager")
    )
    assert_alike(ours, stock)


@pytest.mark.parametrize("cached", [5, 11])
def test_continues_from_a_cache(device: str, cached: int) -> None:
    model, ids = build(device, "llama"), tokens(device)
    cache = model(ids[:, :cached], use_cache=True).past_key_values
    assert_alike(model(ids[:, cached:], past_key_values=cache).logits, model(ids).logits[:, cached:])


def test_a_model_compiles_to_one_graph(cpu: str) -> None:
    model, ids = build(cpu, "llama"), tokens(cpu)
    assert_alike(torch.compile(model, fullgraph=True, backend="eager")(ids).logits, model(ids).logits)


def test_a_name_chooses_the_kernel(device: str) -> None:
    model = build(device, "llama").bfloat16()
    model.set_attn_implementation("flashladder-stage3-ilp-paper")
    with pytest.raises(Error, match="stage3/ilp-paper"):  # which takes no bf16
        model(tokens(device))


def test_what_would_be_wrong_is_refused(device: str) -> None:
    ids = tokens(device)
    with pytest.raises(Error, match="gap"):
        build(device, "llama")(ids, attention_mask=torch.tensor([[1] * 4 + [0] * 4 + [1] * 4] * 2, device=device))
    with pytest.raises(Error, match="sliding window"):
        build(device, "mistral", sliding_window=4)(ids)
    with pytest.raises(Error, match="softcap"):
        build(device, "gemma2", head_dim=16)(ids)
    with pytest.raises(Error, match="Bloom"):
        build(device, "bloom")


@pytest.mark.parametrize("imports", ["flashladder, transformers", "transformers.modeling_utils, flashladder"])
def test_registers_in_either_order_of_imports(imports: str) -> None:
    program = f"import {imports}; assert 'flashladder' in transformers.AttentionInterface()"
    subprocess.run([sys.executable, "-c", program], check=True)
