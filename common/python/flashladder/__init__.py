"""O = softmax(scale · Q Kᵀ + mask) V on flashladder's kernels: on the GPU for CUDA tensors, else on the emulator."""

from . import _flops, _import_hook, _vmap
from ._attention import attention, quantize
from ._kernels import KernelInfo, kernels
from ._native import VERSION as __version__
from ._native import Error
from ._sdpa import scaled_dot_product_attention

__all__ = ["Error", "KernelInfo", "__version__", "attention", "kernels", "quantize", "scaled_dot_product_attention"]

_flops.register()
_vmap.register()
_import_hook.register_with_transformers()
