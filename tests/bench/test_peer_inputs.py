"""The problems and inputs of ./run peers are what their names say."""

from functools import partial

import pytest
import torch
from pretend_gpu import PretendGpu
from safetensors.torch import save_file
from support import normal

from bench import _harness, problems
from bench.problems import Problem
from bench.race import Inputs
from flashladder import attention


def made(problem):
    inputs = Inputs(PretendGpu(), problem, _harness.Referee(problem, False), 0)
    return *inputs.copies[0], inputs.setup.descale


def test_the_tables_have_the_documented_problems():
    grid = problems.grid("fp16", [64, 128], [])
    assert len(set(grid)) == 24 and {(p.batch * p.seq, p.heads * p.dim) for p in grid} == {(16384, 2048)}
    fp16, fp8 = (problems.inputs(dtype, [64, 128], []) for dtype in ("fp16", "fp8"))
    assert len(set(fp16)) == 12 and {p.seq for p in fp16 if p.inputs == "peaked"} == {4096, 16384}
    assert fp16[8] == Problem(2, 16, 8192, 128, False, "fp16", inputs="outlier")
    assert fp8[-1] == Problem(1, 16, 131072, 128, False, "fp8", inputs="shifted")
    windows = [(p.seq, p.causal, p.window) for p in problems.window("bf16", [128], [])]
    assert windows == [(16384, True, window) for window in (None, (1023, 0), (4095, 0))]
    lengths = problems.packed("bf16", [128], [])[0].packed
    assert sum(lengths) == 16384 and 64 <= min(lengths) < 256 and 2048 < max(lengths) <= 4096


def test_peaked_and_shifted_change_one_tensor():
    plain, peaked, shifted = (
        made(Problem(1, 2, 8, 16, False, inputs=inputs))[:3] for inputs in ("normal", "peaked", "shifted")
    )
    q, k, v = plain
    assert all(map(torch.equal, peaked + shifted, (6 * q, k, v, q, k, v + 2)))


@pytest.mark.parametrize("dtype", ["fp16", "bf16", "fp8"])
@pytest.mark.parametrize("inputs", ["normal", "outlier", "scattered", "rising"])
def test_each_warp_redoes_one_tile_however_many_overflow(cpu, dtype, inputs):
    q, k, v, descale = made(Problem(1, 1, 768, 128, False, dtype, inputs=inputs))
    _, paths = _harness.count_paths(partial(attention, q[:, :, :128], k, v, descale=descale, kernel="stage3/tlp"))
    warps = 128 // 16
    expected = {"normal": [0], "scattered": range(warps // 2, warps + 1)}  # there a warp may by chance have no overflow
    assert paths["redone_tiles"] in ([0] if dtype == "fp8" else expected.get(inputs, [warps]))  # FP8 defers nothing


def test_fp8_has_one_descale_for_all_heads():
    q = made(Problem(2, 4, 16, 32, False, "bf16", inputs="peaked"))[0].float()
    q8, k8, _, descale = made(Problem(2, 4, 16, 32, False, "fp8", inputs="peaked", kv_heads=2, seq_k=5))
    assert (k8.shape, descale[1].shape) == ((2, 2, 5, 32), (2, 2)) and all(len(t.unique()) == 1 for t in descale)
    assert q8.float().abs().max() == 448 and (q8.float() * descale[0][0, 0] - q).norm() < q.norm() / 16


def test_a_file_keeps_its_groups_of_heads(tmp_path):
    q, k, v = (t.float() for t in normal("cpu", (4, 5, 8), (2, 5, 8), (2, 5, 8)))
    path = tmp_path / "layer.safetensors"
    save_file({"Query": q, "key": k, "v": v}, path)
    inputs = made(Problem(3, 4, 5, 8, False, inputs="file", file=str(path)))
    for got, wanted in zip(inputs[:3], (q, k[[0, 0, 1, 1]], v[[0, 0, 1, 1]]), strict=True):
        assert got.is_contiguous() and torch.equal(got, wanted.half().expand(3, -1, -1, -1))
