from dataclasses import replace
from pathlib import Path

from grader.rubric import Lab, Limit, Problem, Result, counted, task

LARGE = Problem("scores of 100 and more", queries=16, keys=100, lift=lambda _key: 100, loudness=lambda row: 1 + row)
NEGATIVE = replace(LARGE, about="scores of −120 and less", lift=lambda _key: -120)
ONE_KEY = replace(LARGE, about="key 77 far above the rest", lift=lambda key: 200 * (key == 77))

READS = Limit(
    "Bytes read for each score, by all three kernels",
    lambda result: result.counts["bytes_read"] / (LARGE.queries * LARGE.keys),
    "each lane reads more than its 32nd of the row. Let each look at its own keys, and then combine the 32 results.",
    most=450,
)


def likely_cause(result: Result) -> str:
    if not (wrong := result.wrong):
        return ""
    if not wrong.o_is_wrong:
        return "what you took off the scores is missing from LSE."
    if result.problem is NEGATIVE and (not any(wrong.o) or not wrong.o_is_finite):
        return "every term underflowed to 0. What you subtract must be near the scores: does your maximum start at 0?"
    if not wrong.o_is_finite:
        return "e^x overflows a float above x = 88.7, and inf / inf is NaN. Is each x at most 0, in both loops?"
    if wrong.factor is not None:
        return "the row of P does not sum to 1. Do the sum and the stores subtract the same number?"
    return "the 32 lanes of the row do not all subtract the same number."


LAB = Lab(
    number=1,
    home=Path(__file__).parent,
    unit="stage0.cu",
    stage="stage0_naive/library",
    edit=("stage0_naive/library/kernel.cuh",),
    tasks=(
        task("Large scores", 3, LARGE),
        task("Very negative scores", 3, NEGATIVE),
        task("One key far above the rest", 2, ONE_KEY),
        task("The lanes share the work", 2, counted(LARGE, READS)),
    ),
    likely_cause=likely_cause,
    tile=(8, 32),
    contained_in=(2,),
)
