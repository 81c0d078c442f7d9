from dataclasses import replace
from pathlib import Path

from grader.bench import Bench, Check
from grader.problem import Hint, Limit, Problem, Result, counted
from grader.rubric import Lab, task

NORMAL = Problem("standard normal inputs", seq=192)
HEADS = replace(NORMAL, seq=32, heads=2, batch=2, dim=128)
LARGE = replace(NORMAL, about="large scores", seq=64, lift=lambda key: 100 + key % 3, loudness=lambda row: row % 3 - 1)
SAME_VALUES = replace(NORMAL, about="equal rows of V, for which dS is 0", seq=64, v=lambda _key, col, _x: col % 5 - 2)
CAUSAL = replace(NORMAL, causal=True)
TAIL = replace(NORMAL, about="low scores, and a last tile that is not full", seq=45, heads=2, lift=lambda _key: -100)

NO_P_STORED = Limit(
    "KiB from cudaMalloc",
    lambda result: result.counts["allocated_bytes"] // 1024,
    Hint("p stored", "P or dS is stored whole. Make each tile again from Q, K and LSE, in the kernel that needs it."),
    most=64,  # with room for dQ in floats
)


def gradients(*names: str) -> list[Check]:
    same, normal, *others = (replace(problem, judged=names) for problem in (SAME_VALUES, NORMAL, HEADS, LARGE))
    return [*[same] * ("dK" in names), counted(normal, NO_P_STORED), *others]


def hidden_tiles_are_skipped(bench: Bench) -> None:
    """Against the same kernel with no mask, so that it does not matter how many barriers a tile has."""
    unmasked = max(bench.solve(NORMAL).counts["barriers"], 1)
    limit = Limit(
        "Barriers under the causal mask, in percent of those without",
        lambda result: 100 * result.counts["barriers"] // unmasked,
        Hint("hidden tiles", "a block still loads tiles of rows that see none of its keys. Which row is the first?"),
        most=70,
    )
    bench.count(bench.solve(CAUSAL), limit)


def likely_cause(result: Result) -> Hint | None:
    problem, wrong = result.problem, result.wrong
    if result.finding == "out of range" and problem is TAIL:
        return Hint("tail row", "a row past the end has no LSE and no D, so do not read them.")
    if not wrong:
        return None
    if problem is TAIL:
        return Hint("tail key", "a key past the end scores 0, and exp(0 − LSE) can be infinite. Its P must be 0.")
    if problem.causal:
        order = "" if wrong.tensor == "dQ" else " In dk_dv_kernel(), row_of() counts keys and col_of() query rows."
        return Hint("wrong mask", f"query row i sees the keys j ≤ i, and P is 0 for all others.{order}")
    if not any(wrong.o):
        return Hint("still zero", f"nothing is added to {wrong.tensor} yet.")
    if problem.v and wrong.tensor != "dV":
        causes = "D must sum the whole row. dP is dO Vᵀ, so dk_dv_kernel() needs V dOᵀ, and D by its column."
        return Hint("wrong d", f"dP − D should be 0 here. {causes}")
    if wrong.factor and not 0.5 < wrong.factor < 2 and len(wrong.rows) > 1:
        return Hint("extra factor", "store() applies the scale of dQ and dK, dV has none, and dS is P ∘ (dP − D).")
    if wrong.head > 0:
        return Hint("wrong head", "the first head is right. This head's LSE and D start at head_row.")
    if problem.lift:
        return Hint("overflow", "exp(scale · s) and exp(LSE) leave a float's range. Subtract first.")
    if wrong.tensor == "dV":
        return Hint("wrong p", "P is exp(scale · s − LSE), with the LSE of the query row. Here that is a column.")
    return Hint("wrong ds", "dS is P ∘ (dP − D) with dP = dO Vᵀ. It multiplies K for dQ, and Q for dK.")


ALL = gradients("dV", "dK", "dQ")

LAB = Lab(
    number=12,
    home=Path(__file__).parent,
    starts_from=15,
    solved_by=15,
    answer_in=(15,),
    tasks=(
        task("dV", 2, *gradients("dV")),
        task("D and dK", 3, *gradients("dV", "dK")),
        task("dQ", 2, *ALL),
        task("Masks and tails", 2, *ALL, CAUSAL, TAIL, replace(HEADS, seq=50, causal=True)),
        task("Hidden tiles are skipped", 1, *ALL, hidden_tiles_are_skipped),
    ),
    likely_cause=likely_cause,
    function="attention_backward",
    lesson="backward.md",
    timed=replace(NORMAL, heads=16, seq=2048),
)
