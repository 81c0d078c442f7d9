"""Says what went wrong, where, and why it may have."""

import math
import re

from grader import ROOT
from grader.rubric import Lab, Limit, Problem, Result, WrongRow

# For an error that the lab itself has nothing to say about, by the words in it.
CAUSES = {
    "hang:": "a loop whose condition never changes, or a wait for something that never comes.",
    "crash:": "an index outside an array of registers, or an address outside Q, K, V or O.",
    "illegal memory access": "an address outside Q, K, V or O, or outside the block's shared memory.",
    "partial collective:": "a shuffle, vote, barrier or MMA in a branch or a loop that not all 32 lanes take alike.",
    "race:": "a wait or a barrier is missing between the two lines named.",
    "out of range:": "an index past the end of a tile.",
    "misaligned": "a load or store of N bytes needs an address that is a multiple of N.",
}


def short_paths(text: str) -> str:
    """Names each file from the lab's folder or from flashladder's, by the shortest way."""
    return re.sub(r"(?<![\w.])\./|\w+/\.\./", "", text.replace(f"{ROOT}/", ""))


def describe(problem: Problem) -> str:
    heads = f"{problem.heads} heads of {problem.dim}, " if problem.heads > 1 else ""
    return f"{problem.about} ({heads}{problem.queries} queries, {problem.keys} keys{', causal' * problem.causal})"


def place_of(lab: Lab, problem: Problem, wrong: WrongRow) -> str:
    place = f"row {wrong.row}" + (f" of head {wrong.head}" if problem.heads > 1 else "")
    if lab.tile:
        rows, keys = lab.tile
        place += f", in row tile {wrong.row // rows}"
        if wrong.key_tile is not None:
            first = wrong.key_tile * keys
            place += (
                f". It goes wrong at key tile {wrong.key_tile} (keys {first} to {min(first + keys, problem.keys) - 1})"
            )
    return place


def symptom_of(wrong: WrongRow) -> str:
    def gap(col: int) -> float:
        return abs(wrong.o[col] - wrong.due_o[col]) if math.isfinite(wrong.o[col]) else math.inf

    col = max(range(len(wrong.o)), key=gap)
    o = f"Column {col} of O is {wrong.o[col]:.4g} and should be {wrong.due_o[col]:.4g}"
    if not wrong.o_is_wrong:
        o = "O is right"
    elif wrong.factor:
        o = f"O is {wrong.factor:.4g} times what it should be"
    if wrong.o_is_wrong and wrong.lse_is_right:
        return f"{o}. LSE is right."
    return f"{o}. LSE is {wrong.lse:.5g} and should be {wrong.due_lse:.5g}."


def fault(lab: Lab, result: Result, on_gpu: bool) -> list[str]:
    """For a result that is not right."""
    problem, wrong = result.problem, result.wrong
    lines = [f"{'On the GPU, with' if on_gpu else 'With'} {describe(problem)}:"]
    if wrong:
        share = f"{len(wrong.rows)} of {problem.heads * problem.queries} rows"
        lines += [f"Wrong in {share}. The first is {place_of(lab, problem, wrong)}.", symptom_of(wrong)]
    else:
        lines += short_paths(result.error).splitlines()
    usual = next((cause for words, cause in CAUSES.items() if words in result.error), "")
    cause = lab.likely_cause(result) or usual
    return lines + [f"Likely cause: {cause}"] * bool(cause)


def measure(limit: Limit, result: Result) -> tuple[bool, list[str]]:
    """Whether the limit is met, and the lines that say so."""

    def figure(x: float) -> str:
        return f"{x:,.0f}" if x == round(x) or x > 100 else f"{x:.3g}"

    count = result.counts[limit.count] if isinstance(limit.count, str) else limit.count(result)
    if limit.least == limit.most:
        due = f"must be {figure(limit.most)}"
    elif limit.most == math.inf:
        due = f"at least {figure(limit.least)}"
    else:
        due = f"from {figure(limit.least)} to {figure(limit.most)}" if limit.least else f"at most {figure(limit.most)}"
    line = f"{limit.label}: {figure(count)} ({due})"
    return (True, [line]) if limit.least <= count <= limit.most else (False, [line, f"Likely cause: {limit.hint}"])
