# SPDX-License-Identifier: MIT
"""Linear layers whose weights stream, which are most of what does.

PyTorch's dispatcher would come to Python twice for each. This hands the product a plain tensor
instead, where nothing could keep that tensor or write to it.
"""

from __future__ import annotations

from collections.abc import Container
from typing import Any

import torch
from torch import nn
from torch.compiler import is_dynamo_compiling
from torch.nn.functional import linear

from . import passes, private
from .tensor import PagedTensor


class _Linear(passes.Interposed):
    def __init__(self, module: nn.Module) -> None:
        super().__init__(module, passes.as_it_is)
        self._parameters = private.parameters_of(module)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if is_dynamo_compiling() or kwargs or private.is_watched():
            return super().__call__(*args, **kwargs)
        paged, bias = self._parameters.get("weight"), self._parameters.get("bias", self)
        if (
            type(paged) is PagedTensor
            and (bias is None or type(bias) is nn.Parameter)
            and len(args) == 1
            and type(args[0]) is torch.Tensor
            and not (torch.is_grad_enabled() and _records(args[0], paged, bias))
            and passes.is_underway()
        ):
            weight = paged._weight
            if not weight.memory and (place := weight.pager.runs.take(weight.page.key)):
                try:
                    # The choice of a kernel depends on that mark.
                    return linear(*args, paged.at(*place).requires_grad_(paged.requires_grad), bias)
                finally:
                    del place  # or a traceback would keep the lease
        return super().__call__(*args, **kwargs)


def _records(*tensors: torch.Tensor | None) -> bool:
    return any(tensor is not None and tensor.requires_grad for tensor in tensors)


def interpose(root: nn.Module, keys: Container[int]) -> None:
    """On the layers whose weights have those pages."""
    for module in root.modules():
        weight = private.parameters_of(module).get("weight")
        is_plain = type(module).forward is nn.Linear.forward and "forward" not in vars(module)
        if is_plain and type(weight) is PagedTensor and weight._weight.page.key in keys:
            _Linear(module)


def withdraw(root: nn.Module) -> None:
    for module in root.modules():
        if type(vars(module).get("forward")) is _Linear:
            del vars(module)["forward"]


private.never_compile(_Linear.__call__, nor_its_calls=False)
