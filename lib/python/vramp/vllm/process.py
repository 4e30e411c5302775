# SPDX-License-Identifier: MIT
"""The caches of an engine. A worker has one, which its paged weights and its KV blocks share."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .. import serving
from ..cache import Cache
from ..device import available_memory

# A rank's default for KV blocks: eight pin at most half of the free memory, and in seconds.
_SHARE_OF_MEMORY = 16
_MOST_BY_DEFAULT = 32 << 30
_SCHEDULER_HOST_BUDGET = "16MiB"

# By engine, since one process may run several. A cache closes with its last user.
_caches: weakref.WeakValueDictionary[str, Cache] = weakref.WeakValueDictionary()


def _connector_options(config: Any) -> Iterator[dict[str, Any]]:
    """Of vramp's KV connector, if there is one, alone or in a MultiConnector."""
    if transfer := config.kv_transfer_config:
        children = transfer.kv_connector_extra_config.get("connectors", [])
        for connector in (vars(transfer), *children):
            extra = connector.get("kv_connector_extra_config", {})
            if "Vramp" in f"{connector.get('kv_connector')} {extra.get('spec_name')}":
                yield extra


def options(config: Any) -> dict[str, Any]:
    """vramp's options in a VllmConfig: those of `--additional-config`, then the KV connector's."""
    additional = config.additional_config
    merged = dict(additional.get("vramp", {}) if isinstance(additional, dict) else {})
    for extra in _connector_options(config):
        merged |= extra
    return merged


def _cache_options(config: Any) -> dict[str, Any]:
    return {name: value for name, value in options(config).items() if name in serving.OPTIONS}


def worker_cache(config: Any) -> Cache:
    """Opens it at first, on the worker's device. Paging weights takes a `set_budget()`."""
    cache = _caches.get(config.instance_id)
    if cache is None or cache.closed:
        kind = config.device_config.device_type
        if kind not in ("cpu", "cuda"):
            raise ValueError(f"vramp cannot reach the memory of vLLM's device '{kind}'")
        defaults: dict[str, Any] = {}
        if list(_connector_options(config)):
            defaults["host_budget"] = min(available_memory() // _SHARE_OF_MEMORY, _MOST_BY_DEFAULT)
        cache = _caches[config.instance_id] = serving.open_cache(
            _cache_options(config),
            f"vllm rank {config.parallel_config.rank}",
            device=f"cuda:{torch.cuda.current_device()}" if kind == "cuda" else "host",
            **defaults,
        )
    return cache


def scheduler_cache(config: Any) -> Cache:
    """It only looks pages up in the workers' store."""
    small = _cache_options(config) | {"host_budget": _SCHEDULER_HOST_BUDGET}
    return serving.open_cache(small, "vllm scheduler")


def compute_stream(cache: Cache) -> Callable[[], int]:
    """On the host device, 0 is the calling thread."""
    return (lambda: torch.cuda.current_stream().cuda_stream) if cache.device.is_cuda else int
