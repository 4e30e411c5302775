# SPDX-License-Identifier: MIT
"""Streaming weights in CUDA graphs.

Before a capture begins, the weights that passes have leased become a schedule, which takes most of
the budget. During the capture it stands in for the leases. It lasts as long as a graph that read
it, or until the budget is shared out anew, which invalidates those graphs.
"""

from __future__ import annotations

import errno
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import torch

from .. import _library as c
from ..schedule import Input, Schedule
from ..sizes import align_up, padded
from . import capture, handles, private
from .pages import Page
from .pin import synchronize

if TYPE_CHECKING:
    from .pager import Pager
    from .weight import Weight

Step = tuple["Weight", ...]
Refs = tuple[weakref.ref["Weight"], ...]
Places = Sequence[tuple[int, object]]

# Each write gives a weight a new page, and pieces of pools come in any combination.
_MOST_KNOWN = 1 << 16
# Each page's, for its alignment in the host tier; and the tier's, for reads.
_HOST_PADDING = 8 << 10
_HOST_RESERVE = 128 << 20
# The windows of a graph and of the passes outside it, together.
_STEPS = 4
_TOO_SMALL = (errno.ENOSPC, errno.ETIME)


class _Lease:
    """One that is seen for the first time, to tell whether the next is taken while it lasts."""

    def __init__(self, hold: object, step: Refs) -> None:
        self.hold, self.step = hold, step


class _Pinned:
    """A schedule with its memory. Graphs refer to this only weakly."""

    def __init__(self, schedule: Schedule, device: torch.device, pages: list[Page]) -> None:
        self.schedule = schedule
        self.graphs: weakref.WeakSet[capture.Graph] = weakref.WeakSet()
        self.end = capture.at_death(self, _close, schedule, device, pages)
        self.end.atexit = True  # or the cache could not close

    def count_launch(self, uploaded: int) -> None:
        self.schedule.count_launch(uploaded)

    @property
    def has_ended(self) -> bool:
        return not self.end.alive


def _close(schedule: Schedule, device: torch.device, _pages: list[Page]) -> None:
    """The pages stay defined until now, since one that is pinned cannot be forgotten."""
    synchronize(device)
    schedule.close()


def _without_repeats(steps: list[Step]) -> list[Step]:
    """A step is seen again with fewer weights, once some have become resident."""
    taken: dict[Weight, list[Step]] = {}
    for step in sorted(steps, key=len, reverse=True):
        if step and not any(set(step).issubset(other) for other in taken.get(step[0], ())):
            for weight in step:
                taken.setdefault(weight, []).append(step)
    return [step for step in dict.fromkeys(steps) if step and step in taken[step[0]]]


class Replays:
    """Those of one pager."""

    def __init__(self, pager: Pager) -> None:
        self.known: set[bytes] = set()  # leases that need not come to hold()
        self.is_possible = False  # surely; otherwise a compiler keeps the weights out of its graphs
        self.renewed = capture.now()  # Inductor replays no graph that is older
        self._pager, self._device = weakref.proxy(pager), pager.device
        self._steps: dict[Refs, None] = {}
        self._outermost: Callable[[], _Lease | None] = lambda: None
        self._parts_bytes = 0  # the most that one lease has had in parts of weights
        self._pinned: _Pinned | None = None
        self._obstacle = ""  # why there is none
        capture.listeners.add(self)

    @property
    def has_the_budget(self) -> bool:
        return self._pinned is not None

    def foresee(self, dense: int, room: int, step: int) -> None:
        """Takes the bytes of the dense weights, their room, and the most that an operator reads.

        generate() captures by itself, and a capture that fails cannot fall back on anything.
        """
        pager = self._pager
        streamed = min(dense - room + _STEPS * step, dense) + len(pager.members) * _HOST_PADDING
        host = max(pager.cache.stats().host_budget_bytes, pager._most_host)
        has_room = _STEPS * step <= room and streamed + min(streamed, _HOST_RESERVE) <= host
        self.is_possible = dense <= room or has_room

    def hold(self, step: list[Page], packed: bytes, once: bool) -> tuple[object, Places]:
        """Gives what keeps the pages in place, and pairs that begin with their addresses."""
        stream = self._pager.stream()
        if graph := capture.graph_on(self._device):
            return self._read(graph, step, stream)
        hold, _, places = self._pager.cache._hold(packed, stream, once)
        return hold if once else self._record(step, packed, hold), places

    def _record(self, step: list[Page], packed: bytes, hold: object) -> _Lease:
        weights = [page.weight for page in step]
        if len(self.known) > _MOST_KNOWN:
            self.known.clear()
            self._forget_the_dead()
        if not capture.is_underway():
            self.known.add(packed)
        parts = sum(page.size for page, weight in zip(step, weights, strict=True) if not weight)
        self._parts_bytes = max(self._parts_bytes, parts)
        lease = _Lease(hold, tuple(weakref.ref(weight) for weight in weights if weight))
        self._steps[lease.step] = None
        if outer := self._outermost():
            outer.step = tuple(dict.fromkeys(outer.step + lease.step))
            self._steps[outer.step] = None
        else:
            self._outermost = weakref.ref(lease)
        return lease

    def _forget_the_dead(self) -> None:
        self._steps = {refs: None for refs in list(self._steps) if all(ref() for ref in refs)}

    def _read(self, graph: capture.Graph, step: list[Page], stream: int) -> tuple[object, Places]:
        pinned, reason = self._pinned, self._obstacle
        missing = [page for page in step if not (pinned and page.key in pinned.schedule)]
        if pinned and not missing:
            pinned.graphs.add(graph)
            graph.uploads.setdefault(weakref.ref(pinned), 0)
            try:
                reading, addresses = pinned.schedule.read([page.key for page in step], stream)
                return reading, [(address, None) for address in addresses]
            except PermissionError as error:
                reason = error.strerror or ""
        weight = (missing or step)[0].weight
        if not weight:
            reason = "only whole weights stream there: raise the budget"
        elif missing and weight.is_pooled and not reason:
            reason = "choosing its pieces waits for the device"
        elif missing and pinned and pinned.graphs - {graph}:
            reason = "earlier graphs have the budget without it: delete those"
        name = weight.name if weight else "a part of a weight"
        reason = reason or "no pass has read it: run the model once before the capture"
        raise PermissionError(errno.EPERM, f"a CUDA graph cannot capture {name}, as {reason}")

    def before_capture(self, graph: capture.Graph) -> None:
        pager = self._pager
        if pager.is_in_use and not capture.is_underway():
            with pager.locked(), private.outside_transforms():
                self._prepare(graph)
        # So that each operator's lease comes to hold().
        pager.runs.forget()
        self.known.clear()

    def before_its_end(self, graph: capture.Graph) -> None:
        if (pinned := self._pinned) and graph in pinned.graphs:
            graph.uploads[weakref.ref(pinned)] += pinned.schedule.end_capture()

    def _wanted(self, graph: capture.Graph) -> list[Step]:
        """The steps that the graph may take, with the weights that are resident now."""
        pager = self._pager
        is_in_it = self.is_possible and any(model.is_compiled for model in pager.models)
        if pager.all_fit or (graph.is_inductors and not is_in_it):
            return []
        weights = {member.weight: None for member in pager.members}
        self._forget_the_dead()
        steps = [
            tuple(w for r in refs if (w := r()) and w in weights) for refs in list(self._steps)
        ]
        if graph.is_inductors:
            steps += self._unseen({weight for step in steps for weight in step})
        # Looking rows up waits for the device, as experts do. Inductor leaves both out of a graph.
        tables = [weight for weight in weights if weight.is_pooled and weight.stack]
        if not graph.is_inductors and all(w.stack and w.stack.kind == "rows" for w in tables):
            stacks = dict.fromkeys(table.stack for table in tables)
            steps[:0] = [tuple(w for w in tables if w.stack is stack) for stack in stacks]
        steps = [step for step in steps if sum(w.size for w in step) <= pager.room]
        return _without_repeats(steps)

    def _unseen(self, seen: set[Weight]) -> list[Step]:
        """Inductor warms a graph up once, and records it for other weights with no pass before."""
        steps = (step for model in self._pager.models for step in model.weights_by_module())
        return [
            step
            for step in steps
            if any(w not in seen and handles.has_one(w) and not w.is_pooled for w in step)
        ]

    def _prepare(self, graph: capture.Graph) -> None:
        pager, steps, pinned = self._pager, self._wanted(graph), self._pinned
        placeless = [weight for step in steps for weight in step if not weight.memory]
        if all(pinned and weight.page.key in pinned.schedule for weight in placeless):
            return
        if pinned and not all(other.is_inductors for other in pinned.graphs):
            return
        self.invalidate()
        residents = {member for member in pager.members if member.weight.pin}
        pager.give_way(and_plain_weights=not graph.is_inductors)
        steps = [left for step in steps if (left := tuple(w for w in step if not w.memory))]
        try:
            schedule, self._obstacle = self._pin(steps), ""
        except OSError as error:
            self.is_possible = False
            pager._keep(residents)
            if error.errno not in (*_TOO_SMALL, errno.ENOMEM):
                raise
            self._obstacle = f"there is no room for a graph's weights: {error.strerror}"
            return
        pages = [weight.page for step in steps for weight in step]
        self._pinned = _Pinned(schedule, self._device, pages)

    def _pin(self, steps: list[Step]) -> Schedule:
        """Passes outside a graph get a window of two steps beside it, or failing that of one."""
        pager = self._pager
        inputs = [[Input(w.page.key, w.name, w.nbytes) for w in step] for step in steps]
        room = pager.budget - pager.cache.stats().device_pinned_bytes - pager._pools.size
        try:
            return self._pin_beside(inputs, room, 2)
        except OSError as error:
            if error.errno not in _TOO_SMALL:
                raise
        return self._pin_beside(inputs, room, 1)

    def _pin_beside(self, inputs: list[list[Input]], room: int, depth: int) -> Schedule:
        """The window depends on what streams, as that does on the window."""
        largest = self._parts_bytes
        while True:
            budget = room - depth * largest
            try:
                schedule = Schedule(self._pager.cache, inputs, budget)
            except OSError as error:
                left = f"other passes, pools and pins leave it {max(budget, 0)} bytes"
                raise OSError(error.errno, f"{left}, and {error.strerror}") from None
            streamed = schedule.streamed
            sizes = (sum(padded(p.nbytes) for p in step if p.key in streamed) for step in inputs)
            if (needed := max(sizes, default=0)) <= largest:
                break
            schedule.close()
            largest = needed
        try:
            self._grow_host(sum(size + _HOST_PADDING for size in streamed.values()))
            schedule.pin(depth * largest)
        except BaseException:
            schedule.close()
            raise
        return schedule

    def _grow_host(self, streamed: int) -> None:
        cache = self._pager.cache
        stats = cache.stats()
        wanted = align_up(
            stats.host_pinned_bytes + streamed + min(streamed, _HOST_RESERVE), 1 << 20
        )
        wanted = min(wanted, self._pager._most_host)
        if stats.host_budget_bytes != c.NO_LIMIT and stats.host_budget_bytes < wanted:
            cache.set_budget(wanted, "host")

    def before_pass(self) -> None:
        """Gives the budget back once no graph has a use for it."""
        if self._pinned and not self._pinned.graphs:
            self._give_back()

    def before_change(self, weight: Weight) -> None:
        if self._pinned and weight.page.key in self._pinned.schedule:
            self.invalidate()

    def invalidate(self) -> None:
        """Of the graphs that may read the pager's weights, only all-resident ones stay valid."""
        self._give_back()
        # Inductor records a graph again when an input has moved.
        if any(graph.is_inductors for graph in capture.graphs_since(self.renewed)):
            handles.renew()
        self.renewed = capture.now()

    def _give_back(self) -> None:
        pinned, self._pinned = self._pinned, None
        if pinned:
            pinned.end()
            self._pager.owe_pins()
