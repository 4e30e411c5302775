# SPDX-License-Identifier: MIT
"""The manager and the workers with no engine, called as vLLM's connector calls them."""

import itertools
import time
from types import SimpleNamespace

import torch
from vllm.v1.kv_offload import base, config
from vllm.v1.kv_offload.pointer_utils import resolve_device_pointers

from vramp import serving
from vramp.vllm.manager import Manager
from vramp.vllm.worker import Worker

TOKENS = 16  # in a block
BLOCKS = 256
HIT, MISS, RETRY = base.LookupResult.HIT, base.LookupResult.MISS, base.LookupResult.RETRY


class Rig:
    """`groups` has the bytes of each layer's block, for each KV group. All but the first slide."""

    def __init__(
        self, store=None, *, ranks=1, groups=((4096, 8192),), chunk=1, model="model", **options
    ):
        self.chunk, self.groups, self._numbers = chunk, groups, itertools.count()
        options |= {"store": store and str(store)}
        self.kv = [self._kv_caches() for _ in range(ranks)]
        self.caches = [serving.open_cache(options, "vllm rank") for _ in range(ranks)]
        self.workers = [
            Worker(self.caches[rank], self._config(rank), self.kv[rank], "layout", lambda: 0)
            for rank in range(ranks)
        ]
        small = options | {"host_budget": "4MiB"}
        self.cache = store and serving.open_cache(small, "vllm scheduler")
        is_folder = bool(store) and "://" not in str(store)
        self.manager = Manager(self.cache, self._config(0), model, is_folder=is_folder)
        self.manager.meet(worker.rank for worker in self.workers)

    def _config(self, rank):
        return SimpleNamespace(
            groups=[
                config.OffloadingGroupConfig(TOKENS, (), group, 2 if group else None)
                for group in range(len(self.groups))
            ],
            cache=config.OffloadingCacheConfig(TOKENS, self.chunk),
            parallel=SimpleNamespace(rank=rank),
        )

    def _kv_caches(self):
        numbers, sizes = itertools.count(), list(itertools.chain(*self.groups))
        tensors = [torch.randint(-128, 128, (BLOCKS, size), dtype=torch.int8) for size in sizes]
        return base.CanonicalKVCaches(
            list(map(base.CanonicalKVCacheTensor, tensors, sizes)),
            [[base.CanonicalKVCacheRef(next(numbers), n) for n in group] for group in self.groups],
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.manager.shutdown()
        for worker, cache in zip(self.workers, self.caches, strict=True):
            worker.shutdown()
            cache.close()

    def bytes_of(self, blocks, group=0):
        return [
            kv.tensors[ref.tensor_idx].tensor[blocks].numpy().tobytes()
            for kv in self.kv
            for ref in kv.group_data_refs[group]
        ]

    def request(self, prompt, chunks, adapter=str, **fields):
        """Gives its context, and the names of its chunks in each group."""
        names = [
            [base.make_offload_key(f"{prompt} {n}".encode(), group) for n in range(chunks)]
            for group in range(len(self.groups))
        ]
        ends = {name: n * self.chunk * TOKENS for each in names for n, name in enumerate(each, 1)}
        context = base.ReqContext(str(next(self._numbers)), _offload_key_positions=ends, **fields)
        self.manager.admit(context.req_id, adapter)
        return context, *names

    def step(self, *transfers):
        for report in filter(None, (worker.report() for worker in self.workers)):
            self.manager.hear(report)
        self.manager.on_step_end(base.StepEndContext(transfers))
        self.manager.on_schedule_end(base.ScheduleEndContext((), (), ()))

    def look_up(self, context, names):
        """Says of each chunk whether it is a hit, once the store has answered."""
        while RETRY in (results := [self.manager.lookup(name, context) for name in names]):
            time.sleep(0.001)
            self.step()
        return [result is HIT for result in results]

    def prefix(self, prompt, chunks, **fields):
        context, names, *_ = self.request(prompt, chunks, **fields)
        hits = self.look_up(context, names)
        self.manager.on_request_finished(context)
        return [*hits, False].index(False)

    def pointers(self, rank, blocks, starts=None):
        """`blocks` has a list for each group, and `starts` its first one's place in the request."""
        spec = base.GPULoadStoreSpec(
            list(itertools.chain(*blocks)), list(map(len, blocks)), starts or [0] * len(blocks)
        )
        return resolve_device_pointers(spec, self.kv[rank])

    def start_store(self, context, names, blocks, starts=None):
        trigger, job = base.StoreTrigger.ON_COMPUTE, next(self._numbers)
        output = self.manager.prepare_store(names, context, trigger=trigger)
        assert output.keys_to_store == names
        for rank, worker in enumerate(self.workers):
            assert worker.submit_store(job, self.pointers(rank, blocks, starts), output.store_spec)
        return job, base.CompletedTransfer(names, context, trigger)

    def store(self, context, names, blocks, starts=None):
        job, transfer = self.start_store(context, names, blocks, starts)
        assert self.finish(job)
        self.step(transfer)

    def store_prompt(self, prompt, chunks, **fields):
        """From the first blocks."""
        context, names = self.request(prompt, chunks, **fields)
        self.store(context, names, [range(chunks * self.chunk)])
        self.manager.on_request_finished(context)

    def load(self, context, names, blocks, starts=None):
        assert list(self.manager.commit_hits(names, context)) == names
        spec, job = self.manager.prepare_load(names, context), next(self._numbers)
        for rank, worker in enumerate(self.workers):
            assert worker.submit_load(job, spec, self.pointers(rank, blocks, starts))
        success = self.finish(job)
        self.step(base.CompletedTransfer(names, context, None, success))
        return success

    def finish(self, job):
        successes = []
        for worker in self.workers:
            while not (results := worker.get_finished()):
                time.sleep(0.001)
            assert [result.job_id for result in results] == [job]
            successes.append(results[0].success)
        return all(successes)

    def flush(self):
        for cache in self.caches:
            cache.flush()

    def total(self, counter):
        return sum(getattr(cache.stats(), counter) for cache in self.caches)
