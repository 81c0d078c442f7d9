"""What result files hold, under the names of their JSON. A field with a default may be missing or null."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

Size = Annotated[int, 1]  # the annotation is the least value
Positive = Annotated[float, 1e-30]
Amount = Annotated[float, 0]


@dataclass(frozen=True)
class Problem:
    batch: Size
    heads: Size
    kv_heads: Size
    seq_q: Size
    seq_k: Size
    dim: Size
    dtype: str
    causal: str | None = None
    scale: float | None = None
    input: str | None = None
    sigma: Amount | None = None  # of the outliers, in the accuracy experiment
    backward: bool = False
    deterministic: bool = True
    window: tuple[int, int] | None = None
    key_ranges: bool = False
    dropout: Amount = 0
    dim_v: Size | None = None
    bias: tuple[int, int, int, int] | None = None
    softcap: Amount = 0
    sinks: bool = False

    @property
    def kind(self) -> str:
        backward = ", deterministic backward" if self.deterministic else ", backward"
        return self.dtype + (backward if self.backward else "")

    def text(self, size: str | None = None) -> str:
        """`size` replaces the batch and the lengths, for a family of problems."""
        heads = f"{self.heads} head{'s' * (self.heads > 1)}" + f" on {self.kv_heads}" * (self.kv_heads != self.heads)
        seq = f"seq {self.seq_q:,}" + f" × {self.seq_k:,}" * (self.seq_k != self.seq_q)
        shape = [size, heads] if size else [f"batch {self.batch}", heads, seq]
        mask = self.causal and "causal" + " top-left" * (self.causal == "top-left")
        scale = "" if self.scale is None else f"scale {self.scale:g}"
        masks = [mask, self.window and f"window {self.window}", "key ranges" * self.key_ranges]
        dropout = f"dropout {self.dropout:g}" if self.dropout else ""
        dim = f"dim {self.dim}" + (f" ({self.dim_v} in V)" if self.dim_v else "")
        changes = ["bias" * bool(self.bias), f"softcap {self.softcap:g}" * bool(self.softcap), "sinks" * self.sinks]
        return ", ".join(filter(None, [self.kind, *shape, dim, *masks, *changes, dropout, scale, self.input]))


@dataclass(frozen=True)
class Span:
    warp: Annotated[int, 0]
    phase: str
    begin: float
    end: float


@dataclass(frozen=True)
class Entry:
    """One kernel or peer on one problem. Each command fills some of it."""

    name: str
    check: str = "passed"
    runs: str | None = None
    exact: bool = True
    reason: str | None = None
    relative_error: Amount | None = None
    rmse: Amount | None = None
    workspace_bytes: Amount | None = None
    peak_bytes: Amount | None = None

    seconds: Positive | None = None
    seconds_min: Positive | None = None
    seconds_max: Positive | None = None
    clock_mhz: Amount | None = None
    tflops: Amount | None = None
    tokens_per_second: Amount | None = None
    bytes_per_second: Amount | None = None
    speedups: dict[str, Positive] = field(default_factory=dict)  # from paired rounds, over each kernel before this one
    margins: dict[str, Amount] = field(default_factory=dict)  # of those speedups

    global_bytes_read: Amount | None = None
    global_bytes_written: Amount | None = None
    bank_conflicts: Amount | None = None
    mmas_per_score: Amount | None = None
    exp2s_per_score: Amount | None = None
    vector_instructions_per_score: Amount | None = None

    # steps
    starts_from: str | None = None
    speedup_over_previous: Amount | None = None  # over starts_from
    speedup_over_previous_margin: Amount | None = None
    shared_accesses: Amount | None = None
    mmas: Amount | None = None
    shuffles: Amount | None = None
    barriers: Amount | None = None
    overlapped_reads: Amount | None = None
    overlapped_exp2s: Amount | None = None
    estimated_tflops: Amount | None = None
    limited_by: str | None = None

    # paper
    instrumentation_cost: float | None = None
    cycles_per_tile: Amount | None = None
    cycles_per_tile_without_softmax: Amount | None = None
    vector_interval: float | None = None
    timeline: list[Span] = field(default_factory=list)
    fallback_share: Amount | None = None

    # model
    cosine: float | None = None
    mse: Amount | None = None
    perplexity: Amount | None = None
    perplexity_change: float | None = None
    perplexity_margin: Amount | None = None
    divergence: float | None = None
    same_top_token: Amount | None = None
    same_generation: bool | None = None
    worst_error: Amount | None = None
    worst_layer: Amount | None = None
    allowance_used: Amount | None = None
    paths: dict[str, Amount] = field(default_factory=dict)

    # Nsight Compute, for the docs
    counters: dict[str, float] = field(default_factory=dict)

    @property
    def spread(self) -> float | None:
        if self.seconds and self.seconds_min and self.seconds_max:
            return (self.seconds_max - self.seconds_min) / self.seconds
        return None


@dataclass(frozen=True)
class Cell:
    problem: Problem
    kernels: list[Entry]
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Cells:
    cells: list[Cell]


@dataclass(frozen=True, kw_only=True)
class PeerCell(Cell):
    table: str


@dataclass(frozen=True)
class Peers:
    cells: list[PeerCell]
    ceilings: dict[str, Positive] = field(default_factory=dict)


@dataclass(frozen=True)
class Trial:
    """One input of the accuracy experiment."""

    kernels: list[Entry]
    sigma: Amount | None = None
    description: str | None = None


@dataclass(frozen=True)
class Accuracy:
    problem: Problem
    outliers: list[Trial] = field(default_factory=list)
    inputs: list[Trial] = field(default_factory=list)


@dataclass(frozen=True)
class Paper:
    throughput: Cells | None = None
    ablation: Cells | None = None
    interval: Cells | None = None
    accuracy: Accuracy | None = None
    ceilings: dict[str, Positive | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Model:
    model: str
    tokens: Size
    dtype: str
    kernels: list[Entry]
    stock_perplexity: Amount | None = None


@dataclass(frozen=True)
class Header:
    command: Literal["ladder", "steps", "sweep", "explain", "peers", "model", "paper"]
    backend: Literal["gpu", "emulator"]
    commit: str = "unknown"
    gpu: str | None = None
    arch: str | None = None
    driver: str | None = None
    toolkit: str | None = None
    tuned_tiles: str | None = None
    timing: Literal["burst", "sustained"] | None = None  # None if nothing was timed
    torch: str | None = None
    missing: dict[str, str] = field(default_factory=dict)  # the peers that could not be loaded, and why
    complete: bool = True
