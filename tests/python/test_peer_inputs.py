"""The inputs of ./run peers are what their names say."""

from functools import partial

import numpy
import pytest
import torch
from safetensors.torch import save_file
from support import normal

from flashladder import Error, _native, attention
from flashladder._commands import peer_tables
from flashladder._commands.inputs import Problem, make_inputs, read_file


def made(problem):
    return make_inputs(problem, torch.Generator().manual_seed(0))


def test_the_table_has_the_documented_problems():
    fp16, fp8 = (peer_tables.problems("inputs", dtype, [64, 128], None) for dtype in ("fp16", "fp8"))
    assert len(set(fp16)) == 12 and {p.seq for p in fp16 if p.inputs == "peaked"} == {4096, 16384}
    assert fp16[8] == Problem(2, 16, 8192, 128, False, "fp16", inputs="outlier")
    assert fp8[-1] == Problem(1, 16, 131072, 128, False, "fp8", inputs="shifted")


def test_peaked_and_shifted_change_one_tensor():
    plain, peaked, shifted = (
        made(Problem(1, 2, 8, 16, False, "fp16", inputs=inputs))[:3] for inputs in ("normal", "peaked", "shifted")
    )
    q, k, v = plain
    assert all(map(torch.equal, peaked + shifted, (6 * q, k, v, q, k, v + 2)))


@pytest.mark.parametrize("dtype", ["fp16", "bf16", "fp8"])
@pytest.mark.parametrize("inputs", ["normal", "outlier", "scattered", "rising"])
def test_each_warp_redoes_one_tile_however_many_overflow(cpu, dtype, inputs):
    q, k, v, descale, _ = made(Problem(1, 1, 768, 128, False, dtype, inputs=inputs))
    _, paths = _native.count_paths(partial(attention, q[:, :, :128], k, v, descale=descale, kernel="stage3/tlp"))
    warps = 128 // 16
    expected = {"normal": [0], "scattered": range(warps // 2, warps + 1)}  # there a warp may by chance have no overflow
    assert paths["redone_tiles"] in expected.get(inputs, [warps])


def test_a_models_shape_may_have_fewer_heads_and_keys():
    problem = Problem(2, 4, 16, 32, False, "fp8", kv_heads=2, seq_k=5)
    q, k, v, descale, _ = made(problem)
    assert (q.shape, k.shape, v.shape, descale[1].shape) == ((2, 4, 16, 32), (2, 2, 5, 32), (2, 2, 5, 32), (2, 2))
    assert problem.input_bytes == q.nbytes + k.nbytes + v.nbytes and problem.flops == 4 * q.numel() * 5
    assert all(len(each.unique()) == 1 for each in descale)


def test_a_file_keeps_its_groups_of_heads(tmp_path):
    q, k, v = (t.float() for t in normal("cpu", (4, 5, 8), (2, 5, 8), (2, 5, 8)))
    path = tmp_path / "layer.safetensors"
    save_file({"Query": q, "key": k, "v": v, "positions": torch.arange(5)}, path)
    inputs = made(Problem(3, 4, 5, 8, False, "fp16", inputs="file", file=str(path)))
    for got, wanted in zip(inputs[:3], (q, k[[0, 0, 1, 1]], v[[0, 0, 1, 1]]), strict=True):
        assert got.is_contiguous() and torch.equal(got, wanted.half().expand(3, -1, -1, -1))


GOOD = torch.ones(1, 4, 5, 8)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"v": None}, "one tensor named v or value, and has 0"),
        ({"query": GOOD}, "one tensor named q or query, and has 2"),
        ({"k": GOOD.int()}, "k is torch.int32"),
        ({"k": GOOD.to(torch.float8_e4m3fn)}, "k is torch.float8_e4m3fn"),
        ({"q": GOOD * 1e5}, "too large for fp16"),
        ({"v": GOOD * torch.nan}, "NaN"),
        ({"q": GOOD[:, :, :3]}, r"are \[1, 4, 3, 8\], \[1, 4, 5, 8\]"),
        ({"v": GOOD[:, :2]}, "all alike"),
        (dict.fromkeys("kv", GOOD[:, :3]), "may divide"),
        (dict.fromkeys("kv", GOOD[:, :0]), "none empty"),
        (dict.fromkeys("qkv", GOOD[None]), "batch, heads, seq, dim"),
        (dict.fromkeys("qkv", GOOD[0, 0, 0]), "batch, heads, seq, dim"),
    ],
)
def test_bad_tensors_are_refused(tmp_path, changes, cause):
    tensors = dict.fromkeys("qkv", GOOD) | changes
    save_file({name: t.contiguous().clone() for name, t in tensors.items() if t is not None}, tmp_path / "layer")
    with pytest.raises(Error, match=f"layer: .*{cause}"):
        read_file(str(tmp_path / "layer"), "fp16")


def test_other_files_are_refused(tmp_path):
    numpy.savez(tmp_path / "layer.npz", q=GOOD.numpy())
    save_file({"q": GOOD}, tmp_path / "whole")
    (tmp_path / "cut").write_bytes((tmp_path / "whole").read_bytes()[:-1])
    for name in ("layer.npz", "cut"):
        with pytest.raises(Error, match="peers takes safetensors"):
            read_file(str(tmp_path / name), "fp16")
