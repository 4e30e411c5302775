# SPDX-License-Identifier: MIT
"""Every name that we use of PyTorch, transformers or diffusers, and that they may not keep.

PyTorch's are looked up on import, and the others' when they are first needed.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import inspect
import operator
import pkgutil
import re
import struct
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import CodeType, TracebackType
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

_TESTED = {
    "torch": "2.11 to 2.16",
    "transformers": "5.17 to 5.27",
    "bitsandbytes": "0.51",
    "compressed_tensors": "0.21",
    "diffusers": "0.43 to 0.44",
    "gguf": "0.19",
    "gptqmodel": "7.6 to 7.7",
    "optimum": "2.3",
}


def _lacking(package: str, name: str) -> ImportError:
    version = getattr(sys.modules.get(package), "__version__", "")
    return ImportError(
        f"vramp.torch needs {name}, which {package} {version} does not have: update vramp, or "
        f"install a {package} from {_TESTED[package]}"
    )


def find(path: str) -> Any:
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError):
        raise _lacking(path.replace(":", ".").partition(".")[0], path.replace(":", ".")) from None


# For what is called in each pass, and is never replaced.
routine = functools.cache(find)


def _field(example: object, name: str) -> Callable[[Any], Any]:
    if not hasattr(example, name):
        raise _lacking("torch", f"{type(example).__name__}.{name}")
    return operator.attrgetter(name)


def wrap(path: str, wrapper: Callable[[Any], Any]) -> None:
    """Replaces a method for good."""
    owner, _, name = path.rpartition(".")
    method = find(path)
    setattr(find(owner), name, functools.wraps(method)(wrapper(method)))


# Tensors
from_dlpack = find("torch._C:_from_dlpack")
MAKE_SUBCLASS = "torch:Tensor._make_subclass"
make_subclass = find(MAKE_SUBCLASS)
make_wrapper = find("torch:Tensor._make_wrapper_subclass")
set_conj = find("torch._C:_set_conj")
set_neg = find("torch._C:_set_neg")
swap_contents = find("torch._C:_swap_tensor_impl")
use_count = find("torch:Tensor._use_count")
is_view = find("torch:Tensor._is_view")
TENSOR_DATA = find("torch._C:TensorBase.data")
HOOK_TABLES = tuple(
    find(f"torch:Tensor.{name}").__name__
    for name in ("_backward_hooks", "_post_accumulate_grad_hooks")
)
_storage_handle = find("torch:UntypedStorage._cdata").__get__
_storage_use_count = find("torch._C:_storage_Use_Count")
_forbid_pointer = find("torch._C:_set_storage_data_ptr_access_error_msg")


def storage_use_count(storage: torch.UntypedStorage) -> int:
    return int(_storage_use_count(_storage_handle(storage)))


def forbid_pointer(storage: torch.UntypedStorage, message: str) -> None:
    _forbid_pointer(_storage_handle(storage), message)


def mark_as_parameter(tensor: Tensor, is_parameter: bool = True) -> None:
    """So that isinstance() takes a subclass for a Parameter, and transformers for a loaded one."""
    vars(tensor).update(_is_param=is_parameter, _is_hf_initialized=True)


def local_part(parameter: Tensor) -> Tensor:
    """This rank's part of a DTensor, or all of any other."""
    if not hasattr(parameter, "device_mesh"):
        return parameter
    local: Tensor = _field(parameter, "_local_tensor")(parameter)
    return local


def distributed_like(parameter: Any, local: Tensor) -> Tensor:
    made: Tensor = type(parameter)(
        local, _field(parameter, "_spec")(parameter), requires_grad=False
    )
    return made


# The dispatcher
Keys = find("torch._C:DispatchKey")
Operator = find("torch._ops:OpOverload")
NO_TORCH_FUNCTION = find("torch._C:_disabled_torch_function_impl")
without_torch_function = find("torch._C:DisableTorchFunctionSubclass")
has_native_kernel = find("torch._C:_dispatch_has_kernel_for_dispatch_key")
tree_flatten = find("torch.utils._pytree:tree_flatten")
tree_unflatten = find("torch.utils._pytree:tree_unflatten")
tree_leaves = find("torch.utils._pytree:tree_leaves")
tree_map_only = find("torch.utils._pytree:tree_map_only")
schema_of = _field(torch.ops.aten.mm.default, "_schema")
_kernel_of = _field(torch.ops.aten.mm.default, "_op_dk")
_graph_task = find("torch._C:_current_graph_task_id")
_top_hooks = find("torch._C._autograd:_top_saved_tensors_default_hooks")
is_transforming = find("torch._C:_are_functorch_transforms_active")
_clear_transforms = find("torch._functorch.pyfunctorch:temporarily_clear_interpreter_stack")
DispatchMode: Any = find("torch.utils._python_dispatch:TorchDispatchMode")
dispatch_modes = find("torch._C:_len_torch_dispatch_stack")
_include_key = find("torch._C:_dispatch_tls_set_dispatch_key_included")
_NOTHING = contextlib.nullcontext()

CONJUGATE, COPY, EMBEDDING_BAG, EMBEDDING_BAG_FORWARD = (
    find(f"torch:ops.aten.{name}.default")
    for name in ("_conj", "_to_copy", "_embedding_bag", "_embedding_bag_forward_only")
)
GROUPED_PRODUCT, NEGATIVE, SHARES_DATA, UNSAFE_VIEW = (
    find(f"torch:ops.aten.{name}.default")
    for name in ("_grouped_mm", "_neg_view", "_has_compatible_shallow_copy_type", "_unsafe_view")
)


def split_up(func: Any, *args: Any, **kwargs: Any) -> Any:
    """Runs an operator as the others that it is made of."""
    return _kernel_of(func)(Keys.CompositeImplicitAutograd, *args, **kwargs)


def forget_ended_modes() -> None:
    """Reentrant dispatch restores the keys of a mode that has stepped aside, but not the mode."""
    if not dispatch_modes():
        _include_key(Keys.Python, False)
        _include_key(Keys.PythonTLSSnapshot, False)


def outside_transforms() -> Any:
    return _clear_transforms() if is_transforming() else _NOTHING


def saved_tensor_hooks() -> Any:
    """The innermost pair, or None."""
    return _top_hooks(False)


def is_in_backward() -> bool:
    return bool(_graph_task() != -1)


# Modules
SET_ORIGINAL = "torch.nn.utils:parametrize._maybe_set"
APPLY = "torch.nn:Module._apply"
parameters_of: Callable[[Module], dict[str, Any]] = _field(Module(), "_parameters")
buffers_of: Callable[[Module], dict[str, Any]] = _field(Module(), "_buffers")
unsaved_buffers_of: Callable[[Module], set[str]] = _field(Module(), "_non_persistent_buffers_set")
linear = find("torch._C._nn:linear")
list_rnn_weights = find("torch.nn:RNNBase._init_flat_weights")


def stand_in(
    module: Module,
    kind: type[Module],
    parameters: dict[str, Any],
    buffers: dict[str, Any] | None = None,
) -> Any:
    """An object of that class, which has all that the module has but other weights."""
    other = object.__new__(kind)
    vars(other).update(vars(module), _parameters=parameters)
    if buffers is not None:
        unsaved = set(unsaved_buffers_of(module))
        vars(other).update(_buffers=buffers, _non_persistent_buffers_set=unsaved)
    return other


_BACKWARD = find("torch.autograd.function:BackwardCFunction")
# What runs a module, or a backward that is written in Python.
calls: set[CodeType] = {
    find("torch.nn:Module._call_impl").__code__,
    *(method.__code__ for name, method in vars(_BACKWARD).items() if name.startswith("apply")),
}
LEASES = "vramp's leases"  # a variable of such a call; see pointers.py


def drop_leases(trace: TracebackType | None) -> None:
    """A traceback keeps the frames of the calls that it ended."""
    for frame, _ in traceback.walk_tb(trace):
        if frame.f_code in calls and LEASES in frame.f_locals:
            frame.f_locals[LEASES] = None
        elif str(frame.f_globals.get("__name__")).startswith("vramp."):
            with contextlib.suppress(RuntimeError):  # it is still running
                frame.clear()


# torch.compile
outside_modes = find("torch.utils._python_dispatch:_disable_current_modes")
_frames = "torch._C._dynamo.eval_frame"
compiler = find(f"{_frames}:get_eval_frame_callback")  # what compiles this thread's calls, or None
is_jit_tracing = find("torch._C:_is_tracing")
is_autocasting = find("torch._C:_is_any_autocast_enabled")
function_modes = find("torch._C:_len_torch_function_stack")
NAME_IN_CACHE = "_stable_hash_for_caching"
without_compiler: Callable[[Callable[..., Any]], Callable[..., Any]] = find("torch:_disable_dynamo")
set_compiler = find(f"{_frames}:set_eval_frame")


def never_compile(function: Any, nor_its_calls: bool = True) -> None:
    """Unlike torch.compiler.disable(), this costs a call nothing, and imports no compiler.

    A function that is being traced still has its calls of this one traced.
    """
    action = find(f"{_frames}:_FrameAction")
    calls = action.SKIP if nor_its_calls else action.DEFAULT
    strategy = find(f"{_frames}:_FrameExecStrategy")(action.SKIP, calls)
    find(f"{_frames}:set_code_exec_strategy")(function.__code__, strategy)


def outdate_guards(root: Module) -> None:
    """The compiler looks at a module's weights again only once its tables have been written to."""
    for module in root.modules():
        for table in (parameters_of(module), buffers_of(module)):
            if type(table) is dict:  # one call, so that no thread sees the None
                table.update([(k, each) for k, v in table.items() for each in (None, v)])


def mark_as_static(tensor: Tensor) -> None:
    """A CUDA graph then reads it where it is, and makes no copy."""
    vars(tensor)["_dynamo_static_input_type"] = "unguarded"


# CUDA
is_forked_from_cuda = find("torch.cuda:_is_in_bad_fork")


def is_inductor_recording() -> bool:
    """Whether the caller is mode="reduce-overhead", which checks its inputs before each replay."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    return any(f.f_globals.get("__name__") == "torch._inductor.cudagraph_trees" for f in frames)


def stream_getter(device: torch.device) -> Callable[[], int]:
    """The public call builds an object each time."""
    return functools.partial(find("torch._C:_cuda_getCurrentRawStream"), device.index)


# transformers
_replacing = threading.RLock()


@contextlib.contextmanager
def replacing(replacements: Mapping[str, Callable[..., Any]]) -> Iterator[None]:
    """Its loader and saver have no hooks. A replacement is given the real function first.

    Other threads keep the real one.
    """
    with contextlib.ExitStack() as stack:
        for path, replacement in replacements.items():
            stack.enter_context(_replacing_one(path, replacement))
        yield


@contextlib.contextmanager
def _replacing_one(path: str, replacement: Callable[..., Any]) -> Iterator[None]:
    thread, (owner, name) = threading.get_ident(), re.split(r"[.:](?=\w+$)", path)
    with _replacing:
        real, stored = find(path), inspect.getattr_static(find(owner), name, None)
        if isinstance(stored, classmethod):  # it is given the subclass next
            real = stored.__func__

        def call(*args: Any, **kwargs: Any) -> Any:
            is_ours = threading.get_ident() == thread
            return replacement(real, *args, **kwargs) if is_ours else real(*args, **kwargs)

        is_inherited = name not in vars(find(owner))
        kind: Any = type(stored) if isinstance(stored, (classmethod, staticmethod)) else None
        setattr(find(owner), name, kind(call) if kind else call)
        try:
            yield
        finally:
            delattr(find(owner), name) if is_inherited else setattr(find(owner), name, stored)


STORAGE_SIZE = "huggingface_hub.serialization:_torch.get_torch_storage_size"
READ_SHARD, WRITE_SHARD, CHOOSE_QUANTISER, LOAD_WEIGHTS, DROP_TIED = (
    f"transformers.modeling_utils:{name}"
    for name in (
        "safe_open",
        "safe_save_file",
        "get_hf_quantizer",
        "convert_and_load_state_dict_in_model",
        "remove_tied_weights_from_state_dict",
    )
)


def targets_of(keys: Iterable[str], model: Any, conversions: list[Any]) -> dict[str, str]:
    """The name in the model that the loader will give each of a checkpoint's."""
    loading = find("transformers.core_model_loading")
    conversions, state = copy.deepcopy(conversions), model.state_dict()  # they note their use
    renamings = [c for c in conversions if isinstance(c, loading.WeightRenaming)]
    converters = [c for c in conversions if isinstance(c, loading.WeightConverter)]
    prefix, targets = model.base_model_prefix, {}
    for key in sorted(keys, key=loading.dot_natural_key):
        target, _ = loading.rename_source_key(key, renamings, converters, prefix, state)
        targets[key] = target if target in state else key
    return targets


def forget_converters(model: Any) -> None:
    """Its saver then undoes only renamings."""
    converter = find("transformers.core_model_loading:WeightConverter")
    conversions = _field(model, "_weight_conversions")(model)
    conversions[:] = [each for each in conversions if not isinstance(each, converter)]


def expands_as_it_loads(quantiser: str) -> bool:
    """In 5.17, that of compressed-tensors expands the model only once it is loaded."""
    return hasattr(find(quantiser), "get_load_operations")


# By the class of a layer of gptqmodel's, the method that expands all of its weight.
EXPANDING_METHODS = {
    "TorchLinear": "dequantize_weight",
    "AwqTorchLinear": "_dequantize_weight_for_inference",
}


def drop_unpacked(layer: Module) -> None:
    """What such a layer has kept from its calls."""
    for name in ("clear_weight_cache", "_stream_reset_cache"):
        if clear := getattr(layer, name, None):
            clear()


def dequantise_fp8(codes: Tensor, scales: Tensor, dtype: torch.dtype) -> Tensor:
    path = "transformers.integrations.finegrained_fp8:Fp8Dequantize"
    values: Tensor = routine(f"{path}._dequantize_one")(routine(path)(None), codes, scales, dtype)
    return values


def brief_gguf_reader(reader: Any, longest: int) -> Any:
    """A subclass for which all items of a longer list are its first."""
    read = _field(reader, "_get_field_parts")(reader)
    kinds = find("gguf:GGUFValueType")

    def read_briefly(self: Any, start: int, kind: int) -> Any:
        order, data = "<" if self.endianess == 0 else ">", memoryview(self.data)
        item, count = (
            struct.unpack_from(f"{order}IQ", data, start) if kind == kinds.ARRAY else (0, 0)
        )
        if count <= longest or item == kinds.ARRAY:
            return read(self, start, kind)
        size, parts, places, types = read(self, start + 12, item)
        end = start + 12 + (0 if item == kinds.STRING else count * size)
        for _ in range(count if item == kinds.STRING else 0):
            end += 8 + struct.unpack_from(f"{order}Q", data, end)[0]
        return end - start, parts, places * count, [kinds.ARRAY, *types]

    return type(reader.__name__, (reader,), {"_get_field_parts": read_briefly})


def has_transformers() -> bool:
    """Whether its models are in use. Importing them takes seconds."""
    return "transformers.modeling_utils" in sys.modules


def _experts(name: str) -> Any:
    return routine(f"transformers.integrations.moe:{name}")


def is_experts_interface(interface: object) -> bool:
    return interface is not None and has_transformers() and interface is _experts(_PRODUCTS)


_PRODUCTS = "ALL_EXPERTS_FUNCTIONS"


def experts_product(module: Any, states: Tensor, routes: Tensor) -> Any:
    """The function that a layer of experts would call, if it takes them as one array."""
    try:
        choice = module.config._experts_implementation
    except AttributeError:
        raise _lacking("transformers", "PreTrainedConfig._experts_implementation") from None
    if choice == "auto":
        choice = _experts("get_best_experts_implementation")(module, states, routes)
    return _experts(_PRODUCTS)[choice] if choice in ("grouped_mm", "batched_mm") else None


def is_transformers_own(product: Any) -> bool:
    return bool(product.__module__ == "transformers.integrations.moe")


def apply_gate(module: Any, rows: Tensor) -> Tensor:
    gated: Tensor = module._apply_gate(rows)
    return gated


@functools.cache
def _rounds_the_sum() -> bool:
    return hasattr(find("transformers.integrations.moe"), "_weighted_sum")


def weighted_sum(rows: Tensor, weights: Tensor, dtype: torch.dtype) -> Tensor:
    """Over each token's experts. 5.27 first rounds it to the rows' type, and 5.17 does not."""
    total = (rows * weights.unsqueeze(-1)).sum(1)
    if rows.dtype is not dtype and _rounds_the_sum():
        total = total.to(rows.dtype)
    return total if total.dtype is dtype else total.to(dtype)


def is_expert_parallel(module: Module) -> bool:
    return bool(getattr(module, "_is_expert_parallel", False))


def context_length(cache: object) -> int:
    """Of one of transformers' KV caches. It is 0 for anything else, and for a static cache."""
    with contextlib.suppress(AttributeError, ValueError, NotImplementedError):
        length = cache.get_seq_length()  # type: ignore[attr-defined]
        return length if isinstance(length, int) else 0
    return 0


def only_compares_addresses(module: object, is_cpu: bool) -> bool:
    """Whether Python code of that module calls data_ptr() only to tell if weights are tied."""
    if module == "safetensors.torch":
        return not is_cpu  # it reads a copy on the host
    return module in ("peft.tuners.tuners_utils", "transformers.trainer")


def unsplit_classes(model: Any) -> list[str]:
    return list(model._no_split_modules)


# diffusers
READ_STATE = tuple(
    f"diffusers.{module}:load_state_dict"
    for module in (
        "models.modeling_utils",
        "models.model_loading_utils",
        "loaders.single_file_utils",
    )
)
LOAD_SHARDS = "diffusers:ModelMixin._load_pretrained_model"
GROUP_OFFLOAD = "diffusers.hooks:group_offloading._apply_group_offloading"


def has_diffusers() -> bool:
    return "diffusers.models.modeling_utils" in sys.modules


def fusions_of(kinds: Iterable[type]) -> set[str]:
    """The methods by which those classes join an attention layer's projections."""
    return {
        f"{base.__module__}:{base.__qualname__}.fuse_projections"
        for kind in kinds
        for base in kind.__mro__
        if "fuse_projections" in vars(base) and base.__module__.startswith("diffusers.")
    }


def is_offloaded_by_diffusers(module: Module) -> bool:
    """By groups, or as a whole by the hook that a pipeline takes from accelerate."""
    is_whole = type(getattr(module, "_hf_hook", None)).__name__ == "CpuOffload"
    return is_whole or find("diffusers.hooks.group_offloading:_is_group_offload_enabled")(module)


def diffusers_state(tensors: dict[str, Any], metadata: dict[str, Any]) -> dict[str, Any]:
    """As its load_state_dict() gives them. Older releases drop the file's metadata."""
    kind = getattr(find("diffusers.models.model_loading_utils"), "_TorchStateDict", None)
    return kind(tensors, metadata=metadata) if kind else tensors


def class_named_by(config: Mapping[str, Any]) -> str:
    return str(config["_class_name"])
