"""Remakes fixtures/ with the libraries that users write their files with: NumPy, ml_dtypes, safetensors and PyTorch.

Unless a file says otherwise, element i of q is i − 40, of k is i / 4 and of v is −i / 8, which every type holds.
"""

import pickle
import shutil
import zipfile
from pathlib import Path
from unittest import mock

import ml_dtypes
import numpy as np
import safetensors.numpy
import safetensors.torch
import torch

FIXTURES = Path(__file__).parent / "fixtures"
Q = np.arange(96.0).reshape(2, 2, 3, 8) - 40
K = np.arange(80.0).reshape(2, 1, 5, 8) / 4
V = np.arange(80.0).reshape(2, 1, 5, 8) / -8

Arrays = dict[str, np.ndarray]


def qkv(dtype: np.typing.DTypeLike = "f2", names: str = "q k v") -> Arrays:
    return {name: array.astype(dtype) for name, array in zip(names.split(), (Q, K, V), strict=True)}


def in_torch(dtype: torch.dtype, names: str = "q k v") -> dict[str, torch.Tensor]:
    return {name: torch.from_numpy(array).to(dtype) for name, array in qkv("f8", names).items()}


def with_value(dtype: str, name: str, *values: float) -> Arrays:
    """The usual tensors, with these values in `name` from [1, 0, 2, 3] on."""
    arrays = qkv(dtype)
    arrays[name][1, 0, 2, 3 : 3 + len(values)] = values
    return arrays


def npz(name: str, arrays: Arrays) -> None:
    np.savez_compressed(FIXTURES / f"{name}.npz", **arrays)


def folder(name: str, arrays: Arrays) -> None:
    (FIXTURES / name).mkdir()
    for version, (key, array) in enumerate(arrays.items(), start=1):
        with (FIXTURES / name / f"{key}.npy").open("wb") as file:
            np.lib.format.write_array(file, array, version=(version, 0))


def the_same_tensors() -> None:
    extras = {"positions": torch.arange(3), "kept": torch.ones(3, dtype=torch.bool)}
    safetensors.torch.save_file(in_torch(torch.float16) | extras, FIXTURES / "fp16.safetensors", {"layer": "3"})
    safetensors.torch.save_file(in_torch(torch.bfloat16, "Q K V"), FIXTURES / "bf16.safetensors")
    safetensors.torch.save_file(in_torch(torch.float32, "query key value"), FIXTURES / "float32.safetensors")
    safetensors.numpy.save_file(qkv("f8", "Query KEY v"), FIXTURES / "float64.safetensors")

    np.savez(FIXTURES / "stored.npz", **qkv(), notes=np.array({"layer": 3}))
    with mock.patch.object(zipfile, "ZIP64_LIMIT", 0):  # as if the file were larger than 2 GiB
        np.savez(FIXTURES / "zip64.npz", **qkv())
        npz("zip64_compressed", qkv())
    npz("compressed", qkv("f4"))
    npz("bf16", qkv(ml_dtypes.bfloat16))
    npz("big_endian", {"q": Q.astype(">f2"), "k": K.astype(">f4"), "v": V.astype(">f8")})
    npz("fortran", {name: np.asfortranarray(array) for name, array in qkv().items()})
    folder("folder", qkv("f2", "Q key v"))


def other_arrangements() -> None:
    npz("bshd", {name: np.ascontiguousarray(array.swapaxes(1, 2)) for name, array in qkv().items()})
    npz("three_axes", {name: array[0] for name, array in qkv().items()})
    npz("three_axes_bshd", {name: np.asfortranarray(array[0].swapaxes(0, 1)) for name, array in qkv().items()})
    npz("two_axes", {name: array[0, 0] for name, array in qkv().items()})
    npz("no_keys", qkv() | {"k": K[:, :, :0], "v": V[:, :, :0]})
    npz("no_queries", qkv() | {"q": Q[:, :, :0]})
    # Just above a tie in fp16, and in bf16, by less than float32 can hold.
    npz("near_ties", with_value("f8", "q", 1 + 2**-11 + 2**-40, 1 + 2**-8 + 2**-40, 65519.99))


def with_notes() -> None:
    npz("tiny_v", qkv("f4") | {"v": (V * 1e-9).astype("f4")})
    npz("tokens_first", {name: np.ones((1, 32, heads, 8), "f2") for name, heads in {"q": 4, "k": 2, "v": 2}.items()})
    settings = {"attn_mask": np.ones((3, 5), bool), "scale": np.ones(1, "f4"), "positions": np.arange(3)}
    metadata = {"is_causal": "true", "format": "np"}
    safetensors.numpy.save_file(qkv() | settings, FIXTURES / "settings.safetensors", metadata)


def key_ranges() -> None:
    starts = np.asfortranarray([[-7, 1, 2], [3, 4, 9]], ">i4")
    npz("ranges", qkv() | {"key_start": starts, "key_end": np.array([2, 3, 2**40])})
    cache = qkv() | {"key_start": np.array(1, "i4"), "key_end": np.array([[5], [3]])}
    cache["k"][:, :, 0], cache["v"][1, :, 3:] = np.nan, np.inf
    safetensors.numpy.save_file(cache, FIXTURES / "cache.safetensors")
    npz("nan_in_use", with_value("f2", "v", np.nan) | {"key_end": np.array([1, 3, 1])})
    npz("float_range", qkv() | {"key_end": np.ones(3)})
    npz("range_of_batch", qkv() | {"key_end": np.array([5, 3])})
    npz("long_range", qkv() | {"key_start": np.zeros((1, 5), "i8")})


def refused() -> None:
    zeros = {name: array * 0 for name, array in qkv("f2", "layer0.q layer0.k layer0.v").items()}
    npz("two_layers", zeros | qkv("f2", "layer1.q layer1.k layer1.v"))
    npz("weights", {f"{name}_proj.weight": np.ones((8, 8), "f2") for name in "qkv"})
    npz("merged_heads", {name: np.ones((1, 2, 768), "f2") for name in "qkv"})
    npz("overflow", with_value("f4", "k", 65520))
    npz("overflow_bf16", with_value("f8", "v", -1e39))
    npz("nan", {name: np.asfortranarray(array) for name, array in with_value("f2", "v", np.nan).items()})
    npz("infinity", with_value("f4", "q", np.inf))
    npz("integers", qkv("i4"))
    npz("two_spellings", qkv() | {"Query": Q})
    npz("short_v", qkv() | {"v": V[:, :, :4]})
    npz("mixed_axes", qkv() | {"k": K[0]})
    npz("five_axes", {name: array[None] for name, array in qkv().items()})
    npz("dim_4", {name: array[..., :4] for name, array in qkv().items()})
    npz("objects", qkv(object))
    np.savez_compressed(FIXTURES / "unnamed.npz", Q, K, V)
    np.save(FIXTURES / "dictionary.npy", np.array({"q": 1}))
    safetensors.torch.save_file(in_torch(torch.float8_e5m2), FIXTURES / "float8.safetensors")
    torch.save(in_torch(torch.float16), FIXTURES / "torch_save.bin")
    torch.save(in_torch(torch.float16), FIXTURES / "torch_save_legacy.bin", _use_new_zipfile_serialization=False)
    (FIXTURES / "pickle.bin").write_bytes(pickle.dumps(qkv()))


if __name__ == "__main__":
    shutil.rmtree(FIXTURES, ignore_errors=True)
    FIXTURES.mkdir()
    the_same_tensors()
    other_arrangements()
    with_notes()
    key_ranges()
    refused()
