# SPDX-License-Identifier: MIT
"""A store's namespace, from what a checkpoint holds and not from where it lies."""

from __future__ import annotations

import ctypes
import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import _library as c
from .keys import key_from
from .source import Checkpoint, File

# A change to either would give every checkpoint a new namespace.
_CHUNK = 8 << 20
_SIDE_FILES = (
    "config.json",
    "config.*.json",
    "params.json",
    "*quant*config.json",
    "*processor_config.json",
    "adapter_config.json",
    "adapter_model.*",
)
_USUAL = ("model.safetensors", "model.safetensors.index.json")
_READERS = 8


def namespace(checkpoint: str | os.PathLike[str], *settings: object) -> str:
    """A `store_namespace` for what a model computes. It reads every byte of the weights.

    Copies of a checkpoint have the same one, and any change to its weights or configuration gives
    another. `settings` are all else that changes the bytes, such as the dtype, the block size and
    the rank, as values that JSON can hold.
    """
    described = json.dumps(settings, sort_keys=True)
    return f"{key_from(json.dumps([_identity(checkpoint), described])):032x}"


def _identity(checkpoint: str | os.PathLike[str]) -> list[object]:
    weights = _weights(Path(checkpoint))
    folder = Path(checkpoint) if os.path.isdir(checkpoint) else Path(weights[0].path).parent
    beside = {path.name: path for pattern in _SIDE_FILES for path in folder.glob(pattern)}
    if "config.json" in beside and b'"auto_map"' in beside["config.json"].read_bytes():
        beside |= {path.name: path for path in folder.glob("*.py")}  # the model's own code
    identity: list[object] = [
        sorted(map(_digest, weights)),
        [(name, _digest(File(beside[name]))) for name in sorted(beside)],
    ]
    is_only_adapter = all(Path(file.path).name.startswith("adapter_") for file in weights)
    if "adapter_config.json" in beside and (is_only_adapter or "config.json" not in beside):
        base = json.loads(beside["adapter_config.json"].read_bytes()).get("base_model_name_or_path")
        if not base:
            raise ValueError(f"the adapter in {folder} does not name its base model")
        identity.append(_identity(base))
    return identity


def _weights(path: Path) -> list[File]:
    pickles = list(path.glob("pytorch_model*.bin"))
    if pickles and not any((path / name).exists() for name in _USUAL):
        # transformers loads the pickles, and other engines the rest.
        return list(map(File, [*pickles, *path.glob("*.safetensors")]))
    sources = dict.fromkeys(tensor.extent.source for tensor in Checkpoint(path).values())
    if not sources:
        raise ValueError(f"{path} holds no tensors")
    return [source for source in sources if isinstance(source, File)]


def _digest(file: File) -> int:
    """The key of its chunks' keys. A file that changes meanwhile fails the read."""
    size = c.file_bytes(file._address)

    def key_of_chunk(offset: int) -> int:
        chunk = ctypes.create_string_buffer(min(_CHUNK, size - offset))
        c.file_read(file._address, chunk, offset, len(chunk))
        return c.number(c.key_from(chunk, len(chunk)))

    with ThreadPoolExecutor(_READERS) as readers:
        return key_from(json.dumps(list(readers.map(key_of_chunk, range(0, size, _CHUNK)))))
