# SPDX-License-Identifier: MIT
"""Paging the parameters of any module, from memory or from a checkpoint."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import os
import tempfile
import warnings
import weakref
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any, TypeVar

import torch

from .._library import letting_go
from ..cache import Cache
from ..device import Device
from ..sizes import Size, align_up, padded, parse_budget
from ..source import Extent, File, Memory
from ..stats import Stats
from . import experts
from .deferred import Deferred, bytes_of
from .layout import Layout
from .pager import STAGING_BYTES, BudgetError, Pager, Tenant
from .resident import Member
from .tensor import PagedTensor

Module = TypeVar("Module", bound=torch.nn.Module)
Folder = str | os.PathLike[str]

_TENANT = "_vramp"
_BLOCK = 4096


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
            host_budget = min(2 * STAGING_BYTES, max(total, 4 << 20))
        else:
            host_budget = _bytes(self.host_budget, total, 1)
        if self.device.is_cuda:
            torch.cuda.empty_cache()  # what PyTorch keeps for reuse is not free to the driver
        cache = Cache(self.device, budget, host_budget=host_budget, name="vramp.torch")
        return Pager.of(cache, grows_host=self.host_budget is None)


def device_name(device: str | int | torch.device | None) -> str:
    name = f"cuda:{device}" if isinstance(device, int) else str(device or "auto")
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "host"
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise RuntimeError(f"PyTorch finds no CUDA device, so not {name!r}; 'host' needs none")
    if name == "cuda":
        return f"cuda:{torch.cuda.current_device()}"
    return "host" if name == "cpu" else name


def _bytes(budget: int | Fraction, total: int, granularity: int) -> int:
    if isinstance(budget, int):
        return budget
    return align_up(int(budget * total), granularity if budget >= 1 else 1)


def _local(parameter: torch.Tensor) -> torch.Tensor:
    """This rank's part of a DTensor, or all of any other."""
    return getattr(parameter, "_local_tensor", parameter)


def _size(parameters: Iterator[torch.Tensor]) -> int:
    return sum(padded(_local(parameter).nbytes) for parameter in parameters)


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
            steps += [(_size(iter([p])), name) for p in module.parameters()]
        elif name not in layers:
            weights = module.parameters(recurse=_is_fused(module))
            steps.append((_size(weights), name or type(model).__name__))
    return max(steps, default=(0, ""))


def _check(model: torch.nn.Module) -> None:
    for name, parameter in model.named_parameters():
        if torch.nn.parameter.is_lazy(parameter) or parameter.is_meta:
            raise ValueError(f"{name} has no values yet: load or initialise the module first")
        local = _local(parameter)
        if hasattr(local, "_weight"):
            raise ValueError(f"{name} is paged already")
        if type(local) not in (torch.nn.Parameter, torch.Tensor, Deferred) or (
            local.layout != torch.strided or local.is_quantized
        ):
            raise ValueError(
                f"{name} is quantised, sparse or otherwise special, and cannot be paged"
            )
    if next(model.parameters(), None) is None:
        raise ValueError(f"this {type(model).__name__} has no parameters to page")


def _dense(tensor: torch.Tensor, meta: torch.Tensor) -> torch.Tensor:
    """On the host, with the strides of `meta`: they decide which kernels run."""
    tensor = tensor.detach().resolve_conj().resolve_neg().cpu()
    if tensor.stride() == meta.stride():
        return tensor
    return torch.empty_like(meta, device="cpu").copy_(tensor)


def _meta(tensor: torch.Tensor) -> torch.Tensor:
    strided = torch.empty_strided(tensor.shape, tensor.stride(), dtype=tensor.dtype, device="meta")
    return torch.empty_like(strided)  # closes any gaps


def _convert(tensors: dict[str, Deferred], folder: Folder | None) -> dict[str, Layout]:
    """Computes one tensor at a time into a file, which has no name once it is open."""
    places = {}
    # /tmp is often memory, which would make this the full copy that paging avoids.
    folder = folder or os.environ.get("TMPDIR") or "/var/tmp"
    with tempfile.NamedTemporaryFile(prefix="vramp-", dir=folder) as output:
        for name, deferred in tensors.items():
            places[name] = output.seek(align_up(output.tell(), _BLOCK))
            tensor = _dense(deferred.compute(), _meta(deferred))
            output.write(bytes_of(tensor))
            del tensor
        output.flush()
        file = File(output.name)
    return {name: [Extent(file, places[name], t.nbytes)] for name, t in tensors.items()}


def _sources(tensors: dict[str, torch.Tensor], scratch: Folder | None) -> dict[str, Layout]:
    sources: dict[str, Layout] = {}
    unconverted: dict[str, Deferred] = {}
    for name, tensor in tensors.items():
        if not tensor.numel():
            sources[name] = []
        elif not isinstance(tensor, Deferred):
            data = _dense(tensor, _meta(tensor))
            sources[name] = [Extent(Memory(data.data_ptr(), data.nbytes, data), 0, data.nbytes)]
        elif _meta(tensor).is_contiguous() and (extents := tensor.extents()):
            sources[name] = extents
        else:
            unconverted[name] = tensor
    return sources | (_convert(unconverted, scratch) if unconverted else {})


def _paged_like(old: Any, local: PagedTensor) -> torch.Tensor:
    new: torch.Tensor = local
    if _local(old) is not old:
        new = type(old)(local, old._spec, requires_grad=False)
    elif not isinstance(old, Deferred):
        vars(new).update(vars(old))
    new._is_param = new._is_hf_initialized = True  # type: ignore[attr-defined]
    return new.requires_grad_(old.requires_grad)


def _replace_parameters(model: torch.nn.Module, new: dict[int, torch.Tensor]) -> None:
    for module in model.modules():
        for name, old in list(module._parameters.items()):
            if id(old) in new:
                module._parameters[name] = new[id(old)]  # type: ignore[assignment]
        if isinstance(module, torch.nn.RNNBase):
            # cuDNN's flat copy of the weights would be outside the budget.
            vars(module)["flatten_parameters"] = _nothing
            module._init_flat_weights()


def _nothing() -> None:
    pass


def _move_buffers(model: torch.nn.Module, device: torch.device) -> None:
    buffers = list(model.buffers())
    moved = {id(b): (b.compute() if isinstance(b, Deferred) else b).to(device) for b in buffers}
    for module in model.modules():
        for name, buffer in list(module._buffers.items()):
            module._buffers[name] = moved.get(id(buffer))
        for name, value in list(vars(module).items()):
            if isinstance(value, Deferred):  # derived from a weight while loading
                vars(module)[name] = value.compute().to(device)


def _mark_passes(model: torch.nn.Module, tenant: Tenant) -> None:
    """Not with a hook, which wrappers such as PEFT's go around.

    A bound method would make a cycle, and `del model` would no longer give the memory back.
    """
    reference, own = weakref.ref(model), vars(model).get("forward")

    @functools.wraps(type(model).forward)
    def forward(*args: Any, **kwargs: Any) -> Any:
        if (alive := reference()) is None:
            raise ReferenceError("keep a paged model itself, not only its forward()")
        tenant.pager.begin_pass(tenant)
        return own(*args, **kwargs) if own else type(alive).forward(alive, *args, **kwargs)

    vars(forward)["__signature__"] = inspect.signature(model.forward)
    vars(model)["forward"] = forward


def _refuse_moves(model: torch.nn.Module, tenant: Tenant) -> None:
    """`to()`, `half()` and their like would copy every weight, outside the budget."""
    reference = weakref.ref(model)
    dtypes, device = {member.meta.dtype for member in tenant.members}, tenant.pager.device

    def apply(function: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Any:
        for dtype in dtypes:
            result = function(torch.empty(0, dtype=dtype, device=device))
            if (result.dtype, result.device) != (dtype, device):
                raise RuntimeError(
                    f"a paged model cannot become {result.dtype} on {result.device}: choose the "
                    "type and the device when it is loaded"
                )
        return reference()

    vars(model)["_apply"] = apply


@letting_go
@torch.inference_mode(False)
def page(model: torch.nn.Module, placement: Placement, scratch: Folder | None = None) -> None:
    """Changes the model only once nothing can fail."""
    _check(model)
    parameters = dict(model.named_parameters())
    modules = {
        name: module
        for name, module in model.named_modules()
        if experts.holds_experts(module)
        and all(f"{name}.{part}" in parameters for part in module._parameters)
    }
    layers = [experts.Layer(name, module) for name, module in modules.items()]
    largest = _largest_step(model, modules)
    least = largest[0] + experts.least_room(layers)
    pager = placement.open(_size(model.parameters()), least, largest[1])
    sources = _sources({name: _local(p) for name, p in parameters.items()}, scratch)

    tenant = Tenant(pager, largest, layers=layers)
    tenant.expert_bytes = sum(_size(module.parameters()) for module in modules.values())
    new, weights = {}, {}
    for name, parameter in parameters.items():
        meta = _meta(_local(parameter))
        weights[name] = pager.define(name, sources[name], meta.nbytes)
        local = PagedTensor.over(weights[name], meta)
        new[id(parameter)] = _paged_like(parameter, local)
        tenant.members.append(Member(local))
    for layer in layers:
        layer.attach(pager, sources, weights)
    pager.admit(tenant)

    _move_buffers(model, pager.device)
    _replace_parameters(model, new)
    for layer in layers:
        vars(modules[layer.name])["forward"] = layer
    _refuse_moves(model, tenant)
    _mark_passes(model, tenant)
    vars(model)[_TENANT] = tenant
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
    old = {name: weakref.ref(p) for name, p in module.named_parameters() if p.requires_grad}
    page(module, Placement(budget, device, host_budget, cache))
    if name := next((name for name, reference in old.items() if reference() is not None), None):
        warnings.warn(
            f"{name} was replaced by a paged parameter, but something still holds the old one, "
            "which gets no gradient and must not change: make any optimiser after offload()",
            stacklevel=2,
        )
    return module


def _tenant(model: torch.nn.Module) -> Tenant:
    for module in model.modules():
        if isinstance(tenant := vars(module).get(_TENANT), Tenant):
            return tenant
    raise ValueError(
        f"this {type(model).__name__} is not paged: use from_pretrained() or offload()"
    )


def cache_of(model: torch.nn.Module) -> Cache:
    """The cache of a paged model, for another to share."""
    return _tenant(model).pager.cache


def stats(model: torch.nn.Module) -> Stats:
    """The counters of the model's cache. A weight that stays resident is one hit in each pass."""
    pager = _tenant(model).pager
    counters = pager.cache.stats()
    return dataclasses.replace(counters, hits=counters.hits + pager.resident_hits)


def set_budget(model: torch.nn.Module, budget: Size) -> None:
    """Changes the budget of the model's cache between passes. A share is of all models in it."""
    pager = _tenant(model).pager
    total = sum(member.weight.size for tenant in pager.tenants for member in tenant.members)
    pager.set_budget(_bytes(parse_budget(budget), total, pager.cache.device.info.granularity))
