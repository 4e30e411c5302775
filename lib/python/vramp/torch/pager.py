# SPDX-License-Identifier: MIT
"""What the models in one cache share: the budget, and the order of their weights.

The cache learns the order of each phase and decides what stays. This takes what stays out of
Python's way.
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
from collections.abc import Callable, MutableMapping, Sequence
from typing import TYPE_CHECKING, ClassVar

import torch

from .. import _library as c
from ..cache import Cache, OrderChange
from ..sizes import align_up
from . import capture, fork, passes, pools, private, progress
from .arrays import ArrayCopies
from .paged import PagedModel
from .pages import Page
from .pin import Pin, synchronize
from .replays import Places, Replays
from .resident import Member
from .runs import Runs
from .survey import NO_STEP, Arrangement, Step, Survey, arrangements
from .tensor import view_at
from .weight import Weight

if TYPE_CHECKING:
    from .auto import AutoBudget

# A window has up to three blocks, which every pass uploads on top of what is over the budget.
_BLOCKS_IN_ROOM = 4
_BLOCKS_IN_MODEL = 100
# A program may turn its adapters off for every other pass.
_PASSES_TO_BELIEVE = 3
# Any more ways into the models share the last number.
_MOST_ENTRIES = 256
_MOST_PLAIN = 1 << 14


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


def arrange(
    surveys: Sequence[Survey], budget: int, granularity: int, unforeseen: Step = NO_STEP
) -> Arrangement:
    """The best way that the budget allows."""
    ways = arrangements(surveys, unforeseen)
    for way in ways:
        if align_up(way.least, granularity) <= budget:
            return way
    way = min(ways, key=lambda way: way.least)
    raise BudgetError(budget, align_up(way.least, granularity), way.culprit)


class Pager:
    _of_cache: ClassVar[MutableMapping[Cache, Pager]] = weakref.WeakValueDictionary()

    def __init__(self, cache: Cache, most_host: int) -> None:
        """The host budget may grow to `most_host`."""
        fork.watch()
        self.cache = cache
        self.granularity = cache.device.info.granularity
        self.dlpack_device = cache.device.dlpack()
        self.device = torch.device(cache.device.name if cache.device.is_cuda else "cpu")
        self.stream: Callable[[], int] = lambda: c.NO_STREAM
        if cache.device.is_cuda:
            torch.cuda.init()
            capture.watch()
            self.stream = private.stream_getter(self.device)
            _synchronize_at_exit(self.device)
        self.runs = Runs(cache, self.stream)
        self.replays = Replays(self)
        self.auto: AutoBudget | None = None
        self.running: Callable[[], PagedModel | None] = lambda: None  # whose pass was the last
        self.all_fit = False
        self.dense_fit = False  # all but what is pooled
        self.room = c.NO_LIMIT  # the most that one operator can lease
        self.block_bytes = c.NO_LIMIT
        self.resident_hits = 0
        self.experts_read: set[bool] = set()  # in this pass: True from a pool, False whole
        self.at_passes: list[tuple[int, int]] = []  # bytes uploaded and read, as the last two began

        self._most_host = most_host
        self._plain: dict[tuple[int, int, bool], tuple[torch.Tensor, torch.Tensor]] = {}
        self._process = os.getpid()
        self._lock = threading.RLock()
        self._array_copies = ArrayCopies()
        self._models: list[weakref.ref[PagedModel]] = []
        self._pools = pools.Pools(cache)
        self._unforeseen = NO_STEP
        self._hopeless = c.NO_LIMIT  # the smallest step that the pins were found to leave no room
        self._in_the_way: weakref.WeakSet[Member] = weakref.WeakSet()  # those pins
        self._strays: list[weakref.ref[Pin]] = []  # of weights that have left the models
        # A pass that begins at a VAE's encoder is another than one that begins at its decoder.
        self._entries: dict[tuple[int, int], int] = {}  # by the ids of the model and the module
        self._expected: set[tuple[int, int]] = set()  # those whose weights the cache was told of
        self._pinned_at: set[int] = set()  # the numbers at whose passes it has asked for pins
        self._pins_owed: set[int] = set()  # and which have been given up since
        self.are_pools_idle = False  # the experts are read whole, as LoRA on them does
        self._passes_unlike_that = 0

    @classmethod
    def of(cls, cache: Cache, most_host: int = 0) -> Pager:
        return cls._of_cache.get(cache) or cls._of_cache.setdefault(cache, cls(cache, most_host))

    @property
    def models(self) -> list[PagedModel]:
        return [model for ref in self._models if (model := ref())]

    @property
    def members(self) -> list[Member]:
        return [member for model in self.models for member in model.members]

    @property
    def total(self) -> int:
        strays = (pin.size for ref in self._strays if (pin := ref()))
        return sum(model.survey.total for model in self.models) + sum(strays)

    @property
    def is_in_use(self) -> bool:
        return os.getpid() == self._process and not self.cache.closed and bool(self.models)

    @property
    def budget(self) -> int:
        return int(self.cache._counters().device_budget_bytes)

    def arrangements(self) -> list[Arrangement]:
        return arrangements([model.survey for model in self.models], self._unforeseen)

    def _arrange(self, budget: int, step: Step = NO_STEP) -> Arrangement:
        step = max(step, self._unforeseen, key=lambda step: step.size)
        return arrange([model.survey for model in self.models], budget, self.granularity, step)

    def refuse_a_fork(self) -> None:
        if os.getpid() != self._process:
            fork.refuse()

    def locked(self) -> threading.RLock:
        self.refuse_a_fork()  # where the thread that holds the lock may be missing
        capture.catch_up()
        self.runs.end()
        return self._lock

    def admit(self, *models: PagedModel) -> None:
        with self.locked():
            before, self._models = self._models, [*self._models, *map(weakref.ref, models)]
            try:
                if self.auto and before:
                    self.auto.grow()
                self._arrange(budget := self.budget)
                resident = self.total if self.total <= budget else 0
                uploaded = lambda: self.cache.stats().bytes_uploaded  # noqa: E731
                new = sum(model.survey.total for model in models)
                self._forget_passes()
                with progress.bar("Uploading weights", min(resident, new), uploaded):
                    self._share_out()
            except BaseException:
                self._models = before
                raise

    def set_budget(self, budget: int) -> None:
        with self.locked(), private.outside_transforms():
            capture.refuse("set_budget()")
            self.settle()
            self._refresh()
            self._unforeseen, self._hopeless = NO_STEP, c.NO_LIMIT
            self._arrange(budget)
            self._start_over()
            try:
                self.cache.set_budget(budget)
            except OSError as error:
                stuck = [member.weight.name for member in self.members if member.weight.pin]
                if error.errno not in (errno.EBUSY, errno.ENOSPC) or not stuck:
                    raise
                raise OSError(
                    error.errno,
                    f"{error.strerror}. Weights stay resident while a view, an array, a hook or a "
                    f"graph may use them; {len(stuck)} do, such as {', '.join(stuck[-3:])}",
                ) from None
            finally:
                self._share_out()

    def hold(self, step: list[Page], once: bool, lasts: bool) -> dict[int, tuple[object, int]]:
        """Leases one operator's pages on the current stream, and gives their addresses by key.

        A lease that `lasts` may still be held when the next is taken.
        """
        if not passes.is_underway():
            self.runs.end()
        elif found := self.runs.take_all(step, lasts):
            return found
        hold: object
        places: Places
        if (packed := b"".join([p.packed for p in step])) in self.replays.known:
            hold, _, places = self.cache._hold(packed, self.stream(), once)
        else:
            hold, places = self.replays.hold(step, packed, once)
        hold = self.runs.beside(hold) if lasts else hold
        # Not a comprehension, whose closure would keep the lease in a traceback.
        held: dict[int, tuple[object, int]] = {}
        for page, (address, _) in zip(step, places, strict=True):
            held[page.key] = hold, address
        return held

    def plain(self, meta: torch.Tensor, address: int, requires_grad: bool = False) -> torch.Tensor:
        """That view of a weight that begins there. It holds nothing, so only a kernel may see it.

        They are kept, since a weight comes back to the same few places of the window.
        """
        if not (found := self._plain.get(key := (id(meta), address, requires_grad))):
            if len(self._plain) > _MOST_PLAIN:
                self._plain = {}
            with torch.inference_mode(False):
                made = view_at(meta, None, address, self.dlpack_device)
                found = self._plain[key] = made.requires_grad_(requires_grad), meta
        return found[0]

    def make_room(self, name: str, pages: list[Page]) -> bool:
        """For a step that nothing foresaw, and that the window cannot hold. Tells if it could.

        It takes its place before the pools do, which could leave the room for it in pieces.
        """
        with self.locked(), private.outside_transforms(), contextlib.ExitStack() as stack:
            if (size := sum(page.size for page in pages)) >= self._hopeless:
                return False
            if size > self._unforeseen.size:
                self._arrange(self.budget, step := Step(name, size, size))
                self._unforeseen = step
            self._forget_passes()
            self._start_over()
            try:
                stack.enter_context(self.cache.pin([p.key for p in pages], owner="vramp.torch"))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
                self._hopeless = size
                self._in_the_way = weakref.WeakSet(m for m in self.members if m.weight.pin)
            finally:
                self._share_out(is_step_placed=True)
            return size < self._hopeless

    def require_room(self, name: str, size: int) -> None:
        """Raises unless the budget can hold that beside the least that the models need."""
        least = align_up(self.arrangements()[-1].least + size, self.granularity)
        if least > self.budget and not self.all_fit:
            raise BudgetError(self.budget, least, name)

    def too_small_for(self, name: str, size: int) -> BudgetError:
        budget = self.budget
        return BudgetError(budget, align_up(size + budget - self.room, self.granularity), name)

    def place_for_array(self, weight: Weight) -> tuple[object, int]:
        """Where an array may read and write the weight, for as long as it keeps the owner."""
        with self.locked():
            return self._array_copies.begin(weight)

    def settle(self) -> None:
        """Pages what was changed outside its page, as far as nothing can still write there."""
        with self.locked():
            if capture.is_underway():
                return
            self._array_copies.settle()
            for model in self.models:
                model.find_loose()
                model.adopt()

    def _refresh(self) -> bool:
        """Tells whether the models or their weights are others than were shared out."""
        stale = [model for model in self.models if model.is_stale]
        for model in stale:
            model.survey_again()
            self._expected = {key for key in self._expected if key[0] != id(model)}
        if len(self.models) < len(self._models):
            self._forget_passes()
        has_lost_one = len(self.models) < len(self._models) or not all(r() for r in self._strays)
        if stale or has_lost_one:
            self._hopeless = c.NO_LIMIT
        return bool(stale) or has_lost_one

    def catch_up(self) -> None:
        with self.locked():
            self.settle()
            for model in self.models:
                model.find_removed()
            if not capture.is_underway() and self._refresh():
                self._share_out()

    def begin_pass(self, model: PagedModel, entry: torch.nn.Module) -> None:
        """`entry` is the module that the program has called."""
        # torch.func would take the swapping of weights for the model's work.
        with self.locked(), private.outside_transforms():
            if capture.is_underway():  # all that follows may wait for the device
                return
            self._array_copies.settle()
            if model.has_moved():
                model.find_loose()
            if model.loose:
                model.adopt()
            if self._hopeless < c.NO_LIMIT and any(m.can_leave for m in self._in_the_way):
                self._hopeless = c.NO_LIMIT
            if self._refresh() | self._has_use_of_pools_changed():
                self._share_out()
                if self.auto and not self.all_fit:
                    self.auto.grow()
        if auto := self.auto:
            auto.adjust(model)  # without the lock, since it may take another pager's
        with self.locked(), private.outside_transforms():
            self.running = weakref.ref(model)
            if not self.all_fit:
                self._mark_pass(model, entry)
            ready = model.waiting
            if not self._may_be_plain(model):
                self._wrap(model)
            elif auto and torch.is_grad_enabled() and auto.is_tight:
                ready = self._unpin_for_autograd(model)
            if freed := [member for member in ready if member.is_free]:
                self._promote(freed)
            self.resident_hits += model.pinned

    def begin_pass_in_a_graph(self, model: PagedModel) -> None:
        """The graph has the model's plain weights in hand, so this must not page those."""
        with self.locked():
            if capture.is_underway() or (root := model.module()) is None:
                return
            self.running = weakref.ref(model)
            if not (self.all_fit or model.plain):
                self._mark_pass(model, root)
            self.resident_hits += model.pinned

    def expect_graphs(self, model: PagedModel) -> None:
        """Gives its weights the kinds that they will keep, before a compiler looks at them."""
        with self.locked(), private.outside_transforms():
            model.is_compiled = True
            model.withdraw()
            if capture.is_underway():
                return
            if self.dense_fit:
                self._keep_the_dense()
            else:
                self._wrap(model)

    def _may_be_plain(self, model: PagedModel) -> bool:
        """A graph is compiled anew for each other choice of plain weights, even in one layer."""
        return self.dense_fit or not model.is_compiled

    def _wrap(self, model: PagedModel) -> None:
        if model.plain:
            for member in model.members:
                member.wrap()
            model.recount()

    def _has_use_of_pools_changed(self) -> bool:
        is_unlike, self.experts_read = self.experts_read == {self.are_pools_idle}, set()
        self._passes_unlike_that = self._passes_unlike_that + 1 if is_unlike else 0
        if self._passes_unlike_that < _PASSES_TO_BELIEVE:
            return False
        self.are_pools_idle, self._passes_unlike_that = not self.are_pools_idle, 0
        self._forget_passes()
        return True

    def _mark_pass(self, model: PagedModel, entry: torch.nn.Module) -> None:
        self.replays.before_pass()
        key = id(model), id(entry)
        number = self._entries.setdefault(key, min(len(self._entries), _MOST_ENTRIES - 1))
        if key not in self._expected and len(self._models) > 1:
            self.cache.expect_pass(number, model.likely_steps())
            self._grow_host()
            self._expected.add(key)
        change = self.cache.begin_pass(number)
        if change == "ended":
            self._pinned_at, self._pins_owed = set(), set()
        elif change == "new" or number in self._pins_owed:
            change = "new"
            self._pinned_at.add(number)
            self._pins_owed.discard(number)
        counters = self.cache._counters()
        self.at_passes = [*self.at_passes[-1:], (counters.bytes_uploaded, counters.bytes_read)]
        self._follow(change)
        keys = self.runs.begin_pass(number, self._unpinned, change == "new")
        if keys and not model.is_compiled:
            model.interpose(keys)

    def _unpinned(self) -> set[int]:
        weights = [member.weight for member in self.members if not member.weight.memory]
        return {page.key for w in weights for page in (w.page, *(w.ranges or {}).values())}

    def _follow(self, change: OrderChange) -> None:
        if change == "ended":
            self._demote()
        elif change == "new":
            # Pages that the device still works on could not make way for the kept ones.
            synchronize(self.device)
            self._grow_host()
            members = self.members
            kept = self.cache.order_keeps(member.weight.page.key for member in members)
            self._keep(set(itertools.compress(members, kept)))

    def give_way(self, and_plain_weights: bool) -> None:
        """Unpins for a CUDA graph's sake, but no plain weight that a compiled graph may have."""
        for model in self.models:
            model.waiting = []
            for member in model.members:
                if not member.is_plain or (and_plain_weights and not model.is_compiled):
                    member.demote()
            model.recount()

    def owe_pins(self) -> None:
        self._pins_owed = set(self._pinned_at)

    def _keep(self, members: set[Member]) -> None:
        if self.replays.has_the_budget:
            return
        for model in self.models:
            model.waiting = [m for m in model.members if m in members and not m.is_plain]
        self._promote([m for model in self.models for m in model.waiting])

    def _keep_the_dense(self) -> None:
        """With no pass to tell which of them are read."""
        self._keep({member for member in self.members if not member.weight.is_pooled})

    def _promote(self, members: list[Member]) -> None:
        """Those that are not free are placed too, or the rest could leave them only small holes."""
        keys = [member.weight.page.key for member in members]
        wrapped = {
            m for model in self.models if not self._may_be_plain(model) for m in model.members
        }
        tried = {member for member in members if member in wrapped or member.is_free}
        try:
            with self.cache.pin(keys, owner="vramp.torch") as lease:
                for member, place in zip(members, lease._held(), strict=True):
                    if member in wrapped:
                        member.pin(place.owner, place.address)
                    elif member in tried:
                        member.promote(place.owner, place.address)
        except OSError as error:
            if error.errno != errno.ENOSPC:  # others have pinned part of the cache
                raise
        for model in self.models:
            model.waiting = [member for member in model.waiting if member not in tried]
            model.recount()

    def _unpin_for_autograd(self, model: PagedModel) -> list[Member]:
        """It would hold on to resident weights, and none could make way. Gives those to pin anyway.

        They are the ones being trained, whose every step would otherwise go to scratch.
        """
        is_training = (module := model.module()) is not None and module.training
        trained = {m for m in model.members if is_training and m.tensor.requires_grad}
        if leaving := [m for m in model.members if m.is_plain and m not in trained]:
            for member in leaving:
                member.demote()
            model.waiting += [member for member in leaving if not member.is_plain]
            model.recount()
        return [member for member in model.waiting if member in trained]

    def _forget_passes(self) -> None:
        self.at_passes, self._entries, self._expected = [], {}, set()
        self._pinned_at, self._pins_owed = set(), set()
        self.cache.reset_passes()

    def _start_over(self) -> None:
        """Gives up the resident weights and the pools until `_share_out()`.

        Phases keep their orders, since a VAE's type or the budget may change with every image.
        """
        if len(self._models) < 2:
            self._forget_passes()
        self.replays.invalidate()
        self.owe_pins()
        self.all_fit = self.dense_fit = False
        self._demote()
        for model in self.models:
            model.withdraw()
        for member in self.members:
            member.weight.ranges, member.weight.was_copied = None, False
        self._pools.empty()

    def _demote(self) -> None:
        self._array_copies.settle()
        self.runs.forget()
        for model in self.models:
            model.waiting = []
            model.find_loose()
            for member in model.members:
                member.demote()
            model.recount()

    def _share_out(self, is_step_placed: bool = False) -> None:
        budget, own = self.budget, {member.weight.pin for member in self.members}
        pins = (ref() for ref in Pin.alive.valuerefs())
        self._strays = [weakref.ref(p) for p in pins if p and p.pager() is self and p not in own]
        del own
        total = self.total
        way = self._arrange(budget) if total > budget else None
        self._models = [weakref.ref(model) for model in self.models]
        if not way:
            self._forget_passes()
        self._start_over()
        self.room = budget - pools.least_room(way.stacks if way else ())
        self.block_bytes = min(self.room // _BLOCKS_IN_ROOM, total // _BLOCKS_IN_MODEL)
        if way:
            pooled = way.pooled - {"experts"} if self.are_pools_idle else way.pooled
            dense = sum(model.survey.dense_bytes(pooled) for model in self.models)
            step = self._largest_step(way)
            self._pools.share(
                budget,
                way.stacks,
                max(dense + self._unforeseen.size, step),
                0 if is_step_placed else step,
            )
            dense = sum(m.weight.size for m in self.members if not m.weight.is_pooled)
            room = budget - self._pools.size
            self.dense_fit = dense <= room
            self.replays.foresee(dense, room, way.step if way.is_exact else budget)
        else:
            self._pools.share(budget, [], 0, 0)
            self.dense_fit = self.replays.is_possible = True
        self._grow_host()
        if not way or (self.dense_fit and any(model.is_compiled for model in self.models)):
            self._keep_the_dense()
        self.all_fit = not way

    def _largest_step(self, way: Arrangement) -> int:
        """With blocks, that is a window of them or the largest module that needs none."""
        if way.is_exact:
            return way.step
        steps = (step.needs(way.pooled) for model in self.models for step in model.survey.steps)
        window = min(way.step + 3 * self.block_bytes, self.room)
        return max([window, *(size for size in steps if size <= self.room)])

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
