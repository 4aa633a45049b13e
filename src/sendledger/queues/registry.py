"""From `[queue] type` to its class. A library is imported only if its queue is chosen."""

from importlib import import_module

from sendledger.core.text import suggestion
from sendledger.queues.base import AnyQueue

QUEUE_TYPES = {"celery": "CeleryQueue", "infrai": "InfraiQueue"}


def queue_for(kind: str) -> type[AnyQueue]:
    if kind not in QUEUE_TYPES:
        raise ValueError(f"{kind!r} is not a type of queue. {suggestion(kind, QUEUE_TYPES)}")
    found: type[AnyQueue] = getattr(import_module(f"sendledger.queues.{kind}"), QUEUE_TYPES[kind])
    return found
