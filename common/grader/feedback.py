"""Says what went wrong, where, and why it may have."""

import math
from collections.abc import Sequence

from grader.problem import Limit

# For an error that the lab itself has nothing to say about, by its kind.
CAUSES = {
    "hang": "a loop whose condition never changes, or a wait for something that never comes.",
    "memory": "memory is allocated in a loop, or its size is computed wrongly.",
    "output": "a printf runs in every thread, or in a loop that never ends.",
    "crash": "an index outside a thread's own array, or an assert that has failed.",
    "illegal access": "an address outside Q, K, V or O, or outside the block's shared memory.",
    "partial collective": "a shuffle, vote, barrier or MMA in a branch or a loop that not all 32 lanes take alike.",
    "deadlock": "a shuffle, vote or barrier in a branch or a loop that not all threads take alike.",
    "different barriers": "a __syncthreads() in a branch or a loop that not all threads take alike.",
    "race": "a wait or a barrier is missing between the two lines named.",
    "out of range": "an index goes past the end, in the line named. Check the limit of its loop.",
    "unwritten": "a part of a tile or an array is read that nothing has filled.",
    "misaligned": "a load or store of N bytes needs an address that is a multiple of N.",
}


def measured(limit: Limit, count: float) -> str:
    def figure(x: float) -> str:
        return f"{x:,.0f}" if x == round(x) or x > 100 else f"{x:.3g}"

    if limit.least == limit.most:
        due = f"must be {figure(limit.most)}"
    elif limit.most == math.inf:
        due = f"at least {figure(limit.least)}"
    else:
        due = f"from {figure(limit.least)} to {figure(limit.most)}" if limit.least else f"at most {figure(limit.most)}"
    return f"{limit.label}: {figure(count)} ({due})"


def matrix(numbers: Sequence[float], width: int, rows: range, cols: range) -> list[str]:
    """A part of a matrix that lies row by row, with the numbers of its rows and columns."""
    cells = [[f"{numbers[row * width + col]:.5g}" for col in cols] for row in rows]
    size = 1 + max(2, *(len(cell) for line in cells for cell in line))
    lines = [f"{row:>4} |" + "".join(cell.rjust(size) for cell in line) for row, line in zip(rows, cells, strict=True)]
    return ["     |" + "".join(f"{col:>{size}}" for col in cols), "   --+" + "-" * size * len(cols), *lines]
