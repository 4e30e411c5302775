# SPDX-License-Identifier: MIT
"""However a cache ends, its kept pages are stored or the loss is told."""

import contextlib
import errno
import gc
import random
import resource

import numpy
import pytest

import vramp
from support import PAGE, content, run
from test_written import command, fetch, stored, write

MIB = 1 << 20


@contextlib.contextmanager
def full_disk():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (MIB // 2, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def with_a_written_page(folder):
    cache = stored(folder, "2M")
    cache.create("block", MIB)
    write(cache, "block", b"7" * MIB)
    return cache


def errors(caplog):
    return [r.getMessage() for r in caplog.records if (r.name, r.levelname) == ("vramp", "ERROR")]


@pytest.mark.parametrize("array_lives", [False, True])
def test_closing_stores_a_written_page(tmp_path, array_lives):
    with with_a_written_page(tmp_path) as cache:
        arrays = [numpy.from_dlpack(cache.acquire(["block"])[0])] if array_lives else []
    assert f'"bytes": {MIB}' in command("store", "list", tmp_path, "--json")
    del arrays
    assert fetch(stored(tmp_path), "block", MIB) == b"7" * MIB


@pytest.mark.parametrize("array_lives", [False, True])
def test_closing_raises_for_a_page_that_the_disk_refuses(tmp_path, array_lives):
    cache = with_a_written_page(tmp_path)
    arrays = [numpy.from_dlpack(cache.acquire(["block"])[0])] if array_lives else []
    with full_disk(), pytest.raises(OSError, match="block"), cache:
        pass
    assert cache.closed
    cache.close()
    del arrays
    # The last array's end is one more chance.
    assert bool(stored(tmp_path).lookup(["block"])[0] & vramp.Where.IN_STORE) == array_lives


def test_a_page_that_was_put_is_named_as_its_owner_knows_it(tmp_path):
    cache = stored(tmp_path)
    with full_disk():
        cache.put({"prompt 7": bytes(MIB)})
        for call in (cache.flush, cache.close):
            with pytest.raises(OSError, match="'prompt 7'"):
                call()


def test_a_page_whose_array_outlives_its_write_lease_is_named_and_stored_later(tmp_path):
    cache = vramp.Cache("host", store=tmp_path, store_namespace="tests", timeout=0.5)
    cache.create("block", PAGE)
    with cache.acquire(["block"], write=True) as (page,):
        array = numpy.from_dlpack(page)
    for call in (lambda: cache.flush(0.01), cache.close):
        with pytest.raises(OSError, match="block"):
            call()
    array[:] = memoryview(content(1))
    del array
    assert fetch(stored(tmp_path), "block") == content(1)


def test_a_cache_that_is_collected_stores_its_pages_or_logs_them(tmp_path, caplog):
    with_a_written_page(tmp_path / "room")
    assert fetch(stored(tmp_path / "room"), "block", MIB) == b"7" * MIB
    assert not errors(caplog)
    cache = with_a_written_page(tmp_path / "full")
    with full_disk():
        del cache
    assert any("closing a cache failed" in error and "block" in error for error in errors(caplog))


def test_a_destructor_in_the_same_garbage_finds_the_cache_gone():
    class Engine:
        def __del__(self):
            with pytest.raises(OSError, match="NULL"):
                self.cache.stats()
            self.cache.close()
            ended.append(True)

    engine, ended = Engine(), []
    engine.cache, engine.cycle = vramp.Cache("host", host_budget=0), engine
    del engine
    gc.collect()
    assert ended


ENDINGS = {
    "open": "",
    "a read lease": "array = numpy.from_dlpack(cache.acquire(['block'])[0])",
    "a write lease": "array = numpy.from_dlpack(cache.acquire(['block'], write=True)[0])",
    "a lease that is never freed": "leak(ctypes.py_object(cache.acquire(['block'])))",
    "a daemon at work": "threading.Thread(target=lambda: time.sleep(600), daemon=True).start()",
    "dropped by an exit handler": "late.append(lambda: globals().pop('cache'))",
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_exiting_stores_a_written_page_or_says_so(tmp_path, ending):
    def exit_with(folder, disk):
        return run(
            f"""
import atexit, ctypes, resource, threading, time, numpy
late, leak = [], ctypes.pythonapi.Py_IncRef
atexit.register(lambda: [call() for call in late])
import vramp
cache = vramp.Cache("host", host_budget="8M", store={str(folder)!r}, store_namespace="tests")
cache.create("block", "1M")
numpy.from_dlpack(cache.acquire(["block"], write=True)[0])[:] = ord("7")
{ENDINGS[ending]}
resource.setrlimit(resource.RLIMIT_FSIZE, ({disk}, {disk}))
"""
        ).stderr

    assert "failed" not in exit_with(tmp_path / "room", 1 << 40)
    assert fetch(stored(tmp_path / "room"), "block", MIB) == b"7" * MIB
    assert "block" in exit_with(tmp_path / "full", MIB // 2).partition("at exit failed")[2]


def test_exiting_names_a_page_that_a_daemon_has_half_written_and_keeps_its_last_version(tmp_path):
    told = run(
        f"""
import threading, numpy, vramp
cache = vramp.Cache("host", store={str(tmp_path)!r}, store_namespace="tests", timeout=0.5)
begun = threading.Event()
def work():
    with cache.acquire(["block"], write=True, timeout=60) as (page,):
        numpy.from_dlpack(page)[:100] = 0
        begun.set()
        threading.Event().wait()
cache.create("block", "1M")
numpy.from_dlpack(cache.acquire(["block"], write=True)[0])[:] = ord("7")
cache.flush(60)
threading.Thread(target=work, daemon=True).start()
assert begun.wait(60)
"""
    ).stderr
    assert '"block" was not stored' in told
    assert fetch(stored(tmp_path), "block", MIB) == b"7" * MIB


def test_a_forked_worker_that_ends_stores_its_pages(tmp_path):
    run(
        f"""
import multiprocessing, numpy, vramp
def work():
    global cache
    cache = vramp.Cache("host", host_budget="8M", store={str(tmp_path)!r}, store_namespace="tests")
    cache.create("block", 3)
    numpy.from_dlpack(cache.acquire(["block"], write=True)[0])[:] = ord("7")
multiprocessing.get_context("fork").Process(target=work).start()
"""
    )
    assert fetch(stored(tmp_path), "block", 3) == b"777"


@pytest.mark.parametrize("keeps_ticket", [False, True])
@pytest.mark.parametrize("end", [vramp.Cache.flush, vramp.Cache.close])
def test_a_failed_put_that_nobody_asked_about_is_raised_once(tmp_path, caplog, end, keeps_ticket):
    cache, large = stored(tmp_path), bytes(16 * MIB)
    cache.put({"seen": large}).wait(check=False)
    cache.put({"discardable": large}, discardable=True)
    cache.put({"small": b"a"})
    tickets = [cache.put({"small": b"a", "large": large})][:keeps_ticket]
    with pytest.raises(OSError, match="the put of 'large' failed") as caught:
        end(cache)
    assert errors(caplog) == [caught.value.strerror]
    end(cache)
    for ticket in tickets:
        assert ticket.poll().statuses == [errno.EEXIST, errno.ENOSPC]


def test_a_put_that_cannot_make_its_page_kept_is_raised(tmp_path):
    options = {"host_budget": "4M", "store": tmp_path, "store_namespace": "n", "store_budget": "6M"}
    with vramp.Cache("host", 0, **options) as cache:
        pages = {f"page {number}": bytes(MIB) for number in range(2)}
        cache.put({key: bytes(MIB) for key in range(4)}).wait()
        for key in pages:
            cache.put({key: pages[key]}, discardable=True).wait()
        cache.clear()  # or the flush might also try to store the page that stays discardable
        cache.put(pages)
        with pytest.raises(OSError, match="the put of 'page 1' failed") as caught:
            cache.flush()
        assert caught.value.errno == errno.ENOSPC


def test_a_put_that_is_being_waited_for_fails_no_flush(tmp_path, monkeypatch):
    wait = vramp._library.ticket_wait
    with stored(tmp_path) as cache, monkeypatch.context() as patch:
        ticket = cache.put({"large": bytes(16 * MIB)})
        patch.setattr(vramp._library, "ticket_wait", lambda *rest: (wait(*rest), cache.flush()))
        assert ticket.wait(check=False).statuses == [errno.ENOSPC]


def test_forgetting_a_page_does_not_make_its_put_a_failure(tmp_path):
    with stored(tmp_path) as cache:
        cache.put({"twice": b"a"}).wait()
        tickets = [cache.put({"twice": b"a"})]
        with full_disk():
            tickets.append(cache.put({"refused": bytes(MIB)}))
            with pytest.raises(OSError, match="'refused'"):
                cache.flush()
        cache.forget(["twice", "refused"])
        cache.flush()
        assert [t.poll().statuses for t in tickets] == [[errno.EEXIST], [errno.ENOSPC]]


@pytest.mark.parametrize("seed", range(4))
def test_the_last_version_of_every_kept_page_outlasts_restarts(tmp_path, seed):
    choose, expected = random.Random(seed), {}
    for _ in range(3):
        with stored(tmp_path, 3 * PAGE) as cache:
            assert {key: fetch(cache, key) for key in expected} == expected
            writable = []
            for _ in range(30):
                action, data = choose.choice("pcwwfd"), choose.randbytes(PAGE)
                key = choose.getrandbits(64)
                if action == "p":
                    cache.put({key: data})
                    expected[key] = data
                elif action == "c":
                    cache.create(key, PAGE)
                    writable.append(key)
                    write(cache, key, expected.setdefault(key, data))
                elif action == "w" and writable:
                    expected[key := choose.choice(writable)] = data
                    write(cache, key, data)
                elif action == "f":
                    cache.flush()
                elif action == "d":
                    cache.put({key: data}, discardable=True)


def test_a_folder_is_cleared_once_no_cache_has_it_open(tmp_path):
    with stored(tmp_path) as cache:
        cache.put({"a": b"old"}).wait()
        with pytest.raises(OSError, match=str(tmp_path)) as caught:
            vramp.clear_store(tmp_path)
    assert caught.value.errno == errno.EBUSY
    assert fetch(stored(tmp_path), "a", 3) == b"old"
    vramp.clear_store(tmp_path)
    with stored(tmp_path) as cache:
        cache.put({"a": b"new"}).wait()
        assert fetch(cache, "a", 3) == b"new"
