"""Celery on Redis, one task for each mail: late acks, and the gevent pool for work that waits."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from celery import Celery

from benchmarks.race import IN_FLIGHT, mail_to
from tests.support.brokers import Redis

TASKS = """
import requests
from celery import Celery

app = Celery("tasks", broker={broker!r})
app.conf.broker_transport_options = {{"max_connections": 2 * {in_flight}}}
session = requests.Session()
session.trust_env = False
session.mount("http://", requests.adapters.HTTPAdapter(pool_maxsize={in_flight}))


@app.task(acks_late=True, ignore_result=True, autoretry_for=(requests.RequestException,))
def send(mail):
    session.post({url!r} + "/emails", json=mail, timeout=20).raise_for_status()
"""


@contextmanager
def celery(folder: Path, url: str, addresses: Sequence[str]) -> Iterator[Sequence[str]]:
    with Redis() as redis:
        tasks = TASKS.format(broker=redis.url, url=url, in_flight=IN_FLIGHT)
        (folder / "tasks.py").write_text(tasks)
        with Celery(broker=redis.url, set_as_current=False) as app:
            for address in addresses:
                app.send_task("tasks.send", [mail_to(address)], ignore_result=True)
        options = f"-P gevent -c {IN_FLIGHT} --without-mingle --without-gossip --without-heartbeat"
        yield [sys.executable, "-m", "celery", "-A", "tasks", "worker", *options.split()]
