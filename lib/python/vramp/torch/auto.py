# SPDX-License-Identifier: MIT
"""`budget="auto"`: the memory that PyTorch leaves, less a reserve.

PyTorch's allocators have no hook that could make room and try again. So a pass that may need more
than is free is guarded: each of its calls that runs out of memory is made again, after the budget
has shrunk. That costs microseconds a call, which a pass like a recent small one is spared.
"""

from __future__ import annotations

import contextlib
import errno
import importlib
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

from ..device import available_memory
from ..sizes import align_up
from . import capture, passes, private
from .pin import keys_and_room

if TYPE_CHECKING:
    from .paged import PagedModel
    from .pager import Pager

_MIB = 1 << 20
# A change of budget takes about as long as a few passes, so it is no smaller than this share.
_WORTH_SHARE = 16
# Passes in a row that must leave memory spare. It doubles whenever growing was a mistake.
_FIRST_PATIENCE, _MOST_PATIENCE = 2, 64
# A pass without gradients is taken to hold this many tensors like its largest.
_TENSORS_AT_ONCE = 8
# With this many budgets free, giving memory back would hardly matter.
_AMPLE = 8
_SIGNS = ("can't allocate memory", "bad_alloc", "ALLOC_FAILED", "out of memory")
# Part of their work may have been done, and cannot be done twice.
_NOT_AGAIN = (torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad)


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    return available_memory() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def _is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM
    is_said = isinstance(error, RuntimeError) and any(sign in str(error) for sign in _SIGNS)
    return is_said or isinstance(error, (torch.OutOfMemoryError, MemoryError))


def _size_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> int:
    """How much a call is asked to do. A mask grows with the context, and not with the work."""
    values = [*args, *(value for name, value in kwargs.items() if "mask" not in name)]
    size = 1
    for value in values:
        for leaf in private.tree_leaves(value) if type(value) in (list, tuple, dict) else [value]:
            if isinstance(leaf, torch.Tensor):
                size += leaf.numel()
            elif type(leaf) is int:
                size += abs(leaf)
    return size


class _Measure(NamedTuple):
    """Of a guarded pass."""

    size: int
    records: bool  # for backward
    largest: int  # of the tensors that it made
    need: int


class AutoBudget:
    def __init__(self, device: torch.device, budget: int) -> None:
        self._device = device
        self._ballast: torch.Tensor | None = None
        self._take_ballast()
        keys_and_room(device)
        if device.type == "cpu" and torch.distributed.is_available():
            # PyTorch does at the first paged operator, and an import cannot be tried again.
            importlib.import_module("torch.distributed.tensor")
        self._free = free_memory(device)
        # Libraries take memory of their own, and programs do between passes.
        memory = self._free + budget
        self.reserve = max(memory // 16, min(memory // 4, 1024 * _MIB))
        self.owed = 0  # what was given back for passes like the last large one
        self._owed_for = 0  # its size
        self._known: _Measure | None = None
        self._unguarded = self._small = self._spare = 0  # passes in a row
        self._patience, self._since_growth = _FIRST_PATIENCE, _MOST_PATIENCE
        self._evictions = -1  # as the budget last grew

    def first(self, total: int, least: int, granularity: int, taken: int) -> int:
        """The budget for weights of that size, if so much of the free memory is spoken for."""
        spare = (self._free - taken - self.reserve) // granularity * granularity
        return max(min(spare, align_up(total, granularity)), least)

    def _take_ballast(self) -> None:
        """Giving memory back takes a little first, and this is let go for it."""
        if self._ballast is None:
            with contextlib.suppress(RuntimeError):
                self._ballast = torch.empty(8 * _MIB, dtype=torch.uint8, device=self._device)

    def _cached(self) -> int:
        """What PyTorch keeps for reuse."""
        if self._device.type != "cuda":
            return 0
        return torch.cuda.memory_reserved(self._device) - torch.cuda.memory_allocated(self._device)

    def is_tight(self, pager: Pager) -> bool:
        return self._free < _AMPLE * min(pager.total, pager.room)

    def adjust(self, pager: Pager) -> None:
        """Before a pass."""
        self._take_ballast()
        self._free = free_memory(self._device)
        self._since_growth += 1
        if self._since_growth == _MOST_PATIENCE:  # it was no mistake
            self._patience = _FIRST_PATIENCE
        if self._free < self.reserve // 2:
            self._free += self._cached()
            if self._free < self.reserve // 2 and self.give_back(pager, self.reserve - self._free):
                return
        if pager.all_fit:
            return
        budget = pager.budget
        worth = min(budget // _WORTH_SHARE + self.reserve // 4, pager.total - budget)
        spare = self._free + (0 if self.owed else self._cached()) - self.reserve - self.owed
        self._spare = self._spare + 1 if spare >= max(worth, pager.granularity) else 0
        if self._spare >= self._patience:
            # The host counts memory only once it is written, so the last growth must be in use.
            evictions = pager.cache.stats().evictions
            if self._device.type == "cuda" or evictions > self._evictions:
                self._evictions, self._since_growth = evictions, 0
                self.take_what_is_spare(pager)

    def take_what_is_spare(self, pager: Pager) -> None:
        if self._device.type == "cuda":
            torch.cuda.empty_cache()
        self._free, budget = free_memory(self._device), pager.budget
        wanted = self.first(pager.total, 0, pager.granularity, self.owed - budget)
        self._spare, self._known = 0, None
        try:
            if wanted > budget:
                pager.set_budget(wanted)
        except OSError as error:
            if error.errno != errno.ENOMEM:  # another process was quicker
                raise
        self._free = free_memory(self._device)

    def give_back(self, pager: Pager, wanted: int, must: bool = False) -> int:
        """Gives how many bytes it did. Blocks may round differently, so only a `must` gets them."""
        with pager.locked():
            budget, unit, ways = pager.budget, pager.granularity, pager.arrangements()
            exact = align_up(min(way.least for way in ways if way.is_exact), unit)
            least = max(ways[-1].least, min(pager.total // 64, 64 * _MIB))
            floor = align_up(least, unit) if must and budget <= exact else exact
            amount = min(align_up(max(wanted, budget // _WORTH_SHARE), unit), budget - floor)
            self._ballast = None
            while amount > 0:
                try:
                    pager.set_budget(budget - amount)
                    break
                except OSError as error:
                    if error.errno not in (errno.EBUSY, errno.ENOSPC):
                        raise
                    amount = amount // 2 // unit * unit  # a weight in use is in the way
            if amount > 0 and self._since_growth < _MOST_PATIENCE:
                self._patience = min(2 * self._patience, _MOST_PATIENCE)
            self._spare, self._since_growth, self._evictions = 0, _MOST_PATIENCE, -1
            self._free = free_memory(self._device)
            return budget - pager.budget

    def lend(self, pager: Pager, wanted: int, size: int, must: bool = False) -> bool:
        """Gives memory back for a pass of that size, and for others like it."""
        given = self.give_back(pager, wanted, must)
        self.owed, self._owed_for, self._small = self.owed + given, max(self._owed_for, size), 0
        return given > 0

    def keep_free(self, pager: Pager, need: int, size: int) -> None:
        self._free = free_memory(self._device)
        lacking = need + self.reserve // 2 - self._free
        if lacking > 0 and (lacking := lacking - self._cached()) > 0:
            self.lend(pager, lacking + self.reserve // 2, size)

    def run(
        self, model: PagedModel, call: Callable[..., Any], args: Any, kwargs: dict[str, Any]
    ) -> Any:
        if capture.is_underway() or torch.compiler.is_compiling():
            return call(*args, **kwargs)
        pager, known, size = model.pager, self._known, _size_of(args, kwargs)
        records = torch.is_grad_enabled()
        self._small = self._small + 1 if 2 * size <= self._owed_for else 0
        if self._small >= self._patience:
            self.owed, self._owed_for, self._spare = 0, 0, self._patience
        is_host = self._device.type == "cpu"
        is_tight = self.is_tight(pager)
        if (
            known
            and size <= known.size
            and records <= known.records
            and known.need <= self._free
            and self._unguarded < _MOST_PATIENCE  # the context grows
            and not (is_host and is_tight)  # where the guard's cost is nothing beside the kernels'
        ):
            self._unguarded += 1
            self._known = None  # unless it ends well
            result = call(*args, **kwargs)
            self._known = known
            return result

        if is_host and known and size > known.size:
            # The host's memory may be granted, and the process be killed as it writes there.
            self.keep_free(pager, 2 * known.largest * size // known.size, size)
        guard, owed = _Guard(self, pager, size, is_host and is_tight), self.owed
        outer = passes.thread.is_guarded
        try:
            with guard:
                passes.thread.is_guarded = True
                result = call(*args, **kwargs)
        except BaseException:
            self.owed, self._known = min(owed, self.owed), None
            raise
        finally:
            passes.thread.is_guarded = outer
        need = guard.made if records else _TENSORS_AT_ONCE * guard.largest
        self._known, self._unguarded = _Measure(size, records, guard.largest, need), 0
        if records and is_tight and not private.is_transforming():
            self._prepare_backward(model, result, guard.largest, size)
        return result

    def _prepare_backward(self, model: PagedModel, result: Any, largest: int, size: int) -> None:
        """Its operators cannot be made again, so there must be room before it begins."""

        def make_room(_: object) -> None:
            module = model.module()
            learning = [p for p in module.parameters() if p.requires_grad] if module else []
            # A gradient, and an optimiser's two moments.
            need = 3 * largest + 3 * sum(p.nbytes for p in learning if p.grad is None)
            self.keep_free(model.pager, need, size)

        leaves = private.tree_leaves(result)
        if outputs := [t for t in leaves if isinstance(t, torch.Tensor) and t.grad_fn]:
            torch.autograd.graph.register_multi_grad_hook(outputs, make_room, mode="any")


class _Guard(TorchFunctionMode):
    def __init__(self, auto: AutoBudget, pager: Pager, size: int, polls: bool) -> None:
        super().__init__()
        self._auto, self._pager, self._size, self._polls = auto, pager, size, polls
        self.largest = self.made = self._polled = 0

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if torch.compiler.is_compiling():
            return func(*args, **kwargs or {})
        result = self._call(func, args, kwargs or {})
        if type(result) is torch.Tensor and result.layout == torch.strided:
            self._count(result, args)
        return result

    def _call(self, func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        wanted = self._auto.reserve
        while True:
            try:
                return func(*args, **kwargs)
            except (RuntimeError, MemoryError, OSError) as error:
                if func in _NOT_AGAIN or not _is_out_of_memory(error):
                    raise
                failure = error.with_traceback(None)  # whose frames may hold weights
            if not self._auto.lend(self._pager, wanted, self._size, must=True):
                raise failure
            wanted *= 2

    def _count(self, result: torch.Tensor, args: tuple[Any, ...]) -> None:
        if private.is_view(result) or result.is_nested or (args and result is args[0]):
            return
        self.largest, self.made = max(self.largest, result.nbytes), self.made + result.nbytes
        if self._polls and self.made - self._polled > self._auto.reserve // 8:
            self._polled = self.made
            self._auto.keep_free(self._pager, 2 * self.largest, self._size)
