"""What all labs share: making a folder, checking it, and the hand-out."""

from pathlib import Path

LABS = Path(__file__).resolve().parent.parent
ROOT = LABS.parent.parent


class Refusal(Exception):
    """A request that cannot be met. It is one line for the user, and exit 2."""
