"""PgQueuer on an asyncpg pool and uvloop, with its default, durable tables, sending by aiohttp.

Its session limits the calls in flight. Like sendledger, it takes only the jobs that it can start;
with `taken=AHEAD` it holds four times that, which is faster and leaves more to repeat.
"""

import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Queries

from benchmarks.harness import ledger
from benchmarks.race import IN_FLIGHT, mail_to

AHEAD = 4 * IN_FLIGHT

WORKER = """
from datetime import timedelta

import aiohttp
import asyncpg
import uvloop
from pgqueuer import AsyncpgPoolDriver, Queries, QueueManager


async def main():
    connector = aiohttp.TCPConnector(limit={in_flight})
    async with (
        asyncpg.create_pool({database!r}) as pool,
        aiohttp.ClientSession({url!r}, connector=connector, raise_for_status=True) as session,
    ):
        manager = QueueManager(Queries(AsyncpgPoolDriver(pool)))

        @manager.entrypoint("send")
        async def send(job):
            headers = {{"Content-Type": "application/json"}}
            async with session.post("/emails", data=job.payload, headers=headers) as reply:
                await reply.json()

        lease = timedelta(seconds={lease})
        await manager.run(
            batch_size={batch},
            max_concurrent_tasks={taken},
            heartbeat_timeout=lease,
            dequeue_timeout=lease,
        )


uvloop.run(main())
"""


@contextmanager
def pgqueuer(
    folder: Path, url: str, addresses: Sequence[str], *, lease: float = 30, taken: int = IN_FLIGHT
) -> Iterator[Sequence[str]]:
    with ledger("PostgreSQL", folder) as database:
        uvloop.run(enqueue(database, addresses))
        sizes = {"in_flight": IN_FLIGHT, "batch": min(IN_FLIGHT, taken // 2), "taken": taken}
        worker = WORKER.format(database=database, url=url, lease=lease, **sizes)
        (folder / "worker.py").write_text(worker)
        yield [sys.executable, "worker.py"]


async def enqueue(database: str, addresses: Sequence[str]) -> None:
    connection = await asyncpg.connect(database)
    queries = Queries(AsyncpgDriver(connection))
    await queries.install()
    payloads = [json.dumps(mail_to(address)).encode() for address in addresses]
    await queries.enqueue(["send"] * len(payloads), payloads, [0] * len(payloads))
    await connection.close()
