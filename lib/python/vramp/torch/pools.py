# SPDX-License-Identifier: MIT
"""Weights of which a pass reads only a few equal pieces: experts, and the rows of a table.

Each piece is a page in a pool, so it competes with its like and stays out of the learnt order.
"""

from __future__ import annotations

import ctypes
import errno
import functools
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from .. import _library as c
from ..cache import Cache, Pool
from ..keys import pack_key
from ..sizes import padded
from . import capture, layout, pages
from .layout import Layout
from .pages import Page

Kind = Literal["experts", "rows"]
Result = TypeVar("Result")

# Slots are groups of the experts' product. CUDA's kernel takes fewer than 1,024, and has an entry
# in its tables even for an empty one.
_MOST_SLOTS = 1023
_AMPLE_SLOTS = 256
# Rows are defined as they are first read. This bounds their records, of some 400 bytes each.
_MOST_ROWS = 1 << 18
# Of a budget that the other weights need, rows get this share.
_ROWS_SHARE = 256
# Work that makes room itself, and still fails, is a change too.
_MOST_TRIES = 8


@dataclass(eq=False)
class Part:
    """One weight's place in a stack: it has `size` bytes in `count` pages from `first` on."""

    first: int
    count: int
    size: int
    offset: int
    source: Layout = field(default_factory=list)
    is_read_whole: bool = False  # in every pass, as a table is that is tied to the head


class PoolOwner:
    """A pool and its pages, which go when no stack or tensor refers to this."""

    def __init__(self, cache: Cache, pool: Pool) -> None:
        self.cache, self.pool = cache, pool
        self.keys: set[int] = set()
        self._views: tuple[int, int, dict[object, Any]] = 0, 0, {}
        capture.at_death(self, _destroy, cache, pool, self.keys)

    @property
    def at_once(self) -> int:
        """The most pieces that one lease takes."""
        return min(self.pool.slots, _MOST_ROWS)

    def views_at(self, base: int, slots: int) -> dict[object, Any]:
        """Where to keep tensors over the pool, which a lease has found in that place."""
        if (views := self._views)[:2] != (base, slots):
            views = self._views = base, slots, {}
        return views[2]


def _destroy(cache: Cache, pool: Pool, keys: set[int]) -> None:
    if not cache.closed:
        cache.forget(keys)
        cache.destroy_pool(pool)


class NoPoolError(RuntimeError):
    """See again_after_a_change()."""


class Stack:
    """A layer of experts, or a table."""

    def __init__(self, name: str, kind: Kind, count: int, chosen: int = 1) -> None:
        self.name, self.kind, self.count, self.chosen = name, kind, count, min(chosen, count)
        self.parts: list[Part] = []
        self.slot_bytes = 0
        self.pool: PoolOwner | None = None
        self._first_key = pages.new_key()
        self._defined: dict[int, bytes] = {}  # packed keys, by piece
        self._lock = threading.RLock()

    def add(self, first: int, count: int, size: int) -> Part:
        earlier = [part for part in self.parts if part.first == first]
        self.parts.append(Part(first, count, size, sum(padded(part.size) for part in earlier)))
        self.slot_bytes = max(self.slot_bytes, self.parts[-1].offset + padded(size))
        return self.parts[-1]

    def move_to(self, pool: PoolOwner | None) -> None:
        with self._lock:
            self.renew()
            self.pool = pool
            if pool and self.kind == "experts":  # so that the host tier grows to hold them
                self._keys_of(range(self.count))

    def renew(self) -> None:
        """Drops the pages, whose source has changed."""
        with self._lock:
            keys = [self._first_key + piece for piece in self._defined]
            self._first_key, self._defined = pages.new_key(), {}
            if self.pool and pages.forget(self.pool.cache, keys):
                self.pool.keys.difference_update(keys)

    def _owner(self) -> PoolOwner:
        if not (owner := self.pool):
            raise NoPoolError(self.name)
        return owner

    def _keys_of(self, pieces: Sequence[int]) -> list[bytes]:
        owner = self._owner()
        if len(self._defined) > _MOST_ROWS:
            self.renew()
        for piece in pieces:
            if piece in self._defined:
                continue
            extents = [
                extent
                for p in self.parts
                if p.first <= piece < p.first + p.count
                for extent in layout.cut(p.source, (piece - p.first) * p.size, p.size, p.offset)
            ]
            key, label = self._first_key + piece, f"{self.name}.{piece}"
            owner.cache.define(key, extents, pool=owner.pool, label=label)
            owner.keys.add(key)
            self._defined[piece] = pack_key(key)
        return [self._defined[piece] for piece in pieces]

    def page(self, piece: int) -> Page:
        """It has no size, since its pool has the room."""
        with self._lock:
            (packed,) = self._keys_of([piece])
            return Page(self._first_key + piece, packed, 0, self.pool)

    def table(self) -> tuple[PoolOwner, Any]:
        """The pool, and the stack as `_native.choose()` takes it."""
        with self._lock:
            owner = self._owner()
            is_defined = len(self._defined) == self.count
            first = self._defined[0] if is_defined else functools.partial(self._define, owner)
        handle = owner.cache._handle
        return owner, (handle, handle.address, owner.pool.number, owner.at_once, self.count, first)

    def _define(self, owner: PoolOwner, pieces: Sequence[int]) -> bytes:
        with self._lock:
            if self.pool is not owner:
                raise NoPoolError(self.name)
            self._keys_of(pieces)
            return pack_key(self._first_key)


def least_room(stacks: Sequence[Stack]) -> int:
    """One slot of each size."""
    return sum({stack.slot_bytes for stack in stacks})


def _describe(stacks: Sequence[Stack], budget: int) -> list[c.ExpertLayer]:
    """What the dense weights leave goes to the experts, and to the rows if there are none."""
    tables, described = sum(stack.kind == "rows" for stack in stacks), []
    for stack in stacks:
        count, chosen = stack.count, stack.chosen
        if stack.kind == "rows":
            count = min(count, _MOST_ROWS // tables + 1)
            chosen = min(max(budget // _ROWS_SHARE // tables // stack.slot_bytes, 1), count)
            count = chosen if tables < len(stacks) else count
        described.append(c.ExpertLayer(stack.slot_bytes, count, chosen, c.text(stack.name)))
    return described


class Pools:
    """Those of one pager, under its lock. They and their host copies outlast a new budget."""

    changes = 0  # of any pager's

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._stacks: list[weakref.ref[Stack]] = []
        self._dealt_for = 0  # the budget for which the layers were dealt into pools

    def _owners(self) -> list[PoolOwner]:
        return [stack.pool for ref in self._stacks if (stack := ref()) and stack.pool]

    @property
    def size(self) -> int:
        return sum(pool.slots * pool.stride for pool in {owner.pool for owner in self._owners()})

    def empty(self) -> None:
        """Gives their room back, until `share()`."""
        Pools.changes += 1
        try:
            for number in {owner.pool.number for owner in self._owners()}:
                c.pool_resize(self._cache._handle, number, 0)
        except OSError as error:
            self._drop()
            if error.errno != errno.EBUSY:  # another thread's; it goes with that lease
                raise

    def _drop(self) -> None:
        while self._stacks:
            if stack := self._stacks.pop()():
                stack.move_to(None)

    @c.letting_go
    def share(self, budget: int, stacks: Sequence[Stack], dense: int, step: int) -> None:
        options = c.ShareOptions(dense_bytes=dense, step_bytes=step)
        if any(stack.kind == "experts" for stack in stacks):
            options.ample_slots, options.most_slots = _AMPLE_SLOTS, _MOST_SLOTS
        else:
            self._dealt_for = budget
        is_near = self._dealt_for // 8 <= budget <= 2 * self._dealt_for
        is_same = is_near and [ref() for ref in self._stacks] == list(stacks)
        try:
            if not (stacks and is_same and self._resize(_describe(stacks, budget), options)):
                self._drop()
                self._stacks, self._dealt_for = list(map(weakref.ref, stacks)), budget
                numbers = self._call(_describe(stacks, budget), options, [])
                owners = {n: PoolOwner(self._cache, self._cache._pool(n)) for n in set(numbers)}
                for stack, number in zip(stacks, numbers, strict=True):
                    stack.move_to(owners[number])
        except BaseException as error:
            self._drop()
            # Where pins leave no room for pools, the weights are used whole.
            if not (isinstance(error, OSError) and error.errno == errno.ENOSPC):
                raise
        finally:
            Pools.changes += 1

    def _resize(self, layers: list[c.ExpertLayer], options: c.ShareOptions) -> bool:
        owners, options.flags = self._owners(), c.SHARE_RESIZE
        try:
            self._call(layers, options, [owner.pool.number for owner in owners])
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EBUSY):
                raise
            options.flags = 0
            return False
        for owner in set(owners):
            owner.pool = self._cache._pool(owner.pool.number)
        return True

    def _call(
        self, layers: list[c.ExpertLayer], options: c.ShareOptions, pools: list[int]
    ) -> list[int]:
        array, size = (c.ExpertLayer * len(layers))(*layers), ctypes.sizeof(c.ExpertLayer)
        numbers = (ctypes.c_uint32 * len(layers))(*pools)
        if layers:
            c.share_budget(
                self._cache._handle, array, len(array), size, ctypes.byref(options), numbers
            )
        return list(numbers)


def again_after_a_change(work: Callable[..., Result], paged: Iterable[Any], *args: Any) -> Result:
    """Another thread may share the budget anew, and take away the pools of those tensors."""
    for _ in range(_MOST_TRIES):
        before = Pools.changes
        try:
            return work(*args)
        except (OSError, NoPoolError):
            for pager in {tensor._weight.pager for tensor in paged if hasattr(tensor, "_weight")}:
                with pager.locked():  # until that thread has finished
                    pass
            if Pools.changes == before:
                raise
    return work(*args)
