# SPDX-License-Identifier: MIT
"""Linear layers whose weights stream, which are most of what does.

PyTorch's dispatcher would come to Python twice for each. This hands the product a plain tensor
instead, where nothing but the kernel sees it: so nothing can keep it, or write to it.
"""

from __future__ import annotations

import inspect
import types
from collections.abc import Container
from typing import Any

import torch
from torch import is_grad_enabled, nn
from torch.compiler import is_dynamo_compiling
from torch.nn import functional

from . import passes, private
from .private import dispatch_modes, function_modes, is_autocasting, linear, parameters_of
from .tensor import PagedTensor

_FORWARD = inspect.unwrap(nn.Linear.forward)  # a program may put another in its place
_PLAIN = (type(None), nn.Parameter)


class _Linear(passes.Interposed):
    def __init__(self, module: nn.Module) -> None:
        super().__init__(module, passes.as_it_is)
        vars(module)["forward"] = types.MethodType(__call__, self)


def __call__(layer: Any, input: Any) -> Any:  # pickle needs that name
    """In a copy of the module, `layer` is its ordinary forward()."""
    module: Any
    if (
        is_dynamo_compiling()
        or type(layer) is not _Linear
        or getattr(type(module := layer._module()), "forward", None) is not _FORWARD
        or functional.linear is not linear
        or type(paged := (parameters := parameters_of(module)).get("weight")) is not PagedTensor
        or type(bias := parameters.get("bias", layer)) not in _PLAIN
        or type(input) is not torch.Tensor
        or is_grad_enabled()  # under vmap(), no argument tells that autograd records
        or function_modes()
        or dispatch_modes()
        or is_autocasting()
        or (weight := paged._weight).pin  # a trace could keep its tensor
        or not (place := weight.place_at_hand())
    ):
        return layer(input)
    # The choice of a kernel depends on whether it requires a gradient.
    return linear(input, weight.pager.plain(paged._meta, place[1], paged.requires_grad), bias)


def interpose(root: nn.Module, keys: Container[int]) -> None:
    """On the layers whose weights have those pages."""
    for module in root.modules():
        weight = parameters_of(module).get("weight")
        is_plain = type(module).forward is _FORWARD and "forward" not in vars(module)
        if is_plain and type(weight) is PagedTensor and weight._weight.page.key in keys:
            _Linear(module)


def withdraw(root: nn.Module) -> None:
    for module in root.modules():
        if type(getattr(vars(module).get("forward"), "__self__", None)) is _Linear:
            del vars(module)["forward"]


private.never_compile(__call__, nor_its_calls=False)
