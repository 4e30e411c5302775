# SPDX-License-Identifier: MIT
"""Showing transformers a GGUF model that is split into several files as one."""

from __future__ import annotations

import re
import types
from collections.abc import Callable
from typing import Any

from ...source import Checkpoint
from .. import private

_READER = "transformers.integrations.gguf.reader"
_PART = re.compile(r"(.*)-(\d{5})-of-(\d{5})\.gguf", re.DOTALL)
# gguf makes arrays of each item of a list, which for a vocabulary takes seconds and 500 MB.
_LONGEST_LIST = 4096


def parts_of(name: str) -> list[str]:
    """The names of all files, if it is one of several."""
    if not (match := _PART.fullmatch(name)):
        return [name]
    stem, _, count = match.groups()
    return [f"{stem}-{number + 1:05}-of-{count}.gguf" for number in range(int(count))]


def architecture(path: str) -> str:
    return str(private.find(f"{_READER}:read_gguf_metadata")(path)[0]["general.architecture"])


def header(path: str) -> Any:
    """Only its types are read."""
    reader, kinds = private.find(_READER), private.find("gguf:GGMLQuantizationType").__members__
    tensors = tuple(
        reader.TensorInfo(
            name, stored.shape, int(kinds.get(stored.dtype, -1)), 0, stored.extent.bytes
        )
        for name, stored in Checkpoint(path).items()
    )
    return reader.GgufHeader(path, architecture(path), tensors, 0)


def _metadata(real: Any, path: str, *args: Any, **kwargs: Any) -> Any:
    names = tuple(Checkpoint(path))  # first, since its errors name the file
    return real(path, *args, **kwargs)[0], names


def _reader(real: Any, path: str) -> Any:
    """A configuration needs the names of all tensors, and only the length of the vocabulary."""
    reader = private.brief_gguf_reader(real, _LONGEST_LIST)(path)
    reader.tensors = [types.SimpleNamespace(name=name) for name in Checkpoint(path)]
    return reader


REPLACEMENTS: dict[str, Callable[..., Any]] = {
    "transformers.integrations.gguf:read_gguf_metadata": _metadata,
    "gguf:GGUFReader": _reader,
}
