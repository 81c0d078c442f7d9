from pathlib import Path

from grader.problem import Hint, Limit, Problem, Result, counted
from grader.rubric import Lab, task

TILES, BLOCKS, TILE_BYTES = 4, 2, 64 * 64 * 2
NORMAL = Problem("standard normal inputs", seq=64 * TILES)
ONE_TILE = Problem("one tile of keys", seq=64)
RAGGED = Problem("a last tile that is not full", seq=150, causal=True)
THREADS, READS_OF_V = 128 * BLOCKS, 16  # of a thread for a tile; the other product has more


def exposed_tiles(most: int, hint: Hint) -> Limit:
    """It counts the copies that do not overlap, so that more copies, made only for show, cannot help."""

    def of_a_block(result: Result) -> float:
        exposed = (
            result.counts["global_bytes_read"] - NORMAL.tensor_bytes - result.counts["overlapped_copy_bytes"]
        )  # less Q
        return max(exposed, 0) / TILE_BYTES / BLOCKS

    label = f"Of a block's {2 * TILES} tiles of K and V, those that are copied while no product runs"
    return Limit(label, of_a_block, hint, most=most)


MMAS = Limit(
    "MMAs",
    "mmas",
    Hint("mma count", "the products must stay as they are."),
    least=512 * TILES * BLOCKS,
    most=512 * TILES * BLOCKS,
)
WAITED_FOR = Hint(
    "no overlap", "no product runs while a tile is copied. Put a product between a cp_async() and its wait."
)
ONE_BARE = Hint(
    "half overlap",
    "a product runs with no copy in flight. Which buffer is free during it, and which tile goes there next?",
)
SOME_HIDDEN = (
    exposed_tiles(TILES + 1, WAITED_FOR),
    Limit(
        "A thread's reads of shared memory with a copy in flight",
        lambda result: result.counts["overlapped_reads"] / THREADS,
        WAITED_FOR,
        least=READS_OF_V * (TILES - 1),
    ),
    MMAS,
)
ALL_HIDDEN = (
    exposed_tiles(2, ONE_BARE),
    Limit(
        "A thread's reads of shared memory with no copy in flight",
        lambda result: result.counts["exposed_reads"] / THREADS,
        ONE_BARE,
        most=READS_OF_V,
    ),
    MMAS,
)
BARRIERS = Limit(
    "Barriers of a warp",
    lambda result: result.counts["barriers"] / 4 / BLOCKS,
    Hint(
        "extra barriers",
        "two for a tile are enough: one barrier can say that one buffer is full and that the other is free.",
    ),
    most=1 + 2 * TILES,
)
BYTES = Limit(
    "Bytes read",
    "global_bytes_read",
    Hint("extra bytes", "a tile is copied twice."),
    most=(1 + 2 * BLOCKS) * NORMAL.tensor_bytes,
)


def likely_cause(result: Result) -> Hint | None:
    if "before anyone has waited" in result.error:
        return Hint(
            "no wait",
            "a buffer is used while its copy is in flight. It needs cp_async_commit(), and then cp_async_wait().",
        )
    if result.finding == "race":
        return Hint(
            "no barrier",
            "a barrier is missing, in one of two places. One must come before a copy, because another warp may still "
            "be reading that buffer. One must come after cp_async_wait(), which waits only for the thread's copies.",
        )
    if result.finding == "unwritten" or (result.wrong and not result.wrong.is_finite):
        return Hint("first tile", "a product reads a buffer that nothing has filled yet. Who copies the first tile?")
    if result.finding == "out of range":
        return Hint("past the end", "a copy reads past the last key. cp_async() has an argument for that.")
    return (
        Hint("wrong tile", "a buffer holds the wrong tile. Check the first key that each load_tile() gets.")
        if result.wrong
        else None
    )


LAB = Lab(
    number=6,
    home=Path(__file__).parent,
    starts_from=4,
    solved_by=5,
    answer_in=range(5, 15),
    tasks=(
        task("One copy runs beside a product", 4, ONE_TILE, counted(NORMAL, *SOME_HIDDEN), RAGGED),
        task("A copy runs beside each product", 4, ONE_TILE, counted(NORMAL, *ALL_HIDDEN), RAGGED),
        task("No needless barriers or bytes", 2, ONE_TILE, counted(NORMAL, *ALL_HIDDEN, BARRIERS, BYTES), RAGGED),
    ),
    likely_cause=likely_cause,
    tile=(128, 64),
)
