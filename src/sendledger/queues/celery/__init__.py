"""Celery, on Redis or RabbitMQ. Celery itself is imported only to publish or consume."""

from sendledger.queues.celery.queue import CeleryQueue

__all__ = ["CeleryQueue"]
