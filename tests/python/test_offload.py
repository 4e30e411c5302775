# SPDX-License-Identifier: MIT
"""Paging plain PyTorch modules."""

import copy
import gc
import inspect
import io
import pickle
import random
import signal
import threading
import time
import weakref

import pytest
import torch
from torch import nn

import vramp
from models import (
    DEVICE,
    TORCH_DEVICE,
    WIDTH,
    Chain,
    assert_paged,
    assert_same,
    check,
    growth,
    pair,
    plain_share,
    sample,
    weight_bytes,
)
from support import fake_cuda, python
from vramp.torch import BudgetError, cache_of, offload, set_budget, stats
from vramp.torch.tensor import PagedTensor


class Nosy(Chain):
    """Reads its children's weights itself, four at a time."""

    def forward(self, x):
        for start in range(0, len(self.layers), 4):
            x = x @ torch.stack([layer.weight.T for layer in self.layers[start : start + 4]]).sum(0)
        return x


def test_after_one_pass_it_prefetches_and_leaves_resident_weights_alone():
    model, reference = pair(Chain())
    parameters = list(model.parameters())
    check(model, reference)
    counts = growth(model, lambda: check(model, reference, passes=4))
    assert_paged(model)
    assert counts["misses_prefetched"] == counts["misses"] > 0
    assert counts["hits"] + counts["misses"] == 4 * len(parameters)
    assert 0.38 < plain_share(model) < 0.5
    assert counts["bytes_uploaded"] / 4 < 0.65 * weight_bytes(model)
    assert all(old is new for old, new in zip(parameters, model.parameters(), strict=True))


def test_a_wrapper_that_calls_forward_itself_still_teaches_the_order():
    model, reference = pair(Chain())
    check(model.forward, reference)
    assert plain_share(model) > 0.38
    assert list(inspect.signature(model.forward).parameters) == ["x", "order"]


def test_weights_become_resident_once_no_graph_refers_to_them():
    model, reference = pair(Chain())
    outputs = [model(sample()) for _ in range(3)]
    assert plain_share(model) == 0
    del outputs
    check(model, reference)
    assert plain_share(model) > 0.38


def test_a_full_budget_leaves_a_plain_model():
    model, reference = pair(Chain(), "100%")
    assert plain_share(model) == 1
    check(model, reference)
    assert (stats(model).evictions, stats(model).bytes_uploaded) == (0, weight_bytes(model))


def test_any_departure_from_the_order_gives_the_right_answer():
    model, reference = pair(Chain(), "30%")
    choose = random.Random(0)
    for _ in range(30):
        order = choose.choices(range(32), k=choose.randint(1, 40))
        check(model, reference, sample(), order, passes=choose.randint(1, 5))
    assert_paged(model)


def test_a_lasting_departure_becomes_the_order():
    model, reference = pair(Chain(), "40%")
    check(model, reference, sample(), range(16))
    check(model, reference, sample(), range(16, 32), passes=6)
    assert plain_share(model.layers[:16]) == 0
    assert plain_share(model.layers[16:]) > 0.5


def test_a_parent_may_read_its_childrens_weights():
    check(*pair(Nosy()))


def test_an_operator_that_needs_more_than_a_module_says_how_much():
    model, reference = pair(Nosy(), "8%")
    with pytest.raises(BudgetError) as caught:
        model(sample())
    set_budget(model, caught.value.smallest_bytes)
    check(model, reference)


def encoder():
    layer = nn.TransformerEncoderLayer(WIDTH, 4, WIDTH, batch_first=True)
    return nn.TransformerEncoder(layer, 6, enable_nested_tensor=False)


def convolutions():
    blocks = [(nn.Conv2d(WIDTH, WIDTH, 3, padding=1), nn.BatchNorm2d(WIDTH)) for _ in range(6)]
    return nn.Sequential(*sum(blocks, ())).to(memory_format=torch.channels_last)


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(nn.LSTM(WIDTH, WIDTH) for _ in range(6))

    def forward(self, x):
        for layer in self.layers:
            x, _ = layer(x)
        return x


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode, torch.enable_grad])
@pytest.mark.parametrize("build", [Chain, encoder, convolutions, Recurrent])
def test_torchs_own_modules_take_the_same_kernels(build, mode):
    model, reference = pair(build().eval())
    # A slice, since matmul treats one differently if the weight requires a gradient.
    x = sample(2, WIDTH, 6, 6) if build is convolutions else sample(3, 9, WIDTH)[:, -4:]
    with mode():
        for _ in range(3):
            assert_same(model(x), reference(x))
    assert_paged(model)


@pytest.mark.parametrize("mode", [torch.inference_mode, torch.enable_grad])
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("cell", [nn.LSTM, nn.GRU, nn.RNN])
def test_cudnn_is_given_a_first_weight_that_has_memory(cell, packed, mode, monkeypatch):
    """With a GPU the call fails otherwise. On the host, a copy of that weight is what shows."""
    model, reference = pair(nn.ModuleList(cell(WIDTH, WIDTH) for _ in range(3)))
    copied, clone = [], PagedTensor.clone
    monkeypatch.setattr("torch.backends.cudnn.is_acceptable", lambda _: True)
    monkeypatch.setattr(PagedTensor, "clone", lambda w: copied.append(w) or clone(w))
    x = sample(4, 2, WIDTH)
    x = nn.utils.rnn.pack_padded_sequence(x, [4, 2]) if packed else x
    with mode():
        outputs = [
            module[0](x)[0].data if packed else module[0](x)[0] for module in (model, reference)
        ]
    torch.testing.assert_close(*outputs)
    assert list(map(id, copied)) == [id(model[0].weight_ih_l0)]
    if mode is torch.enable_grad:
        for output in outputs:
            output.sum().backward()
        torch.testing.assert_close(model[0].weight_ih_l0.grad, reference[0].weight_ih_l0.grad)


def test_odd_parameters_are_paged_too():
    values = {
        "empty": torch.zeros(0, 3),
        "scalar": torch.tensor(2.5),
        "gaps": torch.randn(8, 8)[::2, 1:],
        "expanded": torch.randn(1, 4).expand(3, 4),
        "transposed": torch.randn(5, 3).T,
        "flags": torch.rand(7) > 0.5,
        "complex": torch.randn(4, dtype=torch.complex128).conj(),
        "eighth": torch.randn(WIDTH, 4 * WIDTH).to(torch.float8_e4m3fn),
        "padding": torch.randn(WIDTH, WIDTH),
    }
    model = nn.ParameterDict({k: nn.Parameter(v, requires_grad=False) for k, v in values.items()})
    offload(model, "70%", device=DEVICE)
    for name, value in values.items():
        assert model[name].tolist() == value.resolve_conj().tolist()
    assert_same(model["complex"].conj().imag.cpu(), values["complex"].conj().imag)
    for budget, share in (("100%", 1), ("70%", 0)):
        set_budget(model, budget)
        assert plain_share(model) == share


def test_a_view_stays_right_and_holds_nothing():
    model, reference = pair(Chain())
    views = [layer.weight[3:].T.detach() for layer in model.layers]
    check(model, reference)
    assert stats(model).leases == 0
    assert_same(views, [layer.weight[3:].T.detach() for layer in reference.layers])


def test_a_view_of_a_resident_weight_outlives_the_model():
    model, reference = pair(Chain(), "100%")
    view, cache = model.layers[0].weight.detach()[1], cache_of(model)
    del model
    other, other_reference = pair(Chain(), cache=cache)
    check(other, other_reference)
    assert_same(view, reference.layers[0].weight.detach()[1])


@pytest.mark.parametrize("frozen", [True, False])
def test_backward_gives_the_resident_gradients(frozen):
    model, reference = pair(Chain().requires_grad_(not frozen), "30%")
    for _ in range(4):
        x = sample()
        inputs = [x.clone().requires_grad_() for _ in range(2)]
        model(inputs[0]).square().sum().backward()
        reference(inputs[1]).square().sum().backward()
        assert_same(inputs[0].grad, inputs[1].grad)
        assert_same(*([p.grad for p in m.parameters()] for m in (model, reference)))
    assert_paged(model)
    assert plain_share(model) > 0


def test_a_graph_survives_later_passes_and_a_new_budget():
    model, reference = pair(Chain())
    x = sample().requires_grad_()
    loss = model(x).sum()
    check(model, reference)
    set_budget(model, "20%")
    assert_same(torch.autograd.grad(loss, x), torch.autograd.grad(reference(x).sum(), x))


def test_it_cannot_be_copied_by_accident():
    model, reference = pair(Chain())
    with pytest.raises(TypeError, match="state_dict"):
        copy.deepcopy(model)
    with pytest.raises(RuntimeError, match="no address"):
        model.layers[0].weight.data_ptr()
    check(model, reference)


def test_the_state_dict_can_be_saved():
    model, reference = pair(Chain())
    check(model, reference)
    file = io.BytesIO()
    torch.save(model.state_dict(), file)
    file.seek(0)
    assert_same(torch.load(file, TORCH_DEVICE), reference.state_dict())
    for parameter in model.parameters():
        assert_same(pickle.loads(pickle.dumps(parameter)), parameter)


def test_two_models_share_a_budget():
    first, first_reference = pair(Chain())
    check(first, first_reference)
    second, second_reference = pair(Chain(), cache=cache_of(first))
    for _ in range(5):
        check(first, first_reference, passes=1)
        check(second, second_reference, passes=1)
    assert_paged(second)
    assert stats(second).budget_bytes <= weight_bytes(first) / 2
    assert min(plain_share(first), plain_share(second)) > 0.1

    del first
    check(second, second_reference)
    assert plain_share(second) > 0.38
    assert stats(second).pages == len(list(second.parameters()))


def test_a_weight_may_be_tied_across_models():
    first, second = Chain(), Chain()
    second.layers[0] = first.layers[0]
    pairs = [pair(module) for module in (first, second)]
    for model, reference in pairs:
        check(model, reference)
        assert_paged(model)


def test_deleting_a_model_closes_its_cache_without_the_collector():
    model, reference = pair(Chain())
    check(model, reference)
    cache = weakref.ref(cache_of(model))
    gc.disable()
    try:
        del model
        assert cache() is None
    finally:
        gc.enable()


def test_the_budget_can_change():
    model, reference = pair(Chain())
    for budget, least, most in (("100%", 1, 1), ("25%", 0.1, 0.25), ("75%", 0.6, 0.75)):
        set_budget(model, budget)
        check(model, reference)
        assert least <= plain_share(model) <= most


def test_threads_may_share_a_model():
    model, reference = pair(Chain())
    x = sample()
    results = []

    @torch.no_grad()
    def work():
        results.extend([model(x) for _ in range(6)])

    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert_same(results, [reference(x)] * 18)


def test_an_error_in_an_operator_holds_nothing():
    model, _ = pair(Chain())
    with pytest.raises(RuntimeError, match="shapes") as kept:
        model(sample(2, 3))
    assert kept.tb
    assert stats(model).leases == 0


@pytest.mark.parametrize("records", [True, False])
def test_ctrl_c_at_any_moment_leaks_no_lease(monkeypatch, records):
    # Python drops an interrupt that lands in a finaliser. pytest would keep it, with every frame.
    monkeypatch.setattr("sys.unraisablehook", lambda _: None)
    gc.collect()
    model, reference = pair(Chain().requires_grad_(False))
    check(model, reference)
    choose, x, interrupts = random.Random(0), sample(), []
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        torch.set_grad_enabled(records)
        for _ in range(200):
            try:
                signal.setitimer(signal.ITIMER_REAL, choose.uniform(1e-4, 2e-3))
                while signal.getitimer(signal.ITIMER_REAL)[0]:
                    model(x)
                time.sleep(0.01)
            except KeyboardInterrupt as interrupt:
                interrupts.append(interrupt)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
        torch.set_grad_enabled(True)
    assert len(interrupts) > 100
    assert stats(model).leases == 0
    check(model, reference)


def test_a_budget_too_small_says_the_smallest_and_changes_nothing():
    module = Chain()
    with pytest.raises(BudgetError, match=r"layers\.\d+: the smallest that works is \d+") as caught:
        offload(module, 1000, device=DEVICE)
    smallest = caught.value.smallest_bytes
    with pytest.raises(BudgetError):
        offload(module, smallest - 1, device=DEVICE)
    with pytest.raises(BudgetError):
        offload(module, cache=vramp.Cache(DEVICE, smallest - 1))
    check(*pair(module, smallest))


def test_what_cannot_be_paged_is_refused():
    for module, reason in (
        (nn.Linear(2, 2, device="meta"), "no values"),
        (nn.LazyLinear(2), "no values"),
        (nn.ReLU(), "no parameters"),
        (nn.ParameterList([torch.eye(3).to_sparse()]), "sparse"),
        (pair(Chain())[0], "paged already"),
    ):
        with pytest.raises(ValueError, match=reason):
            offload(module, "1GB", device=DEVICE)
    with pytest.raises(TypeError, match="budgets already"):
        offload(Chain(), "50%", cache=vramp.Cache(DEVICE))
    with pytest.raises(ValueError, match="not paged"):
        stats(Chain())


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_default_host_budget_is_a_share_of_what_is_available(ranks, monkeypatch):
    available = 4 << 20 if DEVICE == "host" else 32 << 20
    monkeypatch.setattr("vramp.torch.placement.available_memory", lambda: available)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", str(ranks))
    monkeypatch.setattr(vramp.Device, "shares_memory", False)
    model, reference = pair(Chain(), "20%")
    check(model, reference)
    assert stats(model).host_budget_bytes == available // 2 // ranks


AUTO = """
import os, torch, vramp.torch
torch.cuda.is_available = lambda: False
for os.environ["CUDA_VISIBLE_DEVICES"] in {}:
    try:
        print(vramp.torch.cache_of(vramp.torch.offload(torch.nn.Linear(9, 9), "4MiB")).device.name)
    except (OSError, RuntimeError) as error:
        print(error)
"""


def test_a_gpu_that_pytorch_cannot_use_is_an_error_by_default():
    assert "cannot use 'cuda:0'" in python(AUTO.format(["0"]), **fake_cuda())


def test_a_broken_gpu_is_an_error_and_only_no_gpu_gets_the_host():
    environment = fake_cuda(FAKE_CUDA_FAIL="cuInit:0:803")  # the driver and its module differ
    broken, none = python(AUTO.format(["0", ""]), **environment).splitlines()
    assert "reboot" in broken
    assert none == "host"
