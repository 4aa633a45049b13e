"""An adapter of a user's own, which can do everything, and a ledger wired to several of them."""

import asyncio
import json

from sendledger import Evidence, SendLedger, WebhookRefused
from sendledger.admin import history
from sendledger.core.clock import Clock
from sendledger.delivery.draining import drain, spare_first_turns
from sendledger.settings import parse_settings
from sendledger.testing import ScriptedProvider
from sendledger.wiring import Wiring
from sendledger.workers import make_worker
from tests.support.messages import SECRET


class Talkative(ScriptedProvider):
    can_poll = True
    has_webhooks = True

    def __init__(self, name, settings):
        super().__init__(name, settings)
        self.polled, self.statuses = [], []

    async def poll(self, message):
        self.polled.append(message.provider_id)
        return self.statuses.pop(0) if self.statuses else [Evidence(raw="sent", status="pending")]

    async def read_webhook(self, webhook):
        if webhook.headers.get("authorization") != "genuine":
            raise WebhookRefused("Not signed.")
        return [Evidence(**each) for each in json.loads(webhook.body)]


TALKATIVE = f"{__name__}:Talkative"


class Deployment(SendLedger):
    """Uses the providers that its settings name, on a clock that can be moved."""

    def __init__(self, folder, **settings):
        settings = {"sender": "reports@example.com", "secret_keys": [SECRET], **settings}
        self.clock = Clock()
        super().__init__(Wiring(parse_settings(settings, folder), folder, clock=self.clock))
        self.context = self._wiring.context
        self.providers = self.context.providers

    def drain(self, skip_waits=False):
        waits = (1e6, self.clock.advance) if skip_waits else (0,)
        worker = make_worker(self._wiring)
        spare_first_turns(worker)
        return asyncio.run(drain(worker, *waits))

    def trace(self, term):
        return history.trace(self._database, term)[0].as_json()
