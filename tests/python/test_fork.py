# SPDX-License-Identifier: MIT
"""A forked child gets an exception from a paged model, never a signal or a hang."""

import io
import os
import signal
import threading
import traceback

import pytest
import torch

import vramp
from models import CAUSAL, DEVICE, Chain, assert_same, check, paged, pair, sample, tokens
from support import python

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*deadlock:DeprecationWarning")


def in_child(work):
    if not (child := os.fork()):
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(120)
            torch.set_num_threads(1)
            work()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0


def assert_refused(*routes):
    for route in routes:
        with pytest.raises(ChildProcessError):
            route()


@pytest.mark.parametrize("budget", ["50%", "100%"])
def test_every_route_to_a_weight_raises(budget):
    model, reference = pair(Chain(8), budget)
    check(model, reference)
    x, cache, other, device = sample(), vramp.torch.cache_of(model), Chain(2), sample().device

    def work():
        assert_refused(
            lambda: model(x),
            model.state_dict,
            model.half,
            lambda: model.load_state_dict({}),
            lambda: vramp.torch.set_budget(model, "70%"),
            lambda: vramp.torch.stats(model),
            lambda: vramp.torch.offload(other, cache=cache),
        )
        for layer in model.layers:
            w = layer.weight
            assert_refused(lambda layer=layer: layer(x), lambda w=w: torch.save(w, io.BytesIO()))
            assert_refused(w.sum, w.tolist, w.__repr__, w.untyped_storage, lambda w=w: w.data)
            assert (w.device, w.shape, len(w)) == (device, (x.shape[-1],) * 2, x.shape[-1])
        assert "Linear" in str(model)

    in_child(work)
    vramp.torch.set_budget(model, "30%")
    check(model, reference)


def test_pooled_experts_raise(checkpoint):
    model, ids = paged(CAUSAL, checkpoint("mixtral")), tokens(1, 3)
    experts, calls = model.model.layers[0].mlp.experts, []
    experts.register_forward_pre_hook(lambda _, arguments: calls.append(arguments))
    with torch.no_grad():
        model(ids)
        in_child(lambda: assert_refused(lambda: model(ids)))
        if DEVICE == "host":  # on a GPU, PyTorch's own refusal of the inputs comes first
            in_child(lambda: assert_refused(lambda: experts(*calls[0])))


@pytest.mark.skipif(DEVICE != "host", reason="PyTorch itself refuses a GPU's memory in a child")
def test_aliases_from_before_the_fork_raise_or_are_right():
    model, reference = pair(Chain(8))
    views = model.state_dict()
    vramp.torch.set_budget(model, "100%")
    state, array = model.state_dict(), model.layers[3].weight.detach().numpy()

    def work():
        assert_refused(*(view.sum for view in views.values()))
        assert_same(state, reference.state_dict())
        assert array.tolist() == reference.layers[3].weight.tolist()

    in_child(work)
    check(model, reference)


def test_a_lock_that_another_thread_held_does_not_hang_the_child():
    model, x = pair(Chain(8))[0], sample()
    held, done = threading.Event(), threading.Event()

    def hold():
        with model._vramp.pager._lock, vramp.torch.capture._lock:
            held.set()
            done.wait()

    def work():
        assert_refused(lambda: model(x))
        if DEVICE == "host":
            check(*pair(Chain(8)))

    thread = threading.Thread(target=hold)
    thread.start()
    held.wait()
    try:
        in_child(work)
    finally:
        done.set()
        thread.join()


EXITS = f"""
import os, sys, torch, vramp.torch, warnings
warnings.simplefilter("ignore", DeprecationWarning)
layers = [torch.nn.Linear(1024, 1024) for _ in range(4)]
model = vramp.torch.offload(torch.nn.Sequential(*layers), "80%", device={DEVICE!r})
x = torch.ones(1024, device=layers[0].weight.device)
expected = [model(x).tolist() for _ in range(3)][0]
for drops in (False, True):
    if not (child := os.fork()):
        if drops:
            del model, layers
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0
assert model(x).tolist() == expected
"""


def test_a_child_exits_quietly():
    python(EXITS)
