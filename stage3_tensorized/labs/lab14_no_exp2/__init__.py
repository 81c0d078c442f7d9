import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from grader.bench import Bench
from grader.problem import Failure, Hint, Limit, Problem, Result, counted
from grader.rubric import Lab, task

NORMAL = Problem("standard normal inputs", seq=256, fp8=True)
RAGGED = replace(NORMAL, seq=200, dim=128, causal=True)
C = 0.3
ROOM = 1.5  # for a line that is centred or not, and rounded or cut off

EXPS = Limit(
    "exp2s for 100 scores",
    lambda result: 100 * result.counts["exp2s"] / NORMAL.seq**2,
    Hint("extra exps", "only a row's rescale factor needs an exp2, once for a tile."),
    most=10,
)


class Weight(NamedTuple):
    gap: float  # from c·s up to the row's largest
    byte: int

    @property
    def off(self) -> float:
        return self.byte - 8 * (15 - self.gap)

    def failure(self, about: str, hint: Hint) -> Failure:
        score = f"A c·s that is {self.gap:.4g} below its row's largest" if self.gap else "A row's largest score"
        due = max(self.byte - self.off, 0)
        return Failure(f"With {about}:", f"{score} gets the byte {self.byte}. The line has {due:.4g}.", hint=hint)


def weights(bench: Bench, about: str, top: Callable[[int], float], gap: Callable[[int], float]) -> list[Weight]:
    """Row i has its largest c·s, top(i), at key 9i mod 128. `gap` gives all others, from their place in the tile."""
    gaps = [0 if i % 128 == i // 128 * 9 % 128 else gap(i) for i in range(16 * 128)]
    found = bench.probe(about, [C, *(max((top(i // 128) - below) / C, -1e38) for i, below in enumerate(gaps))]).out
    return [Weight(below, int(byte)) for below, byte in zip(gaps, found, strict=True)]


def bytes_lie_on_the_line(bench: Bench) -> None:
    about = "one tile of ordinary scores"
    found = weights(bench, about, lambda row: 3 * row - 20, lambda i: i * 0.618034 % 12)
    tops, worst = [weight for weight in found if not weight.gap], max(found, key=lambda weight: abs(weight.off))
    if all(top.byte == 111 for top in tops):  # 120 in e4m3
        raise tops[0].failure(about, Hint("packed as e4m3", "y is the byte already, so do not convert it to e4m3."))
    if far := [top for top in tops if abs(top.off) > ROOM]:
        raise far[0].failure(about, Hint("wrong offset", "that score's P is 2⁸ in every row. Is tile_max scaled too?"))
    if abs(worst.off) > ROOM:
        raise worst.failure(about, Hint("wrong slope", "c·s − m falls by 1 where P halves, and the byte falls by 8."))
    offs = [weight.off for weight in found]
    if max(offs) - min(offs) > 1.02:  # rounding alone gives 1
        hint = Hint("not a line", "the bytes still come from an exponential. y must be linear in s.")
        raise Failure(f"With {about}, the bytes are near the line, but no straight line rounds to them.", hint=hint)


def light_keys_get_0(bench: Bench) -> None:
    about = "masked keys, and keys far below the largest"
    for weight in weights(bench, about, lambda row: row - 8, lambda i: (math.inf, 20, 33, 47, 1e9)[i % 5]):
        if weight.gap and weight.byte:
            raise weight.failure(about, Hint("wraps round", "a negative y must become the byte 0, and so must −inf."))


def large_scores_keep_their_bytes(bench: Bench) -> None:
    about = "scores of 10⁶ to 10¹⁰ in size"
    for weight in weights(bench, about, lambda row: (-1) ** row * 1e6 * 1.85**row, lambda _i: 1e9):
        if weight.byte if weight.gap else abs(weight.off) > ROOM:
            cause = "the line's constant is lost when it is added to a huge m. Subtract first, or limit the slope."
            raise weight.failure(about, Hint("constant lost", cause))


def likely_cause(result: Result) -> Hint | None:
    hint = Hint("more changed", "one tile's bytes are right. Has anything else changed, such as the rescale factor?")
    return hint if result.wrong else None


LAB = Lab(
    number=14,
    home=Path(__file__).parent,
    starts_from=14,
    solved_by=14,
    answer_in=(14,),
    tasks=(
        task("The bytes lie on a line", 3, bytes_lie_on_the_line),
        task("Masked and light keys", 2, bytes_lie_on_the_line, light_keys_get_0),
        task("Right, with few exp2s", 3, bytes_lie_on_the_line, light_keys_get_0, counted(NORMAL, EXPS), RAGGED),
        task("Very large scores", 2, bytes_lie_on_the_line, large_scores_keep_their_bytes),
    ),
    likely_cause=likely_cause,
    lesson="fully-tensorized.md",
    quantises=True,
    needs="sm_90a",
    timed=replace(NORMAL, heads=16, seq=8192, dim=128),
)
