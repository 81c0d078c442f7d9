"""dropout_p, and where its seed comes from. tests/kernels compares the mask itself with the reference."""

from functools import partial

import pytest
import torch
from support import assert_close, assert_gradients, captured, normal
from torch.utils.checkpoint import checkpoint

from flashladder import Error, _dropout, attention, scaled_dot_product_attention

P = 0.25
dropped = partial(attention, dropout_p=P)


def inputs(device):
    """V is the identity, so O is the attention weights and shows the mask."""
    q, k = normal(device, (2, 2, 40, 32), (2, 2, 32, 32))
    return q, k, torch.eye(32).to(q).repeat(2, 2, 1, 1)


def seeded(function, seed=1):
    def call(*arguments):
        torch.manual_seed(seed)
        return function(*arguments)

    return call


def with_mask(kept, q, k, v):
    q, k, v = (t.cpu().double() for t in (q, k, v))
    return (q @ k.mT / 32**0.5).softmax(-1) * kept.cpu() / (1 - P) @ v


def assert_is_dropout(o, tensors):
    assert (o == 0).double().mean().item() == pytest.approx(P, abs=0.03)  # five standard deviations
    assert_close(o, with_mask(o != 0, *tensors))


@pytest.mark.parametrize("function", [attention, scaled_dot_product_attention])
def test_both_passes_drop_the_same_weights(device, function):
    ours, tensors = seeded(partial(function, dropout_p=P)), inputs(device)
    o = ours(*tensors)
    assert_is_dropout(o, tensors)
    assert_gradients(ours, partial(with_mask, o != 0), tensors)


def test_the_mask_follows_pytorchs_seed(device):
    tensors = inputs(device)
    first, second = seeded(dropped)(*tensors), dropped(*tensors)
    assert first.equal(seeded(dropped)(*tensors)) and second.equal(dropped(*tensors))
    assert not first.equal(second) and not first.equal(seeded(dropped, 2)(*tensors))


def test_without_dropout_no_number_is_drawn(device):
    tensors = inputs(device)
    after_a_call = seeded(lambda: (attention(*tensors), torch.rand(4, device=device))[1])()
    assert after_a_call.equal(seeded(lambda: torch.rand(4, device=device))())


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_makes_the_same_mask_again(device, reentrant):
    def gradient(function, q, k, v):
        q = q.clone().requires_grad_()
        seeded(function)(q, k, v).square().sum().backward()
        return q.grad

    tensors = inputs(device)
    assert gradient(partial(checkpoint, dropped, use_reentrant=reentrant), *tensors).equal(gradient(dropped, *tensors))


def test_compiled_calls_draw_new_masks_and_checkpoints_keep_theirs(device):
    def layer(q, k, v):
        return attention(q, k, v, dropout_p=P)

    torch.compiler.reset()
    compiled = torch.compile(
        lambda *t: torch.stack([layer(*t), checkpoint(layer, *t, use_reentrant=False)]), fullgraph=True
    )
    tensors = [t.requires_grad_() for t in inputs(device)]
    both = seeded(compiled)(*tensors)
    assert not both[0].equal(both[1]) and not both.equal(compiled(*tensors))
    assert_is_dropout(both, tensors)
    assert_gradients(seeded(compiled), partial(with_mask, both != 0), tensors)


def twice(*tensors):
    return torch.stack([dropped(*tensors), dropped(*tensors)])


def twice_by_vmap(q, k, v):
    return torch.vmap(dropped, (0, None, None), randomness="different")(torch.stack([q, q]), k, v)


needs_2_10 = pytest.mark.skipif(torch.__version__ < "2.10", reason="an older PyTorch is refused")


def test_an_old_compiler_that_saves_memory_is_refused(device, monkeypatch):
    torch.compiler.reset()
    monkeypatch.setattr(_dropout, "KEEPS_WHAT_IS_MARKED", False)
    with torch._functorch.config.patch(activation_memory_budget=0.9), pytest.raises(RuntimeError, match="or newer"):
        torch.compile(twice, fullgraph=True)(*inputs(device))


@needs_2_10
@pytest.mark.parametrize(
    ("function", "setting"),
    [
        (twice, {"activation_memory_budget": 0.9}),
        (twice, {"activation_memory_budget": 0}),  # which breaks the graph
        (twice, {"aggressive_recomputation": True}),
        (twice_by_vmap, {"activation_memory_budget": 0.01}),
        (lambda *tensors: checkpoint(twice, *tensors, use_reentrant=False), {"activation_memory_budget": 0.01}),
    ],
    ids=["budget", "zero", "aggressive", "vmap", "checkpoint"],
)
def test_a_compiler_that_saves_memory_keeps_the_seed(device, function, setting):
    torch.compiler.reset()
    compiled = seeded(torch.compile(function, fullgraph=all(setting.values())))
    tensors = [t.requires_grad_() for t in inputs(device)]
    with torch._functorch.config.patch(setting):
        both = compiled(*tensors)
        assert not both[0].equal(both[1])
        assert_gradients(compiled, partial(with_mask, both != 0), tensors)


@needs_2_10
def test_a_memory_budget_of_zero_cannot_hold_dropout_in_one_graph(device):
    torch.compiler.reset()
    with torch._functorch.config.patch(activation_memory_budget=0), pytest.raises(RuntimeError, match="budget of 0"):
        torch.compile(twice, fullgraph=True)(*inputs(device))


def test_vmap_obeys_its_randomness(device):
    q, k, v = inputs(device)
    same, different = (
        torch.vmap(dropped, (0, None, None), randomness=kind)(torch.stack([q, q]), k, v)
        for kind in ("same", "different")
    )
    assert same[0].equal(same[1]) and not different[0].equal(different[1])
    assert_is_dropout(different, (q, k, v))


def test_batched_gradients_share_the_mask(device):
    q, k, v = inputs(device)
    o, pull_back = torch.func.vjp(dropped, q, k, v)
    (d_o,) = normal(device, (3, *o.shape))
    assert_close(torch.vmap(pull_back)(d_o)[2], o.mT.cpu().double() @ d_o.cpu().double())


@pytest.mark.parametrize(
    "options", [{"dropout_p": -0.1}, {"dropout_p": 1.5}, {"dropout_p": P, "kernel": "stage1"}], ids=str
)
def test_refusals_name_the_cause(device, options):
    with pytest.raises(Error, match="dropout"):
        attention(*inputs(device), **options)


def test_each_replay_of_a_cuda_graph_has_a_new_mask(cuda):
    q, k, v = inputs(cuda)

    def step():
        leaf = v.detach().requires_grad_()
        o = dropped(q, k, leaf)
        return o.detach(), torch.autograd.grad(o, leaf, q)[0]

    graph, (o, dv) = captured(step)
    results = []
    for seed in (1, None, 1):
        if seed is not None:
            torch.manual_seed(seed)
        graph.replay()
        assert_is_dropout(o, (q, k, v))
        assert_close(dv, o.mT.cpu().double() @ q.cpu().double())
        results.append(o.clone())
    assert results[0].equal(results[2]) and not results[0].equal(results[1])
