from pathlib import Path

from grader.bench import Bench
from grader.feedback import matrix
from grader.problem import Counted, Failure, Hint, Limit, Problem, Result, counted
from grader.rubric import Lab, task


def conflicts(dim: int, most: int, hint: Hint) -> Counted:
    """Of `most` for each ldmatrix that the kernel needs, so that needless accesses do not lower the figure."""
    needed = 8 * 40 * dim // 64
    return counted(
        Problem("standard normal inputs", dim=dim),
        Limit(
            f"Extra passes for each ldmatrix, at dim {dim}",
            lambda r: r.counts["bank_conflicts"] / needed,
            hint,
            most=most,
        ),
        Limit("MMAs", "mmas", Hint("mma count", "both products must stay on the tensor cores."), least=16 * dim),
    )


def only_reorders(bench: Bench) -> None:
    out = bench.probe("each element's place").out
    for dim, places in ((64, out[: 16 * 64]), (128, out[16 * 64 :])):
        if sorted(places) != [*range(16 * dim)]:
            chunks = matrix([place / 8 for place in places[::8]], dim // 8, range(16), range(dim // 8))
            raise Failure(
                f"At dim {dim}, element() puts the chunks of 16 rows in these places, counted in chunks:",
                *chunks,
                hint=Hint(
                    "not a reordering",
                    "two chunks share a place, or one has left its tile. There is no room for padding.",
                ),
            )


def likely_cause(result: Result) -> Hint | None:
    if result.finding == "misaligned":
        return Hint(
            "chunk split",
            "you have moved elements within a chunk. The copies and ldmatrix need each 16 bytes whole and aligned.",
        )
    if result.wrong or result.finding == "race":
        return Hint(
            "chunk lost",
            "a chunk is read from another place than it was written to. Does your pattern repeat every 8 rows?",
        )
    return None


SAME_BANKS = Hint("same banks", "the same chunk of eight neighbouring rows is still in the same four banks.")
EIGHT_PLACES = Hint(
    "some conflicts", "the same chunk of eight neighbouring rows must lie in eight different groups of banks."
)

LAB = Lab(
    number=5,
    home=Path(__file__).parent,
    starts_from=3,
    solved_by=4,
    answer_in=(*range(4, 8), 11),
    tasks=(
        task("Most conflicts are gone", 4, only_reorders, conflicts(64, 7, SAME_BANKS)),
        task("None is left", 6, only_reorders, conflicts(64, 0, EIGHT_PLACES), conflicts(128, 0, EIGHT_PLACES)),
    ),
    likely_cause=likely_cause,
    tile=(128, 64),
)
