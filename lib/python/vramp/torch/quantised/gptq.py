# SPDX-License-Identifier: MIT
"""GPTQ and AWQ, which gptqmodel's layers run.

transformers has no such layers for fused experts, so those are expanded as they are used.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import types
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

import torch
from torch import nn

from .. import calls, heap, private
from ..packed import PackedTensor, Parts, Recipe, packed, values_at_once
from ..tensor import meta_tensor
from .form import Config, Form, is_of, need

_UPGRADE = "gptqmodel.utils.model:convert_gptq_v1_to_v2_format_module"
_SELECT = "hf_select_quant_linear_v2"
_TILE = 64
# The other back ends repack all weights as they load, or keep their addresses.
_AS_STORED = ("auto", "torch", "triton", "gemm")


def _upgraded(upgrade: Any, layer: Any, parts: Parts) -> Any:
    """The first version of the format has each zero point less one."""
    layer = private.stand_in(layer, type(layer), {}, {"qzeros": parts["qzeros"].clone()})
    upgrade(layer, layer.bits, layer.pack_dtype)
    return layer.qzeros


def _upgrade_on_use(upgrade: Any, module: Any, **_: Any) -> None:
    expand = functools.partial(_upgraded, upgrade, private.stand_in(module, type(module), {}, {}))
    zeros = module.qzeros
    module.qzeros = packed("qzeros", {"qzeros": zeros}, expand, zeros.shape, zeros.dtype)
    module.qzero_format(format=2)


def _select_for(device: torch.device, select: Any, **options: Any) -> Any:
    """The loader would choose a layer for the host, where the stand-ins are."""
    return select(**options | {"device_map": {"": device}})


def _in_pieces(method: Any, layer: Any, *args: Any, **kwargs: Any) -> Any:
    """For all rows at once, the method's temporaries are up to 17 times its result."""
    table, rows = private.buffers_of(layer), layer.in_features
    is_awq = table.get("g_idx") is None
    names = ("qweight", "qzeros", "scales") if is_awq else ("qweight", "g_idx")
    units = len(table["scales"]) if is_awq else rows // 32

    def expand(parts: Parts) -> Any:
        """A stand-in each, since a layer keeps what it has derived from its tensors."""
        return method(private.stand_in(layer, type(layer), {}, table | parts), *args, **kwargs)

    meta = meta_tensor((rows, layer.out_features), table["scales"].dtype)
    return Recipe("qweight", meta, expand, units).run({name: table[name] for name in names}, units)


def _by_columns(layer: Any, x: torch.Tensor) -> torch.Tensor:
    """Its repacking has such temporaries too. Its kernel takes each tile of columns by itself."""
    table, width = private.buffers_of(layer), layer.out_features
    result = x.new_empty(*x.shape[:-1], width)
    step = max(values_at_once(x.device) // layer.in_features // _TILE, 1) * _TILE
    for start in range(0, width, step):
        stop = min(start + step, width)
        columns = {
            name: t[..., start * t.shape[-1] // width : stop * t.shape[-1] // width].contiguous()
            for name in ("qweight", "qzeros", "scales", "bias")
            if (t := table.get(name)) is not None
        }
        piece = private.stand_in(layer, type(layer), {}, table | columns)
        piece.out_features = stop - start
        heap.note(4 * layer.in_features * (stop - start), x.device)  # as 32-bit integers
        result[..., start:stop] = type(layer).forward(piece, x)
        layer.ret_idx = getattr(piece, "ret_idx", None)  # the rows' order, which is slow to find
    return result


def _forward(layer: Any, /, x: torch.Tensor) -> Any:
    """Takes a stand-in."""
    kind, name = type(layer), private.EXPANDING_METHODS.get(type(layer).__name__, "")
    is_fused = not (layer.training or x.requires_grad) and x.is_cpu and x.element_size() == 2
    repacks = kind.__name__.startswith("TorchAten") and is_fused and layer.linear_mode is None
    if repacks and layer.out_features % _TILE == 0:
        return _by_columns(layer, x)
    is_even = layer.in_features % 32 == 0 and not getattr(layer, "planar", False)
    if hasattr(kind, name) and layer.qweight.is_cpu and is_even:
        inner = private.stand_in(layer, kind, {})  # a cycle would keep the lease
        vars(layer)[name] = functools.partial(_in_pieces, getattr(kind, name), inner)
    return kind.forward(layer, x)


def _call(module: nn.Module, own: object, /, *args: Any, **kwargs: Any) -> Any:
    return calls.forward(module, types.MethodType(_forward, module), *args, **kwargs)


@functools.cache
def _layer(bits: int, group_size: int, columns: int, rows: int) -> Any:
    kind = private.find("gptqmodel.nn_modules.qlinear.torch:TorchLinear")
    return kind(bits, group_size, False, True, columns, rows, register_buffers=False).eval()


def _expand_gptq(layer: Any, is_first_version: bool, parts: Parts) -> Any:
    if is_first_version:
        parts = parts | {"qzeros": _upgraded(private.find(_UPGRADE), layer, parts)}
    return private.stand_in(layer, type(layer), {}, copy.copy(parts)).dequantize_weight().T


def _expand_awq(bits: int, parts: Parts) -> Any:
    expand = private.routine("gptqmodel.quantization.awq.utils.packing_utils:dequantize_gemm")
    group_size = len(parts["qweight"]) // len(parts["scales"])
    return expand(parts["qweight"], parts["qzeros"], parts["scales"], bits, group_size).T


def _backend(config: Config, device: torch.device, plain: str) -> Config:
    backend = str(getattr(value := config.get("backend") or "auto", "value", value)).lower()
    if not any(word in backend for word in _AS_STORED):
        raise ValueError(
            f"the back end {backend!r} repacks its weights, so they cannot be paged as they are "
            f"stored: use backend={plain!r} in the quantization_config"
        )
    # On a GPU it would choose one of the others.
    return {"backend": plain} if device.type == "cuda" and "auto" in backend else {}


class Gptq(Form):
    extra, libraries = "gptq", ("gptqmodel", "optimum", "accelerate")
    endings: ClassVar[Mapping[str, str]] = dict.fromkeys(
        (".qweight", ".qzeros", ".scales", ".g_idx"), ".weight"
    )

    def options(self, config: Config, device: torch.device) -> Config:
        return _backend(config, device, "torch")

    def replacements(self, device: torch.device) -> dict[str, Callable[..., Any]]:
        select = functools.partial(_select_for, device)
        return {_UPGRADE: _upgrade_on_use, f"optimum.gptq.quantizer:{_SELECT}": select}

    @contextlib.contextmanager
    def saving(self, model: Any) -> Iterator[None]:
        """The layers have the second version's zero points, whichever they were loaded from."""
        config, layers = model.config.quantization_config, filter(self.call_for, model.modules())
        before = config.format
        if before == "gptq" and any(layer.qzero_format() == 2 for layer in layers):
            config.format = "gptq_v2"
        try:
            yield
        finally:
            config.format = before

    def pack(self, name: str, parts: Parts, dtype: torch.dtype, quantiser: Any) -> PackedTensor:
        parts = need(name, parts, "qweight", "qzeros", "scales", "g_idx")
        config, shape = (
            quantiser.quantization_config,
            (parts["scales"].shape[1], len(parts["g_idx"])),
        )
        bits = 32 * len(parts["qweight"]) // shape[1]
        layer = _layer(bits, config.group_size, shape[1], shape[0])
        is_first = getattr(config.format, "value", config.format) == "gptq"
        return packed(name, parts, functools.partial(_expand_gptq, layer, is_first), shape, dtype)

    def objection_to(self, module: nn.Module) -> str | None:
        name = type(module).__name__.lower()
        if is_of(module, "gptqmodel", "BaseQuantLinear") and not any(w in name for w in _AS_STORED):
            return "it keeps its weights in a layout of its own. Load with backend='torch'"
        return None

    def finish(self, module: Any) -> None:
        if is_of(module, "gptqmodel", "BaseQuantLinear"):
            vars(module).pop("dequantize_weight", None)  # compiled for this object
            private.drop_unpacked(module)

    def call_for(self, module: nn.Module) -> Callable[..., Any] | None:
        return _call if is_of(module, "gptqmodel", "BaseQuantLinear") else None


class Awq(Form):
    extra, libraries = "awq", ("gptqmodel", "accelerate")
    endings = Gptq.endings

    def options(self, config: Config, device: torch.device) -> Config:
        layout = config.get("version") or config.get("format") or "gemm"
        if (layout := str(getattr(layout, "value", layout)).lower()) != "gemm":
            raise ValueError(f"AWQ in the {layout!r} layout cannot be paged: only 'gemm' can")
        is_fused = config.get("bits", 4) == 4 and config.get("group_size") in (-1, 32, 64, 128)
        return _backend(
            config, device, "gemm_triton" if is_fused and device.type == "cuda" else "torch_awq"
        )

    def replacements(self, device: torch.device) -> dict[str, Callable[..., Any]]:
        return {f"gptqmodel.utils.importer:{_SELECT}": functools.partial(_select_for, device)}

    def pack(self, name: str, parts: Parts, dtype: torch.dtype, quantiser: Any) -> PackedTensor:
        parts = need(name, parts, "qweight", "qzeros", "scales")
        expand = functools.partial(_expand_awq, quantiser.quantization_config.bits)
        return packed(name, parts, expand, (parts["scales"].shape[1], len(parts["qweight"])), dtype)
