# SPDX-License-Identifier: MIT
"""Paged models beside CUDA graphs."""

import threading
import weakref

import pytest
import torch

import vramp
from models import DEVICE, Chain, assert_same, check, on_the_host, pair, plain_share, sample
from vramp.torch import cache_of, set_budget, stats

needs_gpu = pytest.mark.skipif(DEVICE == "host", reason="needs a GPU: VRAMP_TEST_DEVICE=cuda")


class StandIn:
    """For PyTorch's graph on the host, where only the bookkeeping can be tested."""

    def capture_begin(self):
        pass

    def capture_end(self):
        pass


@pytest.fixture
def new_graph(monkeypatch):
    """Gives a maker of graphs. With a GPU they are real, and the test runs on a side stream."""
    if DEVICE == "host":
        monkeypatch.setattr(torch.cuda, "CUDAGraph", type("Graph", (), dict(vars(StandIn))))
        vramp.torch.capture.watch.__wrapped__()
        yield torch.cuda.CUDAGraph
    else:
        with torch.cuda.stream(torch.cuda.Stream(DEVICE)):
            yield torch.cuda.CUDAGraph


@on_the_host
def test_a_model_on_the_host_leaves_pytorchs_graphs_alone():
    pair(Chain(8))
    assert not hasattr(torch.cuda.CUDAGraph.capture_begin, "__wrapped__")


@pytest.mark.parametrize("where", ["same thread", "another thread"])
def test_a_model_that_dies_in_a_capture_is_freed_after_it(new_graph, where, monkeypatch):
    models = [pair(Chain(8), "100%")[0]]
    cache, waits = weakref.ref(cache_of(models[0])), []
    synchronize = vramp.torch.pin.synchronize
    monkeypatch.setattr("vramp.torch.pin.synchronize", lambda d: waits.append(synchronize(d)))
    graph, x = new_graph(), sample()
    graph.capture_begin()
    try:
        y = x + 1
        if where == "same thread":
            models.clear()
        else:
            thread = threading.Thread(target=models.clear)
            thread.start()
            thread.join()
        during = len(waits), cache() is not None
    finally:
        graph.capture_end()
    assert during == (0, True)
    assert waits
    assert cache() is None
    if DEVICE != "host":
        graph.replay()
    assert_same(y, x + 1)


def test_pages_of_a_model_that_died_in_a_capture_leave_a_shared_cache(new_graph):
    model = pair(Chain(8), "100%")[0]
    cache, graph, x = cache_of(model), new_graph(), sample()
    graph.capture_begin()
    x.neg_()
    del model
    graph.capture_end()
    assert (cache.stats().pages, cache.stats().device_pinned_bytes) == (0, 0)


@torch.no_grad()
def test_weights_stay_in_place_while_a_graph_may_read_them(new_graph):
    model, reference = pair(Chain(8), "100%")
    graph, x = new_graph(), sample()
    check(model, reference, x)
    graph.capture_begin()
    try:
        y = model(x)
        with pytest.raises(RuntimeError, match="not while a CUDA graph is captured"):
            set_budget(model, "50%")
    finally:
        graph.capture_end()
    with pytest.raises(OSError, match="a graph may use them"):
        set_budget(model, "50%")
    if DEVICE != "host":
        x.copy_(sample())
        graph.replay()
    assert_same(y, reference(x))
    del graph, y
    set_budget(model, "50%")
    assert plain_share(model) == 0


@needs_gpu
@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
@torch.no_grad()
def test_a_weight_that_streams_cannot_be_captured():
    model, reference = pair(Chain(8))
    graph, x = torch.cuda.CUDAGraph(), sample()
    with torch.cuda.stream(stream := torch.cuda.Stream(DEVICE)):
        stream.wait_stream(torch.cuda.default_stream(DEVICE))
        check(model, reference, x)
    with pytest.raises(PermissionError, match="captur"), torch.cuda.graph(graph, stream=stream):
        model(x)
    check(model, reference)
    assert stats(model).leases == 0
