"""A bucket and the proxy variables. The bucket and the proxy are both on loopback."""

import socketserver
import threading
from contextlib import contextmanager

import pytest

from sendledger import proxies
from sendledger.content.store import Store, StoreSettings
from sendledger.content.store_proxy import proxy_options
from sendledger.core.errors import ContentUnavailable

PASSWORD = "proxy-password"


@contextmanager
def refusing():
    """A server that keeps the start of what each client says, and answers 403."""

    def serve(client, *_):
        server.heard.append(client.recv(65536))
        client.sendall(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")

    with socketserver.TCPServer(("127.0.0.1", 0), serve) as server:
        server.heard, server.address = [], f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def bucket():
    with refusing() as server:
        yield server


@pytest.fixture
def proxy(monkeypatch):
    with refusing() as server:
        for name in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://user:{PASSWORD}@{server.address}")
        yield server


@pytest.fixture
def remote(monkeypatch):
    """Let loopback count as any other host."""
    monkeypatch.setattr(proxies, "is_loopback", lambda _: False)


def failure(endpoint):
    keys = {"access_key_id": "testing", "secret_access_key": "a-dummy-secret"}
    with pytest.raises(ContentUnavailable) as raised:
        Store(StoreSettings(url="s3://mail", endpoint=endpoint, **keys)).get("name", b"")
    assert PASSWORD not in str(raised.value)
    return str(raised.value)


@pytest.mark.parametrize(("scheme", "start"), [("http", b"GET /mail/name "), ("https", b"\x16")])
def test_a_bucket_on_loopback_is_called_directly(bucket, proxy, scheme, start):
    failure(f"{scheme}://{bucket.address}")
    assert not proxy.heard
    assert bucket.heard[0].startswith(start)


def test_a_remote_bucket_takes_the_proxy_only_for_https(bucket, proxy, remote, monkeypatch):
    failure(f"https://{bucket.address}")
    assert proxy.heard.pop().startswith(f"CONNECT {bucket.address} ".encode())
    assert not bucket.heard
    failure(f"http://{bucket.address}")
    monkeypatch.setenv("NO_PROXY", bucket.address)
    failure(f"https://{bucket.address}")
    assert (len(bucket.heard), proxy.heard) == (2, [])


def test_a_proxy_that_cannot_be_used_is_named_and_not_passed_by(bucket, proxy, remote, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"socks5://user:{PASSWORD}@{proxy.address}")
    assert "HTTPS_PROXY must look like" in failure(f"https://{bucket.address}")
    assert not bucket.heard and not proxy.heard


def test_the_endpoint_that_obstore_prefers_decides(bucket, proxy, remote, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"https://{bucket.address}")
    failure(f"http://{bucket.address}")
    assert proxy.heard[0].startswith(b"CONNECT ") and not bucket.heard


def test_an_exempt_bucket_leaves_the_proxy_to_the_token_service(bucket, proxy, monkeypatch):
    monkeypatch.setenv("AWS_WEB_IDENTITY_TOKEN_FILE", "token")
    options = proxy_options(f"http://{bucket.address}", None)
    assert proxy.address in options["proxy_url"]
    assert options["proxy_excludes"] == "127.0.0.1,169.254.0.0/16,fd00:ec2::/32"
    failure(f"http://{bucket.address}")  # With its own keys, so it asks for no role's.
    assert bucket.heard and not proxy.heard
