# SPDX-License-Identifier: MIT
"""All that KV offload takes from vLLM, whose interfaces for it are experimental or private."""

# It imports only what it has checked, and imports it for the other modules.
# ruff: noqa: E402, F401
# mypy: implicit-reexport

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .. import serving
from .load_format import TESTED

_BASE = "vllm.v1.kv_offload.base"
_CONNECTORS = "vllm.distributed.kv_transfer.kv_connector.v1"
_CONNECTOR = f"{_CONNECTORS}.offloading_connector:OffloadingConnector"
# The fields that change a block's bytes, or its hash. Check them for each new version.
_SETTINGS = {
    "model_config": (
        *("dtype", "quantization", "quantization_config", "max_model_len", "convert"),
        *("disable_sliding_window", "model_impl", "model_class_overrides", "code_revision"),
    ),
    "cache_config": (
        *("cache_dtype", "kv_cache_dtype_skip_layers", "sliding_window_cache_dtype"),
        *("mamba_cache_dtype", "mamba_ssm_cache_dtype", "kv_sharing_fast_prefill"),
        *("swa_bounded_replay", "prefix_cache_retention_interval", "prefix_caching_hash_algo"),
    ),
    "parallel_config": (
        *("tensor_parallel_size", "pipeline_parallel_size", "prefill_context_parallel_size"),
        *("decode_context_parallel_size", "cp_kv_cache_interleave_size"),
    ),
    "attention_config": ("use_non_causal", "indexer_kv_dtype"),
    "load_config": ("ignore_patterns",),
}
_MULTIMODAL_SETTINGS = (
    *("media_io_kwargs", "mm_processor_kwargs", "mm_hasher_algorithm", "mm_encoder_attn_dtype"),
    *("mm_encoder_fp8_scale_path", "video_pruning_rate", "video_pruning_method"),
)
_ADAPTER_SETTINGS = (
    *("lora_dtype", "target_modules", "enable_embedding_modules", "enable_tower_connector_lora"),
    "enable_mixed_moe_lora_format",
)
_WEIGHT_CHANGES = (
    "reload_weights",
    "reset_weights",
    "start_weight_update",
    "update_weights",
    "finish_weight_update",
)

NEEDS = {
    f"{_BASE}:OffloadingManager.lookup": ("key", "req_context"),
    f"{_BASE}:OffloadingManager.commit_hits": ("keys", "req_context"),
    f"{_BASE}:OffloadingManager.prepare_load": ("keys", "req_context"),
    f"{_BASE}:OffloadingManager.prepare_store": ("keys", "req_context", "trigger", "drain"),
    f"{_BASE}:OffloadingManager.on_request_finished": ("req_context",),
    f"{_BASE}:OffloadingManager.on_schedule_end": ("context",),
    f"{_BASE}:OffloadingManager.on_step_end": ("context",),
    f"{_BASE}:OffloadingManager.reset_cache": (),
    f"{_BASE}:OffloadingWorker.submit_store": ("job_id", "device_ptrs", "dst_spec"),
    f"{_BASE}:OffloadingWorker.submit_load": ("job_id", "src_spec", "device_ptrs"),
    f"{_BASE}:OffloadingWorker.make_compute_wait": ("job_ids",),
    f"{_BASE}:OffloadingSpec.get_worker": ("kv_caches",),
    f"{_BASE}:OffloadingSpec.build_metric_definitions": ("extra_config",),
    f"{_BASE}:ReqContext": ("req_id", "load_tier_filter"),
    f"{_BASE}:ReqContext.get_prefix_keys": ("end_token",),
    f"{_BASE}:ReqContext.get_offload_key_position": ("key",),
    f"{_BASE}:CompletedTransfer": ("keys", "req_context", "trigger", "success"),
    f"{_BASE}:ScheduleEndContext": ("new_req_ids", "preempted_req_ids"),
    f"{_BASE}:DevicePointers": ("ptrs", "sizes"),
    f"{_BASE}:DevicePointerGroupInfo": ("group_size", "n_data_refs", "skip", "dev_ptr_offset"),
    "vllm.v1.kv_offload.pointer_utils:iter_pointer_groups": ("device_ptrs", "blocks_per_chunk"),
    "vllm.v1.kv_offload.config:OffloadingConfig": ("groups", "cache", "kv_cache_layout"),
    f"{_CONNECTOR}.get_handshake_metadata": (),
    f"{_CONNECTOR}.set_xfer_handshake_metadata_pp_aware": ("metadata",),
    f"{_CONNECTOR}.build_connector_worker_meta": (),
    f"{_CONNECTOR}.update_connector_output": ("connector_output",),
    f"{_CONNECTOR}.on_new_request": ("request",),
    f"{_CONNECTOR}.get_num_new_matched_tokens": ("request", "num_computed_tokens"),
    f"{_CONNECTOR}.bind_kv_cache_manager": ("kv_cache_manager",),
    f"{_CONNECTOR}.handle_preemptions": ("kv_connector_metadata",),
    f"{_CONNECTOR}.unregister_kv_caches": (),
    f"{_CONNECTORS}.offloading.common:OffloadingConnectorMetadata": ("load_jobs", "store_jobs"),
    f"{_CONNECTORS}.offloading.common:OffloadingWorkerMetadata.aggregate": ("other",),
    f"{_CONNECTORS}.offloading.metrics:OffloadingConnectorStats.set_gauge": ("labelvalues",),
    "vllm.v1.metrics.cache_hit_source:CacheHitSource": (),
    "vllm.config:KVTransferConfig": ("kv_load_failure_policy",),
    "vllm.config:MultiModalConfig": (*_MULTIMODAL_SETTINGS, "mm_processor_cache_gb"),
    "vllm.config:LoRAConfig": _ADAPTER_SETTINGS,
    "vllm.config:ModelConfig": _SETTINGS["model_config"],
    "vllm.config:CacheConfig": _SETTINGS["cache_config"],
    "vllm.config:ParallelConfig": _SETTINGS["parallel_config"],
    "vllm.config:AttentionConfig": _SETTINGS["attention_config"],
    "vllm.config:LoadConfig": _SETTINGS["load_config"],
}
serving.require("vllm", TESTED, NEEDS)

import torch
import vllm
import vllm.envs
from vllm.distributed.kv_transfer.kv_connector.v1.base import (
    KVConnectorBase_V1,
    KVConnectorHandshakeMetadata,
)
from vllm.distributed.kv_transfer.kv_connector.v1.offloading.common import (
    OffloadingConnectorMetadata,
    OffloadingWorkerMetadata,
)
from vllm.distributed.kv_transfer.kv_connector.v1.offloading.metrics import OffloadingConnectorStats
from vllm.distributed.kv_transfer.kv_connector.v1.offloading_connector import OffloadingConnector
from vllm.logger import init_logger
from vllm.v1.kv_offload.base import (
    CanonicalKVCaches,
    DevicePointers,
    LoadStoreSpec,
    LookupResult,
    Medium,
    OffloadingCounterMetadata,
    OffloadingGaugeMetadata,
    OffloadingManager,
    OffloadingMetricMetadata,
    OffloadingSpec,
    OffloadingWorker,
    OffloadPolicy,
    PrepareStoreOutput,
    ReqContext,
    RequestOffloadingContext,
    ScheduleEndContext,
    StepEndContext,
    StepResult,
    StoreTrigger,
    TransferResult,
    get_offload_group_idx,
)
from vllm.v1.kv_offload.config import OffloadingConfig
from vllm.v1.kv_offload.pointer_utils import iter_pointer_groups
from vllm.v1.metrics.cache_hit_source import CacheHitSource
from vllm.v1.worker.worker_base import WorkerBase

logger = init_logger("vllm.vramp")


def _callers(kind: type) -> list[Any]:
    """The objects of a kind whose methods are running, innermost first.

    vLLM hands a spec neither its connector nor its worker.
    """
    found, frame = {}, inspect.currentframe()
    while frame:
        if frame.f_code.co_varnames[:1] == ("self",):
            caller = frame.f_locals.get("self")
            if issubclass(type(caller), kind):
                found[id(caller)] = caller
        frame = frame.f_back
    if not found:
        raise RuntimeError(
            f"vramp's spec was not called by a {kind.__name__}, as it is in vLLM {TESTED}; this is "
            f"vLLM {vllm.__version__}"
        )
    return list(found.values())


def config_of(connector: Any) -> Any:
    return connector._vllm_config


def adopt_connector(ours: type) -> Any:
    """Makes the connector that is building a spec one of ours, and gives its VllmConfig."""
    connector, *around = _callers(KVConnectorBase_V1)
    if type(connector) is OffloadingConnector:
        # A MultiConnector files its children's metrics under their classes' names.
        connector.__class__ = type(OffloadingConnector.__name__, (ours,), {})
    if not isinstance(connector, ours):
        raise ValueError(
            f"vramp's spec cannot serve {type(connector).__name__}; use {ours.__name__}"
        )
    # A cache may lose any page. The scheduler reads this just after it has built its connector.
    for each in (connector, *around):
        config_of(each).kv_transfer_config.kv_load_failure_policy = "recompute"
    return config_of(connector)


def _watch(owner: Any, name: str, before: Callable[..., None]) -> None:
    method = getattr(owner, name)

    @functools.wraps(method)
    def watched(*arguments: Any, **named: Any) -> Any:
        before(*arguments, **named)
        return method(*arguments, **named)

    setattr(owner, name, watched)


def watch_adapters(on_load: Callable[[Any], None]) -> None:
    """In the engine that is building its scheduler. vLLM tells no connector of an adapter."""
    from vllm.v1.engine.core import EngineCore

    _watch(_callers(EngineCore)[0], "add_lora", lambda lora_request: on_load(lora_request))


def watch_weights(on_change: Callable[[], None]) -> None:
    """In the worker that is building a spec's worker. vLLM tells no connector of new weights."""

    def watch(owner: Any, name: str) -> None:
        _watch(owner, name, lambda *_, **__: on_change())

    worker = _callers(WorkerBase)[0]
    for name in _WEIGHT_CHANGES:
        watch(worker, name)
    # Trainers' worker extensions go to the model itself.
    if hasattr(model := worker.get_model(), "load_weights"):
        watch(model, "load_weights")


def layout(config: Any, offloading: OffloadingConfig) -> str:
    """What only a worker knows of its blocks: each layer's back end, shape and scales."""
    layers = config.compilation_config.static_forward_context
    groups = _callers(KVConnectorBase_V1)[0]._kv_cache_config.kv_cache_groups
    described = [
        (
            name,
            spec,
            layers[name].get_attn_backend().__name__,
            [getattr(layers[name], f"_{of}_scale_float", None) for of in "kv"],
        )
        for group in offloading.groups
        for name, spec in groups[group.group_id].kv_cache_specs.items()
    ]
    device = config.device_config.device_type
    if device == "cuda" and config.cache_config.cache_dtype != "auto":
        device = torch.cuda.get_device_capability()  # its kernels pack quantised blocks their way
    return repr((device, offloading.kv_cache_layout, described))


def models(config: Any) -> Iterator[tuple[Any, Any]]:
    """The ModelConfig and LoadConfig of each model that has layers in the KV cache."""
    yield config.model_config, config.load_config
    speculative = config.speculative_config
    if speculative and speculative.draft_model_config not in (None, config.model_config):
        yield speculative.draft_model_config, speculative.draft_load_config or config.load_config


def settings(config: Any, offloading: OffloadingConfig) -> object:
    """All but the weights that the scheduler knows to change a block's bytes."""
    models_settings = [
        (
            _without_origin(model.hf_config.to_dict()),  # it has hf_overrides in it
            _fields(model, _SETTINGS["model_config"]),
            _fields(model.multimodal_config, _MULTIMODAL_SETTINGS),
        )
        for model, _ in models(config)
    ]
    return (
        vllm.__version__,
        models_settings,
        {name: _fields(getattr(config, name), fields) for name, fields in _SETTINGS.items()},
        _fields(config.speculative_config, ("method",)),
        config.num_hash_lookahead_tokens,
        vllm.envs.VLLM_MOE_ROUTING_SIMULATION_STRATEGY,
        [(group.group_id, group.tokens_per_block) for group in offloading.groups],
        offloading.cache,
    )


def numbers_media(config: Any) -> bool:
    """Whether a block's hash has only an image's number in its server's run, for want of a hash."""
    media = config.model_config.multimodal_config
    return bool(media) and not (
        media.mm_processor_cache_gb or config.cache_config.enable_prefix_caching
    )


def adapter_settings(config: Any) -> object:
    return _fields(config.lora_config, _ADAPTER_SETTINGS)


def _fields(config: Any, names: tuple[str, ...]) -> dict[str, Any] | None:
    return config and {name: getattr(config, name) for name in names}


def _without_origin(config: Any) -> Any:
    """So that copies of a checkpoint share their blocks."""
    if not isinstance(config, dict):
        return config
    origin = ("_name_or_path", "_commit_hash", "transformers_version")
    return {name: _without_origin(value) for name, value in config.items() if name not in origin}


def start_time(config: Any) -> int:
    """In nanoseconds: when the engine was configured, which is before it loaded anything."""
    return int(config.instance_id.partition("_")[0])  # Ray's data-parallel engines add "_dp1"


def digests_folder() -> Path:
    return Path(vllm.envs.VLLM_CACHE_ROOT, "vramp")


def checkpoint(name: str, revision: Any = None, download_dir: str | None = None) -> Path:
    """Where the files are that vLLM loads for a name."""
    if vllm.envs.VLLM_USE_MODELSCOPE and not os.path.exists(name):
        raise ValueError(f"{name} is from ModelScope")
    # vLLM has pinned a branch to the commit that it loaded.
    return serving.checkpoint(name, getattr(revision, "resolved", revision), download_dir)
