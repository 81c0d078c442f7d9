"""The labs that this copy of flashladder has. A hand-out has only some."""

import runpy
from collections.abc import Sequence
from functools import cache

from grader import ROOT, Refusal
from grader.rubric import Lab

HANDOUT_RECORD = "handout.json"  # at the top of a hand-out


def is_handout() -> bool:
    return (ROOT / HANDOUT_RECORD).exists()


@cache
def all_labs() -> dict[int, Lab]:
    labs = [runpy.run_path(str(file))["LAB"] for file in ROOT.glob("stage*/labs/lab*/__init__.py")]
    return {lab.number: lab for lab in sorted(labs, key=lambda lab: lab.number)}


def lab_of(word: str) -> Lab:
    if word.isdecimal() and int(word) in all_labs():
        return all_labs()[int(word)]
    if is_handout():
        raise Refusal(f"lab {word} is not in this hand-out, which has {names_of([*all_labs()])}")
    raise Refusal(f"there is no lab '{word}'; the labs are 1 to {len(all_labs())}")


def names_of(numbers: Sequence[int | str], noun: str = "lab") -> str:
    """As in "lab 3", or "labs 1, 2 and 5"."""
    *others, last = map(str, numbers)
    return f"{noun}s {', '.join(others)} and {last}" if others else f"{noun} {last}"
