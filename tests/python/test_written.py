# SPDX-License-Identifier: MIT
"""Written pages, put and get, stores and traces."""

import errno
import json
import os
import random
import select
import subprocess
import sys
import weakref

import numpy
import pytest

import vramp
from support import PAGE, content, on_fake_cuda, python
from vramp import Item, Where


def stored(folder, budget=0, namespace="tests"):
    return vramp.Cache("host", budget, host_budget="8M", store=folder, store_namespace=namespace)


def command(*arguments):
    return subprocess.check_output([sys.executable, "-m", "vramp", *arguments], text=True)


def fetch(cache, key, size=PAGE):
    target = bytearray(size)
    cache.get([Item(key, target, page_bytes=size)]).wait()
    return target


def write(cache, key, data):
    with cache.acquire([key], write=True) as (page,):
        numpy.from_dlpack(page)[:] = memoryview(data)


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class OldDLPack(OnlyDLPack):
    def __init__(self, array):
        super().__init__(array)
        self.__dlpack__ = lambda: array.__dlpack__()


@pytest.fixture
def cache():
    with vramp.Cache("host", 2 * PAGE, host_budget="8M") as cache:
        yield cache


@pytest.mark.parametrize("wrap", [lambda array: array, OnlyDLPack, OldDLPack])
def test_any_view_of_an_array_is_copied_in_row_major_order(cache, wrap):
    whole = numpy.arange(1, 121, dtype="uint16").reshape(4, 5, 6)
    for seed in range(50):
        choose = random.Random(seed)
        index = tuple(
            slice(choose.choice([None, 1, 3]), None, choose.choice([1, 1, 2, -1])) for _ in "xyz"
        )
        axes = choose.choice([(0, 1, 2), choose.sample(range(3), 3)])
        target, expected = numpy.zeros_like(whole), numpy.zeros_like(whole)
        part, expected[index] = whole[index].transpose(axes), whole[index]
        cache.put({seed: wrap(part)}).wait()
        assert fetch(cache, seed, part.nbytes) == part.tobytes()
        cache.get({seed: wrap(target[index].transpose(axes))}).wait()
        assert (target == expected).all()


def test_a_page_is_put_and_got_in_parts(cache):
    cache.put([Item("a", [b"ef", b"", b"gh"], 4, page_bytes=8)]).wait("copied")
    assert cache.get([Item("a")]).wait(check=False).statuses == [errno.ENOENT]
    cache.put([Item("a", b"abcd", page_bytes=8)]).wait()
    middle = bytearray(3)
    assert cache.get([Item("a", middle, 3)]).wait().bytes == 3
    assert middle == b"def"
    assert cache.acquire(["a"])[0].tobytes() == b"abcdefgh"


def test_each_item_has_a_status_and_a_failure_is_raised(cache):
    cache.put({"a": b"old"}).wait()
    ticket = cache.put({"b": b"b", "a": b"new"})
    with pytest.raises(FileExistsError, match="item 1"):
        ticket.wait()
    assert (ticket.poll().state, ticket.poll().statuses) == ("done", [0, errno.EEXIST])
    with pytest.raises(FileNotFoundError):
        fetch(cache, "c")
    assert fetch(cache, "a", 3) == b"old"
    assert cache.stats().tickets == 0


def test_what_cannot_be_copied_is_refused_and_nothing_is_submitted(cache):
    frozen = numpy.frombuffer(b"abcd", "uint8")
    for target in (b"abcd", frozen, OnlyDLPack(frozen)):
        with pytest.raises(ValueError, match="read-only"):
            cache.get({"a": target})
    with pytest.raises(ValueError, match="overlap"):
        cache.get({"a": numpy.lib.stride_tricks.as_strided(numpy.zeros(1), (4,), (0,))})
    for source in ("text", 7, numpy.array([None])):
        with pytest.raises(TypeError):
            cache.put({"a": b"a", "b": source})
    with pytest.raises(ValueError, match="pieces"):
        cache.put({"a": numpy.broadcast_to(frozen[0], 1 << 30)})
    with pytest.raises(OSError, match="item 0"):
        cache.put([Item("a", b"abcd", page_bytes=2)])
    assert (cache.lookup(["a"]), cache.stats().tickets) == ([Where.UNKNOWN], 0)


def test_an_array_lives_until_it_is_copied(cache):
    cache.create("a", PAGE)
    write(cache, "a", content(0))
    target = numpy.zeros(PAGE, "uint8")
    alive = weakref.ref(target)
    with cache.acquire(["a"], write=True):  # which a get waits for
        ticket, cancelled = cache.get({"a": target}), cache.get({"a": bytearray(PAGE)})
        del target
        with pytest.raises(TimeoutError):
            ticket.wait(timeout=0.01)
        assert (ticket.poll().statuses, alive() is None) == ([errno.EINPROGRESS], False)
        cancelled.cancel()
    assert select.select([cache.ticket_fd()], [], [], 60)[0]
    assert (ticket.wait().bytes, alive()) == (PAGE, None)
    assert cancelled.wait(check=False).statuses == [errno.ECANCELED]


def test_a_dropped_ticket_is_carried_out(cache):
    cache.put({number: content(number) for number in range(100)})
    assert cache.stats().bytes_put == 100 * PAGE
    assert fetch(cache, 99) == content(99)


def test_pages_come_back_from_a_folder_with_their_sizes(tmp_path):
    with stored(tmp_path, 2 * PAGE) as cache:
        for number in range(6):
            cache.create(number, PAGE - number)
            write(cache, number, content(number)[number:])
        cache.seal(0)
        with pytest.raises(OSError, match="read-only") as caught:
            cache.acquire([0], write=True)
        assert caught.value.errno == errno.EROFS
        cache.flush()
        assert cache.stats().store_pages == 6
        ticket = cache.put({"put": b"abc"})
    with pytest.raises(OSError, match="namespace"):
        stored(tmp_path, namespace="another")
    with stored(tmp_path, 2 * PAGE) as cache:
        assert ticket.poll().statuses == [0]
        assert cache.lookup([5]) == [Where.IN_STORE]
        for number in range(6):
            assert cache.acquire([number])[0].tobytes() == content(number)[number:]
        assert cache.pin(["put"])[0].tobytes() == b"abc"
        cache.forget([0, "put"])
        assert (cache.stats().store_hits, cache.stats().store_pages) == (7, 5)


def test_dropped_pages_are_named():
    cache = vramp.Cache("host", 2 * PAGE, host_budget=0, policy="lru")
    for name in "abc":
        cache.create(name, PAGE, discardable=True)
        write(cache, name, content(0))
    assert cache.discarded() == ([vramp.key_from("a")], 0)
    assert (cache.discarded(), cache.stats().discards) == (([], 0), 1)


def test_the_store_and_trace_options_reach_the_library(tmp_path):
    options = {"store": tmp_path / "kv", "store_namespace": "x", "trace": tmp_path / "trace"}
    with pytest.raises(ValueError, match="store_budget"):
        vramp.Cache("host", store_budget=0, **options)
    with vramp.Cache("host", store_budget="2M", trace_ring="64K", **options) as cache:
        cache.define(0, b"a")
        for _ in range(3000):
            cache.acquire([0])
    assert json.loads(command("store", "list", tmp_path / "kv", "--json"))["budget_bytes"] == 2**21
    assert 32 << 10 < os.path.getsize(tmp_path / "trace") <= 64 << 10


def test_exiting_closes_a_cache_after_the_last_use_of_its_pages(tmp_path):
    (tmp_path / "status").mkdir()
    output = python(
        f"""
import atexit, os, numpy
atexit.register(lambda: print(array.tobytes(), len(os.listdir(os.environ["VRAMP_STATUS_DIR"]))))
import vramp
cache = vramp.Cache("host", name="kept", store={str(tmp_path / "kv")!r}, store_namespace="tests")
cache.define("a", b"abc")
array = numpy.from_dlpack(cache.pin(["a"])[0])
ticket = cache.put({{"b": b"b" * 4096}})
""",
        VRAMP_STATUS_DIR=str(tmp_path / "status"),
    )
    assert (output, os.listdir(tmp_path / "status")) == ("b'abc' 1\n", [])
    assert fetch(stored(tmp_path / "kv"), "b") == b"b" * PAGE


def test_on_cuda_device_arrays_are_ordered_and_copied():
    on_fake_cuda(
        """
asked = []
class Producer:
    def __init__(self, page):
        self.page, self.__dlpack_device__ = page, page.__dlpack_device__
    def __dlpack__(self, **options):
        asked.append(options["stream"])
        return self.page.__dlpack__(**options)

engine = vramp.Cache("cuda", "2MiB", host_budget=0)
engine.create("block", 4)
for number, given in enumerate((None, 0, stream.value)):
    cache.put({number: b"abc%d" % number}).wait()
    with engine.acquire(["block"], write=True) as (page,):
        cache.get({number: Producer(page)}, stream=given).wait()
        cache.put({f"copy {number}": Producer(page.view("uint8", offset=2))}, stream=given).wait()
    assert cache.acquire([f"copy {number}"])[0].tobytes() == b"c%d" % number
assert asked == [1, 1, 1, 1, stream.value, stream.value]
try:
    vramp.Cache("host").put({"a": engine.acquire(["block"])[0]})
except BufferError:
    pass
else:
    raise AssertionError("the host read a GPU's address")
"""
    )
