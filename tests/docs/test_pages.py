"""Every page of this repository. `.ci/run docs` runs these; with `-k links` they need no build."""

from pathlib import Path

import pytest
from commands import broken_commands
from links import broken_links, missing_names
from pages import pages_of

ROOT = Path(__file__).resolve().parents[2]
pytestmark = pytest.mark.parametrize("page", pages_of(ROOT), ids=lambda page: str(page.relative_to(ROOT)))


def test_links(page):
    faults = [*broken_links(ROOT, page), *missing_names(ROOT, page)]
    assert not faults, "\n".join(faults)


def test_commands(page, tmp_path):
    faults = list(broken_commands(ROOT, page, tmp_path))
    assert not faults, "\n".join(faults)
