# SPDX-License-Identifier: MIT
"""budget="auto" against a limit: RLIMIT_DATA on the host, and a tensor that fills a GPU."""

import contextlib
import copy
import ctypes
import gc
import re
import resource
import threading
import time
import weakref
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.overrides import has_torch_function

import vramp
from models import (
    DEVICE,
    MODELS,
    TORCH_DEVICE,
    WIDTH,
    Chain,
    assert_same,
    check,
    generate,
    on_the_host,
    pair,
    plain_share,
    resident,
    sample,
    tokens,
    weight_bytes,
)
from vramp.torch import set_budget, stats, summary

# The model has 32 of these.
UNIT = (4 if DEVICE == "host" else 64) << 20
SIDE = int((UNIT // 4) ** 0.5)
M_MMAP_THRESHOLD = -3


def units(count):
    return torch.empty(int(count * UNIT), dtype=torch.uint8, device=TORCH_DEVICE)


def data_bytes():
    return int(re.findall(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[0]) << 10


@contextlib.contextmanager
def only_free(count):
    if DEVICE != "host":
        torch.cuda.empty_cache()
        _filler = units(torch.cuda.mem_get_info()[0] / UNIT - count)
        yield
        return
    # What is freed must go back to the system, and what glibc has kept so far must not count.
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(M_MMAP_THRESHOLD, UNIT // 8)
    _fillers, used = [], data_bytes()
    while data_bytes() < used + UNIT:
        _fillers.append(units(1 / 4))
    before = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (data_bytes() + count * UNIT, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)
        mallopt(M_MMAP_THRESHOLD, 32 << 20)


class Hungry(nn.Module):
    """Halfway through, it needs one unit for each row of its input, and has changed its state."""

    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.Linear(SIDE, SIDE, bias=False) for _ in range(32))
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        for number, layer in enumerate(self.layers):
            x = x + layer(x).tanh()
            if number == 16:
                x = x + x[:, :1].repeat(1, UNIT // 4)[:, -1:]
        return x


@pytest.fixture(autouse=True)
def alone():
    """An earlier test's model would share the memory, and might be the one to give some back."""
    gc.collect()


@pytest.fixture(scope="module")
def weights():
    return Hungry().requires_grad_(False).state_dict()


@pytest.fixture
def hungry(weights):
    """Gives the model to page, and inputs with the resident model's outputs, by their length."""
    with torch.device("meta"):
        module = Hungry().requires_grad_(False)
    module.load_state_dict({k: v.to(TORCH_DEVICE) for k, v in weights.items()}, assign=True)
    with torch.no_grad():
        cases = {rows: (x := sample(rows, SIDE), module(x)) for rows in (1, 32)}
    module.load_state_dict({k: v.clone() for k, v in weights.items()}, assign=True)
    module.calls = 0
    return module, cases


@contextlib.contextmanager
def automatic(hungry, memory):
    """With so much for the budget and for PyTorch, whatever the cache's threads have taken."""
    model, cases = hungry
    vramp.torch.offload(model, UNIT, device=DEVICE, host_budget=0)
    run(model, cases[1])
    with only_free(memory - 1):
        set_budget(model, "auto")
        yield model, cases


def budget(model):
    return stats(model).budget_bytes / UNIT


def run(model, case, passes=1):
    for _ in range(passes):
        with torch.no_grad():
            assert_same(model(case[0]), case[1])


def test_it_is_the_default_and_takes_no_more_than_the_model():
    model, reference = pair(Chain(), None)
    check(model, reference)
    assert plain_share(model) == 1
    assert stats(model).budget_bytes < 1.05 * 32 * WIDTH * WIDTH * 4 + (2 << 20)
    assert "(auto)" in summary(model)


def test_it_takes_what_is_free_less_a_reserve(hungry):
    model, cases = hungry
    with only_free(40):
        vramp.torch.offload(model, device=DEVICE)
        assert 8 < budget(model) <= 30
        run(model, cases[1], 3)


@pytest.mark.parametrize("free", [40, 56])
def test_a_long_prompt_gets_memory_back_and_short_ones_return_it(hungry, free):
    with automatic(hungry, free) as (model, cases):
        first = budget(model)
        assert free / 2 < first <= min(free * 0.8, 32)
        for _ in range(2):
            run(model, cases[1], 3)
            assert budget(model) > first - 6
            run(model, cases[32])
            assert (least := budget(model)) < free - 32
            run(model, cases[32], 4)
            assert budget(model) <= least
            run(model, cases[1], 12)
    assert model.calls == 1 + 2 * 20
    assert budget(model) > first - 6


def test_a_fixed_budget_does_run_out_there(hungry):
    with automatic(hungry, 40) as (model, cases):
        set_budget(model, 24 * UNIT)
        with pytest.raises(RuntimeError, match="memory"):
            run(model, cases[32])
        set_budget(model, "auto")
        run(model, cases[32])
        set_budget(model, 4 * UNIT)
        run(model, cases[1], 8)
    assert budget(model) == 4


def test_memory_that_is_held_between_passes_is_made_up_for(hungry):
    with automatic(hungry, 56) as (model, cases):
        held = []  # as a KV cache grows
        for _ in range(10):
            held.append(units(4))
            run(model, cases[1])
        assert budget(model) < 16
        held.clear()
        run(model, cases[1], 8)
    assert budget(model) > 26


def test_what_can_never_fit_is_still_an_error_and_the_budget_recovers(hungry):
    with automatic(hungry, 48) as (model, cases):
        with pytest.raises(RuntimeError, match="memory"):
            model(sample(64, SIDE))
        run(model, cases[1], 6)
    assert budget(model) > 24


def test_training_gets_memory_back_though_autograd_saves_the_weights(hungry):
    with automatic(hungry, 56) as (model, cases):
        run(model, cases[1], 2)
        x = cases[32][0].clone().requires_grad_()
        assert_same(y := model(x), cases[32][1])
        y.sum().backward()
    assert x.grad.isfinite().all()


@on_the_host
def test_memory_that_would_be_granted_but_is_not_there_is_given_back_first(hungry, monkeypatch):
    """As in a cgroup, which kills the process instead of refusing."""
    model, cases = hungry
    arena = [lambda: 0]
    monkeypatch.setattr("vramp.torch.auto.available_memory", lambda: 64 * UNIT - arena[0]())
    vramp.torch.offload(model, device=DEVICE)
    arena[0], seen = lambda: stats(model).budget_bytes, []
    model.layers[16].register_forward_hook(lambda *_: seen.append(budget(model)))
    run(model, cases[1])
    run(model, cases[32])
    assert seen[0] == 32
    assert seen[1] < 64 - 32


def test_two_models_make_way_for_each_other(hungry):
    other = copy.deepcopy(hungry[0])
    with automatic(hungry, 72) as (model, cases):
        vramp.torch.offload(other, device=DEVICE, host_budget=0)
        assert abs(budget(model) - budget(other)) < 4
        run(other, cases[32])
        run(model, cases[32])


class Failing(torch.utils._python_dispatch.TorchDispatchMode):
    """Some calls of those operators run out of memory."""

    def __init__(self, names, turns):
        super().__init__()
        self.names, self.turns, self.calls = names, turns, 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.overloadpacket.__name__ in self.names:
            self.calls += 1
            if self.calls in self.turns:
                raise torch.OutOfMemoryError("CUDA out of memory")
        return func(*args, **kwargs or {})


def loaded(checkpoint, name):
    """With no reserve, so that it gives back only a little each time."""
    model = vramp.torch.from_pretrained(MODELS[name][0], checkpoint(name), device=DEVICE)
    model._vramp.pager.auto.reserve = 0
    return model, resident(MODELS[name][0], checkpoint(name))


@pytest.mark.parametrize("name", ["llama", "t5", "qwen3_moe"])
def test_any_call_may_run_out_of_memory_and_the_output_is_the_same(checkpoint, name):
    for failing in (Failing(("mm", "bmm", "_grouped_mm"), (3, 12, 19)), Failing(("argmax",), (1,))):
        model, reference = loaded(checkpoint, name)
        whole = budget(model)
        with failing:
            actual = generate(model, 1, input_ids=tokens(2, 9))
        assert budget(model) < whole
        assert_same(actual, generate(reference, 1, input_ids=tokens(2, 9)))


def test_a_call_that_is_made_again_saves_its_tensors_once(checkpoint):
    models = loaded(checkpoint, "llama")
    for model, turns in zip(models, [(3, 9), ()], strict=True):
        model.requires_grad_(False).train().model.embed_tokens.requires_grad_()
        model.gradient_checkpointing_enable({"use_reentrant": False})
        with Failing(("mm",), turns):
            loss = model(tokens(2, 9), labels=tokens(2, 9)).loss
        loss.backward()
    assert "A pass uploads 0 B" not in summary(models[0])
    torch.testing.assert_close(*(model.model.embed_tokens.weight.grad for model in models))


def test_an_error_that_reaches_the_program_leaves_no_cycle():
    model, _ = pair(Chain(4), "auto")
    cache = weakref.ref(vramp.torch.cache_of(model))
    gc.disable()
    try:
        with contextlib.suppress(torch.OutOfMemoryError), Failing(("addmm",), range(999)):
            model(sample())
        assert stats(model).budget_bytes < weight_bytes(model)
        del model
        assert cache() is None
    finally:
        gc.enable()


def test_two_models_that_lack_memory_may_run_on_two_threads(monkeypatch):
    pairs = [pair(Chain(), "auto") for _ in range(2)]
    monkeypatch.setattr("vramp.torch.auto.free_memory", lambda _: time.sleep(0.001) or 0)
    monkeypatch.setattr("vramp.torch.auto.AutoBudget._cached", lambda _: 0)
    done = []
    for each in pairs:
        work = lambda each=each: done.append(check(*each, passes=15))  # noqa: E731
        threading.Thread(target=work, daemon=True).start()
    deadline = time.monotonic() + 120
    while len(done) < 2 and time.monotonic() < deadline:
        time.sleep(0.01)
    assert len(done) == 2


def test_weights_that_are_trained_stay_resident(hungry):
    with automatic(hungry, 56) as (model, cases):
        trained = model.train().layers[0].weight.requires_grad_()
        model(cases[1][0]).sum().backward()
        assert [p for p in model.parameters() if type(p) is nn.Parameter] == [trained]


@torch.no_grad()
def test_only_a_pass_just_like_an_earlier_one_goes_unguarded(checkpoint):
    model, reference = loaded(checkpoint, "llama")
    modes = []
    model.lm_head.register_forward_hook(lambda *_: modes.append(has_torch_function((None,))))
    generate(model, 5, input_ids=tokens(1, 9))
    assert modes == [True, True, False, False, False]
    model(tokens(1, 9), logits_to_keep=1)
    with Failing(("mm",), (5,)):
        assert_same(model(tokens(1, 9)).logits, reference(tokens(1, 9)).logits)


def test_training_does_not_pin_and_unpin_the_weights_in_every_step(hungry):
    with automatic(hungry, 56) as (model, cases):
        for _ in range(2):
            model(cases[1][0].clone().requires_grad_()).sum().backward()
            assert (plain_share(model), stats(model).device_pinned_bytes) == (0, 0)
        run(model, cases[1])
        assert plain_share(model) == 1


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_fused_modules_stay_fused(mode):
    layer = nn.TransformerEncoderLayer(WIDTH, 4, WIDTH, batch_first=True)
    model, reference = pair(nn.TransformerEncoder(layer, 2).eval(), "auto")
    x, mask = sample(), torch.tensor([[0, 0, 0, 1, 1], [0] * 5], device=TORCH_DEVICE).bool()
    with mode():
        assert_same(*(module(x, src_key_padding_mask=mask) for module in (model, reference)))


def test_a_decoder_gets_memory_and_the_denoiser_gets_it_back(hungry):
    denoiser, cases = hungry
    decoder = Hungry().requires_grad_(False)
    decoder.layers = nn.ModuleList([nn.Tanh()] * 17 + [nn.Linear(SIDE, SIDE, bias=False)])
    with torch.no_grad():
        large = cases[32][0], decoder.to(TORCH_DEVICE)(cases[32][0])
    with automatic(hungry, 56):
        vramp.torch.offload(decoder, cache=vramp.torch.cache_of(denoiser))
        first = budget(denoiser)
        for _ in range(3):
            run(denoiser, cases[1], 3)
            assert budget(denoiser) > first - 6
            run(decoder, large)
            assert budget(denoiser) < 56 - 32


def test_eager_passes_are_still_guarded_after_a_compiled_one(hungry):
    torch.compiler.reset()
    model, cases = hungry
    vramp.torch.offload(model, UNIT, device=DEVICE, host_budget=0)
    run(torch.compile(model, backend="eager"), cases[1])
    with only_free(39):
        set_budget(model, "auto")
        run(model, cases[1], passes=2)
        before = budget(model)
        run(model, cases[32])
        assert budget(model) < before
