# SPDX-License-Identifier: MIT
"""Mixtures of experts in pools."""

import contextlib
import copy
import errno
import functools
import itertools
import os
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import transformers as tf
from torch.utils._python_dispatch import TorchDispatchMode

import vramp
from models import (
    CAUSAL,
    DECODER,
    DEVICE,
    ROUTED,
    TORCH_DEVICE,
    assert_paged,
    assert_same,
    generate,
    growth,
    on_the_host,
    paged,
    pair,
    resident,
    tokens,
    weight_bytes,
)

LAYOUTS = ["qwen3_moe", "mixtral", "gpt_oss"]


def compare(model, reference):
    for ids in (tokens(2, 24), tokens(1, 1)):
        assert_same(generate(model, input_ids=ids), generate(reference, input_ids=ids))


def is_pooled(model):
    return "pooled           0" not in vramp.torch.summary(model)


def smallest_budget(folder):
    with pytest.raises(vramp.torch.BudgetError) as caught:
        paged(CAUSAL, folder, 0)
    return caught.value.smallest_bytes


@pytest.mark.parametrize("product", ["auto", "batched_mm"])
@pytest.mark.parametrize("name", LAYOUTS)
def test_pooled_experts_are_bit_identical(checkpoint, name, product, tmp_path):
    # With no scratch folder, the experts can only come straight from the checkpoint.
    options = {} if product == "auto" else {"experts_implementation": product}
    model = paged(CAUSAL, checkpoint(name), scratch=tmp_path / "missing", **options)
    compare(model, resident(CAUSAL, checkpoint(name), **options))
    assert_paged(model)


@pytest.mark.parametrize("budget", ["smallest", "20%"])
@pytest.mark.parametrize("name", LAYOUTS)
def test_prefill_goes_in_waves_in_any_budget(checkpoint, name, budget):
    folder = checkpoint(name)
    model = paged(CAUSAL, folder, smallest_budget(folder) if budget == "smallest" else budget)
    with torch.no_grad():
        actual, expected = (m(tokens(2, 40)).logits for m in (model, resident(CAUSAL, folder)))
    assert_close_on_a_gpu(actual, expected)
    generate(model, input_ids=tokens(1, 2))
    assert_paged(model)


def test_float32_experts_over_a_bfloat16_checkpoint(checkpoint):
    options = {"name": checkpoint("mixtral"), "dtype": torch.float32}
    compare(paged(CAUSAL, **options), resident(CAUSAL, **options))


def test_offload_pools_experts_too(checkpoint):
    reference = resident(CAUSAL, checkpoint("gpt_oss"))
    model = vramp.torch.offload(copy.deepcopy(reference), "20%", device=DEVICE)
    compare(model, reference)
    assert vramp.torch.stats(model).pages == len(list(model.parameters())) + 4 * 8


class Products(TorchDispatchMode):
    """Notes the products on experts, the copies of them, and the waits for their loads."""

    NAMES = ("aten.mm.out", "aten._grouped_mm.default", "aten.index_select.out")

    def __init__(self, monkeypatch):
        super().__init__()
        self.seen, use = [], vramp._native.use
        monkeypatch.setattr(vramp._native, "use", lambda *a: (self.seen.append("wait"), use(*a)))

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        self.seen += [str(func).split(".")[1]] if str(func) in self.NAMES else []
        return func(*args, **kwargs or {})


def pretend(monkeypatch, capability):
    """Takes the products of such a GPU, as if the experts were large."""
    monkeypatch.setattr(vramp.torch.products, "_capability", lambda _: capability)
    monkeypatch.setattr(vramp.torch.products, "_WORTH_TWO_COPIES", 0)
    monkeypatch.setattr(vramp.torch.products, "_WORTH_TWO_CHAINS", 0)


def run_layer(model, routes, layer=0, seed=0, dtype=None):
    routes = torch.as_tensor(routes, device=TORCH_DEVICE)
    generator = torch.Generator().manual_seed(seed)
    states = torch.randn(len(routes), model.config.hidden_size, generator=generator)
    weights = torch.rand(routes.shape, generator=generator)
    states, weights = (t.to(TORCH_DEVICE, dtype or model.dtype) for t in (states, weights))
    return model.model.layers[layer].mlp.experts(states, routes, weights)


def test_a_token_loads_and_multiplies_only_its_experts(checkpoint, monkeypatch):
    pretend(monkeypatch, 8)
    model = paged(CAUSAL, checkpoint("qwen3_moe"), experts_implementation="grouped_mm")
    generate(model, input_ids=tokens(1, 1))
    expert_bytes = weight_bytes(model.model.layers[0].mlp.experts) // 16
    for seed in range(8):
        with Products(monkeypatch) as products:
            counts = growth(model, lambda seed=seed: model(tokens(1, 1, seed)))
        assert [name for name in products.seen if name != "wait"] == ["mm"] * 4 * 2 * 2
        assert counts["misses"] <= 4 * 2
        assert counts["bytes_uploaded"] == counts["misses"] * expert_bytes


@on_the_host  # where a read cannot end before the lease is given
@pytest.mark.parametrize(
    ("capability", "product", "mixed", "all_there"),
    [
        (0, "grouped_mm", "mm mm wait mm mm mm mm", "mm mm mm mm mm mm"),
        (12, "grouped_mm", "mm mm wait mm mm mm mm", "mm mm mm mm mm mm"),
        (
            9,
            "grouped_mm",
            "_grouped_mm _grouped_mm wait _grouped_mm _grouped_mm",
            "_grouped_mm " * 2,
        ),
        (8, "batched_mm", "index_select wait index_select", ""),
    ],
)
@torch.no_grad()
def test_hits_go_ahead_of_misses(checkpoint, monkeypatch, capability, product, mixed, all_there):
    pretend(monkeypatch, capability)
    options = {"name": checkpoint("qwen3_moe"), "experts_implementation": product}
    model, routes = paged(CAUSAL, **options), [[9, 3], [5, 9]]
    expected = run_layer(resident(CAUSAL, **options), routes)
    run_layer(model, [[9, 5]])
    for steps in (mixed, all_there):
        with Products(monkeypatch) as products:
            assert_same(run_layer(model, routes), expected)
        assert products.seen == steps.split()


@pytest.mark.parametrize("product", ["grouped_mm", "batched_mm"])
@pytest.mark.parametrize("name", ["qwen3_moe", "gpt_oss"])
@torch.no_grad()
def test_any_choices_give_the_resident_rows(checkpoint, monkeypatch, name, product):
    options = {"name": checkpoint(name), "experts_implementation": product}
    least, reference = smallest_budget(checkpoint(name)), resident(CAUSAL, **options)
    model, draw = paged(CAUSAL, budget=least, **options), random.Random(1)
    count = model.model.layers[0].mlp.experts.num_experts
    for budget in (least, "20%", "60%"):
        vramp.torch.set_budget(model, budget)
        for seed in range(30):
            if DEVICE == "host":
                pretend(monkeypatch, draw.choice([0, 8, 9]))
            among, each = draw.sample(range(count), draw.randint(1, count)), draw.randint(1, 4)
            rows = [draw.choices(among, k=each) for _ in range(draw.choice([1, 2, 7, 40]))]
            routes = torch.tensor(rows, dtype=draw.choice([torch.int32, torch.int64]))
            routes = routes.T.contiguous().T if seed % 2 else routes
            case = routes, draw.randrange(4), seed
            assert_close_on_a_gpu(run_layer(model, *case), run_layer(reference, *case))
        assert_paged(model)


@on_the_host
@torch.no_grad()
def test_misses_do_not_change_how_an_activation_rounds():
    """A CPU has another routine for the values that do not fill a vector."""
    config = tf.GptOssConfig(**ROUTED | {"intermediate_size": 12}, num_local_experts=8)
    built = CAUSAL.from_config(config, experts_implementation="grouped_mm")
    built.model.layers[0].mlp.experts.gate_up_proj.normal_(std=0.2)
    model, reference = pair(built.eval(), "85%")
    for seed in range(40):
        routes = torch.randint(8, (3, 2), generator=torch.Generator().manual_seed(seed))
        for layer in range(4):
            assert_same(*(run_layer(m, routes, layer, seed) for m in (model, reference)))
    assert_paged(model)


@pytest.mark.parametrize("product", ["grouped_mm", "batched_mm"])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
@torch.inference_mode()
def test_autocast_rounds_as_in_the_resident_layer(checkpoint, product, dtype):
    options = {"name": checkpoint("gpt_oss"), "experts_implementation": product, "dtype": dtype}
    models = paged(CAUSAL, **options), resident(CAUSAL, **options)
    with torch.autocast(torch.device(TORCH_DEVICE).type, torch.bfloat16):
        assert_same(*(run_layer(m, [[1, 6], [6, 0]], dtype=torch.float32) for m in models))


@pytest.mark.parametrize("mode", [torch.no_grad, torch.enable_grad])
def test_a_choice_that_is_no_expert_is_an_error(checkpoint, mode):
    model = paged(CAUSAL, checkpoint("qwen3_moe"))
    before = vramp.torch.stats(model).misses
    for wrong in (-1, 16, 2**32 + 1, -(2**63)):
        said = rf"index {wrong} is out of range for model.layers.0.mlp.experts.*, of 16 experts"
        with mode(), pytest.raises(IndexError, match=said):
            run_layer(model, [[0, 1], [wrong, 2]])
    assert (vramp.torch.stats(model).misses, vramp.torch.stats(model).leases) == (before, 0)


@torch.no_grad()
def test_a_miss_that_cannot_be_read_fails_its_layer_and_holds_nothing(checkpoint, tmp_path):
    folder = shutil.copytree(checkpoint("qwen3_moe"), tmp_path / "copy")
    model = paged(CAUSAL, folder, experts_implementation="grouped_mm")
    expected = run_layer(model, [[9, 5]])
    for file in folder.glob("*.safetensors"):
        os.truncate(file, 8)
    with pytest.raises(OSError, match=r"cannot load .*experts.3") as kept:
        run_layer(model, [[9, 3]])
    assert (kept.value.errno, vramp.torch.stats(model).leases) == (errno.ESTALE, 0)
    assert_same(run_layer(model, [[9, 5]]), expected)


@torch.no_grad()
def test_a_traceback_from_between_the_projections_holds_nothing(checkpoint):
    def interrupt(*_):
        raise KeyboardInterrupt

    model = paged(CAUSAL, checkpoint("qwen3_moe"))
    model.model.layers[0].mlp.experts.act_fn.register_forward_hook(interrupt)
    with pytest.raises(KeyboardInterrupt) as kept:
        run_layer(model, [[9, 3]])
    assert (kept.traceback[-1].name, vramp.torch.stats(model).leases) == ("interrupt", 0)


def test_many_slots_are_dealt_into_several_pools(checkpoint, monkeypatch):
    monkeypatch.setattr(vramp.torch.pools, "_AMPLE_SLOTS", 16)
    model = paged(CAUSAL, checkpoint("qwen3_moe"), "70%")
    assert len({stack.pool for stack in model._vramp.survey.stacks if stack.kind == "experts"}) == 3
    compare(model, resident(CAUSAL, checkpoint("qwen3_moe")))


def test_pools_follow_the_budget_and_a_second_model(checkpoint):
    model, reference = (load(CAUSAL, checkpoint("mixtral")) for load in (paged, resident))
    for budget in ("100%", "30%", "60%"):
        vramp.torch.set_budget(model, budget)
        compare(model, reference)
    cache = vramp.torch.cache_of(model)
    other = vramp.torch.from_pretrained(CAUSAL, checkpoint("qwen3_moe"), cache=cache)
    compare(other, resident(CAUSAL, checkpoint("qwen3_moe")))
    compare(model, reference)


@pytest.mark.parametrize("budget", ["42%", "50%", "66%"])
def test_whole_layers_of_experts_can_still_be_read(checkpoint, budget):
    folder = checkpoint("mixtral")
    model, reference = paged(CAUSAL, folder, budget), resident(CAUSAL, folder)
    compare(model, reference)
    assert_same(dict(model.state_dict()), dict(reference.state_dict()))
    assert is_pooled(model)
    compare(model, reference)


def assert_close_on_a_gpu(actual, expected):
    """It may pick its kernel by the size of a wave."""
    tolerance = 0 if DEVICE == "host" else 2**-5
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("budget", ["20%", "60%"])
@pytest.mark.parametrize("product", ["grouped_mm", "batched_mm", "eager"])
@pytest.mark.parametrize("name", ["qwen3_moe", "gpt_oss"])
def test_backward_gives_the_resident_gradients(checkpoint, name, product, budget):
    def gradients(model):
        model(tokens(1, 9), labels=tokens(1, 9)).loss.backward()
        return [parameter.grad for parameter in model.parameters()]

    options = {"name": checkpoint(name), "experts_implementation": product}
    model = paged(CAUSAL, budget=budget, **options)
    # In waves, a bias's gradient is summed in another order.
    compare = functools.partial(torch.testing.assert_close, rtol=2**-5, atol=2**-8)
    compare = compare if (name, budget) == ("gpt_oss", "20%") else assert_close_on_a_gpu
    compare(gradients(model), gradients(resident(CAUSAL, **options)))
    assert is_pooled(model)
    assert vramp.torch.stats(model).leases == 0


@pytest.mark.parametrize("mode", [torch.no_grad, torch.enable_grad])
@pytest.mark.parametrize("product", ["grouped_mm", "eager"])
def test_no_expert_is_uploaded_twice_and_backward_takes_only_the_chosen(checkpoint, product, mode):
    model = paged(CAUSAL, checkpoint("qwen3_moe"), "20%", experts_implementation=product)
    model.requires_grad_(False).model.embed_tokens.requires_grad_()
    size = weight_bytes(model)
    for _ in range(4):
        assert growth(model, mode()(lambda: model(tokens(2, 40))))["bytes_uploaded"] <= size
    step = torch.enable_grad()(lambda: model(tokens(1, 1)).logits.sum().backward())
    assert growth(model, step)["bytes_uploaded"] < size / 2


class Doubled(torch.nn.Module):
    def forward(self, weight):
        return 2 * weight


def replace(experts):
    experts.down_proj = torch.nn.Parameter(2 * experts.down_proj.detach())


def parametrise(experts):
    torch.nn.utils.parametrize.register_parametrization(experts, "down_proj", Doubled())


def overwrite(experts):
    experts.down_proj.mul_(2)


def swap_experts(experts):
    experts.down_proj.data[[0, 1]] = experts.down_proj.data[[1, 0]]


@pytest.mark.parametrize("change", [replace, parametrise, overwrite, swap_experts])
@torch.no_grad()
def test_experts_that_are_no_longer_the_checkpoints_leave_their_pool(checkpoint, change):
    folder = checkpoint("mixtral")
    model, reference = paged(CAUSAL, folder, "100%"), resident(CAUSAL, folder)
    for each in (model, reference):
        change(each.model.layers[0].mlp.experts)
    other = vramp.torch.from_pretrained(
        CAUSAL, checkpoint("llama"), cache=vramp.torch.cache_of(model)
    )
    assert is_pooled(model)
    for seed in range(3):
        assert_same(model(tokens(1, 3, seed)).logits, reference(tokens(1, 3, seed)).logits)
    assert vramp.torch.stats(other).leases == 0


@on_the_host
@torch.no_grad()
def test_pooled_experts_follow_a_write_through_numpy(checkpoint):
    model, reference = (load(CAUSAL, checkpoint("mixtral")) for load in (paged, resident))
    for each in (model, reference):
        weight = each.model.layers[0].mlp.experts.down_proj.detach()
        torch.from_numpy(weight.view(torch.int16).numpy()).view(weight.dtype).mul_(2)
    for seed in range(3):
        assert_same(model(tokens(1, 3, seed)).logits, reference(tokens(1, 3, seed)).logits)


@torch.no_grad()
def test_pooled_experts_follow_a_write_and_a_view(checkpoint):
    model, reference = (load(CAUSAL, checkpoint("mixtral")) for load in (paged, resident))
    compare(model, reference)
    for each in (model, reference):
        swap_experts(each.model.layers[1].mlp.experts)
        experts = each.model.layers[0].mlp.experts
        experts.down_proj = torch.nn.Parameter(experts.down_proj[:1].expand(8, -1, -1))
    assert_same(model(tokens(1, 9)).logits, reference(tokens(1, 9)).logits)


@torch.no_grad()
def test_experts_with_a_forward_of_their_own_keep_it(checkpoint):
    reference = resident(CAUSAL, checkpoint("mixtral"))
    experts = reference.model.layers[1].mlp.experts

    class Scaled(type(experts)):
        def forward(self, *args):
            return 2 * super().forward(*args)

    experts.__class__ = Scaled
    model = vramp.torch.offload(copy.deepcopy(reference), "50%", device=DEVICE)
    assert_same(model(tokens(1, 3)).logits, reference(tokens(1, 3)).logits)


def test_a_new_budget_reads_no_expert_again(checkpoint):
    model = paged(CAUSAL, checkpoint("mixtral"), host_budget="32MiB")
    reference = resident(CAUSAL, checkpoint("mixtral"))
    compare(model, reference)
    before = vramp.torch.stats(model).bytes_read
    for budget in ("30%", "60%", "40%"):
        vramp.torch.set_budget(model, budget)
        compare(model, reference)
    dense = weight_bytes(model) - 4 * weight_bytes(model.model.layers[0].mlp.experts)
    assert vramp.torch.stats(model).bytes_read - before <= 3 * dense


@pytest.mark.parametrize("product", ["grouped_mm", "eager"])
def test_the_budget_may_change_under_other_threads(checkpoint, product):
    options = {"name": checkpoint("mixtral"), "experts_implementation": product}
    model, reference = paged(CAUSAL, **options), resident(CAUSAL, **options)
    run = torch.no_grad()(lambda each: each(tokens(1, 4)).logits)
    with ThreadPoolExecutor(2) as threads:
        results = [threads.submit(run, model) for _ in range(40)]
        for budget in itertools.cycle(["30%", "70%", "25%", "100%"]):
            if results[-1].done():
                break
            with contextlib.suppress(OSError):  # a weight may be in use
                vramp.torch.set_budget(model, budget)
            time.sleep(0.005)
    assert_close_on_a_gpu([result.result() for result in results], [run(reference)] * 40)


@on_the_host
@torch.no_grad()
def test_llama_4_is_bit_identical_on_two_threads():
    sizes = {"intermediate_size": 1024, "intermediate_size_mlp": 64, "num_hidden_layers": 1}
    config = tf.Llama4TextConfig(**DECODER | sizes, num_local_experts=4)
    model, reference = pair(CAUSAL.from_config(config).eval())
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        for length in (1, 5, 32):
            assert_same(model(tokens(1, length)).logits, reference(tokens(1, length)).logits)
    finally:
        torch.set_num_threads(threads)
