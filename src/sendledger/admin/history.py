"""A message's history: what was intended, what was tried, why it stopped, and what is safe now."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

from sendledger.content.mime import to_mime
from sendledger.core import message_events as events
from sendledger.core.evidence import MEANINGS
from sendledger.core.message import Content, EmailContent, Outgoing, State, idempotency_key
from sendledger.core.outcome import explain
from sendledger.core.policy import Policy
from sendledger.core.recipient import Recipient, RecipientState
from sendledger.core.state_machine import Refused, Remedy, decide
from sendledger.core.tags import unpack_metadata, unpack_tags
from sendledger.core.text import iso
from sendledger.delivery import fetching
from sendledger.delivery.context import DeliveryContext
from sendledger.ledger.db.database import Database
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.messages import queries, recipients, reissues
from sendledger.ledger.messages.queries import Attempt, Filter, Message, Observation
from sendledger.ledger.messages.reissues import Reissue
from sendledger.ledger.shared import audit
from sendledger.ledger.shared.audit import Action

BY_COMMAND: dict[Remedy, str] = {
    "give_up": "Use `sendledger resolve` with --sent, --not-sent or --drop.",
    "resolve": "Check with the provider or the recipient, then use "
    "`sendledger resolve` with --sent, --not-sent, --resend or --drop.",
    "give_address": "Redrive it with --to and the right one.",
    "fix_address": "Fix the address with --to, or it may be refused again.",
    "lift": "See `sendledger suppressions --help`.",
    "redrive": "Use `sendledger redrive`.",
    "name_address": "Say where it is to go with --to.",
    "force": "To send this one all the same, add --force.",
}


class Verdict(NamedTuple):
    """The state machine's answer to "is a redrive safe?", in words."""

    safe: bool
    finding: str
    remedy: Remedy | None = None

    @property
    def advice(self) -> str:
        """For someone at a terminal."""
        return f"{self.finding} {BY_COMMAND[self.remedy]}" if self.remedy else self.finding


def _ask(message: Message, event: events.Event) -> Refused | None:
    """Whether an operator's action is allowed depends on neither the settings nor the time."""
    answer = decide(message.snapshot, event, Policy(), message.created_at)
    return answer if isinstance(answer, Refused) else None


@dataclass(frozen=True, slots=True)
class MessageHistory:
    message: Message
    attempts: Sequence[Attempt]
    observations: Sequence[Observation] = ()
    actions: Sequence[Action] = ()
    recipients: Sequence[Recipient] = ()
    reissues: Sequence[Reissue] = ()

    @property
    def tags(self) -> list[str]:
        return unpack_tags(self.message.tags)

    @property
    def metadata(self) -> dict[str, Any]:
        return unpack_metadata(self.message.metadata)

    @property
    def refusals(self) -> dict[str, str]:
        return {each.address: each.refusal for each in self.recipients if each.refusal is not None}

    @property
    def accepted_for(self) -> list[str]:
        """Only if the provider did not take it for all at once."""
        return [each.address for each in self.recipients if each.accepted_at]

    def state_of(self, recipient: Recipient) -> RecipientState:
        return recipient.state(self.message.snapshot)

    def allowed_for(self, recipient: Recipient) -> set[str]:
        """The actions on one recipient that the facts at hand do not rule out."""
        asked: dict[str, events.Event] = {"drop": events.Drop(recipient, tuple(self.recipients))}
        if self.message.state == "sent":
            stands = (recipient.address,) if recipient.suppression_stands else ()
            asked["redrive"] = events.Reissue(recipient=recipient, suppressed=stands)
            asked["new_address"] = events.Reissue(recipient=recipient)
        else:
            asked["redrive"] = events.Redrive(recipient=recipient)
            asked["new_address"] = events.Redrive(new_address=True, recipient=recipient)
        return {name for name, event in asked.items() if not _ask(self.message, event)}

    @property
    def verdict(self) -> Verdict:
        if refused := _ask(self.message, events.Redrive()):
            return Verdict(False, *refused)
        if any(attempt.outcome == "accepted" for attempt in self.attempts):
            return Verdict(True, "Some recipients have it. A redrive goes only to the others.")
        if self.message.reason == "bad_address":
            return Verdict(True, "It was not sent.", "fix_address")
        return Verdict(True, "It was not sent, so a redrive cannot make a second copy.")

    @property
    def allowed(self) -> set[str]:
        """The actions that would not be refused now."""
        asked: dict[str, events.Event] = {
            "redrive": events.Redrive(),
            "new_address": events.Redrive(new_address=True),
            "sent": events.Declare(sent=True),
            "not_sent": events.Declare(sent=False),
            "resend": events.Resend(),
            "drop": events.Drop(),
            "reissue": events.Reissue(),
        }
        return {name for name, event in asked.items() if not _ask(self.message, event)}

    @property
    def why(self) -> str:
        return explain(self.message.reason)

    @property
    def delivery(self) -> str:
        """What is known to have become of a sent message."""
        status, raw = self.message.delivery, self.message.delivery_raw
        if raw is None:
            return "Nothing is known beyond the provider's acceptance."
        return f"{MEANINGS[status] if status else 'Not recognised.'} The provider says {raw!r}."

    def as_json(self) -> dict[str, Any]:
        message = self.message
        return {
            "id": message.id,
            "key": message.key,
            "to": message.recipient,
            "subject": None if message.sealed_with else message.subject,
            "sealed": message.sealed_with is not None,
            "report": message.report,
            "period": message.period,
            "origin": message.origin,
            "tags": self.tags,
            "metadata": self.metadata,
            "resend_of": message.reissue_of,
            "resent_as": [each.id for each in self.reissues],
            "channel": message.channel,
            "lane": message.lane,
            "revision": message.revision,
            "state": message.state,
            "reason": message.reason,
            "explanation": self.why or None,
            "detail": message.detail or None,
            "in_doubt": message.in_doubt,
            "safe_to_redrive": self.verdict.safe,
            "advice": self.verdict.advice,
            "provider": message.provider,
            "provider_id": message.provider_id,
            "created_at": iso(message.created_at),
            "due_at": iso(message.due_at) if not message.finished_at else None,
            "expires_at": iso(message.expires_at),
            "accepted_at": iso(message.accepted_at),
            "delivery": message.delivery,
            "delivery_raw": message.delivery_raw,
            "observed_at": iso(message.observed_at),
            "finished_at": iso(message.finished_at),
            "attempts": message.attempts,
            "history": [with_iso_times(each) for each in self.attempts],
            "refusals": dict(self.refusals),
            "accepted_for": list(self.accepted_for),
            "recipients": [
                {
                    "address": each.address,
                    "state": self.state_of(each),
                    "refusal": each.refusal,
                    "resent_as": each.reissued_as,
                }
                for each in self.recipients
            ],
            "observations": [with_iso_times(each) for each in self.observations],
            "actions": [with_iso_times(each) for each in self.actions],
        }


def of_receipt(database: Database, id: str) -> list[MessageHistory]:
    """By its event's id or its own."""
    with database.read() as tx:
        return load_in_full(tx, queries.receipt(tx, database.open(), id))


def by_ids(database: Database, ids: Sequence[str]) -> list[MessageHistory]:
    with database.read() as tx:
        return load_in_full(tx, queries.by_ids(tx, ids))


def trace(database: Database, term: str) -> list[MessageHistory]:
    with database.read() as tx:
        return load_in_full(tx, queries.search(tx, database.open(), term))


def dead_letters(
    database: Database,
    filter: Filter,
    limit: int | None = None,
    offset: int = 0,
    *,
    in_full: bool = False,
) -> list[MessageHistory]:
    with database.read() as tx:
        found = queries.matching(tx, filter, limit, offset)
        return load_in_full(tx, found) if in_full else load(tx, found)


def partly_refused(database: Database, limit: int) -> list[MessageHistory]:
    with database.read() as tx:
        return load_in_full(tx, queries.by_seqs(tx, recipients.partly_refused(tx, limit)))


def groups(database: Database, filter: Filter) -> list[queries.Group]:
    """How many messages match, for each state, reason, run and provider."""
    with database.read() as tx:
        return queries.groups(tx, filter)


def matching(database: Database, filter: Filter, limit: int | None = None) -> list[Message]:
    """The messages without their histories, the oldest first."""
    with database.read() as tx:
        return queries.matching(tx, filter, limit)


def of_messages(database: Database, found: Sequence[Message]) -> list[MessageHistory]:
    with database.read() as tx:
        return load(tx, found)


def state_of(database: Database, id: str) -> State | None:
    with database.read() as tx:
        return next((message.state for message in queries.by_ids(tx, [id])), None)


def stored_copy(context: DeliveryContext, message: Message) -> Content | None:
    """Returns None if the content is sealed or no longer stored."""
    return None if message.sealed_with else fetching.read(context, message.seq)


def as_file(message: Message, content: Content, at: float) -> tuple[str, bytes]:
    """The ending of the file's name, and its bytes. A mail is dated `at`."""
    if not isinstance(content, EmailContent):
        return "txt", content.text.encode()
    key = idempotency_key(message.id, message.revision)
    return "eml", to_mime(Outgoing(message.id, key, content, at))


def load(tx: Transaction, found: Sequence[Message]) -> list[MessageHistory]:
    attempts = queries.attempts_of(tx, found)
    return [MessageHistory(each, attempts[each.seq]) for each in found]


def load_in_full(tx: Transaction, found: Sequence[Message]) -> list[MessageHistory]:
    """Adds observations, actions and recipients, which cost three more queries for each message."""
    again = reissues.of(tx, [each.id for each in found])
    return [
        replace(
            each,
            observations=queries.observations_of(tx, each.message.seq),
            actions=audit.recent(tx, each.message.seq)[::-1],
            reissues=again[each.message.id],
            recipients=recipients.of(tx, each.message.seq),
        )
        for each in load(tx, found)
    ]


def is_time(field_name: str) -> bool:
    return field_name == "at" or field_name.endswith("_at")


def with_iso_times(record: Any) -> dict[str, Any]:
    return {name: iso(value) if is_time(name) else value for name, value in asdict(record).items()}
