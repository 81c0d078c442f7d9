from collections.abc import Callable, Sequence

VERSION: str
NO_MASK: int
BOTTOM_RIGHT: int
TOP_LEFT: int

class Error(RuntimeError): ...

def forward(
    q: object,
    k: object,
    v: object,
    o: object,
    lse: object | None,
    options: tuple[object, ...],
    kernel: str,
    stream: int,
    allocate: Callable[[int], object],
) -> None: ...
def backward(
    tensors: Sequence[object],
    d_bias: object | None,
    d_sinks: object | None,
    options: tuple[object, ...],
    deterministic: bool,
    kernel: str,
    stream: int,
    allocate: Callable[[int], object],
    /,
) -> None: ...
def quantize(
    source: object, result: object, descales: object, stream: int, allocate: Callable[[int], object], /
) -> None: ...
def list_kernels(gpu: bool, /) -> list[tuple[str, int, bool, list[str], bool]]: ...
