# SPDX-License-Identifier: MIT
"""Leasing the weights that a pass streams one after another in one call, as a layer's.

A run is as long as half of the cache's window, so the next one loads while it is in use. It is
leased as its first weight is read, and let go with its last. Anything else that a thread asks of
the cache ends it first, so a departure from the order never waits for it.
"""

from __future__ import annotations

import collections
import errno
import weakref
from collections.abc import Callable
from threading import get_ident
from typing import NamedTuple

from .. import _library as c
from ..cache import Cache
from . import passes, private
from .pages import Page

# A record that has passed this many steps is of a program that has stopped marking its passes.
_MOST_STEPS = 1 << 16
# A model whose two layers stream more than this is bound by the link, and not by the calls.
_WIDEST_WINDOW = 16 << 20

# An operator's pages: the key, the packed key and the size of each.
_Step = tuple[tuple[int, bytes, int], ...]


class _Run(NamedTuple):
    keys: tuple[int, ...]
    packed: bytes


class _Lasting:
    def __init__(self, hold: object) -> None:
        self.hold = hold


class Runs:
    """Those of one pager. Any thread may end the lease, since an operator has its own reference."""

    def __init__(self, cache: Cache, stream: Callable[[], int]) -> None:
        self._cache, self._stream = cache, stream
        cache._ahead = weakref.WeakMethod(self.end)
        c.pass_widen(cache._handle, _WIDEST_WINDOW)
        self._by_first: dict[int, _Run] = {}
        # The lease, its thread and stream, and the places of the pages that are still to be read.
        self._held: tuple[object, int, int, dict[int, tuple[int, int]]] | None = None
        self._lasting: weakref.WeakSet[_Lasting] = weakref.WeakSet()
        self._planned: set[int] = set()  # the numbers of the passes whose runs are known
        self._records: dict[int, list[_Step]] = {}  # the last pass of each other number
        self._record: list[_Step] | None = None  # of this one

    def take(self, key: int) -> tuple[object, int] | None:
        """The owner and the address of a page, if it comes where the order has it."""
        held, stream = self._held, self._stream()
        if held and key in held[3] and held[1] == get_ident() and held[2] == stream:
            hold, _, _, addresses = held
        else:
            del held
            if self._held:
                self.end()
            # A run could outlast a call that is no pass, and a trace would keep its tensors.
            run = self._by_first.get(key)
            if not run or self._lasting or not passes.is_underway() or private.is_jit_tracing():
                return None
            try:
                hold, _, places = self._cache._hold(run.packed, stream)
            except OSError as error:
                # A weight has been replaced, or pins have taken from the window.
                if error.errno not in (errno.ENOENT, errno.ENOSPC):
                    raise
                self.forget()
                return None
            addresses = dict(zip(run.keys, places, strict=True))
        address, _ = addresses.pop(key)
        self._held = (hold, get_ident(), stream, addresses) if addresses else None
        return hold, address

    def take_all(self, step: list[Page], lasts: bool) -> dict[int, tuple[object, int]] | None:
        """Likewise for an operator. Otherwise the caller leases them, and that is recorded."""
        whole = [page for page in step if page.size]  # a pool has the room for the others
        is_apart, places = lasts or bool(self._lasting) or len(whole) < len(step), {}
        for page in () if is_apart else whole:
            if not (place := self.take(page.key)):
                break
            places[page.key] = place
        if len(places) == len(step):
            return places
        if whole:
            self.end()
        if whole and (record := self._record) is not None and len(record) < _MOST_STEPS:
            # Twice keeps them out of any run.
            record += [tuple(page[:3] for page in whole)] * (1 + is_apart)
        return None

    def beside(self, hold: object) -> object:
        """No run begins while the result lives: that lease may cut the window in two."""
        self._lasting.add(lasting := _Lasting(hold))
        return lasting

    def end(self) -> None:
        """A run that is cut short is a departure, which the cache must see to learn from it."""
        if self._held:
            self._held = None
            self.forget()

    def forget(self) -> None:
        self._by_first, self._planned, self._records, self._record = {}, set(), {}, None

    def begin_pass(self, number: int, streams: Callable[[], set[int]], is_new: bool) -> set[int]:
        """`streams` gives the keys that have no lasting place. Gives those that have got a run."""
        if is_new:
            self._by_first, self._planned = {}, set()
        record, self._record = self._records.pop(number, None), None
        if number in self._planned:
            return set()
        if record is None or not (window := self._cache.order_info().window_bytes):
            self._record = self._records[number] = []
            return set()
        self._planned.add(number)
        runs = _cut(record, streams(), window // 2)
        self._by_first = self._by_first | {run.keys[0]: run for run in runs}
        return {key for run in runs for key in run.keys}


def _cut(record: list[_Step], streams: set[int], most: int) -> list[_Run]:
    """A page that is read twice is in no run, so the cache still counts each use."""
    uses = collections.Counter(key for step in record for key, _, _ in step)
    runs: list[dict[int, bytes]] = []
    room = 0
    for step in record:
        pages = [page for page in step if page[0] in streams]
        if any(uses[key] > 1 for key, _, _ in pages):
            room = 0
        elif pages:
            if (size := sum(size for _, _, size in pages)) > room:
                runs.append({})
                room = most
            runs[-1] |= {key: packed for key, packed, _ in pages}
            room -= size
    return [_Run(tuple(run), b"".join(run.values())) for run in runs]
