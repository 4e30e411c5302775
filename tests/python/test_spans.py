# SPDX-License-Identifier: MIT
"""Raw addresses in puts and gets, and what an event loop needs of tickets."""

import errno
import gc
import random
import select
import weakref

import numpy as np
import pytest

import vramp
from support import on_fake_cuda
from vramp import Spans

LAYERS, BLOCKS, BYTES = 5, 12, 96


@pytest.fixture
def cache():
    with vramp.Cache("host", 0, host_budget="2MiB") as cache:
        yield cache


def pool(seed=0):
    return np.random.default_rng(seed).integers(1, 256, (LAYERS, BLOCKS, BYTES), np.uint8)


def addresses(memory, blocks):
    return np.array([[layer[block].ctypes.data for layer in memory] for block in blocks])


def strided(keys, memory, blocks, **options):
    bases = [layer.ctypes.data for layer in memory]
    return Spans(keys, bases, BYTES, blocks=blocks, strides=BYTES, owner=memory, **options)


FORMS = {
    "rows": lambda keys, table: Spans(keys, table, BYTES),
    "columns": lambda keys, table: Spans(keys, table.T.copy().T, [BYTES] * LAYERS),
    "backwards": lambda keys, table: Spans(keys, table[::-1].copy()[::-1], np.int32(BYTES)),
    "unsigned": lambda keys, table: Spans(keys, table.astype("u8"), np.full(table.shape, BYTES)),
    "big-endian": lambda keys, table: Spans(keys, table.astype(">i8"), BYTES),
    "flat": lambda keys, table: Spans(keys, table.ravel().tolist(), [BYTES] * table.size),
    "lists": lambda keys, table: Spans(iter(keys), table.tolist(), np.full(LAYERS, BYTES, "i4")),
    "device": lambda keys, table: Spans(keys, table, BYTES, on_device=True),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_table_puts_the_same_pages(cache, form):
    draw = random.Random(form)
    source, target = pool(), np.zeros_like(pool())
    blocks, places = draw.sample(range(BLOCKS), 7), draw.sample(range(BLOCKS), 7)
    keys = [1, "two", b"three", np.int64(4), 5, 6, 1 << 127]
    cache.put(FORMS[form](keys, addresses(source, blocks))).wait()
    page = bytearray(LAYERS * BYTES)
    cache.get({"two": page}).wait()
    assert page == source[:, blocks[1]].tobytes()
    cache.get(strided(keys, target, np.array(places, "i4"))).wait()
    assert (target[:, places] == source[:, blocks]).all()
    assert np.count_nonzero(target) == len(keys) * LAYERS * BYTES


def test_layers_are_put_and_got_apart(cache):
    source, target, keys = pool(), np.zeros_like(pool()), range(BLOCKS)

    def layers(memory):
        return [
            strided(keys, memory[i : i + 1], keys, page_offset=i * BYTES, page_bytes=LAYERS * BYTES)
            for i in range(LAYERS)
        ]

    cache.put(layers(source)[::-1]).wait()
    ticket = cache.get(layers(target))
    for layer in range(LAYERS):
        ticket.order(None, items=(layer + 1) * BLOCKS)
        assert (target[layer] == source[layer]).all()


@pytest.mark.parametrize(
    ("spans", "cause"),
    [
        (Spans([1, 2], [4096] * 3, 8), "3 addresses do not divide among 2"),
        (Spans([], [4096], 8), "1 addresses do not divide among 0"),
        (Spans([1, 2], np.full((3, 2), 4096), 8), r"addresses of the shape \(3, 2\)"),
        (Spans([1, 2], np.full((2, 3), 4096), [8, 8]), r"sizes of the shape \(2,\)"),
        (Spans([1, 2], [[4096], [4096, 8192]], 8), "differ in length"),
        (Spans([1], [4096.0], 8), "must be integers"),
        (Spans([1], [1 << 64], 8), "must be integers"),
        (Spans([1], [-4096], 8), "negative"),
        (Spans([1], np.array([1 << 63], "u8"), 8), "too large"),
        (Spans([1], [4096], 8, blocks=[-1], strides=8), "negative"),
        (Spans([1], [4096], 8, blocks=[1 << 40], strides=1 << 40), "too large"),
        (Spans([1], [4096], 8, blocks=[1]), "go together"),
        (Spans([1, 2], [4096], 8, blocks=[1], strides=8), "do not fit 2 keys"),
    ],
)
def test_a_bad_table_is_refused(cache, spans, cause):
    with pytest.raises(ValueError, match=cause):
        cache.put(spans)
    assert cache.stats().pages == 0


def test_a_table_past_the_limit_is_refused_before_it_is_made(cache):
    many = np.broadcast_to(4096, (2, 1 << 40))
    with pytest.raises(ValueError, match="at most"):
        cache.put(Spans([1, 2], many, 8))


def test_tagged_tickets_come_once_each_and_ring_the_descriptor(cache):
    memory = pool()
    watch = weakref.ref(memory)
    for block in range(BLOCKS):
        cache.put(strided([block // 2], memory, [block]), tag=block)
    cache.get({"absent": bytearray(1)}, tag="miss")
    cache.put({}, tag="empty")
    cache.find([0], tag="awaited").wait()
    cache.find([0]).wait()
    del memory
    seen = {}
    while len(seen) < BLOCKS + 3:
        assert select.select([cache.ticket_fd()], [], [], 60)[0]
        for ticket in cache.finished():
            assert ticket.tag not in seen
            seen[ticket.tag] = ticket.poll()
    assert [seen[block].statuses for block in (0, 1)] == [[0], [errno.EEXIST]]
    assert all(seen[block].succeeded == [True] for block in range(BLOCKS))
    assert seen["miss"].succeeded == [False]
    assert cache.finished() == []
    assert not select.select([cache.ticket_fd()], [], [], 0)[0]
    gc.collect()
    assert watch() is None
    assert cache.stats().tickets == 0


def test_an_array_whose_buffer_is_refused_goes_through_dlpack(cache):
    class Refusing(np.ndarray):
        def __dlpack__(self, **options):
            return self.view(np.uint8).view(np.ndarray).__dlpack__(**options)

    array, page = np.arange(4).astype("datetime64[s]").view(Refusing), bytearray(32)
    cache.put({1: array}).wait()
    cache.get({1: page}).wait()
    assert page == array.tobytes()


def test_a_stream_is_ordered_after_each_layer():
    on_fake_cuda("""
import numpy as np
source, size = np.random.default_rng(0).integers(0, 256, (4, 8, 4096), np.uint8), 4096
cache.put({block: source[:, block] for block in range(8)}).wait()
base = cache.create_pool(source.nbytes, 1).base
tickets = [
    cache.get(vramp.Spans(range(8), [base + layer * 8 * size], size, blocks=range(8), strides=size,
                          on_device=True, page_offset=layer * size), stream=stream.value)
    for layer in range(4)
]
for layer, ticket in enumerate(tickets):
    ticket.order(stream.value)
    seen = ctypes.create_string_buffer(8 * size)
    at = ctypes.c_uint64(base + layer * 8 * size)
    assert not cuda.cuMemcpyDtoHAsync_v2(seen, at, ctypes.c_size_t(8 * size), stream)
    assert not cuda.cuStreamSynchronize(stream)
    assert seen.raw == source[layer].tobytes()
""")
