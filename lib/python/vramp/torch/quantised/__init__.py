# SPDX-License-Identifier: MIT
"""The quantised forms that can be paged. Each module here is one form's entry; see form.py."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch import nn

from . import bnb, compressed, fp8, ggml, gptq, mxfp4, torchao
from .form import Form

FORMS: dict[str, Form] = {
    "awq": gptq.Awq(),
    "bitsandbytes": bnb.BitsAndBytes(),
    "compressed-tensors": compressed.CompressedTensors(),
    "fp8": fp8.Fp8(),
    "gguf": ggml.Gguf(),
    "gptq": gptq.Gptq(),
    "mxfp4": mxfp4.Mxfp4(),
    "torchao": torchao.TorchAo(),
}


def prepare(model: nn.Module) -> None:
    """Refuses layers that cannot be paged, and readies the rest. Their results stay the same."""
    modules = dict(model.named_modules())
    for name, module in modules.items():
        for form in FORMS.values():
            if reason := form.objection_to(module):
                raise ValueError(f"{name} ({type(module).__name__}) cannot be paged: {reason}")
    for name, module in modules.items():
        for form in FORMS.values():
            form.prepare(name, module)


def call_for(module: nn.Module) -> Callable[..., Any] | None:
    return next(filter(None, (form.call_for(module) for form in FORMS.values())), None)
