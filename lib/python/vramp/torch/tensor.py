# SPDX-License-Identifier: MIT
"""A paged weight as PyTorch sees it: a tensor with no memory, whose page each operator leases.

The work happens in the dispatcher, below autograd. So it does not matter which module reads a
weight, a view of one holds nothing, and backward pages in what forward saved.
"""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import torch
from torch.utils._pytree import tree_map_only

from .. import _native
from .._library import letting_go
from ..page import DTYPES

if TYPE_CHECKING:
    from .pager import Pager
    from .pin import Pin

aten = torch.ops.aten
Keys = torch._C.DispatchKey
Self = TypeVar("Self", bound="Wrapper")
Tensor = TypeVar("Tensor", bound=torch.Tensor)

TENSOR_DATA = vars(torch._C.TensorBase)["data"]
_FIRST = operator.itemgetter(0)
_NORMALISE = ("native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm")
_KEEP_STATISTICS = (
    *_NORMALISE,
    "batch_norm_update_stats",
    "batch_norm_gather_stats",
    "batch_norm_gather_stats_with_counts",
)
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


def local_part(parameter: torch.Tensor) -> torch.Tensor:
    """This rank's part of a DTensor, or all of any other."""
    return getattr(parameter, "_local_tensor", parameter)


def _signed_like(meta: torch.Tensor, tensor: Tensor) -> Tensor:
    """Passes on the marks of a lazy conjugate or negative."""
    if meta.is_conj() or meta.is_neg():
        torch._C._set_conj(tensor, meta.is_conj())
        torch._C._set_neg(tensor, meta.is_neg())
    return tensor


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
        return _signed_like(meta, tensor)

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


class Definition:
    """A page stays defined for as long as this lives."""


class Weight:
    """A page that holds one parameter. It is forgotten when the last tensor over it is gone."""

    def __init__(self, pager: Pager, name: str, key: int, packed: bytes, size: int) -> None:
        self.pager, self.name, self.key, self.packed = pager, name, key, packed
        self.size = size  # with padding
        self.no_address = (
            f"{name} is paged, so it has no address outside an operator: register the kernel with "
            "torch.library, or use a clone() of the weight"
        )
        self.definition = Definition()
        self.pin: Pin | None = None  # for as long as the page may differ from its source
        self.copy: torch.Tensor | None = None  # read in place of the page; see arrays.py
        self.array_owner: Callable[[], object] = lambda: None  # gives None while it has no array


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
        storage = tensor.untyped_storage()._cdata
        torch._C._set_storage_data_ptr_access_error_msg(storage, weight.no_address)
        return tensor

    def at(self, owner: object, page_address: int) -> torch.Tensor:
        """The plain tensor that this is while its page is held at that address."""
        meta = self._meta
        address = page_address + int(meta.storage_offset()) * meta.element_size()
        device = self._weight.pager.dlpack_device
        # A tuple lets go of its last item first: the hold ends before the page can be forgotten.
        owners = (self._weight, owner)
        plain = tensor_at(owners, address, device, meta.dtype, meta.shape, meta.stride())
        return _signed_like(meta, plain)

    def _as_its_kind(self, tensor: torch.Tensor) -> torch.Tensor:
        is_parameter = isinstance(self, torch.nn.Parameter)
        return torch.nn.Parameter(tensor, self.requires_grad) if is_parameter else tensor

    def _copy(self) -> torch.Tensor:
        return self._as_its_kind(self.detach().clone())

    def tolist(self) -> Any:
        return self._copy().tolist()

    def numpy(self, *, force: bool = False) -> Any:
        if not self.is_cpu:
            return self._copy().numpy(force=force)
        plain = self.at(*self._weight.pager.place_for_array(self._weight))
        return plain.requires_grad_(self.requires_grad).numpy(force=force)

    def __copy__(self) -> torch.Tensor:
        return self._as_its_kind(self.detach())

    def __deepcopy__(self, memo: object) -> torch.Tensor:
        return self._copy()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._copy().__reduce_ex__(protocol)

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        kind, kwargs = _kind_of(func), kwargs or {}
        if kind == "view" and type(args[0]) is cls:
            weight, view = args[0]._weight, func(args[0]._meta, *args[1:], **kwargs)
            if isinstance(view, torch.Tensor):
                return cls.over(weight, view)
            return [cls.over(weight, part) for part in view]
        if kind == "composite":
            # Inference mode skips the layer that splits these up. Their choice of kernels depends
            # on what autograd knows of the weight, so they must see it, not a bare tensor.
            with torch.overrides.enable_reentrant_dispatch():
                return func._op_dk(Keys.CompositeImplicitAutograd, *args, **kwargs)
        if kind == "write" and (written := _paged_in(written_by(func, args, kwargs))):
            raise RuntimeError(
                f"{written[0]._weight.name} is paged and read-only, but {func} would change it: "
                "freeze it with requires_grad_(False), or change it before it is paged"
            )
        return _run(func, args, kwargs)


def _can_share_data(tensor: torch.Tensor, source: torch.Tensor) -> Any:
    """`plain.data = paged` would give up the plain tensor's values for memory that is not there."""
    if PagedTensor in (type(tensor), type(source)):
        return False
    return _SHARES_DATA._op_dk(Keys.CompositeImplicitAutograd, tensor, source)


# The operator is split up before __torch_dispatch__. Only tensors that have one carry this key.
_SHARES_DATA = aten._has_compatible_shallow_copy_type.default
_LIBRARY = torch.library.Library("aten", "IMPL")
_LIBRARY.impl(_SHARES_DATA, _can_share_data, "PythonTLSSnapshot")


@functools.cache
def _kind_of(func: Any) -> Literal["read", "write", "view", "composite"]:
    has_kernel = func.has_kernel_for_dispatch_key
    own_kernels = (Keys.CPU, Keys.CUDA, Keys.CompositeExplicitAutograd)
    if _written_arguments(func):
        return "write"
    if has_kernel(Keys.CompositeImplicitAutograd) and not any(map(has_kernel, own_kernels)):
        native = torch._C._dispatch_has_kernel_for_dispatch_key
        if native(func.name(), Keys.CompositeImplicitAutograd):
            return "composite"
    return "view" if func.is_view and func.namespace == "aten" else "read"


def _paged_in(values: Any) -> list[PagedTensor]:
    found = []
    for value in values:
        if type(value) is PagedTensor:
            found.append(value)
        elif type(value) in (list, tuple):
            found += _paged_in(value)
    return found


@functools.cache
def _written_arguments(func: Any) -> list[tuple[int, str]]:
    """Those that the schema marks, and those that PyTorch's schemas are known to leave out."""
    name = func.overloadpacket.__name__
    return [
        (position, argument.name)
        for position, argument in enumerate(func._schema.arguments)
        if (argument.alias_info and argument.alias_info.is_write)
        or (func.namespace == "c10d" and name.endswith("_") and position == 0)
        or (name in _KEEP_STATISTICS and argument.name in ("running_mean", "running_var"))
        or (name in ("set_", "set_data") and argument.name in ("source", "new_data"))
    ]


def written_by(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    if func.overloadpacket.__name__ in _NORMALISE and not args[5]:  # its `training`
        return []
    return [
        args[position] if position < len(args) else kwargs.get(name)
        for position, name in _written_arguments(func)
    ]


@letting_go
def _run(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The leases end with the plain tensors, after the operator's kernels are queued."""
    steps: dict[Pager, dict[Weight, None]] = {}
    for tensor in _paged_in((*args, *kwargs.values())):
        steps.setdefault(tensor._weight.pager, {})[tensor._weight] = None
    places: dict[Weight, tuple[object, int]] = {}
    for pager, weights in steps.items():
        places.update(pager.hold(tuple(weights)))
    holds = list(map(_FIRST, places.values()))
    references = sum(map(sys.getrefcount, holds))
    result = func(
        *_to_plain(args, places),
        **kwargs and dict(zip(kwargs, _to_plain(kwargs.values(), places), strict=True)),
    )
    if sum(map(sys.getrefcount, holds)) == references:
        return result
    return tree_map_only(torch.Tensor, functools.partial(_to_paged, places), result)


def _to_paged(places: dict[Weight, tuple[object, int]], result: torch.Tensor) -> torch.Tensor:
    """Some operators return their argument's memory without saying so. A write there is lost."""
    if result.layout != torch.strided or result.is_nested:
        return result.clone()
    if type(result) is not torch.Tensor:
        return result
    for weight, (_, address) in places.items():
        offset, item = result.data_ptr() - address, result.element_size()
        if result.device == weight.pager.device and 0 <= offset < weight.size:
            page = torch.empty(weight.size // item, dtype=result.dtype, device="meta")
            meta = page.as_strided(result.shape, result.stride(), offset // item)
            return PagedTensor.over(weight, _signed_like(result, meta))
    return result


def _to_plain(values: Any, places: dict[Weight, tuple[object, int]]) -> list[Any]:
    plain = list(values)
    for position, value in enumerate(values):
        if type(value) is PagedTensor:
            plain[position] = value.at(*places[value._weight])
        elif type(value) in (list, tuple):
            plain[position] = _to_plain(value, places)
    return plain
