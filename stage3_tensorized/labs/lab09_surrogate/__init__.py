from dataclasses import replace
from pathlib import Path

from grader.bench import Bench
from grader.problem import Failure, Hint, Problem, Result
from grader.rubric import Lab, task

QUIET = Problem(  # the 16 strips have theirs at each of a strip's 16 places
    "one row of each strip far below the others",
    seq=256,
    lift=lambda _key: 30,
    loudness=lambda row: row % 16 != row // 16,
)
NEARLY_QUIET = replace(QUIET, about="one row of each strip a little below the others", lift=lambda _key: 12)


def own_inputs(bench: Bench) -> Problem:
    own = bench.probe("your inputs", [1]).out
    if bad := [i for i, x in enumerate(own) if not abs(x) <= 2]:
        call = f"my_{'qk'[bad[0] // 4096]}({bad[0] // 64 % 64}, {bad[0] % 64})"
        raise Failure(f"{call} is {own[bad[0]]:g}.", hint=Hint("input range", "every value must be from −2 to 2."))
    return Problem(
        "your inputs",
        seq=64,
        q=lambda row, col, _: own[64 * row + col],
        k=lambda key, col, _: own[64 * (64 + key) + col],
    )


def inputs_break_it(bench: Bench) -> None:
    wrong = bench.starter().run(own_inputs(bench)).wrong
    if not wrong or wrong.largest_error < 0.5:
        raise Failure(
            "With your inputs and no fallback, no row of O is off by half.",
            hint=Hint(
                "not broken",
                "no row is far enough below another of its 16. How small a P can fp16 hold, and what gap in "
                "scores is that?",
            ),
        )


def inputs_are_served(bench: Bench) -> None:
    bench.solve(own_inputs(bench))


def falls_back_only_when_it_must(bench: Bench) -> None:
    for about, gaps, served, cause in (
        (
            "one row 20 below the surrogate",
            [20 * (lane // 4 == 5) for lane in range(32)],
            0,
            Hint("far row served", "that row is not served."),
        ),
        (
            "rows that are at most 4 below the surrogate",
            [lane % 5 for lane in range(32)],
            1,
            Hint("gap too narrow", "the gap that you allow is too narrow, or it always falls back."),
        ),
        (
            "one score at the surrogate in every row, and the others far below",
            [30 * (lane % 4 != lane // 4 % 4) for lane in range(32)],
            1,
            Hint("any lane", "a row is served if any one of its four lanes is near the surrogate."),
        ),
    ):
        for surrogate in (50, -50):
            if bench.probe(about, [2, surrogate, *(surrogate - gap for gap in gaps)]).out != [served] * 32:
                raise Failure(f"With {about}, serves_rows() gives {str(not served).lower()}.", hint=cause)


def likely_cause(result: Result) -> Hint | None:
    if result.finding in ("deadlock", "partial collective"):
        return Hint("lanes disagree", "the lanes do not agree on whether to fall back, or only some of them vote.")
    if result.error:
        return None
    if result.problem is NEARLY_QUIET:
        return Hint(
            "gap too wide",
            "the gap that you allow is too wide. fp16 starts to drop bits at 2^−14, long before it reaches 0.",
        )
    return Hint(
        "no fallback",
        "this row's P underflowed in fp16, and the warp did not fall back. One row that is not served is enough.",
    )


LAB = Lab(
    number=9,
    home=Path(__file__).parent,
    starts_from=5,
    solved_by=None,
    answer_in=(),
    tasks=(
        task("Your inputs break it", 3, inputs_break_it),
        task("The fallback repairs it", 3, QUIET, NEARLY_QUIET, inputs_are_served),
        task("It falls back only when it must", 4, QUIET, NEARLY_QUIET, falls_back_only_when_it_must),
    ),
    likely_cause=likely_cause,
    tile=(128, 64),
)
