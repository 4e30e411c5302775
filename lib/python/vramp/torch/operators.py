# SPDX-License-Identifier: MIT
"""What one of PyTorch's operators does with its arguments."""

from __future__ import annotations

import functools
from typing import Any, Literal

import torch

from .private import Keys, has_native_kernel, schema_of

_NORMALISE = ("native_batch_norm", "cudnn_batch_norm", "miopen_batch_norm")
_KEEP_STATISTICS = (
    *_NORMALISE,
    "batch_norm_update_stats",
    "batch_norm_gather_stats",
    "batch_norm_gather_stats_with_counts",
)


@functools.cache
def kind_of(func: Any) -> Literal["read", "write", "view", "composite"]:
    has_kernel = func.has_kernel_for_dispatch_key
    own_kernels = (Keys.CPU, Keys.CUDA, Keys.CompositeExplicitAutograd)
    if _written_arguments(func):
        return "write"
    if (
        has_kernel(Keys.CompositeImplicitAutograd)
        and not any(map(has_kernel, own_kernels))
        and has_native_kernel(func.name(), Keys.CompositeImplicitAutograd)
    ):
        return "composite"
    return "view" if func.is_view and func.namespace == "aten" else "read"


@functools.cache
def _written_arguments(func: Any) -> list[tuple[int, str]]:
    """Those that the schema marks, and those that PyTorch's schemas are known to leave out."""
    name = func.overloadpacket.__name__
    return [
        (position, argument.name)
        for position, argument in enumerate(schema_of(func).arguments)
        if (argument.alias_info and argument.alias_info.is_write)
        or (func.namespace == "c10d" and name.endswith("_") and position == 0)
        or (name in _KEEP_STATISTICS and argument.name in ("running_mean", "running_var"))
        or (name in ("set_", "set_data") and argument.name in ("source", "new_data"))
    ]


def depends_on_values(func: Any, args: tuple[Any, ...]) -> bool:
    """Whether the shape of its result does."""
    if func is torch.ops.aten.index.Tensor:
        return any(i is not None and i.dtype in (torch.bool, torch.uint8) for i in args[1])
    return bool({torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(func.tags))


def written_by(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
    if func.overloadpacket.__name__ in _NORMALISE and not args[5]:  # its `training`
        return []
    return [
        args[position] if position < len(args) else kwargs.get(name)
        for position, name in _written_arguments(func)
    ]
