# SPDX-License-Identifier: MIT
"""The features of vLLM that keep a weight's address, or move or change weights themselves."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from torch import nn
from vllm import envs
from vllm.config import CompilationMode, CUDAGraphMode
from vllm.config.kernel import MEGA_MOE_BACKENDS
from vllm.model_executor.offloader import NoopOffloader, get_offloader

# FlashInfer's b12x kernels remember what they derive from a weight under its address. Streamed
# weights share addresses, so one layer would get another's.
_BOUND_TO_ADDRESSES = {*MEGA_MOE_BACKENDS, "flashinfer_b12x"}


def check(config: Any) -> None:
    """Raises a ValueError that names all that this VllmConfig has of them."""
    model, parallel, kernel = config.model_config, config.parallel_config, config.kernel_config
    compilation, device_type = config.compilation_config, config.device_config.device_type
    features = {
        "torch.compile and CUDA graphs (add --enforce-eager)": (
            compilation.mode != CompilationMode.NONE
            or compilation.cudagraph_mode != CUDAGraphMode.NONE
        ),
        "--cpu-offload-gb and --offload-group-size": not isinstance(get_offloader(), NoopOffloader),
        "--enable-sleep-mode": model.enable_sleep_mode,
        "--enable-cumem-allocator": model.enable_cumem_allocator and not model.enable_sleep_mode,
        "--weight-transfer-config": config.weight_transfer_config is not None,
        "--model-share-config": config.model_share_config is not None,
        "--enable-eplb": parallel.enable_eplb,
        "--enable-elastic-ep": parallel.enable_elastic_ep,
        "--enable-fault-tolerance": parallel.enable_fault_tolerance,
        "--enable-dbo and --ubatch-size": parallel.use_ubatching,
        "--monokernel": kernel.monokernel,
        f"--moe-backend {kernel.moe_backend}": kernel.moe_backend in _BOUND_TO_ADDRESSES,
        "--all2all-backend moonep": parallel.all2all_backend == "moonep",
        "Engram tables": config.engram_config is not None,
        "VLLM_RELOAD_MODE=direct": envs.VLLM_RELOAD_MODE == "direct",
        # A plan would be reused under another budget, since its key leaves the loader out.
        "VLLM_ENABLE_STARTUP_PLAN": envs.VLLM_ENABLE_STARTUP_PLAN,
        f"the device {device_type}": device_type not in ("cuda", "cpu"),
        f"a load on the device {config.load_config.device}": config.load_config.device is not None,
    }
    if refused := [name for name, is_on in features.items() if is_on]:
        raise ValueError(f"vramp cannot page weights with {'; '.join(refused)}")


def check_kernels(paged: Iterable[tuple[str, nn.Module]]) -> None:
    """vLLM may choose b12x's own kernels by itself, and marks the modules that have them."""
    for name, module in paged:
        if hasattr(module, "b12x_warmup_provider"):
            raise ValueError(
                f"vramp cannot page weights with the b12x kernels, which {name} has: choose "
                'another --moe-backend or --linear-backend, or name it in "keep" of '
                "--model-loader-extra-config"
            )
