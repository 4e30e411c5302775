# SPDX-License-Identifier: MIT
"""A store's namespace, from what a checkpoint holds and not from where it lies."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import _library as c
from .keys import key_from
from .source import Checkpoint, File

Location = str | os.PathLike[str]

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
# A file may change again within one tick and keep its ctime. Some images give all files an old one.
_CLOCK_TICK = 2.0
_EARLIEST_CTIME = 1e9


def namespace(checkpoint: Location, *settings: object, remember: Location | None = None) -> str:
    """A `store_namespace` for what a model computes. It reads every byte of the weights.

    Copies of a checkpoint have the same one, and any change to its weights or configuration gives
    another. `settings` are all else that changes the bytes, such as the dtype, the block size and
    the rank, as values that JSON can hold. `remember` is a folder for the files' digests, so that
    a file is read only once while it stays the same.
    """
    described = json.dumps(settings, sort_keys=True)
    return f"{key_from(json.dumps([_identity(checkpoint, remember), described])):032x}"


def digest(path: Location, remember: Location | None = None) -> int:
    """Of one file's bytes. A `remember` that cannot be read or written only costs time."""
    version = _version(path) if remember is not None else None
    if remember is None or version is None:
        return _read_digest(File(path))
    note = Path(remember, f"{key_from(version):032x}")
    with contextlib.suppress(OSError, ValueError, TypeError):
        noted_version, noted = json.loads(note.read_bytes())
        if noted_version == version:
            return int(noted)
    result = _read_digest(File(path))
    if _version(path) == version:
        # A torn note is not JSON, and those who write it at once write the same.
        with contextlib.suppress(OSError):
            note.parent.mkdir(parents=True, exist_ok=True)
            note.write_text(json.dumps([version, result]))
    return result


def _version(path: Location) -> str | None:
    """What every write changes, as no program can set a ctime; None where that cannot be told."""
    status = os.stat(path)
    if not _EARLIEST_CTIME < status.st_ctime < time.time() - _CLOCK_TICK:
        return None
    times = f"{status.st_mtime_ns} {status.st_ctime_ns}"
    return ascii(f"{os.path.realpath(path)} {status.st_ino} {status.st_size} {times}")


def _identity(checkpoint: Location, remember: Location | None) -> list[object]:
    weights = _weights(Path(checkpoint))
    folder = Path(checkpoint) if os.path.isdir(checkpoint) else weights[0].parent
    beside = {path.name: path for pattern in _SIDE_FILES for path in folder.glob(pattern)}
    if "config.json" in beside and b'"auto_map"' in beside["config.json"].read_bytes():
        beside |= {path.name: path for path in folder.glob("*.py")}  # the model's own code
    identity: list[object] = [
        sorted(digest(path, remember) for path in weights),
        [(name, digest(beside[name], remember)) for name in sorted(beside)],
    ]
    is_only_adapter = all(path.name.startswith("adapter_") for path in weights)
    if "adapter_config.json" in beside and (is_only_adapter or "config.json" not in beside):
        base = json.loads(beside["adapter_config.json"].read_bytes()).get("base_model_name_or_path")
        if not base:
            raise ValueError(f"the adapter in {folder} does not name its base model")
        identity.append(_identity(base, remember))
    return identity


def _weights(path: Path) -> list[Path]:
    pickles = list(path.glob("pytorch_model*.bin"))
    if pickles and not any((path / name).exists() for name in _USUAL):
        # transformers loads the pickles, and other engines the rest.
        return [*pickles, *path.glob("*.safetensors")]
    sources = dict.fromkeys(tensor.extent.source for tensor in Checkpoint(path).values())
    if not sources:
        raise ValueError(f"{path} holds no tensors")
    return [Path(source.path) for source in sources if isinstance(source, File)]


def _read_digest(file: File) -> int:
    """The key of its chunks' keys. A file that changes meanwhile fails the read."""
    size = c.file_bytes(file._address)

    def key_of_chunk(offset: int) -> int:
        chunk = ctypes.create_string_buffer(min(_CHUNK, size - offset))
        c.file_read(file._address, chunk, offset, len(chunk))
        return c.number(c.key_from(chunk, len(chunk)))

    with ThreadPoolExecutor(_READERS) as readers:
        return key_from(json.dumps(list(readers.map(key_of_chunk, range(0, size, _CHUNK)))))
