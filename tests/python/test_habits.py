# SPDX-License-Identifier: MIT
"""What people do with a model besides calling it."""

import copy
import hashlib
import pickle

import pytest
import torch
import transformers as tf
from torch import nn

import vramp
from models import (
    CAUSAL,
    DEVICE,
    SEQ2SEQ,
    WIDTH,
    Chain,
    assert_paged,
    assert_same,
    check,
    generate,
    growth,
    paged,
    pair,
    plain_share,
    resident,
    sample,
    tokens,
    weight_bytes,
)
from vramp.torch import set_budget, stats, summary

peft = pytest.importorskip("peft")


def both(change, folder, auto=CAUSAL, budget="50%", **options):
    """The paged model and the resident one, each after the change. The files stay as they were."""

    def digests():
        return [hashlib.sha256(file.read_bytes()).digest() for file in sorted(folder.iterdir())]

    before, models = digests(), []
    for load in (
        lambda: paged(auto, folder, budget, host_budget="4MiB", **options),
        lambda: resident(auto, folder, **options),
    ):
        torch.manual_seed(1)
        model = load()
        with torch.no_grad():
            for _ in range(3):  # so that some weights are resident
                model(tokens(1, 3))
        models.append(change(model) or model)
    assert digests() == before
    return models


@torch.no_grad()
def assert_equal_within_budgets(model, reference):
    for _ in range(3):
        assert_same(model(tokens(2, 5)).logits, reference(tokens(2, 5)).logits)
    assert_paged(model)
    assert stats(model).peak_host_bytes <= 4 << 20
    set_budget(model, stats(model).budget_bytes)
    outside = [name for name, p in model.named_parameters() if type(p) is nn.Parameter]
    assert [name for name in outside if "lora_" not in name] == []


def lora(model, **options):
    return peft.get_peft_model(
        model,
        peft.LoraConfig(**{"target_modules": "all-linear", "init_lora_weights": False} | options),
    )


def resize(count):
    return lambda model: model.resize_token_embeddings(count) and None


CHANGES = {
    "merge": lambda m: lora(m).merge_and_unload(),
    "safe merge": lambda m: lora(m).merge_and_unload(safe_merge=True),
    "pissa": lambda m: lora(m, init_lora_weights="pissa", target_modules=["q_proj"]).eval(),
    "k-bit preparation": lambda m: peft.prepare_model_for_kbit_training(m),
    "more tokens": resize(1300),
    "load": lambda m: m.load_state_dict({k: v * 2 for k, v in m.state_dict().items()}) and None,
}


@pytest.mark.parametrize("name", ["llama", "tied"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_model_is_the_resident_one_and_stays_in_its_budgets(checkpoint, change, name):
    assert_equal_within_budgets(*both(CHANGES[change], checkpoint(name)))


@pytest.mark.parametrize("change", ["merge", "more tokens"])
def test_a_model_of_experts_can_be_changed_too(checkpoint, change):
    model, reference = both(CHANGES[change], checkpoint("qwen3_moe"))
    assert_equal_within_budgets(model, reference)
    generate(model, input_ids=tokens(1, 1))
    assert growth(model, lambda: model(tokens(1, 1, 5)))["bytes_uploaded"] < weight_bytes(model) / 5


def test_a_tied_model_merges_before_its_first_pass(checkpoint):
    def merged(load):
        torch.manual_seed(1)
        return lora(load(CAUSAL, checkpoint("tied")), target_modules=["q_proj"]).merge_and_unload()

    model = merged(paged)
    assert model.config.tie_word_embeddings
    assert_same(model(tokens(1, 4)).logits, merged(resident)(tokens(1, 4)).logits)


def test_a_model_can_be_resized_in_inference_mode(checkpoint):
    with torch.inference_mode():
        assert_equal_within_budgets(*both(resize(300), checkpoint("llama"), budget="20%"))


@pytest.mark.filterwarnings("ignore:each pass copies")
@pytest.mark.parametrize("budget", ["40%", "100%", "auto"])
@pytest.mark.parametrize("change", ["resize", "assign"])
@pytest.mark.parametrize("holder", ["graph", "state", "optimiser"])
def test_replaced_weights_may_still_be_held(checkpoint, holder, change, budget):
    held = []

    def replace(model):
        hold = {
            "graph": lambda: model(tokens(1, 3)),
            "state": model.state_dict,
            "optimiser": lambda: torch.optim.SGD(model.parameters()),
        }
        held.append(hold[holder]())
        if change == "resize":
            model.resize_token_embeddings(1300)
        else:
            model.load_state_dict({k: v * 2 for k, v in model.state_dict().items()}, assign=True)

    model, reference = both(replace, checkpoint("llama"), budget=budget)
    assert_same(*(generate(each, 3, input_ids=tokens(1, 2)) for each in (model, reference)))
    held.clear()
    assert_same(*(generate(each, 3, input_ids=tokens(1, 2)) for each in (model, reference)))
    assert "Copied" not in summary(model)


@torch.no_grad()
def test_a_weight_is_copied_only_while_views_leave_it_no_room():
    model, reference = pair(Chain(8), "100%")
    views, cache = model.state_dict(), vramp.torch.cache_of(model)
    other, other_reference = pair(Chain(2), cache=cache)
    with pytest.warns(UserWarning, match="views or graphs"):
        check(other, other_reference)
    del views
    check(other, other_reference)
    assert "Copied" not in summary(other)
    check(model, reference)


def test_the_summary_forgets_modules_that_were_taken_out():
    model, _ = pair(Chain())
    del model.layers[8:]
    assert "A pass uploads 0 B" in summary(model)


def test_rwkv_rescales_its_weights(tmp_path):
    config = tf.RwkvConfig(vocab_size=256, hidden_size=WIDTH, num_hidden_layers=4, rescale_every=2)
    CAUSAL.from_config(config).save_pretrained(tmp_path)
    model, reference = both(lambda m: m.train()(tokens(1, 2)) and m.eval(), tmp_path)
    assert_equal_within_budgets(model, reference)


def train(model, steps=3, **inputs):
    optimiser = torch.optim.SGD([p for p in model.parameters() if p.requires_grad], 0.05)
    losses = []
    for _ in range(steps):
        loss = model(input_ids=tokens(1, 6), **inputs or {"labels": tokens(1, 6)}).loss
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        losses.append(loss.item())
    assert len(set(losses)) == steps
    return losses


@pytest.mark.parametrize("checkpointing", [False, True])
@pytest.mark.parametrize("name", ["llama", "qwen3_moe"])
def test_lora_on_all_linear_layers_trains_alike(checkpoint, name, checkpointing):
    model, reference = both(lambda m: lora(m).train(), checkpoint(name))
    for each in (model, reference) if checkpointing else ():
        each.gradient_checkpointing_enable()
    assert train(model, 4) == pytest.approx(
        train(reference, 4), rel=0 if DEVICE == "host" else 0.02
    )
    assert_paged(model)


def test_the_budget_follows_experts_that_adapters_read_whole(checkpoint):
    model = lora(paged(CAUSAL, checkpoint("qwen3_moe"), "70%"))
    size = weight_bytes(model.base_model.model.model)

    def pooled():
        return int(summary(model).splitlines()[4].split()[1])

    def uploaded():
        generate(model, 8, input_ids=tokens(1, 1))
        counts = growth(model, lambda: [model(tokens(1, 1, seed)) for seed in range(8)])
        return counts["bytes_uploaded"] / 8 / size

    assert uploaded() < 0.65
    assert pooled() < 2
    model = model.unload()
    assert uploaded() < 0.15
    assert pooled() >= 8


@pytest.mark.parametrize("adapt", [False, True])
def test_a_new_head_is_a_plain_parameter(checkpoint, adapt, tmp_path):
    def prepare(model):
        model.model.requires_grad_(False)
        return lora(model, task_type="SEQ_CLS", target_modules=["q_proj"]) if adapt else model

    classifier = tf.AutoModelForSequenceClassification
    models = both(prepare, checkpoint("llama"), classifier, num_labels=3)
    assert all(type(p) is nn.Parameter for p in models[0].parameters() if p.requires_grad)
    label = tokens(1, 1)[0] % 3
    assert train(models[0], labels=label) == train(models[1], labels=label)


def test_adapters_from_before_the_paging_stay_plain(checkpoint):
    model, reference = pair(lora(resident(CAUSAL, checkpoint("llama")), target_modules=["q_proj"]))
    assert {type(p) for p in model.parameters() if p.requires_grad} == {nn.Parameter}
    assert train(model) == train(reference)
    assert_paged(model)


@pytest.mark.parametrize("name", ["llama", "tied"])
def test_kept_weights_are_plain_parameters(checkpoint, name, tmp_path):
    keep = ["lm_head", "layers.1", "layers.*.input_layernorm.weight"]
    model = paged(CAUSAL, checkpoint(name), keep=keep, scratch=tmp_path / "missing")
    reference = resident(CAUSAL, checkpoint(name))
    plain = {
        n for n, p in model.named_parameters(remove_duplicate=False) if type(p) is nn.Parameter
    }
    assert plain == {
        n
        for n, _ in model.named_parameters(remove_duplicate=False)
        if "lm_head" in n or ".1." in n or "input_" in n or (name == "tied" and "embed" in n)
    }
    for each in (model, reference):
        for key, parameter in each.named_parameters():
            parameter.requires_grad_(key in plain)
    assert train(model) == train(reference)


def test_keep_names_what_it_cannot_find():
    for keep, reason in ((["layers.1", "layer"], "keep has 'layer'"), (["layers"], "none is left")):
        with pytest.raises(ValueError, match=reason):
            vramp.torch.offload(Chain(2), device=DEVICE, keep=keep)


def per_sample_gradients(model, x):
    def loss(parameters, one):
        return torch.func.functional_call(model, parameters, one).sum()

    bias = {"layers.0.bias": model.layers[0].bias.detach().clone()}
    return torch.func.vmap(torch.func.grad(loss), (None, 0))(bias, x)


TRANSFORMS = {
    "vmap": lambda m, x: torch.func.vmap(m)(x),
    "grad": lambda m, x: torch.func.grad(lambda x: m(x).sum())(x),
    "jvp": lambda m, x: torch.func.jvp(m, (x,), (x,)),
    "jacrev": lambda m, x: torch.func.jacrev(lambda x: m(x)[0, 0, :3])(x),
    "per sample": per_sample_gradients,
}


@pytest.mark.parametrize("budget", ["50%", "auto"])
@pytest.mark.parametrize("transform", TRANSFORMS)
def test_function_transforms_work_on_every_call(transform, budget):
    model, reference = pair(Chain(8).requires_grad_(False), budget)
    for x in (sample() for _ in range(4)):
        assert_same(*(TRANSFORMS[transform](module, x) for module in (model, reference)))
    assert plain_share(model) > 0


def is_all_prefetched(model, work):
    growth(model, lambda: [work() for _ in range(4)])
    counts = growth(model, lambda: [work() for _ in range(8)])
    share = counts["bytes_uploaded"] / 8 / weight_bytes(model)
    return counts["misses"] == counts["misses_prefetched"] > 0 and share < 0.7


@pytest.mark.parametrize("way", ["body", "body and head", "layers", "whole and then body"])
def test_calls_to_children_prefetch(checkpoint, way):
    model = paged(CAUSAL, checkpoint("llama"))
    states = sample(1, 2, WIDTH).to(model.dtype)
    angles = model.model.rotary_emb(states, tokens(1, 2))
    if way == "whole and then body":
        assert is_all_prefetched(model, lambda: model(tokens(1, 2)))
    work = {
        "body and head": lambda: model.lm_head(model.model(tokens(1, 2))[0]),
        "layers": lambda: [
            layer(states, position_embeddings=angles) for layer in model.model.layers
        ],
    }.get(way, lambda: model.model(tokens(1, 2)))
    with torch.no_grad():
        work(), work()
    assert is_all_prefetched(model, work)


def test_an_encoder_that_runs_once_is_no_part_of_the_order(checkpoint):
    model = paged(SEQ2SEQ, checkpoint("t5"), "40%")
    generate(model, 3, input_ids=tokens(1, 4))
    assert plain_share(model.encoder.block) == 0
    assert plain_share(model.decoder.block) > 0.4


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
@torch.no_grad()
def test_a_copy_of_a_child_is_a_plain_module_of_its_own(duplicate):
    model, reference = pair(nn.Sequential(Chain(4), Chain(4)))
    child, expected = duplicate(model[1]), duplicate(reference[1])
    for module in (child, expected):
        module.layers[0].weight.neg_()
    check(child, expected)
    check(model, reference)
    assert plain_share(child) == 1


def test_a_model_that_nothing_else_refers_to_generates(checkpoint):
    options = {"input_ids": tokens(1, 3), "max_new_tokens": 2}
    actual = paged(CAUSAL, checkpoint("llama"), "auto").generate(**options)
    assert_same(actual, resident(CAUSAL, checkpoint("llama")).generate(**options))


def test_a_paged_scalar_takes_a_format():
    module = Chain(8)
    module.temperature = nn.Parameter(torch.tensor(2.5))
    model, _ = pair(module)
    assert f"{model.temperature.detach():.2f} {model.layers[0].bias}".startswith("2.50 Paged")


def test_the_summary_accounts_for_every_byte_and_gives_remedies(checkpoint):
    model = paged(CAUSAL, checkpoint("qwen3_moe"), "12%", keep=["lm_head"], host_budget=0)
    assert "until the second has begun" in summary(model)
    generate(model, input_ids=tokens(1, 1))
    text = summary(model)
    rows = {line[:10].strip(): line[10:].split() for line in text.splitlines()[2:6]}
    assert list(rows) == ["resident", "streamed", "pooled", "not paged"]
    sizes = {name: vramp.parse_size("".join(row[1:3])) for name, row in rows.items()}
    assert min(sizes.values()) > 0
    assert sum(sizes.values()) == pytest.approx(weight_bytes(model), rel=0.02)
    assert sizes["pooled"] == pytest.approx(
        4 * weight_bytes(model.model.layers[0].mlp.experts), rel=0.02
    )
    assert "host_budget=" in text
    assert repr(text) == text

    set_budget(model, text.partition("With budget='")[2].partition("'")[0])
    assert "A pass uploads 0 B" in summary(model)
    assert "budget=" not in summary(model)


def test_the_summary_tells_of_a_graph_that_keeps_weights_from_being_plain():
    model, _ = pair(Chain())
    outputs = [model(sample()) for _ in range(3)]
    assert "torch.no_grad()" in summary(model)
    del outputs
    model(sample())
    assert "torch.no_grad()" not in summary(model)


def test_loading_shows_progress_unless_transformers_is_told_not_to(checkpoint, capsys, monkeypatch):
    for is_shown in (True, False):
        monkeypatch.setattr(tf.utils.logging, "_tqdm_active", is_shown)
        paged(CAUSAL, checkpoint("llama"), "100%", dtype=torch.float32)
        shown = capsys.readouterr().err
        assert ("Converting weights: 100%" in shown, "Uploading weights: 100%" in shown) == (
            is_shown,
        ) * 2
