import math
from dataclasses import replace
from pathlib import Path

from grader.rubric import Lab, Limit, Problem, Result, Step, counted, task


def both(queries: int, keys: int, causal: bool = True) -> tuple[Problem, Problem]:
    """With Q = 0 a row's LSE is the logarithm of the number of keys that it saw."""
    normal = Problem("standard normal inputs", queries, keys, causal=causal)
    return replace(normal, about="Q = 0", q_gain=0), normal


def visiting(tiles: int, queries: int, keys: int) -> tuple[Problem, Step]:
    """All blocks together may read Q, and that many tiles each of K and V."""
    without_q, normal = both(queries, keys)
    hint = "a block visits a tile of keys that none of its rows sees."
    return without_q, counted(normal, Limit("Bytes read", "bytes_read", hint, most=(queries + tiles * 2 * 64) * 64 * 2))


def likely_cause(result: Result) -> str:
    if not (wrong := result.wrong):
        return ""
    if math.isnan(wrong.lse) or not wrong.o_is_finite:
        return "a hidden score must be −inf: the softmax makes NaN of +inf and of NaN."
    if wrong.due_lse == -math.inf:
        return "this row sees no key at all. Only a score of −inf gets no weight then."
    if result.problem.q_gain != 0:
        return "the row sees as many keys as it should, but not the right ones. Is each s.at[r][c] the key you think?"

    seen, due = round(math.exp(wrong.lse)), round(math.exp(wrong.due_lse))
    cause = "Compare row_of() and key_of() with your indices, and add the tile's corner to both."
    if abs(seen - due) == 1 and result.problem.causal:
        cause = "It is off by one: a row sees the key on the diagonal too, and none after it."
    elif seen >= result.problem.keys > due:
        cause = "The diagonal is not applied."
    elif seen > result.problem.keys:
        cause = "The tile is filled up with keys of zeros, and a score of 0 still has weight."
    elif seen < due and seen % 64 == 0:
        cause = "A tile that it needs was skipped: it is the block's last row that sees the most keys."
    elif seen > due and seen % 64 == 0:
        cause = "A tile went unmasked: it is the block's first row that sees the fewest keys."
    elif seen == wrong.row + 1:
        cause = "With more keys than queries, or fewer, the diagonal does not start in the corner."
    return f"the row saw {seen} keys and should see {due}. {cause}"


LAB = Lab(
    number=3,
    home=Path(__file__).parent,
    unit="stage1.cu",
    stage="stage1_tiled/library",
    edit=("stage1_tiled/library/kernel.cuh", "common/tile/arguments.cuh"),
    tasks=(
        task("Keys that do not fill the last tile", 2, *both(70, 100, causal=False)),
        task("A causal mask", 3, *both(150, 150)),
        task("More keys than queries", 1, *both(70, 199)),
        task("Rows that see no key", 1, *both(199, 70)),
        task("Hidden tiles are skipped", 3, *visiting(10, 256, 256), *visiting(3, 256, 128)),
    ),
    likely_cause=likely_cause,
    tile=(64, 64),
    timed=Problem("standard normal inputs", heads=16, queries=2048, keys=2048, causal=True),
)
