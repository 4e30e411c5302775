# SPDX-License-Identifier: MIT
"""vramp.lmcache, behind LMCache's own adapter class and under its own checks."""

import contextlib
import importlib
import json
import os
import random
import re
import subprocess
import sys
import time

import pytest
import torch
from lmcache.v1.distributed import key_codec
from lmcache.v1.distributed.api import GroupedObjectKeys, MemoryLayoutDesc, PrefetchTaskSpec
from lmcache.v1.distributed.config import parse_args
from lmcache.v1.distributed.storage_manager import StorageManager, l1_owners_of

from lmcache_rig import Adapter, keys_of, objects_of, plugin
from stores import corrupt, in_another_process, made_store, top, write_checkpoint

SIZE = 64 << 10
SMALL = {"host_budget": "2MiB", "store_budget": "4MiB"}  # the folder has room for 62 chunks


@pytest.fixture(params=["folder", "redis"])
def store(request, tmp_path):
    with made_store(request.param, tmp_path) as location:
        yield location


def chunk(key, size=SIZE):
    noise = random.Random(key_codec.encode_storage_key(key)).randbytes(size)
    return torch.frombuffer(bytearray(noise), dtype=torch.uint8)


def put(adapter, keys):
    assert adapter.store(keys, objects_of(map(chunk, keys)))


def get(adapter, keys, size=SIZE):
    """Which were loaded. Those have the right bytes, and the others are untouched."""
    chunks = torch.zeros(len(keys), size, dtype=torch.uint8)
    loaded = adapter.load(keys, objects_of(chunks))
    for key, got, is_hit in zip(keys, chunks, loaded, strict=True):
        assert got.equal(chunk(key, size)) if is_hit else not got.any()
    return loaded


def run_check(*arguments, store):
    command = [sys.executable, "-m", *arguments, "--l2-adapter", json.dumps(plugin(store))]
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=600
    )
    assert done.returncode == 0, done.stdout
    assert not re.search("Traceback|FAIL|Failed|mismatch|timed out(?!: +0)", done.stdout), (
        done.stdout
    )
    return done.stdout


def test_lmcaches_benchmark_verifies(store):
    output = run_check("lmcache.cli.main", "bench", "l2", "--no-skip-verify", store=store)
    assert "verified OK" in output


def test_lmcaches_basic_check_passes(store):
    """It exits with 0 whatever happens."""
    output = run_check("lmcache.inprocess.v1.basic_check", "--mode", "test_l2_adapter", store=store)
    counts = re.findall(r"Validation.*: (\d+)/(\d+)", output)
    assert len(counts) == 4
    assert all(passed == total != "0" for passed, total in counts)


def test_another_process_finds_and_loads_past_a_miss(store):
    keys = keys_of(range(6))
    there = [True, False, True, True, False, True]

    def write():
        with Adapter(plugin(store)) as adapter:
            put(adapter, [key for key, is_there in zip(keys, there, strict=True) if is_there])

    with Adapter(plugin(store)) as adapter:
        assert adapter.lookup(keys) == [False] * 6
        in_another_process(write)
        assert adapter.lookup(keys) == there
        assert get(adapter, keys) == there
        put(adapter, keys)
        assert get(adapter, keys) == [True] * 6


def test_a_second_storage_manager_prefetches_what_the_first_wrote(store):
    """As in `lmcache server`, with its own controllers and L1."""
    flags = ["--l1-size-gb", "0.01", "--no-l1-use-lazy", "--eviction-policy", "LRU"]
    config = parse_args([*flags, "--l2-adapter", json.dumps(plugin(store))])
    rows = [keys_of(range(6), rank=rank) for rank in range(2)]
    written = rows[0][:5] + rows[1][:4]
    layout = MemoryLayoutDesc([torch.Size([SIZE])], [torch.uint8])

    def write():
        with contextlib.closing(StorageManager(config)) as manager:
            objects = manager.reserve_write(written, layout)
            for key in written:
                objects[key].tensor.copy_(chunk(key))
            manager.finish_write(written, l1_owners_of(objects))
            while manager.l2_adapters()[0][1].get_usage().total_bytes_used < len(written) * SIZE:
                time.sleep(0.01)

    in_another_process(write)
    with contextlib.closing(StorageManager(config)) as manager:
        spec = PrefetchTaskSpec([GroupedObjectKeys(row, 0, layout) for row in rows])
        handle = manager.submit_prefetch_task(spec)
        assert manager.wait_prefetch_status(handle, 60)
        result, prefix = manager.query_prefetch_status(handle), rows[0][:4] + rows[1][:4]
        assert result.l2_hit_count == len(prefix)
        with manager.read_prefetched_results(prefix, result.l1_owners) as objects:
            assert all(o.tensor.equal(chunk(key)) for key, o in zip(prefix, objects, strict=True))


def test_a_burst_larger_than_the_host_tier_all_arrives(store):
    keys = keys_of(range(200))
    with Adapter(plugin(store, host_budget="2MiB")) as adapter:
        put(adapter, keys)
    with Adapter(plugin(store, host_budget="2MiB")) as adapter:
        assert all(adapter.lookup(keys))
        assert all(get(adapter, keys))


def test_a_corrupt_chunk_is_a_miss_until_it_is_stored_again(store):
    keys = keys_of(range(3))
    with Adapter(plugin(store)) as adapter:
        put(adapter, keys)
    corrupt(store, chunk(keys[1])[:64].numpy().tobytes())
    with Adapter(plugin(store)) as adapter:
        adapter.lookup(keys)
        assert get(adapter, keys) == [True, False, True]
        put(adapter, keys)
    with Adapter(plugin(store)) as adapter:
        assert all(get(adapter, keys))


def test_a_server_that_has_gone_gives_misses(tmp_path):
    keys = keys_of(range(3))
    with made_store("redis", tmp_path) as store:
        adapter = Adapter(plugin(store, store_timeout=1))
    with adapter:
        assert adapter.lookup(keys) == get(adapter, keys) == [False] * 3
        assert not adapter.store(keys, objects_of(map(chunk, keys)))


def test_sizes_may_differ_in_a_batch_and_a_wrong_one_is_a_miss(store):
    keys, sizes = keys_of(range(4)), [SIZE, 100, 100, SIZE]
    with Adapter(plugin(store)) as adapter:
        assert adapter.store(keys, objects_of(map(chunk, keys, sizes)))
        assert get(adapter, keys) == [True, False, False, True]
        assert get(adapter, keys, 100) == [False, True, True, False]


def test_empty_batches_complete(store):
    with Adapter(plugin(store)) as adapter:
        put(adapter, [])
        assert adapter.lookup([]) == get(adapter, []) == []


def test_delete_reaches_the_store_and_lmcaches_count(store):
    old, new = keys_of(range(2)), keys_of(range(2, 4))
    with Adapter(plugin(store)) as adapter:
        put(adapter, old)
    with Adapter({**plugin(store), "max_capacity_gb": 1}) as adapter:
        put(adapter, new)
        assert adapter.lookup(new[:1]) == [True]  # which holds it
        adapter.l2.delete([old[0], new[0], *keys_of([9])])
        assert adapter.l2.get_usage().total_bytes_used == SIZE
        assert adapter.lookup(old + new) == [False, True] * 2
    with Adapter(plugin(store)) as adapter:
        assert get(adapter, old + new) == [False, True] * 2


@pytest.mark.parametrize("is_looked_up", [True, False])
def test_what_a_lookup_found_outlasts_pressure(tmp_path, is_looked_up):
    keys = keys_of(range(8))
    with Adapter(plugin(tmp_path, **SMALL)) as adapter:
        put(adapter, keys)
        if is_looked_up:
            assert all(adapter.lookup(keys))
        for number in range(100, 400):
            put(adapter, others := keys_of([number]))
            get(adapter, others)
        assert all(get(adapter, keys)) == is_looked_up


def test_each_ranks_prefix_is_evicted_from_its_tail(tmp_path):
    """Chunks are linked by the lookup that missed them."""
    rows = [keys_of(range(24), rank=rank) for rank in range(2)]
    with Adapter(plugin(tmp_path, **SMALL)) as adapter:
        assert not any(adapter.lookup(rows[0] + rows[1]))
        for start in range(0, 24, 4):
            for row in rows:
                put(adapter, row[start : start + 4])
        put(adapter, keys_of(range(100, 124)))
    with Adapter(plugin(tmp_path, **SMALL)) as adapter:
        found = [adapter.lookup(row) for row in rows]
    assert 0 < sum(map(sum, found)) < 48
    assert found == [sorted(row, reverse=True) for row in found]


def test_chunks_follow_the_weights_and_not_their_path(tmp_path):
    first, copy = (write_checkpoint(tmp_path / name, 1) for name in ("first", "copy"))

    def found(model=first, options=None, **fields):
        with Adapter(plugin(tmp_path / "store", **options or {})) as adapter:
            return adapter.lookup(keys_of([0], model, **fields))[0]

    with Adapter(plugin(tmp_path / "store")) as adapter:
        put(adapter, keys_of([0], first))
    assert found()
    assert found(copy)
    assert not found(rank=1)
    assert not found(object_group_id=1)
    assert not found(cache_salt="tenant")
    assert not found(f"{first}##lmcache-dcp-layout-v1-d2-interleave16")
    assert not found(options={"namespace": "fp8"})
    write_checkpoint(tmp_path / "first", 2)
    assert not found()


def test_weights_that_are_replaced_under_a_running_server_share_nothing(tmp_path, caplog):
    model, store = write_checkpoint(tmp_path / "model", 1), tmp_path / "store"
    before, after = keys_of([0], model), keys_of([1], model)
    with Adapter(plugin(store)) as adapter:
        put(adapter, before)
        os.rename(write_checkpoint(tmp_path / "new", 2) + "/model.safetensors", f"{model}/next")
        assert adapter.lookup(before) == [True]
        os.rename(f"{model}/next", f"{model}/model.safetensors")
        put(adapter, after)
        assert adapter.lookup(before + after) == [False, True]
    assert "restart LMCache" in caplog.text
    for value in 2, 1:
        write_checkpoint(tmp_path / "model", value)
        with Adapter(plugin(store)) as adapter:
            assert adapter.lookup(before + after) == [value == 1, False]


def test_weights_that_cannot_be_found_are_warned_of(tmp_path, caplog):
    with Adapter(plugin(tmp_path)) as adapter:
        put(adapter, keys_of([0], "nobody/one"))
        assert adapter.lookup(keys_of([0], "nobody/one") + keys_of([0], "two")) == [True, False]
    assert "nobody/one" in caplog.text
    assert "namespace" in caplog.text


def test_it_shows_in_top(tmp_path, monkeypatch):
    monkeypatch.setenv("VRAMP_STATUS_DIR", str(tmp_path))
    with Adapter(plugin(tmp_path / "store")):
        assert [cache["name"] for cache in top()] == ["lmcache"]


def test_a_wrong_option_is_named(tmp_path):
    with pytest.raises(ValueError, match="store_budgit"):
        Adapter(plugin(tmp_path, store_budgit="1GiB"))


def test_a_changed_interface_names_the_tested_version(tmp_path, monkeypatch):
    tested = importlib.import_module("vramp.lmcache").TESTED
    assert tested == importlib.metadata.version("lmcache")
    monkeypatch.delitem(sys.modules, "vramp.lmcache")
    monkeypatch.delattr(key_codec, "encode_storage_key")
    with pytest.raises(ImportError, match="encode_storage_key") as error:
        Adapter(plugin(tmp_path))
    assert tested in str(error.value)
