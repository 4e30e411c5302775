# SPDX-License-Identifier: MIT
"""What the plug-in does for `--load-format vramp` before an engine asks for it."""

from __future__ import annotations

import functools
import logging
from typing import Any

from .. import serving

logger = logging.getLogger("vllm.vramp")

TESTED = "0.36.0"

_NAME = "vramp"
_LOADING = "vllm.model_executor.model_loader"
_OFFLOADING = "vllm.model_executor.offloader"
_NEEDS = {
    f"{_LOADING}:DefaultModelLoader.load_model": ("vllm_config", "model_config", "prefix"),
    f"{_LOADING}:DefaultModelLoader._get_weights_iterator": ("source",),
    f"{_LOADING}.default_loader:safetensors_weights_iterator": ("hf_weights_files",),
    f"{_LOADING}.ep_weight_filter:should_skip_weight": ("local_expert_ids",),
    f"{_LOADING}.weight_utils": ("_natural_sort_key", "_shuffle_files"),
    f"{_LOADING}.utils:device_loading_context": ("module", "target_device"),
    f"{_LOADING}.reload.layerwise:_layerwise_process": ("layer", "info"),
    f"{_LOADING}.reload.types:WeightReloadValidator": ("validate_weight_reload",),
    f"{_OFFLOADING}:BaseOffloader": ("wrap_modules", "post_init"),
    _OFFLOADING: ("NoopOffloader", "get_offloader", "set_offloader"),
    "vllm.envs": ("VLLM_DEEP_GEMM_WARMUP",),
    "vllm.config.kernel": ("MEGA_MOE_BACKENDS",),
    "vllm.config.offload:PrefetchOffloadConfig": ("offload_group_size",),
    "vllm.config:LoadConfig": ("safetensors_load_strategy", "shuffle_safetensors_files"),
}


def register() -> None:
    from vllm.model_executor.model_loader import BaseModelLoader, register_model_loader

    class VrampLoader(BaseModelLoader):
        def __new__(cls, load_config: Any) -> Any:
            serving.require("vllm", TESTED, _NEEDS)
            from .loader import Loader

            return Loader(load_config)

    register_model_loader(_NAME)(VrampLoader)


def make_paging_eager() -> None:
    """vLLM derives much from eager mode as it makes its configuration, and has no hook there."""
    from vllm.engine.arg_utils import EngineArgs

    create = EngineArgs.create_engine_config

    @functools.wraps(create)
    def create_engine_config(self: Any, *args: Any, **kwargs: Any) -> Any:
        is_ours = str(self.load_format).lower() == _NAME
        is_paged = is_ours and self.model_loader_extra_config.get("budget") is not None
        if is_paged and not self.enforce_eager:
            logger.warning("vramp turns on --enforce-eager, since paged weights move")
            self.enforce_eager = True
        return create(self, *args, **kwargs)

    EngineArgs.create_engine_config = create_engine_config
