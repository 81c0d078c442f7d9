"""torch.vmap, torch.func and FlopCounterMode."""

from functools import partial

import pytest
import torch
from support import assert_close, exact, gradients, normal
from torch.utils.flop_counter import FlopCounterMode

from flashladder import Error, attention, quantize, scaled_dot_product_attention

ours = partial(scaled_dot_product_attention, is_causal=True)
theirs = partial(exact, is_causal=True)

pytestmark = pytest.mark.filterwarnings("ignore:There is a performance drop")  # of PyTorch's own attention


def batched_gradients(function, q, k, v):
    q = q.detach().requires_grad_()
    o = function(q, k, v)
    return torch.autograd.grad(o, q, torch.stack([k, v]).to(o), is_grads_batched=True)[0]


def vector_product(function, q, k, v):
    o, pull_back = torch.func.vjp(function, q, k, v)
    return torch.stack(pull_back(v.to(o)))


def gradient_through_vmap(function, q, k, v):
    q = q.detach().requires_grad_()
    o = torch.vmap(function)(q, k, v)
    return torch.autograd.grad(o, q, v.to(o))[0]


def weighted(function):
    return lambda q, k, v: (function(q, k, v).to(v.device) * v.detach()).sum()


TRANSFORMS = {
    "vmap": lambda f, q, k, v: torch.vmap(f)(q, k, v),
    "vmap of some": lambda f, q, k, v: torch.vmap(f, (1, None, None))(q, k, v),
    "vmap of vmap": lambda f, q, k, v: torch.vmap(torch.vmap(f))(q, k, v),
    "grad": lambda f, q, k, v: torch.stack(torch.func.grad(weighted(f), (0, 1, 2))(q, k, v)),
    "vmap of grad": lambda f, q, k, v: torch.vmap(torch.func.grad(weighted(f), 1), (0, None, 0))(q, k[0], v),
    "grad of vmap": lambda f, q, k, v: torch.func.grad(weighted(torch.vmap(f)))(q, k, v),
    "backward of vmap": gradient_through_vmap,
    "vjp": vector_product,
    "jacrev": lambda f, q, k, v: torch.func.jacrev(lambda k: f(q, k, v)[0, 0, -1])(k),
    "is_grads_batched": batched_gradients,
    "functionalize": lambda f, q, k, v: torch.func.functionalize(lambda v: f(q, k, v.clone().mul_(2)))(v),
    "functionalize of vmap": lambda f, q, k, v: torch.func.functionalize(torch.vmap(f))(q, k, v),
    "backward of functionalize": lambda f, *tensors: torch.stack(gradients(torch.func.functionalize(f), tensors)),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_match_pytorchs_attention(device, name):
    tensors = normal(device, *[(2, 2, 20, 8)] * 3)
    expected = TRANSFORMS[name](theirs, *(t.cpu().double() for t in tensors))
    assert_close(TRANSFORMS[name](ours, *tensors), expected)


@pytest.mark.parametrize("name", ["vmap", "grad"])
def test_transforms_compile(device, name):
    torch.compiler.reset()
    tensors = normal(device, *[(2, 2, 20, 8)] * 3)
    transformed = partial(TRANSFORMS[name], lambda q, k, v: ours(q, k, v))
    assert torch.compile(transformed, fullgraph=True, backend="aot_eager")(*tensors).equal(transformed(*tensors))


def test_vmap_takes_fp8(hopper):
    def layer(*tensors):
        tensors, descale = zip(*map(quantize, tensors), strict=True)
        return attention(*tensors, descale=descale)

    q, k, v = normal(hopper, *[(2, 1, 2, 20, 16)] * 3)
    assert torch.vmap(layer, (0, 0, None))(q, k, v[0]).equal(torch.stack([layer(q[i], k[i], v[0]) for i in range(2)]))


def test_other_derivatives_are_refused(device):
    q, k, v = normal(device, *[(1, 1, 4, 8)] * 3)
    with pytest.raises(Error, match="forward-mode"):
        torch.func.jacfwd(ours)(q, k, v)
    with pytest.raises(Error, match="second derivatives"):
        torch.func.jacrev(torch.func.jacrev(ours))(q, k, v)
    with pytest.raises(Error, match="both functionalize and differentiate"):
        torch.func.functionalize(torch.func.jacrev(ours))(q, k, v)


def test_negative_views_keep_their_sign(device):
    def both_passes(q, k, v, d_o, d_lse):
        o = attention(q, k, v)
        return o, torch.autograd.grad(attention(q.requires_grad_(), k, v, return_lse=True), q, (d_o, d_lse))

    tensors = [*normal(device, *[(1, 1, 4, 8)] * 4), torch.randn(1, 1, 4, device=device)]
    views = [torch._neg_view(-t) for t in tensors]
    torch.testing.assert_close(both_passes(*views), both_passes(*tensors), rtol=0, atol=0)


def test_flops_are_counted(device):
    q, k, v = (t.requires_grad_() for t in normal(device, (2, 4, 20, 16), (2, 2, 30, 16), (2, 2, 30, 16)))
    product = 2 * (2 * 4 * 20 * 30 * 16)
    with FlopCounterMode(display=False) as counter:
        o = attention(q, k, v)
        assert counter.get_total_flops() == 2 * product
        o.sum().backward()
    assert counter.get_total_flops() == 7 * product
