"""The tests run on the installed package."""

import pytest
from devices import cpu, cuda, device, hopper  # noqa: F401

from flashladder import _operator


@pytest.fixture
def calls(monkeypatch):
    """The options of every forward launch."""
    seen, launch = [], _operator.launch
    monkeypatch.setattr(_operator, "launch", lambda *arguments: seen.append(arguments[-1]) or launch(*arguments))
    return seen
