"""Sending a mail again on purpose, which users know as `sendledger resend`.

The result is a *reissue*: a new message with the same content, linked to the first. That is not
`resolve --resend`, which gives a message in doubt one more attempt.
"""

import json
from dataclasses import dataclass, replace
from typing import NamedTuple

from sendledger.admin import overrides
from sendledger.admin.messages import addressed_to, one_of
from sendledger.admin.operator import Operator
from sendledger.content.headers import ID_HEADER
from sendledger.content.raw import without_headers
from sendledger.content.stored import unpack
from sendledger.core import flow_keys
from sendledger.core import message_events as events
from sendledger.core.address import (
    is_number,
    parse_address,
    parse_number,
    search_form,
    with_country_code,
)
from sendledger.core.errors import InvalidMessage, KeyConflict, NotFound
from sendledger.core.message import Content, EmailContent, check_key, message_id
from sendledger.core.state_machine import REDRIVE_LIFETIME, Refused, decide
from sendledger.core.text import one_line
from sendledger.delivery import fetching
from sendledger.delivery.context import DeliveryContext
from sendledger.delivery.options import Options
from sendledger.delivery.preparing import Preparer, fingerprint
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.messages import contents, intake, queries
from sendledger.ledger.messages.contents import Reader, Stored
from sendledger.ledger.messages.intake import Enqueued, NewMessage
from sendledger.ledger.messages.queries import Message
from sendledger.ledger.messages.recipients import note_reissue
from sendledger.ledger.reports import runs
from sendledger.ledger.shared import audit, suppressions
from sendledger.reports import successors

#: A mailbox discards a second mail with the same Message-ID, so a reissue gets ids of its own.
_ID_HEADERS = ("message-id", ID_HEADER.lower())


@dataclass(frozen=True, slots=True)
class Request:
    id: str
    to: str | None = None  # Takes the place of the `to` addresses.
    with_cc: bool = False  # Those in `cc` and `bcc` get it again too.
    force: bool = False  # Even if it is outdated, or its run is paused or cancelled.
    remember: bool = False  # The report's later runs go to `to` as well.
    recipient: str | None = None  # The one who was left out or bounced, and whom `to` stands for.


class Prospect(NamedTuple):
    """What a request would lead to."""

    refused: Refused | None
    recipients: list[str]
    replaced_by: str | None  # The id of the correction's message.
    new_address: str | None  # Where the owner's latest report went, if that is somewhere else.


def ask(context: DeliveryContext, request: Request) -> Prospect:
    """Ask exactly what `reissue` asks, but write nothing."""
    request = _with_country_code(context, request)
    with context.database.read() as tx:
        message = _find(tx, request.id)
        prospect, _ = _consider(
            context, tx, message, request, flow_keys.REISSUE_PREFIX, Stored.outline
        )
        return prospect


def correction_of(context: DeliveryContext, message: Message) -> str | None:
    """The id of the message that corrects this one, or the first of which this is a copy."""
    with context.database.read() as tx:
        correction = successors.correction_of(tx, _first(tx, message))
    return correction.id if correction else None


def reissue(operator: Operator, request: Request, request_key: str) -> Enqueued | Refused:
    """Queue the mail again. Repeating a `request_key` returns the message that it made before."""
    context = operator.context
    check_key(request_key)
    request = _with_country_code(context, request)
    if request.remember and request.to is None:
        raise InvalidMessage(overrides.NOTHING_TO_REMEMBER)
    ledger_id = context.database.open()
    whole = fetching.read_ahead(context, one_line(request.id).lower())
    with context.database.write() as tx:
        message = _lock(tx, request.id)
        key = f"{flow_keys.REISSUE_PREFIX}{message.id}/{fingerprint(request_key.encode())}"
        if made := queries.by_ids(tx, [message_id(ledger_id, key)]):
            if queries.fingerprint_of(tx, made[0].seq) != fingerprint(_recipients_asked(request)):
                raise KeyConflict(
                    f"The key {request_key!r} has sent this mail again already, to other "
                    f"recipients, as message {made[0].id}. Use a new key for a new request."
                )
            return Enqueued(made[0].id, key, made[0].state, created=False)
        prospect, new = _consider(context, tx, message, request, key, whole)
        if isinstance(new, Refused):
            return new
        [added] = intake.add(tx, [new])
        if request.recipient and request.to:
            note_reissue(tx, message.seq, search_form(request.recipient), added.id)
            suppressions.lift_caused_by(tx, message.seq, search_form(request.to))
        forced = "; forced" if request.force else ""
        # No address is given, since the first mail's history may be shown to its own recipient.
        audit.note_each(tx, operator.name, "resend", [message], f"as {added.id}{forced}")
        detail = f"of {message.id} to {', '.join(prospect.recipients)}{forced}"
        audit.note_each(tx, operator.name, "resend", queries.by_ids(tx, [added.id]), detail)
        if request.remember and request.to:
            overrides.remember(operator, tx, message, request.to, request.recipient)
        return added


def _with_country_code(context: DeliveryContext, request: Request) -> Request:
    return replace(request, to=request.to and with_country_code(request.to, context.phone_region))


def _find(tx: Transaction, id: str, *, lock: bool = False) -> Message:
    if not (found := queries.by_ids(tx, [one_line(id).lower()], lock=lock)):
        raise NotFound(f"No message has the id {id!r:.80}. Search by address to find its id.")
    return found[0]


def _first(tx: Transaction, message: Message) -> Message:
    return _find(tx, message.reissue_of) if message.reissue_of else message


def _lock(tx: Transaction, id: str) -> Message:
    """Lock its run too, so that a correction which starts now waits, and then finds the reissue."""
    first = _first(tx, _find(tx, id))
    if first.report:
        runs.get(tx, runs.find(tx, first.report, first.period)[0].id, lock=True)
    return _find(tx, id, lock=True)


def _consider(
    context: DeliveryContext,
    tx: Transaction,
    message: Message,
    request: Request,
    key: str,
    read: Reader,
) -> tuple[Prospect, NewMessage | Refused]:
    first = _first(tx, message)
    content = _content(context, tx, message, request, read)
    recipients = content.recipients if content else []
    correction = successors.correction_of(tx, first)
    one, is_listed = one_of(tx, message, request.recipient, request.to)
    suppressed = suppressions.among(tx, message.seq, [each.lower() for each in recipients])
    if one and suppressed == (one.address,) and not one.suppression_stands:
        suppressed = ()  # As in a redrive, a suppression that this mail caused is lifted.
    event = events.Reissue(
        recipient=one,
        new_address_listed=is_listed,
        force=request.force,
        has_recipient=bool(recipients),
        suppressed=suppressed,
        replaced_by=correction.id if correction else None,
        run_status=runs.find(tx, first.report, first.period)[0].status if first.report else None,
        new_address=None
        if request.to
        else successors.new_address(tx, first, message.recipient.split(", ")[0]),
    )
    answer = decide(message.snapshot, event, context.policy_of(message.provider), tx.now)
    new: NewMessage | Refused
    if isinstance(answer, Refused):
        new = answer
    else:
        assert content is not None  # The state machine refuses mail whose content is gone.
        new = _prepare(context, message, content, request, key)
    if isinstance(new, NewMessage):
        new = replace(new, reissue_of=first.id, reissue_report=first.report)
        new = replace(new, tags=message.tags, metadata=message.metadata)
        new = intake.with_owner_of(tx, message.seq, new)
    refused = new if isinstance(new, Refused) else None
    return Prospect(refused, recipients, event.replaced_by, event.new_address), new


def _content(
    context: DeliveryContext, tx: Transaction, message: Message, request: Request, read: Reader
) -> Content | None:
    """The stored content, addressed as asked. None if it is sealed or no longer stored."""
    if request.to is not None:
        (parse_number if is_number(request.to) else parse_address)(request.to)
    if message.sealed_with or (stored := contents.load(tx, message.seq)) is None:
        return None
    content = unpack(read(stored))
    if request.to is not None:
        content = addressed_to(context, message, content, request.to)
    if not isinstance(content, EmailContent):
        return content
    content = without_headers(content, "date", *_ID_HEADERS)
    return content if request.with_cc else content._replace(cc=(), bcc=())


def _prepare(
    context: DeliveryContext, message: Message, content: Content, request: Request, key: str
) -> NewMessage | Refused:
    named, provider = message.snapshot.named_provider, message.provider
    if named and provider not in context.providers:
        provider = named  # If that is gone too, the copy waits for it.
    options: Options = {
        "lane": message.lane,  # So that the same suppressions apply.
        "provider": provider if provider in context.providers else None,
        "expiry": REDRIVE_LIFETIME,
        "on_unknown": message.snapshot.on_unknown,
        "max_attempts": message.snapshot.max_attempts,
    }
    try:
        new = Preparer(context, options).prepare_content(content, key, _recipients_asked(request))
    except InvalidMessage as error:  # Today's provider cannot carry it.
        return Refused(str(error))
    may_follow = named == "" or context.development
    return replace(new, named_provider=named, provider=new.provider if may_follow else provider)


def _recipients_asked(request: Request) -> bytes:
    return json.dumps([request.to and search_form(request.to), request.with_cc]).encode()
