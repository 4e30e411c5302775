# SPDX-License-Identifier: MIT
"""Each test lays out /proc and /sys as some system has them, in a private mount namespace."""

import subprocess
import sys

import pytest

MIB = 1 << 20
SYSTEM = 4096
PROGRAM = """
import subprocess, sys, vramp
for folder in ("sys", "proc"):
    subprocess.run(["mount", "--bind", f"{sys.argv[1]}/{folder}", f"/{folder}"], check=True)
print(vramp.available_memory())
"""


def v2(used, limit=None, high=None, cached=0):
    return {
        "memory.current": used * MIB,
        "memory.max": "max" if limit is None else limit * MIB,
        "memory.high": "max" if high is None else high * MIB,
        "memory.stat": f"inactive_file {cached * MIB // 2}\nactive_file {cached * MIB // 2}",
    }


def v1(used, limit=1 << 42, inherited=1 << 42):
    return {
        "memory.usage_in_bytes": used * MIB,
        "memory.limit_in_bytes": limit * MIB,
        "memory.stat": f"hierarchical_memory_limit {min(limit, inherited) * MIB}",
    }


UNIFIED = "/ /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw,nsdelegate"
LAYOUTS = {
    "no limit": ("0::/a", UNIFIED, {"a": v2(10)}, SYSTEM),
    "a job's step": ("0::/a/b", UNIFIED, {"a": v2(700, 1000), "a/b": v2(10, 900)}, 300),
    "memory.high": ("0::/a", UNIFIED, {"a": v2(100, 1000, high=500)}, 400),
    "past memory.high": ("0::/a", UNIFIED, {"a": v2(600, high=500)}, 0),
    "page cache": ("0::/a", UNIFIED, {"a": v2(900, 1000, cached=600)}, 700),
    "a cgroup namespace": ("0::/", UNIFIED, {"": v2(100, 300)}, 200),
    "an unlisted mount": ("0::/a", "/ /sys rw - sysfs sysfs rw", {"a": v2(100, 300)}, 200),
    "controllers mounted together": (
        "5:pids:/b\n4:cpu,memory:/a\n0::/",
        "/ /sys/fs/cgroup/cpu,memory rw - cgroup cgroup rw,cpu,memory",
        {"cpu,memory/a": v1(100, 350), "cpu,memory/b": v1(1, 2)},
        250,
    ),
    "a group inside a container with no namespace": (
        "4:memory:/pod\\x2d1/a",
        "/pod\\134x2d1 /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory",
        {"memory": v1(100, 1000), "memory/a": v1(50, 200)},
        150,
    ),
    "a limit above a container": (
        "4:memory:/pod/a",
        "/pod/a /sys/fs/cgroup/memory ro - cgroup cgroup rw,memory",
        {"memory": v1(100, inherited=600)},
        500,
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_it_is_the_least_that_any_enclosing_cgroup_has_left(tmp_path, layout):
    unshare = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"], capture_output=True).returncode:
        pytest.skip("no mount namespace can be made")
    membership, mount, groups, left = LAYOUTS[layout]
    files = {
        "proc/meminfo": f"MemFree: 1 kB\nMemAvailable:   {SYSTEM * 1024} kB",
        "proc/self/cgroup": membership,
        "proc/self/mountinfo": f"30 24 0:26 {mount}",
    }
    for group, figures in groups.items():
        files |= {f"sys/fs/cgroup/{group}/{name}": text for name, text in figures.items()}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    output = subprocess.check_output([*unshare, sys.executable, "-c", PROGRAM, tmp_path])
    assert int(output) == left * MIB
