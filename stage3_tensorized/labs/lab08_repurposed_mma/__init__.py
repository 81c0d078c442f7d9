from dataclasses import replace
from pathlib import Path

from grader.rubric import Lab, Limit, Problem, Result, counted, task

SUMS = Problem("standard normal inputs", keys=1024)
SCALING = Problem("standard normal inputs", keys=64, heads=4, launcher="lab_launch_scaling", exact=False)
BY_LANE = replace(
    SCALING, about="the same score in all four registers of a lane", heads=1, q_gain=0, lift=lambda key: key // 2 % 4
)


def mmas(hint: str) -> Limit:
    def beyond_the_products(result: Result) -> float:
        products = 64 if 4 in result.stand_ins else 128  # lab 4's skeleton makes S without MMAs
        return result.counts["mmas"] / (result.problem.heads * 4 * result.problem.keys / 64) - products

    return Limit("MMAs of a warp's softmax for a tile", beyond_the_products, hint, least=8, most=8)


SHUFFLES = Limit(
    "Shuffles of a warp, in the whole kernel",
    lambda result: result.counts["shuffles"] / 4,
    "an MMA adds across the lanes of a quad by itself, so the row sum needs no shuffle.",
    most=100,
)
THROUGH_TF32 = Limit(
    "Relative error in millionths, which TF32 raises",
    lambda result: result.counts["relative_error"] * 1e6,
    "this is too exact for TF32, so what tensor_fma returns did not come from its MMA.",
    least=450,
)


def likely_cause(result: Result) -> str:
    if not (wrong := result.wrong):
        return ""
    if result.problem is BY_LANE:
        return (
            "a lane does not get its own values back. A has them in columns t and t + 4, and D in columns 2t and "
            "2t + 1, so a diagonal B sends them to other lanes."
        )
    if result.problem is SCALING:
        return "each lane gets its own four values back, but in other registers. Which rows are a[1] and c[1] in?"
    if wrong.factor and abs(wrong.factor - 0.25) < 0.01:
        return "the sum is four times too large: the MMA has already added up the four lanes of the row."
    return (
        "the row sums are wrong. B must count each of the 16 keys once, in all 8 columns, and each of its registers "
        "is two values of type T, not an integer or a float."
    )


LAB = Lab(
    number=8,
    home=Path(__file__).parent,
    unit="repurposed.cu",
    stage="stage3_tensorized/library/ilp",
    edit=("stage3_tensorized/library/ilp/repurposed_mma.cuh",),
    tasks=(
        task("The row sum by MMA", 4, counted(SUMS, mmas("it takes one for each fragment of P."), SHUFFLES)),
        task("Scaling by MMA", 6, BY_LANE, counted(SCALING, mmas("tensor_fma must be one mma_tf32."), THROUGH_TF32)),
    ),
    likely_cause=likely_cause,
    tile=(128, 64),
    sms=range(80, 1000),
    left_out=("stage3/tlp",),
)
