# SPDX-License-Identifier: MIT
"""LMCache's own L2 adapters, called as its controllers call them."""

import select

from lmcache.v1.distributed.api import ObjectKey
from lmcache.v1.distributed.l2_adapters import create_l2_adapter
from lmcache.v1.distributed.l2_adapters.fs_native_l2_adapter import FSNativeL2AdapterConfig
from lmcache.v1.distributed.l2_adapters.native_plugin_l2_adapter import NativePluginL2AdapterConfig
from lmcache.v1.memory_management import MemoryFormat, MemoryObjMetadata, TensorMemoryObj
from lmcache.v1.platform import consume_fd

CONFIGS = {"native_plugin": NativePluginL2AdapterConfig, "fs_native": FSNativeL2AdapterConfig}


def plugin(store, namespace="tests", **options):
    """What `--l2-adapter` takes, as JSON."""
    options |= {"namespace": namespace} if namespace else {}
    return {
        "type": "native_plugin",
        "module_path": "vramp.lmcache",
        "class_name": "Client",
        "adapter_params": {"store": str(store), **options},
    }


def keys_of(numbers, model="model", rank=0, **fields):
    return [ObjectKey(number.to_bytes(32, "big"), str(model), rank, **fields) for number in numbers]


def objects_of(chunks):
    """LMCache's view of each tensor."""
    return [
        TensorMemoryObj(
            chunk,
            MemoryObjMetadata(
                shape=chunk.shape,
                dtype=chunk.dtype,
                address=chunk.data_ptr(),
                phy_size=chunk.nbytes,
                fmt=MemoryFormat.KV_2LTD,
                ref_count=1,
            ),
            parent_allocator=None,
        )
        for chunk in chunks
    ]


def wait(descriptor, take):
    while (result := take()) is None:
        if not select.select([descriptor], [], [], 60)[0]:
            raise TimeoutError("the adapter did not finish its task")
        consume_fd(descriptor)
    return result


class Adapter:
    def __init__(self, config):
        self.l2 = create_l2_adapter(CONFIGS[config["type"]].from_dict(config))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.l2.close()

    @property
    def cache(self):
        return self.l2._client.cache

    def store(self, keys, objects):
        task = self.l2.submit_store_task(keys, objects)
        fd = self.l2.get_store_event_fd()
        return wait(fd, lambda: self.l2.pop_completed_store_tasks().get(task)).is_successful()

    def lookup(self, keys, layout=None):
        """LMCache's server gives a layout, and its checks do not."""
        task = self.l2.submit_lookup_and_lock_task(keys, {0: layout} if layout else {})
        fd = self.l2.get_lookup_and_lock_event_fd()
        found = wait(fd, lambda: self.l2.query_lookup_and_lock_result(task))
        return [found.test(i) for i in range(len(keys))]

    def load(self, keys, objects):
        task = self.l2.submit_load_task(keys, objects)
        loaded = wait(self.l2.get_load_event_fd(), lambda: self.l2.query_load_result(task))
        self.l2.submit_unlock(keys)
        return [loaded.test(i) for i in range(len(keys))]
