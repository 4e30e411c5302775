# SPDX-License-Identifier: MIT
"""The items of a put or a get, and its ticket."""

from __future__ import annotations

import ctypes
import errno
from collections.abc import Callable, Iterable, Mapping
from ctypes import byref, sizeof
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from . import _library as c
from .device import Device
from .keys import Key, to_key
from .page import LEGACY_STREAM
from .spans import Array, Region, region_of

State = Literal["pending", "copied", "done"]

_STATES: tuple[State, ...] = ("pending", "copied", "done")
_NO_FAILURE = (0, errno.EINPROGRESS)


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

    def __init__(self, cache: c.Handle, count: int, owners: list[object]) -> None:
        """It is made before the call that numbers it, so that Ctrl-C cannot free the arrays."""
        self._number, self._count = ctypes.c_uint64(), count
        self._now: c.Handle | TicketInfo = cache
        cache.borrowed[id(self._number)] = owners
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
        message = raw.message.decode(errors="replace")
        info = TicketInfo(_STATES[raw.state], [-s for s in statuses], raw.bytes, message)
        if info.state != "pending":
            cache.borrowed.pop(id(self._number), None)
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
        self._call(c.ticket_wait, 1 + c.choice(until, _STATES[1:]), c.milliseconds(timeout))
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

    def _call(self, function: Callable[..., Any], *arguments: object) -> None:
        if isinstance(cache := self._now, TicketInfo):
            return
        try:
            function(cache, self._number, *arguments)
        except OSError:
            if self._now is cache:  # or another thread has just seen it end
                raise


def _drop(cache: c.Handle, number: ctypes.c_uint64) -> None:
    """After a timeout the arrays stay borrowed, for as long as the cache is open."""
    try:
        c.ticket_wait(cache, number, _STATES.index("copied"), 0)
        c.ticket_close(cache, number)
    except OSError as error:
        if error.errno != errno.EBADF:  # it was cancelled, or never submitted
            raise
    cache.borrowed.pop(id(number), None)


def _to_struct(item: Item, regions: list[Region]) -> c.Item:
    spans, offset = [], c.unsigned(item.page_offset, "a page offset")
    for region in regions:
        addresses, size = region.runs()
        for address in addresses:
            spans.append(c.Span(address, offset, size, not region.on_device))
            offset += size
    page_bytes = c.unsigned(item.page_bytes, "a page's size")
    array = (c.Span * len(spans))(*spans)
    return c.Item(to_key(item.key), array, len(array), sizeof(c.Span), page_bytes)


def submit(
    call: Callable[..., Any],
    cache: c.Handle,
    device: Device,
    items: Items,
    stream: int | None,
    options: c.TransferOptions,
) -> Ticket:
    structs: list[c.Item] = []
    regions: list[Region] = []
    for item in map(Item, items, items.values()) if isinstance(items, Mapping) else items:
        arrays = item.arrays if isinstance(item.arrays, (list, tuple)) else [item.arrays]
        own = [region_of(array, device, stream) for array in arrays]
        if call is c.get and not all(region.writable for region in own):
            raise ValueError(f"an array to get {item.key!r} into is read-only")
        structs.append(_to_struct(item, own))
        regions += own
    if stream is None and any(region.on_device for region in regions):
        options.stream = LEGACY_STREAM  # which their producers have just ordered
    ticket = Ticket(cache, len(structs), [region.owner for region in regions])
    batch = (c.Item * len(structs))(*structs)
    call(cache, batch, len(batch), sizeof(c.Item), byref(options), byref(ticket._number))
    return ticket
