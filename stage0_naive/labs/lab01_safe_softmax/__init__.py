from dataclasses import replace
from pathlib import Path

from grader.problem import Hint, Limit, Problem, Result, counted
from grader.rubric import Lab, task

# The last rows' e^score is too large even for a long double.
LARGE = Problem("scores of 100 and more", seq=48, lift=lambda _key: 100, loudness=lambda row: 1 + 3 * row)
NEGATIVE = replace(LARGE, about="scores of −120 and less", lift=lambda _key: -120)
ONE_KEY = replace(LARGE, about="key 37 far above the rest", lift=lambda key: 200 * (key == 37))

# The other kernels read 640. The emulator counts each s_row[key] in the source, where nvcc would load it once in a
# pass. So there is room for seven of them.
READS = Limit(
    "Bytes read for each score, by all three kernels",
    lambda result: result.counts["global_bytes_read"] / LARGE.seq**2,
    Hint(
        "extra passes",
        "the softmax passes over its row many times. Find what you subtract once, before the other loops.",
    ),
    most=668,
)


def likely_cause(result: Result) -> Hint | None:
    if not (wrong := result.wrong):
        return None
    if result.problem is NEGATIVE and (not any(wrong.o) or not wrong.is_finite):
        return Hint(
            "underflow",
            "every term underflowed to 0. What you subtract must be near the scores: does your maximum start at 0?",
        )
    if not wrong.is_finite:
        return Hint(
            "overflow",
            "e^x overflows a float above x = 88.7, and inf / inf is NaN. Is each x at most 0, in both loops?",
        )
    if wrong.factor is not None:
        return Hint("two maxima", "the row of P does not sum to 1. Do the sum and the stores subtract the same number?")
    return Hint("uneven shift", "the scores of a row have not all changed by the same amount.")


LAB = Lab(
    number=1,
    home=Path(__file__).parent,
    starts_from=1,
    solved_by=1,
    answer_in=(*range(1, 15), 16),
    tasks=(
        task("Large scores", 3, LARGE),
        task("Very negative scores", 3, NEGATIVE),
        task("One key far above the rest", 2, ONE_KEY),
        task("No needless passes", 2, counted(LARGE, READS)),
    ),
    likely_cause=likely_cause,
)
