from dataclasses import replace
from pathlib import Path

from grader.problem import Hint, Limit, Problem, Result, counted
from grader.rubric import Lab, task


def both(seq: int, causal: bool) -> tuple[Problem, Problem]:
    """With Q = 0, O is the mean of the values that a row sees. Column 0 of V is 1, and column 1 the key's number."""
    normal = Problem("standard normal inputs", seq=seq, causal=causal)
    counting = replace(normal, about="Q = 0", q=lambda *_: 0, v=lambda key, col, x: (1, key, x)[min(col, 2)])
    return counting, normal


COUNTING, LONG = both(192, causal=True)
BYTES = Limit(  # Q, and 2 + 4 + 6 tiles each of K and V
    "Bytes read",
    "global_bytes_read",
    Hint("hidden tile", "a block visits a tile of keys that none of its rows sees."),
    most=LONG.tensor_bytes + 12 * 2 * 32 * 64 * 2,
)


def likely_cause(result: Result) -> Hint | None:
    problem = result.problem
    if not (wrong := result.wrong):
        return None
    if not wrong.is_finite or not wrong.o[0]:
        return Hint(
            "no key",
            "the row sees no key at all, or a hidden score is not −inf. A row sees the key on the diagonal too, so "
            "row 0 sees one key.",
        )
    if problem.q is None:
        return Hint(
            "wrong keys",
            "the row sees as many keys as it should, but not the right ones. Is each s[r][j] the key that you think?",
        )

    seen = round((2 * wrong.o[1] / wrong.o[0] + 1) / wrong.o[0])
    due = wrong.row + 1 if problem.causal else problem.seq
    cause = Hint(
        "wrong indices", "Compare your indices with the comment above kThreadsX, and add the tile's corner to both."
    )
    if seen < due and seen % 32 == 0:
        cause = Hint(
            "tile skipped", "A tile that it needs was skipped: it is the block's last row that sees the most keys."
        )
    elif abs(seen - due) == 1:
        cause = Hint(
            "off by one",
            "It is off by one: a row sees the key on the diagonal too, and no key after it or past the end.",
        )
    elif seen >= problem.seq > due:
        cause = Hint(
            "no causal mask",
            "The causal mask is not applied. A hidden score must be −inf, because a score of 0 still has weight.",
        )
    elif seen > problem.seq:
        cause = Hint("no tail mask", "The tile is filled up with keys of zeros, and a score of 0 still has weight.")
    elif seen > due and seen % 32 == 0:
        cause = Hint(
            "tile unmasked", "A tile went unmasked. A hidden score must be −inf, because a score of 0 still has weight."
        )
    return Hint(cause.id, f"the row saw {seen} keys and should see {due}. {cause.text}")


LAB = Lab(
    number=3,
    home=Path(__file__).parent,
    starts_from=2,
    solved_by=2,
    answer_in=range(2, 17),
    tasks=(
        task("Keys that do not fill the last tile", 2, *both(75, causal=False)),
        task("A causal mask", 3, *both(128, causal=True)),
        task("Both together", 2, *both(150, causal=True)),
        task("Hidden tiles are skipped", 3, COUNTING, counted(LONG, BYTES), both(128, causal=False)[1]),
    ),
    likely_cause=likely_cause,
    tile=(64, 32),
    timed=Problem("standard normal inputs", heads=16, seq=2048, causal=True),
)
