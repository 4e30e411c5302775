# SPDX-License-Identifier: MIT
"""A product with a matrix that the budget cannot hold, as products with blocks of its rows."""

from __future__ import annotations

from typing import Any

import torch

from .tensor import PagedTensor

aten = torch.ops.aten

# Each gives the same product with no addend.
PRODUCTS = {
    aten.mm.default: aten.mm.default,
    aten.addmm.default: aten.mm.default,
    aten.bmm.default: aten.bmm.default,
    aten.baddbmm.default: aten.bmm.default,
    aten.mv.default: aten.mv.default,
    aten.addmv.default: aten.mv.default,
}
# Kernels work in tiles, so a block of whole ones most often rounds as the matrix does.
_TILE = 64


def _cut(matrix: PagedTensor) -> tuple[int, int] | None:
    """The dimension along which its bytes lie in order, counted from the last, and a length."""
    axes = [axis for axis in range(-matrix.dim(), 0) if matrix.shape[axis] > 1]
    if not axes:
        return None
    axis = max(axes, key=matrix.stride)
    row = max(matrix.stride(axis) * matrix.element_size(), 1)
    length = max(matrix._weight.pager.block_bytes // row, 1)
    length -= length % _TILE if length > _TILE else 0
    return (axis, length) if length < matrix.shape[axis] else None


def multiply(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Gives None if neither factor can be cut."""
    *addend, left, right = args
    factors = [f for f in (left, right) if isinstance(f, PagedTensor) and f.dim() > 1]
    matrix = max(factors, key=lambda factor: factor._weight.size, default=None)
    if matrix is None or not (cut := _cut(matrix)):
        return None
    axis, length = cut
    if matrix._weight.ranges is None:
        matrix._weight.ranges = {}
    if is_vector := right.dim() == 1:
        func = aten.addmm.default if addend else aten.mm.default
        addend, right = [a.unsqueeze(-1) for a in addend], right.unsqueeze(1)
    shape = (*left.shape[:-1], right.shape[-1])
    if axis == (-1 if matrix is left else -2):
        result = _sum(func, addend, left.split(length, -1), right.split(length, -2), kwargs)
    else:
        result = torch.empty(shape, dtype=left.dtype, device=left.device)
        for start in range(0, shape[axis], length):
            place = axis, start, min(length, shape[axis] - start)
            factors = [left.narrow(*place) if axis != -1 else left]
            factors += [right.narrow(*place) if axis != -2 else right]
            added = [
                a.narrow(*place) if a.dim() >= -axis and a.shape[axis] > 1 else a for a in addend
            ]
            result.narrow(*place).copy_(func(*added, *factors, **kwargs))
    return result.squeeze(1) if is_vector else result


def _sum(func: Any, addend: list[Any], lefts: Any, rights: Any, kwargs: dict[str, Any]) -> Any:
    """The rows are the inner dimension, as in backward. Sums are kept in at least 32 bits."""
    first = func(*addend, lefts[0], rights[0], **kwargs)
    total = first.to(
        torch.promote_types(first.dtype, torch.float32)
        if first.is_floating_point()
        else first.dtype
    )
    for left, right in zip(lefts[1:], rights[1:], strict=True):
        total.add_(PRODUCTS[func](left, right), alpha=kwargs.get("alpha", 1))
    return total.to(first.dtype)
