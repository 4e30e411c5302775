# SPDX-License-Identifier: MIT
"""A rank's side of KV offload: vLLM's stores and loads as puts and gets."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from .. import serving
from ..cache import Cache, Where
from ..items import Spans
from ..keys import key_from
from ..transfer import Ticket
from . import private as vllm
from .messages import Chunks, Rank, Report

# Seconds that computing waits for blocks which it needs back, when a slow store leaves no room.
_FLUSH_PATIENCE = 2.0
# vLLM kills a worker five seconds after it asks it to stop.
_SHUTDOWN_PATIENCE = 3.0
_KEPT = Where.ON_HOST | Where.IN_STORE


class _Run(NamedTuple):
    """Consecutive chunks of one KV group that all have the same blocks."""

    first: int  # in the job's keys
    addresses: Any  # chunks by spans
    sizes: Any  # one a span
    page_offset: int


@dataclasses.dataclass
class _Job:
    number: int
    is_store: bool
    tickets: dict[Ticket, list[int]] = dataclasses.field(default_factory=dict)  # not yet copied
    is_whole: bool = True
    bytes: int = 0
    seconds: float = 0.0


def _runs(pointers: vllm.DevicePointers, blocks_per_chunk: int, chunks: int) -> Iterator[_Run]:
    """A page has its chunk's last block first, as that is all that a recurrent layer stores."""
    first = 0
    for group in vllm.iter_pointer_groups(pointers, blocks_per_chunk):
        blocks, layers = group.group_size, group.n_data_refs
        own = slice(group.dev_ptr_offset, group.dev_ptr_offset + blocks * layers)
        addresses = pointers.ptrs[own].reshape(layers, blocks).T
        sizes = pointers.sizes[own][::blocks].tolist()
        done = 0
        while layers and done < blocks:
            chunk, skipped = divmod(group.skip + done, blocks_per_chunk)
            width = min(blocks_per_chunk - skipped, blocks - done)
            count = (blocks - done) // width if width == blocks_per_chunk else 1
            part = addresses[done : done + count * width].reshape(count, width, layers)
            offset = (blocks_per_chunk - skipped - width) * sum(sizes)
            yield _Run(first + chunk, part[:, ::-1].reshape(count, -1), sizes * width, offset)
            done += count * width
        first += group.n_chunks
    if first != chunks:
        raise RuntimeError(f"vLLM gave the blocks of {first} chunks with the keys of {chunks}")


class Worker(vllm.OffloadingWorker):
    """`layout` is what only this rank knows of its blocks; `stream` gives the compute stream."""

    def __init__(
        self,
        cache: Cache,
        config: vllm.OffloadingConfig,
        kv_caches: vllm.CanonicalKVCaches,
        layout: str,
        stream: Callable[[], int],
    ) -> None:
        self._cache, self._kv_caches, self._stream = cache, kv_caches, stream
        self._blocks_per_chunk = config.cache.blocks_per_chunk
        self._jobs: dict[int, _Job] = {}
        self._results: list[vllm.TransferResult] = []
        self._lost: list[int] = []
        self._reported: Report | None = None

        sizes = [[ref.page_size_bytes for ref in refs] for refs in kv_caches.group_data_refs]
        page_bytes = max(1, *map(sum, sizes)) * self._blocks_per_chunk
        stats = cache.stats()
        self._discards = stats.discards
        room = stats.host_budget_bytes - stats.host_pinned_bytes
        if room < page_bytes:
            raise ValueError(
                f"a chunk of KV blocks takes {page_bytes} bytes, and vramp's host_budget leaves "
                f"{room}: raise it"
            )
        self.rank = Rank(
            number=config.parallel.rank,
            salt=key_from(repr((config.parallel.rank, layout, sizes))),
            groups=frozenset(g.group_id for g, s in zip(config.groups, sizes, strict=True) if s),
            room=room // page_bytes,
        )

    def on_weights_changed(self) -> None:
        """At once no earlier page is found, and no other process can find a new one."""
        self.rank = dataclasses.replace(self.rank, salt=secrets.randbits(128))

    def submit_store(self, job_id: int, device_ptrs: vllm.DevicePointers, dst_spec: Chunks) -> bool:
        job, keys, parents = _Job(job_id, is_store=True), dst_spec.keys, dst_spec.parents
        for run in _runs(device_ptrs, self._blocks_per_chunk, len(keys)):
            end = run.first + len(run.addresses)
            gaps = [i for i in range(run.first + 1, end) if parents[i] != keys[i - 1]]
            for start, stop in itertools.pairwise([run.first, *gaps, end]):
                part = run._replace(addresses=run.addresses[start - run.first : stop - run.first])
                parent = parents[start]
                ticket = self._cache.put(
                    self._spans(keys[start:stop], part),
                    discardable=True,
                    stream=self._stream(),
                    chain=True,
                    parent=None if parent is None else parent ^ self.rank.salt,
                    tag=job,
                )
                job.tickets[ticket] = keys[start:stop]
        return self._start(job)

    def submit_load(
        self,
        job_id: int,
        src_spec: Chunks,
        device_ptrs: vllm.DevicePointers,
        expedited: bool = False,
    ) -> bool:
        job = _Job(job_id, is_store=False)
        for run in _runs(device_ptrs, self._blocks_per_chunk, len(src_spec.keys)):
            keys = src_spec.keys[run.first : run.first + len(run.addresses)]
            ticket = self._cache.get(self._spans(keys, run), stream=self._stream(), tag=job)
            job.tickets[ticket] = keys
        return self._start(job)

    def _spans(self, keys: Sequence[int], run: _Run) -> Spans:
        salt = self.rank.salt
        return Spans(
            [key ^ salt for key in keys],
            run.addresses,
            run.sizes,
            on_device=True,
            page_offset=run.page_offset,
            owner=self._kv_caches,
        )

    def _start(self, job: _Job) -> bool:
        self._jobs[job.number] = job
        self._end_if_copied(job)  # a pipeline stage may have no layer of its groups
        return True

    def _settle(self, ticket: Ticket) -> None:
        job: _Job = ticket.tag
        if (keys := job.tickets.pop(ticket, None)) is None:
            return
        info = ticket.poll()
        failed = [key for key, is_done in zip(keys, info.succeeded, strict=True) if not is_done]
        if job.is_store:
            # What the store has yet to take, or has refused, is served from pinned memory.
            places = self._cache.lookup([key ^ self.rank.salt for key in failed])
            self._lost += [key for key, at in zip(failed, places, strict=True) if not at & _KEPT]
        elif failed:
            self._lost += failed
            job.is_whole = False
            vllm.logger.warning("vramp could not load KV blocks: %s", info.message)
        job.bytes += info.bytes
        job.seconds = max(job.seconds, info.seconds)
        self._end_if_copied(job)

    def _end_if_copied(self, job: _Job) -> None:
        """A store ends before its pages reach the store, since pinned memory serves them."""
        if not job.tickets:
            del self._jobs[job.number]
            self._results.append(
                vllm.TransferResult(job.number, job.is_whole, job.bytes, job.seconds)
            )

    def get_finished(self) -> list[vllm.TransferResult]:
        if self._jobs:
            for ticket in self._cache.finished(until="copied"):
                self._settle(ticket)
        results, self._results = self._results, []
        return results

    def _await(self, job_ids: set[int], wait: Callable[[Ticket, float], object]) -> None:
        """Gives up on the stores that take too long. Their blocks are then free as well."""
        deadline = time.monotonic() + _FLUSH_PATIENCE
        for job in [self._jobs[number] for number in sorted(job_ids & self._jobs.keys())]:
            for ticket in list(job.tickets):
                try:
                    wait(ticket, max(deadline - time.monotonic(), 0.001))
                except TimeoutError:
                    ticket.cancel()
                    self._settle(ticket)

    def wait(self, job_ids: set[int]) -> None:
        self._await(job_ids, lambda ticket, left: ticket.wait("copied", left, check=False))

    def drain(self) -> None:
        """Afterwards no copy touches the blocks."""
        self.wait(set(self._jobs))

    def make_compute_wait(self, job_ids: set[int]) -> None:
        self._await(job_ids, lambda ticket, left: ticket.order(self._stream(), timeout=left))

    def report(self) -> Report | None:
        """What has changed since the last."""
        stats, lost, is_named = self._cache.stats(), self._lost, True
        self._lost = []
        if stats.discards != self._discards:
            self._discards = stats.discards
            pages, missed = self._cache.discarded()
            lost += [page ^ self.rank.salt for page in pages]
            is_named = not missed
        quiet = Report(self.rank, [], serving.counters(stats))
        if quiet == self._reported and not lost and is_named:
            return None
        self._reported = quiet
        return quiet._replace(lost=lost if is_named else None)

    def shutdown(self) -> None:
        if not hasattr(self, "_cache"):
            return
        deadline = time.monotonic() + _SHUTDOWN_PATIENCE
        self.drain()
        self.get_finished()
        with contextlib.suppress(OSError):  # the pages are only a cache
            self._cache.flush(timeout=max(deadline - time.monotonic(), 0.001))
        del self._cache  # it closes with its last user, who may be the weights
