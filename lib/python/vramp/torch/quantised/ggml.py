# SPDX-License-Identifier: MIT
"""GGUF. transformers expands most architectures with NumPy as it loads, and a few with PyTorch.

The tensors of both kinds are given to it packed. gguf_files.py reads the headers.
"""

from __future__ import annotations

import collections
import functools
import re
from collections.abc import Callable, Mapping
from typing import Any

import torch

from ...source import Checkpoint, StoredTensor
from .. import deriving, expanding, private
from ..deferred import Deferred
from ..packed import PackedTensor, Parts, packed
from . import gguf_files
from .form import Config, Form

_PLAIN = ("F32", "F16", "BF16")
_IN_TORCH = "transformers.integrations.gguf"
_WITH_NUMPY = "transformers.modeling_gguf_pytorch_utils"
_QUANTISER = "transformers.quantizers.quantizer_gguf:GgufHfQuantizer"


def has_kernels(device: torch.device) -> bool:
    return device.type == "cuda" and bool(private.find(f"{_IN_TORCH}.kernels:get_gguf_kernel")())


def _in_torch(kind: int) -> bool:
    return kind in private.routine(f"{_IN_TORCH}.dequant:GGML_BLOCK")


def _expand(kind: Any, through: torch.dtype | None, parts: Parts) -> Any:
    """Without a type to go `through`, it rounds as gguf's NumPy routines do."""
    blocks, gguf = parts["blocks"], private.routine("gguf")
    shape = gguf.quant_shape_from_byte_shape(blocks.shape, kind)
    if not _in_torch(kind):
        # As one row, since it has a loop over them.
        values = gguf.dequantize(blocks.cpu().numpy().reshape(1, -1), kind)
        return torch.from_numpy(values).view(shape).to(blocks.device)
    if through:
        expand, rows = (
            private.routine(f"{_IN_TORCH}.kernels:dequantize_blocks"),
            blocks.flatten(0, -2),
        )
        return expand(rows, kind.value, len(rows), shape[-1], through).view(shape)
    return private.routine(f"{_IN_TORCH}.dequant:dequantize")(blocks, kind.value).view(shape)


@functools.cache
def _has_a_routine(kind: Any) -> bool:
    gguf = private.find("gguf")
    try:
        gguf.dequantize(torch.zeros(1, gguf.GGML_QUANT_SIZES[kind][1]).byte().numpy(), kind)
    except NotImplementedError:
        return False
    return True


def _tensor(name: str, stored: StoredTensor, dtype: torch.dtype, through: Any = None) -> Any:
    if stored.dtype in _PLAIN:
        plain = Deferred.of(name, stored)
        return (
            deriving.cast(name, plain, dtype) if plain.dim() > 1 and plain.dtype != dtype else plain
        )
    gguf = private.find("gguf")
    kind = gguf.GGMLQuantizationType.__members__.get(stored.dtype)
    if kind is None or not _has_a_routine(kind):
        raise ValueError(f"{name} has the GGUF type {stored.dtype}, which gguf cannot expand")
    shape = gguf.quant_shape_to_byte_shape(stored.shape, kind)
    parts: Parts = {"blocks": Deferred.of(name, StoredTensor("U8", shape, stored.extent))}
    units = shape[0] if len(shape) > 1 else 1
    expand = functools.partial(_expand, kind, through)
    return packed(name, parts, expand, stored.shape, dtype, units, on_the_host=not _in_torch(kind))


class _Processor:
    """What transformers does to an architecture's arrays, found by giving it rows of numbers."""

    def __init__(self, path: str, model: Any) -> None:
        module = private.find(_WITH_NUMPY)
        kind = module.TENSOR_PROCESSORS.get(gguf_files.architecture(path), module.TensorProcessor)
        self._own = kind(config=module.load_gguf_checkpoint(path)["config"])
        # It would make that table again for each module, which takes longer than all the rest.
        once = functools.cache(lambda make, *arguments: make(*arguments))
        with private.replacing({"gguf:get_tensor_name_map": once}):
            self._names = module.get_gguf_hf_weights_map(model, self._own)
        self._changes: dict[object, Callable[[Any], Any] | None] = {}

    def run(self, name: str, values: torch.Tensor) -> tuple[str | None, torch.Tensor]:
        """Gives the model's name for it, if it has one."""
        found: dict[str, Any] = {"tensors": {}}
        with private.find("numpy:errstate")(all="ignore"):
            result = self._own.process(
                values.numpy(), name, tensor_key_mapping=self._names, parsed_parameters=found
            )
        own = self._names.get(result.name), torch.from_numpy(result.weights)
        return next(iter(found["tensors"].items()), own)

    def learn(self, name: str, shape: tuple[int, ...]) -> Callable[[Any], Any] | None:
        """Gives None unless it only moves rows, or transposes."""
        if (kind := (re.sub(r"\d+", "", name), shape)) not in self._changes:
            rows = torch.arange(shape[0], dtype=torch.float32)
            numbers = rows.view(-1, *[1] * (len(shape) - 1)).expand(shape)
            self._changes[kind] = _change(rows, numbers, self.run(name, numbers)[1])
        return self._changes[kind]

    def moves(self, name: str, shape: tuple[int, ...]) -> bool:
        return "_exps." not in name and self.learn(name, shape) not in (None, _as_it_is, torch.t)

    def name_for(self, name: str) -> str | None:
        is_mixed = "_exps." in name or name == "output.weight"  # a processor may name these itself
        return self.run(name, torch.zeros(1, 1, 1))[0] if is_mixed else self._names.get(name)


def _as_it_is(tensor: torch.Tensor) -> torch.Tensor:
    return tensor


def _change(rows: torch.Tensor, before: torch.Tensor, after: torch.Tensor) -> Any:
    if before.dim() == 2 and after.stride(0) == 0 and torch.equal(after[0], rows):
        return torch.t
    if after.shape != before.shape:
        return None
    order = after.as_strided(after.shape[:1], after.stride()[:1]).clone()
    if torch.equal(order, rows):
        return _as_it_is
    if not torch.equal(order.sort()[0], rows):
        return None
    # Where rows move only within each head, the weight can still be expanded a head at a time.
    moves, sizes = order - rows, (n for n in range(1, len(rows) + 1) if len(rows) % n == 0)
    size = next(n for n in sizes if order[:n].max() < n and (moves.view(-1, n) == moves[:n]).all())
    index = order[:size].long()
    return lambda tensor: tensor.unflatten(0, (-1, size)).index_select(1, index).flatten(0, 1)


def _processed(path: str, model: Any, dtype: torch.dtype) -> dict[str, torch.Tensor]:
    processor, pieces = _Processor(path, model), collections.defaultdict(list)
    for name, stored in sorted(Checkpoint(path).items()):
        if not (target := processor.name_for(name)):
            continue
        tensor = _tensor(name, stored, dtype)
        if (
            isinstance(tensor, Deferred)
            and tensor.dim() > 1
            and processor.moves(name, tensor.shape)
        ):
            tensor = deriving.cast(name, tensor, dtype)  # or its rows would be moved in scratch
        if "_exps." not in name:
            if change := processor.learn(name, stored.shape):
                tensor = change(tensor)
            else:  # a norm or the like, which needs arithmetic
                values = expanding.values_of(_tensor(name, stored, torch.float32)).float()
                tensor = Deferred.holding(processor.run(name, values)[1].to(dtype))
        pieces[target].append(tensor.to(dtype))
    # The experts' gates come before their ups, by name.
    return {name: torch.cat(some, 1) if some[1:] else some[0] for name, some in pieces.items()}


def _state_dict(real: Any, quantiser: Any, path: str, model: Any) -> dict[str, torch.Tensor]:
    if not quantiser.supported:
        return _processed(path, model, quantiser.dtype)
    quantiser.quantized = {}  # or it would expand them
    dtype = quantiser.dtype
    return {name: _tensor(name, stored, dtype, dtype) for name, stored in Checkpoint(path).items()}


def _read_header(real: Any, quantiser: Any, path: str) -> None:
    """Its own reads one file, and knows fewer types."""
    architecture = gguf_files.architecture(path)
    quantiser.supported = private.find(f"{_IN_TORCH}.utils:is_gguf_arch_supported")(architecture)
    if quantiser.supported:
        quantiser.header = gguf_files.header(path)
        quantiser.validate_environment()


class Gguf(Form):
    extra, libraries = "gguf", ("gguf", "accelerate")

    def options(self, config: Config, device: torch.device) -> Config:
        return {"dequantize": bool(config.get("dequantize")) or not has_kernels(device)}

    def replacements(self, device: torch.device) -> dict[str, Callable[..., Any]]:
        return {
            f"{_QUANTISER}.read_header": _read_header,
            f"{_QUANTISER}.get_state_dict": _state_dict,
        }

    def present(self, stored: dict[str, Any], wanted: Mapping[str, torch.Tensor]) -> None:
        """Where the hub has kernels for the GPU, transformers' layers take the blocks."""
        for key, tensor in stored.items():
            if (
                isinstance(tensor, PackedTensor)
                and key in wanted
                and wanted[key].dtype == torch.uint8
            ):
                stored[key] = tensor._parts()["blocks"]
