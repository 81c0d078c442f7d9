from dataclasses import replace
from pathlib import Path

from grader.rubric import Lab, Limit, Problem, Result, counted, task

RISING = Problem("large scores that rise from tile to tile", queries=64, lift=lambda key: 100 + 5 * (key // 64))
ONE_TILE = replace(RISING, about="one tile of large scores", keys=64, loudness=lambda row: 1.5 if row < 32 else -1.5)
FALLING = replace(RISING, about="a first tile far above the others", lift=lambda key: 120 if key < 64 else -20)
LEAPING = replace(RISING, about="each tile far above the last", lift=lambda key: 100 * (key // 64))

EXP2S = Limit(
    "Calls of fast_exp2 for each score",
    lambda result: result.counts["exp2s"] / (RISING.queries * RISING.keys),
    "each score needs one fast_exp2, and each of a thread's rows one more for a tile.",
    least=1,
    most=1.5,
)
SHUFFLES = Limit(
    "Shuffles",
    "shuffles",
    "a row needs one reduction for a tile. Reduce over the thread's own keys first, and leave the sum until the end.",
    most=640,
)


def likely_cause(result: Result) -> str:
    if not (wrong := result.wrong):
        return ""
    if not wrong.key_tile:
        if wrong.o_is_finite and any(wrong.o):
            return "the 16 threads of a row do not use the same m, or m is not stored in maximum_."
        if wrong.due_lse < 0:
            return "every term underflowed to 0. What is m before the first tile?"
        return "m is far from the largest c·s, so 2^(c·s − m) left a float's range. Is it scaled exactly once?"
    if not wrong.o_is_finite:
        return "something overflowed when m moved. m must never fall, and the factor for the old terms is at most 1."
    if wrong.lse_is_right:
        return "l follows m when it rises, but O still holds terms on the old m."
    if wrong.factor is not None:
        return "O follows m when it rises, but l still holds terms on the old m."
    return "when m rises, the terms that are already in l and O are on the old m, and must be brought to the new one."


LAB = Lab(
    number=2,
    home=Path(__file__).parent,
    unit="stage1.cu",
    stage="stage1_tiled/library",
    edit=("stage1_tiled/library/softmax.cuh",),
    tasks=(
        task("One tile of large scores", 2, ONE_TILE),
        task("A maximum that rises", 4, RISING, LEAPING),
        task("A maximum that must not fall", 2, FALLING),
        task("No needless exp2s or shuffles", 2, counted(RISING, EXP2S, SHUFFLES)),
    ),
    likely_cause=likely_cause,
    tile=(64, 64),
    left_out=("stage3/ilp-published", "stage3/ilp-paper", "stage3/tlp-deferred", "stage3/tlp"),
)
