"""What every adapter declares and does. Retries, pacing and logging happen outside it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from pydantic import Field, SecretStr

from sendledger.core.errors import WebhookRefused
from sendledger.core.evidence import Evidence, Webhook
from sendledger.core.finding import Finding
from sendledger.core.message import C, Channel, Lane, Outgoing, Reference
from sendledger.core.outcome import LookUp, NoAnswer, Outcome
from sendledger.core.setting_types import DAY, Limit, PositiveDuration, Rate, Section
from sendledger.providers.imap.settings import ImapSettings
from sendledger.providers.inbox import Inbox
from sendledger.providers.oauth import Tokens
from sendledger.providers.time_limits import TimeLimits

MEGABYTE = 1_000_000


class ProviderSettings(Section):
    """The keys that every `[providers.NAME]` table takes. An adapter adds its own."""

    type: str
    """The adapter: one of the types below, or your own class as `"module:Class"`."""
    default: bool = False
    """Where a channel (email or SMS) has several providers, exactly one must be the default."""
    lanes: tuple[Lane, ...] = ()
    """Mail in these lanes goes to this provider rather than to the default."""
    fallback: str | None = None
    """The provider that takes over, while this one is down, the mail that it certainly did not
    send."""
    concurrency: int = Field(default=100, ge=1, le=1000)
    """The most calls in flight, for each worker."""
    timeout: PositiveDuration = 20
    """How long one call may take."""
    rate: Rate | None = None
    """The most calls, across all workers. They are evenly spaced."""
    daily_quota: int | None = Field(default=None, ge=1)
    """The most recipients in any 24 hours, across all workers."""
    urgent_share: float = Field(default=0.05, ge=0, lt=1)
    """The share of `concurrency` and of `daily_quota` that only the urgent lane may use."""
    max_size: int = Field(default=25 * MEGABYTE, ge=1, le=50 * MEGABYTE)
    """The most bytes in a message, once it is encoded."""
    poll: bool = True
    """Whether workers ask what became of each sent message, where the provider can tell."""
    poll_rate: Rate = Limit(1, 1)
    """The most messages that are polled, across all workers."""
    poll_for: PositiveDuration = 3 * DAY
    """Polling stops at a final status, or this long after the provider accepted the message."""
    inbox: ImapSettings | None = None
    """The mailbox that gets this provider's bounces and keeps its sent copies. Workers read it,
    and change nothing in it."""


S = TypeVar("S", bound=ProviderSettings)


class LeftDraft(NamedTuple):
    """An unsent draft that looks like ours, and is older than any call."""

    id: str  # The provider's.
    reference: str  # The id of the message that it was written for, by some ledger.


class Provider(ABC, Generic[S, C]):
    """Translates a message into one call, and the reply into one outcome.

    It is made in every process that enqueues, so `__init__` opens nothing. After `close` it may
    be used again, on another event loop.
    """

    settings_type: ClassVar[type[ProviderSettings]] = ProviderSettings
    channel: ClassVar[Channel] = "email"

    #: Seconds for which a repeated idempotency key sends nothing; None if keys are not honoured.
    key_window: float | None = None
    #: Whether `look_up` can search for our reference.
    can_look_up: bool = False
    #: The rate limit for look-ups, across all workers.
    look_up_rate: Limit = Limit(50, 1)
    #: Seconds by which the search may lag, if its vendor says more than the default `settle`.
    search_lag: float = 0
    #: Whether `poll` can tell what became of an accepted message.
    can_poll: bool = False
    #: Whether `read_webhook` understands the vendor's events.
    has_webhooks: bool = False
    #: Whether it may be handed content that holds a token or code.
    takes_sealed: bool = True
    #: Whether `send` carries `alternatives`, the versions of a body beyond text and HTML.
    takes_alternatives: bool = False
    #: Whether `send` hands over what `to_mime` gives, and so mail from SMTP as it arrived.
    takes_mime: bool = False
    #: Whether `send` writes a draft first, which a crash could leave in the mailbox.
    makes_drafts: bool = False
    #: Its OAuth tokens, if it signs in with them.
    tokens: Tokens | None = None
    #: The mailbox that gets its bounces and keeps its sent copies, if the settings name one.
    inbox: Inbox | None = None

    def __init__(self, name: str, settings: S) -> None:
        self.name = name
        self.settings = settings
        #: Where this service takes the provider's webhooks, if it has a `base_url`.
        self.webhook_url: str | None = None
        self.time_limits = TimeLimits()
        if isinstance(settings.inbox, ImapSettings):
            from sendledger.providers.imap.inbox import ImapInbox

            self.inbox = ImapInbox(settings.inbox)

    @property
    def time_limit(self) -> float:
        """Seconds after which the worker gives a call up as `Unknown`."""
        return self.settings.timeout

    @property
    def assumed_lag(self) -> float:
        """The part of `time_limit` that is only our guess at how slow the server may be."""
        return 0

    @property
    def sent_folder(self) -> Inbox | None:
        """The mailbox that is searched for a message in doubt, if that is how it is looked up."""
        return None if self.can_look_up else self.inbox

    @property
    def secrets(self) -> list[str]:
        """Text that must be scrubbed from any reply before it is stored."""
        return self._secret_settings + (self.tokens.secrets if self.tokens else [])

    @cached_property
    def _secret_settings(self) -> list[str]:
        return [v.get_secret_value() for _, v in self.settings if isinstance(v, SecretStr)]

    def check(self, content: C) -> None:
        """Raise `InvalidMessage` for anything that `send` would have to drop."""

    @abstractmethod
    async def send(self, message: Outgoing[C]) -> Outcome:
        """Make one call and never repeat it. An expected failure is an outcome, not an error."""

    async def look_up(self, message: Reference) -> LookUp:
        """Ask whether the provider has a message with our reference."""
        return NoAnswer("This provider cannot be searched.", final=True)

    async def poll(self, message: Reference) -> Sequence[Evidence] | NoAnswer:
        """Ask what became of the message with this `provider_id`."""
        return NoAnswer("This provider cannot be asked for a status.", final=True)

    async def left_drafts(self) -> Sequence[LeftDraft] | NoAnswer:
        """List them. A worker then deletes those that its ledger has no more use for."""
        return []

    async def delete_draft(self, id: str) -> NoAnswer | None:
        return None

    async def read_webhook(self, webhook: Webhook) -> Sequence[Evidence]:
        """The events in a request. Raises `WebhookRefused` unless it is proved to be genuine."""
        raise WebhookRefused(f"Provider {self.name!r} has no webhooks.")

    def nonce_of(self, webhook: Webhook) -> str | None:
        """For a signature that leaves the body out: the random text that it signs instead.

        A later request with the same nonce and another body is refused.
        """
        return None

    async def diagnose(self) -> Sequence[Finding]:
        """Check the credentials and the set-up, without sending anything."""
        return [Finding("warning", "This adapter has no check of its own.")]

    async def diagnose_senders(self, senders: Collection[str]) -> Sequence[Finding]:
        """Check the From addresses that the settings send through this provider."""
        return []

    async def close(self) -> None:
        """Let go of connections."""


AnyProvider = Provider[Any, Any]
