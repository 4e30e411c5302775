# SPDX-License-Identifier: MIT
"""Mixtures of experts: finding them, and running a whole layer over its pool.

Any layer works one operator at a time; see pieces.py. One that goes through transformers' interface
takes a single lease instead, and products.py multiplies on the slots.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Container, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import nn

from .. import _library as c
from . import private, products
from .choices import AS_GIVEN, FOR_GRADIENTS, Chosen, choose, in_waves
from .packed import PackedTensor
from .parts import is_wrapper, named_tensors, parts_of, with_parts
from .pieces import are_ids, pick
from .pools import NoPoolError, Stack, again_after_a_change
from .tensor import PagedTensor

if TYPE_CHECKING:
    from .weight import Weight

Product = Callable[[nn.Module, torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]
# Each tensor has an equal share of so many experts, from the first on.
Pieces = list[tuple[torch.Tensor, int, int]]

# A list of whole networks is better paged as they are.
_MOST_PARTS = 16
# What transformers puts in the place of a standard layer, to run it on packed weights.
_OF_A_FORM = ("FP8Experts", "GgufExperts")
_PLAIN = frozenset((PagedTensor, nn.Parameter))


def chosen_by_a_token(model: nn.Module) -> int:
    configs = (getattr(module, "config", None) for module in model.modules())
    counts = (getattr(config, "num_experts_per_tok", None) for config in configs)
    return next((count for count in counts if isinstance(count, int) and count > 0), 1)


def pieces_of(weight: torch.Tensor, count: int) -> Pieces:
    """Those of its parts that each of `count` experts or rows has a share of."""
    if isinstance(weight, PackedTensor):
        recipe, parts = weight._recipe, weight._parts()
        own = [part for name, part in parts.items() if name not in recipe.shared]
        is_cut = recipe.units == count
        return [piece for part in own for piece in pieces_of(part, count)] if is_cut else []
    return [(t, 0, count) for _, t in parts_of(weight) if t.dim() and len(t) % count == 0]


def pieces_in(name: str, module: nn.Module, paged: Container[int]) -> Iterator[Pieces]:
    """The weights of each stack of experts that the module has."""
    names = f"{type(module).__name__} {name.rpartition('.')[2]}".lower()
    parameters = list(module.parameters(recurse=False))
    if is_standard(module):
        yield [piece for p in parameters for piece in pieces_of(p, len(p))]
    elif "expert" not in names or "shared" in names:
        return
    elif isinstance(module, (nn.ModuleList, nn.ModuleDict)):
        children = list(module.children())
        each = [{id(t): t for _, t in named_tensors(c) if id(t) in paged} for c in children]
        forms = {tuple(tensor.nbytes for tensor in expert.values()) for expert in each}
        if len(each) > 1 and len(forms) == 1 and len([*children[0].parameters()]) <= _MOST_PARTS:
            yield [(t, number, 1) for number, expert in enumerate(each) for t in expert.values()]
    else:
        # A stack each, since such a layer may finish with one weight before it reads the next.
        for parameter in parameters:
            count = len(parameter) if parameter.dim() == 3 else 0
            if parameter.dim() == 2:  # DBRX has them end to end
                count = getattr(module, "moe_num_experts", 0)
            if count > 1 and len(parameter) % count == 0:
                yield pieces_of(parameter, count)


def _has_own_kernels(module: nn.Module) -> bool:
    """They take the experts end to end, as no pool has them."""
    parameters = module.parameters(recurse=False)
    return type(module).__name__ in _OF_A_FORM or any(map(is_wrapper, parameters))


def is_standard(module: nn.Module) -> bool:
    """Whether all that it does is to call one of transformers' products on its own weights."""
    forward, parameters = type(module).forward, list(module.parameters(recurse=False))
    has_interface = (
        hasattr(module, "is_transposed")
        and inspect.isfunction(forward)
        and private.is_experts_interface(
            inspect.getclosurevars(forward).nonlocals.get("experts_interface")
        )
    )
    return (
        (has_interface or type(module).__name__ in _OF_A_FORM)
        and not getattr(module, "has_post_expert_norm", False)
        and not private.is_expert_parallel(module)
        and not list(module.buffers())
        and 0 < len(parameters) == len(list(module.parameters()))
        and all(p.shape[:1] == (getattr(module, "num_experts", None),) for p in parameters)
    )


def _stack_of(parts: list[Any]) -> Stack | None:
    """If a layer's tensors are just what that stack's pages hold."""
    stack = parts[0]._weight.stack if parts and isinstance(parts[0], PagedTensor) else None
    if not stack or len(stack.parts) != len(parts):
        return None
    for part in parts:
        is_pooled = isinstance(part, PagedTensor) and part._weight.stack is stack
        if not (is_pooled and part.nbytes == part._weight.nbytes and part.is_contiguous()):
            return None
    return stack


def forward(module: nn.Module, own: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Takes the place of a standard layer's."""
    if kwargs:
        args = inspect.signature(own).bind(*args, **kwargs).args
    parts = list(private.parameters_of(module).values())
    is_plain = _PLAIN.issuperset(map(type, parts)) and not private.buffers_of(module)
    if not is_plain:
        parts = [tensor for _, tensor in named_tensors(module, recurse=False)]
    return again_after_a_change(_forward, parts, module, parts, is_plain, own, *args)


@c.letting_go
def _forward(
    module: nn.Module, parts: list[Any], is_plain: bool, own: Callable[..., Any], *args: Any
) -> Any:
    stack = _stack_of(parts)
    if not (stack and len(args) == 3 and are_ids(args[1])) or private.is_transforming():
        return own(*args)
    states, routes, weights = args
    parameters, weight = private.parameters_of(module), parts[0]._weight
    has_kernels = type(module).__name__ in _OF_A_FORM if is_plain else _has_own_kernels(module)
    product = (
        type(module).forward if has_kernels else private.experts_product(module, states, routes)
    )
    if not product:
        return own(*args)
    records = torch.is_grad_enabled() and any(
        tensor is not None and tensor.requires_grad for tensor in (*args, *parameters.values())
    )
    is_batched, method = product.__name__.startswith("batched"), None
    if is_plain and not (has_kernels or records) and products.can_replace(product, module):
        method = products.method_for(parts[0], is_batched, routes.numel())
    weight.pager.experts_read.add(True)
    layer = _Layer(module, stack, weight, product, method, has_kernels, is_batched)
    return layer.run(states, routes, weights, records)


class _Layer(NamedTuple):
    module: nn.Module
    stack: Stack
    weight: Weight  # any of them
    product: Product
    method: products.Method | None  # without one, the product itself runs
    has_kernels: bool
    is_batched: bool

    def lease(self, routes: torch.Tensor, records: bool = False, once: bool = False) -> Chosen:
        """The product's own operators each wait for the experts that they read."""
        _, order, early = self.method or (None, FOR_GRADIENTS if records else AS_GIVEN, True)
        return choose(self.weight, routes, order, routes.shape[-1], early, once)

    def run(self, states: Any, routes: Any, weights: Any, records: bool) -> torch.Tensor:
        chosen = self.lease(routes, records)
        if not chosen.hold:
            rows = in_waves(chosen, functools.partial(self.wave, weights.dtype), states.__getitem__)
        elif self.method:
            rows = self.on_the_pool(self.method, chosen, states)
        else:
            return self.by_product(chosen, states, routes, weights)
        # Summing once, after all waves, rounds as a single product does.
        return private.weighted_sum(rows.view(*routes.shape, -1), weights, states.dtype)

    def wave(self, dtype: torch.dtype, experts: torch.Tensor, states: torch.Tensor) -> torch.Tensor:
        if self.is_batched and len(experts) == 1:  # which has a kernel that rounds otherwise
            return self.wave(dtype, experts.repeat(2), states.repeat(2, 1))[:1]
        chosen = self.lease(routes := experts.unsqueeze(1), once=True)
        if not chosen.hold:
            raise NoPoolError(self.stack.name)
        if self.method:
            return self.on_the_pool(self.method, chosen, states)
        routes = routes.to(states.device, non_blocking=True)
        return self.by_product(chosen, states, routes, torch.ones_like(routes, dtype=dtype))

    def on_the_pool(self, method: products.Method, chosen: Chosen, states: Any) -> torch.Tensor:
        """Gives a row for each choice."""
        slots, sources, places = chosen.indices()
        rows = method.chain(self.module, chosen).run(states.index_select(0, sources), slots)
        return rows if method.order == AS_GIVEN else rows.index_select(0, places)

    def by_product(self, chosen: Chosen, states: Any, routes: Any, weights: Any) -> torch.Tensor:
        """Autograd must save the paged weights, which hold nothing, and packed ones expand as they
        go. The lease keeps the experts from one projection to the next.
        """
        module = self.module
        if self.has_kernels:  # as a layer that has only copies of the chosen, still packed
            experts, places = chosen.choices.unique(return_inverse=True)
            routes = places.to(states.device, non_blocking=True)
            copies = {id(t): pick(t, self.stack.count, experts) for _, t in named_tensors(module)}
            views = {name: with_parts(p, copies) for name, p in module.named_parameters()}
            module = private.stand_in(module, type(module), private.parameters_of(module) | views)
            vars(module)["num_experts"] = len(experts)
        return self.product(module, states, routes, weights)
