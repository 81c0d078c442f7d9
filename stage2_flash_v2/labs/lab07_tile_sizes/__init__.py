from pathlib import Path

from grader.rubric import Lab, Limit, Problem, Result, Task, counted, task

# From the sizes and not from ptxas, whose figure differs between toolkits and which not every student has.
REGISTERS = Limit(
    "Registers of a thread for S and O",
    lambda result: result.counts["warp_rows"] * (result.counts["tile_keys"] + result.problem.dim) / 32,
    "with addresses and operands beside them, they would spill from the 255 that a thread can have.",
    most=192,
)
OCCUPANCY = Limit(
    "Blocks that fit in a multiprocessor's shared memory",
    lambda result: 228 * 1024 // (result.counts["shared_bytes"] + 1024),
    "with one block, nothing runs while its four warps wait at a barrier.",
    least=2,
)


def sizes(name: str, points: int, dim: int, arch: str, bytes_read: int, barriers: int) -> Task:
    limits = (
        REGISTERS,
        *([OCCUPANCY] if arch == "sm_90" else []),
        Limit(
            "Bytes read", "bytes_read", "each block reads all of K and V, and fewer blocks would do.", most=bytes_read
        ),
        Limit("Barriers", "barriers", "each tile costs two, and there is room for more keys in one.", most=barriers),
    )
    return task(name, points, counted(Problem(f"heads of {dim} on {arch}", dim=dim, arch=arch), *limits))


def likely_cause(result: Result) -> str:
    if "no tile" in result.error:
        return "no row of the table is both wide enough and small enough for this card. A width may have two rows."
    return "the keys of a tile do not divide 256." if result.wrong else ""


LAB = Lab(
    number=7,
    home=Path(__file__).parent,
    unit="tile_table.cu",
    stage="stage2_flash_v2/library",
    edit=("stage2_flash_v2/library/launch.cu",),
    tasks=(
        sizes("Heads of 64 on an H100", 3, 64, "sm_90", bytes_read=81_920, barriers=20),
        sizes("Heads of 128 on an H100", 3, 128, "sm_90", bytes_read=163_840, barriers=36),
        sizes("Heads of 256 on an H100", 2, 256, "sm_90", bytes_read=589_824, barriers=72),
        sizes("Heads of 256 on a T4", 2, 256, "sm_75", bytes_read=589_824, barriers=136),
    ),
    likely_cause=likely_cause,
    tile=None,
    timed=Problem("standard normal inputs", heads=16, queries=2048, keys=2048, dim=128),
    shows_registers=True,
)
