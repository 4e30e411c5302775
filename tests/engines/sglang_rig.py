# SPDX-License-Identifier: MIT
"""SGLang's own host pools and storage factory, over device pools that lie on the CPU."""

import torch
from sglang.srt.mem_cache.hicache_storage import HiCacheStorageConfig
from sglang.srt.mem_cache.memory_pool import MHATokenToKVPool, MLATokenToKVPool
from sglang.srt.mem_cache.pool_host.mha import MHATokenToKVPoolHost
from sglang.srt.mem_cache.pool_host.mla import MLATokenToKVPoolHost
from sglang.srt.mem_cache.storage.backend_factory import StorageBackendFactory

PAGE = 16  # tokens


def dynamic(store, **options):
    """What `--hicache-storage-backend-extra-config` takes, as JSON."""
    names = {"backend_name": "vramp", "module_path": "vramp.sglang", "class_name": "VrampStorage"}
    return {**names, "store": str(store), **options}


def mha_device(layers=4, heads=2, width=64, dtype=torch.float16):
    return MHATokenToKVPool(
        PAGE, PAGE, dtype, heads, width, layers, "cpu", False, enable_alt_stream=False
    )


def mla_device(layers=4):
    return MLATokenToKVPool(PAGE, PAGE, torch.float16, 128, 32, layers, "cpu", False)


def host_pool(device, layout="page_first", pages=64, kind=MHATokenToKVPoolHost):
    size = device.page_size
    arguments = device.get_device_pool_infos()[0].buffer_info, pages, 0, size, layout, False
    shape = {"device_capacity_tokens": size, "start_layer": 0, "end_layer": device.layer_num}
    if isinstance(device, MLATokenToKVPool):
        return MLATokenToKVPoolHost(*arguments, **shape, target_layer_num=device.layer_num)
    return kind(*arguments, **shape)


def backend(pool, extra, name="dynamic", **fields):
    config = {
        **{f"{axis}_rank": 0 for axis in ("tp", "pp", "attn_cp")},
        **{f"{axis}_size": 1 for axis in ("tp", "pp", "attn_cp")},
        "model_name": "model",
        "is_mla_model": isinstance(pool, MLATokenToKVPoolHost),
        "is_page_first_layout": pool.layout == "page_first",
        "enable_storage_metrics": False,
        **fields,
    }
    config = HiCacheStorageConfig(**config, extra_config=extra)
    made = StorageBackendFactory.create_backend(name, config, pool)
    made.register_mem_pool_host(pool)
    return made


def keys_of(numbers):
    return [f"{number:064x}" for number in numbers]


def indices_of(pool, slots):
    """The indices of the tokens in those pages of a pool."""
    size = pool.page_size
    return (torch.tensor(list(slots), dtype=int)[:, None] * size + torch.arange(size)).flatten()
