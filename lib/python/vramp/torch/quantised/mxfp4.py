# SPDX-License-Identifier: MIT
"""MXFP4, as gpt-oss has its experts.

The hub's kernels take them only in a layout of their own, so each is expanded as it is used.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
from torch import nn

from .. import private
from ..packed import PackedTensor, Parts, packed, values_at_once
from .form import Config, Form, is_of, need


def _expand(dtype: torch.dtype, parts: Parts) -> Any:
    convert = private.routine("transformers.integrations.mxfp4:convert_moe_packed_tensors")
    blocks, rows = parts["blocks"], values_at_once(parts["blocks"].device) // 32
    return convert(blocks, parts["scales"], dtype=dtype, rows_per_chunk=rows)


class Mxfp4(Form):
    extra, libraries = "torch", ()
    endings: ClassVar[Mapping[str, str]] = {"_blocks": "", "_scales": ""}

    def options(self, config: Config, device: torch.device) -> Config:
        return {"dequantize": True}

    def pack(self, name: str, parts: Parts, dtype: torch.dtype, quantiser: Any) -> PackedTensor:
        parts = need(name, parts, "blocks", "scales")
        blocks, scales = parts["blocks"].shape, parts["scales"].shape
        if len(blocks) != 4 or blocks[:-1] != scales:
            raise ValueError(f"{name} has blocks of {list(blocks)}, but scales of {list(scales)}")
        experts, rows, groups, size = blocks
        shape = experts, 2 * groups * size, rows
        return packed(name, parts, functools.partial(_expand, dtype), shape, dtype, experts)

    def objection_to(self, module: nn.Module) -> str | None:
        if is_of(module, "transformers", "Mxfp4GptOssExperts"):
            return "its MXFP4 weights are no longer tensors. Use vramp.torch.from_pretrained()"
        return None
