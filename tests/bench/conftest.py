"""The tests need the package as ./run builds it: see common/bench/README.md."""

from devices import cpu, device, hopper  # noqa: F401
