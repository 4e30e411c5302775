# SPDX-License-Identifier: MIT
"""`to()` and `load_state_dict()` on a module with paged parameters: all of the change, or none.

They may be called on any child of a paged model, or on a parent that it knows nothing of, and
PyTorch has no hook that runs before the first change. So they are wrapped on `Module` itself.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

import torch
from torch.nn import Module
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from . import fork
from .resident import Member
from .tensor import PagedTensor, Wrapper, local_part, written_by

Conversion = Callable[[torch.Tensor], torch.Tensor]


def is_paged(parameter: torch.Tensor | None) -> bool:
    """Whether its memory is a cache's, resident or not."""
    if parameter is None:
        return False
    tensor = local_part(parameter)
    if type(tensor) is fork.Orphan:
        fork.refuse()
    member = Member.of.get(id(tensor))
    return type(tensor) is PagedTensor or (member is not None and member.is_intact)


def _paged_in(module: Module, recurse: bool = True) -> Iterator[tuple[str, torch.Tensor]]:
    return ((n, p) for n, p in Module.named_parameters(module, recurse=recurse) if is_paged(p))


@functools.cache
def watch() -> None:
    for name, guard in (("_apply", _apply), ("load_state_dict", _load_state_dict)):
        setattr(Module, name, _guarded(getattr(Module, name), guard))


def _guarded(method: Callable[..., Any], guard: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(module: Module, *args: Any, **kwargs: Any) -> Any:
        if next(_paged_in(module), None) is None:
            return method(module, *args, **kwargs)
        return guard(method, module, *args, **kwargs)

    return call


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
        for name, parameter in _paged_in(module, recurse):
            local = local_part(parameter)
            meta = torch.empty_strided(
                local.shape, local.stride(), dtype=local.dtype, device="meta"
            )
            probe = _Probe.like(meta, local.device)
            probe.label = name
            if fn(probe) is not probe:
                probe.refuse("be replaced")
    # PyTorch may replace even a parameter that stays as it is, so it is shown only the others.
    others = {name: p for name, p in module._parameters.items() if not is_paged(p)}
    stand_in = object.__new__(Module)
    vars(stand_in).update(vars(module), _parameters=others)
    method(stand_in, fn, recurse)
    module._parameters.update(others)
    return module


class _Journal(TorchDispatchMode):
    """Keeps on the host what each write replaces."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.entries: list[tuple[torch.Tensor, torch.Tensor]] = []

    def __torch_dispatch__(
        self, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        for written in tree_leaves(written_by(func, args, kwargs or {})):
            tensor = local_part(written)
            if isinstance(tensor, torch.Tensor) and not (
                isinstance(tensor, Wrapper) or tensor.is_meta
            ):
                self.entries.append((tensor, tensor.detach().to("cpu", copy=True)))
        return func(*args, **kwargs or {})

    @torch.inference_mode()
    def undo(self) -> None:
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
    tables: list[Any] = [t for m in module.modules() for t in (m._parameters, m._buffers)]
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
