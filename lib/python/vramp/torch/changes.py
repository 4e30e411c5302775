# SPDX-License-Identifier: MIT
"""Calls that change a whole module with paged weights: all of the change, or none.

They may be made on any child of a paged model, or on a parent that it knows nothing of, and
PyTorch has no hook that runs before the first change. So they are wrapped on `Module` itself.
"""

from __future__ import annotations

import contextlib
import functools
import importlib.util
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NoReturn

import torch
from torch.nn import Module

from . import casting, fork, private, quantised
from .layout import Layout
from .operators import written_by
from .packed import PackedTensor, Packing, Recipe
from .paged import model_for, model_of
from .parts import named_tensors, named_weights, parts_of, views_in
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


def watch(models: Collection[Module]) -> None:
    _guard(private.APPLY, _apply)
    _guard("torch.nn:Module.load_state_dict", _load_state_dict)
    _watch_parametrisations()
    _guard("torch.nn:Module.compile", _expecting_graphs)
    if private.has_transformers():
        _guard("transformers:PreTrainedModel.resize_token_embeddings", _as_it_is)
        if private.has_diffusers():
            _watch_tokens()
    if importlib.util.find_spec("peft"):
        for path in {path for model in models for path in quantised.merges_into(model)}:
            with contextlib.suppress(ImportError):  # then nobody can merge with it either
                _guard(path, _quantising_anew)
    for path in private.fusions_of({type(part) for model in models for part in model.modules()}):
        _guard(path, _paging_what_is_added)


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


@functools.cache
def _watch_parametrisations() -> None:
    """They would swap a tensor that can be traced, which fails while a view of it lives."""

    def wrapper(real: Callable[..., Any]) -> Callable[..., Any]:
        return lambda old, new: old.set_(new) if isinstance(old, Wrapper) else real(old, new)

    private.wrap(private.SET_ORIGINAL, wrapper)


def _as_it_is(method: Any, *args: Any, **kwargs: Any) -> Any:
    return method(*args, **kwargs)


def _expecting_graphs(method: Any, module: Module, *args: Any, **kwargs: Any) -> Any:
    for model in {model_for(tensor) for _, tensor in _paged_in(module)}:
        if model:
            model.passes.has_compiled_parts |= model.module() not in set(module.modules())
        if model and not model.is_compiled:
            model.pager.expect_graphs(model)
    return method(module, *args, **kwargs)


def _quantising_anew(method: Any, module: Module, *args: Any, **kwargs: Any) -> None:
    """Each layer is paged again at once, or a merge would end with the whole model in memory."""
    method(module, *args, **kwargs)
    with quantised.prepared(module):
        pass


def _paging_what_is_added(method: Any, module: Module, *args: Any, **kwargs: Any) -> None:
    """Fused projections are copies of a large share of the model."""
    before = dict(module.named_parameters())
    method(module, *args, **kwargs)
    members = (
        Member.of.get(id(part)) for weight in before.values() for _, part in parts_of(weight)
    )
    if model := next(filter(None, map(model_of, filter(None, members))), None):
        model.take_in(*(w for name, w in module.named_parameters() if w is not before.get(name)))


class _AssigningCopies(torch.overrides.TorchFunctionMode):
    """A weight that streams has no memory for a plain tensor's `.data` to share."""

    def __torch_function__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if func == private.TENSOR_DATA.__set__ and isinstance(args[1], Wrapper):
            args = args[0], args[1].detach().clone()
        return func(*args, **kwargs or {})


@functools.cache
def _watch_tokens() -> None:
    """To unload a textual inversion, diffusers makes a new table over a slice of the old one."""

    def wrapper(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            with contextlib.ExitStack() as stack:
                for each in (*vars(args[0]).values(), *args, *kwargs.values()):
                    if isinstance(each, Module):
                        stack.enter_context(_paging_what_replaces(each))
                with _AssigningCopies():
                    return method(*args, **kwargs)

        return call

    private.wrap("diffusers.loaders:TextualInversionLoaderMixin.unload_textual_inversion", wrapper)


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
                    model.loose += [part for _, part in parts_of(local_part(tensor))]
                    model.is_stale = True
    before.clear()
    for pager in pagers:
        pager.settle()


class _Refusal(RuntimeError):
    pass


class _Probe(Wrapper):
    """A conversion that has nothing to do returns its argument, and runs no operator."""

    label: str
    can_be_cast = False

    def refuse(self, change: str) -> NoReturn:
        raise _Refusal(
            f"{self.label} is paged as {self.dtype} on {self.device}, and cannot {change}: "
            "make that change before paging. Nothing was changed"
        )

    def is_only_cast_by(
        self, dtype: Any = None, device: Any = None, memory_format: Any = None, **_: Any
    ) -> bool:
        is_there = device in (None, self.device, torch.device(self.device.type))
        is_in_order = memory_format in (None, torch.preserve_format) or (
            torch.empty_like(self._meta, memory_format=memory_format).stride() == self.stride()
        )
        return is_there and is_in_order and dtype is not None and dtype.is_floating_point

    def share_memory_(self) -> _Probe:
        return self if self.is_cuda else self.refuse("move to shared memory")

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> _Probe:
        kwargs = kwargs or {}
        probe = next(leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, cls))
        if not (func is private.COPY and probe.can_be_cast and probe.is_only_cast_by(**kwargs)):
            wanted = [kwargs[k] for k in ("dtype", "device", "memory_format") if kwargs.get(k)]
            probe.refuse(f"go through {func}({', '.join(map(str, wanted))})")
        result = cls.like(casting.meta_as(probe, kwargs["dtype"]), probe.device)
        result.label = probe.label
        return result


def _type_after(fn: Conversion, name: str, tensor: torch.Tensor, can_be_cast: bool) -> torch.dtype:
    """Refuses any other change, which would copy the weight outside the budget."""
    local = local_part(tensor)
    probe = _Probe.like(casting.meta_as(local, local.dtype), local.device)
    probe.label, probe.can_be_cast = name, can_be_cast
    if not isinstance(result := fn(probe), _Probe):
        probe.refuse("be replaced")
    return result.dtype


def _casts(
    module: Module, fn: Conversion, recurse: bool
) -> Iterator[tuple[torch.Tensor, torch.dtype]]:
    for prefix, owner in module.named_modules() if recurse else [("", module)]:
        has_views = bool(views_in(owner))  # which would keep their type
        for name, weight in named_weights(owner, recurse=False):
            if not is_paged(weight):
                continue
            can_be_cast = casting.can_be_cast(weight) and not has_views
            try:
                dtype = _type_after(fn, f"{prefix}.{name}".lstrip("."), weight, can_be_cast)
            except _Refusal as refusal:
                if isinstance(weight, torch.nn.Parameter):
                    raise RuntimeError(*refusal.args) from None
                continue  # a buffer is converted, and then paged again
            if dtype != weight.dtype:
                yield weight, dtype


def _apply(method: Any, module: Module, fn: Conversion, recurse: bool = True) -> Module:
    with torch.inference_mode(False):
        casting.cast(_casts(module, fn, recurse))
    private.outdate_guards(module)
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
