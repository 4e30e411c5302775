# SPDX-License-Identifier: MIT
"""A paged weight as PyTorch sees it: a tensor with no memory, which each operator borrows.

The work happens in the dispatcher, below autograd. So it does not matter which module reads a
weight, a view of one holds nothing, and backward pages in what forward saved.
"""

from __future__ import annotations

import enum
import functools
from typing import TYPE_CHECKING, Any, TypeVar

import torch

from .. import _native
from .._library import letting_go
from ..page import DTYPES

if TYPE_CHECKING:
    from .pager import Pager

aten = torch.ops.aten
Keys = torch._C.DispatchKey
Self = TypeVar("Self", bound="Wrapper")

TENSOR_DATA = vars(torch._C.TensorBase)["data"]
_DL_TYPES = {getattr(torch, name): DTYPES[name] for name in DTYPES if "float8" not in name}


def tensor_at(
    owner: object,
    address: int,
    device: tuple[int, int],
    dtype: torch.dtype,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
) -> torch.Tensor:
    """Memory that is not PyTorch's own. `owner` lives as long as the tensor or any view of it."""
    known = _DL_TYPES.get(dtype)
    kind = known or DTYPES[f"int{8 * dtype.itemsize}"]
    capsule = _native.capsule(owner, address, device, kind, shape, strides, False)
    tensor: torch.Tensor = torch._C._from_dlpack(capsule)
    return tensor if known else tensor.view(dtype)


class Wrapper(torch.Tensor):
    """Has a shape, a type and a device, but no memory."""

    _meta: torch.Tensor

    # Modules leave their fused paths if they see one, and then round differently.
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @classmethod
    def like(cls: type[Self], meta: torch.Tensor, device: torch.device) -> Self:
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, meta.shape, meta.stride(), meta.storage_offset(), dtype=meta.dtype, device=device
        )
        tensor._meta = meta
        return tensor

    @property
    def data(self) -> torch.Tensor:
        data: torch.Tensor = TENSOR_DATA.__get__(self)
        return data

    @data.setter
    def data(self, value: torch.Tensor) -> None:
        self._become(value)

    def _become(self, value: torch.Tensor) -> None:
        # PyTorch would take the new memory, and operators would go on reading the old page.
        raise RuntimeError("a paged weight is read-only: assign a new Parameter, not its .data")

    def __repr__(self) -> str:  # type: ignore[override]
        return f"{type(self).__name__}({list(self.shape)}, {self.dtype}, {self.device})"


class Weight:
    """A page that holds one parameter. It is forgotten when the last tensor over it is gone."""

    def __init__(self, pager: Pager, name: str, key: int, packed: bytes, size: int) -> None:
        self.pager, self.name, self.key, self.packed = pager, name, key, packed
        self.size = size  # with padding


class PagedTensor(Wrapper):
    _weight: Weight

    @staticmethod
    def over(weight: Weight, meta: torch.Tensor) -> PagedTensor:
        if torch.is_inference_mode_enabled():
            # A view shares its base's version counter, which an inference tensor cannot.
            with torch.inference_mode(False):
                return PagedTensor.over(weight, meta)
        tensor = PagedTensor.like(meta, weight.pager.device)
        tensor._weight = weight
        # A kernel that goes around the dispatcher gets an error instead of a null pointer.
        torch._C._set_throw_on_mutable_data_ptr(tensor)
        return tensor

    def at(self, owner: object, page_address: int) -> torch.Tensor:
        """The plain tensor that this is while its page is held at that address."""
        meta = self._meta
        address = page_address + int(meta.storage_offset()) * meta.element_size()
        device = self._weight.pager.dlpack_device
        # A tuple lets go of its last item first: the hold ends before the page can be forgotten.
        owners = (self._weight, owner)
        return tensor_at(owners, address, device, meta.dtype, meta.shape, meta.stride())

    def _copy(self) -> torch.Tensor:
        copy = self.detach().clone()
        if isinstance(self, torch.nn.Parameter):
            return torch.nn.Parameter(copy, self.requires_grad)
        return copy

    def data_ptr(self) -> int:
        raise RuntimeError(
            f"{self._weight.name} is paged, so it has no address outside an operator: register "
            "the kernel with torch.library, or give it a clone() of the weight"
        )

    def tolist(self) -> Any:
        return self._copy().tolist()

    def numpy(self, *, force: bool = False) -> Any:
        return self._copy().numpy(force=force)

    def __deepcopy__(self, memo: object) -> torch.Tensor:
        return self._copy()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._copy().__reduce_ex__(protocol)

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kind, kwargs = _kind_of(func), kwargs or {}
        if kind is _Kind.VIEW and type(args[0]) is cls:
            weight, view = args[0]._weight, func(args[0]._meta, *args[1:], **kwargs)
            if isinstance(view, torch.Tensor):
                return cls.over(weight, view)
            return [cls.over(weight, part) for part in view]
        if kind is _Kind.COMPOSITE:
            # Inference mode skips the layer that splits these up. Their choice of kernels depends
            # on what autograd knows of the weight, so they must see it, not a bare tensor.
            with torch.overrides.enable_reentrant_dispatch():
                return func._op_dk(Keys.CompositeImplicitAutograd, *args, **kwargs)
        if kind is _Kind.WRITE and (written := _paged_in(written_by(func, args, kwargs))):
            raise RuntimeError(
                f"{written[0]._weight.name} is paged and read-only, but {func} would change it: "
                "freeze it with requires_grad_(False), or change it before it is paged"
            )
        return _run(func, args, kwargs)


class _Kind(enum.Enum):
    READ = enum.auto()
    WRITE = enum.auto()
    VIEW = enum.auto()
    COMPOSITE = enum.auto()


def is_plain_view(func: Any) -> bool:
    """Whether an operator changes only the shape, strides, offset or type."""
    return bool(func.is_view) and func not in (aten._conj.default, aten._neg_view.default)


@functools.cache
def _kind_of(func: Any) -> _Kind:
    has_kernel = func.has_kernel_for_dispatch_key
    own_kernels = (Keys.CPU, Keys.CUDA, Keys.CompositeExplicitAutograd)
    if func._schema.is_mutable:
        return _Kind.WRITE
    if has_kernel(Keys.CompositeImplicitAutograd) and not any(map(has_kernel, own_kernels)):
        native = torch._C._dispatch_has_kernel_for_dispatch_key
        if native(func.name(), Keys.CompositeImplicitAutograd):
            return _Kind.COMPOSITE
    return _Kind.VIEW if is_plain_view(func) and func.namespace == "aten" else _Kind.READ


def _paged_in(values: Any) -> list[PagedTensor]:
    found = []
    for value in values:
        if type(value) is PagedTensor:
            found.append(value)
        elif type(value) in (list, tuple):
            found += _paged_in(value)
    return found


def written_by(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    return [
        args[position] if position < len(args) else kwargs.get(argument.name)
        for position, argument in enumerate(func._schema.arguments)
        if argument.alias_info and argument.alias_info.is_write
    ]


@letting_go
def _run(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The leases end with the plain tensors, after the operator's kernels are queued."""
    values = (*args, *kwargs.values())
    steps: dict[Pager, dict[Weight, None]] = {}
    for tensor in _paged_in(values):
        steps.setdefault(tensor._weight.pager, {})[tensor._weight] = None
    places: dict[Weight, tuple[object, int]] = {}
    for pager, weights in steps.items():
        places.update(pager.hold(tuple(weights)))
    plain = _lend(values, places)
    if not kwargs:
        return func(*plain)
    return func(*plain[: len(args)], **dict(zip(kwargs, plain[len(args) :], strict=True)))


def _lend(values: Any, places: dict[Weight, tuple[object, int]]) -> list[Any]:
    plain = list(values)
    for position, value in enumerate(values):
        if type(value) is PagedTensor:
            plain[position] = value.at(*places[value._weight])
        elif type(value) in (list, tuple):
            plain[position] = _lend(value, places)
    return plain
