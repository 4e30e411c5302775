# SPDX-License-Identifier: MIT
"""Prefixes, holds, resets and groups, and what the engines' adapters share."""

import errno
import itertools
import json
import re
import shutil
import socket
import subprocess
import sys
import time

import pytest

import vramp
from vramp import Where, serving

PAGE = 64 << 10
ROOM = 32


@pytest.fixture
def redis(tmp_path):
    if not shutil.which("redis-server"):
        pytest.skip("there is no redis-server")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE) as server:
        assert any(b"Ready to accept" in line for line in server.stdout)
        yield f"redis://127.0.0.1:{port}"
        server.kill()


@pytest.fixture(params=["memory", "folder", "server"])
def store(request, tmp_path):
    if request.param == "server":
        return request.getfixturevalue("redis")
    return tmp_path / "kv" if request.param == "folder" else None


def open_cache(store, pages=ROOM):
    budget = 12288 + 2 * ROOM * PAGE // 4096 * 4160
    return serving.open_cache(
        {"store": store, "host_budget": pages * PAGE, "store_budget": store and budget}, "test"
    )


def chain(name, length):
    return [f"{name} {i}" for i in range(length)]


def pages(keys):
    return {key: key.encode().ljust(PAGE) for key in keys}


def put(cache, keys, **options):
    return cache.put(pages(keys), discardable=True, **options).wait(check=False)


def assert_got(cache, keys):
    targets = {key: bytearray(PAGE) for key in keys}
    cache.get(targets).wait()
    assert targets == pages(keys)


def assert_prefix(places, where):
    there = [where in place for place in places]
    assert there == sorted(there, reverse=True)


def test_a_prefix_ends_at_the_first_miss(store):
    keys = chain("a", 9)
    with open_cache(store) as cache:
        assert cache.prefix_length([]) == cache.prefix_length(keys) == 0
        put(cache, keys[:5] + keys[6:])
        assert cache.prefix_length(keys) == 5
        assert cache.find(keys).wait(check=False).succeeded == [i != 5 for i in range(9)]
        cache.define(keys[5], b"defined")
        assert cache.prefix_length(iter(keys)) == 9
        if store:
            with open_cache(store) as other:
                assert other.prefix_length(keys) == 5
                assert other.stats().bytes_fetched == 0


@pytest.mark.parametrize("told", ["chain", "parent", "hint", "lookup"])
def test_the_host_tier_evicts_a_prefix_from_its_tail(told):
    keys = chain("a", 24)
    with open_cache(None) as cache:
        if told == "lookup":
            cache.prefix_length(keys)
        if told == "parent":
            for parent, key in itertools.pairwise([None, *keys]):
                put(cache, [key], parent=parent)
        else:
            put(cache, keys, chain=told == "chain")
        for parent, key in itertools.pairwise(keys) if told == "hint" else ():
            cache.hint([key], parent=parent)
        for turn in range(40):
            put(cache, others := chain(turn, 1))
            for _ in range(3):
                assert_got(cache, others)
            assert_prefix(cache.lookup(keys), Where.ON_HOST)
        assert Where.ON_HOST not in cache.lookup(keys)[-1]


@pytest.mark.parametrize("step", [1, 7, 200])
def test_a_chain_longer_than_the_host_tier_keeps_its_head_there(store, step):
    keys = chain("a", 200 if not store else 60)
    with open_cache(store) as cache:
        for at in range(0, len(keys), step):
            info = put(cache, keys[at : at + step], chain=True, parent=keys[at - 1] if at else None)
            assert all(info.succeeded)
        head = keys[: ROOM // 4 if store else ROOM - 1]
        assert all(Where.ON_HOST in place for place in cache.lookup(head))
        assert_got(cache, keys[: cache.prefix_length(keys)])


def test_what_is_held_outlasts_any_pressure_until_it_is_got(store):
    keys = chain("a", ROOM // 2)
    with open_cache(store) as cache:
        put(cache, keys[:12] + keys[13:])
        cache.clear()
        assert cache.prefix_length(keys, hold=True) == 12
        assert cache.stats().holds == 12
        for turn in range(20):
            assert all(put(cache, chain(turn, 10)).succeeded)
        if str(store).startswith("redis"):
            with open_cache(store) as other:
                other.reset()
        assert_got(cache, keys[:10])
        cache.unhold([*keys, "absent"])
        assert cache.stats().holds == 0


def test_a_hold_ends_by_itself():
    keys = chain("a", ROOM)
    with open_cache(None) as cache:
        put(cache, keys)
        assert cache.prefix_length(keys, hold=True) == ROOM
        assert put(cache, ["b"]).statuses == [errno.ENOSPC]
        assert cache.prefix_length(keys, hold=0.001) == ROOM
        while cache.stats().holds > ROOM:
            time.sleep(0.001)
        cache.unhold(keys)
        assert put(cache, ["b"]).statuses == [0]


def test_a_burst_to_a_server_all_arrives(redis):
    keys = chain("a", 8 * ROOM)
    with open_cache(redis) as cache, open_cache(redis) as other:
        assert set(put(cache, keys).statuses) == {0}
        assert other.prefix_length(keys, hold=True) == len(keys)
        assert other.stats().holds == ROOM // 2
        assert_got(other, keys)


@pytest.mark.parametrize("store", ["folder", "server"], indirect=True)
@pytest.mark.parametrize("fetched", [False, True])
def test_a_put_replaces_a_page_that_the_store_has_lost(store, fetched):
    with open_cache(store) as cache, open_cache(store) as other:
        (other if fetched else cache).put({"a": bytes(PAGE)}, discardable=True).wait()
        cache.get({"a": bytearray(PAGE)}).wait()
        assert put(cache, ["a"]).statuses == [errno.EEXIST]
        other.reset()
        assert put(cache, ["a"]).statuses == [0]
        assert_got(other, ["a"])
        assert_got(cache, ["a"])


@pytest.mark.parametrize("meanwhile", [None, b"a".ljust(PAGE), bytes(PAGE), b"short"], ids=type)
@pytest.mark.parametrize("in_memory", [False, True])
def test_a_kept_put_lasts_whatever_another_process_did_before(tmp_path, meanwhile, in_memory):
    with open_cache(tmp_path) as cache, open_cache(tmp_path) as other:
        cache.put(pages(["a"])).wait()
        if not in_memory:
            cache.clear()
        other.forget(["a"])
        if meanwhile:
            other.put({"a": meanwhile}, discardable=True).wait()
        assert cache.put(pages(["a"])).wait(check=False).succeeded == [True]
        other.reset()
        expected = meanwhile or pages(["a"])["a"]
        for reader in (cache, other):
            reader.get({"a": (page := bytearray(len(expected)))}).wait()
            assert page == expected


def test_a_copy_in_memory_gives_way_to_a_replacement_in_the_folder(tmp_path):
    options = {"store": tmp_path, "store_namespace": "test"}
    with vramp.Cache("host", "2MiB", **options) as cache, open_cache(tmp_path) as other:
        for content in (b"first", b"other", b"a longer one"):
            other.forget(["a"], missing_ok=True)
            other.put({"a": content}).wait()
            with cache.acquire(["a"]) as (page,):
                assert page.tobytes() == content


def test_kept_pages_that_another_process_forgets_leave_their_room(tmp_path):
    with open_cache(tmp_path) as cache, open_cache(tmp_path) as other:
        for key in chain("a", 5 * ROOM):
            cache.put(pages([key])).wait()
            other.forget([key])
        assert cache.stats().store_pages == 0


@pytest.mark.parametrize("store", ["folder", "server"], indirect=True)
def test_layers_that_are_got_together_read_each_page_once(store):
    keys, layer = chain("a", 3 * ROOM // 2), PAGE // 4
    with open_cache(store) as cache, open_cache(store, pages=8) as other:
        put(cache, keys)
        assert other.prefix_length(keys) == len(keys)
        targets = {key: memoryview(bytearray(PAGE)) for key in keys}
        other.get(
            vramp.Item(key, targets[key][at : at + layer], at)
            for at in range(0, PAGE, layer)
            for key in keys
        ).wait()
        assert targets == pages(keys)
        assert other.stats().bytes_fetched == len(keys) * PAGE


def test_getting_a_chain_longer_than_the_host_tier_leaves_its_head_there(tmp_path):
    keys = chain("a", 2 * ROOM)
    with open_cache(tmp_path) as cache:
        put(cache, keys, chain=True)
        cache.clear()
        for _ in range(3):
            assert_got(cache, keys)
            assert all(Where.ON_HOST in place for place in cache.lookup(keys[: ROOM // 4]))


def test_holds_give_way_to_a_smaller_host_tier(redis):
    keys = chain("a", ROOM)
    with open_cache(redis, pages=2 * ROOM) as cache:
        put(cache, keys)
        assert cache.prefix_length(keys, hold=True) == cache.stats().holds == ROOM
        cache.set_budget(ROOM * PAGE, "host")
        assert put(cache, ["b"]).statuses == [0]
        assert cache.stats().holds == ROOM // 2


def test_a_failure_is_told_before_a_page_that_was_there():
    with open_cache(None) as cache:
        put(cache, ["a"])
        with pytest.raises(OSError, match="item 1") as caught:
            cache.put({"a": b"a", "b": bytes(2 * ROOM * PAGE)}).wait()
        assert caught.value.errno == errno.ENOSPC


def test_a_reset_leaves_only_kept_and_defined_pages(store):
    keys = chain("a", 2 * ROOM - 8)
    with open_cache(store) as cache:
        cache.put(pages(["kept"])).wait()
        cache.define("defined", b"defined")
        put(cache, keys[:8])
        cache.prefix_length(keys, hold=True)
        ticket = cache.put(pages(keys[8:]), discardable=True)
        cache.reset()
        ticket.wait(check=False)
        assert not any(cache.find(keys).wait(check=False).succeeded)
        assert cache.prefix_length(["kept", "defined"]) == 2
        assert cache.stats().holds == 0
        if store:
            cache.flush()
            with open_cache(store) as other:
                assert_got(other, ["kept"])
        cache.forget(["kept", *keys], missing_ok=True)
        assert cache.prefix_length(["kept"]) == 0


def test_groups():
    with vramp.Cache("host", "2MiB", max_groups=1) as cache:
        keys = list(range(300))
        for key in keys:
            cache.define(key, b"x")
        cache.group_add("block", 300, keys[:7])
        assert cache.group_get("block") is None
        cache.group_add("block", 300, keys[7:])
        assert cache.group_get("block") == keys
        cache.group_add("fixed", 1, [0], fixed=True)
        assert Where.ON_DEVICE in cache.lookup([0])[0]
        cache.group_add("other", 1, [1])
        assert cache.group_get("block") is None
        cache.group_forget("other")
        assert cache.stats().groups == 1


def test_a_low_priority_goes_first():
    keys = chain("a", ROOM)
    with open_cache(None) as cache:
        put(cache, keys)
        cache.hint(keys[3:5], priority="low")
        put(cache, chain("b", 2))
        assert cache.discarded()[0] in map(
            list, itertools.permutations(map(vramp.key_from, keys[3:5]))
        )


def test_scopes_keep_models_apart_in_one_store(tmp_path):
    ours, theirs = serving.Scope("a model"), serving.Scope("another")
    with open_cache(tmp_path) as cache:
        cache.put({ours.key("block"): b"ours"}).wait()
        assert cache.prefix_length(ours.keys([b"block"])) == 1
        assert cache.prefix_length(theirs.keys(["block"])) == 0
        counters = serving.counters(cache.stats())
    assert (counters["bytes_stored"], counters["store_pages"]) == (4, 1)


def test_top_shows_puts_gets_and_the_store(tmp_path, monkeypatch):
    def top(*flags):
        return subprocess.check_output([sys.executable, "-m", "vramp", "top", *flags], text=True)

    monkeypatch.setenv("VRAMP_STATUS_DIR", str(tmp_path))
    keys = chain("a", 4)
    with open_cache(tmp_path / "kv") as cache:
        put(cache, keys)
        cache.clear()
        assert_got(cache, keys[:3])
        cache.prefix_length(keys[:2], hold=True)
        while not (shown := json.loads(top("--json"))["caches"]) or shown[0]["holds"] != 2:
            time.sleep(0.05)
        assert (shown[0]["bytes_put"], shown[0]["bytes_fetched"]) == (4 * PAGE, 3 * PAGE)
        assert re.search(r"test +256 KiB +192 KiB +256 KiB +192 KiB +3 +0 +0 +0 +2\n", top())


def test_a_changed_interface_is_named():
    sound = {"pytest:skip": ["reason"], "vramp:TicketInfo": ["state", "prefix"]}
    serving.require("pytest", "1.0", sound)
    with pytest.raises(ImportError, match=r"pytest \d.* 1\.0.* has no speed; pytest:gone cannot"):
        serving.require("pytest", "1.0", {"pytest:raises": ["speed"], "pytest:gone": []})
    with pytest.raises(ImportError, match="no-such-engine is not installed"):
        serving.require("no-such-engine", "1.0", {})
