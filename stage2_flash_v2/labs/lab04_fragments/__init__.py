from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from grader.bench import Bench
from grader.feedback import matrix
from grader.problem import Failure, Hint, Limit, Problem, Result, counted
from grader.rubric import Lab, task

Element = Callable[[int, int], float]  # of a matrix, by its row and its column

NORMAL = Problem("standard normal inputs")
SIGNLESS = replace(NORMAL, about="MMAs that drop the signs of their operands", signless=True)
WARP_TILES = 4 * NORMAL.seq // 64

MMAS = Limit(
    "MMAs of a warp for a tile, of which P V has 64",
    lambda result: result.counts["mmas"] / WARP_TILES,
    Hint("mma count", "[32 × 64] · [64 × 64] takes 64 MMAs of [16 × 16] · [16 × 8], no fewer and no more."),
    least=128,
    most=128,
)


def reads(most: int, hint: Hint) -> Limit:
    def of_a_lane(result: Result) -> float:
        return (result.counts["overlapped_reads"] + result.counts["exposed_reads"]) / WARP_TILES / 32

    return Limit("Reads of shared memory for a tile, of which P V has 16", of_a_lane, hint, most=most)


def require_scores(
    bench: Bench, about: str, q: Element, k: Element, due: Element, cause: Callable[[list[float]], Hint]
) -> None:
    inputs = [fill(row, col) for fill, rows in ((q, 32), (k, 64)) for row in range(rows) for col in range(64)]
    s = bench.probe(about, inputs).out
    wrong = next((i for i, score in enumerate(s) if score != due(i // 64, i % 64)), None)
    if wrong is not None:
        row, key = wrong // 64 // 16 * 16, wrong % 64 // 16 * 16
        shown = matrix(s, 64, range(row, row + 16), range(key, key + 16))
        raise Failure(f"With {about}, your S is (a column for each key):", *shown, hint=cause(s))


def wrong_keys(s: list[float]) -> Hint:
    first = s[:16]
    if not any(s):
        return Hint("s unchanged", "nothing is added to s.")
    if len({*first[:8]}) == 1:
        return Hint(
            "b transposed",
            "eight keys have the same score, so B is transposed. An MMA takes B by columns, which are rows of K.",
        )
    if first[:8] == [key + 4 for key in range(8)]:
        return Hint(
            "b mixes keys",
            "each score is the mean of two keys' scores, so b0 and b1 are from different keys. Both must be for the "
            "same 8 keys: b0 has columns 0 to 7 of their rows of K, and b1 has columns 8 to 15.",
        )
    if s[1] != 1 and s[:64] == [s[1] * key for key in range(64)]:
        return Hint("column count", f"the keys are right, but {64 * s[1]:.0f} columns are added up where there are 64.")
    return Hint(
        "wrong keys",
        "the scores are at the wrong keys, so look at B. Does each MMA add to the fragment of its own 8 keys?",
    )


def wrong_rows(_s: list[float]) -> Hint:
    return Hint(
        "wrong rows",
        "the keys are right and the rows are not, so look at A. a[1] is 8 rows below a[0], and a[2] is 8 columns to "
        "its right. Each strip starts 16 rows below the one before.",
    )


def wrong_columns(_s: list[float]) -> Hint:
    return Hint(
        "wrong columns", "the rows and the keys are right, but a column of Q meets another column of K. S shows which."
    )


def scores_are_right(bench: Bench) -> None:
    """Each of these needs one more thing to be right than the one before it."""
    about = "inputs for which each score should be its key's number"
    require_scores(bench, about, lambda *_: 1, lambda key, _: key / 64, lambda _, key: key, wrong_keys)
    about = "inputs for which each score should be its row's number"
    require_scores(bench, about, lambda row, _: row / 64, lambda *_: 1, lambda row, _: row, wrong_rows)
    about = "a Q whose row i picks column i of K, which holds i, so each score should be its row's number"
    require_scores(bench, about, lambda row, col: row == col, lambda _, col: col, lambda row, _: row, wrong_columns)


def likely_cause(result: Result) -> Hint | None:
    if result.finding == "misaligned":
        return Hint(
            "ldmatrix address",
            "each lane gives ldmatrix the start of a row of 8 elements, so its column is a multiple of 8.",
        )
    if result.wrong and result.problem.signless:
        return Hint(
            "not from mma", "S does not come from your MMAs. When their results change, S does not change with them."
        )
    return (
        Hint("short loop", "the columns of Q and K after the first 32 go wrong. Do your loops run up to kHeadDim?")
        if result.wrong
        else None
    )


BY_MMA = (scores_are_right, NORMAL, replace(NORMAL, seq=64, dim=128), SIGNLESS)

LAB = Lab(
    number=4,
    home=Path(__file__).parent,
    starts_from=3,
    solved_by=3,
    answer_in=(*range(3, 8), 11),
    tasks=(
        task("S comes from the tensor cores", 5, *BY_MMA, counted(NORMAL, MMAS)),
        task(
            "The fragments come from ldmatrix",
            3,
            *BY_MMA,
            counted(
                NORMAL,
                MMAS,
                reads(80, Hint("plain loads", "one ldmatrix fills four registers, where a plain load fills one.")),
            ),
        ),
        task(
            "Nothing is read twice",
            2,
            *BY_MMA,
            counted(
                NORMAL,
                MMAS,
                reads(40, Hint("read twice", "Q has 8 blocks of 16 × 16 and K has 16. Load each block only once.")),
            ),
        ),
    ),
    likely_cause=likely_cause,
    tile=(128, 64),
)
