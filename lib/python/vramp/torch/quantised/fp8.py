# SPDX-License-Identifier: MIT
"""FP8 with a scale for each block, as DeepSeek and Qwen publish it.

Where transformers has kernels for the GPU, its own layers run. They take raw pointers.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, ClassVar

import torch

from .. import private
from ..packed import PackedTensor, Parts, packed
from .form import Config, Form, need

_FIRST_WITH_FP8 = (8, 9)


def has_kernels(device: torch.device) -> bool:
    if device.type != "cuda" or torch.cuda.get_device_capability(device) < _FIRST_WITH_FP8:
        return False
    try:
        private.find("transformers.integrations.finegrained_fp8:load_finegrained_fp8_kernel")()
    except (ImportError, OSError, ValueError):
        return False
    return True


def _expand(dtype: torch.dtype, block: tuple[int, int] | None, parts: Parts) -> torch.Tensor:
    codes, scales = parts["weight"], parts["scales"]
    rows, columns = codes.shape[-2:]
    if block and (rows % block[0] or columns % block[1]):  # the routine takes only whole blocks
        edges = (0, -columns % block[1], 0, -rows % block[0])
        codes = torch.nn.functional.pad(codes.view(torch.uint8), edges).view(codes.dtype)
        return private.dequantise_fp8(codes, scales, dtype)[..., :rows, :columns]
    return private.dequantise_fp8(codes, scales, dtype)


class Fp8(Form):
    extra, libraries = "fp8", ("accelerate",)
    endings: ClassVar[Mapping[str, str]] = {
        "_scale_inv": "",
        ".scale": ".weight",
        ".qscale_weight": ".weight",
        ".weight_scale": ".weight",
        ".activation_scale": ".weight",
    }

    def options(self, config: Config, device: torch.device) -> Config:
        return {"dequantize": bool(config.get("dequantize")) or not has_kernels(device)}

    def can_undo_conversions(self, config: Any) -> bool:
        return not config.dequantize

    def pack(
        self, name: str, parts: Parts, dtype: torch.dtype, quantiser: Any
    ) -> PackedTensor | None:
        if "weight" not in parts or (codes := parts["weight"]).element_size() > 1:
            return None
        key = next(
            (key for key in ("scale", "qscale_weight", "weight_scale") if key in parts), "scale_inv"
        )
        scales, shape = need(name, parts, key)[key], list(codes.shape)
        if codes.dtype == torch.int8:  # two FP4 values
            shape[-1] *= 2
        block = _block(name, shape, scales, quantiser.quantization_config.weight_block_size)
        is_one = scales.dim() < 2 and codes.dim() == 2
        is_ragged = codes.dim() == 2 and block and len(codes) % block[0]
        units = len(codes) if is_one else 1 if is_ragged else len(scales)
        parts, expand = (
            {"weight": codes, "scales": scales},
            functools.partial(_expand, dtype, block),
        )
        return packed(name, parts, expand, tuple(shape), dtype, units, ["scales"] * is_one)


def _block(name: str, shape: list[int], scales: torch.Tensor, size: Any) -> tuple[int, int] | None:
    """Gives None where the scales divide the matrix evenly in another way, as by rows."""
    grid = tuple(scales.shape[-2:]) if scales.dim() > 1 else (1, 1)
    if size and grid == (-(-shape[-2] // size[0]), -(-shape[-1] // size[1])):
        return size[0], size[1]
    if shape[-2] % grid[0] or shape[-1] % grid[1] or (scales.dim() < 2 and scales.numel() > 1):
        raise ValueError(f"{name} is {shape}, which its scales of {list(scales.shape)} do not fit")
    return None
