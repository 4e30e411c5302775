# SPDX-License-Identifier: MIT
"""Paging the weights of any module, from memory or from a checkpoint."""

from __future__ import annotations

import contextlib
import dataclasses
import fnmatch
from collections.abc import Collection, Iterable, Iterator
from typing import TypeVar

import torch
from torch import nn

from .._library import letting_go
from ..cache import Cache, Stats
from ..sizes import Size, parse_budget
from . import (
    capture,
    changes,
    dispatch,
    expanding,
    experts,
    guard,
    offloaders,
    passes,
    pointers,
    private,
    quantised,
    recurrent,
    saving,
    tracing,
)
from .auto import AutoBudget
from .compiled import Opaque
from .components import Components, components_of, joined, tensors_in
from .deferred import Deferred
from .layout import Layout
from .packed import PackedTensor
from .paged import PagedModel, can_be_paged, replace_local_part
from .parts import is_quantised, named_weights, parts_of, views_in, with_parts
from .placement import Placement, budget_bytes, is_auto
from .private import local_part
from .resident import Member, is_paged
from .scratch import Folder, Scratch
from .sources import dense, sources_of
from .survey import SMALL, Survey, size_of
from .tensor import become

Owner = TypeVar("Owner")

_ATTRIBUTE = "_vramp"
# Trainable weights that are less than this share of a model are adapters, or a head.
_ADAPTERS_SHARE = 10
_CODES = (torch.uint8, torch.int8, torch.int32, torch.float8_e4m3fn, torch.float8_e5m2)

dispatch.install()
expanding.install()
pointers.install()
tracing.install()


def _kept(components: Components, keep: Iterable[str]) -> set[int]:
    """A name stands for the weights whose own names have it between dots."""
    kept = set()
    for pattern in [keep] if isinstance(keep, str) else keep:
        matching = {
            id(tensor)
            for name, tensor in tensors_in(components)
            if fnmatch.fnmatchcase(f".{name}.", f"*.{pattern}.*")
        }
        if not matching:
            raise ValueError(f"keep has {pattern!r}, but no module or weight here has that name")
        kept |= matching
    return kept


def _is_quantised(module: nn.Module) -> bool:
    """Whether a weight of its own is."""
    return any(
        is_quantised(weight) or (weight.dim() > 1 and weight.dtype in _CODES)
        for _, weight in _saved_weights(module)
    )


def _has_own_kernels(module: nn.Module) -> bool:
    """Whether it is a library's linear layer, which multiplies by codes as they are."""
    is_linear = hasattr(module, "out_features")
    weights = (weight for _, weight in _saved_weights(module))
    return is_linear and _is_quantised(module) and not any(type(w) is PackedTensor for w in weights)


def _saved_weights(module: nn.Module) -> Iterator[tuple[str, torch.Tensor]]:
    unsaved = private.unsaved_buffers_of(module)
    named = named_weights(module, recurse=False)
    return ((n, w) for n, w in named if n not in unsaved and not nn.parameter.is_lazy(w))


def _state_in_buffers(model: nn.Module) -> set[int]:
    """Statistics and counters are small, and caches are not saved."""
    weights = {
        id(part)
        for module in model.modules()
        for _, buffer in _saved_weights(module)
        for _, part in parts_of(buffer)
        if not part.is_meta
        and can_be_paged(part)
        and part.grad_fn is None
        and (part.dim() > 1 or part.nbytes > SMALL or quantised.call_for(module))
    }
    buffers = (part for buffer in model.buffers() for _, part in parts_of(buffer))
    return set(map(id, buffers)) - weights - set(map(id, model.parameters()))


def _adapters(model: nn.Module, weights: dict[str, torch.Tensor]) -> set[int]:
    """The few trainable weights of a model that was frozen. Quantising one is no sign of that."""
    plain = [p for m in model.modules() if not _is_quantised(m) for p in m.parameters(False)]
    has_codes = any(map(_is_quantised, model.modules()))
    if has_codes and all(parameter.requires_grad for parameter in plain):
        return set()
    trained = {id(parameter) for parameter in plain if parameter.requires_grad}
    sizes = {id(weight): size_of(weight) for weight in weights.values()}
    are_few = sum(sizes.get(n, 0) for n in trained) * _ADAPTERS_SHARE < sum(sizes.values())
    return trained if are_few else set()


def _to_page(component: str, model: nn.Module, plain: Collection[int]) -> dict[str, torch.Tensor]:
    """A weight that is tied to another paged model stays that model's."""
    seen, weights = _state_in_buffers(model), {}
    for name, tensor in tensors_in({component: model}):
        if id(tensor) not in seen and not is_paged(tensor):
            seen.add(id(tensor))
            weights[name] = tensor
    for name, weight in weights.items():
        if nn.parameter.is_lazy(weight) or weight.is_meta:
            raise ValueError(f"{name} has no values yet: load or initialise the module first")
        if not can_be_paged(local_part(weight)) and id(weight) not in plain:
            raise ValueError(
                f"{name} is sparse, or quantised or otherwise special in a way that cannot be "
                f"paged ({type(weight).__name__}, {weight.dtype}, {weight.layout})"
            )
    weights = {name: weight for name, weight in weights.items() if id(weight) not in plain}
    adapters = _adapters(model, weights)
    return {name: weight for name, weight in weights.items() if id(weight) not in adapters}


def _none_to_page(owner: object, components: Components) -> ValueError:
    kind = type(owner).__name__
    if paged_in(components) or any(is_paged(tensor) for _, tensor in tensors_in(components)):
        return ValueError(f"this {kind}, or a part of it, is paged already")
    state = {number for module in components.values() for number in _state_in_buffers(module)}
    if all(id(tensor) in state for _, tensor in tensors_in(components)):
        return ValueError(f"this {kind} has no parameters to page")
    return ValueError(f"every weight of this {kind} is kept or new: none is left to page")


def _unpaged(name: str, module: nn.Module) -> Iterator[tuple[str, nn.Module]]:
    """A component may be a list of models, such as ControlNets, of which some are paged."""
    if not paged_in({name: module}):
        yield name, module
    elif _ATTRIBUTE not in vars(module):
        for child_name, child in module.named_children():
            yield from _unpaged(joined(name, child_name), child)


def _on_device(tensor: torch.Tensor, device: torch.device) -> torch.Tensor | None:
    """What a tensor that is not paged is to become, or None if it is where it belongs."""
    local = local_part(tensor)
    if is_paged(tensor) or (local.device == device and not isinstance(local, Deferred)):
        return None
    moved = (dense(local) if isinstance(local, Deferred) else local.detach()).to(device)
    is_parameter = local is tensor and isinstance(tensor, nn.Parameter)
    return nn.Parameter(moved, requires_grad=False) if is_parameter else moved


def _compute_attributes(owner: object, device: torch.device) -> None:
    """Those that a constructor or a loader made from a weight."""
    for name, value in list(vars(owner).items()):
        if isinstance(value, torch.Tensor) and expanding.is_loading(value):
            vars(owner)[name] = expanding.values_of(value).to(device)


def _move_the_rest(model: nn.Module, moved: dict[int, torch.Tensor], device: torch.device) -> None:
    for weight in (*model.parameters(), *filter(is_quantised, model.buffers())):
        for _, part in parts_of(weight):
            if (new := moved.pop(id(part), None)) is not None:
                replace_local_part(part, new)
    for module in model.modules():
        buffers = private.buffers_of(module)
        buffers.update({name: moved.get(id(buffer), buffer) for name, buffer in buffers.items()})
        _compute_attributes(module, device)
        for weight in (dict(named_weights(module, False)) | views_in(module)).values():
            if is_quantised(weight) and weight.device != device:  # though its parts are there
                become(weight, with_parts(weight, {}))


def _interpose(model: nn.Module, paged: PagedModel) -> None:
    vars(model).pop("hf_device_map", None)  # pipelines would send their inputs there
    recurrent.keep_weights_apart(model)
    for module in model.modules():
        if experts.is_standard(module) and "forward" not in vars(module):
            Opaque(module, experts.forward, paged, None)
        elif (around := quantised.call_for(module)) or _has_own_kernels(module):
            Opaque(module, around or passes.as_it_is, paged, getattr(module, "out_features", 0))
    passes.mark(model, paged)
    if private.has_transformers():
        guard.watch_generate(_ATTRIBUTE)


@letting_go
@torch.inference_mode(False)
def page(
    owner: object,
    components: Components,
    placement: Placement,
    scratch: Folder | None,
    keep: Iterable[str],
    new: Collection[int] | None = None,
) -> None:
    """Changes the models only once nothing can fail. A loader gives the ids of `new` weights."""
    already = paged_in(components)
    if already and isinstance(owner, nn.Module):
        raise _none_to_page(owner, components)
    offloaders.refuse_offloaded(owner)
    for name, paged in already.items():
        placement.join(paged.pager.cache, name)
    models = dict(part for component in components.items() for part in _unpaged(*component))
    with contextlib.ExitStack() as stack:
        for model in models.values():
            stack.enter_context(quantised.prepared(model))
        kept = _kept(models, keep)
        taken, weights = kept | set(new or ()), {}
        for name, model in models.items():
            if own := _to_page(name, model, taken):
                weights[name] = own
                taken |= set(map(id, own.values()))
        if not (weights or (already and new is not None)):
            raise _none_to_page(owner, components)
        _page(models, weights, placement, scratch)
    _compute_attributes(owner, placement.torch_device)
    for weight in (weight for model in models.values() for weight in model.parameters()):
        if isinstance(weight, PackedTensor) and all(id(t) in kept for _, t in parts_of(weight)):
            weight.take_over(expanding.values_of(weight))


def _page(
    models: Components,
    weights: dict[str, dict[str, torch.Tensor]],
    placement: Placement,
    scratch: Folder | None,
) -> None:
    """`weights` has those of each model that has any to page."""
    by_id = {id(weight): weight for own in weights.values() for weight in own.values()}
    others = {id(t): t for _, t in tensors_in(models) if id(t) not in by_id}
    device = placement.torch_device
    moved = {n: new_ for n, t in others.items() if (new_ := _on_device(t, device)) is not None}
    surveys = {c: Survey(models[c], set(map(id, own.values()))) for c, own in weights.items()}
    placement.check(list(surveys.values()))
    disk = Scratch(scratch)
    sources: dict[str, Layout] = {}
    for component, own in weights.items():
        # Of a quantised model, only norms and the like are computed, and need no file.
        in_memory = SMALL if any(map(_is_quantised, models[component].modules())) else 0
        sources |= sources_of({name: local_part(w) for name, w in own.items()}, disk, in_memory)
    pager = placement.open(list(surveys.values()))  # with the memory that is left
    paged = {c: PagedModel(pager, models[c], survey, disk) for c, survey in surveys.items()}
    members: dict[int, Member] = {}
    for component, own in weights.items():
        enrolled = {id(w): paged[component].enrol(n, w, sources[n]) for n, w in own.items()}
        paged[component].attach(enrolled)
        members |= enrolled
    pager.admit(*paged.values())

    torch.clear_autocast_cache()  # a parameter that it refers to could not be swapped
    for number, weight in by_id.items():
        replace_local_part(weight, members[number])
    for model in models.values():
        _move_the_rest(model, moved, device)
    for component, each in paged.items():
        each.recount()
        _interpose(models[component], each)
        vars(models[component])[_ATTRIBUTE] = each
    changes.watch(models.values())
    offloaders.watch()
    saving.watch()


def offload(
    module: Owner,
    budget: Size | None = "auto",
    *,
    device: str | int | torch.device | None = None,
    host_budget: Size | None = None,
    cache: Cache | None = None,
    scratch: Folder | None = None,
    keep: Iterable[str] = (),
) -> Owner:
    """Pages the weights of a module or a pipeline from host memory, in place, and returns it.

    `budget` is bytes, a size such as "8GB", a share of the weights such as "50%", or by default
    "auto": what PyTorch leaves. Give `cache` instead to share one. `device` defaults to PyTorch's
    current GPU, or else the host. Weights that are changed go to a file in `scratch`, and those
    that `keep` names stay plain parameters.
    """
    page(
        module, components_of(module), Placement(budget, device, host_budget, cache), scratch, keep
    )
    return module


def paged_in(components: Components) -> dict[str, PagedModel]:
    return {
        name: paged
        for component, whole in components.items()
        for name, module in whole.named_modules(prefix=component)
        if isinstance(paged := vars(module).get(_ATTRIBUTE), PagedModel)
    }


def paged_model(model: object) -> PagedModel:
    """The first, of a pipeline or a wrapper."""
    found, kind = list(paged_in(components_of(model)).values()), type(model).__name__
    if not found:
        raise ValueError(f"this {kind} is not paged: use from_pretrained() or offload()")
    if not isinstance(model, nn.Module) and len({paged.pager for paged in found}) > 1:
        raise ValueError(f"the components of this {kind} are in several caches: name one of them")
    return found[0]


def cache_of(model: object) -> Cache:
    """The cache of a paged model, for another to share."""
    return paged_model(model).pager.cache


def stats(model: object) -> Stats:
    """The counters of the model's cache. A weight that stays resident is one hit in each pass."""
    pager = paged_model(model).pager
    counters = pager.cache.stats()
    return dataclasses.replace(counters, hits=counters.hits + pager.resident_hits)


def set_budget(model: object, budget: Size) -> None:
    """Changes the budget of the model's cache between passes. A share is of all models in it."""
    pager = paged_model(model).pager
    if is_auto(budget):
        capture.refuse("set_budget()")
        pager.auto = pager.auto or AutoBudget(pager, max(m.survey.expanded for m in pager.models))
        pager.auto.grow()
    else:
        wanted = parse_budget(budget)
        pager.catch_up()
        pager.set_budget(budget_bytes(wanted, pager.total, pager.granularity))
        pager.auto = None
