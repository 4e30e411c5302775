# SPDX-License-Identifier: MIT
"""A storage back end for SGLang's HiCache. Pages move straight from and to its host pools."""

from __future__ import annotations

import contextlib
import difflib
import functools
import json
import os
import sys
import time
import uuid
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from . import serving
from .identity import digest
from .items import Item, Spans
from .log import logger

TESTED = "1.0.1"

_require = functools.partial(serving.require, "sglang", TESTED)
_STORAGE = "sglang.srt.mem_cache.hicache_storage"
_SHAPE = ("tp_size", "pp_rank", "pp_size", "attn_cp_rank", "attn_cp_size", "dcp_rank", "dcp_size")
_require(
    {
        f"{_STORAGE}:HiCacheStorageConfig": (*_SHAPE, "tp_rank", "dp_rank", "rank_replicated"),
        f"{_STORAGE}:HiCacheStorageExtraInfo": ("prefix_keys",),
        f"{_STORAGE}:HiCacheStorage.batch_get_v1": ("keys", "host_indices", "extra_info"),
        f"{_STORAGE}:HiCacheStorage.batch_set_v1": ("keys", "host_indices", "extra_info"),
        f"{_STORAGE}:HiCacheStorage.batch_exists_v2": ("keys", "pool_transfers", "extra_info"),
        f"{_STORAGE}:HiCacheStorage.batch_get_v2": ("transfers", "extra_info"),
        f"{_STORAGE}:HiCacheStorage.batch_set_v2": ("transfers", "extra_info"),
        f"{_STORAGE}:PoolTransfer": ("name", "host_indices", "keys", "hit_policy", "block_pages"),
        f"{_STORAGE}:PoolTransferResult": ("kv_hit_pages", "restorable_prefix_pages"),
        f"{_STORAGE}:l3_page_span": ("host_pool",),
        "sglang.srt.mem_cache.pool_host.mha:MHATokenToKVPoolHost.get_page_buffer_meta": (),
        "sglang.srt.plugins.hook_registry:HookRegistry.register": ("target", "hook", "hook_type"),
        "sglang.srt.runtime_context:RuntimeContext.config_leaf": ("name",),
        "sglang.srt.runtime_context:RuntimeContext.is_config_namespace_published": ("name",),
        "sglang.srt.runtime_context:RuntimeContext.overrides_log": (),
    }
)

import numpy as np  # noqa: E402
import psutil  # noqa: E402
import torch  # noqa: E402
from sglang.srt.mem_cache import hicache_storage as hicache  # noqa: E402
from sglang.srt.mem_cache.pool_host.mha import MHATokenToKVPoolHost  # noqa: E402
from sglang.srt.plugins.hook_registry import HookRegistry, HookType  # noqa: E402
from sglang.srt.runtime_context import get_context  # noqa: E402

_KV = str(hicache.PoolName.KV)
# SGLang drops a short hit without a word, so its hold has to run out.
_HOLD_SECONDS = 10
# The server's arguments that change what the same weights compute.
_SETTINGS = (
    "context_length",
    "dtype",
    "indexer_kv_cache_dtype",
    "json_model_override_args",
    "kv_cache_dtype",
    "load_format",
    "model_impl",
    "modelopt_quant",
    "quantization",
    "training_free_loop",
    "weight_version",
)
_ARGUMENTS = ("enable_hierarchical_cache", "hicache_storage_backend", "quantization_param_path")
# These make weights up, or take them from elsewhere than the model's path.
_NOT_FROM_FILES = ("dummy", "remote", "remote_instance")
_UPDATER = "sglang.srt.managers.scheduler_components.weight_updater"
# Every kind of update asks this first.
_UPDATE = f"{_UPDATER}:SchedulerWeightUpdaterManager._weight_update_error"
_FLUSH = "sglang.srt.managers.cache_controller:HiCacheController.reset"


def _has_changed(name: str, path: Path) -> bool:
    """Since this process started, which then loaded it at a time that nobody has noted."""
    start_ns = psutil.Process().create_time() * 1e9
    if os.path.exists(name):
        return bool(serving.last_change(path) > start_ns)
    # A snapshot of the hub stays as it is, but a branch may move to another.
    branches = [ref for ref in path.parents[1].glob("refs/**/*") if ref.is_file()]
    moved = [r for r in branches if r.stat().st_ctime_ns > start_ns and r.read_text() == path.name]
    return bool(moved) and len(os.listdir(path.parent)) > 1


def _model(name: str, is_named: bool) -> list[object] | None:
    """What the server loaded, and how, or None if that cannot be told.

    `name` ends with the KV's type and format. `is_named`: the user vouches for the weights.
    """
    context = get_context()
    if not context.is_config_namespace_published("model"):  # SGLang's classes, with no server
        with contextlib.suppress(OSError, ValueError):
            return [serving.weights(serving.checkpoint(name))]
        return [name]
    _require({"sglang.srt.server_args:ServerArgs": (*_SETTINGS, *_ARGUMENTS)})
    get = context.config_leaf
    models = [(get("model_path"), get("revision"))]
    if draft := get("speculative_draft_model_path"):
        models.append((draft, get("speculative_draft_model_revision")))
    loras = [lora.lora_path for lora in get("lora_paths") or ()]
    form = [name.removeprefix(get("served_model_name") or ""), *map(str, map(get, _SETTINGS))]
    scales = [path] if (path := get("quantization_param_path")) else []
    is_server = get("enable_hierarchical_cache")  # and not only a controller
    try:
        if _updates.is_late and not is_named:
            raise ValueError("the weights may have been updated before the storage was attached")
        if get("load_format") in _NOT_FROM_FILES:
            raise ValueError(f"the load format {get('load_format')} reads no local checkpoint")
        paths = [serving.checkpoint(*model, get("download_dir")) for model in models]
        # SGLang's keys have these adapters' names and paths, but not their bytes.
        adapters = list(map(serving.checkpoint, loras))
        files = sorted(file for adapter in adapters for file in adapter.glob("adapter_*"))
        identity = [form, *map(serving.weights, paths), *map(digest, files + scales)]
        names = [model for model, _ in models] + loras + scales
        loaded = zip(names, [*paths, *adapters, *map(Path, scales)], strict=True)
        changed = [name for name, path in loaded if is_server and _has_changed(name, path)]
    except (OSError, ValueError) as error:
        if is_named:
            return [form, models, loras, scales]
        advice = "To share them, name these weights in the option 'namespace'"
        logger.warning("vramp shares no pages with other servers or runs: %s. %s", error, advice)
        return None
    if changed:
        logger.warning("vramp shares no pages until a restart: %s has changed", changed[0])
        return None
    return identity


class _Updates:
    """Weights that changed in memory have no identity, so their pages stay this process's own."""

    def __init__(self) -> None:
        self.epoch, self._is_hooked = "", False
        self.is_late = False  # the server ran for a while before the watch began

    def watch(self) -> None:
        """SGLang does not tell its storage of an update."""
        context = get_context()
        changed = {name for _, fields in context.overrides_log() for name in fields}
        if changed & {"model_path", "weight_version"}:  # before the storage was attached
            self._begin()
        if _UPDATER in sys.modules and not self._is_hooked:  # which every scheduler imports
            _require({_UPDATE: (), _FLUSH: (), "sglang.srt.server_args:ServerArgs": _ARGUMENTS})
            HookRegistry.register(_UPDATE.replace(":", "."), self._begin, HookType.BEFORE)
            HookRegistry.register(_FLUSH.replace(":", "."), self._flushed, HookType.AFTER)
            HookRegistry.apply_hooks()
            self._is_hooked = True
            if context.is_config_namespace_published("model"):
                get = context.config_leaf
                is_server = get("enable_hierarchical_cache")
                self.is_late = is_server and get("hicache_storage_backend") != "dynamic"

    def _begin(self, *_: object, **__: object) -> None:
        self.epoch = uuid.uuid4().hex

    def _flushed(self, *_: object, **__: object) -> None:
        if self.epoch:  # up to the flush, SGLang may have stored what the old weights made
            self._begin()


_updates = _Updates()


class _Pool:
    """One of SGLang's host pools, as keys and items."""

    def __init__(self, host: Any, identity: list[object]) -> None:
        self.host, self.span = host, hicache.l3_page_span(host)
        try:
            meta = host.get_page_buffer_meta(torch.arange(self.span))
        except (NotImplementedError, ValueError):  # such as a Mamba pool with side states
            meta = None
        self.sizes: list[int] | None = meta and np.ravel(meta[1]).tolist()
        # Some pools have addresses, some flat pages, and most have both.
        size = self.sizes or host.get_dummy_flat_data_page().nbytes
        form = [type(host).__name__, host.layout, str(host.dtype), self.span, size]
        self._scope = serving.Scope(json.dumps([*identity, *form]))

    def keys(self, names: Sequence[str]) -> list[bytes]:
        epoch = _updates.epoch
        return self._scope.keys([epoch + name for name in names] if epoch else names)


def _ends(transfer: Any, found: list[bool]) -> set[int]:
    """The lengths of the prefixes that a pool can restore, which has the pages `found`."""
    ends, run = set(), 0
    step = _step(transfer)
    for end in range(step, len(found) + 1, step):
        run = run + 1 if found[end - 1] else 0
        if run >= len(_needed(transfer, end)):
            ends.add(end)
    return ends


def _step(transfer: Any) -> int:
    is_grouped = transfer.hit_policy == hicache.PoolHitPolicy.BLOCK_GROUPS
    return max(1, transfer.block_pages) if is_grouped else 1


def _needed(transfer: Any, end: int) -> range:
    """Which of a pool's pages a prefix of that length needs."""
    if transfer.hit_policy == hicache.PoolHitPolicy.TRAILING_PAGES:
        return range(max(0, end - max(1, len(transfer.keys or ()))), end)
    return range(_step(transfer) - 1, end, _step(transfer))


class VrampStorage(hicache.HiCacheStorage):
    """For `--hicache-storage-backend dynamic`, whose extra configuration has vramp's options."""

    rank_keyed_mha_drafts = True

    def __init__(self, config: Any, _: object = None) -> None:
        self._config, options = config, config.extra_config
        for unknown in options.keys() - serving.OPTIONS:  # SGLang's own options are among them
            if meant := difflib.get_close_matches(unknown, serving.OPTIONS, 1, 0.8):
                raise ValueError(f"vramp has no option {unknown!r}, but has {meant[0]!r}")
        options["interface_v1"] = 1  # SGLang picks its path once the back end is made
        _updates.watch()
        self._model = _model(config.model_name or "", bool(options.get("namespace")))
        self._identity = [
            self._model or uuid.uuid4().hex,
            options.get("namespace"),
            [getattr(config, field) for field in _SHAPE],
        ]
        self._pools: dict[str, _Pool] = {}
        self._samples: deque[tuple[bool, int, float]] = deque()
        name = f"sglang dp{config.dp_rank} pp{config.pp_rank} tp{config.tp_rank}"
        self.cache = serving.open_cache(options, name, host_budget=serving.warm_budget())

    @property
    def requires_rank_local_backup(self) -> bool:
        """Ranks whose keys are their own cannot leave the writing to the first."""
        return not self._model or bool(_updates.epoch)

    def register_mem_pool_host(self, mem_pool_host: Any) -> None:
        super().register_mem_pool_host(mem_pool_host)
        self.register_mem_host_pool_v2(mem_pool_host, _KV)

    def register_mem_host_pool_v2(self, host_pool: Any, host_pool_name: str) -> None:
        super().register_mem_host_pool_v2(host_pool, host_pool_name)
        name = str(host_pool_name)
        # Beside an MLA pool that is the same on every rank, these are still split by head.
        is_split = name == hicache.PoolName.MAMBA or isinstance(host_pool, MHATokenToKVPoolHost)
        rank = self._config.tp_rank if is_split or not self._config.is_rank_replicated else None
        self._pools[name] = _Pool(host_pool, [*self._identity, name, rank])

    def exists(self, key: str) -> bool:
        return self.cache.prefix_length(self._pools[_KV].keys([key])) == 1

    def batch_exists(self, keys: list[str], extra_info: Any = None) -> int:
        return self.cache.prefix_length(self._pools[_KV].keys(keys), hold=_HOLD_SECONDS)

    def batch_exists_v2(
        self, keys: list[str], pool_transfers: list[Any] | None = None, extra_info: Any = None
    ) -> Any:
        transfers = pool_transfers or []
        length = self.cache.prefix_length(self._pools[_KV].keys(keys))
        ends, hits = set(range(1, length + 1)), {_KV: length}
        for transfer in transfers:
            is_chain = transfer.hit_policy == hicache.PoolHitPolicy.ALL_PAGES
            ticket = self.cache.find(self._pools[transfer.name].keys(keys), chain=is_chain)
            own = _ends(transfer, ticket.wait(check=False).succeeded[:length])
            hits[transfer.name] = max(own, default=0)
            ends &= own
        end = max(ends, default=0)
        wanted = self._pools[_KV].keys(keys[:end])
        for transfer in transfers:
            wanted += self._pools[transfer.name].keys([keys[i] for i in _needed(transfer, end)])
        self.cache.find(wanted, hold=_HOLD_SECONDS).wait(check=False)
        hits = {name: pages for name, pages in hits.items() if pages}
        return hicache.PoolTransferResult(end, hits, sorted(ends))

    def batch_get_v1(
        self, keys: list[str], host_indices: Any, extra_info: Any = None
    ) -> list[bool]:
        return self._move(False, hicache.PoolTransfer(_KV, host_indices, keys=keys), extra_info)

    def batch_set_v1(
        self, keys: list[str], host_indices: Any, extra_info: Any = None
    ) -> list[bool]:
        return self._move(True, hicache.PoolTransfer(_KV, host_indices, keys=keys), extra_info)

    def batch_get_v2(self, transfers: list[Any], extra_info: Any = None) -> dict[str, list[bool]]:
        return self._move_each(False, transfers, extra_info)

    def batch_set_v2(self, transfers: list[Any], extra_info: Any = None) -> dict[str, list[bool]]:
        return self._move_each(True, transfers, extra_info)

    def _move_each(self, put: bool, transfers: list[Any], extra: Any) -> dict[str, list[bool]]:
        results: dict[str, list[bool]] = {}
        for transfer in transfers:
            results.setdefault(transfer.name, []).extend(self._move(put, transfer, extra))
        return results

    def _move(self, put: bool, transfer: Any, extra: Any) -> list[bool]:
        pool, indices, start = self._pools[transfer.name], transfer.host_indices, time.monotonic()
        if not (keys := pool.keys(transfer.keys or [])):
            return []
        if indices is None or len(indices) != len(keys) * pool.span:
            raise ValueError(f"{len(keys)} {transfer.name} pages need {pool.span} indices each")
        items: Spans | list[Item]
        if pool.sizes:
            addresses = np.reshape(pool.host.get_page_buffer_meta(indices)[0], (len(keys), -1))
            items = Spans(keys, addresses, pool.sizes, page_bytes=sum(pool.sizes), owner=pool.host)
        else:
            firsts = indices[:: pool.span].tolist()
            pages = [
                pool.host.get_data_page(first) if put else pool.host.get_dummy_flat_data_page()
                for first in firsts
            ]
            # A pool that only numbers the others' pages has none of its own, so a byte stands in.
            arrays = [page.view(torch.uint8) if len(page) else bytearray(1) for page in pages]
            items = [Item(k, a, page_bytes=len(a)) for k, a in zip(keys, arrays, strict=True)]
        if put:
            is_chain = transfer.hit_policy != hicache.PoolHitPolicy.TRAILING_PAGES
            before = (extra and extra.prefix_keys) if is_chain and _step(transfer) == 1 else None
            parent = pool.keys(before[-1:])[0] if before else None
            ticket = self.cache.put(items, discardable=True, chain=is_chain, parent=parent)
        else:
            ticket = self.cache.get(items)
        info = ticket.wait(check=False)
        if not put and not pool.sizes:
            for first, page, is_hit in zip(firsts, pages, info.succeeded, strict=True):
                if is_hit:
                    pool.host.set_from_flat_data_page(first, page)
        if self._config.enable_storage_metrics and info.bytes:
            rate = info.bytes / 1e9 / (time.monotonic() - start)
            self._samples.append((put, info.statuses.count(0), rate))
        return info.succeeded

    def get(self, *_: object, **__: object) -> NoReturn:
        raise NotImplementedError(
            "vramp has only the path that does not copy (interface_v1): call batch_get_v1() and "
            "batch_set_v1()"
        )

    set = batch_get = batch_set = get

    def get_stats(self) -> Any:
        """The pages and the GB/s of each batch since the last call."""
        from sglang.srt.observability.metrics_collector import StorageMetrics  # a slow import

        metrics = StorageMetrics()
        while self._samples:
            put, pages, rate = self._samples.popleft()
            (metrics.backup_pgs if put else metrics.prefetch_pgs).append(pages)
            (metrics.backup_bandwidth if put else metrics.prefetch_bandwidth).append(rate)
        return metrics

    def clear(self) -> None:
        """Drops the pages of every SGLang server that shares the store."""
        self.cache.reset()

    def close(self) -> None:
        self.cache.close()
