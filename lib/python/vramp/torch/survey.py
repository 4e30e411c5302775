# SPDX-License-Identifier: MIT
"""What a model's modules tell of how its weights are read, and so what a budget must hold."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import nn

from ..sizes import padded
from . import experts
from .pools import Kind, Part, Stack, least_room
from .private import local_part

# A table or a matrix up to this size is never used in pieces.
SMALL = 64 << 10

_CHOICES: tuple[set[Kind], ...] = ({"experts", "rows"}, {"experts"}, set())


class Step(NamedTuple):
    """An operator seldom reads more than one module's weights, and never a whole list of them."""

    name: str
    size: int
    least: int  # with a matrix in blocks, and without what is pooled
    kind: Kind | None = None  # of its pooled weights

    def needs(self, pooled: Collection[Kind]) -> int:
        return self.least if self.kind in pooled else self.size


NO_STEP = Step("", 0, 0)


def is_fused(module: nn.Module) -> bool:
    """Whether PyTorch may run the module as one operator, which then needs all of its weights."""
    if isinstance(module, nn.TransformerEncoderLayer):
        return is_fused(module.self_attn)
    return (
        isinstance(module, nn.MultiheadAttention)
        and module.batch_first
        and not module.training
        and torch.backends.mha.get_fastpath_enabled()
    )


def named_tensors(module: nn.Module, recurse: bool = True) -> Iterator[tuple[str, torch.Tensor]]:
    """Parameters and buffers; a tied one under each of its names."""
    options: dict[str, Any] = {"recurse": recurse, "remove_duplicate": False}
    return itertools.chain(
        nn.Module.named_parameters(module, **options), nn.Module.named_buffers(module, **options)
    )


def size_of(tensor: torch.Tensor) -> int:
    return padded(local_part(tensor).nbytes)


class Survey:
    """It keeps no reference to the model. Tensors are known by their id()."""

    def __init__(self, model: nn.Module, paged: Collection[int]) -> None:
        self.stacks: list[Stack] = []
        self.parts: dict[int, tuple[Stack, Part]] = {}
        self.steps: list[Step] = []
        self._sizes = {id(t): size_of(t) for _, t in named_tensors(model) if id(t) in paged}
        self.total = sum(self._sizes.values())
        chosen = experts.chosen_by_a_token(model)
        for name, module in model.named_modules():
            for pieces in experts.pieces_in(name, module):
                self._add_stack(name, "experts", pieces, chosen)
            if _is_table(module) and (table := getattr(module, "weight", None)) is not None:
                self._add_stack(name, "rows", [(table, 0, len(table))], 1)
        for name, module in model.named_modules():
            tensors = [t for _, t in named_tensors(module, is_fused(module)) if id(t) in paged]
            is_list = isinstance(module, (nn.ParameterList, nn.ParameterDict))
            for step in [[t] for t in tensors] if is_list else [tensors]:
                self._add_step(name or type(model).__name__, module, step)

    def _add_stack(self, name: str, kind: Kind, pieces: experts.Pieces, chosen: int) -> None:
        if len({id(tensor) for tensor, _, _ in pieces}) == len(pieces) and all(
            id(tensor) in self._sizes
            and id(tensor) not in self.parts
            and local_part(tensor) is tensor
            and tensor.is_contiguous()
            and tensor.nbytes > (SMALL if kind == "rows" else 0)
            for tensor, _, _ in pieces
        ):
            stack = Stack(name, kind, max(first + count for _, first, count in pieces), chosen)
            self.stacks.append(stack)
            for tensor, first, count in pieces:
                self.parts[id(tensor)] = stack, stack.add(first, count, tensor.nbytes // count)

    def _add_step(self, name: str, module: nn.Module, tensors: list[torch.Tensor]) -> None:
        sizes, least = {id(t): self._sizes[id(t)] for t in tensors}, 0
        kind: Kind | None = None
        for tensor in {id(t): t for t in tensors}.values():
            stack, part = self.parts.get(id(tensor), (None, None))
            if stack and (stack.kind == "experts" or _is_table(module)):
                kind = stack.kind
                continue
            if part:
                part.is_read_whole = True
            size = sizes[id(tensor)]
            if _is_linear(module) and tensor.dim() == 2:
                row = tensor.element_size() * max(local_part(tensor).stride())
                size = min(size, max(SMALL, padded(row)))
            least += size
        self.steps.append(Step(name, sum(sizes.values()), least, kind))

    def dense_bytes(self, pooled: Collection[Kind]) -> int:
        """Of the weights that a pass reads whole."""
        return self.total - sum(
            self._sizes[number]
            for number, (stack, part) in self.parts.items()
            if stack.kind in pooled and not part.is_read_whole
        )


def _is_table(module: nn.Module) -> bool:
    return isinstance(module, (nn.Embedding, nn.EmbeddingBag))


def _is_linear(module: nn.Module) -> bool:
    return isinstance(module, nn.Linear) or type(module).__name__ == "Conv1D"  # as GPT-2's


class Arrangement(NamedTuple):
    """One way to run the models in a cache."""

    pooled: set[Kind]
    stacks: list[Stack]
    step: int  # the most that is held at once, outside the pools
    culprit: str  # whose that is
    is_exact: bool  # with no matrix in blocks

    @property
    def least(self) -> int:
        return self.step + least_room(self.stacks)


def arrangements(surveys: Sequence[Survey], unforeseen: Step = NO_STEP) -> list[Arrangement]:
    """The best comes first. Blocks may round differently, so a budget takes them last."""
    steps = [unforeseen, *(step for survey in surveys for step in survey.steps)]
    stacks = [stack for survey in surveys for stack in survey.stacks]
    ways = []
    for pooled in _CHOICES:
        needs, culprit = max((step.needs(pooled), step.name) for step in steps)
        ways.append(
            Arrangement(pooled, [s for s in stacks if s.kind in pooled], needs, culprit, True)
        )
    needs, culprit = max((step.least, step.name) for step in steps)
    return [*ways, Arrangement(_CHOICES[0], stacks, needs, culprit, False)]
