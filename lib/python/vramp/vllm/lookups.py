# SPDX-License-Identifier: MIT
"""Where a chunk is, as far as the scheduler can tell without waiting."""

from __future__ import annotations

import contextlib
import time
from collections import OrderedDict
from collections.abc import Iterable

from ..cache import Cache
from ..transfer import Ticket

# Seconds for which a store's answer is trusted, and a folder holds what it found.
_LIFE = 60.0
# Seconds. A folder usually answers sooner, which saves the request a whole step.
_FOLDER_PATIENCE = 0.005


class Pinned:
    """The chunks in every rank's pinned memory. A stale one only costs a load that fails.

    Ranks report the pages that they drop, but not those that they leave to a store. So with a
    store, only as many of the latest count as there is `room` for.
    """

    def __init__(self) -> None:
        self.room: int | None = None
        self._keys: OrderedDict[int, None] = OrderedDict()

    def __contains__(self, key: int) -> bool:
        return key in self._keys

    def add(self, chain: list[int]) -> None:
        for key in reversed(chain):  # as in the cache, the tail goes first
            self._keys[key] = None
            self._keys.move_to_end(key)
        while self.room is not None and len(self._keys) > self.room:
            self._keys.popitem(last=False)

    def remove(self, keys: Iterable[int]) -> None:
        for key in keys:
            self._keys.pop(key, None)

    def clear(self) -> None:
        self._keys.clear()


class Question:
    """Which of some chunks the store has for every rank. A folder holds them until `release()`."""

    def __init__(
        self, cache: Cache, keys: list[int], salts: list[int], *, chain: bool, is_folder: bool
    ) -> None:
        self._cache, self._keys, self._chain, self._holds = cache, keys, chain, is_folder
        self._answered = time.monotonic()
        self._held: list[int] = []
        self._is_released = False
        self._found = set(keys)
        self._waiting: dict[Ticket, int] = {}
        for salt in salts:
            pages = [key ^ salt for key in keys]
            ticket = cache.find(pages, chain=chain, hold=is_folder and _LIFE, tag=self)
            self._waiting[ticket] = salt
        if is_folder:
            with contextlib.suppress(TimeoutError):
                for ticket in list(self._waiting):
                    ticket.wait(timeout=_FOLDER_PATIENCE, check=False)
                    self.hear(ticket)

    def has(self, key: int) -> bool | None:
        """None until the store has answered."""
        return None if self._waiting else key in self._found

    @property
    def is_open(self) -> bool:
        return bool(self._waiting)

    @property
    def is_stale(self) -> bool:
        return not self._waiting and time.monotonic() - self._answered > _LIFE

    def hear(self, ticket: Ticket) -> None:
        if (salt := self._waiting.pop(ticket, None)) is None:
            return
        info, self._answered = ticket.poll(), time.monotonic()
        found = [key for key, is_there in zip(self._keys, info.succeeded, strict=True) if is_there]
        self._found.intersection_update(found)
        if self._holds:
            self._held += [key ^ salt for key in (found[: info.prefix] if self._chain else found)]
        if self._is_released:
            self.release()

    def release(self) -> None:
        self._is_released = True
        if self._held:
            self._cache.unhold(self._held)
            self._held = []
