# SPDX-License-Identifier: MIT
"""The cache, with the calls of cache.h and of the headers that build on it."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import functools
import os
import weakref
from collections.abc import Callable, Iterable, Sequence
from ctypes import byref
from dataclasses import dataclass
from typing import Any, Literal, cast

from . import _library as c
from . import _native, log
from ._abi import Fallback as Fallback
from ._abi import Where as Where
from .closing import CacheHandle
from .device import Device
from .items import Batch, Items, Spans
from .keys import Key, pack_key, pack_keys, to_key
from .page import LEGACY_STREAM, Lease, Place
from .sizes import Size, parse_size
from .source import Extent, Memory, to_struct
from .transfer import Tagged, Ticket, look_up, submit

Tier = Literal["device", "host"]
Priority = Literal["low", "normal", "high"]
OrderChange = Literal["same", "new", "ended"]

_TIERS = {"device": c.TIER_DEVICE, "host": c.TIER_HOST}
_PRIORITIES = {"low": c.PRIORITY_LOW, "normal": c.PRIORITY_NORMAL, "high": c.PRIORITY_HIGH}
_HOLD_SECONDS = 60
_CHANGES: dict[int, OrderChange] = {c.ORDER_NEW: "new", c.ORDER_ENDED: "ended"}
_IO = {"auto": c.IO_AUTO, "uring": c.IO_URING, "threads": c.IO_THREADS}


def _pack_steps(steps: Iterable[Iterable[Key]]) -> tuple[bytes, ctypes.Array[ctypes.c_size_t], int]:
    packed = [pack_keys(step) for step in steps]
    sizes = (ctypes.c_size_t * len(packed))(*map(len, packed))
    return b"".join(map(b"".join, packed)), sizes, len(sizes)


@dataclass(frozen=True)
class Stats(c.StatsRecord):
    """The fields of `struct vramp_stats`. Residency includes padding, and transfers do not."""

    budget_bytes: int | None = None  # the device's; None is no limit


@dataclass(frozen=True)
class OrderInfo(c.OrderInfoRecord):
    """The fields of `struct vramp_order_info`."""


@dataclass(frozen=True)
class Pool:
    """Equal slots at `base + slot * stride`."""

    number: int
    slots: int
    base: int
    stride: int


def _size_or_default(size: Size | None, what: str) -> int:
    if size is not None and not parse_size(size):
        raise ValueError(f"{what} cannot be 0; None is the default")
    return parse_size(size or 0)


def _page_options(key: Key, pool: Pool | None, label: str | None, flags: int = 0) -> c.PageOptions:
    label = key if label is None and isinstance(key, str) else label
    return c.PageOptions(pool=pool.number if pool else 0, label=c.text(label), flags=flags)


def _sizes(cache: CacheHandle, packed: list[bytes]) -> list[int]:
    sizes = (ctypes.c_uint64 * len(packed))()
    c.page_bytes(cache, b"".join(packed), len(packed), sizes)
    return list(sizes)


def _transfer_options(
    stream: int | None, timeout: float | None, flags: int = 0
) -> c.TransferOptions:
    return c.TransferOptions(
        flags=flags, stream=c.stream(stream), timeout_ms=c.milliseconds(timeout)
    )


def clear_store(path: str | os.PathLike[str]) -> None:
    """Drops every page of a folder store that no cache has open. Its namespace stays."""
    c.store_clear(c.text(path))


class _Pin:
    """Unpins its page when it is gone, after the work of the stream that was named last."""

    def __init__(self, cache: CacheHandle, key: bytes, like: c.PinOptions, addresses: Any) -> None:
        """It is made before the call that fills `addresses`, so that Ctrl-C cannot leak a pin."""
        options = self._options = c.PinOptions(tier=like.tier, owner=like.owner, stream=c.NO_STREAM)
        c.at_death(self, lambda: addresses[0] and c.unpin_later(cache, key, 1, byref(options)))

    def use(self, stream: int) -> None:
        if stream == c.NO_STREAM:
            return
        if self._options.stream not in (c.NO_STREAM, stream):
            raise ValueError("a pin can wait for one stream only; pin the page once for each")
        self._options.stream = stream


class Cache:
    """Pages in device memory and pinned host memory, each inside an exact budget.

    A key is a 128-bit integer, or a name that `key_from()` hashes. A failure of the library is an
    OSError with its errno and message. A stream is a CUstream's number; None is the calling thread.
    """

    def __init__(
        self,
        device: Device | str = "auto",
        budget: Size | None = None,
        *,
        host_budget: Size | None = None,
        policy: str | None = None,
        name: str | None = None,
        io: Literal["auto", "uring", "threads"] = "auto",
        timeout: float | None = None,
        store: str | os.PathLike[str] | None = None,
        store_namespace: str | None = None,
        store_budget: Size | None = None,
        store_timeout: float | None = None,
        trace: str | os.PathLike[str] | None = None,
        trace_ring: Size | None = None,
        max_groups: int | None = None,
        populate: bool = False,
    ) -> None:
        """With no `budget` it grows to hold every page. `host_budget` defaults to 256 MiB.

        Where the device's memory is the host's, pages with a source get no copy in the host tier
        unless a `host_budget` is given.

        `store` is a folder or a redis:// URL, and needs a namespace that names all that makes a
        key's bytes differ. `trace` is a file to record in, which `trace_ring` bounds.
        """
        options = c.CacheOptions(
            flags=c.CACHE_POPULATE if populate else 0,
            name=c.text(name),
            device_budget=c.NO_LIMIT if budget is None else parse_size(budget) or c.NO_BUDGET,
            host_budget=0 if host_budget is None else parse_size(host_budget) or c.NO_BUDGET,
            policy=c.text(policy),
            io=c.choice(io, _IO),
            timeout_ms=c.milliseconds(timeout),
            log=_native.log_function(),
            store=c.text(store),
            store_namespace=c.text(store_namespace),
            store_budget=_size_or_default(store_budget, "store_budget"),
            store_timeout_ms=c.milliseconds(store_timeout),
            trace=c.text(trace),
            trace_ring_bytes=_size_or_default(trace_ring, "trace_ring"),
            max_groups=c.unsigned(max_groups or 0, "max_groups", 32),
        )
        self.device = device if isinstance(device, Device) else Device(device)
        self._tickets: weakref.WeakSet[Ticket] = weakref.WeakSet()
        self._tagged = Tagged()
        # What holds a lease ahead of its use, and ends that before a call that may need the room.
        self._ahead: Callable[[], Callable[[], None] | None] = lambda: None
        self._open: CacheHandle | None = CacheHandle(self.device._handle, options)

    @property
    def _handle(self) -> CacheHandle:
        if self._open is None:
            raise ValueError("the cache is closed")
        return self._open

    def _make_way(self) -> None:
        if end := self._ahead():
            end()

    @property
    def closed(self) -> bool:
        return self._open is None

    def close(self) -> None:
        """Stores every kept page, or raises an OSError that names them. Either way it is closed.

        The memory goes now, or with the last lease or array that still uses it.
        """
        if (handle := self._open) is None:
            return
        for ticket in list(self._tickets):
            ticket._finish()
        self._tagged = Tagged()
        refusal, closer = handle.take_refusal(), handle.closer
        del handle
        closer.finish(functools.partial(setattr, self, "_open", None))
        if refusal:
            raise refusal

    def __enter__(self) -> Cache:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @c.letting_go
    def define(
        self,
        key: Key,
        source: Extent | Iterable[Extent] | bytes,
        *,
        pool: Pool | None = None,
        label: str | None = None,
    ) -> None:
        """Defines a read-only page, and loads nothing. A name is its own default label."""
        if isinstance(source, bytes):
            source = Extent(Memory.of(source), 0, len(source))
        extents = [source] if isinstance(source, Extent) else list(source)
        array = (c.Extent * len(extents))(*map(to_struct, extents))
        options = _page_options(key, pool, label)
        packed, handle = pack_key(key), self._handle
        c_key = c.Key.from_buffer_copy(packed)
        c.define(handle, c_key, array, len(array), ctypes.sizeof(c.Extent), byref(options))
        handle.borrowed[packed] = [e.source for e in extents if isinstance(e.source, Memory)]

    def create(
        self,
        key: Key,
        size: Size,
        *,
        discardable: bool = False,
        pool: Pool | None = None,
        label: str | None = None,
    ) -> None:
        """Makes a page for `acquire(write=True)` to fill. It is kept unless it is discardable."""
        options = _page_options(key, pool, label, c.PAGE_DISCARDABLE if discardable else 0)
        c.create(self._handle, to_key(key), parse_size(size), byref(options))

    def seal(self, key: Key) -> None:
        """Makes a written page read-only for good, and sends it to the store."""
        c.seal(self._handle, to_key(key))

    @c.letting_go
    def flush(self, timeout: float | None = None) -> None:
        """Blocks until the store has every kept page, durably, or raises an OSError naming them."""
        handle = self._handle
        try:
            handle.closer.flush(c.milliseconds(timeout))
        finally:
            log.deliver()
        if refusal := handle.take_refusal():
            raise refusal

    def discarded(self) -> tuple[list[int], int]:
        """Takes the keys of the pages that were dropped, and how many more fell off the queue."""
        keys, count, missed = (c.Key * c.MAX_DISCARDED)(), ctypes.c_size_t(), ctypes.c_uint64()
        c.discarded(self._handle, keys, len(keys), byref(count), byref(missed))
        return [c.number(key) for key in keys[: count.value]], missed.value

    def put(
        self,
        items: Items,
        *,
        discardable: bool = False,
        stream: int | None = None,
        timeout: float | None = None,
        chain: bool = False,
        parent: Key | None = None,
        tag: object = None,
    ) -> Ticket:
        """Starts making a page of each item's memory, which must not change until it is copied.

        With `chain` each item follows the one before it in a prefix, as the first does `parent`.
        A ticket with a `tag` is kept for `finished()`.
        """
        options = _transfer_options(stream, timeout, c.PAGE_DISCARDABLE if discardable else 0)
        return self._submit(c.put, items, options, chain, parent, tag)

    def get(
        self,
        items: Items,
        *,
        stream: int | None = None,
        timeout: float | None = None,
        chain: bool = False,
        parent: Key | None = None,
        tag: object = None,
    ) -> Ticket:
        """Starts copying pages into memory, after the work that is queued on `stream`."""
        return self._submit(c.get, items, _transfer_options(stream, timeout), chain, parent, tag)

    def find(
        self,
        keys: Iterable[Key],
        *,
        hold: bool | float = False,
        timeout: float | None = None,
        chain: bool = False,
        parent: Key | None = None,
        tag: object = None,
    ) -> Ticket:
        """Starts asking for pages, in every tier and the store, and copies nothing.

        `hold` keeps what is found, or of a chain the prefix, from eviction until it has been got
        or `unhold()` names it: at most for so many seconds, or with True for a minute.
        """
        options = _transfer_options(None, timeout)
        options.hold_ms = c.milliseconds(_HOLD_SECONDS if hold is True else hold or None)
        return self._submit(c.get, Spans(cast(Sequence[Key], keys)), options, chain, parent, tag)

    def prefix_length(self, keys: Iterable[Key], *, hold: bool | float = False) -> int:
        """How many of a chain's keys, from the first, can be got. `hold` is as for `find()`."""
        return self.find(keys, hold=hold, chain=True).wait(check=False).prefix

    def unhold(self, keys: Iterable[Key]) -> None:
        """Ends one hold on each of the pages that has any."""
        packed = pack_keys(keys)
        c.unhold(self._handle, b"".join(packed), len(packed))

    @c.letting_go
    def _submit(
        self,
        call: Any,
        items: Items,
        options: c.TransferOptions,
        chain: bool,
        parent: Key | None,
        tag: object,
    ) -> Ticket:
        stream = None if options.stream == c.NO_STREAM else options.stream
        batch = Batch(items, self.device, stream, call is c.get, chain, parent)
        if stream is None and batch.on_device and self.device.is_cuda:
            options.stream = LEGACY_STREAM  # which arrays' producers have just ordered
        start = functools.partial(submit, call, self._handle, batch, options)
        ticket = start() if tag is None else self._tagged.add(tag, start)
        self._tickets.add(ticket)
        return ticket

    @c.letting_go
    def finished(self, until: Literal["copied", "done"] = "done") -> list[Ticket]:
        """Takes the tickets with a tag that have come so far, and rearms `ticket_fd()`."""
        with contextlib.suppress(BlockingIOError):
            os.eventfd_read(self.ticket_fd())
        return self._tagged.take(self._handle, until)

    def ticket_fd(self) -> int:
        """The cache's own eventfd, which counts changes of tickets' states. Read it to rearm it."""
        fd = ctypes.c_int()
        c.ticket_fd(self._handle, byref(fd))
        return fd.value

    @c.letting_go
    def forget(self, keys: Iterable[Key], *, missing_ok: bool = False) -> None:
        """Drops pages and their definitions: all of them, or none if one is in use."""
        packed, handle = pack_keys(keys), self._handle
        handle.check_puts()  # or the pages would look as if they had never been made
        known = packed
        while True:  # a folder may evict another at any time
            try:
                c.forget(handle, b"".join(known), len(known))
                break
            except FileNotFoundError:
                if not missing_ok:
                    raise
                places = zip(known, look_up(handle, known), strict=True)
                known = [key for key, where in places if Where.UNKNOWN not in where]
        for key in packed:
            handle.borrowed.pop(key, None)
            handle.closer.names.pop(c.number(c.Key.from_buffer_copy(key)), None)

    def clear(self) -> None:
        """Drops the bytes of every page that is not held. Definitions stay."""
        c.clear(self._handle)

    def reset(self, timeout: float | None = None) -> None:
        """Forgets every discardable page, here and in the store, whoever put it there."""
        c.reset(self._handle, c.milliseconds(timeout))

    def lookup(self, keys: Iterable[Key]) -> list[Where]:
        """Never blocks, so it does not ask a server."""
        return look_up(self._handle, pack_keys(keys))

    def hint(
        self, keys: Iterable[Key], *, priority: Priority = "normal", parent: Key | None = None
    ) -> None:
        """Replaces the pages' hints. `parent` comes before them in a prefix, and outlasts them."""
        packed = pack_keys(keys)
        above = None if parent is None else ctypes.pointer(to_key(parent))
        hint = c.Hint(priority=c.choice(priority, _PRIORITIES), parent=above)
        c.hint(self._handle, b"".join(packed), len(packed), byref(hint))

    def group_add(
        self,
        group: Key,
        members: int,
        keys: Iterable[Key],
        *,
        fixed: bool = False,
        timeout: float | None = None,
    ) -> None:
        """Adds pages to a group of so many, which leave the device together, or if fixed never."""
        packed, members = pack_keys(keys), c.unsigned(members, "the number of members")
        options = c.GroupOptions(
            flags=c.GROUP_FIXED if fixed else 0, timeout_ms=c.milliseconds(timeout)
        )
        c.group_add(
            self._handle, to_key(group), members, b"".join(packed), len(packed), byref(options)
        )

    def group_get(self, group: Key) -> list[int] | None:
        """A complete group's keys in the order of their adding, or None."""
        count = ctypes.c_size_t(256)
        while True:
            keys = (c.Key * count.value)()
            try:
                c.group_get(self._handle, to_key(group), keys, len(keys), byref(count))
            except FileNotFoundError:
                return None
            except OSError as error:
                if error.errno != errno.ERANGE:
                    raise
            else:
                return [c.number(key) for key in keys[: count.value]]

    def group_forget(self, group: Key) -> None:
        """Ends a group, and leaves its pages."""
        c.group_forget(self._handle, to_key(group))

    def prefetch(self, keys: Iterable[Key], tier: Tier = "device") -> None:
        """Starts loading the pages that there is room for now."""
        packed = pack_keys(keys)
        options = c.PrefetchOptions(tier=c.choice(tier, _TIERS))
        c.prefetch(self._handle, b"".join(packed), len(packed), byref(options))

    def set_order(self, steps: Iterable[Iterable[Key]]) -> None:
        """Declares a loop of acquires to prefetch along. No steps ends it."""
        c.set_order(self._handle, *_pack_steps(steps))

    def order_info(self) -> OrderInfo:
        """How the order is split under today's budgets."""
        info = c.OrderInfo()
        c.order_info(self._handle, byref(info))
        return info.to(OrderInfo)

    def order_keeps(self, keys: Iterable[Key]) -> list[bool]:
        """Whether that split keeps each page on the device from one pass to the next."""
        packed = pack_keys(keys)
        kept = (ctypes.c_uint8 * len(packed))()
        c.order_keeps(self._handle, b"".join(packed), len(packed), kept)
        return list(map(bool, kept))

    def begin_pass(self, model: int = 0) -> OrderChange:
        """Marks the start of a model's pass, to learn the order from. Tells what became of it."""
        change = ctypes.c_uint32()
        c.pass_begin(self._handle, c.unsigned(model, "a model's number", 32), byref(change))
        return _CHANGES.get(change.value, "same")

    def expect_pass(self, model: int, steps: Iterable[Iterable[Key]]) -> None:
        """Guesses at a model's first pass, so that it leaves resident what its order will keep."""
        c.pass_expect(self._handle, c.unsigned(model, "a model's number", 32), *_pack_steps(steps))

    def reset_passes(self) -> None:
        """Ends the order and drops what was recorded, for when a model comes or goes."""
        c.pass_reset(self._handle)

    def grow_host(self, ceiling: Size) -> None:
        """Raises the host budget, at most to `ceiling`, to hold what streams and pools' pages."""
        c.grow_host(self._handle, parse_size(ceiling))

    @c.letting_go
    def acquire(
        self,
        keys: Iterable[Key],
        *,
        stream: int | None = None,
        owner: str | None = None,
        timeout: float | None = None,
        once: bool = False,
        write: bool = False,
    ) -> Lease:
        """Holds all of the pages on the device, or none, and orders `stream` after their uploads.

        `once` says that this is no sign of reuse. `owner` is named when others find no room.
        `write` makes it an exclusive lease, to change pages from `create()`.
        """
        self._make_way()
        packed, handle, timeout_ms = pack_keys(keys), self._handle, c.milliseconds(timeout)
        flags = (c.ACQUIRE_ONCE if once else 0) | (c.ACQUIRE_WRITE if write else 0)
        hold, lease, places = _native.acquire(
            handle, handle.address, b"".join(packed), c.stream(stream), flags, timeout_ms, owner
        )
        use = functools.partial(c.lease_use, handle, lease)
        return Lease(
            self.device,
            [
                Place(hold, address, size, None if slot == c.NO_SLOT else slot, use)
                for size, (address, slot) in zip(_sizes(handle, packed), places, strict=True)
            ],
            write,
        )

    def _hold(
        self, packed: bytes, stream: int, once: bool = False
    ) -> tuple[_native.Hold, int, list[tuple[int, int]]]:
        """`acquire()` without its conveniences, for the path of every operator."""
        handle = self._handle
        return _native.acquire(handle, handle.address, packed, stream, once, 0, None)

    @c.letting_go
    def pin(
        self,
        keys: Iterable[Key],
        *,
        tier: Tier = "device",
        owner: str | None = None,
        timeout: float | None = None,
    ) -> Lease:
        """Holds pages for long, and blocks until they are there: a CUDA graph may use them."""
        self._make_way()
        packed, handle, name = pack_keys(keys), self._handle, c.text(owner)
        options = c.PinOptions(
            tier=c.choice(tier, _TIERS), owner=name, timeout_ms=c.milliseconds(timeout)
        )
        addresses = (ctypes.c_uint64 * len(packed))()
        pins = [_Pin(handle, key, options, addresses) for key in packed]
        c.pin(handle, b"".join(packed), len(packed), byref(options), addresses)
        return Lease(
            self.device if tier == "device" or self.device.name == "host" else Device("host"),
            [
                Place(pin, address, size, None, pin.use)
                for size, pin, address in zip(_sizes(handle, packed), pins, addresses, strict=True)
            ],
        )

    def create_pool(self, slot_bytes: Size, slots: int, *, label: str | None = None) -> Pool:
        """Sets room aside. The pages of a pool compete only with each other."""
        self._make_way()
        number = ctypes.c_uint32()
        options = c.PoolOptions(label=c.text(label))
        slots = c.unsigned(slots, "the number of slots", 32)
        c.pool_create(self._handle, parse_size(slot_bytes), slots, byref(options), byref(number))
        return self._pool(number.value)

    def _pool(self, number: int) -> Pool:
        info = c.PoolInfo()
        c.pool_info(self._handle, number, byref(info))
        return Pool(number, info.slots, info.base, info.stride)

    def destroy_pool(self, pool: Pool) -> None:
        """Its pages must have been forgotten."""
        c.pool_destroy(self._handle, pool.number)

    def set_budget(self, budget: Size, tier: Tier = "device") -> None:
        """Grows or shrinks a tier that is in use. On failure the old budget stands."""
        self._make_way()
        c.set_budget(self._handle, c.choice(tier, _TIERS), parse_size(budget), None)

    def _counters(self) -> c.Stats:
        """`stats()` without its conversion, for the path of every pass."""
        stats = c.Stats()
        c.stats(self._handle, byref(stats))
        return stats

    def stats(self) -> Stats:
        stats = self._counters()
        budget = None if stats.device_budget_bytes == c.NO_LIMIT else stats.device_budget_bytes
        return stats.to(Stats, budget_bytes=budget, fallbacks=Fallback(stats.fallbacks))
