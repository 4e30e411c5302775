# SPDX-License-Identifier: MIT
"""Small checkpoints in each quantised form, written by the form's own library where it can."""

import re

import pytest
import safetensors.torch
import torch
import transformers as tf

from gguf_writer import write as ggml
from models import CAUSAL, TORCH_DEVICE, WIDTH

SIZES = {
    "vocab_size": 256,
    "hidden_size": 2 * WIDTH,
    "intermediate_size": 4 * WIDTH,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": WIDTH // 2,
    "bos_token_id": 1,
    "eos_token_id": None,
    "pad_token_id": 0,
}
_ROUTED = {"num_experts_per_tok": 2}
_KINDS = {
    "llama": {},
    "qwen2": {"tie_word_embeddings": True},  # it has biases
    "qwen3_moe": {**_ROUTED, "num_experts": 8, "moe_intermediate_size": 2 * WIDTH},
    "qwen3_5_moe_text": {
        **_ROUTED,
        "num_hidden_layers": 4,
        "num_experts": 8,
        "moe_intermediate_size": WIDTH,
        "shared_expert_intermediate_size": WIDTH,
        "linear_key_head_dim": 16,
        "linear_value_head_dim": 16,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 4,
    },
    "gpt_oss": {**_ROUTED, "num_local_experts": 8},
    "llama4_text": {"num_local_experts": 8, "intermediate_size_mlp": 4 * WIDTH},
}
_MATRIX = re.compile(r"_proj\.weight$")


def plain(kind, folder, **sizes):
    torch.manual_seed(0)
    config = tf.AutoConfig.for_model(kind, **SIZES | _KINDS.get(kind, {}) | sizes)
    model = CAUSAL.from_config(config, dtype=torch.bfloat16)
    with torch.no_grad():
        for parameter in model.parameters():  # or biases would be 0, and norms 1
            parameter.add_(torch.randn_like(parameter), alpha=0.05)
    model.save_pretrained(folder)
    return folder


def _list_experts(weights):
    for name in [name for name in weights if name.endswith("experts.down_proj")]:
        stem = name.removesuffix("down_proj")
        matrices = *weights.pop(f"{stem}gate_up_proj").chunk(2, -1), weights.pop(name)
        for kind, experts in zip(("gate", "up", "down"), matrices, strict=True):
            weights |= {
                f"{stem}{n}.{kind}_proj.weight": w.T.contiguous() for n, w in enumerate(experts)
            }


def _rewrite(source, folder, matching, convert, **how):
    """`convert` gives the tensors that take a matrix's place, by the ends of their names."""
    weights = safetensors.torch.load_file(source / "model.safetensors")
    if "llama4" in (config := tf.AutoConfig.from_pretrained(source)).model_type:
        _list_experts(weights)
    for name in [name for name in weights if matching.search(name)]:
        stem = name.removesuffix("weight")
        weights |= {stem + end: t.contiguous() for end, t in convert(weights.pop(name)).items()}
    config.quantization_config = how
    config.save_pretrained(folder)
    safetensors.torch.save_file(weights, folder / "model.safetensors", {"format": "pt"})


def fp8(source, folder, block=32):
    def convert(weight):
        rows, columns = weight.shape
        whole = torch.nn.functional.pad(weight.float(), (0, -columns % block, 0, -rows % block))
        blocks = whole.unflatten(1, (-1, block)).unflatten(0, (-1, block))
        scales = blocks.abs().amax((1, 3), keepdim=True) / 448
        codes = (blocks / scales).view_as(whole)[:rows, :columns].to(torch.float8_e4m3fn)
        return {"weight": codes, "weight_scale_inv": scales[:, 0, :, 0]}

    _rewrite(source, folder, _MATRIX, convert, quant_method="fp8", weight_block_size=[block] * 2)


def mxfp4(source, folder):
    def convert(weight):
        shape = len(weight), weight.shape[2], weight.shape[1] // 32
        return {
            "_blocks": torch.randint(256, (*shape, 16), dtype=torch.uint8),
            "_scales": torch.randint(119, 123, shape, dtype=torch.uint8),
        }

    _rewrite(source, folder, re.compile(r"experts\.\w+_proj$"), convert, quant_method="mxfp4")


def _words(*shape):
    return torch.randint(-(2**31), 2**31 - 1, shape, dtype=torch.int32)


def _groups(weight):
    rows, columns = weight.shape
    return {
        "qzeros": _words(columns // 32, rows // 8) & 0x11111111 | 0x66666666,
        "scales": (0.005 + 0.01 * torch.rand(columns // 32, rows)).half(),
    }


def gptq(source, folder, **how):
    def convert(weight):
        rows, columns = weight.shape
        order = torch.randperm(columns) if how.get("desc_act") else torch.arange(columns)
        return {"qweight": _words(columns // 8, rows), "g_idx": order.int() // 32} | _groups(weight)

    pytest.importorskip("gptqmodel")
    how = {"bits": 4, "group_size": 32, "sym": False, "desc_act": False} | how
    _rewrite(source, folder, _MATRIX, convert, quant_method="gptq", **how)


def awq(source, folder, **how):
    def convert(weight):
        return {"qweight": _words(weight.shape[1], len(weight) // 8)} | _groups(weight)

    pytest.importorskip("gptqmodel")
    how = {"bits": 4, "group_size": 32, "zero_point": True, "version": "gemm"} | how
    _rewrite(source, folder, _MATRIX, convert, quant_method="awq", **how)


def compressed(source, folder, scheme):
    library = pytest.importorskip("compressed_tensors")
    from compressed_tensors import quantization as q

    group = q.preset_name_to_scheme(scheme, ["Linear"])
    compressor = library.compressors.BaseCompressor.get_value_from_registry(
        form := library.compressors.format.infer_module_format(torch.nn.Linear, group).value
    )

    def convert(weight):
        layer = torch.nn.Linear(*reversed(weight.shape), bias=False, dtype=weight.dtype)
        layer.weight.data = weight
        q.initialize_module_for_quantization(layer, group)
        tensors, overall = layer.state_dict(), None
        if group.weights.strategy == "block":
            rows, columns = layer.weight_scale.shape
            values = weight.view(rows, -1, columns, weight.shape[1] // columns).transpose(1, 2)
        else:
            values = weight
        values = values.reshape(*layer.weight_scale.shape, -1)
        if "weight_global_scale" in tensors:
            overall = q.utils.generate_gparam(values.min(), values.max())
            tensors["weight_global_scale"] = overall
        limits = values.amin(-1), values.amax(-1), group.weights
        scale, zero = q.utils.calculate_qparams(*limits, global_scale=overall)
        tensors |= {"weight_scale": scale.to(layer.weight_scale.dtype), "weight_zero_point": zero}
        return compressor.compress(tensors, group)

    how = q.QuantizationConfig(
        config_groups={"group_0": group},
        ignore=["lm_head", "re:.*router"],
        format=form,
        quantization_status="compressed",
    )
    _rewrite(source, folder, _MATRIX, convert, **how.model_dump(mode="json"))


def _on_loading(source, folder, how):
    CAUSAL.from_pretrained(source, quantization_config=how, device_map="cpu").save_pretrained(
        folder
    )


def bnb(source, folder, **how):
    pytest.importorskip("bitsandbytes")
    _on_loading(source, folder, tf.BitsAndBytesConfig(**how))


def bnb4(source, folder, kind, nested=False):
    how = {"bnb_4bit_quant_type": kind, "bnb_4bit_use_double_quant": nested}
    bnb(source, folder, load_in_4bit=True, bnb_4bit_compute_dtype=torch.bfloat16, **how)


def bnb_each(source, folder, bits):
    """As transformers 4 saved experts."""
    library = pytest.importorskip("bitsandbytes.functional")

    def convert(weight):
        if bits == 8:
            return dict(
                zip(("weight", "SCB"), library.int8_vectorwise_quant(weight.half()), strict=False)
            )
        codes, state = library.quantize_4bit(weight, compress_statistics=True, quant_type="nf4")
        return {"weight": codes} | {
            f"weight.{k}": t.clone() for k, t in state.as_dict(True).items()
        }

    how = {f"load_in_{bits}bit": True, "llm_int8_skip_modules": ["lm_head", "router"]}
    how = tf.BitsAndBytesConfig(**how, bnb_4bit_quant_type="nf4", bnb_4bit_compute_dtype="bfloat16")
    _rewrite(source, folder, _MATRIX, convert, **how.to_dict())


def ao(source, folder, kind, experts=False):
    q = pytest.importorskip("torchao.quantization")
    how = {
        "int8": lambda: q.Int8WeightOnlyConfig(version=2),
        "fp8": q.Float8WeightOnlyConfig,
        "int4": lambda: q.IntxWeightOnlyConfig(torch.int4, q.PerGroup(32)),
    }[kind]()
    if experts:
        how = q.FqnToConfig({r"re:.*experts\.(gate_up|down)_proj": how, "_default": how})
    _on_loading(source, folder, tf.TorchAoConfig(how))


_WIDE = {"hidden_size": 4 * WIDTH, "head_dim": WIDTH}  # a K type's block has 256 values
_K_TYPES = ["Q2_K", "Q3_K", "Q4_K", "Q5_K", "Q6_K"]
_IQ_TYPES = ["IQ1_S", "IQ1_M", "IQ2_XXS", "IQ2_XS", "IQ2_S", "IQ3_XXS", "IQ3_S", "IQ4_NL", "IQ4_XS"]
_OLD_TYPES = ["Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q8_0", "MXFP4", "F16", "BF16"]

# The kind of model, its sizes, the writer and that one's options.
FORMS = {
    "mxfp4-experts": ("gpt_oss", {}, mxfp4, {}),
    "fp8": ("llama", {}, fp8, {}),
    "fp8-experts": ("qwen3_moe", {}, fp8, {}),
    "w4a16": ("qwen2", {}, compressed, {"scheme": "W4A16"}),
    "w4a16-asymmetric": ("llama", {}, compressed, {"scheme": "W4A16_ASYM"}),
    "w4a16-experts": ("qwen3_moe", {}, compressed, {"scheme": "W4A16"}),
    "w4a16-asymmetric-experts": ("qwen3_moe", {}, compressed, {"scheme": "W4A16_ASYM"}),
    "w4a16-listed-experts": ("llama4_text", {}, compressed, {"scheme": "W4A16"}),
    "fp8-dynamic": ("qwen2", {}, compressed, {"scheme": "FP8_DYNAMIC"}),
    "fp8-dynamic-experts": ("qwen3_moe", {}, compressed, {"scheme": "FP8_DYNAMIC"}),
    "fp8-block": ("llama", _WIDE, compressed, {"scheme": "FP8_BLOCK"}),
    "nvfp4": ("llama", {}, compressed, {"scheme": "NVFP4A16"}),
    "nvfp4-experts": ("qwen3_moe", {}, compressed, {"scheme": "NVFP4A16"}),
    "gguf-legacy": ("llama", {}, ggml, {"kinds": _OLD_TYPES}),
    "gguf-k": ("qwen2", _WIDE, ggml, {"kinds": _K_TYPES}),
    "gguf-iq": ("llama", _WIDE, ggml, {"kinds": _IQ_TYPES}),
    "gguf-experts": (
        "qwen3_moe",
        {"moe_intermediate_size": 768, "head_dim": 128},
        ggml,
        {"kinds": ["Q4_0", "Q8_0"]},
    ),
    "gguf-hybrid": ("qwen3_5_moe_text", {}, ggml, {"kinds": ["Q4_0", "Q8_0", "F16"]}),
    "nf4": ("llama", {}, bnb4, {"kind": "nf4"}),
    "fp4-nested": ("qwen2", {}, bnb4, {"kind": "fp4", "nested": True}),
    "nf4-listed-experts": ("llama4_text", {}, bnb_each, {"bits": 4}),
    "nf4-each-expert": ("qwen3_moe", {}, bnb_each, {"bits": 4}),
    "int8-each-expert": ("qwen3_moe", {}, bnb_each, {"bits": 8}),
    "nf4-experts": ("qwen3_moe", {}, bnb4, {"kind": "nf4"}),
    "int8": ("qwen2", {}, bnb, {"load_in_8bit": True}),
    "gptq": ("qwen2", {}, gptq, {"backend": "torch", "desc_act": True}),
    "gptq-auto": ("qwen2", {}, gptq, {"desc_act": True}),
    "gptq-experts": ("qwen3_moe", {}, gptq, {"backend": "torch"}),
    "awq": ("qwen2", {}, awq, {"backend": "torch_awq"}),
    "awq-auto": ("llama", {}, awq, {}),
    "awq-experts": ("qwen3_moe", {}, awq, {"backend": "torch_awq"}),
    "torchao-int8": ("qwen2", {}, ao, {"kind": "int8"}),
    "torchao-fp8": ("llama", {}, ao, {"kind": "fp8"}),
    "torchao-int4": ("llama", {}, ao, {"kind": "int4"}),
    "torchao-experts": ("qwen3_moe", {}, ao, {"kind": "fp8", "experts": True}),
}
# transformers fails on these, gives the experts random values, or drops their global scales.
NOT_ORDINARY = [
    "w4a16-asymmetric-experts",
    "nvfp4-experts",
    "nf4-each-expert",
    "int8-each-expert",
    "gptq-experts",
    "awq-experts",
]


def save(form, folder, **sizes):
    kind, own_sizes, write, options = FORMS[form]
    write(
        plain(kind, folder.with_name(f"{folder.name}-plain"), **own_sizes | sizes),
        folder,
        **options,
    )


def options_for(folder):
    files = sorted(folder.glob("*.gguf"))
    return {"gguf_file": files[0].name} if files else {}


def ordinary(folder, **options):
    """What transformers loads by itself."""
    options = {"use_kernels": False, "device_map": TORCH_DEVICE, **options_for(folder), **options}
    if "mxfp4" in str(folder):
        options["quantization_config"] = tf.Mxfp4Config(dequantize=True)
    return CAUSAL.from_pretrained(folder, **options)
