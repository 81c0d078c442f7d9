"""Models with a bias, soft-capping, sinks or unusual heads, against their "eager" attention."""

import pytest
import torch
from small_models import LEFT, RIGHT, assert_alike, build, needs_5_27, tokens

from flashladder import attention

transformers = pytest.importorskip("transformers")

import tiny_models  # noqa: E402

# With two experts and no ReLU, no gradient jumps when rounding changes a value.
MODELS = {
    "gpt_oss": {"num_local_experts": 2},
    "gemma2": {"attn_logit_softcapping": 1.0},  # the real 50 would hardly change these scores
    "gemma4_text": {},
    "t5": {"feed_forward_proj": "gated-gelu"},
    "deepseek_v3": {"n_routed_experts": 2},
    "swin": {"image_size": 56, "depths": [2], "num_heads": [3]},
    "beit": {"use_relative_position_bias": True},
}


def in_16_bits(module, query, key, value, *arguments, **options):
    """The rest of the model stays in float32, so that the differences are those of attention."""
    o, _ = transformers.AttentionInterface()["flashladder"](
        module, query.half(), key.half(), value.half(), *arguments, **options
    )
    return o.float(), None


@pytest.mark.parametrize("architecture", MODELS)
def test_the_output_and_every_gradient_match(device, calls, monkeypatch, architecture):
    def results(implementation):
        model = tiny_models.build(architecture, MODELS[architecture], implementation, device)
        for name, weight in model.named_parameters():
            if name.endswith(("q_norm.weight", ".q.weight")):  # Gemma 4 and T5 do not scale their scores
                weight /= 16
        inputs = tiny_models.inputs_for(model.requires_grad_())
        inputs = next((each for each in inputs if "attention_mask" in each), inputs[0])
        output = model(**inputs).last_hidden_state
        if "attention_mask" in inputs and "decoder_input_ids" not in inputs:
            output = output[inputs["attention_mask"].bool()]
        output.backward(torch.randn(output.shape, generator=torch.Generator().manual_seed(1)).to(device))
        # No score's weight depends on a bias of K, so that gradient is only noise.
        weights = [(name, w) for name, w in model.named_parameters() if not name.endswith(("k_proj.bias", "key.bias"))]
        return {"output": output} | {name: weight.grad for name, weight in weights if weight.grad is not None}

    expected = results("eager")
    monkeypatch.setattr(transformers.AttentionInterface, "get_interface", lambda *_: in_16_bits)
    actual = results("flashladder")
    assert calls and actual.keys() == expected.keys()
    for name, tensor in actual.items():
        assert (tensor - expected[name]).norm() <= 0.01 * expected[name].norm(), name


def losses(model, steps, learning_rate):
    model.float().requires_grad_().train()
    ids, mask = tokens(model.device), torch.tensor(RIGHT, device=model.device)
    optimizer, found = torch.optim.AdamW(model.parameters(), lr=learning_rate), []
    for _ in range(steps):
        with torch.autocast(model.device.type, torch.bfloat16):
            loss = model(ids, attention_mask=mask, labels=ids.where(mask.bool(), -100)).loss
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        found.append(loss.item())
    return torch.tensor(found)


def test_gemma_with_heads_of_256_follows_pytorchs_loss(device, calls):
    ours, stock = (losses(build(device, "gemma", name, head_dim=256), 8, 1e-3) for name in ("flashladder", "sdpa"))
    assert calls and stock[-1] < stock[0] / 2
    torch.testing.assert_close(ours, stock, rtol=0.03, atol=0)


def pytorch_with_our_dropout(module, q, k, v, mask, dropout, **options):
    """Our call draws the same seed as in the other model, and with these inputs its O is the mask."""
    keys, zeros = k.shape[2], torch.zeros_like(q)
    kept = attention(zeros, zeros, torch.eye(*v.shape[2:]).to(q).expand_as(v), dropout_p=dropout)[..., :keys] != 0
    scores = (q.float() @ k.float().mT * q.shape[3] ** -0.5).masked_fill(~mask, -torch.inf)
    return (scores.softmax(3) * kept / (1 - dropout) @ v).transpose(1, 2).contiguous(), None


def test_gpt2_with_its_default_dropout_follows_pytorchs_loss(device, calls, monkeypatch):
    ours = losses(build(device, "gpt2"), 8, 3e-3)
    assert {options.dropout_p for options in calls} == {0.1}
    monkeypatch.setitem(transformers.AttentionInterface._global_mapping, "sdpa", pytorch_with_our_dropout)
    stock = losses(build(device, "gpt2", "sdpa"), 8, 3e-3)
    assert stock[-1] < stock[0] / 2
    torch.testing.assert_close(ours, stock, rtol=0.03, atol=0)


@pytest.mark.parametrize("cache", ["dynamic", "static"])
def test_the_second_turn_of_a_batched_chat(device, cache):
    """Its padding lies between the two turns."""

    def logits(name):
        mask = torch.tensor([first + second for first, second in zip(LEFT[::-1], LEFT, strict=True)], device=device)
        result = build(device, "llama", name).generate(
            tokens(device).repeat(1, 2),
            attention_mask=mask,
            max_new_tokens=3,
            prefix_allowed_tokens_fn=lambda _, ids: [len(ids)],
            cache_implementation=cache,
            disable_compile=True,
            output_logits=True,
            return_dict_in_generate=True,
        )
        return torch.stack(result.logits)

    assert_alike(logits("flashladder"), logits("eager"))


BATCHED = {
    "llama": {},
    "gemma2": {"sliding_window": 4, "head_dim": 16},
    "qwen2_moe": {"use_sliding_window": True, "sliding_window": 4, "max_window_layers": 1, "num_experts": 0},
}


@needs_5_27
@pytest.mark.parametrize("kind", BATCHED)
def test_generate_batch(device, calls, kind):
    """Eight tokens a step, so that prompts are cut and share their steps with other sequences."""
    model, stock = (build(device, kind, name, **BATCHED[kind]) for name in ("flashladder", "eager"))
    prompts = [ids.tolist() for ids in tokens(device).flatten().split([13, 2, 9])]
    batching = transformers.ContinuousBatchingConfig(max_batch_tokens=8, num_blocks=16, return_logprobs=True)
    generation = transformers.GenerationConfig(max_new_tokens=4, do_sample=False, eos_token_id=-1)
    results = model.generate_batch(prompts, generation, batching, progress_bar=False)
    assert calls and len(results) == len(prompts)
    for result in results.values():
        new = torch.tensor(result.generated_tokens, device=device)
        logits = stock(torch.tensor([result.prompt_ids + result.generated_tokens], device=device)).logits[0, -5:-1]
        expected = logits.float().log_softmax(1).gather(1, new[:, None])
        assert result.logprobs == pytest.approx(expected.flatten().tolist(), abs=0.02)
