"""Outgoing calls and HTTPS_PROXY, against a proxy on loopback."""

import asyncio
import socket
import ssl
from base64 import b64encode
from types import SimpleNamespace

import pytest
import trustme

from sendledger.account_mail import accounts
from sendledger.core.outcome import AccountProblem, Temporary, Unknown
from sendledger.monitoring import notices
from sendledger.providers import connecting, oauth
from sendledger.providers.http_client import HttpClient, Request
from sendledger.providers.ses.adapter import SesProvider
from sendledger.providers.ses.settings import SesSettings
from sendledger.proxies import proxy_for
from sendledger.reports.summaries import endpoint
from sendledger.reports.summaries.settings import SummarySettings

HOST = "api.example.com"
URL = f"https://{HOST}"
PASSWORD = "proxy-password"
OPEN = b"HTTP/1.1 200 Connection established\r\n\r\n"
BODY = b'{"accounts": [], "access_token": "t", "choices": [{"message": {"content": "Hi"}}]}'
OK = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%b" % (len(BODY), BODY)


class Proxy:
    """Answers CONNECT with `greeting`. Inside a tunnel it plays the vendor, and answers `reply`."""

    def __init__(self, context):
        self.context, self.greeting, self.reply = context, OPEN, OK
        self.tunnels, self.requests = [], []

    async def serve(self, reader, writer):
        try:
            self.tunnels.append((await reader.readuntil(b"\r\n\r\n")).decode())
            if self.greeting is None:
                await reader.read()
                return
            writer.write(self.greeting)
            if self.greeting is OPEN:
                await writer.start_tls(self.context)
                self.requests.append((await reader.readuntil(b"\r\n\r\n")).decode())
                writer.write(self.reply)
                if self.reply:
                    await reader.read()
        except (OSError, asyncio.IncompleteReadError):
            pass
        finally:
            writer.close()


@pytest.fixture
async def proxy(monkeypatch):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(HOST).configure_cert(context)
    authority.configure_trust(trusting := ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    monkeypatch.setattr(connecting, "tls_context", lambda: trusting)

    def no_dns(host, port, *args, **kwargs):
        assert host == "127.0.0.1", f"The call went past the proxy, to {host}."
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (host, port))]

    proxy = Proxy(context)
    async with await asyncio.start_server(proxy.serve, "127.0.0.1", 0) as proxy.server:
        port = proxy.server.sockets[0].getsockname()[1]
        monkeypatch.setenv("HTTPS_PROXY", f"http://user:{PASSWORD}@127.0.0.1:{port}")
        monkeypatch.setattr(socket, "getaddrinfo", no_dns)
        yield proxy


async def call(url=URL, timeout=60):
    client = HttpClient(url, timeout)
    try:
        return await client.call(Request("POST", "/send", {"Authorization": "Bearer key"}, b"{}"))
    finally:
        await client.close()


async def test_the_proxy_gets_its_login_and_the_vendor_its_key(proxy):
    assert (await call()).ok
    [tunnel], [request] = proxy.tunnels, proxy.requests
    login = b64encode(f"user:{PASSWORD}".encode()).decode()
    assert tunnel.startswith(f"CONNECT {HOST}:443 ")
    assert login in tunnel and login not in request
    assert "Bearer key" in request and "Bearer key" not in tunnel


@pytest.mark.parametrize(
    "greeting",
    [
        b"HTTP/1.1 407 Proxy Authentication Required\r\n\r\n",
        b"HTTP/1.1 502 Bad Gateway\r\n\r\n",
        b"Not HTTP\r\n\r\n",
        b"HTTP/1.1 200 and then it hangs up\r\n\r\n",
        b"",
        None,
        "down",
    ],
    ids=["407", "502", "garbage", "no handshake", "hangs up", "silent", "down"],
)
async def test_a_failure_before_the_tunnel_is_open_is_temporary(proxy, greeting):
    proxy.greeting = greeting
    if greeting == "down":
        proxy.server.close()
    outcome = await call(timeout=1 if greeting is None else 60)
    assert (type(outcome), outcome.reason) == (Temporary, "unreachable")
    assert PASSWORD not in outcome.detail
    assert greeting is None or "HTTPS_PROXY" in outcome.detail


async def test_a_tunnel_lost_after_the_request_is_doubt(proxy):
    proxy.reply = b""
    assert isinstance(await call(), Unknown)
    assert len(proxy.requests) == 1


async def test_the_vendors_certificate_is_checked_through_the_tunnel(proxy):
    outcome = await call("https://other.example.com")
    assert (type(outcome), outcome.reason) == (AccountProblem, "bad_certificate")
    assert not proxy.requests


async def test_a_proxy_that_cannot_be_used_is_named_and_not_passed_by(proxy, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"socks5://user:{PASSWORD}@127.0.0.1:1")
    outcome = await call()
    assert isinstance(outcome, Temporary)
    assert "HTTPS_PROXY must look like" in outcome.detail and PASSWORD not in outcome.detail


async def test_every_other_call_takes_the_proxy_too(proxy):
    summary = SummarySettings(url=URL, model="m", prompt="p")
    prompt = SimpleNamespace(instructions="", message="")
    assert (await asyncio.to_thread(endpoint.ask, summary, summary, prompt)).text == "Hi"

    hook = SimpleNamespace(url=URL, secret="secret")
    assert await notices.Caller._send(hook, b"{}") is None

    look_up = accounts.HttpAccountSettings(url=URL, secret="s" * 32)
    assert await accounts._call_back(look_up, "noor@example.com") == []

    tokens = oauth.Tokens(
        oauth.OAuthSettings(token_url=URL, client_id="i", client_secret="s", scope="m"), 60
    )
    assert await tokens.get() == "t"

    ses = SesProvider("ses", SesSettings(type="ses", region="eu-west-1"))
    assert await ses._fetch(HOST, "/certificate.pem") == BODY
    await ses.close()
    assert len(proxy.requests) == 5


@pytest.mark.parametrize(
    ("url", "no_proxy", "proxied"),
    [
        (URL, "", True),
        (URL, "ample.com, example.com:8443", True),
        (URL, "example.org, .example.com", False),
        (URL, f"{HOST}:443", False),
        (URL, "*", False),
        (f"http://{HOST}", "", False),
        ("https://localhost:8443", "", False),
        ("https://[::1]", "", False),
    ],
)
def test_which_calls_take_the_proxy(monkeypatch, url, no_proxy, proxied):
    monkeypatch.setenv("https_proxy", "127.0.0.1:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert str(proxy_for(url)) == ("http://127.0.0.1:3128" if proxied else "None")
