"""The seed of a dropout mask, which both passes must share."""

import torch
from torch import Tensor
from torch._functorch import config

from ._native import Error

KEEPS_WHAT_IS_MARKED = torch.__version__ >= "2.10"  # an older compiler may recompute it under a memory budget


def draw(device: torch.device) -> Tensor:
    return torch.randint(2**63 - 1, (1,), device=device)


def draw_in_graph(device: torch.device) -> Tensor:
    if config.activation_memory_budget < 1 and not KEEPS_WHAT_IS_MARKED and torch.is_grad_enabled():
        raise Error("dropout under an activation_memory_budget below 1 needs PyTorch 2.10 or newer")
    if config.activation_memory_budget == 0 and torch.is_grad_enabled():
        raise Error("an activation_memory_budget of 0 cannot keep the seed of dropout; use a budget such as 0.01")
    seed: Tensor = torch.ops.flashladder.new_seed(device)
    return seed


def _draw_and_keep(device: torch.device) -> Tensor:
    """To save memory, the compiler would draw again in the backward pass, and get another number."""
    from torch.fx.experimental.proxy_tensor import get_proxy_mode  # which is slow to import
    from torch.utils.checkpoint import CheckpointPolicy

    seed = draw(device)
    if mode := get_proxy_mode():
        node = next(node for node in reversed(mode.tracer.graph.nodes) if "randint" in node.name)
        node.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    return seed


# As a composite operator, the function runs while the compiler records the graph that it splits into the two passes.
torch.library.define("flashladder::new_seed", "(Device device) -> Tensor")
torch.library.impl("flashladder::new_seed", ["CompositeImplicitAutograd", "FuncTorchVmapMode"], _draw_and_keep)
