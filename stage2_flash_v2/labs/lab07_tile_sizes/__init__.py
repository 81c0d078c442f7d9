import re
from pathlib import Path

from grader.bench import Bench
from grader.problem import Hint, Limit, Problem, counted
from grader.rubric import Lab, Task, task


def sizes_by_dim(step: str) -> str:
    """In the step, both dims have the same sizes."""
    return re.sub(r"(?<!constexpr int )\b(kStrips|kBlockRows|kTileKeys)\b", r"\1<kHeadDim>", step)


def tasks_for(dim: int, barriers: int) -> tuple[Task, Task]:
    def sizes_fit(bench: Bench) -> None:
        """From the sizes and not from ptxas, whose figure differs between toolkits and which not every student has."""
        result = bench.probe("your sizes", [dim])
        strips, rows, keys = result.out
        registers = Limit(
            "Registers of a thread for S and O",
            lambda _: 16 * strips * (keys + dim) / 32,
            Hint(
                "registers",
                "with addresses and operands beside them, they would spill from the 255 that a thread can have.",
            ),
            most=192,
        )
        blocks = Limit(
            "Blocks that fit in a multiprocessor's shared memory",
            lambda _: 100 * 1024 // ((rows + 2 * keys) * dim * 2 + 1024),
            Hint("one block", "with one block, nothing runs while its four warps wait at a barrier."),
            least=2,
        )
        bench.count(result, registers, blocks)

    problem = Problem("standard normal inputs", seq=256, dim=dim, arch="sm_86")
    hint = Hint("extra bytes", "each block reads all of K and V, and fewer blocks would do.")
    few_bytes = Limit("Bytes read", "global_bytes_read", hint, most=5 * problem.tensor_bytes)
    few_barriers = Limit(
        "Barriers",
        "barriers",
        Hint("extra barriers", "each tile costs two, and there is room for more keys in one."),
        most=barriers,
    )
    return (
        task(f"Few bytes at dim {dim}", 2, sizes_fit, counted(problem, few_bytes)),
        task(f"Few barriers too at dim {dim}", 3, sizes_fit, counted(problem, few_bytes, few_barriers)),
    )


LAB = Lab(
    number=7,
    home=Path(__file__).parent,
    starts_from=4,
    prepare=sizes_by_dim,
    solved_by=None,
    answer_in=(),
    tasks=(*tasks_for(64, barriers=32), *tasks_for(128, barriers=128)),
    likely_cause=lambda _result: None,
    timed=Problem("standard normal inputs", heads=16, seq=2048, dim=128),
    registers_on="sm_86",
)
