# SPDX-License-Identifier: MIT
"""What the plug-in does for `--load-format vramp` before an engine asks for it."""

from __future__ import annotations

import functools
import logging
import sys
from typing import Any

logger = logging.getLogger("vllm.vramp")

_NAME = "vramp"


def register() -> None:
    from vllm.model_executor.model_loader import BaseModelLoader, register_model_loader

    class VrampLoader(BaseModelLoader):
        def __new__(cls, load_config: Any) -> Any:
            from .loader import Loader

            return Loader(load_config)

    register_model_loader(_NAME)(VrampLoader)


def make_paging_eager() -> None:
    """vLLM derives much from eager mode as it makes its configuration, and has no hook there."""
    if (module := sys.modules.get("vllm.engine.arg_utils")) is None:
        return  # this process is given its configuration
    create = module.EngineArgs.create_engine_config

    @functools.wraps(create)
    def create_engine_config(self: Any, *args: Any, **kwargs: Any) -> Any:
        is_ours = str(self.load_format).lower() == _NAME
        is_paged = is_ours and self.model_loader_extra_config.get("budget") is not None
        if is_paged and not self.enforce_eager:
            logger.warning("vramp turns on --enforce-eager, since paged weights move")
            self.enforce_eager = True
        return create(self, *args, **kwargs)

    module.EngineArgs.create_engine_config = create_engine_config
