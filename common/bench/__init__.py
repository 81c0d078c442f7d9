"""./run peers and ./run model. They make PyTorch's calls, and leave inputs, checking and timing to the C++ harness."""

import sys
from importlib.machinery import ExtensionFileLoader
from importlib.util import module_from_spec, spec_from_loader

from flashladder import _native


def _load_harness() -> None:
    """./run links harness.cpp into the file of _native, so that both modules have the same kernels and emulator."""
    loader = ExtensionFileLoader("bench._harness", _native.__file__)
    spec = spec_from_loader(loader.name, loader)
    assert spec
    sys.modules[loader.name] = module_from_spec(spec)
    loader.exec_module(sys.modules[loader.name])


_load_harness()
