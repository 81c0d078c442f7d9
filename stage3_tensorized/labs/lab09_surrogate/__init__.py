from dataclasses import replace
from pathlib import Path

from grader.rubric import Lab, Limit, Problem, Result, Step, counted, task

UNREPAIRED = "lab_launch_without_fallback"
EVEN = Problem("rows that are all alike", keys=64, q_gain=0.25)
NEGATIVE = replace(EVEN, about="negative scores", lift=lambda key: -30 if key % 8 < 2 else -70, launcher=UNREPAIRED)
YOURS = replace(EVEN, about="your inputs", own_inputs=True)
QUIET = Problem(  # the 16 warps have theirs at each of a strip's 16 places
    "one row of each warp far below the others",
    queries=512,
    keys=64,
    lift=lambda _key: 30,
    loudness=lambda row: row % 32 != row // 32 * 17 % 32,
)
NEARLY_QUIET = replace(QUIET, about="one row of each warp a little below the others", lift=lambda _key: 12)
ONE_KEY = replace(EVEN, about="one key far above the rest, in every row", lift=lambda key: 20 * (key == 37))


def no_fallback(hint: str) -> Limit:
    return Limit("Warps that fell back", "fallbacks", hint, most=0)


def likely_cause(result: Result) -> str:
    if "partial collective" in result.error:
        return "the lanes do not agree on whether to fall back, or only some of them vote."
    if result.error:
        return ""
    if result.problem.launcher == UNREPAIRED and result.problem.own_inputs:
        return (
            "no row is far enough below another of its 16. How small a P can fp16 hold, and what gap in scores is that?"
        )
    if result.problem.launcher == UNREPAIRED:
        return "the surrogate is not the largest x. As integers, the bits of negative floats are in reverse order."
    if result.problem is NEARLY_QUIET:
        return "the gap that you allow is too wide. fp16 starts to drop bits at 2^−14, long before it reaches 0."
    return "this row's P underflowed in fp16, and the warp did not fall back. One row that is not served is enough."


LAB = Lab(
    number=9,
    home=Path(__file__).parent,
    unit="surrogate.cu",
    stage="stage3_tensorized/library/ilp",
    edit=("stage3_tensorized/library/ilp/surrogate_maximum.cuh", "common/labs/units/inputs.cuh"),
    tasks=(
        task("A surrogate for negative scores", 2, NEGATIVE),
        task(
            "Your inputs break it",
            3,
            replace(EVEN, launcher=UNREPAIRED),
            Step(replace(YOURS, about="your inputs and no fallback", launcher=UNREPAIRED), must_break=True),
        ),
        task("The fallback repairs it", 3, QUIET, NEARLY_QUIET, YOURS),
        task(
            "It falls back only when it must",
            2,
            QUIET,
            counted(EVEN, no_fallback("the gap that you allow is too narrow, or it always falls back.")),
            counted(ONE_KEY, no_fallback("a row is served if any one of its four lanes is near the surrogate.")),
        ),
    ),
    likely_cause=likely_cause,
    tile=(128, 64),
    timed=Problem("standard normal inputs", heads=64, queries=2048, keys=64),  # a hand-out may allow only one tile
)
