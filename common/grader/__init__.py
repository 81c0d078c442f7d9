"""./run lab: makes, checks and marks the labs. The labs themselves stand beside their lessons, in stage*/labs."""

from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
ANSWER = "attention.cu"  # the one file that a student edits


class Refusal(Exception):
    """A request that cannot be met. It is one line for the user, and exit 2."""
