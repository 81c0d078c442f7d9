from pathlib import Path

from grader.rubric import Lab, Limit, Problem, Result, counted, task

TILES = 8
NORMAL = Problem("standard normal inputs", keys=64 * TILES)
ONE_TILE = Problem("one tile of keys", keys=64)
THREADS, READS_OF_V = 128, 16  # of a thread for a tile; the other product has more

SOME_HIDDEN = Limit(
    "A thread's reads of shared memory with a copy in flight",
    lambda result: result.counts["overlapped_reads"] / THREADS,
    "each copy is waited for before a product has run. Put a product between a prefetch and its wait.",
    least=READS_OF_V * (TILES - 1),
)
ALL_HIDDEN = Limit(
    "A thread's reads of shared memory with no copy in flight",
    lambda result: result.counts["exposed_reads"] / THREADS,
    "one of the two products still runs with no copy beside it. Which buffer does it leave free, and for which tile?",
    most=READS_OF_V,
)
BARRIERS = Limit(
    "Barriers of a warp",
    lambda result: result.counts["barriers"] / 4,
    "two for a tile are enough: one barrier can say both that a copy is here and that a buffer is free.",
    most=1 + 2 * TILES,
)
BYTES = Limit("Bytes read", "bytes_read", "a tile is copied twice.", most=(NORMAL.queries + 2 * NORMAL.keys) * 64 * 2)


def likely_cause(result: Result) -> str:
    if "before anyone has waited" in result.error:
        return "a product reads a buffer whose copy is still in flight."
    if "race" in result.error:
        return (
            "a copy starts into a buffer that another warp may still be reading, or that another copy is filling. Or a "
            "wait has no barrier after it, and so covers only the thread's own copies."
        )
    if result.wrong and not result.wrong.o_is_finite:
        return "a product reads a buffer that nothing has filled yet. Who copies the first tile?"
    if result.wrong and result.wrong.lse_is_right:
        return "S is right, but the buffer of V holds another tile than the one that P is for."
    return "the buffer of K holds another tile than this one. Which first key is it fetched with?" * bool(result.wrong)


LAB = Lab(
    number=6,
    home=Path(__file__).parent,
    unit="stage2.cu",
    stage="stage2_flash_v2/library",
    edit=("stage2_flash_v2/library/kernel.cuh",),
    tasks=(
        task("One copy runs beside a product", 4, ONE_TILE, counted(NORMAL, SOME_HIDDEN)),
        task("Both do", 4, ONE_TILE, counted(NORMAL, ALL_HIDDEN)),
        task("With no more barriers or bytes than before", 2, ONE_TILE, counted(NORMAL, ALL_HIDDEN, BARRIERS, BYTES)),
    ),
    likely_cause=likely_cause,
    tile=(128, 64),
)
