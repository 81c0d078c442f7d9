"""Kernels that are right but slow. Each is a step with one mistake.  python3 mistakes.py FOLDER  writes them there."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

COPY = """#pragma unroll
  for (int row = 0; row < kRows; row += kThreads / kRowThreads) {
    const bool in_bounds = my_row + row < seq - first_row;
    __half* to = element<kHeadDim>(tile + row * kHeadDim, my_row, col);
    *reinterpret_cast<uint4*>(to) = in_bounds ? *reinterpret_cast<const uint4*>(from + row * kHeadDim) : uint4{};
"""


def copy(kind, place):
    """In place of COPY: thread i copies one `kind`, of `n` elements, at the row and the column that `place` gives."""
    return f"""  constexpr int n = sizeof({kind}) / 2;
  for (int i = threadIdx.x; i < kRows * kHeadDim / n; i += kThreads) {{
    const int {place};
    const auto* source = reinterpret_cast<const {kind}*>(matrix + size_t(first_row + r) * kHeadDim + c);
    *reinterpret_cast<{kind}*>(element<kHeadDim>(tile, r, c)) = first_row + r < seq ? *source : {kind}{{}};
"""


LAUNCH = "kernel<<<grid, kThreads, shared_bytes>>>(q, k, v, o, seq, causal);"
FIRST_ROW = "const int first_row = (gridDim.x - 1 - blockIdx.x) * kBlockRows;"

# The start of each name is the step's number. Every place that has the first text gets the second.
MISTAKES = {
    "02_no_padding": {"[kPairs + 1]": "[kPairs]"},
    "02_sums_in_double": {"float s[kThreadRows]": "double s[kThreadRows]"},
    "04_not_coalesced": {COPY: copy("uint4", "r = i % kRows, c = i / kRows * n")},
    "04_narrow_loads": {COPY: copy("short", "r = i / kHeadDim, c = i % kHeadDim")},
    "04_exp2_in_double": {"fast_exp2(": "exp2(1.0 * "},
    "04_powf": {"fast_exp2(": "powf(2.7182818F, 0.69314718F * "},
    "04_spills": {"(kThreads, 2)": "(kThreads, 4)"},
    "04_no_unrolling": {"#pragma unroll": "#pragma unroll 1"},
    "04_launch_per_block": {
        "int seq, bool causal) {": "int seq, bool causal, int block) {",
        FIRST_ROW: "const int first_row = block * kBlockRows;",
        LAUNCH: """for (size_t at = 0; at < size_t{1} * batch * heads * seq * dim; at += seq * dim) {
    for (int block = 0; block < grid.x; ++block) {
      kernel<<<1, kThreads, shared_bytes>>>(q + at, k + at, v + at, o + at, seq, causal, block);
    }
  }""",
    },
    "05_one_block_in_flight": {"(kBlockRows + 2 * kTileKeys) * dim * sizeof(__half)": "200 * 1024"},
    "05_16_rows_a_block": {
        "kWarps = 4": "kWarps = 1",
        "kStrips = 2": "kStrips = 1",
        "(tile + row * kHeadDim, my_row, col)": "(tile, row + my_row, col)",
    },
    "05_block_per_head": {
        FIRST_ROW: "for (int first_row = 0; first_row < seq; first_row += kBlockRows) {",
        "}\n\n/// q, k, v and o": "}}\n\n/// q, k, v and o",
        "grid((seq + kBlockRows - 1) / kBlockRows,": "grid(1,",
    },
    "09_exp2_in_double": {"fast_exp2(": "exp2(1.0 * "},
}


def write(name, folder, changes=None):
    (step,) = ROOT.glob(f"stage*/{name[:2]}_*.cu")
    text = step.read_text(encoding="utf-8")
    for old, new in (changes or MISTAKES[name]).items():
        assert old in text, f"{step.name} no longer has {old}"
        text = text.replace(old, new)
    path = Path(folder, name + ".cu")
    path.write_text(text, encoding="utf-8")
    return path


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True, exist_ok=True)
    for each in MISTAKES:
        write(each, sys.argv[1])
