# SPDX-License-Identifier: MIT
"""A quantisation and a model, plugged into vLLM, that treat weights as its code for GPUs does."""

import weakref

import torch
from torch import nn
from vllm.model_executor.layers.linear import LinearBase, UnquantizedLinearMethod
from vllm.model_executor.layers.quantization import register_quantization_config
from vllm.model_executor.layers.quantization.base_config import QuantizationConfig
from vllm.model_executor.model_loader.reload.layerwise import initialize_online_processing
from vllm.model_executor.models.qwen3 import Qwen3ForCausalLM

_linears = weakref.WeakSet()
most_allocated = 0


def install(config):
    """As `hf_overrides`, this makes the engine's process import the module in time."""
    return config


def _note_allocated():
    """The weights that PyTorch's allocator has, which on a GPU would be on the device."""
    global most_allocated
    storages = {p.untyped_storage() for m in _linears for p in m.parameters() if not p.is_meta}
    most_allocated = max(most_allocated, sum(s.nbytes() for s in storages if s.resizable()))


class Repacking(UnquantizedLinearMethod):
    """To int8 under a new name, transposed and with gaps. The kernel keeps a view of its own."""

    def create_weights(self, layer, *args, **kwargs):
        with torch.device("meta" if self.uses_meta_device else torch.get_default_device()):
            super().create_weights(layer, *args, **kwargs)
        if self.uses_meta_device:
            initialize_online_processing(layer)
        _linears.add(layer)
        _note_allocated()

    def process_weights_after_loading(self, layer):
        if not hasattr(layer, "weight"):
            return
        (rows, columns), self.scale = layer.weight.shape, layer.weight.abs().amax(1) / 127
        room = torch.zeros(columns, rows + 24, dtype=torch.int8)
        room[:, 8 : 8 + rows] = (layer.weight.T / self.scale).round()
        layer.codes = nn.Parameter(room[:, 8 : 8 + rows].T, requires_grad=False)
        self.lower_half = layer.codes.data[rows // 2 :]
        _note_allocated()
        del layer.weight

    def apply(self, layer, x, bias=None):
        codes = torch.cat([layer.codes[: -len(self.lower_half)], self.lower_half])
        return nn.functional.linear(x, codes.to(x.dtype)) * self.scale


@register_quantization_config("repacking")
class RepackingConfig(QuantizationConfig):
    is_online = False

    def get_name(self):
        return "repacking"

    def get_supported_act_dtypes(self):
        return [torch.float32]

    @classmethod
    def get_min_capability(cls):
        return 0

    @staticmethod
    def get_config_filenames():
        return []

    @classmethod
    def from_config(cls, config):
        return cls()

    def get_quant_method(self, layer, prefix):
        if not isinstance(layer, LinearBase):
            return None
        method = Repacking()
        method.uses_meta_device = self.is_online
        return method


@register_quantization_config("repacking_online")
class OnlineRepackingConfig(RepackingConfig):
    is_online = True


class LikeB12x(UnquantizedLinearMethod):
    def process_weights_after_loading(self, layer):
        super().process_weights_after_loading(layer)
        layer.b12x_warmup_provider = self


@register_quantization_config("b12x_like")
class LikeB12xConfig(RepackingConfig):
    def get_quant_method(self, layer, prefix):
        if not isinstance(layer, LinearBase):
            return None
        return LikeB12x() if prefix.endswith("down_proj") else UnquantizedLinearMethod()


class Meddling(Qwen3ForCausalLM):
    """Ties weights between layers and with the outside, and does what `meddling` says to others."""

    def __init__(self, *, vllm_config, prefix=""):
        super().__init__(vllm_config=vllm_config, prefix=prefix)
        self.meddling = None
        for layer in self.model.layers:
            layer.mlp.down_proj.register_forward_pre_hook(self._in_a_layer)

    def load_weights(self, weights):
        loaded = super().load_weights(weights)
        first, *others = self.model.layers
        others[-1].mlp.gate_up_proj.weight.data = first.mlp.gate_up_proj.weight.data
        self.borrowed = others[0].self_attn.o_proj
        return loaded

    def _in_a_layer(self, down_proj, _):
        if self.meddling == "write":
            down_proj.weight.data.copy_(down_proj.weight.flip(0))

    def compute_logits(self, hidden_states):
        if self.meddling == "read":
            for layer in self.model.layers:
                hidden_states = hidden_states + layer.mlp.down_proj.weight[:, 0]
        return super().compute_logits(hidden_states + self.borrowed.weight[0])
