"""Moving stored times back by the step that the ledger's clock took, so that no wait grows.

History keeps the times that the clock showed. A caller's `send_at` and a message's expiry stay.
So does the end of a look-up delay: the clock may be wrong now rather than before, and a delay
that was moved back would be over as soon as the clock is put forward again.
"""

from collections.abc import Sequence

from sqlalchemy import Column, ColumnElement, and_, case, func, or_, select, text, union

from sendledger.core.message_events import ClockSetBack
from sendledger.core.policy import PolicyOf
from sendledger.ledger import tables as t
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.messages import transitions
from sendledger.ledger.messages.claims import Scope
from sendledger.ledger.messages.snapshots import IS_UNSENT, in_state, m
from sendledger.ledger.shared import provider_health, watermarks
from sendledger.ledger.stats import hourly

_requests, _tokens = t.reset_requests.c, t.reset_tokens.c

#: Times of past events from which a later decision is measured.
_MOMENTS = (
    *t.providers.c["seen_at", "paused_at", "held_at", "recovered_at"],
    *_requests["created_at", "decided_at"],
    t.reset_accounts.c.revoked_at,
    t.schedules.c.paused_at,
    t.incidents.c.seen_at,
    *t.inboxes.c["read_at", "failing_since", "skipped_at"],
    t.subscriber_progress.c.moved_at,
    *t.event_failures.c["first_at", "last_at"],
    t.sessions.c.started_at,
    t.submissions.c.started_at,
)
#: When a wait ends.
_WAITS = (
    *t.providers.c["probe_at", "hold_until", "paced_until", "look_up_after", "poll_after"],
    t.rate_limits.c.until,
    t.publications.c.again_at,
    t.runs.c.build_after,
    t.summaries.c.lease_until,
    t.notices.c.due_at,
    *t.inboxes.c["due_at", "lease_until"],
    *t.subscriber_progress.c["lease_until", "paused_until"],
    t.event_failures.c.due_at,
    _requests.due_at,
    t.stored_files.c.loose_until,
)

_AWAITS_SEND_AT = and_(
    m.state == "queued",
    case(
        (m.rescheduled_to.is_not(None), m.due_at == m.rescheduled_to),
        else_=and_(m.redriven_at.is_(None), m.run_id.is_(None), m.due_at > m.created_at),
    ),
)


def latest_activity(tx: Transaction, scope: Scope) -> float:
    """The latest time among those written even when no worker is running to record the clock."""
    stamped = or_(m.due_at == m.created_at, m.due_at == m.redriven_at)
    queries = (
        select(func.max(m.due_at)).where(in_state("held", "queued"), stamped, *scope.conditions()),
        select(func.max(_requests.created_at)).where(text(t.UNDECIDED)),
        select(func.max(t.reset_accounts.c.revoked_at)),
        select(func.max(t.providers.c.seen_at)),
    )
    return max(tx.execute(query).scalar() or 0 for query in queries)


def rewind_shared(tx: Transaction, step: float, margin: float) -> None:
    """Move back every time but the messages' own. No transaction lasts as long as `margin`."""
    issued_ahead = select(_requests.id).where(_requests.decided_at > tx.now)
    tx.execute(
        t.reset_tokens.update()
        .where(_tokens.request_id.in_(issued_ahead))
        .values(expires_at=_tokens.expires_at - step)
    )
    for column in _MOMENTS:
        _set_if_ahead(tx, column, column - step)
    for column in _WAITS:
        _set_if_ahead(tx, column, _what_was_left(tx, column, step))
    leased_until = t.outbox.c.leased_until  # Apart from the rest, as this table keeps every key.
    leased = t.outbox.update().where(text(t.UNTAKEN), leased_until > tx.now)
    tx.execute(leased.values(leased_until=_what_was_left(tx, leased_until, step)))
    provider_health.rewind_usage(tx, step)
    hourly.forget_since(tx, tx.now - margin)
    watermarks.move_all_back(tx, tx.now - margin)


def messages_ahead(tx: Transaction) -> list[int]:
    """Return the `seq` of each message that `rewind_messages` may have to change."""
    waits = and_(m.due_at > tx.now, ~_AWAITS_SEND_AT)
    found = union(
        select(m.seq).where(IS_UNSENT, or_(waits, m.key_used_at > tx.now, m.lease_until > tx.now)),
        select(m.seq).where(text(t.TO_POLL), m.poll_at > tx.now),
    )
    return sorted(tx.execute(found).scalars())


def rewind_messages(tx: Transaction, seqs: Sequence[int], step: float, policy_of: PolicyOf) -> None:
    transitions.apply_to_all(tx, seqs, ClockSetBack(step), policy_of)
    chosen = t.messages.update().where(m.seq.in_(seqs))
    waiting = chosen.where(m.due_at > tx.now, ~_AWAITS_SEND_AT)
    tx.execute(waiting.values(due_at=_what_was_left(tx, m.due_at, step)))
    tx.execute(chosen.where(m.poll_at > tx.now).values(poll_at=_what_was_left(tx, m.poll_at, step)))
    tx.wake_workers()


def _what_was_left(tx: Transaction, end: Column[float], step: float) -> ColumnElement[float]:
    return case((end > tx.now + step, end - step), else_=tx.now)


def _set_if_ahead(tx: Transaction, column: Column[float], value: object) -> None:
    tx.execute(column.table.update().where(column > tx.now).values({column: value}))
