# SPDX-License-Identifier: MIT
"""An L2 adapter for LMCache: the client that its `native_plugin` adapter loads."""

from __future__ import annotations

import contextlib
import contextvars
import errno
import functools
import itertools
import json
import os
import threading
import time
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from . import serving
from .items import Item, Spans
from .keys import key_from
from .log import logger

TESTED = "0.5.7.post1"

_ADAPTERS = "lmcache.v1.distributed.l2_adapters"
_NATIVE = f"{_ADAPTERS}.native_connector_l2_adapter:NativeConnectorL2Adapter"
_SERDE = f"{_ADAPTERS}.serde_wrapper:SerdeL2AdapterWrapper"
_TASKS = {
    "submit_store_task": ("keys", "objects"),
    "submit_load_task": ("keys", "objects"),
    "submit_lookup_and_lock_task": ("keys", "group_layout_descs"),
}
serving.require(
    "lmcache",
    TESTED,
    {
        f"{_ADAPTERS}.native_plugin_l2_adapter:NativePluginL2AdapterConfig": ("adapter_params",),
        _NATIVE: ("native_client",),
        _SERDE: ("inner",),
        **{f"{kind}.{task}": _TASKS[task] for kind in (_NATIVE, _SERDE) for task in _TASKS},
        "lmcache.v1.distributed.api:MemoryLayoutDesc": ("shapes", "dtypes"),
        "lmcache.v1.distributed.api:ObjectKey": ("model_name", "object_group_id", "cache_salt"),
        "lmcache.v1.distributed.key_codec:encode_storage_key": ("key",),
        "lmcache.v1.memory_management:MemoryObjMetadata": ("shape", "dtype", "shapes", "dtypes"),
    },
)

import numpy as np  # noqa: E402
from huggingface_hub import constants as hub  # noqa: E402
from lmcache.v1.distributed.api import ObjectKey  # noqa: E402
from lmcache.v1.distributed.key_codec import encode_storage_key  # noqa: E402
from lmcache.v1.distributed.l2_adapters import native_connector_l2_adapter as native  # noqa: E402
from lmcache.v1.distributed.l2_adapters.serde_wrapper import SerdeL2AdapterWrapper  # noqa: E402

if encode_storage_key(ObjectKey(b"\3", "m", 1, 2, "s")) != "m@00000001@2@03@s":
    raise ImportError(f"LMCache's encode_storage_key is not that of {TESTED}: install that version")

# LMCache does not pass an unlock on, so the hold on a chunk that it does not load has to run out.
_HOLD_SECONDS = 10
# All of LMCache's requests wait this long for a new model's weights to be read.
_READ_SECONDS = 5
_UNANSWERED = ("", 0, 0)  # the tag of a ticket that LMCache has not asked for
# A form is the digest of a chunk's types and shapes. This is that of bare bytes.
_BARE = bytes(16)
# Those of the task that this thread is submitting, with None where LMCache names none.
_forms: contextvars.ContextVar[Sequence[bytes | None]] = contextvars.ContextVar("forms", default=())


@functools.lru_cache
def _form(shapes: tuple[Any, ...], dtypes: tuple[Any, ...]) -> bytes:
    """A flat chunk's length is left to its page's size."""
    dimensions = [list(shape) for shape in shapes] if sum(map(len, shapes)) > 1 else None
    form = [dimensions, list(map(str, dtypes))]
    is_bare = form == [None, ["torch.uint8"]]
    return _BARE if is_bare else key_from(json.dumps(form)).to_bytes(16, "big")


def _forms_of(keys: Sequence[Any], given: Any) -> list[bytes | None]:
    """Of a lookup's layouts for each group, or of a copy's objects."""
    if isinstance(given, Sequence):
        metas = [each.metadata for each in given]
        return [_form(tuple(m.shapes or [m.shape]), tuple(m.dtypes or [m.dtype])) for m in metas]
    layouts = {group: each for group, each in (given or {}).items() if each.shapes}
    forms = {group: _form(tuple(a.shapes), tuple(a.dtypes)) for group, a in layouts.items()}
    return [forms.get(key.object_group_id) for key in keys]


def _telling_forms(submit: Any) -> Any:
    """LMCache knows each chunk's type and shape, but gives its client only names and bytes."""

    @functools.wraps(submit)
    def telling(adapter: Any, keys: Sequence[Any], *rest: Any, **named: Any) -> Any:
        is_serde = isinstance(adapter, SerdeL2AdapterWrapper)
        client = getattr(adapter._inner if is_serde else adapter, "_client", None)
        if not isinstance(client, Client):
            return submit(adapter, keys, *rest, **named)
        groups = [(key.model_name, key.object_group_id) for key in keys]
        forms = zip(groups, _forms_of(keys, *rest, *named.values()), strict=True)
        if is_serde:  # it hands bare bytes to the adapter inside it, from another thread
            client._before_serde.update(pair for pair in forms if pair[1])
            return submit(adapter, keys, *rest, **named)
        token = _forms.set([client._before_serde.get(group, form) for group, form in forms])
        try:
            return submit(adapter, keys, *rest, **named)
        finally:
            _forms.reset(token)

    return telling


def _checkpoints(name: str) -> list[Path]:
    """Those that an engine may have loaded under that name. LMCache is not told the revision."""
    if os.path.isabs(name) or name.startswith(".") or "://" in name:
        return [Path(name)]
    snapshots = Path(hub.HF_HUB_CACHE, f"models--{name.replace('/', '--')}", "snapshots")
    paths = [Path(name)] if os.path.exists(name) else sorted(snapshots.glob("*"))
    return [
        path
        for path in paths
        if any(file.suffix in serving.WEIGHT_SUFFIXES for file in serving.model_files(path))
    ]


class _Model:
    """LMCache gives only a model's path or name, and its server outlives the engines.

    A name does not say how an engine has quantised or configured the model, so its keys are this
    client's own unless a namespace vouches for that, and until its weights have been read.
    """

    def __init__(self, name: str, namespace: object, opened_ns: int) -> None:
        self._name, _, layout = name.partition("##")
        self._files = self._list_files()
        self._own = serving.Scope(uuid.uuid4().hex)
        self._shared: list[serving.Scope] = []
        self.forms: set[bytes] = set()  # in which its chunks were copied
        self.is_noted = False
        if self._name and not namespace:
            advice = "name its revision, quantisation and overrides in the option 'namespace'"
            logger.warning(
                "no chunks of %s are shared with other servers or runs: %s", name, advice
            )
            return
        arguments = layout, namespace, opened_ns, self._shared
        reader = threading.Thread(target=self._identify, args=arguments, daemon=True)
        reader.start()
        reader.join(_READ_SECONDS)

    def _identify(
        self, layout: str, namespace: object, opened_ns: int, shared: list[serving.Scope]
    ) -> None:
        """A change of the files replaces `_shared`, so that a late result goes nowhere."""
        weights = self._name
        with contextlib.suppress(OSError, ValueError):  # then the namespace names the weights too
            if len(paths := _checkpoints(self._name)) == 1:
                weights = serving.weights(paths[0])
                # An engine may have loaded it before. A snapshot of the hub does not change.
                if os.path.exists(self._name) and serving.last_change(paths[0]) > opened_ns:
                    return self._warn_of_change()
        return shared.append(serving.Scope(json.dumps([weights, layout, namespace])))

    def _warn_of_change(self) -> None:
        logger.warning("%s has changed: restart LMCache to share its chunks again", self._name)

    def _list_files(self) -> set[tuple[Path, int, int]]:
        try:
            files = [f for path in _checkpoints(self._name) for f in serving.model_files(path)]
            stats = {file: file.stat() for file in files}
        except OSError:
            return set()
        return {(file, stat.st_ino, stat.st_ctime_ns) for file, stat in stats.items()}

    def scope(self) -> serving.Scope:
        if (files := self._list_files()) != self._files:
            # Engines with the old weights and with the new may both be using this name.
            self._files, self._own, self._shared = files, serving.Scope(uuid.uuid4().hex), []
            self._warn_of_change()
        return self._shared[0] if self._shared else self._own

    def note(self) -> bytes | None:
        """The key of the page that tells other clients the form of its first chunks."""
        return self._shared[0].key("") if self._shared else None


def _split(name: str) -> tuple[str, str]:
    """The model and the rest of `model@rank@group@hash[@salt]`. Other names have no model."""
    model, _, rest = name.partition("@")
    return (model, rest) if rest.count("@") > 1 else ("", name)


def _row(name: str) -> list[str]:
    """What the chunks of one prefix have in common."""
    fields = name.split("@")
    return fields[:3] + fields[4:]


def _spans(keys: list[bytes], views: Sequence[memoryview]) -> Iterator[Spans]:
    """A table for each run of equal sizes."""
    for size, run in itertools.groupby(zip(keys, views, strict=True), lambda pair: pair[1].nbytes):
        own, owners = zip(*run, strict=True)
        addresses = [np.frombuffer(view, np.uint8).ctypes.data for view in owners]
        yield Spans(own, addresses, size, page_bytes=size, owner=owners)


class Client:
    """Takes vramp's options as its `adapter_params`. LMCache submits one batch at a time.

    A delete names no form, nor do the lookups of LMCache's checks. They try those that this client
    has copied, and the one that the model's note in the store names.
    """

    def __init__(self, **options: Any) -> None:
        if unknown := sorted(set(options) - set(serving.OPTIONS)):
            raise ValueError(f"vramp has no option {unknown[0]!r}: {', '.join(serving.OPTIONS)}")
        self.cache = serving.open_cache(options, "lmcache", host_budget=serving.warm_budget())
        namespace, now = options.get("namespace"), time.time_ns()
        self._model = functools.cache(lambda name: _Model(name, namespace, now))
        self._before_serde: dict[tuple[str, int], bytes | None] = {}
        self._numbers = itertools.count()

    def _keys(self, names: Sequence[str]) -> tuple[list[bytes], list[_Model]]:
        """Without their forms, and the model of each."""
        keys: list[bytes] = []
        models: list[_Model] = []
        for name, run in itertools.groupby(map(_split, names), lambda pair: pair[0]):
            keys += (model := self._model(name)).scope().keys(rest for _, rest in run)
            models += [model] * (len(keys) - len(models))
        return keys, models

    def _to_copy(
        self, names: Sequence[str], views: Sequence[memoryview], put: bool = False
    ) -> list[Spans]:
        keys, models = self._keys(names)
        forms = [form or _BARE for form in _forms.get() or [None] * len(keys)]
        for model, form in set(zip(models, forms, strict=True)):
            model.forms.add(form)
            if put and form != _BARE and not model.is_noted and (note := model.note()):
                model.is_noted = True
                # A folder keeps it for good. A server may be away, which must not fail the closing.
                is_server = not self.cache.stats().store_budget_bytes
                self.cache.put([Item(note, form)], discardable=is_server, tag=_UNANSWERED)
        return [*_spans([key + form for key, form in zip(keys, forms, strict=True)], views)]

    def _to_find(self, names: Sequence[str]) -> list[list[bytes]]:
        """The keys in each form that they may have."""
        keys, models = self._keys(names)
        if (given := _forms.get()) and all(given):
            return [[key + (form or _BARE) for key, form in zip(keys, given, strict=True)]]
        forms = {_BARE}
        for model in set(models):
            if not model.forms and (note := model.note()):
                ticket = self.cache.get([Item(note, noted := bytearray(_BARE))])
                model.forms.update([bytes(noted)] if ticket.wait(check=False).prefix else [])
            forms |= model.forms
        return [[key + form for key in keys] for form in forms]

    def _tag(self, kind: str, names: Sequence[str]) -> tuple[str, int, int]:
        return kind, next(self._numbers), len(names)

    def event_fd(self) -> int:
        return self.cache.ticket_fd()

    def submit_batch_set(self, names: Sequence[str], views: Sequence[memoryview]) -> int:
        """A batch may join several requests, so only the lookup before it tells of chains."""
        chunks, tag = self._to_copy(names, views, put=True), self._tag("set", names)
        self.cache.put(chunks, discardable=True, tag=tag)
        return tag[1]

    def submit_batch_get(self, names: Sequence[str], views: Sequence[memoryview]) -> int:
        chunks, tag = self._to_copy(names, views), self._tag("get", names)
        self.cache.get(chunks, tag=tag)
        return tag[1]

    def submit_batch_exists(self, names: Sequence[str]) -> int:
        """It has a row for each rank and group, and a chunk after a miss counts too."""
        choices, tag = self._to_find(names), self._tag("exists", names)
        for keys in choices:
            for _, row in itertools.groupby(zip(names, keys, strict=True), lambda p: _row(p[0])):
                self.cache.find([key for _, key in row], chain=True, tag=_UNANSWERED)
        self.cache.find([*itertools.chain(*choices)], hold=_HOLD_SECONDS, tag=tag)
        return tag[1]

    def submit_batch_delete(self, names: Sequence[str]) -> int:
        keys, tag = [*itertools.chain(*self._to_find(names))], self._tag("delete", names)
        for key in keys:
            try:
                self.cache.forget([key], missing_ok=True)
            except OSError as error:
                if error.errno != errno.EBUSY:  # one that is being copied stays
                    raise
        self.cache.find(keys, tag=tag)
        return tag[1]

    def drain_completions(self) -> list[tuple[int, bool, str, list[bool]]]:
        completions = []
        for ticket in self.cache.finished():
            (kind, number, count), info = ticket.tag, ticket.poll()
            succeeded = info.succeeded
            if kind == "exists":
                results = [any(succeeded[i::count]) for i in range(count)]
            elif kind == "delete":
                results = [set(info.statuses[i::count]) == {errno.ENOENT} for i in range(count)]
            else:
                results = succeeded
            if ticket.tag is not _UNANSWERED:
                is_ok = kind == "exists" or all(results)
                completions.append((number, is_ok, "" if is_ok else info.message, results))
        return completions

    def close(self) -> None:
        self.cache.close()


for _kind, _task in itertools.product(
    (native.NativeConnectorL2Adapter, SerdeL2AdapterWrapper), _TASKS
):
    setattr(_kind, _task, _telling_forms(getattr(_kind, _task)))
