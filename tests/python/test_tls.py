# SPDX-License-Identifier: MIT
"""A wheel brings its own OpenSSL, which must work beside Python's."""

import contextlib
import errno
import shutil
import socket
import ssl
import subprocess
import sys
import time

import pytest

import vramp

pytestmark = pytest.mark.skipif(
    not (shutil.which("redis-server") and shutil.which("openssl")),
    reason="needs redis-server and openssl",
)


@pytest.fixture
def server(tmp_path):
    """Gives the URL of a server with TLS, and its certificate."""
    certificate, key = tmp_path / "certificate", tmp_path / "key"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test"
    names = "subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [*request.split(), "-addext", names, "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = f"redis-server --bind 127.0.0.1 --port 0 --tls-port {port} --tls-auth-clients no"
    files = ["--tls-cert-file", certificate, "--tls-key-file", key, "--dir", tmp_path]
    context = ssl.create_default_context(cafile=certificate)
    with subprocess.Popen([*command.split(), *files], stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with (
                    contextlib.suppress(ConnectionError),
                    socket.create_connection(("127.0.0.1", port), timeout=60) as link,
                    context.wrap_socket(link, server_hostname="127.0.0.1"),
                ):
                    break
                time.sleep(0.02)
            yield f"rediss://127.0.0.1:{port}", certificate
        finally:
            process.kill()


def test_pages_pass_between_processes(server):
    url, certificate = server
    store = f"{url}?ssl_ca_certs={certificate}"
    # It exits with its cache open, and puts under way.
    writer = f"""
import ctypes, vramp
cache = vramp.Cache("host", 0, store={store!r}, store_namespace="n")
cache.put({{1: b"page" * 9999}}, discardable=True).wait()
cache.put(dict.fromkeys(range(2, 20), bytes(1 << 20)), discardable=True)
ctypes.CDLL(None).exit(0)
"""
    subprocess.run([sys.executable, "-c", writer], check=True, timeout=60)
    page = bytearray(4 * 9999)
    with vramp.Cache("host", 0, store=store, store_namespace="n") as cache:
        cache.get({1: page}).wait()
    assert page == b"page" * 9999


def test_an_unknown_authority_is_refused(server):
    with pytest.raises(OSError, match="not trusted") as failure:
        vramp.Cache("host", 0, store=server[0], store_namespace="n")
    assert failure.value.errno == errno.EACCES
