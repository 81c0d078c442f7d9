from pathlib import Path

from grader.rubric import Lab, Limit, Problem, Result, counted, task

# Each of these needs one more thing to be right than the one before it.
BY_KEY = Problem("a Q of ones", q_fill=lambda _row: 1)
BY_ROW = Problem("a Q whose columns are all the same", q_fill=lambda row: row * 5 % 131 / 64)
NORMAL = Problem("standard normal inputs")
WARP_TILES = 4 * NORMAL.keys // 64

MMAS = Limit(
    "MMAs of a warp for a tile, of which P V has 64",
    lambda result: result.counts["mmas"] / WARP_TILES,
    "[32 × 64] · [64 × 64] takes 64 MMAs of [16 × 16] · [16 × 8], no fewer and no more.",
    least=128,
    most=128,
)


def reads(most: int, hint: str) -> Limit:
    def of_a_lane(result: Result) -> float:
        return (result.counts["overlapped_reads"] + result.counts["exposed_reads"]) / WARP_TILES / 32

    return Limit("Reads of shared memory for a tile, of which P V has 16", of_a_lane, hint, most=most)


def likely_cause(result: Result) -> str:
    if "misaligned" in result.error:
        return "each lane gives ldmatrix the start of a row of 8 elements, so its column is a multiple of 8."
    if not result.wrong:
        return ""
    if result.problem is BY_KEY:
        return (
            "the scores are at the wrong keys, so look at B. Both of its registers are for the same 8 keys: b[0] has "
            "columns 0 to 7 of their rows of K, and b[1] columns 8 to 15. Does each MMA add to its own keys' fragment, "
            "and do you add up all 64 columns?"
        )
    if result.problem is BY_ROW:
        return (
            "the keys are right and the rows are not, so look at A. a[1] is 8 rows below a[0], and a[2] is 8 columns "
            "to its right. The warp's rows start at first_row."
        )
    return "the rows and the keys are right, but some column of Q meets another column of K."


LAB = Lab(
    number=4,
    home=Path(__file__).parent,
    unit="stage2.cu",
    stage="stage2_flash_v2/library",
    edit=("common/tile/warp_products.cuh",),
    tasks=(
        task("S comes from the tensor cores", 5, BY_KEY, BY_ROW, counted(NORMAL, MMAS)),
        task(
            "The fragments come from ldmatrix",
            3,
            BY_KEY,
            BY_ROW,
            counted(NORMAL, MMAS, reads(80, "one ldmatrix fills four registers, where a plain load fills one.")),
        ),
        task(
            "Nothing is read twice",
            2,
            BY_KEY,
            BY_ROW,
            counted(NORMAL, MMAS, reads(40, "Q has 8 blocks of 16 × 16 and K has 16. Keep one while others pass it.")),
        ),
    ),
    likely_cause=likely_cause,
    tile=(128, 64),
)
