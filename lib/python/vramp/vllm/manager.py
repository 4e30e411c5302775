# SPDX-License-Identifier: MIT
"""The scheduler's side of KV offload: the keys of chunks, and which of them can be loaded."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field

from .. import serving
from ..cache import Cache
from ..keys import key_from
from . import private as vllm
from .lookups import Pinned, Question
from .messages import Chunks, Rank, Report
from .metrics import Metrics

Name = bytes  # vLLM's OffloadKey: a block's hash, and its KV group
# Gives what a request's adapter and media add to the identity, or None once that is in doubt.
Inputs = Callable[[], str | None]


@dataclass
class _Request:
    inputs: Inputs
    scope: serving.Scope
    keys: dict[Name, int] = field(default_factory=dict)
    # Its whole chunks, by KV group and by the token that each ends at, in order.
    chunks: dict[int, dict[int, Name]] = field(default_factory=dict)
    questions: dict[Name, Question] = field(default_factory=dict)
    latest: Question | None = None

    def key(self, name: Name) -> int:
        if (key := self.keys.get(name)) is None:
            key = self.keys[name] = key_from(self.scope.key(name))
        return key

    def release(self) -> None:
        for question in set(self.questions.values()):
            question.release()

    def forget_answers(self) -> None:
        self.release()
        self.questions.clear()
        self.latest = None


class Manager(vllm.OffloadingManager):
    """`cache` is the scheduler's own on the workers' store, or None if they have none."""

    def __init__(
        self, cache: Cache | None, config: vllm.OffloadingConfig, identity: str, *, is_folder: bool
    ) -> None:
        self._cache, self._identity, self._is_folder = cache, identity, is_folder
        self._groups = {group.group_id: group for group in config.groups}
        self._blocks_per_chunk = config.cache.blocks_per_chunk
        self._ranks: dict[int, Rank] = {}
        self._requests: dict[str, _Request] = {}
        self._pinned = Pinned()
        self._storing: set[int] = set()
        # The keys of each job under way, by its request, its chunks and whether it is a store.
        self._jobs: dict[tuple[str, frozenset[Name], bool], list[int]] = {}
        self._metrics = Metrics()
        self._has_listened = False

    def meet(self, ranks: Iterable[Rank]) -> None:
        for rank in ranks:
            known = self._ranks.get(rank.number, rank)
            self._ranks[rank.number] = rank
            if known.salt != rank.salt:
                self.reset_cache()
        if self._cache:
            self._pinned.room = min(rank.room for rank in self._ranks.values())

    def hear(self, report: Report) -> None:
        self.meet([report.rank])
        if report.lost is None:
            self._pinned.clear()
            self._storing.clear()
        else:
            self._pinned.remove(report.lost)
            self._storing.difference_update(report.lost)
        self._metrics.note(str(report.rank.number), report.counters)

    def reset_cache(self) -> None:
        """The weights may no longer be the checkpoint's. Others keep the blocks that are."""
        self._identity = secrets.token_hex(16)
        self._pinned.clear()
        self._storing.clear()
        self._jobs.clear()
        for request_id, request in self._requests.items():
            request.release()
            self.admit(request_id, request.inputs)

    def admit(self, request_id: str, inputs: Inputs = str) -> None:
        scope = serving.Scope(f"{self._identity} {inputs()}")
        self._requests[request_id] = _Request(inputs, scope)

    def on_new_request(self, req_context: vllm.ReqContext) -> vllm.RequestOffloadingContext:
        """Loaded chunks are offered too: pinned memory may have served what the store has lost."""
        return vllm.RequestOffloadingContext(vllm.OffloadPolicy.REQUEST_LEVEL)

    def on_request_finished(self, req_context: vllm.ReqContext) -> None:
        if request := self._requests.pop(req_context.req_id, None):
            request.release()

    def _chunk_tokens(self, group: int) -> int:
        return int(self._groups[group].tokens_per_block * self._blocks_per_chunk)

    def _chunks(self, name: Name, context: vllm.ReqContext) -> dict[int, Name]:
        """The request's whole chunks in the group of this one, which may itself be a part."""
        request, group = self._requests[context.req_id], vllm.get_offload_group_idx(name)
        end = context.get_offload_key_position(name)
        if end % self._chunk_tokens(group) == 0 and request.chunks.get(group, {}).get(end) != name:
            request.chunks = {}
            for other in context.get_prefix_keys(None):
                its_group = vllm.get_offload_group_idx(other)
                its_end = context.get_offload_key_position(other)
                if its_end % self._chunk_tokens(its_group) == 0:
                    request.chunks.setdefault(its_group, {})[its_end] = other
        return request.chunks.get(group, {})

    def _parent(self, name: Name, context: vllm.ReqContext) -> int | None:
        """A chunk of a window, or a recurrent state, is of use without those before it."""
        group = vllm.get_offload_group_idx(name)
        if self._groups[group].sliding_window_size_in_chunks is not None:
            return None
        tokens = self._chunk_tokens(group)
        request, end = self._requests[context.req_id], context.get_offload_key_position(name)
        start, known = (end - 1) // tokens * tokens, request.chunks.get(group, {})
        if start in known and end == start + tokens:
            known.setdefault(end, name)  # or each decoded chunk would list all the others again
        parent = self._chunks(name, context).get(start)
        return request.key(parent) if parent else None

    def _ask(self, cache: Cache, name: Name, context: vllm.ReqContext) -> Question:
        """vLLM looks chunks up one by one, so this asks for the rest of their group too."""
        request, group = self._requests[context.req_id], vllm.get_offload_group_idx(name)
        chunks = self._chunks(name, context)
        is_whole = chunks.get(context.get_offload_key_position(name)) == name
        names = list(chunks.values()) if is_whole else [name]
        question = request.latest = Question(
            cache,
            [request.key(each) for each in names],
            [rank.salt for rank in self._ranks.values() if group in rank.groups],
            chain=self._groups[group].sliding_window_size_in_chunks is None,
            is_folder=self._is_folder,
        )
        for earlier in {request.questions[each] for each in names if each in request.questions}:
            earlier.release()
        request.questions |= dict.fromkeys(names, question)
        return question

    def _listen(self) -> None:
        """Once a step."""
        if self._cache and not self._has_listened:
            self._has_listened = True
            for ticket in self._cache.finished():
                ticket.tag.hear(ticket)

    def awaits_store(self, request_id: str) -> bool:
        self._listen()
        question = self._requests[request_id].latest
        return question is not None and question.is_open

    def lookup(self, key: Name, req_context: vllm.ReqContext) -> vllm.LookupResult:
        request, tiers = self._requests[req_context.req_id], req_context.load_tier_filter
        if tiers.allows(vllm.Medium.CPU, None):
            if request.key(key) in self._pinned:
                return vllm.LookupResult.HIT
            if request.key(key) in self._storing:
                return vllm.LookupResult.HIT_PENDING
        if not self._cache or not tiers.allows(vllm.Medium.STORAGE, None):
            return vllm.LookupResult.MISS
        self._listen()
        question = request.questions.get(key)
        if question is None or question.is_stale:
            question = self._ask(self._cache, key, req_context)
        if (is_there := question.has(request.key(key))) is None:
            return vllm.LookupResult.RETRY
        return vllm.LookupResult.HIT if is_there else vllm.LookupResult.MISS

    def commit_hits(
        self, keys: Collection[Name], req_context: vllm.ReqContext
    ) -> dict[Name, vllm.CacheHitSource] | None:
        request, sources = self._requests[req_context.req_id], vllm.CacheHitSource
        if not keys or request.inputs() is None:
            request.release()
            return None
        store = sources.DISK if self._is_folder else sources.EXTERNAL_UNSPECIFIED
        return {name: sources.HOST if request.key(name) in self._pinned else store for name in keys}

    def prepare_load(self, keys: Collection[Name], req_context: vllm.ReqContext) -> Chunks:
        return Chunks(self._start(list(keys), req_context, is_store=False))

    def prepare_store(
        self,
        keys: Collection[Name],
        req_context: vllm.ReqContext,
        *,
        trigger: vllm.StoreTrigger,
        drain: bool = False,
    ) -> vllm.PrepareStoreOutput:
        request = self._requests[req_context.req_id]

        def is_new(name: Name) -> bool:
            key, question = request.key(name), request.questions.get(name)
            is_stored = question.has(key) if question and not question.is_stale else None
            is_there = key in self._pinned if is_stored is None else is_stored
            return not is_there and key not in self._storing

        names = [] if request.inputs() is None else list(filter(is_new, keys))
        chunks = Chunks(
            self._start(names, req_context, is_store=True),
            [self._parent(name, req_context) for name in names],
        )
        self._storing.update(chunks.keys)
        return vllm.PrepareStoreOutput(names, chunks, [])

    def _start(self, names: list[Name], context: vllm.ReqContext, *, is_store: bool) -> list[int]:
        keys = list(map(self._requests[context.req_id].key, names))
        if names:
            self._jobs[context.req_id, frozenset(names), is_store] = keys
        return keys

    def on_schedule_end(self, context: vllm.ScheduleEndContext) -> bool:
        for request_id in context.new_req_ids:
            if request := self._requests.get(request_id):
                request.release()
        for request_id in context.preempted_req_ids:
            if request := self._requests.get(request_id):
                request.forget_answers()
        self._listen()
        self._has_listened = False
        return False

    def on_step_end(self, context: vllm.StepEndContext) -> vllm.StepResult:
        for transfer in context.transfers:
            request_id, is_store = transfer.req_context.req_id, transfer.trigger is not None
            keys = self._jobs.pop((request_id, frozenset(transfer.keys), is_store), [])
            if is_store:
                self._end_store(keys, transfer.success)
            else:
                self._end_load(keys, transfer.success, self._requests.get(request_id))
        if self._cache:
            self._metrics.note("scheduler", serving.counters(self._cache.stats()))
        return vllm.StepResult(stats=self._metrics.take())

    def _end_store(self, keys: list[int], success: bool) -> None:
        if success:
            self._pinned.add([key for key in keys if key in self._storing])  # and not since lost
        self._storing.difference_update(keys)

    def _end_load(self, keys: list[int], success: bool, request: _Request | None) -> None:
        if success and self._cache:
            self._pinned.add(keys)
        if request and success:
            request.release()
        elif request:
            request.forget_answers()  # or the chunks that failed would not be stored again

    def shutdown(self) -> None:
        if self._cache:
            self._cache.close()
