from dataclasses import replace
from pathlib import Path

from grader.bench import Bench
from grader.problem import Hint, Limit, Problem, Result, counted
from grader.process import Limits, execute
from grader.rubric import Lab, task

NORMAL = Problem("standard normal inputs", seq=384)
SHAPES = (
    replace(NORMAL, seq=1),
    replace(NORMAL, seq=75),
    replace(NORMAL, seq=37, batch=2, heads=3, dim=128),
    replace(NORMAL, seq=150, causal=True),
    Problem("large scores that rise", seq=150, lift=lambda key: 100 + key // 8, loudness=lambda row: row % 3 - 1),
)

# Only one product has negative operands, so only that product can make the result wrong.
SIGNLESS = Problem("MMAs that drop the signs of their operands", signless=True)
SIGNED_SCORES = replace(SIGNLESS, v=lambda _key, _col, x: abs(x))
SIGNED_VALUES = replace(SIGNLESS, q=lambda _row, _col, x: abs(x), k=lambda _key, _col, x: abs(x))

NO_SCORES_STORED = Limit(
    "KiB from cudaMalloc",
    lambda result: result.counts["allocated_bytes"] // 1024,
    Hint("scores stored", "S or P is stored whole. Use each tile of S at once, with the online softmax."),
    most=200,
)
FEW_BYTES = Limit(
    "Bytes read",
    "global_bytes_read",
    Hint(
        "extra bytes",
        "K and V are read again for too few query rows. Keep a tile of them in shared memory for a whole block.",
    ),
    most=(4 + 2 * NORMAL.seq // 64) * NORMAL.tensor_bytes,  # with room to read Q four times
)
NO_CONFLICTS = Limit(
    "Extra passes through the banks",
    "bank_conflicts",
    Hint(
        "conflicts",
        "lanes that access shared memory together want different words of one bank. ./run trace shows the line.",
    ),
    most=0,
)
HIDDEN_COPIES = Limit(
    "Percent of the bytes that arrive while MMAs run",
    lambda result: 100 * result.counts["overlapped_copy_bytes"] / result.counts["global_bytes_read"],
    Hint(
        "no overlap",
        "a copy is waited for before a product has run. Start the copy of one buffer, and then multiply with another.",
    ),
    least=50,
)


def variables_are_small(bench: Bench) -> None:
    """The emulator does not count what is read from a __device__ variable. `size` reports those as data and bss."""
    kernel = bench.backends[0]
    sizes = execute(["size", kernel.library], kernel.scratch, Limits(10)).output.splitlines()[-1].split()
    hint = Hint("large variables", "a __device__ array has a fixed size, so it cannot serve every length.")
    variables = Limit("KiB of global variables", lambda _: (int(sizes[1]) + int(sizes[2])) // 1024, hint, most=32)
    bench.count(bench.solve(NORMAL), variables)


def products_have_a_copy_beside_them(bench: Bench) -> None:
    """One MMA between a copy and its wait is not enough. A wgmma reads shared memory without being counted."""
    counts = (result := bench.solve(NORMAL)).counts
    if counts["mma_flops"] <= 4096 * counts["mmas"]:
        share = 100 * counts["overlapped_reads"] / max(counts["overlapped_reads"] + counts["exposed_reads"], 1)
        hint = Hint("short overlap", "a whole product should run between the start of a copy and its wait.")
        bench.count(
            result,
            Limit("Percent of the reads of shared memory with a copy in flight", lambda _: share, hint, least=25),
        )


def likely_cause(result: Result) -> Hint | None:
    problem = result.problem
    if not (wrong := result.wrong):
        return None
    if problem.signless:
        return Hint(
            "not from mma", f"{'Q Kᵀ' if problem is SIGNED_SCORES else 'P V'} does not come from the tensor cores."
        )
    if not wrong.is_finite:
        return (
            Hint("overflow", "the exponential overflows.")
            if problem.lift
            else Hint("o unwritten", "O starts as NaN. Does a kernel write all of it?")
        )
    if wrong.head > 0:
        return Hint("wrong head", "the first head is right, so look at where each head starts.")
    if problem.causal:
        return Hint("wrong mask", "query i must see the keys j ≤ i and no others. A hidden score must be −inf.")
    return Hint("scale or tail", "check the scale, which is 1/√dim, and that keys past the end get no weight.")


RIGHT = (*SHAPES, counted(NORMAL, NO_SCORES_STORED), variables_are_small)
TENSOR_CORES = (*RIGHT, SIGNED_SCORES, SIGNED_VALUES)

LAB = Lab(
    number=11,
    home=Path(__file__).parent,
    starts_from=None,
    solved_by=5,
    answer_in=range(2, 17),
    tasks=(
        task("Right, with no N × N memory", 4, *RIGHT),
        task("Few bytes are read", 2, *RIGHT, counted(NORMAL, FEW_BYTES)),
        task("The tensor cores do both products", 2, *TENSOR_CORES),
        task("No bank conflicts", 1, *TENSOR_CORES, counted(NORMAL, FEW_BYTES, NO_CONFLICTS)),
        task(
            "The copies overlap the products",
            1,
            *TENSOR_CORES,
            counted(NORMAL, FEW_BYTES, HIDDEN_COPIES),
            products_have_a_copy_beside_them,
        ),
    ),
    likely_cause=likely_cause,
    timed=None,
    cpu_seconds=30,
)
