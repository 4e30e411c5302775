# SPDX-License-Identifier: MIT
"""The ticket of a put or a get."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import functools
import threading
from collections import deque
from collections.abc import Callable
from ctypes import byref, sizeof
from dataclasses import dataclass
from typing import Any, Literal

from . import _library as c
from .closing import CacheHandle
from .items import Batch
from .keys import Key, key_from, pack_keys
from .log import logger

State = Literal["pending", "copied", "done"]

_STATES: dict[int, State] = {c.TICKET_COPIED: "copied", c.TICKET_DONE: "done"}
_UNTIL: dict[str, int] = {name: state for state, name in _STATES.items()}
_NO_FAILURE = (0, errno.EINPROGRESS)
_NO_LOSS = (*_NO_FAILURE, errno.EEXIST, errno.ECANCELED)
_MOST_NAMED = 8


@dataclass(frozen=True)
class TicketInfo:
    state: State
    statuses: list[int]  # for each item 0, or an errno, which is EINPROGRESS until it is done
    bytes: int
    message: str  # why the first item failed
    seconds: float = 0.0  # from submitting until it was copied

    @property
    def succeeded(self) -> list[bool]:
        """For each item, whether it is done and its page is there, as after a put's EEXIST."""
        return [status in (0, errno.EEXIST) for status in self.statuses]

    @property
    def prefix(self) -> int:
        """How many items from the first have succeeded."""
        return [*self.succeeded, False].index(False)


class Ticket:
    """Keeps the arrays alive until they are copied. Dropping it waits for that."""

    def __init__(
        self, cache: CacheHandle, count: int, owners: list[object], kept: list[Key]
    ) -> None:
        """It is made before the call that numbers it, so that Ctrl-C cannot free the arrays."""
        self._number, self._count = ctypes.c_uint64(), count
        self._now: CacheHandle | TicketInfo = cache
        self.tag: Any = None
        self._at_end: Callable[[], None] | None = None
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
        info = TicketInfo(state, [-s for s in statuses], raw.bytes, message, raw.copy_ns / 1e9)
        if info.state != "pending":
            cache.borrowed.pop(id(self._number), None)
            cache.unchecked.pop(id(self._number), None)
        if info.state == "done":
            self._end(info)
        return info

    def _end(self, info: TicketInfo) -> None:
        self._now = info
        if self._at_end:
            self._at_end()
        self._at_death()

    @c.letting_go
    def order(
        self, stream: int | None, items: int | None = None, timeout: float | None = None
    ) -> TicketInfo:
        """Makes a stream wait on the device for the copies, or for those of the first `items`.

        It blocks only until they are queued, so it knows every miss among them.
        """
        count = self._count if items is None else c.unsigned(items, "the number of items")
        if count:
            self._call(c.ticket_order, count, c.stream(stream), c.milliseconds(timeout))
        return self.poll()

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
        self._end(TicketInfo("done", statuses, info.bytes, info.message or "it was cancelled"))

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


def look_up(cache: CacheHandle, packed: list[bytes]) -> list[c.Where]:
    where = (ctypes.c_uint32 * len(packed))()
    c.lookup(cache, b"".join(packed), len(packed), where)
    return [c.Where(bits) for bits in where]


def _are_known(cache: CacheHandle, keys: list[Key]) -> list[bool]:
    return [c.Where.UNKNOWN not in where for where in look_up(cache, pack_keys(keys))]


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


def submit(
    call: Callable[..., Any], cache: CacheHandle, batch: Batch, options: c.TransferOptions
) -> Ticket:
    kept = batch.keys if call is c.put and not options.flags else []
    for key in kept if cache.closer.stores else ():
        if isinstance(key, (str, bytes)):
            cache.closer.names[key_from(key)] = key
    ticket = Ticket(cache, len(batch.keys), batch.owners, kept)
    items = batch.structs()
    call(cache, items, len(items), sizeof(c.Item), byref(options), byref(ticket._number))
    return ticket


class Tagged:
    """Keeps the tickets that have a tag until they are taken."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tickets: dict[int, Ticket] = {}
        self._done: deque[int] = deque()  # which the library no longer knows

    def add(self, tag: object, start: Callable[[], Ticket]) -> Ticket:
        with self._lock:  # or another thread could take its change before it is here
            ticket = start()
            ticket.tag, number = tag, ticket._number.value
            ticket._at_end = functools.partial(self._done.append, number)
            self._tickets[number] = ticket
        return ticket

    def take(self, cache: CacheHandle, until: Literal["copied", "done"]) -> list[Ticket]:
        c.choice(until, _UNTIL)
        taken = []
        with self._lock:
            numbers = _changed(cache)
            while self._done:
                numbers.append(self._done.popleft())
            for number in numbers:
                if (ticket := self._tickets.get(number)) and ticket.poll().state in (until, "done"):
                    ticket._at_end = None
                    taken.append(self._tickets.pop(number))
        return taken


def _changed(cache: CacheHandle) -> list[int]:
    some, count, numbers = (ctypes.c_uint64 * 64)(), ctypes.c_size_t(64), []
    while count.value == len(some):
        c.tickets_changed(cache, some, len(some), byref(count))
        numbers += some[: count.value]
    return numbers
