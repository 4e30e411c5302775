# SPDX-License-Identifier: MIT
"""What pages vLLM's weights, without vLLM: so it runs on any test device and the fake driver."""

import functools
import random

import pytest
import torch

import vramp
from models import DEVICE, TORCH_DEVICE
from support import on_fake_cuda

if not hasattr(torch.UntypedStorage, "_swap_data_ptr_"):
    pytest.skip("this PyTorch is older than vLLM's", allow_module_level=True)

from vramp.sizes import align_up
from vramp.vllm.paging import Layers, room_for
from vramp.vllm.storages import Staging, Weight, unstage

MIB = 1 << 20


def stream():
    return torch.cuda.current_stream().cuda_stream if DEVICE != "host" else None


def staged(values, view_of=lambda tensor: tensor.T[1:]):
    """A weight and a view of it, which gets its values while it is staged."""
    tensor = torch.empty_like(values)
    view = view_of(tensor)
    staging = Staging(tensor.untyped_storage())
    tensor.copy_(values.cpu())
    return Weight("weight", tensor.untyped_storage(), staging), view


def sums(views):
    return [view.sum(1) for view in views]


class Model:
    def __init__(self, shapes):
        values = [
            [torch.randint(99, shape, device=TORCH_DEVICE) for shape in row] for row in shapes
        ]
        self.expected = [sums(value.T[1:] for value in row) for row in values]
        pairs = [list(map(staged, row)) for row in values]
        self.weights = [[weight for weight, _ in row] for row in pairs]
        self.views = [[view for _, view in row] for row in pairs]

    def check(self, layers):
        results = []
        for index, views in enumerate(self.views):
            work = functools.partial(sums, views)
            results.append(layers.call(index, stream(), work) if layers.streamed[index] else work())
        torch.testing.assert_close(results, self.expected, rtol=0, atol=0)


def test_a_staged_tensor_keeps_its_values_and_can_come_back():
    tensor = torch.arange(1 << 16, device=TORCH_DEVICE)
    staging = Staging(tensor.untyped_storage())
    tensor.mul_(2)
    unstage(tensor.untyped_storage())
    staging.discard()
    assert tensor.tolist() == list(range(0, 2 << 16, 2))


@pytest.mark.parametrize("seed", range(30))
def test_every_budget_that_holds_the_largest_layer_works(seed):
    chance = random.Random(seed)
    layer = lambda: [(chance.choice([9, 77, 600]), 301) for _ in range(chance.randint(1, 5))]  # noqa: E731
    count = chance.randint(1, 20)
    model = Model([layer()] * count if seed % 2 else [layer() for _ in range(count)])
    least, whole = max(map(room_for, model.weights)), sum(map(room_for, model.weights))
    with vramp.Cache(DEVICE, 0, host_budget=chance.choice([0, 8 * MIB]), timeout=10) as cache:
        budget = chance.choice([least, whole, *(chance.randint(least, whole) for _ in range(3))])
        budget = align_up(budget, cache.device.info.granularity)
        layers = Layers(cache, budget, model.weights)
        for _ in range(4):
            model.check(layers)
        assert cache.stats().peak_device_bytes <= cache.stats().device_arena_bytes == budget
        layers.close()
        assert cache.stats().pages == cache.stats().device_arena_bytes == 0
        with pytest.raises(RuntimeError, match="weight is paged"):
            model.views[0][0].sum()


def change_a_byte(data, chance):
    data[chance.choice([0, -1, -9, chance.randrange(len(data))])] ^= 1 << chance.randrange(8)


def swap_two_words(data, chance):
    words = data[: len(data) // 8 * 8].view(torch.int64)
    first = chance.randrange(len(words) - 999)
    pair = [first, first + chance.choice([1, chance.randrange(1, 999)])]
    words[pair] = words[pair[::-1]]


def negate_doubles(data, _):
    data[7::8] ^= 128


@pytest.mark.parametrize("write", [change_a_byte, swap_two_words, negate_doubles])
@pytest.mark.parametrize("seed", range(8))
def test_a_write_in_any_call_is_an_error_before_the_weight_is_used_again(seed, write):
    chance = random.Random(seed)
    torch.manual_seed(seed)
    size = chance.choice([1 << 19, chance.randrange(1 << 19, MIB)])
    noise = lambda: torch.randint(256, (size, 1), dtype=torch.uint8, device=TORCH_DEVICE)  # noqa: E731
    weights, tensors = zip(*(staged(noise(), torch.flatten) for _ in range(12)), strict=True)
    with vramp.Cache(DEVICE, 0, timeout=10) as cache:
        layers = Layers(cache, 2 * MIB, [[weight] for weight in weights])
        layer = chance.choice([index for index, some in enumerate(layers.streamed) if some])
        for _ in range(seed % 4):
            layers.call(layer, stream(), tensors[layer].sum)
        layers.call(layer, stream(), lambda: write(tensors[layer].data, chance))
        for _ in range(2):
            with pytest.raises(RuntimeError, match=r"weight is paged.*has changed it"):
                layers.call(layer, stream(), pytest.fail)
        layers.close()


def test_kv_blocks_neither_evict_the_weights_nor_lose_room_to_them():
    model = Model([[(600, 301), (200, 301)]] * 16)
    blocks = torch.arange(256, dtype=torch.uint8).repeat_interleave(MIB // 4).view(256, -1)
    with vramp.Cache(DEVICE, 0, host_budget=8 * MIB, timeout=10) as cache:
        layers = Layers(cache, 12 * MIB, model.weights)
        for first in range(0, 256, 64):
            ticket = cache.put({n: blocks[n] for n in range(first, first + 64)}, discardable=True)
            model.check(layers)
            ticket.wait()
        there = [
            n for n, where in enumerate(cache.lookup(range(256))) if vramp.Where.ON_HOST in where
        ]
        assert len(there) >= 31
        got = torch.zeros_like(blocks)
        cache.get({n: got[n] for n in there}).wait()
        assert got[there].equal(blocks[there])
        cache.clear()
        model.check(layers)
        layers.close()


ON_STREAMS = """
import mmap
from vramp.vllm.paging import Layers

SIZE, LAYERS, PASSES = (1 << 20) + 4321, 100, 3

class Weight:
    def __init__(self, number):
        self.name, self.data = str(number), bytes([number]) * SIZE
        self.source = vramp.Memory.of(self.data)
    def leave_source(self): ctypes.memset(self.source.address, 255, SIZE)
    def place(self, address): self.address = address
    def withdraw(self): self.address = None
    def before_use(self): pass
    def after_use(self): pass

# Each "kernel" copies the end of its weight to locked memory, whenever the stream gets to it.
seen = mmap.mmap(-1, 1 << 20)
at = ctypes.addressof(ctypes.c_char.from_buffer(seen))
assert not cuda.cuMemHostRegister_v2(ctypes.c_void_p(at), ctypes.c_size_t(len(seen)), 0)
def kernel(weight, turn):
    places = ctypes.c_void_p(at + turn), ctypes.c_uint64(weight.address + SIZE - 1)
    assert not cuda.cuMemcpyDtoHAsync_v2(*places, ctypes.c_size_t(1), stream)
def free_memory():
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    assert not cuda.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
    return free.value

weights = [Weight(number) for number in range(LAYERS)]
cache.set_budget(0)
before = free_memory()
layers = Layers(cache, 20 << 20, [[weight] for weight in weights])
assert before - free_memory() == 20 << 20, "a profile of free memory would miss the arena"
for turn, weight in enumerate(weights * PASSES):
    if layers.streamed[turn % LAYERS]:
        layers.call(turn % LAYERS, stream.value, lambda: kernel(weight, turn))
    else:
        kernel(weight, turn)
assert not cuda.cuStreamSynchronize(stream)
assert seen[: LAYERS * PASSES] == bytes(range(LAYERS)) * PASSES
assert not cache.stats().fallbacks & vramp.Fallback.PAGEABLE
layers.close()
assert free_memory() == before
"""


@pytest.mark.parametrize("driver", ["order=1", "seed=1", "seed=2"])
def test_a_layers_kernels_follow_its_uploads_and_precede_the_reuse_of_its_room(driver):
    on_fake_cuda(ON_STREAMS, FAKE_CUDA=driver)
