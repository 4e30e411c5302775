# SPDX-License-Identifier: MIT
"""What the models in one cache share: the budget, and the order of their weights.

The cache decides what stays. This tells it the order, and takes what stays out of Python's way.
"""

from __future__ import annotations

import atexit
import contextlib
import errno
import functools
import itertools
import os
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import dataclass, field
from typing import ClassVar, NoReturn

import torch

from .. import _library as c
from ..cache import Cache
from ..keys import key_from, pack_key
from ..sizes import align_up, padded
from . import capture, changes, experts, fork
from .layout import Layout
from .loans import Loans
from .pin import synchronize
from .resident import Member
from .tensor import Weight

Step = tuple[Weight, ...]

STAGING_BYTES = 128 << 20
_LONGEST_LOOP = 1 << 16


class BudgetError(ValueError):
    """The budget cannot hold what one operator needs at once."""

    def __init__(self, budget_bytes: int, smallest_bytes: int, culprit: str) -> None:
        super().__init__(budget_bytes, smallest_bytes, culprit)
        self.budget_bytes, self.smallest_bytes = budget_bytes, smallest_bytes

    def __str__(self) -> str:
        return (
            f"a budget of {self.budget_bytes} bytes is too small for {self.args[2]}: the smallest "
            f"that works is {self.smallest_bytes} bytes ({self.smallest_bytes / 2**20:.1f} MiB)"
        )


@dataclass(eq=False)
class Tenant:
    """One model in a cache."""

    pager: Pager
    largest_step: tuple[int, str]  # the bytes, and whose they are
    members: list[Member] = field(default_factory=list)
    layers: list[experts.Layer] = field(default_factory=list)
    expert_bytes: int = 0  # of the members, those that are layers of experts
    resident: int = 0
    waiting: list[Member] = field(default_factory=list)  # to become resident, once they are free

    # What any model did since this one's last pass began; None if some of that went unseen.
    loop: list[Step] | None = None
    departure: frozenset[Weight] | None = None
    repeats: int = 0

    def __reduce__(self) -> NoReturn:
        raise TypeError("a paged model cannot be copied or pickled, but its state_dict() can")


class Pager:
    _of_cache: ClassVar[MutableMapping[Cache, Pager]] = weakref.WeakValueDictionary()
    _keys: ClassVar[Iterator[int]] = itertools.count(key_from("vramp.torch") >> 64 << 64)

    def __init__(self, cache: Cache, most_host: int) -> None:
        """The host budget may grow to `most_host`."""
        changes.watch()
        fork.watch()
        self.cache = cache
        self.dlpack_device = cache.device.dlpack()
        self.device = torch.device(cache.device.name if cache.device.is_cuda else "cpu")
        self.stream: Callable[[], int] = lambda: c.NO_STREAM
        if cache.device.is_cuda:
            torch.cuda.init()
            capture.watch()
            self.stream = functools.partial(torch._C._cuda_getCurrentRawStream, self.device.index)
            _synchronize_at_exit(self.device)
        self.resident_hits = 0

        self._most_host = most_host
        self._process = os.getpid()
        self._lock = threading.RLock()
        self._loans = Loans()
        self._tenants: list[weakref.ref[Tenant]] = []
        self._pool_room = 0
        self._all_fit = False
        self._streaming: weakref.WeakSet[Weight] | None = None  # None while the order is unknown
        self._learner: weakref.ref[Tenant] | None = None
        self._patience = 2

    @classmethod
    def of(cls, cache: Cache, most_host: int = 0) -> Pager:
        return cls._of_cache.get(cache) or cls._of_cache.setdefault(cache, cls(cache, most_host))

    @property
    def tenants(self) -> list[Tenant]:
        return [tenant for ref in self._tenants if (tenant := ref())]

    def new_key(self) -> int:
        return next(self._keys)

    def define(self, name: str, extents: Layout, size: int) -> Weight:
        key = self.new_key()
        self.cache.define(key, extents, label=name)
        weight = Weight(self, name, key, pack_key(key), padded(size))
        capture.at_death(weight.definition, _forget, self.cache, key)
        return weight

    def _locked(self) -> threading.RLock:
        """In a forked child, the thread that holds the lock may be missing."""
        if os.getpid() != self._process:
            fork.refuse()
        capture.catch_up()
        return self._lock

    def admit(self, tenant: Tenant) -> None:
        with self._locked():
            self._check_budget(self.cache.stats().budget_bytes, [*self.tenants, tenant])
            self._tenants.append(weakref.ref(tenant))
            try:
                self._share_out()
            except BaseException:
                self._tenants.pop()
                raise

    def set_budget(self, budget: int) -> None:
        with self._locked():
            capture.refuse("set_budget()")
            self._check_budget(budget, self.tenants)
            self._unlearn()
            self._drop_pools()
            try:
                self.cache.set_budget(budget)
            except OSError as error:
                stuck = [m.weight.name for t in self.tenants for m in t.members if m.weight.pin]
                if error.errno not in (errno.EBUSY, errno.ENOSPC) or not stuck:
                    raise
                raise OSError(
                    error.errno,
                    f"{error.strerror}. Weights stay resident once they are changed, and while a "
                    f"view, an array, a hook or a graph may use them; {len(stuck)} do, such as "
                    f"{', '.join(stuck[-3:])}",
                ) from None
            finally:
                self._share_out()

    def hold(self, step: Step) -> dict[Weight, tuple[object, int]]:
        """Leases the weights of one operator on the current stream, and gives their addresses."""
        packed = b"".join([weight.packed for weight in step])
        try:
            hold, _, places = self.cache._hold(packed, self.stream())
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            self._make_room(step)
            hold, _, places = self.cache._hold(packed, self.stream())
        for tenant in self.tenants:
            if tenant.loop is not None:
                tenant.loop.append(step)
                if len(tenant.loop) > _LONGEST_LOOP:
                    tenant.loop = None
        # Not a comprehension, whose closure would keep the lease in a traceback.
        held: dict[Weight, tuple[object, int]] = {}
        for weight, (address, _) in zip(step, places, strict=True):
            copy = weight.copy
            held[weight] = (hold, address) if copy is None else (copy, copy.data_ptr())
        return held

    def lend(self, weight: Weight) -> tuple[object, int]:
        """Where an array may read and write the weight, for as long as it keeps the owner."""
        with self._locked():
            return self._loans.begin(weight)

    def begin_pass(self, tenant: Tenant) -> None:
        with self._locked():
            if capture.is_underway():  # all that follows may wait for the device
                return
            self._loans.settle()
            if len(self.tenants) < len(self._tenants):
                self._share_out()
            if freed := [member for member in tenant.waiting if member.is_free]:
                self._promote(freed)
            loop, tenant.loop = tenant.loop, None
            if self._streaming is not None:
                self._notice_departure(tenant, loop)
            elif loop and (self._learner and self._learner()) in (None, tenant):
                self._adopt(loop)
            elif loop:
                self._learner = None  # it has had its chance
            if not self._all_fit:
                tenant.loop = []
            self.resident_hits += tenant.resident

    def _notice_departure(self, tenant: Tenant, loop: list[Step] | None) -> None:
        """A departure that keeps coming is the new order. Each change takes twice the evidence."""
        assert self._streaming is not None
        used = frozenset(itertools.chain.from_iterable(loop or ()))
        if loop is None or used == frozenset(self._streaming):
            tenant.departure = None
            return
        tenant.repeats = tenant.repeats + 1 if used == tenant.departure else 1
        tenant.departure = used
        if tenant.repeats >= self._patience:
            self._patience = min(2 * self._patience, 64)
            self._unlearn()
            self._learner = weakref.ref(tenant)

    def _adopt(self, loop: list[Step]) -> None:
        # Pages that the device still works on could not make way for the kept ones.
        synchronize(self.device)
        used = set(itertools.chain.from_iterable(loop))
        members = [m for tenant in self.tenants for m in tenant.members if m.weight in used]
        self.cache.set_order([weight.key for weight in step] for step in loop)
        self._grow_host(self.cache.order_info().host_budget_bytes)
        kept = self.cache.order_keeps(member.weight.key for member in members)
        self._streaming = weakref.WeakSet(member.weight for member in members)
        self._keep(set(itertools.compress(members, kept)))

    def _keep(self, members: set[Member]) -> None:
        for tenant in self.tenants:
            tenant.waiting = [m for m in tenant.members if m in members and not m.is_resident]
        self._promote([m for tenant in self.tenants for m in tenant.waiting])

    def _promote(self, members: list[Member]) -> None:
        """Those that are not free are placed too, or the rest could leave them only small holes."""
        keys = [member.weight.key for member in members]
        tried = {member for member in members if member.is_free}
        try:
            with self.cache.pin(keys, owner="vramp.torch") as lease:
                for member, place in zip(members, lease._held(), strict=True):
                    if member in tried:
                        member.promote(place.owner, place.address)
        except OSError as error:
            if error.errno != errno.ENOSPC:  # others have pinned part of the cache
                raise
        for tenant in self.tenants:
            tenant.waiting = [member for member in tenant.waiting if member not in tried]
        self._recount()

    def _recount(self) -> None:
        for tenant in self.tenants:
            resident = [member.weight for member in tenant.members if member.is_resident]
            if self._streaming is not None:
                self._streaming.difference_update(resident)
            tenant.resident = len(resident)
            tenant.loop = tenant.departure = None

    def _unlearn(self) -> None:
        self._streaming = self._learner = None
        self._all_fit = False
        self._loans.settle()
        self.cache.set_order([])
        for tenant in self.tenants:
            tenant.waiting = []
            # One that has left its page is an ordinary parameter now.
            tenant.members = [m for m in tenant.members if m.is_intact or not m.is_resident]
            for member in tenant.members:
                member.demote()
        self._recount()

    def _make_room(self, step: Step) -> None:
        """For a step that the order did not foresee, and that the window cannot hold.

        It takes its place before the pools do, which could leave the room for it in pieces.
        """
        with self._locked(), contextlib.ExitStack() as stack:
            need = sum(weight.size for weight in step), step[0].name
            self._check_budget(self.cache.stats().budget_bytes, self.tenants, need)
            self._unlearn()
            self._drop_pools()
            try:
                stack.enter_context(self.cache.pin([w.key for w in step], owner="vramp.torch"))
            finally:
                self._share_out()

    def _check_budget(
        self, budget: int | None, tenants: list[Tenant], step: tuple[int, str] = (0, "")
    ) -> None:
        size, culprit = max([step, *(tenant.largest_step for tenant in tenants)])
        size += experts.least_room([layer for tenant in tenants for layer in tenant.layers])
        smallest = align_up(size, self.cache.device.info.granularity)
        if budget is not None and budget < smallest:
            raise BudgetError(budget, smallest, culprit)

    def _share_out(self) -> None:
        """Every token reads all dense weights and few experts, so the experts get what is left."""
        tenants, budget = self.tenants, self.cache.stats().budget_bytes
        self._check_budget(budget, tenants)
        self._tenants = [weakref.ref(tenant) for tenant in tenants]
        self._unlearn()
        members = [member for tenant in tenants for member in tenant.members]
        total = sum(member.weight.size for member in members)
        if budget is None or total <= budget:
            self._drop_pools()
            self._keep(set(members))
            self._all_fit = True
            return

        layers = [layer for tenant in tenants for layer in tenant.layers]
        if not layers:
            return
        dense = total - sum(tenant.expert_bytes for tenant in tenants)
        largest, _ = max(tenant.largest_step for tenant in tenants)
        # What is still pinned has a view or a change that must last.
        most = budget - largest - self.cache.stats().device_pinned_bytes
        room = min(max(budget - dense, experts.room_for_a_token(layers)), most)
        if room != self._pool_room or not all(layer.pooled for layer in layers):
            self._make_pools(layers, room)
            self._pool_room = room
            self._grow_host(2 * STAGING_BYTES)

    def _make_pools(self, layers: list[experts.Layer], room: int) -> None:
        least = experts.least_room(layers)
        self._drop_pools()
        self.cache.clear()  # so that the pools lie together, and leave one stretch
        try:
            experts.make_pools(self, layers, max(room, least))
            return
        except OSError as error:
            if error.errno != errno.ENOSPC or room <= least:
                raise
        self._make_pools(layers, room * 3 // 4)  # pins may have cut the room to pieces

    def _drop_pools(self) -> None:
        self._pool_room = 0
        for tenant in self.tenants:
            for layer in tenant.layers:
                layer.pooled = None

    def _grow_host(self, for_dense: int) -> None:
        layers = [layer for tenant in self.tenants for layer in tenant.layers if layer.pooled]
        wanted = for_dense + sum(layer.count * layer.slot_bytes for layer in layers)
        budget = min(wanted, self._most_host)
        if budget <= self.cache.stats().host_budget_bytes:
            return
        try:
            self.cache.set_budget(budget, "host")
        except OSError as error:
            if error.errno != errno.ENOMEM:
                raise
            self._most_host = 0
            warnings.warn(f"weights will stream from their source: {error}", stacklevel=1)


@functools.cache
def _synchronize_at_exit(device: torch.device) -> None:
    """The cache closes after that, and kernels may still be reading its pinned weights."""
    atexit.register(synchronize, device)


def _forget(cache: Cache, key: int) -> None:
    try:
        if not cache.closed:
            cache.forget([key])
    except OSError as error:
        # An interrupted call's traceback may hold it a moment longer. It is then merely unused.
        if error.errno != errno.EBUSY:
            raise
