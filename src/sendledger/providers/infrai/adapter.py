"""What Infrai's email and SMS adapters share: a keyed send, a polled state and the checks."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, TypeVar
from urllib.parse import quote

from sendledger.core.evidence import Evidence, Status
from sendledger.core.finding import Finding
from sendledger.core.message import C, Outgoing, Reference
from sendledger.core.outcome import Accepted, NoAnswer, Outcome
from sendledger.providers.http import HttpProvider
from sendledger.providers.http_client import Reply, Request
from sendledger.providers.infrai import api

#: Infrai publishes no list of states. Any other word is kept raw, and is not final.
STATUS_OF: dict[str, Status] = {
    **dict.fromkeys(("accepted", "queued", "pending", "sending", "sent"), "pending"),
    **dict.fromkeys(("delivered", "opened", "open"), "delivered"),
    **dict.fromkeys(("bounced", "hard_bounce"), "bounced"),
    **dict.fromkeys(("failed", "undelivered"), "failed"),
    **dict.fromkeys(("complained", "complaint"), "complained"),
}

S = TypeVar("S", bound=api.InfraiSettings)


class InfraiAdapter(HttpProvider[S, C]):
    vendor_url = api.VENDOR_URL
    key_window = api.KEY_WINDOW
    can_poll = True

    send_path: ClassVar[str]
    status_path: ClassVar[str]  # Followed by the id.
    id_spellings: ClassVar[tuple[str, ...]]

    @abstractmethod
    def body_for(self, content: C) -> dict[str, Any]: ...

    @abstractmethod
    def sample(self) -> C:
        """Content that uses every field that we send. It is checked, and never sent."""

    async def request_for(self, message: Outgoing[C]) -> Request:
        body = self.body_for(message.content)
        return api.post(self.settings.api_key, self.send_path, body, message.idempotency_key)

    def read(self, reply: Reply) -> Outcome:
        if not api.succeeded(reply):
            return api.failure(reply)
        return Accepted(api.text_in(api.data_of(reply), *self.id_spellings))

    async def poll(self, message: Reference) -> Sequence[Evidence] | NoAnswer:
        if not message.provider_id:
            return NoAnswer("Infrai gave no id to ask about.", final=True)
        reply = await self._status(message.provider_id)
        if isinstance(reply, NoAnswer):
            return reply
        if not api.succeeded(reply):
            return reply.no_answer()
        word = api.text_in(api.data_of(reply), "state", "status")
        return [evidence(word, message.provider_id)] if word else []

    async def diagnose(self) -> Sequence[Finding]:
        # Slow to import, and only `doctor` needs it.
        from sendledger.providers.infrai.discovery import Sample, check_samples

        body = self.body_for(self.sample()) | {"idempotency_key": "0" * 32}
        samples = [Sample("POST", self.send_path, body)]
        return [await self._check_key(), *await check_samples(self.ask, samples)]

    async def _status(self, provider_id: str) -> Reply | NoAnswer:
        path = self.status_path + quote(provider_id, safe="")
        return await self.ask(api.get(self.settings.api_key, path))

    async def _check_key(self) -> Finding:
        """Asks about a message that does not exist, which needs a key and sends nothing."""
        reply = await self._status("sendledger-doctor")
        if isinstance(reply, NoAnswer):
            return Finding("problem", f"{reply.detail}. Check `url` and the network.")
        remedy = "Check `api_key` (or INFRAI_API_KEY), its scopes, the account and `url`."
        return api.key_finding(reply, api.describe(reply), remedy)


def evidence(word: str, provider_id: str, recipient: str | None = None) -> Evidence:
    status = STATUS_OF.get(word.lower())
    return Evidence(raw=word, status=status, provider_id=provider_id, recipient=recipient)
