# SPDX-License-Identifier: MIT
"""Any model type of transformers, small and with random weights, and inputs for it.

No rule fits every config. So classes, ways to shrink and inputs are tried in turn, and the first
that the ordinary loader can run is taken. Nothing here pages a model.
"""

import contextlib
import copy
import dataclasses
import functools
import importlib
import inspect
import itertools
import math
import re
from collections.abc import Mapping
from unittest import mock

import huggingface_hub.constants
import torch
import transformers as tf

from models import DEVICE, TORCH_DEVICE, resident

TYPES = sorted(tf.CONFIG_MAPPING.keys())
AUTO_CLASSES = {
    tf.AutoModelForSeq2SeqLM: tf.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING,
    tf.AutoModelForImageTextToText: tf.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING,
    tf.AutoModelForMaskedLM: tf.MODEL_FOR_MASKED_LM_MAPPING,
    tf.AutoModelForCausalLM: tf.MODEL_FOR_CAUSAL_LM_MAPPING,
    tf.AutoModel: tf.MODEL_MAPPING,
}

# A GPU's budget comes in steps of 2 MiB, so its models are wider.
WIDTH = 64 if DEVICE == "host" else 256
LAYERS, HEADS, EXPERTS, CHOSEN = 4, 4, 16, 2
# A table of float32 is then over 64 KiB. Special tokens go above the ordinary ones.
VOCABULARY, ORDINARY = 320, 200
MOST_BYTES = WIDTH * 3 // 2 << 20

EXPERT_COUNT = "num_experts|n_routed_experts|num_local_experts|moe_num_experts"
LAYER_COUNT = r"(.*_)?(n|num)_(.*_)?layers?|(.*coder_)?layers|(.*_)?depth|num_blocks"
HEAD_COUNT = r"(.*_)?(n_head|heads)"
HEAD_WIDTH = r"(.*_)?(head_dim|head_size|d_head|dim_head|d_kv|kv_channels)"
INNER_WIDTH = r".*(intermediate|ffn|mlp|feed_?forward|d_ff|d_inner|n_inner|expert_dim).*"
ANY_WIDTH = (
    r".*(hidden_sizes?|_dims?|dimension|channels?|features|filters|width|rank|dim_.*)"
    r"|dim|d_model|n_embd|.*(embed|embedding|proj|projection|output|latent|intermediate)_size.*"
    r"|d_embed|d_ff|d_inner|n_inner|upsample_groups|adapter_input_size"
)

# The first pattern that matches a field's name gives its value, whatever the way of shrinking.
FIXED = {
    EXPERT_COUNT: EXPERTS,
    "num_experts_per_tok(en)?|top_k_experts|moe_top_?k|moe_k": CHOSEN,
    "n_groups?|num_expert_group|topk_group|(n|num|moe_num)_shared_experts": 1,
    "first_k_dense_replace|num_dense_layers|moe_layer_start_index": 1,
    "(en|de)coder_sparse_step|attn_layer_offset": 1,
    "attn_layer_period|zero_expert_num": 2,
    "num_sparse_(en|de)coder_layers": LAYERS,
    "moe_layer_end_index": LAYERS - 1,
    "num_kv_shared_layers": 0,
    "(mamba_)?chunk_size|(mamba_d|ssm)_state(_size)?": 16,
    "is_moe|enable_moe_block": True,
}
# Some default configs leave out what their model needs.
MISSING = {
    "head_dim": WIDTH // HEADS,
    "num_key_value_heads": HEADS,
    "moe_intermediate_size": 2 * WIDTH,
    "vocab_size": VOCABULARY,
    "prediction_length": 8,
}
# These take the place of the rules, in a config of that type at any depth.
SPECIAL = {
    "dbrx": {
        "attn_config": {"kv_n_heads": 2, "rope_theta": 1e4, "clip_qkv": 8.0},
        "ffn_config": {
            "ffn_hidden_size": 2 * WIDTH,
            "moe_num_experts": EXPERTS,
            "moe_top_k": CHOSEN,
        },
    },
    "deepseek_ocr2_text": {"mlp_layer_types": ["dense"] + ["sparse"] * (LAYERS - 1)},
    "doge": {"num_experts": 64**2},  # each is a single row
    "granitemoehybrid": {"layer_types": ["linear_attention", "full_attention"] * (LAYERS // 2)},
    "kolibri1_1": {"index_num_heads": 1},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * (LAYERS // 2)},
    "falcon_h1": {"mamba_d_ssm": 2 * WIDTH, "mamba_d_head": "auto"},
    "mamba2": {"expand": 1},
    "mimo_v2_flash": {"head_dim": 24},  # a third of it rotates
    "nemotron_h": {"layers_block_type": ["linear_attention", "moe", "full_attention", "moe"]},
    "qwen4_exp_text": {
        "indexer_n_heads": HEADS,
        "indexer_kv_heads": 1,
        "indexer_head_dim": WIDTH // HEADS,
        "indexer_budget": 8,
        "indexer_compress_ratio": 4,
    },
    "step3p5": {"sliding_window": 8},
    "vitpose_backbone": {"num_experts": 1},  # the caller chooses among more, not a router
    "zaya": {"num_experts_per_tok": 1},
}
# Their code has a default for mrope_section, which suits only the full width.
SECTIONED = r"(ernie4_5_vl|glm4v|glm_image|glm_ocr|paddleocr_vl|qwen2_vl|qwen2_5_(vl|omni)).*"


class Unfit(Exception):
    """The ordinary loader cannot build this type small, or cannot run it."""


def offline():
    """Some configs and layers ask the hub for a default or a kernel."""
    return mock.patch.object(huggingface_hub.constants, "HF_HUB_OFFLINE", True)


def matches(pattern, name):
    return re.fullmatch(pattern, str(name)) is not None


def fields(config):
    """Every name and value in a config's dictionary, at any depth."""
    for name, value in config.items():
        yield from fields(value) if isinstance(value, dict) else [(name, value)]


def narrow_to_one_width(name, value):
    if matches(HEAD_COUNT, name):
        return min(value, HEADS)
    if matches("qk_(rope|nope)_head_dim|rotary_dim", name):
        return min(value, WIDTH // HEADS // 2)
    if name == "image_embedding_size":
        return 4  # patches along a side
    if matches("max_(.*_)?position_embeddings|n_positions", name):
        return min(value, 512)
    if name == "mamba_d_head":
        return 2 * WIDTH // HEADS
    if matches(HEAD_WIDTH, name):
        return WIDTH // HEADS
    if matches(ANY_WIDTH, name) and value > WIDTH:
        return 2 * WIDTH if matches(INNER_WIDTH, name) else WIDTH
    return value


def narrow_by(factor):
    """Keeps the ratios between widths, as a network of stages needs."""

    def narrow(name, value):
        wide = matches(HEAD_WIDTH, name) or matches(ANY_WIDTH, name)
        return value // factor if wide and value >= 16 and value % factor == 0 else value

    return narrow


NARROWINGS = [narrow_to_one_width, narrow_by(8), narrow_by(4), narrow_by(1)]


def kept_layers(config, count):
    """One layer of each kind, then the last ones, which more often have experts."""
    lists = [v for v in config.values() if isinstance(v, (list, tuple)) and len(v) == count]
    kinds = [repr([v[i] for v in lists if not isinstance(v[i], float)]) for i in range(count)]
    firsts = [kinds.index(kind) for kind in dict.fromkeys(kinds)]
    return sorted(list(dict.fromkeys([*firsts, *reversed(range(count))]))[:LAYERS])


def shrink(config, narrow, tokens):
    """A config's dictionary, made small. `tokens` collects the new numbers of special tokens."""
    counts = {v for n, v in config.items() if matches(LAYER_COUNT, n) and type(v) is int}

    def number(name, value):
        if matches(r".*token_(ids?|index)|.*_token|(pad|bos|eos|unk|mask)_index", name):
            fresh = VOCABULARY - 1 - len(tokens)
            return value if value < ORDINARY else tokens.setdefault(value, fresh)
        if "vocab_size" in name:
            return min(value, VOCABULARY)
        if matches(LAYER_COUNT, name):
            return min(value, LAYERS)
        if matches(".*feature_layers?|word_timestamp_layer", name):
            return min(value, LAYERS - 1)
        if name == "max_img_size":
            return min(value, 256)
        if matches("depths|.*_blocks|num_block_repeats", name):
            return min(value, 2)
        if matches("(max_)?image_size", name) and narrow is narrow_to_one_width:
            patch = config.get("patch_size")
            return min(value, 4 * patch) if type(patch) is int and patch > 8 else value
        return narrow(name, value) if value > 0 else value

    def field(name, value):
        if name == "per_layer_config" and value:
            kept = enumerate(kept_layers(config, config["num_hidden_layers"]))
            layers = {int(index): layer for index, layer in value.items()}
            return {new: field("", layers[old]) for new, old in kept if old in layers}
        if isinstance(value, dict):
            return shrink(value, narrow, tokens)
        fixed = next((new for pattern, new in FIXED.items() if matches(pattern, name)), None)
        if isinstance(value, (list, tuple)):
            if len(value) > LAYERS and len(value) in counts:
                value = [value[i] for i in kept_layers(config, len(value))]
            elif matches(r".*((?<!of)_layers|layer_ids|layer_idx|_indexes|layers?_indices)", name):
                return [i for i in value if type(i) is not int or i < LAYERS]
            return type(value)(field(name, item) for item in value)
        if fixed is not None:
            return fixed
        if value is None and narrow is narrow_to_one_width:
            return MISSING.get(name)
        return number(str(name), value) if type(value) is int else value

    small = {name: field(name, value) for name, value in config.items()}
    reconcile(small, config)
    return small | SPECIAL.get(config.get("model_type"), {})


def reconcile(small, config):
    """Mends the fields that follow from others."""
    if config.get("out_indices") and small.get("num_hidden_layers") == LAYERS:
        small["out_indices"] = list(range(1, LAYERS + 1))[-len(config["out_indices"]) :]
        small.pop("out_features", None)
        small.pop("stage_names", None)
    if "qk_rope_head_dim" in config and config["qk_rope_head_dim"] == config.get("head_dim"):
        small["head_dim"] = small["qk_rope_head_dim"]
    heads, shared = config.get("num_attention_heads"), config.get("num_key_value_heads")
    if type(heads) is type(shared) is int and shared < heads != small["num_attention_heads"]:
        small["num_key_value_heads"] = min(shared, HEADS // 2)
    rope = small.get("rope_parameters") or {}
    if "mrope_section" in rope or (rope and matches(SECTIONED, config.get("model_type"))):
        head = small.get("head_dim") or WIDTH // HEADS
        pairs = int(head * rope.get("partial_rotary_factor", 1)) // 2
        rope["mrope_section"] = [pairs // 3, pairs // 3, pairs - pairs // 3 * 2]


def default_config(model_type):
    with offline():
        return tf.CONFIG_MAPPING[model_type]().to_dict() | {"model_type": model_type}


@functools.cache
def has_experts(model_type):
    try:
        config = default_config(model_type)
    except Exception:  # build() gives the reason
        return False
    return any(matches(EXPERT_COUNT, name) for name, _ in fields(config))


def classes(model_type):
    """Language models first. A part of another model is in no table, only in that one's module."""
    config = tf.CONFIG_MAPPING[model_type]
    found = [auto for auto, table in AUTO_CLASSES.items() if config in table]
    with contextlib.suppress(ModuleNotFoundError):
        module = importlib.import_module(config.__module__.replace("configuration_", "modeling_"))
        found += [
            cls
            for cls in filter(inspect.isclass, vars(module).values())
            if issubclass(cls, tf.PreTrainedModel)
            and cls.config_class is config
            and cls.forward is not torch.nn.Module.forward
        ]
    return found[:4]


def setting(config, names, default):
    """The first of these fields that is set. Those of the part that sees or hears come first."""
    parts = [v for n, v in config.items() if matches("(vision|audio|encoder|backbone)_config", n)]
    for part, name in itertools.product([*filter(None, parts), config], names.split()):
        if value := next((v for n, v in fields(part) if n == name and v), None):
            return value
    return default


def pair_of(size):
    size = list(size.values()) if isinstance(size, dict) else size
    return (size, size) if isinstance(size, int) else (size[0], size[-1])


def text(model, batch, length):
    takes = inspect.signature(model.forward).parameters
    names = ["input_ids", "decoder_input_ids"]
    sizes = [size for name, size in fields(model.config.to_dict()) if name == "vocab_size"]
    most = min([ORDINARY, *(size for size in sizes if size and size > 3)])
    return {name: torch.randint(3, most, (batch, length)) for name in names if name in takes}


def signals(model):
    """Guesses at an image, a video, a sound or a series for the model."""
    takes, config = inspect.signature(model.forward).parameters, model.config.to_dict()
    size = pair_of(setting(config, "image_size img_size", 64))
    colours = setting(config, "num_channels in_channels", 3)
    frames = setting(config, "num_frames frames_per_clip", 2)
    bins = setting(config, "num_mel_bins input_feat_per_channel feature_projection_input_dim", 80)
    steps = 2 * setting(config, "max_source_positions", 32)
    context = setting(config, "context_length", 64)
    width = setting(config, "hidden_size d_model", WIDTH)
    image, video = (1, colours, *size), (1, frames, colours, *size)
    shapes = {
        "pixel_values": [image, video, (1, 2, colours, *size), (1, 3, 224, 224)],
        "pixel_values_videos": [video],
        "input_values": [(1, 4000), (1, 1, 4000), (1, setting(config, "max_length", 64), bins)],
        "input_features": [(1, bins, min(steps, 3000)), (1, 64, bins)],
        "past_values": [(2, context, setting(config, "num_input_channels", 1)), (2, context)],
        "inputs_embeds": [(2, 12, width)] * ("input_ids" not in takes),
        "hidden_states": [(2, 16, width), image],
    }
    for grid in {"image_grid_thw", "grid_thw"} & set(takes):
        patch = colours * math.prod(pair_of(setting(config, "patch_size", 14)))
        pixels = torch.randn(16, patch * setting(config, "temporal_patch_size", 1))
        name = "pixel_values" if "pixel_values" in takes else "hidden_states"
        yield {name: pixels, grid: torch.tensor([[1, 4, 4]])}
    for name in filter(takes.__contains__, shapes):
        for shape in shapes[name]:
            yield {name: torch.randn(shape)}
            if (mask := f"{name}_mask") in takes:
                for length in shape[1:]:
                    yield {name: torch.randn(shape), mask: torch.ones(1, length, dtype=torch.long)}


def with_placeholders(model, signal):
    """A prompt with one placeholder for each vector that the model makes of the image."""
    features = model.get_image_features(**on_device(signal)).pooler_output
    count = sum(tensor[..., 0].numel() for tensor in tensors(features).values())
    inputs = text(model, 1, count + 8)
    inputs["input_ids"][:, 2 : 2 + count] = model.config.image_token_id
    if "mm_token_type_ids" in inspect.signature(model.forward).parameters:
        inputs["mm_token_type_ids"] = (inputs["input_ids"] == model.config.image_token_id).int()
    return inputs | signal


def guesses(model):
    """Functions that make inputs. Those that reach more of the model come first."""
    for signal in signals(model):
        if hasattr(model.config, "image_token_id") and "pixel_values" in signal:
            yield lambda signal=signal: with_placeholders(model, signal)
        yield lambda signal=signal: text(model, 1, 12) | signal
        if "decoder_input_ids" in text(model, 1, 1):
            yield lambda signal=signal: {"decoder_input_ids": torch.randint(3, 9, (1, 8))} | signal
    if text(model, 1, 1):
        yield lambda: text(model, 2, 12)


def on_device(inputs):
    return {name: value.to(TORCH_DEVICE, copy=True) for name, value in inputs.items()}


def tensors(output, path="output"):
    """Every tensor in an output, by where it is."""
    if isinstance(output, torch.Tensor):
        return {path: output}
    if isinstance(output, tf.Cache) or type(output).__module__ == tf.Cache.__module__:  # or a layer
        output = vars(output)
    if isinstance(output, (list, tuple)):
        output = dict(enumerate(output))
    if not isinstance(output, Mapping):
        return {}
    return {
        k: t for name, part in output.items() for k, t in tensors(part, f"{path}.{name}").items()
    }


def run(model, inputs):
    """Some models draw noise or masks even in eval()."""
    torch.manual_seed(0)
    return tensors(model(**on_device(inputs)))


@contextlib.contextmanager
def nan_in_fresh_memory():
    """A model that reads uninitialised memory would else differ only now and then."""
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


@torch.no_grad()
def find_inputs(model):
    failures = []
    for guess in guesses(model):
        try:
            inputs = guess()
            first, second = run(model, inputs), run(model, inputs)
        except Exception as error:
            failures.append(error)
            continue
        if not all(first[name].allclose(second[name], 0, 0, equal_nan=True) for name in first):
            raise Unfit("its output differs from run to run")
        return inputs
    raise Unfit(f"no inputs suit it: {describe(failures[0]) if failures else 'none are known'}")


def instantiate(cls, config):
    config = tf.CONFIG_MAPPING[config["model_type"]].from_dict(copy.deepcopy(config))
    return cls.from_config(config, dtype=torch.float32) if cls in AUTO_CLASSES else cls(config)


def size_of(cls, config):
    with torch.device("meta"):
        model = instantiate(cls, config)
    return sum(t.nbytes for t in itertools.chain(model.parameters(), model.buffers()))


@torch.no_grad()
def randomise(model):
    """Or biases would be 0 and norms 1, and one could stand in for another unseen."""

    def scale(tensor):
        # Larger biases would send every token to the same experts.
        return 0.05 if tensor.squeeze().dim() > 1 else 0.001

    for parameter in model.parameters():
        if parameter.is_floating_point():
            parameter.add_(torch.randn_like(parameter), alpha=scale(parameter))
    saved = model.state_dict()
    for name, buffer in model.named_buffers():
        if name in saved and buffer.is_floating_point():
            buffer.add_(torch.rand_like(buffer), alpha=scale(buffer))  # a variance stays positive
    return model.eval()


@dataclasses.dataclass
class Architecture:
    cls: type
    config: dict
    folder: str
    inputs: dict

    def expert_bytes(self):
        """Layouts and names differ, but twice the experts always weigh twice as much."""

        def doubled(name, value):
            if isinstance(value, dict):
                return {n: doubled(n, v) for n, v in value.items()}
            if isinstance(value, list):
                return [doubled(name, v) for v in value]
            return 2 * value if matches(EXPERT_COUNT, name) else value

        return size_of(self.cls, doubled("", self.config)) - size_of(self.cls, self.config)


def attempt(cls, config, folder):
    if (size := size_of(cls, config)) > MOST_BYTES:
        raise Unfit(f"it stays large: {size >> 20} MiB")
    torch.manual_seed(0)
    model = randomise(instantiate(cls, config))
    inputs = find_inputs(model.to(TORCH_DEVICE))
    model.save_pretrained(folder)
    missing = cls.from_pretrained(folder, use_kernels=False, output_loading_info=True)[1][
        "missing_keys"
    ]
    if len(missing) > len(model.state_dict()) // 4:
        raise Unfit("the ordinary loader does not find the weights that it saved")
    with torch.no_grad(), nan_in_fresh_memory():
        outputs = run(resident(cls, folder), inputs)
    if not outputs or any(tensor.isnan().any() for tensor in outputs.values()):
        raise Unfit("its output is empty, or has NaN")
    return Architecture(cls, config, folder, inputs)


def build(model_type, folder):
    """Saves a small model of that type in the folder, or raises Unfit with the first obstacle."""
    failures = []
    with offline():
        try:
            default, candidates = default_config(model_type), classes(model_type)
        except Exception as error:
            raise Unfit(f"it has no default config: {describe(error)}") from error
        for narrow, cls in itertools.product(NARROWINGS, candidates):
            try:
                return attempt(cls, shrink(default, narrow, {}), folder)
            except Exception as error:
                failures.append(error)
    if not failures:
        raise Unfit("no model class takes this config")
    raise Unfit(describe(failures[0])) from failures[0]


def describe(error):
    message = " ".join(str(error).split())[:200]
    return message if isinstance(error, Unfit) else f"{type(error).__name__}: {message}"
