"""For users' own tests: the real ledger and worker, a scripted provider, and a clock to move."""

import asyncio
import inspect
import math
import secrets
import tempfile
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

from pydantic import SecretStr

from sendledger.admin import history
from sendledger.app import SendLedger
from sendledger.content.stored import unpack
from sendledger.core.address import search_form
from sendledger.core.clock import Clock
from sendledger.core.errors import NotFound
from sendledger.core.message import (
    Attachment,
    Content,
    Lane,
    Outgoing,
    Reference,
    SmsContent,
    State,
)
from sendledger.core.outcome import Absent, Accepted, Found, LookUp, Outcome
from sendledger.core.setting_types import MAX_DURATION, parse_duration
from sendledger.core.tags import unpack_metadata, unpack_tags
from sendledger.core.text import suggestion
from sendledger.delivery import fetching
from sendledger.delivery.draining import drain, spare_first_turns
from sendledger.ledger.messages import queries
from sendledger.monitoring.settings import AlertSettings
from sendledger.providers.base import Provider, ProviderSettings
from sendledger.settings import Settings, load_settings, parse_settings
from sendledger.wiring import Wiring
from sendledger.workers import make_worker

__all__ = ["EnqueuedMessage", "ScriptedProvider", "SentMessage", "TestLedger"]

Reply = Outcome | Exception | Callable[[Outgoing[Any]], Outcome | Awaitable[Outcome]]


@dataclass(frozen=True, slots=True)
class SentMessage:
    """A message that the scripted provider accepted."""

    id: str
    to: list[str]  # Every recipient, with cc and bcc.
    subject: str
    text: str
    html: str
    attachments: tuple[Attachment, ...]
    attempts: int


@dataclass(frozen=True, slots=True)
class EnqueuedMessage:
    """A message in the ledger, sent or not. Its content is empty once that has been wiped."""

    id: str
    key: str
    to: list[str]  # Every recipient, with cc and bcc.
    subject: str
    text: str
    html: str
    attachments: tuple[Attachment, ...]
    state: State
    lane: Lane
    tags: list[str]
    metadata: dict[str, Any]


class _Criteria(TypedDict, total=False):
    key: str
    to: str
    subject: str
    containing: str
    state: State
    lane: Lane
    tags: Sequence[str]
    metadata: Mapping[str, Any]


def _meets(message: EnqueuedMessage, name: str, wanted: Any) -> bool:
    match name:
        case "to":
            return search_form(wanted) in map(search_form, message.to)
        case "containing":
            return wanted in message.text or wanted in message.html
        case "tags":
            return set([wanted] if isinstance(wanted, str) else wanted) <= set(message.tags)
        case "metadata":
            return all(each in message.metadata.items() for each in wanted.items())
    return bool(getattr(message, name) == wanted)


def _parts(content: Content) -> tuple[str, str, str, tuple[Attachment, ...]]:
    """The subject, the text, the HTML and the attachments."""
    if isinstance(content, SmsContent):
        return "", content.text, "", ()
    return content.subject, content.text or "", content.html or "", content.attachments


class ScriptedProvider(Provider[ProviderSettings, Content]):
    """Accepts everything, except as scripted. `key_window` and `can_look_up` can be set."""

    takes_alternatives = True
    takes_mime = True

    def __init__(self, name: str = "scripted", settings: ProviderSettings | None = None) -> None:
        super().__init__(name, settings or ProviderSettings(type="scripted"))
        self.calls: list[Outgoing[Any]] = []
        self.sent: list[SentMessage] = []
        self._script: deque[Reply] = deque()

    def reply_with(self, *replies: Reply) -> None:
        """One for each next call: an outcome, an exception, or a function of the message."""
        self._script.extend(replies)

    async def send(self, message: Outgoing[Content]) -> Outcome:
        self.calls.append(message)
        reply: Any = self._script.popleft() if self._script else Accepted(f"scripted-{message.id}")
        if callable(reply) and inspect.isawaitable(reply := reply(message)):
            reply = await reply
        if isinstance(reply, Exception):
            raise reply
        if isinstance(reply, Accepted):
            self.sent.append(self._as_sent(message))
        outcome: Outcome = reply
        return outcome

    async def look_up(self, message: Reference) -> LookUp:
        return Found() if any(each.id == message.id for each in self.sent) else Absent()

    def _as_sent(self, message: Outgoing[Content]) -> SentMessage:
        content, calls = message.content, sum(call.id == message.id for call in self.calls)
        return SentMessage(message.id, content.recipients, *_parts(content), calls)


class _ScriptedSms(ScriptedProvider):
    channel = "sms"


class TestLedger(SendLedger):
    """A `SendLedger` that can send nothing real.

    It takes settings as keywords, on top of the file `config` if one is given. Providers are always
    replaced. So are the database, store and alerts, unless they are among the keywords.
    """

    __test__ = False  # Not a class of tests, whatever its name suggests to pytest.

    def __init__(
        self,
        config: str | PathLike[str] | None = None,
        *,
        provider: ScriptedProvider | None = None,
        **settings: Any,
    ) -> None:
        self.provider = provider or ScriptedProvider()
        sms = _ScriptedSms("scripted-sms")
        sms.sent = self.provider.sent
        self._clock, self._pruned_at = Clock(), 0.0
        self._scratch = tempfile.TemporaryDirectory(prefix="sendledger-")
        settings.setdefault("database", f"sqlite:///{self._scratch.name}/ledger.db")
        settings.setdefault("secret_keys", [secrets.token_urlsafe(32)])
        if config:
            loaded, folder = load_settings(Path(config), settings)
        else:
            loaded, folder = parse_settings(settings, Path.cwd()), Path.cwd()
        self._providers = {each.name: each for each in (self.provider, sms)}
        self._given = set(settings)
        #: The stand-ins for the application's own wirings, by those.
        self._captured: dict[Wiring, Wiring] = {}
        super().__init__(self._wire(loaded, folder))

    def _wire(self, settings: Settings, folder: Path) -> Wiring:
        if "alerts" not in self._given:  # The file's webhook is production's.
            settings = settings.model_copy(update={"alerts": AlertSettings()})
        if "store" not in self._given:  # So is its store.
            settings = settings.model_copy(update={"store": None})
        if "subscribers" not in self._given:  # So are these. Their events can still be read.
            quiet = {n: s.model_copy(update={"url": None}) for n, s in settings.subscribers.items()}
            settings = settings.model_copy(update={"subscribers": quiet})
        wiring = Wiring(settings, folder, clock=self._clock, providers=self._providers)
        wiring.enqueuer.check_workers_at = math.inf  # Tests drain by hand.
        return wiring

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
        for wiring in self._captured.values():
            wiring.context.database.close()
        self._scratch.cleanup()

    @contextmanager
    def capture(self) -> Iterator[Self]:
        """Take the mail of every `SendLedger` in this process, and of Django's backend.

        Each keeps its own sender, templates and other settings, but none can reach anything real.
        """
        before, Wiring.captor = Wiring.captor, self._stand_in_for
        try:
            yield self
        finally:
            Wiring.captor = before

    def _stand_in_for(self, real: Wiring) -> Wiring:
        if real not in self._captured:
            replaced = {*self._given, "database_schema", "redirect_to"}
            ours = {name: getattr(self._wiring.settings, name) for name in replaced}
            ours["database"] = SecretStr(self._wiring.database_url())
            self._database.open()
            stand_in = self._wire(real.settings.model_copy(update=ours), real.folder)
            self._captured.setdefault(real, stand_in)
        return self._captured[real]

    @property
    def enqueued(self) -> list[EnqueuedMessage]:
        """Every committed message, oldest first."""
        with self._database.read() as tx:
            found = list(queries.everything(tx))
        return list(map(self._as_enqueued, found))

    def _as_enqueued(self, message: queries.Message) -> EnqueuedMessage:
        stored = fetching.load(self._wiring.context, message.seq)
        if (data := stored and stored.whole()) and message.sealed_with:
            data = self._wiring.context.keyring.unseal(data)
        return EnqueuedMessage(
            message.id,
            message.key,
            message.recipient.split(", "),
            *(_parts(unpack(data)) if data else (message.subject, "", "", ())),
            message.state,
            message.lane,
            unpack_tags(message.tags),
            unpack_metadata(message.metadata),
        )

    @property
    def sent(self) -> list[SentMessage]:
        return self.provider.sent

    def advance(self, duration: float | str) -> None:
        """Move the ledger's clock on, by seconds or by text such as `10m`."""
        self._clock.advance(parse_duration(duration))

    def drain(self, *, skip_waits: bool = False) -> list[str]:
        """Send what is due, and return why anything is left. `skip_waits` moves the clock too."""
        return asyncio.run(self.drain_async(skip_waits=skip_waits))

    async def drain_async(self, *, skip_waits: bool = False) -> list[str]:
        # A captured application's reset requests and outbox rows need its settings.
        worker = make_worker([self._wiring, *self._captured.values()][-1])
        # Pruning takes many transactions, and nothing grows old while the clock is left alone.
        if not skip_waits and self._pruned_at == self._clock.offset:
            worker.periodic_tasks = [each for each in worker.periodic_tasks if each.name != "prune"]
        self._pruned_at = self._clock.offset
        spare_first_turns(worker)
        if skip_waits:
            return await drain(worker, MAX_DURATION, self._clock.advance)
        return await drain(worker, 0)

    def run_report(self, name: str, day: date | None = None) -> None:
        """Build a report's run, as `sendledger run --no-send` does."""
        self._wiring.reports.run(name, day)

    def trace(self, term: str) -> dict[str, Any]:
        """The newest message with this id, key or address, as `sendledger trace --json` has it."""
        if not (found := history.trace(self._database, term)):
            raise NotFound(f"No message has the id, key or address {term!r}.")
        return found[0].as_json()

    def assert_enqueued(self, **criteria: Unpack[_Criteria]) -> EnqueuedMessage:
        """Exactly one enqueued message matches; it is returned. No `drain` is needed."""
        __tracebackhide__ = True
        return self._expect(1, criteria)[0]

    def assert_not_enqueued(self, **criteria: Unpack[_Criteria]) -> None:
        """No enqueued message matches. Without criteria, there is none at all."""
        __tracebackhide__ = True
        self._expect(0, criteria)

    def _expect(self, count: int, criteria: _Criteria) -> list[EnqueuedMessage]:
        __tracebackhide__ = True
        known = _Criteria.__optional_keys__
        for name in criteria.keys() - known:  # A mistyped one must not let a test pass.
            raise TypeError(f"{name!r} is not a criterion. {suggestion(name, known)}")
        unmet = [
            (each, [name for name, wanted in criteria.items() if not _meets(each, name, wanted)])
            for each in self.enqueued
        ]
        if len(matches := [each for each, names in unmet if not names]) == count:
            return matches
        lines = [
            f"\n  key={each.key!r} to={', '.join(each.to)} subject={each.subject!r} {each.state}"
            + (f" (differs in {', '.join(names)})" if names else " (matches)")
            for each, names in sorted(unmet, key=lambda pair: len(pair[1]))[:50]
        ]
        asked = ", ".join(f"{name}={wanted!r}" for name, wanted in criteria.items())
        raise AssertionError(
            f"Expected {'one' if count else 'no'} enqueued message with {asked or 'any content'}, "
            f"found {len(matches)}. "
            + ("Enqueued:" + "".join(lines) if lines else "Nothing was enqueued and committed.")
        )

    def assert_sent(
        self,
        *,
        to: str | None = None,
        subject: str | None = None,
        containing: str | None = None,
        attempts: int | None = None,
    ) -> SentMessage:
        """Exactly one sent message matches; it is returned."""
        __tracebackhide__ = True
        wanted = {"to": to, "subject": subject, "containing": containing, "attempts": attempts}
        matches = [
            each
            for each in self.sent
            if (to is None or to in each.to)
            and subject in (None, each.subject)
            and (containing is None or containing in each.text or containing in each.html)
            and attempts in (None, each.attempts)
        ]
        if len(matches) != 1:
            asked = ", ".join(f"{k}={v!r}" for k, v in wanted.items() if v is not None)
            raise AssertionError(
                f"Expected one message with {asked or 'any content'}, found {len(matches)}. "
                + self._listing()
            )
        return matches[0]

    def assert_nothing_sent(self) -> None:
        __tracebackhide__ = True
        if self.sent:
            raise AssertionError(f"Expected no message. {self._listing()}")

    def _listing(self) -> str:
        lines = [
            f"\n  to={', '.join(each.to)} subject={each.subject!r} attempts={each.attempts}"
            for each in self.sent[:50]
        ]
        return "Sent:" + "".join(lines) if lines else "Nothing was sent; was `drain` called?"
