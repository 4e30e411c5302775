# SPDX-License-Identifier: MIT
"""A worker's one cache, which its paged weights and its KV blocks share."""

from __future__ import annotations

from typing import Any

import torch

from ..cache import Cache

# By engine, since one process may run several.
_caches: dict[str, Cache] = {}


def options(config: Any) -> dict[str, Any]:
    """vramp's options in a VllmConfig: those of `--additional-config`, then the KV connector's."""
    additional = config.additional_config
    merged = dict(additional.get("vramp", {}) if isinstance(additional, dict) else {})
    if transfer := config.kv_transfer_config:
        extra = transfer.kv_connector_extra_config
        if "Vramp" in f"{transfer.kv_connector} {extra.get('spec_name')}":
            merged |= extra
    return merged


def worker_cache(config: Any) -> Cache:
    """Opens it at first, on the worker's device. Paging weights takes a `set_budget()`."""
    cache = _caches.get(config.instance_id)
    if cache is None or cache.closed:
        is_cuda = config.device_config.device_type == "cuda"
        cache = _caches[config.instance_id] = Cache(
            f"cuda:{torch.cuda.current_device()}" if is_cuda else "host",
            budget=0,
            host_budget=options(config).get("host_budget"),
            name=f"vllm rank {config.parallel_config.rank}",
        )
    return cache
