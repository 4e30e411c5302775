# SPDX-License-Identifier: MIT
"""The cache, with the calls of cache.h, page.h, lease.h and pool.h."""

from __future__ import annotations

import ctypes
import enum
import functools
import struct
from collections.abc import Iterable
from ctypes import byref
from dataclasses import dataclass
from typing import Any, Literal

from . import _library as c
from . import _native
from .device import Device
from .page import Lease, Place
from .sizes import Size, parse_size
from .source import Extent, Memory, to_struct
from .stats import Stats

Key = int | str | bytes
Tier = Literal["device", "host"]

_TIERS = ("device", "host")
_IO = ("auto", "uring", "threads")
_KEY = struct.Struct("=QQ")


class Where(enum.IntFlag):
    """What `Cache.lookup()` says of a key. No flag is a page that is only in its source."""

    ON_DEVICE = 1 << 0
    ON_HOST = 1 << 1
    PENDING = 1 << 2
    UNKNOWN = 1 << 3


@dataclass(frozen=True)
class OrderInfo:
    resident_bytes: int
    streamed_bytes: int
    window_bytes: int
    host_budget_bytes: int


@dataclass(frozen=True)
class Pool:
    """Equal slots at `base + slot * stride`."""

    number: int
    slots: int
    base: int
    stride: int


def key_from(name: str | bytes) -> int:
    """The 128-bit key that a name stands for, here and in C. It never changes."""
    data = name.encode() if isinstance(name, str) else name
    key = c.key_from(data, len(data))
    return int(key.high << 64 | key.low)


def pack_key(key: Key) -> bytes:
    number = key_from(key) if isinstance(key, (str, bytes)) else c.unsigned(key, "a key", 128)
    return _KEY.pack(*divmod(number, 1 << 64))


def _pack_keys(keys: Iterable[Key]) -> list[bytes]:
    if isinstance(keys, (str, bytes)):
        raise TypeError(f"a list of keys is needed, such as [{keys!r}]")
    return [pack_key(key) for key in keys]


def _choice(value: str, choices: tuple[str, ...]) -> int:
    if value not in choices:
        raise ValueError(f"{value!r} is none of {', '.join(choices)}")
    return choices.index(value)


def _stream(stream: int | None) -> int:
    return c.NO_STREAM if stream is None else c.unsigned(stream, "a stream", 64)


class _Pin:
    """Unpins its page when it is gone, after the work of the stream that was named last."""

    def __init__(self, cache: c.Handle, key: bytes, owner: bytes | None, addresses: Any) -> None:
        """It is made before the call that fills `addresses`, so that Ctrl-C cannot leak a pin."""
        options = self._options = c.PinOptions(owner=owner, stream=c.NO_STREAM)
        c.at_death(self, lambda: addresses[0] and c.unpin(cache, key, 1, byref(options)))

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
    ) -> None:
        """With no `budget` it grows to hold every page. `host_budget` defaults to 256 MiB."""
        options = c.CacheOptions(
            name=c.text(name),
            device_budget=c.NO_LIMIT if budget is None else parse_size(budget) or c.NO_BUDGET,
            host_budget=0 if host_budget is None else parse_size(host_budget) or c.NO_BUDGET,
            policy=c.text(policy),
            io=_choice(io, _IO),
            timeout_ms=c.milliseconds(timeout),
        )
        self.device = device if isinstance(device, Device) else Device(device)
        self._sizes: dict[bytes, int] = {}
        self._open: c.Handle | None = c.Handle(
            c.cache_open, c.cache_close, self.device._handle, byref(options)
        )

    @property
    def _handle(self) -> c.Handle:
        if self._open is None:
            raise ValueError("the cache is closed")
        return self._open

    @property
    def closed(self) -> bool:
        return self._open is None

    def close(self) -> None:
        """Frees the memory now, or with the last lease or array that still uses it."""
        self._open = None

    def __enter__(self) -> Cache:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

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
        options = c.PageOptions(
            pool=pool.number if pool else 0,
            label=c.text(key if label is None and isinstance(key, str) else label),
        )
        packed, handle = pack_key(key), self._handle
        c_key = c.Key.from_buffer_copy(packed)
        c.define(handle, c_key, array, len(array), ctypes.sizeof(c.Extent), byref(options))
        handle.borrowed[packed] = [e.source for e in extents if isinstance(e.source, Memory)]
        self._sizes[packed] = max((extent.page_end for extent in extents), default=0)

    def forget(self, keys: Iterable[Key]) -> None:
        """Drops pages and their definitions: all of them, or none if one is held."""
        packed, handle = _pack_keys(keys), self._handle
        c.forget(handle, b"".join(packed), len(packed))
        for key in set(packed):
            del handle.borrowed[key], self._sizes[key]

    def clear(self) -> None:
        """Drops the bytes of every page that is not held. Definitions stay."""
        c.clear(self._handle)

    def lookup(self, keys: Iterable[Key]) -> list[Where]:
        packed = _pack_keys(keys)
        where = (ctypes.c_uint32 * len(packed))()
        c.lookup(self._handle, b"".join(packed), len(packed), where)
        return [Where(bits) for bits in where]

    def prefetch(self, keys: Iterable[Key], tier: Tier = "device") -> None:
        """Starts loading the pages that there is room for now."""
        packed = _pack_keys(keys)
        options = c.PrefetchOptions(tier=_choice(tier, _TIERS))
        c.prefetch(self._handle, b"".join(packed), len(packed), byref(options))

    def set_order(self, steps: Iterable[Iterable[Key]]) -> None:
        """Declares a loop of acquires to prefetch along. No steps ends it."""
        packed = [_pack_keys(step) for step in steps]
        sizes = (ctypes.c_size_t * len(packed))(*map(len, packed))
        c.set_order(self._handle, b"".join(map(b"".join, packed)), sizes, len(sizes))

    def order_info(self) -> OrderInfo:
        """How the order is split under today's budgets."""
        info = c.OrderInfo()
        c.order_info(self._handle, byref(info))
        return info.to(OrderInfo)

    def order_keeps(self, keys: Iterable[Key]) -> list[bool]:
        """Whether that split keeps each page on the device from one pass to the next."""
        packed = _pack_keys(keys)
        kept = (ctypes.c_uint8 * len(packed))()
        c.order_keeps(self._handle, b"".join(packed), len(packed), kept)
        return list(map(bool, kept))

    def acquire(
        self,
        keys: Iterable[Key],
        *,
        stream: int | None = None,
        owner: str | None = None,
        timeout: float | None = None,
        once: bool = False,
    ) -> Lease:
        """Holds all of the pages on the device, or none, and orders `stream` after their uploads.

        `once` says that this is no sign of reuse. `owner` is named when others find no room.
        """
        packed, handle = _pack_keys(keys), self._handle
        hold, lease, places = _native.acquire(
            handle,
            handle.address,
            b"".join(packed),
            _stream(stream),
            once,
            c.milliseconds(timeout),
            owner,
        )
        use = functools.partial(c.lease_use, handle, lease)
        return Lease(
            self.device,
            [
                Place(hold, address, self._sizes[key], None if slot == c.NO_SLOT else slot, use)
                for key, (address, slot) in zip(packed, places, strict=True)
            ],
        )

    def _hold(
        self, packed: bytes, stream: int, once: bool = False
    ) -> tuple[_native.Hold, int, list[tuple[int, int]]]:
        """`acquire()` without its conveniences, for the path of every operator."""
        handle = self._handle
        return _native.acquire(handle, handle.address, packed, stream, once, 0, None)

    def pin(
        self, keys: Iterable[Key], *, owner: str | None = None, timeout: float | None = None
    ) -> Lease:
        """Holds pages for long, and blocks until they are there: a CUDA graph may use them."""
        packed, handle, name = _pack_keys(keys), self._handle, c.text(owner)
        options = c.PinOptions(owner=name, timeout_ms=c.milliseconds(timeout))
        addresses = (ctypes.c_uint64 * len(packed))()
        pins = [_Pin(handle, key, name, addresses) for key in packed]
        c.pin(handle, b"".join(packed), len(packed), byref(options), addresses)
        return Lease(
            self.device,
            [
                Place(pin, address, self._sizes[key], None, pin.use)
                for key, pin, address in zip(packed, pins, addresses, strict=True)
            ],
        )

    def create_pool(self, slot_bytes: Size, slots: int, *, label: str | None = None) -> Pool:
        """Sets room aside. The pages of a pool compete only with each other."""
        number, info = ctypes.c_uint32(), c.PoolInfo()
        options = c.PoolOptions(label=c.text(label))
        slots = c.unsigned(slots, "the number of slots", 32)
        c.pool_create(self._handle, parse_size(slot_bytes), slots, byref(options), byref(number))
        c.pool_info(self._handle, number, byref(info))
        return Pool(number.value, info.slots, info.base, info.stride)

    def destroy_pool(self, pool: Pool) -> None:
        """Its pages must have been forgotten."""
        c.pool_destroy(self._handle, pool.number)

    def set_budget(self, budget: Size, tier: Tier = "device") -> None:
        """Grows or shrinks a tier that is in use. On failure the old budget stands."""
        c.set_budget(self._handle, _choice(tier, _TIERS), parse_size(budget), None)

    def stats(self) -> Stats:
        stats = c.Stats()
        c.stats(self._handle, byref(stats))
        return Stats.of(stats)
