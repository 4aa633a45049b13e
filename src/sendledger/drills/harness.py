"""What a step works with: a scratch deployment, a clock to move and a list of observations."""

import math
import secrets
from collections.abc import Iterable
from functools import cached_property
from typing import Any, Unpack

from sendledger.admin import history
from sendledger.admin.history import MessageHistory
from sendledger.app import SendLedger
from sendledger.core.clock import Clock
from sendledger.core.message import Email
from sendledger.core.setting_types import MAX_DURATION
from sendledger.core.text import count
from sendledger.delivery.draining import drain
from sendledger.delivery.options import Options
from sendledger.drills.provider import LocalProvider
from sendledger.drills.scratch import Workspace
from sendledger.ledger.messages.queries import Filter
from sendledger.settings import Settings, parse_settings
from sendledger.wiring import Wiring
from sendledger.workers import make_worker

TO = "drill@example.com"
OPERATOR = "drill"


class Failed(Exception):
    """What was observed breaks the promise."""


class Skipped(Exception):
    """The step cannot be run here. The text says how it could be."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Failed(otherwise)


def listed(values: Iterable[object]) -> str:
    return ", ".join(map(str, values)) or "none"


class Harness:
    def __init__(self, user_settings: Settings, workspace: Workspace, observed: list[str]) -> None:
        #: The user's settings. A scratch deployment gets only those that `values` copies.
        self.user_settings = user_settings
        self.folder = workspace.folder
        self.clock = Clock()
        self.provider = LocalProvider(self.clock)
        self.secret_key = secrets.token_urlsafe(32)
        #: Settings that the step adds, before it first uses `wiring`.
        self.more: dict[str, Any] = {}
        self.see = observed.append
        self._ledger = workspace.ledger
        self._wirings: list[Wiring] = []

    @property
    def values(self) -> dict[str, Any]:
        """The scratch deployment's settings, as values that JSON can represent."""
        return {
            **self._ledger,
            "database_timeout": self.user_settings.database_timeout,
            "delivery": self.user_settings.delivery.model_dump(),
            "sender": "sendledger drill <sender@example.com>",
            "secret_keys": [self.secret_key],
            "providers": {"local": self.provider.settings},
        }

    def another_process(self) -> Wiring:
        """Imitate a process that shares the ledger and clock, but no connection or memory."""
        values = self.values | {"retention": self.user_settings.retention} | self.more
        wiring = Wiring(parse_settings(values, self.folder), self.folder, clock=self.clock)
        wiring.enqueuer.check_workers_at = math.inf
        self._wirings.append(wiring)
        return wiring

    @cached_property
    def wiring(self) -> Wiring:
        wiring = self.another_process()
        wiring.context.database.open()
        return wiring

    @cached_property
    def mail(self) -> SendLedger:
        return SendLedger(self.wiring)

    @property
    def now(self) -> float:
        with self.wiring.context.database.read() as tx:
            return tx.now

    def enqueue(self, to: str = TO, **options: Unpack[Options]) -> str:
        email = Email(to=to, subject="A drill", text="This is a drill.")
        return self.mail.enqueue(email, key=f"drill/{to}", **options).id

    async def work(self) -> None:
        """Run a worker until nothing is due."""
        await drain(make_worker(self.wiring), 0)

    async def work_through_waits(self) -> None:
        """Also move the clock to each time that the ledger is waiting for."""
        await drain(make_worker(self.wiring), MAX_DURATION, self.clock.advance)

    def history(self, id: str) -> MessageHistory:
        found = history.trace(self.wiring.context.database, id)
        require(found, f"The ledger has no message {id}.")
        return found[0]

    def dead_letters(self) -> dict[str, MessageHistory]:
        found = history.dead_letters(self.wiring.context.database, Filter())
        return {each.message.id: each for each in found}

    def see_provider(self) -> None:
        calls, mails = self.provider.calls, self.provider.mails
        ids = f": {listed(mails)}" if mails else ""
        self.see(f"The provider got {count(len(calls), 'call')} and sent {len(mails)}{ids}.")

    def require_one_call(self) -> None:
        """Counts calls, since the provider's idempotency keys would hide a second one."""
        self.see_provider()
        require(len(self.provider.calls) == 1, "The provider should have been called once.")

    def require_sent(self, id: str) -> None:
        """Require that the provider sent the message once, and that the ledger agrees."""
        copies = [each for each, mail in self.provider.mails.items() if mail.message_id == id]
        require(len(copies) == 1, f"The provider sent message {id} {count(len(copies), 'time')}.")
        message = self.history(id).message
        require(
            (message.state, message.provider_id) == ("sent", copies[0]),
            f"The provider sent {copies[0]}, but the ledger has message {id} as {message.state}, "
            f"with provider id {message.provider_id}.",
        )

    def close(self) -> None:
        for wiring in self._wirings:
            wiring.context.database.close()
