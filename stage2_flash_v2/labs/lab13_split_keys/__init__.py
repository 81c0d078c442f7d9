import math
from dataclasses import replace
from pathlib import Path

from grader.bench import Bench
from grader.problem import Failure, Hint, Limit, Problem, Result, counted
from grader.rubric import Lab, task

SHORT = Problem("standard normal inputs", seq=200)
ONE_BLOCK = (
    SHORT,
    replace(SHORT, seq=5, heads=3, dim=128),
    replace(SHORT, about="large scores", lift=lambda key: 200 + key % 7),
)
LONG = replace(SHORT, seq=2600)
RISING = replace(SHORT, about="large scores that rise", seq=1030, heads=2, dim=128, lift=lambda key: 200 + key // 256)

BYTES = Limit(
    "Bytes read",
    "global_bytes_read",
    Hint("extra bytes", "each key and value must be read by only one block."),
    most=3 * LONG.tensor_bytes,  # with room for the query and the Partials of much smaller parts
)


def require_merged(bench: Bench, parts: list[tuple[float, float]], wrong_o: Hint, wrong_lse: Hint) -> None:
    about = f"the parts (o, lse) = {', '.join(f'({o:g}, {lse:g})' for o, lse in parts[:4])}{', …' * (len(parts) > 4)}"
    got = bench.probe(about, [1, len(parts), *(number for part in parts for number in part)]).out
    largest = max(lse for _, lse in parts)
    total = sum(math.exp(lse - largest) for _, lse in parts)
    due = sum(o * math.exp(lse - largest) for o, lse in parts) / total, largest + math.log(total)
    for name, x, y, hint in zip(("o", "lse"), got, due, (wrong_o, wrong_lse), strict=True):
        if not math.isclose(x, y, rel_tol=2e-4 if name == "o" else 1e-6, abs_tol=2e-4):
            raise Failure(f"With {about}:", f"merge() gives {name} = {x:.6g}, and should give {y:.6g}.", hint=hint)


def merges(bench: Bench) -> None:
    wrong_o = Hint("wrong weights", "o is the mean of the parts[i * stride].o, with the weights exp(LSE).")
    wrong_lse = Hint("wrong lse", "the merged LSE is the logarithm of the sum of all exp(LSE).")
    for parts in ([(10, 1), (2, 0)], [(7, -2)], [(i % 5 - 1, i % 7 / 2) for i in range(41)]):
        require_merged(bench, [*parts], wrong_o, wrong_lse)


def merges_far_from_0(bench: Bench) -> None:
    hint = Hint("overflow", "an exponential leaves a float's range. Measure each LSE from the largest of them.")
    for parts in ([(10, 500), (2, 501)], [(10, -500), (2, -501)], [(5, -300), (10, 300), (2, 299), (5, 0)]):
        require_merged(bench, [*parts], hint, hint)


def blocks_share_the_keys(bench: Bench) -> None:
    """All scores are 0, so a block's exp(LSE) is the number of its keys."""
    lses = bench.probe(f"{LONG.seq} keys", [2, LONG.seq]).out
    keys = [round(math.exp(lse)) if lse < 20 else 0 for lse in lses]
    taken = f"Of {LONG.seq} keys, the blocks have taken {', '.join(map(str, keys[:12]))}{', …' * (len(keys) > 12)}."
    if max(keys) > LONG.seq / 2:
        raise Failure(taken, hint=Hint("not split", "block b should take kPartKeys keys, from b · kPartKeys on."))
    if sum(keys) != LONG.seq:
        raise Failure(taken, hint=Hint("keys lost", "each key must belong to exactly one block."))


def likely_cause(result: Result) -> Hint | None:
    if result.finding == "out of range":
        return Hint("last part", "the last part can be shorter than the others, and merge() has only `count` parts.")
    if not (wrong := result.wrong):
        return None
    if result.problem in (LONG, RISING):
        return Hint("wrong keys", "the blocks take the right number of keys, but not each its own. Check first_key.")
    if result.problem.lift or not wrong.is_finite:
        return Hint("partial overflows", "exp(row_max) leaves a float's range. Write the LSE without it.")
    return Hint("wrong partial", "a Partial's o is already divided by the sum, and its LSE has row_max and row_sum.")


LAB = Lab(
    number=13,
    home=Path(__file__).parent,
    starts_from=16,
    solved_by=16,
    answer_in=(16,),
    tasks=(
        task("Merging parts", 3, merges),
        task("Merging LSEs far from 0", 2, merges, merges_far_from_0),
        task("A short cache", 2, merges, *ONE_BLOCK),
        task("A long cache, split", 3, merges, *ONE_BLOCK, blocks_share_the_keys, counted(LONG, BYTES), RISING),
    ),
    likely_cause=likely_cause,
    function="decode",
    lesson="decoding.md",
    timed=replace(SHORT, heads=8, seq=32768, dim=128),
)
