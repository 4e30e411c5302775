# SPDX-License-Identifier: MIT
"""What the models in one cache share: the budget, and the order of their weights.

The cache learns the order and decides what stays. This takes what stays out of Python's way.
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
from ..cache import Cache, OrderChange
from ..keys import key_from, pack_key
from ..sizes import align_up, padded
from . import capture, changes, experts, fork
from .layout import Layout
from .loans import Loans
from .pin import synchronize
from .resident import Member
from .tensor import Weight

Step = tuple[Weight, ...]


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
        self._all_fit = False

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
            if not self._all_fit:
                self._follow(self.cache.begin_pass(self._tenants.index(weakref.ref(tenant))))
            if freed := [member for member in tenant.waiting if member.is_free]:
                self._promote(freed)
            self.resident_hits += tenant.resident

    def _follow(self, change: OrderChange) -> None:
        if change == "ended":
            self._demote()
        elif change == "new":
            # Pages that the device still works on could not make way for the kept ones.
            synchronize(self.device)
            self._grow_host()
            members = [member for tenant in self.tenants for member in tenant.members]
            kept = self.cache.order_keeps(member.weight.key for member in members)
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
            tenant.resident = sum(member.is_resident for member in tenant.members)

    def _unlearn(self) -> None:
        self._all_fit = False
        self.cache.reset_passes()
        self._demote()

    def _demote(self) -> None:
        self._loans.settle()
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
        tenants, budget = self.tenants, self.cache.stats().budget_bytes
        self._check_budget(budget, tenants)
        self._tenants = [weakref.ref(tenant) for tenant in tenants]
        self._unlearn()
        members = [member for tenant in tenants for member in tenant.members]
        total = sum(member.weight.size for member in members)
        all_fit = budget is None or total <= budget
        self._drop_pools()
        if not all_fit and (layers := [x for tenant in tenants for x in tenant.layers]):
            dense = total - sum(tenant.expert_bytes for tenant in tenants)
            largest, _ = max(tenant.largest_step for tenant in tenants)
            experts.make_pools(self, layers, dense, largest)
        self._grow_host()
        if all_fit:
            self._keep(set(members))
        self._all_fit = all_fit

    def _drop_pools(self) -> None:
        for tenant in self.tenants:
            for layer in tenant.layers:
                layer.pooled = None

    def _grow_host(self) -> None:
        try:
            self.cache.grow_host(self._most_host)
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
