from pathlib import Path

from grader.rubric import Lab, Limit, Problem, Result, Step, task

ONE_TILE = Problem("one tile of queries and one of keys", keys=64)
MANY_KEYS = Problem("enough keys to go round the rings", keys=6 * 64)
MANY_ROWS = Problem("several tiles of queries for each block", queries=13 * 128, keys=64)
BOTH = Problem("many tiles of both", queries=9 * 128, keys=3 * 64)

OVERLAP = Limit(
    "Percent of the exp2s that run beside a wgmma",
    lambda result: 100 * result.counts["overlapped_exp2s"] / result.counts["exp2s"],
    "the result is right, but the softmax now waits for P V. It needs only S, which was started first.",
    least=80,
)


def likely_cause(result: Result) -> str:
    if "deadlock" in result.error:
        return (
            "find the producer, thread 0, in the list. If it waits for room, a tile was never released. If it has "
            "exited, a consumer waits for a tile or a turn that will not come."
        )
    if "overwrites" in result.error:
        return "a slot was given back to the producer while a wgmma could still read it. A started product is not done."
    if "reads shared" in result.error:
        return "a product starts on a tile that this consumer has not waited for."
    if "in flight" in result.error or "wgmma" in result.error:
        return "a product or a copy is not waited for before its registers are used, or before the block ends."
    return "S or O is used before its product is done, or a tile's number is off by one." * bool(result.wrong)


LAB = Lab(
    number=10,
    home=Path(__file__).parent,
    unit="hopper.cu",
    stage="stage3_tensorized/library/tlp",
    edit=("stage3_tensorized/library/tlp/consumer.cuh",),
    tasks=(
        task("One tile", 2, Step(ONE_TILE, race_free=True)),
        task("Many tiles of keys", 3, Step(MANY_KEYS, race_free=True)),
        task("Many tiles of queries", 3, Step(MANY_ROWS, race_free=True)),
        task("All of it, and still a pipeline", 2, Step(MANY_KEYS, (OVERLAP,)), BOTH),
    ),
    likely_cause=likely_cause,
    tile=(128, 64),
    sms=range(90, 91),
    left_out=("stage3/tlp-vector", "stage3/tlp-deferred", "stage3/tlp"),  # they would hang a GPU
)
