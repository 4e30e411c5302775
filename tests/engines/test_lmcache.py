# SPDX-License-Identifier: MIT
"""vramp.lmcache, behind LMCache's own adapter class and under its own checks."""

import argparse
import contextlib
import importlib
import json
import os
import random
import re
import select
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import huggingface_hub.constants
import pytest
import torch
from lmcache.cli.commands.server import ServerCommand
from lmcache.v1.distributed import key_codec
from lmcache.v1.distributed.api import GroupedObjectKeys, MemoryLayoutDesc, PrefetchTaskSpec
from lmcache.v1.distributed.config import parse_args, parse_args_to_config
from lmcache.v1.distributed.storage_manager import StorageManager, l1_owners_of

from lmcache_rig import Adapter, keys_of, objects_of, plugin
from stores import corrupt, documented, in_another_process, made_store, top, write_checkpoint
from vramp import serving

SIZE = 64 << 10
SMALL = {"host_budget": "2MiB", "store_budget": "4MiB"}  # the folder has room for 62 chunks
HALF = MemoryLayoutDesc([torch.Size([2, 4, 32, 128])], [torch.float16])
OTHERS = [
    MemoryLayoutDesc(HALF.shapes, [torch.bfloat16]),
    MemoryLayoutDesc([torch.Size([2, 4, 64, 64])], HALF.dtypes),
    MemoryLayoutDesc([torch.Size([2, 4, 32, 256])], [torch.uint8]),
]


@pytest.fixture(params=["folder", "redis"])
def store(request, tmp_path):
    with made_store(request.param, tmp_path) as location:
        yield location


def chunk(key, size=SIZE):
    noise = random.Random(key_codec.encode_storage_key(key)).randbytes(size)
    return torch.frombuffer(bytearray(noise), dtype=torch.uint8)


def typed(data, layout):
    return data.view(layout.dtypes[0]).view(layout.shapes[0]) if layout else data


def put(adapter, keys, layout=None):
    assert adapter.store(keys, objects_of(typed(chunk(key), layout) for key in keys))


def get(adapter, keys, size=SIZE, layout=None):
    """Which were loaded. Those have the right bytes, and the others are untouched."""
    chunks = torch.zeros(len(keys), size, dtype=torch.uint8)
    loaded = adapter.load(keys, objects_of(typed(each, layout) for each in chunks))
    for key, got, is_hit in zip(keys, chunks, loaded, strict=True):
        assert got.equal(chunk(key, size)) if is_hit else not got.any()
    return loaded


def run_check(*arguments, store):
    command = [
        sys.executable,
        "-m",
        *arguments,
        "--l2-adapter",
        json.dumps(plugin(store, namespace=None)),
    ]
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


@pytest.mark.parametrize("serde", [None, "aesgcm"])
def test_a_second_storage_manager_prefetches_what_the_first_wrote(store, serde, tmp_path):
    """As in `lmcache server`, with its own controllers and L1. A serde hands on bare bytes."""
    flags = ["--l1-size-gb", "0.01", "--no-l1-use-lazy", "--eviction-policy", "LRU"]
    (tmp_path / "key").write_bytes(bytes(range(32)))
    more = {"serde": {"type": serde, "master_key_path": str(tmp_path / "key")}} if serde else {}
    config = parse_args([*flags, "--l2-adapter", json.dumps({**plugin(store), **more})])
    rows = [keys_of(range(6), rank=rank) for rank in range(2)]
    written, prefix = rows[0][:5] + rows[1][:4], rows[0][:4] + rows[1][:4]

    def write():
        with contextlib.closing(StorageManager(config)) as manager:
            objects = manager.reserve_write(written, HALF)
            for key in written:
                objects[key].tensor.copy_(typed(chunk(key), HALF))
            manager.finish_write(written, l1_owners_of(objects))
            while manager.l2_adapters()[0][1].get_usage().total_bytes_used < len(written) * SIZE:
                time.sleep(0.01)

    def prefetch(layout):
        spec = PrefetchTaskSpec([GroupedObjectKeys(row, 0, layout) for row in rows])
        handle = manager.submit_prefetch_task(spec)
        assert manager.wait_prefetch_status(handle, 60)
        return manager.query_prefetch_status(handle)

    in_another_process(write)
    with contextlib.closing(StorageManager(config)) as manager:
        assert [prefetch(layout).l2_hit_count for layout in OTHERS] == [0] * len(OTHERS)
        result = prefetch(HALF)
        assert result.l2_hit_count == len(prefix)
        with manager.read_prefetched_results(prefix, result.l1_owners) as objects:
            for key, each in zip(prefix, objects, strict=True):
                assert each.tensor.view(torch.uint8).flatten().equal(chunk(key))


@pytest.mark.parametrize("other", OTHERS)
def test_types_and_shapes_of_equal_size_stay_apart(store, other):
    keys = keys_of(range(3))
    with Adapter(plugin(store)) as adapter:
        put(adapter, keys[:2], HALF)
    with Adapter(plugin(store)) as adapter:
        assert adapter.lookup(keys, other) == get(adapter, keys, layout=other) == [False] * 3
        put(adapter, keys[1:], other)
    with Adapter(plugin(store)) as adapter:
        for layout, there in (HALF, [True, True, False]), (other, [False, True, True]):
            assert adapter.lookup(keys, layout) == get(adapter, keys, layout=layout) == there


def test_a_lookup_or_a_delete_without_a_layout_reaches_typed_chunks(store):
    keys = keys_of(range(3))
    with Adapter(plugin(store)) as adapter:
        assert adapter.lookup(keys) == [False] * 3
        with Adapter(plugin(store)) as writer:
            put(writer, keys[:2], HALF)
        assert adapter.lookup(keys) == [True, True, False]
        put(adapter, keys[2:], OTHERS[0])
        assert adapter.lookup(keys) == [True] * 3
    with Adapter(plugin(store)) as adapter:
        adapter.l2.delete(keys[:1])
        assert get(adapter, keys, layout=HALF) == [False, True, False]


@pytest.mark.parametrize("batch", [1, 10, 100])
def test_a_lookup_without_a_layout_finds_what_pressure_has_left(tmp_path, batch):
    keys = keys_of(range(300))
    with Adapter(plugin(tmp_path, **SMALL)) as adapter:
        for start in range(0, 300, batch):
            put(adapter, keys[start : start + batch], HALF)
    with Adapter(plugin(tmp_path, **SMALL)) as adapter:
        found = adapter.lookup(keys)
        assert any(found)
        assert found == adapter.lookup(keys, HALF)


def test_the_client_alone_takes_any_names(tmp_path):
    from vramp.lmcache import Client

    def run(method, *arguments):
        with contextlib.closing(Client(store=str(tmp_path), namespace="v1")) as client:
            number = getattr(client, f"submit_batch_{method}")(*arguments)
            while not (completions := client.drain_completions()):
                assert select.select([client.event_fd()], [], [], 60)[0]
        ((own, _, _, results),) = completions
        assert own == number
        return results

    names, got = ["one", "a@b", "model@00000000@0@ff"], [bytearray(4) for _ in range(3)]
    assert all(run("set", names, [memoryview(bytes([i] * 4)) for i in range(3)]))
    assert run("exists", [*names, "two"]) == [True, True, True, False]
    assert all(run("get", names, list(map(memoryview, got))))
    assert got == [bytes([i] * 4) for i in range(3)]


def test_threads_store_look_up_and_load_at_once(store):
    """As LMCache's controllers do, each on its own descriptor."""
    old, new = keys_of(range(60)), keys_of(range(60, 120))
    with Adapter(plugin(store, host_budget="2MiB")) as adapter, ThreadPoolExecutor() as threads:
        put(adapter, old, HALF)
        stores = threads.submit(lambda: [put(adapter, [key], OTHERS[0]) for key in new])
        lookups = threads.submit(lambda: [adapter.lookup([key], HALF) for key in old])
        assert [get(adapter, [key], layout=HALF) for key in old] == lookups.result()
        assert lookups.result() == [[True]] * 60
        stores.result()
        assert all(get(adapter, new, layout=OTHERS[0]))


def test_closing_ends_the_copies_that_are_under_way(store):
    """LMCache frees its memory next."""
    keys = keys_of(range(200))
    chunks = torch.stack(list(map(chunk, keys)))
    with Adapter(plugin(store, host_budget="2MiB")) as adapter:
        adapter.l2.submit_store_task(keys, objects_of(chunks))
    expected = chunks.clone()
    chunks.zero_()
    with Adapter(plugin(store, host_budget="2MiB")) as adapter:
        adapter.l2.submit_load_task(keys, objects_of(chunks))
    assert chunks.equal(expected)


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
        assert not adapter.store(keys, objects_of(typed(chunk(key), HALF) for key in keys))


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


def is_shared(store, model, **options):
    """Whether a second server gets a chunk that the first has stored, and found itself."""
    keys = keys_of([random.getrandbits(64)], model)
    with Adapter(plugin(store, **options)) as adapter:
        put(adapter, keys)
        assert adapter.lookup(keys) == [True]
    with Adapter(plugin(store, **options)) as adapter:
        return get(adapter, keys)[0]


def test_a_name_that_is_no_checkpoint_is_its_own_identity(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "nobody/one", "a name", "store":  # the last is a folder here
        assert is_shared(tmp_path / "store", name)
    with Adapter(plugin(tmp_path / "store")) as adapter:
        put(adapter, keys_of([0], "nobody/one"))
        assert adapter.lookup(keys_of([0], "nobody/one") + keys_of([0], "two")) == [True, False]


def test_chunks_are_shared_only_under_a_namespace(tmp_path, caplog):
    broken = write_checkpoint(tmp_path / "broken", 1)
    (tmp_path / "broken/model.safetensors").write_bytes(b"torn")
    sound = write_checkpoint(tmp_path / "sound", 2)
    for model in sound, broken, tmp_path / "elsewhere", "s3://bucket/model", "nobody/one":
        caplog.clear()
        assert is_shared(tmp_path / "store", model, namespace="v1")
        assert "option 'namespace'" not in caplog.text
        assert not is_shared(tmp_path / "store", model, namespace=None)
        assert "option 'namespace'" in caplog.text
        assert str(model) in caplog.text


def test_a_name_on_the_hub_must_have_one_revision(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    snapshots, store = tmp_path / "models--some--model/snapshots", tmp_path / "store"
    (snapshots / ("0" * 40)).mkdir(parents=True)  # as after fetching only a tokenizer
    first = write_checkpoint(snapshots / ("1" * 40), 1)
    with Adapter(plugin(store)) as adapter:
        put(adapter, keys_of([0], first))
        assert adapter.lookup(keys_of([0], "some/model")) == [True]
        write_checkpoint(snapshots / ("2" * 40), 2)
        assert adapter.lookup(keys_of([0], "some/model")) == [False]
    assert not is_shared(store, "some/model", namespace=None)
    assert is_shared(store, "some/model", namespace="v2")


def test_weights_that_are_replaced_before_their_first_request_share_nothing(tmp_path):
    """The engine may have loaded the old ones."""
    model, store = write_checkpoint(tmp_path / "model", 1), tmp_path / "store"
    with Adapter(plugin(store)) as adapter:
        time.sleep(0.05)  # a file's clock is coarse
        write_checkpoint(tmp_path / "model", 2)
        put(adapter, keys_of([0], model))
    with Adapter(plugin(store)) as adapter:
        assert adapter.lookup(keys_of([0], model)) == [False]


def test_requests_miss_and_do_not_wait_while_a_checkpoint_is_read(tmp_path, monkeypatch):
    keys, store = keys_of([0], write_checkpoint(tmp_path / "model", 1)), tmp_path / "store"
    with Adapter(plugin(store)) as adapter:
        put(adapter, keys)
    is_read, weights = threading.Event(), serving.weights
    monkeypatch.setattr(serving, "weights", lambda path: is_read.wait(30) and weights(path))
    with Adapter(plugin(store)) as adapter:
        assert adapter.lookup(keys) == [False]
        is_read.set()
        assert any(adapter.lookup(keys) == [True] or time.sleep(0.01) for _ in range(6000))


def test_the_documented_command_line_opens_the_store(tmp_path):
    parser = argparse.ArgumentParser()
    ServerCommand().add_arguments(parser)
    arguments = parser.parse_args(documented("lmcache server", tmp_path))
    (config,) = parse_args_to_config(arguments).l2_adapter_config.adapters
    with Adapter({"type": "native_plugin", **vars(config)}) as adapter:
        assert adapter.cache.stats().store_budget_bytes == pytest.approx(1 << 30, 0.1)


def test_it_shows_in_top(tmp_path, monkeypatch):
    monkeypatch.setenv("VRAMP_STATUS_DIR", str(tmp_path))
    with Adapter(plugin(tmp_path / "store")):
        assert [cache["name"] for cache in top()] == ["lmcache"]


def test_a_wrong_option_is_named(tmp_path):
    with pytest.raises(ValueError, match="store_budgit"):
        Adapter(plugin(tmp_path, store_budgit="1GiB"))


@pytest.mark.parametrize("encode", [lambda name: "", lambda key: key.chunk_hash.hex()])
def test_a_changed_interface_names_the_tested_version(tmp_path, monkeypatch, encode):
    tested = importlib.import_module("vramp.lmcache").TESTED
    assert tested == importlib.metadata.version("lmcache")
    monkeypatch.delitem(sys.modules, "vramp.lmcache")
    monkeypatch.setattr(key_codec, "encode_storage_key", encode)
    with pytest.raises(ImportError, match="encode_storage_key") as error:
        Adapter(plugin(tmp_path))
    assert tested in str(error.value)
