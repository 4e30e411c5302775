# SPDX-License-Identifier: MIT
"""A layer's streamed weights are leased in one call, whatever the layer then does."""

import copy
import functools
import gc
import linecache
import pickle
import random
import subprocess
import sys
import threading

import pytest
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

import vramp
from models import (
    DEVICE,
    TORCH_DEVICE,
    WIDTH,
    assert_paged,
    assert_same,
    check,
    growth,
    on_the_host,
    pair,
    sample,
    weight_bytes,
)

DEPTH = 32


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = (nn.Linear(WIDTH, WIDTH, bias=n > 0) for n in range(2))
        self.third = nn.Linear(WIDTH, WIDTH, bias=False)
        self.own = nn.Parameter(torch.randn(WIDTH, WIDTH) / WIDTH)

    def forward(self, x, whim=None):
        y = self.first(x)
        if whim:
            y = whim(self, y)
        return x + self.third(self.second(y.tanh()) @ self.own)


class Deep(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(Layer() for _ in range(DEPTH))

    def forward(self, x, whims=None, order=range(DEPTH)):
        for index in order:
            x = self.layers[index](x, (whims or {}).get(index))
        return x


def settled(budget="30%", **options):
    model, reference = pair(Deep(), budget, **options)
    check(model, reference)
    return model, reference


def everywhere(whim):
    return dict.fromkeys(range(DEPTH), whim)


@on_the_host
def test_a_pass_takes_no_more_leases_than_it_has_layers(tmp_path):
    def leases(passes):
        budget = weight_bytes(Deep()) * 6 // 10
        with vramp.Cache(DEVICE, budget, trace=tmp_path / str(passes)) as cache:
            model, reference = settled(cache=cache)
            grown = growth(model, functools.partial(check, model, reference, passes=passes))
            assert grown["misses"] > 1.5 * DEPTH * passes
            assert grown["bytes_uploaded"] < (passes + 0.1) * 0.45 * weight_bytes(model)
            del model
            gc.collect()
        dump = [sys.executable, "-m", "vramp", "trace", "dump", "--kind", "lease"]
        return len(subprocess.check_output([*dump, tmp_path / str(passes)]).splitlines())

    assert 0 < leases(5) - leases(2) <= 3 * DEPTH


def test_views_that_are_kept_never_show_other_bytes():
    model, reference = settled()
    kept = {model: [], reference: []}

    class Keeping(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            if func is nn.functional.linear:
                kept[each].append(args[1][3])
            return func(*args, **kwargs or {})

    def keep(layer, x):
        kept[each] += [layer.first.weight.T, layer.third.weight[1], layer.own.detach()]
        return x

    x = sample()
    with torch.no_grad():
        for each in kept:
            each(x, everywhere(keep))
            each(x), each(x)
            with Keeping():
                each(x)
    check(model, reference)
    assert_same([view.clone() for view in kept[model]], kept[reference])
    assert_paged(model)


def scale(layer, x):
    layer.second.weight.data.mul_(-1)
    layer.own[0].data.zero_()
    return x


def replace(layer, x):
    layer.third.weight = nn.Parameter(layer.third.weight * 0.5)
    return x


def assign(layer, x):
    layer.second.weight.data = layer.second.weight.data.flip(0)
    return x


def again(layer, x):
    return layer.first(layer.third(layer.first(x)))


def by_keyword(layer, x):
    return layer.second(input=x)


def with_gradients(layer, x):
    with torch.enable_grad():
        x = x.clone().requires_grad_()
        return torch.autograd.grad(layer.second(x).square().sum(), x)[0]


def in_half(layer, x):
    with torch.autocast(x.device.type, torch.bfloat16):
        return layer.second(x).float()


def in_a_thread(layer, x):
    results = []
    thread = threading.Thread(target=lambda: results.append(layer.third(x).detach()))
    thread.start()
    thread.join()
    return results[0]


class Doubling(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def reclass(layer, x):
    layer.third.__class__ = Doubling
    return x


WHIMS = [scale, replace, assign, again, by_keyword, with_gradients, in_half, in_a_thread, reclass]


@pytest.mark.parametrize("seed", range(3))
def test_any_departure_from_the_order_gives_the_resident_result(seed):
    chance = random.Random(seed)
    model, reference = settled(("10%", "30%", "60%")[seed])
    for whim in chance.sample(WHIMS, len(WHIMS)):
        order = chance.choice([range(DEPTH), sorted(chance.sample(range(DEPTH), DEPTH - 5))])
        check(
            model,
            reference,
            sample(),
            dict.fromkeys(chance.sample(order, 4), whim),
            order,
            passes=1,
        )
        assert vramp.torch.stats(model).leases == 0
        check(model, reference)
    assert_same(model.state_dict(), reference.state_dict())
    assert_paged(model)


def test_gradients_through_vmap_read_the_right_weights():
    model, reference = (each.requires_grad_(False) for each in settled())
    x = sample()
    inputs = [x.clone().requires_grad_() for _ in range(2)]
    for each, own in zip((model, reference), inputs, strict=True):
        torch.vmap(each)(own).square().sum().backward()
    assert_same(*(own.grad for own in inputs))


@on_the_host
@torch.no_grad()
def test_a_layer_may_take_most_of_the_window_for_its_own_page():
    model, reference = settled()
    cache = vramp.torch.cache_of(model)
    cache.define("own", bytes(cache.order_info().window_bytes * 3 // 4))

    def acquire(_, y):
        with cache.acquire(["own"], once=True, timeout=5):
            return y

    for index in range(4):
        assert_same(model(x := sample(), {index: acquire}), reference(x))
        check(model, reference)


def test_an_interrupt_leaves_no_lease_in_its_traceback():
    model, reference = settled()

    def interrupt(frame, *_):
        if "addresses.pop" in linecache.getline(frame.f_code.co_filename, frame.f_lineno or 0):
            raise KeyboardInterrupt
        return interrupt

    sys.settrace(interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:
        check(model, reference)
    assert (vramp.torch.stats(model).leases, bool(caught.traceback)) == (0, True)
    check(model, reference)


def test_a_weight_that_is_no_longer_read_is_no_longer_uploaded():
    model, reference = settled()
    for each in (model, reference):
        for layer in each.layers:
            layer.second.forward = lambda x: x
    check(model, reference, passes=8)
    uploaded = growth(model, lambda: check(model, reference, passes=4))["bytes_uploaded"]
    assert uploaded < 4.1 * (0.75 - 0.3 + 0.05) * weight_bytes(model)


@torch.no_grad()
def test_a_layer_may_change_the_budget_or_fail():
    model, reference = settled()
    x = sample()

    def shrink(_, y):
        vramp.torch.set_budget(model, f"{30 - index}%")
        return y

    for index in range(4):
        assert_same(model(x, {index: shrink}), reference(x))
        check(model, reference)
        with pytest.raises(RuntimeError, match="cannot be multiplied") as caught:
            model(x, {index: lambda _, x: x[..., 1:]})
        assert (vramp.torch.stats(model).leases, bool(caught.traceback)) == (0, True)
        check(model, reference)


def test_a_copy_of_a_layer_is_a_plain_one():
    model, reference = settled("10%")
    x = sample()
    for layer, wanted in zip(model.layers[:3], reference.layers, strict=False):
        for made in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
            assert_same(made(x), wanted(x))
            with torch.no_grad():
                made.first.weight.zero_()
                assert not made.first(x).any()
    assert made.own.device.type == torch.device(TORCH_DEVICE).type
    check(model, reference)
