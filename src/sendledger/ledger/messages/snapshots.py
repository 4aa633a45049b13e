"""Reading and locking messages for the state machine, and the SQL that other queries share."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Double,
    Select,
    and_,
    bindparam,
    case,
    func,
    literal_column,
    or_,
    select,
)

from sendledger.core.message import STATES
from sendledger.core.snapshot import MessageSnapshot
from sendledger.ledger.db.dialects import Implied
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.shared.suppressions import STANDING, is_suppressed, others_remain
from sendledger.ledger.tables import UNSENT, contents, messages, recipients, runs

m = messages.c
NOW = bindparam("now", type_=Double)
WITH_RUNS = messages.outerjoin(runs, runs.c.id == m.run_id)
#: Sorts the messages that another index has found. Ordered by `seq` itself, a writer on PostgreSQL
#: would read every message through the primary key to avoid the sort.
OLDEST_FIRST = m.seq + literal_column("0")

#: A condition on a run: it is approved, or needs no approval.
APPROVED = or_(runs.c.hold.is_(None), runs.c.approved_at.is_not(None))
#: A condition on a run: it is built and approved, and neither paused nor cancelled.
RELEASED = and_(
    runs.c.built_at.is_not(None),
    APPROVED,
    runs.c.paused_at.is_(None),
    runs.c.cancelled_at.is_(None),
)

#: A condition on a message: a newer period has fallen due, and nobody has redriven it since.
SUPERSEDED = runs.c.superseded_at > func.coalesce(m.redriven_at, literal_column("0"))

_served = select(recipients.c.seq).where(
    recipients.c.seq == m.seq, recipients.c.accepted_at.is_not(None)
)
_other = runs.alias("other").c
_of_report = select(_other.period).where(_other.report == runs.c.report).correlate(runs)
_DERIVED: dict[str, ColumnElement[Any]] = {
    "expires_at": case((SUPERSEDED, runs.c.superseded_at), else_=m.expires_at),
    "held": and_(m.run_id.is_not(None), ~RELEASED),
    "cancelled": or_(m.cancelled_at.is_not(None), runs.c.cancelled_at.is_not(None)),
    "suppressed": is_suppressed(),
    "suppression_stands": is_suppressed(STANDING),
    "others_remain": others_remain(),
    "partly_sent": and_(m.state != "sent", _served.limit(1).scalar_subquery().is_not(None)),
    "has_content": select(contents.c.seq).where(contents.c.seq == m.seq).exists(),
    "run_unbuilt": and_(m.run_id.is_not(None), runs.c.built_at.is_(None)),
    "corrected": _of_report.where(_other.period == runs.c.period)
    .where(_other.revision > runs.c.revision)
    .limit(1)
    .scalar_subquery()
    .is_not(None),
    "newer_period": _of_report.where(_other.period > runs.c.period)
    .where(_other.built_at.is_not(None), _other.cancelled_at.is_(None))
    .order_by(_other.period.desc())
    .limit(1)
    .scalar_subquery(),
}
#: The fields of a `MessageSnapshot`, to be selected from `WITH_RUNS`.
FIELDS = [_DERIVED[n].label(n) if n in _DERIVED else m[n] for n in MessageSnapshot._fields]


def in_state(*states: str) -> ColumnElement[bool]:
    """Any states but `sent`, spelled so that the index of unsent messages is used."""
    return and_(Implied(UNSENT), m.state.in_([literal_column(f"'{state}'") for state in states]))


IS_UNSENT = in_state(*(state for state in STATES if state != "sent"))


def locking(
    query: "Select[*tuple[Any, ...]]", *, skip_locked: bool = True
) -> "Select[*tuple[Any, ...]]":
    """SQLite ignores this, because a writer there has the whole database to itself."""
    return query.with_for_update(of=messages, key_share=True, skip_locked=skip_locked)


def pick(tx: Transaction, *conditions: Any, limit: int, **parameters: object) -> Sequence[int]:
    """Lock up to `limit` such messages that nobody else has locked. Returns the `seq` of each."""
    query = select(m.seq).select_from(WITH_RUNS).where(*conditions).limit(limit)
    return tx.execute(locking(query), {"now": tx.now, **parameters}).scalars().all()


def lock(tx: Transaction, condition: ColumnElement[bool]) -> None:
    """Call this before reading the messages that are to be changed.

    A statement that has waited for a row's lock goes on to read the other tables as they were
    before the wait. So the lock is taken by a statement of its own.
    """
    if tx.dialect == "postgresql":
        tx.execute(locking(select(m.seq).where(condition).order_by(m.seq), skip_locked=False))


def lock_and_load(tx: Transaction, seqs: Collection[int]) -> dict[int, MessageSnapshot]:
    lock(tx, m.seq.in_(seqs))
    rows = tx.execute(_LOAD, {"seqs": list(seqs)})
    return {row[0]: MessageSnapshot._make(row[1:]) for row in rows}


_CHOSEN = m.seq.in_(bindparam("seqs", expanding=True))
_LOAD = select(m.seq, *FIELDS).select_from(WITH_RUNS).where(_CHOSEN)
