"""Making a call to Infrai: one idempotency key, a time limit and a few retries."""

import asyncio
import random
import re
import time
import uuid
from collections.abc import Sequence
from typing import Any

from sendledger.core.errors import QueueUnavailable
from sendledger.core.fields import HOUR
from sendledger.core.outcome import AccountProblem, NoAnswer, RateLimited
from sendledger.core.text import one_line
from sendledger.providers.http_client import HttpClient, Reply, Request
from sendledger.providers.infrai import api
from sendledger.queues.infrai.calls import Call
from sendledger.queues.infrai.settings import InfraiQueueSettings

TIMEOUT = 10
TRIES = 4
FIRST_BACKOFF = 0.2
#: A longer `Retry-After` fails calls at once until it is over, so that no caller hangs.
MAX_WAIT = 15
CHECK_ACCOUNT = "Check the queue's `api_key` (or INFRAI_API_KEY), its scopes and the account."

# Infrai's codes for these two are not published, so a code is judged by its words.
_MISSING = re.compile(r"NOT_FOUND|NOT_EXIST|NO_SUCH")
_EXISTS = re.compile(r"EXISTS|DUPLICATE")


class Missing(QueueUnavailable):
    """The queue, or the entry, is not there."""


class Exists(QueueUnavailable):
    """It has been made already."""


class Client:
    def __init__(self, settings: InfraiQueueSettings, secrets: Sequence[str]) -> None:
        self._api_key = settings.api_key
        self._secrets = [settings.api_key.get_secret_value(), *secrets]
        self._http = HttpClient(settings.url or api.VENDOR_URL, TIMEOUT)
        self._quiet_until = 0.0  # A rate limit is the account's, so every call waits it out.

    async def post(self, call: Call, key: str | None = None) -> Any:
        """The reply's data. Without a `key` the call gets a new one, which its retries share."""
        request = api.post(self._api_key, call.path, call.body, key or uuid.uuid4().hex)
        tries = 0
        while True:
            await self._wait_for_turn()
            reply = await self.ask(request)
            if isinstance(reply, Reply) and api.succeeded(reply):
                return api.data_of(reply)
            self._note_wait(reply)
            tries += 1
            if tries == TRIES or not _may_pass(reply):
                raise self._error(call, reply)
            await asyncio.sleep(FIRST_BACKOFF * 2**tries * random.uniform(0.25, 0.5))

    async def ask(self, request: Request) -> Reply | NoAnswer:
        try:
            async with asyncio.timeout(TIMEOUT):
                return await self._http.ask(request)
        except TimeoutError:
            return NoAnswer(f"{self._http.origin} did not answer in {TIMEOUT} s")

    def describe(self, reply: Reply | NoAnswer) -> str:
        """Without our secrets, which an error may quote back."""
        text = api.describe(reply) if isinstance(reply, Reply) else reply.detail
        for secret in self._secrets:
            text = text.replace(secret, "[hidden]")
        return one_line(text)[:300].rstrip(".")

    async def close(self) -> None:
        await self._http.close()

    async def _wait_for_turn(self) -> None:
        give_up_at = time.monotonic() + MAX_WAIT
        while (wait := self._quiet_until - time.monotonic()) > 0:
            if self._quiet_until > give_up_at:
                raise QueueUnavailable(f"Infrai asked for no calls in the next {wait:.0f} s.")
            await asyncio.sleep(wait)

    def _note_wait(self, reply: Reply | NoAnswer) -> None:
        if isinstance(reply, Reply):
            outcome = api.failure(reply)
            wait = outcome.retry_after if isinstance(outcome, RateLimited) else reply.retry_after
            if wait and wait > 0:
                self._quiet_until = max(self._quiet_until, time.monotonic() + min(wait, HOUR))

    def _error(self, call: Call, reply: Reply | NoAnswer) -> QueueUnavailable:
        text = f"Infrai did not take {call.path}: {self.describe(reply)}."
        if isinstance(reply, NoAnswer):
            return QueueUnavailable(f"{text} Check the queue's `url` and the network.")
        code = api.text_in(reply.json.get("error"), "code") or ""
        if reply.status == 404 or _MISSING.search(code):
            return Missing(f"{text} Run `sendledger doctor`.")
        if _EXISTS.search(code) or (reply.status == 409 and "IDEMPOTENCY" not in code):
            return Exists(text)
        refused = isinstance(api.failure(reply), AccountProblem)
        return QueueUnavailable(f"{text} {CHECK_ACCOUNT}" if refused else text)


def _may_pass(reply: Reply | NoAnswer) -> bool:
    if isinstance(reply, NoAnswer):
        return True
    error = reply.json.get("error")
    retryable = error.get("retryable") if isinstance(error, dict) else None
    return retryable if isinstance(retryable, bool) else reply.status in (408, 429, 502, 503, 504)
