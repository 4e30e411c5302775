# SPDX-License-Identifier: MIT
"""KV offload's manager and workers, with no engine."""

import contextlib
import os
import random
import signal
import time
from unittest import mock

import pytest
import redis
from vllm.v1.kv_offload import base
from vllm.v1.metrics.cache_hit_source import CacheHitSource

from kv_rig import BLOCKS, MISS, RETRY, TOKENS, Rig
from stores import made_store
from vramp.vllm import lookups

PAGE = 256 << 10
LARGE = {"groups": [[PAGE]]}


@pytest.fixture(params=["folder", "redis"])
def store(request, tmp_path):
    with made_store(request.param, tmp_path) as location:
        yield location


@pytest.fixture
def server(tmp_path):
    with made_store("redis", tmp_path) as location:
        yield location


@contextlib.contextmanager
def frozen(server):
    with redis.Redis.from_url(server) as client:
        pid = client.info()["process_id"]
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def offered(rig, context, names):
    trigger = base.StoreTrigger.ON_COMPUTE
    return rig.manager.prepare_store(names, context, trigger=trigger).keys_to_store


@pytest.mark.parametrize("seed", range(40))
def test_any_range_of_blocks_comes_back_to_any_place(seed, tmp_path):
    draw = random.Random(seed)
    chunk, chunks = draw.randint(1, 4), draw.randint(1, 9)
    groups = [
        [draw.choice([64, 4096, 6000]) for _ in range(draw.randint(not group, 3))]
        for group in range(draw.randint(1, 3))
    ]
    shape = {"ranks": draw.randint(1, 3), "groups": groups, "chunk": chunk}
    sources = [draw.sample(range(BLOCKS), chunks * chunk) for _ in groups]
    with Rig(tmp_path, **shape) as writer:
        context, *names = writer.request("prompt", chunks)
        # In two jobs, each with gaps.
        first = [sorted(draw.sample(range(chunks), draw.randint(1, chunks))) for _ in groups]
        for part in (first, [sorted(set(range(chunks)) - set(some)) for some in first]):
            writer.store(
                context,
                [names[group][n] for group, some in enumerate(part) for n in some],
                [
                    [block for n in some for block in sources[group][n * chunk : (n + 1) * chunk]]
                    for group, some in enumerate(part)
                ],
            )

    with Rig(tmp_path, **shape) as reader:
        context, *names = reader.request("prompt", chunks)
        ranges = [sorted(draw.sample(range(chunks * chunk + 1), 2)) for _ in groups]
        targets = [draw.sample(range(BLOCKS), end - start) for start, end in ranges]
        others = [sorted(set(range(BLOCKS)) - set(blocks)) for blocks in targets]
        before = [reader.bytes_of(blocks, group) for group, blocks in enumerate(others)]
        wanted = [
            name
            for its, (start, end) in zip(names, ranges, strict=True)
            for name in its[start // chunk : -(-end // chunk)]
        ]
        assert all(reader.look_up(context, wanted))
        assert reader.load(context, wanted, targets, [start for start, _ in ranges])
    for group, (start, end) in enumerate(ranges):
        expected = writer.bytes_of(sources[group][start:end], group)
        assert reader.bytes_of(targets[group], group) == expected
        assert reader.bytes_of(others[group], group) == before[group]


def test_a_recurrent_state_is_the_last_block_of_its_chunk():
    with Rig(groups=[[64], [4096, 64]], chunk=4) as rig:
        context, _, states = rig.request("prompt", 2)
        rig.store(context, states[1:], [[], [5]], [0, 7])
        assert rig.look_up(context, states) == [False, True]
        assert rig.load(context, states[1:], [[], [9]], [0, 7])
        assert rig.bytes_of([9], 1) == rig.bytes_of([5], 1)
        assert not rig.load(context, states[1:], [[], [9]], [0, 6])


def test_a_hit_needs_every_rank_the_same_model_and_the_same_adapter(store):
    with Rig(store) as rig:
        rig.store_prompt("prompt", 3)
        rig.store_prompt("tuned", 3, adapter=lambda: "one")
    with Rig(store) as same, Rig(store, ranks=2) as wider, Rig(store, model="other") as other:
        assert [rig.prefix("prompt", 5) for rig in (same, wider, other)] == [3, 0, 0]
        adapters = (lambda: "one", lambda: "two", str)
        assert [same.prefix("tuned", 3, adapter=each) for each in adapters] == [3, 0, 0]


def test_nothing_is_stored_or_loaded_once_an_adapter_is_in_doubt():
    identity = ["one"]
    with Rig() as rig:
        rig.store_prompt("prompt", 2, adapter=lambda: identity[0])
        context, names = rig.request("prompt", 4, adapter=lambda: identity[0])
        assert rig.manager.commit_hits(names[:2], context)
        identity[0] = None
        assert rig.manager.commit_hits(names[:2], context) is None
        assert offered(rig, context, names) == []


def test_only_new_chunks_are_stored_and_those_on_their_way_are_pending(store):
    with Rig(store) as earlier:
        earlier.store_prompt("prompt", 2)
    with Rig(store) as rig:
        context, names = rig.request("prompt", 6)
        assert rig.look_up(context, names) == [True] * 2 + [False] * 4
        rig.store(context, names[2:4], [[2, 3]])
        rig.flush()
        context, names = rig.request("prompt", 6)
        assert rig.look_up(context, names) == [True] * 4 + [False] * 2
        assert offered(rig, context, names[:5]) == names[4:5]
        assert rig.manager.lookup(names[4], context) is base.LookupResult.HIT_PENDING
        assert offered(rig, context, names) == names[5:]


def test_a_chunk_that_is_lost_and_offered_again_leaves_none_pending():
    with Rig() as rig:
        context, names = rig.request("prompt", 3)
        job, transfer = rig.start_store(context, names, [range(3)])
        assert rig.finish(job)
        lost = rig.manager.prepare_load(names[:1], context).keys
        rig.manager.hear(rig.workers[0].report()._replace(lost=lost))
        rig.store(context, names[:1], [[0]])
        rig.step(transfer)
        assert rig.prefix("prompt", 3) == 3


def test_a_silent_server_blocks_neither_the_scheduler_nor_pinned_memory(server):
    with Rig(server, store_timeout=1) as rig, frozen(server):
        context, names = rig.request("unknown", 4)
        assert [rig.manager.lookup(name, context) for name in names] == [RETRY] * 4
        for prompt in ("before it is down", "after"):
            rig.store_prompt(prompt, 4)
            assert rig.look_up(context, names) == [False] * 4

            again, pinned = rig.request(prompt, 4)
            assert all(rig.look_up(again, pinned))
            assert set(rig.manager.commit_hits(pinned, again).values()) == {CacheHitSource.HOST}
            assert rig.load(again, pinned, [range(10, 14)])
            assert rig.bytes_of(range(10, 14)) == rig.bytes_of(range(4))


def test_a_request_waits_for_one_answer_however_late(server, monkeypatch):
    with Rig(server, store_timeout=600) as rig:
        context, names = rig.request("prompt", 4)
        assert not rig.manager.awaits_store(context.req_id)
        with frozen(server):
            assert rig.manager.lookup(names[0], context) is RETRY
            rig.step()
            assert rig.manager.awaits_store(context.req_id)
            an_hour_on = mock.Mock(monotonic=lambda: time.monotonic() + 3600)
            monkeypatch.setattr(lookups, "time", an_hour_on)
        while rig.manager.awaits_store(context.req_id):
            rig.step()
        with frozen(server):
            assert rig.manager.lookup(names[0], context) is MISS


def test_a_decoded_chunk_follows_the_last_without_a_look_at_the_others():
    with Rig() as rig:
        context, names = rig.request("prompt", 4)
        rig.store(context, names, [range(4)])
        keys = rig.manager.prepare_load(names, context).keys
        with mock.patch.object(base.ReqContext, "get_prefix_keys", side_effect=AssertionError):
            for number in (5, 6):
                name = base.make_offload_key(b"decoded %d" % number, 0)
                context._offload_key_positions[name] = number * TOKENS
                trigger = base.StoreTrigger.ON_COMPUTE
                chunks = rig.manager.prepare_store([name], context, trigger=trigger).store_spec
                assert chunks.parents == keys[-1:]
                keys = chunks.keys


@pytest.mark.parametrize("reason", ["reuse", "sleep"])
def test_a_silent_server_does_not_keep_blocks_from_the_engine(server, reason):
    with Rig(server, host_budget=16 * PAGE, store_timeout=600, **LARGE) as rig:
        context, names = rig.request("prompt", 200)
        with frozen(server):
            job, transfer = rig.start_store(context, names, [range(200)])
            if reason == "reuse":
                rig.workers[0].make_compute_wait({job})
            else:
                rig.workers[0].drain()
            expected = rig.bytes_of(range(200))[0]
            rig.kv[0].tensors[0].tensor.zero_()
        assert rig.finish(job)
        rig.step(transfer)
        hits = rig.prefix("prompt", 200)
        assert 0 < hits < 200
        assert rig.load(context, names[:hits], [range(hits)])
        assert rig.bytes_of(range(hits)) == [expected[: hits * PAGE]]


def test_a_page_that_has_gone_fails_the_load_and_is_stored_again(server):
    with Rig(server) as earlier:
        earlier.store_prompt("prompt", 3)
    with Rig(server) as rig, redis.Redis.from_url(server) as client:
        context, names = rig.request("prompt", 3)
        assert all(rig.look_up(context, names))
        client.delete(min(client.keys()))
        assert not rig.load(context, names, [range(3)])
        rig.store(context, names, [range(3)])
        rig.flush()
        assert client.dbsize() == 3


def test_a_server_that_has_lost_a_prefix_gets_it_back_when_that_grows(server):
    with Rig(server) as rig, redis.Redis.from_url(server) as client:
        rig.store_prompt("prompt", 3)
        rig.flush()
        client.flushall()
        context, names = rig.request("prompt", 5)
        assert rig.look_up(context, names) == [True] * 3 + [False] * 2
        rig.store(context, names, [range(5)])
        rig.flush()
        with Rig(server) as replica:
            assert replica.prefix("prompt", 5) == 5


def test_the_scheduler_finds_pages_larger_than_its_own_host_tier(store):
    with Rig(store, chunk=32, **LARGE) as earlier:
        earlier.store_prompt("prompt", 2)
    with Rig(store, chunk=32, **LARGE) as rig:
        assert rig.prefix("prompt", 3) == 2
        assert rig.cache.stats().bytes_fetched == 0


@pytest.mark.parametrize("ending", ["loaded", "scheduled", "aborted", "reset"])
def test_a_folder_holds_hits_against_other_replicas_and_no_longer(tmp_path, ending):
    options = {"store_budget": 32 * PAGE, "ranks": 2, **LARGE}
    with Rig(tmp_path, **options) as busy, Rig(tmp_path, **options) as rig:
        busy.store_prompt("prompt", 4)
        busy.flush()
        (context, names), (twin, _) = rig.request("prompt", 4), rig.request("prompt", 4)
        assert all(rig.look_up(context, names) + rig.look_up(twin, names))
        rig.manager.on_request_finished(twin)
        for number in range(30):
            busy.store_prompt(number, 4)
        busy.flush()
        assert rig.cache.stats().holds == 8

        if ending == "loaded":
            assert rig.load(context, names, [range(4)])
            assert rig.bytes_of(range(4)) == busy.bytes_of(range(4))
        elif ending == "scheduled":
            rig.manager.on_schedule_end(base.ScheduleEndContext([context.req_id], (), ()))
        elif ending == "aborted":
            rig.manager.on_request_finished(context)
        else:
            rig.manager.reset_cache()
        assert rig.cache.stats().holds == 0


@pytest.mark.parametrize("seed", range(5))
def test_with_no_store_every_hit_loads_and_prefixes_lose_their_tails(seed):
    draw, loaded = random.Random(seed), 0
    with Rig(ranks=2, host_budget=48 * PAGE, **LARGE) as rig:
        for _ in range(60):
            prompt, chunks = draw.randrange(8), draw.randint(1, 16)
            blocks = range(16 * prompt, 16 * prompt + chunks)
            context, names = rig.request(prompt, chunks)
            hits = rig.look_up(context, names)
            assert hits == sorted(hits, reverse=True)
            if count := sum(hits):
                assert rig.load(context, names[:count], [range(200, 200 + count)])
                assert rig.bytes_of(range(200, 200 + count)) == rig.bytes_of(blocks[:count])
            if names[count:]:
                rig.store(context, names[count:], [blocks[count:]])
            loaded += count
        assert loaded > 0
        assert rig.total("discards") > 0


def test_a_request_may_rule_a_tier_out(tmp_path):
    with Rig(tmp_path) as earlier:
        earlier.store_prompt("stored", 2)
    with Rig(tmp_path) as rig:
        rig.store_prompt("pinned", 2)
        pinned, nowhere = base.TierFilter((base.TierMatcher(base.Medium.CPU),)), base.TierFilter()
        assert [rig.prefix(p, 2, load_tier_filter=pinned) for p in ("stored", "pinned")] == [0, 2]
        assert rig.prefix("pinned", 2, load_tier_filter=nowhere) == 0


def test_what_is_under_way_when_the_weights_change_is_never_served(store):
    with Rig(store) as rig:
        rig.store_prompt("old", 2)
        context, names = rig.request("old", 2)
        assert all(rig.look_up(context, names))
        rig.workers[0].on_weights_changed()
        rig.store_prompt("unaware", 2)  # the scheduler hears of the change only afterwards
        rig.store_prompt("new", 2)
        assert not rig.load(context, names, [[8, 9]])
        assert [rig.prefix(prompt, 2) for prompt in ("old", "unaware", "new")] == [0, 0, 2]
    with Rig(store) as restarted:
        assert [restarted.prefix(prompt, 2) for prompt in ("old", "unaware", "new")] == [2, 0, 0]


def test_a_chunk_must_fit_pinned_memory():
    with pytest.raises(ValueError, match=r"takes 4194304 bytes.*host_budget"):
        Rig(host_budget="2MiB", chunk=16, **LARGE)
