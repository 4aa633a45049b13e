"""The addresses that must not be written to."""

from collections.abc import Collection
from dataclasses import dataclass, fields

from sqlalchemy import ColumnElement, FromClause, Text, and_, false, literal_column, or_, select

from sendledger.core.evidence import REPORT_PREFIX
from sendledger.ledger.db.dialects import insert
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.events import writing
from sendledger.ledger.tables import messages, recipients, runs, suppressions

s = suppressions.c


@dataclass(frozen=True, slots=True)
class Suppression:
    address: str
    scope: str
    reason: str
    detail: str | None
    created_at: float


def _word(text: str) -> ColumnElement[str]:
    return literal_column(f"'{text}'", Text)


#: The reasons of suppressions that a person chose.
_CHOSEN = ("operator", "application", "unsubscribed", "opted_out")
#: The reasons of those that an application may neither replace nor lift, except by force.
PERSONAL = ("operator", "unsubscribed", "opted_out", "complained")
#: The scopes that stop mail which is no report, as `APPLIES` has it.
SCOPES_OF = {
    "urgent": ("all",),
    "normal": ("all", "non-urgent"),
    "bulk": ("all", "non-urgent", "bulk"),
}
#: A condition on a suppression: redriving the message would not lift it.
STANDING = or_(s.seq.is_distinct_from(messages.c.seq), s.reason.in_(list(map(_word, _CHOSEN))))
APPLIES = or_(
    s.scope == _word("all"),
    and_(s.scope == _word("non-urgent"), messages.c.lane != _word("urgent")),
    and_(s.scope == _word("bulk"), messages.c.lane == _word("bulk")),
    s.scope == _word(REPORT_PREFIX) + runs.c.report,
    s.scope == _word(REPORT_PREFIX) + messages.c.reissue_report,
)


#: Conditions on a recipient. `IS_OWED`: the message has neither reached nor been refused for them.
#: `THIS_RECIPIENT`: a suppression of their address applies to this message.
IS_OWED = and_(recipients.c.accepted_at.is_(None), recipients.c.refusal.is_(None))
THIS_RECIPIENT = (
    select(s.scope)
    .where(s.address == recipients.c.address, APPLIES)
    .correlate(recipients, messages, runs)
    .exists()
)


def is_suppressed(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    """A condition on a message joined to its run: someone who is owed it is suppressed."""
    listed = recipients.join(suppressions, s.address == recipients.c.address)
    return _has_recipient(listed, APPLIES, *conditions)


def others_remain() -> ColumnElement[bool]:
    """A condition on a message joined to its run: someone who is owed it is not suppressed."""
    listed = recipients.outerjoin(suppressions, and_(s.address == recipients.c.address, APPLIES))
    return _has_recipient(listed, s.address.is_(None))


def _has_recipient(among: FromClause, *conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    return (
        select(literal_column("1"))
        .select_from(among)
        .where(recipients.c.seq == messages.c.seq, IS_OWED, *conditions)
        # PostgreSQL may answer EXISTS by hashing every recipient there has ever been.
        .limit(literal_column("1"))
        .correlate(messages, runs)
        .scalar_subquery()
        .is_not(None)
    )


def would_stop(tx: Transaction, seq: int, addresses: Collection[str]) -> bool:
    """Whether this message would be suppressed if it were redriven to these addresses."""
    message = messages.outerjoin(runs, runs.c.id == messages.c.run_id)
    query = select(s.scope).select_from(message.join(suppressions, s.address.in_(addresses)))
    return tx.execute(query.where(messages.c.seq == seq, APPLIES, STANDING)).first() is not None


def among(tx: Transaction, seq: int, addresses: Collection[str]) -> tuple[str, ...]:
    """Those of the addresses to which mail of this message's lane and report must not go."""
    message = messages.outerjoin(runs, runs.c.id == messages.c.run_id)
    query = select(s.address).select_from(message.join(suppressions, s.address.in_(addresses)))
    return tuple(sorted(set(tx.execute(query.where(messages.c.seq == seq, APPLIES)).scalars())))


def for_report(tx: Transaction, report: str, addresses: Collection[str]) -> set[str]:
    """Those of the addresses that a run of this report would not reach."""
    query = select(s.address).where(s.address.in_(addresses), _stops_report(report))
    return set(tx.execute(query).scalars())


def stopping_report(tx: Transaction, report: str, address: str) -> set[str]:
    """The reasons why a run of this report would not reach the address."""
    found = select(s.reason, s.detail).where(s.address == address, _stops_report(report))
    rows = tx.execute(found).all()
    covers = any(reason == "unsubscribed" and detail for reason, detail in rows)
    return {reason for reason, _ in rows} | ({"application"} if covers else set())


def _stops_report(report: str) -> ColumnElement[bool]:
    return s.scope.in_((*SCOPES_OF["bulk"], REPORT_PREFIX + report))


def add(
    tx: Transaction,
    address: str,
    scope: str,
    reason: str,
    detail: str | None = None,
    caused_by: int | None = None,
) -> bool:
    """Suppress an address; False if it already is. A person's choice replaces an automatic one.

    A scope has one row, and its owner can take an unsubscribe back. So an operator's choice
    replaces an unsubscribe, and an application's is kept in the unsubscribe's `detail`.
    """
    why: dict[str, object]
    why = {"reason": reason, "detail": detail or None, "created_at": tx.now, "seq": caused_by}
    statement = insert(tx.dialect, suppressions).values(address=address, scope=scope, **why)
    takes_over: ColumnElement[bool] = s.reason.not_in(_CHOSEN) if reason in _CHOSEN else false()
    # Either way round, an application that lifts its own must not thereby lift a person's.
    if reason == "application":
        takes_over &= s.reason.not_in(PERSONAL)
        tx.execute(suppressions.update().where(*_unsubscribe(address, scope)).values(detail=detail))
    elif reason in PERSONAL:
        takes_over |= s.reason == "application"
    if reason == "operator":
        takes_over |= s.reason == "unsubscribed"
    elif reason == "unsubscribed":
        why["detail"] = s.detail
    upsert = statement.on_conflict_do_update(
        index_elements=["address", "scope"], set_=why, where=takes_over
    )
    if is_new := tx.execute(upsert.returning(s.scope)).first() is not None:
        writing.suppression_moved(tx, address, scope, reason, caused_by, is_added=True)
    return is_new


def add_recipient(
    tx: Transaction, seq: int, address: str | None, scope: str, reason: str, detail: str
) -> None:
    """Suppress a recipient of this message. Without `address`, there must be just one left."""
    found = select(recipients.c.address, IS_OWED).where(recipients.c.seq == seq)
    own = dict(tx.execute(found).all())
    owed = [each for each, is_owed in own.items() if is_owed]
    blamed = address or (owed[0] if len(owed) == 1 else None)
    if blamed in own:
        add(tx, str(blamed), scope, reason, detail, seq)


def lift(tx: Transaction, address: str, scope: str | None = None) -> dict[str, str]:
    """Returns the scopes that were lifted, each with the reason that it had."""
    in_scope = [s.scope == scope] if scope else []
    return {scope: why for _, scope, why in _remove(tx, s.address == address, *in_scope)}


def lift_unsubscribe(tx: Transaction, address: str, scope: str) -> bool:
    """Lift only what the address's owner chose. False if there was no unsubscribe."""
    own = _unsubscribe(address, scope)
    covered = suppressions.update().where(*own, s.detail.is_not(None)).values(reason="application")
    if tx.execute(covered).rowcount:
        writing.suppression_moved(tx, address, scope, "application", None, is_added=True)
        return True
    return bool(_remove(tx, *own, s.detail.is_(None)))


def _unsubscribe(address: str, scope: str) -> tuple[ColumnElement[bool], ...]:
    return s.address == address, s.scope == scope, s.reason == "unsubscribed"


def erase(tx: Transaction, address: str) -> bool:
    """Lift them all with no event, which would store the address again."""
    return bool(tx.execute(suppressions.delete().where(s.address == address)).rowcount)


def lift_caused_by(tx: Transaction, seq: int, only: str | None = None) -> list[str]:
    """Lift the automatic suppressions that this message caused, and return their addresses."""
    # One that an operator has given up stays suppressed, unless it is asked for by name.
    theirs = recipients.c.address == only if only else recipients.c.cleared_at.is_(None)
    own = s.address.in_(select(recipients.c.address).where(recipients.c.seq == seq, theirs))
    return [address for address, *_ in _remove(tx, own, s.seq == seq, s.reason.not_in(_CHOSEN))]


def _remove(tx: Transaction, *which: ColumnElement[bool]) -> list[tuple[str, str, str]]:
    statement = suppressions.delete().where(*which).returning(s.address, s.scope, s.reason, s.seq)
    rows = tx.execute(statement).all()
    for address, scope, reason, seq in rows:
        writing.suppression_moved(tx, address, scope, reason, seq, is_added=False)
    return [(row.address, row.scope, row.reason) for row in rows]


def listing(
    tx: Transaction, address: str | None = None, limit: int | None = None
) -> list[Suppression]:
    query = select(*(s[f.name] for f in fields(Suppression))).order_by(s.created_at.desc())
    rows = tx.execute((query.where(s.address == address) if address else query).limit(limit))
    return [Suppression(*row) for row in rows]


def page(tx: Transaction, after: str, size: int) -> tuple[list[Suppression], str | None]:
    """Those of the next `size` addresses, and the last of these addresses if there are more."""
    later = select(s.address).where(s.address > after).distinct().order_by(s.address)
    addresses = tx.execute(later.limit(size + 1)).scalars().all()
    query = select(*(s[f.name] for f in fields(Suppression))).order_by(s.address, s.scope)
    rows = tx.execute(query.where(s.address.in_(addresses[:size])))
    return [Suppression(*row) for row in rows], addresses[size - 1] if addresses[size:] else None
