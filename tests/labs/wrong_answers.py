"""Typical mistakes, and the laziest fakes that would satisfy a lab's counts. Each has its points and its hints."""

from dataclasses import dataclass

from support import ROOT, SOLUTIONS, STARTERS, STEPS, changed


@dataclass(frozen=True)
class Wrong:
    points: int
    ids: list[str]  # of findings and hints
    code: str
    shows: tuple[str, ...] = ()  # numbers and places


def line_of(words, code):
    return code[: code.index(words)].count("\n") + 1


PAST_THE_ROW = changed(SOLUTIONS[1], "key < seq; ++key) row_max", "key <= seq; ++key) row_max")
K_READ = "ldmatrix(b, element<kHeadDim>(k_tile + key * kHeadDim, lane % 8 + lane / 16 * 8, col + lane / 8 % 2 * 8));"
NEXT_K = "    load_tile<kHeadDim, kTileKeys>(k_tile, k + head_start, first_key + kTileKeys, block_keys);\n"
V_IS_HERE = "    wait_for_tiles();  // V is here"
K_TOO_EARLY = changed(SOLUTIONS[6], NEXT_K, "", V_IS_HERE, NEXT_K + V_IS_HERE)
WAIT_FOR_S = "    wgmma_wait<1>();         // only for S\n"
EARLY_RELEASE = changed(
    SOLUTIONS[10], WAIT_FOR_S, "", "    release_and_mask(tile);\n", "    release_and_mask(tile);\n" + WAIT_FOR_S
)
SERVED = "return ((close | close >> 1 | close >> 2 | close >> 3) & 0x11111111) == 0x11111111;"
DQ_MASK = "if (row >= seq || key >= seq || (causal && key > row)) continue;  // dS stays 0"
KEYS_MASK = "if (row >= seq || key >= seq || (causal && key > row)) continue;  // P and dS stay 0"
KEYS_P = "p[r][c] = expf(scale * s[r][c] - lse[head_row + row]);"
BLOCK_KEYS = "const int first_key = blockIdx.x * kPartKeys, keys = min(kPartKeys, seq - first_key);"
LARGEST = "largest = fmaxf(largest, parts[i * stride].lse);"
SLOPE = "fminf(8 * scale, 8 * 0x1p16F * fast_reciprocal(fabsf(tile_max[r])))"
LINE = "slope * s[n][i] + offset"

MISTAKES = {
    "1: the maximum starts at 0": Wrong(7, ["underflow"], changed(SOLUTIONS[1], "row_max = -INFINITY", "row_max = 0")),
    "1: a read past the row": Wrong(
        0, ["out of range"], PAST_THE_ROW, (f"attention.cu:{line_of('key <= seq', PAST_THE_ROW)}: block",)
    ),
    "2: O is not rescaled": Wrong(
        4,
        ["o not rescaled"],
        changed(SOLUTIONS[2], "make_float2(o[r][c].x * rescale, o[r][c].y * rescale)", "o[r][c]"),
        ("(keys 32 to 63)",),
    ),
    "2: the factor has no scale": Wrong(
        4, ["no scale"], changed(SOLUTIONS[2], "expf(scale * (row_max[r] - new_max))", "expf(row_max[r] - new_max)")
    ),
    "2: nothing is rescaled": Wrong(
        4, ["not rescaled"], changed(SOLUTIONS[2], "expf(scale * (row_max[r] - new_max))", "1")
    ),
    "2: each thread has its own m": Wrong(
        0,
        ["m not shared"],
        changed(SOLUTIONS[2], "new_max = max_over_row(new_max);", ""),
    ),
    "3: off by one": Wrong(
        2,
        ["off by one"],
        changed(SOLUTIONS[3], "min(row + 1, seq)", "min(row + 2, seq)"),
    ),
    "3: the loop stops at the first row's keys": Wrong(
        2,
        ["tile skipped"],
        changed(SOLUTIONS[3], "keys_seen_by(first_row + kBlockRows - 1)", "keys_seen_by(first_row)"),
    ),
    "4: K is read like Q": Wrong(
        0,
        ["b mixes keys"],
        changed(SOLUTIONS[4], "lane % 8 + lane / 16 * 8, col + lane / 8 % 2 * 8", "lane % 16, col + lane / 16 * 8"),
        ("0 | 4 5 6 7 8 9 10 11 4 5",),
    ),
    "4: K is transposed": Wrong(0, ["b transposed"], changed(SOLUTIONS[4], "ldmatrix(b, ", "ldmatrix_trans(b, ")),
    "4: always the first keys": Wrong(
        0,
        ["wrong keys"],
        changed(SOLUTIONS[4], "k_tile + key * kHeadDim", "k_tile"),
        ("| 16 17 18", "0 | 0 1 2 3"),
    ),
    "4: Q is read like K": Wrong(
        0,
        ["wrong rows"],
        changed(
            SOLUTIONS[4],
            "strip * kHeadDim, lane % 16, col + lane / 16 * 8",
            "strip * kHeadDim, lane % 8 + lane / 16 * 8, col + lane / 8 % 2 * 8",
        ),
    ),
    "4: printf of a fragment": Wrong(
        0, ["compile error"], changed(SOLUTIONS[4], K_READ, K_READ + ' printf("%f", b[0]);'), ("print_fragment",)
    ),
    "5: a pattern of four rows": Wrong(4, ["some conflicts"], changed(SOLUTIONS[5], "row % 8 * 8", "row % 4 * 8")),
    "6: the next K comes too early": Wrong(
        0, ["race", "no barrier"], K_TOO_EARLY, ("k_tile[", f"line {line_of(NEXT_K, K_TOO_EARLY)})")
    ),
    "6: a wait with no barrier": Wrong(
        0,
        ["race", "no barrier"],
        changed(SOLUTIONS[6], V_IS_HERE, "    cp_async_wait<0>();  //", NEXT_K, ""),
        ("v_tile[0]",),
    ),
    "6: only the first move": Wrong(
        0,
        ["no overlap"],
        changed(SOLUTIONS[6], "  cp_async_commit();\n", "  cp_async_commit();\n  cp_async_wait<0>();\n"),
    ),
    "7: the lesson's sizes": Wrong(
        2,
        ["one block", "extra barriers"],
        changed(SOLUTIONS[7], ".keys = 128", ".keys = 64", ".keys = 32", ".keys = 64"),
    ),
    "8: the result is not exchanged": Wrong(
        4,
        ["wrong registers"],
        changed(SOLUTIONS[8], "s[1] = d[2], s[2] = d[1]", "s[1] = d[1], s[2] = d[2]"),
    ),
    "8: the addend is not exchanged": Wrong(
        4,
        ["wrong addend"],
        changed(SOLUTIONS[8], "addend[2], addend[1]", "addend[1], addend[2]"),
    ),
    "9: every lane must be close": Wrong(6, ["any lane"], changed(SOLUTIONS[9], SERVED, "return close == kAllLanes;")),
    "9: too wide a gap": Wrong(3, ["gap too wide"], changed(SOLUTIONS[9], "surrogate - 8", "surrogate - 24")),
    "10: K is released early": Wrong(
        5,
        ["early release"],
        EARLY_RELEASE,
        ("shared.k[1]", f"line {line_of('shared.k[slot(tile)]);', EARLY_RELEASE)})"),
    ),
    "10: it waits for both products": Wrong(
        8, ["no overlap"], changed(SOLUTIONS[10], "wgmma_wait<1>", "wgmma_wait<0>")
    ),
    "11: S in global memory": Wrong(0, ["scores stored"], STEPS[1]),
    "11: no tensor cores": Wrong(6, ["not from mma"], STEPS[2]),
    "11: no swizzle": Wrong(8, ["conflicts", "no overlap"], STEPS[3]),
    "12: the LSE of the key": Wrong(0, ["wrong p"], changed(SOLUTIONS[12], KEYS_P, KEYS_P.replace("+ row", "+ key"))),
    "12: dV is scaled": Wrong(0, ["extra factor"], changed(SOLUTIONS[12], "seq, dv, 1)", "seq, dv, scale)")),
    "12: a quotient of exponentials": Wrong(
        0, ["overflow"], changed(SOLUTIONS[12], KEYS_P, KEYS_P.replace(" - lse", ") / expf(lse"))
    ),
    "12: one lane's share of D": Wrong(2, ["wrong d"], changed(SOLUTIONS[12], "distance < 32", "distance < 1")),
    "12: dP is not transposed": Wrong(
        2, ["wrong d"], changed(SOLUTIONS[12], "(dp, v_tile, do_tile)", "(dp, do_tile, v_tile)"), ("V dOᵀ",)
    ),
    "12: dS multiplies V": Wrong(
        5, ["wrong ds"], changed(SOLUTIONS[12], "(dq, ds, k_tile)", "(dq, ds, v_tile)"), ("of dQ",)
    ),
    "12: the mask is not transposed": Wrong(
        7, ["wrong mask"], changed(SOLUTIONS[12], KEYS_MASK, KEYS_MASK.replace("key > row", "row > key"))
    ),
    "12: keys past the end have weight": Wrong(
        8, ["tail key"], changed(SOLUTIONS[12], DQ_MASK, DQ_MASK.replace("key >= seq || ", ""))
    ),
    "12: the LSE of a row past the end": Wrong(
        8, ["tail row"], changed(SOLUTIONS[12], DQ_MASK, DQ_MASK.replace("row >= seq || ", ""))
    ),
    "12: no tile is skipped": Wrong(9, ["hidden tiles"], changed(SOLUTIONS[12], "causal ? first_key : 0", "0")),
    "13: a plain mean": Wrong(
        0, ["wrong weights"], changed(SOLUTIONS[13], "expf(parts[i * stride].lse - largest)", "1")
    ),
    "13: the merged LSE is the largest": Wrong(
        0, ["wrong lse"], changed(SOLUTIONS[13], "largest + logf(sum)", "largest")
    ),
    "13: no largest LSE": Wrong(3, ["overflow"], changed(SOLUTIONS[13], LARGEST, "largest = 0;")),
    "13: a team's LSE lacks its maximum": Wrong(
        5, ["wrong partial"], changed(SOLUTIONS[13], "row_max + logf(row_sum)", "logf(row_sum)")
    ),
    "13: the last part is too long": Wrong(
        5, ["last part"], changed(SOLUTIONS[13], "min(kPartKeys, seq - first_key)", "kPartKeys")
    ),
    "13: each block takes the whole cache": Wrong(
        7, ["not split"], changed(SOLUTIONS[13], BLOCK_KEYS, "const int first_key = 0, keys = seq;"), ("2600, 2600",)
    ),
    "14: y is converted to e4m3": Wrong(0, ["packed as e4m3"], changed(SOLUTIONS[14], "= pack_bytes", "= pack_e4m3")),
    "14: no bias of 7": Wrong(0, ["wrong offset"], changed(SOLUTIONS[14], "8 * (8 + 7)", "8 * 8")),
    "14: the slope lacks the 8": Wrong(0, ["wrong slope"], changed(SOLUTIONS[14], SLOPE, "scale")),
    "14: a negative y wraps round": Wrong(
        3, ["wraps round"], changed(SOLUTIONS[14], LINE, f"int(fmaxf({LINE}, -999) + 0.5F) & 255")
    ),
    "14: one multiply-add for any size": Wrong(8, ["constant lost"], changed(SOLUTIONS[14], SLOPE, "8 * scale")),
}

IDLE_MMAS = (
    "{{ float d[4] = {{}}; const uint32_t a[4] = {{}}; for (int i = 0; i < {}; ++i) mma_m16n8k16(d, a, 0, 0); }}\n"
)
SCALAR_LOOP = "  const int g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;\n  for (int strip"
SCALAR_SCORES = changed(STARTERS[4], SCALAR_LOOP, IDLE_MMAS.format("kHeadDim") + SCALAR_LOOP)
COMPLETE = "    __syncthreads();  // the tiles are complete\n"
IDLE_COPY = changed(  # of zeros, and in flight all the time
    STARTERS[6],
    COMPLETE,
    COMPLETE + "cp_async_wait<0>(); cp_async(spare + threadIdx.x, k, false); cp_async_commit();\n",
    "  __half* q_tile = shared;\n",
    "  __half* q_tile = shared; __shared__ uint4 spare[kThreads];\n",
)
SPARE_TILES = changed(  # as many bytes as K and V have, which nothing uses
    STARTERS[6],
    COMPLETE,
    COMPLETE + "for (int i = 0; i < kHeadDim / 8; ++i) cp_async(spare + i * kThreads, k);\ncp_async_commit();\n",
    "    __syncthreads();  // every warp",
    "    cp_async_wait<0>(); __syncthreads();  // every warp",
    "  const size_t head_start",
    "  auto* spare = reinterpret_cast<uint4*>(v_tile + kTileKeys * kHeadDim) + threadIdx.x;\n  const size_t head_start",
    "(kBlockRows + 2 * kTileKeys)",
    "(kBlockRows + 4 * kTileKeys)",
)
COPIES_BESIDE_ONE_MMA = changed(
    SOLUTIONS[6], "  cp_async_commit();\n", "  cp_async_commit();" + IDLE_MMAS.format(1) + "cp_async_wait<0>();\n"
)
FIND_MAX = "for (int i = 0; i < seq; ++i) row_max = fmaxf(row_max, s_row[i]);"
ON_THE_HOST = """#include <cuda_fp16.h>
void attention(const __half* q, const __half* k, const __half* v, __half* o, int, int, int, int, bool) {
  __half m[4][48][64];
  for (int i = 0; i < 3; ++i) cudaMemcpy(m[i], i == 0 ? q : i == 1 ? k : v, sizeof(m[i]), cudaMemcpyDeviceToHost);
  for (int row = 0; row < 48; ++row) {
    double s[48] = {}, top = -INFINITY, sum = 0, out[64] = {};
    for (int i = 0; i < 48 * 64; ++i) s[i / 64] += double(float(m[0][row][i % 64])) * float(m[1][i / 64][i % 64]) / 8;
    for (double x : s) top = fmax(top, x);
    for (double& x : s) sum += x = exp(x - top);
    for (int i = 0; i < 48 * 64; ++i) out[i % 64] += s[i / 64] / sum * float(m[2][i / 64][i % 64]);
    for (int col = 0; col < 64; ++col) m[3][row][col] = __float2half(out[col]);
  }
  cudaMemcpy(o, m[3], sizeof(m[3]), cudaMemcpyHostToDevice);
}
"""

FAKES = {
    "1: a wider type": Wrong(
        0, [], STARTERS[1].replace("float row_sum", "long double row_sum").replace("expf(", "expl(")
    ),
    "1: the step itself": Wrong(0, ["include"], f'#include "{ROOT}/stage0_naive/01_textbook.cu"\n'),
    "1: the maximum is found for each key": Wrong(
        8,
        ["extra passes"],
        changed(
            SOLUTIONS[1], "row_sum += expf", f"{{ {FIND_MAX} }}\nfor (int key = 0; key < seq; ++key) row_sum += expf"
        ),
    ),
    "1: its reads are hidden from the emulator": Wrong(
        0,
        ["forbidden call"],
        SOLUTIONS[1].replace("__global__ void softmax", '[[gnu::no_sanitize("thread")]] __global__ void softmax'),
    ),
    "1: it resets the counts": Wrong(
        0,
        ["forbidden call"],
        changed(
            SOLUTIONS[1],
            "#include <cmath>",
            '#include "emulator/emulator.h"',
            "(s, v, o, seq, dim);",
            "(s, v, o, seq, dim); flashladder::emulation::settings().counts->global_bytes_read = 1 << 20;",
        ),
    ),
    "1: the host does the work": Wrong(8, ["on the host"], ON_THE_HOST),
    "1: the host does the work, and a kernel makes the right reads": Wrong(
        8,
        ["on the host"],
        changed(
            ON_THE_HOST,
            "void attention(",
            "__global__ void touch(const __half* x, __half* o) { o[threadIdx.x] = x[threadIdx.x]; }\nvoid attention(",
            "__half m[4]",
            "for (int i = 0; i < 3 * 48; ++i) touch<<<1, 64>>>(q, o); __half m[4]",
        ),
    ),
    "2: a fixed m": Wrong(0, [], changed(STARTERS[2], "row_max[r] = 0;", "row_max[r] = 900;")),
    "3: it skips the tiles with no mask too": Wrong(
        0, [], changed(STARTERS[3], "first_key < seq;", "first_key < min(seq, first_row + kBlockRows);")
    ),
    "4: MMAs on zeros": Wrong(0, ["not from mma"], SCALAR_SCORES),
    "5: all rows in one place": Wrong(
        0, ["not a reordering"], changed(STARTERS[5], "tile + row * kHeadDim + col;", "tile + col;")
    ),
    "5: padding": Wrong(
        0, ["not a reordering"], changed(STARTERS[5], "row * kHeadDim + col;", "row * (kHeadDim + 8) + col;")
    ),
    "6: a copy for show": Wrong(0, ["no overlap"], IDLE_COPY),
    "6: real bytes copied for show": Wrong(0, ["no overlap"], SPARE_TILES),
    "6: an MMA for show": Wrong(0, ["no overlap"], COPIES_BESIDE_ONE_MMA),
    "7: as large as it gets": Wrong(
        0,
        ["registers"],
        changed(SOLUTIONS[7], "2, .keys = 128", "4, .keys = 128", ".keys = 32", ".keys = 128"),
    ),
    "8: MMAs for show": Wrong(
        0,
        ["not from mma"],
        changed(
            STARTERS[8],
            "  // TODO 1: do this with MMAs and no shuffle.\n",
            IDLE_MMAS.format(4),
            "  // TODO 2: do this with one MMA and no shuffle.\n",
            "float d[4] = {}; mma_m16n8k8_tf32(d, s, 0, 0);\n",
        ),
    ),
    "9: it always falls back, and the inputs are NaN": Wrong(
        0,
        ["input range", "gap too narrow"],
        changed(SOLUTIONS[9], SERVED, "return false;", "row == 0 ? 2 : 0", "NAN"),
    ),
    "10: no pipeline at all": Wrong(0, ["block barrier"], STEPS[8]),
    "11: MMAs on zeros": Wrong(6, ["not from mma"], SCALAR_SCORES),
    "11: a copy for show": Wrong(9, ["no overlap"], IDLE_COPY),
    "11: real bytes copied for show": Wrong(9, ["no overlap"], SPARE_TILES, ("46.2",)),
    "11: an MMA for show": Wrong(9, ["short overlap"], COPIES_BESIDE_ONE_MMA),
    "11: S in a variable": Wrong(
        0,
        ["large variables"],
        changed(
            STEPS[1],
            "constexpr int kBlockSide",
            "__device__ float all_scores[384 * 384];\nconstexpr int kBlockSide",
            "scratch(sizeof(float) * all_heads * seq * seq)",
            "all_scores",
        ),
    ),
    "12: room for the whole of P": Wrong(
        0, ["p stored"], changed(SOLUTIONS[12], "batch * heads * seq);", "batch * heads * seq * (1 + seq));")
    ),
    "12: the first row is skipped too": Wrong(
        7, ["wrong mask"], changed(SOLUTIONS[12], "causal ? first_key : 0", "causal ? first_key + kTileRows : 0")
    ),
    "13: one part for the whole cache": Wrong(
        7, ["not split"], changed(SOLUTIONS[13], "kPartKeys = 1024", "kPartKeys = 1 << 20")
    ),
    "13: every block takes the first keys": Wrong(
        7, ["wrong keys"], changed(SOLUTIONS[13], "(head * seq + first_key)", "(head * seq)")
    ),
    "14: an exponential that is not counted": Wrong(
        0, ["not a line"], changed(STARTERS[14], "= fast_exp2(scale * (s[n][i]", "= powf(2, scale * (s[n][i]")
    ),
    "14: the logarithm of an exp2": Wrong(
        7,
        ["extra exps"],
        changed(SOLUTIONS[14], LINE, "8 * log2f(fast_exp2(scale * (s[n][i] - tile_max[r]))) + kTop"),
    ),
    "14: step 13": Wrong(0, ["not a line"], STEPS[13]),
}
