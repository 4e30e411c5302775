# SPDX-License-Identifier: MIT
"""A cache's counters."""

from __future__ import annotations

import enum
from dataclasses import dataclass, fields

from . import _library as c


class Fallback(enum.Flag):
    """The slower paths that stand in for what a system refuses."""

    NO_URING = 1 << 0
    NO_DIRECT = 1 << 1
    NO_FIXED_BUFFERS = 1 << 2
    NO_VMM = 1 << 3
    NO_BATCH_COPY = 1 << 4
    PAGEABLE = 1 << 5
    NO_UDMABUF = 1 << 6


@dataclass(frozen=True)
class Stats:
    """Most fields of `struct vramp_stats`. Residency includes padding, and transfers do not."""

    hits: int
    misses: int
    misses_prefetched: int
    host_hits: int
    evictions: int
    bytes_read: int
    bytes_read_direct: int
    bytes_uploaded: int
    bytes_moved_on_device: int
    budget_bytes: int | None  # None is no limit
    device_bytes: int
    peak_device_bytes: int
    device_pinned_bytes: int
    host_budget_bytes: int
    host_bytes: int
    peak_host_bytes: int
    pages: int
    leases: int
    stall_ns: int
    fallbacks: Fallback
    write_backs: int
    discards: int
    bytes_downloaded: int
    bytes_put: int
    bytes_got: int
    tickets: int
    store_hits: int
    store_misses: int
    store_errors: int
    store_bytes: int
    store_pages: int
    stream_stall_ns: int  # the part of stall_ns that streams waited on the device for uploads

    @classmethod
    def of(cls, stats: c.Stats) -> Stats:
        budget = stats.device_budget_bytes
        values = {f.name: getattr(stats, f.name) for f in fields(cls) if f.name != "budget_bytes"}
        values["budget_bytes"] = None if budget == c.NO_LIMIT else budget
        values["fallbacks"] = Fallback(stats.fallbacks)
        return cls(**values)
