# SPDX-License-Identifier: MIT
"""The package below vramp.torch."""

import errno
import gc
import os
import subprocess
import sys
import threading
from pathlib import Path

import numpy
import pytest
from safetensors.numpy import save_file

import vramp
from support import PAGE, content, on_fake_cuda, python
from vramp import Extent, Where


@pytest.fixture
def cache():
    with vramp.Cache("host", 2 * PAGE, host_budget=0, policy="lru") as cache:
        for number in range(8):
            cache.define(number, content(number))
        yield cache


def test_importing_it_imports_no_other_package():
    code = "import sys, vramp; print({'torch', 'numpy', 'transformers'} & set(sys.modules))"
    assert python(code) == "set()\n"


def test_the_command_is_the_librarys_release():
    command = Path(sys.executable).with_name("vramp")
    assert vramp.__version__ in subprocess.check_output([command, "--version"], text=True)


def test_the_host_is_the_last_device():
    assert vramp.devices()[-1].name == "host"


def test_a_lease_gives_the_bytes_and_ends_with_its_block(cache):
    with cache.acquire([3, 1]) as lease:
        assert [page.tobytes() for page in lease] == [content(3), content(1)]
        assert cache.stats().leases == 1
        page = lease[0]
    assert cache.stats().leases == 0
    with pytest.raises(ValueError, match="released"):
        numpy.from_dlpack(page)


def test_the_counters_are_the_librarys(cache):
    for number in (0, 1, 0, 2):
        cache.acquire([number]).release()
    with cache.pin([2]), cache.acquire([0]):
        stats = cache.stats()
    assert (stats.hits, stats.misses, stats.evictions) == (3, 3, 1)
    assert (stats.bytes_uploaded, stats.device_pinned_bytes) == (3 * PAGE, PAGE)
    assert (stats.budget_bytes, stats.peak_device_bytes) == (2 * PAGE, 2 * PAGE)
    assert (stats.pages, stats.leases) == (8, 1)
    assert 0 == stats.stream_stall_ns < stats.stall_ns  # no stream was named
    assert cache.lookup([0, 1, "other"]) == [Where.ON_DEVICE, 0, Where.UNKNOWN]


@pytest.mark.parametrize("hold", [vramp.Cache.acquire, vramp.Cache.pin])
def test_an_array_keeps_its_page_past_the_block(cache, hold):
    with hold(cache, [0]) as lease:
        array = numpy.from_dlpack(lease[0].view("uint16", (4, 8), offset=64))[1:]
    for number in range(1, 8):
        cache.acquire([number]).release()
    assert array.tobytes() == content(0)[80:128]
    assert not array.flags.writeable
    with pytest.raises(OSError, match="page") as caught:
        cache.forget([0])
    assert caught.value.errno == errno.EBUSY
    del array
    cache.forget([0])


def test_an_array_outlives_its_cache(cache):
    array = numpy.from_dlpack(cache.acquire([5])[0])
    cache.close()
    gc.collect()
    assert array.tobytes() == content(5)
    with pytest.raises(ValueError, match="closed"):
        cache.stats()


@pytest.mark.parametrize("version", [None, (1, 0)])
def test_a_capsule_that_nobody_takes_lets_go(cache, version):
    capsule = cache.acquire([0])[0].__dlpack__(max_version=version)
    assert cache.stats().leases == 1
    del capsule
    assert cache.stats().leases == 0


@pytest.mark.parametrize(
    "view", [("int32", (PAGE,)), ("int32", (-1,)), ("int32", (1,), 2), ("int4",), ("int8", (), -1)]
)
def test_a_view_stays_inside_its_page(cache, view):
    with cache.acquire([0]) as lease, pytest.raises(ValueError, match="int"):
        lease[0].view(*view)


def test_a_full_cache_names_the_holder(cache):
    with cache.acquire([0, 1], owner="prefill"), pytest.raises(TimeoutError, match="prefill"):
        cache.acquire([2], timeout=0.01)
    with pytest.raises(OSError, match=str(3 * PAGE)) as caught:
        cache.acquire([0, 1, 2])
    assert caught.value.errno == errno.ENOSPC
    with pytest.raises(OSError, match=str(3 * PAGE)):
        cache.pin([0, 1, 2])
    assert cache.stats().device_pinned_bytes == 0


def test_a_waiting_thread_does_not_hold_up_the_others(cache):
    got = []
    waiter = threading.Thread(target=lambda: got.append(cache.acquire([2])[0].tobytes()))
    with cache.acquire([0, 1]):
        waiter.start()
        waiter.join(0.05)
        assert not got
    waiter.join()
    assert got == [content(2)]


def test_extents_gather_rows_from_a_file(cache, tmp_path):
    (tmp_path / "data").write_bytes(b"..ab..cd..ef")
    file = vramp.File(tmp_path / "data")
    cache.define("rows", [Extent(file, 2, 2, 1, rows=3, stride=4), Extent(file, 0, 1)])
    del file
    assert cache.acquire([vramp.key_from("rows")])[0].tobytes() == b".abcdef"


@pytest.mark.parametrize("numbers", [(2, 3), (0, 2, 0, 2, 3), (-1, 1), (0, 1, 0, 0)])
def test_an_extent_stays_inside_its_memory(cache, numbers):
    with pytest.raises(ValueError, match="extent"):
        cache.define("bad", Extent(vramp.Memory.of(b"1234"), *numbers))


def test_a_checkpoint_names_its_tensors(cache, tmp_path):
    weight = numpy.arange(12, dtype="float32").reshape(3, 4)
    save_file({"w": weight}, tmp_path / "model.safetensors")
    stored = vramp.Checkpoint(tmp_path)["w"]
    assert (stored.dtype, stored.shape) == ("F32", (3, 4))
    cache.define("w", stored.extent)
    with cache.acquire(["w"]) as (page,):
        assert (numpy.from_dlpack(page.view("float32", stored.shape)) == weight).all()
    with pytest.raises(FileNotFoundError, match="nowhere"):
        vramp.Checkpoint(tmp_path / "nowhere")


def test_a_pool_gives_slots(cache):
    pool = cache.create_pool(PAGE, 2)
    cache.define("a", b"a", pool=pool)
    cache.define("b", b"b", pool=pool)
    with cache.acquire(["a", "b"]) as lease:
        assert {page.slot for page in lease} == {0, 1}
        assert all(page.address == pool.base + page.slot * pool.stride for page in lease)
    cache.forget(["a", "b"])
    cache.destroy_pool(pool)
    assert cache.acquire([0])[0].slot is None


def test_an_order_is_split_by_the_budget():
    with vramp.Cache("host", 16 * PAGE) as cache:
        for number in range(32):
            cache.define(number, content(number))
        cache.set_order([number] for number in range(32))
        assert sum(cache.order_keeps(range(32))) * PAGE == cache.order_info().resident_bytes > 0
        cache.set_budget("128K")
        assert cache.order_info().streamed_bytes == 0


@pytest.mark.parametrize(
    ("text", "size"),
    [("512", 512), ("64k", 65536), ("1.5GiB", 3 << 29), ("8 GB", 8 * 10**9), (".5Ki", 512), (7, 7)],
)
def test_sizes_read_as_the_command_reads_them(text, size):
    assert vramp.parse_size(text) == size


@pytest.mark.parametrize(
    "size", ["", "1.5", "-1", "1,5G", "8 XB", "50%", "9000000P", -1, 0.5, True]
)
def test_what_is_no_size_is_refused(size):
    with pytest.raises((ValueError, TypeError), match="size"):
        vramp.parse_size(size)


def test_exiting_and_forking_with_pages_held_is_quiet():
    python(
        """
import os, numpy, vramp
cache = vramp.Cache("host")
cache.define("a", bytes(1 << 20))
arrays = [numpy.from_dlpack(hold(["a"])[0]) for hold in (cache.acquire, cache.pin)]
if not os.fork():
    del arrays, cache
    os._exit(0)
assert os.wait()[1] == 0
""",
        PYTHONWARNINGS="ignore::DeprecationWarning",
    )


def test_on_cuda_a_page_that_is_pinned_in_the_host_tier_is_an_array_of_the_hosts():
    on_fake_cuda(
        """
import numpy
cache.define("a", b"abcd")
array = numpy.from_dlpack(cache.pin(["a"], tier="host")[0])
cache.clear()
assert array.tobytes() == b"abcd" and cache.lookup(["a"]) == [vramp.Where.ON_HOST]
del array
cache.forget(["a"])
"""
    )


def test_on_cuda_a_page_is_exported_for_the_consumers_stream():
    on_fake_cuda(
        """
cache.define("a", b"abcd")
with cache.acquire(["a"], stream=0) as (page,):
    assert page.__dlpack_device__() == (2, 0)
    for consumer in (None, -1, 1, 2, stream.value):
        page.__dlpack__(stream=consumer)
    assert page.tobytes() == b"abcd"
assert cache.stats().leases == 0
"""
    )


@pytest.mark.parametrize("hold", ["acquire", "pin"])
def test_on_cuda_a_page_that_is_dropped_during_a_capture_is_let_go_after_it(hold):
    on_fake_cuda(
        f"""
for name in "ab":
    cache.define(name, name.encode() * (2 << 20))  # each fills the cache
array = cache.{hold}(["a"])[0].__dlpack__(stream=stream.value)
with capturing():
    del array
    try:
        cache.acquire(["b"], timeout=0)
    except OSError:
        pass
    else:
        raise AssertionError("the page was reused with no fence behind its reader")
assert cache.acquire(["b"], timeout=10)[0].tobytes() == b"b" * (2 << 20)
assert (cache.stats().leases, cache.stats().device_pinned_bytes) == (0, 0)
"""
    )


@pytest.mark.parametrize("hold", ["acquire", "pin"])
def test_on_cuda_a_cache_that_is_dropped_during_a_capture_is_freed_after_it(hold, tmp_path):
    on_fake_cuda(
        f"""
import os
cache.define("a", b"a")
array = cache.{hold}(["a"])[0].__dlpack__(stream=stream.value)
with capturing():
    del cache, array
vramp.Cache("host").close()
assert not os.listdir(os.environ["VRAMP_STATUS_DIR"])
""",
        VRAMP_STATUS_DIR=str(tmp_path),
    )


def test_passes_teach_an_order_and_the_host_grows_for_it():
    with vramp.Cache("host", 4 * PAGE, host_budget=0) as cache:
        for key in range(8):
            cache.define(key, bytes(PAGE))
        changes = []
        for keys in [range(4)] * 2 + [range(8)] * 4:
            changes.append(cache.begin_pass())
            for key in keys:
                cache.acquire([key]).release()
        assert changes == ["same", "new", "same", "same", "ended", "new"]
        cache.grow_host("1GiB")
        assert cache.stats().host_budget_bytes >= cache.order_info().host_budget_bytes > 0
        cache.reset_passes()
        assert cache.order_info().streamed_bytes == 0


@pytest.mark.parametrize("populate", [False, True])
def test_the_host_tier_is_taken_at_once_only_if_asked(populate):
    def resident():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

    before = resident()
    with vramp.Cache("host", 0, host_budget="128MiB", populate=populate):
        assert (resident() - before > 100 << 20) == populate
