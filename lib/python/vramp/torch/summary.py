# SPDX-License-Identifier: MIT
"""Where a model's weights are, what a pass moves, and what would make it faster."""

from __future__ import annotations

import collections
from collections.abc import Iterator

import torch

from ..cache import Stats
from ..sizes import align_up
from .model import paged_model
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
    kept = weight.pager.cache.order_keeps(page.key for page in pages)
    return min(
        sum(page.size for page, is_kept in zip(pages, kept, strict=True) if is_kept), weight.size
    )


def _places(module: torch.nn.Module, model: PagedModel, has_order: bool) -> Places:
    places: Places = collections.defaultdict(dict)
    for weight in (member.weight for member in model.members):
        if weight.copy is not None:
            places["not paged"][weight.name] = weight.size
        elif weight.pin or model.pager.all_fit:
            places["resident"][weight.name] = weight.size
        else:
            if kept := _kept_bytes(weight) if has_order else 0:
                places["resident"][weight.name] = kept
            is_pooled = weight.stack and weight.pooled and not weight.pooled[1].is_read_whole
            if kept < weight.size:
                places["pooled" if is_pooled else "streamed"][weight.name] = weight.size - kept
    for name, tensor in (*module.named_parameters(), *module.named_buffers()):
        if tensor.layout == torch.strided and not is_paged(tensor):
            places["not paged"][name] = size_of(tensor)
    return places


def _remedies(
    model: PagedModel, places: Places, counters: Stats, moved: tuple[int, int] | None
) -> Iterator[str]:
    pager, weights = model.pager, [member.weight for member in model.members]
    total, budget = pager.total, counters.device_budget_bytes
    exact = align_up(min(w.least for w in pager.arrangements() if w.is_exact), pager.granularity)
    if not pager.all_fit:
        whole = _budget(align_up(total, pager.granularity))
        if pager.auto:
            yield f"Free {_bytes(total - budget)} more on the device, and nothing streams."
        else:
            yield f"With budget={whole} nothing streams; budget='auto' takes what is free."
    if blocks := {w.name: w.size for w in weights if w.ranges}:
        yield f"Used in blocks, which may round differently: {_largest(blocks)}. budget={_budget(exact)} ends that."
    if copied := {w.name: w.size for w in weights if w.was_copied}:
        least = _budget(align_up(max(copied.values()) + budget - pager.room, pager.granularity))
        yield f"Copied outside the budget in each pass: {_largest(copied)}. budget={least} ends that."
    streamed = places["streamed"]
    if places["resident"] or moved:
        if (
            sum(streamed.values()) > total - budget + _SLACK * total
            and not places["pooled"].keys() - streamed.keys()
            and not pager.all_fit
        ):
            two = sum(sorted(w.size for w in weights)[-2:])
            yield f"Little can stay beside {_largest(streamed)}: try budget={_budget(max(two, budget + budget // 8))}."
    if moved and moved[1] > moved[0] // 8 and not pager.all_fit:
        wanted = sum(streamed.values()) + sum(places["pooled"].values())
        wanted = max(wanted, pager.cache.order_info().host_budget_bytes if streamed else 0)
        if wanted > counters.host_budget_bytes:
            yield f"Passes read from files. host_budget={_budget(wanted)} keeps that in memory."
    if model.waiting:
        yield (
            f"{len(model.waiting)} resident weights cost a lease each, since a graph or a view "
            "refers to them. Use torch.no_grad(), or freeze them."
        )
    if sum(places["not paged"].values()) > _SLACK * total:
        yield f"Outside the budget, as new, kept or not saved: {_largest(places['not paged'])}."
    if slower := [
        str(flag.name).lower() for flag in type(counters.fallbacks) if flag & counters.fallbacks
    ]:
        yield f"Slower paths have run: {', '.join(slower)}. `vramp info` has their remedies."


def summary(model: torch.nn.Module) -> Summary:
    """A short table of where the model's weights are, with a remedy for anything slow."""
    paged = paged_model(model)
    pager = paged.pager
    pager.catch_up()
    counters, marks = pager.cache.stats(), pager.at_passes
    has_order = len(marks) > 1
    moved = (marks[1][0] - marks[0][0], marks[1][1] - marks[0][1]) if has_order else None
    places = _places(model, paged, has_order)
    everything = sum(sum(sizes.values()) for sizes in places.values())
    lines = [
        f"{type(model).__name__} on {pager.cache.device.name}: a budget of "
        f"{_bytes(counters.device_budget_bytes)}{' (auto)' if pager.auto else ''}, and "
        f"{_bytes(counters.host_budget_bytes)} of host memory",
        f"{'':10}{'weights':>8}{'bytes':>12}{'share':>7}",
    ]
    for place in _PLACES:
        size = sum(places[place].values())
        lines.append(f"{place:10}{len(places[place]):8}{_bytes(size):>12}{size / everything:7.0%}")
    if pager.all_fit:
        lines.append("A pass uploads 0 B.")
    elif moved:
        streamed = sum(places["streamed"].values())
        lines.append(
            f"A pass uploads {_bytes(streamed)}{', and what the pools miss' if places['pooled'] else ''}. "
            f"The last but one uploaded {_bytes(moved[0])}, and read {_bytes(moved[1])} from files."
        )
    else:
        lines.append(
            "A pass uploads all that it reads, until the second has begun and some can stay."
        )
    return Summary(
        "\n".join([*lines, *(f"- {text}" for text in _remedies(paged, places, counters, moved))])
    )
