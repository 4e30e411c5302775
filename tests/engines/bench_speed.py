# SPDX-License-Identifier: MIT
"""Puts and gets through each back end, from the same memory and in the engine's own batches.

A durable put ends with a sync of the file system. A warm get follows it, and a cold one opens the
store again with none of its files in the page cache. A get includes the lookup before it.
"""

import ctypes
import functools
import json
import mmap
import os
import shutil
import subprocess
import time

import torch
from sglang.srt.mem_cache.hicache_storage import STORAGE_BATCH_SIZE, HiCacheStorageExtraInfo

import lmcache_rig
import sglang_rig
from sglang_rig import PAGE
from stores import write_checkpoint

OPERATIONS = ("durable put", "cold get", "warm get")
LAYER_BYTES = 2 * PAGE * 8 * 128 * 2  # of a page, as in Llama-3-8B


def batches(count):
    return [slice(at, at + STORAGE_BATCH_SIZE) for at in range(0, count, STORAGE_BATCH_SIZE)]


class SGLang:
    """Calls a back end as the cache controller does."""

    def __init__(self, pages, name, extra):
        self.pool, self.copies = pages.pool, name == "file"
        self.storage = sglang_rig.backend(self.pool, extra, name, model_name=pages.model)
        self.cache = getattr(self.storage, "cache", None)
        self.close, self.batches = self.storage.close, []
        numbers = range(pages.count)
        for batch in batches(pages.count):
            before = HiCacheStorageExtraInfo(sglang_rig.keys_of(numbers[: batch.start]))
            indices = sglang_rig.indices_of(self.pool, numbers[batch])
            self.batches.append((sglang_rig.keys_of(numbers[batch]), indices, before))

    def put(self):
        for keys, indices, before in self.batches:
            if self.copies:
                assert self.storage.batch_set(
                    keys, [*map(self.pool.get_data_page, indices[::PAGE])]
                )
            else:
                assert all(self.storage.batch_set_v1(keys, indices, before))

    def get(self):
        for keys, _, before in self.batches:
            assert self.storage.batch_exists(keys, before) == len(keys)
        for keys, indices, before in self.batches:
            if self.copies:
                pages = [self.pool.get_dummy_flat_data_page() for _ in keys]
                pages = self.storage.batch_get(keys, pages)
                for index, page in zip(indices[::PAGE], pages, strict=True):
                    self.pool.set_from_flat_data_page(index, page)
            else:
                assert all(self.storage.batch_get_v1(keys, indices, before))


class LMCache:
    """Its controllers give an adapter all of a request's chunks at once."""

    def __init__(self, pages, config):
        self.adapter = lmcache_rig.Adapter(config)
        self.cache = self.adapter.cache if config["type"] == "native_plugin" else None
        self.close = self.adapter.l2.close
        self.keys = lmcache_rig.keys_of(range(pages.count), pages.model)
        self.objects = lmcache_rig.objects_of(pages.chunks)
        assert self.adapter.lookup(lmcache_rig.keys_of([pages.count], pages.model)) == [False]

    def put(self):
        assert self.adapter.store(self.keys, self.objects)

    def get(self):
        assert all(self.adapter.lookup(self.keys))
        assert all(self.adapter.load(self.keys, self.objects))


class Pages:
    """A host pool of SGLang's with noise in it. LMCache's chunks are the same bytes."""

    def __init__(self, folder, page_bytes, total):
        self.count, self.model = total // page_bytes, write_checkpoint(folder / "model", 1)
        self.bytes = self.count * page_bytes
        device = sglang_rig.mha_device(page_bytes // LAYER_BYTES, 8, 128)
        self.pool = sglang_rig.host_pool(device, pages=self.count)
        self.memory = self.pool.kv_buffer.view(torch.uint8).flatten()
        assert self.memory.data_ptr() % mmap.PAGESIZE == 0, "O_DIRECT needs aligned memory"
        # All the pages' K come first, and after a spare page their V.
        self.halves = self.memory.view(2, -1)[:, : self.bytes // 2].view(torch.int64)
        self.chunks = self.memory[: self.bytes].view(self.count, page_bytes)
        self.noise = self.memory.view(torch.int64).random_().clone()

    def moved_by(self, back_end):
        return self.halves if isinstance(back_end, SGLang) else self.chunks.view(torch.int64)


def back_ends(pages, store):
    """vramp reads with O_DIRECT, so only its host tier is warm, where the others have all RAM."""
    sglang, lmcache = functools.partial(SGLang, pages), functools.partial(LMCache, pages)
    files, native = {"file_storage_path": store}, {"type": "fs_native", "base_path": store}
    small = {"host_budget": pages.bytes * 2 // 3}
    return {
        "vramp.sglang": lambda: sglang("dynamic", sglang_rig.dynamic(store)),
        "SGLang fast_file": lambda: sglang("fast_file", files),
        "vramp.lmcache": lambda: lmcache(lmcache_rig.plugin(store)),
        "LMCache fs_native": lambda: lmcache(native),
        "vramp.sglang, small host tier": lambda: sglang(
            "dynamic", sglang_rig.dynamic(store, **small)
        ),
        "SGLang fast_file, 8 readers": lambda: sglang("fast_file", {**files, "read_workers": 8}),
        "vramp.lmcache, small host tier": lambda: lmcache(lmcache_rig.plugin(store, **small)),
        "LMCache fs_native, O_DIRECT": lambda: lmcache({**native, "use_odirect": True}),
        "SGLang file": lambda: sglang("file", files),
    }


def sync(folder):
    """One call for all files, which is far quicker than an fsync of each."""
    descriptor = os.open(folder, os.O_RDONLY)
    failed = ctypes.CDLL(None).syncfs(descriptor)
    os.close(descriptor)
    assert not failed, f"{folder} could not be synced"


def chill(folder):
    sync(folder)
    for path in filter(os.path.isfile, folder.rglob("*")):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def timed_get(pages, back_end):
    pages.moved_by(back_end).zero_()
    start = time.perf_counter()
    back_end.get()
    seconds = time.perf_counter() - start
    assert pages.memory.view(torch.int64).equal(pages.noise), "a get gave wrong bytes"
    return seconds


def turn(pages, store, open_back_end):
    """The seconds of each operation."""
    store.mkdir()
    back_end = open_back_end()
    sync(store)
    start = time.perf_counter()
    back_end.put()
    if back_end.cache:
        back_end.cache.flush()
    sync(store)
    put = time.perf_counter() - start
    warm = timed_get(pages, back_end)
    back_end.close()
    chill(store)
    back_end = open_back_end()
    cold = timed_get(pages, back_end)
    back_end.close()
    shutil.rmtree(store)
    return put, cold, warm


def fio(folder, size, action):
    """The better of two shapes of request, on huge pages. Each has its own file."""
    command = [
        *("fio", "--output-format=json", "--thread", f"--directory={folder}", f"--size={size}"),
        *("--ioengine=io_uring", "--direct=1", f"--rw={action}", "--end_fsync=1", "--stonewall"),
        *("--name=small", "--bs=1m", "--iodepth=32", "--name=large", "--bs=2m", "--iodepth=32"),
    ]
    environment = {**os.environ, "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
    output = subprocess.check_output(command, env=environment, text=True, timeout=600)
    jobs = json.loads(output[output.index("{") :])["jobs"]
    return max(job[action]["bw_bytes"] for job in jobs)


def fio_turn(store, size):
    """It writes new files, as the back ends do: a disk may overwrite faster."""
    store.mkdir()
    sync(store)
    try:
        return {"durable put": fio(store, size, "write"), "cold get": fio(store, size, "read")}
    finally:
        shutil.rmtree(store)


def measure(folder, page_bytes, total, rounds, say):
    """Bytes a second, by operation, back end and round."""
    pages, store = Pages(folder, page_bytes, total), folder / "store"
    openers = back_ends(pages, str(store))
    rates = {operation: {name: [] for name in sorted(openers)} for operation in OPERATIONS}
    has_fio = True
    for number in range(rounds):
        for name in reversed(openers) if number % 2 else openers:
            for operation, seconds in zip(rates, turn(pages, store, openers[name]), strict=True):
                rates[operation][name].append(pages.bytes / seconds)
        try:
            for operation, rate in fio_turn(store, pages.bytes).items() if has_fio else ():
                rates[operation].setdefault("fio", []).append(rate)
        except (OSError, subprocess.CalledProcessError) as error:
            say(f"fio: SKIPPED, as it needs to be installed, io_uring and O_DIRECT: {error}")
            has_fio = False
            for by_name in rates.values():
                by_name.pop("fio", None)
    return rates
