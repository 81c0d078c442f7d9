"""FlashAttention-4 takes a bias only as a function in its own language, which gives the bias no gradient."""

from cutlass import Float32, cute
from flash_attn.cute.utils import scalar_to_ssa


def _add_bias(
    score: cute.TensorSSA,
    _batch: cute.TensorSSA,
    head: cute.TensorSSA,
    q_idx: cute.TensorSSA,
    kv_idx: cute.TensorSSA,
    seqlen_info: object,
    aux_tensors: list[cute.Tensor],
) -> cute.TensorSSA:
    return score + scalar_to_ssa(Float32(aux_tensors[0][0, head[0], q_idx[0], kv_idx[0]]), Float32)


add_bias = cute.jit(_add_bias)
