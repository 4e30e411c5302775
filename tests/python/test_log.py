# SPDX-License-Identifier: MIT
"""The library's messages in `logging`."""

import pytest

from support import fake_cuda, python, run

LOGGING = """
import logging, os, sys, threading, vramp
logging.basicConfig(level="INFO", stream=sys.stdout, format="%(name)s %(levelname)s %(message)s")
"""
# The callback as the library calls it. PYFUNCTYPE keeps the GIL, so nothing is delivered meanwhile.
CALLBACK = """
import ctypes
log = ctypes.PYFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_char_p)(
    vramp._native.log_function()
)
"""


def test_a_machine_with_no_gpu_gets_the_host_and_is_told_so():
    code = LOGGING + "print(vramp.Device().name)"
    told, name = python(code, **fake_cuda(FAKE_CUDA_FAIL="cuInit:0:100")).splitlines()
    assert told.startswith("vramp INFO using host")
    assert name == "host"


@pytest.mark.parametrize("fault", ["cuInit:0:803", "cuDevicePrimaryCtxRetain:0:2"])
def test_a_gpu_that_fails_is_an_error(fault):
    code = "import vramp\ntry: vramp.Cache(budget='4M')\nexcept OSError as error: print(error)"
    assert fault.partition(":")[0] in run(code, **fake_cuda(FAKE_CUDA_FAIL=fault)).stdout


def test_a_fallback_is_a_warning_on_stderr_by_default():
    code = "import vramp; vramp.Cache('cuda', '4M')"
    assert "plain allocations" in run(code, **fake_cuda(FAKE_CUDA="no_vmm=2")).stderr


def test_a_message_from_the_librarys_thread_arrives_unasked_and_its_handler_may_use_the_cache(
    tmp_path,
):
    code = f"""
import logging, os, queue, resource, vramp
heard = queue.Queue()
class Handler(logging.Handler):
    def emit(self, record):
        heard.put((record.levelname, record.getMessage(), cache.stats().pages))
def listen():
    global cache
    store = {str(tmp_path)!r} + f"/{{os.getpid()}}"
    cache = vramp.Cache("host", 0, host_budget="8M", store=store, store_namespace="n")
    logging.getLogger("vramp").handlers = [Handler(logging.WARNING)]
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 16, limit[1]))
    ticket = cache.put({{"a": bytes(1 << 20)}})
    while "File too large" not in (message := heard.get(timeout=60))[1]:
        pass
    resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    print(message[0], message[2], flush=True)
    logging.getLogger("vramp").handlers = [logging.NullHandler()]
listen()
if not os.fork():
    listen()
else:
    assert os.wait()[1] == 0
"""
    assert python(code, PYTHONWARNINGS="ignore::DeprecationWarning") == "ERROR 1\n" * 2


def test_a_flood_keeps_its_order_and_counts_what_it_drops():
    code = "for n in range(5000): log(None, 1 + n % 3, b'%d \\xff 100%%' % n)"
    *lines, last = python(LOGGING + CALLBACK + code).splitlines()
    levels = ["ERROR", "WARNING", "INFO"]
    assert lines == [f"vramp {levels[n % 3]} {n} \\xff 100%" for n in range(len(lines))]
    assert last.startswith(f"vramp WARNING {5000 - len(lines)} messages were dropped")


def test_a_forked_child_does_not_repeat_its_parents_messages():
    code = "log(None, 2, b'once')\nif os.fork(): os.wait()"
    assert python(LOGGING + CALLBACK + code) == "vramp WARNING once\n"
