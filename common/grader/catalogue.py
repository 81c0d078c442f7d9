"""The labs that this tree has."""

import importlib
import json

from grader import LABS
from grader.rubric import Lab

ASSIGNED_FILE = LABS / "assigned.json"  # only a hand-out has it


def all_labs() -> dict[int, Lab]:
    labs = [importlib.import_module(file.parent.name).LAB for file in sorted(LABS.glob("lab*/__init__.py"))]
    return {lab.number: lab for lab in labs}


def assigned() -> list[int]:
    """In a hand-out, the labs whose skeletons stand in the stages in place of their answers. Elsewhere, none."""
    return json.loads(ASSIGNED_FILE.read_text())["labs"] if ASSIGNED_FILE.exists() else []
