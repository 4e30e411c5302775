# SPDX-License-Identifier: MIT
"""Recurrent modules, whose weights cuDNN would like to have in one buffer."""

from __future__ import annotations

import functools
from typing import Any

import torch

from . import private
from .tensor import PagedTensor

aten = torch.ops.aten

_LIBRARY = torch.library.Library("aten", "IMPL")


def keep_weights_apart(model: torch.nn.Module) -> None:
    """A lasting flat copy of them would be outside the budget."""
    for module in model.modules():
        if isinstance(module, torch.nn.RNNBase):
            _watch()
            vars(module)["flatten_parameters"] = _nothing
            private.list_rnn_weights(module)


def _nothing() -> None:
    pass


@functools.cache
def _watch() -> None:
    """These are split up before __torch_dispatch__. Only tensors that have one carry this key."""
    for cell in (aten.lstm, aten.gru, aten.rnn_tanh, aten.rnn_relu):
        for func, position in ((cell.input, 2), (cell.data, 3)):
            _LIBRARY.impl(func, functools.partial(_run, func, position), "PythonTLSSnapshot")


def _run(func: Any, position: int, *args: Any) -> Any:
    """PyTorch looks for cuDNN's buffer in the first weight's storage, and a paged one has none."""
    values = list(args)
    first, *others = args[position]
    if isinstance(first, PagedTensor) and torch.backends.cudnn.is_acceptable(first):
        values[position] = [first.clone(), *others]
    return private.split_up(func, *values)
