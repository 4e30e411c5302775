# SPDX-License-Identifier: MIT
"""A checkpoint's tensors in turn, read ahead into the host tier of a cache of their own.

A large tensor is handed out where it was read, and stays pinned until its last view is gone. That
memory is not page-locked, so a copy to a GPU has read it when its call returns, even with
`non_blocking`.
"""

from __future__ import annotations

import contextlib
import errno
import logging
import os
import random
import resource
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import torch
from safetensors import safe_open

from .. import _library as c
from ..cache import Cache
from ..device import available_memory
from ..page import Lease
from ..source import StoredTensor
from ..torch.deferred import DTYPES
from ..torch.tensor import tensor_at

logger = logging.getLogger("vllm.vramp")

_AHEAD = 128 << 20
_MOST_AHEAD = 1024  # tensors
# Smaller tensors are copied out, so that the scales that a model keeps do not cut up the tier.
_SMALL = 256 << 10
_LARGEST = 4 << 30
_FILLING_THREADS = 4
_SAMPLES = 64


def is_in_page_cache(path: str) -> bool:
    """By samples, since mincore() calls all present to a user who may only read the file.

    A miss starts a read of its page, which a fast disk can finish in time: so blocks are counted.
    """
    with open(path, "rb", 0) as file, contextlib.suppress(OSError):
        blocks = resource.getrusage(resource.RUSAGE_THREAD).ru_inblock
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
        places = range(file.seek(0, os.SEEK_END))
        return all(
            os.preadv(file.fileno(), [bytearray(1)], place, os.RWF_NOWAIT)
            and resource.getrusage(resource.RUSAGE_THREAD).ru_inblock == blocks
            for place in random.SystemRandom().sample(places, min(_SAMPLES, len(places)))
        )
    return False


class Entry(NamedTuple):
    path: str
    name: str
    stored: StoredTensor

    @property
    def nbytes(self) -> int:
        return self.stored.extent.bytes


class _Owner:
    """Lives as long as any view of one tensor."""


class Reader:
    """Memory is bounded: a tensor that has no room is mapped, as vLLM's own loader maps all."""

    def __init__(self, entries: Sequence[Entry], ranks: int = 1) -> None:
        """`ranks` on this machine read the same files at once."""
        self._entries, self._is_shared = entries, ranks > 1
        self._limit = min(_LARGEST, available_memory() // (8 * ranks))
        sizes = [entry.nbytes for entry in entries if self._is_readable(entry)]
        # The model holds one tensor as it asks for the next, and that one may lie in the middle.
        self._room = min(3 * max(sizes, default=0), sum(sizes)) + _AHEAD
        self._cache = Cache("host", 0, host_budget=self._room + _AHEAD, name="vllm loader")
        self._ahead: dict[int, Future[None] | None] = {}
        self._ahead_bytes = self._next = 0
        self._held: dict[int, int] = {}  # the size of each tensor that the model still has
        self._fillers = ThreadPoolExecutor(_FILLING_THREADS)

    def __iter__(self) -> Iterator[tuple[str, torch.Tensor]]:
        mapped_bytes = 0
        # The threads end before the cache closes.
        with self._cache, self._fillers:
            for index, entry in enumerate(self._entries):
                if (tensor := self._read(index)) is None:
                    mapped_bytes += entry.nbytes
                    with safe_open(entry.path, framework="pt") as file:
                        tensor = file.get_tensor(entry.name)
                yield entry.name, tensor
                del tensor
            stats = self._cache.stats()
        logger.info(
            "vramp read %.1f MiB, and %.1f MiB of that past the page cache",
            stats.bytes_read / 2**20,
            stats.bytes_read_direct / 2**20,
        )
        if mapped_bytes:
            logger.warning(
                "%.1f MiB of tensors were mapped instead of read by vramp: the model kept too many "
                "at once, or they are over %d MiB or of a type that vramp does not know",
                mapped_bytes / 2**20,
                self._limit >> 20,
            )

    def _is_readable(self, entry: Entry) -> bool:
        return 0 < entry.nbytes <= self._limit and entry.stored.dtype in DTYPES

    def _read_ahead(self, index: int) -> None:
        """In batches, since neighbours in a file share a read."""
        self._next = max(self._next, index)
        has_plenty = self._ahead_bytes > _AHEAD // 2 or len(self._ahead) > _MOST_AHEAD // 2
        if has_plenty and len(self._ahead) > 1:
            return
        free, batch = self._room - sum(self._held.copy().values()), []
        while self._next < len(self._entries) and len(self._ahead) < _MOST_AHEAD:
            if self._is_readable(entry := self._entries[self._next]):
                is_far = self._ahead_bytes >= _AHEAD and len(self._ahead) > 1
                if is_far or self._ahead_bytes + entry.nbytes > free:
                    break
                self._cache.define(self._next, entry.stored.extent, label=entry.name)
                self._ahead_bytes += entry.nbytes
                if self._is_shared:
                    self._ahead[self._next] = self._fillers.submit(self._fill, self._next)
                else:
                    self._ahead[self._next] = None
                    batch.append(self._next)
            self._next += 1
        if batch:
            self._cache.prefetch(batch, "host")

    def _fill(self, index: int) -> None:
        """The cache reads what is in the page cache from there, so all ranks share one read."""
        entry = self._entries[index]
        offset, end = entry.stored.extent.offset, entry.stored.extent.offset + entry.nbytes
        with open(entry.path, "rb", 0) as file, open(os.devnull, "wb", 0) as nowhere:
            while sent := os.sendfile(nowhere.fileno(), file.fileno(), offset, end - offset):
                offset += sent
        self._cache.prefetch([index], "host")

    def _read(self, index: int) -> torch.Tensor | None:
        self._read_ahead(index)
        if index not in self._ahead:
            return None
        entry = self._entries[index]
        self._ahead_bytes -= entry.nbytes
        if filling := self._ahead.pop(index):
            filling.result()
        try:
            lease = self._cache.pin([index], tier="host", owner="vllm loader")
        except OSError as error:
            if error.errno != errno.ENOSPC:  # what the model keeps leaves no stretch this long
                raise
            return None
        owner, address, dtype = _Owner(), lease[0].address, DTYPES[entry.stored.dtype]
        self._held[index] = entry.nbytes
        c.at_death(owner, _give_back, self._cache, lease, self._held, index)
        device = self._cache.device.dlpack()
        data = tensor_at(owner, address, device, torch.uint8, (entry.nbytes,), (1,))
        if entry.nbytes < _SMALL or address % dtype.itemsize:
            data = data.clone()
        return data.view(dtype).view(entry.stored.shape)


def _give_back(cache: Cache, lease: Lease, held: dict[int, int], index: int) -> None:
    """On whichever thread drops the tensor, which may be as the cache closes."""
    lease.release()
    with contextlib.suppress(ValueError):
        cache.forget([index])
    del held[index]
