# SPDX-License-Identifier: MIT
"""Layers of weights in a cache that also holds KV blocks.

The cache's order decides which weights stay on the device. Those are pinned there. The others are
pinned in the host tier, which grows by their size: so KV blocks cannot evict one, and keep all the
room that they had. No page can be read from its source again, and each source is given up.
"""

from __future__ import annotations

import itertools
import mmap
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ..cache import Cache
from ..keys import key_from
from ..page import Lease
from ..sizes import align_up, padded
from ..source import Extent

if TYPE_CHECKING:
    from .storages import Weight

_OWNER = "vllm weights"
_new_key = itertools.count(key_from(_OWNER) >> 64 << 64).__next__


def room_for(weights: Sequence[Weight]) -> int:
    return sum(padded(weight.source.size) for weight in set(weights))


class Layers:
    """`streamed` has, for each layer, the weights that `call()` must lease."""

    def __init__(self, cache: Cache, budget: int, layers: Sequence[Sequence[Weight]]) -> None:
        self._cache = cache
        self._keys = {weight: _new_key() for layer in layers for weight in layer}
        self._pins: list[Lease] = []
        self._host_budget = cache.stats().host_budget_bytes

        cache.set_budget(budget)
        for weight, key in self._keys.items():
            cache.define(key, Extent(weight.source, 0, weight.source.size), label=weight.name)
        cache.set_order(self._keys_of(layer) for layer in layers)
        kept = set(itertools.compress(self._keys, cache.order_keeps(self._keys.values())))
        self.streamed = [[weight for weight in layer if weight not in kept] for layer in layers]
        self.resident_bytes = room_for(list(kept))

        # One at a time, so that the host never holds the model twice.
        self.streamed_bytes = 0
        for weight in (weight for weight in self._keys if weight not in kept):
            self.streamed_bytes += align_up(weight.source.size, mmap.PAGESIZE)
            cache.set_budget(self._host_budget + self.streamed_bytes, "host")
            self._pins.append(cache.pin([self._keys[weight]], tier="host", owner=_OWNER))
            weight.leave_source()
        if resident := [weight for weight in self._keys if weight in kept]:
            self._pins.append(pin := cache.pin(self._keys_of(resident), owner=_OWNER))
            for weight, page in zip(resident, pin, strict=True):
                weight.leave_source()
                weight.place(page.address)

    def _keys_of(self, weights: Sequence[Weight]) -> list[int]:
        return [self._keys[weight] for weight in weights]

    def call(self, layer: int, stream: int | None, work: Callable[[], Any]) -> Any:
        """The layer's weights are in place for what `work` queues on the stream."""
        weights = self.streamed[layer]
        with self._cache.acquire(self._keys_of(weights), stream=stream, owner=_OWNER) as lease:
            try:
                for weight, page in zip(weights, lease, strict=True):
                    weight.place(page.address)
                    weight.before_use()
                result = work()
                for weight in weights:
                    weight.after_use()
                return result
            finally:
                for weight in weights:
                    weight.withdraw()

    def close(self) -> None:
        """Gives the memory back. The device must have finished with the weights."""
        for weight in self._keys:
            weight.withdraw()
        self._pins.clear()
        if not self._cache.closed:
            self._cache.forget(self._keys.values())
            self._cache.set_budget(0)
            self._cache.set_budget(self._host_budget, "host")
