# SPDX-License-Identifier: MIT
"""Saving a paged model with code that was written for tensors with addresses."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
import re
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any, ClassVar, NoReturn

import torch
from torch.nn import Module, Parameter

from ..device import available_memory
from . import handles, private
from .deferred import Deferred, compute_all
from .packed import PackedTensor, Packing
from .parts import named_tensors
from .quantised import FORMS
from .resident import Member, is_paged
from .tensor import PagedTensor, Unloaded, nominal_address
from .weight import Weight

# transformers' own is 50 GB, which is all of most models that are paged.
_LARGEST_SHARD = 5 * 10**9
_SHARD_NUMBER = re.compile(r"-\d{5}-of-\d{5}(?=\.safetensors$)")


class _Thread(threading.local):
    depth = 0


_thread = _Thread()


class _Snapshot:
    """A weight's bytes, for as long as a tensor that was asked for its address lives."""

    of: ClassVar[MutableMapping[object, weakref.ref[_Snapshot]]] = weakref.WeakKeyDictionary()

    def __init__(self, owner: object, version: object, data: torch.Tensor) -> None:
        self.version, self.data = version, data
        self.of[owner] = weakref.ref(self)


class _Saved(Unloaded):
    """An entry of a state dict, or a view of one.

    Savers tell shared tensors by their storages' addresses, and read through `data_ptr()`.
    """

    @property
    def __tensor_flatten__(self) -> NoReturn:
        raise AttributeError("savers would take the size of its handle for its own")

    def _origin(self) -> tuple[object, object, int]:
        """What its views share, an object that a write replaces, and the bytes of the whole."""
        raise NotImplementedError

    def _read(self) -> torch.Tensor:
        raise NotImplementedError

    def _memory(self) -> tuple[object, int] | None:
        owner, version, _ = self._origin()
        snapshot = _Snapshot.of.get(owner, lambda: None)()
        is_current = snapshot and snapshot.version is version
        return (snapshot, snapshot.data.data_ptr()) if snapshot and is_current else None

    def data_ptr(self) -> int:
        if not self.is_cpu:  # copies of all weights would not fit there
            return self._address_for(sys._getframe(1))
        if not (place := self._memory()):
            snapshot = _Snapshot(*self._origin()[:2], self._read())
            place = snapshot, snapshot.data.data_ptr()
        self._place = place
        return place[1] + int(self.storage_offset()) * self.element_size()

    def __reduce_ex__(self, protocol: Any) -> Any:
        """As a tensor on the host, since the pickler keeps them all until it ends."""
        return self.detach().to("cpu", copy=True).__reduce_ex__(protocol)

    def untyped_storage(self) -> Any:
        storage, place, (owner, _, size) = super().untyped_storage(), self._memory(), self._origin()
        address = place[1] if place else nominal_address(owner)
        vars(storage).update(data_ptr=address.__int__, nbytes=size.__int__)
        return storage


class SavedTensor(_Saved, PagedTensor):
    def _origin(self) -> tuple[object, object, int]:
        return self._weight, self._weight.source, self._weight.nbytes

    def _read(self) -> torch.Tensor:
        return self._weight.read(0, self._weight.nbytes)

    def _memory(self) -> tuple[object, int] | None:
        return self._weight.memory or super()._memory()


class SavedValues(_Saved, PackedTensor):
    def _origin(self) -> tuple[object, object, int]:
        return self._packing, self._packing.writes, self._recipe.meta.nbytes

    def _read(self) -> torch.Tensor:
        return self.viewed_as(self._recipe.meta).to("cpu", copy=True)


def watch() -> None:
    _watch_modules()
    if private.has_transformers() or private.has_diffusers():
        _watch_sizes()
    if private.has_transformers():
        _watch_saver("transformers:PreTrainedModel.save_pretrained", _as_transformers)
    if private.has_diffusers():
        _watch_saver("diffusers:ModelMixin.save_pretrained", _as_diffusers)


@functools.cache
def _watch_sizes() -> None:
    """The hub's library shards by size, and for a parameter's it asks for that of its handle."""

    def wrapper(real: Callable[[torch.Tensor], int]) -> Callable[[torch.Tensor], int]:
        def size(tensor: torch.Tensor) -> int:
            owner = handles.find_owner(tensor) if type(tensor) is torch.Tensor else None
            if isinstance(owner, Packing):
                return owner.recipe.meta.nbytes
            return owner.nbytes if isinstance(owner, Weight) else real(tensor)

        return size

    private.wrap(private.STORAGE_SIZE, wrapper)


@functools.cache
def _watch_modules() -> None:
    kinds: dict[type, Any] = {PagedTensor: SavedTensor, PackedTensor: SavedValues}

    def wrapper(method: Callable[..., Any]) -> Callable[..., Any]:
        def state_dict(module: Module, *args: Any, **kwargs: Any) -> Any:
            depth = _thread.depth
            try:
                _thread.depth = depth + 1  # it calls itself for each child
                state = method(module, *args, **kwargs)
            finally:
                _thread.depth = depth
            if not (depth or kwargs.get("keep_vars") or any(args[2:])) and isinstance(state, dict):
                for entry in state.values():
                    if (kind := kinds.get(type(entry))) and not isinstance(entry, Parameter):
                        entry.__class__ = kind
            return state

        return state_dict

    private.wrap("torch.nn:Module.state_dict", wrapper)


@functools.cache
def _watch_saver(path: str, steer: Callable[[Module, Any], Any]) -> None:
    def wrapper(method: Callable[..., Any]) -> Callable[..., Any]:
        def save_pretrained(model: Module, *args: Any, **kwargs: Any) -> Any:
            if not any(is_paged(tensor) for _, tensor in named_tensors(model)):
                return method(model, *args, **kwargs)
            call = inspect.signature(method).bind(model, *args, **kwargs)
            call.arguments.setdefault("max_shard_size", _shard_bytes(model))
            written: list[str] = []
            write = functools.partial(_write_shard, written)
            with steer(model, write), torch.inference_mode(False):
                result = method(*call.args, **call.kwargs)
            for first in written[:1]:
                # An earlier save's single file would be loaded in place of these shards.
                single = _SHARD_NUMBER.sub("", first)
                with contextlib.suppress(FileNotFoundError):
                    os.remove(single if single != first else f"{single}.index.json")
            return result

        return save_pretrained

    private.wrap(path, wrapper)


@contextlib.contextmanager
def _as_transformers(model: Module, write: Any) -> Iterator[None]:
    form = FORMS.get(getattr(model, "quantization_method", ""))
    with (
        form.saving(model) if form else contextlib.nullcontext(),
        private.replacing({private.DROP_TIED: _defer_and_drop, private.WRITE_SHARD: write}),
    ):
        yield


def _as_diffusers(model: Module, write: Any) -> Any:
    """Its state dict outlives each shard, and would keep a copy of every weight that was read."""

    def write_shard(real: Any, shard: dict[str, Any], path: str, **options: Any) -> None:
        write(real, _deferred(model, shard), path, **options)

    return private.replacing({"safetensors.torch:save_file": write_shard})


def _shard_bytes(model: Module) -> int:
    """On the host, an automatic budget first makes way for a weight and its converted copy."""
    members = (Member.of.get(id(tensor)) for _, tensor in named_tensors(model))
    weights = [member.weight for member in members if member]
    for pager in {weight.pager for weight in weights}:
        if pager.auto and pager.device.type == "cpu":
            pager.auto.keep_free(3 * max(weight.size for weight in weights), is_owed=False)
    return min(available_memory() // 4, _LARGEST_SHARD)


def _defer_and_drop(drop: Any, state: dict[str, Any], model: Module) -> Any:
    return drop(_deferred(model, state), model)


def _deferred(model: Module, state: dict[str, Any]) -> dict[str, Any]:
    """transformers undoes its conversions for the whole model before it writes the first shard."""
    members = (Member.of.get(id(tensor)) for _, tensor in named_tensors(model))
    pinned = {m.weight.pin.address: m.weight for m in members if m and m.weight.pin}
    wholes: dict[tuple[Weight, torch.dtype], torch.Tensor] = {}
    result = dict(state)
    expansions: dict[int, torch.Tensor] = {}
    for name, tensor in state.items():
        if isinstance(tensor, PackedTensor):
            recipe, values = tensor._recipe, tensor.viewed_as(tensor._recipe.meta)
            later = Deferred.computed(recipe.meta, functools.partial(values.to, "cpu", copy=True))
            result[name] = recipe.view_in(
                expansions.setdefault(id(tensor._packing), later), tensor._meta
            )
            continue
        if isinstance(tensor, PagedTensor):
            weight: Weight | None = tensor._weight
        elif type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided:
            weight = pinned.get(tensor.untyped_storage().data_ptr())
        else:
            continue
        if weight and tensor.numel() and not (tensor.is_conj() or tensor.is_neg()):
            if (weight, tensor.dtype) not in wholes:
                meta = torch.empty(weight.nbytes, dtype=torch.uint8, device="meta").view(
                    tensor.dtype
                )
                read = functools.partial(_read, weight, meta)
                wholes[weight, tensor.dtype] = Deferred.computed(meta, read)
            whole = wholes[weight, tensor.dtype]
            result[name] = whole.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
    return result


def _read(weight: Weight, meta: torch.Tensor) -> torch.Tensor:
    if memory := weight.memory:
        return PagedTensor.over(weight, meta).at(*memory).cpu()
    return weight.read(0, weight.nbytes).view(meta.dtype)


def _write_shard(
    written: list[str], write: Any, shard: dict[str, Any], path: str, **options: Any
) -> None:
    """Under another name first, since the model may be paged from the file that it replaces."""
    unfinished = f"{path}.{os.getpid()}.part"
    try:
        write(compute_all(shard), unfinished, **options)
        os.replace(unfinished, path)
        written.append(path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(unfinished)
