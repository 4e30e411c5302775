# SPDX-License-Identifier: MIT
"""The identity of what a model computes, which keeps it from every other model's KV blocks."""

from __future__ import annotations

import dataclasses
import enum
import json
import os
import secrets
from pathlib import Path
from typing import Any

from .. import serving
from ..identity import digest, namespace
from ..keys import key_from
from . import private as vllm

# To be raised when the same settings come to give other bytes in a page.
_PAGE_FORMAT = 1
# These load a checkpoint's own files. Others make weights up, or take them from elsewhere.
_FILE_FORMATS = {
    *("auto", "hf", "safetensors", "fastsafetensors", "instanttensor", "runai_streamer", "vramp"),
    *("mistral", "pt"),
}
_PICKLES = ("*.bin", "*.pt")


class UnidentifiedError(Exception):
    """Says why the bytes that vLLM has loaded cannot be told."""


def model_identity(config: Any, offloading: vllm.OffloadingConfig, extra: str | None) -> str:
    """For a store. Weights that cannot be identified get an identity that nobody else has."""
    try:
        weights = [_weights(config, *model, extra) for model in vllm.models(config)]
    except UnidentifiedError as error:
        vllm.logger.warning("vramp shares no KV blocks with other engines or runs: %s", error)
        return secrets.token_hex(16)
    return _hash(_PAGE_FORMAT, weights, vllm.settings(config, offloading), extra)


def _weights(config: Any, model: Any, load: Any, extra: str | None) -> object:
    if load.load_format == "dummy":
        raise UnidentifiedError("the weights are made up")
    try:
        if load.load_format not in _FILE_FORMATS or model.model_weights:
            raise ValueError(f"the load format {load.load_format} reads no local checkpoint")
        folder = vllm.checkpoint(model.model, model.revision, load.download_dir)
        vllm.logger.info("vramp identifies %s, and reads the files that are new to it", folder)
        identity = _checkpoint(folder, load.load_format)
    except (OSError, ValueError) as error:
        if extra:
            return model.model_weights or model.model, model.revision, load.load_format
        raise UnidentifiedError(
            f"{error}. To share them, name these weights in the option 'namespace'"
        ) from error
    # The workers loaded it before it was read here. A hub's snapshot does not change.
    if os.path.exists(model.model) and serving.last_change(folder) > vllm.start_time(config):
        raise UnidentifiedError(f"{folder} has changed since the engine started")
    return identity


def _files(folder: Path, *patterns: str) -> list[Path]:
    return sorted(path for pattern in patterns for path in folder.glob(pattern))


def _checkpoint(folder: Path, load_format: str) -> object:
    """vLLM may load other files than transformers does, so those count too."""
    notes = vllm.digests_folder()
    others = _files(folder, "*.safetensors")
    if (folder / "model.safetensors.index.json").exists():
        others = _files(folder, "consolidated*.safetensors")
    elif others == [folder / "model.safetensors"]:
        others = []
    if load_format == "pt" or not _files(folder, "*.safetensors"):
        others += _files(folder, *_PICKLES)
    digests = [(path.name, digest(path, notes)) for path in others]
    # Where there is a choice of files, the format makes it.
    return namespace(folder, digests, load_format if others else None, remember=notes)


class Inputs:
    """What vLLM's block hashes leave out of a request, or say only for the one engine's run.

    They have a LoRA adapter's name and path, but not its bytes. Workers load an adapter at times
    that the scheduler is not told, so its files must be as they were when the engine started.
    """

    def __init__(self, config: Any) -> None:
        self._config, self._started = config, vllm.start_time(config)
        self._numbers_media = vllm.numbers_media(config)
        self._known: dict[str, tuple[Path, str] | None] = {}
        self._paths: dict[int, str] = {}  # by adapter's id
        if self._numbers_media:
            vllm.logger.warning(
                "vramp offloads no KV blocks of requests with media: vLLM hashes media only with "
                "prefix caching or its processor's cache"
            )

    def note_adapter(self, adapter: Any) -> None:
        """Workers keep one adapter for an id, and give it to the requests under way too."""
        number, path = adapter.lora_int_id, adapter.lora_path
        before, self._paths[number] = self._paths.get(number, path), path
        if before != path:
            vllm.logger.warning(
                "vramp offloads no KV blocks of the adapters %s and %s: they have had one id",
                before,
                path,
            )
            self._known[before] = self._known[path] = None

    def identity(self, request: Any) -> str | None:
        """None says to offload nothing more of it."""
        if self._numbers_media and request.mm_features:
            return None
        if (adapter := request.lora_request) is None:
            return ""
        path = adapter.lora_path
        try:
            if path not in self._known:
                self._known[path] = self._read(vllm.checkpoint(os.path.expanduser(path)))
            if (known := self._known[path]) is None:
                return None
            self._check(known[0])
        except (OSError, ValueError) as error:
            vllm.logger.warning("vramp offloads no KV blocks of the adapter %s: %s", path, error)
            self._known[path] = None
            return None
        return f"{known[1]} {adapter.is_3d_lora_weight}"

    def _read(self, folder: Path) -> tuple[Path, str]:
        self._check(folder)
        if not (files := _files(folder, "adapter_*", "new_embeddings.*")):
            raise ValueError(f"{folder} has no adapter's files")
        digests = [(path.name, digest(path, vllm.digests_folder())) for path in files]
        return folder, _hash(digests, vllm.adapter_settings(self._config))

    def _check(self, folder: Path) -> None:
        if serving.last_change(folder) > self._started:
            raise ValueError(f"{folder} has changed since the engine started")


def _hash(*values: object) -> str:
    return f"{key_from(json.dumps(_plain(values))):032x}"


def _plain(value: Any) -> Any:
    """As JSON that is the same in every process."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return sorted([str(name), _plain(each)] for name, each in value.items())
    if isinstance(value, (set, frozenset)):
        return sorted(map(repr, value))
    if isinstance(value, (list, tuple)):
        return [_plain(each) for each in value]
    return value.name if isinstance(value, enum.Enum) else repr(value)
