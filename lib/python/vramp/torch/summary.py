# SPDX-License-Identifier: MIT
"""Where a model's weights are, what a pass moves, and what would make it faster."""

from __future__ import annotations

import collections
from collections.abc import Collection, Iterator

import torch

from ..cache import Fallback, Stats, Where
from ..sizes import align_up
from .components import components_of, tensors_in
from .model import paged_in, paged_model
from .paged import PagedModel
from .resident import is_paged
from .survey import size_of
from .weight import Weight

_PLACES = ("resident", "streamed", "pooled", "not paged")
# A pass should upload no more than this share of the model on top of what is over the budget.
_SLACK = 0.05

Places = dict[str, dict[str, int]]  # the bytes of each weight in each place


class Summary(str):
    """Text that shows as itself at a prompt."""

    def __repr__(self) -> str:
        return str(self)


def _bytes(size: float) -> str:
    power = min(max(int(size).bit_length() - 1, 0) // 10, 4)
    return f"{size / 1024**power:.1f} {'KMGT'[power - 1]}iB" if power else f"{size:.0f} B"


def _budget(size: int) -> str:
    """As the argument takes it, and no less than the size."""
    unit, name = (1 << 20, "MiB") if size >= 16 << 20 else (1 << 10, "KiB")
    return f"'{align_up(size, unit) // unit}{name}'"


def _largest(sizes: dict[str, int]) -> str:
    names = sorted(sizes, key=lambda name: -sizes[name])
    return ", ".join(names[:2]) + (f" and {len(names) - 2} more" if len(names) > 2 else "")


def _kept_bytes(weight: Weight) -> int:
    pages = list(weight.ranges.values()) if weight.ranges else [weight.page]
    cache, keys = weight.pager.cache, [page.key for page in pages]
    if len(weight.pager.models) > 1:  # its phase may be resting, or not have been learnt yet
        kept = [Where.ON_DEVICE in where for where in cache.lookup(keys)]
    else:
        kept = cache.order_keeps(keys)
    return min(
        sum(page.size for page, is_kept in zip(pages, kept, strict=True) if is_kept), weight.size
    )


def _places(name: str, module: torch.nn.Module, models: Collection[PagedModel]) -> Places:
    places: Places = collections.defaultdict(dict)
    have_run = {m for m in models if any(member.weight.was_wanted for member in m.members)}
    for model, weight in ((m, member.weight) for m in models for member in m.members):
        has_order = len(model.pager.at_passes) > 1
        if weight.copy is not None:
            places["not paged"][weight.name] = weight.size
        elif weight.pin or model.pager.all_fit:
            places["resident"][weight.name] = weight.size
        else:
            if kept := _kept_bytes(weight) if has_order else 0:
                places["resident"][weight.name] = kept
            is_unused = has_order and model in have_run and not weight.was_wanted
            if kept < weight.size:
                place = "pooled" if weight.is_pooled else "unused" if is_unused else "streamed"
                places[place][weight.name] = weight.size - kept
    for own, tensor in {id(t): (own, t) for own, t in tensors_in({name: module})}.values():
        if tensor.layout == torch.strided and not is_paged(tensor):
            places["not paged"][own] = size_of(tensor)
    return places


def _about_the_budget(model: PagedModel, places: Places, has_order: bool) -> Iterator[str]:
    pager, weights = model.pager, [member.weight for member in model.members]
    total, budget, unit = pager.total, pager.budget, pager.granularity

    def remedy(size: int) -> str:
        size = align_up(size, unit)
        return f"{_bytes(size - budget)} more free" if pager.auto else f"budget={_budget(size)}"

    yield f"With {remedy(total)}, nothing streams."
    if blocks := {
        weight.name: weight.size for weight in weights if weight.ranges and not weight.is_packed
    }:
        exact = min(way.least for way in pager.arrangements() if way.is_exact)
        yield (
            f"Used in blocks, which may round differently: {_largest(blocks)}. "
            f"That ends with {remedy(max(exact, *blocks.values()))}."
        )
    if copied := {weight.name: weight.size for weight in weights if weight.was_copied}:
        least = max(copied.values()) + budget - pager.room
        yield (
            f"Copied outside the budget in each pass: {_largest(copied)}. "
            f"That ends with {remedy(least if least > budget else total)}."
        )
    streamed = places["streamed"]
    if has_order and sum(streamed.values()) > total - budget + _SLACK * total:
        room = sum(sorted(streamed.values())[-3:]) + budget // 64
        if room > budget:
            largest = max(streamed, key=streamed.__getitem__)
            yield f"Little can stay beside {largest}. That ends with {remedy(room)}."


def _about_the_rest(model: PagedModel, places: Places, counters: Stats) -> Iterator[str]:
    moving = sum(places["streamed"].values()) + sum(places["pooled"].values())
    marks = model.pager.at_passes
    if len(marks) > 1 and 8 * (marks[1][1] - marks[0][1]) > marks[1][0] - marks[0][0]:
        wanted = max(
            moving, model.pager.cache.order_info().host_budget_bytes if places["streamed"] else 0
        )
        if counters.tiers > 1 and wanted > counters.host_budget_bytes:
            yield f"Passes read from files. host_budget={_budget(wanted)} keeps that in memory."
    if model.waiting:
        yield (
            f"{len(model.waiting)} resident weights cost a lease each, since autograd or a view "
            "may refer to them. Use torch.no_grad(), or freeze them and name a budget."
        )
    if sum(places["not paged"].values()) > _SLACK * model.survey.total:
        yield f"Outside the budget, as new, kept or not saved: {_largest(places['not paged'])}."
    if (slow := model.survey.expanded_on_the_host) and model.pager.device.type != "cpu":
        yield f"Of a type that only the host can expand, in each pass: {_largest(slow)}."
    if slower := [str(flag.name).lower() for flag in Fallback if flag & counters.fallbacks]:
        yield f"Slower paths have run: {', '.join(slower)}. `vramp info` has their remedies."


def _about_a_pass(model: PagedModel, places: Places) -> str:
    if model.pager.all_fit:
        return "A pass uploads 0 B."
    if len(marks := model.pager.at_passes) < 2:
        return "A pass uploads all that it reads, until the second has begun and some can stay."
    uploaded, read = (after - before for before, after in zip(*marks, strict=True))
    misses = ", and what the pools miss" if places["pooled"] else ""
    last = "The last but one" if len(model.pager.models) == 1 else "The cache's last but one"
    return (
        f"A pass uploads {_bytes(sum(places['streamed'].values()))}{misses}. "
        f"{last} uploaded {_bytes(uploaded)}, and read {_bytes(read)} from files."
    )


def _shown(places: Places) -> tuple[str, ...]:
    return (*_PLACES, "unused") if places["unused"] else _PLACES


def _by_component(pipeline: object, has_order: bool) -> tuple[list[str], list[str]]:
    """Its table and its remedies. Those that are of the whole cache are given once."""
    components = components_of(pipeline)
    rows, remedies = [], []
    everything: Places = collections.defaultdict(dict)
    for name, module in components.items():
        models = paged_in({name: module}).values()
        places = _places(name, module, models)
        remedies += [remedy for paged in models for remedy in _remedies(paged, places, has_order)]
        if places["not paged"] and not models:
            remedies.append(f"{name} is outside the budget. offload() of the pipeline pages it.")
        rows.append((name, places))
        for place, sizes in places.items():
            everything[place] |= {f"{name}: {weight}": size for weight, size in sizes.items()}
    width, shown = max(map(len, [*components, "all"])) + 2, _shown(everything)
    lines = [" " * width + "".join(f"{place:>12}" for place in shown)]
    for name, places in (*rows, ("all", everything)):
        cells = (_bytes(sum(places[place].values())) for place in shown)
        lines.append(f"{name:{width}}" + "".join(f"{cell:>12}" for cell in cells))
    return lines, list(dict.fromkeys(remedies))


def _by_place(
    module: torch.nn.Module, paged: PagedModel, has_order: bool
) -> tuple[list[str], list[str]]:
    places = _places("", module, [paged])
    everything = sum(sum(sizes.values()) for sizes in places.values()) or 1
    lines = [f"{'':10}{'weights':>8}{'bytes':>12}{'share':>7}"]
    for place in _shown(places):
        size = sum(places[place].values())
        lines.append(f"{place:10}{len(places[place]):8}{_bytes(size):>12}{size / everything:7.0%}")
    return [*lines, _about_a_pass(paged, places)], _remedies(paged, places, has_order)


def _remedies(paged: PagedModel, places: Places, has_order: bool) -> list[str]:
    budget = () if paged.pager.all_fit else _about_the_budget(paged, places, has_order)
    return [*budget, *_about_the_rest(paged, places, paged.pager.cache.stats())]


def summary(model: object) -> Summary:
    """A short table of where the weights are, with a remedy for anything slow."""
    paged = paged_model(model)
    pager = paged.pager
    pager.catch_up()
    counters, has_order = pager.cache.stats(), len(pager.at_passes) > 1
    host = _bytes(counters.host_budget_bytes) + " of" if counters.tiers > 1 else "no copy in"
    title = (
        f"{type(model).__name__} on {pager.cache.device.name}: a budget of "
        f"{_bytes(counters.device_budget_bytes)}{' (auto)' if pager.auto else ''}, and "
        f"{host} host memory"
    )
    if isinstance(model, torch.nn.Module):
        lines, remedies = _by_place(model, paged, has_order)
    else:
        lines, remedies = _by_component(model, has_order)
    return Summary("\n".join([title, *lines, *(f"- {remedy}" for remedy in remedies)]))
