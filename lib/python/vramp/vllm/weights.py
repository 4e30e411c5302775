# SPDX-License-Identifier: MIT
"""vLLM's offloader for paged weights.

Each layer's large parameters move to host memory as soon as it is built, so vLLM loads and
processes them there. When it has finished, they become pages of the worker's cache.
"""

from __future__ import annotations

import contextlib
import functools
import gc
import logging
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any

import torch
from torch import UntypedStorage, nn
from vllm.model_executor.model_loader.reload.types import WeightReloadValidator
from vllm.model_executor.offloader import BaseOffloader

from .. import _library as c
from ..sizes import align_up
from ..torch import BudgetError, private
from ..torch.parts import parts_of
from ..torch.passes import Interposed
from ..torch.pin import synchronize
from . import process, refusals
from .paging import Layers, room_for
from .storages import Staging, Weight, unstage

logger = logging.getLogger("vllm.vramp")

# Norms and scales stay where they are. Fused kernels read those of the next layer.
_SMALLEST_PAGED = 64 << 10
# Both leave a module's new weights on the device. The second quantises as the tensors arrive.
_AROUND_PROCESSING = "vllm.model_executor.model_loader.utils:device_loading_context"
_PROCESS_ONLINE = "vllm.model_executor.model_loader.reload.layerwise:_layerwise_process"


class _NoReload(nn.Module, WeightReloadValidator):
    def validate_weight_reload(self) -> None:
        raise RuntimeError("weights that vramp pages cannot be reloaded: restart the engine")


class Offloader(BaseOffloader):
    def __init__(self, config: Any, budget: int | Fraction, keep: Sequence[str]) -> None:
        self._config, self._budget, self._keep = config, budget, keep
        self._device_type = config.device_config.device_type
        self._is_loading = False
        self._model: nn.Module | None = None
        self._layer_of: dict[nn.Module, nn.Module] = {}  # each layer, and all modules in it
        # Each layer's storages, by their first names.
        self._names: dict[nn.Module, weakref.WeakKeyDictionary[UntypedStorage, str]] = {}
        self._staged: weakref.WeakKeyDictionary[UntypedStorage, Staging]
        self._staged = weakref.WeakKeyDictionary()

    def load(self, load_model: Callable[[], nn.Module]) -> nn.Module:
        """Only this model's layers are paged: not those of a draft that is loaded after it."""
        self._is_loading = True
        hooks: dict[str, Callable[..., Any]] = {
            _AROUND_PROCESSING: self._around_processing,
            _PROCESS_ONLINE: self._process_online,
        }
        try:
            with private.replacing(hooks):
                self._model = load_model()
        finally:
            self._is_loading = False
        refusals.check_kernels(
            (name, module)
            for name, module in self._model.named_modules()
            if module in self._layer_of and not self._is_kept(name)
        )
        return self._model

    def wrap_modules(self, modules: Iterable[nn.Module], prefix: str = "") -> list[nn.Module]:
        layers = []
        for layer in modules:
            layers.append(layer)
            if self._is_loading:
                self._layer_of |= dict.fromkeys(layer.modules(), layer)
                self._names.setdefault(layer, weakref.WeakKeyDictionary())
                self._stage(layer)
        return layers

    @contextlib.contextmanager
    def _around_processing(self, real: Any, module: nn.Module, device: Any) -> Iterator[nn.Module]:
        with real(module, device):
            yield module
        self._stage(module)

    def _process_online(self, real: Any, module: nn.Module, info: Any) -> None:
        real(module, info)
        self._stage(module)

    def _stage(self, module: nn.Module) -> None:
        """Moves what its layer has on the device to the host. One in no layer may touch any."""
        for layer in [self._layer_of[module]] if module in self._layer_of else self._names:
            for name, storage in self._storages(layer.named_parameters(remove_duplicate=False)):
                if storage.nbytes() >= _SMALLEST_PAGED and not self._is_kept(name):
                    self._names[layer].setdefault(storage, name)
                    if storage not in self._staged:
                        self._staged[storage] = Staging(storage)

    def _storages(
        self, parameters: Iterable[tuple[str, torch.Tensor]]
    ) -> Iterator[tuple[str, UntypedStorage]]:
        """Memory that is not PyTorch's is left out: others may have its address."""
        for name, parameter in parameters:
            for path, part in parts_of(parameter, name):
                if part.device.type == self._device_type and part.layout == torch.strided:
                    storage = part.untyped_storage()
                    if storage.resizable() or storage in self._staged:
                        yield path, storage

    def _is_kept(self, name: str) -> bool:
        plain = f".{name}.".replace(".base_layer.", ".")  # as it was before LoRA wrapped it
        return any(f".{pattern}." in plain for pattern in self._keep)

    def _survey(self, model: nn.Module) -> tuple[dict[nn.Module, list[Weight]], int]:
        """The weights of each outermost layer, and the bytes of the parameters that stay put."""
        paths: dict[nn.Module, str] = {}
        outside: list[tuple[str, torch.Tensor]] = []

        def visit(path: str, module: nn.Module) -> None:
            if module in self._names:
                paths.setdefault(module, path)
                return
            outside.extend(module.named_parameters(recurse=False))
            for name, child in module.named_children():
                visit(f"{path}{name}.", child)

        visit("", model)
        named = list(self._storages(model.named_parameters(remove_duplicate=False)))
        staying = {storage for _, storage in self._storages(outside)}
        staying |= {storage for name, storage in named if self._is_kept(name)}
        weights: dict[UntypedStorage, Weight] = {}
        layers: dict[nn.Module, list[Weight]] = {}
        for layer, path in paths.items():
            for storage, name in self._names[layer].items():
                if storage not in staying:
                    if storage not in weights:
                        weights[storage] = Weight(path + name, storage, self._staged[storage])
                    layers.setdefault(layer, []).append(weights[storage])
        for storage in set(self._staged) - weights.keys():
            unstage(storage)
        unpaged = {storage for _, storage in named} - weights.keys()
        return layers, sum(storage.nbytes() for storage in unpaged)

    def _arena(self, layers: list[list[Weight]], unpaged: int, granularity: int) -> int:
        """What the budget leaves for the pages."""
        whole = align_up(room_for([weight for layer in layers for weight in layer]), granularity)
        least = align_up(max(map(room_for, layers), default=0), granularity)
        budget = self._budget
        if isinstance(budget, Fraction):
            budget = int(budget * (unpaged + whole))
        if budget < unpaged + least:
            culprit = f"the largest layer and the {unpaged / 2**20:.1f} MiB that are not paged"
            raise BudgetError(budget, unpaged + least, culprit)
        return min(whole, (budget - unpaged) // granularity * granularity)

    def post_init(self) -> None:
        """vLLM profiles the device's free memory after this, so it sees the arena."""
        if (model := self._model) is None:
            return
        gc.collect()  # a weight that was replaced must not be paged
        self._stage(model)
        cache = process.worker_cache(self._config)
        device = torch.device(cache.device.name if cache.device.is_cuda else "cpu")
        synchronize(device)
        weights, unpaged = self._survey(model)
        self._model, self._layer_of, self._names = None, {}, {}
        self._staged.clear()
        arena = self._arena(list(weights.values()), unpaged, cache.device.info.granularity)
        if device.type == "cuda":
            torch.cuda.empty_cache()

        layers = Layers(cache, arena, list(weights.values()))
        c.at_death(model, _close, layers, device)
        stream = private.stream_getter(device) if device.type == "cuda" else lambda: None
        for index, layer in enumerate(weights):
            if layers.streamed[index]:
                Interposed(layer, functools.partial(_forward, layers, index, stream))
        model.add_module("vramp_no_reload", _NoReload())
        logger.info(
            "vramp pages the weights through %.1f MiB, beside %.1f MiB that are not paged: "
            "%.1f MiB stay, and each pass uploads %.1f MiB from pinned host memory",
            *(
                size / 2**20
                for size in (arena, unpaged, layers.resident_bytes, layers.streamed_bytes)
            ),
        )


def _forward(
    layers: Layers,
    index: int,
    stream: Callable[[], int | None],
    _: nn.Module,
    own: Callable[..., Any],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    return layers.call(index, stream(), functools.partial(own, *args, **kwargs))


def _close(layers: Layers, device: torch.device) -> None:
    synchronize(device)
    layers.close()
