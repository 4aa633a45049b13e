import uuid
from contextlib import ExitStack

import pytest

from tests.support.project import Project
from tests.support.vendors.resend import Resend


@pytest.fixture
def vendor():
    """A provider with idempotency keys, whose own record is the judge."""
    with Resend() as server:
        yield server


@pytest.fixture
def on_queue(tmp_path, vendor):
    """`on_queue(broker, database, …)` makes a project whose `[queue]` has these keys."""

    def make(broker, database, provider=None, **more):
        main = vendor.settings(**{"rate": "100000/second", "poll": False, **(provider or {})})
        queue = broker.settings(name=f"test-{uuid.uuid4().hex[:8]}", **more)
        delivery = {"lease": 1, "backoff": 0.2}
        return stack.enter_context(
            Project(tmp_path, database, providers={"main": main}, queue=queue, delivery=delivery)
        )

    with ExitStack() as stack:
        yield make
