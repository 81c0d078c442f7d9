"""flashladder.attention."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest
import torch
from devices import has
from support import assert_close, exact, normal, qkv
from torch import Tensor
from torch.autograd import forward_ad

import flashladder
from flashladder import Error, _operator, attention


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
@pytest.mark.parametrize("name", [kernel.name for kernel in flashladder.kernels("cpu")])
def test_every_kernel_on_grouped_causal_heads(device: str, name: str, dtype: torch.dtype) -> None:
    kernel = next(kernel for kernel in flashladder.kernels(device) if kernel.name == name)
    q, k, v = normal(device, (2, 4, 70, 64), (2, 2, 150, 64), (2, 2, 150, 64), dtype=dtype)
    if not kernel.available or dtype not in kernel.dtypes:
        with pytest.raises(Error, match=name):
            attention(q, k, v, kernel=name)
        return

    o, lse = attention(q, k, v, causal=True, scale=0.1, kernel=name, return_lse=True)
    sees = torch.ones(70, 150, dtype=torch.bool).tril(150 - 70)
    assert (o.dtype, o.device, lse.dtype) == (dtype, q.device, torch.float32)
    if kernel.exact:
        assert_close(o, exact(q, k, v, attn_mask=sees, scale=0.1, enable_gqa=True))
        scores = 0.1 * q.cpu().double() @ k.cpu().double().repeat_interleave(2, dim=1).mT
        assert (lse.cpu() - scores.masked_fill(~sees, -torch.inf).logsumexp(-1)).abs().max() < torch.finfo(dtype).eps
    else:
        assert (o.cpu() - exact(q, k, v, attn_mask=sees, scale=0.1, enable_gqa=True)).square().mean().sqrt() < 1e-3


def test_rows_without_keys_and_empty_tensors(device: str) -> None:
    o, lse = attention(*qkv(device, seq_q=5, seq_k=0), return_lse=True)
    assert o.eq(0).all() and lse.eq(-torch.inf).all()
    assert attention(*qkv(device, seq_q=0)).shape == (2, 2, 0, 32)


def test_views_are_read_in_place(device: str, monkeypatch: pytest.MonkeyPatch) -> None:
    (packed,) = normal(device, (2, 50, 3, 4, 32))
    q, k, v = packed.permute(2, 0, 3, 1, 4)
    v = v[:1].expand_as(k)
    exported = []
    monkeypatch.setattr(_operator, "to_dlpack", lambda t: exported.append(t.data_ptr()) or torch.to_dlpack(t))
    o = attention(q, k, v)
    assert exported[:4] == [t.data_ptr() for t in (q, k, v, o)]
    assert o.transpose(1, 2).is_contiguous()
    assert_close(o, exact(q, k, v))


@pytest.mark.parametrize(
    "view",
    [
        lambda t: t[..., :64:2],
        lambda t: t[..., 1:33],
        lambda t: t[..., :36].contiguous()[..., :32],
        lambda t: t[..., :32].mT.contiguous().mT,
        lambda t: t[..., 0, :].unfold(-1, 32, 1),
    ],
    ids=["columns apart", "odd start", "odd rows", "column-major", "overlapping"],
)
def test_unaligned_tensors_are_copied(device: str, view: Callable[[Tensor], Tensor]) -> None:
    q, k, v = map(view, normal(device, *[(1, 2, 40, 72)] * 3))
    assert_close(attention(q, k, v), exact(q, k, v))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda q, k, v: attention(q.float(), k.float(), v.float()), "fp32.*convert"),
        (lambda *t: attention(*(x.to(torch.float8_e5m2) for x in t)), "e5m2.*convert"),
        (lambda q, k, v: attention(q, k, v, descale=(q, k, v)), "descale"),
        (lambda q, k, v: attention(q, k.bfloat16(), v), "one type"),
        (lambda q, k, v: attention(q, k.to("meta"), v), "one device"),
        (lambda q, k, v: attention(q[0], k[0], v[0]), "3 axes"),
        (lambda q, k, v: attention(q, k, v[:, :, 1:]), "may differ only in head dimension"),
        (lambda *t: attention(*(x[..., :12] for x in t)), "multiple of 8"),
        (lambda q, k, v: attention(q, k, v, causal="top-left"), "True or False"),
        (lambda q, k, v: attention(q, k, v, scale=torch.nan), "finite"),
        (lambda q, k, v: attention(q, k, v, scale=torch.ones((), requires_grad=True)), "scale requires a gradient"),
        (lambda q, k, v: attention(q, k, v, kernel="stage9"), "unknown kernel.*stage0"),
        (lambda q, k, v: attention(q, k, v, kernel=flashladder.kernels()[0]), "must be a name"),
    ],
)
def test_refusals_name_the_cause(device: str, call: Callable[..., object], words: str) -> None:
    with pytest.raises(Error, match=words):
        call(*qkv(device))


def test_other_arrays_are_refused(device: str) -> None:
    with pytest.raises(TypeError, match="PyTorch tensors"):
        attention(*(t.tolist() for t in qkv(device)))


def test_parameters_work_without_gradients(device: str) -> None:
    q, k, v = qkv(device)
    with torch.no_grad():
        assert attention(torch.nn.Parameter(q), k.requires_grad_(), v).equal(attention(q, k, v))


def test_forward_gradients_are_refused(device: str) -> None:
    q, k, v = qkv(device)
    with forward_ad.dual_level(), pytest.raises(Error, match="gradients"):
        attention(torch._make_dual(q, q.clone(), level=0), k, v)


def test_a_backend_that_the_build_lacks_is_named() -> None:
    if has("cpu"):
        pytest.skip("this build has the emulator")
    with pytest.raises(Error, match=r"emulator.*Boost\.Context"):
        attention(*qkv("cpu"))


@pytest.mark.parametrize("absent", [f"cuda:{torch.cuda.device_count()}", "meta"])
def test_kernels_of_an_absent_device_are_refused(absent: str) -> None:
    with pytest.raises(Error, match=absent):
        flashladder.kernels(absent)


def test_kernels_of_cuda_without_a_gpu_are_refused(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(Error, match="no device cuda"):
        flashladder.kernels("cuda")


def test_the_extension_links_no_libtorch() -> None:
    assert b"libtorch" not in Path(flashladder._native.__file__).read_bytes()


def test_the_two_version_numbers_agree() -> None:
    assert f'\nversion = "{flashladder.__version__}"' in (Path(__file__).parents[2] / "pyproject.toml").read_text()


def test_importing_leaves_transformers_alone() -> None:
    subprocess.run(
        [sys.executable, "-c", "import flashladder, sys; assert 'transformers' not in sys.modules"], check=True
    )
