"""What an application can ask and change about its own mail, perhaps in its own transaction.

Its own mail is what it enqueued, and its receipts. Reports, resets, alerts and what an operator
sent again are not found here.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import datetime

from sendledger.admin.operator import Operator
from sendledger.core import message_events as events
from sendledger.core.errors import InvalidMessage, NotFound, TooLate
from sendledger.core.flow_keys import possible_ids
from sendledger.core.message import STATES, State, check_key
from sendledger.core.state_machine import Refused, why_too_late
from sendledger.core.tags import sought
from sendledger.core.text import iso, one_line, suggestion
from sendledger.delivery.context import DeliveryContext
from sendledger.delivery.options import check_send_at
from sendledger.ledger.db.database import Database
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.messages import searching, snapshots, statuses, transitions
from sendledger.ledger.messages.statuses import MessageStatus
from sendledger.ledger.messages.transitions import Transition
from sendledger.ledger.shared import audit

_PAGE = 500


@dataclass(frozen=True, slots=True)
class Named:
    """How the caller names a message: by the ids that it can have."""

    ids: Sequence[str]
    missing: str

    @classmethod
    def by_key(cls, database: Database, key: str) -> "Named":
        check_key(key)
        return cls(
            possible_ids(database.open(), key),
            f"None of the application's messages has the key {key!r}. A receipt's key is "
            "'receipt/' and its event id. An outbox row counts once a worker has taken it.",
        )

    @classmethod
    def by_id(cls, id: str) -> "Named":
        return cls(
            [one_line(id).lower()],
            "None of the application's messages has this id. Use the one that enqueueing returned.",
        )

    def find(self, tx: Transaction) -> int:
        if (seq := statuses.find(tx, self.ids)) is None:
            raise NotFound(self.missing)
        return seq


@dataclass(frozen=True, slots=True)
class _Found:
    id: str
    seq: int


def status(database: Database, named: Named, within: Transaction | None = None) -> MessageStatus:
    with nullcontext(within) if within else database.read() as tx:
        return statuses.of(tx, [named.find(tx)])[0]


def cancel(operator: Operator, named: Named, within: Transaction | None = None) -> MessageStatus:
    """Returns only if nobody has the message and nobody will get it, or else raises `TooLate`."""
    with _changing(operator, within) as tx:
        made, after = _apply(operator, tx, named, events.Cancel(), "cancel")
        why = why_too_late(made.after)
        if why and within:  # Undone, since a worker may be about to write to this row.
            raise TooLate(f"{why} Nothing was changed.", after.state)
    if why:
        rest = "" if after.state == "sent" else " It will not be tried again."
        raise TooLate(why + rest, after.state)
    return after


def reschedule(
    operator: Operator, named: Named, send_at: datetime, within: Transaction | None = None
) -> MessageStatus:
    check_send_at(send_at)
    event = events.Reschedule(send_at.timestamp())
    with _changing(operator, within) as tx:
        _, after = _apply(operator, tx, named, event, "reschedule", f"to {iso(event.send_at)}")
        tx.wake_workers()
    return after


def tagged(
    database: Database, terms: Sequence[int], state: State | None, before: int | None, size: int
) -> tuple[list[MessageStatus], int | None]:
    """A page, the newest first, and where the next one starts. Only an application tags mail."""
    within = searching.Narrowing(terms=terms, states=[state] if state else (), before=before)
    with database.read() as tx:
        seqs = searching.partly(tx, [], within, size + 1)
        return statuses.of(tx, seqs[:size]), seqs[size - 1] if len(seqs) > size else None


class ByKey:
    """These operations as `SendLedger` offers them."""

    def __init__(self, context: DeliveryContext) -> None:
        self.operator, self._database = Operator(context, "application"), context.database

    def status(self, key: str, within: Transaction | None) -> MessageStatus:
        return status(self._database, Named.by_key(self._database, key), within)

    def cancel(self, key: str, within: Transaction | None) -> MessageStatus:
        return cancel(self.operator, Named.by_key(self._database, key), within)

    def reschedule(self, key: str, send_at: datetime, within: Transaction | None) -> MessageStatus:
        return reschedule(self.operator, Named.by_key(self._database, key), send_at, within)

    def messages(
        self, tags: Sequence[str], metadata: Mapping[str, object], state: State | None
    ) -> Iterator[MessageStatus]:
        if not (terms := sought(tags, metadata.items())):
            raise InvalidMessage("Give at least one tag or one field of metadata to look for.")
        if state is not None and state not in STATES:
            raise InvalidMessage(f"{state!r} is not a state. {suggestion(str(state), STATES)}")
        before = None
        while True:
            page, before = tagged(self._database, terms, state, before, _PAGE)
            yield from page
            if before is None:
                return


def _apply(
    operator: Operator,
    tx: Transaction,
    named: Named,
    event: events.Event,
    action: str,
    detail: str | None = None,
) -> tuple[Transition, MessageStatus]:
    seq = named.find(tx)
    made = transitions.apply(tx, {seq: event}, operator.context.policy_of)[seq]
    [after] = statuses.of(tx, [seq])
    if isinstance(made, Refused):
        if not isinstance(event, events.Cancel):
            raise TooLate(made.why, after.state)
        snapshot = snapshots.lock_and_load(tx, [seq])[seq]  # It is sent or cancelled already.
        made = Transition(snapshot, snapshot)
    if made.after != made.before:
        audit.note_each(tx, operator.name, action, [_Found(after.id, seq)], detail)
    return made, after


def _changing(
    operator: Operator, within: Transaction | None
) -> AbstractContextManager[Transaction]:
    return within.undone_if_refused() if within else operator.context.database.write()
