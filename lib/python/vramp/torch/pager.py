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
from .arrays import ArrayCopies
from .layout import Layout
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
class PagedModel:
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
        self._array_copies = ArrayCopies()
        self._models: list[weakref.ref[PagedModel]] = []
        self._all_fit = False

    @classmethod
    def of(cls, cache: Cache, most_host: int = 0) -> Pager:
        return cls._of_cache.get(cache) or cls._of_cache.setdefault(cache, cls(cache, most_host))

    @property
    def models(self) -> list[PagedModel]:
        return [model for ref in self._models if (model := ref())]

    @property
    def members(self) -> list[Member]:
        return [member for model in self.models for member in model.members]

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

    def admit(self, model: PagedModel) -> None:
        with self._locked():
            self._check_budget(self.cache.stats().budget_bytes, [*self.models, model])
            self._models.append(weakref.ref(model))
            try:
                self._share_out()
            except BaseException:
                self._models.pop()
                raise

    def set_budget(self, budget: int) -> None:
        with self._locked():
            capture.refuse("set_budget()")
            self._check_budget(budget, self.models)
            self._start_over()
            try:
                self.cache.set_budget(budget)
            except OSError as error:
                stuck = [member.weight.name for member in self.members if member.weight.pin]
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

    def place_for_array(self, weight: Weight) -> tuple[object, int]:
        """Where an array may read and write the weight, for as long as it keeps the owner."""
        with self._locked():
            return self._array_copies.begin(weight)

    def begin_pass(self, model: PagedModel) -> None:
        with self._locked():
            if capture.is_underway():  # all that follows may wait for the device
                return
            self._array_copies.settle()
            if len(self.models) < len(self._models):
                self._share_out()
            if not self._all_fit:
                self._follow(self.cache.begin_pass(self._models.index(weakref.ref(model))))
            if freed := [member for member in model.waiting if member.is_free]:
                self._promote(freed)
            self.resident_hits += model.resident

    def _follow(self, change: OrderChange) -> None:
        if change == "ended":
            self._demote()
        elif change == "new":
            # Pages that the device still works on could not make way for the kept ones.
            synchronize(self.device)
            self._grow_host()
            members = self.members
            kept = self.cache.order_keeps(member.weight.key for member in members)
            self._keep(set(itertools.compress(members, kept)))

    def _keep(self, members: set[Member]) -> None:
        for model in self.models:
            model.waiting = [m for m in model.members if m in members and not m.is_resident]
        self._promote([m for model in self.models for m in model.waiting])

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
        for model in self.models:
            model.waiting = [member for member in model.waiting if member not in tried]
        self._recount()

    def _recount(self) -> None:
        for model in self.models:
            model.resident = sum(member.is_resident for member in model.members)

    def _start_over(self) -> None:
        """Gives up the order, the resident weights and the pools, until `_share_out()`."""
        self._all_fit = False
        self.cache.reset_passes()
        self._demote()
        for model in self.models:
            for layer in model.layers:
                layer.pooled = None

    def _demote(self) -> None:
        self._array_copies.settle()
        for model in self.models:
            model.waiting = []
            # One that has left its page is an ordinary parameter now.
            model.members = [m for m in model.members if m.is_intact or not m.is_resident]
            for member in model.members:
                member.demote()
        self._recount()

    def _make_room(self, step: Step) -> None:
        """For a step that the order did not foresee, and that the window cannot hold.

        It takes its place before the pools do, which could leave the room for it in pieces.
        """
        with self._locked(), contextlib.ExitStack() as stack:
            need = sum(weight.size for weight in step), step[0].name
            self._check_budget(self.cache.stats().budget_bytes, self.models, need)
            self._start_over()
            try:
                stack.enter_context(self.cache.pin([w.key for w in step], owner="vramp.torch"))
            finally:
                self._share_out()

    def _check_budget(
        self, budget: int | None, models: list[PagedModel], step: tuple[int, str] = (0, "")
    ) -> None:
        size, culprit = max([step, *(model.largest_step for model in models)])
        size += experts.least_room([layer for model in models for layer in model.layers])
        smallest = align_up(size, self.cache.device.info.granularity)
        if budget is not None and budget < smallest:
            raise BudgetError(budget, smallest, culprit)

    def _share_out(self) -> None:
        models, budget = self.models, self.cache.stats().budget_bytes
        self._check_budget(budget, models)
        self._models = [weakref.ref(model) for model in models]
        self._start_over()
        total = sum(member.weight.size for member in self.members)
        all_fit = budget is None or total <= budget
        if not all_fit and (layers := [x for model in models for x in model.layers]):
            dense = total - sum(model.expert_bytes for model in models)
            largest, _ = max(model.largest_step for model in models)
            experts.make_pools(self, layers, dense, largest)
        self._grow_host()
        if all_fit:
            self._keep(set(self.members))
        self._all_fit = all_fit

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
