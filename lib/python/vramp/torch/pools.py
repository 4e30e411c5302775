# SPDX-License-Identifier: MIT
"""Weights of which a pass reads only a few equal pieces: experts, and the rows of a table.

Each piece is a page in a pool, so it competes with its like and stays out of the learnt order.
"""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from .. import _library as c
from ..cache import Cache, Pool, Where
from ..keys import pack_key
from ..sizes import padded
from . import capture, layout, pages
from .layout import Layout
from .pages import Page

Kind = Literal["experts", "rows"]

# Slots are groups of the experts' product. CUDA's kernel takes fewer than 1,024, and without that
# kernel each costs a call even when it is empty.
_MOST_SLOTS = 1023
_AMPLE_SLOTS = 256
# Rows are defined as they are first read. This bounds their records, of some 400 bytes each.
_MOST_ROWS = 1 << 18
# Of a budget that the other weights need, rows get this share.
_ROWS_SHARE = 256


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
        capture.at_death(self, _destroy, cache, pool, self.keys)


def _destroy(cache: Cache, pool: Pool, keys: set[int]) -> None:
    if not cache.closed:
        cache.forget(keys)
        cache.destroy_pool(pool)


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

    def _keys_of(self, pieces: Sequence[int]) -> list[bytes]:
        assert self.pool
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
            self.pool.cache.define(key, extents, pool=self.pool.pool, label=label)
            self.pool.keys.add(key)
            self._defined[piece] = pack_key(key)
        return [self._defined[piece] for piece in pieces]

    def page(self, piece: int) -> Page:
        """It has no size, since its pool has the room."""
        with self._lock:
            (packed,) = self._keys_of([piece])
            return Page(self._first_key + piece, packed, 0, self.pool)

    def waves(self, pieces: list[int], reorder: bool = True) -> list[list[int]]:
        """Runs of the pieces that the pool can hold at once."""
        assert self.pool
        if len(pieces) <= min(self.pool.pool.slots, _MOST_ROWS):
            return [pieces]
        if reorder:  # those that are there go first, before a later wave evicts them
            where = self.pool.cache.lookup(self._first_key + piece for piece in pieces)
            absent = {p: not at & Where.ON_DEVICE for p, at in zip(pieces, where, strict=True)}
            pieces = sorted(pieces, key=absent.__getitem__)
        # With half of the pool, the next wave's uploads run beside this one's kernels.
        step = max(min(self.pool.pool.slots, _MOST_ROWS) // 2, 1)
        return [pieces[i : i + step] for i in range(0, len(pieces), step)]

    def hold(self, pieces: list[int], stream: int, once: bool) -> tuple[object, Pool, list[int]]:
        """Gives an owner of the lease, the pool and the pieces' slots."""
        with self._lock:
            owner, packed = self.pool, b"".join(self._keys_of(pieces))
        assert owner
        hold, _, places = owner.cache._hold(packed, stream, once)
        # A tuple lets go of its last item first: the hold ends before the pool is destroyed.
        return (owner, hold), owner.pool, [slot for _, slot in places]


def least_room(stacks: Sequence[Stack]) -> int:
    """One slot of each size."""
    return sum({stack.slot_bytes for stack in stacks})


@c.letting_go
def make_pools(cache: Cache, budget: int, stacks: Sequence[Stack], dense: int, step: int) -> None:
    """What the dense weights leave goes to the experts, and to the rows if there are none."""
    tables = [stack for stack in stacks if stack.kind == "rows"]
    has_experts = len(tables) < len(stacks)
    described = []
    for stack in stacks:
        count, chosen = stack.count, stack.chosen
        if stack.kind == "rows":
            count = min(count, _MOST_ROWS // len(tables) + 1)
            chosen = min(max(budget // _ROWS_SHARE // len(tables) // stack.slot_bytes, 1), count)
            count = chosen if has_experts else count
        described.append(c.ExpertLayer(stack.slot_bytes, count, chosen, c.text(stack.name)))
    options = c.ShareOptions(dense_bytes=dense, step_bytes=step)
    if has_experts:
        options.ample_slots, options.most_slots = _AMPLE_SLOTS, _MOST_SLOTS
    array, numbers = (c.ExpertLayer * len(stacks))(*described), (ctypes.c_uint32 * len(stacks))()
    size = ctypes.sizeof(c.ExpertLayer)
    c.share_budget(cache._handle, array, len(array), size, ctypes.byref(options), numbers)
    owners = {number: PoolOwner(cache, cache._pool(number)) for number in set(numbers)}
    for stack, number in zip(stacks, numbers, strict=True):
        stack.move_to(owners[number])
