"""The tests run on the installed package."""

from devices import cpu, cuda, device, hopper  # noqa: F401
