from dataclasses import replace
from pathlib import Path

from grader.problem import Hint, Limit, Problem, Result, counted
from grader.rubric import Lab, task

# Column 0 of V is 1. So column 0 of O is 1 if O and l are on the same m. Column 1 of O is the weight of the
# first three tiles.
RISING = Problem(
    "large scores that rise from tile to tile",
    lift=lambda key: 100 + 5 * (key // 32),
    v=lambda key, col, x: (1, key < 96, x)[min(col, 2)],
)
ONE_TILE = replace(RISING, about="one tile of large scores", seq=32, loudness=lambda row: 1.5 if row < 16 else -1.5)
FALLING = replace(RISING, about="a first tile far above the others", lift=lambda key: 4000 if key < 32 else -20)
LEAPING = replace(RISING, about="each tile far above the last", lift=lambda key: 4000 * (key // 32))

# There is room for the factor to be written out at each use, because nvcc would compute it once.
EXPS = Limit(
    "Calls of expf for each score",
    lambda result: result.counts["exp2s"] / RISING.seq**2,
    Hint("extra exps", "each score needs one expf, and each of a thread's rows needs one more for a tile."),
    least=1,
    most=4.25,
)
SHUFFLES = Limit(
    "Shuffles",
    "shuffles",
    Hint(
        "extra shuffles",
        "a row needs one max_over_row() for a tile. Take the thread's own keys first, and leave the sum until the end.",
    ),
    most=600,
)
BYTES = Limit(
    "Bytes read",
    "global_bytes_read",
    Hint("extra bytes", "a block must read K and V only once."),
    most=5 * RISING.tensor_bytes,
)


def likely_cause(result: Result) -> Hint | None:
    if not (wrong := result.wrong):
        return None
    if not wrong.key_tile:
        if wrong.is_finite and any(wrong.o):
            return Hint("m not shared", "the 8 threads of a row do not use the same m, or m is not stored in row_max.")
        if result.problem.loudness(wrong.row) < 0:
            return Hint("underflow", "every term underflowed to 0. What is m before the first tile?")
        return Hint(
            "m far off",
            "m is far from the largest score, so the exponential left a float's range. Is m scaled exactly once?",
        )
    if not wrong.is_finite:
        return Hint(
            "m falls",
            "something overflowed when m moved. m must never fall, and the factor for the old terms is at most 1.",
        )
    if wrong.o[0] > 1.01:
        return Hint("o not rescaled", "when m rises, l is rescaled but O is not.")
    if wrong.o[0] < 0.99:
        return Hint("l not rescaled", "when m rises, O is rescaled but l is not.")
    if wrong.o[1] < wrong.due[1] / 2:
        return Hint(
            "no scale", "the old terms shrink too much. m is a score before the scale, so the factor needs it too."
        )
    return Hint(
        "not rescaled",
        "the terms that are already in l and O were computed with the old m. When m rises, rescale both.",
    )


LAB = Lab(
    number=2,
    home=Path(__file__).parent,
    starts_from=2,
    solved_by=2,
    answer_in=(*range(2, 15), 16),
    also_removes=(1, 3),
    tasks=(
        task("One tile of large scores", 2, ONE_TILE),
        task("A maximum that rises", 4, RISING, LEAPING),
        task("A maximum that must not fall", 2, FALLING),
        task("No needless work", 2, LEAPING, counted(RISING, EXPS, SHUFFLES, BYTES)),
    ),
    likely_cause=likely_cause,
    tile=(64, 32),
)
