# SPDX-License-Identifier: MIT
"""Paged models beside CUDA graphs, and in them."""

import contextlib
import importlib
import itertools
import threading
import weakref

import pytest
import torch
from functorch.compile import make_boxed_func
from torch import nn
from torch._dynamo.backends.common import aot_autograd
from torch.multiprocessing.reductions import StorageWeakRef

import vramp
from models import (
    CAUSAL,
    DEVICE,
    TORCH_DEVICE,
    WIDTH,
    Chain,
    assert_same,
    check,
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
from vramp.schedule import Schedule
from vramp.torch import cache_of, set_budget, stats
from vramp.torch.pager import Pager

needs_gpu = pytest.mark.skipif(DEVICE == "host", reason="needs a GPU: VRAMP_TEST_DEVICE=cuda")


class StandIn:
    """For PyTorch's graph on the host. What it captures runs at once, and a replay does nothing."""

    def capture_begin(self):
        pass

    def capture_end_pre(self):
        pass

    def capture_end(self):
        self.capture_end_pre()

    def replay(self):
        pass

    def reset(self):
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
    waits.clear()  # before it began, any other model that lives was readied for it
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


def streaming(depth=16, budget="50%", host_budget="256MiB"):
    """After enough passes for some weights to stay."""
    model, reference = pair(Chain(depth), budget, host_budget=host_budget)
    check(model, reference)
    return model, reference


@contextlib.contextmanager
def capturing(graph):
    graph.capture_begin()
    try:
        with torch.no_grad():
            yield
    finally:
        graph.capture_end()


class Captured:
    """A call, and its result for the input as it is at each replay."""

    def __init__(self, new_graph, call, x=None):
        self.graph, self.x = new_graph(), sample() if x is None else x
        with capturing(self.graph):
            self.y = call(self.x)

    @torch.no_grad()
    def check(self, reference):
        if DEVICE != "host":
            self.x.copy_(self.x.flip(1))
        self.graph.replay()
        assert_same(self.y, reference(self.x))


def assert_invalid(captured):
    with pytest.raises(RuntimeError, match="capture it again"):
        captured.graph.replay()


def test_a_graph_streams_weights_among_ordinary_passes(new_graph):
    model, reference = streaming()
    share, captured = plain_share(model), Captured(new_graph, model)
    # Half the layers, and beside them two for other passes and up to four for the graph's window.
    assert 8 / 16 <= stats(model).host_pinned_bytes / weight_bytes(model) <= 14.1 / 16
    for _ in range(3):
        captured.check(reference)
        check(model, reference)
    assert stats(model).peak_device_bytes <= stats(model).budget_bytes
    assert stats(model).leases == 0

    captured.graph.reset()
    check(model, reference)
    assert (plain_share(model), stats(model).host_pinned_bytes) == (share, 0)
    assert share > 0


def test_a_capture_takes_no_lease(new_graph):
    """A GPU would refuse it, and the host would not."""
    layers = (nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(16))
    model, reference = pair(nn.Sequential(*layers), host_budget="256MiB")
    check(model, reference, passes=5)
    assert Pager.of(cache_of(model)).runs._by_first
    x = sample()
    with capturing(new_graph()):
        counted = growth(model, lambda: model(x))
    assert counted["hits"] + counted["misses"] == 0


def test_each_replay_counts_its_uploads(new_graph, monkeypatch):
    model, _ = streaming()
    if DEVICE == "host":  # where they ran at once
        end = Schedule.end_capture

        def as_on_a_gpu(schedule):
            return sum(schedule.streamed.values()) * bool(schedule._run) + end(schedule)

        monkeypatch.setattr(Schedule, "end_capture", as_on_a_gpu)
    captured = Captured(new_graph, model)
    uploaded = growth(model, lambda: [captured.graph.replay() for _ in range(3)])["bytes_uploaded"]
    assert uploaded == pytest.approx(3 * stats(model).host_pinned_bytes, rel=0.02)
    assert uploaded > 0


@torch.no_grad()
def test_passes_that_only_replay_neither_wait_nor_upload(new_graph, monkeypatch):
    """Under a compiler, the model's forward() still marks each pass."""
    model, reference = streaming()
    captured, pager = Captured(new_graph, model), Pager.of(cache_of(model))

    def mark_passes():
        for _ in range(8):
            pager.begin_pass(pager.models[0], model)

    mark_passes()
    with monkeypatch.context() as patch:
        patch.setattr("vramp.torch.pager.synchronize", None)
        assert growth(model, mark_passes)["bytes_uploaded"] == 0
    check(model, reference)
    captured.check(reference)


def test_stretches_and_other_orders_share_one_schedule(new_graph):
    model, reference = streaming()
    orders = [range(8, 16), range(8), [15, 3, 3, 2, 9, 1, 15]]
    graphs = [Captured(new_graph, lambda x, order=order: model(x, order)) for order in orders]
    for captured, order in 2 * list(zip(graphs, orders, strict=True)):
        captured.check(lambda x, order=order: reference(x, order))


@pytest.mark.parametrize("change", ["budget", "weight", "another model"])
def test_a_change_invalidates_a_graph_that_streams(new_graph, change):
    model, reference = streaming()
    captured = Captured(new_graph, model)
    captured.check(reference)
    if change == "budget":
        set_budget(model, "40%")
    elif change == "weight":
        with torch.no_grad():
            for each in model, reference:
                each.layers[3].weight.neg_()
    else:
        _other = pair(Chain(2), cache=cache_of(model))
    assert_invalid(captured)
    assert stats(model).host_pinned_bytes == 0
    Captured(new_graph, model).check(reference)
    assert_invalid(captured)


def test_a_graph_does_not_keep_a_model_that_streams(new_graph):
    model, _ = streaming()
    cache, captured = cache_of(model), Captured(new_graph, model)
    del model
    assert_invalid(captured)
    assert (cache.stats().pages, cache.stats().host_pinned_bytes) == (0, 0)


def test_a_graph_of_other_work_leaves_the_budget_to_the_model(new_graph):
    model, reference = streaming()
    share, captured = plain_share(model), Captured(new_graph, torch.neg)
    check(model, reference)
    assert (plain_share(model), stats(model).host_pinned_bytes) == (share, 0)
    set_budget(model, "40%")
    captured.check(torch.neg)


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"host_budget": 0}, "host tier has 0: \\d+ too few"),
        ({"budget": "10%"}, "leave it \\d+ bytes"),
    ],
)
def test_too_little_room_is_refused_and_the_model_goes_on(new_graph, options, words):
    model, reference = streaming(**options)
    share = plain_share(model)
    with pytest.raises(PermissionError, match=f"cannot capture layers.*{words}"):
        Captured(new_graph, model)
    assert plain_share(model) == share
    check(model, reference)
    assert stats(model).leases == 0


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
@torch.no_grad()
def test_a_weight_must_have_been_read_before_the_first_graph(new_graph):
    model, reference = pair(Chain(16), host_budget="256MiB")
    with pytest.raises(PermissionError, match=r"layers\.0.* run the model once before"):
        Captured(new_graph, model)
    check(model, reference, sample(), range(12))
    first = Captured(new_graph, lambda x: model(x, range(12)))
    check(model, reference)
    with pytest.raises(PermissionError, match=r"layers\.12.* earlier graphs have the budget"):
        Captured(new_graph, model)
    first.check(lambda x: reference(x, range(12)))
    del first
    Captured(new_graph, model).check(reference)


@pytest.mark.parametrize("name", ["llama", "tied"])
@torch.no_grad()
def test_a_language_model_is_captured_with_its_table(new_graph, checkpoint, name):
    models = (
        paged(CAUSAL, checkpoint(name), host_budget="256MiB"),
        resident(CAUSAL, checkpoint(name)),
    )
    ids = tokens(1, 4)
    # transformers would make these from values on the host.
    mask = torch.full((1, 1, 4, 4), -torch.inf, device=TORCH_DEVICE).triu(1).bfloat16()
    given = {"attention_mask": mask, "position_ids": torch.arange(4, device=TORCH_DEVICE)[None]}
    model, reference = (lambda x, m=m: m(x, use_cache=False, **given).logits for m in models)
    check(model, reference, ids)
    captured = Captured(new_graph, model, ids)
    assert stats(models[0]).host_pinned_bytes > 0
    captured.check(reference)
    check(model, reference, ids)


class Nested(Chain):
    """Each weight is leased while the one before still is, as the scales of scales are."""

    def forward(self, x):
        for pair_ in zip(self.layers[::2], self.layers[1::2], strict=True):
            weights = [vramp.torch.dispatch.plain("a test", [each.weight])[0] for each in pair_]
            x = x + (x @ weights[0] @ weights[1]).tanh()
            del weights
        return x


def test_weights_that_are_leased_in_turn_and_read_together_both_stay(new_graph):
    model, reference = pair(Nested(16), host_budget="256MiB")
    check(model, reference)
    Captured(new_graph, model).check(reference)


def can_be_captured(node):
    return torch.Tag.cudagraph_unsafe not in getattr(node.target, "tags", ())


class Trees:
    """A backend that does as reduce-overhead does.

    It warms up, captures the stretches between operators that wait, and records again when an input
    has moved.
    """

    def __init__(self, new_graph):
        self.new_graph, self.graphs, self.is_warm = new_graph, {}, False

    def __call__(self, module, _):
        return make_boxed_func(lambda *inputs: self.run(module, inputs))

    def run(self, module, inputs):
        places = tuple(t.data_ptr() for t in inputs if t.dtype == torch.int32)
        if self.is_warm and places not in self.graphs:
            return self.record(module, inputs, self.graphs.setdefault(places, []))
        self.is_warm = True
        for graph in self.graphs.get(places, ()):
            graph.replay()
        return module(*inputs)

    def record(self, module, inputs, graphs):
        interpreter = torch.fx.Interpreter(module)
        interpreter.args_iter = iter(inputs)
        for is_captured, nodes in itertools.groupby(list(module.graph.nodes), can_be_captured):
            graphs += [self.new_graph()] * is_captured
            with capturing(graphs[-1]) if is_captured else contextlib.nullcontext():
                for node in nodes:
                    result = interpreter.env[node] = interpreter.run_node(node)
        return result


@pytest.fixture
def trees(new_graph, monkeypatch):
    monkeypatch.setattr("vramp.torch.private.is_inductor_recording", lambda: True)
    torch.compiler.reset()
    yield Trees(new_graph)
    torch.compiler.reset()


@on_the_host
@torch.no_grad()
def test_a_new_budget_has_inductors_graphs_recorded_again(trees):
    model, reference = streaming()
    model.compile(backend=aot_autograd(fw_compiler=trees))
    check(model, reference, passes=4)
    assert stats(model).host_pinned_bytes > 0
    ((old,),) = trees.graphs.values()
    set_budget(model, "40%")
    check(model, reference, passes=3)
    assert len(trees.graphs) == 2
    with pytest.raises(RuntimeError, match="capture it again"):
        old.replay()


@on_the_host
@torch.no_grad()
def test_inductor_records_for_other_weights_with_no_pass_before(trees):
    backend = aot_autograd(fw_compiler=trees)
    for _ in range(2):
        model, reference = pair(Chain(16), host_budget="256MiB")
        model.compile(backend=backend)
        check(model, reference)
        for each in model, reference:
            each.layers[3].weight.data = each.layers[3].weight.data * 2
        check(model, reference)
        assert stats(model).host_pinned_bytes > 0


class Counting(Chain):
    def __init__(self):
        super().__init__(16)
        self.register_buffer("state", torch.randn(WIDTH, WIDTH))

    def forward(self, x, counts=False):
        return super().forward(x) @ (self.state.add_(1) if counts else self.state)


@torch.no_grad()
def test_a_buffer_that_becomes_state_invalidates_a_graph(new_graph):
    model, reference = pair(Counting(), host_budget="256MiB")
    check(model, reference, passes=1)
    captured = Captured(new_graph, model)
    model(sample(), counts=True)
    assert_invalid(captured)


@on_the_host
@pytest.mark.parametrize("options", [{"host_budget": 0}, {"budget": "10%"}])
@torch.no_grad()
def test_inductors_graphs_leave_out_weights_that_could_not_stream_in_them(trees, options):
    model, reference = pair(Chain(16), **{"host_budget": "256MiB"} | options)
    model.compile(backend=aot_autograd(fw_compiler=trees))
    x = sample()
    for _ in range(4):
        torch.testing.assert_close(model(x), reference(x))
    (graphs,) = trees.graphs.values()
    assert (len(graphs) > 16, stats(model).host_pinned_bytes) == (True, 0)


@on_the_host
@torch.no_grad()
def test_the_stretches_between_layers_of_experts_stream(checkpoint, trees):
    folder, ids = checkpoint("qwen3_moe"), tokens(1, 1)
    model, reference = paged(CAUSAL, folder, "17%", host_budget="64MiB"), resident(CAUSAL, folder)
    model.compile(backend=aot_autograd(fw_compiler=trees))
    for _ in range(4):
        assert_same(model(ids, use_cache=False).logits, reference(ids, use_cache=False).logits)
    (graphs,) = trees.graphs.values()
    assert len(graphs) > reference.config.num_hidden_layers
    assert stats(model).host_pinned_bytes > 0


@on_the_host
def test_no_handle_gets_an_address_that_inductor_has_recorded(new_graph, trees):
    handle = vramp.torch.handles.handle_of(owner := Chain(0), torch.device("cpu"))
    memory, captured = StorageWeakRef(handle.untyped_storage()), Captured(new_graph, torch.neg)
    del owner, handle
    assert not memory.expired()
    del captured
    assert memory.expired()


def test_inductor_is_told_by_the_module_that_it_records_in():
    name, ask = "torch._inductor.cudagraph_trees", vramp.torch.private.is_inductor_recording
    assert hasattr(importlib.import_module(name), "CUDAGraphNode")
    assert (ask(), eval("ask()", {"__name__": name, "ask": ask})) == (False, True)


@needs_gpu
@pytest.mark.parametrize("name", ["chain", "qwen3_moe"])
@torch.no_grad()
def test_reduce_overhead_streams_in_its_graphs_through_a_new_budget(checkpoint, name, monkeypatch):
    torch.compiler.reset()
    if name == "chain":
        (model, reference), x, close = streaming(), sample(), {"rtol": 1e-3, "atol": 1e-3}
        result = torch.clone
    else:
        model, reference = paged(CAUSAL, checkpoint(name)), resident(CAUSAL, checkpoint(name))
        x, close, result = tokens(1, 1), {"rtol": 0.1, "atol": 0.1}, lambda y: y.logits.clone()
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: replays.append(replay(g)))
    compiled, expected = torch.compile(model, mode="reduce-overhead"), result(reference(x))
    for budget in "50%", "40%", "60%":
        set_budget(model, budget)
        replays.clear()
        for _ in range(5):
            torch.testing.assert_close(result(compiled(x)), expected, **close)
        assert replays
        assert stats(model).peak_device_bytes <= 0.7 * weight_bytes(reference)
    if name == "chain":
        counted = growth(model, lambda: compiled(x))
        assert counted["bytes_uploaded"] > counted["host_hits"] * reference.layers[0].weight.nbytes
