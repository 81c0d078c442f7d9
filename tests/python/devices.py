"""Fixtures that run a test on the GPU and on the emulator, wherever each is there."""

import pytest
import torch

import flashladder

REASONS = {"cpu": "this build has no emulator", "cuda": "needs a GPU, and PyTorch and flashladder built for it"}


def has(device: str) -> bool:
    return (device == "cpu" or torch.cuda.is_available()) and any(k.available for k in flashladder.kernels(device))


def require(device: str) -> str:
    if not has(device):
        pytest.skip(REASONS[device])
    torch.manual_seed(0)
    return device


@pytest.fixture(params=["cpu", "cuda"])
def device(request: pytest.FixtureRequest) -> str:
    return require(request.param)


@pytest.fixture
def hopper(device: str) -> str:
    if not any(k.available for k in flashladder.kernels(device) if k.name == "stage3/tlp"):
        pytest.skip("FP8 needs a Hopper GPU")
    return device


@pytest.fixture
def cuda() -> str:
    return require("cuda")


@pytest.fixture
def cpu() -> str:
    return require("cpu")
