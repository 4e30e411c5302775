# SPDX-License-Identifier: MIT
"""The two classes that vLLM's configuration can name for KV offload."""

from __future__ import annotations

import secrets
from collections.abc import Mapping
from typing import Any

from .. import serving
from . import metrics, naming, process
from . import private as vllm
from .manager import Manager
from .messages import Rank, WorkerMetadata
from .worker import Worker


def _name_spec(config: Any) -> None:
    extra = config.kv_transfer_config.kv_connector_extra_config
    extra.update(spec_name=VrampSpec.__name__, spec_module_path=__package__)


class VrampConnector(vllm.OffloadingConnector):
    """vLLM's OffloadingConnector, which also carries what its spec's two sides tell each other."""

    def __init__(self, vllm_config: Any, role: Any, kv_cache_config: Any) -> None:
        _name_spec(vllm_config)
        super().__init__(vllm_config, role, kv_cache_config)

    @classmethod
    def build_prom_metrics(cls, vllm_config: Any, *arguments: Any, **named: Any) -> Any:
        _name_spec(vllm_config)
        return super().build_prom_metrics(vllm_config, *arguments, **named)

    def get_handshake_metadata(self) -> Rank:
        worker: Worker = self.connector_worker.worker
        return worker.rank

    def set_xfer_handshake_metadata_pp_aware(self, metadata: Mapping[Any, Rank]) -> None:
        self.scheduler.manager.meet(metadata.values())

    def build_connector_worker_meta(self) -> WorkerMetadata | None:
        plain, report = super().build_connector_worker_meta(), self.connector_worker.worker.report()
        if plain is None and report is None:
            return None
        return WorkerMetadata.of(
            plain or vllm.OffloadingWorkerMetadata(), [report] if report else []
        )

    def update_connector_output(self, connector_output: Any) -> None:
        if metadata := connector_output.kv_connector_worker_meta:
            for report in metadata.reports:
                self.scheduler.manager.hear(report)
        super().update_connector_output(connector_output)

    def unregister_kv_caches(self) -> None:
        """Their memory is about to go. A store that ran later would keep whatever replaces it."""
        self.handle_preemptions(vllm.OffloadingConnectorMetadata({}, {}))  # starts deferred stores
        self.connector_worker.worker.drain()

    def bind_kv_cache_manager(self, kv_cache_manager: Any) -> None:
        super().bind_kv_cache_manager(kv_cache_manager)
        self._inputs = naming.Inputs(vllm.config_of(self))
        vllm.watch_adapters(self._inputs.note_adapter)

    def on_new_request(self, request: Any) -> None:
        if request.lora_request:
            self._inputs.note_adapter(request.lora_request)
        self.scheduler.manager.admit(request.request_id, lambda: self._inputs.identity(request))
        super().on_new_request(request)

    def get_num_new_matched_tokens(self, request: Any, num_computed_tokens: int) -> Any:
        """vLLM would go through every chunk of every request that waits, in every step."""
        if self.scheduler.manager.awaits_store(request.request_id):
            return None, False
        return super().get_num_new_matched_tokens(request, num_computed_tokens)


class VrampSpec(vllm.OffloadingSpec):
    """It also serves under vLLM's plain OffloadingConnector, which it makes a VrampConnector."""

    extra_config_keys = frozenset({*serving.OPTIONS, "access_mode", "offload_prompt_only"})

    @classmethod
    def build_metric_definitions(cls, extra_config: Mapping[str, Any]) -> dict[str, Any]:
        return metrics.definitions()

    def __init__(self, config: vllm.OffloadingConfig) -> None:
        super().__init__(config)
        self._engine = vllm.adopt_connector(VrampConnector)
        self._options = process.options(self._engine)
        store = self._options.get("store")
        self._is_folder = bool(store) and "://" not in str(store)
        if int(self.extra_config.get("sync_load_budget_bytes", 0)):
            raise ValueError(
                "vramp cannot take sync_load_budget_bytes: any page may be missing, and vLLM ends "
                "the engine when such a load fails"
            )
        if self._is_folder and config.parallel.local_world_size < config.parallel.world_size:
            raise ValueError(
                f"the ranks are on several machines, which cannot share the folder {store}: make "
                "vramp's store a redis:// URL"
            )

    def get_manager(self) -> Manager:
        if not self._options.get("store"):
            return Manager(None, self.config, secrets.token_hex(16), is_folder=False)
        identity = naming.model_identity(self._engine, self.config, self._options.get("namespace"))
        cache = process.scheduler_cache(self._engine)
        return Manager(cache, self.config, identity, is_folder=self._is_folder)

    def get_worker(self, kv_caches: vllm.CanonicalKVCaches) -> Worker:
        cache = process.worker_cache(self._engine)
        layout = vllm.layout(self._engine, self.config)
        worker = Worker(cache, self.config, kv_caches, layout, process.compute_stream(cache))
        vllm.watch_weights(worker.on_weights_changed)
        return worker
