from pathlib import Path

from grader.rubric import Lab, Limit, Problem, Result, counted, task

NORMAL = Problem("standard normal inputs")


def conflicts(most: int, hint: str) -> Limit:
    def of_an_access(result: Result) -> float:
        return result.counts["bank_conflicts"] / result.counts["shared_accesses"]

    return Limit("Extra passes through the banks for each access", of_an_access, hint, most=most)


def likely_cause(result: Result) -> str:
    if "misaligned" in result.error:
        return "you have moved bytes within a chunk. The copies and ldmatrix need each 16 bytes whole and aligned."
    if result.wrong or "race" in result.error or "out of range" in result.error:
        return "two chunks share a place, or one has left its tile. There is no room for padding: only reorder them."
    return ""


LAB = Lab(
    number=5,
    home=Path(__file__).parent,
    unit="stage2.cu",
    stage="stage2_flash_v2/library",
    edit=("common/tile/swizzled_tile.cuh",),
    tasks=(
        task(
            "Most conflicts are gone",
            4,
            counted(NORMAL, conflicts(5, "the same chunk of eight neighbouring rows is still in the same four banks.")),
        ),
        task(
            "None is left",
            6,
            counted(NORMAL, conflicts(0, "one chunk of any eight rows must lie at eight different places in a row.")),
        ),
    ),
    likely_cause=likely_cause,
    tile=(128, 64),
    left_out=("stage3/tlp",),  # its own stores must agree with the hardware's swizzle
)
