# SPDX-License-Identifier: MIT
"""Mixtures of experts: finding them, and running a whole layer over its pool.

Any layer works one operator at a time; see pieces.py. One that goes through transformers' interface
takes a single lease instead: its own grouped product runs unchanged, with the router's choices
turned into slots.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Container, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import nn

from .. import _library as c
from . import private
from .packed import PackedTensor
from .parts import is_wrapper, named_tensors, parts_of, with_parts
from .pieces import pick, upload
from .pools import Stack, again_after_a_change
from .tensor import PagedTensor, tensor_at

if TYPE_CHECKING:
    from ..cache import Pool
    from .pager import Pager

Product = Callable[[nn.Module, torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]
# Each tensor has an equal share of so many experts, from the first on.
Pieces = list[tuple[torch.Tensor, int, int]]

# A list of whole networks is better paged as they are.
_MOST_PARTS = 16
# What transformers puts in the place of a standard layer, to run it on packed weights.
_OF_A_FORM = ("FP8Experts", "GgufExperts")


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
    stacks = {
        p._weight.stack
        if isinstance(p, PagedTensor) and p.nbytes == p._weight.nbytes and p.is_contiguous()
        else None
        for p in parts
    }
    stack = stacks.pop() if len(stacks) == 1 else None
    return stack if stack and len(stack.parts) == len(parts) else None


def forward(module: nn.Module, own: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Takes the place of a standard layer's."""
    if kwargs:
        args = inspect.signature(own).bind(*args, **kwargs).args
    parts = [tensor for _, tensor in named_tensors(module, recurse=False)]
    return again_after_a_change(_forward, parts, module, parts, own, *args)


def _forward(
    module: nn.Module, parts: list[Any], own: Callable[..., Any], *args: torch.Tensor
) -> Any:
    stack = _stack_of(parts) if args[1].numel() and not private.is_transforming() else None
    if not stack:
        return own(*args)
    tensors = (*args, *module.parameters(recurse=False))
    records = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    multiply: Callable[..., torch.Tensor]
    if _has_own_kernels(module):
        product, multiply = type(module).forward, _on_copies
    elif product := private.experts_product(module, *args[:2]):
        is_packed = any(isinstance(tensor, PackedTensor) for tensor in tensors)
        multiply = _on_the_weights if records or is_packed else _on_the_pool
    else:
        return own(*args)
    layer = _Layer(module, stack, parts[0]._weight.pager, product)
    if args[1].numel() > 1 and product.__name__.startswith("batched"):
        multiply = functools.partial(_never_one_row, multiply)
    return _run(stack, functools.partial(multiply, layer), records, *args)


def _never_one_row(
    multiply: Any,
    layer: _Layer,
    experts: list[int],
    choices: list[int],
    states: Any,
    weights: Any,
    once: bool,
) -> Any:
    """A batch of one product has another kernel, which rounds unlike the whole batch."""
    if len(choices) > 1:
        return multiply(layer, experts, choices, states, weights, once)
    return multiply(layer, experts, 2 * choices, states.repeat(2, 1), weights.repeat(2, 1), once)[
        :1
    ]


class _Layer(NamedTuple):
    module: nn.Module
    stack: Stack
    pager: Pager
    product: Product

    def hold(self, experts: list[int], once: bool) -> tuple[object, Pool, list[int]]:
        self.pager.experts_read.add(True)
        return self.stack.hold(experts, self.pager.stream(), once)

    def multiply(
        self, views: dict[str, Any], count: int, places: list[int], states: Any, weights: Any
    ) -> torch.Tensor:
        """As a layer that has only `count` experts, in those tensors."""
        module = self.module
        stand_in = private.stand_in(module, type(module), private.parameters_of(module) | views)
        vars(stand_in)["num_experts"] = count
        routes = upload(places, states.device).view(weights.shape)
        return self.product(stand_in, states, routes, weights)


@c.letting_go
def _run(
    stack: Stack,
    multiply: Callable[..., torch.Tensor],
    records: bool,
    states: torch.Tensor,
    routes: torch.Tensor,
    weights: torch.Tensor,
) -> torch.Tensor:
    choices = routes.flatten().tolist()  # the one wait for the device
    # Gradients are summed in the order of the experts.
    waves = stack.waves(sorted(set(choices)), reorder=not records)
    if len(waves) == 1:
        return multiply(waves[0], choices, states, weights, False)

    rows_of: dict[int, list[int]] = {expert: [] for wave in waves for expert in wave}
    for row, expert in enumerate(choices):
        rows_of[expert].append(row)
    sizes = [sum(len(rows_of[expert]) for expert in wave) for wave in waves]
    index = upload([row for rows in rows_of.values() for row in rows], states.device)
    inputs = states[index // routes.shape[-1]].split(sizes)
    results = states.new_empty(len(choices), states.shape[-1])
    for wave, rows, some in zip(waves, index.split(sizes), inputs, strict=True):
        wanted = [expert for expert in wave for _ in rows_of[expert]]
        ones = weights.new_ones(len(wanted), 1)
        results[rows] = multiply(wave, wanted, some, ones, True)
    # Summing once, after all waves, rounds as a single product does.
    return (results.view(*routes.shape, -1) * weights.unsqueeze(-1)).sum(1).to(states.dtype)


def _on_the_pool(
    layer: _Layer, experts: list[int], choices: list[int], states: Any, weights: Any, once: bool
) -> torch.Tensor:
    owner, pool, slots = layer.hold(experts, once)
    first = min(slots)
    slot_of = {expert: slot - first for expert, slot in zip(experts, slots, strict=True)}
    count = max(slots) - first + 1
    views = {}
    for name, whole in private.parameters_of(layer.module).items():
        views[name] = tensor_at(
            owner,
            pool.base + first * pool.stride + whole._weight.pooled[1].offset,
            layer.pager.dlpack_device,
            whole.dtype,
            (count, *whole.shape[1:]),
            (pool.stride // whole.dtype.itemsize, *whole.stride()[1:]),
        )
    return layer.multiply(views, count, [slot_of[expert] for expert in choices], states, weights)


def _on_the_weights(
    layer: _Layer, experts: list[int], choices: list[int], states: Any, weights: Any, once: bool
) -> torch.Tensor:
    """Autograd must save the paged weights, which hold nothing, and packed ones expand as they go.

    The lease keeps the experts from one projection to the next.
    """
    _held = layer.hold(experts, once)
    routes = upload(choices, states.device).view(weights.shape)
    return layer.product(layer.module, states, routes, weights)


def _on_copies(
    layer: _Layer, experts: list[int], choices: list[int], states: Any, weights: Any, once: bool
) -> torch.Tensor:
    """The copies are still packed."""
    _held = layer.hold(experts, once)
    copies = {id(t): pick(t, layer.stack.count, experts) for _, t in named_tensors(layer.module)}
    views = {name: with_parts(p, copies) for name, p in layer.module.named_parameters()}
    place_of = {expert: place for place, expert in enumerate(experts)}
    return layer.multiply(views, len(experts), [place_of[e] for e in choices], states, weights)
