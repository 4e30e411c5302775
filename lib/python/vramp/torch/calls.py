# SPDX-License-Identifier: MIT
"""Running a library's quantised layer on its leased weights, as plain tensors.

Such a layer may repack its weights or keep unpacked copies, which would be outside the budget.
So the call is made on a stand-in, and all that it changes goes with that.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from .._library import letting_go
from . import dispatch, expanding, heap, private
from .parts import is_wrapper, named_weights, parts_of, with_parts

# A layer makes temporaries of about so many times its packed bytes.
_EXPANDED_SIZES = 4


def forward(module: nn.Module, own: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Takes the place of the layer's. The function of `own` is called with the stand-in."""
    if torch.is_grad_enabled() and not private.is_transforming():
        # Autograd would keep the leases, or the expanded weight, until backward.
        options: dict[str, Any] = {"use_reentrant": False, "preserve_rng_state": False}
        return checkpoint(_call, module, own, *args, **options, **kwargs)
    return _call(module, own, *args, **kwargs)


@letting_go
def _call(module: nn.Module, own: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    records = torch.is_grad_enabled()
    parts = [
        part
        for _, weight in named_weights(module, recurse=False)
        if is_wrapper(weight) or not (records and weight.requires_grad)
        for _, part in parts_of(weight)
    ]
    plain = dict(zip(map(id, parts), dispatch.plain(type(module).__name__, parts), strict=True))
    parameters, buffers = dict(private.parameters_of(module)), dict(private.buffers_of(module))
    for table in (parameters, buffers):
        for name, weight in table.items():
            if weight is not None:
                weight = with_parts(weight, plain)
                is_trained = records and weight.requires_grad
                table[name] = weight if is_trained else expanding.values_of(weight)
    stand_in = private.stand_in(module, type(module), parameters, buffers)
    if parts:
        heap.note(_EXPANDED_SIZES * sum(part.nbytes for part in parts), parts[0].device)
    return getattr(own, "__func__", type(module).forward)(stand_in, *args, **kwargs)
