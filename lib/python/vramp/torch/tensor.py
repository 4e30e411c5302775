# SPDX-License-Identifier: MIT
"""A paged weight as PyTorch sees it: a tensor with no memory. dispatch.py runs its operators."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable, Iterable
from functools import cache, cached_property, lru_cache, partial
from types import FrameType
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import torch

from .. import _native
from ..page import DTYPES
from . import handles, private
from .private import HOOK_TABLES, TENSOR_DATA

if TYPE_CHECKING:
    from .weight import Weight

Self = TypeVar("Self", bound="Wrapper")
Paged = TypeVar("Paged", bound="PagedTensor")
Tensor = TypeVar("Tensor", bound=torch.Tensor)

_OF_A_WRAPPER = ("_weight", "_meta", "_place", "_packing", "_storage", "_view", "_handle")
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
    tensor: torch.Tensor = private.from_dlpack(capsule)
    return tensor if known else tensor.view(dtype)


def view_at(meta: torch.Tensor, owner: object, base: int, device: tuple[int, int]) -> torch.Tensor:
    address = base + int(meta.storage_offset()) * meta.element_size()
    plain = tensor_at(owner, address, device, meta.dtype, meta.shape, meta.stride())
    return signed_like(meta, plain)


@lru_cache(256)
@torch.inference_mode(False)
def meta_tensor(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    """Shared, so it must not be changed."""
    return torch.empty(shape, dtype=dtype, device="meta")


def signed_like(meta: torch.Tensor, tensor: Tensor) -> Tensor:
    """Passes on the marks of a lazy conjugate or negative."""
    if meta.is_conj() or meta.is_neg():
        private.set_conj(tensor, meta.is_conj())
        private.set_neg(tensor, meta.is_neg())
    return tensor


class Wrapper(torch.Tensor):
    """Has a shape, a type and a device, but no memory."""

    _meta: torch.Tensor
    is_traced = False  # see tracing.py
    goes_first: ClassVar[bool] = False  # in an operator that has wrappers of other classes

    # Modules leave their fused paths if they see one, and then round differently.
    __torch_function__ = private.NO_TORCH_FUNCTION

    @classmethod
    def like(cls: type[Self], meta: torch.Tensor, device: torch.device) -> Self:
        tensor: Self = private.make_wrapper(
            cls, meta.shape, meta.stride(), meta.storage_offset(), dtype=meta.dtype, device=device
        )
        tensor._meta = meta
        return signed_like(meta, tensor)

    @property
    def data(self) -> torch.Tensor:
        self._end_the_graph()
        data: torch.Tensor = TENSOR_DATA.__get__(self)
        return data

    @data.setter
    def data(self, value: torch.Tensor) -> None:
        self._end_the_graph()
        self._become(value)

    def _end_the_graph(self) -> None:
        if self.is_traced:
            raise NotImplementedError("a paged weight's .data is there only outside a graph")

    def _become(self, value: torch.Tensor) -> None:
        """PyTorch would take the new memory, and operators would go on reading the old bytes."""
        raise NotImplementedError

    def __repr__(self) -> str:  # type: ignore[override]
        return f"{type(self).__name__}({list(self.shape)}, {self.dtype}, {self.device})"


class Unloaded(Wrapper):
    """A weight of a paged model, or a view of one. It has values only inside an operator."""

    address_in: ClassVar[Callable[[torch.Tensor, FrameType], int | None]]  # see pointers.py
    dispatch: ClassVar[Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]]
    # See tracing.py.
    dispatch_traced: ClassVar[Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]]
    __tensor_unflatten__: ClassVar[Callable[..., torch.Tensor]]

    @classmethod
    def __torch_dispatch__(  # type: ignore[override]
        cls, func: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        has_company = len(types) > 1 and not cls.goes_first
        if has_company and any(getattr(kind, "goes_first", False) for kind in types):
            return NotImplemented
        kwargs = kwargs or {}
        for first in args:
            if isinstance(first, Unloaded):
                break
        else:
            first = next(v for v in private.tree_leaves((args, kwargs)) if isinstance(v, Unloaded))
        return (Unloaded.dispatch_traced if first.is_traced else cls.dispatch)(func, args, kwargs)

    @cached_property
    def _handle(self) -> torch.Tensor:
        private.mark_as_static(self)
        return handles.handle_of(self._owner, self.device)

    @property
    def _owner(self) -> object:
        """What its views share."""
        raise NotImplementedError

    def __tensor_flatten__(self) -> tuple[list[str], tuple[torch.dtype, Any, bool]]:
        """What torch.compile sees of it, which is the same for any weight of its shape."""
        return ["_handle"], (self.dtype, self.storage_offset(), self._can_be_captured())

    def _can_be_captured(self) -> bool:
        """Whether a CUDA graph may read it. Expanding one may need the host."""
        return False

    def data_ptr(self) -> int:
        return self._address_for(sys._getframe(1))

    def _address_for(self, caller: FrameType) -> int:
        raise NotImplementedError

    @torch.inference_mode(False)
    def take_over(self, value: torch.Tensor) -> None:
        other = value.data
        if other.is_inference():  # which could not require a gradient
            form = other.storage_offset(), other.shape, other.stride()
            other = torch.empty(0, dtype=other.dtype, device=other.device).set_(
                other.untyped_storage(), *form
            )
        if isinstance(self, torch.nn.Parameter) and type(other) is torch.Tensor:
            other = private.make_subclass(torch.nn.Parameter, other)
        torch.clear_autocast_cache()  # a tensor that it refers to could not be swapped
        become(self, other)

    def set_(self, *args: Any, **kwargs: Any) -> torch.Tensor:
        """Parametrisations set a weight to itself."""
        if len(args) != 1 or not isinstance(args[0], torch.Tensor):
            return super().set_(*args, **kwargs)
        if args[0] is not self:
            self._become(args[0])
        return self

    def _as_its_kind(self, tensor: torch.Tensor) -> torch.Tensor:
        if kind := kind_of(self):
            made: torch.Tensor = private.make_subclass(torch.nn.Parameter, torch.empty(0), False)
            made.__class__ = kind
            become(made, tensor)
            vars(made).update({k: v for k, v in vars(self).items() if k not in _OF_A_WRAPPER})
            return made
        is_parameter = isinstance(self, torch.nn.Parameter)
        return torch.nn.Parameter(tensor, self.requires_grad) if is_parameter else tensor

    def _copy(self) -> torch.Tensor:
        return self._as_its_kind(self.detach().clone())

    def tolist(self) -> Any:
        return self._copy().tolist()

    def numpy(self, *, force: bool = False) -> Any:
        return self._copy().numpy(force=force)

    def __format__(self, specification: str) -> str:
        return (
            format(self.item(), specification)
            if self.dim() == 0
            else format(str(self), specification)
        )

    def __copy__(self) -> torch.Tensor:
        return self._as_its_kind(self.detach())

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        memo[id(self)] = made = self._copy()
        if kind_of(self):
            vars(made).update(copy.deepcopy(vars(made), memo))
        return made

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._copy().__reduce_ex__(protocol)


class PagedTensor(Unloaded):
    _weight: Weight

    @classmethod
    def over(cls: type[Paged], weight: Weight, meta: torch.Tensor) -> Paged:
        if torch.is_inference_mode_enabled():
            # A view shares its base's version counter, which an inference tensor cannot.
            with torch.inference_mode(False):
                return cls.over(weight, meta)
        tensor = cls.like(meta, weight.pager.device)
        tensor._weight = weight
        # A kernel that goes around the dispatcher gets an error instead of a null pointer.
        private.forbid_pointer(torch.Tensor.untyped_storage(tensor), weight.no_address)
        return tensor

    @property
    def _owner(self) -> Weight:
        return self._weight

    def _can_be_captured(self) -> bool:
        return self._weight.pager.replays.is_possible

    def at(self, owner: object, base: int) -> torch.Tensor:
        """The plain tensor that this is while its weight's first byte is at that address."""
        return view_at(self._meta, owner, base, self._weight.pager.dlpack_device)

    def _become(self, value: torch.Tensor) -> None:
        """It is the value's memory from now on. Its model pages that once nothing else has it."""
        is_alias = isinstance(value, PagedTensor) and value._weight is self._weight
        if not (is_alias and place_of(value) == place_of(self)):
            with (pager := self._weight.pager).locked():
                self.take_over(value)
                pager.settle()

    def _address_for(self, caller: FrameType) -> int:
        weight = self._weight
        if private.only_compares_addresses(caller.f_globals.get("__name__"), self.is_cpu):
            first = memory[1] if (memory := weight.memory) else nominal_address(weight)
            return first + int(self.storage_offset()) * self.element_size()
        if (address := Unloaded.address_in(self, caller)) is None:
            raise RuntimeError(weight.no_address)
        return address

    def numpy(self, *, force: bool = False) -> Any:
        if not self.is_cpu:
            return super().numpy(force=force)
        plain = self.at(*self._weight.pager.place_for_array(self._weight))
        return plain.requires_grad_(self.requires_grad).numpy(force=force)


def place_of(view: torch.Tensor) -> tuple[object, ...]:
    form = view.shape, view.stride(), view.storage_offset()
    return view.dtype, form, view.is_conj(), view.is_neg()


def no_address(name: str) -> str:
    return (
        f"{name} is paged, so it has no address but in an operator, or from data_ptr() in a "
        "module's call: register the kernel with torch.library, or use a clone() of the weight"
    )


def nominal_address(owner: object) -> int:
    """Tells storages apart that have no memory. No process can have memory there."""
    return 1 << 62 | id(owner)


def paged_in(values: Iterable[Any]) -> list[PagedTensor]:
    found = []
    for value in values:
        if isinstance(value, PagedTensor):
            found.append(value)
        elif type(value) in (list, tuple):
            found += paged_in(value)
    return found


def _replaced(values: Iterable[Any], others: dict[int, torch.Tensor]) -> list[Any]:
    result = []
    for value in values:  # a comprehension's closure would keep the leases in a traceback
        is_list = type(value) in (list, tuple)
        result.append(_replaced(value, others) if is_list else others.get(id(value), value))
    return result


def call_with(func: Any, args: Any, kwargs: dict[str, Any], others: dict[int, torch.Tensor]) -> Any:
    """Runs an operator with others for the tensors of those ids."""
    if kwargs:
        kwargs = dict(zip(kwargs, _replaced(kwargs.values(), others), strict=True))
    return func(*_replaced(args, others), **kwargs)


def kind_of(tensor: torch.Tensor) -> type[torch.Tensor] | None:
    """A library's own class of parameter, which a weight keeps while it is paged."""
    kind = type(tensor)
    if kind is torch.nn.Parameter or not issubclass(kind, torch.nn.Parameter):
        return None
    return kind.__bases__[1] if issubclass(kind, Wrapper) else kind


@cache
def of_kind(base: type[torch.Tensor], kind: type[torch.Tensor]) -> type[torch.Tensor]:
    """Libraries know theirs by its name. Conversions and views are of the base alone."""
    if not issubclass(base, Wrapper):
        return kind
    if issubclass(base, kind):
        return base
    own = {name: getattr(base, name, None) for name in ("to", "cpu", "cuda", "over")}
    own |= {"as_tensor": base.detach} if hasattr(kind, "as_tensor") else {}
    return type(kind.__name__, (base, kind), own)


def become(tensor: torch.Tensor, other: torch.Tensor) -> None:
    """Swaps their values. The gradient, hooks, attributes and kind stay with the first.

    torch.utils.swap_tensors() would refuse the weak references that RNNs keep.
    """
    other.requires_grad_(tensor.requires_grad)
    if tensor.is_leaf and (grad := tensor.grad) is not None and grad.shape == other.shape:
        other.grad = grad.to(other.device, other.dtype)
    steps = [partial(private.swap_contents, tensor, other)]
    for one, another in ((tensor, other), (other, tensor)):
        attributes = {k: v for k, v in vars(one).items() if k not in _OF_A_WRAPPER}
        attributes |= {k: v for k, v in vars(another).items() if k in _OF_A_WRAPPER}
        kind = kind_of(one) if one is tensor else None
        new_class = of_kind(type(another), kind) if kind else type(another)
        steps += [partial(setattr, one, "__class__", new_class)]
        steps += [partial(setattr, one, "__dict__", attributes)]
    for name in HOOK_TABLES:
        if (hooks := getattr(tensor, name)) is not None:
            steps += [partial(setattr, tensor, name, hooks)]
    # No Python runs between the steps, so neither Ctrl-C nor a thread can come between.
    list(map(partial.__call__, steps))


def _holders(tensor: torch.Tensor) -> tuple[int, int]:
    storage = tensor.untyped_storage()
    return private.storage_use_count(storage), sys.getrefcount(storage)


_ALONE = _holders(torch.empty(1, device="cpu"))


def is_shared(tensor: torch.Tensor) -> bool:
    """Whether another tensor, an array, a DLPack capsule or a storage object has its memory."""
    return _holders(tensor) != _ALONE


def _can_share_data(tensor: torch.Tensor, source: torch.Tensor) -> Any:
    """`plain.data = paged` would give up the plain tensor's values for memory that is not there."""
    if isinstance(tensor, PagedTensor) or isinstance(source, PagedTensor):
        return False
    return private.split_up(private.SHARES_DATA, tensor, source)


# The operator is split up before __torch_dispatch__. Only tensors that have one carry this key.
_LIBRARY = torch.library.Library("aten", "IMPL")
_LIBRARY.impl(private.SHARES_DATA, _can_share_data, "PythonTLSSnapshot")
