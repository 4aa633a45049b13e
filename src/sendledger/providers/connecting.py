"""How every outgoing HTTP call connects: directly, or through the proxy in `HTTPS_PROXY`."""

import asyncio
import socket
import ssl
import time
from base64 import b64encode
from functools import cache
from typing import Any

import aiohappyeyeballs
from yarl import URL

from sendledger.providers.http_connection import Connection, NoReply
from sendledger.proxies import ProxyFailed, proxy_for

_ADDRESSES_LAST = 10  # Seconds. A hundred connections that open together share one look-up.


class Connector:
    """Opens connections to one origin. Whatever it raises, no request has been written."""

    def __init__(self, origin: str) -> None:
        self._url = URL(origin)
        self._looking_up: asyncio.Task[Any] | None = None
        self._looked_up_at = 0.0

    async def connect(self) -> Connection:
        if not (proxy := proxy_for(self._url)):
            return await self._open(self._url)
        try:
            connection = await self._open(proxy)
            try:
                await self._tunnel(connection, proxy)
            except BaseException:
                connection.close()
                raise
        except (ssl.SSLCertVerificationError, ProxyFailed):
            raise
        except (OSError, NoReply) as error:
            raise _no_tunnel(type(error).__name__) from None
        return connection

    async def _open(self, url: URL) -> Connection:
        sock = await aiohappyeyeballs.start_connection(
            await self._addresses(url), happy_eyeballs_delay=0.25
        )
        tls: dict[str, Any] = {}
        if url.scheme == "https":
            tls = {"ssl": tls_context(), "server_hostname": _server_name(url)}
        try:
            made = await asyncio.get_running_loop().create_connection(Connection, sock=sock, **tls)
        except BaseException:
            sock.close()
            raise
        return made[1]

    async def _addresses(self, url: URL) -> Any:
        task, now = self._looking_up, time.monotonic()
        is_old = now > self._looked_up_at + _ADDRESSES_LAST
        if not task or (task.done() and (is_old or task.cancelled() or task.exception())):
            loop = asyncio.get_running_loop()
            task = loop.create_task(
                loop.getaddrinfo(url.raw_host, url.port, type=socket.SOCK_STREAM)
            )
            # All who waited for a failure may have given up, and asyncio would log it.
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
            self._looking_up, self._looked_up_at = task, now
        return await asyncio.shield(task)

    async def _tunnel(self, connection: Connection, proxy: URL) -> None:
        target = f"{self._url.host_subcomponent}:{self._url.port}"
        login = f"Proxy-Authorization: {basic}\r\n" if (basic := login_in(proxy)) else ""
        head = f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{login}\r\n"
        status, _, _ = await connection.request("CONNECT", head.encode(), None)
        if status != 200 or not connection.is_open:
            raise _no_tunnel(f"HTTP {status}")
        secured = await asyncio.get_running_loop().start_tls(
            connection.transport, connection, tls_context(), server_hostname=_server_name(self._url)
        )
        if not secured:
            raise _no_tunnel("it hung up")
        connection.tunnel_through(secured)


def _no_tunnel(cause: str) -> ProxyFailed:
    return ProxyFailed(f"the proxy in HTTPS_PROXY opened no tunnel ({cause})")


def _server_name(url: URL) -> str:
    return (url.raw_host or "").rstrip(".")


@cache
def tls_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.set_alpn_protocols(["http/1.1"])
    return context


def login_in(url: URL) -> str | None:
    """The URL's user and password, as the value of an authorization header."""
    if url.user is None and url.password is None:
        return None
    return "Basic " + b64encode(f"{url.user or ''}:{url.password or ''}".encode()).decode()
