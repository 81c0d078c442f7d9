"""Nsight Compute's CSV as rows like any other."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

from .. import RefusedError
from ..columns import Column, size
from ..files import Run
from ..pool import grouped
from ..schema import Cell, Entry, Header, Problem

# What tells the kernels apart in a demangled name. The first that matches counts.
KERNELS = {
    "stage0::scores": "stage0:scores",
    "stage0::softmax": "stage0:softmax",
    "stage0::output": "stage0:output",
    "stage1::": "stage1",
    "OnlineSoftmax": "stage2",
    "SharedMaximumSoftmax": "stage3/ilp-max16",
    "AllTensorSoftmax": "stage3/ilp-all-tensor",
    "TensorSumSoftmax": "stage3/ilp-sum",
    "PublishedSoftmax": "stage3/ilp-published",
    "ilp::VectorSoftmax": "stage3/ilp-vector",
    "PaperSoftmax": "stage3/ilp-paper",
    "LazySoftmax": "stage3/ilp",
    "Cast<": "stage3/tlp-cast",
    "SeparateTensorSum": "stage3/tlp-paper",
    "OnlineMaximum": "stage3/tlp-vector",
    "DeferredMaximum.*VectorSum": "stage3/tlp-deferred",
    "DeferredMaximum": "stage3/tlp",
}
COUNTERS = {
    "tensor-busy": Column("Tensor cores busy", "sm__pipe_tensor_cycles_active", "{:.0f}%".format),
    "exp2-busy": Column("exp2 unit busy", "sm__inst_executed_pipe_xu", "{:.0f}%".format),
    "dram-busy": Column("DRAM busy", "dram__throughput", "{:.1f}%".format),
    "dram-read": Column("DRAM read", "dram__bytes_read", size),
    "dram-written": Column("DRAM written", "dram__bytes_write", size),
    "l2": Column("Through L2", "lts__t_bytes", size),
    "conflict-share": Column("Bank conflicts", "conflict_share", "{:.2%}".format),
}


SHARES = ["sm__pipe_tensor_cycles_active", "sm__inst_executed_pipe_xu", "dram__throughput"]
CONFLICTS, PASSES = "l1tex__data_bank_conflicts_pipe_lsu_mem_shared", "l1tex__data_pipe_lsu_wavefronts_mem_shared"
SUMS = ["dram__bytes_read", "dram__bytes_write", "lts__t_bytes", CONFLICTS, PASSES]


def profiler_for(ladder: Sequence[str]) -> list[str]:
    """What goes in front of a ladder, to profile the first call of each kernel. Stage 0 has three launches."""
    launches = sum(3 if word == "stage0" else 1 for word in ladder if word.startswith("stage"))
    metrics = [f"{name}.avg.pct_of_peak_sustained_elapsed" for name in SHARES] + [f"{name}.sum" for name in SUMS]
    return (
        "ncu --csv --print-units base --print-kernel-base demangled --clock-control none --kill yes"
        f" --kernel-name regex:^(attention|scores|softmax|output) --launch-count {launches}"
        f" --metrics {','.join(metrics)}"
    ).split()


def read_ncu(folder: Path) -> list[Run]:
    """The files are ncu-DTYPE-DIM.csv, each of the ablation's problem for that type and dimension."""
    runs = []
    for path in sorted(folder.glob("ncu-*-*.csv")):
        _, dtype, dim = path.stem.split("-")
        lines = [line for line in path.read_text(encoding="utf-8").splitlines() if line.startswith('"')]
        launches = grouped(csv.DictReader(lines), lambda line: line["ID"]).values()
        heads = 2048 // int(dim)
        cell = Cell(Problem(2, heads, heads, 8192, 8192, int(dim), dtype), [_entry(path, its) for its in launches])
        runs.append(Run(path.name, Header("ladder", "gpu"), cells=[("ncu", cell)]))
    return runs


def _entry(path: Path, lines: list[dict[str, str]]) -> Entry:
    function = lines[0]["Kernel Name"]
    name = next((name for pattern, name in KERNELS.items() if re.search(pattern, function)), None)
    if name is None:
        raise RefusedError(f"{path} has a kernel that ncu.py does not know: {function}")
    counters = {line["Metric Name"].split(".")[0]: float(line["Metric Value"].replace(",", "")) for line in lines}
    if passes := counters.get(PASSES):
        counters["conflict_share"] = counters[CONFLICTS] / passes
    return Entry(name, counters=counters)
