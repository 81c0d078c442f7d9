from collections.abc import Sequence
from pathlib import Path

from grader.bench import Bench
from grader.feedback import matrix
from grader.problem import Failure, Hint, Limit, Problem, Result, counted
from grader.rubric import Lab, task

NORMAL = Problem("standard normal inputs", heads=2, exact=False)
X: list[float] = [10 * row + col for row in range(16) for col in range(8)]  # each number tells where it belongs
NOT_FROM_MMA = Hint(
    "not from mma",
    "the result does not come from your MMA. When the MMA's result changes, yours does not change with it.",
)


def require(result: Result, due: Sequence[float], cause: Hint) -> None:
    if result.out != due:
        shown = matrix(result.out, 8, range(16), range(8))
        raise Failure(f"With {result.problem.about}, your result is:", *shown, hint=cause)


def instructions(mmas: int, hint: Hint) -> tuple[Limit, Limit]:
    no_shuffle = Hint("shuffles", "an MMA already moves data between lanes, so this needs no shuffle.")
    return Limit("MMAs", "mmas", hint, least=mmas, most=mmas), Limit("Shuffles", "shuffles", no_shuffle, most=0)


def sums_by_mma(bench: Bench) -> None:
    p = [row * (key + 1) / 32 for row in range(16) for key in range(64)]
    due = [1000 + 65 * row for row in range(16) for _ in range(8)]
    result = bench.probe("sums that start at 1,000, and a P whose row i adds up to 65 i", [1, *p])
    cause = Hint(
        "wrong ones",
        "B must count each of the 16 keys once, in all 8 columns. Each of its registers is two fp16 numbers, not an "
        "integer or a float. The MMA must add to row_sum.",
    )
    if result.out[8] == 1000 + 4 * 65:
        cause = Hint(
            "summed twice", "the sum is four times too large: the MMA has already added up the four lanes of the row."
        )
    require(result, due, cause)
    bench.count(result, *instructions(4, Hint("mma count", "it takes one for each of the four fragments of P.")))
    about = "the same P negated, and MMAs that drop the signs of their operands"
    require(bench.probe(about, [1, *(-x for x in p)], signless=True), due, NOT_FROM_MMA)


def scaling_by_mma(bench: Bench) -> None:
    def lane_of(place: int) -> int:
        return place // 8 % 8 * 4 + place % 8 // 2

    due = [2 * x for x in X]
    result = bench.probe("s = 10 · row + column, a scale of 2 and no addend", [2, *X, *[0] * 128])
    cause = Hint(
        "wrong lanes",
        "a lane does not get its own values back. A has them in columns t and t + 4, and D in columns 2t and 2t + 1, "
        "so a diagonal B sends them to other lanes.",
    )
    if all(x in due and lane_of(due.index(x)) == lane_of(place) for place, x in enumerate(result.out)):
        cause = Hint(
            "wrong registers",
            "each lane gets its own four values back, but in other registers. Which rows are a[1] and d[1] in?",
        )
    require(result, due, cause)
    bench.count(result, *instructions(1, Hint("mma count", "multiply_add() must be one mma_m16n8k8_tf32().")))

    result = bench.probe("s = 0 and addend = 10 · row + column", [2, *[0] * 128, *X])
    require(
        result,
        X,
        Hint("wrong addend", "an addend ends up in another element. It must go into D where its own score will land."),
    )
    about = "s = −(10 · row + column), a scale of 2, and an MMA that drops the signs of its operands"
    require(bench.probe(about, [2, *(-x for x in X), *[0] * 128], signless=True), due, NOT_FROM_MMA)


IN_THE_KERNEL = Limit(
    "MMAs of a warp's softmax for a tile",
    lambda result: result.counts["mmas"] / 16 - 128,
    Hint("not called", "softmax() must still call both functions: the row sum takes 8 MMAs and the scaling 16."),
    least=24,
)

LAB = Lab(
    number=8,
    home=Path(__file__).parent,
    starts_from=7,
    solved_by=None,
    answer_in=(6, 7, 10, 11, 13, 14),
    tasks=(
        task("The row sum by MMA", 4, sums_by_mma),
        task("Scaling by MMA", 5, scaling_by_mma),
        task("Both in the whole kernel", 1, counted(NORMAL, IN_THE_KERNEL), sums_by_mma, scaling_by_mma),
    ),
    likely_cause=lambda result: (
        Hint("wrong function", "one of the two functions is wrong; see the tasks above.") if result.wrong else None
    ),
    needs="sm_80",
    exact=False,
    timed=Problem("standard normal inputs", heads=16, seq=2048, exact=False),
)
