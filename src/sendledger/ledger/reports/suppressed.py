"""The recipients of a run whom a suppression keeps from their report."""

from collections import Counter
from typing import NamedTuple

from sqlalchemy import ColumnElement, and_, or_, select

from sendledger.core.message import WAITING_STATES
from sendledger.ledger.db.transaction import Transaction
from sendledger.ledger.messages.snapshots import OLDEST_FIRST, WITH_RUNS, in_state, m
from sendledger.ledger.reports.rosters import MISSING, Roster, a
from sendledger.ledger.reports.runs import Run
from sendledger.ledger.shared.suppressions import APPLIES, s
from sendledger.ledger.tables import recipients, suppressions

to = recipients.c


class Suppressed(NamedTuple):
    run_id: int
    message_id: str
    key: str
    address: str
    #: Both are None if the suppression has been lifted since it stopped the message.
    reason: str | None
    suppressed_at: float | None


def of_run(tx: Transaction, run: Run) -> list[Suppressed]:
    """Also those whose mail still waits, and those left out of a mail that reached others."""
    own, stands = m.run_id == run.id, s.address.is_not(None)
    stopped = or_(stands, m.state == "suppressed")
    unsent = _find(tx, own, in_state(*WAITING_STATES, "suppressed"), stopped)
    return unsent + _find(tx, own, m.state == "sent", to.refusal.is_not(None), stands)


def wholly(tx: Transaction, run: Run) -> int:
    """How many of its waiting messages will go to nobody."""
    found = _find(tx, m.run_id == run.id, in_state(*WAITING_STATES), s.address.is_not(None))
    stopped = Counter(each.message_id for each in found)
    shared = select(m.id, m.recipient_count).where(m.run_id == run.id, m.recipient_count > 1)
    sizes = {row.id: row.recipient_count for row in tx.execute(shared)} if stopped else {}
    return sum(number >= sizes.get(id, 1) for id, number in stopped.items())


def before_skipping(tx: Transaction, roster: Roster) -> list[Suppressed]:
    """Of the runs that last had a report for someone whom this one skips on purpose."""
    skipped = select(a.last_run_id).where(a.roster_id == roster.id, a.cause.not_in(MISSING))
    run_ids = [id for id in tx.execute(skipped.distinct()).scalars() if id]
    return _find(tx, m.run_id.in_(run_ids), in_state("suppressed")) if run_ids else []


def _find(tx: Transaction, *which: ColumnElement[bool]) -> list[Suppressed]:
    joined = WITH_RUNS.join(recipients, to.seq == m.seq).outerjoin(
        suppressions, and_(s.address == to.address, APPLIES)
    )
    query = select(m.run_id, m.id, m.key, to.address, s.reason, s.created_at).select_from(joined)
    unserved = (to.accepted_at.is_(None), to.cleared_at.is_(None))
    rows = tx.execute(query.where(*unserved, *which).order_by(OLDEST_FIRST, s.created_at))
    # An address can be suppressed in several scopes. The newest speaks for them.
    return list({(row.id, row.address): Suppressed(*row) for row in rows}.values())
