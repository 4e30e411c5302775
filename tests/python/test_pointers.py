# SPDX-License-Identifier: MIT
"""Kernels that take a weight's address outside the dispatcher."""

import ctypes
import json
import random
import types

import pytest
import torch
from torch import nn

import quantised
from models import (
    CAUSAL,
    DEVICE,
    TORCH_DEVICE,
    WIDTH,
    assert_paged,
    assert_same,
    check,
    growth,
    on_the_host,
    paged,
    pair,
    sample,
    tokens,
    weight_bytes,
)
from vramp.torch import set_budget, stats

pytestmark = pytest.mark.filterwarnings("error:each pass copies")


def read(address, like):
    """What a kernel would find there."""
    values = torch.empty(like.shape, dtype=like.dtype, device=TORCH_DEVICE)
    if DEVICE == "host":
        ctypes.memmove(values.data_ptr(), address, values.nbytes)
    else:
        numbers = values.data_ptr(), address, values.nbytes, torch.cuda.current_stream().cuda_stream
        copy = ctypes.CDLL("libcuda.so.1").cuMemcpyDtoDAsync_v2
        assert copy(*map(ctypes.c_uint64, numbers)) == 0
    return values


def read_all(*tensors):
    addresses = [tensor.data_ptr() for tensor in tensors]
    return [read(*pair) for pair in zip(addresses, tensors, strict=True)]


class Coded(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("codes", torch.randint(-99, 99, (WIDTH, WIDTH), dtype=torch.int8))
        self.scales = nn.Parameter(torch.rand(WIDTH) / WIDTH / 50, requires_grad=False)

    def forward(self, x):
        codes, scales = read_all(self.codes, self.scales)
        return x + x @ (codes * scales)


class Fused(nn.Module):
    """It reads its children's weights, and parts of them."""

    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)

    def forward(self, x):
        up, down, bias = read_all(self.up.weight[8:], self.down.weight, self.down.bias)
        return x + nn.functional.pad(x @ up.T, (0, 8)).tanh() @ down + bias


class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(weight)
        return x @ read_all(weight)[0]

    @staticmethod
    def backward(ctx, gradient):
        return gradient @ read_all(*ctx.saved_tensors)[0].T, None


class Differentiable(nn.Linear):
    def __init__(self):
        super().__init__(WIDTH, WIDTH, bias=False)

    def forward(self, x):
        return x + Product.apply(x, self.weight).tanh()


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = nn.Parameter(torch.randn(4, WIDTH, WIDTH) / WIDTH)

    def forward(self, x):
        first, second = read_all(self.weight[1], self.weight[3])
        return x + x @ first + x @ second


@pytest.mark.parametrize("kind", [Coded, Fused, Differentiable, Experts])
def test_an_address_holds_until_the_modules_call_ends(kind):
    model, reference = pair(nn.Sequential(*(kind() for _ in range(24))))
    choose = random.Random(0)
    for share in (50, *choose.sample(range(15, 100), 3), 100):
        set_budget(model, f"{share}%")
        check(model, reference)
        assert stats(model).leases == 0
    assert stats(model).evictions > 0


def test_such_a_model_uploads_what_is_over_the_budget():
    model, reference = pair(nn.Sequential(*(Coded() for _ in range(96))))
    size = weight_bytes(model) + sum(buffer.nbytes for buffer in model.buffers())
    check(model, reference)
    counts = growth(model, lambda: check(model, reference, passes=8))
    assert 0.45 * size < counts["bytes_uploaded"] / 8 < 0.56 * size


def test_backward_may_take_addresses_too():
    model, reference = pair(nn.Sequential(*(Differentiable() for _ in range(16))), "25%")
    x = sample().requires_grad_()
    for _ in range(3):
        assert_same(*(torch.autograd.grad(m(x).sum(), x) for m in (model, reference)))
    assert_paged(model)


def test_a_child_may_be_called_by_itself_and_a_pointer_needs_a_call():
    model, reference = pair(nn.Sequential(*(Coded() for _ in range(16))), "25%")
    check(model[9], reference[9])
    assert stats(model).leases == 0
    with pytest.raises(RuntimeError, match=r"9\.codes is paged, so it has no address"):
        model[9].codes.data_ptr()


def test_a_kept_exception_holds_no_lease():
    model, reference = pair(nn.Sequential(*(Coded() for _ in range(16))), "25%")
    with pytest.raises(RuntimeError, match="shapes") as caught:
        model(sample(2, 3))
    assert stats(model).leases == 0
    set_budget(model, "20%")
    check(model, reference)
    assert caught.traceback


class Counting(Coded):
    def forward(self, x):
        address = self.codes.data_ptr()
        ctypes.memset(address, ctypes.c_int8.from_address(address).value % 50 + 1, WIDTH)
        return super().forward(x)


@on_the_host
def test_a_kernel_that_writes_through_the_address_loses_nothing():
    model, reference = pair(nn.Sequential(*(Counting() for _ in range(16))), "25%")
    for budget in ("25%", "60%", "20%"):
        set_budget(model, budget)
        check(model, reference)
    assert_same(model.state_dict(), reference.state_dict())


class Late(Counting):
    writes = False

    def forward(self, x):
        return (Counting if Late.writes else Coded).forward(self, x)


@on_the_host
def test_a_write_lasts_after_calls_that_only_read(monkeypatch):
    model, reference = pair(nn.Sequential(*(Late() for _ in range(16))), "25%")
    check(model, reference)
    monkeypatch.setattr(Late, "writes", True)
    check(model, reference)
    assert_same(model.state_dict(), reference.state_dict())


@on_the_host
def test_a_write_that_cannot_be_kept_fails_the_pass():
    model, _ = pair(nn.Sequential(*(Counting() for _ in range(16))), "25%", scratch="/proc/none")
    with pytest.raises(OSError, match="scratch"):
        model(sample())
    assert stats(model).leases == 0


@on_the_host
def test_a_packed_weight_gives_the_address_of_its_values(tmp_path):
    def forward(layer, x):
        ctypes.memset(layer.weight.data_ptr(), 0, 64)
        return x @ read_all(layer.weight)[0].T

    quantised.save("fp8", tmp_path / "model")
    models = paged(CAUSAL, tmp_path / "model"), quantised.ordinary(tmp_path / "model")
    layers = [model.model.layers[1].mlp.up_proj for model in models]
    for layer in layers:
        layer.forward = types.MethodType(forward, layer)
    with torch.no_grad():
        assert_same(*(model(tokens(1, 4)).logits for model in models))
    assert_same(*(layer.weight.clone() for layer in layers))


_HUB = "transformers.integrations.hub_kernels"
KERNEL = """
import ctypes, types, torch

class RMSNorm(torch.nn.Module):
    def forward(self, hidden_states):
        weight = torch.empty(self.weight.shape, dtype=self.weight.dtype)
        ctypes.memmove(weight.data_ptr(), self.weight.data_ptr(), weight.nbytes)
        return torch.rms_norm(hidden_states, weight.shape, 2 * weight, self.variance_epsilon)

layers = types.SimpleNamespace(RMSNorm=RMSNorm)
"""


@on_the_host
def test_use_kernels_gives_the_ordinary_loaders_logits(checkpoint, tmp_path, monkeypatch):
    kernels = pytest.importorskip("kernels")
    (build := tmp_path / "norm/build/torch-universal").mkdir(parents=True)
    (build / "__init__.py").write_text(KERNEL)
    about = {"name": "norm", "id": "_norm_cpu_0", "version": 1, "license": "MIT"}
    about |= {"python-depends": [], "backend": {"type": "cpu"}}
    (build / "metadata.json").write_text(json.dumps(about))

    layer = kernels.LocalLayerRepository(tmp_path / "norm", layer_name="RMSNorm")
    monkeypatch.setattr(f"{_HUB}.register_kernel_mapping_transformers", lambda: None)  # the hub's
    folder = checkpoint("llama")
    with kernels.use_kernel_mapping({"RMSNorm": {"cpu": layer}}, inherit_mapping=False):
        model = paged(CAUSAL, folder, use_kernels=True)
        reference = CAUSAL.from_pretrained(folder, use_kernels=True)
    with torch.no_grad():
        expected = reference(tokens(2, 5)).logits
        assert not torch.equal(expected, paged(CAUSAL, folder)(tokens(2, 5)).logits)
        for _ in range(3):
            assert_same(model(tokens(2, 5)).logits, expected)
    assert_paged(model)


# The hub has the kernels of the next two forms only for GPUs. These are transformers' own layers
# for them, over kernels that take addresses and contiguous experts, as those do.


def check_own_layers(folder, kinds, **options):
    options |= quantised.options_for(folder)
    reference, stored = (
        quantised.ordinary(folder, **options),
        sum(file.stat().st_size for file in folder.glob("model*")),
    )
    model = paged(CAUSAL, folder, "40%", scratch="/proc/no-scratch", **options)
    assert {type(module).__name__ for module in model.modules()} >= kinds
    with torch.no_grad():
        for length in (9, 1, 1, 1):
            assert_same(model(tokens(1, length)).logits, reference(tokens(1, length)).logits)
    assert_paged(model)
    assert stats(model).budget_bytes < 0.41 * stored
    assert growth(model, lambda: model(tokens(1, 1, seed=1)))["bytes_uploaded"] < 0.4 * stored


def fp8_product(x, codes, scales, block, *_, **__):
    assert codes.is_contiguous()
    codes, scales = read_all(codes, scales)
    scales = scales.repeat_interleave(block[0], 0).repeat_interleave(block[1], 1)
    return (x.double() @ (codes.double() * scales).T).to(x.dtype)


def fp8_grouped(x, codes, scales, offsets, tokens_per_expert, block_size):
    assert codes.is_contiguous()
    groups = zip(x.split(tokens_per_expert.int().tolist()), *read_all(codes, scales), strict=True)
    return torch.cat([fp8_product(*group, block_size) for group in groups])


@on_the_host
def test_fp8_runs_in_its_own_layers_where_there_are_kernels(tmp_path, monkeypatch):
    kernels = types.SimpleNamespace(matmul=fp8_product, grouped_matmul=fp8_grouped)
    library = "transformers.integrations.finegrained_fp8"
    quantiser = "transformers.quantizers.quantizer_finegrained_fp8.FineGrainedFP8HfQuantizer"
    monkeypatch.setattr(f"{library}.load_finegrained_fp8_kernel", lambda: kernels)
    monkeypatch.setattr(f"{quantiser}.validate_environment", lambda *_, **__: None)
    monkeypatch.setattr("vramp.torch.quantised.fp8.has_kernels", lambda _: True)
    quantised.save("fp8-experts", tmp_path / "model")
    options = {"experts_implementation": "grouped_mm"}
    check_own_layers(tmp_path / "model", {"FP8Linear", "FP8Experts"}, **options)


@on_the_host
def test_gguf_runs_in_its_own_layers_where_there_are_kernels(tmp_path, monkeypatch):
    from transformers.integrations.gguf import kernels, utils

    if not hasattr(utils, "GgufExperts"):
        pytest.skip("this transformers has no such layer for experts")

    def product(blocks, x, kind, rows):
        matrix = kernels.dequantize(read_all(blocks)[0], kind).view(rows, -1)
        return (x.double() @ matrix.double().T).float()

    def routed(blocks, x, ids, kind, rows):
        (blocks,) = read_all(blocks)
        pairs = zip(x, ids, strict=True)
        return torch.stack(
            [torch.stack([product(blocks[e], v, kind, rows) for e in es]) for v, es in pairs]
        )

    kernel = types.SimpleNamespace(mul_mat_vec=product, mul_mat_id=routed, supports=bool)
    monkeypatch.setattr(kernels, "_gguf_kernel", kernel)
    monkeypatch.setattr(kernels, "kernelize_ggml_layers", lambda _: None)
    monkeypatch.setattr("vramp.torch.quantised.ggml.has_kernels", lambda _: True)
    kind, _, write, _ = quantised.FORMS["gguf-hybrid"]
    write(quantised.plain(kind, tmp_path / "plain"), tmp_path / "model", ["Q4_0", "Q8_0"])
    kinds = {"GgufLinear", "GgufExperts", "GgufEmbedding"}
    check_own_layers(tmp_path / "model", kinds, attn_implementation="sdpa")
