"""Small Transformers models with random weights, and their inputs."""

import pytest
import torch
from packaging.version import Version
from torch import Tensor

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
BOTH = ("flashladder", "sdpa")


needs_5_27 = pytest.mark.skipif(Version(transformers.__version__) < Version("5.27"), reason="needs Transformers 5.27")


def build(device: str, kind: str, implementation: str = "flashladder", **config: object) -> torch.nn.Module:
    torch.manual_seed(0)
    auto = transformers.AutoModel if kind in ("bert", "pixtral") else transformers.AutoModelForCausalLM
    settings = transformers.AutoConfig.for_model(kind, **SIZES, num_key_value_heads=2, pad_token_id=0, **config)
    return auto.from_config(settings, attn_implementation=implementation).to(device).half().eval().requires_grad_(False)


def tokens(device: str) -> Tensor:
    return torch.randint(3, 64, (2, 12), generator=torch.Generator().manual_seed(1)).to(device)


def compiled(model, fullgraph=True):
    torch.compiler.reset()
    return torch.compile(model, fullgraph=fullgraph, backend="aot_eager")


def assert_alike(ours: Tensor, stock: Tensor) -> None:
    assert (ours.float() - stock.float()).norm() < 0.01 * stock.float().norm()
