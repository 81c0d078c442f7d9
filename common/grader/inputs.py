"""The numbers of a problem."""

import math
import random
from array import array
from functools import cache

from grader.problem import Problem


@cache
def normal_numbers(seed: int, name: str, count: int) -> list[float]:
    """A shorter list is the start of a longer one, so a problem can be cut off behind any key."""
    generator = random.Random(f"{seed} {name}")
    return [generator.gauss(0, 1) for _ in range(count)]


def inputs_of(problem: Problem, function: str, seed: int) -> bytes:
    """Q, K and V as floats, one after another, and then dO for a backward pass."""
    dim, heads, inputs = problem.dim, problem.batch * problem.heads, array("f")
    fills = {"q": problem.q, "k": problem.k, "v": problem.v}
    for name, fill in (fills | {"d_o": problem.d_o} if function == "attention_backward" else fills).items():
        rows = 1 if (function, name) == ("decode", "q") else problem.seq
        numbers = list(normal_numbers(seed, name, heads * rows * dim))
        if fill:
            numbers = [fill(i // dim % rows, i % dim, x) for i, x in enumerate(numbers)]
        if problem.lift and name == "q":
            numbers[::dim] = [math.sqrt(dim) * problem.loudness(row) for row in range(rows)] * heads
        if problem.lift and name == "k":
            numbers[::dim] = [problem.lift(key) for key in range(rows)] * heads
        inputs.extend(numbers)
    return inputs.tobytes()
