# SPDX-License-Identifier: MIT
"""A schedule in the fake driver's graphs, which replay in a hostile order."""

from support import on_fake_cuda

GRAPHS = """
import random
import pytest
from vramp.schedule import Input, Schedule

SIZE, COUNT, pointer, size = 256 << 10, 12, ctypes.c_void_p, ctypes.c_size_t
pages = [Input(key, f"page {key}", SIZE) for key in range(COUNT)]
contents = [random.Random(key).randbytes(SIZE) for key in range(COUNT)]
for key, content in enumerate(contents):
    cache.define(key, content)
steps = [[page] for page in pages[:-2]] + [pages[-2:]]
schedule = Schedule(cache, steps, 5 * SIZE)
schedule.pin()
seen = pointer()
assert not cuda.cuMemHostAlloc(ctypes.byref(seen), size(2 * COUNT * SIZE), 0)

def capture(keys):
    graph, executable = pointer(), pointer()
    assert not cuda.cuStreamBeginCapture_v2(stream, 0)
    for index, key in enumerate(keys):
        (address,) = schedule.read([key], stream.value)[1]
        target = pointer(seen.value + index * SIZE)
        assert not cuda.cuMemcpyDtoHAsync_v2(target, pointer(address), size(SIZE), stream)
    uploaded = schedule.end_capture()
    assert not cuda.cuStreamEndCapture(stream, ctypes.byref(graph))
    assert not cuda.cuGraphInstantiateWithFlags(ctypes.byref(executable), graph, size(0))
    return keys, executable, uploaded

def check(keys, executable, _):
    ctypes.memset(seen, 0, len(keys) * SIZE)
    assert not cuda.cuGraphLaunch(executable, stream)
    assert not cuda.cuStreamSynchronize(stream)
    assert ctypes.string_at(seen, len(keys) * SIZE) == b"".join(contents[key] for key in keys)
"""


def test_graphs_of_any_order_replay_right_in_any_order():
    on_fake_cuda(f"""{GRAPHS}
draw = random.Random(0)
graphs = [capture(range(COUNT)), capture(range(5, COUNT)), capture(range(5))]
assert graphs[0][2] == graphs[1][2] + graphs[2][2] == sum(schedule.streamed.values()) >= 7 * SIZE
graphs += [capture(draw.choices(range(COUNT), k=draw.randint(1, 2 * COUNT))) for _ in range(8)]
for graph in draw.sample(3 * graphs, 3 * len(graphs)):
    check(*graph)

before = cache.stats().bytes_uploaded
schedule.count_launch(graphs[0][2])
assert cache.stats().bytes_uploaded == before + graphs[0][2]
schedule.close()
assert cache.stats().host_pinned_bytes == cache.stats().device_pinned_bytes == 0
""")


def test_a_read_that_could_see_other_bytes_is_refused():
    on_fake_cuda(f"""{GRAPHS}
first, second = sorted(schedule.streamed)[:2]
assert not cuda.cuStreamBeginCapture_v2(stream, 0)
with pytest.raises(PermissionError, match="read these together"):
    schedule.read([first, second], stream.value)
reading = schedule.read([first], stream.value)
with pytest.raises(PermissionError, match="read these together"):
    schedule.read([second], stream.value)
del reading
with pytest.raises(PermissionError, match="only one stream"):
    schedule.read([second], 0)
assert schedule.end_capture() == SIZE
assert not cuda.cuStreamEndCapture(stream, ctypes.byref(pointer()))
check(*capture(range(COUNT)))
""")
