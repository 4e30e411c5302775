# SPDX-License-Identifier: MIT
"""Paging the parameters of any module, from memory or from a checkpoint."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import os
import weakref
from collections.abc import Iterable
from fractions import Fraction
from typing import Any, TypeVar

import torch

from .._library import letting_go
from ..cache import Cache, Stats
from ..device import Device, available_memory
from ..sizes import Size, align_up, padded, parse_budget
from . import capture, experts, recurrent
from .changes import is_paged
from .deferred import Deferred
from .pager import BudgetError, PagedModel, Pager
from .resident import Member, become
from .sources import Folder, meta_of, sources_of
from .tensor import PagedTensor, local_part

Module = TypeVar("Module", bound=torch.nn.Module)

_ATTRIBUTE = "_vramp"


class Placement:
    """Where a model is to go. Making one checks the arguments, and does no work."""

    def __init__(
        self,
        budget: Size | None,
        device: str | int | torch.device | None,
        host_budget: Size | None,
        cache: Cache | None,
    ) -> None:
        if (budget is None) == (cache is None):
            raise TypeError("give either a budget, such as '50%' or '8GB', or a cache to share")
        if cache and (device is not None or host_budget is not None):
            raise TypeError("a cache has its device and host budget already")
        capture.refuse("paging a model")
        self.cache = cache
        self.device = cache.device if cache else Device(device_name(device))
        self.budget = 0 if budget is None else parse_budget(budget)
        self.host_budget = None if host_budget is None else parse_budget(host_budget)

    def open(self, total: int, least: int, culprit: str) -> Pager:
        if self.cache:
            return Pager.of(self.cache)
        granularity = self.device.info.granularity
        budget = _bytes(self.budget, total, granularity)
        if budget < align_up(least, granularity):
            raise BudgetError(budget, align_up(least, granularity), culprit)
        if self.host_budget is None:
            # Half of what is available, divided among the ranks that torchrun started here.
            most_host = available_memory() // 2 // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
            host_budget = 0  # it grows once the pages are known
        else:
            host_budget, most_host = _bytes(self.host_budget, total, 1), 0
        if self.device.is_cuda:
            torch.cuda.empty_cache()  # what PyTorch keeps for reuse is not free to the driver
        cache = Cache(self.device, budget, host_budget=host_budget, name="vramp.torch")
        return Pager.of(cache, most_host)


def device_name(device: str | int | torch.device | None) -> str:
    name = f"cuda:{device}" if isinstance(device, int) else str(device or "auto")
    if name == "auto":
        # PyTorch says the same of a broken GPU as of none. The library raises for a broken one.
        name = "cuda" if torch.cuda.is_available() else Device("auto").name
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise RuntimeError(
            f"PyTorch {torch.__version__} cannot use {name!r}: it needs a GPU, a build with CUDA "
            "and a driver that is new enough for that build. device='host' needs none"
        )
    if name == "cuda":
        return f"cuda:{torch.cuda.current_device()}"
    return "host" if name == "cpu" else name


def _bytes(budget: int | Fraction, total: int, granularity: int) -> int:
    if isinstance(budget, int):
        return budget
    return align_up(int(budget * total), granularity if budget >= 1 else 1)


def _size(parameters: Iterable[torch.Tensor]) -> int:
    return sum(padded(local_part(parameter).nbytes) for parameter in parameters)


def _is_fused(module: torch.nn.Module) -> bool:
    """Whether PyTorch may run the module as one operator, which then needs all of its weights."""
    if isinstance(module, torch.nn.TransformerEncoderLayer):
        return _is_fused(module.self_attn)
    return (
        isinstance(module, torch.nn.MultiheadAttention)
        and module.batch_first
        and not module.training
        and torch.backends.mha.get_fastpath_enabled()
    )


def _largest_step(model: torch.nn.Module, layers: dict[str, Any]) -> tuple[int, str]:
    """An operator seldom reads more than one module's weights, and never a whole list of them."""
    steps = []
    for name, module in model.named_modules():
        if isinstance(module, (torch.nn.ParameterList, torch.nn.ParameterDict)):
            steps += [(_size([p]), name) for p in module.parameters()]
        elif name not in layers:
            weights = module.parameters(recurse=_is_fused(module))
            steps.append((_size(weights), name or type(model).__name__))
    return max(steps, default=(0, ""))


def _to_page(model: torch.nn.Module) -> dict[str, torch.nn.Parameter]:
    """A parameter that is tied to another paged model stays that model's."""
    parameters = {name: p for name, p in model.named_parameters() if not is_paged(p)}
    if next(model.parameters(), None) is None:
        raise ValueError(f"this {type(model).__name__} has no parameters to page")
    if not parameters or any(_ATTRIBUTE in vars(module) for module in model.modules()):
        raise ValueError(f"this {type(model).__name__}, or a part of it, is paged already")
    for name, parameter in parameters.items():
        if torch.nn.parameter.is_lazy(parameter) or parameter.is_meta:
            raise ValueError(f"{name} has no values yet: load or initialise the module first")
        local = local_part(parameter)
        if type(local) not in (torch.nn.Parameter, torch.Tensor, Deferred) or (
            local.layout != torch.strided or local.is_quantized
        ):
            raise ValueError(
                f"{name} is quantised, sparse or otherwise special, and cannot be paged"
            )
    return parameters


def _page_in_place(parameter: Any, member: Member) -> None:
    """The object stays, so whatever holds it, as an optimiser does, has the model's weight."""
    local = local_part(parameter)
    if isinstance(local, Deferred):
        vars(local).clear()
    member.move_into(local)
    if local is not parameter:  # its device may be another now
        become(parameter, type(parameter)(local, parameter._spec, requires_grad=False))
    vars(parameter).update(_is_param=True, _is_hf_initialized=True)


def _move_buffers(model: torch.nn.Module, device: torch.device) -> None:
    buffers = list(model.buffers())
    moved = {id(b): (b.compute() if isinstance(b, Deferred) else b).to(device) for b in buffers}
    for module in model.modules():
        for name, buffer in list(module._buffers.items()):
            module._buffers[name] = moved.get(id(buffer))
        for name, value in list(vars(module).items()):
            if isinstance(value, Deferred):  # derived from a weight while loading
                vars(module)[name] = value.compute().to(device)


def _mark_passes(model: torch.nn.Module, paged: PagedModel) -> None:
    """Not with a hook, which wrappers such as PEFT's go around.

    A bound method would make a cycle, and `del model` would no longer give the memory back.
    """
    reference, own = weakref.ref(model), vars(model).get("forward")

    @functools.wraps(type(model).forward)
    def forward(*args: Any, **kwargs: Any) -> Any:
        if (alive := reference()) is None:
            raise ReferenceError("keep a paged model itself, not only its forward()")
        paged.pager.begin_pass(paged)
        return own(*args, **kwargs) if own else type(alive).forward(alive, *args, **kwargs)

    vars(forward)["__signature__"] = inspect.signature(model.forward)
    vars(model)["forward"] = forward


@letting_go
@torch.inference_mode(False)
def page(model: torch.nn.Module, placement: Placement, scratch: Folder | None = None) -> None:
    """Changes the model only once nothing can fail."""
    parameters = _to_page(model)
    modules = {
        name: module
        for name, module in model.named_modules()
        if experts.holds_experts(module)
        and all(f"{name}.{part}" in parameters for part in module._parameters)
    }
    layers = [experts.Layer(name, module) for name, module in modules.items()]
    largest = _largest_step(model, modules)
    least = largest[0] + experts.least_room(layers)
    pager = placement.open(_size(parameters.values()), least, largest[1])
    sources = sources_of({name: local_part(p) for name, p in parameters.items()}, scratch)

    paged = PagedModel(pager, largest, layers=layers)
    paged.expert_bytes = sum(_size(module.parameters()) for module in modules.values())
    members = {}
    for name, parameter in parameters.items():
        meta = meta_of(local_part(parameter))
        local = PagedTensor.over(pager.define(name, sources[name], meta.nbytes), meta)
        vars(local)["_is_param"] = local_part(parameter) is parameter
        members[name] = Member(local)
    paged.members = list(members.values())
    for layer in layers:
        layer.attach(pager, sources, members)
    pager.admit(paged)

    _move_buffers(model, pager.device)
    torch.clear_autocast_cache()  # a parameter that it refers to could not be swapped
    for name, parameter in parameters.items():
        _page_in_place(parameter, members[name])
    recurrent.keep_weights_apart(model)
    for layer in layers:
        vars(modules[layer.name])["forward"] = layer
    _mark_passes(model, paged)
    vars(model)[_ATTRIBUTE] = paged
    if hasattr(model, "generation_config"):
        # A static cache would turn CUDA graphs on, and those need fixed addresses.
        model.generation_config.disable_compile = True  # type: ignore[union-attr]


def offload(
    module: Module,
    budget: Size | None = None,
    *,
    device: str | int | torch.device | None = None,
    host_budget: Size | None = None,
    cache: Cache | None = None,
) -> Module:
    """Pages a module's parameters from host memory, in place, and returns the module.

    `budget` is bytes, a size such as "8GB", or a share of the parameters such as "50%". Give
    `cache` instead to share one. `device` defaults to PyTorch's current GPU, or else the host.
    """
    page(module, Placement(budget, device, host_budget, cache))
    return module


def _paged_model(model: torch.nn.Module) -> PagedModel:
    for module in model.modules():
        if isinstance(paged := vars(module).get(_ATTRIBUTE), PagedModel):
            return paged
    raise ValueError(
        f"this {type(model).__name__} is not paged: use from_pretrained() or offload()"
    )


def cache_of(model: torch.nn.Module) -> Cache:
    """The cache of a paged model, for another to share."""
    return _paged_model(model).pager.cache


def stats(model: torch.nn.Module) -> Stats:
    """The counters of the model's cache. A weight that stays resident is one hit in each pass."""
    pager = _paged_model(model).pager
    counters = pager.cache.stats()
    return dataclasses.replace(counters, hits=counters.hits + pager.resident_hits)


def set_budget(model: torch.nn.Module, budget: Size) -> None:
    """Changes the budget of the model's cache between passes. A share is of all models in it."""
    pager = _paged_model(model).pager
    total = sum(member.weight.size for member in pager.members)
    pager.set_budget(_bytes(parse_budget(budget), total, pager.cache.device.info.granularity))
