# SPDX-License-Identifier: MIT
"""vramp.sglang, with SGLang's own factory, host pools and cache controller."""

import argparse
import contextlib
import importlib
import random
import sys
import threading
import time
from array import array
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
from sglang.srt.lora.lora_registry import LoRARef
from sglang.srt.managers.scheduler_components import weight_updater
from sglang.srt.mem_cache.allocator import PagedTokenToKVPoolAllocator
from sglang.srt.mem_cache.device_pool_info import MambaStateBufferInfo
from sglang.srt.mem_cache.hicache_storage import (
    HiCacheStorage,
    HiCacheStorageExtraInfo,
    PoolHitPolicy,
    PoolTransfer,
)
from sglang.srt.mem_cache.hybrid_cache.hybrid_cache_controller import HybridCacheController
from sglang.srt.mem_cache.memory_pool import (
    DSATokenToKVPool,
    MHATokenToKVPool,
    MHATokenToKVPoolMXFP8,
)
from sglang.srt.mem_cache.memory_pool_host import LogicalHostPool
from sglang.srt.mem_cache.pool_host import mha_mxfp8
from sglang.srt.mem_cache.pool_host.dsa import DSAIndexerPoolHost
from sglang.srt.mem_cache.pool_host.group import HostPoolGroup, PoolEntry
from sglang.srt.mem_cache.pool_host.mamba import MambaPoolHost
from sglang.srt.mem_cache.pool_host.mha import AsymmetricMHATokenToKVPoolHost
from sglang.srt.mem_cache.radix_cache import RadixKey
from sglang.srt.mem_cache.utils import get_storage_hash_str
from sglang.srt.runtime_context import get_context, get_parallel
from sglang.srt.server_args import ServerArgs

from sglang_rig import (
    PAGE,
    backend,
    dynamic,
    host_pool,
    indices_of,
    keys_of,
    mha_device,
    mla_device,
)
from stores import corrupt, documented, in_another_process, made_store, top, write_checkpoint

SMALL = {"host_budget": "1MiB", "store_budget": "2MiB"}  # the folder has room for 62 pages
TRAILING = PoolHitPolicy.TRAILING_PAGES


def mamba_pool(*side_states):
    states = MambaStateBufferInfo(
        temporal=torch.zeros(2, 4, 8, 16),
        conv=(torch.zeros(2, 4, 8, 3, dtype=torch.bfloat16),),
        extra_checkpoint_buffers=side_states,
    )
    return MambaPoolHost(states, 16, 0, device_capacity=4, pin_memory=False, layout="page_first")


POOLS = {
    **{
        f"mha {layout}": lambda layout=layout: host_pool(mha_device(), layout)
        for layout in ("layer_first", "page_first", "page_first_direct", "page_head")
    },
    **{
        f"mla {layout}": lambda layout=layout: host_pool(mla_device(), layout)
        for layout in ("layer_first", "page_first", "page_first_direct")
    },
    "mamba": mamba_pool,
    "mamba with no addresses": lambda: mamba_pool(torch.zeros(4, 5)),
}


@pytest.fixture(params=["folder", "redis"])
def store(request, tmp_path):
    with made_store(request.param, tmp_path) as location:
        yield location


@pytest.fixture
def pool():
    return host_pool(mha_device())


def opened(pool, store, options=None, **fields):
    return contextlib.closing(backend(pool, dynamic(store, **options or {}), **fields))


def content(pool, number):
    page = pool.get_dummy_flat_data_page()
    noise = bytearray(random.Random(number).randbytes(page.nbytes))
    return torch.frombuffer(noise, dtype=page.dtype)


def fill(pool, slots, numbers):
    for slot, number in zip(slots, numbers, strict=True):
        pool.set_from_flat_data_page(slot * pool.page_size, content(pool, number))


def holds(pool, slot, number):
    page = pool.get_data_page(slot * pool.page_size)
    return page.view(torch.uint8).equal(content(pool, number).view(torch.uint8))


def move(storage, direction, name, numbers, slots, extra=None):
    keys, indices = keys_of(numbers), indices_of(storage.registered_pools[name], slots)
    if name == "kv":
        return getattr(storage, f"batch_{direction}_v1")(keys, indices, extra)
    transfer = PoolTransfer(name, indices, keys=keys)
    return getattr(storage, f"batch_{direction}_v2")([transfer], extra)[name]


def put(storage, numbers, name="kv", extra=None):
    slots = random.Random(1).sample(range(64), len(numbers))
    fill(storage.registered_pools[name], slots, numbers)
    assert move(storage, "set", name, numbers, slots, extra) == [True] * len(numbers)


def get(storage, numbers, name="kv"):
    """Which were hits. Those have the right bytes, and no other page of the pool is touched."""
    pool, slots = storage.registered_pools[name], random.Random(2).sample(range(64), len(numbers))
    fill(pool, range(64), [-0.5] * 64)
    hits = move(storage, "get", name, numbers, slots)
    filled = {slot: n for slot, n, is_hit in zip(slots, numbers, hits, strict=True) if is_hit}
    assert all(holds(pool, slot, filled.get(slot, -0.5)) for slot in range(64))
    return hits


@pytest.mark.parametrize("kind", POOLS)
def test_another_process_gets_the_same_pages(store, kind):
    pool = POOLS[kind]()

    def write():
        with opened(pool, store) as storage:
            put(storage, [0, 1, 2, 4])

    with opened(pool, store) as storage:
        assert storage.batch_exists(keys_of(range(5))) == 0
        in_another_process(write)
        assert storage.batch_exists(keys_of(range(5))) == 3
        assert [storage.exists(key) for key in keys_of([3, 4])] == [False, True]
        assert get(storage, range(5)) == [True, True, True, False, True]
        put(storage, range(5))
        assert all(get(storage, range(5)))


def asymmetric_pool():
    device = MHATokenToKVPool(
        PAGE, PAGE, torch.float16, 2, 96, 4, "cpu", False, v_head_dim=64, enable_alt_stream=False
    )
    pool = host_pool(device, kind=AsymmetricMHATokenToKVPoolHost)
    return pool, [pool.k_buffer, pool.v_buffer]


def mxfp8_pool():
    class WithoutKernel(mha_mxfp8.MHATokenToKVPoolMXFP8Host):
        """It insists on a kernel for copies from the GPU, of which none are made here."""

        can_use_write_back_jit = property(lambda _: True, lambda *_: None)

    device = MHATokenToKVPoolMXFP8(
        128, 128, torch.float8_e4m3fn, 2, 128, 2, "cpu", False, enable_alt_stream=False
    )
    with mock.patch.object(mha_mxfp8, "can_use_write_back_jit_kernel"):
        pool = host_pool(device, pages=4, kind=WithoutKernel)
    return pool, [pool.kv_buffer, pool.k_scale_host, pool.v_scale_host]


def indexer_pool():
    with get_context().override_server_args():
        device = DSATokenToKVPool(64, 64, 512, torch.bfloat16, 64, 2, "cpu", 128, False, 576)
    pool = DSAIndexerPoolHost(
        device.get_device_pool_infos()[1].buffer_info,
        layer_mapping={0: 0, 1: 1},
        target_device_layer_num=2,
        num_host_pages=4,
        transfer_page_size=64,
        layout="page_first",
        buffer_device="cpu",
        dtype=torch.uint8,
        pin_memory=False,
    )
    return pool, [pool.index_k_with_scale_buffer[:4]]  # it has a spare page


@pytest.mark.parametrize("make", [asymmetric_pool, mxfp8_pool, indexer_pool])
def test_every_byte_of_a_pool_of_unequal_parts_comes_back(tmp_path, make):
    pool, buffers = make()
    buffers = [buffer.view(torch.uint8) for buffer in buffers]
    noise, pages = [buffer.random_().clone() for buffer in buffers], range(pool.page_num)
    with opened(pool, tmp_path) as storage:
        assert all(move(storage, "set", "kv", pages, pages))
    for buffer in buffers:
        buffer.zero_()
    with opened(pool, tmp_path) as storage:
        assert all(move(storage, "get", "kv", pages[::-1], pages[::-1]))
    assert all(map(torch.equal, buffers, noise))


def test_a_burst_larger_than_the_host_tier_all_arrives(pool, store):
    with opened(pool, store, {"host_budget": "512KiB"}) as storage:
        put(storage, range(64))
    with opened(pool, store, {"host_budget": "512KiB"}) as storage:
        assert storage.batch_exists(keys_of(range(64))) == 64
        assert all(get(storage, range(64)))


def test_a_corrupt_page_is_a_miss_until_it_is_stored_again(pool, store):
    with opened(pool, store) as storage:
        put(storage, range(3))
    corrupt(store, content(pool, 1)[:32].numpy().tobytes())
    with opened(pool, store) as storage:
        assert get(storage, range(3)) == [True, False, True]
        put(storage, range(3))
    with opened(pool, store) as storage:
        assert all(get(storage, range(3)))


def test_a_server_that_has_gone_gives_misses(pool, tmp_path):
    with made_store("redis", tmp_path) as store:
        storage = backend(pool, dynamic(store, store_timeout=1))
    with contextlib.closing(storage):
        assert storage.batch_exists(keys_of(range(3))) == 0
        assert not any(get(storage, range(3)))
        assert not any(move(storage, "set", "kv", range(3), range(3)))


def test_clear_empties_the_store(pool, store):
    with opened(pool, store) as storage:
        put(storage, range(3))
        assert storage.batch_exists(keys_of(range(3))) == 3
        storage.clear()
        assert not any(get(storage, range(3)))
        put(storage, [1])
    with opened(pool, store) as storage:
        assert get(storage, range(3)) == [False, True, False]


@pytest.mark.parametrize("lookup", ["batch_exists", "batch_exists_v2", None])
def test_what_a_lookup_found_outlasts_pressure(pool, tmp_path, lookup):
    with opened(pool, tmp_path, SMALL) as storage:
        put(storage, range(8))
        if lookup:
            getattr(storage, lookup)(keys_of(range(8)))
        for number in range(100, 400):
            put(storage, [number])
            move(storage, "get", "kv", [number], [0])
        assert all(get(storage, range(8))) == bool(lookup)


@pytest.mark.parametrize("told_by", ["prefix keys", "a lookup"])
def test_a_prefix_is_evicted_from_its_tail(pool, tmp_path, told_by):
    with opened(pool, tmp_path, SMALL) as storage:
        if told_by == "a lookup":
            assert storage.batch_exists(keys_of(range(48))) == 0
        for start in range(0, 48, 4):
            before = keys_of(range(start)) if told_by == "prefix keys" else None
            put(storage, range(start, start + 4), extra=HiCacheStorageExtraInfo(before))
        put(storage, range(100, 124))
    with opened(pool, tmp_path, SMALL) as storage:
        assert 24 < storage.batch_exists(keys_of(range(48))) == sum(get(storage, range(48))) < 48


def test_extra_pools_limit_a_hit_as_in_sglangs_file_back_end(pool, store, tmp_path):
    pools = {"indexer": host_pool(mla_device()), "swa": host_pool(mha_device(2))}
    pools["mamba"] = mamba_pool()
    reference = backend(pool, {"file_storage_path": str(tmp_path / "file")}, "file")
    reference.register_mem_host_pool_v2(pool, "kv")
    chance, lengths = random.Random(3), set()
    with opened(pool, store) as storage:
        for name in pools:
            for each in storage, reference:
                each.register_mem_host_pool_v2(pools[name], name)
        for first in range(0, 400, 10):
            numbers = range(first, first + 10)
            for name, share in {"kv": 0.95, "indexer": 0.95, "swa": 0.7, "mamba": 0.5}.items():
                stored = [number for number in numbers if chance.random() < share]
                put(storage, stored, name)
                indices = indices_of(storage.registered_pools[name], range(len(stored)))
                reference.batch_set_v2([PoolTransfer(name, indices, keys=keys_of(stored))])
                if not first:
                    assert get(storage, numbers, name) == [number in stored for number in numbers]
            transfers = [
                PoolTransfer("indexer"),
                PoolTransfer("swa", keys=["?"] * chance.randint(1, 3), hit_policy=TRAILING),
                PoolTransfer("mamba", hit_policy=TRAILING),
            ]
            ours, theirs = (
                each.batch_exists_v2(keys_of(numbers), transfers) for each in (storage, reference)
            )
            assert ours.kv_hit_pages == theirs.kv_hit_pages
            assert ours.restorable_prefix_pages == theirs.restorable_prefix_pages
            assert ours.extra_pool_hit_pages.items() >= theirs.extra_pool_hit_pages.items()
            lengths.add(ours.kv_hit_pages)
    assert len(lengths) > 5


def test_an_anchor_without_bytes_and_a_pool_of_blocks(pool, store):
    """As in DeepSeek V4: the second pool has a page for the last key of each four."""
    anchor = LogicalHostPool(64 * PAGE, PAGE)
    blocks = PoolTransfer("deepseek_v4_c128", hit_policy=PoolHitPolicy.BLOCK_GROUPS, block_pages=4)
    with opened(anchor, store) as storage:
        storage.register_mem_host_pool_v2(pool, blocks.name)
        assert all(move(storage, "set", "kv", range(18), range(18)))
        put(storage, [3, 7, 15], blocks.name)
        result = storage.batch_exists_v2(keys_of(range(20)), [blocks])
        assert (result.kv_hit_pages, result.restorable_prefix_pages) == (8, [4, 8])
        assert result.extra_pool_hit_pages == {"kv": 18, blocks.name: 8}
        assert move(storage, "get", "kv", [17, 18], range(2)) == [True, False]


def test_ranks_share_only_what_is_the_same_on_each(store):
    pools = {"indexer": host_pool(mla_device()), "draft": host_pool(mha_device())}
    pools["mamba"] = mamba_pool()
    for rank in 0, 1:
        with opened(host_pool(mla_device()), store, tp_rank=rank, tp_size=2) as storage:
            for name in pools:
                storage.register_mem_host_pool_v2(pools[name], name)
            for name in "kv", *pools:
                if rank == 0:
                    put(storage, [0], name)
                assert get(storage, [0], name) == [rank == 0 or name in ("kv", "indexer")]


def test_pages_of_another_shape_or_rank_are_misses(pool, tmp_path):
    def found(pool=pool, **fields):
        with opened(pool, tmp_path, **{"tp_size": 2, **fields}) as storage:
            return storage.exists(*keys_of([0]))

    with opened(pool, tmp_path, tp_size=2) as storage:
        put(storage, [0])
    assert found()
    assert found(host_pool(mha_device(), pages=100), dp_rank=1)
    for field, value in ("tp_rank", 1), ("tp_size", 4), ("pp_rank", 1), ("attn_cp_rank", 1):
        assert not found(**{field: value})
    assert not found(model_name="another")
    assert not found(options={"namespace": "tenant"})
    assert not found(host_pool(mha_device(), "page_first_direct"))
    assert not found(host_pool(mha_device(dtype=torch.bfloat16)))


@contextlib.contextmanager
def server(store, model, dtype=torch.float16, namespace=None, **arguments):
    """The controller, with its threads, as a scheduler makes it. Nobody sets `interface_v1`."""
    device = mha_device(dtype=dtype)
    pools = [PoolEntry("kv", host_pool(device), device, lambda layer: layer, True)]
    with (
        get_context().override_server_args(model_path=model, served_model_name=model, **arguments),
        get_parallel().override(tp_rank=0, pp_rank=0, attn_dcp_rank=0),
    ):
        controller = HybridCacheController(
            PagedTokenToKVPoolAllocator(PAGE, PAGE, dtype, "cpu", device, False),
            HostPoolGroup(pools),
            PAGE,
            None,
            threading.Event(),
            storage_backend="dynamic",
            model_name=model,
            storage_backend_extra_config=dynamic(store, namespace=namespace),
            enable_storage_metrics=True,
        )
        try:
            yield controller
        finally:
            controller.detach_storage_backend()


def prompt(pages):
    return RadixKey(array("q", range(pages * PAGE)))


def back_up(controller, pages):
    pool, tokens = controller.storage_host_pool, prompt(pages)
    fill(pool, range(pages), range(pages))
    hashes = get_storage_hash_str(tokens, page_size=PAGE)
    controller.write_storage(indices_of(pool, range(pages)), tokens, hashes, [])
    assert controller.ack_backup_queue.get(timeout=60).completed_tokens == pages * PAGE


def prefetch(controller, pages=8):
    """How many pages of the prompt came back."""
    pool = controller.storage_host_pool
    controller.prefetch(SimpleNamespace(rid="request"), prompt(pages))
    operation = controller.prefetch_hit_queue.get(timeout=60)
    hits = operation.storage_hit_count // PAGE
    operation.host_indices = indices_of(pool, range(32, 32 + hits))
    controller.prefetch_buffer.put(operation)
    while not controller.ack_prefetch_queue.get(timeout=60).completed_req:
        pass
    assert all(holds(pool, 32 + number, number) for number in range(hits))
    return hits


def test_a_second_controller_prefetches_what_the_first_backed_up(store, tmp_path):
    model = write_checkpoint(tmp_path / "model", 1)

    def first():
        with server(store, model) as controller:
            back_up(controller, 6)
            stats = controller.storage_backend.get_stats()
            assert (stats.backup_pgs, stats.prefetch_pgs) == ([6], [])
            assert stats.backup_bandwidth[0] > 0

    in_another_process(first)
    with server(store, model) as controller:
        assert prefetch(controller) == 6
        stats = controller.storage_backend.get_stats()
        assert (stats.backup_pgs, stats.prefetch_pgs) == ([], [6])
        assert stats.prefetch_bandwidth[0] > 0
        assert controller.storage_backend.get_stats().prefetch_pgs == []
        assert controller.clear_storage_backend()
        assert prefetch(controller) == 0


def test_pages_follow_the_weights_and_not_their_path(tmp_path):
    first, copy = (write_checkpoint(tmp_path / name, 1) for name in ("first", "copy"))

    def found(model=first, **arguments):
        with server(tmp_path / "store", model, **arguments) as controller:
            return prefetch(controller)

    with server(tmp_path / "store", first) as controller:
        back_up(controller, 2)
    assert found() == found(copy) == 2
    assert not found(quantization="fp8")
    assert not found(load_format="dummy")
    assert not found(json_model_override_args='{"rope_theta": 5}')
    assert not found(speculative_draft_model_path=copy)
    write_checkpoint(tmp_path / "first", 2)
    assert not found()


def test_a_name_on_the_hub_stands_for_its_snapshot(tmp_path):
    repository = tmp_path / "hub/models--some--model"
    for folder in "snapshots", "refs":
        (repository / folder).mkdir(parents=True)
    for value in 1, 2:
        write_checkpoint(repository / "snapshots" / (f"{value}" * 40), value)
    (repository / "refs/main").write_text("1" * 40)
    with server(tmp_path / "store", write_checkpoint(tmp_path / "copy", 1)) as controller:
        back_up(controller, 2)
    for revision, expected in (None, 2), ("2" * 40, 0):
        place = {"download_dir": str(tmp_path / "hub"), "revision": revision}
        with server(tmp_path / "store", "some/model", **place) as controller:
            assert prefetch(controller) == expected


def test_weights_that_cannot_be_read_share_pages_only_under_a_name(tmp_path, caplog):
    for namespace, expected in (None, 0), (None, 0), ("v1", 0), ("v1", 2):
        caplog.clear()
        with server(tmp_path, "s3://bucket/model", namespace=namespace) as controller:
            assert prefetch(controller) == expected
            back_up(controller, 2)
            assert prefetch(controller) == 2
        assert ("'namespace'" in caplog.text) == (namespace is None)


def test_types_that_are_both_held_as_bytes_stay_apart(tmp_path):
    model = write_checkpoint(tmp_path / "model", 1)
    for dtype in torch.float8_e4m3fn, torch.float8_e5m2:
        with server(tmp_path / "store", model, dtype) as controller:
            assert prefetch(controller) == 0
            back_up(controller, 2)


def test_a_lora_that_was_trained_further_gets_no_old_pages(tmp_path):
    model, lora = write_checkpoint(tmp_path / "model", 1), tmp_path / "lora"
    loras = [LoRARef(lora_name="lora", lora_path=str(lora))]
    lora.mkdir()
    for weights, expected in (b"old", 0), (b"new", 0), (b"old", 2):
        (lora / "adapter_model.safetensors").write_bytes(weights)
        with server(tmp_path / "store", model, lora_paths=loras) as controller:
            assert prefetch(controller) == expected
            back_up(controller, 2)


def begin_update():
    """Starts one through SGLang's own method, which has no runner to pass it on to."""
    manager = object.__new__(weight_updater.SchedulerWeightUpdaterManager)
    manager._session = manager.draft_worker = None
    manager.tp_worker = SimpleNamespace(weight_update_runners=list)
    manager.scheduler = SimpleNamespace(wait_for_launched_forward=lambda: None)
    weight_updater.control_request_barrier = lambda: None
    assert manager.begin_weight_update(SimpleNamespace(selector="all")).success


def test_updated_weights_neither_get_nor_give_pages(tmp_path):
    model, store = write_checkpoint(tmp_path / "model", 1), tmp_path / "store"

    def update():
        with server(store, model) as controller:
            back_up(controller, 2)
            controller.reset()
            assert prefetch(controller) == 2
            begin_update()
            assert prefetch(controller) == 0
            back_up(controller, 3)  # still of the old weights
            controller.reset()
            assert prefetch(controller) == 0
            back_up(controller, 4)
            assert prefetch(controller) == 4
            assert controller.storage_backend.requires_rank_local_backup is True

    def attach_after_an_update():
        with server(store, model) as controller:
            controller.detach_storage_backend()
            get_context().override("scheduler.weight_version", weight_version="default")
            extra, pools = dynamic(store), controller.mem_pool_host.entries
            controller.attach_storage_backend("dynamic", 256, model, extra, pools)
            assert prefetch(controller) == 0

    in_another_process(update)
    in_another_process(attach_after_an_update)
    with server(store, model) as controller:
        assert prefetch(controller) == 2


def in_a_scheduler(store, model, meanwhile=None, backend="dynamic", **arguments):
    """Backs two pages up in a process that starts now. With no `backend` it is attached late."""

    def run():
        sys.modules.pop("vramp.sglang", None)  # which earlier tests have set watching
        if meanwhile:
            meanwhile()
        launch = {"enable_hierarchical_cache": True, "hicache_storage_backend": backend}
        for _ in range(2):  # attaching again must not change the verdict
            with server(store, model, **launch, **arguments) as controller:
                back_up(controller, 2)

    time.sleep(1.1)  # a process's start is known to a second
    in_another_process(run)


def test_a_checkpoint_that_changed_since_the_start_shares_nothing(tmp_path):
    model, store = write_checkpoint(tmp_path / "model", 1), tmp_path / "store"
    for meanwhile, expected in (lambda: write_checkpoint(tmp_path / "model", 2), 0), (None, 2):
        in_a_scheduler(store, model, meanwhile)
        with server(store, model) as controller:
            assert prefetch(controller) == expected


def test_a_branch_that_moved_since_the_start_shares_nothing(tmp_path):
    repository, store = tmp_path / "hub/models--some--model", tmp_path / "store"
    for folder in "snapshots", "refs":
        (repository / folder).mkdir(parents=True)

    def download(value):
        write_checkpoint(repository / "snapshots" / (f"{value}" * 40), value)
        (repository / "refs/main").write_text(f"{value}" * 40)

    place = {"download_dir": str(tmp_path / "hub")}
    for meanwhile, expected in (lambda: download(1), 2), (lambda: download(2), 0), (None, 2):
        in_a_scheduler(store, "some/model", meanwhile, **place)
        with server(store, "some/model", **place) as controller:
            assert prefetch(controller) == expected


def test_a_late_attach_shares_only_under_a_name(tmp_path):
    """An update without a version leaves no trace."""
    model, store = write_checkpoint(tmp_path / "model", 1), tmp_path / "store"
    for namespace, expected in (None, 0), ("v1", 2):
        in_a_scheduler(store, model, backend=None, namespace=namespace)
        with server(store, model, namespace=namespace) as controller:
            assert prefetch(controller) == expected


def test_other_kv_scales_get_no_old_pages(tmp_path):
    model, scales = write_checkpoint(tmp_path / "model", 1), tmp_path / "scales.json"
    for text, expected in ("[1]", 0), ("[2]", 0), ("[1]", 2):
        scales.write_text(text)
        with server(tmp_path / "store", model, quantization_param_path=str(scales)) as controller:
            assert prefetch(controller) == expected
            back_up(controller, 2)


def test_threads_back_up_look_up_and_prefetch_at_once(pool, store):
    with opened(pool, store, {"host_budget": "512KiB"}) as storage, ThreadPoolExecutor() as threads:
        fill(pool, range(32), range(32))
        assert all(move(storage, "set", "kv", range(32), range(32)))
        batches = [range(first, first + 32) for first in range(32, 320, 32)]
        puts = threads.map(lambda numbers: move(storage, "set", "kv", numbers, range(32)), batches)
        lengths = threads.map(storage.batch_exists, [keys_of(range(32))] * 9)
        for numbers in batches:
            assert all(move(storage, "get", "kv", range(32), range(32, 64)))
            assert all(holds(pool, 32 + number % 32, number % 32) for number in numbers)
        assert list(lengths) == [32] * 9
        assert all(map(all, puts))


def test_the_documented_command_line_opens_the_store(pool, tmp_path):
    parser = argparse.ArgumentParser()
    ServerArgs.add_cli_args(parser)
    arguments = parser.parse_args(documented("python -m sglang.launch_server", tmp_path))
    extra, *_, passes_prefix_keys = HybridCacheController.parse_storage_backend_extra_config(
        arguments.hicache_storage_backend_extra_config
    )
    assert passes_prefix_keys
    with contextlib.closing(backend(pool, extra, arguments.hicache_storage_backend)) as storage:
        assert storage.cache.stats().store_budget_bytes == pytest.approx(1 << 30, 0.1)


def test_a_misspelt_option_is_named(pool, tmp_path):
    with pytest.raises(ValueError, match="name_space"):
        opened(pool, tmp_path, {"name_space": "v1"})


def test_wrong_calls_are_refused(pool, tmp_path):
    with opened(pool, tmp_path) as storage:
        with pytest.raises(NotImplementedError, match="interface_v1"):
            storage.batch_get(keys_of([0]), [pool.get_dummy_flat_data_page()])
        with pytest.raises(ValueError, match="16 indices each"):
            storage.batch_set_v1(keys_of([0]), indices_of(pool, range(2)))
        assert not storage.exists(*keys_of([0]))


def test_each_rank_shows_in_top(pool, tmp_path, monkeypatch):
    monkeypatch.setenv("VRAMP_STATUS_DIR", str(tmp_path))
    with opened(pool, tmp_path / "store", tp_rank=1, tp_size=2):
        assert [cache["name"] for cache in top()] == ["sglang dp0 pp0 tp1"]


def test_a_changed_interface_names_the_tested_version(pool, tmp_path, monkeypatch):
    tested = importlib.import_module("vramp.sglang").TESTED
    assert tested == importlib.metadata.version("sglang")
    monkeypatch.delitem(sys.modules, "vramp.sglang")
    monkeypatch.setattr(HiCacheStorage, "batch_get_v1", lambda self, keys, pages: None)
    with pytest.raises(ImportError, match="batch_get_v1") as error:
        opened(pool, tmp_path)
    assert tested in str(error.value)
