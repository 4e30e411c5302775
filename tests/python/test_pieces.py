# SPDX-License-Identifier: MIT
"""Tables by rows, matrices in blocks, weights in buffers, and what a token uploads."""

import copy
import random

import pytest
import torch
import transformers as tf
from torch import nn

import vramp
from models import (
    CAUSAL,
    DEVICE,
    TORCH_DEVICE,
    WIDTH,
    Chain,
    assert_paged,
    assert_same,
    check,
    generate,
    growth,
    on_the_host,
    paged,
    pair,
    plain_share,
    resident,
    sample,
    tokens,
    weight_bytes,
)
from vramp.torch import BudgetError, offload, set_budget, stats, summary

ROWS = 1 << 14


class Table(Chain):
    """Mostly embedding."""

    def __init__(self, table=None):
        super().__init__(4)
        self.table = table or nn.Embedding(8 * ROWS if DEVICE != "host" else ROWS, WIDTH, 3)

    def forward(self, ids):
        return super().forward(self.table(ids))


def ids(*shape, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return torch.randint(ROWS, shape, generator=generator).to(TORCH_DEVICE)


def test_a_token_reads_only_its_own_row():
    model, reference = pair(Table(), "10%")
    check(model, reference, ids(1))
    for seed in range(1, 5):
        counts = growth(model, lambda seed=seed: check(model, reference, ids(3, seed=seed)))
        assert counts["bytes_uploaded"] == 3 * WIDTH * 4


@pytest.mark.parametrize("budget", ["2%" if DEVICE == "host" else "3%", "10%", "90%"])
def test_any_ids_give_the_resident_rows_and_gradients(budget):
    model, reference = pair(Table(), budget)
    for seed, shape in enumerate([(), (0,), (2, 0), (1,), (3, 5), (7000,), (2, 3, 4)]):
        for kind in (torch.int64, torch.int32):
            check(model, reference, ids(*shape, seed=seed).to(kind), passes=1)
    for module in (model, reference):
        module(ids(4, 50) % 9).square().sum().backward()
    torch.testing.assert_close(model.table.weight.grad, reference.table.weight.grad)
    assert stats(model).peak_device_bytes <= stats(model).budget_bytes


@torch.no_grad()
def test_a_table_can_be_read_and_written_in_any_way():
    model, reference = pair(Table(), "5%")
    some = ids(2, 9)
    for use in (
        lambda w: w[some],
        lambda w: w[some - ROWS],
        lambda w: w[some, some % 7],
        lambda w: w[:, 3:9][some],
        lambda w: w.index_select(0, some[0]),
        lambda w: w.index_select(1, some[0] % 7),
        lambda w: w[5] + w[700],
        lambda w: w[100:140] * 2,
        lambda w: w.amax(0),
        lambda w: w.index_fill_(0, some[0], 2)[some],
        lambda w: w[some[1, 0]].neg_().clone(),
    ):
        assert_same(use(model.table.weight), use(reference.table.weight))
        check(model, reference, some, passes=1)


@pytest.mark.parametrize("wrong", [-1, 8 * ROWS])
def test_an_id_outside_the_table_is_an_error(wrong):
    model, _ = pair(Table(), "10%")
    with pytest.raises(IndexError, match=rf"{wrong} is out of range for table\.weight"):
        model(torch.tensor([4, wrong], device=TORCH_DEVICE))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_bags_of_rows(mode):
    model, reference = pair(
        Table(nn.EmbeddingBag(4 * ROWS, WIDTH, mode=mode, padding_idx=4)), "10%"
    )
    bags = ids(6, 5) % 11 * 2
    bags[2] = 4  # only padding
    assert (
        growth(model, lambda: check(model, reference, bags))["bytes_uploaded"]
        < weight_bytes(model) / 10
    )
    for module in (model, reference):
        module(bags).square().sum().backward()
    torch.testing.assert_close(model.table.weight.grad, reference.table.weight.grad)


def test_the_records_of_rows_are_bounded(monkeypatch):
    monkeypatch.setattr("vramp.torch.pools._MOST_ROWS", 100)
    model, reference = pair(Table(), "10%")
    for seed in range(10):
        check(model, reference, ids(300, seed=seed), passes=1)
    assert stats(model).pages < 250


class Wide(nn.Module):
    """Mostly one matrix."""

    def __init__(self, kind, dtype):
        super().__init__()
        self.body = Chain(2)
        self.head = nn.Linear(WIDTH, ROWS) if kind == "linear" else tf.Conv1D(ROWS, WIDTH)
        self.to(dtype)

    def forward(self, x):
        return self.head(self.body(x))


def assert_within_tolerance(actual, expected):
    """As doc/pytorch.md states it."""
    tolerance = max(4 * torch.finfo(expected.dtype).eps, 1e-5) * expected.abs().max().item()
    torch.testing.assert_close(actual, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("kind", ["linear", "conv1d"])
def test_a_matrix_that_the_budget_cannot_hold_is_used_in_blocks(kind, dtype):
    model, reference = pair(Wide(kind, dtype).requires_grad_(False), "20%")
    for x in (sample(WIDTH), sample(3, WIDTH), sample(3, 9, WIDTH)[:, -4:], sample(0, WIDTH)):
        inputs = [x.to(dtype).detach().requires_grad_() for _ in range(2)]
        outputs = [module(each) for module, each in zip((model, reference), inputs, strict=True)]
        assert outputs[0].shape == outputs[1].shape
        if x.numel():
            assert_within_tolerance(*outputs)
            gradient = torch.randn_like(outputs[1])
            assert_within_tolerance(
                *(
                    torch.autograd.grad(y, x, gradient)[0]
                    for y, x in zip(outputs, inputs, strict=True)
                )
            )
    assert "Used in blocks, which may round differently: head.weight" in summary(model)
    assert_paged(model)


@torch.no_grad()
def test_every_product_can_take_blocks():
    model, reference = pair(Wide("linear", torch.float32), "20%")
    x, y, z = sample(5, WIDTH), sample(ROWS), sample(2, 3, WIDTH)
    for use in (
        lambda w, b: w @ x.T,
        lambda w, b: w @ x[0],
        lambda w, b: w.T @ y,
        lambda w, b: torch.addmv(b, w, x[0], beta=2, alpha=3),
        lambda w, b: torch.addmm(x, y.expand(5, -1), w, beta=2, alpha=3),
        lambda w, b: torch.baddbmm(b, z, w.T.expand(2, -1, -1)),
        lambda w, b: torch.einsum("abc,dc->abd", z, w),
        lambda w, b: x[:, :9] @ w[1000:, 3:12].T,
    ):
        counts = growth(
            model,
            lambda use=use: assert_within_tolerance(
                *(use(*m.head.parameters()) for m in (model, reference))
            ),
        )
        assert counts["bytes_uploaded"] > weight_bytes(model) / 2


def test_blocks_are_only_for_a_budget_that_cannot_hold_the_module():
    module = Wide("linear", torch.float32)
    unit = vramp.Device(DEVICE).info.granularity
    least = -(-weight_bytes(module.head) // unit) * unit
    model, reference = pair(module, least)
    check(model, reference)
    assert "blocks" not in summary(model)
    set_budget(model, least - unit)
    assert_within_tolerance(model(x := sample()), reference(x))
    assert f"budget='{-(-least >> (20 if least >> 24 else 10))}" in summary(model)


def test_another_use_of_such_a_matrix_in_a_pass_is_right_and_is_reported():
    module = Wide("linear", torch.float32)
    module.head.forward = lambda x: x.sum() * module.head.weight.sum(0)
    reference = (
        copy.deepcopy(module.body).to(TORCH_DEVICE),
        module.head.weight.to(TORCH_DEVICE, copy=True),
    )
    offload(module, "20%", device=DEVICE)
    with pytest.warns(
        UserWarning, match=r"copies head\.weight outside the budget, since .* needs it whole"
    ):
        assert_same(module(x := sample()), reference[0](x).sum() * reference[1].sum(0))
    assert "Copied outside the budget in each pass: head.weight" in summary(module)


def llama(choose, is_tied):
    width = choose.choice([32, 48, 64])
    return tf.LlamaConfig(
        vocab_size=choose.choice([600, 2000, 9000, 40000]),
        hidden_size=width,
        intermediate_size=width * choose.choice([2, 3, 4]),
        num_hidden_layers=choose.randint(24, 32),
        num_attention_heads=4,
        num_key_value_heads=choose.choice([1, 4]),
        attention_bias=choose.random() < 0.5,
        tie_word_embeddings=is_tied,
    )


@on_the_host
@pytest.mark.parametrize("seed", range(8))
@torch.no_grad()
def test_a_token_uploads_what_is_over_the_budget_and_hardly_more(seed):
    choose = random.Random(seed)
    model = CAUSAL.from_config(llama(choose, is_tied=seed % 2 == 1))
    size, head = weight_bytes(model), model.lm_head.weight.nbytes
    matrix = model.model.layers[0].mlp.up_proj.weight.nbytes
    offload(model, "50%", device=DEVICE)
    for share in (0.1, *(choose.uniform(0.1, 0.95) for _ in range(3)), 0.95):
        budget = int(share * size)
        if seed % 2 and head <= budget < head + matrix + budget / 100:
            continue  # it holds the head whole, as it must, and nothing beside it
        set_budget(model, budget)
        for turn in range(3):
            model(tokens(1, 1, turn))
        counts = growth(model, lambda: [model(tokens(1, 1, turn)) for turn in range(3, 7)])
        assert counts["bytes_uploaded"] / 4 <= size - budget + 0.05 * size, (share, head / size)


@pytest.mark.parametrize("is_tied", [False, True])
def test_a_model_whose_head_is_larger_than_the_budget_generates(tmp_path, is_tied):
    config = tf.GPT2Config(
        vocab_size=2 * ROWS,
        n_embd=WIDTH,
        n_layer=2,
        n_head=4,
        tie_word_embeddings=is_tied,
        eos_token_id=None,
        bos_token_id=0,
    )
    CAUSAL.from_config(config).save_pretrained(tmp_path)
    model, reference = paged(CAUSAL, tmp_path, "5%"), resident(CAUSAL, tmp_path)
    actual, expected = (generate(m, input_ids=tokens(2, 5)) for m in (model, reference))
    assert_same(actual[0], expected[0])
    assert_within_tolerance(actual[1], expected[1])
    assert_paged(model)


def test_the_smallest_budget_does_not_grow_with_a_linear_layer():
    with pytest.raises(BudgetError) as caught:
        offload(nn.Sequential(nn.Embedding(ROWS, 256), nn.Linear(256, ROWS)), 0, device=DEVICE)
    assert caught.value.smallest_bytes <= 2 << 20


class Packed(nn.Module):
    """As GPTQ's layers keep their weights."""

    def __init__(self):
        super().__init__()
        self.register_buffer("codes", torch.randint(-8, 8, (WIDTH, WIDTH), dtype=torch.int32))
        self.register_buffer("scales", torch.rand(1, WIDTH) / WIDTH)
        self.register_buffer("calls", torch.zeros(()))
        self.register_buffer("mask", torch.ones(WIDTH, 8), persistent=False)

    def forward(self, x):
        self.calls += 1
        return x + x @ (self.codes * self.scales).to(x.dtype)


def test_weights_in_buffers_are_paged_and_counted():
    model, reference = pair(nn.Sequential(*(Packed() for _ in range(16))))
    size = sum(layer.codes.nbytes + layer.scales.nbytes for layer in model)
    check(model, reference)
    assert 0.4 * size < stats(model).budget_bytes <= size / 2
    # Prefetching runs into the next pass, so one pass alone may be off by a window.
    counts = growth(model, lambda: check(model, reference, passes=16))
    assert 0.5 * size < counts["bytes_uploaded"] / 16 < 0.7 * size
    assert (type(model[0].calls), type(model[0].mask), list(model.parameters())) == (
        torch.Tensor,
        torch.Tensor,
        [],
    )
    assert not any(isinstance(buffer, nn.Parameter) for buffer in model.buffers())
    check(model.double(), reference.double(), sample().double())
    assert_same(model.state_dict(), reference.state_dict())
    assert "not paged       32" in summary(model)
    assert_paged(model)


def test_a_buffer_that_passes_write_to_is_state_and_leaves_the_budget(tmp_path):
    class Remembering(Chain):
        def forward(self, x):
            return super().forward(self.memory.mul_(0.5).add_(x))

    module = Remembering(16)
    module.register_buffer("memory", torch.ones(2, 5, WIDTH))
    model, reference = pair(module, scratch=tmp_path / "missing")
    check(model, reference, passes=5)
    assert "not paged        1" in summary(model)
    assert plain_share(model) > 0.2
