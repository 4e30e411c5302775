# SPDX-License-Identifier: MIT
"""Each architecture of transformers, paged, against the ordinary loader."""

import functools
import itertools
import random
import shutil
from tempfile import TemporaryDirectory

import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import architectures
import vramp
from architectures import CHOSEN, EXPERTS, TYPES, has_experts, run, text
from models import DEVICE, assert_same, growth, paged, resident, weight_bytes

# Each keeps its experts in a way of its own.
ALWAYS = ["dbrx", "jetmoe", "llama4_text", "nllb-moe", "switch_transformers"]
SAMPLED, SAMPLED_WITH_EXPERTS = 6, 1


@functools.cache
def selection(config):
    if config.getoption("all_architectures"):
        return TYPES
    if named := config.getoption("architecture"):
        if unknown := set(named) - set(TYPES):
            raise pytest.UsageError(f"transformers has no model type {', '.join(sorted(unknown))}")
        return named
    others = [name for name in TYPES if name not in ALWAYS]
    random.Random(config.getoption("architecture_seed")).shuffle(others)
    routed = itertools.islice(filter(has_experts, others[SAMPLED:]), SAMPLED_WITH_EXPERTS)
    return [*ALWAYS, *others[:SAMPLED], *routed]


def pytest_generate_tests(metafunc):
    # pytest groups tests by a parameter's place in its list, so those with experts go first.
    names = sorted(selection(metafunc.config), key=has_experts, reverse=True)
    if "routed" in metafunc.fixturenames:
        names = list(filter(has_experts, names))
    metafunc.parametrize("architecture", names, indirect=True, scope="module")


@pytest.fixture(scope="module")
def architecture(request, tmp_path_factory):
    name = request.param
    with architectures.offline(), TemporaryDirectory(dir=tmp_path_factory.getbasetemp()) as folder:
        try:
            built = architectures.build(name, folder)
        except architectures.Unfit as error:
            (pytest.fail if name in ALWAYS else pytest.skip)(f"{name}: {error}")
        yield built


@pytest.fixture(params=["default", "eager"])
def routed(request, architecture):
    """A model with experts at half of its size, and the resident one."""
    options = {} if request.param == "default" else {"experts_implementation": request.param}
    reference = resident(architecture.cls, architecture.folder)
    if not (text(reference, 1, 1) and architecture.expert_bytes()):
        pytest.skip("it routes no tokens to experts")
    if options and set(reference.get_experts_implementation().values()) <= {"eager", None}:
        pytest.skip("its experts are always eager")
    return half_and_whole(architecture, **options)


@torch.no_grad()
def called_modules(model, inputs):
    called = set()
    hooks = [m.register_forward_pre_hook(lambda m, _: called.add(m)) for m in model.modules()]
    run(model, inputs)
    for hook in hooks:
        hook.remove()
    return called


def whole_bytes(module):
    """The room for all of a module's own weights, each padded. PyTorch fuses the two named."""
    fused = isinstance(module, (nn.MultiheadAttention, nn.TransformerEncoderLayer))
    weights = [*module.parameters(fused), *module.buffers(fused)]
    return sum(weight.nbytes + 4096 for weight in weights)


def paged_whole(architecture, reference, budget, **options):
    """Below its largest module, a model may run in blocks, which changes the arithmetic."""
    budget = max(budget, *map(whole_bytes, reference.modules()))
    budget += -budget % vramp.Device(DEVICE).info.granularity
    try:
        return paged(architecture.cls, architecture.folder, budget, **options)
    except vramp.torch.BudgetError as error:
        return paged(architecture.cls, architecture.folder, error.smallest_bytes, **options)


def half_and_whole(architecture, **options):
    reference = resident(architecture.cls, architecture.folder, **options)
    return paged_whole(architecture, reference, weight_bytes(reference) // 2, **options), reference


def assert_within_budget(model):
    stats = vramp.torch.stats(model)
    assert 0 < stats.peak_device_bytes <= stats.budget_bytes
    assert stats.leases == 0


@torch.no_grad()
def test_outputs_are_bit_identical(architecture):
    reference = resident(architecture.cls, architecture.folder)
    # The inputs may leave a whole tower out, and they read only a few rows of a table.
    called = called_modules(reference, architecture.inputs)
    used = {p for m in called if not isinstance(m, nn.Embedding) for p in m.parameters(False)}
    used_bytes = sum(parameter.nbytes for parameter in used)
    model = paged_whole(architecture, reference, used_bytes // 2)

    expected = run(reference, architecture.inputs)
    for _ in range(3):
        assert_same(run(model, architecture.inputs), expected)
    assert_within_budget(model)
    stats = vramp.torch.stats(model)
    if stats.budget_bytes >= used_bytes:
        pytest.skip("it is identical, but the least budget holds all that it uses")
    assert stats.evictions > 0


def saved(model, folder):
    model.save_pretrained(folder)
    tensors = {
        name: tensor.clone()
        for file in folder.glob("*.safetensors")
        for name, tensor in load_file(file).items()
    }
    shutil.rmtree(folder)
    return tensors


def test_saving_gives_the_same_tensors(architecture, tmp_path):
    model, reference = half_and_whole(architecture)
    expected = saved(reference, tmp_path / "resident")
    assert expected
    assert_same(saved(model, tmp_path / "paged"), expected)
    stats = vramp.torch.stats(model)
    assert stats.peak_device_bytes <= stats.budget_bytes


@torch.no_grad()
def test_a_token_uploads_only_its_experts(architecture, routed):
    model, reference = routed
    expert_bytes = architecture.expert_bytes()
    if expert_bytes < weight_bytes(reference) / 2:
        pytest.skip("experts are less than half of it")

    def uploaded(token):
        expected = run(reference, token)
        return growth(model, lambda: assert_same(run(model, token), expected))["bytes_uploaded"]

    tokens = [text(reference, 1, 1) for _ in range(6)]
    uploads = list(map(uploaded, tokens))
    # An encoder and a decoder that are tied choose from the same experts.
    tied = len(tokens[0]) == 2 and not reference.config.is_encoder_decoder
    chosen = 2 * CHOSEN if tied else CHOSEN
    # The first passes bring the dense weights too. Whole layers would be half of all experts.
    assert max(uploads[3:]) <= expert_bytes * (chosen + 1) / EXPERTS
    assert sum(uploads) > 0
    assert_within_budget(model)


def gradient(model, inputs):
    """With respect to a shift of what the token tables give, which is before every expert."""
    shift = torch.zeros(architectures.WIDTH, device=model.device, requires_grad=True)

    def shifted(module, arguments, output):
        return output + shift[torch.arange(output.shape[-1]) % len(shift)]

    model.requires_grad_(False)
    for module in model.modules():
        if isinstance(module, nn.Embedding) and module.num_embeddings == architectures.VOCABULARY:
            module.register_forward_hook(shifted)
    outputs = [tensor for tensor in run(model, inputs).values() if tensor.requires_grad]
    return torch.autograd.grad(outputs[0].square().sum(), shift)[0]


def test_backward_through_experts_is_identical(routed):
    model, reference = routed
    inputs = text(reference, 2, 12)
    try:
        expected = gradient(reference, inputs)
    except RuntimeError as error:
        pytest.skip(f"the resident model has no backward: {architectures.describe(error)}")
    assert expected.any()
    assert_same(gradient(model, inputs), expected)
    assert_within_budget(model)
