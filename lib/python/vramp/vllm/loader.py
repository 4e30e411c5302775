# SPDX-License-Identifier: MIT
"""`--load-format vramp`: vLLM's default loader, with vramp's reader and, given a budget, paging."""

from __future__ import annotations

import copy
import errno
import functools
import logging
from collections.abc import Iterator
from typing import Any

import torch
from torch import nn
from vllm import envs
from vllm.config import get_current_vllm_config_or_none
from vllm.model_executor.model_loader import DefaultModelLoader, weight_utils
from vllm.model_executor.model_loader.ep_weight_filter import should_skip_weight
from vllm.model_executor.offloader import get_offloader, set_offloader

from ..sizes import parse_budget
from ..source import Checkpoint
from ..torch import private
from . import refusals
from .reading import Entry, Reader, is_in_page_cache
from .weights import Offloader

logger = logging.getLogger("vllm.vramp")

Tensors = Iterator[tuple[str, torch.Tensor]]

_OPTIONS = ("budget", "keep", "enable_weights_track")
_READ_SAFETENSORS = "vllm.model_executor.model_loader.default_loader:safetensors_weights_iterator"


class Loader(DefaultModelLoader):
    def __init__(self, load_config: Any) -> None:
        options = dict(load_config.model_loader_extra_config)
        if unknown := options.keys() - _OPTIONS:
            raise ValueError(
                f"--load-format vramp has no option {min(unknown)!r}: it has {', '.join(_OPTIONS)}"
            )
        budget, self._keep = options.pop("budget", None), options.pop("keep", [])
        self._budget = None if budget is None else parse_budget(budget)
        if not isinstance(self._keep, list) or not all(isinstance(n, str) for n in self._keep):
            raise TypeError('"keep" is a list of names, such as ["mlp.gate"]')
        plain = copy.copy(load_config)
        plain.load_format, plain.model_loader_extra_config = "auto", options
        super().__init__(plain)

    def load_model(self, vllm_config: Any, model_config: Any, prefix: str = "") -> nn.Module:
        load = functools.partial(super().load_model, vllm_config, model_config, prefix)
        if self._budget is None:
            return load()  # type: ignore[no-any-return]
        if isinstance(get_offloader(), Offloader):
            logger.info("The draft %s is not paged, and is outside the budget", model_config.model)
            return load()  # type: ignore[no-any-return]
        refusals.check(vllm_config)
        # Some models, and direct reloading, look here to know that weights are not always in place.
        vllm_config.offload_config.prefetch.offload_group_size = 1
        # That warm-up runs kernels on weights outside their layers' calls.
        envs.VLLM_DEEP_GEMM_WARMUP = "skip"
        set_offloader(offloader := Offloader(vllm_config, self._budget, self._keep))
        return offloader.load(load)

    def _get_weights_iterator(self, source: Any) -> Tensors:
        """vLLM chooses the files, and filters and renames what they hold."""
        self._why_not = "it is not in safetensors"
        with private.replacing({_READ_SAFETENSORS: self._read_safetensors}):
            tensors: Tensors = super()._get_weights_iterator(source)
        if self._why_not:
            logger.warning("vLLM's loader reads %s, since %s", source.model_or_path, self._why_not)
        return tensors

    def _read_safetensors(self, real: Any, paths: list[str], *args: Any, **kwargs: Any) -> Any:
        if (strategy := self.load_config.safetensors_load_strategy) not in (None, "lazy"):
            self._why_not = f"its safetensors load strategy is {strategy}"
            return real(paths, *args, **kwargs)
        self._why_not = ""
        if all(map(is_in_page_cache, paths)):
            logger.info("The checkpoint is in the page cache, so vLLM's loader maps it")
            return real(paths, *args, **kwargs)
        try:
            entries = self._entries(paths)
        except OSError as error:
            if error.errno not in (errno.ENOTSUP, errno.E2BIG):
                raise
            self._why_not = error.strerror or ""
            return real(paths, *args, **kwargs)
        return iter(Reader(entries, _ranks_here()))

    def _entries(self, paths: list[str]) -> list[Entry]:
        """In the default loader's order, which some models depend on."""
        paths = sorted(paths, key=weight_utils._natural_sort_key)
        if self.load_config.shuffle_safetensors_files:
            paths = weight_utils._shuffle_files(paths)
        return [
            Entry(path, name, stored)
            for path in paths
            for name, stored in sorted(Checkpoint(path).items())
            if not should_skip_weight(name, self.local_expert_ids)
        ]


def _ranks_here() -> int:
    if (config := get_current_vllm_config_or_none()) is None:
        return 1
    parallel = config.parallel_config
    return int(parallel.local_world_size * max(1, parallel.data_parallel_size_local))
