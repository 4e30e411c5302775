# SPDX-License-Identifier: MIT
"""compressed-tensors: W4A16, FP8, NVFP4 and their like.

Its layers expand the whole model at the first pass. Here they stay as they are saved, and each
has a `weight` that is expanded as it is used.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar

import torch
from torch import nn

from .. import calls, private
from ..expanding import values_of
from ..packed import PackedTensor, Packing, Parts, Recipe
from ..tensor import meta_tensor
from .form import Config, Form, need

_PARTS = ("packed", "scale", "zero_point", "global_scale", "g_idx", "shape", "codebook")
_SHARED = ("weight_global_scale", "weight_g_idx", "weight_codebook")
_QUANTISER = "transformers.quantizers.quantizer_compressed_tensors:CompressedTensorsHfQuantizer"
# Zero points of so many rows fill whole words, whatever their width.
_ROWS_IN_WORDS = 32


def _compressor(form: Any) -> Any:
    base = private.find("compressed_tensors.compressors:BaseCompressor")
    return base.get_value_from_registry(getattr(form, "value", form))


def _expand(compressor: Any, scheme: Any, columns: int, through: Any, parts: Parts) -> Any:
    rows = len(parts.get("weight_packed", parts.get("weight")))  # type: ignore[arg-type]
    state = parts | {"weight_shape": torch.tensor([rows, columns], device="cpu")}
    if through:
        state["weight_scale"] = state["weight_scale"].to(through)
    return compressor.decompress(state, scheme)["weight"]


def _recipe(name: str, parts: Parts, meta: torch.Tensor, scheme: Any, expand: Any) -> Recipe:
    rows = scheme.weights.block_structure[0] if scheme.weights.strategy == "block" else 1
    rows *= _ROWS_IN_WORDS if "weight_zero_point" in parts and "weight_packed" in parts else 1
    shared = [key for key, part in parts.items() if key in _SHARED or part.dim() < 2]
    units = len(meta) // rows
    is_even = len(meta) % rows == 0 and not any(
        len(parts[k]) % units for k in parts.keys() - shared
    )
    return Recipe(name, meta, expand, units if is_even else 1, shared)


def _scheme_for(name: str, config: Any) -> Any:
    """A group that names the layer comes before one for its class."""
    matches = private.find("compressed_tensors.utils.match:match_name")
    groups, layer = config.config_groups.values(), name.removesuffix(".weight")
    named = [g for g in groups if any(matches(layer, target) for target in g.targets)]
    if not (found := named or [group for group in groups if "Linear" in group.targets]):
        of_experts = private.find("transformers.integrations.compressed_tensors:get_experts_scheme")
        return of_experts(config)
    return found[0]


def _is_compressed(module: nn.Module) -> bool:
    is_quantised = getattr(getattr(module, "quantization_scheme", None), "weights", None)
    return bool(is_quantised) and getattr(module, "quantization_status", None) == "compressed"


def _conversions(real: Any, quantiser: Any, conversions: list[Any], *_: Any) -> list[Any]:
    """Its own would expand the experts, and drop their zero points and global scales."""
    return [*conversions, *quantiser.get_weight_conversions()]


class CompressedTensors(Form):
    extra, libraries = "compressed-tensors", ("compressed_tensors", "accelerate")
    endings: ClassVar[Mapping[str, str]] = {f".weight_{part}": ".weight" for part in _PARTS}

    def options(self, config: Config, device: torch.device) -> Config:
        for kind in ("sparsity_config", "transform_config"):
            if (part := config.get(kind)) and dict(part).get("format") != "dense":
                raise ValueError(f"compressed-tensors with a {kind} cannot be paged")
        has_kernel = device.type == "cuda" and config.get("use_optimized_inference")
        as_plain = bool(config.get("dequantize")) and private.expands_as_it_loads(_QUANTISER)
        return {"dequantize": as_plain, "use_optimized_inference": bool(has_kernel)}

    def replacements(self, device: torch.device) -> dict[str, Callable[..., Any]]:
        return {f"{_QUANTISER}.update_weight_conversions": _conversions}

    def pack(
        self, name: str, parts: Parts, dtype: torch.dtype, quantiser: Any
    ) -> PackedTensor | None:
        if (codes := parts.get("weight_packed", parts.get("weight"))) is None:
            need(name, parts, "weight_packed")
        elif codes.is_floating_point() and codes.element_size() > 1:
            return None
        assert codes is not None
        scheme = _scheme_for(name, config := quantiser.compressor.quantization_config)
        need(name, parts, "weight_scale", *["weight_zero_point"] * (not scheme.weights.symmetric))
        need(name, parts, *["weight_global_scale"] * (scheme.weights.strategy == "tensor_group"))
        if (shape := parts.pop("weight_shape", None)) is not None:
            columns = int(values_of(shape)[-1])
        else:
            is_packed = "weight_packed" in parts
            columns = codes.shape[-1] * (
                8 * codes.element_size() // scheme.weights.num_bits if is_packed else 1
            )
        # transformers scales FP8 experts in 32 bits.
        through = torch.float32 if codes.is_floating_point() and "experts" in name else None
        compressor = _compressor(scheme.format or config.format)
        expand = functools.partial(_expand, compressor, scheme, columns, through)
        meta = meta_tensor((len(codes), columns), dtype)
        return PackedTensor.over(Packing(_recipe(name, parts, meta, scheme, expand), parts.copy))

    @contextlib.contextmanager
    def saving(self, model: Any) -> Iterator[None]:
        for name, module in model.named_modules():
            if _is_compressed(module) and "weight" not in vars(module):
                raise ValueError(
                    f"{name} has been given plain values, which its compressed checkpoint cannot "
                    "hold: load the model with CompressedTensorsConfig(dequantize=True)"
                )
        yield

    def prepare(self, name: str, module: Any, undo: contextlib.ExitStack) -> None:
        if type(private.parameters_of(module)).__module__.startswith("compressed_tensors."):
            # Its first pass has put an offloader of its own there, which had nothing to move.
            private.find("compressed_tensors.offload.module:remove_module_offload")(module)
        if not _is_compressed(module) or "weight" in vars(module):
            return
        table, scheme = private.parameters_of(module), module.quantization_scheme
        keys = [key for key in table if key.startswith("weight") and key != "weight_shape"]

        def parts() -> Parts:
            return {key: table[key] for key in keys}

        if isinstance(module, nn.Embedding):
            shape = module.num_embeddings, module.embedding_dim
        else:
            shape = module.out_features, module.in_features
        compressor = _compressor(scheme.format)
        expand = functools.partial(_expand, compressor, scheme, shape[1], None)
        dtype = table["weight_scale"].dtype
        meta = meta_tensor(shape, dtype if dtype.itemsize > 1 else torch.bfloat16)
        recipe = _recipe(f"{name}.weight", parts(), meta, scheme, expand)
        vars(module)["weight"] = PackedTensor.over(Packing(recipe, parts, is_borrowed=True))
        undo.callback(vars(module).pop, "weight")

    def finish(self, module: nn.Module) -> None:
        if hook := vars(module).pop("ct_decompress_hook", None):
            hook.remove()
        if _is_compressed(module):
            module.requires_grad_(False)  # as its first pass would leave it

    def call_for(self, module: nn.Module) -> Callable[..., Any] | None:
        """A layer that is not compressed yet puts rounded values in its weight for each call."""
        status = getattr(module, "quantization_status", None)
        is_rounding = status in ("initialized", "calibration", "frozen") and "forward" in vars(
            module
        )
        return calls.forward if is_rounding else None
