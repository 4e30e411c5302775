# SPDX-License-Identifier: MIT
"""Mixtures of experts: finding them, and running a whole layer over its pool.

Any layer works one operator at a time; see pieces.py. One that goes through transformers' interface
takes a single lease instead: its own grouped product runs unchanged, with the router's choices
turned into slots.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import nn

from .. import _library as c
from . import private
from .pieces import upload
from .pools import Stack, again_after_a_change
from .tensor import PagedTensor, tensor_at

Product = Callable[[nn.Module, torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]
# Each tensor has an equal share of so many experts, from the first on.
Pieces = list[tuple[torch.Tensor, int, int]]

# A list of whole networks is better paged as they are.
_MOST_PARTS = 16


def chosen_by_a_token(model: nn.Module) -> int:
    configs = (getattr(module, "config", None) for module in model.modules())
    counts = (getattr(config, "num_experts_per_tok", None) for config in configs)
    return next((count for count in counts if isinstance(count, int) and count > 0), 1)


def pieces_in(name: str, module: nn.Module) -> Iterator[Pieces]:
    """The weights of each stack of experts that the module has."""
    names = f"{type(module).__name__} {name.rpartition('.')[2]}".lower()
    parameters = list(module.parameters(recurse=False))
    if is_standard(module):
        yield [(parameter, 0, len(parameter)) for parameter in parameters]
    elif "expert" not in names or "shared" in names:
        return
    elif isinstance(module, (nn.ModuleList, nn.ModuleDict)):
        each = [list(child.parameters()) for child in module.children()]
        forms = {tuple(parameter.nbytes for parameter in expert) for expert in each}
        if len(each) > 1 and len(forms) == 1 and 0 < len(each[0]) <= _MOST_PARTS:
            yield [(p, number, 1) for number, expert in enumerate(each) for p in expert]
    else:
        # A stack each, since such a layer may finish with one weight before it reads the next.
        for parameter in parameters:
            count = len(parameter) if parameter.dim() == 3 else 0
            if parameter.dim() == 2:  # DBRX has them end to end
                count = getattr(module, "moe_num_experts", 0)
            if count > 1 and len(parameter) % count == 0:
                yield [(parameter, 0, count)]


def is_standard(module: nn.Module) -> bool:
    """Whether all that it does is to call one of transformers' products on its own weights."""
    forward, parameters = type(module).forward, list(module.parameters(recurse=False))
    return (
        hasattr(module, "is_transposed")
        and inspect.isfunction(forward)
        and private.is_experts_interface(
            inspect.getclosurevars(forward).nonlocals.get("experts_interface")
        )
        and not getattr(module, "has_post_expert_norm", False)
        and not private.is_expert_parallel(module)
        and not list(module.buffers())
        and 0 < len(parameters) == len(list(module.parameters()))
        and all(p.shape[:1] == (getattr(module, "num_experts", None),) for p in parameters)
    )


def _stack_of(module: nn.Module) -> Stack | None:
    """If the module's parameters are just what that stack's pages hold."""
    parameters = private.parameters_of(module).values()
    stacks = {
        p._weight.stack
        if isinstance(p, PagedTensor) and p.nbytes == p._weight.nbytes and p.is_contiguous()
        else None
        for p in parameters
    }
    stack = stacks.pop() if len(stacks) == 1 else None
    return stack if stack and len(stack.parts) == len(parameters) else None


def forward(module: nn.Module, own: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Takes the place of a standard layer's."""
    if kwargs:
        args = inspect.signature(own).bind(*args, **kwargs).args
    weights = private.parameters_of(module).values()
    return again_after_a_change(_forward, weights, module, own, *args)


def _forward(module: nn.Module, own: Callable[..., Any], *args: torch.Tensor) -> Any:
    stack = _stack_of(module) if args[1].numel() and not private.is_transforming() else None
    if stack and (product := private.experts_product(module, *args[:2])):
        return _run(module, stack, product, *args)
    return own(*args)


@c.letting_go
def _run(
    module: nn.Module,
    stack: Stack,
    product: Product,
    states: torch.Tensor,
    routes: torch.Tensor,
    weights: torch.Tensor,
) -> torch.Tensor:
    choices = routes.flatten().tolist()  # the one wait for the device
    tensors = (states, weights, *private.parameters_of(module).values())
    records = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    multiply = _multiply_and_record if records else _multiply
    # Gradients are summed in the order of the experts.
    waves = stack.waves(sorted(set(choices)), reorder=not records)
    if len(waves) == 1:
        return multiply(module, stack, product, waves[0], choices, states, weights, False)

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
        results[rows] = multiply(module, stack, product, wave, wanted, some, ones, True)
    # Summing once, after all waves, rounds as a single product does.
    return (results.view(*routes.shape, -1) * weights.unsqueeze(-1)).sum(1).to(states.dtype)


def _multiply(
    module: nn.Module,
    stack: Stack,
    product: Product,
    experts: list[int],
    choices: list[int],
    states: torch.Tensor,
    weights: torch.Tensor,
    once: bool,
) -> torch.Tensor:
    parameters = private.parameters_of(module)
    pager = next(iter(parameters.values()))._weight.pager
    owner, pool, slots = stack.hold(experts, pager.stream(), once)
    pager.experts_read.add(True)
    first = min(slots)
    slot_of = {expert: slot - first for expert, slot in zip(experts, slots, strict=True)}
    count = max(slots) - first + 1
    views = {}
    for name, whole in parameters.items():
        views[name] = tensor_at(
            owner,
            pool.base + first * pool.stride + whole._weight.pooled[1].offset,
            pager.dlpack_device,
            whole.dtype,
            (count, *whole.shape[1:]),
            (pool.stride // whole.dtype.itemsize, *whole.stride()[1:]),
        )
    stand_in = private.stand_in(module, type(module), views)
    vars(stand_in)["num_experts"] = count
    routes = upload([slot_of[expert] for expert in choices], states.device)
    return product(stand_in, states, routes.view(weights.shape), weights)


def _multiply_and_record(
    module: nn.Module,
    stack: Stack,
    product: Product,
    experts: list[int],
    choices: list[int],
    states: torch.Tensor,
    weights: torch.Tensor,
    once: bool,
) -> torch.Tensor:
    """Autograd must save the paged weights, which hold nothing, and not the pool.

    The lease keeps the experts from one projection to the next.
    """
    pager = next(iter(private.parameters_of(module).values()))._weight.pager
    _held = stack.hold(experts, pager.stream(), once)
    return product(module, states, upload(choices, states.device).view(weights.shape), weights)
