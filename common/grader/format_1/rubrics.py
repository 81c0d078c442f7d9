"""The tasks and the limits by which folders of format 1 are marked."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from grader.bench import Bench
from grader.rubric import Check, Counted, Failure, Lab, Limit, Problem, Result, Task, counted, task

OWN_FILES = {
    1: ["kernel.cuh"],
    2: ["softmax.cuh"],
    3: ["kernel.cuh", "tile/arguments.cuh"],
    4: ["tile/warp_products.cuh"],
    5: ["tile/swizzled_tile.cuh"],
    6: ["kernel.cuh"],
    7: ["launch.cu"],
    8: ["repurposed_mma.cuh"],
    9: ["surrogate_maximum.cuh", "inputs.cuh"],
    10: ["consumer.cuh"],
}
NORMAL = Problem("standard normal inputs", queries=128, seq=256)
ONE_TILE = replace(NORMAL, about="one tile of keys", seq=64)


def limit(label: str, count: Callable[[Any], float], least: float = 0, most: float = float("inf")) -> Limit:
    """`count` gets the counts."""
    return Limit(label, lambda result: count(result.counts), "see Marks in the lab's README.md.", least, most)


def at_most(label: str, name: str, most: float) -> Limit:
    return limit(label, lambda counts: counts[name], most=most)


def lab_1() -> list[Task]:
    large = Problem("scores of 100 and more", queries=16, seq=100, lift=lambda _key: 100, loudness=lambda row: 1 + row)
    return [
        task("Large scores", 3, large),
        task("Very negative scores", 3, replace(large, about="scores of −120 and less", lift=lambda _key: -120)),
        task("One key far above the rest", 2, replace(large, about="key 77 high", lift=lambda key: 200 * (key == 77))),
        task("The lanes share the work", 2, counted(large, at_most("Bytes read", "bytes_read", 450 * 1600))),
    ]


def lab_2() -> list[Task]:
    rising = Problem("large scores that rise", queries=64, seq=256, lift=lambda key: 100 + 5 * (key // 64))
    one_tile = replace(rising, about="one tile", seq=64, loudness=lambda row: 1.5 if row < 32 else -1.5)
    falling = replace(rising, about="a first tile far above the others", lift=lambda key: 120 if key < 64 else -20)
    leaping = replace(rising, about="each tile far above the last", lift=lambda key: 100 * (key // 64))
    exp2s = limit("Calls of fast_exp2 for each score", lambda counts: counts["exp2s"] / (64 * 256), 1, 1.5)
    return [
        task("One tile of large scores", 2, one_tile),
        task("A maximum that rises", 4, rising, leaping),
        task("A maximum that must not fall", 2, falling),
        task("No needless exp2s or shuffles", 2, counted(rising, exp2s, at_most("Shuffles", "shuffles", 640))),
    ]


def lab_3() -> list[Task]:
    def both(queries: int, keys: int, causal: bool = True, tiles: int | None = None) -> tuple[Check, Check]:
        normal = replace(NORMAL, queries=queries, seq=keys, causal=causal)
        limits = [at_most("Bytes read", "bytes_read", (queries + tiles * 128) * 128)] if tiles else []
        return replace(normal, about="Q = 0", q=lambda *_: 0), counted(normal, *limits) if limits else normal

    return [
        task("Keys that do not fill the last tile", 2, *both(70, 100, causal=False)),
        task("A causal mask", 3, *both(150, 150)),
        task("More keys than queries", 1, *both(70, 199)),
        task("Rows that see no key", 1, *both(199, 70)),
        task("Hidden tiles are skipped", 3, *both(256, 256, tiles=10), *both(256, 128, tiles=3)),
    ]


def lab_4() -> list[Task]:
    def reads(most: int) -> Counted:
        label = "Reads of shared memory for a tile"
        return counted(NORMAL, limit(label, lambda c: (c["overlapped_reads"] + c["exposed_reads"]) / 512, most=most))

    mmas = limit("MMAs of a warp for a tile", lambda counts: counts["mmas"] / 16, 128, 128)
    by_mma = (counted(NORMAL, mmas), replace(NORMAL, about="MMAs that drop their operands' signs", signless=True))
    return [
        task("S comes from the tensor cores", 5, *by_mma),
        task("The fragments come from ldmatrix", 3, *by_mma, reads(80)),
        task("Nothing is read twice", 2, *by_mma, reads(40)),
    ]


def lab_5() -> list[Task]:
    def conflicts(most: int) -> Counted:
        label = "Extra passes through the banks for each access"
        return counted(NORMAL, limit(label, lambda c: c["bank_conflicts"] / c["shared_accesses"], most=most))

    return [task("Most conflicts are gone", 4, conflicts(5)), task("None is left", 6, conflicts(0))]


def lab_6() -> list[Task]:
    def overlapped_tiles(least: int) -> Limit:
        return limit("Tiles that arrive while MMAs run", lambda counts: counts["overlapped_copy_bytes"] / 8192, least)

    long = replace(NORMAL, seq=512)
    some = limit("A thread's reads with a copy in flight", lambda counts: counts["overlapped_reads"] / 128, least=112)
    both = limit("A thread's reads with no copy in flight", lambda counts: counts["exposed_reads"] / 128, most=16)
    thrift = (at_most("Barriers", "barriers", 68), at_most("Bytes read", "bytes_read", 147_456))
    return [
        task("One copy runs beside a product", 4, ONE_TILE, counted(long, some, overlapped_tiles(7))),
        task("Both do", 4, ONE_TILE, counted(long, both, overlapped_tiles(14))),
        task(
            "With no more barriers or bytes than before",
            2,
            ONE_TILE,
            counted(long, both, overlapped_tiles(14), *thrift),
        ),
    ]


def lab_7() -> list[Task]:
    def sizes(dim: int, arch: str, bytes_read: int, barriers: int) -> Counted:
        blocks = 2 if arch == "sm_90" else 0
        return counted(
            replace(NORMAL, dim=dim, arch=arch),
            limit(
                "Registers of a thread for S and O", lambda c: c["warp_rows"] * (c["tile_keys"] + dim) / 32, most=192
            ),
            limit("Blocks that fit in 228 KiB", lambda c: 228 * 1024 // (c["shared_bytes"] + 1024), least=blocks),
            at_most("Bytes read", "bytes_read", bytes_read),
            at_most("Barriers", "barriers", barriers),
        )

    return [
        task("Heads of 64 on an H100", 3, sizes(64, "sm_90", 81_920, 20)),
        task("Heads of 128 on an H100", 3, sizes(128, "sm_90", 163_840, 36)),
        task("Heads of 256 on an H100", 2, sizes(256, "sm_90", 589_824, 72)),
        task("Heads of 256 on a T4", 2, sizes(256, "sm_75", 589_824, 136)),
    ]


def lab_8() -> list[Task]:
    def softmax_mmas(result: Result) -> float:
        """The products take 128 for a tile, or 64 in a hand-out in which lab 4 was assigned."""
        return result.counts["mmas"] / (result.problem.heads * 4 * result.problem.seq / 64) % 64

    def each_element_has_its_addend(bench: Bench) -> None:
        x, addend = [*range(128)], [1000 * i for i in range(128)]
        if bench.probe("a different addend for each element", x + addend).out != [1002 * i for i in range(128)]:
            raise Failure("tensor_fma() does not add each addend to its own element.")

    mmas = Limit("MMAs of a warp's softmax for a tile", softmax_mmas, "each function must use one MMA.", 8, 8)
    scaling = replace(ONE_TILE, heads=4, launcher="lab_launch_scaling", exact=False)
    tf32 = limit("Relative error in millionths, which TF32 raises", lambda c: c["relative_error"] * 1e6, least=450)
    return [
        task("The row sum by MMA", 4, counted(replace(NORMAL, seq=1024), mmas, at_most("Shuffles", "shuffles", 400))),
        task("Scaling by MMA", 6, counted(scaling, mmas, tf32), each_element_has_its_addend),
    ]


def lab_9() -> list[Task]:
    even = replace(ONE_TILE, about="rows that are all alike", q=lambda _row, _col, x: x / 4)
    unrepaired = replace(even, launcher="lab_launch_without_fallback")
    negative = replace(unrepaired, about="negative scores", lift=lambda key: -30 if key % 8 < 2 else -70)
    quiet = replace(ONE_TILE, about="one row of each warp far below the others", queries=512, lift=lambda _key: 30)
    quiet = replace(quiet, loudness=lambda row: row % 32 != row // 32 * 17 % 32)
    one_key = replace(even, about="one key far above the rest", lift=lambda key: 20 * (key == 37))
    never = at_most("Warps that fell back", "fallbacks", 0)

    def yours(bench: Bench, problem: Problem) -> Problem:
        own = bench.probe("your inputs").out
        if not all(abs(x) <= 2 for x in own):
            raise Failure("Your inputs must be from −2 to 2.")
        problem = replace(problem, about="your inputs", q=lambda row, col, _: own[64 * row + col])
        return replace(problem, k=lambda key, col, _: own[64 * (128 + key) + col])

    def inputs_break_it(bench: Bench) -> None:
        wrong = bench.backends[0].run(yours(bench, unrepaired)).wrong
        if not wrong or wrong.largest_error < 0.5:
            raise Failure("With your inputs and no fallback, no row of O is off by half.")

    def inputs_are_served(bench: Bench) -> None:
        bench.solve(yours(bench, even))

    return [
        task("A surrogate for negative scores", 2, negative),
        task("Your inputs break it", 3, unrepaired, inputs_break_it),
        task("The fallback repairs it", 3, quiet, replace(quiet, lift=lambda _key: 12), inputs_are_served),
        task("It falls back only when it must", 2, quiet, counted(even, never), counted(one_key, never)),
    ]


def lab_10() -> list[Task]:
    many_keys = replace(NORMAL, seq=6 * 64)
    overlap = limit("Percent of the exp2s beside a wgmma", lambda c: 100 * c["overlapped_exp2s"] / c["exp2s"], least=80)
    return [
        task("One tile", 2, counted(ONE_TILE)),
        task("Many tiles of keys", 3, counted(many_keys)),
        task("Many tiles of queries", 3, counted(replace(ONE_TILE, queries=13 * 128))),
        task("All of it, and still a pipeline", 2, counted(many_keys, overlap), replace(NORMAL, queries=1152, seq=192)),
    ]


def rubric_of(lab: Lab) -> Lab:
    tasks = (lab_1, lab_2, lab_3, lab_4, lab_5, lab_6, lab_7, lab_8, lab_9, lab_10)[lab.number - 1]()
    timed = Problem("standard normal inputs", heads=16, queries=2048, seq=64 if lab.number == 9 else 2048)
    return replace(lab, tasks=tuple(tasks), likely_cause=lambda _result: "", tile=None, timed=timed, registers_on="")
