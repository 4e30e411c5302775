# SPDX-License-Identifier: MIT
"""One model in a cache: its members, and taking in tensors that have come in their place."""

from __future__ import annotations

import warnings
import weakref
from typing import TYPE_CHECKING, Any, NoReturn

import torch
from torch import nn

from . import linear, private
from .deferred import Deferred
from .guard import Passes
from .layout import Layout
from .parts import is_known_kind, named_tensors, parts_of
from .passes import GraphSteps
from .private import local_part
from .resident import Member, is_unbound
from .scratch import Scratch
from .sources import meta_of, to_scratch
from .survey import Survey
from .tensor import PagedTensor, become, is_shared
from .weight import Weight

if TYPE_CHECKING:
    from .pager import Pager

_ADDRESS = torch.Tensor.data_ptr


def can_be_paged(tensor: torch.Tensor) -> bool:
    return (
        (type(tensor) in (nn.Parameter, torch.Tensor, Deferred) or is_known_kind(tensor))
        and tensor.layout == torch.strided
        and not tensor.is_quantized
    )


def replace_local_part(tensor: Any, member: Member | torch.Tensor) -> None:
    """The object stays, so whatever holds it, as an optimiser does, has the model's weight."""
    local, is_parameter = local_part(tensor), isinstance(tensor, nn.Parameter)
    if isinstance(member, Member):
        member.move_into(local)
    else:
        become(local, member)
    if local is not tensor:  # its device may be another now
        become(tensor, private.distributed_like(tensor, local))
    private.mark_as_parameter(tensor, is_parameter)


def model_of(member: Member) -> PagedModel | None:
    """None, if it was taken out of its model."""
    return next((model for model in member.weight.pager.models if member in model.members), None)


def model_for(tensor: torch.Tensor) -> PagedModel | None:
    """The one that a weight was paged for. It may be a view."""
    _, part = next(parts_of(local_part(tensor)))
    if isinstance(part, PagedTensor):
        return part._weight.model()
    return member.weight.model() if (member := Member.of.get(id(part))) else None


class PagedModel:
    def __init__(self, pager: Pager, module: nn.Module, survey: Survey, scratch: Scratch) -> None:
        self.pager, self.survey, self.scratch = pager, survey, scratch
        self.module = weakref.ref(module)
        self.members: list[Member] = []
        self.waiting: list[Member] = []  # to become resident, once they are free
        self.loose: list[torch.Tensor] = []  # to be paged, once nothing else has their memory
        self.entered: set[int] = set()  # the modules that this pass has called
        self.passes = Passes()
        self.is_stale = False  # whether the survey is of other tensors
        self.is_compiled = False
        self.graph_steps = GraphSteps()
        self.pinned = 0  # members
        self.plain: list[torch.Tensor] = []  # of those
        self._addresses: list[int] = []

    def __reduce__(self) -> NoReturn:
        raise TypeError("a paged model cannot be copied or pickled, but its state_dict() can")

    def enrol(self, name: str, tensor: torch.Tensor, source: Layout) -> Member:
        """Does not change the tensor yet."""
        is_buffer = not isinstance(tensor, nn.Parameter)
        member = self.member_for(name, local_part(tensor), source, is_buffer)
        private.mark_as_parameter(member.tensor, local_part(tensor) is tensor and not is_buffer)
        self.members.append(member)
        return member

    def member_for(self, name: str, like: torch.Tensor, source: Layout, is_buffer: bool) -> Member:
        """It is not the model's yet."""
        meta = meta_of(like)
        weight = Weight(self.pager, name, source, meta.nbytes, self.scratch)
        weight.is_buffer, weight.model = is_buffer, weakref.ref(self)
        return Member(PagedTensor.over(weight, meta))

    def exchange(self, old: Member, new: Member) -> None:
        self.members[self.members.index(old)] = new
        if old in self.waiting:
            self.waiting.remove(old)
        self.is_stale = True

    def attach(self, members: dict[int, Member]) -> None:
        """Takes them by the ids that the survey has."""
        for number, member in members.items():
            member.weight.pooled = pooled = self.survey.parts.get(number)
            member.weight.is_packed = number in self.survey.packed
            if pooled:
                pooled[1].source = member.weight.source

    def weights_by_module(self) -> list[tuple[Weight, ...]]:
        own, root = {id(member.tensor): member.weight for member in self.members}, self.module()
        return [
            tuple(
                own[n] for _, t in named_tensors(module, False) if (n := id(local_part(t))) in own
            )
            for module in (root.modules() if root is not None else ())
        ]

    def likely_steps(self) -> list[list[int]]:
        """The keys that a pass leases, if each module reads its own weights once."""
        room = self.pager.room
        return [
            [w.page.key for w in step if w.size <= room and not (w.stack or w.memory or w.ranges)]
            for step in self.weights_by_module()
        ]

    def interpose(self, keys: set[int]) -> None:
        if (root := self.module()) is not None:
            linear.interpose(root, keys)

    def withdraw(self) -> None:
        if (root := self.module()) is not None:
            linear.withdraw(root)

    def recount(self) -> None:
        """After any of its weights has become a tensor of another kind."""
        if (root := self.module()) is not None:
            private.outdate_guards(root)
        self.plain = [m.tensor for m in self.members if m.is_plain and m.is_intact]
        self.pinned = len(self.plain) + sum(bool(m.weight.pin) > m.is_plain for m in self.members)
        self._addresses = list(map(_ADDRESS, self.plain))

    def has_moved(self) -> bool:
        """Whether a resident weight was given other memory. PyTorch tells nobody of that."""
        try:
            return list(map(_ADDRESS, self.plain)) != self._addresses
        except RuntimeError:
            return True

    def find_loose(self) -> None:
        loose = [member for member in self.members if member.is_plain and not member.is_intact]
        self._let_go(loose)
        self.loose += [member.tensor for member in loose]
        self.recount()

    def _let_go(self, members: list[Member]) -> None:
        if gone := set(members):
            for member in gone:
                member.demote()  # an optimiser may still have it
            self.members = [member for member in self.members if member not in gone]
            self.waiting = [member for member in self.waiting if member not in gone]
            self.is_stale = True

    @torch.inference_mode(False)
    def adopt(self) -> None:
        """Pages the loose tensors, from scratch. Until then, a write to an alias reaches them."""
        device = self.pager.device
        self.loose = [t for t in self.loose if can_be_paged(t) and t.device == device]
        ready = {id(t): t for t in self.loose if is_unbound(t) and not is_shared(t)}
        if not ready or (module := self.module()) is None:
            return
        self.loose = [tensor for tensor in self.loose if id(tensor) not in ready]
        torch.clear_autocast_cache()  # a tensor that it refers to could not be swapped
        for name, tensor in list(named_tensors(module)):
            if ready.pop(id(local_part(tensor)), None) is not None:
                try:
                    self.page(name, tensor)
                except OSError as error:
                    warnings.warn(f"{name} stays outside the budget: {error}", stacklevel=1)
        self.recount()

    def page(self, name: str, tensor: torch.Tensor) -> None:
        """From scratch."""
        source = to_scratch(local_part(tensor), self.scratch)
        self.is_stale = True
        replace_local_part(tensor, self.enrol(name, tensor, source))

    def take_in(self, *tensors: torch.Tensor) -> None:
        """They have come in the place of paged ones."""
        with self.pager.locked():
            self.loose += tensors
            self.is_stale = True
            self.pager.settle()

    def find_removed(self) -> None:
        """Nothing tells of a module that was taken out of the model."""
        if (module := self.module()) is not None:
            present = {id(local_part(tensor)) for _, tensor in named_tensors(module)}
            self.is_stale |= any(id(member.tensor) not in present for member in self.members)

    def survey_again(self) -> None:
        self.is_stale = False
        if (module := self.module()) is None:
            return
        by_tensor = {id(member.tensor): member for member in self.members}
        members = {
            id(tensor): member
            for _, tensor in named_tensors(module)
            if (member := by_tensor.get(id(local_part(tensor))))
        }
        self._let_go(list(set(self.members) - set(members.values())))
        self.survey, self.is_stale = Survey(module, members), False
        self.attach(members)
        self.recount()
