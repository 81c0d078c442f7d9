"""./run report: a page of figures from result files, and the measured figures of the docs. See README.md.

    files → pool → the *_charts, which say what to show → draw, which alone needs matplotlib → page, or docs

This is not part of the flashladder package, so it needs neither PyTorch nor a build.
"""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


class RefusedError(Exception):
    """A request that cannot be met: one line for the user, and exit code 2."""
