from collections.abc import Callable, Sequence
from typing import TypeVar

_Result = TypeVar("_Result")

VERSION: str
COMMIT: str
TOOLKIT: str | None
MAX_BACKWARD_DIM: int
NO_MASK: int
BOTTOM_RIGHT: int
TOP_LEFT: int

class Error(RuntimeError): ...

def try_attention(
    q: object,
    k: object,
    v: object,
    o: object,
    lse: object | None,
    scale: float | None,
    mask: int,
    kernel: str,
    stream: int,
    workspace: object | None,
    q_descale: object | None,
    k_descale: object | None,
    v_descale: object | None,
) -> int: ...
def try_attention_backward(
    tensors: Sequence[object],
    scale: float | None,
    mask: int,
    deterministic: bool,
    kernel: str,
    stream: int,
    workspace: object | None,
) -> int: ...
def quantize(source: object, result: object, descales: object, stream: int, /) -> None: ...
def list_kernels(gpu: bool, /) -> list[tuple[str, int, bool, list[str], bool]]: ...
def tuned_tiles() -> str: ...
def count_paths(work: Callable[[], _Result], /) -> tuple[_Result, dict[str, int]]: ...
