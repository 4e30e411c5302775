# SPDX-License-Identifier: MIT
"""Mixtures of experts: each expert is a page in a pool, and the pool stands in for the layer.

The model's own grouped product runs unchanged, with the router's choices turned into slots.
"""

from __future__ import annotations

import ctypes
import inspect
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from .. import _library as c
from ..cache import Cache, Pool, Where
from ..keys import pack_key
from ..sizes import padded
from . import capture, layout
from .layout import Layout
from .resident import Member
from .tensor import tensor_at

if TYPE_CHECKING:
    from .pager import Pager

# Slots are groups of the product. CUDA's kernel takes fewer than 1,024, and without that kernel
# each costs a call even when it is empty.
_MOST_SLOTS = 1023
_AMPLE_SLOTS = 256
_GROUPED = ("auto", "grouped_mm", "batched_mm")

Product = Callable[[torch.nn.Module, torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]


class Part(NamedTuple):
    """One expert's share of a parameter, and its place in a slot."""

    name: str
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    size: int


def holds_experts(module: torch.nn.Module) -> bool:
    """Whether this is a layer of transformers' experts, with nothing else that goes by expert."""
    parameters = list(module.parameters())
    return (
        hasattr(module, "is_transposed")
        and _has_standard_forward(module)
        and getattr(getattr(module, "config", None), "_experts_implementation", None) in _GROUPED
        and not getattr(module, "has_post_expert_norm", False)
        and not getattr(module, "_is_expert_parallel", False)
        and not list(module.buffers())
        and 0 < len(parameters) == len(list(module.parameters(recurse=False)))
        and all(
            p.shape[:1] == (getattr(module, "num_experts", None),)
            and p.is_contiguous()
            and not hasattr(p, "device_mesh")
            for p in parameters
        )
    )


def _has_standard_forward(module: torch.nn.Module) -> bool:
    """Whether all that it does is to call one of transformers' own products."""
    forward, moe = type(module).forward, sys.modules.get("transformers.integrations.moe")
    if moe is None or "forward" in vars(module) or not inspect.isfunction(forward):
        return False
    interface = inspect.getclosurevars(forward).nonlocals.get("experts_interface")
    return interface is moe.ALL_EXPERTS_FUNCTIONS


class Layer:
    """Takes the place of the module's forward()."""

    _pager: Pager
    _sources: list[Layout]
    _members: dict[str, weakref.ref[Member]]

    def __init__(self, name: str, module: Any) -> None:
        self.name = name
        self.count: int = module.num_experts
        self.chosen: int = min(getattr(module.config, "num_experts_per_tok", 0) or 1, self.count)
        self.slot_bytes = 0
        parts = []
        for part, whole in module.named_parameters():
            shape, strides, size = whole.shape[1:], whole.stride()[1:], whole.nbytes // self.count
            parts.append(Part(part, whole.dtype, tuple(shape), strides, self.slot_bytes, size))
            self.slot_bytes += padded(size)
        self.parts = tuple(parts)
        self.pooled: tuple[_PoolOwner, list[int]] | None = None
        self._module = weakref.ref(module)
        self._signature = inspect.signature(module.forward)

    def attach(self, pager: Pager, sources: dict[str, Layout], members: dict[str, Member]) -> None:
        self._pager = pager
        self._members = {p.name: weakref.ref(members[f"{self.name}.{p.name}"]) for p in self.parts}
        self._sources = [sources[f"{self.name}.{part.name}"] for part in self.parts]

    def extents(self, expert: int) -> Layout:
        return [
            extent
            for part, source in zip(self.parts, self._sources, strict=True)
            for extent in layout.cut(source, expert * part.size, part.size, part.offset)
        ]

    def _is_as_loaded(self, module: Any) -> bool:
        """The pool has the source's bytes: not those of a weight that may have been changed."""
        return all(
            (member := reference())
            and module._parameters.get(name) is member.tensor
            and member.weight.pin is None
            and member.weight.copy is None
            and member.is_intact
            for name, reference in self._members.items()
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        module: Any = self._module()
        if kwargs:
            args = self._signature.bind(*args, **kwargs).args
        choice = module.config._experts_implementation
        is_pooled = self.pooled and choice in _GROUPED and self._is_as_loaded(module)
        if not is_pooled or not args[1].numel():
            return type(module).forward(module, *args)
        moe = sys.modules["transformers.integrations.moe"]
        if choice == "auto":
            choice = moe.get_best_experts_implementation(module, *args[:2])
        product = moe.ALL_EXPERTS_FUNCTIONS[choice]
        if torch.is_grad_enabled():
            return _NoBackward.apply(self, product, *args, *module.parameters())
        return self.run(product, *args)

    @c.letting_go
    def run(
        self, product: Product, states: torch.Tensor, routes: torch.Tensor, weights: torch.Tensor
    ) -> torch.Tensor:
        assert self.pooled
        owner, keys = self.pooled
        choices = routes.flatten().tolist()  # the one wait for the device
        experts = sorted(set(choices))
        if len(experts) <= owner.pool.slots:
            return self._multiply(product, experts, choices, states, weights, once=False)

        # Those that are there go first, before a later wave evicts them. A wave takes half of the
        # pool, so that the next one's uploads run beside its product.
        where = self._pager.cache.lookup(keys)
        experts.sort(key=lambda expert: not where[expert] & Where.ON_DEVICE)
        rows_of: dict[int, list[int]] = {expert: [] for expert in experts}
        for row, expert in enumerate(choices):
            rows_of[expert].append(row)
        results = states.new_empty(len(choices), states.shape[-1])
        step = max(owner.pool.slots // 2, 1)
        for wave in (experts[i : i + step] for i in range(0, len(experts), step)):
            rows = [row for expert in wave for row in rows_of[expert]]
            index = _upload(rows, states.device)
            inputs, ones = states[index // routes.shape[-1]], weights.new_ones(len(rows), 1)
            wanted = [choices[row] for row in rows]
            results[index] = self._multiply(product, wave, wanted, inputs, ones, once=True)
        # Summing once, after all waves, rounds as a single product does.
        return (results.view(*routes.shape, -1) * weights.unsqueeze(-1)).sum(1).to(states.dtype)

    def _multiply(
        self,
        product: Product,
        experts: list[int],
        choices: list[int],
        states: torch.Tensor,
        weights: torch.Tensor,
        once: bool,
    ) -> torch.Tensor:
        assert self.pooled
        (owner, keys), pager, module = self.pooled, self._pager, self._module()
        packed = b"".join([pack_key(keys[expert]) for expert in experts])
        hold, _, places = pager.cache._hold(packed, pager.stream(), once)
        first = min(slot for _, slot in places)
        slot_of = {e: slot - first for e, (_, slot) in zip(experts, places, strict=True)}
        count, stride = max(slot_of.values()) + 1, owner.pool.stride

        stand_in: Any = object.__new__(type(module))
        vars(stand_in).update(vars(module), num_experts=count)
        for part in self.parts:
            vars(stand_in)[part.name] = tensor_at(
                (owner, hold),
                owner.pool.base + first * stride + part.offset,
                pager.dlpack_device,
                part.dtype,
                (count, *part.shape),
                (stride // part.dtype.itemsize, *part.strides),
            )
        slots = _upload([slot_of[expert] for expert in choices], states.device)
        return product(stand_in, states, slots.view(weights.shape), weights)


def _upload(numbers: list[int], device: torch.device) -> torch.Tensor:
    """A blocking copy would wait for the stream, which now waits for the experts' uploads."""
    return torch.tensor(numbers, device="cpu").to(device, non_blocking=True)


class _NoBackward(torch.autograd.Function):
    """Saving the pool for backward would hold its slots, and there are too few for all layers."""

    @staticmethod
    def forward(context: Any, layer: Layer, product: Product, *inputs: torch.Tensor) -> Any:
        context.layer_name = layer.name
        return layer.run(product, *inputs[:3])

    @staticmethod
    def backward(context: Any, *_: torch.Tensor) -> Any:
        raise RuntimeError(
            f"backward cannot pass through the pooled experts of {context.layer_name}: load the "
            "model with experts_implementation='eager', which pages whole layers"
        )


class _PoolOwner:
    """A pool and its pages, which go when no layer or tensor refers to this."""

    def __init__(self, cache: Cache, pool: Pool) -> None:
        self.pool = pool
        self.keys: list[int] = []
        capture.at_death(self, _destroy, cache, pool, self.keys)


def _destroy(cache: Cache, pool: Pool, keys: list[int]) -> None:
    if not cache.closed:
        cache.forget(keys)
        cache.destroy_pool(pool)


def least_room(layers: Sequence[Layer]) -> int:
    """One slot of each size."""
    return sum({layer.slot_bytes for layer in layers})


@c.letting_go
def make_pools(pager: Pager, layers: Sequence[Layer], dense: int, step: int) -> None:
    """Defines every expert in the pool that the cache gives its layer."""
    cache, numbers = pager.cache, (ctypes.c_uint32 * len(layers))()
    described = [c.ExpertLayer(x.slot_bytes, x.count, x.chosen, c.text(x.name)) for x in layers]
    array = (c.ExpertLayer * len(layers))(*described)
    options = c.ShareOptions(
        dense_bytes=dense, step_bytes=step, ample_slots=_AMPLE_SLOTS, most_slots=_MOST_SLOTS
    )
    size = ctypes.sizeof(c.ExpertLayer)
    c.share_budget(cache._handle, array, len(array), size, ctypes.byref(options), numbers)
    owners = {number: _PoolOwner(cache, cache._pool(number)) for number in set(numbers)}
    for layer, number in zip(layers, numbers, strict=True):
        owner = owners[number]
        for expert in range(layer.count):
            key, label = pager.new_key(), f"{layer.name}.{expert}"
            cache.define(key, layer.extents(expert), pool=owner.pool, label=label)
            owner.keys.append(key)
        layer.pooled = owner, owner.keys[-layer.count :]
