"""Celery on Redis, one task for each mail: late acks, and the gevent pool for work that waits.

Results, gossip and heartbeats are off. The prefetch is the default, since more is slower here.
Redis keeps an append-only file and syncs it each second, as its docs suggest. The others sync each
commit, so this favours Celery.
"""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from celery import Celery
from redis import Redis as Client

from benchmarks.race import IN_FLIGHT, mail_to
from tests.support.brokers import Redis

TASKS = """
import requests
from celery import Celery

app = Celery("tasks", broker={broker!r})
app.conf.broker_transport_options = {transport!r}
session = requests.Session()
session.trust_env = False
session.mount("http://", requests.adapters.HTTPAdapter(pool_maxsize={in_flight}))


@app.task(acks_late=True, ignore_result=True, autoretry_for=(requests.RequestException,))
def send(mail):
    session.post({url!r} + "/emails", json=mail, timeout=20).raise_for_status()
"""


@contextmanager
def celery(
    folder: Path, url: str, addresses: Sequence[str], *, lease: int | None = None
) -> Iterator[Sequence[str]]:
    transport = {"max_connections": 2 * IN_FLIGHT}
    if lease:
        transport |= dict.fromkeys(("visibility_timeout", "unacked_mutex_expire"), lease)
        # With gevent, a dead worker's tasks are restored only when a wait of 2 s brings no reply.
        transport |= {"unacked_restore_throttle": 1, "polling_interval": 5}
    with Redis() as redis:
        with Client.from_url(redis.url) as client:
            client.config_set("appendonly", "yes", "appendfsync", "everysec")
        tasks = TASKS.format(broker=redis.url, url=url, in_flight=IN_FLIGHT, transport=transport)
        (folder / "tasks.py").write_text(tasks)
        with Celery(broker=redis.url, set_as_current=False) as app:
            for address in addresses:
                app.send_task("tasks.send", [mail_to(address)], ignore_result=True)
        options = f"-P gevent -c {IN_FLIGHT} --without-mingle --without-gossip --without-heartbeat"
        yield [sys.executable, "-m", "celery", "-A", "tasks", "worker", *options.split()]
