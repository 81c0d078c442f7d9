from pathlib import Path

from grader.problem import Counted, Hint, Limit, Problem, Result, counted
from grader.rubric import Lab, task

FIVE_TILES = Problem("five tiles of keys", seq=5 * 128)
RAGGED = Problem("a last tile that is not full", seq=300, dim=128, causal=True)

OVERLAP = Limit(
    "Percent of the exp2s that run beside a wgmma",
    lambda result: 100 * result.counts["overlapped_exp2s"] / max(result.counts["exp2s"], 1),
    Hint(
        "no overlap",
        "the result is right, but the softmax now waits for P V. It needs only S, which was started first.",
    ),
    least=75,
)


def pipelined(problem: Problem, *limits: Limit) -> Counted:
    """The kernel must still be Hopper's, with mbarriers in place of the block's barrier."""
    wgmma = Limit(
        "Thousands of FLOPs in one MMA",
        lambda result: result.counts["mma_flops"] / max(result.counts["mmas"], 1) // 1000,
        Hint("no wgmma", "the products must still use wgmma."),
        least=131,
    )
    barriers = Limit(
        "Calls of __syncthreads() for a block's 12 warps",
        lambda result: result.counts["barriers"] / (problem.seq // 128),
        Hint(
            "block barrier", "the consumers must not wait for each other at a barrier of the block. Use the mbarriers."
        ),
        most=12,
    )
    return counted(problem, wgmma, barriers, *limits)


def likely_cause(result: Result) -> Hint | None:
    if result.finding == "deadlock":
        return Hint(
            "no release",
            "find the producer, thread 256, in the list. If it waits for an empty slot, a tile was never released. If "
            "it has exited, a consumer waits for a tile or a turn that will not come.",
        )
    if "overwrites" in result.error:
        return Hint(
            "early release",
            "a slot was given back to the producer while a wgmma could still read it. A started product is not done.",
        )
    if result.finding == "race" and " reads " in result.error:
        return Hint("tile not awaited", "a product starts on a tile that this consumer has not waited for.")
    if "in flight" in result.error or "wgmma" in result.error:
        return Hint(
            "product not awaited",
            "a product or a copy is not waited for before its registers are used, or before the block ends.",
        )
    return (
        Hint("early use", "S or O is used before its product is done, or a tile's number is off by one.")
        if result.wrong
        else None
    )


LAB = Lab(
    number=10,
    home=Path(__file__).parent,
    starts_from=9,
    solved_by=9,
    answer_in=(9, 10, 12, 13, 14),
    tasks=(
        task("One tile", 2, pipelined(Problem("one tile of keys", seq=128))),
        task("Three tiles", 3, pipelined(Problem("three tiles of keys", seq=3 * 128))),
        task("Five tiles", 3, pipelined(FIVE_TILES)),
        task("With a mask too, and still a pipeline", 2, pipelined(FIVE_TILES, OVERLAP), RAGGED),
    ),
    likely_cause=likely_cause,
    tile=(128, 128),
    needs="sm_90a",
)
