# SPDX-License-Identifier: MIT
"""GPTQ and AWQ, which gptqmodel's layers run.

transformers has no such layers for fused experts, so those are expanded as they are used.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import torch
from torch import nn

from .. import calls, private
from ..packed import PackedTensor, Parts, Recipe, packed
from .form import Config, Form, is_of, need

_UPGRADE = "gptqmodel.utils.model:convert_gptq_v1_to_v2_format_module"
# The other back ends repack all weights as they load, or keep their addresses.
_AS_STORED = ("auto", "torch", "triton", "gemm")


def _upgraded(upgrade: Any, layer: Any, parts: Parts) -> Any:
    """The first version of the format has each zero point less one."""
    layer = private.stand_in(layer, type(layer), {}, {"qzeros": parts["qzeros"].clone()})
    upgrade(layer, layer.bits, layer.pack_dtype)
    return layer.qzeros


def _upgrade_on_use(upgrade: Any, module: Any, **_: Any) -> None:
    table = private.buffers_of(module)
    meta = torch.empty(table["qzeros"].shape, dtype=table["qzeros"].dtype, device="meta")
    expand = functools.partial(_upgraded, upgrade, private.stand_in(module, type(module), {}, {}))
    module.qzero_format(format=2)
    vars(module)["qzeros"] = PackedTensor.over(
        Recipe("qzeros", meta, expand), lambda: {"qzeros": table["qzeros"]}, meta
    )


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
    # The loader would choose for the host, where the stand-ins are.
    return {"backend": plain} if device.type == "cuda" and "auto" in backend else {}


class Gptq(Form):
    extra, libraries = "gptq", ("gptqmodel", "optimum", "accelerate")
    endings: ClassVar[Mapping[str, str]] = dict.fromkeys(
        (".qweight", ".qzeros", ".scales", ".g_idx"), ".weight"
    )

    def options(self, config: Config, device: torch.device) -> Config:
        return _backend(config, device, "torch")

    def replacements(self) -> dict[str, Callable[..., Any]]:
        return {_UPGRADE: _upgrade_on_use}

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

    def prepare(self, name: str, module: Any) -> None:
        if is_of(module, "gptqmodel", "BaseQuantLinear"):
            vars(module).pop("dequantize_weight", None)  # compiled for this object
            getattr(module, "clear_weight_cache", lambda: None)()

    def call_for(self, module: nn.Module) -> Callable[..., Any] | None:
        return calls.forward if is_of(module, "gptqmodel", "BaseQuantLinear") else None


class Awq(Form):
    extra, libraries = "awq", ("gptqmodel", "accelerate")
    endings = Gptq.endings

    def options(self, config: Config, device: torch.device) -> Config:
        layout = config.get("version") or config.get("format") or "gemm"
        if (layout := str(getattr(layout, "value", layout)).lower()) != "gemm":
            raise ValueError(f"AWQ in the {layout!r} layout cannot be paged: only 'gemm' can")
        return _backend(config, device, "torch_awq")

    def pack(self, name: str, parts: Parts, dtype: torch.dtype, quantiser: Any) -> PackedTensor:
        parts = need(name, parts, "qweight", "qzeros", "scales")
        expand = functools.partial(_expand_awq, quantiser.quantization_config.bits)
        return packed(name, parts, expand, (parts["scales"].shape[1], len(parts["qweight"])), dtype)
