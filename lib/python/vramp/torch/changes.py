# SPDX-License-Identifier: MIT
"""Calls that change a whole module with paged weights: all of the change, or none.

They may be made on any child of a paged model, or on a parent that it knows nothing of, and
PyTorch has no hook that runs before the first change. So they are wrapped on `Module` itself.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

import torch
from torch.nn import Module

from . import fork, private
from .layout import Layout
from .operators import written_by
from .packed import PackedTensor, Packing, Recipe
from .parts import named_tensors, named_weights, parts_of
from .private import local_part, tree_leaves
from .resident import Member, is_paged
from .tensor import PagedTensor, Wrapper
from .weight import Weight

Conversion = Callable[[torch.Tensor], torch.Tensor]


def _paged_in(module: Module, recurse: bool = True) -> Iterator[tuple[str, torch.Tensor]]:
    for name, tensor in named_tensors(module, recurse):
        if type(local_part(tensor)) is fork.Orphan:
            fork.refuse()
        if is_paged(tensor):
            yield name, tensor


def watch() -> None:
    _guard(private.APPLY, _apply)
    _guard("torch.nn:Module.load_state_dict", _load_state_dict)
    if private.has_transformers():
        _guard("transformers:PreTrainedModel.resize_token_embeddings", _as_it_is)


@functools.cache
def _guard(path: str, guard: Callable[..., Any]) -> None:
    def wrapper(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(module: Module, *args: Any, **kwargs: Any) -> Any:
            if next(_paged_in(module), None) is None:
                return method(module, *args, **kwargs)
            with _paging_what_replaces(module):
                return guard(method, module, *args, **kwargs)

        return call

    private.wrap(path, wrapper)


def _as_it_is(method: Any, *args: Any, **kwargs: Any) -> Any:
    return method(*args, **kwargs)


@contextlib.contextmanager
def _paging_what_replaces(module: Module) -> Iterator[None]:
    """A tensor that takes a paged weight's name takes its place in the budget too."""
    before = {
        name: Member.of.get(id(local_part(next(parts_of(weight))[1])))
        for name, weight in named_weights(module)
        if is_paged(weight)
    }
    yield
    pagers = set()
    for name, tensor in named_weights(module):
        if (member := before.get(name)) and not is_paged(tensor):
            pagers.add(member.weight.pager)
            for model in member.weight.pager.models:
                if member in model.members and member.tensor is not local_part(tensor):
                    model.loose.append(local_part(tensor))
                    model.is_stale = True
    before.clear()
    for pager in pagers:
        pager.settle()


class _Probe(Wrapper):
    """A conversion that has nothing to do returns its argument, and runs no operator."""

    label: str

    def refuse(self, change: str) -> NoReturn:
        raise RuntimeError(
            f"{self.label} is paged as {self.dtype} on {self.device}, and cannot {change}: "
            "choose the type, the device and the layout before paging. Nothing was changed"
        )

    def share_memory_(self) -> _Probe:
        return self if self.is_cuda else self.refuse("move to shared memory")

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> NoReturn:
        wanted = [kwargs[k] for k in ("dtype", "device", "memory_format") if (kwargs or {}).get(k)]
        probe = next(leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, cls))
        probe.refuse(f"go through {func}({', '.join(map(str, wanted))})")


def _apply(method: Any, module: Module, fn: Conversion, recurse: bool = True) -> Module:
    """Converting a paged weight would copy it, outside the budget."""
    with torch.inference_mode(False):
        for name, parameter in named_weights(module, recurse):
            if not (isinstance(parameter, torch.nn.Parameter) and is_paged(parameter)):
                continue  # a buffer is converted, and then paged again
            local = local_part(parameter)
            meta = torch.empty_strided(
                local.shape, local.stride(), dtype=local.dtype, device="meta"
            )
            probe = _Probe.like(meta, local.device)
            probe.label = name
            if fn(probe) is not probe:
                probe.refuse("be replaced")
    # PyTorch may replace even a parameter that stays as it is, so it is shown only the others.
    parameters = private.parameters_of(module)
    others = {name: p for name, p in parameters.items() if p is None or not is_paged(p)}
    method(private.stand_in(module, Module, others), fn, recurse)
    parameters.update(others)
    return module


class _Journal(private.DispatchMode):  # type: ignore[misc]
    """Keeps what each write replaces: a weight's source, or else a copy on the host."""

    def __init__(self) -> None:
        super().__init__()
        self.entries: list[tuple[torch.Tensor, torch.Tensor]] = []
        self.packings: dict[Packing, tuple[Recipe, Any]] = {}
        self.sources: dict[Weight, Layout] = {}

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        for written in tree_leaves(written_by(func, args, kwargs or {})):
            if isinstance(written, PackedTensor) and not (packing := written._packing).writes:
                self.packings.setdefault(packing, (packing.recipe, packing.parts))
            elif isinstance(written, torch.Tensor):
                for _, part in parts_of(local_part(written)):
                    self._note(part)
        return func(*args, **kwargs or {})

    def _note(self, tensor: torch.Tensor) -> None:
        if isinstance(tensor, PagedTensor) and not tensor._weight.memory:
            self.sources.setdefault(tensor._weight, tensor._weight.source)
        elif not tensor.is_meta:
            self.entries.append((tensor, tensor.detach().to("cpu", copy=True)))

    @torch.inference_mode()
    def undo(self) -> None:
        for packing, (recipe, parts) in self.packings.items():
            packing.recipe, packing.parts, packing.writes = recipe, parts, 0
        for weight, source in self.sources.items():
            if weight.source is not source:
                weight.set_source(source)
        while self.entries:
            tensor, old = self.entries.pop()
            if tensor.shape != old.shape:
                tensor.resize_(old.shape)
            tensor.copy_(old)


def _load_state_dict(
    method: Any,
    module: Module,
    state_dict: Mapping[str, Any],
    strict: bool = True,
    assign: bool = False,
) -> Any:
    """Hooks may rename and reshape anything, so only the load itself shows whether it succeeds."""
    if assign and torch.__future__.get_swap_module_params_on_conversion():
        raise RuntimeError(
            "load_state_dict(assign=True) on a paged model could not be undone if it failed: call "
            "torch.__future__.set_swap_module_params_on_conversion(False) first"
        )
    tables: list[Any] = [
        of(m) for m in module.modules() for of in (private.parameters_of, private.buffers_of)
    ]
    before, journal = [dict(table.items()) for table in tables], _Journal()
    try:
        with journal:
            return method(module, state_dict, strict, assign)
    except BaseException:
        journal.undo()
        for table, old in zip(tables, before, strict=True):
            for name, tensor in old.items():
                table[name] = tensor
        raise
