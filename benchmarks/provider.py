"""The provider that every sender is timed against: Resend's send call, and SMTP.

It has a process to itself. Its own record is the judge, both of speed and of duplicates.
"""

import asyncio
import json
import subprocess
import sys
import time
import urllib.request
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import uvloop
from aiohttp import web

from benchmarks.harness import environment
from benchmarks.smtp_session import SmtpSession


class Record(NamedTuple):
    recipients: int
    duplicates: int  # Second copies that went out.
    replays: int  # Repeated calls that an idempotency key made harmless.
    seconds: float  # From the first call to the first that reached the last recipient.


class Provider(NamedTuple):
    url: str
    smtp_url: str

    def record(self) -> Record:
        with urllib.request.urlopen(f"{self.url}/record", timeout=30) as reply:
            return Record(*json.load(reply))


@contextmanager
def provider(latency: float) -> Iterator[Provider]:
    command = [sys.executable, "-m", "benchmarks.provider", str(latency)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment()) as server:
        try:
            yield Provider(*server.stdout.readline().split())
        finally:
            server.kill()


class _Server:
    def __init__(self, latency: float) -> None:
        self.latency = latency
        self.copies: Counter[str] = Counter()
        self.by_key: dict[str, str] = {}
        self.replays, self.first, self.last = 0, 0.0, 0.0

    async def handle(self, request: web.BaseRequest) -> web.Response:
        if request.path == "/record":
            duplicates = self.copies.total() - len(self.copies)
            seconds = self.last - self.first + self.latency
            return web.json_response([len(self.copies), duplicates, self.replays, seconds])
        if request.method == "GET":  # sendledger asks later what became of a message.
            return web.json_response({"id": request.url.name, "last_event": "delivered"})
        try:
            mail = json.loads(await request.read())
        except ConnectionResetError:  # The sender was killed in mid-call.
            return web.Response(status=400)
        id = self.take(mail["to"][0], request.headers.get("Idempotency-Key"))
        if self.latency:
            await asyncio.sleep(self.latency)
        return web.json_response({"id": id})

    def take(self, to: str, key: str | None = None) -> str:
        if key in self.by_key:
            self.replays += 1
            return self.by_key[key]
        self.first = self.first or time.perf_counter()
        if to not in self.copies:
            self.last = time.perf_counter()
        self.copies[to] += 1
        id = str(uuid.uuid4())
        if key:
            self.by_key[key] = id
        return id


async def _serve(latency: float) -> None:
    server = _Server(latency)
    runner = web.ServerRunner(web.Server(server.handle, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    smtp = await asyncio.get_running_loop().create_server(
        lambda: SmtpSession(server.take, latency), "127.0.0.1", 0, backlog=1024
    )
    http_port, smtp_port = runner.addresses[0][1], smtp.sockets[0].getsockname()[1]
    print(f"http://127.0.0.1:{http_port} smtp://127.0.0.1:{smtp_port}", flush=True)
    await asyncio.sleep(3600)


if __name__ == "__main__":
    uvloop.run(_serve(float(sys.argv[1])))
