# SPDX-License-Identifier: MIT
"""torch.compile on paged models gives the compiled resident model's results, in as many graphs."""

import copy
import gc
import random
import weakref

import pytest
import torch
import transformers as tf
from torch import nn

import quantised
import vramp
from models import (
    CAUSAL,
    DEVICE,
    SEQ2SEQ,
    WIDTH,
    Chain,
    assert_paged,
    assert_same,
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

pytestmark = pytest.mark.filterwarnings("error:each pass copies")


class Compiler:
    """Counts the graphs. All but Inductor's last step run by default, since that takes long."""

    def __init__(self, backend="aot_eager"):
        self.graphs, self.backend = 0, torch._dynamo.lookup_backend(backend)

    def __call__(self, graph, inputs, **_):
        self.graphs += 1
        return self.backend(graph, inputs)

    def __deepcopy__(self, memo):  # as generate() makes of its options
        return self

    @property
    def whole(self):
        return {"backend": self, "fullgraph": True}


@pytest.fixture
def compiler():
    torch.compiler.reset()
    with torch.no_grad():
        yield Compiler()


def wrapped(model, **options):
    return torch.compile(model, **options)


def in_place(model, **options):
    model.compile(**options)
    return model


def its_forward(model, **options):
    model.forward = torch.compile(model.forward, **options)
    return model


def in_a_function(model, **options):
    return torch.compile(lambda *args, **kwargs: model(*args, **kwargs), **options)


def by_layers(model, **options):
    for layer in getattr(model, "model", model).layers:
        layer.compile(**options)
    return model


def logits(model, length=5):
    return model(tokens(1, length), use_cache=False).logits


def two_layers(auto, folder, budget=None):
    options = {"num_hidden_layers": 2}
    return paged(auto, folder, budget, **options) if budget else resident(auto, folder, **options)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)
        nn.init.normal_(self.norm.weight)

    def forward(self, x):
        return x + self.down(self.up(self.norm(x)).relu())


class Blocks(nn.Module):
    def __init__(self, depth=8):
        super().__init__()
        self.layers = nn.ModuleList(Block() for _ in range(depth))

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x


@pytest.mark.parametrize("name", ["llama", "qwen3_moe"])
def test_inductor_gives_the_compiled_resident_models_output(checkpoint, compiler, name):
    compiler = Compiler("inductor")
    model, reference = (two_layers(CAUSAL, checkpoint(name), budget) for budget in ("50%", None))
    expected = logits(torch.compile(reference))
    compiled = torch.compile(model, **compiler.whole)
    # Inductor would fuse the sum over the experts with its neighbours, and round it later.
    tolerance = 0 if name == "llama" and DEVICE == "host" else 2**-5
    for _ in range(4):
        torch.testing.assert_close(logits(compiled), expected, rtol=tolerance, atol=tolerance)
    assert compiler.graphs == 1
    assert plain_share(model) < 0.5


@pytest.mark.parametrize(
    ("way", "has_run"),
    [
        (wrapped, True),
        (in_place, False),
        (its_forward, False),
        (in_a_function, True),
        (by_layers, True),
    ],
)
def test_each_way_to_compile_has_one_graph_and_learns_the_order(compiler, way, has_run):
    model, reference = pair(Blocks())
    x = sample()
    for _ in range(3 * has_run):
        model(x)
    compiled = way(model, **compiler.whole)
    for _ in range(4):
        assert_same(compiled(x), reference(x))
    grown = growth(model, lambda: [compiled(x) for _ in range(4)])
    assert grown["bytes_uploaded"] < 4 * 0.7 * weight_bytes(model)
    assert grown["misses_prefetched"] == grown["misses"] > 0
    assert compiler.graphs == 1
    assert_paged(model)


@pytest.mark.parametrize("way", [wrapped, by_layers])
def test_changes_of_the_budget_and_of_weights_compile_nothing_anew(compiler, way):
    model, reference = pair(Blocks(6))
    compiled, x, chance = way(model, **compiler.whole), sample(), random.Random(0)
    for _ in range(12):
        if chance.random() < 0.5:
            vramp.torch.set_budget(model, f"{chance.randrange(30, 95)}%")
        name = chance.choice([name for name, _ in model.named_parameters()])
        for each in (model, reference):
            each.get_parameter(name).neg_()
        for _ in range(chance.randrange(1, 4)):
            assert_same(compiled(x), reference(x))
        assert_same(model(x), reference(x))
    assert compiler.graphs == 1
    assert_same(model.state_dict(), reference.state_dict())


@pytest.mark.parametrize("way", [wrapped, in_a_function])
def test_a_model_that_fits_compiles_as_a_resident_one(compiler, way):
    model, reference = pair(Blocks(2), "100%")
    compiled, x = way(model, **compiler.whole), sample()
    for budget, graphs in (("100%", 1), ("60%", 2), ("100%", 2), ("70%", 2)):
        vramp.torch.set_budget(model, budget)
        for _ in range(3):
            assert_same(compiled(x), reference(x))
        assert (compiler.graphs, plain_share(model)) == (graphs, budget == "100%")
    for each in (model, reference):
        each.layers[0].up.weight.data = each.layers[1].up.weight.data * 2
    assert_same(compiled(x), reference(x))
    model.double()
    assert_same(compiled(x.double()), reference.double()(x.double()))


@pytest.mark.parametrize("way", [in_place, by_layers])
def test_the_automatic_budget_compiles_once(compiler, way):
    model, reference = pair(Blocks(3), "auto")
    compiled, x = way(model, **compiler.whole), sample()
    for _ in range(4):
        assert_same(compiled(x), reference(x))
    assert compiler.graphs == 1


@pytest.mark.parametrize("way", [wrapped, its_forward, by_layers])
def test_gradients_page_the_weights_in_again(compiler, way):
    model, reference = pair(Blocks(4))
    compiled = way(model, **compiler.whole)
    for _ in range(3):
        inputs = [x.requires_grad_() for x in (sample(), sample())]
        inputs[1].copy_(inputs[0])
        with torch.enable_grad():
            compiled(inputs[0]).square().sum().backward()
            reference(inputs[1]).square().sum().backward()
        torch.testing.assert_close(inputs[0].grad, inputs[1].grad)
    torch.testing.assert_close(*([p.grad for p in m.parameters()] for m in (model, reference)))
    assert_paged(model)


def test_sizes_may_be_dynamic_and_the_mode_inference(checkpoint, compiler):
    model, reference = (two_layers(CAUSAL, checkpoint("tied"), b) for b in ("50%", None))
    compiled = torch.compile(model, dynamic=True, **compiler.whole)
    with torch.inference_mode():
        for length, stance in ((5, "default"), (9, "fail_on_recompile"), (3, "fail_on_recompile")):
            with torch.compiler.set_stance(stance):
                assert_same(logits(compiled, length), logits(reference, length))


def test_generate_compiles_with_a_static_cache(checkpoint, compiler):
    model, reference = (two_layers(CAUSAL, checkpoint("llama"), b) for b in ("50%", None))
    config = tf.CompileConfig(mode=None, **compiler.whole)
    config._compile_all_devices = True
    inputs = {"input_ids": tokens(1, 5), "cache_implementation": "static"}
    expected = generate(reference, **inputs, disable_compile=True)
    for _ in range(2):
        assert_same(generate(model, **inputs, compile_config=config), expected)
    assert compiler.graphs == 1
    assert_paged(model)


class Odd(nn.Module):
    """Reads its weights in every way but by calling a linear layer."""

    def __init__(self):
        super().__init__()
        self.chain, self.table = Chain(8), nn.Embedding(300, WIDTH, padding_idx=1)
        self.filter = nn.Conv2d(2, 2, 3, padding=1)
        # The oldest PyTorch cannot give back a view of a subclass that requires a gradient.
        self.places = nn.Parameter(torch.randn(16, WIDTH), torch.__version__ >= "2.12")
        self.register_buffer("scale", torch.randn(1, WIDTH))

    def forward(self, x, ids):
        first, second = self.chain.layers[0].weight.chunk(2)
        x = torch.cat([x @ first.T, torch.einsum("abc,dc->abd", x, second)], -1)
        x = x * self.scale + self.places[: x.shape[1]] + self.table(ids) + self.table.weight[ids]
        x = self.filter(x[None].contiguous(memory_format=torch.channels_last))[0]
        return self.chain(x).to(self.places.dtype), self.places[1]


def test_any_operator_may_read_a_weight(compiler):
    model, reference = pair(Odd())
    compiled = torch.compile(model, **compiler.whole)
    for length in (5, 6, 7, 8):
        inputs = sample(2, length, WIDTH), tokens(2, length)
        (result, view), expected = compiled(*inputs), reference(*inputs)
        assert_same((result, view.clone()), expected)
    assert compiler.graphs == 2  # one for any length
    with pytest.raises(IndexError, match="300"):
        compiled(inputs[0], inputs[1] + 200 if DEVICE == "host" else inputs[1] * 0 + 300)
    assert_paged(model)


class Changing(Blocks):
    def forward(self, x):
        x = self.layers[0](x)
        self.layers[1].up.weight.mul_(-2)
        x = self.layers[1](x)
        self.layers[2].up.weight.data.mul_(-1)
        self.layers[2].down.weight.data = self.layers[2].down.weight.data * -1
        torch._dynamo.graph_break()
        return super().forward(x)


def test_a_write_or_a_break_in_a_pass_ends_the_graph_there(compiler):
    model, reference = pair(Changing(4))
    compiled, x = torch.compile(model, backend=compiler), sample()
    for _ in range(3):
        assert_same(compiled(x), reference(x))
    graphs = compiler.graphs
    assert_same(compiled(x), reference(x))
    assert 1 < graphs == compiler.graphs
    assert_same(model.state_dict(), reference.state_dict())


def test_a_write_before_backward_is_noticed(compiler):
    model, _ = pair(Blocks(2))
    with torch.enable_grad():
        loss = torch.compile(model, **compiler.whole)(sample().requires_grad_()).sum()
    model.layers[1].up.weight.neg_()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_bag_of_rows_reads_only_those(compiler):
    model, reference = pair(nn.Sequential(nn.EmbeddingBag(4096, WIDTH), Block()), "30%")
    compiled, ids = torch.compile(model, backend=compiler), tokens(2, 3)
    grown = growth(model, lambda: assert_same(compiled(ids), reference(ids)))
    assert 0 < grown["bytes_uploaded"] < 0.2 * weight_bytes(model)


def test_a_head_in_blocks_and_a_wider_type_compile(compiler):
    layers = [nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, 32 * WIDTH)]
    model, reference = pair(nn.Sequential(*layers).bfloat16(), "40%")
    compiled, x = torch.compile(model, **compiler.whole), sample()
    torch.testing.assert_close(compiled(x.bfloat16()), reference(x.bfloat16()))
    torch.testing.assert_close(compiled.float()(x), reference.float()(x))
    assert_paged(model)


def test_a_model_that_asks_for_its_weights_types_is_one_graph(checkpoint, compiler):
    few = {"num_layers": 1, "num_decoder_layers": 1}
    model, reference = (load(SEQ2SEQ, checkpoint("t5"), **few) for load in (paged, resident))
    inputs = {"input_ids": tokens(1, 4), "decoder_input_ids": tokens(1, 2), "use_cache": False}
    compiled = torch.compile(model, backend=compiler)
    for _ in range(3):
        assert_same(compiled(**inputs).logits, reference(**inputs).logits)
    assert compiler.graphs == 1


def test_experts_with_gradients_run_between_graphs(checkpoint, compiler):
    model, reference = (two_layers(CAUSAL, checkpoint("qwen3_moe"), b) for b in ("50%", None))
    with torch.enable_grad():
        for each in (by_layers(model, backend=compiler), reference):
            logits(each).float().square().mean().backward()
    grads = ([p.grad for p in m.parameters()] for m in (model, reference))
    torch.testing.assert_close(*grads, rtol=2**-5, atol=2**-10)
    assert compiler.graphs > 0


@pytest.mark.parametrize(
    "form", ["mxfp4-experts", "fp8", "w4a16", "gguf-k", "nf4", "int8", "gptq", "torchao-int8"]
)
def test_a_quantised_layer_is_one_graph(tmp_path, compiler, form):
    with torch.compiler.set_stance("force_eager"):  # gptqmodel would compile its layers
        quantised.save(form, tmp_path)
        expected = logits(quantised.ordinary(tmp_path))
        model = paged(CAUSAL, tmp_path, **quantised.options_for(tmp_path))
    by_layers(model, **compiler.whole)
    for _ in range(3):
        assert_same(logits(model), expected)
    assert 0 < compiler.graphs <= len(set(getattr(model.config, "layer_types", None) or [0]))
    assert_paged(model)


def test_a_compiled_model_gives_its_memory_back(compiler):
    model, reference = pair(Blocks(2))
    by_layers(model, **compiler.whole)(sample())
    other, cache = copy.deepcopy(reference), weakref.ref(vramp.torch.cache_of(model))
    del model
    gc.collect()
    assert cache() is None
    model, x = (
        by_layers(vramp.torch.offload(other, "50%", device=DEVICE), **compiler.whole),
        sample(),
    )
    assert_same(model(x), reference(x))
    assert compiler.graphs == 1


def test_a_weight_can_be_parametrised_while_a_view_of_it_lives():
    model, reference = pair(Blocks(2))
    views = [each.layers[0].up.weight.T for each in (model, reference)]
    for each in (model, reference):
        nn.utils.parametrize.register_parametrization(each.layers[0].up, "weight", nn.Tanh())
    assert_same(model(x := sample()), reference(x))
    assert_same(views[0].clone(), views[1])
