# SPDX-License-Identifier: MIT
"""The items of a put or a get, and its ticket."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import functools
from collections.abc import Callable, Iterable, Mapping
from ctypes import byref, sizeof
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from . import _library as c
from .closing import CacheHandle
from .device import Device
from .keys import Key, pack_key, to_key
from .log import logger
from .page import LEGACY_STREAM
from .spans import Array, Region, region_of

State = Literal["pending", "copied", "done"]

_STATES: dict[int, State] = {c.TICKET_COPIED: "copied", c.TICKET_DONE: "done"}
_UNTIL: dict[str, int] = {name: state for state, name in _STATES.items()}
_NO_FAILURE = (0, errno.EINPROGRESS)
_NO_LOSS = (*_NO_FAILURE, errno.EEXIST, errno.ECANCELED)
_MOST_NAMED = 8


class Item(NamedTuple):
    """An array, or a list of them, which lie end to end in a page from `page_offset` on."""

    key: Key
    arrays: Array | list[Array] = ()
    page_offset: int = 0
    page_bytes: int = 0  # of the whole page: a put may be a part, and a get checks it


Items = Mapping[Any, Array] | Iterable[Item]


@dataclass(frozen=True)
class TicketInfo:
    state: State
    statuses: list[int]  # for each item 0, or an errno, which is EINPROGRESS until it is done
    bytes: int
    message: str  # why the first item failed


class Ticket:
    """Keeps the arrays alive until they are copied. Dropping it waits for that."""

    def __init__(
        self, cache: CacheHandle, count: int, owners: list[object], kept: list[Key]
    ) -> None:
        """It is made before the call that numbers it, so that Ctrl-C cannot free the arrays."""
        self._number, self._count = ctypes.c_uint64(), count
        self._now: CacheHandle | TicketInfo = cache
        cache.borrowed[id(self._number)] = owners
        if kept:
            check = functools.partial(_check, self._number, kept, _are_known(cache, kept))
            cache.unchecked[id(self._number)] = check
        self._at_death = c.at_death(self, _drop, cache, self._number)

    @c.letting_go
    def poll(self) -> TicketInfo:
        """Never blocks."""
        cache = self._now
        if isinstance(cache, TicketInfo):
            return cache
        raw, statuses = c.TicketInfo(), (ctypes.c_int32 * self._count)()
        self._call(c.ticket_poll, byref(raw), statuses)
        if isinstance(self._now, TicketInfo):
            return self._now
        state, message = _STATES.get(raw.state, "pending"), raw.message.decode(errors="replace")
        info = TicketInfo(state, [-s for s in statuses], raw.bytes, message)
        if info.state != "pending":
            cache.borrowed.pop(id(self._number), None)
            cache.unchecked.pop(id(self._number), None)
        if info.state == "done":
            self._now = info
            self._at_death()
        return info

    @c.letting_go
    def wait(
        self,
        until: Literal["copied", "done"] = "done",
        timeout: float | None = None,
        *,
        check: bool = True,
    ) -> TicketInfo:
        """With `check`, an item that failed or missed is an OSError."""
        # The caller is about to be told, so another thread's flush need not be.
        unchecked = self._now.unchecked if isinstance(self._now, CacheHandle) else {}
        later = unchecked.pop(id(self._number), None)
        try:
            self._call(c.ticket_wait, c.choice(until, _UNTIL), c.milliseconds(timeout))
        except BaseException:
            if later:
                unchecked[id(self._number)] = later
            raise
        info = self.poll()
        failed = [i for i, status in enumerate(info.statuses) if status not in _NO_FAILURE]
        if check and failed:
            # The item that failed first, which the message is about, need not be the lowest.
            named = (i for i in failed if info.message.startswith(f"item {i}:"))
            raise OSError(info.statuses[next(named, failed[0])], info.message)
        return info

    def cancel(self) -> None:
        """Cancels the items that have not begun, and waits for the others' copies.

        Those that were not done then have the status ECANCELED, whether or not they arrived.
        """
        info = self.poll()
        if isinstance(self._now, TicketInfo):
            return
        self._call(c.ticket_close)
        statuses = [errno.ECANCELED if s == errno.EINPROGRESS else s for s in info.statuses]
        self._now = TicketInfo("done", statuses, info.bytes, info.message or "it was cancelled")
        self._at_death()

    def _finish(self) -> None:
        """Lets go of a cache that is closing. The ticket goes on telling of any failure."""
        with contextlib.suppress(OSError):
            self._call(c.ticket_wait, c.TICKET_DONE, 0)
            if isinstance(self._now, CacheHandle):
                _check_once(self._now, self._number)
            self.poll()

    def _call(self, function: Callable[..., Any], *arguments: object) -> None:
        if isinstance(cache := self._now, TicketInfo):
            return
        try:
            function(cache, self._number, *arguments)
        except OSError:
            if self._now is cache:  # or another thread has just seen it end
                raise


def _are_known(cache: CacheHandle, keys: list[Key]) -> list[bool]:
    where = (ctypes.c_uint32 * len(keys))()
    c.lookup(cache, b"".join(map(pack_key, keys)), len(keys), where)
    return [not bits & c.UNKNOWN for bits in where]


def _check(
    number: ctypes.c_uint64, keys: list[Key], existed: list[bool], cache: CacheHandle
) -> None:
    """Tells of pages that a kept put did not make or keep, since nobody has asked its ticket."""
    info, statuses = c.TicketInfo(), (ctypes.c_int32 * len(keys))()
    try:
        c.ticket_poll(cache, number, byref(info), statuses)
        if info.state == c.TICKET_PENDING or not cache.unchecked.pop(id(number), None):
            return
        failed = [i for i, status in enumerate(statuses) if -status not in _NO_LOSS]
        known = _are_known(cache, [keys[i] for i in failed])
    except OSError:  # it was cancelled or never submitted, or the cache is of no use any more
        cache.unchecked.pop(id(number), None)
        return
    # A new page that only the store refused is not lost.
    if lost := [i for i, is_known in zip(failed, known, strict=True) if existed[i] or not is_known]:
        names = ", ".join(repr(keys[i]) for i in lost[:_MOST_NAMED])
        more = f" and {len(lost) - _MOST_NAMED} more" if len(lost) > _MOST_NAMED else ""
        message = f"the put of {names}{more} failed: {info.message.decode(errors='replace')}"
        logger.error("%s", message)
        cache.refusal = cache.refusal or OSError(-statuses[lost[0]], message)


def _check_once(cache: CacheHandle, number: ctypes.c_uint64) -> None:
    if check := cache.unchecked.get(id(number)):
        check(cache)


def _drop(cache: CacheHandle, number: ctypes.c_uint64) -> None:
    """After a timeout the arrays stay borrowed, for as long as the cache is open."""
    try:
        c.ticket_wait(cache, number, c.TICKET_COPIED, 0)
        _check_once(cache, number)
        c.ticket_close(cache, number)
    except OSError as error:
        if error.errno != errno.EBADF:  # it was cancelled, or never submitted
            raise
    cache.borrowed.pop(id(number), None)
    cache.unchecked.pop(id(number), None)


def _pack_spans(item: Item, regions: list[Region]) -> bytes:
    spans, offset = [], c.unsigned(item.page_offset, "a page offset")
    for region in regions:
        addresses, size = region.runs()
        for address in addresses:
            spans.append(bytes(c.Span(address, offset, size, not region.on_device)))
            offset += size
    return b"".join(spans)


def submit(
    call: Callable[..., Any],
    cache: CacheHandle,
    device: Device,
    items: Items,
    stream: int | None,
    options: c.TransferOptions,
) -> Ticket:
    # Gathered as bytes: the collector would go through objects again and again as they add up.
    structs, spans, owners, on_device = bytearray(), [], [], False
    kept: list[Key] = []
    for item in map(Item, items, items.values()) if isinstance(items, Mapping) else items:
        arrays = item.arrays if isinstance(item.arrays, (list, tuple)) else [item.arrays]
        own = [region_of(array, device, stream, call is c.get) for array in arrays]
        if call is c.get and not all(region.writable for region in own):
            raise ValueError(f"an array to get {item.key!r} into is read-only")
        if call is c.get and any(region.repeats for region in own):
            raise ValueError(f"an array to get {item.key!r} into is broadcast: its items overlap")
        spans.append(_pack_spans(item, own))
        first = ctypes.cast(ctypes.c_char_p(spans[-1]), ctypes.POINTER(c.Span))
        key, page_bytes = to_key(item.key), c.unsigned(item.page_bytes, "a page's size")
        count = len(spans[-1]) // sizeof(c.Span)
        structs += bytes(c.Item(key, first, count, sizeof(c.Span), page_bytes))
        owners += [region.owner for region in own]
        on_device = on_device or any(region.on_device for region in own)
        if call is c.put and not options.flags:
            kept.append(item.key)
            if cache.closer.stores and isinstance(item.key, (str, bytes)):
                cache.closer.names[c.number(key)] = item.key
    if stream is None and on_device:
        options.stream = LEGACY_STREAM  # which their producers have just ordered
    ticket = Ticket(cache, len(spans), owners, kept)
    batch = (c.Item * len(spans)).from_buffer(structs)
    call(cache, batch, len(batch), sizeof(c.Item), byref(options), byref(ticket._number))
    return ticket
