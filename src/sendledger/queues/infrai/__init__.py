"""Infrai's managed queue, pulled from or pushing to us."""

from sendledger.queues.infrai.queue import InfraiQueue

__all__ = ["InfraiQueue"]
