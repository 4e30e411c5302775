# SPDX-License-Identifier: MIT
"""torchao, whose weights are tensors of other tensors, and bring their own kernels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch import nn

from .. import calls
from ..parts import is_wrapper
from .form import Form


class TorchAo(Form):
    extra, libraries = "torchao", ("torchao", "accelerate")

    def call_for(self, module: nn.Module) -> Callable[..., Any] | None:
        is_leaf = next(module.children(), None) is None
        return calls.forward if is_leaf and any(map(is_wrapper, module.parameters())) else None
