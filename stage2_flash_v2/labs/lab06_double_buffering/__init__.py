from pathlib import Path

from grader.rubric import Lab, Limit, Problem, Result, counted, task

TILES, BLOCKS, TILE_BYTES = 4, 2, 64 * 64 * 2
NORMAL = Problem("standard normal inputs", seq=64 * TILES)
ONE_TILE = Problem("one tile of keys", seq=64)
RAGGED = Problem("a last tile that is not full", seq=150, causal=True)
THREADS, READS_OF_V = 128 * BLOCKS, 16  # of a thread for a tile; the other product has more


def hidden_tiles(least: int, hint: str) -> Limit:
    def of_a_block(result: Result) -> float:
        return result.counts["overlapped_copy_bytes"] / TILE_BYTES / BLOCKS

    return Limit(f"Tiles that arrive while MMAs run, of a block's {2 * TILES}", of_a_block, hint, least=least)


MMAS = Limit(
    "MMAs", "mmas", "the products must stay as they are.", least=512 * TILES * BLOCKS, most=512 * TILES * BLOCKS
)
WAITED_FOR = (
    "the result is right, but each copy ends before a product has run. Put a product between a cp_async and its wait."
)
ONE_BARE = "a product still runs with no copy beside it. Which buffer does it leave free, and for which tile?"
SOME_HIDDEN = (
    hidden_tiles(TILES - 1, WAITED_FOR),
    Limit(
        "A thread's reads of shared memory with a copy in flight",
        lambda result: result.counts["overlapped_reads"] / THREADS,
        WAITED_FOR,
        least=READS_OF_V * (TILES - 1),
    ),
    MMAS,
)
ALL_HIDDEN = (
    hidden_tiles(2 * TILES - 2, ONE_BARE),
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
    "two for a tile are enough: one barrier can say both that a copy is here and that a buffer is free.",
    most=1 + 2 * TILES,
)
BYTES = Limit("Bytes read", "bytes_read", "a tile is copied twice.", most=(1 + 2 * BLOCKS) * NORMAL.tensor_bytes)


def likely_cause(result: Result) -> str:
    if "before anyone has waited" in result.error:
        return "a buffer is used while its copy is still in flight. cp_async_wait() waits only for committed copies."
    if "race" in result.error:
        return (
            "a copy starts into a buffer that another warp may still be reading, or that another copy is filling. Or a "
            "wait has no barrier after it, and so covers only the thread's own copies."
        )
    if "unwritten" in result.error or (result.wrong and not result.wrong.is_finite):
        return "a product reads a buffer that nothing has filled yet. Who copies the first tile?"
    if "out of range" in result.error:
        return "a copy reads past the last key. cp_async() has an argument for that."
    return "a buffer holds another tile than the product needs. Which first key is it fetched with?" * bool(
        result.wrong
    )


LAB = Lab(
    number=6,
    home=Path(__file__).parent,
    starts_from=4,
    solved_by=5,
    answer_in=range(5, 11),
    tasks=(
        task("One copy runs beside a product", 4, ONE_TILE, counted(NORMAL, *SOME_HIDDEN), RAGGED),
        task("Both do", 4, ONE_TILE, counted(NORMAL, *ALL_HIDDEN), RAGGED),
        task("With no needless barriers or bytes", 2, ONE_TILE, counted(NORMAL, *ALL_HIDDEN, BARRIERS, BYTES), RAGGED),
    ),
    likely_cause=likely_cause,
    tile=(128, 64),
)
