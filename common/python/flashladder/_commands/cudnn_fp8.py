"""cuDNN's FP8 attention. PyTorch does not expose it, and the package nvidia-cudnn-frontend does."""

from collections.abc import Callable
from functools import cache

import cudnn
import torch
from torch import Tensor

P_SCALE = 128  # where a row's largest P is rounded, as in our kernels


@cache
def _plan(q_shape: torch.Size, k_shape: torch.Size, causal: bool) -> Callable[..., object]:
    """Returns a function of q, k, v, o and the descales of q and k, for contiguous tensors."""
    fp8, fp32 = cudnn.data_type.FP8_E4M3, cudnn.data_type.FLOAT
    graph = cudnn.pygraph(io_data_type=fp8, intermediate_data_type=fp32, compute_data_type=fp32)

    def layout(*shape: int) -> dict[str, list[int]]:
        return {"dim": list(shape), "stride": list(torch.empty(shape, device="meta").stride())}

    qkv = [graph.tensor(**layout(*shape), data_type=fp8) for shape in (q_shape, k_shape, k_shape)]
    factors = [graph.tensor(**layout(1, 1, 1, 1), data_type=fp32) for _ in range(6)]
    o, _, *maxima = graph.sdpa_fp8(
        *qkv, *factors, generate_stats=False, attn_scale=q_shape[-1] ** -0.5, use_causal_mask=causal
    )
    for output, shape, dtype in [(o, tuple(q_shape), fp8), *((maximum, (1, 1, 1, 1), fp32) for maximum in maxima)]:
        output.set_output(True).set_dim(list(shape)).set_stride(layout(*shape)["stride"]).set_data_type(dtype)
    try:
        graph.build([cudnn.heur_mode.A])
    except cudnn.cudnnGraphNotSupportedError as error:
        raise RuntimeError(error) from None

    workspace = torch.empty(max(1, graph.get_workspace_size()), dtype=torch.uint8, device="cuda")
    # V's descale, P's descale and scale, O's scale, and room for the largest P and O that it reports
    numbers = [torch.full((1, 1, 1, 1), float(x), device="cuda") for x in (1, 1 / P_SCALE, P_SCALE, 1, 0, 0)]
    slots = [*qkv, o, *factors, *maxima]
    return lambda *tensors: graph.execute(dict(zip(slots, [*tensors, *numbers], strict=True)), workspace)


def call(q: Tensor, k: Tensor, v: Tensor, causal: bool, descale: tuple[Tensor, Tensor, Tensor]) -> Tensor:
    """It reads only the first head's descales. O is FP8 too, and has the descales of v."""
    o = torch.empty_like(q)
    _plan(q.shape, k.shape, causal)(q, k, v, o, *descale[:2])
    return o
