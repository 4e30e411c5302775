# SPDX-License-Identifier: MIT
"""An L2 adapter for LMCache: the client that its `native_plugin` adapter loads."""

from __future__ import annotations

import errno
import itertools
import json
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

from . import serving
from .items import Spans
from .log import logger

TESTED = "0.5.7.post1"

_ADAPTERS = "lmcache.v1.distributed.l2_adapters"
serving.require(
    "lmcache",
    TESTED,
    {
        f"{_ADAPTERS}.native_plugin_l2_adapter:NativePluginL2AdapterConfig": ("adapter_params",),
        f"{_ADAPTERS}.native_connector_l2_adapter:NativeConnectorL2Adapter": ("native_client",),
        "lmcache.v1.distributed.key_codec:encode_storage_key": ("key",),
    },
)

import numpy as np  # noqa: E402

# LMCache does not pass an unlock on, so the hold on a chunk that it does not load has to run out.
_HOLD_SECONDS = 10
_MODEL_FILES = (".safetensors", ".bin", ".gguf", "config.json")


class _Model:
    """LMCache gives only a model's path or name, and its server outlives the engines."""

    def __init__(self, name: str, namespace: object) -> None:
        self._name, _, layout = name.partition("##")
        self._files = self._list_files()
        try:
            weights = serving.weights(serving.checkpoint(self._name))
        except (OSError, ValueError) as error:
            weights = self._name
            if not namespace:
                advice = "so only its name tells it from others: name its weights in 'namespace'"
                logger.warning("cannot read the model %s (%s), %s", self._name, error, advice)
        self._scope = serving.Scope(json.dumps([weights, layout, namespace]))

    def _list_files(self) -> set[tuple[str, int, int]]:
        try:
            path = serving.checkpoint(self._name)
            files = path.iterdir() if path.is_dir() else [path]
            stats = {file.name: file.stat() for file in files if file.name.endswith(_MODEL_FILES)}
        except OSError:
            return set()
        return {(name, stat.st_ino, stat.st_ctime_ns) for name, stat in stats.items()}

    def keys(self, names: Sequence[str]) -> list[bytes]:
        if (files := self._list_files()) != self._files:
            # Engines with the old weights and with the new may both be using this name.
            self._files, self._scope = files, serving.Scope(uuid.uuid4().hex)
            logger.warning("%s has changed: restart LMCache to share its chunks again", self._name)
        return self._scope.keys(names)


def _row(name: str) -> list[str]:
    """What the chunks of one prefix have in common, of `model@rank@group@hash[@salt]`."""
    fields = name.split("@")
    if len(fields) not in (4, 5):
        raise ValueError(f"LMCache's key {name!r} is not of the form that {TESTED} gives")
    return fields[:3] + fields[4:]


def _spans(keys: list[bytes], views: Sequence[memoryview]) -> Iterator[Spans]:
    """A table for each run of equal sizes."""
    for size, run in itertools.groupby(zip(keys, views, strict=True), lambda pair: pair[1].nbytes):
        own, owners = zip(*run, strict=True)
        addresses = [np.frombuffer(view, np.uint8).ctypes.data for view in owners]
        yield Spans(own, addresses, size, page_bytes=size, owner=owners)


class Client:
    """Takes vramp's options as its `adapter_params`. Each ticket is tagged with its number."""

    def __init__(self, **options: Any) -> None:
        if unknown := sorted(set(options) - set(serving.OPTIONS)):
            raise ValueError(f"vramp has no option {unknown[0]!r}: {', '.join(serving.OPTIONS)}")
        self._namespace = options.get("namespace")
        self._models: dict[str, _Model] = {}
        self._numbers = itertools.count()
        self.cache = serving.open_cache(options, "lmcache")

    def _keys(self, names: Sequence[str]) -> list[bytes]:
        keys = []
        for model, run in itertools.groupby(names, lambda name: name.partition("@")[0]):
            if model not in self._models:
                self._models[model] = _Model(model, self._namespace)
            keys += self._models[model].keys([name[len(model) :] for name in run])
        return keys

    def event_fd(self) -> int:
        return self.cache.ticket_fd()

    def submit_batch_set(self, names: Sequence[str], views: Sequence[memoryview]) -> int:
        """A batch may join several requests, so only the lookup before it tells of chains."""
        items, number = list(_spans(self._keys(names), views)), next(self._numbers)
        self.cache.put(items, discardable=True, tag=("set", number))
        return number

    def submit_batch_get(self, names: Sequence[str], views: Sequence[memoryview]) -> int:
        items, number = list(_spans(self._keys(names), views)), next(self._numbers)
        self.cache.get(items, tag=("get", number))
        return number

    def submit_batch_exists(self, names: Sequence[str]) -> int:
        """It has a row for each rank and group, and a chunk after a miss counts too."""
        keys, number = self._keys(names), next(self._numbers)
        for _, row in itertools.groupby(zip(names, keys, strict=True), lambda pair: _row(pair[0])):
            self.cache.find([key for _, key in row], chain=True, tag=("chain", number))
        self.cache.find(keys, hold=_HOLD_SECONDS, tag=("exists", number))
        return number

    def submit_batch_delete(self, names: Sequence[str]) -> int:
        keys, number = self._keys(names), next(self._numbers)
        for key in keys:
            try:
                self.cache.forget([key], missing_ok=True)
            except OSError as error:
                if error.errno != errno.EBUSY:  # one that is being copied stays
                    raise
        self.cache.find(keys, tag=("delete", number))
        return number

    def drain_completions(self) -> list[tuple[int, bool, str, list[bool]]]:
        completions = []
        for ticket in self.cache.finished():
            (kind, number), info = ticket.tag, ticket.poll()
            results = info.succeeded
            if kind == "delete":
                results = [status == errno.ENOENT for status in info.statuses]
            if kind != "chain":
                is_ok = kind == "exists" or all(results)
                completions.append((number, is_ok, "" if is_ok else info.message, results))
        return completions

    def close(self) -> None:
        self.cache.close()
