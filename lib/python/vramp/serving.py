# SPDX-License-Identifier: MIT
"""What the adapters for serving engines share: options, keys, counters and checks of interfaces."""

from __future__ import annotations

import importlib.metadata
import inspect
import os
import pkgutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from .cache import Cache, Stats
from .device import Device, available_memory
from .identity import namespace
from .keys import key_from
from .sizes import Size

# Those that every adapter takes from its engine's configuration. `namespace` is for its `Scope`.
OPTIONS = ("store", "store_budget", "store_timeout", "host_budget", "io", "namespace")

WEIGHT_SUFFIXES = (".safetensors", ".gguf", ".bin", ".pt")

# Fields of `Stats` that stand for a present amount. The other counters only grow.
GAUGES = (
    "pages",
    "holds",
    "device_bytes",
    "host_budget_bytes",
    "host_bytes",
    "host_dirty_bytes",
    "store_budget_bytes",
    "store_bytes",
    "store_pages",
)
COUNTERS = (
    "bytes_put",
    "bytes_got",
    "bytes_stored",
    "bytes_fetched",
    "bytes_uploaded",
    "host_evictions",
    "discards",
    "store_hits",
    "store_misses",
    "store_errors",
    "stall_ns",
)


def counters(stats: Stats) -> dict[str, int]:
    """Those that belong in an engine's metrics."""
    return {name: getattr(stats, name) for name in (*GAUGES, *COUNTERS)}


def warm_budget() -> int:
    """A default host budget behind an engine's own host memory, where files have the page cache."""
    return min(max(available_memory() // 32, 256 << 20), 2 << 30)


def open_cache(
    options: Mapping[str, Any],
    name: str,
    device: Device | str = "host",
    budget: Size | None = 0,
    **defaults: Any,
) -> Cache:
    """The store's namespace is the first word of `name`, the engine: `Scope` tells models apart.

    So models, ranks and replicas can share one folder, under its one budget.
    """
    given = {key: options[key] for key in OPTIONS if options.get(key) is not None}
    given.pop("namespace", None)
    settings = {**defaults, **given}
    if "store_timeout" in settings:
        settings["store_timeout"] = float(settings["store_timeout"])
    if settings.get("store") is not None:
        settings["store_namespace"] = name.split()[0].lower()
    return Cache(device, budget, name=name, populate=True, **settings)


class Scope:
    """Makes keys that no other identity has, from an engine's names for its blocks."""

    def __init__(self, identity: str) -> None:
        self._prefix = key_from(identity).to_bytes(16, "big")

    def key(self, name: str | bytes) -> bytes:
        return self._prefix + (name.encode() if isinstance(name, str) else name)

    def keys(self, names: Iterable[str | bytes]) -> list[bytes]:
        return list(map(self.key, names))


def checkpoint(model: str, revision: str | None = None, cache_dir: str | None = None) -> Path:
    """The path that an engine's name for a model stands for. It asks no server."""
    if os.path.exists(model):
        return Path(model)
    from huggingface_hub import snapshot_download  # which every engine has

    place = {"revision": revision, "cache_dir": cache_dir, "allow_patterns": "*.safetensors"}
    try:
        return Path(snapshot_download(model, local_files_only=True, **place))
    except (OSError, ValueError) as error:
        raise FileNotFoundError(f"{model} is neither a path nor in the hub's cache") from error


def weights(path: Path) -> str:
    """A checkpoint's identity. Its files are read only once while they stay the same."""
    caches = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return namespace(path, remember=Path(caches, "vramp"))


def model_files(path: Path) -> list[Path]:
    """Those of a checkpoint that an engine may load."""
    suffixes = (*WEIGHT_SUFFIXES, ".json", ".py")
    return [f for f in path.iterdir() if f.name.endswith(suffixes)] if path.is_dir() else [path]


def last_change(path: Path) -> int:
    """In nanoseconds: of a checkpoint, its files, and the links that lead to them."""
    paths = [path, *model_files(path)]
    links = [each for each in (*paths, *path.absolute().parents) if each.is_symlink()]
    return max([p.stat().st_ctime_ns for p in paths] + [p.lstat().st_ctime_ns for p in links])


def require(engine: str, tested: str, needs: Mapping[str, Sequence[str]]) -> None:
    """Checks that each "module:Name.attribute" exists, with those parameters or attributes."""
    try:
        version = importlib.metadata.version(engine)
    except importlib.metadata.PackageNotFoundError:
        raise ImportError(f"{engine} is not installed; vramp was tested with {tested}") from None
    if changes := [change for path, names in needs.items() if (change := _change(path, names))]:
        raise ImportError(
            f"the interface of {engine} {version} is not that of {tested}, which vramp was tested "
            f"with: {'; '.join(changes)}. Install {engine}=={tested}, or a newer vramp"
        )


def _change(path: str, names: Sequence[str]) -> str | None:
    try:
        found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError) as error:
        return f"{path} cannot be found ({error})"
    missing = [name for name in names if not _has(found, name)]
    return f"{path} has no {', '.join(missing)}" if missing else None


def _has(found: object, name: str) -> bool:
    if hasattr(found, name) or name in getattr(found, "__annotations__", ()):
        return True
    try:
        return callable(found) and name in inspect.signature(found).parameters
    except ValueError:
        return False
