"""A kernel's colour and marker, which are the same in every chart."""

import zlib
from typing import Literal, NamedTuple


class Look(NamedTuple):
    colour: str
    marker: str
    line: Literal["-", "--", ":"] = "-"


# Light, and what replaces it in the dark. Both are GitHub's.
PAPER, INK, MUTED, GRID = "#ffffff", "#1f2328", "#59636e", "#e3e7eb"
TENSOR = "#3d444d"
DARK = {PAPER: "#0d1117", INK: "#f0f6fc", MUTED: "#9198a1", GRID: "#262c36", TENSOR: "#c9d1d9"}

# The main kernels have Okabe and Ito's colours, which stay apart in every common kind of colour blindness. No palette
# does that for twenty, so colour is never the only sign: bars are labelled, and every line has a marker of its own.
LOOKS = {
    "stage0": Look("#cc79a7", "s"),
    "stage1": Look("#56b4e9", "D"),
    "stage2": Look("#0072b2", "o"),
    "stage3/ilp-vector": Look("#5588aa", "8"),
    "stage3/ilp-max16": Look("#9a8fe0", "<"),
    "stage3/ilp-all-tensor": Look("#8a6642", ">"),
    "stage3/ilp-published": Look("#882255", "H"),
    "stage3/ilp-paper": Look("#aa4499", "v"),
    "stage3/ilp-sum": Look("#7ccbb4", "d"),
    "stage3/ilp": Look("#009e73", "^"),
    "stage3/tlp-vector": Look("#c9bb5e", "p"),
    "stage3/tlp-paper": Look("#ee8899", "h"),
    "stage3/tlp-deferred": Look("#e69f00", "X"),
    "stage3/tlp": Look("#d55e00", "P"),
    "stage3/tlp-cast": Look("#994400", "_"),
    "stage3/decode": Look("#bb5566", "4"),
    "stage3/short": Look("#ee7733", "$s$"),
    "stage3": Look("#cc3311", "*"),
    "flash4": Look("#bb55cc", ".", "--"),
    "flash3": Look("#7755cc", "x", "--"),
    "cudnn": Look("#999933", "+", "--"),
    "flash2": Look("#6699cc", "1", "--"),
    "flex": Look("#44aa99", "3", "--"),
    "efficient": Look("#b08d7a", "2", "--"),
    "plain": Look("#888888", "|", "--"),
}
SPARE_COLOURS = ["#33bbbb", "#ee3377", "#66aa33", "#bb66ee", "#aa7700", "#5577ff", "#ff7755"]
SPARE_MARKERS = "osD^v<>pXP"

# A step has its stage's colour. Any other file of ./run steps is grey, like "plain".
STAGE_OF_STEP = {
    "01_textbook": "stage0",
    **dict.fromkeys(["02_fused", "15_backward"], "stage1"),
    **dict.fromkeys(["03_mma", "04_swizzle", "05_async", "16_split_keys"], "stage2"),
    **dict.fromkeys(["06_repurposed_mma", "07_row_sum", "08_wgmma", "09_pipeline", "10_deferred_max"], "stage3"),
    **dict.fromkeys(["11_all_tensor", "12_fp8", "13_wgmma_sum", "14_no_exp2"], "stage3"),
}


def look_of(kernel: str | None) -> Look:
    """A variant looks like its kernel, and a kernel of the user's gets a look from its name."""
    if kernel is None:
        return Look(INK, ".")
    name = kernel.partition(":")[0]
    number = zlib.crc32(name.encode())
    spare = Look(SPARE_COLOURS[number % len(SPARE_COLOURS)], SPARE_MARKERS[number % len(SPARE_MARKERS)], ":")
    return LOOKS.get(name, spare)


def ladder_order(kernel: str) -> int:
    name = kernel.partition(":")[0]
    return list(LOOKS).index(name) if name in LOOKS else len(LOOKS)
